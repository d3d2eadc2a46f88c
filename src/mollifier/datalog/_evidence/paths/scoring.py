"""From where rules lead to what they say of each candidate. `fitting.py` has the formula."""

import numpy as np

from mollifier._runtime.jit import kernel, stand_in
from mollifier.datalog._evidence.paths import levels
from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.walk import ARRIVAL, Adjacency, Frontiers, Trie, grown, walk
from mollifier.datalog._graph.edges import edge_range, lower_bound
from mollifier.datalog._graph.matrices import spread

SUM = np.dtype([("query", "i4"), ("entity", "i4"), ("pool", "f4"), ("votes", "f4")])


def terms_of(rules: RuleSet, arrivals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each rule's term of one candidate's sum: its part of the pool, and its vote."""
    own, mass = rules.weights[arrivals["rule"]], arrivals["mass"].astype(float)
    pool = own["strength"] * mass
    pooled = rules.gain * np.log1p(pool.sum()) * pool / max(pool.sum(), 1e-300)
    return weights[0] * pooled + weights[1] * own["vote"] * mass / (mass + own["scale"])


def _accumulate(
    adjacency: Adjacency, trie: Trie, weights: np.ndarray, sources: np.ndarray, frontiers: Frontiers
) -> np.ndarray:
    if not levels.suits(adjacency, sources):
        return NotImplemented
    query, node, entity, _, mass, _ = levels.conclusions(adjacency, trie, sources, frontiers.beam)
    strength, vote, scale = (
        weights[name][trie.rule][node] for name in ("strength", "vote", "scale")
    )
    cell, firsts = levels.numbered(query * len(frontiers.cells) + entity)
    parts = strength * mass, vote * mass / (mass + scale)
    sums = (levels.added(cell, each, len(firsts)) for each in parts)
    return levels.records(SUM, query[firsts], entity[firsts], *sums)


@stand_in(_accumulate)
@kernel
def accumulate(
    adjacency: Adjacency,
    trie: Trie,
    weights: np.ndarray,
    sources: np.ndarray,
    frontiers: Frontiers,
) -> np.ndarray:
    """A `SUM` of the rules' parts for each source and each entity that they reach from it."""
    arrivals, sums, size, nothing = np.empty(0, ARRIVAL), np.empty(0, SUM), 0, np.int64(-2)
    cells = frontiers.cells  # Between walks, a cell's origin is free to hold its place in `sums`.
    for query in range(len(sources)):
        arrivals, count = walk(
            adjacency, trie, np.int64(sources[query]), nothing, nothing, frontiers, arrivals
        )
        if size + count > len(sums):
            sums = grown(sums, size + count)
        for arrival in arrivals[:count]:
            cells[np.uint32(arrival.entity)].origin = -1
        for arrival in arrivals[:count]:
            rule, cell = weights[np.uint32(arrival.rule)], cells[np.uint32(arrival.entity)]
            if cell.origin < 0:
                total, cell.origin = sums[size], size
                total.query, total.entity, total.pool, total.votes = query, arrival.entity, 0, 0
                size += 1
            total = sums[np.uint32(cell.origin)]
            total.pool += rule.strength * arrival.mass
            total.votes += rule.vote * arrival.mass / (arrival.mass + rule.scale)
    return sums[:size]


def _strongest(
    adjacency: Adjacency,
    trie: Trie,
    strengths: np.ndarray,
    direction: int,
    sources: np.ndarray,
    frontiers: Frontiers,
    found: np.ndarray,
) -> object:
    if not levels.suits(adjacency, sources):
        return NotImplemented
    query, node, entity, _, mass, _ = levels.conclusions(adjacency, trie, sources, frontiers.beam)
    directions = np.full_like(sources, direction)
    owner, edge = spread(*levels.edge_ranges(adjacency.edges, sources, directions))
    size = len(frontiers.cells)
    stored = np.isin(query * size + entity, owner * size + adjacency.edges.target[edge])
    parts = strengths[trie.rule[node]] * mass * (~stored & (entity != sources[query]))
    np.maximum.at(found, query, parts.astype(float))
    return None


@stand_in(_strongest)
@kernel
def strongest(
    adjacency: Adjacency,
    trie: Trie,
    strengths: np.ndarray,
    direction: int,
    sources: np.ndarray,
    frontiers: Frontiers,
    found: np.ndarray,
) -> None:
    """For each source, find the most that one rule adds to the pool of an answer not stored."""
    arrivals, nothing, targets = np.empty(0, ARRIVAL), np.int64(-2), adjacency.edges.target
    for query in range(len(sources)):
        source = np.int64(sources[query])
        arrivals, count = walk(adjacency, trie, source, nothing, nothing, frontiers, arrivals)
        first, last = edge_range(adjacency.edges, source, direction)
        for arrival in arrivals[:count]:
            part = strengths[arrival.rule] * arrival.mass
            if part > found[query] and arrival.entity != source:
                place = lower_bound(targets, first, last, np.int64(arrival.entity))
                if place == last or targets[place] != arrival.entity:
                    found[query] = part
