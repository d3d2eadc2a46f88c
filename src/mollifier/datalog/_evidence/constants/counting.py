"""Finding the rules with constants that hold in a graph, by counting which traits go together."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Int32
from scipy.sparse import csr_array

from mollifier.datalog._graph.directions import forward_of, opposite_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import rows_of, sparse_tables, spread


class Limits(NamedTuple):
    """New models take these values, and keep them in their files."""

    least_support: int = 3  # Entities that must have both traits. Fewer could do so by chance.
    smoothing: float = 5.0  # Counterexamples that every rule is taken to have unseen.
    least_strength: float = 0.05  # Weaker rules would be most of them, and change no ranking.
    most_traits: int = 1000  # An entity with more is not counted, since it costs their square.
    most_holders: int = 4096  # A commoner trait is not searched for answers: it reaches too many.


class Traits(NamedTuple):
    """What several entities have in common: an edge to the same constant, or a unary fact."""

    direction: Int32[np.ndarray, " traits"]  # From an entity with the trait to the constant.
    constant: Int[np.ndarray, " traits"]  # -1 for a unary fact.
    holders: csr_array  # Ones, in a row for each trait.
    held: csr_array  # The same, in a row for each entity.
    counted: Float32[np.ndarray, " traits"]  # How many of its holders are within `most_traits`.

    @classmethod
    def of(cls, graph: Graph, limits: Limits) -> "Traits":
        fans, unary = graph.fan_outs, np.flatnonzero(graph.is_unary)
        # The holders of a trait are the fan of edges that lead back from its constant.
        wide, ends = np.flatnonzero(fans.data >= limits.least_support), np.cumsum(fans.data)
        _, edges = spread(ends[wide] - fans.data[wide], ends[wide])
        members = [np.sort(graph.pairs(forward_of(relation))[0]) for relation in unary.tolist()]
        entities = np.concatenate([graph.edges.target[edges], *members])
        starts = np.cumsum(np.concatenate([[0], fans.data[wide], [*map(len, members)]]), dtype="i4")
        shape = (len(starts) - 1, len(graph.entities))
        holders = csr_array((np.ones(len(entities), np.float32), entities, starts), shape)
        held = holders.T.tocsr()
        return cls(
            np.append(opposite_of(fans.indices[wide]), forward_of(unary)),
            np.append(rows_of(fans)[wide], np.full(len(unary), -1)),
            holders,
            held,
            holders @ (np.diff(held.indptr) <= limits.most_traits).astype(np.float32),
        )


class Rules(NamedTuple):
    """The strengths of the rules whose heads lead in one direction, from X to a constant."""

    by_body: csr_array  # A row for each trait, and a column for each head's constant.
    by_head: csr_array  # Its transpose, without the rules whose trait is very common.

    @classmethod
    def of(cls, graph: Graph, traits: Traits, direction: int, limits: Limits) -> "Rules":
        heads = np.flatnonzero((traits.direction == direction) & (traits.constant >= 0))
        holders, sizes = traits.holders[heads], np.diff(traits.holders.indptr)
        holders.data[np.diff(traits.held.indptr)[holders.indices] > limits.most_traits] = 0
        holders.eliminate_zeros()
        together = holders @ traits.held
        supported = together.data >= limits.least_support
        head, body = heads[rows_of(together)[supported]], together.indices[supported]
        base_rate = sizes[head] / max(1, len(np.unique(graph.pairs(direction)[0])))
        strength = together.data[supported] / (traits.counted[body] + limits.smoothing) - base_rate
        # With one constant at both ends a fact could be its own premise, and mined rules say the
        # same of all constants at once.
        kept = (strength >= limits.least_strength) & (
            traits.constant[head] != traits.constant[body]
        )
        narrow = kept & (np.maximum(sizes[head], sizes[body]) <= limits.most_holders)
        constant, shape = traits.constant[head], traits.holders.shape
        return cls(
            *sparse_tables(body[kept], constant[kept], [strength[kept]], shape),
            *sparse_tables(constant[narrow], body[narrow], [strength[narrow]], shape[::-1]),
        )
