"""A model's rules as people read them: merged, without tautologies, and counted in the data."""

import heapq
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import RuleShare
from mollifier.datalog._answers.frames import frame_of
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.cell_answers import CellAnswerer
from mollifier.datalog._inference.rule_counts import RuleCounter
from mollifier.datalog._inference.rule_formats import anyburl_name, fits_anyburl, prolog_directives
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Term, Variable, atoms_in
from mollifier.datalog._language.wording import rule_text
from mollifier.datalog._scoring.score import Score
from mollifier.errors import printable

if TYPE_CHECKING:
    import polars as pl

    from mollifier.datalog._cells.listing import ColumnRules

CELLS = "cells"  # The kind of a column's own rules.

_BREVITY = 0.8  # Each premise after the second multiplies a rule's weight by this.
_UNSEEN_ERRORS = 5  # A rule that is right seven times in seven is not yet sure.
# Every rule is credited with at least this gain over guessing. That bounds how many rules must be
# counted to find the first of the list.
_LEAST_GAIN = 0.02
_MOST_ATOMS_TO_REORDER = 5
_COLUMNS = {"rule": str, "kind": str, "weight": float, "predictions": int, "correct": int}
_COLUMNS |= {"confidence": float, "text": str}
_ANYBURL_INNER = "ABCDEFGHIJKLMNOPQRSTUVW"


@dataclass(frozen=True)
class LearnedRule:
    """A rule, with the distinct facts that it gives in one step and how many of those are stored.

    No fact counts as its own premise. The counts are None for a rule that gives more than the
    setting `max_facts`. A column's own rule is counted in rows: those that have the cell and that
    it applies to, and those that it gets right. Unless it `is_plain`, it reads numbers, words or
    empty cells, which a file of facts does not hold.
    """

    clause: Rule = field(repr=False)
    kind: str
    weight: float
    predictions: int | None
    correct: int | None
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    is_plain: bool = field(default=True, repr=False)

    @property
    def rule(self) -> str:
        return str(self.clause)

    @property
    def confidence(self) -> float | None:
        if self.predictions is None or self.correct is None:
            return None
        return self.correct / max(1, self.predictions)

    def to_json(self) -> dict[str, Any]:
        return {name: str(self) if name == "text" else getattr(self, name) for name in _COLUMNS}

    def prolog(self) -> str:
        """A line that `--rules` reads back. A rule that is not plain is all comment."""
        counts = "too many facts to count"
        if self.confidence is not None:
            what = "rows right" if self.kind == CELLS else "stored"
            counts = f"{self.correct} of {self.predictions} {what} ({self.confidence:.0%})"
        labelled = f"; {self}" if str(self) != printable(rule_text(self.clause)) else ""
        clause = self.clause if self.is_plain else f"% {printable(str(self.clause))}"
        return f"{clause}.  % {self.kind}, weight {self.weight:.3f}, {counts}{labelled}"

    def anyburl(self) -> str:
        """A line in AnyBURL's format: predictions, correct ones, confidence and the rule.

        The head's subject is X and its object Y, also where the other is a constant.
        """
        ends = dict(zip(self.clause.head.arguments, "XY", strict=False))
        inner = (v for v in _variables(self.clause) if v not in ends)
        names = ends | dict(zip(inner, _ANYBURL_INNER, strict=False))

        def text(atom: Atom) -> str:
            terms = (
                anyburl_name(t, False) if isinstance(t, str) else names.get(t, t.name)
                for t in atom.arguments
            )
            return f"{anyburl_name(atom.predicate, True)}({','.join(terms)})"

        rule = f"{text(self.clause.head)} <= {', '.join(map(text, self.clause.body))}"
        return f"{self.predictions or 0}\t{self.correct or 0}\t{self.confidence or 0.0}\t{rule}"

    def __str__(self) -> str:
        return printable(rule_text(self.clause, namer(self.labels)))


