"""Finding rule bodies: the paths that still join a fact's two entities once it is hidden.

Half-paths grow from both entities and meet in the middle. Around a hub they are sampled.
"""

import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from jaxtyping import Int32

from mollifier._runtime.jit import helper, kernel, stand_in
from mollifier.datalog._evidence.paths import levels
from mollifier.datalog._evidence.paths.walk import Adjacency, Body, Frontiers, Trie
from mollifier.datalog._graph.counts import neighbour_count
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.edges import Edges
from mollifier.datalog._graph.index import Graph

_HALF_PATHS = 600  # The most paths that are grown from one end of a fact, at each depth.
_JOINS = 3000  # The most pairs of those that are joined into bodies, for each fact and length.
_TABLE_BITS = 18  # The hash table of bodies then fits in a core's cache, or nearly.
_BREVITY = 0.7  # Each further step multiplies a body's worth by this.
_TRIAL_QUERIES = 24  # Each body's cost is measured on this many queries.
_COST_OF_A_RULE = 10  # In arrivals, even where it leads nowhere.

# A body is as long as two halves can be while an entity has only about this many paths of a half's
# length. So a sparser graph gets longer bodies, within the next two bounds.
_LISTED_HALVES = 400
_SHORTEST = 3
_LONGEST = 6

# A body is coded as a number, with a digit from 1 up for each of its directions.
_HALF = np.dtype(
    [("body", "i8"), ("entity", "i4"), ("origin", "i4"), ("next", "i4"), ("mass", "f4")]
)
_TALLY = np.dtype([("body", "i8"), ("fact", "i4"), ("facts", "i4"), ("mass", "f4"), ("best", "f4")])


def natural_length(graph: Graph) -> int:
    """The longest body whose halves can be listed, given how many neighbours an entity has.

    A very small graph gets short bodies, since long ones would fit it by chance.
    """
    joined = neighbour_count(graph.edges, len(graph.relations))
    neighbours = max(2.0, float(joined / np.count_nonzero(graph.degrees)))
    listable, testable = 2 * math.log(_LISTED_HALVES, neighbours), math.log2(graph.size / 8)
    return max(_SHORTEST, int(min(listable, testable, _LONGEST)))


