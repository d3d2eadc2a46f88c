"""How similar two entities are, and regression on that.

An entity is described by its *traits*: the (direction, neighbour) pairs of its edges, weighted
by rarity. Similarity is the cosine between descriptions. Only the descriptions are stored, so
memory follows the number of facts.
"""

import itertools

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from mollifier.datalog._evidence.similar.cholesky import Cholesky
from mollifier.datalog._evidence.similar.iterative import Iterative
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells, dense, sparse_tables
from mollifier.datalog._graph.products import dense_product, gram, mix, product
from mollifier.datalog._language.syntax import Atom

# Up to this many entities, a dense row of similarities costs less than the regression's solve.
DENSE_ENTITIES = 1 << 16
_FEW = 64  # Among so few entities, comparing each pair is quicker than a sparse product.
# Iterating costs about this much for each answer and each trait of a member, where factorising
# costs the cube of the members.
_ITERATING = 6000


class SimilarityKernel:
    def __init__(self, graph: Graph, most_holders: int | None = None) -> None:
        """A trait that more than `most_holders` entities have makes no two of them similar."""
        self._graph, self.is_dense = graph, len(graph.entities) <= DENSE_ENTITIES
        edges, fans = graph.edges, graph.fan_outs
        # Those who have a trait are the fan of edges that lead back from its neighbour.
        fan = np.repeat(np.arange(fans.nnz, dtype=np.int32), fans.data)
        rarity = np.log1p(np.count_nonzero(graph.degrees) / fans.data)[fan]
        norms = np.sqrt(np.bincount(edges.target, rarity**2, len(graph.entities)))
        values = (rarity / norms[edges.target]).astype(np.float32)
        starts = np.concatenate([[0], np.cumsum(fans.data)]).astype(np.int32)
        self._holders = scipy.sparse.csr_array(
            (values, edges.target, starts), (fans.nnz, len(norms)), copy=True
        )
        if most_holders is not None:
            self._holders.data[fans.data[fan] > most_holders] = 0
            self._holders.eliminate_zeros()
        self._traits = self._holders.T.tocsr()

    def to_all(self, entities: Int[np.ndarray, " some"]) -> Matrix:
        """A row for each of these entities, with its similarity to every entity."""
        return self._to_all(self._traits[entities])

    def traits_of(self, entities: Int[np.ndarray, " some"]) -> scipy.sparse.csr_array:
        return self._traits[entities]

    def among(self, entities: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some some"]:
        if len(entities) <= _FEW:
            return gram(self._traits, entities)
        own = self._traits[entities]
        return dense_product(own, own.T.tocsr())

    def of_mixtures(self, members: Int[np.ndarray, " members"], mixtures: Matrix) -> Matrix:
        """A row for each weighted sum of the members, with its similarity to every entity."""
        if self.is_dense and isinstance(mixtures, np.ndarray):
            return mix(mixtures, members, self._holders)
        weights = scipy.sparse.csr_array(mixtures)
        shape = (weights.shape[0], self._traits.shape[0])
        wide = scipy.sparse.csr_array(
            (weights.data, members[weights.indices], weights.indptr), shape
        )
        return self._to_all(product(wide, self._traits))

    def _to_all(self, traits: scipy.sparse.csr_array) -> Matrix:
        return (dense_product if self.is_dense else product)(traits, self._holders)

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
    """Kernel ridge regression over the `members`: the entities that have edges in a direction.

    It is exact for up to `most` members. Past that, each query uses only its `nearest`. Where many
    members share a few answers, as tracks share genres, it is solved once for each answer.
    """

    def __init__(
        self,
        graph: Graph,
        kernel: SimilarityKernel,
        direction: int,
        ridge: float,
        most: int,
        nearest: int,
    ) -> None:
        sources, targets = graph.pairs(direction)
        self.members, rows = np.unique(sources, return_inverse=True)
        shape = (len(self.members), len(graph.entities))
        [self._edges] = sparse_tables(rows, targets, [np.ones(len(rows))], shape)
        self._kernel, self._ridge, self._nearest = kernel, ridge, nearest
        self._whole: Cholesky | Iterative | None = None
        self._answers, self._by_answer, self.bytes = np.unique(targets), None, 0
        if 0 < shape[0] <= most:
            traits = kernel.traits_of(self.members)
            if _ITERATING * len(self._answers) * max(traits.nnz, shape[0]) < shape[0] ** 3:
                self._whole = Iterative(traits, ridge)
                self._by_answer = self._whole.solve(self._edges[:, self._answers].T.toarray())
                self.bytes = self._by_answer.nbytes
            else:
                self._whole = Cholesky(self._ridged(self.members))
                self.bytes = self._whole.factor.nbytes

    def estimates(self, alike: Matrix) -> Matrix:
        """For each row of similarities to the members, how far each entity is its answer."""
        if self._by_answer is None:
            weights = self.solve(alike, alike)
            if self._kernel.is_dense:
                return np.ascontiguousarray(dense(weights @ self._edges))
            return product(scipy.sparse.csr_array(weights), self._edges)
        found = scipy.sparse.csr_array(alike @ self._by_answer.T)
        shape = (found.shape[0], self._edges.shape[1])
        return scipy.sparse.csr_array(
            (found.data, self._answers[found.indices], found.indptr), shape
        )

    def weights_for(self, answers: Int[np.ndarray, " some"], holders: Matrix) -> Matrix:
        """`solve` for some entities, where `holders` says which members have each as an answer."""
        if self._by_answer is None:
            return self.solve(holders, holders)
        places = np.minimum(self._answers.searchsorted(answers), len(self._answers) - 1)
        return self._by_answer[places] * (self._answers[places] == answers)[:, None]

    def of_members(self, table: Matrix) -> Matrix:
        """The members' columns of a table over all entities."""
        if isinstance(table, np.ndarray):
            return table[:, self.members]
        found = table.tocoo()
        places = np.minimum(self.members.searchsorted(found.col), len(self.members) - 1)
        own, shape = self.members[places] == found.col, (table.shape[0], len(self.members))
        return sparse_tables(found.row[own], places[own], [found.data[own]], shape)[0]

    def solve(self, wanted: Matrix, focus: Matrix) -> Matrix:
        """(similarity + ridge)⁻¹ · wanted. Among too many members, where `focus` is highest.

        Both have a column for each member. `focus` has a row for each query, or one for all.
        """
        if self._whole is not None:
            solutions = np.array(dense(wanted), np.float32)
            if (rows := solutions.any(axis=1)).any():  # Many queries have no stored answer.
                solutions[rows] = self._whole.solve(solutions[rows])
            return solutions
        focus = scipy.sparse.csr_array(focus)
        lines = [slice(*ends) for ends in itertools.pairwise(focus.indptr)]
        places = [
            focus.indices[line][np.argsort(-focus.data[line], kind="stable")[: self._nearest]]
            for line in lines * (wanted.shape[0] // len(lines))
        ]
        sizes = [*map(len, places)]
        rows, columns = np.repeat(np.arange(len(places)), sizes), np.concatenate(places)
        values = [
            np.linalg.solve(self._ridged(self.members[own]), row)
            for own, row in zip(
                places, np.split(cells(wanted, rows, columns), np.cumsum(sizes)[:-1]), strict=True
            )
        ]
        return sparse_tables(rows, columns, [np.concatenate(values)], wanted.shape)[0]

    def _ridged(self, members: np.ndarray) -> np.ndarray:
        table = self._kernel.among(members)
        table.flat[:: len(members) + 1] += self._ridge
        return table