class LearnedRules(list[LearnedRule]):
    """A list of rules, the weightiest first."""

    def prolog(self) -> str:
        """A program that `--rules` reads back, and that SWI-Prolog runs beside a file of facts."""
        lines = prolog_directives([rule.clause for rule in self if rule.is_plain])
        return "".join(f"{line}\n" for line in [*lines, *(rule.prolog() for rule in self)])

    def anyburl(self) -> str:
        """A file of rules in AnyBURL's format, without those that it cannot hold."""
        kept = [rule for rule in self if rule.is_plain and fits_anyburl(rule.clause)]
        if len(kept) < len(self):
            log.warning("Rules left out, as AnyBURL cannot hold them: %d.", len(self) - len(kept))
        atoms = list(atoms_in(rule.clause for rule in kept))
        names = {(atom.predicate, True) for atom in atoms}
        names |= {(t, False) for atom in atoms for t in atom.arguments if isinstance(t, str)}
        if changed := sorted(each for each in names if anyburl_name(*each) != each[0]):
            log.warning(
                "AnyBURL cannot read names such as %r, so they are written as %s is. Write them so "
                "in its facts too.",
                *(changed[0][0], anyburl_name(*changed[0])),
            )
        return "".join(f"{rule.anyburl()}\n" for rule in kept)

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each rule."""
        return frame_of((rule.to_json() for rule in self), _COLUMNS)


class RuleLister:
    """The rules of a model's links, and those of the columns that `cells` answers for."""

    def __init__(
        self,
        score: Score,
        counter: RuleCounter,
        cells: CellAnswerer | None,
        labels: Mapping[str, str],
    ) -> None:
        self._score, self._counter, self.cells, self._labels = score, counter, cells, labels
        self._columns: dict[str, ColumnRules] = {}

    def __call__(self, relation: str | None) -> Iterator[LearnedRule]:
        """The weightiest first. A column that was not learned is learned only if it is named."""
        learned = self.cells.cells.learned.columns if self.cells else ()
        columns = filter(self.is_column, list(learned) if relation is None else [relation])
        of_cells = [rule for name in columns for rule in self._of_column(name)]
        of_cells.sort(key=lambda rule: -rule.weight)
        known = {canonical(rule.clause) for rule in of_cells}
        of_links = self.of_links(None if relation is None else [relation])
        others = (rule for rule in of_links if canonical(rule.clause) not in known)
        return heapq.merge(others, of_cells, key=lambda rule: -rule.weight)

    def is_column(self, relation: str) -> bool:
        return self.cells is not None and relation in self.cells.relations

    def counts(self, relation: str, rule: RuleShare) -> tuple[int, int] | None:
        """How often a rule of an answer about this relation applies, and how often it is right."""
        if self.is_column(relation):
            return self._column(relation).counts(rule)
        if rule.clause is None or not _is_of_stored(rule.clause, self._score.graph):
            return None
        return self._counter(rule.clause)

    def of_links(self, relations: Collection[str] | None) -> Iterator[LearnedRule]:
        """The weightiest first, where a learned rule weighs less for being long or often wrong.

        Counting can only lower a weight, so a rule is counted only once it would otherwise be next.
        """
        counted: list[tuple[float, int, LearnedRule]] = []
        for place, rule in enumerate(self._distinct(relations)):
            while counted and -counted[0][0] >= rule.weight:
                yield heapq.heappop(counted)[2]
            rule = _counted(rule, self._score.graph, self._counter)
            heapq.heappush(counted, (-rule.weight, place, rule))
        yield from (rule for _, _, rule in sorted(counted))

    def _distinct(self, relations: Collection[str] | None) -> Iterator[LearnedRule]:
        """Each rule once, not yet counted, with the most that it can weigh."""
        listed = set()
        for weight, kind, rule in self._uncounted:
            is_wanted = relations is None or rule.head.predicate in relations
            if is_wanted and (key := canonical(rule)) not in listed:
                listed.add(key)
                yield LearnedRule(rule, kind, weight, None, None, self._labels)

    @cached_property
    def _uncounted(self) -> list[tuple[float, str, Rule]]:
        found = [
            (weight if weight >= 1 else weight * _simplicity(rule), kind.name, rule)
            for kind, scorer in zip(self._score.weights.evidence, self._score.scorers, strict=True)
            for rule, weight in scorer.rules()
            if rule.head not in rule.body
        ]
        return sorted(found, key=lambda each: (-each[0], each[1]))

    def _of_column(self, relation: str) -> Iterator[LearnedRule]:
        for clause, share, (tried, right) in self._column(relation).weighed():
            weight = share * right / (tried + _UNSEEN_ERRORS)
            is_plain = _is_of_stored(clause, self._score.graph) and not any(
                isinstance(goal, Compound) for goal in clause.body
            )
            yield LearnedRule(clause, CELLS, weight, tried, right, self._labels, is_plain)

    def _column(self, relation: str) -> "ColumnRules":
        from mollifier.datalog._cells.listing import ColumnRules  # A graph needs no Polars.

        assert self.cells
        if relation not in self._columns:
            self._columns[relation] = ColumnRules(self.cells.cells, relation)
        return self._columns[relation]


