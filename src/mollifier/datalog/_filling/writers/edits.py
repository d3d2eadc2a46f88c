"""What the writers are given, and what each of them does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mollifier._runtime.outputs import Kind
from mollifier.datalog._graph.schema import Column, Origin, Table
from mollifier.datalog._reading import formats
from mollifier.datalog._reading.columns import EDGES
from mollifier.datalog._reading.options import Options
from mollifier.errors import MollifierError

SAME_SHARE = 0.95  # A filled copy agrees with its source in all cells but the corrected ones.


@dataclass(frozen=True, eq=False)
class Edit:
    """New `texts` for some `rows` of a column.

    `values` are the texts' numbers, or their dates in seconds.
    """

    table: Table
    column: Column
    rows: np.ndarray
    texts: pl.Series
    values: pl.Series | None = None

    def where(self, kept: np.ndarray) -> "Edit":
        values = None if self.values is None else self.values.filter(kept)
        return Edit(self.table, self.column, self.rows[kept], self.texts.filter(kept), values)

    @property
    def place(self) -> int:
        return self.column.places[0]

    @property
    def lines(self) -> np.ndarray:
        return origin(self.table).lines.gather(self.rows).to_numpy().astype(np.int64)


def origin(table: Table) -> Origin:
    assert table.origin is not None
    return table.origin


def corrected_rows(column: Column) -> np.ndarray:
    """The rows whose cell a review has changed."""
    found = column.corrections
    return np.empty(0, np.int64) if found is None else found["row"].to_numpy().astype(np.int64)


class Writer:
    """Makes a copy of one file or database, which holds these `tables`, with some cells changed."""

    suffixes: tuple[str, ...] = ()  # With which the name of the copy may end.

    def __init__(self, tables: Sequence[Table], encoding: str | None = None) -> None:
        self.tables, self.encoding = tables, encoding
        self.source = origin(tables[0]).path
        self._copies: dict[tuple[Path, int], bool] = {}

    def locked(
        self, table: Table, column: Column, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, str]]:
        """Which of these empty cells must not be written, and what they are, as `hold formulas`."""
        return iter(())

    def check(self) -> None:
        """Refuse a source of which no copy can be made."""
        if self.source and not Path(self.source).is_file():
            raise MollifierError(f"{self.source} can be read only once. Save it as a file first.")

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        raise NotImplementedError

    def kind(self) -> Kind:
        """An earlier copy has the source's cells. Another table with its columns does not."""
        return Kind(f"a filled copy of {self.source}", self._is_copy)

    def _is_copy(self, path: Path) -> bool:
        """Each file is read once, though the guard asks before the work and after it."""
        if (state := (path, path.stat().st_mtime_ns)) not in self._copies:
            try:
                found = formats.opened(path, EDGES, Options(encoding=self.encoding))
            except MollifierError:
                return False
            sheets = {each.sheet: each.cells for each in getattr(found, "tables", ())}
            self._copies[state] = all(_agrees(t, sheets[origin(t).sheet]) for t in self.tables)
        return self._copies[state]


def _agrees(table: Table, cells: pl.DataFrame) -> bool:
    lines = origin(table).lines.cast(cells["line"].dtype).alias("line").to_frame()
    if cells["line"].max() > lines["line"].max() + 1:  # type: ignore[operator]
        return False  # It has rows that the source lacks, other than one of totals.
    cells = lines.join(cells, "line", "left", maintain_order="left")
    same = given = 0
    for column in (each for each in table.columns if len(each.places) == 1):
        if (theirs := cells.get_column(str(column.places[0]), default=None)) is None:
            return False
        ours, theirs = (each.str.strip_suffix(".0") for each in (column.cells, theirs))
        same, given = same + int((ours == theirs).sum()), given + ours.count()
    return same >= SAME_SHARE * given
