"""Facts that say what another fact says: its mirror, its inverse, or its copy in another relation.

Hiding one of these while the other stays would only measure copying.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import Graph

_LEAST_SHARED = 0.8  # Two relations restate each other if this share of each joins the same pairs.
_FEWEST_SHARED = 10  # Fewer pairs can coincide by chance.
_LEAST_SINGLE = 0.05  # Even where every pair is whole, a fact that a user adds may lack its mirror.


class Restatements(NamedTuple):
    # Each relation with a direction that joins the same pairs: its own reverse, if symmetric.
    pairs: Sequence[tuple[int, int]]
    lone: Sequence[float]  # For each relation, the share of its facts that nothing restates.

    @classmethod
    def of(cls, graph: Graph) -> "Restatements":
        one, other, counts = graph.overlaps.T
        sizes = np.bincount(one, counts * (one == other), 2 * len(graph.relations))
        enough = np.maximum(_LEAST_SHARED * np.maximum(sizes[one], sizes[other]), _FEWEST_SHARED)
        chosen = (one != other) & (is_backward(one) == 0) & (counts >= enough)
        chosen &= graph.is_goal[relation_of(one)] & graph.is_goal[relation_of(other)]
        lone = np.ones(len(graph.relations))
        np.minimum.at(lone, relation_of(one[chosen]), 1 - counts[chosen] / sizes[one[chosen]])
        pairs = zip(relation_of(one[chosen]).tolist(), other[chosen].tolist(), strict=True)
        return cls(sorted(pairs), lone.tolist())

    def lone_share(self, relations: np.ndarray) -> Float[np.ndarray, " some"]:
        """`lone` of any relations, those that were added since included."""
        return np.append(self.lone, 1)[np.minimum(relations, len(self.lone))]

    def single_share(
        self, relations: np.ndarray, missing: float | np.ndarray
    ) -> Float[np.ndarray, " some"]:
        """Of the facts that each relation lacks, the share that a stored fact restates.

        `missing` is how many facts are lacking for each one stored. If `spouse(a, b)` is missing
        and `spouse(b, a)` is stored, the second is lone. So the lone facts bound this share.
        """
        lone = self.lone_share(relations)
        return np.minimum(np.maximum(lone / missing, _LEAST_SINGLE), 1 - lone)

    def single_share_of(self, graph: Graph, hidden: Triples) -> Float[np.ndarray, " relations"]:
        """The same share as it is among facts that are `hidden` from a graph, for each relation."""
        size = len(graph.relations)
        expected = self.single_share(np.arange(size), max(1, len(hidden)) / graph.size)
        singles = np.bincount(hidden[:, 1], self.are_restated(graph, hidden), size)
        return (singles + expected) / (np.bincount(hidden[:, 1], minlength=size) + 1)

    def are_restated(self, graph: Graph, triples: Triples) -> Bool[np.ndarray, " facts"]:
        """For which of these facts the graph stores a restatement."""
        found = np.zeros(len(triples), bool)
        for rows, others in self._restating(triples):
            found[rows] |= graph.contains(others)
        return found

    def groups(self, graph: Graph) -> Int[np.ndarray, " facts"]:
        """A number for each stored fact, which it shares with those that restate it."""
        links = [np.empty((2, 0), int)]
        for rows, others in self._restating(graph.triples):
            places = graph.find(others)
            links.append(np.stack([rows, places])[:, places >= 0])
        ends, size = np.concatenate(links, axis=1), len(graph.triples)
        matrix = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (size, size))
        return connected_components(matrix, directed=False)[1]

    def describe(self, graph: Graph) -> list[str]:
        """Each finding in words, such as "spouse is symmetric"."""
        return [
            f"{graph.relations[one]} is symmetric"
            if one == relation_of(way)
            else f"{graph.relations[relation_of(way)]} "
            f"{'inverts' if is_backward(way) else 'repeats'} "
            f"{graph.relations[one]}"
            for one, way in self.pairs
            if one <= relation_of(way)
        ]

    def _restating(self, triples: Triples) -> Iterator[tuple[np.ndarray, Triples]]:
        """Some places in `triples`, and the fact that would restate each."""
        present = set(np.unique(triples[:, 1]).tolist())
        for relation, direction in self.pairs:
            if relation in present:
                rows = np.flatnonzero(
                    (triples[:, 1] == relation) & (triples[:, 0] != triples[:, 2])
                )
                others = triples[rows, :: -1 if is_backward(direction) else 1].copy()
                others[:, 1] = relation_of(direction)
                yield rows, others
