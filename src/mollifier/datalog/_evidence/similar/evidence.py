"""Similar entities: `r(a, b)` is likely because `r(c, b)` is stored and `a` resembles `c`.

For each relation, kernel ridge regression over the entities at one end of its facts gives each
stored fact its weight. That is done from the source's end and from the candidate's.
"""

import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from jaxtyping import Float, Int32
from scipy.sparse import csr_array

from mollifier.datalog._evidence.protocol import (
    Choice,
    Evidence,
    Kind,
    Learner,
    Part,
    Scorer,
    State,
    Use,
)
from mollifier.datalog._evidence.similar.kernel import Regression, SimilarityKernel
from mollifier.datalog._graph.directions import opposite_of, relation_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells, sparse_tables
from mollifier.datalog._language.proofs import Derivation, Match

_CACHE_BYTES = 400 << 20  # Memory for factorised regressions: room for four of the largest.
_NAME = "similar entities"
_CORRECTION = "correction for overlap among similar entities"
_SHARED_SHOWN = 3


@dataclass(frozen=True)
class SimilarEntities(Evidence):
    name, title = "similar", _NAME

    ridge: float
    knee: float = 0.02  # Where the damped form of an estimate turns from linear to logarithmic.
    most_members: int = 5000  # The most entities in an exact regression, whose factor takes 100 MB.
    nearest_members: int = 64  # With more entities, each query regresses on this many nearest ones.
    # A trait that more entities have is ignored: it says little, and would reach a whole graph.
    most_holders: int | None = 4096

    @property
    def default_weights(self) -> dict[str, float]:
        return {
            "entities like the source": 0.5,
            "entities like the source, damped": 0.25,
            "answers like the candidate": 0.5,
            "answers like the candidate, damped": 0.25,
        }

    def over(self, graph: Graph) -> "SimilarScorer":
        return SimilarScorer(self, graph)

    def abridged(self) -> None:
        return None

    def state(self) -> State:
        return State(asdict(self), {})


