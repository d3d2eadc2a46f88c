"""TSV, CSV and Markdown tables. Polars reads a regular one; a plain reader reads any other."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from mollifier.datalog._reading.columns import Shape
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.table import (
    COMMENT,
    PADDING,
    SAMPLE,
    SEPARATORS,
    RawTable,
    Row,
    without_empty_rows,
)
from mollifier.errors import MollifierError

MAX_COLUMNS = 20_000  # More than a spreadsheet holds.

_LONE_COMMENT = "^(?:#|% |sep=|```)"  # A row of one such cell is no data.
_QUOTED = r'"(?:[^"]|"")*"'
# A TSV cell that Excel had to quote, since it holds a quote or a list separator.
_EXCEL_CELL = r'^"[^",;]*(?:""|[,;])(?:[^"]|"")*"$'
# The same for a tab or a line break, which only a ragged table gives reason to look for.
_TSV_CELL = re.compile(rf"(?:({_QUOTED})(?=[\t\r\n]|\Z)|([^\t\r\n]*))(\t|\r\n?|\n|\Z)")
_RULE = re.compile(r"[\s|:+]*-[\s|:+-]*")  # Under the header of a Markdown table.


def delimited(file: File, shape: Shape) -> RawTable:
    """The table in a text file, whose rows should have a cell for each role of `shape`."""
    data = _with_openke_header(_without_dictionaries(file.name, file.utf8()))
    with _cells_of_any_length():
        if drawn := _drawn_table(file.name, data):
            return drawn
        text = Delimited(file.name, data, _find_separator(file, data, shape))
        if not text.head:
            raise MollifierError(f"{file.name} is empty. Give a file with a {shape.row} a line.")
        cells = text.quick_cells()
        cells = text.plain_cells() if cells is None else cells
    # In a CSV, quotes show that `"# 1 hit"` is a name.
    has_comments = b"#" in data and (text.separator == "\t" or b'\n"# ' not in data)
    return RawTable(
        file.name, cells, text.head, separator=text.separator, has_comments=has_comments
    )


def unquoted(cell: str) -> str:
    """A TSV cell's text. A quote is an ordinary character, unless Excel had to add it."""
    return (
        cell[1:-1].replace('""', '"') if cell[:1] == '"' and re.match(_EXCEL_CELL, cell) else cell
    )


class Delimited:
    """UTF-8 text whose separator is settled."""

    def __init__(self, name: str, data: bytes, separator: str) -> None:
        self.name, self.data, self.separator = name, data, separator
        self._spanning = separator == "\t" and has_spanning_cells(data)
        self.head = list(islice(self._rows(), SAMPLE))
        self._width = max((len(row.cells) for row in self.head), default=0)
        if self._width > MAX_COLUMNS:
            raise MollifierError(
                f"{name} is past the limit of {MAX_COLUMNS:,} columns. Give it a row a line."
            )

    def plain_cells(self) -> pl.DataFrame:
        """The cells, read plainly. `quick_cells` must agree with this."""
        return _frame(self._rows(), self._width)

    def quick_cells(self) -> pl.DataFrame | None:
        """What Polars reads, from the first of the widest rows on, unless something is unusual."""
        data, separator = self.data, self.separator
        has_quotes = b'"' in data
        quoting = has_quotes and separator != "\t"
        if self._spanning or separator == " " or _has_bare_returns(data):
            return None
        if quoting and not _quotes_whole_cells(data, separator):
            return None
        start = next(row.line for row in self.head if len(row.cells) == self._width)
        try:
            cells = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                quote_char='"' if quoting else None,
                skip_lines=start - 1,
                infer_schema=False,
            ).fill_null("")
        except pl.exceptions.PolarsError:
            return None
        if cells.width != self._width:
            return None
        cells.columns = [str(place) for place in range(cells.width)]
        line, text = pl.int_range(start, start + len(cells), dtype=pl.UInt32), pl.all()
        if quoting and data.count(b"\n", 0, -1) >= start + len(cells) - 1:
            breaks = pl.sum_horizontal(text.str.count_matches("\n", literal=True))
            line += breaks.cum_sum() - breaks
        if not data.isascii() or b" " in data or separator != "\t":
            text = text.str.strip_chars(PADDING)
        if has_quotes and not quoting:
            inner = text.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
            text = pl.when(text.str.contains(_EXCEL_CELL)).then(inner).otherwise(text)
        cells = without_empty_rows(cells.select(text, line=line))
        if b"#" in data or b"%" in data or b"sep=" in data[:16] or b"```" in data[:16]:
            alone = pl.all_horizontal(pl.lit(True), pl.exclude("0", "line") == "")
            cells = cells.filter(~(alone & pl.first().str.contains(_LONE_COMMENT)))
        above = [row for row in self.head if row.line < start]
        return pl.concat([_frame(above, self._width), cells]) if above else cells

    def _rows(self) -> Iterator[Row]:
        if self._spanning:
            return _kept(_spanning_records(self.data.decode()), "\t")
        return _kept(_records(self.name, self.data, self.separator), self.separator)


