"""Validation queries boiled down to features: of their answers, and of a sample of their rivals.

A rival stands for as many candidates as its chance of being drawn implies, so sums over the
sample estimate sums over all entities. Strong rivals are certain to be drawn.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Int32

from mollifier._runtime.jit import arithmetic_kernel
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._scoring.score import Score, as_logits

_RIVALS = 96


class Samples(NamedTuple):
    direction: Int[np.ndarray, " queries"]
    rivals: Float[np.ndarray, "queries rivals features"]
    counts: Float[np.ndarray, "queries rivals"]  # How many each stands for: 0 in unused places.
    answers: Float[np.ndarray, "answers features"]
    asked: Int[np.ndarray, " answers"]  # Each answer's query.

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        offsets = np.cumsum([0, *(len(part.direction) for part in parts)])
        moved = [p._replace(asked=p.asked + at) for p, at in zip(parts, offsets, strict=False)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def of_queries(self, chosen: Bool[np.ndarray, " queries"]) -> "Samples":
        kept = chosen[self.asked]
        asked = (np.cumsum(chosen) - 1)[self.asked[kept]]
        own = (each[chosen] for each in (self.direction, self.rivals, self.counts))
        return Samples(*own, self.answers[kept], asked)  # type: ignore[call-arg]

    def of_features(self, chosen: np.ndarray) -> "Samples":
        return self._replace(rivals=self.rivals[..., chosen], answers=self.answers[..., chosen])

    def sums(self, weights: Float[np.ndarray, "rows features"]) -> tuple[np.ndarray, np.ndarray]:
        """The rivals' and the answers' weighted sums."""
        own = weights[np.minimum(self.direction, len(weights) - 1)].astype(np.float32)
        rivals = (self.rivals @ own[..., None])[..., 0]
        return rivals, np.einsum("af,af->a", self.answers, own[self.asked])

    def mean_reciprocal_rank(self, weights: Float[np.ndarray, "rows features"]) -> float:
        return float(self.reciprocal_ranks(weights).mean())

    def reciprocal_ranks(self, weights: Float[np.ndarray, "rows features"]) -> np.ndarray:
        rivals, answers = self.sums(weights)
        lead = rivals[self.asked] - answers[:, None]
        beaten_by = (lead > 1e-5) + 0.5 * (np.abs(lead) <= 1e-5)
        return 1 / (1 + (beaten_by * self.counts[self.asked]).sum(axis=1))


def draw(
    score: Score,
    queries: Int32[np.ndarray, "edges 3"],
    valid: Graph,
    workers: WorkerPool,
    stop: Callable[[], bool] | None = None,
) -> Samples:
    """Sample rows of (direction, source, answer or -1). No fact of `valid` is a rival.

    Once `stop` says so, the queries that are left are skipped.
    """
    work, entities = partial(_draw_batch, score, queries, valid), len(score.graph.entities)
    return Samples.joined(
        map_batches("Weighing the evidence", work, queries, entities, workers, stop)
    )


def _draw_batch(score: Score, queries: np.ndarray, valid: Graph, batch: Batch) -> Samples:
    direction, sources = batch.direction, batch.sources
    features = score.features(direction, sources)
    sums = score.sums(direction, sources, features)
    if not score.recipe.softmax:
        sums = np.where(score.present, as_logits(sums), sums)
    for row, source in zip(sums, sources.tolist(), strict=True):
        for true in (valid, score.graph):
            row[true.targets(direction, source)] = -np.inf
    top = np.maximum(sums.max(axis=1, keepdims=True), np.float32(-1e30))
    tempered = np.exp(np.maximum((sums - top) / 4, -12, where=sums > -np.inf, out=sums))
    shape = (len(sources), min(_RIVALS, sums.shape[1]))
    rivals, counts = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    _draw_rivals(tempered, rivals, counts)
    answers = queries[batch.edges, 2]
    asked, answers = batch.rows[answers >= 0], answers[answers >= 0]
    tables = [np.broadcast_to(feature, sums.shape) for feature in features]
    return Samples(
        np.full(len(sources), direction),
        np.stack([np.take_along_axis(table, rivals, axis=1) for table in tables], axis=-1),
        counts,
        np.stack([table[asked, answers] for table in tables], axis=-1),
        asked,
    )


@arithmetic_kernel
def _draw_rivals(tempered: np.ndarray, rivals: np.ndarray, counts: np.ndarray) -> None:
    """Draw evenly spaced along chances that mix the softmax at three temperatures.

    `tempered` is the softmax at temperature 4, unnormalised, with 0 for those who are no rivals.
    """
    size = rivals.shape[1]
    for query in range(len(tempered)):
        row = tempered[query]
        warm, mild, cold = np.float32(1e-3), np.float32(1e-3), np.float32(1e-3)
        for entity in range(len(row)):
            warm += row[entity]
            mild += row[entity] * row[entity]
            cold += (row[entity] * row[entity]) * (row[entity] * row[entity])
        room = np.float32(1e30 if len(row) <= size else size / 3)
        warm, mild, cold = room / warm, room / mild, room / cold
        drawn, position = 0, np.float32(0.5)
        for entity in range(len(row)):
            value = row[entity]
            chance = min(np.float32(1), value * (warm + value * (mild + value * value * cold)))
            position += chance
            if position >= 1 and drawn < size:
                rivals[query, drawn], counts[query, drawn] = entity, 1 / chance
                drawn += 1
                position -= 1
