"""Weighing one direction's rules together, by cross-entropy over each example's candidates.

A rule's mass m counts in two ways. *Pooled*, as `gain · log(1 + Σ strength · m)`, rules are
alternatives: one good proof is enough. As *votes*, `Σ vote · m / (m + scale)`, they corroborate
one another, and a rule can count against an answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # It imports its parts when they are first used.
from jaxtyping import Float, Float32, Int

from mollifier._runtime.jit import kernel
from mollifier.datalog._evidence.paths.examples import Examples

_DEFAULT_STRENGTH = 5000.0  # One path of typical mass then makes an answer far likelier than none.
_BREVITY = 0.5  # Each step of a body multiplies the rule's default strength by this.
_SURE = 0.7  # The precision of a rule that makes longer ones for the same facts superfluous.
_NEARLY_ALWAYS_WRONG = 0.1  # A less precise rule gets credit only for what sure rules do not prove.
# A rule with no such credit starts with a vote against, if both its precision and the share of the
# facts that it proves are below this.
_SELDOM = 0.02
_VOTE_AGAINST = -8.0  # One path of typical mass casts a fifth of a vote.
_LUCKY = 2  # Up to this many of the facts that an imprecise rule proves are put down to chance.
_WEAKEST = 1e-6  # The least share of its default strength that any rule keeps.
_LEAST_NOVELTY = 0.02  # A superfluous rule keeps this share of its default strength.
_NEAR_CERTAIN = 0.95  # The precision from which a rule is taken to be always right,
_AMPLE_SUPPORT = 20  # if it proves at least this many facts.
_SCALE = 4.0  # A vote is half cast at this many times a rule's typical mass.
# How hard each is drawn to its default: the log strengths, the votes, the gain and the priors.
_REGULARISATION = (0.7, 10.0, 3.0, 0.3)
_ITERATIONS = 25  # Of L-BFGS. Stopping early regularises too.
_FEW_ENTRIES = 200_000  # Up to here, SciPy's products are about as quick as the kernel.

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # With its gradient.

WEIGHTS = np.dtype([(name, np.float32) for name in ("strength", "vote", "scale", "use")])


class Fitted(NamedTuple):
    rules: np.ndarray  # Of WEIGHTS. `use` is a rule's mean part of the pool that proves a fact.
    gain: float
    priors: Float32[np.ndarray, " priors"]


def fit(
    examples: Examples,
    lengths: Int[np.ndarray, " rules"],
    answers: Int[np.ndarray, " examples"],
) -> Fitted:
    """`answers` counts each example's stored answers.

    The priors are fitted too, so that no rule is paid for doing their work.
    """
    arrivals, count, facts = examples.arrivals, len(lengths), len(examples.first_row) - 1
    priors, places = examples.priors, (arrivals["entity"], arrivals["rule"])
    masses = scipy.sparse.csr_array((arrivals["mass"], places), (len(examples.entity), count))
    proving = masses[examples.first_row[:-1]]
    support = np.bincount(proving.indices, minlength=count)
    rules = np.empty(count, WEIGHTS)
    log_masses = np.bincount(proving.indices, np.log(proving.data), count)
    rules["scale"] = _SCALE * np.exp(log_masses / np.maximum(support, 1))
    saturated = masses.data / (masses.data + rules["scale"][masses.indices])
    entries = (masses.indptr.astype(np.uint32), masses.indices.astype(np.uint32), masses.data)
    table = (examples.first_row, np.log(examples.stands_for), priors, *entries, saturated)

    sizes = [count, count, 1, priors.shape[1]]
    default = np.repeat([0.0, 0.0, 1.0, 0.0], sizes)
    precision = _precision(examples, answers, support)
    strengths, default[count : 2 * count] = _defaults(proving, lengths, precision)
    default[:count] = np.log(strengths)
    penalty = np.repeat(_REGULARISATION, sizes)
    curvature = np.concatenate([0.02 * support, 0.02 * support, [facts], [facts / 5] * sizes[3]])
    log_strengths, rules["vote"], gain, weights = np.split(
        _minimise(_loss(table, count), default, penalty, curvature), np.cumsum(sizes[:-1])
    )
    strengths = rules["strength"] = np.exp(np.minimum(log_strengths, 30))
    rules["use"] = strengths * (proving.T @ (1 / (1 + proving @ strengths))) / facts
    return Fitted(rules, max(0.0, gain.item()), weights.astype(np.float32))


def near_certain(examples: Examples, answers: np.ndarray, rules: int) -> np.ndarray:
    """The rules that prove many hidden facts and next to nothing else."""
    arrivals = examples.arrivals
    proving = arrivals["rule"][np.isin(arrivals["entity"], examples.first_row, kind="table")]
    support = np.bincount(proving, minlength=rules)
    return np.flatnonzero(
        (_precision(examples, answers, support) >= _NEAR_CERTAIN) & (support >= _AMPLE_SUPPORT)
    )


def _precision(examples: Examples, answers: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The share of each rule's conclusions that are stored.

    A query comes up once for each of its answers, but its negatives must count once in all.
    """
    negatives = examples.stands_for / np.repeat(answers, np.diff(examples.first_row))
    negatives[examples.first_row[:-1]] = 0
    arrivals = examples.arrivals
    wrong = np.bincount(arrivals["rule"], negatives[arrivals["entity"]], len(support))
    return support / np.maximum(support + wrong, 1)


