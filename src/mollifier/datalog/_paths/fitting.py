"""Weighing one direction's rules together, by cross-entropy over each example's candidates.

A rule's mass m counts in two ways. *Pooled*, as `gain · log(1 + Σ strength · m)`, rules are
alternatives: one good proof is enough. As *votes*, `Σ vote · m / (m + scale)`, they corroborate
one another, and a rule can count against an answer.
"""

from typing import NamedTuple

import numba
import numpy as np
import scipy.optimize
import scipy.sparse
from jaxtyping import Float, Float32

from mollifier.datalog._paths.examples import Examples

_USUAL_STRENGTH = 100.0
_BREVITY = 0.7  # What each further step does to a rule's usual strength.
_PULL_STRENGTH, _PULL_VOTE, _PULL_GAIN, _PULL_PRIOR = 0.5, 10.0, 3.0, 0.3
_ITERATIONS = 40
_SCALE = 1.0

WEIGHTS = np.dtype([(name, np.float32) for name in ("strength", "vote", "scale", "use")])


class Fitted(NamedTuple):
    rules: np.ndarray  # Of WEIGHTS. `use` is a rule's mean part of the pool that proves a fact.
    gain: float
    priors: Float32[np.ndarray, " priors"]


def fit(
    examples: Examples, lengths: np.ndarray, priors: Float32[np.ndarray, "rows priors"]
) -> Fitted:
    """`priors` are fitted too, so that no rule is paid for doing their work."""
    arrivals, count = examples.arrivals, len(lengths)
    places = (arrivals["entity"], arrivals["rule"])
    masses = scipy.sparse.csr_array((arrivals["mass"], places), (len(examples.entity), count))
    proving = masses[examples.first_row[:-1]]
    support = np.bincount(proving.indices, minlength=count)
    scale = _SCALE * np.exp(
        np.bincount(proving.indices, np.log(proving.data), count) / np.maximum(support, 1)
    )
    saturated = masses.data / (masses.data + scale.astype(np.float32)[masses.indices])
    table = (
        masses.indptr.astype(np.uint32),
        masses.indices.astype(np.uint32),
        masses.data,
        saturated,
    )
    sizes, examples_count = [count, count, 1, priors.shape[1]], len(examples.first_row) - 1
    usual = np.repeat([np.log(_USUAL_STRENGTH), 0, 1, 0], sizes)
    usual[:count] += lengths * np.log(_BREVITY)
    pull = np.repeat([_PULL_STRENGTH, _PULL_VOTE, _PULL_GAIN, _PULL_PRIOR], sizes)
    curvature = np.concatenate(
        [0.02 * support, 0.05 * support, [examples_count], np.full(sizes[3], 0.2 * examples_count)]
    )
    unit = 1 / np.sqrt(pull + curvature)
    offsets = np.log(examples.count)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shift = scaled * unit
        value, gradient = cross_entropy(usual + shift, examples.first_row, offsets, priors, *table)
        return value + (pull * shift) @ shift / 2, (gradient + pull * shift) * unit

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5, "maxcor": 6}
    found = scipy.optimize.minimize(loss, 0 * usual, jac=True, method="L-BFGS-B", options=options)
    best = usual + found.x * unit
    rules = np.empty(count, WEIGHTS)
    rules["strength"], rules["vote"] = np.exp(np.minimum(best[:count], 30)), best[count : 2 * count]
    rules["scale"] = scale
    rules["use"] = (
        rules["strength"] * (proving.T @ (1 / (1 + proving @ rules["strength"]))) / examples_count
    )
    return Fitted(rules, max(0.0, float(best[2 * count])), best[2 * count + 1 :].astype(np.float32))


@numba.njit(cache=True, nogil=True, fastmath=True)
def cross_entropy(
    parameters: Float[np.ndarray, " parameters"],
    first_row: np.ndarray,
    offsets: np.ndarray,
    priors: np.ndarray,
    first_entry: np.ndarray,
    rules: np.ndarray,
    masses: np.ndarray,
    saturated: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The loss and its gradient, for log strengths, votes, the gain and the priors' weights."""
    count = (len(parameters) - 1 - priors.shape[1]) // 2
    gain, gradient, loss = parameters[2 * count], np.zeros(len(parameters)), 0.0
    weights, slopes = np.empty((count, 2)), np.zeros((count, 2))
    for rule in range(count):
        weights[rule, 0], weights[rule, 1] = (
            np.exp(min(parameters[rule], 30)),
            parameters[count + rule],
        )
    logits, pools, logs = np.empty(len(offsets)), np.empty(len(offsets)), np.empty(len(offsets))
    for example in range(len(first_row) - 1):
        rows, top, total = range(first_row[example], first_row[example + 1]), -1e300, 0.0
        for row in rows:
            pool, logit = 1.0, np.float64(offsets[row])
            for entry in range(first_entry[row], first_entry[row + 1]):
                pool += weights[rules[entry], 0] * masses[entry]
                logit += weights[rules[entry], 1] * saturated[entry]
            for prior in range(priors.shape[1]):
                logit += parameters[2 * count + 1 + prior] * priors[row, prior]
            pools[row], logs[row] = pool, np.log(pool)
            logits[row] = logit + gain * logs[row]
            top = max(top, logits[row])
        loss += top - logits[rows.start]
        for row in rows:
            logits[row] = np.exp(logits[row] - top)
            total += logits[row]
        loss += np.log(total)
        for row in rows:
            error = logits[row] / total - (row == rows.start)
            pooled = error * gain / pools[row]
            for entry in range(first_entry[row], first_entry[row + 1]):
                slopes[rules[entry], 0] += pooled * masses[entry]
                slopes[rules[entry], 1] += error * saturated[entry]
            gradient[2 * count] += error * logs[row]
            for prior in range(priors.shape[1]):
                gradient[2 * count + 1 + prior] += error * priors[row, prior]
    for rule in range(count):
        gradient[rule], gradient[count + rule] = slopes[rule, 0] * weights[rule, 0], slopes[rule, 1]
    return loss, gradient
