"""Filtered ranking against all entities, with ties at their mean rank."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int32

from mollifier._progress import progress
from mollifier.datalog._graph import Graph, both_ways, group
from mollifier.datalog._team import Team

# Gives a new array of every entity's score, for one direction and some sources.
Scores = Callable[[int, np.ndarray], np.ndarray]

_CELLS = 1 << 19  # Scores in a batch: enough to vectorise, and few enough to stay in cache.


class Batch(NamedTuple):
    """Distinct `sources` to ask in one direction, and the edges that each of them serves."""

    direction: int
    sources: Int32[np.ndarray, " queries"]
    edges: np.ndarray  # Places in the list of edges.
    rows: np.ndarray  # For each of those, its source's place in `sources`.


def batch_size(entities: int) -> int:
    return min(256, 1 << (_CELLS // entities | 1).bit_length() - 1)


def batches(edges: Int32[np.ndarray, "edges 3"], entities: int) -> Iterator[Batch]:
    """Cover rows of (direction, source, target) with batches of queries."""
    size = batch_size(entities)
    for direction, places in enumerate(group(edges[:, 0], 0)):
        sources, rows = np.unique(edges[places, 1], return_inverse=True)
        for number, chosen in enumerate(group(rows // size, 0) if len(places) else []):
            first = number * size
            yield Batch(
                direction, sources[first : first + size], places[chosen], rows[chosen] - first
            )


def ranks(
    scores: Scores, triples: Int32[np.ndarray, "facts 3"], true: Graph, team: Team
) -> Float[np.ndarray, "2 facts"]:
    """The rank of each fact's object, and of its subject, among the entities not `true` there."""
    edges = both_ways(triples)
    work = list(batches(edges, len(true.entities)))
    found = np.empty(len(edges))
    with progress("Ranking", len(edges) // team.size) as advance:

        def rank(batch: Batch) -> list[float]:
            table = scores(batch.direction, batch.sources)
            advance(len(batch.edges))
            return [
                mean_rank(table[row], target, true.targets(direction, source))
                for row, (direction, source, target) in zip(
                    batch.rows, edges[batch.edges].tolist(), strict=True
                )
            ]

        for batch, values in zip(work, team.map(rank, work), strict=True):
            found[batch.edges] = values
    return found.reshape(2, -1)


def mean_rank(scores: Float[np.ndarray, " entities"], answer: int, true: np.ndarray) -> float:
    """The mean of the best and the worst rank that `answer` could take among its rivals."""
    own, others = scores[answer], scores[true[true != answer]]
    assert not np.isnan(own)
    above = np.count_nonzero(scores > own) - np.count_nonzero(others > own)
    level = np.count_nonzero(scores == own) - np.count_nonzero(others == own)
    return above + (level + 1) / 2
