"""The last stage of training: hide facts, sample candidates, and fit the links' probabilities."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Bool

from mollifier._runtime import scratch
from mollifier._runtime.progress import log
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability import link_examples, link_fitting
from mollifier.datalog._probability.features import LinkFeatures
from mollifier.datalog._probability.link_examples import Sample, View
from mollifier.datalog._probability.link_fitting import Bin
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._probability.logistic import FeatureRows
from mollifier.datalog._scoring.score import EvidenceWeights, Score
from mollifier.datalog._training.split import fold_count, fold_of, held_out

_QUERIES_FOR_A_FACT = 0.5
_FEWEST_QUERIES = 4000
_MOST_QUERIES = 20_000
_MOST_CELLS = 300_000_000  # That the queries fill between them.
_HURRIED_QUERIES = 200  # With time for fewer, the default model stands.
_CANDIDATES_SHARE = 0.65  # Of the queries, those that score candidates.
_HIDDEN_SHARE = 0.3  # The most hidden facts for each query. Each is scored from both ends.
_AMPLE_HIDDEN = 100  # With fewer validation facts, a small graph's own are hidden in turn.
_SMALL, _TURNS = 2000, 16


def budget(score: Score, effort: float = 1) -> int:
    """How many queries to spend."""
    wanted = min(_QUERIES_FOR_A_FACT * score.graph.size, _MOST_CELLS // score.width)
    return int(np.clip(wanted, _FEWEST_QUERIES, _MOST_QUERIES) * effort)


def fit(
    score: Score,
    views: Iterable[View],
    default: LinkModel,
    is_target: Bool[np.ndarray, " relations"],
    queries: int,
    seed: int,
    workers: WorkerPool,
) -> tuple[LinkModel, list[Bin]]:
    """The model for the graph of `score`, and how well it fits the facts that `views` hide."""
    if queries < _HURRIED_QUERIES:
        return default, []
    restatements, rng = default.restatements, np.random.default_rng([seed, 2])
    hidden = [link_examples.hidden_facts(view, restatements, workers) for view in views]
    if sum(len(rows.relations) for rows in hidden) < _AMPLE_HIDDEN:
        views = _in_turn(score, restatements, is_target, queries)
        hidden += [link_examples.hidden_facts(view, restatements, workers) for view in views]
    if not hidden:
        return default, []
    features, queries = LinkFeatures(score, restatements), int(_CANDIDATES_SHARE * queries)
    candidates = [
        link_examples.candidates(features, is_target, queries, rng, workers),
        link_examples.known_false(features, is_target, queries, workers),
    ]
    stored = int(score.graph.sizes @ is_target)
    return link_fitting.fit(default, FeatureRows.joined(hidden), Sample.joined(candidates), stored)


def fit_afterwards(score: Score) -> LinkModel:
    """For a model that has none, from facts that its evidence may have learned from."""
    log.info("This model is from an earlier release, so its probabilities are being fitted.")
    default = LinkModel.default(score.weights, Restatements.of(score.graph))
    return fit(score, [], default, score.graph.is_goal, budget(score), 0, ALONE)[0]


def views_of(
    score: Score,
    facts: Triples,
    is_target: np.ndarray,
    by_fold: Sequence[EvidenceWeights],
    queries: int,
) -> Iterator[View]:
    """Each fold of some facts, under its own weights, with the graph of `score` lacking only it.

    Facts of other relations than the targets are hidden too, and are no examples.
    """
    graph, folds = score.graph, fold_of(facts[:, 0], facts[:, 2], max(1, len(by_fold)))
    for fold, weights in enumerate(by_fold):
        most = math.ceil(_HIDDEN_SHARE * queries / len(by_fold))
        own, rest = facts[folds == fold], score.reweighted(weights)
        if len(places := (found := graph.find(own))[found >= 0]):
            hidden = scratch.zeros(graph.size, bool)
            hidden[places] = True
            rest = rest.without(hidden)
        if len(own := own[is_target[own[:, 1]]]):
            yield View(rest, np.random.default_rng(fold).permutation(own)[:most])


def _in_turn(
    score: Score, restatements: Restatements, is_target: np.ndarray, queries: int
) -> Iterator[View]:
    """Views that hide each fact of a small graph once, or a sample of a larger graph's facts."""
    graph, rng = score.graph, np.random.default_rng(0)
    if graph.size > _SMALL:
        facts = graph.triples[held_out(graph, restatements, is_target, rng)]
        yield from views_of(
            score, facts, is_target, [score.weights] * fold_count(facts, graph), queries
        )
        return
    # Half of the facts that restate one another are hidden together, and half one by one.
    groups, turns = restatements.groups(graph), rng.permutation(2 * graph.size) % _TURNS
    turns = np.where(groups % 2, turns[graph.size + groups], turns[: graph.size])
    for turn in range(_TURNS):
        facts = graph.triples[(turns == turn) & graph.holds(is_target)]
        if len(facts):
            yield View(score.without(turns == turn), facts)
