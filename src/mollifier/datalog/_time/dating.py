"""How the tables and facts of a source are dated, in words."""

import numpy as np

from mollifier.datalog._cells.aggregates import Database
from mollifier.datalog._cells.aggregates.timeline import NEVER
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading.columns import counted, words_in
from mollifier.datalog._time.dates import date_text

_OF_PEOPLE = {"birth", "born", "dob", "birthday", "birthdate", "died", "death"}
_NEARLY_ALL = 0.9
_MOST_SUGGESTED = 4


def lines(facts: Facts) -> list[str]:
    """A line for each table and for the dated facts. Without `when`, perhaps a suggestion."""
    if not facts.when:
        return list(filter(None, [suggestion(facts)]))
    database, found, undated = Database(facts.tables, facts.when), [], []
    for name, times in database.times.items():
        if not database.is_dated(name):
            undated.append(name)
            continue
        columns = " or ".join(cell.column for cell in database.dated_by[name])
        source = columns if database.dating(name) else f"the row that {columns} points to"
        found.append(f"{name} is dated by {source}{_period(times)}.")
        if lost := int(np.count_nonzero(times == NEVER)):
            found[-1] += f" Never used, for want of a date: {counted(lost, 'row')}."
    if undated:
        found.append(f"Not dated, and so always known: {', '.join(undated)}.")
    if facts.events is not None and (count := facts.events["time"].count()):
        period = _period(facts.events["time"].to_numpy())
        found.append(f"There are {counted(count, 'dated fact')}, with repeats{period}.")
    return found


def suggestion(facts: Facts) -> str:
    """The flags that would date the largest tables which have dates."""
    tables = sorted(facts.tables, key=len, reverse=True)
    flags = [f"--when {column.relation}" for column in map(likely_date, tables) if column]
    return f"To forecast, date the rows with {' '.join(flags[:_MOST_SUGGESTED])}" if flags else ""


def likely_date(table: Table) -> Column | None:
    """Of a table's dates that nearly all rows have, and that are no birthdays, the earliest."""
    dates = [
        column
        for column in table.columns
        if column.type == "date" and _OF_PEOPLE.isdisjoint(words_in(column.name))
        if column.values.count() > _NEARLY_ALL * len(table)
    ]
    finest = max((column.values.n_unique() for column in dates), default=0)
    fine = (column for column in dates if 2 * column.values.n_unique() > finest)  # Not a bare year.
    return min(fine, key=lambda column: column.values.mean(), default=None)  # type: ignore


def with_own_dates(facts: Facts, subjects: str) -> tuple[str, ...]:
    """`when`, and the likely date of each table that points to the subjects and is not dated.

    Otherwise a complaint of next year would count today, as would all rows that have no date.
    """
    database, more = Database(facts.tables, facts.when), []
    for name in dict.fromkeys(link.table for link in database.links_to(subjects)):
        if name != subjects and not database.dating(name):
            parents = {database.target(link) for link in database.dated_by.get(name, [])}
            if parents <= {subjects} and (column := likely_date(database.tables[name])):
                more.append(column.relation)
    return (*facts.when, *more)


def _period(times: np.ndarray) -> str:
    known = times[np.isfinite(times)]
    return f", from {date_text(known.min())} to {date_text(known.max())}" if len(known) else ""
