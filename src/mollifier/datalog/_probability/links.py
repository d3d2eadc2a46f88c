"""The probability that a link which is not stored is true. `docs/methods.md` derives it.

Take the candidates that look like this one, and count them for each stored fact that does. If the
graph lacks μ facts for each that it stores, and those look like the stored ones, then μ of these
candidates are true. The model is that they number μ₀ + e^−z in all, so

    p = μ / (μ₀ + e^−z)

where z is linear in the link's features. The *floor* μ₀ is their number among the very surest. It
is near μ, so that the surest are nearly certain, unless training counted too many for that.

Near certainty must also be earned in each relation, as by Laplace's rule of succession. After n
sure predictions of hidden facts, no link gets more than 1 − 1 / (n + 4). Unlikely ones hardly move.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from mollifier._runtime.records import restored
from mollifier._runtime.storage import State
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._evidence.protocol import Defining
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability.features import (
    USUAL_MISSING,
    Directed,
    LinkFeatures,
    Links,
    Standing,
    facts_of,
    feature_names,
)
from mollifier.datalog._probability.logistic import FeatureRows, Logistic
from mollifier.datalog._scoring.score import EvidenceWeights, Score

# The weights before any data: a query's missing answers are shared out by score, at both ends.
_AT_EACH_END = {"expected": 0.5, "enough answers": 0.8, "lead": 0.4, "log score above -1.5": 0.25}
_PRIOR = {"constant": -3.0, "log score": 1.0, "evidence": 0.2} | {
    f"{end} {name}": weight for end in ("near", "far") for name, weight in _AT_EACH_END.items()
}
_LEAST_FALSE = 0.02  # Among candidates that a stored fact restates, for each true one.


class Rates(NamedTuple):
    """For each link, how many candidates of its sort there are for each stored fact.

    The two sorts are those that a stored fact restates, such as by its mirror, and the others.
    """

    true: Float[np.ndarray, " facts"]  # μ, times the share of missing facts that are of this sort.
    false: Float[np.ndarray, " facts"]  # The unit in which e^−z counts the false ones.

    @classmethod
    def of(
        cls, rows: FeatureRows, restatements: Restatements, missing: float | np.ndarray
    ) -> "Rates":
        """A restated candidate has a lone fact behind it, so those that are not true are few."""
        is_restated, lone = rows.column("restated") > 0, restatements.lone_share(rows.relations)
        singles = missing * restatements.single_share(rows.relations, missing)
        true = np.maximum(np.where(is_restated, singles, missing - singles), 1e-9)
        return cls(true, np.where(is_restated, np.maximum(lone - true, _LEAST_FALSE * true), 1))

    @property
    def log_odds(self) -> Float[np.ndarray, " facts"]:
        """That a candidate is true, where z is 0."""
        return np.log(self.true / self.false)


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each of a range of floors, the adjustment of the log odds that fits best under it."""

    floors: Float[np.ndarray, " floors"]  # In rising order.
    adjustments: Float[np.ndarray, "floors 2"]  # The weights of `terms`.
    losses: Float[np.ndarray, " floors"]  # In nats, on the examples of training.
    # Before the examples are seen, the floor is μ with this chance. Otherwise it is higher, and
    # the log of the ratio is exponential, with this mean.
    trust: float = 0.5
    usual_excess: float = 0.3

    @staticmethod
    def terms(log_odds: np.ndarray) -> Float[np.ndarray, "facts 2"]:
        """A shift for all candidates, and a change of slope for the likely ones."""
        return np.column_stack([np.ones(len(log_odds)), np.logaddexp(0, log_odds + 1)])

    def floor(self, missing: float) -> float:
        """The floor to expect, given the examples and that it is at least `missing`."""
        excess = np.linspace(0, max(0.0, np.log(self.floors[-1] / missing)), 1024)
        prior = np.exp(-excess / self.usual_excess)
        prior *= (1 - self.trust) / prior.sum()
        prior[0] += self.trust
        losses = np.interp(np.log(missing) + excess, np.log(self.floors), self.losses)
        posterior = prior * np.exp(losses.min() - losses)
        return float(missing * np.exp(np.average(excess, weights=posterior)))

    def adjusted(self, log_odds: np.ndarray, floor: float) -> Float[np.ndarray, " facts"]:
        weights = [np.interp(np.log(floor), np.log(self.floors), w) for w in self.adjustments.T]
        return log_odds + self.terms(log_odds) @ weights


