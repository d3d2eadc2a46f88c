"""Tables from data frames, Python rows, Parquet, JSON and workbooks."""

import json
import math
import numbers
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mollifier._runtime.lazy import require
from mollifier.datalog._reading.columns import FACTS, Shape
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.table import LISTS, PADDING, RawTable, whole_numbers
from mollifier.errors import MollifierError

FRAME = "the data frame"

_LISTS = (list, set, np.ndarray)
_NAMES = (str, numbers.Integral, type(None))
_NOT_SPACE = re.compile(r"\S")


def is_frame(source: object) -> bool:
    is_pandas = hasattr(source, "iloc") and hasattr(source, "columns")
    return is_pandas or isinstance(source, pl.DataFrame | pl.LazyFrame)


def from_frame(frame: Any, name: str = FRAME) -> RawTable:
    """A Polars or pandas frame. Its text is kept to the letter."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _from_pandas(frame)
    frame = frame.lazy().collect()
    nested = {
        place: LISTS if _holds_names(kind) else str(kind)
        for place, kind in enumerate(frame.dtypes)
        if kind.is_nested() or kind == pl.Object
    }
    columns = [
        _as_text(column)
        if nested.get(place, LISTS) == LISTS
        else pl.repeat("", len(frame), eager=True)
        for place, column in enumerate(frame)
    ]
    declared = tuple(map(str, frame.dtypes))
    return replace(RawTable.of(name, columns, frame.columns), nested=nested, declared=declared)


def _holds_names(kind: pl.DataType) -> bool:
    """Whether a column holds lists of text or of whole numbers."""
    if not isinstance(kind, pl.List | pl.Array):
        return False
    return kind.inner.is_integer() or kind.inner in (pl.String, pl.Categorical, pl.Enum)


def from_rows(source: Any, shape: Shape) -> RawTable:
    """Python rows with a cell for each role, or a dictionary if there are two roles."""
    name, roles = "the triples" if shape is FACTS else f"the {shape.row}s", ", ".join(shape.roles)
    if not isinstance(source, Iterable):
        raise MollifierError(
            f"cannot read {shape.row}s from {type(source).__name__} {source!r}. Give a path, a "
            f"data frame or a list of ({roles})."
        )
    rows = []
    for row in source.items() if isinstance(source, Mapping) else source:
        ordered = isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping | set)
        rows.append(tuple(row) if ordered else ())
        if len(rows[-1]) != len(shape):
            raise MollifierError(f"{name}: row {len(rows)} is {row!r}. Give each as ({roles}).")
    columns = [text_column(row[place] for row in rows) for place in range(len(shape))]
    return RawTable.of(name, columns, list(shape.roles))


def from_records(
    name: str, records: Sequence[Mapping[Any, Any]], lines: Sequence[int] | None = None
) -> RawTable:
    """Dictionaries, whose keys are the columns."""
    header = list(dict.fromkeys(key for record in records for key in record))
    columns = [[record.get(key) for record in records] for key in header]
    nested = {place: kind for place, column in enumerate(columns) if (kind := nesting(column))}
    table = RawTable.of(name, list(map(text_column, columns)), list(map(str, header)), lines)
    return replace(table, nested=nested)


def nesting(cells: Sequence[Any]) -> str | None:
    """`LISTS` if some cells are lists of names, or what else they hold if it is no single value."""
    if not (several := [cell for cell in cells if isinstance(cell, (*_LISTS, dict))]):
        return None
    are_names = all(
        not isinstance(cell, dict) and all(isinstance(each, _NAMES) for each in cell)
        for cell in several
    )
    return LISTS if are_names else "objects or vectors"


def text_column(cells: Iterable[Any]) -> pl.Series:
    texts = [cell if type(cell) is str else text_of(cell) for cell in cells]
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError as error:
        raise MollifierError(
            f"the name {error.object[:40]!a} holds half of a character. Mend it, or remove it."
        ) from None


def text_of(cell: Any) -> str:
    """A Python value as a name. A missing one is empty, and the float 7.0 is the identifier 7."""
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return ""
    if isinstance(cell, _LISTS):
        items = sorted(cell, key=str) if isinstance(cell, set) else cell
        return json.dumps(list(map(text_of, items)), ensure_ascii=False)
    if isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if type(cell).__name__ == "NaTType" else str(cell)


def parquet_frame(file: File) -> pl.DataFrame:
    try:
        return pl.read_parquet(file.data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise MollifierError(
            f"cannot read {file.name} as Parquet ({reason}). Save it again."
        ) from None


def sheets(file: File) -> list[RawTable]:
    """A workbook's sheets that are neither hidden nor empty."""
    excel = require("fastexcel", "excel")
    tables = []
    try:
        book = excel.read_excel(file.data)
        for title in book.sheet_names:
            sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            columns = [column.str.strip_chars(PADDING) for column in sheet.to_polars()]
            table = RawTable.of(f"{file.name}, sheet {title!r}", columns, None)
            if len(table) and sheet.visible == "visible":
                tables.append(replace(table, title=title, sheet=title))
    except excel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise MollifierError(
            f"cannot read {file.name} as a workbook ({reason}). Save it again, without a password."
        ) from None
    return tables


