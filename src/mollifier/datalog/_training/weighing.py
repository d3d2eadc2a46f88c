"""Weighing the evidence on validation facts, and measuring how well it then ranks them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mollifier._runtime.deadline import Deadline
from mollifier.datalog._evidence.gains import hoped_for
from mollifier.datalog._evidence.protocol import Evidence, Task
from mollifier.datalog._graph.batches import rounds
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.ends import Ends
from mollifier.datalog._graph.index import both_ways, by_value
from mollifier.datalog._scoring.score import EvidenceWeights, Score
from mollifier.datalog._training import softmax
from mollifier.datalog._training.samples import Samples, draw
from mollifier.datalog._training.split import fold_count, fold_of, sampled, sampling_rates

_PILOT_FACTS = 300  # They give the weights by which the others' negatives are sampled.
_FEW_ENTITIES = 200  # With fewer, most entities are sampled anyway, so no pilot fit is needed.
_MOST_FACTS = 20_000
_MOST_CELLS = 400_000_000  # A bound on the validation facts times the cells that a query fills.
_FEWEST_TO_REPORT = 30  # Validation facts.
_ANSWERS_FOR_THE_CURVE = 1000
_OTHERS_WEIGHT = 0.8  # The default scale of the weights that learners fitted for other kinds.
# A kind on trial must lower the loss by `_WORTH_ITS_TIME` nats. Below `_COSTLY_ENTITIES` it costs
# less time, so the bar is lower in proportion.
_WORTH_ITS_TIME = 0.02
_COSTLY_ENTITIES = 10_000


class Quality(NamedTuple):
    facts: int
    mrr: float
    first_right: float  # How often the answer comes first, asked from the relation's near end.


class Weighed(NamedTuple):
    score: Score
    dropped: list[Evidence]
    curve: list[tuple[str, float]]  # MRR as each kind joins those before it.
    quality: dict[str, Quality]
    queries: int  # How many were scored.
    by_fold: list[EvidenceWeights]  # For each fold of the validation facts, fitted to the others.


class _Problem(NamedTuple):
    """Some kinds' features, and last their sum under weights that the learners already fitted."""

    evidence: Sequence[Evidence]
    other_weights: Mapping[str, np.ndarray]  # By feature, for each direction.
    directions: int

    @property
    def default(self) -> np.ndarray:
        return np.append(EvidenceWeights.default(self.evidence).table, _OTHERS_WEIGHT)

    @property
    def others(self) -> np.ndarray:
        names = [name for kind in self.evidence for name in kind.default_weights]
        columns = [self.other_weights.get(name, np.zeros(self.directions)) for name in names]
        return np.vstack([np.column_stack(columns), np.zeros(len(names))])

    def folded(self, weights: np.ndarray) -> EvidenceWeights:
        """With the last feature's weight handed to those that it is made of."""
        table = weights[..., :-1] + weights[..., -1:] * self.others
        return EvidenceWeights(self.evidence, table.astype(np.float32))

    def only(self, kinds: Sequence[Evidence], samples: Samples) -> tuple["_Problem", Samples]:
        """Some of the kinds, and their part of the samples."""
        kept = EvidenceWeights.default(self.evidence).features_of(kinds)
        return self._replace(evidence=kinds), samples.of_features(kept)

    def for_graph(self, samples: Samples) -> np.ndarray:
        return softmax.for_graph(samples.with_feature(self.others), self.default)

    def for_directions(self, samples: Samples, overall: np.ndarray, task: Task) -> EvidenceWeights:
        wider = samples.with_feature(self.others)
        return self.folded(softmax.for_directions(wider, overall, self.directions, task.workers))


class _Trial(NamedTuple):
    """The best weights for some kinds over the whole graph, and each answer's loss under them."""

    problem: _Problem
    samples: Samples
    weights: EvidenceWeights
    losses: np.ndarray

    @classmethod
    def of(cls, problem: _Problem, samples: Samples) -> "_Trial":
        weights = problem.folded(problem.for_graph(samples))
        return cls(problem, samples, weights, softmax.losses(samples, weights.table))


