"""Tables with rows added, and with cells changed or emptied. `editing.py` keeps facts in step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._graph.schema import STATING, Column, Table

Fact = tuple[str, str, str]


def without_rows(table: Table) -> Table:
    columns = [_blank(each, 0) for each in table.columns]
    rows, numbers = table.rows.clear(), table.numbers.clear()
    return replace(table, rows=rows, numbers=numbers, columns=columns, origin=None, pieces=())


def combined(tables: Iterable[Table]) -> list[Table]:
    """The same rows, with each table that extends an earlier one of these merged into it."""
    found: list[Table] = []
    for new in tables:
        places = [place for place, old in enumerate(found) if new.extends == old.name]
        if not places:
            found.append(new)
        elif len(old := found[places[0]]):
            found[places[0]] = _extended(old, new)
        else:
            found[places[0]] = replace(_extended(old, new), origin=new.origin, source=new.source)
    return found


def merged(tables: Sequence[Table], newer: Sequence[Table]) -> tuple[list[Table], list[Fact]]:
    """The tables, with newer rows in those that they extend, and the facts that they replace."""
    stale = [
        fact
        for old in tables
        for new in newer
        if new.extends == old.name
        for fact in _replaced(old, new)
    ]
    return [replace(each, extends=None) for each in combined([*tables, *newer])], stale


def _places(rows: pl.Series, among: pl.Series) -> pl.Series:
    """Where each of `rows` last stands among others, or null."""
    last = among.is_last_distinct()
    return rows.replace_strict(
        among.filter(last), last.arg_true(), default=None, return_dtype=pl.UInt32
    )


def _replaced(old: Table, new: Table) -> Iterator[Fact]:
    places = _places(old.rows, new.rows)
    for column in old.columns:
        if column.type in STATING and new.has(column.name):
            is_changed = new.column(column.name).cells.gather(places).is_not_null()
            facts = pl.DataFrame({"row": old.rows, "value": column.values}).filter(is_changed)
            facts = facts.explode("value") if column.type == "list" else facts
            yield from ((row, column.relation, value) for row, value in facts.drop_nulls().rows())


def _extended(old: Table, new: Table) -> Table:
    """A cell of a known row replaces the old one, unless it is empty. Other rows come last."""
    places, is_new = _places(old.rows, new.rows), ~new.rows.is_in(old.rows.implode())
    columns = []
    for name in dict.fromkeys(each.name for each in (*old.columns, *new.columns)):
        after = new.column(name) if new.has(name) else _blank(old.column(name), len(new))
        before = old.column(name) if old.has(name) else _blank(after, len(old))
        if not after.cells.count():
            after = _blank(before, len(new))
        elif before.type != after.type:  # It was empty, or the user has given it another type.
            before = replace(_blank(after, len(old)), cells=before.cells)
        is_changed = after.cells.gather(places).is_not_null()
        is_same = after.cells.gather(places).eq_missing(before.cells)
        vouched = after.cells.is_not_null() if new.is_review else _is_confirmed(after)
        cells, values, confirmed = (
            pl.concat([late.gather(places).zip_with(is_changed, early), late.filter(is_new)])
            for early, late in (
                (before.cells, after.cells),
                (before.values, after.values),
                (_is_confirmed(before), vouched),
            )
        )
        confirmed |= (_is_confirmed(before) & is_same).extend_constant(False, int(is_new.sum()))
        before = _confirming(before, confirmed)
        if new.is_review and (old.extends is None or old.origin is not None):
            before = _logged(before, is_changed, cells)
        columns.append(replace(before, cells=cells, values=values))
    is_correction = new.is_review and not is_new.any()
    numbers = new.numbers.filter(is_new) + (old.numbers.max() or 0)
    return replace(
        old,
        rows=pl.concat([old.rows, new.rows.filter(is_new)]),
        numbers=pl.concat([old.numbers, numbers.cast(old.numbers.dtype)]),
        columns=columns,
        is_review=old.is_review and new.is_review,
        origin=None if is_new.any() else old.origin,
        pieces=old.pieces if is_correction else (*_pieces(old), *_pieces(new, old, is_new)),
    )


def _pieces(
    table: Table, before: Table | None = None, is_new: pl.Series | None = None
) -> list[tuple[Table, pl.Series]]:
    """The tables as read that make up `table`, with their rows' places once it follows `before`."""
    places = pl.int_range(len(table), eager=True)
    if before is not None and is_new is not None:
        places = (len(before) - 1 + is_new.cum_sum().cast(pl.Int64)).zip_with(
            is_new, _places(table.rows, before.rows).cast(pl.Int64)
        )
    if table.pieces:
        return [(piece, places.gather(own)) for piece, own in table.pieces]
    return [(table, places)] if table.origin else []


