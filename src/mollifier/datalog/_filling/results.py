"""What `fill` gives: the table, the cells that it filled, and how good each column is."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import polars as pl

from mollifier.datalog._filling.writers.edits import Edit
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer, RuleShare

_BATCH = 512  # Cells whose reasons are held at one time.


@dataclass(frozen=True)
class FilledColumn:
    """A column that had `empty` cells, of which some were `filled`. `left` says why not the rest.

    `quality` is the share right on held-out cells or, for a number, the mean error, which for a
    date is in days. `baseline` is the same for the commonest or the median value.
    """

    table: str
    column: str
    empty: int
    filled: int
    quality: float | None = None
    baseline: float | None = None
    left: str | None = None
    type: str = ""
    corrected: int = 0  # Cells that had a value, which a review has replaced.


@dataclass(frozen=True)
class FilledCell:
    """A new `value` in the data row `row`, counted from 1, whose entity is `subject`.

    A number or a date lies in its `interval` with its `probability`. `old` is the value that a
    review has replaced.
    """

    table: str
    row: int
    subject: str
    column: str
    value: str | float
    probability: float
    interval: tuple[float, float] | tuple[str, str] | None
    old: str | None
    _explain: "Callable[[], Answer | None]" = field(repr=False, compare=False)

    @cached_property
    def answer(self) -> "Answer | None":
        """The value with all its evidence, or None if a reviewer gave it."""
        return self._explain()

    @property
    def rules(self) -> "Sequence[RuleShare]":
        return self.answer.rules if self.answer else ()

    def to_json(self) -> dict[str, Any]:
        shown = ("table", "row", "subject", "column", "value", "probability", "interval")
        found = {name: getattr(self, name) for name in shown}
        found["rules"] = [rule.to_json() for rule in self.rules]
        return found if self.old is None else found | {"old": self.old}

    def __str__(self) -> str:
        sureness = f"probability {self.probability:.2f}"
        if self.interval:
            sureness = f"{self.probability:.0%} interval {self.interval[0]} to {self.interval[1]}"
        old = "" if self.old is None else f" in place of {self.old}"
        return printable(f"{self.subject}, {self.column}: {self.value}{old}  ({sureness})")


@dataclass(frozen=True, eq=False)
class Block:
    """Cells of one column. `explain` gives the answers for some places among them."""

    edit: Edit
    probabilities: np.ndarray
    bounds: tuple[pl.Series, pl.Series] | None = None
    explain: "Callable[[np.ndarray], Sequence[Answer]] | None" = None

    def to_frame(self) -> pl.DataFrame:
        edit, nothing = self.edit, pl.lit(None, pl.String)
        is_number = edit.column.type == "number" and edit.values is not None
        old = nothing
        if (found := edit.column.corrections) is not None:
            old = pl.Series(edit.rows).replace_strict(found["row"], found["old"], default=None)  # type: ignore[assignment]
        low, high = self.bounds or (nothing, nothing)
        return pl.select(
            table=pl.lit(edit.table.name),
            row=edit.table.numbers.gather(edit.rows).cast(pl.Int64),
            subject=edit.table.rows.gather(edit.rows),
            column=pl.lit(edit.column.name),
            value=edit.texts,
            number=edit.values if is_number else pl.lit(None, pl.Float64),
            probability=pl.Series(self.probabilities, dtype=pl.Float64),
            low=low,
            high=high,
            old=old.cast(pl.String),
        )

    def cells(self, start: int, stop: int) -> Iterator[FilledCell]:
        """The answers of all these cells are built together, when one is first asked for."""
        places = np.arange(start, min(stop, len(self.edit.rows)))
        answers: list[Answer] = []

        def answer(place: int) -> "Answer | None":
            if self.explain and not answers:
                answers.extend(self.explain(places))
            return answers[place] if answers else None

        for place, row in enumerate(self._frame[start:stop].iter_rows()):
            table, number, subject, column, text, value, chance, low, high, old = row
            interval = None if low is None else (_plain(low), _plain(high))
            yield FilledCell(
                *(table, number, subject, column, text if value is None else _plain(value)),
                *(chance, interval, old, lambda place=place: answer(place)),  # type: ignore[misc]
            )

    @cached_property
    def _frame(self) -> pl.DataFrame:
        return self.to_frame()


class FilledCells(Sequence[FilledCell]):
    """The cells by table, column and row. Reasons are worked out only when they are read."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = [block for block in blocks if len(block.edit.rows)]
        self._starts = [0, *accumulate(len(block.edit.rows) for block in self.blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[FilledCell]:
        for block in self.blocks:
            for start in range(0, len(block.edit.rows), _BATCH):
                yield from block.cells(start, start + _BATCH)

    @overload
    def __getitem__(self, place: int) -> FilledCell: ...
    @overload
    def __getitem__(self, place: slice) -> list[FilledCell]: ...
    def __getitem__(self, place: int | slice) -> FilledCell | list[FilledCell]:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        place = range(len(self))[place]
        number = bisect.bisect_right(self._starts, place) - 1
        start = place - self._starts[number]
        return next(self.blocks[number].cells(start, start + 1))

    def to_frame(self) -> pl.DataFrame:
        """A row for each cell, without reasons. `value` is text, and a number is also `number`."""
        names = ("table", "row", "subject", "column", "value", "number", "probability")
        kinds = {"row": pl.Int64, "number": pl.Float64, "probability": pl.Float64}
        schema = {name: kinds.get(name, pl.String) for name in names}
        schema |= {"low": pl.Float64, "high": pl.Float64, "old": pl.String}
        frames = [pl.DataFrame(schema=schema), *(block.to_frame() for block in self.blocks)]
        numbered = (
            frame.with_columns(pl.col("low", "high").cast(pl.Float64, strict=False))
            for frame in frames
        )
        return pl.concat(numbered)

    def __repr__(self) -> str:
        return repr(self.to_frame())


class FilledColumns(list[FilledColumn]):
    def to_frame(self) -> pl.DataFrame:
        kinds = dict.fromkeys(["empty", "filled", "corrected"], pl.Int64)
        kinds |= dict.fromkeys(["quality", "baseline"], pl.Float64)  # type: ignore[arg-type]
        names = FilledColumn.__dataclass_fields__
        return pl.DataFrame(list(map(asdict, self)), {n: kinds.get(n, pl.String) for n in names})


def _plain(value: Any) -> Any:
    """A whole number as one, so that it reads 7 and not 7.0."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
