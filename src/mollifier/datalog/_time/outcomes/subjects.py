"""The entities whose outcomes are forecast, and the dated tables around them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from mollifier.datalog._cells.aggregates import Aggregate, Database, features
from mollifier.datalog._cells.aggregates.database import Places, Times
from mollifier.datalog._cells.aggregates.planning import Route
from mollifier.datalog._cells.aggregates.timeline import ALWAYS
from mollifier.datalog._graph.names import Names
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._time.dates import DAY
from mollifier.errors import MollifierError


@dataclass(frozen=True)
class Kind:
    """The rows of a `table`, or the values of one of its columns, such as an order's customer."""

    table: str
    column: str | None = None


def kinds(tables: Sequence[Table]) -> Iterator[Kind]:
    yield from (Kind(table.name) for table in tables)
    for table in tables:
        named = (each for each in table.columns if each.type not in ("key", "date", "list"))
        names = {each.name for each in tables}
        yield from (Kind(table.name, each.name) for each in named if each.target not in names)


def names_in(column: Column) -> pl.Series:
    """The entity that each cell names. A number or a code stands for itself."""
    return column.values if column.type in ("category", "link") else column.cells


class Subjects:
    """Where they are the values of a column, `database` has a table of those for it to point to."""

    def __init__(
        self, tables: Sequence[Table], when: Sequence[str], kind: Kind, labels: Mapping[str, str]
    ) -> None:
        own = next((table for table in tables if table.name == kind.table), None)
        if own is None or not (kind.column is None or own.has(kind.column)):
            lacking = ".".join(filter(None, [kind.table, kind.column]))
            raise MollifierError(f"the forecast is about {lacking}, which these tables lack.")
        self._keys = own.column(own.key[0]).cells if len(own.key) == 1 else own.rows
        if kind.column is not None:
            column = own.column(kind.column)
            names = names_in(column)
            firsts = (names.is_first_distinct() & names.is_not_null()).arg_true()
            self._keys = column.cells.gather(firsts)
            values = Table(f"{own.name}.{column.name}", names.gather(firsts), firsts, [])
            link = replace(column, type="link", values=names, target=values.name)
            linked = replace(own, columns=[link if c is column else c for c in own.columns])
            tables, own = [*(linked if t is own else t for t in tables), values], values
        self.kind, self.labels, self.table = kind, labels, own
        self.database = Database(tables, when)

    @cached_property
    def names(self) -> Names:
        """By their names, their labels, or their keys alone."""
        places = range(len(self.table) - 1, -1, -1)
        rows = dict(zip(self.table.rows.reverse(), places, strict=True))
        keys = dict(zip(self._keys.reverse(), places, strict=True))
        keys.pop(None, None)
        return Names("entity", keys | rows, self.labels)

    def places(self, names: pl.Series) -> Places:
        """Each one's row, or -1. All of a long list at once, so labels are not tried."""
        by_key = names.replace_strict(
            self._keys.filter(is_first := self._keys.is_first_distinct()),
            self.table.rows.filter(is_first),
            default=None,
            return_dtype=pl.String,
        )
        own = self.database.places(self.table.name, names)
        return np.where(own >= 0, own, self.database.places(self.table.name, by_key))

    @cached_property
    def dates(self) -> Times:
        """Those of all dated rows, in order."""
        times = np.concatenate(list(self.database.times.values()))
        return np.unique(times[np.isfinite(times)])

    def existing(self, time: float) -> Places:
        """A value of a column exists from the first row that has it."""
        is_first = self.table.rows.is_first_distinct().to_numpy()
        rows = np.flatnonzero(is_first & (self.database.times[self.table.name] < time))
        if self.kind.column is None:
            return rows
        return rows[np.isfinite(self.silences(rows, np.full(len(rows), time)))]

    def silences(self, rows: Places, times: Times) -> Times:
        """The seconds since each one's own date or its latest row, or else infinity."""
        database, name = self.database, self.table.name
        links = [link for link in database.links_to(name) if database.is_dated(link.table)]
        waits = [Aggregate(Route(down=[link]), "since_last") for link in links]
        own = database.known(name, rows)
        found = times - np.where(own < times, own, ALWAYS)
        for feature in features(database, waits, name, rows, times):
            found = np.fmin(found, feature.values * DAY)
        return found

    def usual_waits(self) -> Times:
        """The seconds between one's successive rows."""
        waits = [np.empty(0)]
        for link in self.database.links_to(self.table.name):
            times, owners = self.database.times[link.table], self.database.parents(link)
            rows = np.flatnonzero(np.isfinite(times) & (owners >= 0))
            rows = rows[np.lexsort((times[rows], owners[rows]))]
            waits.append(np.diff(times[rows])[np.diff(owners[rows]) == 0])
        found = np.concatenate(waits)
        return found[found > 0]
