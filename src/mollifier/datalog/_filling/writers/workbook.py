"""A copy of an Excel workbook in which only the XML of the changed cells differs.

A library that opens and saves a workbook drops what it does not model, such as shapes, slicers,
the look of charts and the results of formulas. The format is part 1 of ECMA-376.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mollifier.datalog._filling.writers.edits import Edit, Writer, origin
from mollifier.datalog._filling.writers.sheet import Cell, Sheet
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading.files import File, suffix_of
from mollifier.errors import MollifierError

_BOOK, _STYLES = "xl/workbook.xml", "xl/styles.xml"
_PLAIN_FORMATS = ("0", "49")  # General, and text.
_DAY = 86_400  # Seconds.
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?")


class WorkbookWriter(Writer):
    def __init__(self, tables: Sequence[Table], encoding: str | None = None) -> None:
        super().__init__(tables, encoding)
        self.suffixes = (".xlsm" if suffix_of(self.source) == ".xlsm" else ".xlsx",)
        self._sheets: dict[str, Sheet] = {}

    def check(self) -> None:
        super().check()
        if self._archive is None:
            raise MollifierError(f"cannot make a copy of {self.source}. Save it as .xlsx first.")

    def locked(
        self, table: Table, column: Column, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, str]]:
        if self._archive is not None and len(column.places) == 1:
            sheet = self._sheet(table)
            lines, place = origin(table).lines.gather(rows).to_numpy(), column.places[0]
            yield sheet.are_formulas(lines, place), "hold formulas"
            yield sheet.are_merged(lines, place), "are merged with others"

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        assert self._archive is not None
        changes: dict[Table, dict[tuple[int, int], Cell]] = {}
        for edit in edits:
            changes.setdefault(edit.table, {}).update(self._cells(edit))
        parts = {self._part(t): self._sheet(t).edited(cells) for t, cells in changes.items()}
        parts[_BOOK] = _recalculating(self._archive.read(_BOOK))
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
            for name in self._archive.namelist():
                copy.writestr(name, parts.get(name) or self._archive.read(name))

    def _cells(self, edit: Edit) -> Iterator[tuple[tuple[int, int], Cell]]:
        """Each new cell, of the same type and number format as a given cell of its column."""
        sheet, column, lines = self._sheet(edit.table), edit.column, origin(edit.table).lines
        given = (column.cells.is_first_distinct() & column.values.is_not_null()).arg_true()
        like = sheet.cell(lines[given[0]], edit.place) if len(given) else Cell()
        used = given.filter(column.cells.gather(given).is_in(edit.texts.implode()))
        alike = {column.cells[row]: sheet.cell(lines[row], edit.place) for row in used}
        values = [None] * len(edit.rows) if edit.values is None else edit.values
        for line, text, value in zip(edit.lines.tolist(), edit.texts, values, strict=True):
            if text in alike and not alike[text].is_formula:
                new = alike[text]
            elif column.type == "number" and value is not None and not like.is_text:
                new = like.with_number(value)
            elif like.number is None:
                is_flag = like.type == "b" and text.lower() in ("true", "false")
                new = like.with_flag(text.lower() == "true") if is_flag else like.with_text(text)
            elif _NUMBER.fullmatch(text):
                new = like.with_number(float(text))
            elif value is not None:  # A date counts days, from 1900 or 1904 as the given one does.
                new = like.with_number(like.number + (value - column.values[given[0]]) / _DAY)
            else:
                new = like.with_text(text)
            style = sheet.cell(line, edit.place).style
            keeps_style = style and (self._is_formatted(style) or not self._is_formatted(new.style))
            yield (line, edit.place), new._replace(style=style) if keeps_style else new

    def _is_formatted(self, style: str) -> bool:
        return self._formats.get(style, "0") not in _PLAIN_FORMATS

    @cached_property
    def _formats(self) -> Mapping[str, str]:
        """The number format of each style."""
        styles = self._tree(_STYLES).iterfind("{*}cellXfs/{*}xf")
        return {str(place): each.get("numFmtId", "0") for place, each in enumerate(styles)}

    def _sheet(self, table: Table) -> Sheet:
        assert self._archive is not None
        if (title := origin(table).sheet) not in self._sheets:
            self._sheets[title] = Sheet(self._archive.read(self._part(table)))
        return self._sheets[title]

    def _part(self, table: Table) -> str:
        """The name of a table's sheet within the archive."""
        sheets = self._tree(_BOOK).iterfind("{*}sheets/{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == origin(table).sheet)
        key = next(value for name, value in sheet.items() if name.endswith("}id"))
        links = self._tree("xl/_rels/workbook.xml.rels")
        target = next(each.attrib["Target"] for each in links if each.get("Id") == key)
        return posixpath.normpath(posixpath.join("xl", target)).lstrip("/")

    def _tree(self, part: str) -> ElementTree.Element:
        assert self._archive is not None
        is_there = part in self._archive.namelist()
        return ElementTree.fromstring(self._archive.read(part) if is_there else b"<none/>")

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        """The workbook's parts, unless it is in another format, such as `.xls` or `.ods`."""
        data = io.BytesIO(File.at(self.source).data if Path(self.source).is_file() else b"")
        archive = zipfile.ZipFile(data) if zipfile.is_zipfile(data) else None
        return archive if archive and _BOOK in archive.namelist() else None


def _recalculating(book: bytes) -> bytes:
    """Have the formulas worked out again on opening, since they may read the new cells."""
    book = re.sub(rb"""\sfullCalcOnLoad=["']\w+["']""", b"", book)
    if re.search(rb"<(?:\w+:)?calcPr\b", book):
        return re.sub(rb"<(?:\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', book)
    earlier = rb"(?s).*</(\w+:|)(?:sheets|functionGroups|externalReferences|definedNames)>"
    return re.sub(earlier, rb'\g<0><\1calcPr fullCalcOnLoad="1"/>', book, count=1)
