"""A table with a row for each entity, which is named by its key as written."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading import cells, layout
from mollifier.datalog._reading.columns import NODES, bare, counted, folded, scope_of, words_in
from mollifier.datalog._reading.contents import Contents, scoped
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import Table

_EXPORTED_KEY = re.compile(r"~id$|_id$|.*:ID(?:\(.*\))?$")  # Of Gremlin, APOC and Neo4j's import.
_TOTALS = ("total", "grandtotal")
_SHORT_CODE = 2  # Names of so few letters, such as M and F, may equal keys by chance,
_MANY_CODES = 20  # unless there are so many of them.


def is_exported(header: list[str]) -> bool:
    """Whether a header is that of a graph database's nodes, which need no flag."""
    keys = [name for name in header if _EXPORTED_KEY.match(name)]
    return "_labels" in header if keys == ["_id"] else bool(keys) and "~from" not in header


def nodes(table: Table, options: Options) -> Contents:
    table = layout.with_header(table)
    if len(table) > 2 and folded(table[0][-1]) in _TOTALS:
        log.warning("%s: left out as a row of totals.", table.where(table.cells["line"][-1]))
        table = table.filter(pl.col("line") < pl.col("line").max())
    columns = cells.named_columns(table)
    if not columns:
        return Contents()
    key = _key_column(columns, options)
    header = [name or f"column {place + 1}" for place, name in enumerate(table.header or ())]
    written = table.picked(NODES, [header.index(key)])["key"]
    keys = columns.pop(key)
    keys = keys.zip_with(keys != "", written)  # As among triples, a key such as NA is a name.
    if (repeated := keys.filter(keys.is_duplicated())).len():
        log.warning(
            "%s: the key %r is repeated, as in %r. Rows with one key are one entity; "
            "--keys chooses another column.",
            *(table.name, key, repeated[0]),
        )
    if _is_row_index(first := header[0], columns):
        del columns[first]
    scope = scope_of(key)
    names = scoped(scope, keys)
    types = cells.column_types(columns, options)
    labels = cells.labels_of(columns, types)
    links = []
    for name, kind in types.items():
        if kind == "link" or not (kind == "label" or options.type_of(bare(name))):
            found = _link(name, columns[name], keys, labels, names)
            if found is not None:
                types[name], columns[name] = "link", found
            elif _points_elsewhere(name, columns[name], keys):
                types[name] = "link"
        if types[name] == "link":
            links.append(f"  {bare(name)}: a link to another entity")
    contents = cells.described(table.name, names, columns, types, options)
    if labels is None and len(contents.texts) and not keys.str.contains(r"\d").any():
        named = pl.DataFrame({"subject": names, "text": keys})  # The key is itself the name.
        contents = replace(contents, texts=pl.concat([named, contents.texts]))
    heading = f"{counted(len(table), 'row')}, each an entity named by column {key!r}."
    left_out = [f"  {header[p]}: left out, as it holds {kind}" for p, kind in table.nested.items()]
    reading = [heading, *links, *contents.reading, *left_out]
    return replace(contents, reading=reading, has_scopes=bool(scope))


def _key_column(columns: Mapping[str, pl.Series], options: Options) -> str:
    """The column that the user or an export marks as the key, or `id`, or else the first."""
    options.seen.update(map(bare, columns))
    named = [name for name in columns if not _is_row_index(name, columns)] or list(columns)
    choices = (
        [name for name in columns if options.keys.get(bare(name), "") is None],
        [name for name in columns if _EXPORTED_KEY.match(name)],
        [name for name in columns if folded(name) in ("id", "key") and _is_key(columns[name])],
        [name for name in named[:1] if _is_key(columns[name])],
        [name for name in named if cells.is_identifier(name) and _is_key(columns[name])],
        named,
    )
    return next(name for names in choices for name in names)


def _is_key(column: pl.Series) -> bool:
    return column.is_unique().all()


def _is_row_index(name: str, columns: Mapping[str, pl.Series]) -> bool:
    """Whether a column is the unnamed row number that pandas and R write before a table."""
    if name not in ("column 1", "Unnamed: 0") or name not in columns:
        return False
    return bool((columns[name].cast(pl.Int64, strict=False).diff()[1:].eq_missing(1)).all())


def _link(
    name: str, column: pl.Series, keys: pl.Series, labels: pl.Series | None, names: pl.Series
) -> pl.Series | None:
    """The entities that a column names by their keys or labels, if it mostly does."""
    values = cells.filled(column).unique()
    is_short = values.str.len_chars().sum() <= _SHORT_CODE * len(values)
    by_chance = values.str.contains(r"^[\d.-]+$").all() or (is_short and len(values) < _MANY_CODES)
    if by_chance and not cells.points_to_kin(name):
        return None
    for targets in (keys, labels):
        if targets is not None and cells.share_in(column.filter(column != targets), targets) > 0.5:
            alone = targets.is_unique() & (targets != "")
            shared = targets.filter(~alone & (targets != "")).unique()
            return column.replace(
                pl.concat([targets.filter(alone).alias(""), shared.alias("")]),
                pl.concat([names.filter(alone).alias(""), (f"{bare(name)}=" + shared).alias("")]),
            )
    return None


def _points_elsewhere(name: str, column: pl.Series, keys: pl.Series) -> bool:
    """Whether a column such as `company_id` or `father` names entities that have no row here."""
    values = cells.filled(column)
    if cells.points_to_kin(name):  # Keys, as opposed to people's names in a table of numbered rows.
        return len(values) > 0 and values.str.contains(r"\d").all()
    is_shared = values.is_duplicated().any()
    return words_in(name)[-1] == "id" and is_shared and not cells.share_in(values, keys)