def weigh(
    task: Task,
    evidence: Sequence[Evidence],
    other_weights: Mapping[str, np.ndarray],
    on_trial: Collection[str],
    deadline: Deadline,
    share: float,
) -> Weighed:
    """Fit the weights in a `share` of the time. A kind `on_trial` is dropped unless it pays."""
    graph, is_softmax = task.graph, task.settings.preset == "default"
    problem = _Problem(evidence, other_weights, 2 * len(graph.relations))
    start = (
        problem.folded(problem.default) if is_softmax else EvidenceWeights.default(evidence, False)
    )
    score, dropped = Score(start, graph), list[Evidence]()
    if not len(task.valid):
        return Weighed(score, [], [], {}, 0, [])
    facts = sampled(task.valid, sampling_rates(task.valid, task.attention), task.seed)
    valid = graph.holding(task.valid)

    def sample(score: Score, facts: np.ndarray) -> Samples:
        parts = rounds(len(facts), deadline, share, task.workers)
        return Samples.joined(
            [draw(score, both_ways(facts[p]), valid, task.workers) for p in parts]
        )

    most = min(_MOST_FACTS, max(_PILOT_FACTS, _MOST_CELLS // score.width))
    pilot = most if len(graph.entities) <= _FEW_ENTITIES else _PILOT_FACTS
    samples = sample(score, facts[:pilot])
    if is_softmax:
        bar = _WORTH_ITS_TIME * min(1, len(graph.entities) / _COSTLY_ENTITIES)
        best = _Trial.of(problem, samples)
        for kind in (kind for kind in evidence if kind.name in on_trial):
            if others := [each for each in best.problem.evidence if each is not kind]:
                without = _Trial.of(*best.problem.only(others, best.samples))
                if hoped_for(without.losses - best.losses) < bar:
                    best, dropped = without, [*dropped, kind]
        problem, samples, score = best.problem, best.samples, score.reweighted(best.weights)
    if len(rest := facts[pilot:most]) and not deadline.is_up(share):
        samples = Samples.joined([samples, sample(score, rest)])
    queries = len(samples.direction)
    ranks, folds = samples.ranks(score.weights.table), fold_count(task.valid, graph)
    curve, by_fold = [(evidence[0].name, _mrr(ranks))], [score.weights] * folds
    if is_softmax:
        overall = problem.for_graph(samples)
        score = score.reweighted(problem.for_directions(samples, overall, task))
        numbers = fold_of(samples.edges[:, 1], samples.edges[:, 2], folds)
        for fold in range(folds):
            by_fold[fold] = problem.for_directions(
                samples.of_answers(numbers != fold), overall, task
            )
            ranks[numbers == fold] = samples.of_answers(numbers == fold).ranks(by_fold[fold].table)
        curve = [*_curve(problem, samples), ("weights for each relation", _mrr(ranks))]
    if len(samples.asked) < 2 * min(len(facts), _FEWEST_TO_REPORT):  # Time ran out.
        return Weighed(score, dropped, [], {}, queries, by_fold)
    return Weighed(score, dropped, curve, _quality(task, samples, ranks), queries, by_fold)


def _curve(problem: _Problem, samples: Samples) -> list[tuple[str, float]]:
    stride, points = 1 + len(samples.asked) // _ANSWERS_FOR_THE_CURVE, []
    for count, kind in enumerate(problem.evidence, start=1):
        first, theirs = problem.only(problem.evidence[:count], samples)
        weights = first.for_graph(theirs.of_queries(np.arange(len(theirs.direction)) % stride == 0))
        points.append((kind.name, _mrr(theirs.ranks(first.folded(weights).table))))
    return points


def _quality(task: Task, samples: Samples, ranks: np.ndarray) -> dict[str, Quality]:
    directions, found = samples.edges[:, 0], {}
    is_leading = directions == Ends(task.graph).leading(relation_of(directions))
    for relation, own in by_value(relation_of(directions)):
        leading = ranks[own[is_leading[own]]]
        quality = Quality(len(leading), _mrr(ranks[own]), float(np.mean(leading <= 1)))
        found[task.graph.relations[relation]] = quality
    return found


def _mrr(ranks: np.ndarray) -> float:
    return float(np.mean(1 / ranks))
