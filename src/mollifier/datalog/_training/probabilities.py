"""The last stage of training: hide facts, sample candidates, and fit the links' probabilities."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from mollifier._runtime import scratch
from mollifier._runtime.progress import log
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability import link_examples, link_fitting
from mollifier.datalog._probability.features import LinkFeatures
from mollifier.datalog._probability.link_examples import Candidates, Sample, View
from mollifier.datalog._probability.link_fitting import Bin
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._probability.logistic import FeatureRows
from mollifier.datalog._scoring.score import EvidenceWeights, Score
from mollifier.datalog._training.split import fold_count, fold_of, held_out, sampled

# The budget of queries follows the number of facts, within these limits.
_QUERIES_FOR_A_FACT = 0.5
_FEWEST_QUERIES = 3000
_MOST_QUERIES = 20_000
_MOST_CELLS = 300_000_000  # A bound on the cells that all the queries fill.
_HURRIED_QUERIES = 200  # With time for fewer, the default model stands.

_CANDIDATES_SHARE = 0.7  # The share of the budget of queries that goes to scoring candidates.
_HIDDEN_SHARE = 0.3  # The most hidden facts, as a share of the budget.
AMPLE_HIDDEN = 100  # With fewer validation facts, the graph's own are hidden too.
_SMALL = 2000  # Facts. In a graph of no more, every one is then hidden once,
_TURNS = 16  # in one of so many turns.


def budget(score: Score, attention: np.ndarray, effort: float = 1) -> int:
    """How many queries to spend, if each relation gets this share of the usual `attention`."""
    wanted = min(_QUERIES_FOR_A_FACT * score.graph.sizes @ attention, _MOST_CELLS // score.width)
    return int(np.clip(wanted, _FEWEST_QUERIES, _MOST_QUERIES) * effort)


def fit(
    score: Score,
    views: Iterable[View],
    default: LinkModel,
    rates: Float[np.ndarray, " relations"],
    queries: int,
    seed: int,
    workers: WorkerPool,
) -> tuple[LinkModel, list[Bin]]:
    """The model for the graph of `score`, and how well it fits the facts that `views` hide.

    `rates` say how densely the views sample each relation, and are 0 for one that is no target.
    """
    if queries < _HURRIED_QUERIES:
        return default, []
    restatements, rng = default.restatements, np.random.default_rng([seed, 2])
    hidden = [link_examples.hidden_facts(view, restatements, workers) for view in views]
    if sum(len(rows.relations) for rows, _ in hidden) < AMPLE_HIDDEN:
        views = _in_turn(score, restatements, rates, queries)
        hidden += [link_examples.hidden_facts(view, restatements, workers) for view in views]
    if not hidden:
        return default, []
    guessed, scored = map(FeatureRows.joined, zip(*hidden, strict=True))
    hidden_rates = rates * len(scored.relations) / (score.graph.sizes @ rates)
    features, queries = LinkFeatures(score, restatements), int(_CANDIDATES_SHARE * queries)
    chances = default.probabilities(scored, default.assumed)
    sure = np.bincount(scored.relations, chances**2, len(rates))
    candidates = Candidates.drawn(features, rates, sure, queries, rng, workers)
    model = link_fitting.fit_rough(default, guessed, candidates.rough(default, rng), hidden_rates)
    unlabelled = [
        candidates.scored(model, rng, workers),
        link_examples.known_false(features, rates > 0, queries, workers),
    ]
    return link_fitting.fit(model, scored, Sample.joined(unlabelled), hidden_rates)


def fit_afterwards(score: Score) -> LinkModel:
    """For a model that has none, from facts that its evidence may have learned from."""
    log.info("This model is from an earlier release, so its probabilities are being fitted.")
    default = LinkModel.default(score.weights, Restatements.of(score.graph))
    rates = score.graph.is_goal.astype(float)
    return fit(score, [], default, rates, budget(score, rates), 0, ALONE)[0]


def views_of(
    score: Score,
    facts: Triples,
    rates: np.ndarray,
    by_fold: Sequence[EvidenceWeights],
    queries: int,
) -> Iterator[View]:
    """Each fold of some facts, under its own weights, with the graph of `score` lacking only it.

    All are hidden, and they become examples at their relations' `rates`.
    """
    graph, folds = score.graph, fold_of(facts[:, 0], facts[:, 2], max(1, len(by_fold)))
    for fold, weights in enumerate(by_fold):
        most = math.ceil(_HIDDEN_SHARE * queries / len(by_fold))
        own, rest = facts[folds == fold], score.reweighted(weights)
        if len(places := (found := graph.find(own))[found >= 0]):
            hidden = scratch.zeros(graph.size, bool)
            hidden[places] = True
            rest = rest.without(hidden)
        if len(own := sampled(own, rates, fold)[:most]):
            yield View(rest, own)


def _in_turn(
    score: Score, restatements: Restatements, rates: np.ndarray, queries: int
) -> Iterator[View]:
    """Views that hide each fact of a small graph once, or a sample of a larger graph's facts.

    That sample is the one that training with the default seed holds out, so an earlier release's
    model has usually not learned from it.
    """
    graph, rng = score.graph, np.random.default_rng(0)
    if graph.size > _SMALL:
        facts = graph.triples[held_out(graph, restatements, rates > 0, rng)]
        yield from views_of(
            score, facts, rates, [score.weights] * fold_count(facts, graph), queries
        )
        return
    # Half of the facts that restate one another are hidden together, and half one by one.
    groups, turns = restatements.groups(graph), rng.permutation(2 * graph.size) % _TURNS
    turns = np.where(groups % 2, turns[graph.size + groups], turns[: graph.size])
    for turn in range(_TURNS):
        facts = sampled(graph.triples[turns == turn], rates, turn)
        if len(facts):
            yield View(score.without(turns == turn), facts)
