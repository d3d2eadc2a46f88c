"""A large graph that stays in its model's file, with its index, and is checked as it is used."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mollifier._runtime.blocks import Checked
from mollifier.datalog._graph.counts import ByRelation, Fans
from mollifier.datalog._graph.edges import CHECKED, GROUP_BITS, WANTED, Edges
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import DAMPING, Graph

Result = TypeVar("Result")

_EDGES = ["edges/direction", "edges/target", "edges/fact"]
_FANS = ["fans/direction", "fans/size"]
_RELATIONS = ["relations/fact", "relations/subject", "relations/object"]
_WEIGHTS = "edges/weight"
# A search is repeated when it meets blocks whose checksums are not yet verified. Once this share
# of the blocks is verified, verifying all the rest costs less than the repeats.
_WORTH_CHECKING_ALL = 0.3


def index_arrays(graph: Graph) -> dict[str, np.ndarray]:
    """What `MappedGraph` needs, by name."""
    (start, *edges, _), fans, by_relation = graph.edges, graph.fans, graph.by_relation
    return {
        "edges/start": start,
        **dict(zip(_EDGES, edges, strict=True)),
        _WEIGHTS: graph.edge_weights(DAMPING),
        **dict(zip(["fans/start", *_FANS], fans, strict=True)),
        **dict(zip(["relations/start", *_RELATIONS], by_relation, strict=True)),
        "moments": graph.moments,
        "overlaps": graph.overlaps,
    }


class MappedGraph(Graph):
    def __init__(self, facts: Facts, saved: Mapping[str, Checked]) -> None:
        """The triples and the weights of `facts` are those in `saved`, not yet checked."""
        super().__init__(facts)
        self._saved = saved
        self._marks = np.zeros((len(self.entities) >> GROUP_BITS) + 1, np.uint8)

    @cached_property
    def facts(self) -> Facts:
        weights = self._saved["confidences"].whole() if "confidences" in self._saved else None
        return replace(self._facts, triples=self._saved["triples"].whole(), weights=weights)

    @cached_property
    def edges(self) -> Edges:
        return Edges(*(self._saved[name].whole() for name in ["edges/start", *_EDGES]))

    def edges_at(self, sources: np.ndarray) -> Edges:
        return Edges(*self._at(sources, "edges/start", _EDGES))

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self._saved["edges/start"].whole())

    @cached_property
    def fans(self) -> Fans:
        return Fans(*(self._saved[name].whole() for name in ["fans/start", *_FANS]))

    def fans_at(self, sources: np.ndarray) -> Fans:
        return Fans(*self._at(sources, "fans/start", _FANS))

    @cached_property
    def moments(self) -> np.ndarray:
        return self._saved["moments"].whole()

    @cached_property
    def overlaps(self) -> np.ndarray:
        return self._saved["overlaps"].whole()

    @cached_property
    def by_relation(self) -> ByRelation:
        return ByRelation(self._relation_starts, *(self._saved[n].whole() for n in _RELATIONS))

    def edge_weights(self, damping: float) -> np.ndarray:
        is_saved = damping == DAMPING
        return self._saved[_WEIGHTS].whole() if is_saved else super().edge_weights(damping)

    def searched(self, damping: float, search: Callable[[Edges, np.ndarray], Result]) -> Result:
        """Search, check the edges that the search wanted, and search again until it wants none."""
        weights, groups = self._saved[_WEIGHTS], np.zeros(0, int)
        while damping == DAMPING and weights.share_checked < _WORTH_CHECKING_ALL:
            start = self._saved["edges/start"].whole()
            firsts, lasts = (start.take((groups + n) << GROUP_BITS, mode="clip") for n in (0, 1))
            direction, target, weight = (
                self._saved[name].within(firsts, lasts) for name in [*_EDGES[:2], _WEIGHTS]
            )
            self._marks[groups] = CHECKED
            # A search reads no fact's row, and has its own marks, which no other thread clears.
            rows = self._saved["edges/fact"].unchecked
            edges = Edges(start, direction, target, rows, self._marks.copy())
            result = search(edges, weight)
            if not len(groups := np.flatnonzero(edges.marks == WANTED)):
                return result
        return super().searched(damping, search)

    @cached_property
    def _relation_starts(self) -> np.ndarray:
        return self._saved["relations/start"].whole()

    def _of_relation(self, column: str, relation: int) -> np.ndarray:
        first, last = self._relation_starts[relation : relation + 2].tolist()
        return self._saved[f"relations/{column}"].between(first, last)[first:last]

    def _at(self, sources: np.ndarray, starts: str, columns: list[str]) -> list[np.ndarray]:
        start = self._saved[starts].within(sources, sources + 2)
        ranges = start[sources], start[sources + 1]
        return [start, *(self._saved[name].within(*ranges) for name in columns)]
