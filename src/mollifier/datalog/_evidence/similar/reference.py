"""The features of similar entities, by dense algebra. The tests hold the fast code to them."""

from collections import defaultdict

import numpy as np

from mollifier.datalog._graph.index import both_ways


def similarity(triples: np.ndarray, entities: int) -> np.ndarray:
    """The cosine between each two entities' rarity-weighted traits."""
    holders = defaultdict(list)
    for direction, entity, neighbour in both_ways(triples).tolist():
        holders[direction, neighbour].append(entity)
    present = len({entity for _, entity, _ in both_ways(triples).tolist()})
    traits = np.zeros((entities, len(holders)))
    for trait, who in enumerate(holders.values()):
        traits[who, trait] = np.log1p(present / len(who))
    traits /= np.maximum(np.linalg.norm(traits, axis=1, keepdims=True), 1e-30)
    return traits @ traits.T


def similar_entities(
    triples: np.ndarray, entities: int, ridge: float, knee: float, direction: int, source: int
) -> list[np.ndarray]:
    alike, stored = similarity(triples, entities), np.zeros((entities, entities))
    for way, tail, head in both_ways(triples).tolist():
        stored[tail, head] += way == direction

    def regress(table: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(table.any(axis=1))
        ridged = alike[np.ix_(rows, rows)] + ridge * np.eye(len(rows))
        return alike[:, rows] @ np.linalg.solve(ridged, table[rows])

    estimates = (regress(stored)[source], regress(stored.T)[:, source])
    return [
        form for each in estimates for form in (each, np.sign(each) * np.log1p(abs(each) / knee))
    ]
