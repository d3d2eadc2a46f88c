"""Following many rule bodies from one entity at once. `reference.py` does it path by path.

A body is a sequence of directions. An edge weighs (fan-out × fan-in) to the power −damping, a
path's *mass* is the product of its edges' weights, and a rule gives a candidate the sum of its
paths' masses. A path never returns to its source to go on from there, and never steps straight
back to the only entity that it could have come from.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from mollifier._runtime.jit import helper, kernel
from mollifier.datalog._graph.edges import Edges, edge_range
from mollifier.datalog._graph.index import DAMPING, Graph

Body = tuple[int, ...]

# New models keep this, and the damping, in their files.
WIDEST_STEP = 4096  # A step with more targets than this says too little to be worth taking.

# `_grade` turns a mass into a byte, by shifting its float32 bits and subtracting those of 2⁻²¹.
GRADE_SHIFT = 20
LEAST_GRADE = 848

ARRIVAL = np.dtype([("rule", np.int32), ("entity", np.int32), ("mass", np.float32)])
STOP = np.dtype([("entity", np.int32), ("origin", np.int32), ("mass", np.float32)])
_CELL = np.dtype([("origin", np.int32), ("mass", np.float32)])


class Adjacency(NamedTuple):
    """A graph's edges with their weights."""

    edges: Edges
    weight: Float32[np.ndarray, " edges"]
    damping: float
    widest_step: int

    @classmethod
    def of(cls, graph: Graph, damping: float = DAMPING, widest: int = WIDEST_STEP) -> "Adjacency":
        return cls.over(graph.edges, graph.edge_weights(damping), damping, widest)

    @classmethod
    def over(cls, edges: Edges, weight: np.ndarray, damping: float, widest: int) -> "Adjacency":
        """With read-only arrays, as a mapped graph has, so that a kernel is compiled only once."""
        views = [each.view() for each in (*edges[:-1], weight)]
        for view in views:
            view.flags.writeable = False
        start, direction, target, fact, weight = views
        return cls(Edges(start, direction, target, fact, edges.marks), weight, damping, widest)


class Trie(NamedTuple):
    """Bodies with their common prefixes shared: a node for each prefix, parents first."""

    direction: Int32[np.ndarray, " nodes"]
    depth: Int32[np.ndarray, " nodes"]
    rule: Int32[np.ndarray, " nodes"]  # The body that ends here, or -1.
    after: Int32[np.ndarray, " nodes"]  # The first node that does not extend this one.

    @classmethod
    def of(cls, bodies: Sequence[Body]) -> "Trie":
        rules = {body: number for number, body in enumerate(bodies)}
        prefixes = sorted({body[:end] for body in bodies for end in range(1, len(body) + 1)})
        last = {p[:end]: node for node, p in enumerate(prefixes) for end in range(1, len(p) + 1)}
        rows = [(p[-1], len(p), rules.get(p, -1), last[p] + 1) for p in prefixes]
        return cls(*np.array(rows, np.int32).reshape(-1, 4).T.copy())

    @classmethod
    def chain(cls, body: Body) -> "Trie":
        """The nodes of one body, with no rule at its end."""
        steps = len(body)
        rows = [body, range(1, steps + 1), [-1] * steps, [steps] * steps]
        return cls(*np.array(rows, np.int32))


class Frontiers(NamedTuple):
    """A walk's working memory, for one thread."""

    stops: np.ndarray  # At each depth, where the current prefix leads. `origin` is -1 for many.
    size: Int32[np.ndarray, " depths"]
    cells: np.ndarray  # What is arriving at each entity. No mass is left between steps.
    reached: Int32[np.ndarray, " entities_and_one"]
    grades: Int32[np.ndarray, " 256"]

    @classmethod
    def empty(cls, entities: int, length: int, beam: int) -> "Frontiers":
        stops, size = np.empty((length + 1, beam), STOP), np.zeros(length + 1, np.int32)
        cells, reached = np.zeros(entities, _CELL), np.empty(entities + 1, np.int32)
        return cls(stops, size, cells, reached, np.empty(256, np.int32))

    @property
    def beam(self) -> int:
        return self.stops.shape[1]


