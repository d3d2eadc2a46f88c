"""Which aggregates a table gets. They are chosen once, and can be computed over other rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mollifier.datalog._cells.aggregates.database import LEAST_FOR_LEVEL, Cell, Database
from mollifier.datalog._cells.aggregates.timeline import NEVER

HALF_LIVES = (2.0, 8.0, 32.0)  # Of running means, in rows.

_MOST_CATEGORIES = 4  # Of one column, whose shares are taken.
_LEAST_SHARE = 0.04  # Of a table's rows, that a category or an empty cell needs to be counted.
_ERAS = 8  # Equal runs of a column's rows, in order of date.
_DRIFT = 1.5  # A column has drifted if its mean in one era is this many times another's.
_SAMPLE = 20_000  # So many rows show which categories are common.


@dataclass(frozen=True)
class Route:
    """The way from an example's row to the rows that an aggregate reads.

    It goes to the latest row that points to the example by the link `latest`, if there is one; then
    `up` some links to a parent; and then to all the rows from which the links `down` lead there.
    """

    latest: Cell | None = None
    up: list[Cell] = field(default_factory=list)
    down: list[Cell] = field(default_factory=list)


@dataclass(frozen=True)
class Measure:
    """A number for each row that is read: its `cell`, or that of the parent that `via` leads to.

    With a `category` it is 1 where the cell has that, and with `is_empty` 1 where it has nothing.
    With `relative_to`, it is a multiple of the column's mean over that many seconds up to its row.
    """

    cell: Cell
    via: list[Cell] = field(default_factory=list)
    category: str | None = None
    is_empty: bool = False
    relative_to: float = 0.0

    @property
    def is_share(self) -> bool:
        return self.is_empty or self.category is not None


@dataclass(frozen=True)
class Aggregate:
    """A `statistic` of a measure, or of the rows themselves, over the rows of a route.

    - `cell`: the one row's cell. As of a date, a date becomes the days since.
    - `count` and `sum`: over the last `scale` seconds, or all rows if that is 0.
    - `mean`: with a half-life of `scale` rows, or with none if that is 0. As of a date, a date
      becomes the days that it came after its row.
    - `latest`: that of the latest row that has a value.
    - `since_last` and `since_first`: the days since the latest and the earliest row.
    - `pace`: the mean days from one row to the next. `overdue` is `since_last` over that.
    """

    route: Route
    statistic: str
    measure: Measure | None = None
    scale: float = 0.0

    @property
    def cells(self) -> list[Cell]:
        """Every column that it reads."""
        route, measure = self.route, self.measure
        own = [*measure.via, measure.cell] if measure else []
        return [*([route.latest] if route.latest else []), *route.up, *route.down, *own]


def plan(
    database: Database,
    table: str,
    most: int = 80,
    *,
    windows: Sequence[float] = (),
    until: float = NEVER,
    keeps_levels: bool = False,
) -> list[Aggregate]:
    """At most `most` aggregates for the rows of `table`, those that follow fewest links first.

    Without dates, none reads a row of `table`, so no cell can give itself away. With dates they
    include the row's own cells, and counts over `windows`. Only rows before `until` are looked at.
    A number that has drifted is read relative to its time, and with `keeps_levels` also as it is.
    """
    planner = _Planner(database, table, windows, until, keeps_levels)
    found = [each for route in planner.routes() for each in planner.aggregates(route)]
    return sorted(found, key=lambda each: len(each.cells))[:most]


class _Planner:
    def __init__(
        self,
        database: Database,
        table: str,
        windows: Sequence[float],
        until: float,
        keeps_levels: bool,
    ) -> None:
        self._keeps_levels = keeps_levels
        self._database, self._table, self._windows, self._until = database, table, [*windows], until
        self._barred = None if database.when else table

    def routes(self) -> Iterator[Route]:
        database = self._database
        if database.when:
            yield Route()
        for link in self._links_to(self._table):
            yield Route(down=[link])
            yield from (Route(down=[lower, link]) for lower in self._links_to(link.table))
        for link, up in self._latest_parents() if database.when else ():
            dated = (d for d in self._links_to(database.target(up)) if database.is_dated(d.table))
            yield from (Route(latest=link, up=[up], down=[down]) for down in dated)
        for link in self._links_from(self._table):
            yield Route(up=[link])
            yield from (Route(up=[link, on]) for on in self._links_from(database.target(link)))
            yield from (Route(up=[link], down=[on]) for on in self._links_to(database.target(link)))

    def _latest_parents(self) -> Iterable[tuple[Cell, Cell]]:
        """Links down to dated rows and on up, as from a driver to a result and on to its team.

        Of several tables that lead to one parent, the largest. A parent that dates the row, as a
        race does, is the same for all who took part, and so is left out.
        """
        database, found = self._database, {}
        for link in sorted(
            self._links_to(self._table), key=lambda c: len(database.tables[c.table])
        ):
            if database.is_dated(link.table):
                for up in self._links_from(link.table, but=[link, *database.dated_by[link.table]]):
                    found[up.column] = link, up
        return found.values()

    def aggregates(self, route: Route) -> Iterator[Aggregate]:
        database = self._database
        if not route.down:
            table = database.target(route.up[-1]) if route.up else self._table
            # The days since a date that many examples share would only tell the time.
            has_ages = not (database.when and route.up) or database.is_dated(table)
            cells = (c for c in self._cells(table) if has_ages or database.column(c).type != "date")
            yield from (Aggregate(route, "cell", Measure(cell)) for cell in cells)
            return
        table = route.down[0].table
        is_dated, is_direct = database.is_dated(table), not (route.up or route.latest)
        as_of = is_dated and bool(database.when)
        yield from (Aggregate(route, "count", None, w) for w in (0.0, *self._windows * as_of))
        # An invoice's lines keep the pace of the invoices, so that is taken only once.
        if as_of and not (route.down[1:] and route.down[0] in database.dated_by[table]):
            timing = ("since_last", "since_first", "pace", "overdue")
            yield from (Aggregate(route, statistic) for statistic in timing)
        vias = [[link] for link in self._links_from(table, but=route.down)] if is_direct else []
        for measure in (each for via in [[], *vias] for each in self._measures(route, via)):
            is_amount = database.column(measure.cell).type == "number" and not measure.is_share
            if is_dated and (as_of or not measure.is_share):
                yield Aggregate(route, "latest", measure)
            for half_life in HALF_LIVES if as_of else [0.0]:
                yield Aggregate(route, "mean", measure, half_life)
            if is_direct and not measure.via and (is_amount or (as_of and measure.is_share)):
                for window in (0.0, *self._windows * as_of):
                    yield Aggregate(route, "sum", measure, window)

    def _measures(self, route: Route, via: list[Cell]) -> Iterator[Measure]:
        database, table = self._database, route.down[0].table
        rows = np.flatnonzero(database.times[table] < self._until)
        rows = rows[:: 1 + len(rows) // _SAMPLE]
        rows, known = database.follow(via, rows, database.known(table, rows))
        for cell in self._cells(database.target(via[0]) if via else table):
            column, measure = database.column(cell), Measure(cell, via)
            if cell in route.down or column.relation in database.when:
                continue
            values, since = database.cells(cell, rows, known)
            filled = values[~np.isnan(values) & (since < self._until)]
            usual = (_LEAST_SHARE * len(rows), (1 - _LEAST_SHARE) * len(rows))
            # Whether a date or a link is empty today says what happened after any earlier date.
            if column.type in ("number", "category") and usual[0] <= len(filled) <= usual[1]:
                yield replace(measure, is_empty=True)
            if not len(filled) or np.ptp(filled) == 0:
                continue
            if not (categories := database.coded(cell).categories):
                yield from self._amounts(measure, values, since)
                continue
            found, counts = np.unique(filled.astype(int), return_counts=True)
            most = 1 if len(found) == 2 else _MOST_CATEGORIES
            for place in np.argsort(-counts, kind="stable")[:most]:
                if counts[place] >= usual[0]:
                    yield replace(measure, category=categories[found[place]])

    def _amounts(self, measure: Measure, values: np.ndarray, times: np.ndarray) -> list[Measure]:
        """A column whose level has drifted, as prices do, will drift again.

        A bound on it would soon be out of date, so it is read relative to its level at the time.
        """
        is_used = ~np.isnan(values) & np.isfinite(times) & (times < self._until)
        values = values[is_used][np.argsort(times[is_used], kind="stable")]
        is_number = self._database.column(measure.cell).type == "number" and not measure.via
        if not (self._windows and is_number and len(values) >= _ERAS * LEAST_FOR_LEVEL):
            return [measure]
        eras = np.array_split(np.minimum(values, np.quantile(values, 0.99)), _ERAS)
        means, errors = np.array([[era.mean(), era.std() / len(era) ** 0.5] for era in eras]).T
        if values.min() < 0 or max(means - 2 * errors) <= _DRIFT * min(means + 2 * errors):
            return [measure]
        relative = replace(measure, relative_to=float(np.median(self._windows)))
        return [relative, measure] if self._keeps_levels else [relative]

    def _cells(self, table: str) -> list[Cell]:
        columns = self._database.tables[table].columns
        cells = (Cell(table, each.name) for each in columns)
        return [cell for cell in cells if self._database.has(cell)]

    def _links_to(self, table: str) -> list[Cell]:
        return [link for link in self._database.links_to(table) if link.table != self._barred]

    def _links_from(self, table: str, but: Sequence[Cell] = ()) -> list[Cell]:
        links = (link for link in self._database.links_from(table) if link not in but)
        return [link for link in links if self._database.target(link) != self._barred]
