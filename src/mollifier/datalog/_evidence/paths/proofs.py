"""Recovering the heaviest paths behind a rule's mass, and writing them as proofs."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mollifier._runtime.jit import helper, kernel, stand_in
from mollifier.datalog._evidence.paths import levels
from mollifier.datalog._evidence.paths.walk import (
    ARRIVAL,
    STOP,
    Adjacency,
    Body,
    Frontiers,
    Trie,
    grown,
    keep_heaviest,
    take_step,
    walk,
)
from mollifier.datalog._graph.directions import is_backward, opposite_of, relation_of
from mollifier.datalog._graph.edges import edge_range, lower_bound
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule, Variable

_INNER = "ZWVUTSR"

# An arrival at the candidate in some `place` of a list, and the number of paths behind its mass.
TALLY = np.dtype([("place", "i4"), ("rule", "i4"), ("mass", "f4"), ("paths", "f4")])


class Term(NamedTuple):
    """What one rule gives one candidate."""

    weight: float
    mass: float
    paths: int
    body: Body


class Path(NamedTuple):
    weight: float
    body: Body
    entities: tuple[int, ...]


class Tracer:
    """Finds the paths that walks from one source took."""

    def __init__(self, adjacency: Adjacency, source: int, frontiers: Frontiers) -> None:
        self._adjacency, self._source, self._frontiers = adjacency, source, frontiers
        self._stops: dict[Body, list[np.ndarray]] = {}

    def heaviest(self, target: int, terms: Iterator[Term]) -> Iterator[Path]:
        """Paths to `target`, heaviest first, given the rules' terms, heaviest first.

        A rule's weight is shared among its paths by mass. The search goes backwards, and bounds
        a path by the weight of all those that end as it does.
        """
        rules = ((-weight, body, (target,), weight / mass) for weight, mass, _, body in terms)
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
            chain = Trie.chain(body)
            self._stops[body] = _stops(self._adjacency, chain, self._source, self._frontiers)
        return self._stops[body]


def _stops_in_numpy(
    adjacency: Adjacency, chain: Trie, source: int, frontiers: Frontiers
) -> list[np.ndarray]:
    steps = levels.levels(adjacency, chain, np.array([source]), frontiers.beam)
    return [levels.records(STOP, own.entity, own.origin, own.mass) for own, _ in steps]


@stand_in(_stops_in_numpy)
def _stops(
    adjacency: Adjacency, chain: Trie, source: int, frontiers: Frontiers
) -> list[np.ndarray]:
    walk(adjacency, chain, source, -2, -1, frontiers, np.empty(0, ARRIVAL))
    return [frontiers.stops[at, : frontiers.size[at]].copy() for at in range(len(chain.depth))]


def _tally_in_numpy(
    adjacency: Adjacency,
    unweighted: Adjacency,
    trie: Trie,
    source: int,
    candidates: np.ndarray,
    frontiers: Frontiers,
) -> np.ndarray:
    rows = levels.conclusions(adjacency, trie, np.array([source]), frontiers.beam)
    rows = rows.at(np.flatnonzero(np.isin(rows.entity, candidates)))
    place, row = np.nonzero(candidates[:, None] == rows.entity)
    found = levels.records(TALLY, place, trie.rule[rows.node[row]], rows.mass[row], rows.paths[row])
    return found[np.argsort(rows.node[row], kind="stable")]


@stand_in(_tally_in_numpy)
@kernel
def tally(
    adjacency: Adjacency,
    unweighted: Adjacency,
    trie: Trie,
    source: int,
    candidates: np.ndarray,
    frontiers: Frontiers,
) -> np.ndarray:
    """A `TALLY` for each rule that `walk` would follow from `source` to each candidate.

    Beside each frontier runs a copy whose masses count paths, over `unweighted` edges. A last step
    is only looked up, which spares most of a walk's work.
    """
    stops, size, cells, reached, grades = frontiers
    stops[0, 0].entity, stops[0, 0].origin, stops[0, 0].mass, size[0] = source, -1, 1.0, 1
    counts, found, count, node, nobody = stops.copy(), np.empty(0, TALLY), 0, 0, np.int64(-1)
    while node < len(trie.direction):
        depth, direction = trie.depth[node], np.int64(trie.direction[node])
        before, counted = stops[depth - 1, : size[depth - 1]], counts[depth - 1, : size[depth - 1]]
        if trie.rule[node] >= 0:
            if count + len(candidates) > len(found):
                found = grown(found, count + len(candidates))
            for place in range(len(candidates)):
                row = found[count]
                row.place, row.rule = place, trie.rule[node]
                row.mass, row.paths = _arriving(
                    adjacency, before, counted, direction, candidates[place]
                )
                count += row.paths > 0
        size[depth] = 0
        if trie.after[node] > node + 1:
            ends = reached[
                : take_step(adjacency, direction, before, nobody, nobody, cells, reached)
            ]
            size[depth] = keep_heaviest(
                cells, ends, source if depth > 1 else -1, stops[depth], grades
            )
            for entity in ends:
                cells[entity].mass = 0
            take_step(unweighted, direction, counted, nobody, nobody, cells, reached)
            for at in range(size[depth]):
                counts[depth, at] = stops[depth, at]
                counts[depth, at].mass = cells[stops[depth, at].entity].mass
            for entity in ends:
                cells[entity].mass = 0
        node = node + 1 if size[depth] else trie.after[node]
    return found[:count]


@helper
def _arriving(
    adjacency: Adjacency, stops: np.ndarray, counts: np.ndarray, direction: int, target: int
) -> tuple[np.float32, np.float32]:
    """The mass that one step carries from `stops` to `target`, and the number of its paths."""
    mass, paths = np.float32(0), np.float32(0)
    first, last = edge_range(adjacency.edges, np.int64(target), direction ^ 1)
    for at in range(len(stops) if last > first else 0):
        edge = lower_bound(adjacency.edges.target, first, last, np.int64(stops[at].entity))
        is_joined = edge < last and adjacency.edges.target[edge] == stops[at].entity
        if is_joined and stops[at].origin != target:
            low, high = edge_range(adjacency.edges, np.int64(stops[at].entity), direction)
            if high - low <= adjacency.widest_step:
                mass += stops[at].mass * adjacency.weight[edge]
                paths += counts[at].mass
    return mass, paths


def _ways_in_python(adjacency: Adjacency, stops: np.ndarray, *step: int) -> np.ndarray:
    return _ways_in_compiled.python(adjacency, stops.view(np.recarray), *step)


@kernel
def _ways_in_compiled(
    adjacency: Adjacency, stops: np.ndarray, direction: int, target: int
) -> np.ndarray:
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


_ways_in = stand_in(_ways_in_python)(_ways_in_compiled)


def as_rule(graph: Graph, direction: int, body: Body) -> Rule:
    """The rule that a body stands for, read from the head's subject to its object."""
    steps = forwards(graph, direction, body)
    moves = np.cumsum([0, *(not graph.is_unary[relation_of(step)] for step in steps)]).tolist()
    names = ["X", *_INNER[: moves[-1] - 1], "Y"] if moves[-1] else ["X"]
    ends = [Variable(names[move]) for move in moves]
    atoms = map(graph.atom, steps, ends, ends[1:])
    return Rule(graph.atom(direction & ~1, ends[0], ends[-1]), tuple(atoms))


def as_derivation(graph: Graph, direction: int, rule: Rule, path: Path) -> Derivation:
    steps = forwards(graph, direction, path.body)
    entities = path.entities[::-1] if is_backward(direction) else path.entities
    facts = map(graph.atom, steps, entities, entities[1:])
    goal = graph.atom(direction & ~1, entities[0], entities[-1])
    premises = tuple(Derivation(fact, fact) for fact in facts)
    return Derivation(goal, rule=rule, premises=premises)


def forwards(graph: Graph, direction: int, body: Body) -> Body:
    """A body as it leads from subject to object."""
    if not is_backward(direction):
        return body
    return tuple(
        step if graph.is_unary[relation_of(step)] else opposite_of(step) for step in body[::-1]
    )
