"""The report's rules: every one that a shown proof uses, and then the leading ones besides."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from mollifier.datalog._answers.answer import Answer, RuleShare
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.rule_counts import example
from mollifier.datalog._inference.rules import LearnedRule, RuleLister, canonical
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._output.report import lists

_WORTH_LISTING = 0.1  # How often a rule that no shown proof uses must be right.
_UNSEEN_ERRORS = 2  # Added to a rule's tries when rules are put in order.


@dataclass
class Listed:
    """A rule for `relation`. Without a `clause`, it is what a `source` adds to an estimate.

    `counts` are how often it was tried and how often right. Its `uses` on the page hold a sum of
    `shares` of their answers' evidence.
    """

    relation: str
    clause: Rule | None
    source: str
    counts: tuple[int, int] | None
    example: Derivation | None
    is_of_cells: bool
    uses: int = 0
    shares: float = 0.0
    number: int = 0

    @property
    def importance(self) -> float:
        """A rule comes early if it is often right, and more so if the page rests on it."""
        if self.counts is None:
            return 0.5 * self.shares**0.5
        tried, right = self.counts
        return right / (tried + _UNSEEN_ERRORS) * (0.1 + self.shares) ** 0.5


class Rulebook:
    """`groups` has the rules of each column, and under None those of the links."""

    def __init__(
        self,
        lister: RuleLister,
        facts: Facts,
        listings: Iterable[lists.Listing],
        links: Sequence[str],
        top: int,
    ) -> None:
        self._lister = lister
        self._listed: dict[tuple[str, str], Listed] = {}
        self._by_use: dict[int, Listed] = {}  # By the identity of an answer's `RuleShare`.
        for answer in (answer for listing in listings for answer in _proved(listing)):
            for rule in lists.shown_rules(answer):
                self._use(answer, rule)
        for each in _leading(lister, links, top):
            if (key := (each.clause.head.predicate, canonical(each.clause))) not in self._listed:
                counts = None if each.predictions is None else (each.predictions, each.correct or 0)
                shown = example(each.clause, facts)
                self._listed[key] = Listed(key[0], each.clause, "", counts, shown, False)
        self.groups: dict[str | None, list[Listed]] = {}
        for number, listed in enumerate(sorted(self._listed.values(), key=lambda r: -r.importance)):
            listed.number = number
            group = listed.relation if listed.is_of_cells else None
            self.groups.setdefault(group, []).append(listed)

    def __len__(self) -> int:
        return len(self._listed)

    def of(self, rule: RuleShare) -> Listed | None:
        """None for evidence that has no rules, such as that of similar entities."""
        return self._by_use.get(id(rule))

    def _use(self, answer: Answer, rule: RuleShare) -> None:
        if rule.clause is None:
            return
        relation, counts = answer.relation, self._lister.counts(answer.relation, rule)
        is_of_cells = self._lister.is_column(relation)
        is_estimate = isinstance(answer, Estimate)
        key = (relation, rule.name if is_estimate else canonical(rule.clause))
        clause = None if is_estimate else rule.clause
        new = Listed(relation, clause, rule.name, counts, None, is_of_cells)
        listed = self._by_use[id(rule)] = self._listed.setdefault(key, new)
        listed.example = listed.example or rule.example
        listed.uses, listed.shares = listed.uses + 1, listed.shares + rule.share


def _proved(listing: lists.Listing) -> Iterator[Answer]:
    for entry in (each for each in listing.entries if each.has_proofs):
        yield from entry.found.instead if isinstance(entry.found, Doubt) else [entry.found]


def _leading(lister: RuleLister, links: Sequence[str], top: int) -> list[LearnedRule]:
    """The whole graph's come first, then each relation's in turn. Given rules have weight 1."""
    own = lists.own_share(top, len(links))
    by_relation = [list(islice(lister.of_links([relation]), own)) for relation in links]
    in_turn = (rule for each in zip_longest(*by_relation) for rule in each if rule)
    return [
        rule
        for rule in (*islice(lister.of_links(links), top), *in_turn)
        if rule.weight >= 1 or rule.confidence is None or rule.confidence >= _WORTH_LISTING
    ]
