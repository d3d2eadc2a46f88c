"""Logistic regression on facts, with weights that all relations share and a few of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.special import expit

OWN = 3  # Each relation has a weight of its own for the first so many features.

# The precision of each weight's normal prior. The intercept is nearly free.
_INTERCEPT, _SHARED, _OWN = 0.1, 10.0, (5.0, 100.0, 100.0)
_FEWEST_FOR_OWN = 5  # True examples. With fewer, a relation's own weights would stay near 0.
_MOST_STEPS, _GOOD_ENOUGH = 30, 0.02  # The latter is a fall in the summed loss, in nats.

# From linear predictors and one more parameter, whose prior is a standard normal, to the labels'
# log odds and their derivatives along each of the two.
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
    by_relation: Mapping[int, list[float]] = field(default_factory=dict)  # Added to the first few.

    def linear(self, rows: Rows) -> Float[np.ndarray, " facts"]:
        relations, places = np.unique(rows.relations, return_inverse=True)
        own = np.array([self.by_relation.get(r, [0.0] * OWN) for r in relations.tolist()])
        extra = (own.reshape(-1, OWN)[places] * rows.values[:, :OWN]).sum(axis=1)
        return rows.values @ self._vector(rows) + extra

    def fitted(
        self,
        rows: Rows,
        labels: Bool[np.ndarray, " facts"],
        counts: Float[np.ndarray, " facts"],
        link: Link = lambda linear, extra: (linear, 1 + 0 * linear, 0 * linear),
    ) -> tuple["Logistic", float]:
        """The most probable weights and extra parameter, with these weights as the prior's mean.

        Each row stands for `counts` facts. The method is Fisher scoring.
        """
        relations = np.flatnonzero(np.bincount(rows.relations[labels]) >= _FEWEST_FOR_OWN)
        shared, own, size = rows.values, _own_features(rows, relations), len(rows.names)
        prior = np.concatenate([self._vector(rows), np.zeros(1 + own.shape[1])])
        precision = np.array([_INTERCEPT, *[_SHARED] * (size - 1), 1, *_OWN * len(relations)])

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
            log_odds, *slopes = link(shared @ point[:size] + own @ point[size + 1 :], point[size])
            loss = counts @ np.logaddexp(0, np.where(labels, -log_odds, log_odds))
            return loss + precision @ (point - prior) ** 2 / 2, expit(log_odds), *slopes  # type: ignore[return-value]

        point, state = prior, evaluate(prior)
        for _ in range(_MOST_STEPS):
            loss, chances, along_linear, along_extra = state
            wide = np.column_stack([shared * along_linear[:, None], along_extra])
            thin = csr_array(own * along_linear[:, None])
            errors, spread = (
                counts * (chances - labels),
                (counts * chances * (1 - chances))[:, None],
            )
            gradient = np.append(errors @ wide, errors @ thin) + precision * (point - prior)
            cross, corner = thin.T @ (wide * spread), (thin.T @ (thin * spread)).toarray()
            information = np.block([[wide.T @ (wide * spread), cross.T], [cross, corner]])
            step = np.linalg.solve(information + np.diag(precision), gradient)
            while step @ gradient > _GOOD_ENOUGH and (state := evaluate(point - step))[0] >= loss:
                step /= 2
            if step @ gradient <= _GOOD_ENOUGH:
                break
            point = point - step
        weights = dict(zip(rows.names, point.tolist(), strict=False))
        each = zip(relations.tolist(), point[size + 1 :].reshape(-1, OWN).tolist(), strict=True)
        return Logistic(weights, dict(each)), float(point[size])

    def _vector(self, rows: Rows) -> np.ndarray:
        return np.array([self.weights.get(name, 0.0) for name in rows.names])


def _own_features(rows: Rows, relations: np.ndarray) -> csr_array:
    """The first few features, moved into a block of columns for each of `relations`."""
    chosen = np.flatnonzero(np.isin(rows.relations, relations))
    columns = OWN * relations.searchsorted(rows.relations[chosen])[:, None] + np.arange(OWN)
    cells = rows.values[chosen, :OWN].ravel(), (chosen.repeat(OWN), columns.ravel())
    return csr_array(cells, (len(rows.relations), OWN * len(relations)))
