"""A model's rules as people read them: merged, without tautologies, and counted in the data."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mollifier.datalog._exact import TooManyFacts
from mollifier.datalog._inference.rule_counts import count
from mollifier.datalog._language.syntax import Atom, Rule, Term, Variable
from mollifier.datalog._language.wording import rule_text
from mollifier.datalog._scoring.score import Score
from mollifier.errors import printable

_MOST_ATOMS_TO_REORDER = 5
_ANYBURL_INNER = "ABCDEFGHIJKLMNOPQRSTUVW"


@dataclass(frozen=True)
class LearnedRule:
    """A rule, with the distinct facts that it gives in one step and how many of those are stored.

    The counts are None for a rule that gives more than the setting `max_facts`.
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
        names = ("rule", "kind", "weight", "predictions", "correct", "confidence")
        return {name: getattr(self, name) for name in names} | {"text": str(self)}

    def prolog(self) -> str:
        """A line that `--rules` reads back."""
        counts = "too many facts to count"
        if self.confidence is not None:
            counts = f"{self.correct} of {self.predictions} stored ({self.confidence:.0%})"
        labelled = f"; {self}" if str(self) != printable(rule_text(self.clause)) else ""
        return f"{self.clause}.  % {self.kind}, weight {self.weight:.3f}, {counts}{labelled}"

    def anyburl(self) -> str:
        """A line in AnyBURL's format."""
        ends = dict(zip(self.clause.head.arguments, "XY", strict=False))
        inner = (v for v in _variables(self.clause) if v not in ends)
        names = ends | dict(zip(inner, _ANYBURL_INNER, strict=False))

        def text(atom: Atom) -> str:
            terms = (t if isinstance(t, str) else names.get(t, t.name) for t in atom.arguments)
            return printable(f"{atom.predicate}({','.join(terms)})")

        rule = f"{text(self.clause.head)} <= {', '.join(map(text, self.clause.body))}"
        return f"{self.predictions or 0}\t{self.correct or 0}\t{self.confidence or 0.0}\t{rule}"

    def __str__(self) -> str:
        return printable(rule_text(self.clause, lambda symbol: self.labels.get(symbol, symbol)))


def list_rules(
    score: Score, relation: str | None, max_facts: int, labels: Mapping[str, str]
) -> Iterator[LearnedRule]:
    """The weightiest first. Each is counted only when it is asked for."""
    found = [
        (weight, kind.name, rule)
        for kind, scorer in zip(score.weights.evidence, score.scorers, strict=True)
        for rule, weight in scorer.rules()
        if rule.head not in rule.body and relation in (None, rule.head.predicate)
    ]
    listed = set()
    for weight, kind, rule in sorted(found, key=lambda each: (-each[0], each[1])):
        if (key := _canonical(rule)) in listed:
            continue
        listed.add(key)
        try:
            counts = count(rule, score.graph.facts, limit=max_facts)
        except TooManyFacts:
            yield LearnedRule(rule, kind, weight, None, None, labels)
        else:
            yield LearnedRule(rule, kind, weight, *counts, labels)


def _canonical(rule: Rule) -> str:
    """The same text for rules that differ only in their variables' names and their atoms' order."""
    body = tuple(dict.fromkeys(rule.body))
    orders = itertools.permutations(body) if len(body) <= _MOST_ATOMS_TO_REORDER else [body]
    return min(str(_renamed(Rule(rule.head, order))) for order in orders)


def _renamed(rule: Rule) -> Rule:
    names: dict[Term, Term] = {v: Variable(f"V{n}") for n, v in enumerate(_variables(rule))}
    head, *body = (
        Atom(atom.predicate, tuple(names.get(term, term) for term in atom.arguments))
        for atom in (rule.head, *rule.body)
    )
    return Rule(head, tuple(body))


def _variables(rule: Rule) -> list[Variable]:
    return list(dict.fromkeys(v for atom in (rule.head, *rule.body) for v in atom.variables()))
