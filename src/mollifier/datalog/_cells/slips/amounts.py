"""How likely a column's numbers are as they stand, and as slips of unit, of sign or of any sort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mollifier.datalog._cells.slips.formulas import Formula, Inputs, Search
from mollifier.datalog._probability import slips
from mollifier.datalog._probability.slips import TINY, USUAL_RATE, Scatter
from mollifier.datalog._trees import Rows

# What a slip multiplies the true number by. One more kind follows these: any other number.
FACTORS = np.array([-1, 10, 100, 1000, 1e6, 0.1, 0.01, 0.001])
OTHER = len(FACTORS)
_PRIORS = USUAL_RATE * np.array([1, 0.5, 0.5, 0.5, 0.05, 0.2, 0.2, 0.2, 0.4])

_MOST_CANDIDATES = 8  # Inputs among which a column's formulas are sought.
_MOST_FORMULAS = 24  # For one column. Rows that would need yet another are judged by it alone.
_MOST_HINTS = 2
_FITTED_ROWS = 5000
_ROUNDS = 4
_EXACT = 0.001  # A formula's usual error, over the column's range.
_FEW_ZEROS = 0.03
_WORTH_ASKING = 0.02  # From these odds of being wrong, a formula with other inputs is asked too.
_AS_CLOSE = 4.0  # If its errors are under this many times the first's,
_SECOND_OPINION = 0.1  # its likelihood is added with this weight.
_TIGHT = 6.0  # Half of all shuffled cells err by more spreads than this under a tight formula.
_STRAY_SIGN = 1e-5  # The chance that a number is rightly negative, where its column's are not.
_FEWEST_NEGATIVES = 2  # One that its row bears out may stem from the same slip as the others there.
_OFF_STEP = 0.003  # The chance that a number has more decimals than its column's others.
_WILD = 0.3  # The part of other numbers that are no draw from the column, but of any magnitude.
_PLACEHOLDER = 0.3  # The chance that another number is one such as 999, which stands for none.
_NINES = 10.0 ** np.arange(2, 10) - 1
_MAGNITUDES = 20.0  # The natural logarithm of the range over which those spread.


class Weighed(NamedTuple):
    """For each cell, its likelihood if it is right, and if it is each kind of slip."""

    right: np.ndarray
    slips: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return self.slips.sum(axis=1) + TINY


@dataclass(frozen=True, eq=False)
class _Check:
    formula: Formula
    scatter: Scatter
    rates: np.ndarray
    size: float  # Of a usual error, in the column's own units.
    bands: np.ndarray  # Where the formula's estimates are cut into bands.
    zeros: np.ndarray  # The share of cells in each band that are 0.


class Amounts:
    """One column of numbers. A 0 that recurs means "none": it is counted apart, and not fitted."""

    def __init__(
        self, name: str, search: Search, is_signed: bool, mended: Sequence[float], sure: np.ndarray
    ) -> None:
        """A review has found cells wrong by the factors in `mended`, and vouches for the `sure`."""
        values = search.target[~np.isnan(search.target)]
        zeros = np.count_nonzero(values == 0)
        self.name, self._is_signed, self._sure = name, is_signed, sure
        self._zeros = zeros / len(values) if zeros >= max(3, 0.002 * len(values)) else 0.0
        self._stored, self._step = search.target, search.step
        is_fitted = (search.target != 0) | (is_signed and not self._zeros)
        is_fitted &= (search.target > 0) | is_signed
        self._search = search._replace(target=np.where(is_fitted, search.target, np.nan))
        fitted = self._search.target[search.sample]
        self._quantiles = np.nanquantile(fitted, np.linspace(0.01, 0.99, 25))
        self._heaps = _heaps(fitted[~np.isnan(fitted)], self._step)
        kinds = [next(iter(np.flatnonzero(np.isclose(FACTORS, f))), OTHER) for f in mended]
        self._mended = np.bincount(np.array(kinds, int), minlength=OTHER + 1) / len(values)
        self._scales = [False] if is_signed else [False, True]
        self._candidates = self._closest([each for each in search.inputs if each != name])
        self._hints: list[Formula] = []
        self._checks: dict[frozenset[str], _Check] = {}

    def weigh(self, inputs: Inputs, rows: Rows, values: np.ndarray) -> Weighed:
        """As if the cells of these rows held `values`. An unknown one is as likely as can be."""
        right, wrong = np.ones(len(rows)), np.zeros((len(rows), OTHER + 1))
        asked = np.flatnonzero(~np.isnan(values))
        for check, places in self._applied(inputs, rows[asked], frozenset()):
            own = asked[places]
            right[own], wrong[own] = self._weighed(check, inputs, rows[own], values[own])
            # A number that other cells give about as closely is borne out, whatever these say.
            own = own[wrong[own].sum(axis=1) > _WORTH_ASKING * right[own]]
            reads = frozenset(check.formula.reads)
            for other, some in self._applied(inputs, rows[own], reads) if reads else ():
                if other.size < _AS_CLOSE * check.size:
                    estimates, spreads = other.formula(inputs, rows[own[some]])
                    errors = other.formula.scaled(values[own[some]]) - estimates
                    close = own[some][np.abs(errors) <= 2 * spreads]
                    second = self._weighed(other, inputs, rows[close], values[close])
                    right[close] += _SECOND_OPINION * second.right
        return Weighed(right, wrong)

    def _weighed(self, check: _Check, inputs: Inputs, rows: Rows, values: np.ndarray) -> Weighed:
        ranges = self._ranges(check.formula, inputs, rows, values)
        right, wrong = _likelihoods(check.scatter, ranges, self._looks(values))
        wrong *= check.rates
        if self._zeros:
            zeros = check.zeros[check.bands.searchsorted(check.formula.line(inputs, rows))]
            right = np.where(values == 0, zeros, right * (1 - zeros))
            wrong[:, :OTHER] *= 1 - zeros[:, None]
            # Where a formula gives nearly every other cell exactly, a rare 0 was not worked out.
            is_blank = check.size <= _EXACT * np.ptp(self._quantiles) and self._zeros < _FEW_ZEROS
            rate = 3 * (zeros < 3 * _FEW_ZEROS) if is_blank else check.rates[OTHER]
            wrong[:, OTHER] = np.where(values == 0, rate * self._zeros, wrong[:, OTHER])
        return Weighed(right, wrong)

    def expected(self, inputs: Inputs, row: int) -> tuple[Formula, float, float, float]:
        """The formula that judges a row, its estimate, and the range of four cells in five."""
        [(check, _)] = self._applied(inputs, np.array([row]), frozenset())
        estimate, spread = check.formula(inputs, np.array([row]))
        middle, low, high = check.formula.unscaled(estimate + np.array([0, -1, 1]) * spread)
        return check.formula, middle, low, high

    @property
    def formula(self) -> Formula:
        """That for a row with every input."""
        return self._check(frozenset()).formula

    def bears_out_negatives(self) -> bool:
        """Whether the formula gives numbers below 0 itself, though they were taken for slips."""
        if self._is_signed or len(rows := np.flatnonzero(self._stored < 0)) < _FEWEST_NEGATIVES:
            return False
        estimates = self.formula.unscaled(self.formula(self._search.inputs, rows)[0])
        return int(np.count_nonzero(estimates < 0)) >= max(_FEWEST_NEGATIVES, len(rows) / 2)

    def take_hints(self, formulas: Mapping[str, Formula]) -> None:
        """Try again from the other columns' formulas that read this one, turned round."""
        for name, formula in formulas.items():
            if self.name in formula.weights and len(formula.weights) > 1:
                names = {name, *formula.weights} - {self.name}
                if not names <= {*self.formula.weights} and len(self._hints) < _MOST_HINTS:
                    self._hints.append(replace(formula, weights=dict.fromkeys(sorted(names), 0.0)))
                    self._candidates += sorted(names.difference(self._candidates))
        if self._hints:
            self._checks.clear()

    def leave_out(self, rows: Rows) -> None:
        """Fit each check's scatter and rates again without these rows."""
        if len(rows):
            self._search = self._search._replace(sample=np.setdiff1d(self._search.sample, rows))
            refitted = {check: self._fitted(check.formula) for check in set(self._checks.values())}
            self._checks = {without: refitted[check] for without, check in self._checks.items()}

    def _applied(
        self, inputs: Inputs, rows: Rows, without: frozenset[str]
    ) -> Iterator[tuple[_Check, Rows]]:
        """For each row the best check whose inputs it has. Checks come with places in `rows`."""
        waiting = [(without, np.arange(len(rows)))]
        while waiting:
            without, places = waiting.pop()
            if not len(places):
                continue
            check = self._check(without)
            for name in check.formula.reads:
                lacks = np.isnan(check.formula.term(name, inputs[name][rows[places]]))
                waiting.append((without | {name}, places[lacks]))
                places = places[~lacks]
            if len(places):
                yield check, places

    def _check(self, without: frozenset[str]) -> _Check:
        if without not in self._checks:
            fitting = (
                check
                for fewer, check in self._checks.items()
                if fewer <= without and without.isdisjoint(check.formula.reads)
            )
            self._checks[without] = next(fitting, None) or self._new_check(without)
        return self._checks[without]

    def _new_check(self, without: frozenset[str]) -> _Check:
        if len(set(self._checks.values())) >= _MOST_FORMULAS and not without >= {*self._candidates}:
            return self._check(frozenset(self._candidates))
        names = [name for name in self._candidates if name not in without]
        return self._fitted(self._search.best(names, self._scales, self._hints))

    def _closest(self, names: list[str]) -> list[str]:
        """The inputs that say most alone, so that a column of a wide table costs no more."""
        if len(names) <= 2 * _MOST_CANDIDATES:
            return names
        gains = self._search.gains(names)
        return sorted(names, key=lambda name: -gains[name])[:_MOST_CANDIDATES]

    def _fitted(self, formula: Formula) -> _Check:
        """The scatter of right cells and the rates of slips, each in turn from the other."""
        inputs, rows = self._search.inputs, self._search.sample
        rows = rows[~np.isnan(self._stored[rows] + formula.line(inputs, rows))]
        rows = rows[(self._stored[rows] != 0) | (not self._zeros)][:: 1 + len(rows) // _FITTED_ROWS]
        if not len(rows) and formula.reads:
            return self._fitted(self._search.best([], self._scales))
        ranges = self._ranges(formula, inputs, rows, values := self._stored[rows])
        (low, high), looks = ranges[:, :, 0], self._looks(values)
        errors = low + (high - low) * np.random.default_rng(0).random(len(rows))
        is_fitted = ~np.isnan(self._search.target[rows])
        rates, right = _PRIORS + self._mended, np.ones(len(rows))
        rates[OTHER] += self._drawn_share(formula, rows[is_fitted])
        for _ in range(_ROUNDS):
            scatter = Scatter.fit(errors, right * is_fitted)
            as_written, found = _likelihoods(scatter, ranges, looks)
            chances = slips.posteriors(as_written, found * rates) * ~self._sure[rows, None]
            before, right = right, 1 - chances.sum(axis=1)
            found = np.array([slips.sure_count(each) for each in chances.T])
            rates[:OTHER] = (slips.fitted_rates(found, len(rows), _PRIORS) + self._mended)[:OTHER]
            if np.abs(right - before).max(initial=0) < 0.02:
                break
        estimates, spreads = formula(inputs, rows)
        size = np.median(formula.unscaled(estimates + spreads) - formula.unscaled(estimates))
        return _Check(formula, scatter, rates, float(size), *self._zeros_by_band(formula))

    def _zeros_by_band(self, formula: Formula) -> tuple[np.ndarray, np.ndarray]:
        rows = self._search.sample
        line, values = formula.line(self._search.inputs, rows), self._stored[rows]
        is_known = ~np.isnan(line + values)
        line, is_none = line[is_known], values[is_known] == 0
        bands = np.unique(np.quantile(line, np.linspace(0, 1, 2 + min(8, len(line) // 100))[1:-1]))
        counts, zeros = (
            np.bincount(bands.searchsorted(line), each, len(bands) + 1) for each in (None, is_none)
        )
        return bands, (zeros + 2 * self._zeros) / (counts + 2)

    def _heaping(self, values: np.ndarray) -> np.ndarray:
        """How much likelier each number is than a smooth density says, for being so round."""
        return self._heaps[_roundness(values, self._step, len(self._heaps) - 2)]

    def _drawn_share(self, formula: Formula, rows: Rows) -> float:
        """The share of cells that may be other rows' numbers, if a tight formula can tell.

        Such cells err as shuffled ones do, which is far and to both sides. Natural exceptions, such
        as discounts, keep near or to one side. So the quarter of the shuffled errors that real ones
        reach least sets the bound.
        """
        estimates, spreads = formula(self._search.inputs, rows)
        values = formula.scaled(self._stored[rows])
        errors = (values - estimates) / spreads
        shuffled = (np.random.default_rng(0).permutation(values) - estimates) / spreads
        ends = np.quantile(shuffled, [0.02, 0.25, 0.75, 0.98])
        if min(-ends[1], ends[2]) < _TIGHT:
            return 0.0
        fewest = np.histogram(errors, ends)[0][::2].min()
        # Any of the cells that the formula reads may be the one at fault.
        return max(0, fewest - np.sqrt(fewest) / 2) / (0.23 * len(rows)) / (1 + len(formula.reads))

    def _ranges(
        self, formula: Formula, inputs: Inputs, rows: Rows, values: np.ndarray
    ) -> np.ndarray:
        """The errors, in spreads, that round to each cell and to what each slip would hide."""
        estimates, spreads = formula(inputs, rows)
        true = self._true(values)
        true = true if self._is_signed else np.abs(true)
        half = np.maximum(self._step, 1e-9 * np.abs(true)) / 2
        ends = np.array([true - half, true + half])
        ends = np.log(np.maximum(ends, half / 2)) if formula.in_logs else ends
        return (ends - estimates[:, None]) / spreads[:, None]

    def _true(self, values: np.ndarray) -> np.ndarray:
        return values[:, None] / np.append(1, FACTORS)

    def _looks(self, values: np.ndarray) -> np.ndarray:
        """What each number's sign and digits say of it as it is and as each slip, in any row."""
        true = self._true(values)
        masses = self._heaping(true)
        if not self._is_signed:
            masses[true < 0] *= _STRAY_SIGN
        # A number that is ten times too low may have been rounded, and then stands for several.
        is_round = _is_multiple(values, self._step)
        masses[:, 1:] *= np.where(is_round[:, None] & (FACTORS > 0) & (FACTORS < 1), 3, 1)
        masses[values == 0, 1:] = 0
        levels = np.linspace(0, 1, len(self._quantiles))
        reach = np.maximum(self._step, np.ptp(self._quantiles) / 100) / 2
        drawn = np.subtract(
            *(np.interp(values + s * reach, self._quantiles, levels) for s in (1, -1))
        )
        wild = self._step / (np.abs(values) + self._step) / _MAGNITUDES
        other = (1 - _WILD) * drawn * self._step / (2 * reach) + _WILD * wild
        other = other * self._heaping(values) + _PLACEHOLDER * is_placeholder(values)
        return np.column_stack([masses, other])


def _likelihoods(scatter: Scatter, ranges: np.ndarray, looks: np.ndarray) -> Weighed:
    found = looks.copy()
    found[:, :-1] *= scatter.between(*ranges)
    return Weighed(found[:, 0] + TINY, found[:, 1:])


def is_placeholder(values: np.ndarray) -> np.ndarray:
    return (values == -1) | np.isin(np.abs(values), _NINES)


def _roundness(values: np.ndarray, step: float, most: int) -> np.ndarray:
    """0 for a number that is off the step, 1 for a multiple of it, 2 for one of ten, and so on."""
    found = np.zeros(values.shape, np.int8)
    for power in range(most + 1):
        found += _is_multiple(values, step * 10**power)
    return found


def _heaps(values: np.ndarray, step: float) -> np.ndarray:
    """For each roundness, how many of these numbers have it, over how many would by chance."""
    most = int(np.clip(np.log10(max(np.median(np.abs(values)), step) / step), 0, 6))
    by_chance = 0.1 ** np.arange(most + 1) * np.append(np.full(most, 0.9), 1) * len(values)
    off_step, *counts = np.bincount(_roundness(values, step, most), minlength=most + 2)
    rounder = (np.array(counts) + 1) / (by_chance + 1 / 3 ** np.arange(most + 1))
    return np.append(np.clip(5 * (off_step - 1) / len(values), _OFF_STEP, 1), rounder)


def _is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    steps = values / step
    return np.abs(steps - np.round(steps)) < 1e-7


def step_of(values: np.ndarray) -> float:
    """The largest power of ten of which nearly all these numbers are multiples."""
    values = values[values != 0]
    finest = np.floor(np.log10(np.median(np.abs(values)))) - 6
    for power in range(max(0, int(finest) + 5), int(finest), -1):
        step = 10.0**power
        if _is_multiple(values, step).mean() >= 0.95 and np.median(np.abs(values)) >= step:
            return step
    return 10.0**finest
