"""Cells that break a dependency: the other rows with their postcode all have another town.

The rows that share a value of one column are a group. In another column, a group either has one
true value, so that any other is a slip, or is a mixture by nature. The share of groups with one
value, the rate of slips and the variety of mixtures are those under which the column is likeliest.
So a column must earn trust: where most groups are mixed, or exceptions are common, a rare value is
no sign.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.features import ROW, VALUE
from mollifier.datalog._cells.slips import spelling
from mollifier.datalog._cells.slips.sheet import Finding, Sheet
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._probability.slips import FLAGGED
from mollifier.datalog._trees import Rows

_MOST_KEYS = 4  # Columns by which one column is grouped: those that tell it best.
_MOST_TRIED = 40
_RATES = np.array([1e-4, 5e-4, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35])
_VARIETIES = np.array([0.3, 1, 3, 10, 100])  # Concentrations of a Dirichlet prior on mixtures.
_SHARES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995])  # Of groups with one true value.
_FITTED_GROUPS = 2000
_STRICT = 0.9  # With this share of such groups, a dependency is a rule of the table.
_NATURAL_RATE = 0.07  # Exceptions at this rate are as likely natural as slips. Twice it, in a rule.
_NEAR_SPELLING = 30  # How much likelier an exception is a slip if it is spelt almost alike.
_MOST_SPELT = 20_000
_MERELY_RARE = 0.45
_FEWEST_ALIKE = 4
_SETTLED = 0.8
_UNSEEN = 1e-9


class Tally(NamedTuple):
    """How often each value occurs in each group. Pairs are sorted by group."""

    rows: Rows  # Those that have both cells.
    pair_of_row: np.ndarray
    groups: np.ndarray  # Numbered without gaps.
    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, codes: np.ndarray) -> "Tally":
        rows = np.flatnonzero(~np.isnan(keys + codes))
        width = int(codes[rows].max(initial=0)) + 1
        both = (keys[rows] * width + codes[rows]).astype(np.int64)
        pairs, places, counts = np.unique(both, return_inverse=True, return_counts=True)
        groups = np.cumsum(np.diff(pairs // width, prepend=-1) > 0) - 1
        return cls(rows, places, groups, pairs % width, counts)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.groups, self.counts)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """For each group, its pair with the highest score."""
        order = np.lexsort((-scores, self.groups))
        return order[np.diff(self.groups[order], prepend=-1) > 0]

    def agreement(self) -> tuple[float, float]:
        """The chance that a cell equals another of its group, and another of its whole column."""
        others = self.sizes[self.groups] - 1
        weights = self.counts * (others > 0)
        if not weights.sum():
            return 0.0, 1.0
        shares = np.bincount(self.values, self.counts) / self.counts.sum()
        alike = (self.counts - 1) / np.maximum(others, 1)
        return np.average(alike, weights=weights), np.average(shares[self.values], weights=weights)


class _Testimony(NamedTuple):
    """What the groups of one `key` say of each row's cell."""

    key: str
    wrong: np.ndarray
    vouched: np.ndarray  # The chance that the rest of its group demand this very value.
    usual: np.ndarray  # The commonest value in its group.


def trust_in(rate: float, natural: float = _NATURAL_RATE) -> float:
    """The chance that exceptions at this rate are slips, and not the nature of their column."""
    return 1 / (1 + (rate / natural) ** 4)


def judge(sheet: Sheet, cleaned: Mapping[str, np.ndarray]) -> list[str]:
    """Returns the columns that dependencies settle: those where they vouch for nearly every cell.

    `cleaned` has the codes of each column that can group rows, with misspellings mended.
    """
    heard = {name: _testimonies(sheet, name, cleaned) for name in sheet.choices}
    heard = {name: own for name, own in heard.items() if own}
    wrong = {name: _combined(own) for name, own in heard.items()}
    for name, chances in wrong.items():
        _spare_explained(sheet, name, chances, cleaned)
    _blame_fewest(heard, wrong)
    for name, own in heard.items():
        rows = np.flatnonzero(wrong[name])
        sheet.record(name, rows, wrong[name][rows], partial(_finding, sheet, name, own, cleaned))
    vouched = {name: np.max([each.vouched for each in own], axis=0) for name, own in heard.items()}
    return [n for n, own in vouched.items() if own[~np.isnan(cleaned[n])].mean() > _SETTLED]


def _testimonies(sheet: Sheet, name: str, cleaned: Mapping[str, np.ndarray]) -> list[_Testimony]:
    codes, scores = cleaned[name], {}
    place = list(cleaned).index(name)
    for number, key in enumerate(cleaned):
        if 0 < abs(number - place) <= _MOST_TRIED:
            tally = Tally.of(cleaned[key][sheet.sample], codes[sheet.sample])
            alike, by_chance = tally.agreement()
            if alike > 0.5 and 1 - alike < 0.8 * (1 - by_chance):
                grouped = tally.sizes[tally.sizes > 1].sum() / len(tally.rows)
                scores[key] = (alike - by_chance) * grouped**0.25
    keys = sorted(scores, key=lambda key: -scores[key])[:_MOST_KEYS]
    return [_testimony(sheet, name, key, Tally.of(cleaned[key], codes)) for key in keys]


