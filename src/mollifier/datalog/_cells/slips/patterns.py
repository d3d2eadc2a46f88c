"""Texts that are numbers set in a pattern, such as `33 patients` or `ORD-10442`.

Each value may be rare by nature, and yet nearly all share a few patterns. A cell whose pattern is a
rare near miss of a common one is a typing error.
"""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from mollifier.datalog._cells.slips.sheet import Finding, Sheet
from mollifier.datalog._cells.slips.spelling import is_near

_NUMBER, _SLOT = r"\d+", "\x00"
_COMMON = 0.03  # A pattern is common if it has this share of the cells.
_COVERED = 0.9  # Common patterns must hold this share.
_FEWEST = 40  # Cells of a pattern that others may be near misses of.
_SHORTEST = 4  # Shorter patterns, as in seats `C12` and `D12`, are near one another by nature.
_RARE = 0.01  # The most cells that a near miss has, over those of the pattern that is meant.
_MOST_TRIED = 5000
_WRONG = 0.85


def judge(sheet: Sheet, name: str) -> None:
    cells = sheet.columns[name].cells.rename("pattern")
    if not cells.count():
        return
    for some in (cells.gather(sheet.sample), cells):  # Most columns are ruled out by a sample.
        patterns = some.str.replace_all(_NUMBER, _SLOT)
        counts = patterns.drop_nulls().value_counts().sort("count", "pattern", descending=True)
        is_common = counts["count"] >= _COMMON * some.count()
        common = dict(counts.filter(is_common).iter_rows())
        usual = {
            pattern: count
            for pattern, count in common.items()
            if _SLOT in pattern and len(pattern) >= _SHORTEST and count >= _FEWEST
        }
        if not usual or sum(common.values()) < _COVERED * some.count():
            return
    meant: dict[str, str] = {}
    for pattern, count in counts.filter(~is_common).head(_MOST_TRIED).iter_rows():
        for other in usual:
            is_plural = other == pattern + "s"
            if (
                count <= max(1, _RARE * usual[other])
                and not is_plural
                and is_near(pattern, other, 3)
            ):
                meant.setdefault(pattern, other)
    rows = patterns.is_in(pl.Series(list(meant), dtype=pl.String).implode()).arg_true().to_numpy()
    sheet.record(
        name, rows, np.full(len(rows), _WRONG), partial(_finding, sheet, name, patterns, meant)
    )


def _finding(
    sheet: Sheet, name: str, patterns: pl.Series, meant: Mapping[str, str], row: int
) -> Finding:
    pattern, text = meant[patterns[row]], sheet.written(name, row)
    example = int(patterns.index_of(pattern) or 0)
    reason = (
        f"{sheet.called(name)} {sheet.shown(name, row)} is almost, but not quite, of the same "
        f"pattern as most others, such as {sheet.shown(name, example)}"
    )
    numbers, parts = re.findall(_NUMBER, text), pattern.split(_SLOT)
    # A text that is longer than its pattern may have a letter in the place of a digit.
    is_longer = len(patterns[row]) > len(pattern) and _touches(patterns[row]) > _touches(pattern)
    if is_longer or len(numbers) != len(parts) - 1:
        return Finding(reason)
    repair = "".join(part + number for part, number in zip(parts, [*numbers, ""], strict=True))
    return Finding(reason, sheet.value_of(name, repair) or repair, 0.9, [sheet.fact(name, example)])


def _touches(pattern: str) -> int:
    """How many letters stand next to a number."""
    return len(re.findall(rf"[^\W\d_](?={_SLOT})|(?<={_SLOT})[^\W\d_]", pattern))
