"""From evidence to probabilities.

A candidate is a missing fact, independently of the others, with log odds that are linear in its
sum, its score, the log of its score, and the usual sum of an answer in that direction. Half
of the missing facts are taken to be among the validation facts, so that true answers which
validation happens to lack do not count as mistakes. That share is assumed rather than fitted,
because the likelihood is nearly flat in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.optimize
from jaxtyping import Bool, Float
from scipy.special import expit

from mollifier.datalog._graph.index import both_ways
from mollifier.datalog._scoring.samples import Samples
from mollifier.datalog._scoring.score import EvidenceWeights, Score, as_logits, log_total

Row = Float[np.ndarray, " entities"]

_SEEN = 0.5
# The weights of 1, level, sum, log score and score. More evidence is never less likely.
_USUAL = np.array([0.0, -1.0, 1.0, 0.2, 1.5])
_PULL = np.array([0.05, 3.0, 3.0, 1.0, 0.3])
_BOUNDS = [(None, None), (None, None), (0.01, None), (0, None), (0, None)]
_PULL_TO_USUAL_LEVEL = 3  # In answers.
_FACTS_TO_INDEX = 10_000  # In all the graphs that `roughly` makes.


@dataclass(frozen=True)
class Calibration:
    weights: Sequence[float] = tuple(_USUAL.tolist())
    levels: Sequence[float] = (0.0,)  # For each direction, then for the whole graph.

    def log_odds(self, direction: int, logits: Row) -> Row:
        """That each candidate is a missing fact. Those who are no candidates have −∞."""
        offset, per_level, per_sum, per_log_score, per_score = self.weights
        level, total = self.levels[min(direction, len(self.levels) - 1)], log_total(logits)
        line = offset + per_level * level - per_log_score * total
        return line + (per_sum + per_log_score) * logits + per_score * np.exp(logits - total)

    def of_answers(self, direction: int, logits: Row, candidates: np.ndarray) -> np.ndarray:
        """The probability of each of `candidates`, given that the query lacks some answer."""
        log_odds = self.log_odds(direction, logits)
        rare = log_odds < -9  # For these, log(1 − p) is −p, and p is the odds.
        none_seen = np.log1p(-_SEEN * expit(log_odds[~rare].astype(float))).sum()
        none_seen -= _SEEN * np.exp(log_odds[rare]).sum(dtype=float)
        true = expit(log_odds[candidates].astype(float))
        no_other_seen = np.minimum(np.exp(none_seen) / (1 - _SEEN * true), 1)
        true_and_some_seen = true * (1 - (1 - _SEEN) * no_other_seen)
        return np.minimum(true_and_some_seen / max(-np.expm1(none_seen), 1e-300), 1)


def calibrate(
    samples: Samples, answered: Bool[np.ndarray, " queries"], recipe: EvidenceWeights
) -> Calibration:
    """Fit by maximum likelihood. The `answered` queries were chosen for having an answer."""
    rivals, answers = samples.sums(recipe.weights)
    if not recipe.softmax:
        rivals, answers = as_logits(rivals), as_logits(answers)
    levels = _levels(samples.direction[samples.asked], answers, samples.direction.max() + 2)
    query, place = np.nonzero(samples.counts)
    counts = np.concatenate([samples.counts[query, place], np.ones(len(answers))])
    logits = np.concatenate([rivals[query, place], answers]).astype(float)
    is_answer = np.arange(len(logits)) >= len(query)
    query = np.concatenate([query, samples.asked])
    totals = np.full(len(answered), -np.inf)
    np.logaddexp.at(totals, query, logits + np.log(counts))
    log_scores, level = logits - totals[query], levels[samples.direction[query]]
    inputs = np.column_stack([np.ones(len(logits)), level, logits, log_scores, np.exp(log_scores)])
    # Whitened inputs would take fewer steps, but would turn the bounds into constraints.
    unit = 1 / np.maximum(np.abs(inputs[is_answer]).mean(axis=0), 1)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = scaled * unit
        true = expit(inputs @ parameters)
        listed = np.maximum(_SEEN * true, 1e-300)
        unlisted = counts * np.log1p(-listed)
        some = -np.expm1(np.minimum(np.bincount(query, unlisted, len(answered)), -1e-300))
        likelihood = np.log(listed[is_answer]).sum() + unlisted[~is_answer].sum()
        likelihood -= np.log(some[answered]).sum()
        # The loss's slope along each candidate's log(listed).
        odds = counts * listed / (1 - listed)
        slope = np.where(is_answer, -1, odds) + odds * (answered * (1 - some) / some)[query]
        gradient = (slope * (1 - true)) @ inputs
        shift = parameters - _USUAL
        return (_PULL * shift) @ shift / 2 - likelihood, (gradient + _PULL * shift) * unit

    found = scipy.optimize.minimize(loss, _USUAL / unit, jac=True, bounds=_BOUNDS, tol=1e-7)
    return Calibration((found.x * unit).tolist(), levels.tolist())


def roughly(score: Score, rng: np.random.Generator) -> Calibration:
    """Without validation facts: the usual weights, and levels from hiding one fact at a time.

    A level is then a query's whole evidence, so that a guess among many stays improbable.
    """
    graph, directions, totals = score.graph, [], []
    goals = np.flatnonzero(graph.is_goal[graph.triples[:, 1]])
    for fact in rng.permutation(goals)[: _FACTS_TO_INDEX // len(graph.triples)]:
        rest = Score(score.recipe, graph.holding(np.delete(graph.triples, fact, 0)), score.present)
        for direction, source, _ in both_ways(graph.triples[[fact]]).tolist():
            [sums] = rest.sums(direction, np.array([source], np.int32))
            sums = np.delete(sums, rest.graph.targets(direction, source))
            directions.append(direction)
            totals.append(log_total(sums if score.recipe.softmax else as_logits(sums)))
    if not totals:
        return Calibration()
    levels = _levels(np.array(directions), np.array(totals), max(directions) + 2)
    return Calibration(levels=levels.tolist())


def _levels(directions: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """A softmax leaves each direction's level free, so measure it: the mean sum of its answers."""
    totals = np.bincount(directions, answers, count) + _PULL_TO_USUAL_LEVEL * answers.mean()
    return totals / (np.bincount(directions, minlength=count) + _PULL_TO_USUAL_LEVEL)
