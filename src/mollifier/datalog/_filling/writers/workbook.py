"""A copy of an Excel workbook that keeps its formulas, their last results and its styles."""

import copy
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from mollifier._runtime.lazy import require
from mollifier.datalog._filling.writers.edits import Edit, Writer, origin
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading.files import File, suffix_of
from mollifier.errors import MollifierError

_WRITABLE = (".xlsx", ".xlsm")
_EPOCH = datetime(1970, 1, 1)
_FORMULA_CELL = re.compile(rb'(<c r="(\w+)"[^>]*)>(<f\b[^>]*/>|<f\b.*?</f>)<v ?(?:/>|></v>)', re.S)


class WorkbookWriter(Writer):
    def __init__(self, tables: Sequence[Table], encoding: str | None = None) -> None:
        super().__init__(tables, encoding)
        self.suffixes = (".xlsm" if suffix_of(self.source) == ".xlsm" else ".xlsx",)
        self._excel = require("openpyxl", "excel")

    def check(self) -> None:
        super().check()
        if suffix_of(self.source) not in _WRITABLE:
            raise MollifierError(f"cannot make a copy of {self.source}. Save it as .xlsx first.")

    def locked(
        self, table: Table, column: Column, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, str]]:
        if suffix_of(self.source) not in _WRITABLE:
            return
        cells = list(self._cells(table, column, rows))
        yield np.array([cell.data_type == "f" for cell in cells], bool), "hold formulas"
        merged = self._excel.cell.MergedCell
        yield np.array([isinstance(cell, merged) for cell in cells], bool), "are merged with others"

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        for edit in edits:
            self._make(edit)
        saved = io.BytesIO()
        self._book.calculation.fullCalcOnLoad = True  # Formulas may read the new cells.
        self._book.save(saved)
        results = {sheet.path[1:]: self._results[sheet.title] for sheet in self._book.worksheets}
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
            for part in old.infolist():
                data = old.read(part)
                is_sheet = part.filename in results
                new.writestr(
                    part, _with_results(data, results[part.filename]) if is_sheet else data
                )
        del self._book  # Saving closes its pictures, and it is no longer the source.

    def _make(self, edit: Edit) -> None:
        table, column = edit.table, edit.column
        given = column.values.is_not_null().arg_true().to_numpy()
        given = given[column.cells.gather(given).is_first_distinct().to_numpy()]
        cells = self._cells(table, column, given, self._results)
        alike = dict(zip(column.cells.gather(given), cells, strict=True))
        model = next(iter(alike.values()), None)
        values = [None] * len(edit.rows) if edit.values is None else edit.values
        cells = self._cells(table, column, edit.rows)
        for cell, text, value in zip(cells, edit.texts, values, strict=True):
            like = alike.get(text, model)
            if like is not None and not cell.has_style:
                cell._style = copy.copy(self._book[like.parent.title][like.coordinate]._style)
            elif like is not None and cell.number_format in ("General", "@"):
                cell.number_format = like.number_format
            cell.value = alike[text].value if text in alike else _value(text, value, column, like)
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Text that starts with = is no formula.

    def _cells(
        self, table: Table, column: Column, rows: np.ndarray, book: Any = None
    ) -> Iterator[Any]:
        title = origin(table).sheet
        sheet, place = (book or self._book)[title], self._margins[title] + column.places[0]
        return (sheet.cell(line, place) for line in origin(table).lines.gather(rows))

    @cached_property
    def _margins(self) -> dict[str, int]:
        """Each sheet's first column that holds anything, from which the reader counts."""
        return {
            sheet.title: next(
                (cells[0].column for cells in sheet.iter_cols() if any(map(_is_used, cells))), 1
            )
            for sheet in self._results.worksheets
        }

    @cached_property
    def _book(self) -> Any:
        return self._opened(keep_vba=self.suffixes == (".xlsm",), rich_text=True)

    @cached_property
    def _results(self) -> Any:
        """The workbook with each formula's last result in its place."""
        return self._opened(data_only=True)

    def _opened(self, **settings: bool) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return self._excel.load_workbook(io.BytesIO(File.at(self.source).data), **settings)


def _is_used(cell: Any) -> bool:
    return cell.value is not None


def _value(text: str | None, value: float | None, column: Column, like: Any) -> Any:
    """A new cell's value, of the same kind as that of the cell `like`."""
    if text is None or like is None or isinstance(like.value, str):
        return text
    if isinstance(like.value, date):
        return text if value is None else _EPOCH + timedelta(seconds=value)
    if column.type == "number" and value is not None:
        return value
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) else text


def _with_results(xml: bytes, results: Any) -> bytes:
    """A sheet with its formulas' results again, which openpyxl drops and other programs read."""

    def restored(found: re.Match[bytes]) -> bytes:
        cell = results[found[2].decode()]
        value, kind = cell.value, {"s": "str", "d": "n"}.get(cell.data_type, cell.data_type)
        if value is None:
            return found[0]
        if cell.data_type == "d":
            value = require("openpyxl.utils.datetime", "excel").to_excel(value, cell.base_date)
        text = escape(str(int(value) if kind == "b" else value)).encode()
        return b'%b t="%b">%b<v>%b</v>' % (found[1], kind.encode(), found[3], text)

    return _FORMULA_CELL.sub(restored, xml)
