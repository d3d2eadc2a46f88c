"""Numbers that repeat or add up those of another table: a line's price, or an invoice's total.

Only identities that nearly all rows keep exactly are used. They are checked after each table's own
numbers, so a cell that is blamed already is not held against the rows that it is linked to.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from mollifier.datalog._cells.slips.linking import Linking
from mollifier.datalog._cells.slips.sheet import Finding, Sheet
from mollifier.datalog._trees import Rows

_KEPT = 0.97  # The share of rows that must keep an identity.
_FEWEST = 20
_MOST_COLUMNS = 8
_TRIED = 2000  # Rows that show whether an identity is worth checking in full.


def judge(links: Iterable[Linking]) -> None:
    links = [each for each in links if each.source is not each.target and len(each.rows) >= _FEWEST]
    for link in links:
        for name, other in itertools.product(_numbers(link.source), _numbers(link.target)):
            _judge_copies(link, name, other)
    for link in links:
        _judge_sums(link)


def _numbers(sheet: Sheet) -> list[str]:
    return sheet.of_type("number")[:_MOST_COLUMNS]


def _judge_sums(link: Linking) -> None:
    own, theirs = _numbers(link.source), _numbers(link.target)
    for parts in [*zip(own), *itertools.combinations(own, 2)]:
        amounts = np.prod([link.source.trusted[name][link.rows] for name in parts], axis=0)
        sums = np.bincount(link.ends, amounts, len(link.target))
        sums[np.bincount(link.ends, minlength=len(sums)) == 0] = np.nan
        for name in theirs:
            if len(rows := _breaches(link.target.trusted[name], sums)):
                explain = partial(_wrong_sum, link, name, parts, sums)
                link.target.record(name, rows, np.full(len(rows), 0.8), explain)


def _breaches(values: np.ndarray, wanted: np.ndarray) -> Rows:
    """Where two arrays differ by more than rounding, if they vary and are nearly always equal."""
    known = np.flatnonzero(~np.isnan(values + wanted))
    is_equal = np.isclose(values[known], wanted[known], rtol=1e-3, atol=0)
    if len(known) < _FEWEST or is_equal.mean() < _KEPT:
        return known[:0]
    is_usual = values[known] == np.median(values[known[:_TRIED]])
    is_telling = np.count_nonzero(is_equal & ~is_usual) > max(_FEWEST / 2, 3 * (~is_equal).sum())
    return known[~is_equal & is_telling]


def _judge_copies(link: Linking, name: str, other: str) -> None:
    """The row that is pointed to is at fault if several point to it and none agrees with it."""
    copies, originals = link.source.trusted[name][link.rows], link.target.trusted[other][link.ends]
    if not len(places := _breaches(copies, originals)):
        return
    ends = link.ends[places]
    heard = np.bincount(link.ends, ~np.isnan(copies))[ends]
    is_outvoted = (np.bincount(ends)[ends] == heard) & (heard > 1)
    rows, wrong = link.rows[places[~is_outvoted]], np.where(heard[~is_outvoted] > 1, 0.9, 0.6)
    link.source.record(name, rows, wrong, partial(_wrong_copy, link, name, other))
    rows = np.unique(ends[is_outvoted])
    link.target.record(
        other, rows, np.full(len(rows), 0.9), partial(_wrong_original, link, name, other)
    )


def _wrong_copy(link: Linking, name: str, other: str, row: int) -> Finding:
    source, target, end = link.source, link.target, int(link.ends[link.rows == row][0])
    reason = (
        f"{source.called(name)} is {source.shown(name, row)}, but the {target.called(other)} of "
        f"{link.end_text(1, end)} is {target.shown(other, end)}, and the two nearly always agree"
    )
    grounds = [target.fact(other, end)]
    return Finding(reason, target.columns[other].values[end], 0.95, grounds, grounds)


def _wrong_original(link: Linking, name: str, other: str, end: int) -> Finding:
    source, target, rows = link.source, link.target, link.rows[link.ends == end]
    rows = rows[~np.isnan(source.trusted[name][rows])]
    row = int(rows[np.argsort(source.trusted[name][rows])[len(rows) // 2]])
    reason = (
        f"{target.called(other)} is {target.shown(other, end)}, but none of its {len(rows):,} rows "
        f"of {source.table.name} has that {source.called(name)}, and the two nearly always agree"
    )
    grounds = [source.fact(name, row)]
    return Finding(reason, source.columns[name].values[row], 0.9, grounds, grounds)


def _wrong_sum(
    link: Linking, name: str, parts: Sequence[str], sums: np.ndarray, end: int
) -> Finding:
    source, target, rows = link.source, link.target, link.rows[link.ends == end].tolist()
    total = target.rounded(name, sums[end])
    reason = (
        f"{target.called(name)} is {target.shown(name, end)}, but "
        f"{' times '.join(map(source.called, parts))} adds up to {target.text(name, total)} in its "
        f"rows of {source.table.name}"
    )
    return Finding(reason, total, 0.95, [source.fact(n, row) for row in rows[:3] for n in parts])
