"""A copy of a data frame or a Parquet file, in which every column keeps its type."""

import io
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from mollifier._runtime.outputs import Kind
from mollifier.datalog._filling.writers.edits import SAME_SHARE, Edit, Writer, origin
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._reading.files import File, Format
from mollifier.datalog._reading.frames import parquet_frame
from mollifier.errors import MollifierError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class ParquetWriter(Writer):
    suffixes = Format.PARQUET.value
    first = 0  # The rows of its table that come before those of this file.

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        file = File.at(self.source)
        frame = edited_frame(parquet_frame(file), edits, self.first)
        notes = pl.read_parquet_metadata(io.BytesIO(file.data))
        # pandas finds its index and types in the source's Arrow schema. That schema stays true
        # unless Polars stores one of the types in its own way.
        is_retyped = any(kind in (pl.Time, pl.Binary) or kind.is_nested() for kind in frame.dtypes)
        if "pandas" not in notes or is_retyped:
            notes.pop("ARROW:schema", None)
        frame.write_parquet(path, metadata=notes)


class PartWriter(ParquetWriter):
    """Copies one of the Parquet files of a table that has several."""

    @classmethod
    def each_of(cls, tables: Sequence[Table], parts: Sequence[Path]) -> Iterator["PartWriter"]:
        first = 0
        for part in parts:
            writer = cls(tables)
            writer.source, writer.first = str(part), first
            first += pl.scan_parquet(part, glob=False).select(pl.len()).collect().item()
            yield writer

    def kind(self) -> Kind:
        def is_copy(path: Path) -> bool:
            ours, theirs = (parquet_frame(File.at(each)) for each in (self.source, path))
            if (ours.schema, len(ours)) != (theirs.schema, len(theirs)):
                return False
            same = sum(int((column == theirs[column.name]).sum()) for column in ours)
            return same >= SAME_SHARE * sum(column.count() for column in ours)

        return Kind(f"a filled copy of {self.source}", is_copy)


def edited_frame(frame: Any, edits: Sequence[Edit], first: int = 0) -> Any:
    """A new frame of the same library. Its rows follow the `first` rows of the edits' table."""
    is_lazy = isinstance(frame, pl.LazyFrame)
    copy = nw.from_native(frame.collect() if is_lazy else frame, eager_only=True).clone()
    names = {str(name): name for name in copy.columns}
    for edit in (edit for edit in edits if edit.column.name in names):
        rows = edit.lines - 1 - first
        if (own := np.flatnonzero((rows >= 0) & (rows < len(copy)))).size:
            column = copy.get_column(names[edit.column.name])
            if column.is_null().all() and _needs_a_type(column, edit):
                column = _retyped(column, edit.column.type == "number")
            values = _values(edit, own, column, first)
            copy = copy.with_columns(_scattered(column, rows[own], values))
    return copy.to_native().lazy() if is_lazy else copy.to_native()


def _needs_a_type(empty: nw.Series[Any], edit: Edit) -> bool:
    """Whether a column with no cell has only the type that libraries give such a column."""
    if empty.dtype.is_float():
        return edit.texts.cast(pl.Float64, strict=False).has_nulls()
    return str(empty.to_native().dtype) in ("Null", "object")


def _retyped(empty: nw.Series[Any], is_number: bool) -> nw.Series[Any]:
    native = empty.to_native()
    if isinstance(native, pl.Series):
        native = native.cast(pl.Float64 if is_number else pl.String)
    else:
        native = native.astype(float if is_number else object)
    return nw.from_native(native, series_only=True)


def _values(edit: Edit, own: np.ndarray, column: nw.Series[Any], first: int) -> list[Any]:
    """The Python values of the cells `own`, of the kind that the column's other cells are."""
    texts = edit.texts.gather(own)
    given = pl.DataFrame({"text": edit.column.cells, "row": origin(edit.table).lines - 1})
    given = given.drop_nulls().with_columns(pl.col("row").cast(pl.Int64) - first)
    given = given.filter(pl.col("row").is_between(0, len(column) - 1))
    like = column[given["row"].head(1).to_list()].to_list() or column.drop_nulls().head(1).to_list()
    kind = type(like[0]) if like else _python_type(column.dtype)
    if edit.values is not None and not issubclass(kind, str):
        return [_measure(value, edit, kind, column.dtype) for value in edit.values.gather(own)]
    # A value that the column has is copied from there, so it is right whatever its type.
    given = given.filter(pl.col("text").is_in(texts.implode())).unique("text")
    known = dict(zip(given["text"], column[given["row"].to_list()].to_list(), strict=True))
    known |= {text: _parsed(text, kind, edit) for text in texts.unique() if text not in known}
    return [known[text] for text in texts]


def _python_type(dtype: Any) -> type:
    kinds = {nw.Boolean: bool, nw.Date: date, nw.Datetime: datetime, nw.Decimal: Decimal}
    other = int if dtype.is_integer() else float if dtype.is_float() else str
    return kinds.get(dtype.base_type(), other)


def _measure(value: float | None, edit: Edit, kind: type, dtype: Any) -> Any:
    if value is None:
        return None
    if edit.column.type != "date":
        return _parsed(repr(value).removesuffix(".0"), kind, edit)
    moment = _EPOCH + timedelta(seconds=value)
    if issubclass(kind, datetime):
        return moment if getattr(dtype, "time_zone", None) else moment.replace(tzinfo=None)
    if issubclass(kind, date):
        return moment.date()
    text = edit.texts[edit.values.index_of(value)]  # type: ignore[union-attr, index]
    return _parsed(text, kind, edit)  # A year, or a number such as 20240131.


def _parsed(text: str | None, kind: Any, edit: Edit) -> Any:
    if text is None or issubclass(kind, str):
        return text
    try:
        if issubclass(kind, bool | np.bool_):
            return {"true": True, "false": False}[text.lower()]
        if issubclass(kind, int | np.integer):
            return int(Decimal(text).to_integral_value())
        if kind is timedelta:  # As Python writes one: 2 days, 3:00:00.
            days, _, time = text.rpartition(", ")
            hours, minutes, seconds = map(float, time.split(":"))
            return timedelta(
                int(days.partition(" ")[0] or 0), 3600 * hours + 60 * minutes + seconds
            )
        return getattr(kind, "fromisoformat", kind)(text)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise MollifierError(
            f"cannot put {text!r} into {edit.column.name!r}, whose cells are of the type "
            f"{kind.__name__}. Give the column a type that can hold it."
        ) from None


def _scattered(column: nw.Series[Any], rows: np.ndarray, values: list[Any]) -> nw.Series[Any]:
    native = column.to_native()
    if isinstance(native, pl.Series):
        kind = native.dtype
        if isinstance(kind, pl.Enum):
            kind = pl.Enum(list(dict.fromkeys([*kind.categories, *filter(None, values)])))
        # Polars scatters only its plainest types, and gathers any.
        places = np.arange(len(native))
        places[rows] = len(native) + np.arange(len(rows))
        native = pl.concat([native.cast(kind), pl.Series(values).cast(kind)]).gather(places)
    else:
        native = native.copy()
        if native.dtype == "category":
            new = [v for v in dict.fromkeys(values) if v is not None and v not in native.array]
            native = native.cat.add_categories([v for v in new if v not in native.cat.categories])
        native.iloc[rows] = type(native)(values, dtype=native.dtype).array
    return nw.from_native(native, series_only=True)
