"""Weighing the features on validation facts: a softmax regression, solved by Newton's method."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._probability.logistic import newton
from mollifier.datalog._training.samples import Samples

# The strengths of regularisation.
_TOWARD_DEFAULT = 1.0  # Draws the whole graph's weights toward the defaults.
_TOWARD_GRAPH = 10.0  # Draws each direction's weights toward the whole graph's.

Weights = Float[np.ndarray, " features"]


def for_graph(samples: Samples, default: Weights) -> Weights:
    """One set of weights for all relations."""
    return _fit(samples, default, _TOWARD_DEFAULT)


def for_directions(
    samples: Samples, overall: Weights, directions: int, workers: WorkerPool
) -> Float[np.ndarray, "directions_and_one features"]:
    """Each direction's own weights, regularised toward the graph's, which follow as a last row."""

    def fit(direction: int) -> Weights:
        own = samples.of_queries(samples.direction == direction)
        return _fit(own, overall, _TOWARD_GRAPH) if len(own.asked) else overall

    return np.array([*workers.map(fit, range(directions)), overall], np.float32)


def losses(samples: Samples, weights: Float[np.ndarray, "rows features"]) -> np.ndarray:
    """The cross-entropy of each answer against its query's negatives."""
    return np.logaddexp(0, _compare(samples, weights)[1])


def _fit(samples: Samples, anchor: Weights, strength: float) -> Weights:
    def objective(weights: Weights) -> float:
        penalty = strength / 2 * float(np.square(weights - anchor).sum())
        return float(losses(samples, weights[None]).sum()) + penalty

    def derivatives(weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = _derivatives(samples, weights)
        return gradient + strength * (weights - anchor), hessian + strength * np.eye(len(weights))

    return newton(objective, derivatives, anchor.astype(float))


def _compare(samples: Samples, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each negative's share of its query's negatives, and the log odds against each answer."""
    negatives, answers = samples.sums(weights)
    negatives = np.where(samples.counts > 0, negatives, np.float32(-1e30))
    top = negatives.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(negatives - top, -60)) * samples.counts
    totals = np.maximum(shares.sum(axis=1, keepdims=True), np.float32(1e-30))
    return shares / totals, (top + np.log(totals))[samples.asked, 0].astype(float) - answers


def _derivatives(samples: Samples, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    shares, odds_against = _compare(samples, weights[None])
    missed = expit(odds_against)
    typical = (shares[:, None] @ samples.negatives)[:, 0]
    gaps = (typical[samples.asked] - samples.answers).astype(float)
    concern = np.bincount(samples.asked, missed, len(shares)).astype(np.float32)
    spread = (samples.negatives - typical[:, None]) * np.sqrt(shares * concern[:, None])[..., None]
    spread = spread.reshape(-1, len(weights))
    return missed @ gaps, spread.T @ spread + gaps.T @ (gaps * (missed * (1 - missed))[:, None])
