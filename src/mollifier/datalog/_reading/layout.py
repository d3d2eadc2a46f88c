"""Where a text table's header and data stand, judged from its first rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mollifier._runtime.progress import log
from mollifier.datalog._reading.columns import Shape, by_name, by_number, listed
from mollifier.errors import MollifierError

_TITLE_ROWS = 20  # How far down a header may stand.


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if cell]

    def at(self, places: Sequence[int]) -> list[str]:
        return [self.cells[place] if place < len(self.cells) else "" for place in places]


class Layout(NamedTuple):
    """The table starts on `line`, with its `header` if it has one, and is `width` cells wide."""

    line: int
    header: list[str] | None
    width: int
    picked: list[int]


def find_layout(sample: Sequence[Row], shape: Shape, words: Sequence[str], name: str) -> Layout:
    """The layout of a table that begins with `sample`. `words` are the columns the user chose."""
    if words:
        return _requested_layout(sample, shape, words, name)
    if header := _usual_header(sample, shape, name):
        return _under(header, shape.pick(header.cells, f"{name}:{header.line}"))
    _check_for_unusual_header(sample, shape, name)
    return _headless(sample, _evident_columns(sample, shape, name))


def _requested_layout(
    sample: Sequence[Row], shape: Shape, words: Sequence[str], name: str
) -> Layout:
    if not all(map(str.isdecimal, words)):
        for row in sample[:_TITLE_ROWS]:
            if picked := by_name(words, row.cells, f"{name}:{row.line}"):
                return _under(row, picked)
    widest = max(sample, key=lambda row: len(row.cells))
    picked = by_number(words, widest.cells, f"{name}:{widest.line}")
    if header := _usual_header(sample, shape, name):
        return _under(header, picked)
    if _partly_a_header(sample, shape):
        return _under(sample[0], picked)
    return _headless(sample, picked)


def _under(header: Row, picked: list[int]) -> Layout:
    return Layout(header.line, header.cells, len(header.cells), picked)


def _headless(sample: Sequence[Row], picked: list[int]) -> Layout:
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > max(picked))
    width = min(widths, key=lambda each: (-widths[each], each), default=max(picked) + 1)
    return Layout(sample[0].line, None, width, picked)


def _usual_header(sample: Sequence[Row], shape: Shape, name: str) -> Row | None:
    """A row with the usual names, under any title. `s, r, t` is a fact if others have `r` too."""
    for place, row in enumerate(sample[:_TITLE_ROWS]):
        if not shape.recognises(row.cells):
            continue
        if _recurs(row, shape.candidates(row.cells)[1][:1], sample):
            continue
        for above in sample[:place]:
            if len(above.filled) >= len(row.filled) and not above.cells[0].startswith("#"):
                raise MollifierError(
                    f"{name}:{row.line}: this row looks like a header, but line {above.line} "
                    f"above it looks like a {shape.row}. Put the header first, or remove it."
                )
        return row
    return None


def _check_for_unusual_header(sample: Sequence[Row], shape: Shape, name: str) -> None:
    if shape.optional:  # Every row of labels is unlike the others, and an extra one is harmless.
        return
    if _partly_a_header(sample, shape):
        raise MollifierError(
            f"{name}:{sample[0].line}: {listed(sample[0].cells)} looks like a header, but does "
            f"not name the {shape}. {shape.advice}"
        )


def _partly_a_header(sample: Sequence[Row], shape: Shape) -> bool:
    first = sample[0]
    usual = [first.cells[places[0]].lower() for places in shape.candidates(first.cells) if places]
    telling = sum(len(word) > 1 for word in usual) > 1 or {"relation", "predicate"} & set(usual)
    return bool(telling) and not _recurs(first, first.filled, sample)


def _recurs(row: Row, places: Sequence[int], sample: Sequence[Row]) -> bool:
    """Whether one of these cells stands in the same column of a different row."""
    return any(
        mine == theirs
        for other in sample
        if other.cells != row.cells
        for mine, theirs in zip(row.at(places), other.at(places), strict=True)
    )


def _evident_columns(sample: Sequence[Row], shape: Shape, name: str) -> list[int]:
    """The columns of a table with no header: its first, unless the others could be meant."""
    counts = Counter(place for row in sample for place in row.filled)
    usual = [place for place in sorted(counts) if 2 * counts[place] > len(sample)]
    used = usual if len(usual) >= len(shape) else sorted(counts)
    if len(used) < len(shape):
        raise MollifierError(
            f"{name}:{sample[0].line}: found only {listed(sample[0].cells)}, but a {shape.row} "
            f"needs a {shape}, with tabs, commas or semicolons between them."
        )
    picked, extra = used[: len(shape)], used[len(shape) :]
    if len(extra) > shape.spare:
        if not _reads_as_facts(sample, picked, extra):
            raise MollifierError(
                f"{name}:{sample[0].line}: found {len(used)} columns ({listed(sample[0].cells)}) "
                f"and no header that names the {shape}. {shape.advice}"
            )
        log.info("%s has no header: reading the first 3 of its %d columns", name, len(used))
    return picked


def _reads_as_facts(sample: Sequence[Row], picked: list[int], extra: list[int]) -> bool:
    """Whether few relations join many entities, and the rest are weights or remarks."""
    columns = zip(*(row.at(picked) for row in sample), strict=True)
    subjects, relations, objects = (set(column) for column in columns)
    if len(relations) > max(len(subjects), len(objects)) or relations & (subjects | objects):
        return False
    if subjects & objects:
        return True
    weights = all(_is_number(cell) for row in sample for cell in row.at(extra) if cell)
    return weights and not all(map(_is_number, subjects))


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