@dataclass(frozen=True, eq=False)
class LinkModel:
    """All that training fits. Its rates are missing facts for each stored one."""

    restatements: Restatements
    logistic: Logistic
    rough: Logistic  # The same for links whose standing at one end is only guessed.
    calibration: Calibration
    # For each relation, about how many of its hidden facts the model was sure of.
    successes: Float[np.ndarray, " relations"]
    assumed: float = USUAL_MISSING  # Where the user does not say how many facts are missing.
    trust: float = 4.0  # The successes that a relation is credited with before it has any.
    exclusive: bool = True  # Whether a score is the chance of being a query's one answer.

    @classmethod
    def default(cls, weights: EvidenceWeights, restatements: Restatements) -> "LinkModel":
        """The model before any data."""
        calibration = Calibration(np.array([USUAL_MISSING]), np.zeros((1, 2)), np.zeros(1))
        logistic = Logistic.of(feature_names(weights), _PRIOR)
        return cls(
            restatements, logistic, logistic, calibration, np.zeros(0), exclusive=weights.softmax
        )

    @classmethod
    def restore(cls, state: State, weights: EvidenceWeights) -> "LinkModel":
        """A `ValueError` unless it has a weight for each feature that this evidence gives."""
        model = restored(cls, state)
        wanted = feature_names(weights)
        for each in (model.logistic, model.rough):
            if each.names != wanted or each.weights.shape != (len(wanted),):
                raise ValueError(
                    f"unknown or missing features: {sorted({*each.names} ^ {*wanted})}"
                )
        pairs, lone = model.restatements
        return replace(model, restatements=Restatements([(r, way) for r, way in pairs], lone))

    def probabilities(
        self, rows: FeatureRows, missing: float, *, rough: bool = False
    ) -> Float[np.ndarray, " facts"]:
        linear = (self.rough if rough else self.logistic).linear(rows)
        floor = self.calibration.floor(missing)
        given, at_floor = (Rates.of(rows, self.restatements, each) for each in (missing, floor))
        log_odds = self.calibration.adjusted(linear + at_floor.log_odds, floor)
        share_true = np.minimum(given.true / at_floor.true, 1)
        found = self.ceilings(rows) * share_true * expit(log_odds)
        successes = np.append(self.successes, 0).take(rows.relations, mode="clip")
        return found * (1 - found**2 / (successes + self.trust))

    def ceilings(self, rows: FeatureRows) -> Float[np.ndarray, " facts"]:
        """Where an end has one answer, its candidates exclude one another and share its chance."""
        near, far = (
            rows.column(f"{end} log score") * rows.column(f"{end} functional")
            for end in ("near", "far")
        )
        return np.exp(np.minimum(near, far) * self.exclusive)


def of_rule(stored: int, unstored: int, missing: float) -> float:
    """The probability of a rule's conclusion, from how many of them are `stored` and `unstored`.

    It is the same ratio, with the rule's conclusions as the candidates that look alike. A rule
    that has been seen to hold only a few times is never near certain.
    """
    return min(missing * stored / (unstored + 1), stored / (stored + 2))


class Probabilities:
    """A fitted model laid over one graph."""

    def __init__(self, fitted: LinkModel, score: Score) -> None:
        self.fitted, self.score = fitted, score
        self.features = LinkFeatures(score, fitted.restatements)
        self._defining = [each for each in score.scorers if isinstance(each, Defining)]
        self._defined = [relation for scorer in self._defining for relation in scorer.defined]

    def of(
        self, triples: Triples, missing: float, workers: WorkerPool = ALONE, task: str = ""
    ) -> Float[np.ndarray, " facts"]:
        """Of any facts: 1 for those that are stored, and 0 for those known to be false."""
        links = self.features.scored(self.features.near_edges(triples), workers, task)
        return self.of_links(links, missing)

    def of_links(self, links: Links, missing: float) -> Float[np.ndarray, " facts"]:
        """The same, of facts whose queries have been scored."""
        found = self.fitted.probabilities(self.features.rows(links), missing)
        return self._with_certainties(facts_of(links.edges), found)

    def rough(self, edges: Directed, own: Standing, missing: float) -> Float[np.ndarray, " facts"]:
        """A first estimate, from the queries of the edges' sources alone."""
        rows = self.features.rows(self.features.guessed(edges, own))
        found = self.fitted.probabilities(rows, missing, rough=True)
        return self._with_certainties(facts_of(edges), found)

    def _with_certainties(self, triples: Triples, found: np.ndarray) -> np.ndarray:
        graph = self.score.graph
        if (is_defined := np.isin(triples[:, 1], self._defined)).any():
            found[is_defined] = np.any(
                [scorer.derives(triples[is_defined]) for scorer in self._defining], axis=0
            )
        found[graph.negatives.contains(triples) | self.features.are_misplaced(triples)] = 0
        found[graph.contains(triples)] = 1
        return found
