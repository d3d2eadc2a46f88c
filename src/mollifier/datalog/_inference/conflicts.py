"""The stored facts that cannot well be true together with some other fact."""

from functools import cache

import numpy as np

from mollifier.datalog._graph.index import Graph
from mollifier.datalog._scoring.ends import Ends

_ONE_WAY, _FEWEST_FACTS = 0.01, 30  # The most that are mirrored, and enough facts to tell.
_SHOWN = 5


class Conflicts:
    def __init__(self, graph: Graph, ends: Ends) -> None:
        self._graph = graph
        self.is_functional = cache(lambda direction: ends.profile(direction).is_functional)
        self._is_one_way = cache(self._find_is_one_way)

    def of(self, subject: int, relation: int, object_: int) -> list[tuple[str, str, str]]:
        """Other answers where an entity has only one, and a mirror where a relation has none."""
        graph, found = self._graph, []
        if self.is_functional(2 * relation):
            found += [(subject, other) for other in graph.targets(2 * relation, subject).tolist()]
        if self.is_functional(2 * relation + 1):
            found += [
                (other, object_) for other in graph.targets(2 * relation + 1, object_).tolist()
            ]
        if self._is_one_way(relation) and subject in graph.targets(2 * relation, object_):
            found.append((object_, subject))
        others = [pair for pair in found if pair != (subject, object_)][:_SHOWN]
        return [graph.names_of(s, relation, o) for s, o in others]

    def _find_is_one_way(self, relation: int) -> bool:
        """False, to save the look, where no entity stands at both ends of the relation."""
        subjects, objects = (ends.astype(np.int64) for ends in self._graph.pairs(2 * relation))
        size = len(self._graph.entities)
        mirrored = np.isin(objects * size + subjects, subjects * size + objects) & (
            subjects != objects
        )
        is_rare = len(subjects) >= _FEWEST_FACTS and mirrored.sum() <= max(
            2, _ONE_WAY * len(subjects)
        )
        return bool(is_rare and np.isin(subjects, objects).any())
