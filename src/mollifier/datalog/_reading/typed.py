"""From a table whose keys are settled to one whose every column has a type and values."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._graph.schema import Column, Origin, Table
from mollifier.datalog._reading import cells, links, values
from mollifier.datalog._reading.dating import check_dates
from mollifier.datalog._reading.draft import Draft
from mollifier.datalog._reading.options import DATE_TYPES, NUMBER_TYPES, Options
from mollifier.datalog._reading.table import whole_numbers

_MANY_ROWS_NAMED = 10  # A list that names so many of its table's rows does not do so by chance.


def typed_table(draft: Draft, parents: links.Parents, options: Options) -> Table:
    names = [name for name in draft.columns if name not in draft.secret]
    given = {name: _given_type(name, draft, options) for name in names}
    linked = {name for link in draft.links for name in link.columns}
    keys = linked.union(draft.key if len(draft.key) == 1 else ())
    labels = _labels(draft, {name: given[name] for name in names if name not in keys})
    columns = {name: _column(name, "key", draft) for name in names if name in keys}
    for link in draft.links:
        column = links.followed(link, draft, parents)
        columns[column.name] = column
        if column.cells is column.values:  # It points to a secret, which its parts would repeat.
            columns = {
                n: each for n, each in columns.items() if each is column or n not in link.columns
            }
    habits = values.habits(draft.columns, draft.source.separator)
    for name in (name for name in names if name not in keys):
        columns[name] = _typed(name, given[name], draft, labels, habits, options)
        if draft.relation(name) in options.when:
            check_dates(draft.source, name, columns[name].cells, columns[name].values)
    source = draft.source
    return Table(
        draft.title,
        draft.rows,
        draft.numbers,
        sorted((_placed(each, draft) for each in columns.values()), key=lambda each: each.places),
        () if draft.is_numbered else draft.key,
        source.name,
        draft.prefix,
        tuple(labels),
        {name: why for name, why in draft.left_out.items() if name not in columns},
        Origin(source.path, source.cells["line"], source.separator, source.sheet, source.stored),
        draft.twin.name if draft.twin else None,
    )


def _earlier(name: str, draft: Draft) -> Column | None:
    """The column as it was read before, if it had any cell to show its type."""
    old = draft.twin.column(name) if draft.twin and draft.twin.has(name) else None
    return old if old and (old.type != "text" or old.cells.count()) else None


def _given_type(name: str, draft: Draft, options: Options) -> str | None:
    """The type that the user gives, or that the column had before."""
    if given := options.type_of(draft.relation(name)):
        return given
    if (old := _earlier(name, draft)) is None:
        return None
    return (old.notation or old.type) if old.type in ("number", "date") else old.type


def _declared_type(name: str, draft: Draft) -> str | None:
    """`date` for a column that its source declares to hold dates, whatever its cells look like."""
    declared = dict(enumerate(draft.source.declared)).get(draft.places[name], "")
    is_date = declared.lower().startswith(("date", "timestamp")) and "range" not in declared.lower()
    return "date" if is_date and "[]" not in declared else None


def _labels(draft: Draft, given: dict[str, str | None]) -> list[str]:
    if draft.twin:
        return [name for name in draft.twin.labels if name in given]
    unsaid = {name: draft.columns[name] for name, kind in given.items() if not kind}
    return [name for name, kind in given.items() if kind == "label"] or cells.label_columns(unsaid)


def _placed(column: Column, draft: Draft) -> Column:
    parts = [column.name] if column.name in draft.places else column.name.split(",")
    places = tuple(draft.places[name] for name in parts)
    declared = dict(enumerate(draft.source.declared)).get(places[0], "")
    return replace(column, places=places, declared=declared)


def _column(name: str, kind: str, draft: Draft, meanings: pl.Series | None = None) -> Column:
    written = draft.columns[name]
    meanings = written if meanings is None else meanings
    return Column(name, draft.relation(name), kind, written, meanings)  # type: ignore[arg-type]


def _typed(
    name: str,
    given: str | None,
    draft: Draft,
    labels: Sequence[str],
    habits: values.Habits,
    options: Options,
) -> Column:
    written = draft.columns[name]
    if not (given or written.count()):
        return _column(name, "text", draft)
    if name in labels and not given:
        is_shared = len(labels) == 1 and cells.repeats_much(written)
        given = "category" if is_shared else "label"
    kind = given or _declared_type(name, draft) or cells.column_type(name, written)
    if not given and name in draft.settled and kind in ("number", "code", "text"):
        kind = "category"  # A foreign key into a table that was not read.
    could_link = not draft.prefix and (kind not in ("list", "date", "number") or given == "link")
    could_link &= given in (None, "link")
    if could_link and (link := links.within(name, draft, labels, bool(given), options)):
        return link
    if kind in (*NUMBER_TYPES, *DATE_TYPES):
        return _measured(name, kind, given, draft, habits)
    if kind == "list":
        return _listed(name, draft)
    if kind == "category":
        return _column(name, kind, draft, _categories(draft.plain(name), name, draft))
    return _column(name, kind, draft, draft.plain(name) if kind == "link" else None)


def _measured(
    name: str, kind: str, given: str | None, draft: Draft, habits: values.Habits
) -> Column:
    """A column of numbers or dates, in which a word such as `unknown` is an empty cell."""
    written, relation = draft.columns[name], draft.relation(name)
    if is_date := kind in DATE_TYPES:
        found, notation = values.moments(written, relation, kind, draft.source.name, habits)
    else:
        found, notation = values.numbers(written, relation, given, draft.source.name, habits)
    if found.count() < written.count():
        written = cells.emptied(written, written.str.contains(values.UNKNOWN))
    column = _column(name, "date" if is_date else "number", draft, found)
    return replace(column, cells=written, notation=notation)


def _known_rows(draft: Draft) -> pl.Series:
    rows = [draft.rows, *([draft.twin.rows] if draft.twin else [])]
    return pl.concat([each.alias("") for each in rows])


def _categories(written: pl.Series, name: str, draft: Draft) -> pl.Series:
    """Each cell's entity. One that could be taken for a key is `COLUMN=VALUE`."""
    distinct, rows = written.drop_nulls().unique(), _known_rows(draft)
    taken = rows.filter(rows.is_in(distinct.implode()))
    marked = distinct.filter(distinct.str.contains(cells.INTEGER) | distinct.is_in(taken.implode()))
    entities = dict(zip(marked, f"{draft.relation(name)}=" + marked, strict=True))
    if (old := _earlier(name, draft)) and old.type == "category":
        pairs = pl.DataFrame({"cell": whole_numbers(old.cells), "entity": old.values})
        entities |= dict(pairs.filter(pl.col("cell").is_in(distinct.implode())).unique().rows())
    return written.replace(entities) if entities else written


def _listed(name: str, draft: Draft) -> Column:
    """A column of several values a cell, which are categories or else rows of its own table."""
    old = _earlier(name, draft)
    separator = old.notation if old else cells.list_separator(name, draft.columns[name], True)
    lists = cells.items(draft.columns[name], separator)
    items = lists.explode().drop_nulls().unique()
    named = items.filter(items.is_in(_known_rows(draft).implode()))
    words = named.filter(named.str.contains(r"[^\d.-]") & (named.str.len_chars() > 2))
    is_link = len(words) >= _MANY_ROWS_NAMED or 2 * len(words) > len(items)
    if old.target if old else is_link:
        column = _column(name, "list", draft, lists)
        return replace(column, notation=separator, target=draft.title, target_columns=draft.key)
    entities = pl.element().replace(items, _categories(items, name, draft))
    return replace(_column(name, "list", draft, lists.list.eval(entities)), notation=separator)
