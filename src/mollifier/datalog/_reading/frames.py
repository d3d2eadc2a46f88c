"""Data frames and lists of triples, as frames of text. Their names are kept to the letter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from mollifier.datalog._reading.columns import Columns, Shape, by_name, by_number, listed, requested
from mollifier.errors import MollifierError


def text_frame(rows: Sequence[Sequence[str | None]], shape: Shape) -> pl.DataFrame:
    """Rows with a cell for each role."""
    columns = {role: [row[place] for row in rows] for place, role in enumerate(shape.roles)}
    return pl.DataFrame(columns, schema=dict.fromkeys(shape.roles, pl.String))


def from_python(source: Any, shape: Shape, columns: Columns) -> pl.DataFrame:
    """The picked columns of a Polars frame, a pandas frame or an iterable of rows."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return from_polars(source.lazy(), shape, columns, "the data frame")
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _from_pandas(source, shape, columns, "the data frame")
    if not isinstance(source, Iterable):
        raise MollifierError(
            f"cannot read facts from {type(source).__name__} {source!r}. Give a path, a data "
            "frame or a list of (subject, relation, object)."
        )
    rows = [_triple(row, number) for number, row in enumerate(source, 1)]
    return _complete(text_frame(rows, shape), shape, "the triples")


def from_polars(frame: pl.LazyFrame, shape: Shape, columns: Columns, name: str) -> pl.DataFrame:
    schema = frame.collect_schema()
    picked = _picked(schema.names(), shape, columns, name)
    for place in picked:
        if (kind := schema.dtypes()[place]).is_nested() or kind == pl.Object:
            raise MollifierError(
                f"{name}: the column {schema.names()[place]!r} holds {kind}. Give one name a cell."
            )
    roles = zip(shape.roles, picked, strict=True)
    texts = frame.select(pl.nth(place).cast(pl.String).alias(role) for role, place in roles)
    return _complete(texts.collect(), shape, name)


def _from_pandas(frame: Any, shape: Shape, columns: Columns, name: str) -> pl.DataFrame:
    """Polars could convert the frame itself, but only with PyArrow installed."""
    picked = frame.iloc[:, _picked([str(each) for each in frame.columns], shape, columns, name)]
    cells = picked.astype(str).to_numpy(object, copy=True)
    cells[picked.isna().to_numpy()] = None
    advice = " pandas takes NA, nan and null for missing, unless given keep_default_na=False."
    return _complete(text_frame(cells.tolist(), shape), shape, name, advice)


def _picked(header: Sequence[str], shape: Shape, columns: Columns, name: str) -> list[int]:
    if words := requested(columns):
        return by_name(words, header, name) or by_number(words, header, name)
    if shape.recognises(header):
        return shape.pick(header, name)
    in_order = all(found in ([], [place]) for place, found in enumerate(shape.candidates(header)))
    if len(header) != len(shape) or not in_order:
        raise MollifierError(
            f"{name}: its columns ({listed(header)}) do not name the {shape}. {shape.advice}"
        )
    return list(range(len(shape)))


def _triple(row: Any, number: int) -> list[str | None]:
    ordered = isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping | set)
    cells = list(row) if ordered else []
    if len(cells) != 3:
        raise MollifierError(
            f"the triples: row {number} is {row!r}. Give each as (subject, relation, object)."
        )
    return [None if cell is None or cell != cell else str(cell) for cell in cells]


def _complete(frame: pl.DataFrame, shape: Shape, name: str, advice: str = "") -> pl.DataFrame:
    """The frame without its empty rows. A row that is partly empty is an error."""
    frame = frame.fill_null("")
    filled = pl.any_horizontal(pl.col(*shape.roles) != "")
    for role in frame.columns[: len(shape) - shape.optional]:
        short = frame.with_row_index("row", 1).filter(filled, pl.col(role) == "")
        if len(short):
            number, *cells = short.row(0)
            raise MollifierError(
                f"{name}: row {number} has no {role}: found {listed(cells)}. "
                f"Fill it in, or remove the row.{advice}"
            )
    return frame.filter(filled)
