"""What the rest of its row suggests for a number: a short formula that wrong cells cannot bend.

A formula adds a few other numbers, or multiplies their powers, and has an offset for each value of
up to two categories. It is short so that a reason can name all that it reads, and so that it is
cheap to find another for the rows where one of its inputs is empty or doubted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mollifier.datalog._trees import Rows

Inputs = Mapping[
    str, np.ndarray
]  # For the same rows: numbers, or categories' codes. NaN is unknown.

_MOST_TERMS = 5  # Columns that a formula may read, of numbers and of categories together.
_MOST_GROUPS = 2  # Columns of categories that may give it offsets.
_SEARCH_ROWS = 1200
_FEWEST_ROWS = 12
_FEWEST_IN_GROUP = 4
_LEAST_GAIN = 0.035  # In the mean logarithm of the errors' sizes.
_LEAST_TOTAL_GAIN = 3.0  # The same, summed over rows. Chance seldom gives so much.
_ROWS_IN_BAND = 60
_MOST_BANDS = 8
_SPREAD_QUANTILE = 0.8


@dataclass(frozen=True, eq=False)
class Formula:
    """Estimates are in logarithms if `in_logs`.

    Rows are cut into bands by their estimates. Each band's `shift` bends the line to the cells, and
    its `spread` is the size of error that four cells in five stay within.
    """

    in_logs: bool
    constant: float
    weights: dict[str, float]
    offsets: dict[str, np.ndarray]  # By a category's code, with NaN for a rare one and at the end.
    bands: Sequence[float] = (0.0,)
    shifts: Sequence[float] = (0.0,)
    spreads: Sequence[float] = (1.0,)

    @property
    def reads(self) -> list[str]:
        return [*self.weights, *self.offsets]

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.where(values > 0, values, np.nan)) if self.in_logs else values

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(scaled, 300)) if self.in_logs else scaled

    def term(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self.weights:
            return self.weights[name] * self.scaled(values)
        return self.offsets[name][np.nan_to_num(values, nan=-1).astype(int)]

    def line(self, inputs: Inputs, rows: Rows) -> np.ndarray:
        start = np.full(len(rows), self.constant)
        return sum((self.term(name, inputs[name][rows]) for name in self.reads), start)

    def __call__(self, inputs: Inputs, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Estimates and their spreads. Both are NaN where a row lacks an input."""
        line = self.line(inputs, rows)
        spreads = np.interp(line, self.bands, self.spreads)
        if not self.in_logs and self.reads:  # Past the known cells, errors grow with the estimate.
            spreads *= np.maximum(1, np.abs(line) / (np.abs(self.bands).max() + spreads))
        return line + np.interp(line, self.bands, self.shifts), spreads