@kernel
def walk(
    adjacency: Adjacency,
    trie: Trie,
    source: int,
    hidden_direction: int,
    hidden_target: int,
    frontiers: Frontiers,
    arrivals: np.ndarray,
) -> tuple[np.ndarray, int]:
    """List where each rule leads from `source`, in `arrivals` or a larger array, and count them.

    The walk goes as it would if one edge from `source`, and its way back, were not stored.
    A `hidden_direction` of -2 hides nothing.
    """
    stops, size, cells, reached, grades = frontiers
    stops[0, 0].entity, stops[0, 0].origin, stops[0, 0].mass, size[0] = source, -1, 1.0, 1
    count, node = 0, 0
    while node < len(trie.direction):
        depth, direction, rule = trie.depth[node], trie.direction[node], trie.rule[node]
        tail, head = -1, -1
        if direction == hidden_direction:
            tail, head = source, hidden_target
        elif direction == hidden_direction ^ 1:
            tail, head = hidden_target, source
        before = stops[depth - 1, : size[depth - 1]]
        found = reached[
            : take_step(adjacency, np.int64(direction), before, tail, head, cells, reached)
        ]
        size[depth] = 0
        if len(found) and trie.after[node] > node + 1:
            size[depth] = keep_heaviest(
                cells, found, source if depth > 1 else -1, stops[depth], grades
            )
        if count + len(found) > len(arrivals):
            arrivals = grown(arrivals, count + len(found))
        for entity in found:
            arrival, cell = arrivals[np.uint64(count)], cells[np.uint32(entity)]
            arrival.rule, arrival.entity, arrival.mass, cell.mass = rule, entity, cell.mass, 0
            count += rule >= 0
        node = node + 1 if size[depth] else trie.after[node]
    return arrivals, count


@helper
def take_step(
    adjacency: Adjacency,
    direction: int,
    stops: np.ndarray,
    tail: int,
    head: int,
    cells: np.ndarray,
    reached: np.ndarray,
) -> int:
    """Spread `stops` along every edge of a direction but `tail` → `head`. Count those reached."""
    edges, weights, damping, widest_step = adjacency
    targets, found = edges.target, 0
    for stop in stops:
        entity, origin, mass, barred = stop.entity, stop.origin, stop.mass, -1
        first, last = edge_range(edges, np.int64(entity), direction)
        if entity == tail:
            mass, barred = mass * _weight_gain(last - first, damping), head
        if last - first - (barred >= 0) > widest_step:
            continue
        for edge in range(np.uint64(first), np.uint64(last)):  # Unsigned indices skip a check.
            target = targets[edge]
            if target != origin and target != barred:
                cell = cells[np.uint32(target)]
                fresh = cell.mass == 0
                reached[np.uint64(found)] = target
                found += fresh
                cell.origin = entity if fresh else -1
                cell.mass += mass * weights[edge] if damping else mass
    if head >= 0 and cells[head].mass:
        first, last = edge_range(edges, head, direction ^ 1)
        cells[head].mass *= _weight_gain(last - first, damping)
    return found


@helper
def _weight_gain(fan: int, damping: float) -> np.float32:
    """How much more the other edges of a fan weigh once one of them is hidden."""
    return np.float32((fan / max(fan - 1, 1)) ** damping)


@helper
def keep_heaviest(
    cells: np.ndarray, found: np.ndarray, barred: int, stops: np.ndarray, counts: np.ndarray
) -> int:
    """Fill `stops` with the heaviest entities, to within an eighth of an octave. Count them."""
    floor, spare = 0, len(stops)
    if len(found) > len(stops):
        for grade in range(256):
            counts[grade] = 0
        for entity in found:
            counts[_grade(cells[entity].mass)] += 1
        floor = 255
        while spare > counts[floor]:
            spare -= counts[floor]
            floor -= 1
    size = 0
    for entity in found:
        cell = cells[entity]
        grade = _grade(cell.mass)
        if entity != barred and (grade > floor or (grade == floor and spare > 0)):
            stop = stops[size]
            stop.entity, stop.origin, stop.mass = entity, cell.origin, cell.mass
            spare -= grade == floor
            size += 1
    return size


@helper
def _grade(mass: float) -> int:
    """A float's exponent and first three bits, as a byte that covers 2⁻²¹ to 2¹¹."""
    bits = np.int64(np.float32(mass).view(np.int32))
    return min(max(int(bits >> GRADE_SHIFT) - LEAST_GRADE, 0), 255)


@kernel
def grown(array: np.ndarray, size: int) -> np.ndarray:
    """A copy with ample room for `size` items."""
    longer = np.empty(2 * size, array.dtype)
    for place in range(len(array)):
        longer[place] = array[place]
    return longer
