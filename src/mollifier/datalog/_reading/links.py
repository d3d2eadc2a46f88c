"""The rows that a column's cells point to."""

from collections.abc import Sequence

import polars as pl

from mollifier.datalog._graph.schema import Column
from mollifier.datalog._reading import cells, spaces
from mollifier.datalog._reading.columns import words_in
from mollifier.datalog._reading.draft import Draft, restored
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import Link

Parents = Sequence[Draft]  # Several may have one title: a table's earlier rows, and its new ones.

# Short codes, such as M and F, may equal a table's keys by chance, unless there are many of them.
_SHORT_CODE = 2  # Letters, on average.
_MANY_CODES = 20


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


def within(
    name: str, table: Draft, labels: Sequence[str], is_sure: bool, options: Options
) -> Column | None:
    """A column of a lone table as a link, if it names other rows or other sources' entities.

    A value that names no row stays as written, since another source may know that entity.
    """
    column, relation, written = table.plain(name), table.relation(name), table.columns[name]
    old = table.twin.column(name) if table.twin and table.twin.has(name) else None
    may_be_own = cells.points_to_kin(name) or not _could_match_by_chance(column)
    choices = [each for each in (table.key, tuple(labels)) if each and may_be_own]
    tables = [table, *([restored(table.twin)] if table.twin else [])]
    for targets in [old.target_columns] if old and old.target else choices:
        known = [each for each in tables if set(targets) <= set(each.columns)]
        keys = pl.concat([cells.joined(map(each.plain, targets), " ").alias("") for each in known])
        others = (
            column.filter(column.ne_missing(keys.head(len(column))))
            if known[0] is table
            else column
        )
        if (old and old.target) or cells.share_in(others, keys) > 0.5:
            rows = pl.concat([each.rows.alias("") for each in known])
            values = _rows_named(column, keys, rows, relation)
            return Column(name, relation, "link", written, values, table.title, targets)
    if not (is_sure or _points_elsewhere(name, table)):
        return None
    if space := _space(name, table):
        options.spaces.add(space)
    return Column(name, relation, "link", written, f"{space}/" + column if space else column)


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
    """Whether a column such as `company_id` or `father` names entities that have no row here."""
    values = table.plain(name).drop_nulls()
    if cells.points_to_kin(name):  # Keys, as opposed to people's names in a table of numbered rows.
        return len(values) > 0 and values.str.contains(r"\d").all()
    if words_in(name)[-1] != "id" or not values.is_duplicated().any():
        return False
    return bool(_space(name, table)) or not cells.share_in(values, table.rows)


def _space(name: str, table: Draft) -> str:
    """What a column counts, if another column of its table counts something else."""
    if table.twin and table.twin.has(name):
        return spaces.space_in(table.twin.column(name).cells, table.twin.column(name).values)
    ids = [each for each in table.columns if words_in(each)[-1] == "id" and each not in table.key]
    has_rival = name in ids and any(
        spaces.name_different_things(name, other)
        and spaces.are_counted(table.columns[name], table.columns[other])
        for other in ids
    )
    return spaces.space_of(name) if has_rival else ""
