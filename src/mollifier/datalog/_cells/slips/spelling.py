"""Typing errors: rare values that are near in spelling to common ones.

A common value breeds misspellings in proportion to its cells, while a value that is rare by nature
is no nearer to a common one than to any other. How often values of like frequency are neighbours
shows how crowded a column is by nature, so `C85` beside `C86` proves nothing.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from mollifier.datalog._cells.slips.sheet import Finding, Sheet
from mollifier.datalog._probability.slips import FLAGGED, USUAL_RATE, fitted_rates, sure_count

_MOST_PAIRS = 30_000_000  # That are compared. With more, only the commonest values can be meant.
_PAIRS_AT_ONCE = 2_000_000
_MOST_NEIGHBOURS = 10  # For each value on average. A column with more is a crowd of codes.
_LONGEST = 300  # Characters of a value that are compared.
_COMMONER = 3  # A misspelling is at least this many times rarer than what it stands for.
_SUREST = 0.995  # Spelling alone cannot rule out that two values differ on purpose.
_CLEARED = 0.1  # A value that recurs, with lower odds of being a misspelling, is taken for none.
_TYPING_RATE = 3 * USUAL_RATE
# The kinds of neighbour, and how many of each kind a value has by nature, until a column says more.
_FORM, _SLIP_IN_LONG, _SLIP, _SLIP_IN_SHORT = range(4)
_CROWDING = np.array([0.001, 0.005, 0.04, 0.5])
_WORD, _DIGITS = re.compile(r"[^\W_]+"), re.compile(r"\d+")


class Misspellings(NamedTuple):
    """For each value, the chance that it is a typing error, and the value that is then meant."""

    chances: np.ndarray
    meant: np.ndarray


def judge(sheet: Sheet, name: str) -> np.ndarray:
    """Returns the column's codes with its misspellings mended, for other checks to read."""
    codes, values = sheet.trusted[name], sheet.features[name].categories
    rows = np.flatnonzero(~np.isnan(codes))
    own = codes[rows].astype(int)
    counts = np.bincount(own, minlength=len(values))
    mended = sum(is_mistyped(old, new or "") for old, new in sheet.corrected(name))
    found = misspellings([sheet.text(name, each) for each in values], counts, mended)
    found.chances[own[sheet.is_reviewed(name)[rows]]] = 0
    sheet.record(name, rows, found.chances[own], partial(_finding, sheet, name, found, counts))
    cleaned = codes.copy()
    cleaned[rows] = np.where(found.chances[own] > FLAGGED, found.meant[own], own)
    return cleaned


def is_mistyped(written: str, meant: str) -> bool:
    """Whether a slip of the fingers could turn one into the other, and no other number would."""
    return _DIGITS.sub("", written) != _DIGITS.sub("", meant) and is_near(written, meant, 2)


