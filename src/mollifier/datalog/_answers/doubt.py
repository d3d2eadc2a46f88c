"""A stored fact or cell, as the rest of the data judges it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from mollifier.datalog._answers import frames
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.labels import fact_text
from mollifier.errors import printable

if TYPE_CHECKING:
    import polars as pl

COLUMNS = {
    **frames.FACT_COLUMNS,
    "probability": float,
    **dict.fromkeys(["conflicts", "reasons", "instead"], str),
    "instead_probability": float,
    **frames.LABEL_COLUMNS,
    "table": str,
    "column": str,
    "row": int,
}


class Place(NamedTuple):
    """Where a cell stands, and how it is `written` there. `row` counts data rows from 1."""

    table: str
    column: str
    row: int
    written: str


@dataclass(frozen=True, kw_only=True)
class Repair(Answer):
    """What belongs in a doubtful cell. `text` is as the table would write it.

    `value` is the same, but a number for a column of numbers.
    """

    value: float | str
    text: str

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"value": self.value}

    def _lines(self) -> Iterator[str]:
        is_row = self.entity in self.labels and self.label != self.text
        shown = f"{self.text} ({self.label})" if is_row else self.text
        yield f"{printable(shown)}  probability {self.probability:.2f}"


@dataclass(frozen=True)
class Doubt:
    """`probability` is the chance that the stored `fact` is true.

    `conflicts` are stored facts that cannot well be true beside it, `reasons` the evidence against
    it in words, and `instead` the answers that the evidence prefers to one of its ends.

    A cell's fact is its row's entity, its column and its value, and it has a `place`.
    """

    fact: tuple[str, str, str]
    probability: float
    conflicts: Sequence[tuple[str, str, str]] = ()
    instead: Sequence[Answer] = ()
    reasons: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    place: Place | None = None

    def to_json(self) -> dict[str, Any]:
        where = self.place._asdict() if self.place else {}
        return frames.fact_cells(self.fact) | {
            **where,
            "probability": self.probability,
            "conflicts": list(self.conflicts),
            "instead": [{"value": self._end(each)} | each.to_json() for each in self.instead],
            "reasons": list(self.reasons),
        }

    def to_row(self) -> frames.Row:
        """One row of a table, with the first answer that is offered instead."""
        offer = self.instead[0] if self.instead else None
        return {
            **frames.fact_cells(self.fact),
            "probability": self.probability,
            "conflicts": "; ".join(fact_text(fact, self.labels) for fact in self.conflicts),
            "reasons": "; ".join(self.reasons),
            "instead": fact_text(offer.fact, self.labels) if offer else "",
            "instead_probability": offer.probability if offer else None,
            **frames.label_cells(self.fact, self.labels),
            **dict(zip(("table", "column", "row"), self.place or (None,) * 3, strict=False)),
        }

    def _end(self, offer: Answer) -> str:
        """The name that an offer puts in the place of one of the fact's."""
        return offer.fact[2 if offer.fact[0] == self.fact[0] else 0]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        where = f"  [{printable(self.place.table)}, row {self.place.row:,}]" if self.place else ""
        yield f"{fact_text(self.fact, self.labels)}  probability {self.probability:.2f}{where}"
        yield from (f"  conflicts with {fact_text(fact, self.labels)}" for fact in self.conflicts)
        yield from (f"  because {printable(reason)}" for reason in self.reasons)
        for answer in self.instead:
            first, *rest = str(answer).split("\n")
            yield f"  instead: {first}"
            yield from (f"  {line}" for line in rest)


class Doubts(list[Doubt]):
    """A list of stored facts, the most doubtful first."""

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each fact."""
        return frames.frame_of((doubt.to_row() for doubt in self), COLUMNS)

    def __str__(self) -> str:
        return "\n".join(map(str, self))
