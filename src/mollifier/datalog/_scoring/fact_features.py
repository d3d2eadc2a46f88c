"""A fact's features: how it stands in the query from each of its ends, and what those ends lack.

The *near* end is the source of the relation's leading direction, and the other is the *far* end.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int32

from mollifier._runtime.recent import Recent
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import by_value
from mollifier.datalog._graph.query_scores import QueryScores
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._scoring.ends import Ends
from mollifier.datalog._scoring.logistic import Rows
from mollifier.datalog._scoring.score import Score

Triples = Int32[np.ndarray, "facts 3"]
Edges = Int32[np.ndarray, "facts 3"]  # Rows of (direction, source, target).

# Features are measured from these, so that their weights' priors leave the intercept alone.
_USUAL_LOG_SCORE, _USUAL_EVIDENCE, _USUAL_LOG_SHARE = -3.0, 5.0, -3.0
_LEAST_LOG_SCORE = -25.0
_LOOSE = 10  # A feature that is so many times as large has a weight whose prior is looser.
_KNOTS = (-10, -6, -3, -1.5)  # The log odds may bend at these values of a log score.
_PRIORITIES_KEPT = 1 << 22  # Queries with several goals come back to the same entities.
_SUREST = 1 - 1e-4  # A higher score says more about rounding than about the fact.


class Standing(NamedTuple):
    """How some candidates stand in their queries."""

    sums: Float[np.ndarray, " facts"]
    normalisers: Float[np.ndarray, " facts"]
    evidence: Float[np.ndarray, " facts"]  # The sum, less the baseline.
    features: Float[np.ndarray, "facts features"]  # Without columns, unless they were asked for.

    @classmethod
    def of(
        cls, scores: QueryScores, rows: np.ndarray, entities: np.ndarray, itemised: bool = False
    ) -> "Standing":
        sums = scores.sums(rows, entities)
        evidence = np.subtract(
            sums, scores.baseline.sums[entities], where=sums > -np.inf, out=0 * rows.astype("f4")
        )
        features = scores.features_of(rows, entities) if itemised else np.empty((len(rows), 0))
        return cls(sums, scores.normalisers[rows], evidence, features)

    @classmethod
    def joined(cls, parts: list["Standing"]) -> "Standing":
        empty = cls(np.empty(0), np.empty(0), np.empty(0), np.empty((0, 0)))
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else empty

    def at(self, places: np.ndarray) -> "Standing":
        return Standing(*(each[places] for each in self))


class FactFeatures:
    def __init__(self, score: Score, restatements: Restatements) -> None:
        self.score, self.restatements, self.ends = score, restatements, Ends(score.graph)
        self._strangers = np.flatnonzero(score.present & (score.graph.degrees == 0))
        self._priorities = Recent[int, np.ndarray](_PRIORITIES_KEPT // len(score.graph.entities))

    def near_edges(self, triples: Triples) -> Edges:
        """Each fact as the edge that leaves its near end."""
        directions = self.ends.leading(triples[:, 1])
        ends = np.where(directions[:, None] % 2, triples[:, ::-2], triples[:, ::2])
        return np.column_stack([directions, ends]).astype(np.int32)

    def standings(
        self, edges: Edges, workers: WorkerPool = ALONE, task: str = "", itemised: bool = False
    ) -> Standing:
        """Score each edge's query. A `task` names the work in a progress bar."""

        def work(batch: Batch) -> tuple[np.ndarray, Standing]:
            scores = self.score.queries(batch.direction, batch.sources)
            return batch.edges, Standing.of(scores, batch.rows, edges[batch.edges, 2], itemised)

        done = map_batches(task, work, edges, self.score.width, workers)
        places = np.concatenate([np.empty(0, int), *(own for own, _ in done)])
        return Standing.joined([standing for _, standing in done]).at(np.argsort(places))

    def of(self, triples: Triples, workers: WorkerPool = ALONE, task: str = "") -> Rows:
        """All the features of facts that are not stored."""
        near, places = self.near_edges(triples), np.arange(len(triples))
        both = self.standings(np.concatenate([near, reversed_edges(near)]), workers, task)
        return self.rows(near, both.at(places), both.at(places + len(places)))

    def rows(self, edges: Edges, near: Standing, far: Standing | None = None) -> Rows:
        """The features of near edges, whose queries are scored. Without `far`, only some."""
        sides = {"near": near} if far is None else {"near": near, "far": far}
        log_scores = {
            end: np.clip(side.sums - side.normalisers, _LEAST_LOG_SCORE, np.log(_SUREST))
            for end, side in sides.items()
        }
        found = {
            "constant": np.ones(len(edges)),
            "log score": np.mean([*log_scores.values()], axis=0) - _USUAL_LOG_SCORE,
            "evidence": np.mean([side.evidence for side in sides.values()], axis=0)
            - _USUAL_EVIDENCE,
            "restated": _LOOSE * self.restatements.are_restated(self.score.graph, facts_of(edges)),
        }
        found |= self._of_ends(edges)
        for end, side in sides.items():
            log_score = log_scores[end]
            found |= {f"{end} log score above {k}": np.maximum(log_score - k, 0) for k in _KNOTS}
            found |= {
                f"{end} log score": log_score,
                f"{end} lead": -np.log1p(-np.exp(log_score)),
                f"{end} evidence": side.evidence,
                f"{end} damped evidence": np.arcsinh(side.evidence),
                f"{end} score by answers": np.exp(log_score / 2) * found[f"{end} answers"],
                f"{end} score by no answer": np.exp(log_score / 2) * found[f"{end} no answer"],
            }
            other = "far" if end == "near" else "near"
            for name in ("no answer", "answers", "fan-out"):
                scaled = (log_score - _USUAL_LOG_SCORE) * found[f"{other} {name}"]
                found[f"{end} log score by {other} {name}"] = scaled
        return Rows(
            tuple(found), np.stack([*found.values()], axis=1, dtype=float), edges[:, 0] // 2
        )

    def sources(self, direction: int) -> Int[np.ndarray, " sources"]:
        """The entities worth asking about. Those in no fact could be of any kind."""
        found = np.append(self.ends.plausible(direction), self._strangers)
        return np.sort(found, kind="stable")

    def priorities(self, direction: int, sources: Int[np.ndarray, " some"]) -> np.ndarray:
        """A cheap guess at how likely each query is to have a missing answer that can be found."""
        known = self._priorities.get(direction, lambda _: np.zeros(len(self.score.graph.entities)))
        if len(new := sources[known[sources] == 0]):
            expected = np.exp(self.ends.expected(direction, new))
            known[new] = expected * (1 + self.score.promise(direction, new))
        return known[sources]

    def _of_ends(self, edges: Edges) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        is_softmax = np.array(self.score.weights.softmax)
        for direction, places in by_value(edges[:, 0]) if len(edges) else [(0, np.empty(0, int))]:
            size = self.score.graph.sizes[direction // 2]
            own = {"size": np.log((size + 1) / (self.score.graph.size + 1)) - _USUAL_LOG_SHARE}
            for end, way, column in (("near", direction, 1), ("far", direction ^ 1, 2)):
                features = self.ends.features(way, edges[places, column])
                features["fan-out"] = np.log((size + 1) / (self.ends.profile(way).sources + 1))
                # Only a softmax's score is the chance of being a query's one answer.
                features["functional"] = self.ends.profile(way).is_functional * is_softmax
                own |= {f"{end} {name}": values for name, values in features.items()}
            for name, values in own.items():
                if name not in found:
                    found[name] = np.empty(len(edges))
                found[name][places] = values
        return found


def reversed_edges(edges: Edges) -> Edges:
    return np.column_stack([edges[:, 0] ^ 1, edges[:, 2], edges[:, 1]])


def facts_of(edges: Edges) -> Triples:
    """The facts that edges stand for."""
    ends = np.where(edges[:, :1] % 2, edges[:, :0:-1], edges[:, 1:])
    return np.column_stack([ends[:, 0], edges[:, 0] // 2, ends[:, 1]])
