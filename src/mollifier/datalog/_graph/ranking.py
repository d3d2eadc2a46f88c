"""Filtered ranking against all entities, with ties at their mean rank."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int32

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph, both_ways

# Gives a new array of every entity's score, for one direction and some sources.
Scores = Callable[[int, np.ndarray], np.ndarray]


def ranks(
    scores: Scores, triples: Int32[np.ndarray, "facts 3"], true: Graph, workers: WorkerPool
) -> Float[np.ndarray, "2 facts"]:
    """The rank of each fact's object, and of its subject, among the entities not `true` there."""
    edges = both_ways(triples)

    def rank(batch: Batch) -> tuple[np.ndarray, list[float]]:
        table = scores(batch.direction, batch.sources)
        asked = zip(batch.rows, edges[batch.edges].tolist(), strict=True)
        return batch.edges, [
            mean_rank(table[row], target, true.targets(direction, source))
            for row, (direction, source, target) in asked
        ]

    found = np.empty(len(edges))
    for places, values in map_batches("Ranking", rank, edges, len(true.entities), workers):
        found[places] = values
    return found.reshape(2, -1)


def mean_rank(scores: Float[np.ndarray, " entities"], answer: int, true: np.ndarray) -> float:
    """The mean of the best and the worst rank that `answer` could take among its rivals."""
    own, others = scores[answer], scores[true[true != answer]]
    assert not np.isnan(own)
    above = np.count_nonzero(scores > own) - np.count_nonzero(others > own)
    level = np.count_nonzero(scores == own) - np.count_nonzero(others == own)
    return above + (level + 1) / 2
