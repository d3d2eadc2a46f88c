"""How alike two entities are, and regression on that.

An entity is described by its *traits*: the (direction, neighbour) pairs of its edges, weighted
by rarity. Likeness is the cosine between descriptions. Only the descriptions are stored, so
memory follows the number of facts.
"""

from typing import TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Float, Int

from mollifier.datalog._graph import Graph
from mollifier.datalog._jit import arithmetic_kernel, kernel
from mollifier.datalog._syntax import Atom

MOST_MEMBERS = 5000  # Up to this many entities are regressed over at once,
NEAREST_MEMBERS = 64  # and past that, only this many for each query.
_ROWS_AT_ONCE = 512
_LANES = 32

Table: TypeAlias = np.ndarray | scipy.sparse.csr_array


class Likeness:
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
        return (self._traits[entities] @ self._holders).toarray()

    def among(self, entities: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some some"]:
        traits = self._traits
        if len(entities) <= NEAREST_MEMBERS:
            return _gram(traits.indptr, traits.indices, traits.data, entities.astype(np.int64))
        own = traits[entities]
        holders, table = own.T.tocsr(), np.empty((len(entities), len(entities)), np.float32)
        for first in range(0, len(entities), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            (own[rows] @ holders).toarray(out=table[rows])
        return table

    def of_mixtures(
        self, members: Int[np.ndarray, " members"], mixtures: Table
    ) -> Float[np.ndarray, "mixtures entities"]:
        """Every entity's likeness to each weighted sum of the members."""
        if isinstance(mixtures, np.ndarray):
            rows, holders = np.full(self._holders.shape[1], -1, np.int32), self._holders
            rows[members] = np.arange(len(members))
            return _mix(
                holders.indptr, holders.indices, holders.data, rows, np.ascontiguousarray(mixtures)
            )
        used = np.unique(mixtures.indices)
        return (mixtures[:, used] @ self._traits[members[used]] @ self._holders).toarray()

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

    def __init__(self, graph: Graph, likeness: Likeness, direction: int, ridge: float) -> None:
        sources, targets = graph.pairs(direction)
        self.members, rows = np.unique(sources, return_inverse=True)
        shape = (len(self.members), len(graph.entities))
        self.edges = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, targets)), shape
        )
        self._likeness, self._ridge = likeness, ridge
        self._factor = self._factorise(self.members) if 0 < shape[0] <= MOST_MEMBERS else None
        self.bytes = 0 if self._factor is None else self._factor[0].nbytes

    def solve(self, wanted: Float[np.ndarray, "queries members"], focus: np.ndarray) -> Table:
        """(likeness + ridge)⁻¹ · wanted. Among too many members, only where `focus` is highest."""
        if self._factor is not None:
            return scipy.linalg.cho_solve(self._factor, wanted.T, check_finite=False).T
        places = [_highest(row) for row in np.broadcast_to(focus, wanted.shape)]
        values = [
            np.linalg.solve(self._ridged(self.members[own]), row[own])
            for row, own in zip(wanted, places, strict=True)
        ]
        starts = np.cumsum([0, *map(len, places)])
        return scipy.sparse.csr_array(
            (np.concatenate(values), np.concatenate(places), starts), wanted.shape
        )

    def _factorise(self, members: np.ndarray) -> tuple[np.ndarray, bool]:
        return scipy.linalg.cho_factor(
            self._ridged(members).T, overwrite_a=True, check_finite=False
        )

    def _ridged(self, members: np.ndarray) -> np.ndarray:
        table = self._likeness.among(members)
        table.flat[:: len(members) + 1] += self._ridge
        return table


def dense(table: Table) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.toarray()


def _highest(row: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(row)
    return places[np.argsort(-row[places], kind="stable")[:NEAREST_MEMBERS]]


@kernel
def _gram(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The products of a few sparse rows, without the work on every column that SciPy would do."""
    table = np.zeros((len(rows), len(rows)), np.float32)
    for one in range(len(rows)):
        for other in range(one + 1):
            left, right = starts[rows[one]], starts[rows[other]]
            while left < starts[rows[one] + 1] and right < starts[rows[other] + 1]:
                gap = columns[left] - columns[right]
                if gap == 0:
                    table[one, other] += values[left] * values[right]
                left, right = left + (gap <= 0), right + (gap >= 0)
            table[other, one] = table[one, other]
    return table


@arithmetic_kernel
def _mix(
    starts: np.ndarray,
    holders: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    mixtures: np.ndarray,
) -> np.ndarray:
    """Gather each trait from the members who hold it, then hand it to all its holders.

    A fixed number of mixtures at a time fills the vector registers, and stays in cache.
    """
    table = np.zeros((len(mixtures), len(rows)), np.float32)
    for first in range(0, len(mixtures), _LANES):
        lanes = min(_LANES, len(mixtures) - first)
        given = np.zeros((mixtures.shape[1], _LANES), np.float32)
        found, amount = (
            np.zeros((len(rows), _LANES), np.float32),
            np.zeros((1, _LANES), np.float32)[0],
        )
        for lane in range(lanes):
            for member in range(len(given)):
                given[member, lane] = mixtures[first + lane, member]
        for trait in range(len(starts) - 1):
            places, held = range(np.uint64(starts[trait]), np.uint64(starts[trait + 1])), False
            for place in places:
                row, value = rows[np.uint32(holders[place])], values[place]
                if row >= 0:
                    held = True
                    for lane in range(len(amount)):
                        amount[lane] += value * given[np.uint32(row), lane]
            if held:
                for place in places:
                    holder, value = np.uint32(holders[place]), values[place]
                    for lane in range(len(amount)):
                        found[holder, lane] += value * amount[lane]
                for lane in range(len(amount)):
                    amount[lane] = 0
        for entity in range(len(rows)):
            for lane in range(lanes):
                table[first + lane, entity] = found[entity, lane]
    return table
