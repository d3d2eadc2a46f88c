"""The indexed knowledge base.

Searches follow a relation either way, so they number its two *directions*: `2 * r` leads from
a subject to its objects and `2 * r + 1` from an object to its subjects. `direction ^ 1` is the
way back. A query is a direction and a *source* entity.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Int, Int32, Int64

from mollifier._runtime.jit import helper
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.tables import spread
from mollifier.datalog._language.syntax import Atom, Term


class Edges(NamedTuple):
    """Each fact as two edges, one a direction, sorted by source, direction and target."""

    start: Int64[np.ndarray, " entities_and_one"]
    direction: Int32[np.ndarray, " edges"]
    target: Int32[np.ndarray, " edges"]
    fact: Int32[np.ndarray, " edges"]


@helper
def edge_range(edges: Edges, source: int, direction: int) -> tuple[int, int]:
    """Where the edges that leave `source` in `direction` begin and end."""
    end = edges.start[source + 1]
    first = lower_bound(edges.direction, edges.start[source], end, direction)
    if first == end or edges.direction[first] != direction:
        return first, first
    return first, lower_bound(edges.direction, first + 1, end, direction + 1)


@helper
def lower_bound(values: np.ndarray, low: int, high: int, value: int) -> int:
    """The first place in the sorted `values[low:high]` that holds `value` or more."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


