"""Queries with their scored candidates, and the ranks of the facts that came true."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.matrices import spread
from mollifier.datalog._time.links.evidence import COUNTS, Evidence, Index
from mollifier.datalog._time.links.history import HALF_LIVES, History, Queries
from mollifier.datalog._time.links.scoring import Weights, normalisers
from mollifier.datalog._time.links.walks import values_at

QUERIES_AT_ONCE = 1000
MOST_ADDED = 1000  # Of a user's candidates, which are scored even where no walk finds them.


class Scored(NamedTuple):
    queries: Queries
    walked: dict[tuple, csr_array]
    evidence: Evidence
    scores: np.ndarray  # Of each cell.
    is_found: np.ndarray  # Whether a cell is among the candidates that walks found.
    normalisers: np.ndarray  # Of each query, over those candidates.

    @property
    def log_shares(self) -> np.ndarray:
        """The logarithm of each cell's chance to be the answer, if the query has one."""
        return self.scores - self.normalisers[self.evidence.rows]


def scored(
    index: Index, weights: Weights, queries: Queries, also: csr_array | None = None
) -> Scored:
    """With the cells of `also` among the candidates, which changes no other's share."""
    walked = index.walked(queries)
    found = index.candidates(queries, walked)
    candidates = found if also is None else found + also
    evidence = index.evidence(queries, walked, candidates)
    scores = weights.scores(evidence)
    is_found = values_at(found, candidates) > 0
    sums = normalisers(np.where(is_found, scores, -np.inf), evidence)
    return Scored(queries, walked, evidence, scores, is_found, sums)


def distinct(history: History, edges: np.ndarray) -> tuple[Queries, csr_array]:
    """The queries that these edges answer, the earliest first, and how often each answer came."""
    queries, places = _distinct(history.queries.at(edges))
    cells = (np.ones(len(edges), np.float32), (places, history.targets[edges]))
    return queries, csr_array(cells, (len(queries.times), len(history.entities)))


class Ranks(NamedTuple):
    """For each edge: its rank, and its rank by repeating the past at the best half-life."""

    own: np.ndarray
    baseline: np.ndarray


def ranks(index: Index, weights: Weights, edges: np.ndarray, workers: WorkerPool) -> Ranks:
    """Other answers of the same date do not count against an edge. Ties take their mean rank.

    Entities that are no candidates tie, behind all that are.
    """
    history = index.history
    queries, places = _distinct(history.queries.at(edges))
    order = np.argsort(places, kind="stable")

    def some_ranks(first: int) -> np.ndarray:
        some = queries.at(slice(first, first + QUERIES_AT_ONCE))
        own = order[slice(*places[order].searchsorted([first, first + QUERIES_AT_ONCE]))]
        found = scored(index, weights, some)
        evidence, asked = found.evidence, places[own] - first
        cells = some.at(evidence.rows)
        is_true = index.happened(cells, evidence.targets, np.nextafter(cells.times, np.inf))
        owners, rivals = spread(evidence.starts[asked], evidence.starts[asked + 1])
        is_own = evidence.targets[rivals] == history.targets[edges[own]][owners]
        results = []
        for scores in (found.scores, *_repeating(evidence)):
            mine = np.full(len(own), -np.inf)
            mine[owners[is_own]] = scores[rivals[is_own]]
            ahead = (1 + np.sign(scores[rivals] - mine[owners])) / 2 * ~is_true[rivals]
            rank = 1 + np.bincount(owners, ahead, len(own))
            unlisted = len(history.entities) - np.diff(evidence.starts)[asked]
            results.append(rank + np.where(np.isinf(mine), (unlisted - 1) / 2, 0))
        return np.stack(results)

    parts = WorkerPool(workers.threads).map(
        some_ranks, range(0, len(queries.times), QUERIES_AT_ONCE)
    )
    found = np.empty((1 + HALF_LIVES, len(edges)))
    found[:, order] = np.hstack(list(parts))
    return Ranks(found[0], max(found[1:], key=lambda each: np.sum(1 / each)))


def best_cells(evidence: Evidence, scores: np.ndarray, most: int) -> np.ndarray:
    """The `most` best cells of each query, the best first."""
    rows = evidence.rows
    order = np.lexsort((evidence.targets, -scores, rows))
    return order[np.arange(len(order)) - evidence.starts[rows] < most]


def _repeating(evidence: Evidence) -> np.ndarray:
    """At each half-life, scores that put the query's own answers before the relation's."""
    features = evidence.features
    same, usual = (COUNTS.index(each) * HALF_LIVES for each in (COUNTS[0], ("answer", "direction")))
    return (features[:, same : same + HALF_LIVES] + 1e-3 * features[:, [usual + HALF_LIVES - 1]]).T


def _distinct(queries: Queries) -> tuple[Queries, np.ndarray]:
    order = np.lexsort((queries.directions, queries.sources, queries.times))
    is_first = np.ones(len(order), bool)
    is_first[1:] = np.any([each[order][1:] != each[order][:-1] for each in queries], axis=0)
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(is_first) - 1
    return queries.at(order[is_first]), places
