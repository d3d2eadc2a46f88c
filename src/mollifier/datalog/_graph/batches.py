"""Many queries, cut into batches and shared out."""

import contextlib
import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int32

from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import progress
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.index import by_value

Result = TypeVar("Result")

_CELLS = 1 << 19  # Scores in a batch: enough to vectorise, and few enough to stay in cache.
_MOST_QUERIES = 256  # The most queries in a batch. A larger batch would be no quicker.
_LONGEST_RUN = 16  # Batches that one worker takes at once.
# Under a time limit, work is done in rounds, so that its pace is known before much is begun.
_FIRST_ROUND = 1  # Items in the first round.
_GROWTH = 8  # A round has at most this many times the items that are done.


class Batch(NamedTuple):
    """Distinct `sources` to ask in one direction, and the edges that each of them serves."""

    direction: int
    sources: Int32[np.ndarray, " queries"]
    edges: np.ndarray  # Places in the list of edges.
    rows: np.ndarray  # For each of those, its source's place in `sources`.


def batch_size(width: int) -> int:
    """How many queries to score at once, if each fills so many cells."""
    return min(_MOST_QUERIES, 1 << (_CELLS // width | 1).bit_length() - 1)


def map_batches(
    task: str,
    work: Callable[[Batch], Result],
    edges: Int32[np.ndarray, "edges _"],
    width: int,
    workers: WorkerPool,
) -> list[Result]:
    """Do `work` on batches that cover rows which begin (direction, source), in order.

    A `task` that has a name shows its progress.
    """
    if workers.size > 1:
        workers.agree(zlib.crc32(np.ascontiguousarray(edges).data))
    shown = progress(task, len(edges) // workers.size) if task else contextlib.nullcontext()
    with shown as advance:

        def work_through(run: list[Batch]) -> list[Result]:
            done = [work(batch) for batch in run]
            if advance:
                advance(sum(len(batch.edges) for batch in run))
            return done

        runs = list(_runs(_batches(edges, batch_size(width))))
        return list(itertools.chain(*workers.map(work_through, runs, _relation_of)))


def rounds(count: int, deadline: Deadline, share: float, workers: WorkerPool) -> Iterator[slice]:
    """Cut `count` items into slices, each sized by the pace so far to fit in the time left."""
    start, done = deadline.left(share), 0
    size = count if math.isinf(min(workers.gather(start))) else _FIRST_ROUND
    while size:
        yield slice(done, done + size)
        done += size
        if done >= count or deadline.is_up(share):
            return
        left = deadline.left(share)
        fitting = min(workers.gather(done * left / max(start - left, 1e-9)))
        size = math.ceil(min(_GROWTH * done, fitting / 2))


def _batches(edges: Int32[np.ndarray, "edges _"], size: int) -> Iterator[Batch]:
    for direction, places in by_value(edges[:, 0]):
        sources, rows = np.unique(edges[places, 1], return_inverse=True)
        for number, chosen in by_value(rows // size):
            own = sources[number * size : (number + 1) * size].astype(np.int32)
            yield Batch(direction, own, places[chosen], rows[chosen] % size)


def _relation_of(run: list[Batch]) -> int:
    return relation_of(run[0].direction)


def _runs(batches: Iterator[Batch]) -> Iterator[list[Batch]]:
    """A scorer prepares once for a relation, so each worker takes several of its batches."""
    for _, own in itertools.groupby(batches, lambda batch: relation_of(batch.direction)):
        while run := list(itertools.islice(own, _LONGEST_RUN)):
            yield run
