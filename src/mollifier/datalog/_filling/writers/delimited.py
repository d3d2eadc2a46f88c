"""A copy of a CSV, TSV or Markdown table in which only the changed cells' bytes differ."""

import codecs
import gzip
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import webencodings

from mollifier.datalog._filling.writers.edits import Edit, Writer, origin
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._reading.delimited import has_spanning_cells, is_drawn
from mollifier.datalog._reading.files import File, suffix_of
from mollifier.errors import MollifierError

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_QUOTED = rb'"(?:[^"]++|"")*+"'
_SAMPLE = 100  # So many given cells show whether a column's cells are quoted.
_BATCH = 1 << 16  # Cells that are Python objects at one time.


class DelimitedWriter(Writer):
    def __init__(self, tables: Sequence[Table], encoding: str | None = None) -> None:
        super().__init__(tables, encoding)
        own = ".tsv" if origin(tables[0]).separator == "\t" else ".csv"
        self.suffixes = (suffix_of(self.source) or own, own, ".txt", "")

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        file = File.at(self.source, self.encoding)
        write_like(file, _Text(file.utf8(), origin(self.tables[0]).separator).edited(edits), path)


def write_like(file: File, pieces: Iterable[bytes], path: Path) -> None:
    """Write pieces of UTF-8 in the encoding of `file`, after its byte-order mark."""
    encoding = webencodings.decode(file.data[:4], file.encoding or "utf-8")[1]
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "wb") as out:
        out.write(next(filter(file.data.startswith, _MARKS), b""))
        try:
            for piece in pieces:
                is_same = encoding.name == "utf-8"
                out.write(piece if is_same else encoding.codec_info.encode(piece.decode())[0])
        except UnicodeEncodeError as error:
            raise MollifierError(
                f"a new value holds {error.object[error.start]!r}, which {encoding.name} cannot "
                f"write. Save {file.name} as UTF-8."
            ) from None


class _Text:
    """UTF-8 text, whose cells are found as the reader finds them."""

    def __init__(self, data: bytes, separator: str) -> None:
        self._data, self._separator = data, separator.encode()
        self._starts = _line_starts(data)
        self._is_drawn = separator == "|" and is_drawn(data)
        self._between = re.escape(self._separator)
        plain = rb"[^%b\r\n]*+" % self._between
        self._row_start = rb"(?:[ \t]*\|)?+" if self._is_drawn else b""
        if self._is_drawn:
            self._cell = rb"(?:\\\||[^|\r\n])*+"
        elif separator != "\t":
            self._cell = rb" *+(?:%b)?+%b" % (_QUOTED, plain)
        elif has_spanning_cells(data):
            self._cell = rb"(?>%b(?![^\t\r\n])|%b)" % (_QUOTED, plain)
        else:
            self._cell = plain

    def edited(self, edits: Sequence[Edit]) -> Iterator[bytes]:
        """The whole text in pieces, with the edits made."""
        data, done = self._data, 0
        finders = {edit.place: self._finder(edit.place) for edit in edits}
        batches = pl.concat(map(self._cells, edits)).sort("start", "place") if edits else None
        padded_row, padded_to = -1, 0
        for batch in () if batches is None else batches.iter_slices(_BATCH):
            pieces = []
            for start, place, text in batch.iter_rows():
                if found := finders[place](data, start):
                    (first, last), old = found.span(1), found[1]
                    pieces += [data[done:first], _padded(text, old) if b" " in old else text]
                else:  # The row ends before this cell, since its last cells are empty.
                    width, last = self._extent(start)
                    width = padded_to if padded_row == start else width
                    pieces += [data[done:last], self._separator * (place + 1 - width), text]
                    padded_row, padded_to = start, place + 1
                done = last
            yield b"".join(pieces)
        yield data[done:]

    def _finder(self, place: int) -> Callable[[bytes, int], re.Match[bytes] | None]:
        before = b"(?:%b%b){%d}" % (self._cell, self._between, place)
        return re.compile(b"%b%b(%b)" % (self._row_start, before, self._cell)).match

    def _extent(self, start: int) -> tuple[int, int]:
        """How many cells the row at `start` has, and where it ends."""
        width, end = 0, start
        while found := self._finder(width)(self._data, start):
            width, end = width + 1, found.end()
        return width, end

    def _cells(self, edit: Edit) -> pl.DataFrame:
        """Where each edited row starts, and its new cell with any quotes."""
        texts = edit.texts.fill_null("")
        if self._is_drawn:
            texts = texts.str.replace_all("|", "\\|", literal=True)
        else:
            special = r'[\t\r\n]|^".*"$' if self._separator == b"\t" else '["\r\n]'
            needs = texts.str.contains(f"{special}|[{self._separator.decode()}]")
            quoted = '"' + texts.str.replace_all('"', '""') + '"'
            texts = quoted if self._is_quoted(edit) else quoted.zip_with(needs, texts)
        starts = self._starts[edit.lines - 1]
        return pl.DataFrame({"start": starts, "place": edit.place, "text": texts.cast(pl.Binary)})

    def _is_quoted(self, edit: Edit) -> bool:
        """Whether the column's cells have quotes even where they need none."""
        needs_none = ~edit.column.cells.str.contains(f'["\r\n{self._separator.decode()}]')
        lines = origin(edit.table).lines.filter(needs_none).head(_SAMPLE)
        found = (self._finder(edit.place)(self._data, self._starts[line - 1]) for line in lines)
        quoted = sum(each[1].lstrip().startswith(b'"') for each in found if each)
        return self._separator != b"\t" and 2 * quoted > len(lines)


def _padded(text: bytes, old: bytes) -> bytes:
    """A new cell with the spaces that stood around the old one, as after a comma in `a, ?`."""
    if not old.strip():
        return b" " + text + b" " * (len(old) > 1 and not text.endswith(b'"'))
    after = b"" if text.endswith(b'"') else old[len(old.rstrip()) :]
    return old[: len(old) - len(old.lstrip())] + text + after


def _line_starts(data: bytes) -> np.ndarray:
    """Where each line starts, after `\\n`, `\\r\\n` or a lone `\\r`."""
    letters = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(letters == ord("\n"))
    if b"\r" in data:
        returns = np.flatnonzero(letters[:-1] == ord("\r"))
        ends = np.union1d(ends, returns[letters[returns + 1] != ord("\n")])
    return np.concatenate([[0], ends + 1])
