"""Answers, and the proofs and other factors that their scores are made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mollifier.datalog._answers.html import fragment
from mollifier.datalog._language.proofs import Derivation, Match, tree_lines
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._language.wording import atom_text
from mollifier.errors import printable

_WORTH_PRINTING = 0.005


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
        return [_row(node.fact) for node in self.derivation.walk() if node.fact]

    @property
    def matches(self) -> list[Match]:
        """The symbols that unified by similarity."""
        return [match for node in self.derivation.walk() for match in node.matches]

    def label(self, symbol: str) -> str:
        return self.labels.get(symbol, symbol)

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
class Answer:
    """An entity that completes a query, with all the terms of its score.

    With the default preset, the weights of `proofs`, `other_proofs`, `priors` and `against` add up
    to `log(score) + normaliser`. With the others they add up to `score`.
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
            "proofs": [proof.to_json() for proof in self.proofs],
            "other_proofs": [*map(_as_dict, self.other_proofs)],
            "priors": [*map(_as_dict, self.priors)],
            "against": [*map(_as_dict, self.against)],
            "normaliser": self.normaliser,
            "conflicts": list(self.conflicts),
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
        for proof in self.proofs:
            first, *rest = str(proof).split("\n")
            yield f"  {proof.share:4.0%}  {first}"
            yield from (" " * 8 + line for line in rest)
        for prefix, factors in (("more proofs from ", self.other_proofs), ("prior: ", self.priors)):
            shown = (factor for factor in factors if factor.share >= _WORTH_PRINTING)
            yield from (f"  {factor.share:4.0%}  {prefix}{factor.name}" for factor in shown)
        if against := [f"{f.name} ({f.weight:.2f})" for f in self.against if f.weight < -0.05]:
            yield f"  against: {'; '.join(against)}"

    def _repr_html_(self) -> str:
        return Answers([self])._repr_html_()


class Answers(list[Answer]):
    """A list of answers, best first, that prints well in a terminal and in a notebook."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def _repr_html_(self) -> str:
        return fragment(answers=self)


def fact_text(fact: tuple[str, str, str], labels: Mapping[str, str]) -> str:
    subject, relation, object_ = fact
    atom = Atom(relation, (subject, object_))
    return printable(atom_text(atom, lambda symbol: labels.get(symbol, symbol)))


def _as_dict(factor: Factor) -> dict[str, Any]:
    return dict(vars(factor))


def _row(fact: Atom) -> tuple[str, ...]:
    subject, *others = map(str, fact.arguments or ("",))
    return (subject, fact.predicate, *others)
