"""The column that `--when` names, which says when each row or fact came about."""

import polars as pl

from mollifier.datalog._reading import values
from mollifier.datalog._reading.columns import bare
from mollifier.datalog._reading.options import DATE_TYPES, Options
from mollifier.datalog._reading.table import RawTable
from mollifier.errors import MollifierError


def dating_place(table: RawTable, options: Options) -> int | None:
    """Where a table of facts has the column, which is given by its name or its number from 1."""
    for place in range(table.width) if options.when else ():
        names = [bare(name) for name in (table.header or ())[place : place + 1]]
        names += [*(f"{table.title}.{name}" for name in names), str(place + 1)]
        options.seen.update(names)
        if any(name in options.when for name in names):
            return place
    return None


def times(table: RawTable, place: int, options: Options) -> pl.Series:
    """The seconds since 1970 of each of a table's facts, or null for an empty cell."""
    name = bare(table.header[place]) if table.header else str(place + 1)
    kind = given if (given := options.type_of(name)) in DATE_TYPES else "date"
    seconds, _ = values.moments(table[place], name, str(kind), table.name)
    check_dates(table, name, table[place], seconds)
    return seconds


def check_dates(table: RawTable, name: str, cells: pl.Series, seconds: pl.Series) -> None:
    """A row whose date is misread as none could leak the future into a forecast."""
    if len(unread := (seconds.is_null() & (cells != "")).arg_true()):
        raise MollifierError(
            f"{table.where(table.cells['line'][unread[0]])}: {name!r} dates the rows, but holds "
            f"{cells[unread[0]][:40]!r}. Write a date such as 2024-12-31, or leave it empty."
        )
