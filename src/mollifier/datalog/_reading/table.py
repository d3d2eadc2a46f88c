"""A table of text, whichever format it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from mollifier.datalog._reading.columns import Shape, listed
from mollifier.errors import MollifierError

SAMPLE = 200  # So many rows show where a table's header and columns are.
PADDING = " \t\r\n\xa0\ufeff"
COMMENT = r"^#+\s"  # Unlike a name such as `#1` or `#hashtag`.
SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
LISTS = "lists"  # Of the columns that are `nested`, those whose cells are JSON lists of names.


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if cell]

    def at(self, places: Sequence[int]) -> list[str]:
        return [self.cells[place] if place < len(self.cells) else "" for place in places]


class Link(NamedTuple):
    """A foreign key: some columns that hold the values of `targets` in another table."""

    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...]
    origin: str = "declared"


@dataclass(frozen=True)
class RawTable:
    """Rows that are not empty. `cells` has the text columns "0", "1", … and then "line".

    `head` holds the first rows, each as long as it was written. A text file or a sheet has no
    `header` until `layout.py` finds one among them.
    """

    name: str
    cells: pl.DataFrame
    head: list[Row]
    header: list[str] | None = None
    header_line: int = 0
    separator: str = ""  # Only a text file has one.
    has_comments: bool = False  # Whether a row that starts like a comment is one.
    title: str = ""  # Its name among the tables of a database.
    nested: Mapping[int, str] = field(default_factory=dict)  # Columns of lists and such, by type.
    key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    advice: str = ""  # What to add to a message about an empty cell.
    path: str = ""  # The file or the folder of parts, if it is in one.
    sheet: str = ""
    declared: tuple[str, ...] = ()  # The type of each column, if the source has types.
    stored: object = None  # What the reader of a SQL database leaves for its writer.
    with_empty_rows: pl.DataFrame | None = None  # In a frame or a database, they are rows too.

    @classmethod
    def of(
        cls,
        name: str,
        columns: Sequence[pl.Series],
        header: Sequence[str] | None,
        lines: Sequence[int] | None = None,
    ) -> "RawTable":
        """A table of these text columns, whose rows are numbered from 1 or by `lines`."""
        cells = pl.DataFrame({str(place): each for place, each in enumerate(columns)}).fill_null("")
        numbers = pl.int_range(1, len(cells) + 1)
        if lines and columns:
            numbers = pl.lit(pl.Series(lines))
        cells = cells.with_columns(line=numbers)
        filled = without_empty_rows(cells)
        table = cls(name, filled, first_rows(filled), None if header is None else list(header))
        return replace(table, with_empty_rows=cells) if header and columns else table

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, place: int) -> pl.Series:
        return self.cells[str(place)]

    @property
    def width(self) -> int:
        return self.cells.width - 1

    def where(self, line: int = 0) -> str:
        """The place of a row, or else of the header or the first row, as a message names it."""
        line = line or (self.header_line if self.header or not self.head else self.head[0].line)
        if not line:
            return self.name
        return f"{self.name}:{line}" if self.separator else f"{self.name}, row {line}"

    def called(self, place: int) -> str:
        """A column, as a message names it."""
        named = self.header and place < len(self.header) and self.header[place]
        return f"column {named!r}" if named else f"column {place + 1}"

    def filter(self, kept: pl.Expr | pl.Series) -> "RawTable":
        mask = self.cells.select(kept).to_series()
        if not (dropped := len(self) - int(mask.sum())):
            return self
        is_tail = not mask.head(dropped).any()  # As under a header. A slice copies nothing.
        cells = self.cells.slice(dropped) if is_tail else self.cells.filter(mask)
        lines = set(cells["line"].head(SAMPLE))
        head = [row for row in self.head if row.line in lines] or first_rows(cells)
        return replace(self, cells=cells, head=head, with_empty_rows=None)

    def first(self, condition: pl.Expr | pl.Series) -> Row | None:
        """The first row that meets a condition, without its last empty cells."""
        for row in first_rows(self.cells.filter(condition).head(1)):
            return Row(row.line, row.cells[: row.filled[-1] + 1])
        return None

    def picked(self, shape: Shape, places: Sequence[int]) -> pl.DataFrame:
        """These columns under the names of a shape's roles. A row that lacks one is an error."""
        for place in set(places) & set(self.nested):
            raise MollifierError(
                f"{self.name}: the {self.called(place)} holds {self.nested[place]}. "
                "Give one name a cell."
            )
        needed = places[: len(shape) - shape.optional]
        if row := self.first(pl.any_horizontal(pl.nth(needed) == "")):
            role = list(shape.roles)[row.at(needed).index("")]
            found = f"has no {role}: found {listed(row.cells)}."
            if self.separator and len(shape) > 1:
                between = SEPARATORS.get(self.separator, "spaces")
                raise MollifierError(
                    f"{self.where(row.line)}: this row {found} Give the {shape}, with {between} "
                    "between them, or remove it."
                )
            raise MollifierError(
                f"{self.name}: row {row.line} {found} Fill in what is missing, or remove the "
                f"row.{self.advice}"
            )
        return pl.DataFrame(dict(zip(shape.roles, map(self.__getitem__, places), strict=True)))


def without_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    if cells.width == 1:
        return cells.clear()
    if not (cells[:, 0] == "").any():  # Filtering would copy the table.
        return cells
    return cells.filter(pl.any_horizontal(pl.exclude("line") != ""))


def first_rows(cells: pl.DataFrame) -> list[Row]:
    return [Row(line, row) for *row, line in cells.head(SAMPLE).iter_rows()]


def whole_numbers(cells: pl.Series) -> pl.Series:
    """Identifiers as they were before a data frame made floats of them all: 7 for `7.0`."""
    floats = r"^(?:-?\d+\.0)?$"
    if cells.head(SAMPLE).str.contains(floats).all() and cells.str.contains(floats).all():
        return cells.str.strip_suffix(".0")
    return cells