class SimilarScorer(Scorer):
    def __init__(self, similar: SimilarEntities, graph: Graph) -> None:
        self._graph, self._settings = graph, similar
        self._kernel = SimilarityKernel(graph, similar.most_holders)
        self.is_dense = self._kernel.is_dense
        self._regressions: dict[int, Regression] = {}  # The one used longest ago comes first.
        self._making = [threading.Lock() for _ in range(2 * len(graph.relations))]
        self._keeping = threading.Lock()
        self._latest = threading.local()  # No thread loses its regressions to another's.

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        if not len(self._graph.facts_of(relation_of(direction))):
            return [csr_array((len(sources), len(self._graph.entities)), dtype=np.float32)] * 4
        near, far = self._both(direction)
        by_source = near.estimates(near.of_members(self._kernel.to_all(sources)))
        weights = far.weights_for(sources, self._answers(far, direction, sources))
        by_answer = self._kernel.of_mixtures(far.members, weights)
        return [by_source, self._damped(by_source), by_answer, self._damped(by_answer)]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        if not len(self._graph.facts_of(relation_of(direction))) or not candidates:
            return [[] for _ in candidates]
        near, far = self._both(direction)
        alike = self._kernel.to_all(np.array([source, *candidates]))
        to_sources, to_answers = near.of_members(alike[:1]), far.of_members(alike[1:])
        by_source = near.solve(to_sources, to_sources)
        by_answer = far.solve(to_answers, self._answers(far, direction, np.array([source])))
        found: list[list[Part]] = []
        for row, candidate in enumerate(candidates):
            ends = [(source, candidate, direction), (candidate, source, opposite_of(direction))]
            sides = [(near, by_source, 0, 0), (far, by_answer, row, 1 + row)]
            found.append([])
            for end, side, own in zip(ends, sides, (weights[:2], weights[2:]), strict=True):
                regression, solutions, solution, entity = side
                others = self._graph.targets(opposite_of(end[2]), end[1])
                places = regression.members.searchsorted(others)
                terms = cells(solutions, np.full(len(others), solution), places).astype(float)
                similarity = cells(alike, np.full(len(others), entity), others)
                found[-1] += self._parts(*end, others, terms, similarity, own, limit)
        return found

    def _parts(
        self,
        entity: int,
        fixed: int,
        direction: int,
        others: Int32[np.ndarray, " others"],
        terms: Float[np.ndarray, " others"],
        similarity: Float[np.ndarray, " others"],
        weights: Float[np.ndarray, " 2"],
        limit: int,
    ) -> list[Part]:
        """The parts of the stored facts that have one of `others` in the place of `entity`."""
        estimate = terms.sum(keepdims=True)
        damping = self._damped(estimate) / estimate if estimate else 1 / self._settings.knee
        terms = terms * (weights[0] + weights[1] * damping)
        proving = (terms > 0) & (similarity > 0)
        best = np.argsort(-terms * proving, kind="stable")[: min(limit, np.count_nonzero(proving))]
        proofs = [
            self._proof(entity, int(others[n]), fixed, direction, similarity[n]) for n in best
        ]
        parts = [Part(float(terms[n]), _NAME, proof) for n, proof in zip(best, proofs, strict=True)]
        terms[best] = 0
        return [
            *parts,
            Part(float(terms[proving].sum()), _NAME, proofs=int(proving.sum()) - len(best)),
            Part(float(terms[~proving].sum()), _CORRECTION, is_proof=False),
        ]

    def _proof(
        self, entity: int, other: int, fixed: int, direction: int, similarity: float
    ) -> Derivation:
        graph, shared = self._graph, self._kernel.shared(entity, other, _SHARED_SHOWN)
        closeness = min(1.0, float(similarity))
        match = Match(graph.entities[entity], graph.entities[other], closeness, shared)
        goal, fact = (graph.atom(direction, end, fixed) for end in (entity, other))
        return Derivation(goal, fact, matches=(match,))

    def _answers(self, far: Regression, direction: int, sources: np.ndarray) -> Matrix:
        """Which members are each query's stored answers."""
        rows, answers = self._graph.answers(direction, sources)
        shape = (len(sources), len(far.members))
        return sparse_tables(rows, far.members.searchsorted(answers), [np.ones(len(rows))], shape)[
            0
        ]

    def _damped(self, estimates: Matrix) -> Matrix:
        """sign(x) · log(1 + |x| / knee)."""
        if not isinstance(estimates, np.ndarray):
            damped = self._damped(estimates.data)
            return csr_array((damped, estimates.indices, estimates.indptr), estimates.shape)
        sizes = np.abs(estimates)
        sizes *= 1 / self._settings.knee
        sizes += 1
        return np.copysign(np.log(sizes, out=sizes), estimates, out=sizes)

    def _both(self, direction: int) -> tuple[Regression, Regression]:
        held = getattr(self._latest, "regressions", {})
        if direction not in held:
            held = {way: self._regression(way) for way in (direction, opposite_of(direction))}
            self._latest.regressions = held
        return held[direction], held[opposite_of(direction)]

    def _regression(self, direction: int) -> Regression:
        own = self._settings
        with self._making[direction]:
            regression = self._regressions.get(direction) or Regression(
                self._graph,
                self._kernel,
                direction,
                own.ridge,
                own.most_members,
                own.nearest_members,
            )
            with self._keeping:
                new = self._regressions.pop(direction, None) is None
                self._regressions[direction] = regression
                while new and sum(each.bytes for each in self._regressions.values()) > _CACHE_BYTES:
                    del self._regressions[next(iter(self._regressions))]
        return regression


KIND = Kind(
    lambda task: Choice(Use.ON_TRIAL),
    lambda task: Learner(SimilarEntities(task.settings.ridge)),
    lambda state, reader: SimilarEntities(**state.details),
)
