"""Weighing the features on validation facts: a softmax regression, solved by Newton's method."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._scoring.samples import Samples

_PULL_TO_USUAL = 1.0
_PULL_TO_GRAPH = 10.0
_MOST_STEPS = 25
_GOOD_ENOUGH = 0.01  # A fall in the summed loss, in nats, that is not worth another step.

Weights = Float[np.ndarray, " features"]


def for_graph(samples: Samples, usual: Weights, guess: Weights) -> Weights:
    """One set of weights for all relations. A good `guess` only saves time."""
    return _fit(samples, usual, _PULL_TO_USUAL, guess)


def for_directions(
    samples: Samples, overall: Weights, directions: int, workers: WorkerPool
) -> Float[np.ndarray, "directions_and_one features"]:
    """Each direction's own weights, pulled toward the graph's, which follow as a last row."""

    def fit(direction: int) -> Weights:
        own = samples.of_queries(samples.direction == direction)
        return _fit(own, overall, _PULL_TO_GRAPH, overall) if len(own.asked) else overall

    return np.array([*workers.map(fit, range(directions)), overall], np.float32)


def mean_loss(samples: Samples, weights: Weights) -> float:
    """The cross-entropy of an answer against its query's rivals."""
    return float(np.logaddexp(0, _compare(samples, weights)[1]).mean())


def _fit(samples: Samples, anchor: Weights, pull: float, guess: Weights) -> Weights:
    def objective(weights: Weights) -> float:
        penalty = pull / 2 * float(np.square(weights - anchor).sum())
        return mean_loss(samples, weights) * len(samples.asked) + penalty

    weights = guess.astype(float)
    loss = objective(weights)
    for _ in range(_MOST_STEPS):
        gradient, hessian = _derivatives(samples, weights)
        gradient += pull * (weights - anchor)
        step = np.linalg.solve(hessian + pull * np.eye(len(weights)), gradient)
        while step @ gradient > _GOOD_ENOUGH and (lower := objective(weights - step)) >= loss:
            step /= 2
        if step @ gradient <= _GOOD_ENOUGH:
            break
        weights, loss = weights - step, lower
    return weights


def _compare(samples: Samples, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Each rival's share of its query's rivals, and the log odds against each answer."""
    rivals, answers = samples.sums(weights[None])
    rivals = np.where(samples.counts > 0, rivals, np.float32(-1e30))
    top = rivals.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(rivals - top, -60)) * samples.counts
    totals = np.maximum(shares.sum(axis=1, keepdims=True), np.float32(1e-30))
    return shares / totals, (top + np.log(totals))[samples.asked, 0].astype(float) - answers


def _derivatives(samples: Samples, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    shares, odds_against = _compare(samples, weights)
    missed = expit(odds_against)
    typical = (shares[:, None] @ samples.rivals)[:, 0]
    gaps = (typical[samples.asked] - samples.answers).astype(float)
    concern = np.bincount(samples.asked, missed, len(shares)).astype(np.float32)
    spread = (samples.rivals - typical[:, None]) * np.sqrt(shares * concern[:, None])[..., None]
    spread = spread.reshape(-1, len(weights))
    return missed @ gaps, spread.T @ spread + gaps.T @ (gaps * (missed * (1 - missed))[:, None])
