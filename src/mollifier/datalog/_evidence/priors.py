"""What can be said of a candidate without a proof. Each prior is measured from its average."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Float32, Int32

from mollifier.datalog._evidence.protocol import Part, State, WeightedRule
from mollifier.datalog._graph.index import Graph

_PRIORS = {
    "how often it answers this relation": 0.15,
    "whether it ever answers this relation": 0.15,
    "how many facts it is in": 0.0,
    "whether it is the entity asked about": -2.0,
    "whether another fact joins the pair": 0.0,
}
FITTED = 4  # So many of those are also weighed beside the mined rules, on far more facts.


@dataclass(frozen=True, eq=False)
class Priors:
    """A feature for each prior, and one for their sum under the `fitted` weights."""

    name: ClassVar[str] = "priors"

    fitted: Float32[np.ndarray, "directions priors"] = field(
        default_factory=lambda: np.zeros((0, FITTED), np.float32)
    )

    @property
    def default_weights(self) -> dict[str, float]:
        return _PRIORS | {"priors as fitted beside the mined rules": 0.8}

    def over(self, graph: Graph) -> "PriorScorer":
        return PriorScorer(graph, self.fitted)

    def state(self) -> State:
        return State({}, {"fitted": self.fitted})

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state.tensors["fitted"])


class PriorScorer:
    def __init__(self, graph: Graph, fitted: Float32[np.ndarray, "directions priors"]) -> None:
        self._graph = graph
        self._fitted = np.zeros((2 * len(graph.relations), FITTED), np.float32)
        self._fitted[: len(fitted)] = fitted
        self._candidates = max(1, int(np.count_nonzero(graph.degrees)))
        self._degree = self._centred(np.log1p(graph.degrees))
        self._of_candidates = lru_cache(maxsize=32)(self._find_of_candidates)

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Sequence[Float[np.ndarray, "#queries entities"]]:
        edges = self._graph.edges
        itself, joined = np.zeros((2, len(sources), len(self._degree)), np.float32)
        for row, source in enumerate(sources.tolist()):
            itself[row, source] = 1
            joined[row, edges.target[edges.start[source] : edges.start[source + 1]]] = 1
        *alone, fitted = self._of_candidates(direction)
        itself, joined = self._centred(itself), self._centred(joined)
        return [*alone, itself, joined, fitted + self._fitted[direction, -1] * itself]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        *priors, _ = self.features(direction, np.array([source], np.int32))
        whole = weights[:-1] + weights[-1] * np.append(self._fitted[direction], 0)
        terms = np.array([prior.ravel()[list(candidates)] for prior in priors]).T * whole
        return [
            [Part(term, name, is_proof=False) for term, name in zip(row, _PRIORS, strict=True)]
            for row in terms.tolist()
        ]

    def rules(self) -> list[WeightedRule]:
        return []

    def _find_of_candidates(self, direction: int) -> list[np.ndarray]:
        """The priors that do not depend on the source, then their fitted sum."""
        counts = np.bincount(self._graph.pairs(direction)[1], minlength=len(self._degree))
        priors = [self._centred(np.log1p(counts)), self._centred(counts > 0), self._degree]
        return [*priors, self._fitted[direction, :-1] @ np.array(priors)]

    def _centred(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False)
        values -= values.sum(axis=-1, keepdims=True) / np.float32(self._candidates)
        return values
