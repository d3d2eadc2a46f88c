"""What can be said of a candidate without a proof."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int32

from mollifier._runtime.recent import Recent
from mollifier.datalog._evidence.protocol import (
    Choice,
    Evidence,
    Kind,
    Learner,
    Part,
    Scorer,
    State,
)
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells, sparse_tables, spread

JOINED = "whether another fact joins the pair"
DEFAULT_WEIGHTS = {
    "how often it answers this relation": 0.15,
    "whether it ever answers this relation": 0.15,
    "how many facts it is in": 0.0,
    "whether it is the entity asked about": -2.0,
    JOINED: 0.0,
}
OF_CANDIDATE_ALONE = tuple(DEFAULT_WEIGHTS)[:3]  # No source changes these.
_CELLS_KEPT = 1 << 24  # Entities, times the directions whose priors are kept.


def of_counts(answered: np.ndarray, degree: np.ndarray) -> list[np.ndarray]:
    """The first three priors, from how often candidates answer the relation and their degrees."""
    return [np.log1p(answered), answered > 0, np.log1p(degree)]


class Priors(Evidence):
    name, title, is_proof = "priors", "priors", False

    @property
    def default_weights(self) -> dict[str, float]:
        return DEFAULT_WEIGHTS

    def over(self, graph: Graph) -> "PriorScorer":
        return PriorScorer(graph)

    def state(self) -> State:
        return State({}, {})


class PriorScorer(Scorer):
    def __init__(self, graph: Graph) -> None:
        self._graph, self._present = graph, max(1, int(np.count_nonzero(graph.degrees)))
        self._of_candidates = Recent[int, list[np.ndarray]](_CELLS_KEPT // len(graph.entities))

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        edges, shape = self._graph.edges_at(sources), (len(sources), len(self._graph.entities))
        [itself] = sparse_tables(np.arange(len(sources)), sources, [np.ones(len(sources))], shape)
        rows, places = spread(edges.start[sources], edges.start[sources + 1])
        [joined] = sparse_tables(rows, edges.target[places], [np.ones(len(rows))], shape)
        joined.data[:] = 1
        return [*self._of_candidates.get(direction, self._find_of_candidates), itself, joined]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        places = np.zeros(len(candidates), int), np.array(candidates, int)
        priors = self.features(direction, np.array([source], np.int32))
        terms = np.column_stack([cells(prior, *places) for prior in priors]) * weights
        return [
            [Part(w, name, is_proof=False) for w, name in zip(row, DEFAULT_WEIGHTS, strict=True)]
            for row in terms.tolist()
        ]

    def _find_of_candidates(self, direction: int) -> list[np.ndarray]:
        """The priors that no source changes, each measured from its average."""
        answered = self._graph.fan_sizes(opposite_of(direction)).astype(np.float32)
        counted = [np.log1p(answered), np.sign(answered)]
        return [*map(self._centred, counted), self._of_degrees]

    @cached_property
    def _of_degrees(self) -> np.ndarray:
        return self._centred(np.log1p(self._graph.degrees, dtype=np.float32))

    def _centred(self, prior: np.ndarray) -> np.ndarray:
        prior -= prior.sum() / self._present
        return prior


KIND = Kind(lambda task: Choice(), lambda task: Learner(Priors()), lambda state, reader: Priors())