def _testimony(sheet: Sheet, name: str, key: str, tally: Tally) -> _Testimony:
    totals = np.bincount(tally.values, tally.counts)
    shares = (totals / totals.sum())[tally.values]
    drawn = 0.9 * shares + 0.1 / np.count_nonzero(totals)  # What a slip writes.
    mended = len(sheet.corrected(name))
    rate, variety, share = _fitted(tally, shares, drawn, mended)
    as_one, scores = _as_one_value(tally, shares, drawn, rate)
    is_one = expit(logit(share) + as_one - _as_mixture(tally, shares, variety))[tally.groups]
    best = tally.best(scores)[tally.groups]
    is_true = np.exp(scores - scores[best])
    is_true /= np.bincount(tally.groups, is_true)[tally.groups]
    sizes, counts = tally.sizes[tally.groups], tally.counts
    in_mixture = (counts - 1 + variety * shares) / (sizes - 1 + variety)
    wrong = is_one * (1 - is_true) + (1 - is_one) * np.minimum(rate * drawn / in_mixture, 1) / 4
    natural = max(_NATURAL_RATE * (1 + (share >= _STRICT)), 3 * mended / len(tally.rows))
    trust = trust_in(rate, natural)
    wrong *= trust * (best != np.arange(len(best)))
    # A value that is no group's usual one was not drawn from elsewhere, so it may just be rare.
    at_home = np.bincount(tally.values, counts * (best == np.arange(len(best))) * (counts > 1))
    is_homeless = (at_home < totals / 4)[tally.values]
    wrong[is_homeless & ((totals[tally.values] > 2) | (share < _STRICT))] *= _MERELY_RARE
    if sheet.columns[name].type != "link":
        _add_spelling(sheet, name, tally, best, is_homeless, wrong)
    vouched = trust * is_one * is_true * (1 - 0.1 ** (counts - 1))
    found = np.zeros((2, len(sheet)), np.float32)
    found[:, tally.rows] = np.array([np.minimum(wrong, 0.999), vouched])[:, tally.pair_of_row]
    usual = np.zeros(len(sheet), np.int32)
    usual[tally.rows] = tally.values[best][tally.pair_of_row]
    return _Testimony(key, found[0], found[1], usual)


def _add_spelling(
    sheet: Sheet,
    name: str,
    tally: Tally,
    best: np.ndarray,
    is_homeless: np.ndarray,
    wrong: np.ndarray,
) -> None:
    """More doubt for an exception that no group has as its usual value, if it looks mistyped."""
    counts, values = tally.counts, sheet.features[name].categories
    is_exception = (counts[best] > 2 * counts) & (counts[best] > 0.6 * tally.sizes[tally.groups])
    pairs = np.flatnonzero(is_exception & is_homeless)[:_MOST_SPELT]
    texts = (
        [sheet.text(name, values[each]) for each in tally.values[own]]
        for own in (pairs, best[pairs])
    )
    near = pairs[np.array(list(map(spelling.is_mistyped, *texts)), bool)]
    wrong[near] = expit(logit(wrong[near]) + np.log(_NEAR_SPELLING))
    if len(near) > 2 and len(near) > 0.7 * np.count_nonzero(is_exception):  # It is a habit, then.
        wrong[near] = np.maximum(wrong[near], 0.9)


def _spare_explained(
    sheet: Sheet, name: str, wrong: np.ndarray, cleaned: Mapping[str, np.ndarray]
) -> None:
    """Exceptions are no slips if they are most of the rows with some value of another column."""
    rows = np.flatnonzero(wrong > FLAGGED)
    for other in (other for other in sheet.choices if other != name and len(rows) >= _FEWEST_ALIKE):
        codes = np.nan_to_num(cleaned[other], nan=-1).astype(int) + 1
        flagged = np.bincount(codes[rows])[codes[rows]]
        is_most = 2 * flagged > np.bincount(codes)[codes[rows]]
        wrong[rows[is_most & (flagged >= _FEWEST_ALIKE) & (codes[rows] > 0)]] = FLAGGED / 5


def _fitted(
    tally: Tally, shares: np.ndarray, drawn: np.ndarray, mended: int
) -> tuple[float, float, float]:
    """The likeliest rate of slips, variety of mixtures, and share of groups with one value."""
    few = tally.groups < _FITTED_GROUPS
    least = mended / len(tally.rows)
    tally = tally._replace(groups=tally.groups[few], counts=tally.counts[few])
    shares, drawn = shares[few], drawn[few]
    as_one = np.array([_as_one_value(tally, shares, drawn, rate)[0] for rate in _RATES])
    mixed = np.array([_as_mixture(tally, shares, variety) for variety in _VARIETIES])
    fits = np.logaddexp(
        as_one[:, None, None] + np.log(_SHARES)[:, None],
        mixed[None, :, None] + np.log1p(-_SHARES)[:, None],
    ).sum(axis=3)
    rate, variety, share = np.unravel_index(fits.argmax(), fits.shape)
    return max(_RATES[rate], min(least, _RATES[-1])), _VARIETIES[variety], _SHARES[share]