def mine(
    graph: Graph,
    adjacency: Adjacency,
    direction: int,
    pairs: Int32[np.ndarray, "2 facts"],
    length: int,
    most: int,
    rng: np.random.Generator,
) -> dict[Body, float]:
    """The `most` worthiest bodies. A body's worth sums its best path's mass over the facts."""
    base = 2 * len(graph.relations) + 1
    length = min(length, int(math.log(2**62, base)))
    table = np.zeros(1 << min(_TABLE_BITS, 10 + pairs.shape[1].bit_length()), _TALLY)
    halves = np.empty((2, (length + 1) // 2 + 1, _HALF_PATHS), _HALF)
    meeting = np.full(len(graph.entities), -1, np.int32)
    stand_in(_tally_in_python)(_tally)(
        adjacency,
        direction,
        pairs,
        rng.random(pairs.shape[1]),
        length,
        base,
        halves,
        meeting,
        table,
    )
    table = table[table["facts"] >= min(2, pairs.shape[1])]
    steps = np.searchsorted(base ** np.arange(length + 1), table["body"], side="right")
    worth = table["mass"] * _BREVITY**steps
    worth[table["facts"] < np.minimum(steps - 1, 3)] = 0  # A long body fits a few facts by chance.
    found: dict[Body, float] = {}
    for place in np.argsort(-worth, kind="stable")[: min(most, np.count_nonzero(worth))]:
        found.setdefault(_decode(int(table["body"][place]), base, graph), float(worth[place]))
    return found


def affordable(
    worths: dict[Body, float],
    adjacency: Adjacency,
    sources: Int32[np.ndarray, " facts"],
    frontiers: Frontiers,
    budget: int,
) -> list[Body]:
    """The bodies that give the most worth for a `budget` of arrivals in each query."""
    bodies, trials = list(worths), sources[:_TRIAL_QUERIES]
    costs = np.zeros(len(bodies))
    for arrivals in levels.arrivals_from(adjacency, Trie.of(bodies), trials, frontiers):
        costs += np.bincount(arrivals["rule"], minlength=len(bodies)) / len(trials)
    order = np.argsort(
        -np.array([*worths.values()]) / (costs + _COST_OF_A_RULE) ** 0.5, kind="stable"
    )
    spent = np.cumsum(costs[order]) - costs[order]
    return [bodies[place] for place in order[spent < budget]]


def _decode(code: int, base: int, graph: Graph) -> Body:
    steps = []
    while code:
        code, digit = divmod(code, base)
        direction = digit - 1
        steps.append(direction & ~1 if graph.is_unary[relation_of(direction)] else direction)
    return tuple(steps[::-1])


class _Slots(defaultdict):
    """A hash table of `_TALLY`s as Python objects, which are made as they are asked for."""

    def __init__(self, size: int) -> None:
        super().__init__(lambda: SimpleNamespace(body=0, fact=0, facts=0, mass=0, best=0))
        self._size = size

    def __len__(self) -> int:
        return self._size


def _tally_in_python(
    adjacency: Adjacency,
    direction: int,
    pairs: np.ndarray,
    phases: np.ndarray,
    length: int,
    base: int,
    halves: np.ndarray,
    meeting: np.ndarray,
    table: np.ndarray,
) -> object:
    """The kernel's own code, on the lists and objects with which Python is quickest."""
    if not levels.is_small(adjacency):
        return NotImplemented
    edges = Edges(*(each.tolist() for each in adjacency.edges))
    lists = adjacency._replace(edges=edges, weight=list(adjacency.weight))  # type: ignore[arg-type]
    halves = np.array([SimpleNamespace() for _ in range(halves.size)]).reshape(halves.shape)
    facts, slots = (pairs.astype(object), phases.tolist()), _Slots(len(table))
    _tally.python(lists, direction, *facts, length, base, halves, meeting.tolist(), slots)
    table[[*slots]] = [(*vars(entry).values(),) for entry in slots.values()]
    return None


@kernel
def _tally(
    adjacency: Adjacency,
    direction: int,
    pairs: np.ndarray,
    phases: np.ndarray,
    length: int,
    base: int,
    halves: np.ndarray,
    meeting: np.ndarray,
    table: np.ndarray,
) -> None:
    sizes = np.empty((2, halves.shape[1]), np.int64)
    room = 3 * len(table) // 4
    for fact in range(pairs.shape[1]):
        for side in range(2):
            start, goal = pairs[side, fact], pairs[1 - side, fact]
            root, sizes[side, 0] = halves[side, 0, 0], 1
            root.body, root.entity, root.origin, root.mass = 0, start, -1, 1.0
            for depth in range(1, (length + 1 - side) // 2 + 1):
                parents = halves[side, depth - 1, : sizes[side, depth - 1]]
                digit = base ** (depth - 1) if side else 0
                hidden = (direction ^ side, start, goal)
                children = halves[side, depth]
                sizes[side, depth] = _extend(
                    adjacency, parents, children, hidden, base, digit, phases[fact]
                )
        for steps in range(1, length + 1):
            ahead, behind = (steps + 1) // 2, steps // 2
            fronts, backs = (
                halves[0, ahead, : sizes[0, ahead]],
                halves[1, behind, : sizes[1, behind]],
            )
            room = _join(fronts, backs, base**behind, fact, meeting, table, room)


@helper
def _extend(
    adjacency: Adjacency,
    parents: np.ndarray,
    children: np.ndarray,
    hidden: tuple[int, int, int],
    base: int,
    digit: int,
    phase: float,
) -> int:
    """Lengthen half-paths by a step: at their ends, or at `digit` if they grow backwards."""
    edges, (barred, start, goal), size = adjacency.edges, hidden, 0
    for number in range(len(parents)):
        parent = parents[number]
        if parent.entity == goal and goal != start:
            continue
        first, last = edges.start[parent.entity], edges.start[parent.entity + 1]
        quota = max(1, (len(children) - size) // (len(parents) - number))
        stride = max(1.0, (last - first) / quota)
        phase = (phase + 0.6180339887) % 1
        position = first + phase * stride
        while position < last and size < len(children):
            edge = int(position)
            position += stride
            direction, entity = edges.direction[edge], edges.target[edge]
            if parent.entity == start:
                if entity == goal and (
                    direction == barred or (goal == start and direction == barred ^ 1)
                ):
                    continue
            elif entity == start or entity == parent.origin:
                continue
            child = children[size]
            if digit:
                child.body = ((direction ^ 1) + 1) * digit + parent.body
            else:
                child.body = parent.body * base + direction + 1
            child.entity, child.origin = entity, parent.entity
            child.mass = parent.mass * adjacency.weight[edge]
            size += 1
    return size


@helper
def _join(
    fronts: np.ndarray,
    backs: np.ndarray,
    shift: int,
    fact: int,
    meeting: np.ndarray,
    table: np.ndarray,
    room: int,
) -> int:
    """Tally the paths whose halves meet, in a hash table. Return the room that it has left."""
    for place in range(len(backs)):
        backs[place].next, meeting[backs[place].entity] = meeting[backs[place].entity], place
    joins = 0
    for front in fronts:
        place = meeting[front.entity]
        while place >= 0 and joins < _JOINS:
            back = backs[place]
            place, joins = back.next, joins + 1
            body, mass = front.body * shift + back.body, front.mass * back.mass
            slot = (body * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
            while table[slot].body != body and table[slot].body != 0:
                slot = (slot + 1) & (len(table) - 1)
            entry = table[slot]
            if back.origin == front.origin or (entry.body == 0 and room == 0):
                continue
            if entry.body == 0 or entry.fact != fact:
                room -= entry.body == 0
                entry.body, entry.fact, entry.facts, entry.best = body, fact, entry.facts + 1, 0
            entry.mass += max(mass - entry.best, 0)
            entry.best = max(mass, entry.best)
    for back in backs:
        meeting[back.entity] = -1
    return room