def json_values(file: File) -> Iterator[tuple[int, Any]]:
    """Each JSON value of a file, with the line on which it starts."""
    text, decoder = file.text(), json.JSONDecoder()
    line, start = 1, 0
    while found := _NOT_SPACE.search(text, start):
        place = found.start()
        line += text.count("\n", start, place)
        try:
            value, start = decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            raise MollifierError(
                f"{file.name}:{line}: this is not JSON ({error}). Mend it, or remove it."
            ) from None
        yield line, value
        line += text.count("\n", place, start)


def from_json(name: str, values: Sequence[tuple[int, Any]]) -> RawTable:
    """JSON Lines or one JSON list, whose rows are objects or lists."""
    lines, rows = [line for line, _ in values], [value for _, value in values]
    if len(rows) == 1 and type(rows[0]) is dict and list(map(type, rows[0].values())) == [list]:
        rows = list(rows[0].values())  # As in {"facts": [...]}.
    if len(rows) == 1 and type(rows[0]) is list and all(type(r) in (list, dict) for r in rows[0]):
        lines, rows = [], rows[0]
    if rows and all(type(row) is list for row in rows):
        return replace(from_records(name, [dict(enumerate(r)) for r in rows], lines), header=None)
    for number, row in enumerate(rows):
        if type(row) is not dict:
            raise MollifierError(
                f"{name}: row {lines[number] if lines else number + 1} is {str(row)[:40]}. Give "
                'objects such as {"subject": "a", "relation": "r", "object": "b"}.'
            )
    return from_records(name, rows, lines)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return text_column(column.to_list())
    if column.dtype.is_float():
        return whole_numbers(column.fill_nan(None).cast(pl.String).fill_null(""))
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:  # Such as durations, and bytes that are not text.
        return text_column(column)


def _from_pandas(frame: Any) -> RawTable:
    """Polars could convert the frame itself, but only with PyArrow installed."""
    if frame.index.name is not None and frame.index.name not in frame and frame.shape[1] != 3:
        frame = frame.reset_index()
    columns, nested = [], dict[int, str]()
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "f" and column.dtype.itemsize in (4, 8):
            floats = column.to_numpy(f"f{column.dtype.itemsize}", na_value=math.nan)
            columns.append(_as_text(pl.Series(floats)))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
            columns.append(_as_text(pl.Series(column.to_numpy())))
        else:
            columns.append(text_column(cells := column.tolist()))
            nested |= {place: kind} if (kind := nesting(cells)) else {}
    return replace(
        RawTable.of(FRAME, columns, list(map(str, frame.columns))),
        nested=nested,
        declared=tuple(map(str, frame.dtypes)),
        advice=" pandas takes NA, nan and null for missing, unless given keep_default_na=False.",
    )
