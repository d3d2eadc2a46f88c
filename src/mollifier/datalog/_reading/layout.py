"""Where a table's header and data stand, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading.columns import NODES, Shape, by_name, listed
from mollifier.datalog._reading.table import COMMENT, RawTable, Row
from mollifier.errors import MollifierError

_TITLE_ROWS = 20  # How far down a header may stand.
_SELF_NAMED = "true"  # The one column that commonly holds its own name.


def under(table: RawTable, header: Row | None) -> RawTable:
    """The table's data: no title, header or comments, and no header repeated by joining files."""
    if header:
        places = header.filled[:3]  # Where files differ in their last columns, these repeat.
        differs = pl.any_horizontal(pl.nth(place) != header.cells[place] for place in places)
        table = replace(table, header=header.cells, header_line=header.line)
        table = table.filter(differs & (pl.col("line") > header.line))
    if not table.has_comments:
        return table
    is_comment = table[0].str.contains(COMMENT)
    data = table.filter(~is_comment)
    if table.width > 1 and (row := table.first(is_comment & table[1].is_in(data[1].implode()))):
        log.warning("%s: left out as a comment: %s.", table.where(row.line), listed(row.cells))
    return data


def named_header(table: RawTable, words: Sequence[str]) -> Row | None:
    """The row that has the names that the user asked for."""
    if all(map(str.isdecimal, words)):
        return None
    rows = table.head[:_TITLE_ROWS]
    return next((row for row in rows if by_name(words, row.cells, table.where(row.line))), None)


def usual_header(table: RawTable, shape: Shape) -> Row | None:
    """A row with the usual names, under any title. `s, r, t` is a fact if others have `r` too."""
    for place, row in enumerate(table.head[:_TITLE_ROWS]):
        if not shape.recognises(row.cells):
            continue
        is_triple = len(shape) == 3
        if recurs(row, shape.candidates(row.cells)[1][:1] if is_triple else row.filled, table):
            continue
        for above in table.head[:place]:
            if len(above.filled) >= len(row.filled) and not above.cells[0].startswith(("#", "%")):
                if not is_triple:
                    return None
                raise MollifierError(
                    f"{table.where(row.line)}: this row looks like a header, but line {above.line} "
                    f"above it looks like a {shape.row}. Put the header first, or remove it."
                )
        return row
    return None


def first_full_row(table: RawTable) -> Row:
    """Where a table starts, below any title of a cell or two."""
    counts = sorted(len(row.filled) for row in table.head)
    full = counts[(len(counts) - 1) * 9 // 10] if len(counts) > 2 else counts[-1]
    for row in table.head[:_TITLE_ROWS]:
        count = len(row.filled) + (len(row.filled) > 1 and not row.cells[0])  # An unnamed index.
        is_comment = re.match(COMMENT, row.cells[0]) and count < full
        is_keyed = count > 1 and NODES.recognises(row.cells[:1])
        if (is_keyed or (2 * count > full and count >= min(3, full))) and not is_comment:
            return row
    return table.head[0]


def with_header(table: RawTable) -> RawTable:
    """A table that must have a header, whatever its names."""
    if table.header is None:
        header = first_full_row(table)
        table = under(table, header)
        named = (place for place in header.filled if header.cells[place] != _SELF_NAMED)
        if repeated := [p for p in named if (table[p] == header.cells[p]).sum() > 1]:
            raise MollifierError(
                f"{table.where(header.line)}: {listed(header.cells)} is no header, since other "
                f"rows hold {header.cells[repeated[0]]!r} too. Add a row that names the "
                "columns, or if each row is a fact, give the file by itself."
            )
    check_widths(table)
    return table


def recurs(row: Row, places: Sequence[int], table: RawTable) -> bool:
    """Whether one of these cells stands in the same column of a different row."""
    start, own = row.filled[:3], row.at(places)
    return any(
        mine == theirs != _SELF_NAMED
        for other in table.head
        if other.at(start) != row.at(start)
        for mine, theirs in zip(own, other.at(places), strict=True)
    )


def used_columns(table: RawTable, shape: Shape, least: int) -> list[int]:
    """The columns that most rows of a table fill, of which there must be `least`."""
    counts = Counter(place for row in table.head for place in row.filled)
    usual = [place for place in sorted(counts) if 2 * counts[place] > len(table.head)]
    used = usual if len(usual) >= len(shape) else sorted(counts)
    if len(used) < least:
        first = table.head[0]
        raise MollifierError(
            f"{table.where(first.line)}: found only {listed(first.cells)}, but a {shape.row} "
            f"needs its {shape}, with tabs, commas or semicolons between them."
        )
    return used


def own_width(table: RawTable) -> int:
    """How many cells the header has, or else most rows."""
    if table.header:
        return len(table.header)
    widths = Counter(len(row.cells) for row in table.head)
    return min(widths, key=lambda each: (-widths[each], each), default=table.width)


def check_widths(table: RawTable, excused: pl.Expr | None = None) -> None:
    """Refuse a row with more cells than its table: some name in it may have been divided."""
    width = own_width(table)
    if width >= table.width:
        return
    longer = pl.any_horizontal(pl.nth(range(width, table.width)) != "")
    if not (row := table.first(longer if excused is None else longer & ~excused)):
        return
    if table.separator == "\t":
        advice = "Remove the stray tab, or give every row this many cells."
    else:
        advice = f"Put a name that holds {table.separator!r} in double quotes."
    if table.header and table.cells.select(longer.all()).item():
        raise MollifierError(
            f"{table.where()}: the header has {width} cells, but the rows have more, as line "
            f"{row.line} does: {listed(row.cells)}. Name every column. {advice}"
        )
    raise MollifierError(
        f"{table.where(row.line)}: this row has {len(row.cells)} cells, and the table {width} "
        f"columns: found {listed(row.cells)}. {advice}"
    )


def columns_for(table: RawTable, shape: Shape) -> tuple[RawTable, list[int]]:
    """A table's data, and the column of each role: by the usual names, or else in order."""
    if table.header is None:
        table = under(table, usual_header(table, shape))
    if table.header and shape.recognises(table.header):
        return table, shape.pick(table.header, table.where())
    if not len(table):
        raise MollifierError(f"{table.name} holds no {shape.row}s. Give it at least one.")
    if table.header and table.width >= len(shape):
        return table, list(range(len(shape)))
    return table, used_columns(table, shape, len(shape))[: len(shape)]
