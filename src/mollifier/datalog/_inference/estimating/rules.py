"""Rules for a value, such as birth(X) ≈ birth(father of X) + 33, each with its variance."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier.datalog._inference.estimating import noise
from mollifier.datalog._inference.estimating.noise import Vector
from mollifier.datalog._inference.estimating.paths import Found, Path

FEWEST_EXAMPLES = 6
_NEAR_ONE = 0.1  # Between like quantities, a slope this close to 1 is taken to be 1.
_FINEST = 1e-3  # The least error that a rule may claim, over the spread of the attribute.
_COST = 1.5  # Of a parameter, in nats: a little above Akaike's, as many rules are tried.


class Typical(NamedTuple):
    """What can be said of a value without any rule."""

    value: float
    variance: float
    floor: float  # Of any variance.

    @classmethod
    def of(cls, values: Vector) -> "Typical":
        # Counts and rounded values are often tied, which must not pass for precision.
        distinct, counts = np.unique(values, return_counts=True)
        gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
        step = np.median(np.minimum(gaps[:-1], gaps[1:]).repeat(counts)) if len(counts) > 1 else 0
        floor = max(float(step) ** 2 / 12, (_FINEST * (float(values.std()) or 1e-6)) ** 2)
        ones = np.ones((len(values), 1))
        [value], [variance] = noise.regress(ones, values, ones, floor)
        return cls(float(value), float(variance) + floor, floor)


class ValueRule(NamedTuple):
    """offset + slope · mean + control_slope · gap, of what its path finds."""

    path: Path
    offset: float
    slope: float
    control_slope: float
    noise: Float[np.ndarray, " sizes"]
    floor: float
    gain: float  # In log likelihood over the typical value, less the cost of its parameters.

    @classmethod
    def fitted(
        cls, path: Path, found: Found, values: Vector, typical: Typical, is_like: bool
    ) -> "ValueRule":
        """From the stored `values` of the entities that `found` has a row for.

        `is_like` says that the path leads to the same kind of quantity.
        """
        centre, sizes, floor = found.mean.mean(), _sizes(found), typical.floor
        inputs = np.column_stack([np.ones(len(values)), found.gap, found.mean - centre])
        beta, theta = noise.regress(inputs, values, sizes, floor)
        slope = beta[2]
        # Leaving an entity out of a large group moves its mean away, which is no relationship.
        is_artefact = path.is_to_peers and not 0 <= slope <= 1
        if is_artefact or (is_like and abs(slope - 1) < _NEAR_ONE):
            slope = float(slope > 0)
            beta, theta = noise.regress(inputs[:, :2], values - slope * inputs[:, 2], sizes, floor)
        rule = cls(path, beta[0] - slope * centre, slope, beta[1], theta, floor, 0)
        suggested, variances = rule.suggest(found)
        gains = noise.losses(values - typical.value, typical.variance)
        gains -= noise.losses(values - suggested, variances)
        parameters = 3 + 2 * (found.members.max() > 1) + (path.control is not None)
        gain = float(gains.sum() - _COST * parameters) if slope else 0.0
        # The coefficients are uncertain too, so with few examples no row is sure.
        floor += float(np.median(variances)) * parameters / len(values)
        return rule._replace(floor=floor, gain=gain)

    def suggest(self, found: Found) -> tuple[Vector, Vector]:
        """A value and its variance for each row."""
        values = self.offset + self.slope * found.mean + self.control_slope * found.gap
        return values, self.floor + _sizes(found) @ self.noise + self.slope**2 * found.variance


def _sizes(found: Found) -> Float[np.ndarray, "rows sizes"]:
    """What a rule's variance is made of: few members, and members that differ, both add to it."""
    return np.column_stack([np.ones(len(found.rows)), 1 / found.members**2, found.spread**2])