def _is_of_stored(rule: Rule, graph: Graph) -> bool:
    """Whether its predicates are all relations of the graph. An invented one has no facts."""
    return all(atom.predicate in graph.relation_numbers for atom in atoms_in([rule]))


def _simplicity(rule: Rule) -> float:
    """A recursive rule only copies its relation from elsewhere, so it counts as one longer."""
    is_recursive = any(atom.predicate == rule.head.predicate for atom in rule.body)
    return _BREVITY ** max(0, len(rule.body) + is_recursive - 2)


def _counted(rule: LearnedRule, graph: Graph, counter: RuleCounter) -> LearnedRule:
    """With its counts and its final weight. A rule of weight 1 was given, and keeps that."""
    if not _is_of_stored(rule.clause, graph):
        return rule
    confidence = 0.0
    if counts := counter(rule.clause):
        rule = replace(rule, predictions=counts[0], correct=counts[1])
        confidence = counts[1] / (counts[0] + _UNSEEN_ERRORS)
    if rule.weight >= 1:
        return rule
    gain = confidence - _by_guessing(graph, rule.clause.head.predicate)
    return replace(rule, weight=rule.weight * max(gain, _LEAST_GAIN))


def _by_guessing(graph: Graph, relation: str) -> float:
    """The share of a relation's facts that its commonest object gets right."""
    _, objects = graph.pairs(2 * graph.relation_numbers[relation])
    return float(np.bincount(objects).max() / len(objects)) if len(objects) else 0.0


def canonical(rule: Rule) -> str:
    """The same text for rules that differ only in their variables' names and their atoms' order."""
    body = tuple(dict.fromkeys(rule.body))
    if any(isinstance(goal, Compound) for goal in body):  # Then the order may matter.
        return str(rule)
    orders = _orders(body) if len(body) <= _MOST_ATOMS_TO_REORDER else [body]
    return min(str(_renamed(Rule(rule.head, order))) for order in orders)


def _orders(body: tuple[Atom, ...]) -> Iterator[tuple[Atom, ...]]:
    """Every order of the atoms that has their predicates in order."""
    predicates = sorted({atom.predicate for atom in body})
    alike = (itertools.permutations(a for a in body if a.predicate == p) for p in predicates)
    return (sum(parts, ()) for parts in itertools.product(*alike))


def _renamed(rule: Rule) -> Rule:
    names: dict[Term, Term] = {v: Variable(f"V{n}") for n, v in enumerate(_variables(rule))}
    head, *body = (
        Atom(atom.predicate, tuple(names.get(term, term) for term in atom.arguments))
        for atom in (rule.head, *rule.body)
    )
    return Rule(head, tuple(body))


def _variables(rule: Rule) -> list[Variable]:
    return list(dict.fromkeys(v for atom in (rule.head, *rule.body) for v in atom.variables()))
