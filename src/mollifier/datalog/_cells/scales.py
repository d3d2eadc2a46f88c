"""Numbers on a scale where their differences compare."""

from dataclasses import dataclass

import numpy as np

_SKEWED = 2.0  # How many times longer the upper tail is than the lower, to call for logarithms.
DAY = 86_400.0
YEAR = 365.2425 * DAY


@dataclass(frozen=True)
class Scale:
    """Linear, or logarithmic above `knee`. Below the knee it turns linear, so 0 does no harm."""

    knee: float = 0.0

    @classmethod
    def logarithmic(cls, values: np.ndarray) -> "Scale":
        """The logarithmic scale for these values, or the linear one if many are negative."""
        positive = values[values > 0]
        if len(positive) < 2 or np.mean(values < 0) > 0.05:
            return cls()
        smallest = float(np.quantile(positive, 0.05))
        return cls(smallest if np.mean(values <= 0) > 0.01 else smallest / 100)

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / (2 * self.knee)) if self.knee else values

    def back(self, scaled: np.ndarray) -> np.ndarray:
        return 2 * self.knee * np.sinh(np.clip(scaled, -200, 200)) if self.knee else scaled


def is_skewed(values: np.ndarray) -> bool:
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    return bool(high - middle > _SKEWED * (middle - low))


def typical_size(values: np.ndarray) -> float:
    """The median of their sizes, or the mean where most are 0. It is never 0 itself."""
    sizes = np.abs(values)
    return float(np.median(sizes) or sizes.mean() or 1.0)
