"""Tables that point to each other. A row is the entity `TABLE/KEY`, a column `TABLE.COLUMN`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading import cells, layout
from mollifier.datalog._reading.columns import counted, words_in
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.keys import Keyed, settle_keys
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import PADDING, Link, Table


def database(name: str, tables: Sequence[Table], options: Options) -> Contents:
    keyed = {
        table.title: Keyed(table.title, _unpadded(table), table.key, list(table.links))
        for table in map(layout.with_header, tables)
        if len(table)
    }
    for table in keyed.values():
        table.key = table.key if set(table.key) <= set(table.columns) else ()
        table.links = [link for link in table.links if _can_follow(link, table, keyed)]
    settle_keys(keyed, options)
    names = {title: _row_names(table) for title, table in keyed.items()}
    pointed_to = {link.table for table in keyed.values() for link in table.links}
    parts = []
    for title, table in keyed.items():
        order = list(table.columns)
        table.links.sort(key=lambda link: order.index(link.columns[0]))
        links = [_followed(link, table, keyed, names) for link in table.links]
        if title not in pointed_to and _only_joins(table):
            parts.append(_joining(table, links))
        else:
            parts.append(_entities(name, table, names[title], links, options))
    empty = [table.title for table in tables if table.title not in keyed]
    return Contents.joined([*parts, Contents(reading=[f"{title}: empty." for title in empty])])


def _unpadded(table: Table) -> dict[str, pl.Series]:
    """The columns without the spaces that `CHAR(n)` adds, and that an export would lose."""
    unpadded = table.cells.with_columns(pl.exclude("line").str.strip_chars(PADDING))
    return cells.named_columns(replace(table, cells=unpadded))


def _can_follow(link: Link, table: Keyed, tables: Mapping[str, Keyed]) -> bool:
    return (
        link.table in tables
        and len(link.columns) == len(link.targets)
        and set(link.columns) <= set(table.columns)
        and set(link.targets) <= set(tables[link.table].columns)
    )


def _joined(table: Keyed, columns: Sequence[str]) -> pl.Series:
    """The values of several columns as one, which is null if any is empty."""
    parts = [table.columns[name].replace("", None) for name in columns]
    if len(parts) > 1:  # So that (`a,b`, `c`) and (`a`, `b,c`) stay two keys.
        parts = [part.str.replace_all(r"[\\,]", r"\${0}") for part in parts]
    return pl.select(pl.concat_str(map(pl.lit, parts), separator=",")).to_series()


def _row_names(table: Keyed) -> pl.Series:
    """`TABLE/KEY`, or for a row with no key, `TABLE/#NUMBER`."""
    count = len(next(iter(table.columns.values()), ()))
    numbers = "#" + pl.int_range(1, count + 1, eager=True).cast(pl.String)
    keys = _joined(table, table.key).fill_null(numbers) if table.key else numbers
    return f"{table.title}/" + keys


def _followed(
    link: Link, table: Keyed, tables: Mapping[str, Keyed], names: Mapping[str, pl.Series]
) -> tuple[pl.Series, str]:
    """The row that each row points to, or "" for none, and the link in words."""
    values, targets = _joined(table, link.columns), _joined(tables[link.table], link.targets)
    first = targets.is_first_distinct() & targets.is_not_null()
    found = values.replace_strict(
        targets.filter(first), names[link.table].filter(first), default=None, return_dtype=pl.String
    )
    reading = f"points to {link.table}.{','.join(link.targets)} ({link.origin})"
    if dangling := found.null_count() - values.null_count():
        reading += f"; left out {counted(dangling, 'value')} with no such row"
    return found.fill_null(""), reading


def _only_joins(table: Keyed) -> bool:
    """Whether a table has two foreign keys, and beside them at most a row number."""
    others = set(table.columns).difference(*(link.columns for link in table.links))
    numbered = all(
        table.key == (name,) and (words_in(name)[-1] == "id" or name == "column 1")
        for name in others
    )
    return len(table.links) == 2 and numbered


def _joining(table: Keyed, links: Sequence[tuple[pl.Series, str]]) -> Contents:
    (subjects, _), (objects, _) = links
    rows = pl.DataFrame({"subject": subjects, "relation": table.title, "object": objects})
    reading = [
        f"{table.title}: {counted(len(rows), 'row')}, each a fact of the relation {table.title}.",
        *(f"  {','.join(a.columns)}: {b[1]}" for a, b in zip(table.links, links, strict=True)),
    ]
    return Contents(rows.filter((subjects != "") & (objects != "")), reading=reading)


def _entities(
    source: str,
    table: Keyed,
    names: pl.Series,
    links: Sequence[tuple[pl.Series, str]],
    options: Options,
) -> Contents:
    title, reading = table.title, []
    linked = {name for link in table.links for name in link.columns}
    columns = {
        name: column
        for name, column in table.columns.items()
        if name not in linked and table.key != (name,)
    }
    types = cells.column_types(columns, options, f"{title}.")
    for name in columns:
        is_settled = f"{title}.{name}" in {*options.keys, *options.types}
        if words_in(name)[-1] == "id" and types[name] == "category" and not is_settled:
            log.warning(
                "%s: %s.%s looks like a foreign key, but nothing shows to which table, so it is "
                "read as a category. Say which with --keys %s.%s=TABLE.",
                *(source, title, name, title, name),
            )
    for link, (objects, told) in zip(table.links, links, strict=True):
        name = ",".join(link.columns)
        columns[name], types[name] = objects, "link"
        reading.append(f"  {name}: {told}")
    contents = cells.described(source, names, columns, types, options, f"{title}.")
    key = (
        f"{','.join(table.key)} ({table.key_origin})" if table.key else "its number (no key found)"
    )
    heading = f"{title}: {counted(len(names), 'row')}, each an entity named by {key}."
    return replace(contents, reading=[heading, *reading, *contents.reading])
