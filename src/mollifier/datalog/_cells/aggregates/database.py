"""Tables whose links are row numbers, and whose rows and cells each have a time."""

import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float64, Int64

from mollifier.datalog._cells.aggregates.timeline import ALWAYS, NEVER, Timeline
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._language.syntax import Atom, Value

Places = Int64[np.ndarray, " some"]  # Rows of a table, with -1 for none.
Times = Float64[np.ndarray, " some"]

LEAST_FOR_LEVEL = 100  # Rows, whose mean is a column's level at some time.


@dataclass(frozen=True)
class Cell:
    """A column, by name. A link leads from a row of `table` to its parent."""

    table: str
    column: str


class Coded(NamedTuple):
    """A column as numbers, with NaN for none. A category or link is its place in `categories`."""

    values: Float64[np.ndarray, " rows"]
    categories: Sequence[str]


class Database:
    """`when` has the relations of the columns that date rows. Without any, all is always known."""

    def __init__(self, tables: Sequence[Table], when: Collection[str] = ()) -> None:
        self.tables, self.when = {table.name: table for table in tables}, frozenset(when)
        self.parents, self.coded = cache(self._find_parents), cache(self._find_codes)
        self.levels = cache(self._find_levels)

    def column(self, cell: Cell) -> Column:
        return self.tables[cell.table].column(cell.column)

    def has(self, cell: Cell) -> bool:
        """Whether there is such a column, and aggregates can read it."""
        if cell.table not in self.tables or not self.tables[cell.table].has(cell.column):
            return False
        is_value = self.column(cell).type in ("number", "date", "category")
        return is_value or cell in self.links_from(cell.table)

    def target(self, link: Cell) -> str:
        return str(self.column(link).target)

    def links_from(self, table: str) -> list[Cell]:
        columns = self.tables[table].columns
        return [
            Cell(table, c.name) for c in columns if c.type == "link" and c.target in self.tables
        ]

    def links_to(self, table: str) -> Iterator[Cell]:
        for name in self.tables:
            yield from (link for link in self.links_from(name) if self.target(link) == table)

    def places(self, table: str, entities: pl.Series) -> Places:
        """The first row of each entity."""
        rows = self.tables[table].rows
        firsts = rows.arg_unique()
        found = entities.replace_strict(
            rows.gather(firsts), firsts, default=-1, return_dtype=pl.Int64
        )
        return found.fill_null(-1).to_numpy()

    def follow(self, links: Sequence[Cell], rows: Places, known: Times) -> tuple[Places, Times]:
        """Where `links` lead from these rows, and from when all the rows on the way are known."""
        for link in links:
            rows = gathered(self.parents(link), rows, -1)
            known = np.maximum(known, self.known(self.target(link), rows))
        return rows, known

    def known(self, table: str, rows: Places) -> Times:
        return gathered(self.times[table], rows, NEVER)

    def cells(self, cell: Cell, rows: Places, known: Times) -> tuple[np.ndarray, Times]:
        """A column's values, and from when each is known.

        A date is not known before its own day, nor a link before the row that it points to.
        """
        values, kind = gathered(self.coded(cell).values, rows, np.nan), self.column(cell).type
        if self.when and kind == "date":
            known = np.fmax(known, values)
        elif self.when and cell in self.links_from(cell.table):
            known = self.follow([cell], rows, known)[1]
        return values, known

    def code(self, cell: Cell, category: str) -> int:
        """A category's number among `coded` values, or -1 if no row has it."""
        categories = self.coded(cell).categories
        place = bisect.bisect_left(categories, category)
        return place if category in categories[place : place + 1] else -1

    def fact(self, cell: Cell, row: int) -> Atom | None:
        """What is stored in a cell, if anything."""
        column = self.column(cell)
        if column.values[row] is None:
            return None
        is_entity = column.type in ("category", "link")
        value = column.values[row] if is_entity else Value(column.cells[row])
        return Atom(column.relation, (self.tables[cell.table].rows[row], value))

    def dating(self, table: str) -> Column | None:
        """The column that puts a table's rows in order. Without `when`, its first of dates."""
        dates = (each for each in self.tables[table].columns if each.type == "date")
        return next((each for each in dates if not self.when or each.relation in self.when), None)

    def is_dated(self, table: str) -> bool:
        return table in self.dated_by

    @cached_property
    def dated_by(self) -> dict[str, list[Cell]]:
        """For each dated table, its own column of dates or else its links to dated tables."""
        own = {name: column for name in self.tables if (column := self.dating(name))}
        found = {name: [Cell(name, column.name)] for name, column in own.items()}
        for _ in self.tables if self.when else ():
            for name in self.tables.keys() - own.keys():
                if links := [each for each in self.links_from(name) if self.target(each) in found]:
                    found[name] = links
        return found

    @cached_property
    def times(self) -> dict[str, Times]:
        """A row's time is in its `when` column, or else is the latest of the rows it points to.

        A row whose date is empty, or whose dated parent is missing, cannot be placed. It is never
        used, as it may belong after any date.
        """
        times = {name: np.full(len(table), ALWAYS) for name, table in self.tables.items()}
        inheriting = {}
        for name, cells in self.dated_by.items():
            if self.dating(name):
                own = self.coded(cells[0]).values
                times[name] = np.where(np.isnan(own), NEVER if self.when else ALWAYS, own)
            else:
                inheriting[name] = [link for link in cells if self.target(link) != name]
        for _ in inheriting:
            for name, links in inheriting.items():
                for link in links:
                    parents = gathered(times[self.target(link)], self.parents(link), NEVER)
                    is_given = self.column(link).cells.is_not_null().to_numpy()
                    times[name] = np.maximum(times[name], np.where(is_given, parents, ALWAYS))
        return times

    def _find_parents(self, link: Cell) -> Places:
        return self.places(self.target(link), self.column(link).values)

    def _find_levels(self, cell: Cell, window: float) -> Float64[np.ndarray, " rows"]:
        """For each row, a column's mean over the `window` that ends with the row's own date."""
        values, times = self.coded(cell).values, self.times[cell.table]
        timeline = Timeline(np.where(np.isnan(values), -1, 0), times)
        sums, whole = np.append(0, np.cumsum(values[timeline.items])), np.zeros(len(times), int)
        ends = timeline.before(whole, np.nextafter(times, np.inf)).ends
        starts = np.minimum(timeline.before(whole, times - window).ends, ends - LEAST_FOR_LEVEL)
        starts = np.maximum(starts, 0)
        means = (sums[ends] - sums[starts]) / np.maximum(1, ends - starts)
        return np.where(means > 0, means, np.nan)

    def _find_codes(self, cell: Cell) -> Coded:
        values = self.column(cell).values
        if values.dtype != pl.String:
            return Coded(values.cast(pl.Float64).to_numpy(), ())
        categories = values.drop_nulls().unique().sort()
        codes = values.cast(pl.Enum(categories)).to_physical().cast(pl.Float64)
        return Coded(codes.to_numpy(), categories.to_list())


def gathered(values: np.ndarray, places: Places, otherwise: float) -> np.ndarray:
    """`values[places]`, with `otherwise` at the places that are -1."""
    if not len(values):
        return np.full(len(places), otherwise, values.dtype)
    return np.where(places >= 0, values[places], otherwise)
