"""What `fill` gives: the table, the cells that it filled, and how good each column is."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import polars as pl

from mollifier.datalog._filling.writers.edits import Edit
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer, RuleShare

_BATCH = 512  # Cells whose reasons are held at one time.
_CELL_COLUMNS: dict[str, type] = {
    "table": str,
    "row": int,
    "subject": str,
    "column": str,
    "value": str,
    "probability": float,
    **dict.fromkeys(["number", "low", "high"], float),
    **dict.fromkeys(["earliest", "latest", "old"], str),
}


@dataclass(frozen=True)
class FilledColumn:
    """A column that had `empty` cells, of which some were `filled`. `left` says why not the rest.

    `quality` is the share right on held-out cells or, for a number, the mean error, which for a
    date is in days. `baseline` is the same for the commonest or the median value. A column of
    bare years has the `type` of a number.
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
    measures: Mapping[str, pl.Series] = field(
        default_factory=dict
    )  # As `_CELL_COLUMNS` names them.
    explain: "Callable[[np.ndarray], Sequence[Answer]] | None" = None

    def to_frame(self) -> pl.DataFrame:
        edit, found = self.edit, self.edit.column.corrections
        columns: dict[str, Any] = {
            "table": pl.lit(edit.table.name),
            "row": edit.table.numbers.gather(edit.rows),
            "subject": edit.table.rows.gather(edit.rows),
            "column": pl.lit(edit.column.name),
            "value": edit.texts,
            "probability": pl.Series(self.probabilities),
            **self.measures,
        }
        if found is not None:
            rows = pl.Series(edit.rows)
            columns["old"] = rows.replace_strict(found["row"], found["old"], default=None)
        whole = pl.select(**{name: columns.get(name, pl.lit(None)) for name in _CELL_COLUMNS})
        return whole.cast(pl.Schema(_CELL_COLUMNS))

    def cells(self, start: int, stop: int) -> Iterator[FilledCell]:
        """The answers of all these cells are built together, when one is first asked for."""
        places = np.arange(start, min(stop, len(self.edit.rows)))
        answers: list[Answer] = []

        def answer(place: int) -> "Answer | None":
            if self.explain and not answers:
                answers.extend(self.explain(places))
            return answers[place] if answers else None

        for place, row in enumerate(self._frame[start:stop].iter_rows()):
            *where, text, chance, number, low, high, earliest, latest, old = row
            ends = (earliest, latest) if low is None else (_plain(low), _plain(high))
            value = text if number is None else _plain(number)
            interval = None if ends[0] is None else ends
            yield FilledCell(*where, value, chance, interval, old, partial(answer, place))  # type: ignore[call-arg]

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
        """A row for each cell, without reasons. Its `value` is text.

        A number also has `number`, `low` and `high`, and a date `earliest` and `latest`.
        """
        frames = (block.to_frame() for block in self.blocks)
        return pl.concat([pl.DataFrame(schema=_CELL_COLUMNS), *frames])

    def __repr__(self) -> str:
        return repr(self.to_frame())


class FilledColumns(list[FilledColumn]):
    def to_json(self) -> list[dict[str, Any]]:
        shown = ("table", "column", "empty", "filled", "quality", "baseline", "left")
        return [
            {name: getattr(each, name) for name in (*shown, *["corrected"] * bool(each.corrected))}
            for each in self
        ]

    def to_frame(self) -> pl.DataFrame:
        kinds = dict.fromkeys(["empty", "filled", "corrected"], pl.Int64)
        kinds |= dict.fromkeys(["quality", "baseline"], pl.Float64)  # type: ignore[arg-type]
        names = FilledColumn.__dataclass_fields__
        return pl.DataFrame(list(map(asdict, self)), {n: kinds.get(n, pl.String) for n in names})


def _plain(value: Any) -> Any:
    """A whole number as one, so that it reads 7 and not 7.0."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
