"""A text table too large for memory, cut into pieces that each read as the whole would.

Every piece begins with the file's first lines, which show its separator, header and columns. Their
facts are thus read many times, and stored once.
"""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from mollifier._runtime.files import reading
from mollifier.datalog._reading.columns import FACTS, counted
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.delimited import delimited
from mollifier.datalog._reading.files import GZIP_SIGNATURE, File, Format, damaged, suffix_of
from mollifier.datalog._reading.graph_tables import graph_table
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.telling import silenced
from mollifier.datalog._reading.wide import EntityTable
from mollifier.errors import MollifierError

PIECE = 1 << 26  # Bytes. A file of fewer than four pieces is read whole.
_FIRST_LINES = 1000
_LONGEST_CELL = 1000  # Lines over which a quote may stay open where a piece would end.
_SQUEEZE = 4  # About how many times smaller gzip makes a table.


class _Piece(NamedTuple):
    file: File
    repeated: int  # How many of the file's first lines this piece repeats.
    skipped: int  # How many lines after those it lacks, since earlier pieces held them.

    def line(self, own: int) -> int:
        return own + self.skipped * (own > self.repeated)


def is_large_table(source: Any, options: Options) -> bool:
    """Whether a source is a large text table of facts. Entities' tables are kept, so read whole."""
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return False
    if Path(source).stat().st_size < 4 * PIECE // (_SQUEEZE if _is_packed(source) else 1):
        return False
    with _opened(source) as stream:
        start = File(str(source), suffix_of(source), stream.read(1 << 16), options.encoding)
    has_lines = b"\n" in start.data and b"\0" not in start.data  # UTF-16 cannot be cut so.
    if not has_lines or start.format is not Format.DELIMITED:
        return False
    with _opened(source) as stream:
        first = File(str(source), suffix_of(source), _first_lines(stream), options.encoding)
    try:
        with silenced():
            return not graph_table(
                delimited(first, FACTS), Options(options.columns, when=options.when)
            ).tables
    except MollifierError as error:
        return not isinstance(error, EntityTable)


def read_pieces(path: str | os.PathLike[str], options: Options) -> Iterator[Contents]:
    """What each piece says. The first tells how the file was read."""
    roles = None
    for piece in _cut(path, options.encoding):
        contents = _read(piece, options)
        if roles not in (None, contents.roles):
            raise MollifierError(
                f"{path}: from line {piece.line(piece.repeated + 1):,} on, its columns seem to "
                "have other roles than before. Name them with --columns."
            )
        yield replace(contents, reading=contents.reading[:1] if roles is None else [])
        roles = contents.roles
    lines = piece.line(len(piece.file.data.splitlines()))
    yield Contents(reading=[f"{counted(lines, 'line')}, read in pieces."])


def _read(piece: _Piece, options: Options) -> Contents:
    try:
        table = delimited(piece.file, FACTS)
    except MollifierError as error:
        place = rf"(?<=^{re.escape(piece.file.name)}:)\d+"
        raise MollifierError(
            re.sub(place, lambda line: str(piece.line(int(line[0]))), str(error))
        ) from None
    line = pl.col("line").cast(pl.Int64)
    cells = table.cells.with_columns(line + piece.skipped * (line > piece.repeated).cast(pl.Int64))
    return graph_table(replace(table, cells=cells), options)


def _cut(path: str | os.PathLike[str], encoding: str | None) -> Iterator[_Piece]:
    with _opened(path) as stream:
        first, skipped = _first_lines(stream), 0
        while True:
            rest = _with_whole_cells(stream.read(PIECE) + stream.readline(), stream)
            file = File(str(path), suffix_of(path), first + rest, encoding)
            yield _Piece(file, first.count(b"\n"), skipped)
            if not stream.peek(1):
                return
            skipped += rest.count(b"\n")


def _first_lines(stream: io.BufferedIOBase) -> bytes:
    return _with_whole_cells(b"".join(islice(stream, _FIRST_LINES)), stream)


def _with_whole_cells(data: bytes, stream: io.BufferedIOBase) -> bytes:
    """With the next lines too, as far as a quoted cell goes on."""
    lines, quotes = [data], data.count(b'"')
    while quotes % 2 and len(lines) < _LONGEST_CELL:
        lines.append(stream.readline())
        quotes += lines[-1].count(b'"')
    return b"".join(lines)


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    with (
        reading(path),
        gzip.GzipFile(path) if _is_packed(path) else Path(path).open("rb") as stream,
    ):
        try:
            yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(path, error) from None


def _is_packed(path: str | os.PathLike[str]) -> bool:
    with reading(path), Path(path).open("rb") as file:
        return file.read(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE
