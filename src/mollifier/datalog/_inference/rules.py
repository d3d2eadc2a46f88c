"""A model's rules as people read them: merged, without tautologies, and counted in the data."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._answers.frames import frame_of
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.rule_counts import RuleCounter
from mollifier.datalog._inference.rule_formats import anyburl_name, fits_anyburl, prolog_directives
from mollifier.datalog._language.syntax import Atom, Rule, Term, Variable, atoms_in
from mollifier.datalog._language.wording import rule_text
from mollifier.datalog._scoring.score import Score
from mollifier.errors import printable

if TYPE_CHECKING:
    import polars as pl

_BREVITY = 0.8  # What each premise after the second does to a rule's weight.
_UNSEEN_ERRORS = 5  # A rule that is right seven times in seven is not yet sure.
_LEAST_GAIN = 0.02  # Over guessing. It bounds how many rules are counted to find the first.
_MOST_ATOMS_TO_REORDER = 5
_COLUMNS = {"rule": str, "kind": str, "weight": float, "predictions": int, "correct": int}
_COLUMNS |= {"confidence": float, "text": str}
_ANYBURL_INNER = "ABCDEFGHIJKLMNOPQRSTUVW"


@dataclass(frozen=True)
class LearnedRule:
    """A rule, with the distinct facts that it gives in one step and how many of those are stored.

    No fact counts as its own premise. The counts are None for a rule that gives more than the
    setting `max_facts`.
    """

    clause: Rule = field(repr=False)
    kind: str
    weight: float
    predictions: int | None
    correct: int | None
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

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
        """A line that `--rules` reads back."""
        counts = "too many facts to count"
        if self.confidence is not None:
            counts = f"{self.correct} of {self.predictions} stored ({self.confidence:.0%})"
        labelled = f"; {self}" if str(self) != printable(rule_text(self.clause)) else ""
        return f"{self.clause}.  % {self.kind}, weight {self.weight:.3f}, {counts}{labelled}"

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
        lines = prolog_directives([rule.clause for rule in self])
        return "".join(f"{line}\n" for line in [*lines, *(rule.prolog() for rule in self)])

    def anyburl(self) -> str:
        """A file of rules in AnyBURL's format, without those that it cannot hold."""
        kept = [rule for rule in self if fits_anyburl(rule.clause)]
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


def list_rules(
    score: Score, relation: str | None, counter: RuleCounter, labels: Mapping[str, str]
) -> Iterator[LearnedRule]:
    """The weightiest first, where a learned rule weighs less for being long or often wrong.

    Counting can only lower a weight, so a rule is counted only once it would otherwise be next.
    """
    counted: list[tuple[float, int, LearnedRule]] = []
    for place, rule in enumerate(_distinct(score, relation, labels)):
        while counted and -counted[0][0] >= rule.weight:
            yield heapq.heappop(counted)[2]
        rule = _counted(rule, score.graph, counter)
        heapq.heappush(counted, (-rule.weight, place, rule))
    yield from (rule for _, _, rule in sorted(counted))


def _distinct(
    score: Score, relation: str | None, labels: Mapping[str, str]
) -> Iterator[LearnedRule]:
    """Each rule once, not yet counted, with the most that it can weigh, the weightiest first."""
    found = [
        (weight if weight >= 1 else weight * _simplicity(rule), kind.name, rule)
        for kind, scorer in zip(score.weights.evidence, score.scorers, strict=True)
        for rule, weight in scorer.rules()
        if relation in (None, rule.head.predicate) and rule.head not in rule.body
    ]
    listed = set()
    for weight, kind, rule in sorted(found, key=lambda each: (-each[0], each[1])):
        if (key := _canonical(rule)) not in listed:
            listed.add(key)
            yield LearnedRule(rule, kind, weight, None, None, labels)


def _simplicity(rule: Rule) -> float:
    """A recursive rule only copies its relation from elsewhere, so it counts as one longer."""
    is_recursive = any(atom.predicate == rule.head.predicate for atom in rule.body)
    return _BREVITY ** max(0, len(rule.body) + is_recursive - 2)


def _counted(rule: LearnedRule, graph: Graph, counter: RuleCounter) -> LearnedRule:
    """With its counts and its final weight. A rule of weight 1 was given, and keeps that."""
    if any(atom.predicate not in graph.relation_numbers for atom in atoms_in([rule.clause])):
        return rule  # An invented predicate has no facts to count.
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


def _canonical(rule: Rule) -> str:
    """The same text for rules that differ only in their variables' names and their atoms' order."""
    body = tuple(dict.fromkeys(rule.body))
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
