"""Answers, and the proofs and other factors that their scores are made of."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from mollifier.datalog._answers import frames
from mollifier.datalog._answers.html import fragment
from mollifier.datalog._answers.labels import fact_text, namer
from mollifier.datalog._language.proofs import Derivation, Match, tree_lines
from mollifier.datalog._language.syntax import Atom, Rule
from mollifier.datalog._language.wording import atom_text, rule_text
from mollifier.errors import printable

if TYPE_CHECKING:
    import polars as pl

_RULES_PRINTED = 5  # And more if more have examples.
_WORTH_PRINTING = 0.005  # The least share of the evidence that gets a line.
_WORTH_OBJECTING = -0.05  # Evidence against an answer is printed from this weight down.
_MARGIN = " " * 8

COLUMNS = {
    **frames.FACT_COLUMNS,
    **dict.fromkeys(["probability", "score", "explained"], float),
    **dict.fromkeys(["rule", "facts"], str),
    **frames.LABEL_COLUMNS,
    "conflicts": str,
    "stored": bool,
}


@dataclass(frozen=True)
class Factor:
    """A term of an answer's evidence that is shown by name. One against has no share."""

    name: str
    weight: float
    share: float = 0.0


@dataclass(frozen=True)
class Proof:
    """A term of an answer's evidence. `share` is its `weight` over that of all in favour."""

    kind: str
    weight: float
    share: float
    derivation: Derivation
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def rule(self) -> str | None:
        """The rule that proved the goal, or None if it unified with a fact directly."""
        return None if self.derivation.rule is None else str(self.derivation.rule)

    @property
    def facts(self) -> list[tuple[str, ...]]:
        """The stored facts that it rests on: (subject, relation, object), or a unary pair."""
        return _facts(self.derivation)

    @property
    def matches(self) -> list[Match]:
        """The symbols that unified by similarity."""
        return [match for node in self.derivation.walk() for match in node.matches]

    def label(self, symbol: str) -> str:
        return namer(self.labels)(symbol)

    def to_json(self) -> dict[str, Any]:
        matches = [
            {
                "symbol": m.symbol,
                "to": m.to,
                "closeness": m.closeness,
                "shared": [*map(_row, m.shared)],
            }
            for m in self.matches
        ]
        return {
            "share": self.share,
            "weight": self.weight,
            "kind": self.kind,
            "rule": self.rule,
            "facts": self.facts,
            "matches": matches,
            "tree": tree_lines(self.derivation, self.label),
        }

    def __str__(self) -> str:
        return "\n".join(tree_lines(self.derivation, self.label))

    def _repr_html_(self) -> str:
        return fragment(proof=self)


@dataclass(frozen=True)
class RuleShare:
    """All of an answer's proofs by one rule and its variants, or by a kind that has no rules.

    `name` stands in for the `clause` of such a kind. `proofs` counts them, and is 0 where they
    were not counted. The leading rules of an answer each have their best proof as an `example`.
    """

    name: str
    kind: str
    weight: float
    share: float
    proofs: int = 0
    clause: Rule | None = None
    example: Derivation | None = None
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def rule(self) -> str:
        return self.name if self.clause is None else str(self.clause)

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "share": self.share,
            "proofs": self.proofs,
            "weight": self.weight,
            "kind": self.kind,
            "text": str(self),
            "facts": _facts(self.example) if self.example else [],
        }

    def __str__(self) -> str:
        """The rule under its labels."""
        return printable(rule_text(self.clause, namer(self.labels)) if self.clause else self.name)

    def _lines(self) -> Iterator[str]:
        count = f"  [{self.proofs:,} proof{'s' * (self.proofs > 1)}]" if self.proofs else ""
        yield f"  {self.share:4.0%}  {'by the rule ' * bool(self.clause)}{self}{count}"
        if example := self.example:
            unsaid = replace(example, rule=None) if example.rule == self.clause else example
            lines = tree_lines(unsaid, namer(self.labels))[1:]
            yield from (
                _MARGIN + line.removeprefix("   " * (not example.premises)) for line in lines
            )


