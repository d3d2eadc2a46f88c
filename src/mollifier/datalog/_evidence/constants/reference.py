"""The features of rules with constants, from sets. The tests hold the fast code to these values."""

from collections import defaultdict

import numpy as np

from mollifier.datalog._evidence.constants.counting import Limits
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.index import both_ways

Trait = tuple[int, int]  # A direction, and the constant that it leads to.


def strongest_rules(
    triples: np.ndarray, entities: int, limits: Limits, direction: int, source: int
) -> list[np.ndarray]:
    """For each candidate, the best rule with it as the head's constant, and with it as X."""
    holders = defaultdict[Trait, set[int]](set)
    for way, holder, constant in both_ways(triples).tolist():
        holders[way, constant].add(holder)
    shared = {trait: own for trait, own in holders.items() if len(own) >= limits.least_support}
    hubs = {
        entity
        for entity in range(entities)
        if sum(entity in own for own in shared.values()) > limits.most_traits
    }

    def strength(head: Trait, body: Trait) -> float:
        support = len(shared[head] & shared[body] - hubs)
        if support < limits.least_support or head[1] == body[1]:
            return 0
        sources = set().union(*(own for (way, _), own in holders.items() if way == head[0]))
        confidence = support / (len(shared[body] - hubs) + limits.smoothing)
        found = confidence - len(shared[head]) / len(sources)
        return found if found >= limits.least_strength else 0

    def best(head: Trait, holder: int, most: int) -> float:
        bodies = [body for body, own in shared.items() if holder in own and len(own) <= most]
        usable = head in shared and len(shared[head]) <= most
        return max((strength(head, body) for body in bodies if usable), default=0)

    return [
        np.array([best((direction, each), source, entities) for each in range(entities)]),
        np.array(
            [
                best((opposite_of(direction), source), x, limits.most_holders)
                for x in range(entities)
            ]
        ),
    ]
