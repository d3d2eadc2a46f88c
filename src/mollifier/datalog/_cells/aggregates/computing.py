"""The values of aggregates for some examples, and the stored cells behind each value."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mollifier.datalog._cells.aggregates import describing
from mollifier.datalog._cells.aggregates.database import Cell, Database, Places, Times, gathered
from mollifier.datalog._cells.aggregates.planning import Aggregate, Measure, Route
from mollifier.datalog._cells.aggregates.timeline import ALWAYS, NEVER, Spans, Timeline
from mollifier.datalog._cells.features import Feature
from mollifier.datalog._language.syntax import Atom

DAY = 86_400.0

_ROWS_SHOWN = 4  # In a proof, of the rows that an aggregate read.


def features(
    database: Database,
    aggregates: Sequence[Aggregate],
    table: str,
    rows: Places,
    times: Times | None = None,
) -> list[Feature]:
    """A feature for each aggregate whose columns the database has, with a value for each row.

    With `times`, each value rests only on what is dated strictly before its own time.
    """
    firsts = database.places(table, database.tables[table].rows)  # Links lead to these.
    times = np.full(len(rows), NEVER) if times is None else times
    reached: dict[str, _Reached] = {}
    found = []
    for each in aggregates:
        if all(map(database.has, each.cells)):
            if (route := repr(each.route)) not in reached:
                own = gathered(firsts, rows, -1) if each.route.down and not each.route.up else rows
                reached[route] = _Reached(database, each.route, table, own, times)
            found.append(reached[route].feature(each))
    return found


class _Past(NamedTuple):
    """The rows that each example may read: those at its `spans` of a timeline."""

    timeline: Timeline
    spans: Spans


class _Reached:
    """What one route reaches from each example. Its `anchors` are the rows where it turns down."""

    def __init__(
        self, database: Database, route: Route, table: str, rows: Places, times: Times
    ) -> None:
        self._database, self._route, self._times = database, route, times
        if route.latest:
            past = _Reached(database, Route(down=[route.latest]), table, rows, times)._past
            table, rows = route.latest.table, past.spans.last_of(past.timeline.items, -1)
        self._starts = rows
        # That an example's own row exists is given, so the rows that point to it count regardless.
        is_given = route.down and not route.up
        known = np.full(len(rows), ALWAYS) if is_given else database.known(table, rows)
        anchors, self._known = database.follow(route.up, rows, known)
        self._anchors = np.where(self._known < times, anchors, -1)
        self._last: tuple[Measure, np.ndarray] | None = None
        self._delayed: dict[str, _Past] = {}

    def feature(self, aggregate: Aggregate) -> Feature:
        database, measure = self._database, aggregate.measure
        if not self._route.down:
            values, past = self._own_cells(aggregate), None
        else:
            past = self._past_of(measure) if measure else self._past
            values = self._of_measure(aggregate, past) if measure else self._of_rows(aggregate)
            values = np.where(self._anchors >= 0, values, np.nan)
        cell = measure.cell if measure else self._route.down[0]
        column, body = database.column(cell), describing.body(database, aggregate)
        is_plain = bool(measure and not measure.is_share)
        # A total over all time outgrows the training examples, and a line would follow it there.
        grows = aggregate.statistic in ("count", "sum", "since_first") and not aggregate.scale
        return Feature(
            name=", ".join(map(str, body)),
            column=column.relation,
            values=values,
            body=body,
            facts=partial(self._facts, aggregate, past),
            categories=database.coded(cell).categories if is_plain else (),
            is_date=is_plain and column.type == "date" and not database.when,
            words=describing.words(database, aggregate),
            for_trees_only=bool(database.when) and grows,
        )

    def _own_cells(self, aggregate: Aggregate) -> np.ndarray:
        cell = aggregate.cells[-1]
        values, known = self._database.cells(cell, self._anchors, self._known)
        if self._database.when and self._database.column(cell).type == "date":
            values = (self._times - values) / DAY
        return np.where(known < self._times, values, np.nan)

    @cached_property
    def _keyed(self) -> tuple[Places, Times]:
        """For each row at the foot of the route: its anchor, if that is asked for, and its time."""
        table = self._route.down[0].table
        times = self._database.times[table]
        parents, known = self._database.follow(self._route.down[:-1], np.arange(len(times)), times)
        keys = gathered(self._database.parents(self._route.down[-1]), parents, -1)
        keys = np.where(np.isin(keys, self._anchors), keys, -1)
        return keys, known if self._database.when else times

    @cached_property
    def _past(self) -> _Past:
        timeline = Timeline(*self._keyed)
        return _Past(timeline, timeline.before(self._anchors, self._times))

    def _past_of(self, measure: Measure) -> _Past:
        """A cell that becomes known later than its row needs a timeline of its own."""
        if not self._database.when:
            return self._past
        if (name := repr((measure.via, measure.cell, measure.is_empty))) not in self._delayed:
            (keys, times), rows = self._keyed, self._past.timeline.items
            values, known = self._measured(measure, rows)
            is_late = ~np.isnan(values) & (known > times[rows])
            self._delayed[name] = self._past
            if is_late.any():
                times = times.copy()
                times[rows[is_late]] = known[is_late]
                timeline = Timeline(keys, times)
                self._delayed[name] = _Past(timeline, timeline.before(self._anchors, self._times))
        return self._delayed[name]

    def _measured(self, measure: Measure, rows: Places) -> tuple[np.ndarray, Times]:
        database, own_times = self._database, self._keyed[1][rows]
        rows, known = database.follow(measure.via, rows, own_times)
        values, known = database.cells(measure.cell, rows, known)
        if measure.is_empty:
            return np.where(rows >= 0, np.isnan(values), np.nan), known
        if measure.category is not None:
            code = database.code(measure.cell, measure.category)
            return np.where(np.isnan(values), np.nan, values == code), known
        if measure.relative_to:
            values = values / database.levels(measure.cell, measure.relative_to)[rows]
        if database.when and database.column(measure.cell).type == "date":
            values = np.where(np.isfinite(own_times), values - own_times, np.nan) / DAY
        return values, known

    def _within(self, aggregate: Aggregate, past: _Past) -> Spans:
        """Each example's rows, without those from before the aggregate's window if it has one."""
        if not aggregate.scale or aggregate.statistic == "mean":
            return past.spans
        older = past.timeline.before(self._anchors, self._times - aggregate.scale)
        return Spans(older.ends, past.spans.ends)

    def _of_rows(self, aggregate: Aggregate) -> np.ndarray:
        timeline, spans = self._past
        if aggregate.statistic == "count":
            return self._within(aggregate, self._past).sizes.astype(float)
        last = spans.last_of(timeline.times)
        first = gathered(timeline.times, np.where(spans.sizes > 0, spans.starts, -1), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            since, pace = (self._times - last) / DAY, (last - first) / DAY / (spans.sizes - 1)
            values = {
                "since_last": since,
                "since_first": (self._times - first) / DAY,
                "pace": pace,
                "overdue": since / pace,
            }[aggregate.statistic]
        return np.where(np.isfinite(values), values, np.nan)

    def _of_measure(self, aggregate: Aggregate, past: _Past) -> np.ndarray:
        """A row with no value neither counts nor ages the others."""
        assert aggregate.measure is not None
        if self._last is None or self._last[0] != aggregate.measure:  # Statistics come in runs.
            self._last = (
                aggregate.measure,
                self._measured(aggregate.measure, past.timeline.items)[0],
            )
        values = self._last[1]
        has_value, statistic = ~np.isnan(values), aggregate.statistic
        kept = float(statistic != "latest")
        if statistic == "mean" and aggregate.scale:
            kept = 0.5 ** (1 / aggregate.scale)
        sums = past.timeline.running_sums(
            np.column_stack([np.where(has_value, values, 0), has_value]),
            np.where(has_value, kept, 1.0).repeat(2).reshape(-1, 2),
        )
        total, weight = past.spans.last_of(sums, 0).T
        if statistic == "sum":
            older = Spans(past.spans.starts, self._within(aggregate, past).starts)
            return total - older.last_of(sums, 0)[:, 0]
        return np.divide(total, weight, out=np.full(len(total), np.nan), where=weight > 0)

    def _facts(self, aggregate: Aggregate, past: _Past | None, example: int) -> list[Atom]:
        """The way to the anchor, then the latest rows that count, each with its links and cell."""
        route, measure, start = self._route, aggregate.measure, int(self._starts[example])
        if self._anchors[example] < 0:
            return []
        facts = self._along([route.latest], start) if route.latest else []
        if past is None:
            return facts + self._along(aggregate.cells[len(facts) :], start)
        facts += self._along(route.up, start)
        for row in self._shown(aggregate, past, example):
            facts += self._along(route.down, row)
            if measure:
                facts += self._along([*measure.via, measure.cell], row)
        return list(dict.fromkeys(facts))

    def _shown(self, aggregate: Aggregate, past: _Past, example: int) -> list[int]:
        start, end = past.spans.starts[example], past.spans.ends[example]
        if aggregate.scale and aggregate.statistic != "mean":
            since = self._times[example] - aggregate.scale
            start += np.searchsorted(past.timeline.times[start:end], since)
        rows = past.timeline.items[start:end][::-1]
        if aggregate.measure:
            values = self._measured(aggregate.measure, rows)[0]
            is_tally = aggregate.measure.is_share and aggregate.statistic == "sum"
            rows = rows[values > 0 if is_tally else ~np.isnan(values)]
        if aggregate.statistic == "since_first":
            return rows[-1:].tolist()
        return rows[
            : 1 if aggregate.statistic in ("latest", "since_last") else _ROWS_SHOWN
        ].tolist()

    def _along(self, cells: Sequence[Cell], row: int) -> list[Atom]:
        """The facts in these cells, each of which but the last is a link to the next one's row."""
        facts = []
        for place, cell in enumerate(cells):
            if row < 0 or (fact := self._database.fact(cell, row)) is None:
                break
            facts.append(fact)
            row = int(self._database.parents(cell)[row]) if place + 1 < len(cells) else -1
        return facts
