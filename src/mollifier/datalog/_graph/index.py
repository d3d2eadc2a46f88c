"""The indexed facts. A query is a direction (see `directions.py`) and a *source* entity."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float32, Int, Int32, Int64

from mollifier._runtime import scratch
from mollifier.datalog._graph import counts
from mollifier.datalog._graph.counts import ByRelation, Fans
from mollifier.datalog._graph.directions import (
    backward_of,
    forward_of,
    is_backward,
    opposite_of,
    relation_of,
)
from mollifier.datalog._graph.edges import Edges
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.matrices import spread
from mollifier.datalog._graph.name_table import NameTable, Numbers
from mollifier.datalog._language.syntax import Atom, Term

Result = TypeVar("Result")

# An edge weighs (fan-out × fan-in) to minus this power, and a saved index holds the weights. At 0,
# every path would count as 1. At 0.5, the weights would be those of a symmetric random walk.
DAMPING = 0.35


class Graph:
    """Facts, indexed by entity and by relation. Names need not be sorted, or be in any fact.

    Each part of the index is built when it is first used, and lies on disk if it is large.
    Answering a query uses only the methods that name their entities or their relation, since
    a `MappedGraph` reads no more than it is asked for.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts, self.size = facts, len(facts)
        self.entities: Sequence[str] = facts.entities
        self.relations: Sequence[str] = facts.relations
        self.texts, self.values, self.tables = facts.texts, facts.values, facts.tables
        self._weights: dict[float, np.ndarray] = {}

    @cached_property
    def facts(self) -> Facts:
        return self._facts

    @property
    def triples(self) -> Int32[np.ndarray, "facts 3"]:
        return self.facts.triples

    @property
    def is_large(self) -> bool:
        """Whether its edges lie on disk."""
        return 2 * self.size > scratch.SPAN

    def holding(self, triples: Int32[np.ndarray, "facts 3"]) -> "Graph":
        """A graph of other facts, with the same numbers for the same names."""
        return Graph(replace(self._facts, triples=triples, weights=None))

    def without(self, hidden: Bool[np.ndarray, " facts"]) -> "Graph":
        return self.holding(scratch.selected(self.triples, scratch.mapped(np.invert, hidden)))

    def naming(
        self,
        entities: Iterable[str],
        relations: Iterable[str],
        unary: Iterable[str] = (),
        phrases: Iterable[str] = (),
    ) -> "Graph":
        """The same facts, with any new names numbered after the old ones."""
        old = self.facts
        return Graph(
            replace(
                old,
                entities=_extended(old.entities, entities),
                relations=_extended(old.relations, relations),
                unary=old.unary.union(unary),
                phrases=old.phrases.union(phrases),
            )
        )

    def numbered(self, facts: Facts) -> Int32[np.ndarray, "facts 3"]:
        """Other facts under this graph's numbers, with -1 for a name that it lacks."""
        entity = np.array([self.entity_numbers.get(name, -1) for name in facts.entities], np.int32)
        relation = np.array([self.relation_numbers.get(r, -1) for r in facts.relations], np.int32)
        subjects, relations, objects = facts.triples.T
        return np.column_stack([entity[subjects], relation[relations], entity[objects]])

    def contains(self, triples: Int32[np.ndarray, "facts 3"]) -> Bool[np.ndarray, " facts"]:
        """Which of these are stored."""
        return self.find(triples) >= 0

    def find(self, triples: Int32[np.ndarray, "facts 3"]) -> Int[np.ndarray, " facts"]:
        """Where each of these stands among the stored facts, or -1."""
        found, is_named = np.full(len(triples), -1), (triples >= 0).all(axis=1)
        if self.size:
            subjects, relations, objects = triples[is_named].T
            edges = self.edges_at(subjects)
            places = edges.lower_bounds(subjects, forward_of(relations), objects)
            is_stored = places < edges.start[subjects + 1]
            places *= is_stored
            is_stored &= edges.direction[places] == forward_of(relations)
            is_stored &= edges.target[places] == objects
            found[is_named] = np.where(is_stored, edges.fact[places], -1)
        return found

    def sorted_facts(self) -> Facts:
        """The same facts as `Facts` promises them: names and rows in order, and no unused name."""
        names, numbers = [], []
        for known, used in [
            (self.entities, self.triples[:, ::2]),
            (self.relations, self.triples[:, 1]),
        ]:
            order = sorted(np.unique(used).tolist(), key=known.__getitem__)
            names.append([known[number] for number in order])
            numbers.append(np.zeros(len(known), np.int32))
            numbers[-1][order] = np.arange(len(order))
        triples = np.column_stack([numbers[c % 2][self.triples[:, c]] for c in range(3)])
        rows, weights = np.lexsort(triples.T[::-1]), self.facts.weights
        return replace(
            self.facts,
            entities=names[0],
            relations=names[1],
            triples=triples[rows],
            weights=None if weights is None else weights[rows],
        )

    @cached_property
    def negatives(self) -> "Graph":
        """The facts that are known to be false, as far as this graph has their names."""
        false = self.numbered(Facts.of(self._facts.negatives))
        return self.holding(false[(false >= 0).all(axis=1)])

    @cached_property
    def entity_numbers(self) -> Mapping[str, int]:
        if isinstance(self.entities, NameTable):
            return Numbers(self.entities)
        return {name: number for number, name in enumerate(self.entities)}

    @cached_property
    def relation_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.relations)}

    @cached_property
    def is_unary(self) -> Bool[np.ndarray, " relations"]:
        return np.array([name in self._facts.unary for name in self.relations], bool)

    @cached_property
    def is_phrase(self) -> Bool[np.ndarray, " relations"]:
        return np.array([name in self._facts.phrases for name in self.relations], bool)

    @cached_property
    def is_goal(self) -> Bool[np.ndarray, " relations"]:
        """The relations that are learned and ranked. Mentions and unary facts only support."""
        return ~(self.is_unary | self.is_phrase)

    def among_goals(self, relations: Collection[int]) -> Bool[np.ndarray, " relations"]:
        """A mask of these relations, or of all goals if there are none."""
        return np.isin(range(len(self.relations)), [*relations]) if relations else self.is_goal

    @cached_property
    def edges(self) -> Edges:
        return Edges.of(self.triples, len(self.entities), len(self.relations))

    def edges_at(self, sources: Int[np.ndarray, " some"]) -> Edges:
        """`edges`, of which only those that leave these entities will be read."""
        return self.edges

    def edge_weights(self, damping: float) -> Float32[np.ndarray, " edges"]:
        if damping not in self._weights:
            self._weights[damping] = counts.edge_weights(self.edges, self.fans, damping)
        return self._weights[damping]

    def searched(self, damping: float, search: Callable[[Edges, np.ndarray], Result]) -> Result:
        """What `search` makes of the edges and their weights, which it finds by `edge_range`."""
        return search(self.edges, self.edge_weights(damping))

    @cached_property
    def degrees(self) -> Int64[np.ndarray, " entities"]:
        return np.diff(self.edges.start)

    @cached_property
    def fans(self) -> Fans:
        return Fans.of(self.edges)

    def fans_at(self, sources: Int[np.ndarray, " some"]) -> Fans:
        """`fans`, of which only these entities' will be read."""
        return self.fans

    @cached_property
    def fan_outs(self) -> scipy.sparse.csr_array:
        """For each entity and direction, how many edges leave."""
        (start, direction, size), shape = self.fans, (len(self.entities), 2 * len(self.relations))
        return scipy.sparse.csr_array((size, direction, start), shape)

    @cached_property
    def moments(self) -> Int64[np.ndarray, "2 directions"]:
        return self.fans.moments(2 * len(self.relations))

    @cached_property
    def overlaps(self) -> Int64[np.ndarray, "some 3"]:
        return counts.overlaps(self.edges, len(self.relations))

    @cached_property
    def sizes(self) -> Int64[np.ndarray, " relations"]:
        """How many facts each relation has."""
        return np.diff(self._relation_starts)

    @cached_property
    def by_relation(self) -> ByRelation:
        return ByRelation.of(self.triples, self._relation_starts)

    def facts_of(self, relation: int) -> Int[np.ndarray, " facts"]:
        """The rows of `triples` that hold `relation`."""
        return self._of_relation("fact", relation)

    def holds(self, chosen: Bool[np.ndarray, " relations"]) -> Bool[np.ndarray, " facts"]:
        """Which rows of `triples` hold one of some relations."""
        return scratch.mapped(chosen.take, self.triples[:, 1])

    def ends(self, direction: int) -> Int32[np.ndarray, " facts"]:
        """The sources of a direction's edges, in the order of `facts_of`."""
        return self._of_relation(
            "object" if is_backward(direction) else "subject", relation_of(direction)
        )

    def fan_sizes(self, direction: int) -> Int32[np.ndarray, " entities"]:
        """How many edges leave each entity in a direction."""
        sizes = np.zeros(len(self.entities), np.int32)
        np.add.at(sizes, self.ends(direction), np.int32(1))
        return sizes

    def pairs(self, direction: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and targets of a direction's edges, in the order of `facts_of`."""
        return self.ends(direction).copy(), self.ends(opposite_of(direction)).copy()

    def targets(self, direction: int, source: int) -> Int32[np.ndarray, " targets"]:
        """The stored answers to a query, in order."""
        edges = self.edges_at(np.array([source]))
        first, last = edges.start[source : source + 2].tolist()
        low, high = edges.direction[first:last].searchsorted(
            np.array([direction, direction + 1], np.int32)
        )
        return edges.target[first + low : first + high]

    def answers(self, direction: int, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stored answers to several queries: each one's place in `sources`, and itself."""
        if not self.size:
            return sources[:0], sources[:0]
        edges = self.edges_at(sources)
        rows, places = spread(edges.start[sources], edges.start[sources + 1])
        chosen = edges.direction[places] == direction
        return rows[chosen], edges.target[places[chosen]]

    def atom(self, direction: int, source: Term | int, target: Term | int) -> Atom:
        """The atom that an edge stands for. Its ends are entity numbers or terms."""
        ends = [self.entities[end] if isinstance(end, int) else end for end in (source, target)]
        arity = 1 if self.is_unary[relation_of(direction)] else 2
        arguments = ends[::-1] if is_backward(direction) else ends
        return Atom(self.relations[relation_of(direction)], tuple(arguments[:arity]))

    def names_of(self, subject: int, relation: int, object_: int) -> tuple[str, str, str]:
        return self.entities[subject], self.relations[relation], self.entities[object_]

    def __reduce__(self) -> tuple[type, tuple[Facts]]:
        """The indexes are made again."""
        return Graph, (self.facts,)

    def fact_atom(self, fact: int) -> Atom:
        subject, relation, object_ = self.triples[fact].tolist()
        return self.atom(forward_of(relation), subject, object_)

    @cached_property
    def _relation_starts(self) -> Int64[np.ndarray, " relations_and_one"]:
        return scratch.starts([self.triples[:, 1]], len(self.relations))

    def _of_relation(self, column: str, relation: int) -> np.ndarray:
        first, last = self._relation_starts[relation : relation + 2]
        return getattr(self.by_relation, column)[first:last]


def _extended(names: Sequence[str], more: Iterable[str]) -> Sequence[str]:
    if isinstance(names, NameTable):
        return names.extended(more)
    return list(dict.fromkeys([*names, *more]))


def both_ways(triples: Int32[np.ndarray, "facts 3"]) -> Int32[np.ndarray, "edges 3"]:
    """Rows of (direction, source, target): every fact forwards, then every fact backwards."""
    subjects, relations, objects = triples.T
    forwards = np.column_stack([forward_of(relations), subjects, objects])
    return np.concatenate([forwards, np.column_stack([backward_of(relations), objects, subjects])])


def group(keys: Int[np.ndarray, " items"], count: int) -> list[np.ndarray]:
    """For each key below `count`, the places where it stands."""
    ends = np.cumsum(np.bincount(keys, minlength=count))
    return np.split(np.argsort(keys, kind="stable"), ends[:-1])


def by_value(keys: Int[np.ndarray, " items"]) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key in order, with the places where it stands."""
    order = np.argsort(keys, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return ((int(keys[run[0]]), run) for run in runs if len(run))
