"""What answers about cells add to others: a number or a date, and rules that were counted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mollifier.datalog._answers import frames
from mollifier.datalog._answers.answer import Answer, Proof, RuleShare
from mollifier.datalog._answers.labels import fact_text


@dataclass(frozen=True, kw_only=True)
class CountedRule(RuleShare):
    """Of the `tried` other rows that the rule applies to, `right` have the answer's value."""

    right: int = 0
    tried: int = 0

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"right": self.right, "tried": self.tried}


@dataclass(frozen=True)
class CellAnswer(Answer):
    """An answer for a cell. In a table of answers, its proofs' notes are its `reasons`."""

    def to_row(self) -> frames.Row:
        notes = (proof.derivation.note for proof in self.proofs)
        return super().to_row() | {"reasons": "; ".join(filter(None, notes))}


@dataclass(frozen=True, kw_only=True)
class EstimateProof(Proof):
    """A proof of an estimate. `value` is what it suggests, alone or with the row's other cells."""

    value: float

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"value": self.value}


@dataclass(frozen=True, kw_only=True)
class Estimate(Answer):
    """The `value` of an attribute, which lies in the `interval` with `probability`.

    Dates are fractional years. `entity` and `interval_text` have them as a person would write them.
    The value is the mean of what the terms suggest, by their weights, which add up to 1.
    """

    value: float
    interval: tuple[float, float]
    interval_text: str = ""

    @property
    def label(self) -> str:
        return self.entity

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"value": self.value, "interval": list(self.interval)}

    def to_row(self) -> frames.Row:
        low, high = self.interval
        own = {"value": self.value, "low": low, "high": high, "reasons": self._interval_words}
        return super().to_row() | own

    @property
    def _interval_words(self) -> str:
        return self.interval_text and f"{self.probability:.0%} interval {self.interval_text}"

    def _lines(self) -> Iterator[str]:
        lines = super()._lines()
        first = next(lines)
        fact = fact_text(self.fact, self.labels)
        yield f"{fact}  {self._interval_words}" if self.interval_text else first
        yield from lines