class Search(NamedTuple):
    """The search for one column's formulas. `target` is NaN in rows that are not to be fitted."""

    target: np.ndarray
    step: float  # Errors below this are rounding.
    inputs: Inputs
    groups: Mapping[str, int]  # The inputs that are categories, and how many values each has.
    sample: Rows

    def best(
        self, names: Sequence[str], scales: Sequence[bool], hints: Sequence[Formula] = ()
    ) -> Formula:
        """The formula over some of these inputs that errs least, by forward selection.

        That starts from nothing on each scale, or from the numbers of one of the `hints`. No single
        number leads to a tip, but a total, a fare and tolls together do.
        """
        rows = self.sample[~np.isnan(self.target[self.sample])]
        few = rows[:: 1 + len(rows) // _SEARCH_ROWS]
        starts = [Formula(in_logs, 0.0, {}, {}) for in_logs in scales]
        for hint in (hint for hint in hints if hint.in_logs in scales):
            kept = {name: 0.0 for name in hint.weights if name in names}
            starts += [Formula(hint.in_logs, 0.0, kept, {})] * (len(kept) > 1)
        found = [self._grown(start, names, few, rows) for start in starts]
        low, middle, high = np.quantile(self.target[few], [0.05, 0.5, 0.95])
        bonus = 0.02 if high - middle > 2 * (middle - low) else -0.02  # For logarithms.
        best, *others = found
        for other in others:
            sizes = (
                np.abs(each.unscaled(each.line(self.inputs, few)) - self.target[few])
                for each in (best, other)
            )
            gain, _ = _gain(next(sizes), next(sizes), self.step)
            best = other if gain + bonus * (other.in_logs - best.in_logs) > 0 else best
        return self._banded(self._with_offsets(best, np.flatnonzero(~np.isnan(self.target))), rows)

    def gains(self, names: Sequence[str]) -> dict[str, float]:
        """How much each input says alone."""
        rows = self.sample[~np.isnan(self.target[self.sample])]
        rows = rows[:: 1 + len(rows) // _SEARCH_ROWS]
        formula = Formula(False, float(np.median(self.target[rows])), {}, {})
        return {
            more.reads[0]: gain
            for gain, _, more in self._longer(formula, names, rows[::3], rows, self.step)
        }

    def _longer(
        self, formula: Formula, names: Sequence[str], few: Rows, rows: Rows, step: float
    ) -> list[tuple[float, int, Formula]]:
        """With each input in turn added: the gain, the rows that it is on, and the formula."""
        errors = formula.scaled(self.target[rows]) - formula.line(self.inputs, rows)
        left = [name for name in names if name not in formula.reads]
        found = self._with_numbers(formula, [n for n in left if n not in self.groups], few, step)
        for name in left if len(formula.offsets) < _MOST_GROUPS else ():
            if name in self.groups:
                others = _from_the_others(self.inputs[name][rows], errors)
                gain, count = _gain(np.abs(errors), np.abs(errors - others), step)
                more = replace(formula, offsets={**formula.offsets, name: np.empty(0)})
                found.append((gain, count * len(few) // len(rows), more))
        return found

    def _grown(self, start: Formula, names: Sequence[str], few: Rows, rows: Rows) -> Formula:
        in_logs = start.in_logs
        formula = replace(start, constant=float(np.median(start.scaled(self.target[few]))))
        if in_logs:  # A number that is often 0 has no logarithm.
            names = [
                n for n in names if n in self.groups or np.mean(self.inputs[n][few] <= 0) < 0.1
            ]
        step = self.step / (np.median(self.target[few]) if in_logs else 1)
        if start.weights:
            [(_, count, formula)] = self._with_numbers(formula, [None], few, step)
            formula = formula if count else replace(start, weights={})
        for _ in range(_MOST_TERMS + 1):
            errors = formula.scaled(self.target[rows]) - formula.line(self.inputs, rows)
            if len(formula.reads) == _MOST_TERMS or np.mean(np.abs(errors) > step) < 0.03:
                break
            tried = self._longer(formula, names, few, rows, step)
            tried = [t for t in tried if t[0] > _LEAST_GAIN and t[0] * t[1] > _LEAST_TOTAL_GAIN]
            if not tried:
                break
            formula = max(tried, key=lambda each: each[0] * each[1] ** 0.5)[2]
            if formula.offsets:
                formula = self._backfitted(formula, few, rows, step)
            elif len(formula.weights) > 2:
                formula = self._pruned(formula, few, step)
        return formula

    def _pruned(self, formula: Formula, rows: Rows, step: float) -> Formula:
        """Without its least term, if later ones have made that needless."""
        reach = np.ptp(np.quantile(formula.scaled(self.target[rows]), [0.05, 0.95]))
        sizes = {
            name: np.nanmean(np.minimum(np.abs(term - np.nanmedian(term)), reach))
            for name in list(formula.weights)[:-1]
            for term in [formula.term(name, self.inputs[name][rows])]
        }
        least = min(sizes, key=sizes.__getitem__, default=None)
        kept = {name: weight for name, weight in formula.weights.items() if name != least}
        [(_, _, shorter)] = self._with_numbers(replace(formula, weights=kept), [None], rows, step)
        target = formula.scaled(self.target[rows])
        before, after = (np.abs(target - f.line(self.inputs, rows)) for f in (shorter, formula))
        return shorter if _gain(before, after, step)[0] < _LEAST_GAIN else formula

    def _backfitted(self, formula: Formula, few: Rows, rows: Rows, step: float) -> Formula:
        formula = self._with_offsets(formula, rows)
        if formula.weights:
            for *_, better in self._with_numbers(formula, [None], few, step):
                formula = self._with_offsets(better, rows)
        return formula

    def _with_numbers(
        self, formula: Formula, names: Sequence[str | None], rows: Rows, step: float
    ) -> list[tuple[float, int, Formula]]:
        """The formula with each number in turn added, or refitted for None, and what that gains."""
        if not names:
            return []
        target = formula.scaled(self.target[rows])
        before = np.abs(target - formula.line(self.inputs, rows))
        for name in formula.offsets:
            target = target - formula.term(name, self.inputs[name][rows])
        zeros = np.zeros(len(rows))
        own = [zeros + 1, *(formula.scaled(self.inputs[name][rows]) for name in formula.weights)]
        more = [formula.scaled(self.inputs[name][rows]) if name else zeros for name in names]
        weights, errors = _robust_lines(np.array([[*own, each] for each in more]), target, step)
        found = []
        for added, line, after in zip(names, weights.tolist(), errors, strict=True):
            terms = dict(zip([*formula.weights, *filter(None, [added])], line[1:], strict=False))
            better = replace(formula, constant=line[0], weights=terms)
            found.append((*_gain(before, np.abs(after), step), better))
        return found

    def _with_offsets(self, formula: Formula, rows: Rows) -> Formula:
        """With each group's median error as its offset, one category after the other."""
        fitted = replace(formula, offsets={})
        for name in formula.offsets:
            errors = formula.scaled(self.target[rows]) - fitted.line(self.inputs, rows)
            medians = _medians(self.inputs[name][rows], errors, self.groups[name])
            fitted = replace(fitted, offsets={**fitted.offsets, name: medians})
        return fitted

    def _banded(self, formula: Formula, rows: Rows) -> Formula:
        line = formula.line(self.inputs, rows)
        is_known = ~np.isnan(line)
        if formula.reads and is_known.sum() < _FEWEST_ROWS:
            return self.best([], [formula.in_logs])
        line, values = line[is_known], self.target[rows[is_known]]
        errors = formula.scaled(values) - line
        count = int(np.clip(len(line) // _ROWS_IN_BAND, 1, _MOST_BANDS))
        bands = np.unique(np.quantile(line, np.arange(1, count) / count)).searchsorted(line)
        members = [bands == band for band in np.unique(bands)]
        middles = [float(np.median(line[own])) for own in members]
        shifts = [float(np.median(errors[own])) for own in members]
        sizes = np.abs(errors - np.interp(line, middles, shifts))
        if np.median(sizes) >= np.median(np.abs(errors)):
            shifts, sizes = [0.0] * len(members), np.abs(errors)
        sizes = np.maximum(sizes, self.step / (values if formula.in_logs else 1))
        least = np.quantile(sizes, _SPREAD_QUANTILE) / 3
        if not formula.reads and np.mean(errors == 0) > 0.5:  # One usual value rules out no other.
            least = 0.3 * (1 if formula.in_logs else abs(formula.constant))
        spreads = [max(float(np.quantile(sizes[own], _SPREAD_QUANTILE)), least) for own in members]
        return replace(formula, bands=middles, shifts=shifts, spreads=spreads)


def _gain(before: np.ndarray, after: np.ndarray, step: float) -> tuple[float, int]:
    """By how much errors shrink, in logarithms, and on how many rows both are known."""
    is_known = ~np.isnan(before + after)
    if (count := int(is_known.sum())) < _FEWEST_ROWS:
        return 0.0, 0
    before, after = before[is_known], after[is_known]
    usual, large = np.sort(before)[[int(0.7 * count), int(0.93 * count)]]
    small = step + min(large, 8 * usual + step) / 2  # An audit gains little from errors under this.
    return float(np.log((before + small) / (after + small)).mean()), count


def _robust_lines(
    tables: np.ndarray, target: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each table of inputs by rows, a line's weights and errors, by Cauchy-weighted squares.

    The first fit leaves out the rows at the ends of any input's range, where one wrong cell would
    have the leverage to tilt it.
    """
    is_known = ~np.isnan(tables.sum(axis=1) + target)
    both = np.concatenate([tables, np.broadcast_to(target, tables[:, :1].shape)], axis=1)
    ordered, counts = np.sort(both, axis=2), np.sum(~np.isnan(both), axis=2, keepdims=True)
    low, middle, high = (
        np.nan_to_num(np.take_along_axis(ordered, (share * counts).astype(int), axis=2))
        for share in (0.04, 0.5, 0.96 - 1e-9)
    )
    is_inside = is_known & ((both >= low) & (both <= high)).all(axis=1)
    is_near = is_known & (np.abs(both - middle) <= 5 * (high - low) + 1e-12).all(axis=1)
    middle[:, 0] = 0
    sizes = np.where(high > low, high - low, 1.0)
    both = np.nan_to_num((both - middle) / sizes) * is_known[:, None]
    inputs, wanted, trust = both[:, :-1], both[:, -1], is_inside.astype(float)
    ridge = 1e-9 * np.eye(inputs.shape[1])
    for _ in range(5):
        weighted = inputs * trust[:, None]
        line = np.linalg.solve(
            weighted @ inputs.swapaxes(1, 2) + ridge, weighted @ wanted[..., None]
        )
        errors = wanted - (line.swapaxes(1, 2) @ inputs)[:, 0]
        usual = (trust * np.abs(errors)).sum(axis=1) / (trust.sum(axis=1) + 1e-9)
        trust = is_near / (1 + np.square(errors / (1.5 * usual[:, None] + step / sizes[:, -1])))
    weights = line[..., 0] * sizes[:, -1] / sizes[:, :-1, 0]
    weights[:, 0] += middle[:, -1, 0] - (weights * middle[:, :-1, 0]).sum(axis=1)
    return weights, np.where(is_known, errors * sizes[:, -1], np.nan)


def _sorted_by_group(codes: np.ndarray, values: np.ndarray) -> tuple[Rows, np.ndarray, np.ndarray]:
    """The places of known cells by group and then by value, and each group's start and size."""
    known = np.flatnonzero(~np.isnan(codes + values))
    order = known[np.argsort(values[known])]
    narrow = np.min_scalar_type(int(codes[known].max(initial=0)))  # Short integers sort by radix.
    order = order[np.argsort(codes[order].astype(narrow), kind="stable")]
    sizes = np.bincount(codes[order].astype(int))
    return order, np.cumsum(sizes) - sizes, sizes


def _medians(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    order, starts, sizes = _sorted_by_group(codes, values)
    large, medians = np.flatnonzero(sizes >= _FEWEST_IN_GROUP), np.full(count + 1, np.nan)
    ends = (starts[large] + (sizes[large] - odd) // 2 for odd in (0, 1))
    medians[large] = sum(values[order[end]] for end in ends) / 2
    return medians


def _from_the_others(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each cell, the median of the other cells of its group."""
    order, starts, sizes = _sorted_by_group(codes, values)
    groups, found = codes[order].astype(int), np.full(len(values), np.nan)
    is_large = sizes[groups] >= _FEWEST_IN_GROUP
    places, groups = np.flatnonzero(is_large), groups[is_large]
    ends = (starts[groups] + (sizes[groups] - less) // 2 for less in (1, 2))
    found[order[places]] = sum(values[order[end + (end >= places)]] for end in ends) / 2
    return found
