"""What the probability of a link is fitted to: facts that were hidden, and the graph's candidates.

The hidden facts show what a missing fact looks like. The candidates are drawn from the graph as it
will be used, and nobody knows which of them are true. They are far too many to score, so they are
sampled by how likely they look, and each stands for as many as its chance of being drawn implies.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import Graph, by_value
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

_FAR_SHARE = 0.25  # Of the queries, those that score candidates from their far ends.
_SEEN_FOR_A_QUERY = 100  # So many sources have their facts counted for each one that is scored.
_SCREENED_FOR_A_QUERY = 8  # So many of those are tried with a few rules.
_CANDIDATES_FOR_A_QUERY = 18
_ROWS_FOR_A_QUERY = 3  # So many of those are kept.
_ROWS_AT_ONCE = 50_000
# In each third of a sample, the chance of being drawn follows one of these powers of how likely an
# item looks. So the head of the list is counted almost exactly, and the tail is not left out.
_POWERS = (2, 1, 0.5)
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


class Candidates(NamedTuple):
    """Near edges that are not stored, whose own queries have been scored."""

    features: LinkFeatures
    edges: Directed
    near: Standing
    counts: Float[np.ndarray, " facts"]  # How many each stands for.
    queries: int  # The budget that they were drawn under.

    @classmethod
    def drawn(
        cls,
        features: LinkFeatures,
        attention: Float[np.ndarray, " relations"],
        sure: Float[np.ndarray, " relations"],
        queries: int,
        rng: np.random.Generator,
        workers: WorkerPool,
    ) -> "Candidates":
        """A sample of all the unstored links of the relations that get any `attention`.

        Half of the queries are shared out by the relations' sizes. The others go by how many of
        their hidden facts look `sure`, since those relations will fill the head of the list.
        """
        by_size = features.score.graph.sizes**0.75 * attention
        shares = np.sum([part / max(part.sum(), 1e-300) for part in (by_size, sure)], axis=0)
        count = (1 - _FAR_SHARE) * queries
        asked, weights = _queries(features, attention, shares, count, rng, workers)
        return cls(features, *_of_queries(features.score, asked, weights, workers), queries)

    def rough(self, model: LinkModel, rng: np.random.Generator) -> Sample:
        """Fewer of them, by how likely `model` finds each, with their far ends guessed."""
        kept, stand_for = _draw(self._sizes(model), _ROWS_FOR_A_QUERY * self.queries, rng)
        return Sample(self._guessed(kept), self.counts[kept] * stand_for)

    def scored(self, model: LinkModel, rng: np.random.Generator, workers: WorkerPool) -> Sample:
        """The same, with their far ends scored. One query serves many, so those are drawn first."""
        sizes, (directions, _, targets) = self._sizes(model), self.edges.T
        _, end = np.unique(directions.astype(np.int64) << 32 | targets, return_inverse=True)
        totals = np.bincount(end, sizes)
        of_ends = np.bincount(*_draw(totals, _FAR_SHARE * self.queries, rng), len(totals))[end]
        kept, stand_for = _draw(sizes * of_ends, _ROWS_FOR_A_QUERY * self.queries, rng)
        far = self.features.standings(reversed_edges(self.edges[kept]), workers, _TASK)
        rows = self.features.rows(Links(self.edges[kept], self.near.at(kept), far))
        return Sample(rows, self.counts[kept] * of_ends[kept] * stand_for)

    def _sizes(self, model: LinkModel) -> Float[np.ndarray, " facts"]:
        parts = np.array_split(np.arange(len(self.edges)), 1 + len(self.edges) // _ROWS_AT_ONCE)
        chances = [model.probabilities(self._guessed(p), USUAL_MISSING, rough=True) for p in parts]
        return _importance(self.counts, np.concatenate(chances))

    def _guessed(self, places: np.ndarray) -> FeatureRows:
        return self.features.rows(self.features.guessed(self.edges[places], self.near.at(places)))


def hidden_facts(
    view: View, restatements: Restatements, workers: WorkerPool
) -> tuple[FeatureRows, FeatureRows]:
    """Their features with the far ends guessed, and with those scored."""
    features = LinkFeatures(view.score, restatements)
    links = features.scored(features.near_edges(view.hidden), workers, _TASK)
    return features.rows(features.guessed(links.edges, links.from_source)), features.rows(links)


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
    features: LinkFeatures,
    attention: np.ndarray,
    shares: np.ndarray,
    count: float,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (direction, source) at the near ends, and how many queries each stands for."""
    seen = []
    for relation, times in zip(*_draw(shares, count / 4, rng), strict=True):
        direction = int(features.ends.leading(relation))
        quota = count * shares[relation] * times / shares.sum()
        sources, counts = _sources(features, direction, quota, rng)
        lacking = attention[relation] * np.exp(features.ends.expected(direction, sources))
        asked = np.column_stack([np.full(len(sources), direction), sources])
        seen.append((asked, times * counts, lacking))
    asked, counts, lacking = map(np.concatenate, zip(*seen, strict=True))
    sizes = _shared_out(counts * np.sqrt(lacking), relation_of(asked[:, 0]), shares)
    chosen, stand_for = _draw(sizes, _SCREENED_FOR_A_QUERY * count, rng)
    asked, counts, priorities = asked[chosen], counts[chosen] * stand_for, np.empty(len(chosen))
    jobs = list(by_value(asked[:, 0]))
    screened = workers.map(lambda job: features.priorities(job[0], asked[job[1], 1]), jobs)
    for (direction, places), own in zip(jobs, screened, strict=True):
        priorities[places] = own * attention[relation_of(direction)]
    # A priority spans many more orders of magnitude than the chance that it guesses at.
    sizes = _shared_out(_importance(counts, np.sqrt(priorities)), relation_of(asked[:, 0]), shares)
    chosen, stand_for = _draw(sizes, count, rng)
    return asked[chosen], counts[chosen] * stand_for


def _shared_out(sizes: np.ndarray, relations: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Sizes for `_draw`, scaled so that each relation's add up to its share."""
    return sizes * shares[relations] / np.bincount(relations, sizes).clip(1e-300)[relations]


def _sources(
    features: LinkFeatures, direction: int, quota: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `_draw`, of entities: the plausible sources of a direction, and a few others."""

    def evenly(entities: np.ndarray, most: float) -> tuple[np.ndarray, int]:
        stride = max(1, int(len(entities) / most))
        return entities[rng.integers(stride) :: stride], stride

    plausible = features.sources(direction)
    likely, stride = evenly(plausible, _SEEN_FOR_A_QUERY * quota)
    anyone, wide_stride = evenly(features.present, quota)
    others = np.setdiff1d(anyone, plausible, assume_unique=True)
    return np.append(likely, others), np.repeat([stride, wide_stride], [len(likely), len(others)])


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


def _importance(counts: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Sizes for `_draw`, of items that stand for `counts` and look true with these `chances`."""
    parts = [counts * chances**power for power in _POWERS]
    return np.sum([part / max(part.sum(), 1e-300) for part in parts], axis=0)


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
