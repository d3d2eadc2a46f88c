"""Trained parameters laid over one graph, to answer and explain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int32
from scipy.sparse import vstack

from mollifier._runtime.compute import torch_threads
from mollifier._runtime.deadline import Stop, never
from mollifier.datalog._evidence.protocol import Part, Scorer, WeightedRule
from mollifier.datalog._evidence.soft import neighbours
from mollifier.datalog._evidence.soft.circuit import Goals, Trace
from mollifier.datalog._evidence.soft.engine import Engine
from mollifier.datalog._evidence.soft.explain import derivation, used_rules
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.search import Search
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._evidence.soft.tables import TooManyProofsError
from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._graph.matrices import Matrix, cells, sparse_tables

# The dense path sums proofs without listing any. A search this wide then finds the best of them.
_WIDE = {"nearest_facts": 32, "nearest_rules": 8, "neighbours": 32, "bindings": 16}
_FACTS_TO_DECODE = 3000  # Facts whose proofs are read, to list the rules in use.
_PARTS = 8  # Those facts are hidden and proved in this many parts.


class SoftScorer(Scorer):
    """The `Scorer` of soft unification. It keeps the parameters as they were when it was made."""

    def __init__(
        self, symbols: Symbols, program: Program, index: Neighbours | None, stop: Stop = never
    ) -> None:
        with torch.no_grad(), torch_threads(1):
            self._engine = engine = Engine(symbols, program, index, stop=stop)
            self._table = _whole_table(engine) if engine.is_dense else None
            self.is_dense = engine.is_dense
            self._gain = symbols.log_gain.exp().item()
            self._temperature = symbols.log_temperature.exp().item()

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        scores = self.scores(direction, np.asarray(sources))
        if isinstance(scores, np.ndarray):
            return [self._feature(scores)]
        scores.data = self._feature(scores.data)
        return [scores]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        """A proof's part of the feature is its part of the summed score."""
        places = np.zeros(len(candidates), int), np.array(candidates, int)
        scores = cells(self.scores(direction, np.array([source])), *places)
        wholes = self._feature(scores) * float(weights[0])
        traces = self._traces(direction, source, candidates, limit)
        return list(map(self._parts, scores.tolist(), wholes.tolist(), traces))

    def rules(self) -> list[WeightedRule]:
        return list(self._rules)

    @cached_property
    def _rules(self) -> list[WeightedRule]:
        graph, rng = self._engine.program.graph, np.random.default_rng(0)
        goals = np.flatnonzero(~graph.is_phrase).tolist()
        each = max(10, _FACTS_TO_DECODE // max(1, len(goals)))
        samples = [rng.permutation(graph.facts_of(relation))[:each] for relation in goals]
        facts = np.concatenate([np.empty(0, int), *samples])
        search = self._search.changed(self._engine.hidden, self._engine.settings)
        return used_rules(search, (facts[part::_PARTS] for part in range(_PARTS)))

    @cached_property
    def _search(self) -> Search:
        engine = self._engine
        if not engine.is_dense:
            return engine.search
        settings = replace(engine.settings, **_WIDE)  # type: ignore[arg-type]
        index = neighbours.find(engine.vectors.entities.array, settings.neighbours)
        return Search(engine.program, settings, engine.vectors, index, engine.hidden)

    def scores(self, direction: int, sources: np.ndarray) -> Matrix:
        """Each candidate's best proof, or the sum of its proofs."""
        if self._table is not None:
            return self._table[direction, sources]
        try:
            answers = self._search.solve(_goals(direction, sources))
        except TooManyProofsError:
            if len(sources) == 1:
                raise
            halves = [self.scores(direction, half) for half in np.array_split(sources, 2)]
            return vstack(halves, format="csr")
        shape = (len(sources), len(self._engine.program.graph.entities))
        return sparse_tables(answers.goal, answers.target, [answers.node.score], shape)[0]

    def _feature(self, scores: np.ndarray) -> np.ndarray:
        if self._engine.settings.sums:
            return self._temperature * np.log1p(self._gain * scores)
        return scores

    def _traces(
        self, direction: int, source: int, candidates: Sequence[int], limit: int
    ) -> list[list[Trace]]:
        if not limit or not len(candidates):
            return [[] for _ in candidates]
        if self._table is None:
            goals = _goals(direction, np.array([source]))
        else:
            goals = _goals(direction, np.full(len(candidates), source), np.array(candidates))
        answers = self._search.solve(goals)
        rows = {target: row for row, target in enumerate(answers.target.tolist())}
        return [answers.node.proofs(rows[c], limit) if c in rows else [] for c in candidates]

    def _parts(self, score: float, whole: float, traces: list[Trace]) -> list[Part]:
        if not score:
            return []
        shares = np.array([trace.score for trace in traces]) / score
        shares /= max(1, shares.sum())  # The two paths round differently.
        parts = [
            Part(whole * share, "soft unification", derivation(self._search, trace))
            for share, trace in zip(shares.tolist(), traces, strict=True)
        ]
        rest = 1 - float(shares.sum())
        return [*parts, Part(whole * rest, "soft unification")] if rest > 1e-9 else parts


def _whole_table(engine: Engine) -> Float[np.ndarray, "directions sources targets"]:
    graph = engine.program.graph
    sizes = (2 * len(graph.relations), len(graph.entities))
    queries = np.indices(sizes).reshape(2, -1).T
    return engine.candidates(queries).cpu().numpy().reshape(*sizes, -1)


def _goals(direction: int, sources: np.ndarray, targets: np.ndarray | None = None) -> Goals:
    return Goals(
        is_backward(direction), np.full(len(sources), relation_of(direction)), sources, targets
    )
