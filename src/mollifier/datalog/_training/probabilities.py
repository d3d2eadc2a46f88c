"""Fitting the probability of a fact, by learning from positive and unlabelled data.

Some stored facts are hidden, and a model learns to tell them from all other candidates, of which
most are false and some are missing. Those are far too many to score, so they are sampled in three
stages, by how hard they look, and weighted back.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from mollifier._runtime.progress import log
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.query_scores import systematic_sample
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._scoring import probability
from mollifier.datalog._scoring.fact_features import (
    Edges,
    FactFeatures,
    Standing,
    Triples,
    reversed_edges,
)
from mollifier.datalog._scoring.logistic import Logistic, Rows
from mollifier.datalog._scoring.probability import USUAL_MISSING, ProbabilityModel
from mollifier.datalog._scoring.score import Score
from mollifier.datalog._training.split import held_out

# The budget, in queries and in the cells that they fill. With far fewer queries than facts, the
# hardest negatives are drawn so seldom that the likeliest facts are overrated.
_QUERIES_FOR_A_FACT, _QUERIES, _CELLS = 0.5, (4000, 20_000), 300_000_000
_WITH_HIDDEN, _WITHOUT, _FROM_FAR_ENDS = 0.125, 0.5, 0.375  # Its shares.
_HIDDEN_NEEDED = 0.1  # For each query of the budget.
_FEWEST_QUERIES = 200  # With time for fewer, the defaults stand.
_AMPLE_HIDDEN, _MOST_VIEWS = 300, 12  # With fewer validation facts, others are hidden in turn.
_SCREENED_FOR_A_QUERY = 4  # Sources get a cheap look, and one in so many is scored.
_CANDIDATES_FOR_A_QUERY = 18
_ROWS_FOR_A_QUERY = 0.8  # In each of the two fits.
_KNOWN_FALSE_COUNTS_AS = 4  # Someone looked at it, so it speaks for candidates like it.
_ASSUMED_MISSING = USUAL_MISSING, 0.2  # The fitted floor is assumed, within these bounds.
_FLOORS = (0.025, 0.05, 0.1, 0.2, 0.4)
_BINS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)

_TASK = "Fitting probabilities"


class View(NamedTuple):
    """A score over a graph, and true facts that the graph lacks."""

    score: Score
    hidden: Triples
    all_hidden: Graph  # These and any others that were hidden with them, which take no part.


class Bin(NamedTuple):
    """Candidates of about one probability: its mean, the estimated share true, and their number."""

    probability: float
    true: float
    facts: float


class _Sample(NamedTuple):
    edges: Edges  # From the near end.
    near: Standing
    is_hidden: Bool[np.ndarray, " facts"]
    counts: Float[np.ndarray, " facts"]  # How many candidates each stands for.


class _Table(NamedTuple):
    rows: Rows
    is_hidden: Bool[np.ndarray, " facts"]
    counts: Float[np.ndarray, " facts"]
    hidden_rates: Float[np.ndarray, " facts"]  # At which facts like each were hidden.

    @classmethod
    def joined(cls, parts: Sequence["_Table"]) -> "_Table":
        rows, *others = zip(*parts, strict=True)
        return cls(Rows.joined([*rows]), *map(np.concatenate, others))


def budget(score: Score, effort: float = 1) -> int:
    """How many queries to spend."""
    wanted = min(_QUERIES_FOR_A_FACT * len(score.graph.triples), _CELLS // score.width)
    return int(np.clip(wanted, *_QUERIES) * effort)


def enough_views(
    score: Score,
    views: Iterable[View],
    restatements: Restatements,
    is_target: np.ndarray,
    seed: int,
) -> Iterator[View]:
    """Views of the validation facts and, if those are few, of slices of the facts learned from."""
    rng, hidden = np.random.default_rng([seed, 1]), 0
    for view in (view for view in views if len(view.hidden)):
        hidden += len(view.hidden)
        yield view
    for _ in range(_MOST_VIEWS if hidden < _AMPLE_HIDDEN // 3 else 0):
        held = held_out(score.graph, restatements, is_target, rng)
        facts = score.graph.triples[held & score.graph.holds(is_target)]
        if len(facts):
            yield View(score.without(held), facts, score.graph.holding(facts))
        if (hidden := hidden + len(facts)) >= _AMPLE_HIDDEN:
            return


def fit(
    hidings: Iterable[View],
    restatements: Restatements,
    is_target: Bool[np.ndarray, " relations"],
    workers: WorkerPool,
    seed: int,
    queries: int,
) -> tuple[ProbabilityModel, list[Bin]]:
    """The model, and its calibration on the facts that it was fitted to.

    `restatements` are those of the graph with its hidden facts put back.
    """
    views = list(_affordable(hidings, queries)) if queries >= _FEWEST_QUERIES else []
    rng, each = np.random.default_rng([seed, 2]), queries / max(1, len(views))
    if not views:
        return ProbabilityModel(restatements), []
    features = [FactFeatures(view.score, restatements) for view in views]
    samples = [
        _candidates(own, view, is_target, each, rng, workers)
        for own, view in zip(features, views, strict=True)
    ]

    def table(model: Logistic, both_ends: bool) -> _Table:
        parts = []
        for own, view, sample in zip(features, views, samples, strict=True):
            linear = model.linear(own.rows(sample.edges, sample.near))
            sample = _thinned(sample, linear, each, both_ends, rng)
            far = own.standings(reversed_edges(sample.edges), workers, _TASK) if both_ends else None
            rows = own.rows(sample.edges, sample.near, far)
            parts.append(
                _Table(rows, *sample[2:], _hidden_rates(view, restatements, is_target, rows))
            )
        return _Table.joined(parts)

    screen = _fitted(table(probability.DEFAULT, False), restatements)
    whole = table(screen, True)
    whole = _Table.joined([whole, _known_false(features[0], views[0], is_target, each, workers)])
    models = [_fitted(whole, restatements)]
    likeliest = probability.floor_of(models[0].extra)
    for floor in (floor for floor in _FLOORS if floor > 1.1 * likeliest):
        models.append(_fitted(whole, restatements, floor, models[-1]))
    assumed = float(np.clip(likeliest, *_ASSUMED_MISSING))
    fitted = ProbabilityModel(restatements, models, screen, assumed)
    return fitted, _calibration(fitted, whole, len(views))


def fit_afterwards(score: Score) -> ProbabilityModel:
    """For a model that has none: quickly, from facts that its evidence has seen."""
    log.info("This model is from an earlier release, so its probabilities are being fitted.")
    known = (Restatements.of(score.graph), score.graph.is_goal)
    return fit(enough_views(score, [], *known, seed=0), *known, ALONE, 0, budget(score))[0]


def _affordable(views: Iterable[View], queries: int) -> Iterator[View]:
    """Each view lays the evidence out anew, so stop once they hide about as much as is asked."""
    hidden = 0
    for view in views:
        yield view
        if (hidden := hidden + len(view.hidden)) >= max(_AMPLE_HIDDEN, _HIDDEN_NEEDED * queries):
            return


def _candidates(
    features: FactFeatures,
    view: View,
    is_target: np.ndarray,
    queries: float,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> _Sample:
    """Score queries with a hidden answer and without one, and sample the candidates of each."""
    score, answers = features.score, features.score.graph.holding(view.hidden)
    lacking = np.unique(features.near_edges(view.hidden)[:, :2], axis=0)
    chosen, counts = _draw(np.ones(len(lacking)), _WITH_HIDDEN * queries, rng)
    parts = [
        (lacking[chosen], counts),
        *_other_queries(features, answers, is_target, _WITHOUT * queries, rng),
    ]
    asked, weights = map(np.concatenate, zip(*parts, strict=True))

    def work(batch: Batch) -> tuple[np.ndarray, Standing, np.ndarray, np.ndarray]:
        scores, found = score.queries(batch.direction, batch.sources), []
        for row, weight in zip(batch.rows.tolist(), weights[batch.edges].tolist(), strict=True):
            query = (batch.direction, batch.sources[row])
            true, barred = answers.targets(*query), view.all_hidden.targets(*query)
            others, counts = scores.sample(row, _CANDIDATES_FOR_A_QUERY, barred)
            entities, counts = np.append(true, others), np.append(np.ones(len(true)), counts)
            places = np.arange(len(entities))
            found.append((row + 0 * places, entities, places < len(true), weight * counts))
        rows, entities, is_hidden, counts = map(np.concatenate, zip(*found, strict=True))
        edges = np.column_stack([batch.direction + 0 * rows, batch.sources[rows], entities])
        return edges, Standing.of(scores, rows, entities), is_hidden, counts

    edges, near, *rest = zip(*map_batches(_TASK, work, asked, score.width, workers), strict=True)
    return _Sample(np.concatenate(edges), Standing.joined([*near]), *map(np.concatenate, rest))


def _other_queries(
    features: FactFeatures,
    answers: Graph,
    is_target: np.ndarray,
    count: float,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows of (direction, source) without a hidden answer, and how many queries each stands for."""
    graph, present = features.score.graph, np.flatnonzero(features.score.present)
    shares = graph.sizes**0.75 * is_target
    for relation, stands_for in zip(*_draw(shares, count / 4, rng), strict=True):
        direction = int(features.ends.leading(relation))
        quota = count * shares[relation] * stands_for / shares.sum()
        plausible = features.sources(direction)
        likely, likely_counts = _draw(np.ones(len(plausible)), _SCREENED_FOR_A_QUERY * quota, rng)
        stride = max(1, int(len(present) / quota))
        others = np.setdiff1d(
            present[rng.integers(stride) :: stride], plausible, assume_unique=True
        )
        sources = np.append(plausible[likely], others)
        counts = np.append(likely_counts, np.full(len(others), stride)) * stands_for
        fresh = ~np.isin(sources, answers.pairs(direction)[0])
        sources, counts = sources[fresh], counts[fresh]
        chosen, more = _draw(counts * np.sqrt(features.priorities(direction, sources)), quota, rng)
        yield np.column_stack([direction + 0 * chosen, sources[chosen]]), counts[chosen] * more


