"""Where FAISS becomes quicker than exact search for each entity's neighbours, and its recall.

    python benchmarks/soft_neighbours.py [ENTITIES...]

The vectors are those that the `gntp` preset starts from, on a graph of small communities.
"""

import sys
import time

import numpy as np
from _measure import print_table

from mollifier._runtime.compute import torch_threads
from mollifier.datalog._evidence.soft import neighbours
from mollifier.datalog._evidence.soft.building import build
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._settings.soft import PRESETS

COMMUNITY, COUNT = 20, 10


def vectors_for(entities):
    rng = np.random.default_rng(0)
    subjects = rng.integers(entities, size=4 * entities)
    objects = subjects // COMMUNITY * COMMUNITY + rng.integers(COMMUNITY, size=len(subjects))
    triples = np.column_stack([subjects, rng.integers(3, size=len(subjects)), objects % entities])
    facts = Facts([*map(str, range(entities))], "abc", np.unique(triples, axis=0).astype(np.int32))
    return build(Graph(facts), (), (), PRESETS["gntp"], None, 0).entities.detach().numpy()


def row(entities):
    vectors, found, seconds = vectors_for(entities), [], []
    for search in (neighbours.exact, neighbours.approximate):
        search(vectors[:100], COUNT)
        start = time.perf_counter()
        found.append(search(vectors, COUNT))
        seconds.append(f"{time.perf_counter() - start:.2f}")
    recall = (found[0][:, :, None] == found[1][:, None]).any(2).mean()
    return f"{entities:,}", *seconds, f"{recall:.3f}"


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:]] or [2_500, 5_000, 10_000, 20_000, 40_000]
    with torch_threads(1):
        print_table(["entities", "exact (s)", "FAISS (s)", "recall"], map(row, sizes))
