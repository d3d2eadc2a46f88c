"""From evidence to probabilities.

A candidate is a missing fact with probability σ(a + b·sum + c·log score), independently of the
others, and a missing fact is among the validation facts with probability `seen`. Fitting `seen`
too keeps true answers that validation happens to lack from counting as mistakes.
"""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
from jaxtyping import Bool, Float
from scipy.special import expit, logsumexp

from mollifier.datalog._samples import Samples, as_logits
from mollifier.datalog._score import Recipe, log_total

_USUAL = np.array([-2.0, 0.5, 0.7, 1.0])
_PULL = 0.3
_SUREST = 1 - 1e-9


@dataclass(frozen=True)
class Calibration:
    offset: float = float(_USUAL[0])
    per_sum: float = float(_USUAL[1])
    per_log_score: float = float(_USUAL[2])
    seen: float = float(expit(_USUAL[3]))

    def log_odds(self, logits: Float[np.ndarray, " entities"]) -> Float[np.ndarray, " entities"]:
        """For each candidate of one query. Those who are no candidates have a logit of −∞."""
        line = self.offset - self.per_log_score * log_total(logits)
        return line + (self.per_sum + self.per_log_score) * logits

    def of_facts(self, logits: Float[np.ndarray, " entities"]) -> Float[np.ndarray, " entities"]:
        """The probability that each candidate is a missing fact."""
        return expit(self.log_odds(logits))

    def of_answers(self, logits: Float[np.ndarray, " entities"]) -> Float[np.ndarray, " entities"]:
        """The same, given that the query is like a validation query: something is missing."""
        true = self.of_facts(logits).astype(float)
        unseen = np.log1p(-self.seen * true)
        rest_unseen = np.exp(unseen.sum() - unseen)
        some_seen = max(-np.expm1(unseen.sum()), 1e-300)
        return np.minimum(true * (1 - (1 - self.seen) * rest_unseen) / some_seen, 1)


def calibrate(
    samples: Samples, answered: Bool[np.ndarray, " queries"], recipe: Recipe
) -> Calibration:
    """Fit by maximum likelihood. The `answered` queries were chosen for having an answer."""
    rivals, answers = samples.sums(recipe.weights)
    if not recipe.softmax:
        rivals, answers = as_logits(rivals), as_logits(answers)
    query, place = np.nonzero(samples.counts)
    counts = np.concatenate([samples.counts[query, place], np.ones(len(answers))])
    logits = np.concatenate([rivals[query, place], answers]).astype(float)
    is_answer = np.arange(len(logits)) >= len(query)
    query = np.concatenate([query, samples.asked])
    totals = logsumexp(
        np.where(samples.counts > 0, rivals, -1e30), b=samples.counts + 1e-30, axis=1
    )
    np.logaddexp.at(totals, samples.asked, answers)
    inputs = np.column_stack([np.ones(len(logits)), logits, logits - totals[query]])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        true, seen = expit(inputs @ parameters[:3]), expit(parameters[3])
        listed = np.clip(seen * true, 1e-300, _SUREST)
        unlisted = counts * np.log1p(-listed)
        some = -np.expm1(np.minimum(np.bincount(query, unlisted, len(answered)), -1e-300))
        likelihood = np.where(is_answer, np.log(listed), unlisted).sum()
        likelihood -= np.log(some[answered]).sum()
        # The loss's slope along each candidate's log(listed).
        odds = counts * listed / (1 - listed)
        slope = np.where(is_answer, -1, odds) + odds * (answered * (1 - some) / some)[query]
        gradient = np.append((slope * (1 - true)) @ inputs, slope.sum() * (1 - seen))
        shift = parameters - _USUAL
        return _PULL / 2 * shift @ shift - likelihood, gradient + _PULL * shift

    bounds = [(None, None), (0, None), (0.01, None), (-6, 6)]  # More evidence is never less likely.
    best = scipy.optimize.minimize(loss, _USUAL, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(*best[:3].tolist(), seen=float(expit(best[3])))  # type: ignore[misc]
