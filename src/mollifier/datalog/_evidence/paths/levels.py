"""The walks of `walk.py` in NumPy, for jobs too small to repay compiling them.

All sources go together, a level of the trie at a time. Entities are met, and masses added, in the
order of the compiled walk, so the results are the same to the last bit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int

from mollifier._runtime.jit import expect_compiling, stand_in
from mollifier.datalog._evidence.paths.walk import (
    ARRIVAL,
    GRADE_SHIFT,
    LEAST_GRADE,
    Adjacency,
    Frontiers,
    Trie,
    walk,
)
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.edges import Edges
from mollifier.datalog._graph.matrices import spread

_SMALL_GRAPH = 40_000  # A small graph has at most this many paths of two steps.
_FEW_SOURCES = 4  # Walking from this few sources is quick in any graph.
_DENSE_KEYS = 1 << 21  # Up to here, a table with a cell for each key is quicker than sorting.


class Level(NamedTuple):
    """A row for each entity that a node leads to from a source, by source and then by node."""

    query: Int[np.ndarray, " rows"]
    node: Int[np.ndarray, " rows"]
    entity: Int[np.ndarray, " rows"]
    origin: Int[np.ndarray, " rows"]
    mass: Float32[np.ndarray, " rows"]
    paths: Float32[np.ndarray, " rows"]

    def at(self, places: np.ndarray) -> "Level":
        return Level(*(each[places] for each in self))


class _Moves(NamedTuple):
    """Each stop with each child of its node that it has edges for, by source and then by child."""

    stop: Int[np.ndarray, " moves"]
    node: Int[np.ndarray, " moves"]
    frontier: Int[np.ndarray, " moves"]  # A number for the source and the child.
    first: Int[np.ndarray, " moves"]  # Of the edges.
    last: Int[np.ndarray, " moves"]


class Hidden(NamedTuple):
    """An edge from each source, as for `walk`."""

    direction: int
    targets: Int[np.ndarray, " queries"]


def is_small(adjacency: Adjacency) -> bool:
    edges = adjacency.edges
    return len(edges.target) <= _SMALL_GRAPH and (np.diff(edges.start) ** 2).sum() <= _SMALL_GRAPH


def suits(adjacency: Adjacency, sources: np.ndarray) -> bool:
    """Whether walks from these sources are quick enough without the compiler."""
    if is_small(adjacency):
        return True
    expect_compiling()
    return len(sources) <= _FEW_SOURCES


def conclusions(
    adjacency: Adjacency, trie: Trie, sources: np.ndarray, beam: int, hidden: Hidden | None = None
) -> Level:
    """Where the rules lead, in the order in which `walk` lists that for each source."""
    found = [reached for _, reached in levels(adjacency, trie, sources, beam, hidden)]
    rows = Level(*map(np.concatenate, zip(*found, strict=True)))
    ends = np.flatnonzero(trie.rule[rows.node] >= 0)
    order = np.argsort((rows.query * len(trie.rule) + rows.node)[ends], kind="stable")
    return rows.at(ends[order])


def split(rows: Level, trie: Trie, queries: int) -> list[np.ndarray]:
    """Each query's `ARRIVAL`s."""
    arrivals = records(ARRIVAL, trie.rule[rows.node], rows.entity, rows.mass)
    return np.split(arrivals, rows.query.searchsorted(np.arange(queries)))[1:]


def records(dtype: np.dtype, *columns: np.ndarray) -> np.ndarray:
    return np.rec.fromarrays(columns, dtype).view(dtype, np.ndarray)


def _arrivals(
    adjacency: Adjacency, trie: Trie, sources: np.ndarray, frontiers: Frontiers
) -> list[np.ndarray]:
    if not suits(adjacency, sources):
        return NotImplemented
    return split(conclusions(adjacency, trie, sources, frontiers.beam), trie, len(sources))


@stand_in(_arrivals)
def arrivals_from(
    adjacency: Adjacency, trie: Trie, sources: np.ndarray, frontiers: Frontiers
) -> Iterator[np.ndarray]:
    """The `ARRIVAL`s of each source in turn, with nothing hidden. Each overwrites the last."""
    arrivals = np.empty(0, ARRIVAL)
    for source in sources.tolist():
        arrivals, count = walk(adjacency, trie, source, -2, -1, frontiers, arrivals)
        yield arrivals[:count]


def levels(
    adjacency: Adjacency, trie: Trie, sources: np.ndarray, beam: int, hidden: Hidden | None = None
) -> Iterator[tuple[Level, Level]]:
    """For each depth, the stops that it starts from, and all that it reaches."""
    ones, nowhere = np.ones(len(sources), np.float32), np.full(len(sources), -1)
    stops = Level(np.arange(len(sources)), nowhere, sources.astype(int), nowhere, ones, ones)
    goes_on, above = trie.after > np.arange(len(trie.after)) + 1, np.array([-1])
    for depth in range(1, trie.depth.max(initial=1) + 1):
        nodes = np.flatnonzero(trie.depth == depth)
        moves = _moves(adjacency, trie, stops, nodes, above[above.searchsorted(nodes) - 1])
        reached = _step(adjacency, trie, stops, moves, sources, hidden)
        yield stops, reached
        stops, above = reached.at(np.flatnonzero(goes_on[reached.node])), nodes
        stops = _heaviest(stops, sources if depth > 1 else nowhere, beam)


