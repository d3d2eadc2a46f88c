"""Recovering the heaviest paths behind a rule's mass, and writing them as proofs."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mollifier._runtime.jit import kernel
from mollifier.datalog._evidence.paths.walk import (
    ARRIVAL,
    Adjacency,
    Body,
    Frontiers,
    Trie,
    walk,
)
from mollifier.datalog._graph.index import Graph, edge_range, lower_bound
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule, Variable

_INNER = "ZWVUTSR"


class Path(NamedTuple):
    weight: float
    body: Body
    entities: tuple[int, ...]


class Tracer:
    """Finds the paths that walks from one source took."""

    def __init__(self, adjacency: Adjacency, source: int, frontiers: Frontiers) -> None:
        self._adjacency, self._source, self._frontiers = adjacency, source, frontiers
        self._stops: dict[Body, list[np.ndarray]] = {}

    def heaviest(self, target: int, terms: Iterator[tuple[float, float, Body]]) -> Iterator[Path]:
        """Paths to `target`, heaviest first, given each rule's (weight, mass, body), likewise.

        A rule's weight is shared among its paths by mass. The search goes backwards, and bounds
        a path by the weight of all those that end as it does.
        """
        rules = ((-weight, body, (target,), weight / mass) for weight, mass, body in terms)
        pending: list[tuple[float, Body, tuple[int, ...], float]] = list(itertools.islice(rules, 1))
        while pending:
            bound, body, ending, rate = heapq.heappop(pending)
            if len(ending) == 1 and (following := next(rules, None)):
                heapq.heappush(pending, following)
            step = len(body) - len(ending)
            if step < 0:
                yield Path(-bound, body, ending)
                continue
            ways = _ways_in(self._adjacency, self._stops_of(body)[step], body[step], ending[0])
            for entity, mass, weight in ways.tolist():
                longer = (int(entity), *ending)
                heapq.heappush(pending, (-rate * weight * mass, body, longer, rate * weight))

    def _stops_of(self, body: Body) -> list[np.ndarray]:
        """The frontiers that a walk holds before each step of `body`."""
        if body not in self._stops:
            stops, size, *_ = self._frontiers
            walk(
                self._adjacency,
                Trie.chain(body),
                self._source,
                -2,
                -1,
                self._frontiers,
                np.empty(0, ARRIVAL),
            )
            self._stops[body] = [stops[depth, : size[depth]].copy() for depth in range(len(body))]
        return self._stops[body]


@kernel
def _ways_in(adjacency: Adjacency, stops: np.ndarray, direction: int, target: int) -> np.ndarray:
    """A row of (entity, its mass, its edge's weight) for each stop that steps to `target`."""
    edges, ways, count = adjacency.edges, np.empty((len(stops), 3)), 0
    for stop in stops:
        first, last = edge_range(edges, np.int64(stop.entity), direction)
        edge = lower_bound(edges.target, first, last, target)
        taken = last - first <= adjacency.widest_step and stop.origin != target
        if taken and edge < last and edges.target[edge] == target:
            ways[count, 0], ways[count, 1], ways[count, 2] = (
                stop.entity,
                stop.mass,
                adjacency.weight[edge],
            )
            count += 1
    return ways[:count]


def as_rule(graph: Graph, direction: int, body: Body) -> Rule:
    """The rule that a body stands for, read from the head's subject to its object."""
    steps = forwards(graph, direction, body)
    moves = np.cumsum([0, *(not graph.is_unary[step // 2] for step in steps)]).tolist()
    names = ["X", *_INNER[: moves[-1] - 1], "Y"] if moves[-1] else ["X"]
    ends = [Variable(names[move]) for move in moves]
    atoms = map(graph.atom, steps, ends, ends[1:])
    return Rule(graph.atom(direction & ~1, ends[0], ends[-1]), tuple(atoms))


def as_derivation(graph: Graph, direction: int, rule: Rule, path: Path) -> Derivation:
    steps = forwards(graph, direction, path.body)
    entities = path.entities[::-1] if direction % 2 else path.entities
    facts = map(graph.atom, steps, entities, entities[1:])
    goal = graph.atom(direction & ~1, entities[0], entities[-1])
    premises = tuple(Derivation(fact, fact) for fact in facts)
    return Derivation(goal, rule=rule, premises=premises)


def forwards(graph: Graph, direction: int, body: Body) -> Body:
    """A body as it leads from subject to object."""
    if direction % 2 == 0:
        return body
    return tuple(step if graph.is_unary[step // 2] else step ^ 1 for step in body[::-1])
