"""The rows that a column's cells point to."""

from collections.abc import Sequence

import polars as pl

from mollifier.datalog._graph.schema import Column
from mollifier.datalog._reading import cells
from mollifier.datalog._reading.columns import words_in
from mollifier.datalog._reading.draft import Draft
from mollifier.datalog._reading.table import Link

Parents = Sequence[Draft]  # Several may have one title: a table's earlier rows, and its new ones.

_SHORT_CODE = 2  # Names of so few letters, such as M and F, may equal keys by chance,
_MANY_CODES = 20  # unless there are so many of them.


def followed(link: Link, table: Draft, parents: Parents) -> Column:
    """A foreign key, whose value is null where the other table has no such row."""
    own = [each for each in parents if each.title == link.table]
    own = [each for each in own if set(link.targets) <= set(each.columns)]
    keys = pl.concat([each.joined(link.targets).alias("") for each in own])
    rows = pl.concat([each.rows.alias("") for each in own])
    first = keys.is_first_distinct() & keys.is_not_null()
    name, written = ",".join(link.columns), table.joined(link.columns)
    values = written.replace_strict(
        keys.filter(first), rows.filter(first), default=None, return_dtype=pl.String
    )
    if any(each.secret.intersection(link.targets) for each in own):
        written = values  # The cells repeat a secret.
    elif len(link.columns) == 1:
        written = table.columns[name]
    return Column(name, table.relation(name), "link", written, values, link.table, link.targets)


def within(name: str, table: Draft, labels: Sequence[str], is_sure: bool) -> Column | None:
    """A column of a lone table as a link, if it mostly names other rows by their keys or labels.

    A value that names no row stays as written, since another source may know that entity.
    """
    column = table.plain(name)
    found = Column(name, table.relation(name), "link", table.columns[name], column)
    if table.is_numbered or (_could_match_by_chance(column) and not cells.points_to_kin(name)):
        return found if is_sure or _points_elsewhere(name, table) else None
    for targets in filter(None, (table.key, tuple(labels))):
        keys = cells.joined(map(table.plain, targets), " ")
        if cells.share_in(column.filter(column.ne_missing(keys)), keys) > 0.5:
            values = _rows_named(column, keys, table.rows, found.relation)
            return Column(name, found.relation, "link", found.cells, values, table.title, targets)
    return found if is_sure or _points_elsewhere(name, table) else None


def _rows_named(column: pl.Series, keys: pl.Series, rows: pl.Series, relation: str) -> pl.Series:
    """A name that several entities share is none of them, but `COLUMN=NAME`."""
    named = pl.DataFrame({"key": keys, "row": rows}).drop_nulls().unique()
    row = pl.when(pl.col("key").is_unique()).then("row").otherwise(f"{relation}=" + pl.col("key"))
    named = named.with_columns(row=row).unique()
    return column.replace(named["key"], named["row"])


def _could_match_by_chance(column: pl.Series) -> bool:
    values = cells.spread(column).unique()
    is_short = values.str.len_chars().sum() <= _SHORT_CODE * len(values)
    return values.str.contains(r"^[\d.-]+$").all() or (is_short and len(values) < _MANY_CODES)


def _points_elsewhere(name: str, table: Draft) -> bool:
    """Whether a column such as `company_id` or `father` names entities that have no row here.

    If `user_id` and `movie_id` share values, those are not yet entities: user 1 is not movie 1.
    """
    values = table.plain(name).drop_nulls()
    if cells.points_to_kin(name):  # Keys, as opposed to people's names in a table of numbered rows.
        return len(values) > 0 and values.str.contains(r"\d").all()
    if words_in(name)[-1] != "id" or not values.is_duplicated().any():
        return False
    others = [n for n in table.columns if n != name and (words_in(n)[-1] == "id" or n in table.key)]
    numbers = values.filter(values.str.contains(cells.INTEGER))
    return not any(
        cells.share_in(values if n in table.key else numbers, table.plain(n)) for n in others
    )