@dataclass(frozen=True)
class Answer:
    """An entity that completes a query, with all the terms of its score.

    With the default preset, the weights of `proofs`, `other_proofs`, `priors` and `against` add up
    to `log(score) + normaliser`. With the others they add up to `score`. `rules` holds the same
    evidence as `proofs` and `other_proofs`, gathered by rule, the weightiest first.
    """

    entity: str
    fact: tuple[str, str, str]
    score: float
    probability: float
    stored: bool
    proofs: Sequence[Proof]
    other_proofs: Sequence[Factor] = ()
    priors: Sequence[Factor] = ()
    against: Sequence[Factor] = ()
    normaliser: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    conflicts: Sequence[tuple[str, str, str]] = ()  # Stored facts that cannot well be true too.
    rules: Sequence[RuleShare] = ()

    @property
    def relation(self) -> str:
        return self.fact[1]

    @property
    def label(self) -> str:
        return self.labels.get(self.entity, self.entity)

    @property
    def explained(self) -> float:
        """The share of the evidence in favour that all its proofs hold, shown or not."""
        shares = [proof.share for proof in self.proofs] + [f.share for f in self.other_proofs]
        return min(1.0, float(sum(shares)))

    def to_json(self) -> dict[str, Any]:
        return {
            "entity": self.entity,
            "label": self.label,
            "fact": self.fact,
            "relation": self.relation,
            "score": self.score,
            "probability": self.probability,
            "stored": self.stored,
            "explained": self.explained,
            "rules": [rule.to_json() for rule in self.rules],
            "proofs": [proof.to_json() for proof in self.proofs],
            "other_proofs": [*map(_as_dict, self.other_proofs)],
            "priors": [*map(_as_dict, self.priors)],
            "against": [*map(_as_dict, self.against)],
            "normaliser": self.normaliser,
            "conflicts": list(self.conflicts),
        }

    def to_row(self) -> frames.Row:
        """One row of a table, with the rule and the facts of the best proof."""
        best, name = self.proofs[:1], namer(self.labels)
        facts = (node.fact for proof in best for node in proof.derivation.walk() if node.fact)
        return {
            **frames.fact_cells(self.fact),
            "probability": self.probability,
            "score": self.score,
            "explained": self.explained,
            "rule": "".join(proof.rule or "" for proof in best),
            "facts": "; ".join(atom_text(atom, name) for atom in facts),
            **frames.label_cells(self.fact, self.labels),
            "conflicts": "; ".join(fact_text(fact, self.labels) for fact in self.conflicts),
            "stored": self.stored,
        }

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        fact = fact_text(self.fact, self.labels)
        if self.stored and self.score == 1 and self.normaliser in (None, 1):
            yield f"{fact}  [stored]"
            return
        figures = f"score {self.score:.3f}, probability {self.probability:.2f}"
        yield f"{fact}  {figures}, {self.explained:.0%} from proofs"
        yield from (f"  conflicts with {fact_text(each, self.labels)}" for each in self.conflicts)
        yield from self._rule_lines() if self.rules else self._proof_lines()
        if priors := [f for f in self.priors if f.share >= _WORTH_PRINTING]:
            share = sum(factor.share for factor in self.priors)
            yield f"  {share:4.0%}  priors: {'; '.join(factor.name for factor in priors)}"
        if against := [f for f in self.against if f.weight < _WORTH_OBJECTING]:
            yield f"  against: {'; '.join(f'{f.name} ({f.weight:.2f})' for f in against)}"

    def _rule_lines(self) -> Iterator[str]:
        shown = [
            rule
            for place, rule in enumerate(self.rules)
            if rule.share >= _WORTH_PRINTING and (place < _RULES_PRINTED or rule.example)
        ]
        for rule in shown:
            yield from rule._lines()
        rest = self.rules[len(shown) :]
        if (share := sum(rule.share for rule in rest)) >= _WORTH_PRINTING:
            yield f"  {share:4.0%}  {len(rest)} more rule{'s' * (len(rest) > 1)}"

    def _proof_lines(self) -> Iterator[str]:
        for proof in self.proofs:
            first, *rest = str(proof).split("\n")
            yield f"  {proof.share:4.0%}  {first}"
            yield from (_MARGIN + line for line in rest)

    def _repr_html_(self) -> str:
        return Answers([self])._repr_html_()


class Answers(list[Answer]):
    """A list of answers, best first, that prints well in a terminal and in a notebook."""

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each answer."""
        return Predictions(self).to_frame()

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def _repr_html_(self) -> str:
        return fragment(answers=self)


class Predictions(Iterator[Answer]):
    """Answers, the likeliest first. Each is explained only when it is first read.

    `next` takes them one at a time. A loop and `to_frame` give all that `next` has not taken, as
    often as they are asked.
    """

    def __init__(self, answers: Iterable[Answer]) -> None:
        [self._left] = itertools.tee(answers, 1)

    def __iter__(self) -> Iterator[Answer]:
        return copy.copy(self._left)

    def __next__(self) -> Answer:
        return next(self._left)

    def once(self) -> Iterator[Answer]:
        """Take the answers without keeping them, for lists too long to hold in memory."""
        return self._left

    def close(self) -> None:
        """Give up the answers that are left, as a generator does."""
        [self._left] = itertools.tee((), 1)

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each answer."""
        return frames.frame_of((answer.to_row() for answer in self), COLUMNS)


def _facts(derivation: Derivation) -> list[tuple[str, ...]]:
    return [_row(node.fact) for node in derivation.walk() if node.fact]


def _as_dict(factor: Factor) -> dict[str, Any]:
    return dict(vars(factor))


def _row(fact: Atom) -> tuple[str, ...]:
    subject, *others = map(str, fact.arguments or ("",))
    return (subject, fact.predicate, *others)
