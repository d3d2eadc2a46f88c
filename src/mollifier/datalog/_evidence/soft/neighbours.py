"""Each entity's nearest entities. Facts are found through these, as symbols are far fewer."""

import importlib.util
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float32, Int, Int32

from mollifier._runtime.deadline import Stop, never
from mollifier.datalog._evidence.soft import kernels
from mollifier.datalog._evidence.soft.tables import check_size, heaps

FAISS_FROM = 10_000  # From this many entities, FAISS is twice as quick as the exact search.
_CELLS = 1 << 21  # Distances in a block, which then stays in the processor's cache.


class Neighbours(NamedTuple):
    """For each entity, itself and then the others by distance, with negated squared distances."""

    entity: Int32[np.ndarray, "entities count"]
    score: Float32[np.ndarray, "entities count"]

    def fitted(self, entities: int, count: int) -> "Neighbours":
        """With at most `count` in a row, and rows for new entities, which have only themselves."""
        entity, score = (table[:, : count or None] for table in self)
        new = np.arange(len(entity), entities, dtype=np.int32)[:, None].repeat(score.shape[1], 1)
        alone = np.full(new.shape, -np.inf, np.float32)
        alone[:, 0] = 0
        return Neighbours(np.concatenate([entity, new]), np.concatenate([score, alone]))


def find(
    vectors: Float32[np.ndarray, "entities dimension"], count: int, stop: Stop = never
) -> Neighbours:
    """The `count` nearest to each vector, or with 0 all of them.

    Once `stop` says so, the entities that are left get no neighbour but themselves.
    """
    count = min(count or len(vectors), len(vectors))
    check_size(count * len(vectors))
    use_faiss = len(vectors) >= FAISS_FROM and importlib.util.find_spec("faiss") is not None
    found = (approximate if use_faiss else exact)(vectors, count, stop)
    return measured(vectors, found)


def exact(vectors: np.ndarray, count: int, stop: Stop = never) -> Int[np.ndarray, "entities count"]:
    """By matrix products, a block at a time: the nearest y has the greatest x·y − ‖y‖²/2."""
    table = torch.from_numpy(vectors)
    right = torch.cat([table, -table.square().sum(1, keepdim=True) / 2], 1).T.contiguous()
    left = torch.nn.functional.pad(table, (0, 1), value=1)

    def nearest(rows: slice) -> np.ndarray:
        block = left[rows]
        starts = np.arange(len(block) + 1) * len(table)
        scores, places = heaps(len(block), count)
        kernels.best_in_groups(starts, (block @ right).numpy().ravel(), scores, places)
        return places - starts[:-1, None]

    return _by_blocks(nearest, len(table), count, max(32, _CELLS // len(table)), stop)


def approximate(
    vectors: np.ndarray, count: int, stop: Stop = never
) -> Int[np.ndarray, "entities count"]:
    """By FAISS's inverted lists. Where it finds too few, it gives −1."""
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    width = vectors.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(width), width, round(len(vectors) ** 0.5))
    index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 5, 1, 8
    index.train(vectors)
    index.add(vectors)
    return _by_blocks(
        lambda rows: index.search(vectors[rows], count)[1], len(vectors), count, FAISS_FROM, stop
    )


def _by_blocks(
    nearest: Callable[[slice], np.ndarray], rows: int, count: int, size: int, stop: Stop
) -> np.ndarray:
    found = np.full((rows, count), -1)
    for first in takewhile(lambda _: not stop(), range(0, rows, size)):
        found[first : first + size] = nearest(slice(first, first + size))
    return found


def measured(vectors: np.ndarray, found: Int[np.ndarray, "entities count"]) -> Neighbours:
    """Sort what was `found` by its present distance, and put each entity first in its own row."""
    own = np.arange(len(vectors))
    score = np.column_stack([-squared_between(vectors, own, column) for column in found.T])
    score[(found < 0) | (found == own[:, None])] = -np.inf
    order = np.argsort(-score, axis=1, kind="stable")[:, :-1]
    entity = np.column_stack([own, np.take_along_axis(found, order, 1).clip(0)])
    score = np.column_stack([np.zeros(len(own)), np.take_along_axis(score, order, 1)])
    return Neighbours(entity.astype(np.int32), score.astype(np.float32))


def squared_between(vectors: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    difference = vectors.take(left, axis=0)
    difference -= vectors.take(right, axis=0)
    return np.einsum("pd,pd->p", difference, difference)
