"""Filtered ranking against all entities, with ties at their mean rank."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int32

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._graph.query_scores import QueryScores


def ranks(
    score: Callable[[int, np.ndarray], QueryScores],
    width: int,
    triples: Int32[np.ndarray, "facts 3"],
    true: Graph,
    workers: WorkerPool,
) -> Float[np.ndarray, "2 facts"]:
    """The rank of each fact's object, and of its subject, among the entities not `true` there.

    `score` takes a direction and some sources, each of which fills about `width` cells.
    """
    edges = both_ways(triples)

    def rank(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        scores, filtered = score(*batch[:2]), true.answers(*batch[:2])
        return batch.edges, scores.ranks(batch.rows, edges[batch.edges, 2], filtered)

    found = np.empty(len(edges))
    for places, values in map_batches("Ranking", rank, edges, width, workers):
        found[places] = values
    return found.reshape(2, -1)
