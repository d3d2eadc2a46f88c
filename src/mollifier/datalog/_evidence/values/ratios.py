"""How much likelier a difference is between the ends of a fact than between ends paired by chance.

Both densities are smoothed histograms, with bins that widen away from the facts' median.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It imports its parts when they are first used.
from jaxtyping import Float, Float32
from scipy.special import expit

BINS = 96  # They reach 1,500 widths from the median.
BINS_A_UNIT = 6  # Of the inverse hyperbolic sine of a difference.
_PRIOR_COUNT = 0.5  # Facts added to both sides of each bin, so that an empty one says nothing.
_BANDWIDTH = 6.0  # In bins, divided by the fifth root of the number of facts.
_NORMAL_TAIL = 2.44  # A normal's 95th percentile over its 75th, from the median.
_FENCE = 2.5  # An outlier is so many tails from the median: 4σ, for a normal.
_STEEPNESS = 4.0  # The log odds of being one rise by so much for each further tail.
_UNLIKELY = -1.0  # The log ratio below which chance explains an outlier better than the facts do.


class Ratio(NamedTuple):
    quantiles: list[float]  # Of the facts' differences, at 5, 25, 50, 75 and 95%.
    width: float
    logs: list[float]  # For each bin.

    @classmethod
    def fitted(cls, true: np.ndarray, chance: np.ndarray) -> tuple["Ratio", float]:
        """The ratio, and its mean log over the `true` differences, each left out in turn."""
        quantiles = np.quantile(true, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
        width = max((quantiles[3] - quantiles[1]) / 2, float(chance.std()) / 100) or 1.0
        ratio, bandwidth = cls(quantiles, width, []), _BANDWIDTH / len(true) ** 0.2
        own = ratio.bins(true)
        found, expected = (
            scipy.ndimage.gaussian_filter1d(
                np.bincount(bins, minlength=BINS) * len(true) / len(bins), bandwidth
            )
            + _PRIOR_COUNT
            for bins in (own, ratio.bins(chance))
        )
        itself = 1 / (bandwidth * np.sqrt(2 * np.pi))
        left_out = np.maximum(found[own] - itself, _PRIOR_COUNT) / expected[own]
        return ratio._replace(logs=np.log(found / expected).tolist()), float(
            np.log(left_out).mean()
        )

    def bins(self, differences: np.ndarray) -> np.ndarray:
        """NaN falls in a bin after the last."""
        widths = ((differences - self.quantiles[2]) / self.width).astype(np.float32)
        places = np.clip(np.arcsinh(widths) * BINS_A_UNIT + (BINS + 1) / 2, 0, BINS - 1)
        return np.fmin(places, BINS).astype(np.intp)

    def log(self, differences: Float[np.ndarray, "*some"]) -> Float32[np.ndarray, "*some"]:
        """0 for NaN."""
        return np.array([*self.logs, 0], np.float32)[self.bins(differences)]

    def outlying(self, differences: Float[np.ndarray, " some"]) -> Float[np.ndarray, " some"]:
        """The chance that each difference is a mistake. Heavy tails move the fence outwards."""
        low, lower, middle, upper, high = self.quantiles
        above = differences > middle
        tail = np.maximum(np.where(above, high - middle, middle - low), self.width)
        quartile = np.maximum(np.where(above, upper - middle, middle - lower), self.width)
        tail *= np.maximum(1, tail / quartile / _NORMAL_TAIL) ** 2
        chances = expit(_STEEPNESS * (np.abs(differences - middle) / tail - _FENCE))
        return np.where(self.log(differences) < _UNLIKELY, chances, 0)
