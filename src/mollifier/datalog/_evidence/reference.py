"""The features of mined rules, similar entities and priors, written to be read.

Each function takes plain (subject, relation, object) numbers and gives one query's features for
every entity. Nothing is indexed or pruned, and the tests hold the fast code to these values.
Known rules have their reference in `_exact`, and soft unification in `_soft`.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.walk import DAMPING, Body
from mollifier.datalog._evidence.similar.evidence import KNEE

Triples = Sequence[Sequence[int]]


def edges_of(triples: Triples) -> list[tuple[int, int, int]]:
    """Each fact as (source, direction, target), both ways."""
    return [edge for s, r, o in triples for edge in ((s, 2 * r, o), (o, 2 * r + 1, s))]


def paths(triples: Triples, body: Body, source: int) -> dict[tuple[int, ...], float]:
    """The entities along each path that follows `body`, and the path's mass."""
    edges = edges_of(triples)
    fan = Counter((tail, direction) for tail, direction, _ in edges)
    found: dict[tuple[int, ...], float] = {(source,): 1.0}
    for step in body:
        going_on = {path: m for path, m in found.items() if len(path) <= 2 or path[-1] != source}
        origins = defaultdict[int, set[int]](set)
        for path in going_on:
            origins[path[-1]].update(path[-2:-1])
        found = {
            (*path, head): mass * (fan[tail, step] * fan[head, step ^ 1]) ** -DAMPING
            for path, mass in going_on.items()
            for tail, direction, head in edges
            if tail == path[-1] and direction == step and origins[tail] != {head}
        }
    return found


def mined_rules(triples: Triples, entities: int, rules: RuleSet, source: int) -> list[np.ndarray]:
    pool, votes = np.zeros((2, entities))
    for body, weights in zip(rules.bodies, rules.weights, strict=True):
        mass = np.zeros(entities)
        for path, own in paths(triples, body, source).items():
            mass[path[-1]] += own
        pool += weights["strength"] * mass
        votes += weights["vote"] * mass / (mass + weights["scale"])
    return [rules.gain * np.log1p(pool), votes]


def likeness(triples: Triples, entities: int) -> np.ndarray:
    """The cosine between each two entities' rarity-weighted traits."""
    holders = defaultdict(list)
    for entity, direction, neighbour in edges_of(triples):
        holders[direction, neighbour].append(entity)
    present = len({entity for entity, _, _ in edges_of(triples)})
    traits = np.zeros((entities, len(holders)))
    for trait, who in enumerate(holders.values()):
        traits[who, trait] = np.log1p(present / len(who))
    traits /= np.maximum(np.linalg.norm(traits, axis=1, keepdims=True), 1e-30)
    return traits @ traits.T


def similar_entities(
    triples: Triples, entities: int, ridge: float, direction: int, source: int
) -> list[np.ndarray]:
    alike, stored = likeness(triples, entities), np.zeros((entities, entities))
    for tail, way, head in edges_of(triples):
        stored[tail, head] += way == direction

    def regress(table: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(table.any(axis=1))
        ridged = alike[np.ix_(rows, rows)] + ridge * np.eye(len(rows))
        return alike[:, rows] @ np.linalg.solve(ridged, table[rows])

    estimates = (regress(stored)[source], regress(stored.T)[:, source])
    return [
        form for each in estimates for form in (each, np.sign(each) * np.log1p(abs(each) / KNEE))
    ]


def priors(
    triples: Triples, entities: int, fitted: np.ndarray, direction: int, source: int
) -> list[np.ndarray]:
    answered, degree, itself, joined = np.zeros((4, entities))
    itself[source] = 1
    for tail, way, head in edges_of(triples):
        answered[head] += way == direction
        degree[head] += 1
        joined[head] = joined[head] or tail == source
    features = [np.log1p(answered), answered > 0, np.log1p(degree), itself, joined]
    features.append(fitted[direction] @ np.array(features[:4]))
    return [feature - feature.sum() / np.count_nonzero(degree) for feature in features]
