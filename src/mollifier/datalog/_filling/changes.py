"""From the values that belong in some cells to the texts that their source is to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from mollifier.datalog._filling.writers.edits import Edit, corrected_rows
from mollifier.datalog._graph import notation
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading.table import whole_numbers

MEASURED = ("number", "date")


def as_read(column: Column) -> Column:
    """A column without the cells that a review has changed, which its source does not hold."""
    if not len(rows := corrected_rows(column)):
        return column
    kept = pl.int_range(len(column.cells), eager=True).scatter(rows, None)
    return replace(column, cells=column.cells.gather(kept), values=column.values.gather(kept))


def example(column: Column, known: Sequence[Table]) -> Column:
    """The column that shows how to write this one: the first of the `known` with any cell."""
    twins = (own for each in known for own in each.columns)
    alike = (own for own in twins if (own.relation, own.type) == (column.relation, column.type))
    return as_read(next((own for own in alike if own.cells.count()), column))


def style_of(column: Column, known: Sequence[Table]) -> notation.Numbers | notation.Dates | None:
    return notation.notation_of(example(column, known)) if column.type in MEASURED else None


def estimates(
    table: Table, column: Column, rows: np.ndarray, values: np.ndarray, known: Sequence[Table]
) -> Edit:
    """Numbers or dates, rounded as the column's others are."""
    rounded, texts = notation.written(notation.notation_of(example(column, known)), values)
    return Edit(table, as_read(column), rows, texts, pl.Series(rounded))


def choices(
    table: Table, column: Column, rows: np.ndarray, entities: pl.Series, known: Sequence[Table]
) -> Edit:
    """Categories or links, each in its commonest spelling among the `known` tables.

    A row that no cell points to yet is spelt as its own key is.
    """
    spellings = [
        pl.DataFrame({"entity": own.values, "text": own.cells})
        .drop_nulls()
        .group_by("entity", maintain_order=True)
        .agg(pl.col("text").mode().min())
        for each in known
        for own in each.columns
        if own.relation == column.relation and own.type == column.type
    ]
    for target in (each for each in known if each.name == column.target):
        if all(map(target.has, column.target_columns)):
            spellings.append(pl.DataFrame({"entity": target.rows, "text": _keys(target, column)}))
    nothing = pl.DataFrame(schema={"entity": pl.String, "text": pl.String})
    found = pl.concat([nothing, *spellings]).drop_nulls().unique("entity", keep="first")
    texts = entities.replace_strict(*found, default=None, return_dtype=pl.String)
    return Edit(table, as_read(column), rows, texts)


def corrections(table: Table, column: Column) -> Edit:
    """The values that a review gives, in the column's notation but never rounded."""
    rows = corrected_rows(column)
    rows = rows[column.cells.gather(rows).is_not_null().to_numpy()]
    texts, values = column.cells.gather(rows), column.values.gather(rows)
    if column.type not in MEASURED:
        return Edit(table, as_read(column), rows, texts)
    style = notation.notation_of(as_read(column))
    texts = pl.Series(map(style.exactly, values, texts), dtype=pl.String)
    return Edit(table, as_read(column), rows, texts, values)


def by_place(edits: Sequence[Edit]) -> list[Edit]:
    """Edits of one place each, and none of a cell twice. Composite foreign keys have several."""
    found: list[Edit] = []
    for part in (part for edit in edits for part in _parts(edit)):
        done = [each.rows for each in found if (each.table, each.place) == (part.table, part.place)]
        found.append(part.where(~np.isin(part.rows, np.concatenate(done))) if done else part)
    return found


def _parts(edit: Edit) -> Iterator[Edit]:
    if len(edit.column.places) == 1:
        yield edit
        return
    for column, texts in _split(edit):
        differs = whole_numbers(column.cells).gather(edit.rows).ne_missing(texts)
        yield Edit(edit.table, column, edit.rows[differs.to_numpy()], texts.filter(differs))


def contradicts(edit: Edit) -> np.ndarray:
    """For each row, whether a composite key's new value differs from a part that the row has."""
    found = np.zeros(len(edit.rows), bool)
    for column, texts in _split(edit) if len(edit.column.places) > 1 else ():
        given = whole_numbers(column.cells).gather(edit.rows)
        found |= (given != texts).fill_null(False).to_numpy()
    return found


def _split(edit: Edit) -> Iterator[tuple[Column, pl.Series]]:
    pieces = (edit.texts + ",").str.extract_all(r"(?s)(?:\\.|[^\\,])*,")
    for number, place in enumerate(edit.column.places):
        [column] = (each for each in edit.table.columns if each.places == (place,))
        piece = pieces.list.get(number, null_on_oob=True).str.strip_suffix(",")
        yield column, piece.str.replace_all(r"\\([\\,])", "${1}")


def _keys(target: Table, column: Column) -> pl.Series:
    """How `column` names each row of its target. Commas join the parts of a composite key."""
    cells = [whole_numbers(target.column(name).cells) for name in column.target_columns]
    if len(column.places) > 1:
        cells = [each.str.replace_all(r"[\\,]", r"\${0}") for each in cells]
    separator = "," if len(column.places) > 1 else " "  # A space joins a first and a last name.
    return pl.select(pl.concat_str(map(pl.lit, cells), separator=separator)).to_series()
