"""Logistic regression on facts, with weights that all relations share and a few of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.special import expit

# The precision of each parameter's normal prior. The intercept is nearly free.
_INTERCEPT, _SHARED, _EXTRA = 0.1, 30.0, 1.0
_OWN = (5.0, 100.0, 100.0)  # Each relation adds weights of its own to the first three features'.
_FEWEST_FOR_OWN = 5  # True examples. With fewer, a relation's own weights would stay near 0.
_MOST_STEPS, _GOOD_ENOUGH = 30, 0.01  # The latter is a fall in the summed loss, in nats.

# From the rows' linear predictors and one extra parameter, to their labels' log odds
# and their derivatives along each of the two.
Link = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Rows(NamedTuple):
    """Facts, by their features. The first feature is the constant 1."""

    names: tuple[str, ...]
    values: Float[np.ndarray, "facts features"]
    relations: Int[np.ndarray, " facts"]

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        names, values, relations = zip(*parts, strict=True)
        return cls(names[0], np.concatenate(values), np.concatenate(relations))

    def column(self, name: str) -> Float[np.ndarray, " facts"]:
        return self.values[:, self.names.index(name)]

    def at(self, places: np.ndarray) -> "Rows":
        return Rows(self.names, self.values[places], self.relations[places])


@dataclass(frozen=True)
class Logistic:
    weights: Mapping[str, float]  # By feature. One that is not named has none.
    extra: float = 0.0  # For the link.
    by_relation: Mapping[int, list[float]] = field(default_factory=dict)  # Added to those.

    def linear(self, rows: Rows) -> Float[np.ndarray, " facts"]:
        relations, places = np.unique(rows.relations, return_inverse=True)
        own = self._own(relations)[places] * rows.values[:, : len(_OWN)]
        return rows.values @ self._shared(rows) + own.sum(axis=1)

    def fitted(
        self,
        rows: Rows,
        labels: Bool[np.ndarray, " facts"],
        counts: Float[np.ndarray, " facts"],
        link: Link,
        guess: "Logistic | None" = None,
    ) -> "Logistic":
        """The most probable parameters, with these as the prior's mean, by Fisher scoring.

        Each row stands for `counts` facts. A good `guess` at the weights only saves time.
        """
        relations = np.flatnonzero(np.bincount(rows.relations[labels]) >= _FEWEST_FOR_OWN)
        size = len(rows.names)
        prior, start = (
            np.concatenate([each._shared(rows), [self.extra], each._own(relations).ravel()])
            for each in (self, guess or self)
        )
        precision = np.array([_INTERCEPT, *[_SHARED] * (size - 1), _EXTRA, *_OWN * len(relations)])

        def model_at(point: np.ndarray) -> Logistic:
            own = point[size + 1 :].reshape(-1, len(_OWN)).tolist()
            weights = dict(zip(rows.names, point.tolist(), strict=False))
            return Logistic(
                weights, float(point[size]), dict(zip(relations.tolist(), own, strict=True))
            )

        def loss(point: np.ndarray) -> float:
            log_odds = link(model_at(point).linear(rows), point[size])[0]
            penalty = precision @ (point - prior) ** 2 / 2
            return counts @ np.logaddexp(0, np.where(labels, -log_odds, log_odds)) + penalty

        def derivatives(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_odds, along_linear, along_extra = link(model_at(point).linear(rows), point[size])
            shared = np.column_stack([rows.values * along_linear[:, None], along_extra])
            own = _by_relation(shared[:, : len(_OWN)], rows.relations, relations)
            errors = counts * (expit(log_odds) - labels)
            spread = (counts * expit(log_odds) * expit(-log_odds))[:, None]
            cross, corner = own.T @ (shared * spread), (own.T @ (own * spread)).toarray()
            information = np.block([[shared.T @ (shared * spread), cross.T], [cross, corner]])
            gradient = np.append(errors @ shared, errors @ own) + precision * (point - prior)
            return gradient, information + np.diag(precision)

        return model_at(newton(loss, derivatives, start))

    def _shared(self, rows: Rows) -> np.ndarray:
        return np.array([self.weights.get(name, 0.0) for name in rows.names])

    def _own(self, relations: np.ndarray) -> np.ndarray:
        own = [self.by_relation.get(relation, [0.0] * len(_OWN)) for relation in relations.tolist()]
        return np.array(own).reshape(-1, len(_OWN))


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