def _frame(rows: Iterable[Row], width: int) -> pl.DataFrame:
    """Rows as `Table.cells`. Whatever lies beyond `width` is gathered in one more column."""
    names = [*map(str, range(width + 1))]
    schema = dict.fromkeys(names, pl.String) | {"line": pl.UInt32}
    padded = (
        (*row.at(range(width)), " ".join(filter(None, row.cells[width:])), row.line) for row in rows
    )
    batches = iter(lambda: list(islice(padded, 50_000)), [])
    cells = pl.concat(pl.DataFrame(batch, schema, orient="row") for batch in batches)
    return cells if (cells[names[-1]] != "").any() else cells.drop(names[-1])


def _records(name: str, data: bytes, separator: str, strict: bool = True) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    if separator == "\t":
        yield from (Row(line, text.split("\t")) for line, text in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for record in reader:
            yield Row(line, record)
            line = reader.line_num + 1
    except csv.Error as error:
        raise MollifierError(
            f"{name}:{line}: a quoted cell does not end properly ({error}). "
            'Close it with ", and write "" for a quote inside it.'
        ) from None


def _spanning_records(text: str) -> Iterator[Row]:
    """The rows of a TSV in which a quoted cell may hold tabs and line breaks."""
    line, breaks, cells = 1, 0, []
    for quoted, plain, end in map(re.Match.groups, _TSV_CELL.finditer(text)):
        cell = quoted or plain
        breaks += cell.count("\n")
        spans = re.search(r"[\t\n]", cell) and unquoted(cell) == cell
        cells.append(cell[1:-1] if spans else cell)
        if end != "\t":
            yield Row(line, cells)
            line, breaks, cells = line + breaks + 1, 0, []


def has_spanning_cells(data: bytes) -> bool:
    """Whether a TSV's rows differ in length, and would differ less if quotes could span them."""
    if b'"' not in data or not re.search(rb'(?m)"(?<![^\t\n]")(?:[^"\t\n]|"")*+[\t\n]', data):
        return False
    plain, spanning = (
        {len(row.cells) for row in _kept(rows, "\t")}
        for rows in (_records("", data, "\t"), _spanning_records(data.decode()))
    )
    return len(spanning) < len(plain)


def _kept(records: Iterable[Row], separator: str) -> Iterator[Row]:
    """Every row that is not empty, a comment of one cell or Excel's `sep=`, without padding."""
    for line, record in records:
        cells = [cell.strip(PADDING) for cell in record]
        if separator == "\t":
            cells = list(map(unquoted, cells))
        if separator == " " and cells[:1] in (["#"], ["%"]):
            continue
        if any(cells[1:]) or (any(cells) and not re.match(_LONE_COMMENT, cells[0])):
            yield Row(line, cells)


def _without_dictionaries(name: str, data: bytes) -> bytes:
    """NetworkX's edge lists, such as `a b {'weight': 3}`, as plain ones."""
    if not re.match(rb"[^\s,;]+ \S+ \{(?:'.*)?\}\r?\n", data):
        return data
    data = re.sub(rb"(?m) \{(?:'weight':( [\d.e+-]+))?\}(?=\r?$)", rb"\1", data)
    if b" {'" in data:
        raise MollifierError(f"{name} has a dictionary for each edge. Save the graph as GraphML.")
    return data


def _with_openke_header(data: bytes) -> bytes:
    """OpenKE's files have a count, and then the numbers of a head, a tail and a relation a line."""
    if found := re.match(rb"\d+ *(\r?\n)(?=\d+([ \t])\d+\2\d+\s*(?:\n|$))", data):
        return found[2].join([b"head", b"tail", b"relation"]) + found[1] + data[found.end() :]
    return data


def is_drawn(data: bytes) -> bool:
    """Whether bars divide the cells and a rule is under the header, as in Markdown or psql."""
    return bool(re.search(rb"\|.*\n(?=.*[|+])[ |:+]*-[ |:+-]*\r?\n", data[: 1 << 14]))


def _drawn_table(name: str, data: bytes) -> RawTable | None:
    if not is_drawn(data):
        return None
    rows: list[Row] = []
    header = None
    for line, text in enumerate(data.decode().split("\n"), 1):
        if _RULE.fullmatch(text):
            if rows and rows[-1].line == line - 1 and header in (None, rows[-1].cells):
                rows, header = rows[:-1] if header else [], rows[-1].cells
        elif "|" in text:
            cells = re.split(r"(?<!\\)\|", re.sub(r"^\s*\||(?<!\\)\|\s*$", "", text))
            rows.append(Row(line, [cell.strip(PADDING).replace("\\|", "|") for cell in cells]))
    if not rows or header is None:
        return None
    frame = without_empty_rows(_frame(rows, len(header)))
    return RawTable(name, frame, rows[:SAMPLE], header, separator="|")


def _find_separator(file: File, data: bytes, shape: Shape) -> str:
    if announced := re.match(rb'"?sep=([\t,;|])', data):
        return announced[1].decode()

    def sample(separator: str) -> list[list[str]]:
        rows = _kept(_records(file.name, data, separator, strict=False), separator)
        return [row.cells for row in islice(rows, SAMPLE)]

    fits = {separator: _fit(sample(separator), shape) for separator in SEPARATORS}
    best, second, *_ = sorted(fits, key=fits.__getitem__, reverse=True)
    _, full, divided, _ = fits["\t"]
    if divided > 0.5 or (full and file.suffix == ".tsv"):
        return "\t"
    if len(shape) == 1 and not fits[best][0]:  # A list of names, which may hold commas.
        return "," if file.suffix == ".csv" else "\t"
    if not any(fits[best]):
        words = {sum(map(bool, cells)) for cells in sample(" ")}
        spaced = len(words) == 1 and 2 <= min(words) <= len(shape) + (len(shape) > 2)
        return "," if file.suffix == ".csv" else " " if spaced else "\t"
    if fits[best] == fits[second] and best != "\t":
        raise MollifierError(
            f"{file.name}: its rows divide as well at {SEPARATORS[best]} as at "
            f"{SEPARATORS[second]}. Give it a header, or save it with tabs."
        )
    return best


def _fit(rows: list[list[str]], shape: Shape) -> tuple[bool, float, float, int]:
    """How well a separator divides rows.

    Gives whether there is a header, the shares of rows with enough cells and with two or more,
    and how many of those have the commonest length.
    """
    lengths = [len(cells) for cells in rows if not re.match(COMMENT, cells[0])]
    divided = [length for length in lengths if length > 1]
    if not divided:
        return False, 0, 0, 0
    return (
        any(len(cells) > 1 and shape.recognises(cells) for cells in rows[:3]),
        sum(length >= len(shape) for length in divided) / len(lengths),
        len(divided) / len(lengths),
        max(map(divided.count, set(divided))),
    )


@contextlib.contextmanager
def _cells_of_any_length() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _has_bare_returns(data: bytes) -> bool:
    return b"\r" in data and data.count(b"\r") != data.count(b"\r\n")


def _quotes_whole_cells(data: bytes, separator: str) -> bool:
    """Whether each `"` opens a cell, closes one or is doubled. Polars misreads any other."""
    letters = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(letters == ord('"'))
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(
        np.isin(outside, list(b'"\r\n' + separator.encode())).all()
    )
