"""The stored facts as square tables over the entities, and as premises of proofs."""

from functools import cached_property

import numpy as np
from jaxtyping import Int32
from scipy.sparse import csr_array

from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Atom


class Neighbours:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def all(self) -> csr_array:
        """1 where any fact joins two different entities."""
        subjects, _, objects = self._graph.triples[np.not_equal(*self._graph.triples.T[::2])].T
        return self._ones(np.append(subjects, objects), np.append(objects, subjects))

    def answers(self, direction: int) -> csr_array:
        """1 where the column is a stored answer of the row."""
        return self._ones(*self._graph.pairs(direction))

    def settled(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> csr_array:
        """For each query, the entities that need no evidence: its source and its stored answers."""
        rows, answers = self._graph.answers(direction, sources)
        rows = np.append(rows, np.arange(len(sources)))
        return self._ones(rows, np.append(answers, sources), len(sources))

    def fact(self, one: int, other: int) -> Atom:
        """A stored fact that joins two neighbours."""
        edges = self._graph.edges
        own = slice(*edges.start[one : one + 2])
        return self._graph.fact_atom(int(edges.fact[own][np.argmax(edges.target[own] == other)]))

    def _ones(self, rows: np.ndarray, columns: np.ndarray, height: int | None = None) -> csr_array:
        size = len(self._graph.entities)
        places = rows.astype(np.int32), columns.astype(np.int32)
        shape = (size if height is None else height, size)
        table = csr_array((np.ones(len(rows), np.float32), places), shape)
        table.data[:] = 1
        return table
