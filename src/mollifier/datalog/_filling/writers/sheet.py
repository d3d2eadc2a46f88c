"""The cells of a worksheet's XML, found and replaced where they stand."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple
from xml.sax.saxutils import escape

import numpy as np

_ROW = re.compile(rb"<(\w+:|)row\b([^>]*)>")
_CELL = re.compile(rb"(?s)\s*(<(\w+:|)c\b([^>]*?)(?:/>|>(.*?)</\2c>))")
_ATTRIBUTE = re.compile(rb"""\s([rst])=["']([^"']*)""")
_VALUE = re.compile(rb"<(?:\w+:)?v\b[^>/]*>([^<]+)")
_RANGE = rb"""ref=["']([A-Z]+)(\d+):([A-Z]+)(\d+)"""
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]*?" + _RANGE)
_ARRAY = re.compile(rb"""<(?:\w+:)?f\b(?=[^>]*t=["']array)[^>]*?""" + _RANGE)
# What XML cannot hold, and an underscore that would seem to begin the escape of such a letter.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Cell(NamedTuple):
    """A cell's attributes `s` and `t`, and the XML within it, without any namespace prefix."""

    style: str = ""
    type: str = ""
    contents: bytes = b""

    @property
    def is_formula(self) -> bool:
        return self.contents.lstrip().startswith(b"<f")

    @property
    def is_text(self) -> bool:
        return self.type in ("s", "str", "inlineStr")

    @property
    def is_used(self) -> bool:
        return self.is_text or bool(_VALUE.search(self.contents))

    @property
    def number(self) -> float | None:
        found = _VALUE.search(self.contents)
        return float(found[1]) if found and self.type in ("", "n") else None

    def with_number(self, number: float) -> "Cell":
        return Cell(self.style, "", b"<v>%b</v>" % repr(number).removesuffix(".0").encode())

    def with_flag(self, flag: bool) -> "Cell":
        return Cell(self.style, "b", b"<v>%d</v>" % flag)

    def with_text(self, text: str) -> "Cell":
        """Such a cell is never a formula, whatever it starts with."""
        text = escape(_UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
        contents = f'<is><t xml:space="preserve">{text}</t></is>'
        return Cell(self.style, "inlineStr", contents.encode())


class Sheet:
    """A cell is found by its `line`, from 1, and its `place`, from the first column in use."""

    def __init__(self, xml: bytes) -> None:
        self._xml, self._prefix = xml, b""
        self._rows: dict[int, int] = {}  # Where the cells of each row start.
        line = 0
        for row in _ROW.finditer(xml):
            line = int(dict(_ATTRIBUTE.findall(row[2])).get(b"r", line + 1))
            self._rows[line], self._prefix = row.end(), row[1]

    def cell(self, line: int, place: int) -> Cell:
        own = (found for column, found in self._cells(line) if column == self._margin + place)
        return next(map(self._parsed, own), Cell())

    def are_formulas(self, lines: np.ndarray, place: int) -> np.ndarray:
        own = np.array([self.cell(line, place).is_formula for line in lines.tolist()], bool)
        return own | self._are_within(_ARRAY, lines, place)

    def are_merged(self, lines: np.ndarray, place: int) -> np.ndarray:
        return self._are_within(_MERGED, lines, place)

    def edited(self, cells: Mapping[tuple[int, int], Cell]) -> bytes:
        """The XML with these cells, each by its line and place. Their rows exist."""
        pieces, done = [], 0
        for (line, place), cell in sorted(cells.items()):
            column = self._margin + place
            start = end = self._rows[line]
            for other, found in self._cells(line):
                if other <= column:
                    start, end = found.start(1) if other == column else found.end(), found.end()
            pieces += [self._xml[done:start], self._written(cell, f"{_letters(column)}{line}")]
            done = end
        return b"".join([*pieces, self._xml[done:]])

    def _cells(self, line: int) -> Iterator[tuple[int, re.Match[bytes]]]:
        """A row's cells, each after its column. One that does not name it follows the last."""
        column, start = 0, self._rows[line]
        while found := _CELL.match(self._xml, start):
            name = dict(_ATTRIBUTE.findall(found[3])).get(b"r")
            column, start = _number(name.rstrip(b"0123456789")) if name else column + 1, found.end()
            yield column, found

    def _parsed(self, found: re.Match[bytes]) -> Cell:
        attributes = dict(_ATTRIBUTE.findall(found[3]))
        contents = re.sub(rb"(</?)" + self._prefix, rb"\1", found[4] or b"")
        return Cell(*(attributes.get(name, b"").decode() for name in (b"s", b"t")), contents)  # type: ignore[call-arg]

    def _written(self, cell: Cell, name: str) -> bytes:
        given = {"r": name, "s": cell.style, "t": cell.type}
        attributes = "".join(f' {key}="{value}"' for key, value in given.items() if value)
        xml = b"<c%b>%b</c>" % (attributes.encode(), cell.contents)
        return re.sub(rb"</?", rb"\g<0>" + self._prefix, xml) if self._prefix else xml

    @cached_property
    def _margin(self) -> int:
        """The first column that holds anything, from which the reader counts."""
        least = 1 << 20
        for line in self._rows:
            used = (column for column, found in self._cells(line) if self._parsed(found).is_used)
            if (least := min(least, next(used, least))) == 1:
                break
        return least

    def _are_within(self, ranges: re.Pattern[bytes], lines: np.ndarray, place: int) -> np.ndarray:
        found = np.zeros(len(lines), bool)
        for left, top, right, bottom in ranges.findall(self._xml):
            if _number(left) <= self._margin + place <= _number(right):
                found |= (int(top) <= lines) & (lines <= int(bottom))
        return found


def _number(letters: bytes) -> int:
    """1 for column A, and 27 for AA."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""
