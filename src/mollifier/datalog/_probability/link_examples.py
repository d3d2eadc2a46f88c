"""What the probability of a link is fitted to: facts that were hidden, and the graph's candidates.

The hidden facts show what a missing fact looks like. The candidates are drawn from the graph as it
will be used, and nobody knows which of them are true. They are far too many to score, so they are
sampled by how likely they look, and each stands for as many as its chance of being drawn implies.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.query_scores import systematic_sample
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability.features import (
    USUAL_MISSING,
    Directed,
    LinkFeatures,
    Links,
    Standing,
    reversed_edges,
)
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._probability.logistic import FeatureRows
from mollifier.datalog._scoring.score import Score

_FAR_SHARE = 0.3  # Of the queries, those that score candidates from their far ends.
_SEEN_FOR_A_QUERY = 64  # So many sources have their facts counted for each one that is scored.
_SCREENED_FOR_A_QUERY = 4  # So many of those are tried with a few rules.
_CANDIDATES_FOR_A_QUERY = 18
_ROWS_FOR_A_QUERY = 4  # So many of those are kept.
_KNOWN_FALSE_COUNTS_AS = 4  # Someone looked at it, so it speaks for other candidates like it.

_TASK = "Fitting probabilities"


class View(NamedTuple):
    """A score over a graph, and true facts that the graph lacks."""

    score: Score
    hidden: Triples


class Sample(NamedTuple):
    rows: FeatureRows
    counts: Float[np.ndarray, " facts"]  # How many each stands for.

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        rows, counts = zip(*parts, strict=True)
        return cls(FeatureRows.joined(rows), np.concatenate(counts))


def hidden_facts(view: View, restatements: Restatements, workers: WorkerPool) -> FeatureRows:
    features = LinkFeatures(view.score, restatements)
    return features.rows(features.scored(features.near_edges(view.hidden), workers, _TASK))


def candidates(
    features: LinkFeatures,
    is_target: Bool[np.ndarray, " relations"],
    queries: int,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> Sample:
    """A sample of all the links that the targets do not store, from about so many `queries`."""
    asked, weights = _queries(features, is_target, (1 - _FAR_SHARE) * queries, rng)
    edges, near, counts = _of_queries(features.score, asked, weights, workers)
    default = LinkModel.default(features.score.weights, features.restatements)
    parts_of = np.array_split(np.arange(len(edges)), 1 + len(edges) // 50_000)
    rough = [
        default.probabilities(features.rows(features.guessed(edges[p], near.at(p))), USUAL_MISSING)
        for p in parts_of
    ]
    kept, stand_for = _thinned(edges, counts * np.sqrt(np.concatenate(rough)), queries, rng)
    far = features.standings(reversed_edges(edges[kept]), workers, _TASK)
    return Sample(features.rows(Links(edges[kept], near.at(kept), far)), counts[kept] * stand_for)


def known_false(
    features: LinkFeatures, is_target: np.ndarray, most: int, workers: WorkerPool
) -> Sample:
    """At `most` so many of the user's negatives, each scored as if it were still a candidate."""
    score = features.score
    false = score.graph.negatives.triples
    false = false[is_target[false[:, 1]] & score.present[false[:, ::2]].all(axis=1)]
    stride = 1 + len(false) // most
    if len(false):
        unaware = Graph(replace(score.graph.facts, negatives=()))
        features = LinkFeatures(Score(score.weights, unaware, score.present), features.restatements)
    rows = features.rows(features.scored(features.near_edges(false[::stride]), workers, _TASK))
    return Sample(rows, np.full(len(rows.relations), stride * _KNOWN_FALSE_COUNTS_AS))


def _queries(
    features: LinkFeatures, is_target: np.ndarray, count: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (direction, source) at the near ends, and how many queries each stands for."""
    shares, screened = features.score.graph.sizes**0.75 * is_target, []
    for relation, times in zip(*_draw(shares, count / 4, rng), strict=True):
        direction = int(features.ends.leading(relation))
        quota = count * shares[relation] * times / shares.sum()
        sources, counts = _sources(features, direction, quota, rng)
        asked = np.column_stack([np.full(len(sources), direction), sources])
        screened.append((asked, times * counts, features.priorities(direction, sources)))
    asked, counts, priorities = map(np.concatenate, zip(*screened, strict=True))
    chosen, stand_for = _draw(counts * np.sqrt(priorities), count, rng)
    return asked[chosen], counts[chosen] * stand_for


def _sources(
    features: LinkFeatures, direction: int, quota: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `_draw`, of entities to screen: those that seem to lack an answer, and a few others."""

    def evenly(entities: np.ndarray, most: float) -> tuple[np.ndarray, int]:
        stride = max(1, int(len(entities) / most))
        return entities[rng.integers(stride) :: stride], stride

    plausible = features.sources(direction)
    pool, stride = evenly(plausible, _SEEN_FOR_A_QUERY * quota)
    lacking = np.exp(features.ends.expected(direction, pool) / 2)
    likely, counts = _draw(lacking, _SCREENED_FOR_A_QUERY * quota, rng)
    anyone, wide_stride = evenly(features.present, quota)
    others = np.setdiff1d(anyone, plausible, assume_unique=True)
    counts = np.append(stride * counts, np.full(len(others), wide_stride))
    return np.append(pool[likely], others), counts


def _of_queries(
    score: Score, asked: np.ndarray, weights: np.ndarray, workers: WorkerPool
) -> tuple[Directed, Standing, np.ndarray]:
    """Some candidates of each query, which include its best, and how many each stands for."""

    def work(batch: Batch) -> tuple[Directed, Standing, np.ndarray]:
        scores, nobody = score.queries(batch.direction, batch.sources), np.empty(0, int)
        drawn = [scores.sample(row, _CANDIDATES_FOR_A_QUERY, nobody) for row in batch.rows.tolist()]
        places = np.repeat(np.arange(len(drawn)), [len(entities) for entities, _ in drawn])
        entities, counts = map(np.concatenate, zip(*drawn, strict=True))
        queries = batch.edges[places]
        edges = np.column_stack([asked[queries], entities]).astype(np.int32)
        return edges, Standing.of(scores, batch.rows[places], entities), counts * weights[queries]

    edges, near, counts = zip(*map_batches(_TASK, work, asked, score.width, workers), strict=True)
    return np.concatenate(edges), Standing.joined(near), np.concatenate(counts)


def _thinned(
    edges: Directed, sizes: np.ndarray, queries: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `_draw`. One query scores all the edges with one far end, so far ends are drawn first."""
    _, end = np.unique(edges[:, 0].astype(np.int64) << 32 | edges[:, 2], return_inverse=True)
    totals = np.bincount(end, sizes)
    chosen, counts = _draw(totals, _FAR_SHARE * queries, rng)
    of_ends = np.bincount(chosen, counts, len(totals))[end]
    kept, counts = _draw(sizes * of_ends, _ROWS_FOR_A_QUERY * queries, rng)
    return kept, counts * of_ends[kept]


def _draw(
    sizes: np.ndarray, count: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` places, with chances that follow `sizes`, and how many each stands for."""
    chances = (sizes > 0).astype(float)
    if chances.sum() > count:
        chances[:] = 0
        for _ in range(6):  # What the certain ones cannot use goes to the others.
            free = chances < 1
            left = (count - np.count_nonzero(~free)) / max(sizes[free].sum(), 1e-300)
            chances[free] = np.minimum(sizes[free] * left, 1)
    drawn = systematic_sample(chances, rng.random())
    return drawn, 1 / chances[drawn]
