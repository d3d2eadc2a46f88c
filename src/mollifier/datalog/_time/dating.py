"""How the tables and facts of a source are dated, in words."""

import numpy as np

from mollifier.datalog._cells.aggregates import Database
from mollifier.datalog._cells.aggregates.timeline import NEVER
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading.columns import counted, words_in
from mollifier.datalog._time.dates import date_text

_OF_PEOPLE = {"birth", "born", "dob", "birthday", "birthdate", "died", "death"}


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
    """Of each table's dates, the fullest and finest. First those that would date most rows."""
    choices = {}
    for table in facts.tables:
        dates = (c for c in table.columns if c.type == "date" and c.values.count())
        dates = (c for c in dates if _OF_PEOPLE.isdisjoint(words_in(c.name)))
        if best := max(dates, key=lambda c: (c.values.count(), c.values.n_unique()), default=None):
            dated = Database(facts.tables, [best.relation]).dated_by
            choices[best.relation] = sum(len(t) for t in facts.tables if t.name in dated)
    flags = [f"--when {name}" for name in sorted(choices, key=lambda name: -choices[name])[:3]]
    return f"To forecast, date the rows with {' or '.join(flags)}." if flags else ""


def _period(times: np.ndarray) -> str:
    known = times[np.isfinite(times)]
    return f", from {date_text(known.min())} to {date_text(known.max())}" if len(known) else ""
