"""Cells that do not belong in their column at all: unreadable, pointing nowhere, or swapped."""

import itertools
import re
from functools import partial

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA

from mollifier.datalog._cells.gathering import is_quantity
from mollifier.datalog._cells.slips.sheet import Finding, Sheet
from mollifier.datalog._probability.slips import USUAL_RATE, fitted_rates, sure_count

_RARE = (
    0.03  # A cell may have strayed from another column if under this share of its own are alike.
)
_MOST_APART = 8  # Columns that stand further apart are not swapped.
_UNSEEN = 0.05  # How many cells of a column a text counts for that is in none, at the least.
_MOST_KEYS = 50_000  # Among which a key that points nowhere is looked for.
_LOOKALIKES = str.maketrans("OoIl", "0011")


def judge_swaps(sheet: Sheet) -> None:
    """Two cells of a row, each rare in its own column and usual in the other."""
    cells = {name: each.cells for name, each in sheet.columns.items() if each.type != "link"}
    odd = {name: _odd(sheet, name) for name in cells}
    for (near, first), (far, second) in itertools.combinations(enumerate(cells), 2):
        if far - near > _MOST_APART or all(is_quantity(sheet.columns[n]) for n in (first, second)):
            continue
        if not len(rows := np.flatnonzero(odd[first] & odd[second])):
            continue
        ratios = np.ones(len(rows))
        for name, other in ((first, second), (second, first)):
            own, theirs = (
                sheet.occurrences(name, cells[each].gather(rows)) for each in (name, other)
            )
            unseen = _UNSEEN + _lone_share(sheet, name)
            ratios *= (theirs + unseen) / (own - 1 + unseen)
        ratios[(cells[first].gather(rows) == cells[second].gather(rows)).to_numpy()] = 0
        prior = rate = USUAL_RATE / len(cells)
        for _ in range(5):
            chances = rate * ratios / (1 + rate * ratios)
            rate = float(fitted_rates(sure_count(chances), len(sheet), prior))
        for name, other in ((first, second), (second, first)):
            sheet.record(name, rows, chances, partial(_swapped, sheet, name, other))


def judge_unreadable(sheet: Sheet, name: str, target: Sheet | None) -> None:
    """Cells with no value. Where many look alike, they are the owner's way of saying something."""
    column = sheet.columns[name]
    rows = (column.cells.is_not_null() & column.values.is_null()).arg_true()
    if not len(rows):
        return
    texts, share = column.cells.gather(rows), len(rows) / column.cells.count()
    if column.type == "link":
        # A key such as 0 or -1 that many rows have stands for "none".
        alike = sheet.occurrences(name, texts)
        wrong = np.where(alike > max(3, 0.01 * len(sheet)), 0.3, 0.97 if share < 0.2 else 0.4)
    else:
        # A word that recurs, as in "unknown", "before 1461" or "<0.5", is no slip of the fingers.
        words = texts.str.to_lowercase().str.extract(
            r"^\D*$|^\s*(\pL{2,}|[<>~≤≥?-])|(\pL{3,})\W*$", 0
        )
        shapes = words.fill_null(texts.str.replace_all(r"\d+", "0"))
        alike = shapes.to_frame().select(pl.len().over(pl.first())).to_series().to_numpy()
        is_habit = alike > np.where(words.is_null(), max(5, 0.02 * len(sheet)), 2)
        is_mended = np.array([_read_again(sheet, name, text) is not None for text in texts])
        is_garbled = texts.str.contains(r"\d\pL|\pL\d").to_numpy()
        wrong = np.select([is_mended, is_habit, is_garbled], [0.98, 0.1, 0.9], 0.7)
    sheet.record(name, rows.to_numpy(), wrong, partial(_unreadable, sheet, name, target))


def _odd(sheet: Sheet, name: str) -> np.ndarray:
    column = sheet.columns[name]
    if is_quantity(column):
        return (column.cells.is_not_null() & column.values.is_null()).to_numpy()
    if name not in sheet.features:
        return column.cells.is_not_null().to_numpy() & (len(sheet) == len(sheet.sample))
    codes = np.nan_to_num(sheet.features[name].values, nan=-1).astype(int) + 1
    return (codes > 0) & (np.bincount(codes)[codes] <= max(2, _RARE * len(sheet)))


def _lone_share(sheet: Sheet, name: str) -> float:
    """Of a column's values, those in one cell only. With many, a new one is no surprise."""
    cells = sheet.columns[name].cells.gather(sheet.sample).drop_nulls()
    return (
        0.0 if is_quantity(sheet.columns[name]) else int(cells.is_unique().sum()) / cells.n_unique()
    )


def _swapped(sheet: Sheet, name: str, other: str, row: int) -> Finding:
    first, second = (f"{sheet.called(each)} {sheet.shown(each, row)}" for each in (name, other))
    reason = f"{first} and {second} look swapped: each is usual in the other's column"
    text = sheet.written(other, row)
    repair = sheet.value_of(name, text)
    if repair is None and not is_quantity(sheet.columns[name]):
        repair = text
    return Finding(reason, repair, 0.99, [sheet.fact(other, row)])


def _unreadable(sheet: Sheet, name: str, target: Sheet | None, row: int) -> Finding:
    column, text = sheet.columns[name], sheet.written(name, row)
    said = f"{sheet.called(name)} {sheet.shown(name, row)}"
    if column.type != "link":
        found = _read_again(sheet, name, text)
        return Finding(
            f"{said} cannot be read as a {column.type}", found, 0.9 * (found is not None)
        )
    reason = f"{said} points to no row of {column.target}"
    if (
        target is None
        or len(column.target_columns) != 1
        or not target.table.has(*column.target_columns)
    ):
        return Finding(reason)
    keys = target.table.column(*column.target_columns).cells.head(_MOST_KEYS).fill_null("")
    near = process.extract(text, keys.to_list(), scorer=OSA.distance, score_cutoff=1, limit=2)
    if len(near) != 1 or len(text) < 3:
        return Finding(reason)
    key, _, place = near[0]
    return Finding(f"{reason}, and is spelt almost like '{key}'", target.table.rows[place], 0.7)


def _read_again(sheet: Sheet, name: str, text: str) -> float | None:
    """A number in which a letter was typed for the digit that it looks like."""
    mended = text.translate(_LOOKALIKES)
    if mended == text or not re.search(r"\d", text):
        return None
    found = sheet.value_of(name, mended)
    return found if isinstance(found, float) else None
