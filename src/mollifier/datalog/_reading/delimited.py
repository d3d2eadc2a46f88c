"""TSV and CSV. Polars reads a regular table; a plain reader reads, or explains, any other."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading.columns import FACTS, Columns, Shape, listed, requested
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.frames import text_frame
from mollifier.datalog._reading.layout import Row, find_layout
from mollifier.errors import MollifierError

_SAMPLE = 200
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_PADDING = " \t\r\n\xa0\ufeff"


class Table:
    """A text table whose separator, header and columns are settled."""

    def __init__(self, file: File, shape: Shape, columns: Columns = None) -> None:
        self._file = file
        self._shape = shape
        self._separator = self._find_separator()
        sample = list(islice(self._rows(self._separator), _SAMPLE))
        if not sample:
            raise MollifierError(f"{file.name} is empty. Give a file with a {shape.row} a line.")
        self._layout = find_layout(sample, shape, requested(columns), file.name)
        self._check_sample([row for row in sample if row.line > self._layout.line])

    def frame(self) -> pl.DataFrame:
        """The picked columns, under the names of their roles."""
        frame = self._quick_frame()
        if frame is None:
            frame = text_frame([row.cells for row in self.picked_rows()], self._shape)
        if self._shape is FACTS and not self._layout.header and _starts_with_a_stranger(frame):
            log.warning(
                "%s:%d: %s is read as a fact. If it is a header, give its names as --columns.",
                *(self._file.name, self._layout.line, listed(frame.row(0))),
            )
        return frame

    def picked_rows(self) -> Iterator[Row]:
        """The picked cells of each row, read plainly. `frame` must agree with this."""
        layout = self._layout
        header = layout.header and Row(layout.line, layout.header).at(layout.picked)
        for row in self._rows(self._separator):
            cells = row.at(layout.picked)
            if row.line >= layout.line and cells != header:  # Joined files repeat their header.
                self._check_row(row, cells)
                yield Row(row.line, cells)

    def _quick_frame(self) -> pl.DataFrame | None:
        """What Polars reads, unless some row is out of the ordinary."""
        layout, data = self._layout, self._file.data
        quoting = self._separator != "\t" and b'"' in data
        if _has_bare_returns(data) or (quoting and not _quotes_whole_cells(data, self._separator)):
            return None
        try:
            table = pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                quote_char='"' if quoting else None,
                skip_lines=layout.line - 1,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if table.width != layout.width or self._separator == " ":
            return None
        if any(table.null_count().row(0)):
            table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
        frame = table.select(
            pl.nth(place).str.strip_chars(_PADDING).fill_null("").alias(role)
            for role, place in zip(self._shape.roles, layout.picked, strict=True)
        )
        if frame.select(pl.any_horizontal(pl.all() == "").any()).item():
            return None
        if layout.header:
            names = zip(frame.columns, frame.row(0), strict=True)
            return frame.filter(pl.any_horizontal(pl.col(role) != name for role, name in names))
        return frame

    def _rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        """Every row that is not empty, a comment or Excel's `sep=`, with its first line."""
        lines = io.TextIOWrapper(io.BytesIO(self._file.data), encoding="utf-8", newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        records = (line.split("\t") for line in lines) if separator == "\t" else reader
        line = 1
        try:
            for record in records:
                cells = [cell.strip(_PADDING) for cell in record]
                if any(cells[1:]) or (any(cells) and not cells[0].startswith(("#", "sep="))):
                    yield Row(line, cells)
                line = max(line, reader.line_num) + 1
        except UnicodeDecodeError:
            self._file.text()  # This fails too, and says on which line.
            raise
        except csv.Error as error:
            if strict:
                raise MollifierError(
                    f"{self._file.name}:{line}: a quoted cell does not end properly ({error}). "
                    'Close it with ", and write "" for a quote inside it.'
                ) from None

    def _find_separator(self) -> str:
        if b"\0" in self._file.data[:4096]:
            self._file.text()
            raise MollifierError(f"{self._file.name} is not UTF-8 text. Save it as UTF-8 CSV.")
        fits = {separator: self._fit(separator) for separator in _SEPARATORS}
        best, second, *_ = sorted(fits, key=fits.__getitem__, reverse=True)
        _, tabbed, _ = fits["\t"]
        if tabbed > 0.5 or (tabbed and self._file.suffix == ".tsv"):
            return "\t"
        if not any(fits[best]):
            words = {len(row.filled) for row in islice(self._rows(" ", strict=False), _SAMPLE)}
            spaced = words == {len(self._shape)} and self._file.suffix != ".csv"
            return " " if spaced else "," if self._file.suffix == ".csv" else "\t"
        if fits[best] == fits[second] and best != "\t":
            raise MollifierError(
                f"{self._file.name}: its rows divide as well at {_SEPARATORS[best]} as at "
                f"{_SEPARATORS[second]}. Give it a header, or save it with tabs."
            )
        return best

    def _fit(self, separator: str) -> tuple[bool, float, float]:
        """Whether a separator gives a header, how many rows enough cells, and how many alike."""
        rows = [row.cells for row in islice(self._rows(separator, strict=False), _SAMPLE)]
        widths = [len(cells) for cells in rows if len(cells) >= len(self._shape)]
        if not widths:
            return False, 0, 0
        alike = max(map(widths.count, set(widths)))
        return any(map(self._shape.recognises, rows[:3])), len(widths) / len(rows), alike

    def _check_sample(self, rows: list[Row]) -> None:
        layout, name = self._layout, self._file.name
        if layout.header and rows and all(any(row.cells[layout.width :]) for row in rows):
            raise MollifierError(
                f"{name}:{layout.line}: the header has {layout.width} cells, but the rows have "
                f"more, as line {rows[0].line} does: {listed(rows[0].cells)}. Name every column, "
                "and put a name that holds the separator in double quotes."
            )
        cells = [cell for row in rows for cell in row.at(layout.picked)]
        if self._separator == "\t" and cells and all(c[:1] == c[-1:] == '"' for c in cells):
            log.warning("%s: with tabs, quotes are part of the names. CSV would drop them.", name)

    def _check_row(self, row: Row, picked: list[str]) -> None:
        shape, where = self._shape, f"{self._file.name}:{row.line}"
        if "" in picked[: len(shape) - shape.optional]:
            raise MollifierError(
                f"{where}: this row has no {list(shape.roles)[picked.index('')]}: found "
                f"{listed(row.cells)}. Give it a {shape}, with "
                f"{_SEPARATORS.get(self._separator, 'spaces')} between them, or remove it."
            )
        if self._separator != "\t" and any(row.cells[self._layout.width :]):
            raise MollifierError(
                f"{where}: this row has {len(row.cells)} cells, and the table {self._layout.width}"
                f": found {listed(row.cells)}. Put a name that holds {self._separator!r} in "
                "double quotes."
            )


def _starts_with_a_stranger(facts: pl.DataFrame) -> bool:
    """Whether the first row shares no name with the rest, in a table whose relations recur."""
    relations = facts["relation"].head(_SAMPLE)
    if len(relations) < 10 or relations.is_unique().arg_true().to_list() != [0]:
        return False
    return not facts[1:].select(pl.any_horizontal(pl.all().is_in(facts.row(0))).any()).item()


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
