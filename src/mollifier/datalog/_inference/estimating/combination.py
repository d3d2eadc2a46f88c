"""One value and its variance, from what several rules suggest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It imports its parts when they are first used.
from jaxtyping import Bool, Float
from scipy.special import softmax

from mollifier.datalog._inference.estimating import noise
from mollifier.datalog._inference.estimating.noise import Vector
from mollifier.datalog._inference.estimating.paths import Found
from mollifier.datalog._inference.estimating.rules import Typical, ValueRule

Table = Float[np.ndarray, "rows rules_and_one"]  # The typical value comes last.

_POWER, _TYPICAL_TRUST = 1.5, -2.0  # Before any data. Rules overlap, so the best counts extra.
_PRIOR, _STRETCH_PRIOR = 0.5, 0.02  # The precisions of the parameters' normal priors.
_MOST_STRETCH = 4.5  # It gives the sum of three rules that each explain a third.
_MOST_STEPS = 40


class Suggestions(NamedTuple):
    values: Table
    variances: Table  # Infinite where a rule does not apply.

    @classmethod
    def of(
        cls, rules: Sequence[ValueRule], found: Sequence[Found], typical: Typical, rows: int
    ) -> "Suggestions":
        values = np.full((rows, len(rules) + 1), typical.value)
        variances = np.full(values.shape, np.inf)
        variances[:, -1] = typical.variance
        for place, (rule, own) in enumerate(zip(rules, found, strict=True)):
            values[own.rows, place], variances[own.rows, place] = rule.suggest(own)
        return cls(values, variances)

    def without(self, rules: Bool[np.ndarray, " rules_and_one"]) -> "Suggestions":
        return Suggestions(self.values, np.where(rules, np.inf, self.variances))

    @property
    def log_variances(self) -> Table:
        """Over each row's least, and 0 where a rule does not apply."""
        logs = np.log(self.variances / self.variances.min(axis=1, keepdims=True))
        return np.where(np.isfinite(logs), logs, 0)

    @property
    def agreement(self) -> Table:
        """Log weights that fall as a suggestion strays from the weighted median of its row."""
        order, rows = np.argsort(self.values, axis=1), np.arange(len(self.values))
        running = np.take_along_axis(1 / self.variances, order, axis=1).cumsum(axis=1)
        median = self.values[rows, order[rows, (running < running[:, -1:] / 2).sum(axis=1)]]
        logs = np.log(noise.weights((self.values - median[:, None]) ** 2 / self.variances))
        return np.where(np.isfinite(self.variances), logs, -np.inf)

    @property
    def weakness(self) -> Vector:
        """The share of the variance that a row's best rule leaves."""
        return self.variances.min(axis=1) / self.variances[:, -1]


class Combined(NamedTuple):
    values: Vector
    variances: Vector
    weights: Table  # Each row adds up to 1. Only the typical value's can be negative.


class Combination(NamedTuple):
    """A suggestion's share is softmax(trust − power · log variance + agreement).

    Where several weak rules each see a part of the truth, their mean falls short of their sum, so
    its distance from the typical value is multiplied by 1 + stretch · weakness · (1 − Σ share²).
    """

    trust: Float[np.ndarray, " rules_and_one"]
    power: float
    stretch: float
    noise: Float[np.ndarray, " sizes"]
    floor: float

    @classmethod
    def fitted(cls, suggested: Suggestions, values: Vector, floor: float) -> "Combination":
        """The weights that best give these stored values."""
        rules = suggested.values.shape[1] - 1
        prior = np.array([*[0.0] * rules, _TYPICAL_TRUST, _POWER, 0])
        precision = np.array([*[_PRIOR] * (rules + 2), _STRETCH_PRIOR])
        objective = _Objective(suggested, values)

        def penalised(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = objective(point)
            return loss + precision @ (point - prior) ** 2 / 2, gradient + precision * (
                point - prior
            )

        bounds = [*[(None, None)] * (rules + 1), (0, None), (0, _MOST_STRETCH)]
        options = {"maxiter": _MOST_STEPS}
        point = scipy.optimize.minimize(
            penalised, prior, jac=True, bounds=bounds, options=options
        ).x
        combination = cls(point[:-2], point[-2], point[-1], np.zeros(0), floor)
        estimates, sizes, _ = combination._weighed(suggested)
        _, theta = noise.regress(sizes[:, :0], values - estimates, sizes, floor)
        return combination._replace(noise=theta)

    def combine(self, suggested: Suggestions) -> Combined:
        values, sizes, weights = self._weighed(suggested)
        return Combined(values, self.floor + sizes @ self.noise, weights)

    def _weighed(self, suggested: Suggestions) -> tuple[Vector, np.ndarray, Table]:
        """Estimates, what their variances are made of, and the weights that give them."""
        logits = self.trust - self.power * suggested.log_variances + suggested.agreement
        shares = softmax(logits, axis=1)
        gain = 1 + self.stretch * suggested.weakness * (1 - np.square(shares).sum(axis=1))
        weights = shares * gain[:, None]
        weights[:, -1] += 1 - gain
        values = (weights * suggested.values).sum(axis=1)
        sizes = [
            1 / (1 / suggested.variances).sum(axis=1),  # If the rules were independent.
            suggested.variances.min(axis=1),  # If they all repeated the best.
            (shares * (suggested.values - values[:, None]) ** 2).sum(axis=1),
        ]
        return values, np.column_stack(sizes), weights


class _Objective:
    """The loss of a combination's trusts, power and stretch, with its gradient."""

    def __init__(self, suggested: Suggestions, values: Vector) -> None:
        typical = suggested.values[:, -1]
        self._wanted, self._offered = values - typical, suggested.values - typical[:, None]
        self._logs, self._agreement = suggested.log_variances, suggested.agreement
        self._weakness, self._variances = suggested.weakness, suggested.variances.min(axis=1)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        trust, power, stretch = point[:-2], point[-2], point[-1]
        shares = softmax(trust - power * self._logs + self._agreement, axis=1)
        mean = (shares * self._offered).sum(axis=1)
        room = self._weakness * (1 - np.square(shares).sum(axis=1))
        gain = 1 + stretch * room
        errors = gain * mean - self._wanted
        slopes = noise.weights(errors**2 / self._variances) * errors / self._variances
        by_share = gain[:, None] * self._offered
        by_share -= 2 * stretch * (self._weakness * mean)[:, None] * shares
        by_logit = shares * (by_share - (shares * by_share).sum(axis=1, keepdims=True))
        by_logit *= slopes[:, None]
        gradient = [*by_logit.sum(axis=0), -(by_logit * self._logs).sum(), slopes @ (room * mean)]
        return float(noise.losses(errors, self._variances).sum()), np.array(gradient)
