"""Filtered ranking of test facts, overall and for each relation."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mollifier._runtime.progress import log
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.frames import frame_of
from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph, both_ways, by_value, group
from mollifier.datalog._graph.ranking import ranks
from mollifier.datalog._scoring.score import Score
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Evaluation:
    """How well test facts rank, each from both ends. `hits` has the share within 1, 3 and 10."""

    triples: int
    mrr: float
    hits: Mapping[int, float]
    unseen: int = 0  # Facts with a name that the model lacks. They tie with every entity.
    leaked: int = 0  # Facts that are stored, and so are only looked up.
    seconds: float = 0.0
    relations: Mapping[str, "Evaluation"] = field(default_factory=dict, repr=False)

    def to_json(self) -> dict[str, Any]:
        figures = {"triples": self.triples, "mrr": self.mrr}
        figures |= {f"hits@{rank}": share for rank, share in self.hits.items()}
        figures |= {"unseen": self.unseen, "leaked": self.leaked}
        if not self.relations:
            return figures
        relations = {name: each.to_json() for name, each in self.relations.items()}
        return figures | {"seconds": self.seconds, "relations": relations}

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each relation. One relation's own figures are one row."""
        rows = ({"relation": name} | each.to_json() for name, each in self.relations.items())
        return frame_of(rows if self.relations else [self.to_json()], {})


def evaluate(score: Score, test: Facts, known: Sequence[Facts], workers: WorkerPool) -> Evaluation:
    start, graph = time.perf_counter(), score.graph
    if not len(test):
        raise MollifierError("there are no test facts. Give a file with at least one.")
    triples = graph.numbered(test)
    seen, leaked = _seen(score, triples), graph.contains(triples)
    seen[seen] = graph.is_goal[triples[seen, 1]]
    true = np.concatenate([triples, *map(graph.numbered, known)])
    true = np.unique(true[_seen(score, true) & ~graph.contains(true)], axis=0)
    found = np.full((2, len(test)), (np.count_nonzero(score.present) + 1) / 2)
    found[:, leaked] = 1
    if (ranked := seen & ~leaked).any():
        filtered = graph.holding(np.concatenate([_stored_answers(graph, triples[ranked]), true]))
        found[:, ranked] = ranks(score.queries, score.width, triples[ranked], filtered, workers)
    if not seen.all():
        log.warning(
            f"{np.count_nonzero(~seen)} of {len(test)} test facts name an entity or relation that "
            "is in no fact in use. They count, tied with every entity."
        )
    if leaked.any():
        log.warning(
            f"{np.count_nonzero(leaked)} of {len(test)} test facts leak: they are among the facts "
            "in use, so the figures are too good. Remove them from one file."
        )

    def summary(rows: np.ndarray, **more: Any) -> Evaluation:
        counts = int(np.count_nonzero(~seen[rows])), int(np.count_nonzero(leaked[rows]))
        return Evaluation(len(rows), *_figures(found[:, rows]), *counts, **more)

    places = group(test.triples[:, 1], len(test.relations))
    relations = {
        n: summary(rows) for n, rows in zip(test.relations, places, strict=True) if len(rows)
    }
    return summary(np.arange(len(test)), relations=relations, seconds=time.perf_counter() - start)


def _stored_answers(graph: Graph, triples: np.ndarray) -> np.ndarray:
    """The stored facts that answer the same queries as these do."""
    edges, found = both_ways(triples), []
    for direction, places in by_value(edges[:, 0]):
        sources = np.unique(edges[places, 1])
        rows, targets = graph.answers(direction, sources)
        ends = np.column_stack(
            [sources[rows], np.full_like(targets, relation_of(direction)), targets]
        )
        found.append(ends[:, ::-1] if is_backward(direction) else ends)
    return np.unique(np.concatenate(found), axis=0)


def _seen(score: Score, triples: np.ndarray) -> np.ndarray:
    return (triples >= 0).all(axis=1) & score.present[triples[:, ::2]].all(axis=1)


def _figures(found: Float[np.ndarray, "2 facts"]) -> tuple[float, dict[int, float]]:
    return float(np.mean(1 / found)), {rank: float(np.mean(found <= rank)) for rank in (1, 3, 10)}
