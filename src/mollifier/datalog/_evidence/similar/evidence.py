"""Similar entities: `r(a, b)` is likely because `r(c, b)` is stored and `a` resembles `c`.

For each relation, kernel ridge regression over the entities at one end of its facts gives each
stored fact its weight. That is done from the source's end and from the candidate's.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Int32

from mollifier.datalog._evidence.protocol import Part, State, WeightedRule
from mollifier.datalog._evidence.similar.kernel import Regression, SimilarityKernel
from mollifier.datalog._evidence.similar.products import dense
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.proofs import Derivation, Match

_CACHE_BYTES = 400 << 20
_NAME, _CORRECTION = "similar entities", "correction for overlap among similar entities"
_SHARED_SHOWN = 3
KNEE = 0.02  # Where the damped form of an estimate turns from linear to logarithmic.


@dataclass(frozen=True)
class SimilarEntities:
    name: ClassVar[str] = "similar"

    ridge: float

    @property
    def default_weights(self) -> dict[str, float]:
        return {
            "entities like the source": 0.5,
            "entities like the source, damped": 0.25,
            "answers like the candidate": 0.5,
            "answers like the candidate, damped": 0.25,
        }

    def over(self, graph: Graph) -> "SimilarScorer":
        return SimilarScorer(graph, self.ridge)

    def state(self) -> State:
        return State({"ridge": self.ridge}, {})

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state.details["ridge"])


class SimilarScorer:
    def __init__(self, graph: Graph, ridge: float) -> None:
        self._graph, self._ridge, self._likeness = graph, ridge, SimilarityKernel(graph)
        self._regressions: dict[int, Regression] = {}  # The one used longest ago comes first.
        self._making = [threading.Lock() for _ in range(2 * len(graph.relations))]
        self._keeping = threading.Lock()
        self._latest = threading.local()  # No thread loses its regressions to another's.

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Sequence[Float[np.ndarray, "queries entities"]]:
        if not len(self._graph.facts_of(direction // 2)):
            return list(np.zeros((4, len(sources), len(self._graph.entities)), np.float32))
        near, far = self._both(direction)
        alike = self._likeness.to_all(sources)[:, near.members]
        by_source = np.ascontiguousarray(dense(near.solve(alike, alike) @ near.edges))
        answers = self._answers(far, direction, sources)
        by_answer = self._likeness.of_mixtures(far.members, far.solve(answers, answers))
        return [by_source, _damped(by_source), by_answer, _damped(by_answer)]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        if not len(self._graph.facts_of(direction // 2)) or not candidates:
            return [[] for _ in candidates]
        near, far = self._both(direction)
        alike = self._likeness.to_all(np.array([source, *candidates]))
        to_sources, to_answers = alike[:1, near.members], alike[1:, far.members]
        answers = self._answers(far, direction, np.array([source]))
        by_source = dense(near.solve(to_sources, to_sources))[0]
        by_answer = dense(far.solve(to_answers, answers))
        found: list[list[Part]] = []
        for row, candidate in enumerate(candidates):
            ends = [(source, candidate, direction), (candidate, source, direction ^ 1)]
            sides = [(near, by_source, alike[0]), (far, by_answer[row], alike[1 + row])]
            found.append([])
            for end, side, own in zip(ends, sides, (weights[:2], weights[2:]), strict=True):
                found[-1] += self._parts(*end, *side, own, limit)
        return found

    def rules(self) -> list[WeightedRule]:
        return []

    def _parts(
        self,
        entity: int,
        fixed: int,
        direction: int,
        regression: Regression,
        solution: Float[np.ndarray, " members"],
        alike: Float[np.ndarray, " entities"],
        weights: Float[np.ndarray, " 2"],
        limit: int,
    ) -> list[Part]:
        """The terms of the stored facts that have another entity in the place of `entity`."""
        others = self._graph.targets(direction ^ 1, fixed)
        terms = solution[np.searchsorted(regression.members, others)].astype(float)
        estimate = terms.sum(keepdims=True)
        terms *= weights[0] + weights[1] * (_damped(estimate) / estimate if estimate else 1 / KNEE)
        proving = (terms > 0) & (alike[others] > 0)
        best = np.argsort(-terms * proving, kind="stable")[: min(limit, np.count_nonzero(proving))]
        parts = [
            Part(
                float(terms[at]),
                _NAME,
                self._proof(entity, int(others[at]), fixed, direction, alike),
            )
            for at in best
        ]
        terms[best] = 0
        rest = [terms[proving].sum(), terms[~proving].sum()]
        return [
            *parts,
            Part(float(rest[0]), _NAME),
            Part(float(rest[1]), _CORRECTION, is_proof=False),
        ]

    def _proof(
        self, entity: int, other: int, fixed: int, direction: int, alike: np.ndarray
    ) -> Derivation:
        graph, shared = self._graph, self._likeness.shared(entity, other, _SHARED_SHOWN)
        match = Match(
            graph.entities[entity], graph.entities[other], min(1.0, float(alike[other])), shared
        )
        goal, fact = (graph.atom(direction, end, fixed) for end in (entity, other))
        return Derivation(goal, fact, matches=(match,))

    def _answers(
        self, far: Regression, direction: int, sources: np.ndarray
    ) -> Float[np.ndarray, "queries members"]:
        """Which members are each query's stored answers."""
        table = np.zeros((len(sources), len(far.members)), np.float32)
        for row, source in zip(table, sources.tolist(), strict=True):
            row[np.searchsorted(far.members, self._graph.targets(direction, source))] = 1
        return table

    def _both(self, direction: int) -> tuple[Regression, Regression]:
        held = getattr(self._latest, "regressions", {})
        if direction not in held:
            held = {way: self._regression(way) for way in (direction, direction ^ 1)}
            self._latest.regressions = held
        return held[direction], held[direction ^ 1]

    def _regression(self, direction: int) -> Regression:
        with self._making[direction]:
            regression = self._regressions.get(direction) or Regression(
                self._graph, self._likeness, direction, self._ridge
            )
            with self._keeping:
                new = self._regressions.pop(direction, None) is None
                self._regressions[direction] = regression
                while new and sum(each.bytes for each in self._regressions.values()) > _CACHE_BYTES:
                    del self._regressions[next(iter(self._regressions))]
        return regression


def _damped(estimates: np.ndarray) -> np.ndarray:
    sizes = np.abs(estimates)
    sizes *= 1 / KNEE
    sizes += 1
    return np.copysign(np.log(sizes, out=sizes), estimates, out=sizes)