def _as_one_value(
    tally: Tally, shares: np.ndarray, drawn: np.ndarray, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's log likelihood if it has one true value, and each pair's score as that."""
    scores = np.log(shares) + tally.counts * np.log1p((1 - rate) / (rate * drawn))
    starts = np.flatnonzero(np.diff(tally.groups, prepend=-1))
    all_slips = np.bincount(tally.groups, tally.counts * np.log(rate * drawn))
    return all_slips + np.logaddexp.reduceat(scores, starts), scores


def _as_mixture(tally: Tally, shares: np.ndarray, variety: float) -> np.ndarray:
    each = gammaln(tally.counts + variety * shares) - gammaln(variety * shares)
    return np.bincount(tally.groups, each) + gammaln(variety) - gammaln(tally.sizes + variety)


def _combined(heard: list[_Testimony], is_heard: np.ndarray | float = 1.0) -> np.ndarray:
    """A cell that most keys vouch for is right, and the key that objects is the odd one."""
    wrong = np.array([each.wrong for each in heard]) * is_heard
    vouched = (np.array([each.vouched for each in heard]) * is_heard).sum(axis=0)
    against = wrong.sum(axis=0)
    return wrong.max(axis=0) * against**2 / (against**2 + vouched**2 + _UNSEEN)


def _blame_fewest(heard: Mapping[str, list[_Testimony]], wrong: dict[str, np.ndarray]) -> None:
    """Of cells that doubt each other, the one in most conflicts stays, and testifies no more."""
    if not wrong:
        return
    rows = np.flatnonzero(sum(each > FLAGGED for each in wrong.values()) > 1)
    # In a tie, the cell whose column is dictated most fully is the one at fault.
    conflicts = {
        name: own[rows] + max(each.vouched.mean() for each in heard[name]) / 2
        for name, own in wrong.items()
    }
    for own in heard.values():
        for each in (each for each in own if each.key in conflicts):
            conflicts[each.key] += each.wrong[rows] * (wrong[each.key][rows] > FLAGGED)
    names = list(wrong)
    ranks = np.argsort(
        np.argsort([-conflicts[name] for name in names], axis=0, kind="stable"), axis=0
    )
    for rank in range(1, min(len(names), 8)):
        for name, own in zip(names, ranks, strict=True):
            if not len(places := np.flatnonzero(own == rank)):
                continue
            some = rows[places]
            is_heard = np.ones((len(heard[name]), len(some)))
            for kept, each in zip(is_heard, heard[name], strict=True):
                if each.key in wrong:
                    is_earlier = ranks[names.index(each.key), places] < rank
                    kept[is_earlier & (wrong[each.key][some] > FLAGGED)] = 0
            few = [
                each._replace(wrong=each.wrong[some], vouched=each.vouched[some])
                for each in heard[name]
            ]
            wrong[name][some] = np.maximum(_combined(few, is_heard), wrong[name][some] / 10)


def _finding(
    sheet: Sheet, name: str, heard: list[_Testimony], cleaned: Mapping[str, np.ndarray], row: int
) -> Finding:
    best = max(
        heard, key=lambda each: (round(float(each.wrong[row]), 2), each.key in sheet.choices)
    )
    return outvoted(sheet, name, best.key, cleaned, row, int(best.usual[row]), 0.97)


def outvoted(
    sheet: Sheet,
    name: str,
    key: str,
    cleaned: Mapping[str, np.ndarray],
    row: int,
    usual: int,
    chance: float,
) -> Finding:
    """For a cell that differs from the `usual` value of the rows that share its `key`."""
    peers = sheet.rows_with(key, cleaned[key], row)
    peers = peers[(peers != row) & ~np.isnan(cleaned[name][peers])]
    agreeing, feature = peers[cleaned[name][peers] == usual], sheet.features[name]
    value, count = feature.categories[usual], len(agreeing)
    share = f"{count:,} of the {len(peers):,} other rows"
    if count == len(peers):
        share = f"all {count:,} other rows" if count > 1 else "the other row"
    peer = int(agreeing[np.argmax(feature.values[agreeing] == usual)])
    reason = (
        f"{sheet.called(name)} is {sheet.shown(name, row)}, but {share} with {sheet.called(key)} "
        f"{sheet.shown(key, peer)} {'have' if count > 1 else 'has'} "
        f"{sheet.value_shown(name, value)}"
    )
    other = Variable("P")
    body = [Atom(key, (ROW, VALUE)), Atom(key, (other, VALUE)), Atom(name, (other, wording.ANSWER))]
    grounds = [sheet.fact(key, row), sheet.fact(key, peer), sheet.fact(name, peer)]
    return Finding(
        reason, value, chance, grounds, rule=wording.rule_for(feature, wording.ANSWER, body)
    )
