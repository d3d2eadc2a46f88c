"""A column of numbers or dates: a linear start, corrected by words and trees, then by peers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier.datalog._cells.clues import Clues, Shares, Term, by_column
from mollifier.datalog._cells.experts import Expert
from mollifier.datalog._cells.features import Input, matrix
from mollifier.datalog._cells.holding_out import Quality
from mollifier.datalog._cells.linear import Linear
from mollifier.datalog._cells.scales import Scale
from mollifier.datalog._cells.thresholds import Thresholds
from mollifier.datalog._cells.words import Words
from mollifier.datalog._probability.cells import Errors
from mollifier.datalog._trees import Rows

_CELLS_AT_ONCE = 16_384
_ALMOST_HALF = 0.499


class Estimates(NamedTuple):
    """Values with their 80% intervals. `spreads` are the sizes of errors on the model's scale."""

    values: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True, eq=False)
class NumberModel:
    """On `scale`, the parts add to the `typical` value. Then each expert has its say in turn."""

    scale: Scale
    typical: float
    linear: Linear | None
    words: Words | None
    thresholds: list[Thresholds]
    experts: list[Expert]
    least: float | None  # No estimate is lower.
    step: float  # Every known value is a multiple of it, unless it is 0.
    levels: Float[np.ndarray, " levels"]  # If there are any, an estimate is the nearest of them.
    inputs: list[Input]  # Those that the errors read, before the estimate and the experts' trust.
    errors: Errors
    quality: Quality
    splits: int

    @property
    def parts(self) -> list[Linear | Words | Thresholds]:
        return [*(part for part in (self.linear, self.words) if part), *self.thresholds]

    def __call__(self, clues: Clues, rows: Rows, shares: Shares | None = None) -> Estimates:
        """Each row's cell as if it were empty. By default all splits' models count alike."""
        shares, found = self._even(rows) if shares is None else shares, []
        for first in range(0, max(1, len(rows)), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            values, situations = self.blended(
                clues, rows[some], self.start(clues, rows[some], shares[some])
            )
            scaled = self.scale.forward(values := self.rounded(values))
            spreads = self.errors.spreads(self.error_inputs(clues, rows[some], scaled, situations))
            low, high = (self.scale.back(scaled + end * spreads) for end in self.errors.interval)
            low, high = self.rounded(low, up=1), self.rounded(high, up=-1)
            found.append([values, np.minimum(low, values), np.maximum(high, values), spreads])
        return Estimates(*np.hstack(found))

    def terms(
        self, clues: Clues, rows: Rows, shares: Shares | None = None
    ) -> Iterator[list[tuple[Term, float, float]]]:
        """For each row, terms whose weights add up to 1, each with its value and its effect.

        The estimate is the weighted mean of the values. The parts suggest one value together, and
        share its weight by the size of their effects, which lead to it from the typical value.
        """
        shares = self._even(rows) if shares is None else shares
        starts, typical = (
            self.start(clues, rows, shares),
            float(self.scale.back(np.array(self.typical))),
        )
        moves = self.scale.forward(starts) - self.typical
        slopes = np.divide(
            starts - typical, moves, out=np.ones(len(rows)), where=np.abs(moves) > 1e-9
        )
        advice = [expert(clues, self.scale, rows) for expert in self.experts]
        by_part = [part.terms(clues, rows, shares, np.zeros(len(rows), int)) for part in self.parts]
        for place, (row, *own) in enumerate(zip(rows.tolist(), *by_part, strict=True)):
            found, left, start = [], 1.0, float(starts[place])
            for expert, (values, trust) in zip(self.experts[::-1], advice[::-1], strict=True):
                if weight := left * float(trust[place]):
                    source, value = expert.relatives or expert.rule, float(values[place])
                    assert source
                    name = clues.ties[expert.rule.tie].column if expert.rule else "linked rows"
                    reason = partial(source.reason, clues, row, value)
                    found.append((Term(weight, "peers", name, reason), value, value - typical))
                    left -= weight
            terms = by_column(term for some in own for term in some)
            total = sum(abs(term.weight) for term in terms)
            if left > 1e-9:
                found += [
                    (
                        term._replace(weight=left * abs(term.weight) / total),
                        start,
                        term.weight * slopes[place],
                    )
                    for term in terms
                    if term.weight
                ] or [(Term(left, "priors", "the typical value"), start, 0.0)]
            yield found

    def _even(self, rows: Rows) -> Shares:
        return np.full((len(rows), self.splits), 1 / self.splits)

    def start(self, clues: Clues, rows: Rows, shares: Shares) -> np.ndarray:
        sums = sum((part(clues, rows, shares)[:, 0] for part in self.parts), np.zeros(len(rows)))
        return self.scale.back(self.typical + sums)

    def blended(
        self, clues: Clues, rows: Rows, values: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        situations = []
        for expert in self.experts:
            suggested, doubts = expert.suggestions(clues, self.scale, rows)
            trust = expert.trust[expert.bounds.searchsorted(doubts)]
            gaps = self.scale.forward(suggested) - self.scale.forward(values)
            values = np.where(np.isnan(suggested), values, values + trust * (suggested - values))
            situations += [np.where(np.isnan(suggested), np.nan, doubts), np.abs(gaps)]
        return values, situations

    def error_inputs(
        self, clues: Clues, rows: Rows, scaled: np.ndarray, situations: list[np.ndarray]
    ) -> np.ndarray:
        return np.column_stack([matrix(clues.features, self.inputs, rows), scaled, *situations])

    def rounded(self, values: np.ndarray, up: int = 0) -> np.ndarray:
        """To a value that the column could hold: the nearest, or the next `up` (1) or down (-1)."""
        if len(self.levels):
            places = np.interp(values, self.levels, np.arange(len(self.levels)))
            return self.levels[np.round(places + up * _ALMOST_HALF).astype(int)]
        values = values if self.least is None else np.maximum(values, self.least)
        if not self.step:
            return values
        return np.round(np.round(values / self.step + up * _ALMOST_HALF) * self.step, 9) + 0
