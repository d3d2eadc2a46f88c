"""Logistic regression on facts, with weights that all relations share and a few of their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.special import expit

# Each parameter has a normal prior. These are their precisions, or 1 / variance.
_INTERCEPT = 0.1
_SHARED = 30.0
_EXTRA = 1.0
_OWN = (5.0, 300.0, 300.0, 200.0, 0.5)  # Of a relation's own weights for the first features.

_FEWEST_FOR_OWN = 5  # True examples. With fewer, a relation's own weights would stay near 0.
_MOST_STEPS = 30
_GOOD_ENOUGH = 0.01  # A step that would lower the summed loss by fewer nats is not taken.

# From the rows' linear predictors and one extra parameter, to their labels' log odds
# and the derivatives of those along each of the two.
Link = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray, np.ndarray]]


class FeatureRows(NamedTuple):
    """Facts, by their features. The first feature is the constant 1."""

    names: Sequence[str]
    values: Float[np.ndarray, "facts features"]
    relations: Int[np.ndarray, " facts"]

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], relations: np.ndarray) -> "FeatureRows":
        return cls(list(columns), np.stack([*columns.values()], axis=1, dtype=float), relations)

    @classmethod
    def joined(cls, parts: Sequence["FeatureRows"]) -> "FeatureRows":
        names, values, relations = zip(*parts, strict=True)
        return cls(names[0], np.concatenate(values), np.concatenate(relations))

    def column(self, name: str) -> Float[np.ndarray, " facts"]:
        return self.values[:, self.names.index(name)]

    def at(self, places: np.ndarray) -> "FeatureRows":
        return FeatureRows(self.names, self.values[places], self.relations[places])


@dataclass(frozen=True, eq=False)
class Logistic:
    names: list[str]
    weights: Float[np.ndarray, " features"]
    # What each relation adds to the first few weights. Relations past the last row add nothing.
    own: Float[np.ndarray, "relations few"] = field(
        default_factory=lambda: np.zeros((0, len(_OWN)))
    )
    extra: float = 0.0  # The link's parameter.

    @classmethod
    def of(cls, names: Sequence[str], weights: Mapping[str, float]) -> "Logistic":
        """A model in which a few features have weights, and the others have none."""
        values = np.zeros(len(names))
        values[[names.index(name) for name in weights]] = list(weights.values())
        return cls(list(names), values)

    def linear(self, rows: FeatureRows) -> Float[np.ndarray, " facts"]:
        """The rows may lack the features of some evidence, as they do when facts are audited."""
        weights = self.weights[[self.names.index(name) for name in rows.names]]
        own = self._own(rows.relations) * rows.values[:, : len(_OWN)]
        return rows.values @ weights + own.sum(axis=1)

    def fitted(
        self,
        rows: FeatureRows,
        labels: Bool[np.ndarray, " facts"],
        counts: Float[np.ndarray, " facts"],
        link: Link,
        guess: "Logistic | None" = None,
    ) -> "Logistic":
        """The most probable parameters, with these as the prior's mean, by Fisher scoring.

        Each row stands for `counts` facts. A good `guess` at the parameters only saves time.
        """
        relations = np.flatnonzero(np.bincount(rows.relations[labels]) >= _FEWEST_FOR_OWN)
        size = len(rows.names)
        blocks = _by_relation(rows.values[:, : len(_OWN)], rows.relations, relations)
        prior, start = (
            np.concatenate([each.weights, [each.extra], each._own(relations).ravel()])
            for each in (self, guess or self)
        )
        precision = np.array([_INTERCEPT, *[_SHARED] * (size - 1), _EXTRA, *_OWN * len(relations)])

        def linked(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return link(rows.values @ point[:size] + blocks @ point[size + 1 :], point[size])

        def loss(point: np.ndarray) -> float:
            penalty = precision @ (point - prior) ** 2 / 2
            return cross_entropy(linked(point)[0], labels, counts) + penalty

        def derivatives(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_odds, along_linear, along_extra = linked(point)
            chances = expit(log_odds)
            errors, spread = counts * (chances - labels), np.sqrt(counts * chances * (1 - chances))
            gradient = np.concatenate(
                [
                    (errors * along_linear) @ rows.values,
                    [errors @ along_extra],
                    (errors * along_linear) @ blocks,
                ]
            )
            scale = (along_linear * spread)[:, None]
            shared, own = (
                np.column_stack([rows.values * scale, along_extra * spread]),
                blocks * scale,
            )
            cross = own.T @ shared
            information = np.block([[shared.T @ shared, cross.T], [cross, (own.T @ own).toarray()]])
            return gradient + precision * (point - prior), information + np.diag(precision)

        best = newton(loss, derivatives, start)
        own = np.zeros((relations.max(initial=-1) + 1, len(_OWN)))
        own[relations] = best[size + 1 :].reshape(-1, len(_OWN))
        return Logistic(self.names, best[:size], own, float(best[size]))

    def _own(self, relations: np.ndarray) -> np.ndarray:
        return np.vstack([self.own, np.zeros(len(_OWN))])[np.minimum(relations, len(self.own))]


def cross_entropy(log_odds: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> float:
    """The summed loss, in nats."""
    return float(counts @ np.logaddexp(0, np.where(labels, -log_odds, log_odds)))


def newton(
    loss: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    point: np.ndarray,
) -> np.ndarray:
    """Where a summed loss is least, given its gradient and curvature. Bad steps are halved."""
    least = loss(point)
    for _ in range(_MOST_STEPS):
        gradient, curvature = derivatives(point)
        step = np.linalg.solve(curvature, gradient)
        while step @ gradient > _GOOD_ENOUGH and not (lower := loss(point - step)) < least:
            step /= 2
        if not step @ gradient > _GOOD_ENOUGH:
            break
        point, least = point - step, lower
    return point


def _by_relation(values: np.ndarray, of_rows: np.ndarray, relations: np.ndarray) -> csr_array:
    """The rows of `relations`, each moved into its relation's own block of columns."""
    chosen, width = np.flatnonzero(np.isin(of_rows, relations)), values.shape[1]
    columns = width * relations.searchsorted(of_rows[chosen])[:, None] + np.arange(width)
    cells = values[chosen].ravel(), (chosen.repeat(width), columns.ravel())
    return csr_array(cells, (len(of_rows), width * len(relations)))
