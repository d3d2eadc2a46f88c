"""The tables that facts were read from, cell by cell.

Facts alone cannot tell an empty cell from a link that was never recorded, and do not say how a
value was written. These classes keep both, so that cells can be filled, judged and written back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import polars as pl

# A `code` is a short string that is neither a quantity nor prose, such as a ticket or a postcode.
ColumnType = Literal["key", "category", "link", "list", "number", "date", "code", "label", "text"]
STATING = ("category", "link", "list")  # The types whose values are the objects of facts.


@dataclass(frozen=True, eq=False)
class Column:
    """A column's `cells` as the source wrote them, with null for an empty one, and their meaning.

    | type | `values` |
    | --- | --- |
    | `number` | Float64 |
    | `date` | Float64: seconds since 1970 began in UTC |
    | `category` | String: the entity that the cell names in the facts, such as `class=3` |
    | `link` | String: the entity of the row that the cell points to |
    | `list` | List of String: the entities that the cell names |
    | any other | The cells themselves |

    A cell that is not empty has a null value if it could not be read as its column's type, or is a
    key that points to no row. Every type but `list` holds at most one value in a cell.
    """

    name: str  # As in the header. A composite foreign key joins its parts' names with commas.
    relation: str  # Its name in facts and queries: `name`, or in a database `TABLE.name`.
    type: ColumnType
    cells: "pl.Series"
    values: "pl.Series"
    target: str | None = None  # The table whose rows a link or a list points to, if it was read.
    target_columns: tuple[str, ...] = ()  # The columns of `target` whose values the cells repeat.
    notation: str = ""  # `decimal-comma`, `day-first`, `month-first`, or a list's separator.
    declared: str = ""  # The source's own type, such as `INTEGER` or `Int64`, if it has types.
    places: tuple[int, ...] = ()  # Where it stands in the source's rows, from 0. It is not saved.
    # What reviews and removals have changed: `row` from 0, and its `old` and `new` cell.
    corrections: "pl.DataFrame | None" = None
    confirmed: "pl.Series | None" = None  # The rows, from 0, whose cell a review gave or let stand.


class Origin(NamedTuple):
    """Where a table's rows stand in their source, for writing cells back. It is not saved."""

    path: str  # The file, or the folder of Parquet parts. A frame or a server has none.
    lines: "pl.Series"  # Each row's first line in a text file, or its row in a sheet or a frame.
    separator: str = ""
    sheet: str = ""
    stored: object = None  # What the reader of a SQL database leaves for its writer.


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose rows are entities. Every column has a cell for each of `rows`, in order."""

    name: str
    rows: "pl.Series"  # Each row's entity. Rows that repeat a key share one.
    numbers: "pl.Series"  # Each row's place among the source's data rows, counted from 1.
    columns: Sequence[Column]  # In the source's order, without those that were left out.
    key: tuple[str, ...] = ()  # The columns that name a row. Without any, rows are numbered.
    source: str = ""  # The file or the URL that it was read from, without any password.
    prefix: str = ""  # What its relations start with: `TABLE.` in a database, and else nothing.
    labels: tuple[str, ...] = ()  # The columns that give each row its label.
    left_out: Mapping[str, str] = field(default_factory=dict)  # Why, for each such column.
    origin: Origin | None = None
    extends: str | None = None  # The earlier table to which these rows are to be added.
    is_review: bool = False  # Whether its cells are a person's corrections to that table.
    # If several sources hold its rows: each as it was read, and its rows' places here. Not saved.
    pieces: "Sequence[tuple[Table, pl.Series]]" = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves out a database's raw rows, which hold the columns that were left out."""
        return vars(self) | ({"origin": None} if self.origin and self.origin.stored else {})

    def has(self, name: str) -> bool:
        return any(column.name == name for column in self.columns)

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)