def _thinned(
    sample: _Sample, linear: np.ndarray, queries: float, far_ends: bool, rng: np.random.Generator
) -> _Sample:
    """The hidden facts and some others, favouring those that weigh on the loss.

    If their `far_ends` are to be scored, they are as many as that part of the budget allows.
    """
    hidden, others = np.flatnonzero(sample.is_hidden), np.flatnonzero(~sample.is_hidden)
    harm = sample.counts[others] * expit(linear[others] + np.log(USUAL_MISSING))
    for size in _ROWS_FOR_A_QUERY * queries * 0.7 ** np.arange(5):
        chosen, counts = _draw(harm, size, rng)
        kept = np.append(hidden, others[chosen])
        if (
            not far_ends
            or len(np.unique(sample.edges[kept, ::2], axis=0)) <= _FROM_FAR_ENDS * queries
        ):
            break
    counts = sample.counts[kept] * np.append(np.ones(len(hidden)), counts)
    return _Sample(sample.edges[kept], sample.near.at(kept), sample.is_hidden[kept], counts)


def _known_false(
    features: FactFeatures, view: View, is_target: np.ndarray, most: float, workers: WorkerPool
) -> _Table:
    """The user's negatives, each judged as if it were still a candidate."""
    graph = view.score.graph
    false = graph.negatives.triples
    false = false[is_target[false[:, 1]] & view.score.present[false[:, ::2]].all(axis=1)]
    stride = 1 + int(len(false) / most)
    if len(false):
        unaware = Graph(replace(graph.facts, negatives=()))
        score = Score(view.score.weights, unaware, view.score.present)
        features = FactFeatures(score, features.restatements)
    rows = features.of(false[::stride], workers, _TASK)
    counts = np.full(len(rows.relations), stride * _KNOWN_FALSE_COUNTS_AS)
    hidden_rates = _hidden_rates(view, features.restatements, is_target, rows)
    return _Table(rows, np.zeros(len(counts), bool), counts, hidden_rates)


