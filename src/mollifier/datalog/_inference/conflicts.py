"""The stored facts that cannot well be true together with some other fact."""

from functools import cache, lru_cache

from mollifier.datalog._graph.directions import backward_of, forward_of
from mollifier.datalog._graph.ends import Ends
from mollifier.datalog._graph.index import Graph

_ONE_WAY = 0.01  # A relation goes one way if at most this share of its facts are mirrored,
_FEWEST_FACTS = 30  # and it has at least this many facts to show it.
_SHOWN = 5
_ANSWERS_KEPT = 1 << 15  # Queries whose answers are cached. Facts checked together share many.


class Conflicts:
    def __init__(self, graph: Graph, ends: Ends) -> None:
        self._graph = graph
        self.is_functional = cache(lambda direction: ends.profile(direction).is_functional)
        self._is_one_way = cache(self._find_is_one_way)
        self._answers = lru_cache(_ANSWERS_KEPT)(self._first_answers)

    def of(self, subject: int, relation: int, object_: int) -> list[tuple[str, str, str]]:
        """Other answers where an entity has only one, and a mirror where a relation has none."""
        graph, found = self._graph, []
        if self.is_functional(forward_of(relation)):
            found += [(subject, other) for other in self._answers(forward_of(relation), subject)]
        if self.is_functional(backward_of(relation)):
            found += [(other, object_) for other in self._answers(backward_of(relation), object_)]
        if self._is_one_way(relation) and subject in graph.targets(forward_of(relation), object_):
            found.append((object_, subject))
        others = [pair for pair in found if pair != (subject, object_)][:_SHOWN]
        return [graph.names_of(s, relation, o) for s, o in others]

    def _first_answers(self, direction: int, source: int) -> list[int]:
        return self._graph.targets(direction, source)[: _SHOWN + 1].tolist()

    def _find_is_one_way(self, relation: int) -> bool:
        (one, other, counts), size = self._graph.overlaps.T, self._graph.sizes[relation]
        mirrored = counts[(one == forward_of(relation)) & (other == backward_of(relation))].sum()
        return bool(size >= _FEWEST_FACTS and mirrored <= max(2, _ONE_WAY * size))