class Graph:
    """Facts, indexed by entity and by relation. Names need not be sorted, or be in any fact."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.entities: Sequence[str] = facts.entities
        self.relations: Sequence[str] = facts.relations
        self.triples = facts.triples

    def holding(self, triples: Int32[np.ndarray, "facts 3"]) -> "Graph":
        """A graph of other facts, with the same numbers for the same names."""
        return Graph(replace(self.facts, triples=triples, weights=None))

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
                entities=list(dict.fromkeys([*old.entities, *entities])),
                relations=list(dict.fromkeys([*old.relations, *relations])),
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
        if not len(self.triples):
            return np.full(len(triples), -1)
        (stored, order), asked = self._sorted_keys, self._keys(triples)
        places = np.minimum(stored.searchsorted(asked), len(stored) - 1)
        return np.where((triples >= 0).all(axis=1) & (stored[places] == asked), order[places], -1)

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

    def _keys(self, triples: np.ndarray) -> np.ndarray:
        sizes = (len(self.entities), len(self.relations), len(self.entities))
        return np.ravel_multi_index(tuple(triples.T), sizes, mode="clip")

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self._keys(self.triples)
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    @cached_property
    def negatives(self) -> "Graph":
        """The facts that are known to be false, as far as this graph has their names."""
        false = self.numbered(Facts.of(self.facts.negatives)) if self.facts.negatives else None
        return self.holding(self.triples[:0] if false is None else false[(false >= 0).all(axis=1)])

    @cached_property
    def entity_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.entities)}

    @cached_property
    def relation_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.relations)}

    @cached_property
    def is_unary(self) -> Bool[np.ndarray, " relations"]:
        return np.array([name in self.facts.unary for name in self.relations], bool)

    @cached_property
    def is_phrase(self) -> Bool[np.ndarray, " relations"]:
        return np.array([name in self.facts.phrases for name in self.relations], bool)

    @cached_property
    def is_goal(self) -> Bool[np.ndarray, " relations"]:
        """The relations that are learned and ranked. Mentions and unary facts only support."""
        return ~(self.is_unary | self.is_phrase)

    def among_goals(self, relations: Collection[int]) -> Bool[np.ndarray, " relations"]:
        """A mask of these relations, or of all goals if there are none."""
        return np.isin(range(len(self.relations)), [*relations]) if relations else self.is_goal

    @cached_property
    def edges(self) -> Edges:
        directions, sources, targets = both_ways(self.triples).T
        wide = sources.astype(np.int64) * (2 * len(self.relations)) + directions
        order = np.argsort(wide * len(self.entities) + targets)
        start = np.zeros(len(self.entities) + 1, np.int64)
        np.cumsum(np.bincount(sources, minlength=len(self.entities)), out=start[1:])
        fact = (order % max(1, len(self.triples))).astype(np.int32)
        return Edges(start, directions[order], targets[order], fact)

    @cached_property
    def degrees(self) -> Int64[np.ndarray, " entities"]:
        return np.diff(self.edges.start)

    @cached_property
    def fan_outs(self) -> scipy.sparse.csr_array:
        """For each entity and direction, how many edges leave."""
        edges, shape = self.edges, (len(self.entities), 2 * len(self.relations))
        ones = np.ones(len(edges.direction), np.int32)
        counts = scipy.sparse.csr_array((ones, edges.direction, edges.start), shape, copy=True)
        counts.sum_duplicates()
        return counts

    @cached_property
    def _by_relation(self) -> list[np.ndarray]:
        return group(self.triples[:, 1], len(self.relations))

    def facts_of(self, relation: int) -> Int[np.ndarray, " facts"]:
        """The rows of `triples` that hold `relation`."""
        return self._by_relation[relation]

    def pairs(self, direction: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and targets of a direction's edges, in the order of `facts_of`."""
        subjects, _, objects = self.triples[self.facts_of(direction // 2)].T.copy()
        return (objects, subjects) if direction % 2 else (subjects, objects)

    def targets(self, direction: int, source: int) -> Int32[np.ndarray, " targets"]:
        """The stored answers to a query, in order."""
        edges = self.edges
        first, last = edges.start[source : source + 2].tolist()
        low, high = edges.direction[first:last].searchsorted(
            np.array([direction, direction + 1], np.int32)
        )
        return edges.target[first + low : first + high]

    def answers(self, direction: int, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stored answers to several queries: each one's place in `sources`, and itself."""
        if not len(self.triples):
            return sources[:0], sources[:0]
        rows, edges = spread(self.edges.start[sources], self.edges.start[sources + 1])
        chosen = self.edges.direction[edges] == direction
        return rows[chosen], self.edges.target[edges[chosen]]

    def atom(self, direction: int, source: Term | int, target: Term | int) -> Atom:
        """The atom that an edge stands for. Its ends are entity numbers or terms."""
        ends = [self.entities[end] if isinstance(end, int) else end for end in (source, target)]
        arity = 1 if self.is_unary[direction // 2] else 2
        arguments = ends[::-1] if direction % 2 else ends
        return Atom(self.relations[direction // 2], tuple(arguments[:arity]))

    def names_of(self, subject: int, relation: int, object_: int) -> tuple[str, str, str]:
        return self.entities[subject], self.relations[relation], self.entities[object_]

    def __reduce__(self) -> tuple[type, tuple[Facts]]:
        """The indexes are made again."""
        return Graph, (self.facts,)

    def fact_atom(self, fact: int) -> Atom:
        subject, relation, object_ = self.triples[fact].tolist()
        return self.atom(2 * relation, subject, object_)


def both_ways(triples: Int32[np.ndarray, "facts 3"]) -> Int32[np.ndarray, "edges 3"]:
    """Rows of (direction, source, target): every fact forwards, then every fact backwards."""
    subjects, relations, objects = triples.T
    forwards = np.column_stack([2 * relations, subjects, objects])
    return np.concatenate([forwards, np.column_stack([2 * relations + 1, objects, subjects])])


def group(keys: Int[np.ndarray, " items"], count: int) -> list[np.ndarray]:
    """For each key below `count`, the places where it stands."""
    ends = np.cumsum(np.bincount(keys, minlength=count))
    return np.split(np.argsort(keys, kind="stable"), ends[:-1])


def by_value(keys: Int[np.ndarray, " items"]) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key in order, with the places where it stands."""
    order = np.argsort(keys, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return ((int(keys[run[0]]), run) for run in runs if len(run))
