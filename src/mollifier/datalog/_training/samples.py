"""Validation queries boiled down to features: of their answers, and of sampled negatives.

A negative stands for as many candidates as its chance of being drawn implies, so sums over the
sample estimate sums over all entities.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Int32

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._scoring.score import Score

_NEGATIVES = 96  # For each query. Ranks up to about 20 are then exact.
_TIE = 1e-5  # Sums this close differ only by rounding.


class Samples(NamedTuple):
    direction: Int[np.ndarray, " queries"]
    negatives: Float[np.ndarray, "queries negatives features"]
    counts: Float[np.ndarray, "queries negatives"]  # How many each stands for: 0 in unused places.
    answers: Float[np.ndarray, "answers features"]
    asked: Int[np.ndarray, " answers"]  # Each answer's query.
    edges: Int[np.ndarray, "answers 3"]  # Each answer's direction, source and target.

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        offsets = np.cumsum([0, *(len(part.direction) for part in parts)])
        moved = [p._replace(asked=p.asked + at) for p, at in zip(parts, offsets, strict=False)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def of_queries(self, chosen: Bool[np.ndarray, " queries"]) -> "Samples":
        kept = chosen[self.asked]
        asked = (np.cumsum(chosen) - 1)[self.asked[kept]]
        direction, negatives, counts = (each[chosen] for each in self[:3])
        return Samples(direction, negatives, counts, self.answers[kept], asked, self.edges[kept])

    def of_answers(self, chosen: Bool[np.ndarray, " answers"]) -> "Samples":
        answers, asked, edges = (each[chosen] for each in self[3:])
        fewer = self._replace(answers=answers, asked=asked, edges=edges)
        return fewer.of_queries(np.bincount(asked, minlength=len(self.direction)) > 0)

    def of_features(self, chosen: np.ndarray) -> "Samples":
        negatives, answers = self.negatives[..., chosen], self.answers[..., chosen]
        return self._replace(negatives=negatives, answers=answers)

    def with_feature(self, weights: Float[np.ndarray, "rows features"]) -> "Samples":
        """The same, with the weighted sum of the features as one more."""
        negatives, answers = self.sums(weights)
        return self._replace(
            negatives=np.dstack([self.negatives, negatives]),
            answers=np.column_stack([self.answers, answers]),
        )

    def sums(self, weights: Float[np.ndarray, "rows features"]) -> tuple[np.ndarray, np.ndarray]:
        """The negatives' and the answers' sums. The last row of weights serves later directions."""
        own = weights[np.minimum(self.direction, len(weights) - 1)].astype(np.float32)
        negatives = (self.negatives @ own[..., None])[..., 0]
        return negatives, np.einsum("af,af->a", self.answers, own[self.asked])

    def ranks(self, weights: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, " answers"]:
        """Each answer's estimated filtered rank, with ties at their mean."""
        negatives, answers = self.sums(weights)
        lead = negatives[self.asked] - answers[:, None]
        beaten_by = (lead > _TIE) + 0.5 * (np.abs(lead) <= _TIE)
        return 1 + (beaten_by * self.counts[self.asked]).sum(axis=1)


def draw(
    score: Score, edges: Int32[np.ndarray, "edges 3"], valid: Graph, workers: WorkerPool
) -> Samples:
    """Sample the queries of rows of (direction, source, answer). No `valid` fact is a negative."""
    work = partial(_draw_batch, score, edges, valid)
    return Samples.joined(map_batches("Weighing the evidence", work, edges, score.width, workers))


def _draw_batch(score: Score, edges: np.ndarray, valid: Graph, batch: Batch) -> Samples:
    scores = score.queries(batch.direction, batch.sources)
    shape = (len(batch.sources), min(_NEGATIVES, len(score.graph.entities)))
    negatives, counts = np.zeros(shape, int), np.zeros(shape, np.float32)
    for row, source in enumerate(batch.sources.tolist()):
        drawn, stand_for = scores.sample(row, _NEGATIVES, valid.targets(batch.direction, source))
        negatives[row, : len(drawn)], counts[row, : len(drawn)] = drawn, stand_for
    features = scores.features_of(np.arange(shape[0]).repeat(shape[1]), negatives.ravel())
    answers = scores.features_of(batch.rows, edges[batch.edges, 2])
    directions = np.full(shape[0], batch.direction)
    return Samples(
        directions, features.reshape(*shape, -1), counts, answers, batch.rows, edges[batch.edges]
    )
