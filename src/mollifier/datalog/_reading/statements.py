"""What a table of entities says: facts, values, labels and texts."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._graph.facts import Attribute
from mollifier.datalog._graph.measurements import Measurements
from mollifier.datalog._graph.schema import STATING, Column, Table
from mollifier.datalog._reading import cells
from mollifier.datalog._reading.contents import TRIPLE, Contents, pairs, triples


def of(table: Table) -> Contents:
    stating = [each for each in table.columns if each.type in STATING]
    measured = [
        (each.relation, Attribute(Measurements.of_column(table, each), each.type == "date"))
        for each in table.columns
        if each.type in ("number", "date") and each.values.count()
    ]
    names = [table.column(name).cells for name in table.labels if table.has(name)]
    labels = [cells.joined(names, " ")] if names else []
    texts = [*labels, *(each.cells for each in table.columns if _is_text(each))]
    if texts and not labels and _is_named_by_key(table):
        texts.insert(0, table.column(table.key[0]).cells)
    return Contents(
        pl.concat([triples(), *(_facts(table, each) for each in stating)]),
        labels=_pairs(table, labels),
        texts=_pairs(table, texts),
        measured=measured,
        tables=[table],
    )


def restated(contents: Contents, tables: Sequence[Table]) -> Contents:
    """With these tables in place of its own, and with what they say in place of what those said."""
    old = Contents.joined(of(each) for each in contents.tables if each not in tables)
    if not old.tables and len(tables) == len(contents.tables):
        return contents
    new = Contents.joined(of(each) for each in tables if each not in contents.tables)
    changed = {name for name, _ in old.measured}
    rows = pl.concat([pl.Series(dtype=pl.String), *(each.rows for each in old.tables)])
    measured = [
        (
            name,
            Attribute(Measurements.of(values).without(rows), is_date)
            if name in changed
            else Attribute(values, is_date),
        )
        for name, (values, is_date) in contents.measured
    ]
    rest = replace(
        contents,
        rows=contents.rows.join(old.rows, TRIPLE, "anti", maintain_order="left"),
        labels=contents.labels.join(old.labels, ["subject", "text"], "anti", maintain_order="left"),
        texts=contents.texts.join(old.texts, ["subject", "text"], "anti", maintain_order="left"),
        measured=[each for each in measured if each[1].of],
    )
    return replace(Contents.joined([rest, new]), tables=tables)


def _facts(table: Table, column: Column) -> pl.DataFrame:
    rows = pl.DataFrame({"subject": table.rows, "object": column.values})
    rows = rows.explode("object") if column.type == "list" else rows
    return rows.drop_nulls().select("subject", pl.lit(column.relation).alias("relation"), "object")


def _is_text(column: Column) -> bool:
    """Whether a column describes its rows. Codes do, unless they are bare numbers."""
    if column.type == "code":
        return not cells.spread(column.cells).str.contains(r"^[\d.-]+$").all()
    return column.type == "text" and column.cells.count() > 0


def _is_named_by_key(table: Table) -> bool:
    """Whether a lone table's keys are themselves names, such as `Ann Lee`."""
    is_lone = len(table.key) == 1 and not table.prefix
    return is_lone and not table.column(table.key[0]).cells.str.contains(r"\d").any()


def _pairs(table: Table, columns: list[pl.Series]) -> pl.DataFrame:
    if not columns:
        return pairs()
    return pl.DataFrame({"subject": table.rows, "text": cells.joined(columns, ", ")}).drop_nulls()
