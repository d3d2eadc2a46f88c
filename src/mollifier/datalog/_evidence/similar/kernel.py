"""How alike two entities are, and regression on that.

An entity is described by its *traits*: the (direction, neighbour) pairs of its edges, weighted
by rarity. SimilarityKernel is the cosine between descriptions. Only the descriptions are stored, so
memory follows the number of facts.
"""

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from mollifier.datalog._evidence.similar.cholesky import Cholesky
from mollifier.datalog._evidence.similar.products import Table, dense_product, gram, mix
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Atom

MOST_MEMBERS = 5000  # Up to this many entities are regressed over at once,
NEAREST_MEMBERS = 64  # and past that, only this many for each query.


class SimilarityKernel:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        edges, fans = graph.edges, graph.fan_outs
        # Those who have a trait are the fan of edges that lead back from its neighbour.
        fan = np.repeat(np.arange(fans.nnz, dtype=np.int32), fans.data)
        rarity = np.log1p(np.count_nonzero(graph.degrees) / fans.data)[fan]
        norms = np.sqrt(np.bincount(edges.target, rarity**2, len(graph.entities)))
        values = (rarity / norms[edges.target]).astype(np.float32)
        starts = np.concatenate([[0], np.cumsum(fans.data)]).astype(np.int32)
        self._holders = scipy.sparse.csr_array(
            (values, edges.target, starts), (fans.nnz, len(norms))
        )
        self._traits = self._holders.T.tocsr()

    def to_all(self, entities: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some entities"]:
        return dense_product(self._traits[entities], self._holders)

    def among(self, entities: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some some"]:
        if len(entities) <= NEAREST_MEMBERS:
            return gram(self._traits, entities)
        own = self._traits[entities]
        return dense_product(own, own.T.tocsr())

    def of_mixtures(
        self, members: Int[np.ndarray, " members"], mixtures: Table
    ) -> Float[np.ndarray, "mixtures entities"]:
        """Every entity's likeness to each weighted sum of the members."""
        if isinstance(mixtures, np.ndarray):
            return mix(mixtures, members, self._holders)
        used = np.unique(mixtures.indices)
        return dense_product(mixtures[:, used] @ self._traits[members[used]], self._holders)

    def shared(self, one: int, other: int, most: int) -> tuple[Atom, ...]:
        """Pairs of facts that give two entities the same trait, the rarest first."""
        starts, traits, fans = self._traits.indptr, self._traits.indices, self._graph.fan_outs
        own, theirs = (traits[starts[entity] : starts[entity + 1]] for entity in (one, other))
        common = np.intersect1d(own, theirs, assume_unique=True)
        common = common[np.argsort(fans.data[common], kind="stable")[:most]]
        neighbours = np.searchsorted(fans.indptr, common, side="right") - 1
        ends = zip(fans.indices[common].tolist(), neighbours.tolist(), strict=True)
        pairs = (tuple(self._graph.atom(*end, entity) for entity in (one, other)) for end in ends)
        return tuple(atom for pair in dict.fromkeys(pairs) for atom in pair)


class Regression:
    """Kernel ridge regression over the `members`: the entities that have edges in a direction."""

    def __init__(
        self, graph: Graph, likeness: SimilarityKernel, direction: int, ridge: float
    ) -> None:
        sources, targets = graph.pairs(direction)
        self.members, rows = np.unique(sources, return_inverse=True)
        shape = (len(self.members), len(graph.entities))
        self.edges = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, targets)), shape
        )
        self._likeness, self._ridge = likeness, ridge
        self._whole = Cholesky(self._ridged(self.members)) if 0 < shape[0] <= MOST_MEMBERS else None
        self.bytes = 0 if self._whole is None else self._whole.factor.nbytes

    def solve(self, wanted: Float[np.ndarray, "queries members"], focus: np.ndarray) -> Table:
        """(likeness + ridge)⁻¹ · wanted. Among too many members, only where `focus` is highest."""
        if self._whole is not None:
            return self._whole.solve(wanted)
        places = [_highest(row) for row in np.broadcast_to(focus, wanted.shape)]
        values = [
            np.linalg.solve(self._ridged(self.members[own]), row[own])
            for row, own in zip(wanted, places, strict=True)
        ]
        starts = np.cumsum([0, *map(len, places)])
        return scipy.sparse.csr_array(
            (np.concatenate(values), np.concatenate(places), starts), wanted.shape
        )

    def _ridged(self, members: np.ndarray) -> np.ndarray:
        table = self._likeness.among(members)
        table.flat[:: len(members) + 1] += self._ridge
        return table


def _highest(row: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(row)
    return places[np.argsort(-row[places], kind="stable")[:NEAREST_MEMBERS]]
