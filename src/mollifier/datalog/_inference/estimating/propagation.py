"""Estimates that rest on other estimates, found by looking outwards from the cells asked for.

A stored value has level 0. At level k an unsettled cell is estimated from the cells of lower
levels, and settles if its variance is low enough, by a bound that loosens with k. So the surest
estimates come first, no estimate rests on itself, and none depends on what else was asked.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mollifier.datalog._inference.estimating.formula import Formula
from mollifier.datalog._inference.estimating.paths import Found, Lookup, Paths, Rows

LEVELS = 16  # At the last, a cell settles for whatever it has.
_UNSETTLED = LEVELS + 1
_AT_ONCE = 20_000  # Cells, each with up to a few hundred members.


class Cells(NamedTuple):
    """One attribute of every entity."""

    values: np.ndarray
    variances: np.ndarray
    levels: np.ndarray
    tried: np.ndarray  # The highest level at which each has been estimated.


def settles(formula: Formula, variances: np.ndarray, level: int) -> np.ndarray:
    """An estimate that is little better than the typical value waits for a better one."""
    loosest = max(2 * formula.usual_variance, formula.typical.variance / 4)
    return (variances <= min(2 * level**2 * formula.usual_variance, loosest)) | (level == LEVELS)


class Propagation:
    """It remembers what has settled. One stored cell may be `hidden`."""

    def __init__(
        self, paths: Paths, formula: Callable[[str], Formula], hidden: tuple[str, int] | None = None
    ) -> None:
        self.paths, self.formula, self._hidden = paths, formula, hidden
        self.cells = cache(self._stored)

    def settle(self, attribute: str, entities: Rows, highest: int = LEVELS) -> Cells:
        """Estimate those of these cells that settle by the `highest` level."""
        cells = self.cells(attribute)
        pending = np.unique(entities[cells.levels[entities] == _UNSETTLED])
        for level in range(int(cells.tried[pending].min(initial=highest)) + 1, highest + 1):
            due = pending[(cells.levels[pending] == _UNSETTLED) & (cells.tried[pending] < level)]
            for first in range(0, len(due), _AT_ONCE):
                some = due[first : first + _AT_ONCE]
                formula, found = self.formula(attribute), self.find(attribute, some, level)
                _, (values, variances, _) = formula.apply(found, len(some))
                cells.values[some], cells.variances[some] = values, variances
                cells.levels[some[settles(formula, variances, level)]] = level
                cells.tried[some] = level
        return cells

    def intervals(
        self, attribute: str, entities: Rows
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, and the low and high ends of their intervals, in the attribute's own units."""
        cells, columns = self.settle(attribute, entities), self.paths.columns
        found, estimated = np.empty((3, len(entities))), cells.levels[entities] > 0
        found[:, ~estimated] = [columns.stored(attribute, e) for e in entities[~estimated].tolist()]
        if len(some := entities[estimated]):
            formula = self.formula(attribute)
            reach = formula.reach * np.sqrt(cells.variances[some]) * np.array([[0], [-1], [1]])
            values = columns.scale(attribute).back(cells.values[some] + reach)
            found[:, estimated] = formula.possible(values)
        return found[0], found[1], found[2]

    def find(self, attribute: str, entities: Rows, level: int) -> list[Found]:
        """What each rule finds for estimates at `level`."""
        lookup = self.below(level)
        return [self.paths.find(r.path, entities, lookup) for r in self.formula(attribute).rules]

    def below(self, level: int) -> Lookup:
        """The cells that an estimate at `level` may use."""
        return partial(self._up_to, level - 1)

    def _up_to(self, level: int, attribute: str, entities: Rows) -> tuple[np.ndarray, np.ndarray]:
        cells = self.settle(attribute, entities, level)
        usable = cells.levels[entities] <= level
        return np.where(usable, cells.values[entities], np.nan), cells.variances[entities]

    def _stored(self, attribute: str) -> Cells:
        values = self.paths.columns.scaled(attribute).copy()
        if self._hidden is not None and self._hidden[0] == attribute:
            values[self._hidden[1]] = np.nan
        levels = np.isnan(values).astype(np.int8) * np.int8(_UNSETTLED)
        return Cells(values, np.zeros(len(values)), levels, np.zeros(len(values), np.int8))
