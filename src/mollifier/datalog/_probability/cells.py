"""What belongs in an empty cell? A distribution over its column's values, fitted on held-out cells.

A cell holds at most one value, so nothing need be assumed about how much the table lacks.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from mollifier.datalog._trees import Inputs, Split, Trees, grow

COVERAGE = 0.8  # The chance that an interval holds the true value.

_PULL = 1.0  # Moving a weight 1 from its default must gain half this many nats over all examples.
_LEVELS = np.linspace(0, 1, 201)
_SMALL_ERROR = 0.1  # Errors under this share of the mean one count alike, as logarithms need.
_SPREAD_TREES = {"objective": "l2", "max_depth": 3, "min_data_in_leaf": 20, "learning_rate": 0.15}

Scores = Float[np.ndarray, "examples candidates sources"]


def distribution(
    scores: Scores, is_possible: Bool[np.ndarray, "examples candidates"], weights: np.ndarray
) -> Float[np.ndarray, "examples candidates"]:
    """The softmax of each candidate's weighted scores."""
    return softmax(np.where(is_possible, scores @ weights, -np.inf), axis=1)


def fit_weights(
    scores: Scores,
    is_possible: Bool[np.ndarray, "examples candidates"],
    truth: Int[np.ndarray, " examples"],
    defaults: Float[np.ndarray, " sources"],
) -> Float[np.ndarray, " sources"]:
    """The weights under which held-out cells are likeliest, by Newton's method.

    Only the last may be negative: a rule that is worse than none is ignored, never reversed.
    """
    flat, examples = scores.reshape(-1, len(defaults)), np.arange(len(truth))
    lowest = np.append(np.zeros(len(defaults) - 1), -np.inf)

    def judged(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = distribution(scores, is_possible, weights.astype(scores.dtype))
        surprise = -np.log(chances[examples, truth] + 1e-30).sum(dtype=float)
        return surprise + _PULL / 2 * np.square(weights - defaults).sum(), chances

    weights = defaults
    loss, chances = judged(weights)
    for _ in range(30):
        means = np.einsum("ec,ecs->es", chances, scores)
        slope = (means - scores[examples, truth]).sum(axis=0) + _PULL * (weights - defaults)
        curvature = (flat * chances.reshape(-1, 1)).T @ flat - means.T @ means
        curvature = curvature + (_PULL + 1e-5 * np.trace(curvature)) * np.eye(len(weights))
        free, step = (weights > lowest) | (slope < 0), np.zeros(len(weights))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        for size in 0.5 ** np.arange(10):
            tried = np.maximum(weights - size * step, lowest)
            if (found := judged(tried))[0] < loss:
                break
        else:
            break
        gain, weights, (loss, chances) = loss - found[0], tried, found
        if gain < 0.02:
            break
    return weights


@dataclass(frozen=True, eq=False)
class Errors:
    """How far a number lies from its estimate: a *spread* for the row, times a shared shape.

    Trees tell the spread from the row, so a row that lacks a telling cell gets a wider interval.
    The shape is that of the held-out errors over their spreads (conformal prediction).
    """

    usual: float  # The logarithm of the spread, before any tree adds to it.
    trees: list[Trees]
    quantiles: Float[np.ndarray, " levels"]

    @classmethod
    def fit(cls, inputs: Inputs, errors: Float[np.ndarray, " examples"]) -> "Errors":
        if not np.any(errors):
            return cls(0.0, [], np.zeros(len(_LEVELS)))
        sizes = np.log(np.abs(errors) + _SMALL_ERROR * np.abs(errors).mean())
        places, usual = np.arange(len(errors)), float(sizes.mean())
        splits = [Split(places[places % 3 != n], places[places % 3 == n]) for n in range(3)]
        start, trees = np.full((len(errors), 1), usual), []
        if len(errors) >= 3 * _SPREAD_TREES["min_data_in_leaf"]:  # type: ignore[operator]
            trees = grow(inputs, sizes, splits, start=start, rounds=60, settings=_SPREAD_TREES)
        for each, split in zip(trees, splits, strict=False):
            start[split.held_out] += each(inputs[split.held_out])
        return cls(
            usual, trees, np.quantile(errors / np.exp(start[:, 0]), _LEVELS, method="weibull")
        )

    def spreads(self, inputs: Inputs) -> Float[np.ndarray, " examples"]:
        added = sum((each(inputs)[:, 0] for each in self.trees), np.zeros(len(inputs)))
        return np.exp(self.usual + added / max(1, len(self.trees)))

    @property
    def interval(self) -> tuple[float, float]:
        """The errors, in spreads, between which the share `COVERAGE` lies. They enclose 0."""
        low, high = np.interp([0.5 - COVERAGE / 2, 0.5 + COVERAGE / 2], _LEVELS, self.quantiles)
        return min(low, 0.0), max(high, 0.0)
