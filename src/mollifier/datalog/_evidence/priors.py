"""What can be said of a candidate without a proof. Each prior is measured from its average."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Int32

from mollifier.datalog._evidence.kind import Part, State, WeightedRule
from mollifier.datalog._graph import Graph

_USUAL_WEIGHTS = {
    "how often it answers this relation": 0.3,
    "whether it ever answers this relation": 0.3,
    "how many facts it is in": 0.0,
    "whether it is the entity asked about": -3.0,
    "whether another fact joins the pair": 0.0,
}


class Priors:
    """They are read off the graph, so there is nothing to learn but their weights."""

    name: ClassVar[str] = "priors"

    @property
    def usual_weights(self) -> dict[str, float]:
        return _USUAL_WEIGHTS

    def over(self, graph: Graph) -> "PriorScorer":
        return PriorScorer(graph)

    def state(self) -> State:
        return State({}, {})

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls()


class PriorScorer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._candidates = max(1, np.count_nonzero(graph.degrees))
        self._degree = self._centred(np.log1p(graph.degrees))
        self._popularity = lru_cache(maxsize=32)(self._find_popularity)

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Sequence[Float[np.ndarray, "#queries entities"]]:
        edges = self._graph.edges
        itself, joined = np.zeros((2, len(sources), len(self._degree)), np.float32)
        for row, source in enumerate(sources.tolist()):
            itself[row, source] = 1
            joined[row, edges.target[edges.start[source] : edges.start[source + 1]]] = 1
        return [*self._popularity(direction), self._degree, *map(self._centred, (itself, joined))]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        features = self.features(direction, np.array([source], np.int32))
        terms = np.array([feature.ravel()[list(candidates)] for feature in features]).T * weights
        return [
            [
                Part(term, name, is_proof=False)
                for term, name in zip(row, _USUAL_WEIGHTS, strict=True)
            ]
            for row in terms.tolist()
        ]

    def rules(self) -> list[WeightedRule]:
        return []

    def _find_popularity(self, direction: int) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(self._graph.pairs(direction)[1], minlength=len(self._degree))
        return self._centred(np.log1p(counts)), self._centred(counts > 0)

    def _centred(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False)
        values -= values.sum(axis=-1, keepdims=True) / np.float32(self._candidates)
        return values