def _blank(column: Column, length: int) -> Column:
    cells, values = column.cells.clear(length), column.values.clear(length)
    return replace(column, cells=cells, values=values, corrections=None, confirmed=None)


def _is_confirmed(column: Column) -> pl.Series:
    mask = pl.repeat(False, len(column.cells), eager=True)
    return mask if column.confirmed is None else mask.scatter(column.confirmed, True)


def _confirming(column: Column, mask: pl.Series) -> Column:
    return replace(column, confirmed=mask.arg_true() if mask.any() else None)


def _logged(column: Column, is_changed: pl.Series, cells: pl.Series) -> Column:
    """With a record that these rows now have these cells. A row keeps its first `old`."""
    changes = pl.DataFrame({"old": column.cells, "new": cells.head(len(is_changed))})
    changes = changes.with_row_index("row").filter(is_changed)
    if column.corrections is not None:
        both = pl.concat([column.corrections, changes]).group_by("row", maintain_order=True)
        changes = both.agg(pl.first("old"), pl.last("new"))
    changes = changes.filter(pl.col("old").ne_missing(pl.col("new")))
    return replace(column, corrections=changes if len(changes) else None)


def without(table: Table, facts: Sequence[Fact]) -> Table:
    """With an empty cell wherever one of these facts stood, or with one item less in a list."""
    frame = pl.DataFrame(facts, dict.fromkeys(("row", "relation", "value"), str), orient="row")
    own = frame.partition_by("relation", as_dict=True)
    columns = [
        _without(table, each, own[each.relation,]) if (each.relation,) in own else each
        for each in table.columns
    ]
    is_same = all(new is old for new, old in zip(columns, table.columns, strict=True))
    return table if is_same else replace(table, columns=columns)


def _without(table: Table, column: Column, facts: pl.DataFrame) -> Column:
    """A fact names a cell by its value or, unless that is an entity, as it is written."""
    unwanted = facts.group_by("row").agg(unwanted="value")
    rows = pl.DataFrame({"row": table.rows, "cell": column.cells, "value": column.values})
    rows = rows.join(unwanted, "row", "left", maintain_order="left")
    value, is_hit = pl.col("value"), pl.col("unwanted").list.contains(pl.col("cell"))
    cell = rest = pl.lit(None)
    if column.type == "list":
        rows, rest = rows.with_columns(rest=_lists_without(rows)), pl.col("rest")
        is_hit = rest.list.len() < value.list.len()
        cell = written(rest, column)
        cell, rest = (pl.when(rest.list.len() > 0).then(each) for each in (cell, rest))
    elif column.type in STATING:
        is_hit = pl.col("unwanted").list.contains(value.fill_null(pl.col("cell")))
    elif column.type == "number":
        is_hit |= pl.col("unwanted").cast(pl.List(pl.Float64), strict=False).list.contains(value)
    elif column.type == "date":
        day = pl.from_epoch(value.floor().cast(pl.Int64)).dt.to_string("%Y-%m-%d")
        is_hit |= pl.col("unwanted").list.contains(day)
    is_hit = is_hit.fill_null(False) & pl.col("cell").is_not_null()
    rows = rows.select(
        is_hit=is_hit,
        cell=pl.when(is_hit).then(cell).otherwise("cell"),
        value=pl.when(is_hit).then(rest).otherwise(value),
    )
    if not rows["is_hit"].any():
        return column
    column = _confirming(column, _is_confirmed(column) & ~rows["is_hit"])
    return replace(
        _logged(column, rows["is_hit"], rows["cell"]), cells=rows["cell"], values=rows["value"]
    )


def _lists_without(rows: pl.DataFrame) -> pl.Series:
    """Each `value` without the `unwanted` items. Polars' `set_difference` crashes on some nulls."""
    touched = rows.with_row_index().drop_nulls(["value", "unwanted"])
    kept = {
        place: [item for item in items if item not in unwanted]
        for place, items, unwanted in touched.select("index", "value", "unwanted").iter_rows()
    }
    return pl.Series([kept.get(place) for place in range(len(rows))], dtype=pl.List(pl.String))


def written(entities: pl.Expr, column: Column) -> pl.Expr:
    """Lists of entities as the cells of this column."""
    items = entities.list.eval(pl.element().str.strip_prefix(f"{column.relation}="))
    if len(column.notation) == 1:
        return items.list.join(column.notation)
    text = pl.struct(items.alias("items")).struct.json_encode()
    return text.str.strip_prefix('{"items":').str.strip_suffix("}")