def _hidden_rates(
    view: View, restatements: Restatements, is_target: np.ndarray, rows: Rows
) -> np.ndarray:
    graph, all_hidden = view.score.graph, view.all_hidden.triples
    rate = len(view.hidden) / (len(all_hidden) + graph.sizes @ is_target)
    singles = restatements.single_share_of(graph, all_hidden)[rows.relations]
    return rate * probability.share_of_kind(rows, singles)


def _fitted(
    table: _Table,
    restatements: Restatements,
    floor: float | None = None,
    guess: Logistic | None = None,
) -> Logistic:
    """A candidate is hidden with odds η / (μ₀ + e^−z). Without a `floor`, μ₀ is fitted too."""
    log_rates = np.log(table.hidden_rates)

    @lru_cache(2)
    def logs(extra: float) -> np.ndarray:
        floor = probability.floor_of(extra)
        return np.log(probability.floors_and_scales(restatements, table.rows, floor))

    def link(linear: np.ndarray, extra: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (floors, scales), nudge = logs(extra), 1e-4
        false = expit(scales - linear - floors)
        slopes = np.zeros((2, 1)) if floor else (logs(extra + nudge) - logs(extra)) / nudge
        log_odds = log_rates - np.logaddexp(floors, scales - linear)
        return log_odds, false, (false - 1) * slopes[0] - false * slopes[1]

    prior = replace(probability.DEFAULT, extra=np.log((floor or USUAL_MISSING) / USUAL_MISSING))
    return prior.fitted(table.rows, table.is_hidden, table.counts, link, guess)


def _calibration(fitted: ProbabilityModel, table: _Table, views: int) -> list[Bin]:
    """Hidden facts stand in for the missing ones: each bin's are scaled by the two rates."""
    claimed = fitted.probabilities(table.rows, fitted.assumed)
    scale = fitted.rates(table.rows, fitted.assumed) / table.hidden_rates
    bins, others = np.digitize(claimed, _BINS), table.counts * ~table.is_hidden
    amounts = (others, others * claimed, table.counts * table.is_hidden * scale)
    totals = zip(*(np.bincount(bins, each).tolist() for each in amounts), strict=True)
    return [Bin(p / n, min(1.0, true / n), n / views) for n, p, true in totals if n]


def _draw(sizes: np.ndarray, count: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """About `count` places, with chances that follow `sizes`, and how many each stands for."""
    chances = (sizes > 0).astype(float)
    if chances.sum() > count:
        chances = 0 * chances
        for _ in range(4):  # What the certain ones cannot use goes to the others.
            free = chances < 1
            left = (count - np.count_nonzero(~free)) / max(sizes[free].sum(), 1e-300)
            chances[free] = np.minimum(sizes[free] * left, 1)
    drawn = systematic_sample(chances, rng.random())
    return drawn, 1 / chances[drawn]