def _defaults(
    proving: scipy.sparse.csr_array, lengths: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each rule's strength and vote, where the loss cannot tell rules apart.

    The shorter should then give the proof, so a rule is weakened by the share of its facts that a
    shorter, sure rule proves too. A rule that is nearly always wrong gets no credit for facts that
    any sure rule proves, nor then for a few more, which it may have proved by luck. What is left
    counts in proportion to its precision. If that is nothing, and the rule seldom holds at all, it
    finds something else, such as a mother-in-law for a mother. It then votes against.
    """
    facts, rules = proving.nonzero()
    shortest_sure = np.full(proving.shape[0], np.inf)
    np.minimum.at(shortest_sure, facts, np.where(precision >= _SURE, lengths, np.inf)[rules])
    proved, needed, covered = (
        np.bincount(chosen, minlength=len(lengths))
        for chosen in (
            rules,
            rules[lengths[rules] <= shortest_sure[facts]],
            rules[np.isfinite(shortest_sure[facts])],
        )
    )
    novelty = np.maximum((needed + 0.1) / (proved + 0.1), _LEAST_NOVELTY)
    credit = (proved - covered - np.minimum(covered, _LUCKY)) / np.maximum(proved, 1)
    is_redundant = (precision < _NEARLY_ALWAYS_WRONG) & (credit < novelty)
    worth = np.where(is_redundant, precision * credit, novelty)
    strengths = _DEFAULT_STRENGTH * _BREVITY**lengths * np.maximum(worth, _WEAKEST)
    is_stray = (credit <= 0) & (np.maximum(precision, proved / proving.shape[0]) < _SELDOM)
    return strengths, is_stray * _VOTE_AGAINST


def _loss(table: tuple[np.ndarray, ...], count: int) -> Loss:
    """The two forms round differently, so the table's size alone chooses between them."""
    if len(table[-1]) <= _FEW_ENTRIES:
        return cross_entropy_in_scipy(count, *table)
    return lambda parameters: cross_entropy(parameters, *table)


def _minimise(
    of_data: Loss, default: np.ndarray, penalty: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """L-BFGS from the default values, in units that even out the loss's expected curvature."""
    unit = 1 / np.sqrt(penalty + curvature)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shift = scaled * unit
        value, gradient = of_data(default + shift)
        return value + (penalty * shift) @ shift / 2, (gradient + penalty * shift) * unit

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5, "maxcor": 6}
    found = scipy.optimize.minimize(loss, 0 * default, jac=True, method="L-BFGS-B", options=options)
    return default + found.x * unit


def cross_entropy_in_scipy(
    count: int,
    first_row: np.ndarray,
    offsets: np.ndarray,
    priors: np.ndarray,
    first_entry: np.ndarray,
    rules: np.ndarray,
    masses: np.ndarray,
    saturated: np.ndarray,
) -> Loss:
    """`cross_entropy` of a table for `count` rules, as a function of the parameters."""
    pooling, voting = (
        scipy.sparse.csr_array((each.astype(float), rules, first_entry), (len(offsets), count))
        for each in (masses, saturated)
    )
    to_strengths, to_votes, priors = pooling.T, voting.T, priors.astype(float)
    answers, sizes = first_row[:-1], np.diff(first_row)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        strengths, gain = np.exp(np.minimum(parameters[:count], 30)), parameters[2 * count]
        logs = np.log(pools := 1 + pooling @ strengths)
        logits = offsets + gain * logs + voting @ parameters[count : 2 * count]
        logits += priors @ parameters[2 * count + 1 :]
        logits -= np.maximum.reduceat(logits, answers).repeat(sizes)
        totals = np.add.reduceat(errors := np.exp(logits), answers)
        errors /= totals.repeat(sizes)
        errors[answers] -= 1
        slopes = strengths * gain * (to_strengths @ (errors / pools)), to_votes @ errors
        gradient = np.concatenate([*slopes, [errors @ logs], errors @ priors])
        return np.log(totals).sum() - logits[answers].sum(), gradient

    return loss


@kernel  # Its sums gather scattered weights, and are slower when vectorised.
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
        weights[rule, 0] = np.exp(min(parameters[rule], 30))
        weights[rule, 1] = parameters[count + rule]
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