def is_near(written: str, meant: str, part: int) -> bool:
    """Whether no more than one character in each `part` differs."""
    reach = max(1, min(len(written), len(meant)) // part)
    return OSA.distance(written[:_LONGEST], meant[:_LONGEST], score_cutoff=reach) <= reach


def misspellings(texts: Sequence[str], counts: np.ndarray, mended: int = 0) -> Misspellings:
    """`mended` counts the typing errors that a review has taken out already."""
    found = Misspellings(np.zeros(len(texts)), np.arange(len(texts)))
    rare, common, kinds, distances = _neighbours(texts, counts)
    is_slip = (
        counts[common]
        >= np.where((kinds == _FORM) & (counts[rare] < 3), 1, _COMMONER) * counts[rare]
    )
    is_slip &= counts[common] > counts[rare]
    if not is_slip.any():
        return found
    pairs, octaves = (rare, common, kinds), np.log2(np.maximum(counts, 1)).astype(int)
    rare, common, kinds, distances = (each[is_slip] for each in (*pairs, distances))
    is_own, rate = np.ones(len(texts), bool), _TYPING_RATE
    is_own[rare] = False
    for _ in range(8):
        # How many cells a value has: by nature as the others do, and as a misspelling seldom many.
        usual = np.bincount(octaves[is_own], minlength=octaves.max() + 1) + 0.3
        by_nature = (usual / usual.sum() / 2.0 ** np.arange(len(usual)))[octaves[rare]]
        expected = rate * counts[common]
        as_slip = np.minimum(expected, 3) * (1 + (counts[rare] - 1) / (1 + expected / 8)) ** -3.5
        crowding = _crowding(*pairs, is_own, counts)[kinds]
        odds = as_slip / (crowding * by_nature) * 0.3 ** (distances - 1)
        totals = np.bincount(rare, odds, len(texts))
        slips = sure_count(totals / (1 + totals)) + mended
        rate = float(fitted_rates(slips, counts.sum(), _TYPING_RATE))
        is_own |= (totals < _CLEARED) & (counts > 1)
    order = np.argsort(odds * counts[common] ** 0.1 * 0.05**distances, kind="stable")
    found.meant[rare[order]] = common[order]
    for _ in range(2):  # What is meant may be a misspelling itself.
        found.meant[:] = np.where(totals[found.meant] > 1, found.meant[found.meant], found.meant)
    return found._replace(chances=_SUREST * totals / (1 + totals))


def _crowding(
    rare: np.ndarray, common: np.ndarray, kinds: np.ndarray, is_own: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """How many neighbours of each kind a value has, among those that are no misspellings."""
    among_own = np.bincount(kinds[is_own[rare] & is_own[common]], minlength=len(_CROWDING))
    return (among_own + 10 * _CROWDING) / (np.count_nonzero(is_own & (counts > 1)) + 10)


def _neighbours(texts: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """Pairs of near values: the rarer, the commoner, the kind of nearness, and the distance."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    common = order[: min(np.count_nonzero(counts > 1), _MOST_PAIRS // max(1, len(order)))]
    if not len(common):
        return np.empty((4, 0), int)
    plain = [_plain(texts[each][:_LONGEST]) for each in order.tolist()]
    words = Counter(word for text in plain for word in set(text.split()))
    reach = np.array([max(1, len(text) // 4) for text in plain], np.int16)
    found, step = [], max(1, _PAIRS_AT_ONCE // len(common))
    for first in range(0, len(order), step):
        some = slice(first, first + step)
        distances = process.cdist(
            plain[some], plain[: len(common)], scorer=OSA.distance, dtype=np.int16
        )
        is_close = distances <= np.minimum(reach[some, None], reach[: len(common)])
        for near, far in np.argwhere(is_close)[: _MOST_NEIGHBOURS * len(distances)].tolist():
            if far < (near := near + first) and (pair := _kind(plain[near], plain[far], words)):
                if texts[order[near]].isascii() != texts[order[far]].isascii():  # As Éric and Eric.
                    pair = max(pair, (_SLIP, 1))
                found.append((order[near], order[far], *pair))
    return np.array(found, int).reshape(-1, 4).T


def _plain(text: str) -> str:
    """Without case, accents, and the marks between words. Signs, as in `A+` or `<5`, stay."""
    letters = (
        c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)
    )
    return " ".join(re.sub(r"(?<=\w)[-_/](?=\w)|[,;:'’\"]|\.(?!\d)", " ", "".join(letters)).split())


def _kind(rare: str, common: str, words: Counter[str]) -> tuple[int, int] | None:
    """None if they differ as names do on purpose: by a number or a whole word."""
    length = min(len(rare), len(common))
    distance = OSA.distance(rare, common)
    if not distance:
        return (_FORM if length > 2 else _SLIP, 1) if length else None
    if length < 2 or _DIGITS.sub("", rare) == _DIGITS.sub("", common):
        return None
    if rare.replace(" ", "") == common.replace(" ", ""):
        return _FORM, 1
    own, theirs = set(rare.split()), set(common.split())
    new, lost = own - theirs, theirs - own
    if not new or not all(map(_WORD.search, new)):
        return None
    if not lost:  # A word more, unless the one that was mistyped stands twice.
        return (_SLIP, distance) if rare.count(" ") == common.count(" ") else None
    if len(own) > 1 and len(new) == len(lost) and all(words[word] > 2 for word in new):
        return None
    changed = max(map(len, lost | new))
    if changed <= 3 or (_DIGITS.search("".join(lost)) and _DIGITS.search("".join(new))):
        return _SLIP_IN_SHORT, distance
    is_ending = any(one[:-2] and one[:-1] in (other, other[:-1]) for one in new for other in lost)
    return _SLIP_IN_LONG if length >= 8 * distance and not is_ending else _SLIP, distance


def _finding(sheet: Sheet, name: str, found: Misspellings, counts: np.ndarray, row: int) -> Finding:
    feature = sheet.features[name]
    own = int(feature.values[row])
    meant = int(found.meant[own])
    value, count = feature.categories[meant], int(counts[own])
    rarity = "is in no other row" if count == 1 else f"is in only {count:,} rows"
    example = int(np.argmax(feature.values == meant))
    return Finding(
        f"{sheet.called(name)} {sheet.shown(name, row)} {rarity}, and is spelt almost like "
        f"{sheet.value_shown(name, value)}, which is in {counts[meant]:,}",
        value,
        0.98,
        [sheet.fact(name, example)],
    )
