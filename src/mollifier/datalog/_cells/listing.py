"""The rules that a column's answers rest on, and how often each is right on the stored cells."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mollifier.datalog._answers.answer import RuleShare
from mollifier.datalog._answers.estimate import CountedRule
from mollifier.datalog._cells.categories import Scorer
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._language.syntax import Rule

_ROWS_TO_WEIGH = 200  # Whose answers show how much each rule weighs.


class Counts(NamedTuple):
    """Of the `tried` rows that have the cell and that a rule applies to, it gets some `right`."""

    tried: int
    right: int


class ColumnRules:
    """For a column of categories or links. An estimate's terms are neither right nor wrong."""

    def __init__(self, cells: Cells, relation: str) -> None:
        self._cells, self._relation = cells, relation
        self._model, self._clues = cells.model(relation).categories, cells.clues(relation)

    def counts(self, rule: RuleShare) -> Counts | None:
        """None for a rule that no other row lets one try."""
        if rule.kind == "peers" and rule.clause in self._of_peers:
            return self._of_peers[rule.clause]
        if rule.kind != "peers" and isinstance(rule, CountedRule) and rule.tried:
            return Counts(rule.tried, rule.right)
        return None

    def weighed(self) -> Iterator[tuple[Rule, float, Counts]]:
        """The counted rules, each with its mean share of the evidence where it is used."""
        rows = self._clues.known[:: 1 + len(self._clues.known) // _ROWS_TO_WEIGH]
        if self._model is None or not len(rows):
            return
        names = self._clues.target.categories
        values = [names[int(each)] for each in self._clues.lent[rows]]
        uses: defaultdict[Rule, list[RuleShare]] = defaultdict(list)
        for answer in self._cells.answers(self._relation, rows, values):
            for rule in answer.rules:
                if rule.clause:
                    uses[rule.clause].append(rule)
        for clause, own in uses.items():
            if counts := self.counts(own[0]):
                # One more use of no weight, so that a rule that is seldom used weighs less.
                yield clause, sum(rule.share for rule in own) / (len(own) + 1), counts

    @cached_property
    def _of_peers(self) -> dict[Rule | None, Counts]:
        """A rule that takes values from other rows is right if the commonest of them is."""
        found: dict[Rule | None, Counts] = {}
        if self._model is None:
            return found
        scorer, rows = Scorer(self._model, self._clues), self._clues.examples
        for rule in self._model.rules:
            votes, _ = scorer.votes(rule, rows)
            if len(tried := np.flatnonzero(votes.sum(axis=1) > 0)):
                best = votes[tried].argmax(axis=1)
                clause = rule.reason(scorer.clues, int(rows[tried[0]]), int(best[0])).rule
                is_right = best == self._clues.lent[rows[tried]]
                found[clause] = Counts(len(tried), int(is_right.sum()))
        return found
