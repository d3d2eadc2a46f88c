"""Is this stored cell right? What was written is the true value, or a slip from it.

    P(written) = P(true = written) + Σ over kinds of slip k:  rate(k) · P(written | k)

The posterior of each term is its share of the sum. No labels are needed: rates start from priors,
and expectation-maximisation moves them to where the column's cells are likeliest.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

FLAGGED = 0.5  # A cell that is wrong with more than this chance is no evidence about others.
USUAL_RATE = 3e-4  # Of each kind of slip, before a column's own cells say more.
TINY = 1e-100  # The least likelihood. A product of two is still far from underflow.

_PRIOR_CELLS = 500  # The prior rates count for as much as this many cells.
_SURE = 0.8
_MOST_RATE = 0.05  # Of one kind. What is commoner than this is a column's nature.
# Errors are counted in bins that end at √2 to each of these powers, times the errors' spread.
_FIRST_EDGE = -12
_LAST_EDGE = 100
_EDGES = np.append(0, np.sqrt(2) ** np.arange(_FIRST_EDGE, _LAST_EDGE + 1))
_CORE = 2 - _FIRST_EDGE  # The bins up to √2 spreads, which are taken as counted.
# Bounds on the mass of a tail's bin, as a share of the bin before it.
_SLOWEST_DECAY = 0.75
_FASTEST_DECAY = 0.15
_USUAL_DEPTH = 0.5  # The mean bin of a tail, counted from 0, before a column says more.
_SLOWER = 1.15  # Real tails thin out more slowly far out than near the middle.
_PAST_A_GAP = 0.5  # The part of the errors beyond an empty stretch that is taken to be natural.

Cells = Float[np.ndarray, " cells"]
Kinds = Float[np.ndarray, "cells kinds"]


def posteriors(right: Cells, slips: Kinds) -> Kinds:
    """The chance of each kind of slip. `slips` are likelihoods times rates."""
    return slips / (right + slips.sum(axis=1) + TINY)[:, None]


def sure_count(chances: Cells) -> float:
    """How many slips there clearly are. Faint doubts must not add up and feed their own rate."""
    return float(np.sum(chances, where=chances > _SURE))


def fitted_rates(found: np.ndarray | float, cells: int, priors: np.ndarray | float) -> np.ndarray:
    """The rates at which so many slips of each kind were `found` among `cells`."""
    return np.minimum((found + priors * _PRIOR_CELLS) / (cells + _PRIOR_CELLS), _MOST_RATE)


@dataclass(frozen=True, eq=False)
class Scatter:
    """How right cells lie around their estimates, in spreads: a histogram with widening bins.

    A tail thins out at the pace that its counts show. So a far cell is natural where others lead up
    to it, as with incomes, and is a slip where it stands beyond a gap.
    """

    beyond: Float[np.ndarray, "2 edges"]  # The mass past each edge: below 0, and above.

    @classmethod
    def fit(cls, errors: Cells, weights: Cells) -> "Scatter":
        """`weights` are the chances that the cells are right."""
        bins = len(_EDGES) - 1
        places = np.minimum(_EDGES.searchsorted(np.abs(errors), "right") - 1, bins - 1)
        counts = np.bincount(places + bins * (errors > 0), weights, 2 * bins).reshape(2, bins)
        counts[:, :_CORE] += (3 + 0.1 * weights.sum()) * np.diff(_EDGES[: _CORE + 1])
        masses = np.array([_with_tail(side.tolist()) for side in counts])
        beyond = np.cumsum(masses[:, ::-1], axis=1)[:, ::-1] / masses.sum()
        return cls(np.pad(beyond, ((0, 0), (0, 1))))

    def between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The chance of an error in each range. Sums run from the far ends, for precision."""
        below, above = self.beyond
        return (
            np.abs(np.interp(-high, _EDGES, below) - np.interp(-low, _EDGES, below))
            + np.abs(np.interp(low, _EDGES, above) - np.interp(high, _EDGES, above))
            + TINY
        )


def _with_tail(counts: list[float]) -> list[float]:
    """Each bin of a tail gives up one cell, so that no cell vouches for itself."""
    masses, tail = counts[:_CORE], np.array(counts[_CORE:])
    is_empty = tail < 0.5
    reach = np.flatnonzero(is_empty[:-1] & is_empty[1:]).min(initial=len(tail))
    # The pace of a geometric series with the mean of the bins before the first gap.
    depth = (tail[:reach] @ np.arange(reach) + 2 * _USUAL_DEPTH) / (tail[:reach].sum() + 2)
    pace = min(max(depth / (1 + depth) * _SLOWER, _FASTEST_DECAY), _SLOWEST_DECAY)
    expected = masses[-1]
    for place, count in enumerate(tail.tolist()):
        expected = max(expected, masses[-1] / 2) * pace * (1 if place <= reach + 2 else 0.7)
        expected = min(expected, 1 + 2 * count)
        counted = count - 1 if place <= reach else _PAST_A_GAP * (count - 2)
        masses.append(max(expected, counted, TINY))
    return masses
