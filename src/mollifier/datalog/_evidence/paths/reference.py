"""The features of mined rules, path by path. The tests hold the fast code to these values."""

from collections import Counter, defaultdict

import numpy as np

from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.walk import Body
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.index import DAMPING, both_ways


def paths(triples: np.ndarray, body: Body, source: int) -> dict[tuple[int, ...], float]:
    """The entities along each path that follows `body`, and the path's mass."""
    edges = both_ways(triples).tolist()
    fan = Counter((tail, direction) for direction, tail, _ in edges)
    found: dict[tuple[int, ...], float] = {(source,): 1.0}
    for step in body:
        going_on = {path: m for path, m in found.items() if len(path) <= 2 or path[-1] != source}
        origins = defaultdict[int, set[int]](set)
        for path in going_on:
            origins[path[-1]].update(path[-2:-1])
        found = {
            (*path, head): mass * (fan[tail, step] * fan[head, opposite_of(step)]) ** -DAMPING
            for path, mass in going_on.items()
            for direction, tail, head in edges
            if tail == path[-1] and direction == step and origins[tail] != {head}
        }
    return found


def mined_rules(
    triples: np.ndarray, entities: int, rules: RuleSet, source: int
) -> list[np.ndarray]:
    pool, votes = np.zeros((2, entities))
    for body, weights in zip(rules.bodies, rules.weights, strict=True):
        mass = np.zeros(entities)
        for path, own in paths(triples, body, source).items():
            mass[path[-1]] += own
        pool += weights["strength"] * mass
        votes += weights["vote"] * mass / (mass + weights["scale"])
    return [rules.gain * np.log1p(pool), votes]
