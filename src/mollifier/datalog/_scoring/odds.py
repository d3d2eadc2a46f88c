"""The odds that a fact is missing, where nothing says that its query lacks any answer.

Rules learn from sources that have answers, so they overrate those that have none: most films by
one writer are not prequels. Three things mark the calibrated odds down: doubts about the source,
doubts about the target, and a bound on how many facts a relation can lack.
"""

from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int32
from scipy.optimize import brentq
from scipy.special import expit

from mollifier.datalog._evidence.protocol import Screener
from mollifier.datalog._scoring.calibration import Calibration
from mollifier.datalog._scoring.plausibility import doubts, plausible_sources
from mollifier.datalog._scoring.query_scores import QueryScores, contests
from mollifier.datalog._scoring.score import Score

_MISSING_SHARE, _MISSING_FACTS = 0.25, 2  # A relation lacks at most this of its size, plus this.
_SURVEYED = 32  # Of the most promising sources, and as many of the others.
_FARTHEST, _BINS = 30, 600  # Of log odds, in the survey.


class Survey(NamedTuple):
    """A relation's plausible subjects, the most promising first, and what the bound costs it."""

    sources: Int32[np.ndarray, " sources"]
    shift: float


class Odds:
    def __init__(self, score: Score, calibration: Calibration) -> None:
        self._score, self._calibration = score, calibration
        self.screeners = [scorer for scorer in score.scorers if isinstance(scorer, Screener)]
        self._doubts = lru_cache(maxsize=16)(partial(doubts, score.graph))
        self.survey = cache(self._survey)

    def of(self, contest: QueryScores) -> Float[np.ndarray, " entities"]:
        """The log odds of each candidate."""
        return self._unbounded(contest) + self.survey(contest.direction // 2).shift

    def _unbounded(self, contest: QueryScores) -> Float[np.ndarray, " entities"]:
        near, far = (self._doubts(contest.direction ^ way) for way in (0, 1))
        by_evidence = self._calibration.log_odds(contest.direction, contest.logits)
        return by_evidence + near[contest.source] + far

    def _survey(self, relation: int) -> Survey:
        graph = self._score.graph
        sources = plausible_sources(graph, 2 * relation)
        promise = np.zeros(len(sources))
        for screener in self.screeners:
            promise += screener.promise(2 * relation, sources)
        sources = sources[np.argsort(-promise, kind="stable")]
        if np.isinf(promise).any():  # Known rules may add any number of facts.
            return Survey(sources, 0.0)
        most = _MISSING_SHARE * len(graph.facts_of(relation)) + _MISSING_FACTS
        return Survey(sources, _shift_to(most, self._candidates(relation, sources)))

    def _candidates(self, relation: int, sources: np.ndarray) -> Float[np.ndarray, " bins"]:
        """Roughly how many candidates of all these sources have each value of the log odds."""
        others = np.random.default_rng(0).permutation(sources[_SURVEYED:])
        samples = [(sources[:_SURVEYED], 1), (others[:_SURVEYED], max(1, len(others) / _SURVEYED))]
        counts = np.zeros(_BINS)
        for sample, stands_for in samples:
            for contest in contests(self._score, 2 * relation, sample):
                log_odds = np.minimum(self._unbounded(contest), _FARTHEST)
                counts += stands_for * np.histogram(log_odds, _BINS, (-_FARTHEST, _FARTHEST))[0]
        return counts


def _shift_to(most: float, counts: Float[np.ndarray, " bins"]) -> float:
    """What to add to all the log odds, so that at `most` so many facts are expected."""
    middles = (np.arange(_BINS) + 0.5) * (2 * _FARTHEST / _BINS) - _FARTHEST

    def excess(shift: float) -> float:
        return counts @ expit(middles + shift) - most

    return brentq(excess, -3 * _FARTHEST, 0, xtol=1e-4) if excess(0) > 0 else 0.0