def _frontiers(rows: Level) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of rows with one source and node begins and ends."""
    is_edge = np.ones(len(rows.node) + 1, bool)
    is_edge[1:-1] = (rows.query[1:] != rows.query[:-1]) | (rows.node[1:] != rows.node[:-1])
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:]


def _moves(
    adjacency: Adjacency, trie: Trie, stops: Level, nodes: np.ndarray, parents: np.ndarray
) -> _Moves:
    firsts, lasts = _frontiers(stops)
    own = stops.node[firsts]
    before, child = spread(parents.searchsorted(own), parents.searchsorted(own, "right"))
    frontier, stop = spread(firsts[before], lasts[before])
    node = nodes[child][frontier]
    first, last = edge_ranges(adjacency.edges, stops.entity[stop], trie.direction[node])
    some = np.flatnonzero(last > first)
    return _Moves(stop[some], node[some], frontier[some], first[some], last[some])


def _step(
    adjacency: Adjacency,
    trie: Trie,
    stops: Level,
    moves: _Moves,
    sources: np.ndarray,
    hidden: Hidden | None,
) -> Level:
    """What `take_step` does, for every frontier."""
    edges, fans = adjacency.edges, moves.last - moves.first
    mass, barred = stops.mass[moves.stop], np.full(len(fans), -1)
    if hidden:
        tail, head = _ends_of(hidden, sources, stops.query[moves.stop], trie.direction[moves.node])
        own = np.flatnonzero(stops.entity[moves.stop] == tail)
        mass[own], barred[own] = mass[own] * _gains(fans[own], adjacency), head[own]
    is_narrow = fans - (barred >= 0) <= adjacency.widest_step
    move, edge = spread(moves.first, moves.first + fans * is_narrow)
    targets = edges.target[edge]
    taken = np.flatnonzero((targets != stops.origin[moves.stop][move]) & (targets != barred[move]))
    move, edge, targets = move[taken], edge[taken], targets[taken]
    cell, firsts = numbered(moves.frontier[move] * len(edges.start) + targets)
    stop, node, entity = moves.stop[move[firsts]], moves.node[move[firsts]], targets[firsts]
    query, origin = stops.query[stop], np.where(np.bincount(cell) > 1, -1, stops.entity[stop])
    masses = added(cell, mass[move] * adjacency.weight[edge], len(firsts))
    paths = added(cell, stops.paths[moves.stop][move], len(firsts))
    if hidden:
        directions = trie.direction[node]
        heads = np.flatnonzero(entity == _ends_of(hidden, sources, query, directions)[1])
        first, last = edge_ranges(edges, entity[heads], opposite_of(directions[heads]))
        masses[heads] *= _gains(last - first, adjacency)
    return Level(query, node, entity.astype(int), origin, masses, paths)


def _ends_of(
    hidden: Hidden, sources: np.ndarray, queries: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tail and the head of the edge that each step may not take, or -1."""
    ways = [directions == hidden.direction, directions == opposite_of(hidden.direction)]
    ends = [sources[queries], hidden.targets[queries]]
    return np.select(ways, ends, -1), np.select(ways, ends[::-1], -1)


def _gains(fans: np.ndarray, adjacency: Adjacency) -> np.ndarray:
    return ((fans / np.maximum(fans - 1, 1)) ** adjacency.damping).astype(np.float32)


def edge_ranges(
    edges: Edges, entities: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`edge_range` for many, by one binary search for each distinct question."""
    places, firsts = numbered(entities * (directions.max(initial=0) + np.int64(1)) + directions)
    entities, directions = entities[firsts], directions[firsts]
    first, last = edges.lower_bounds(entities, np.stack([directions, directions + 1]), 0)
    return first[places], last[places]


def _heaviest(rows: Level, barred: np.ndarray, beam: int) -> Level:
    """What `keep_heaviest` keeps of each frontier."""
    kept, (firsts, lasts) = rows.entity != barred[rows.query], _frontiers(rows)
    for wide in np.flatnonzero(lasts - firsts > beam):
        own = slice(firsts[wide], lasts[wide])
        grades = ((rows.mass[own].view(np.int32) >> GRADE_SHIFT) - LEAST_GRADE).clip(0, 255)
        floor = np.sort(grades)[-beam]
        tied = kept[own] & (grades == floor)
        spare = beam - np.count_nonzero(grades > floor)
        kept[own] &= (grades > floor) | (tied & (np.cumsum(tied) <= spare))
    return rows.at(np.flatnonzero(kept))


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each key, in the order that they are first met, and where that is."""
    if keys.max(initial=0) > _DENSE_KEYS:
        keys = np.unique(keys, return_inverse=True)[1]
    table, places = np.empty(keys.max(initial=0) + 1, np.int32), np.arange(len(keys), dtype="i4")
    table[keys[::-1]] = places[::-1]  # Of several values for one cell, the last stays.
    firsts = np.flatnonzero(table[keys] == places)
    table[keys[firsts]] = places[: len(firsts)]
    return table[keys].astype(int), firsts


def added(places: np.ndarray, values: Float32[np.ndarray, " _"], size: int) -> np.ndarray:
    """Like `bincount`, but in single precision, as the kernels add."""
    sums = np.zeros(size, np.float32)
    np.add.at(sums, places, values)
    return sums
