"""Many queries, cut into batches and shared out."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int32

from mollifier._runtime.progress import progress
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.index import group

Result = TypeVar("Result")

_CELLS = 1 << 19  # Scores in a batch: enough to vectorise, and few enough to stay in cache.
_LONGEST_RUN = 16
_BATCHES_BETWEEN_CHECKS = 64  # For each worker.


class Batch(NamedTuple):
    """Distinct `sources` to ask in one direction, and the edges that each of them serves."""

    direction: int
    sources: Int32[np.ndarray, " queries"]
    edges: np.ndarray  # Places in the list of edges.
    rows: np.ndarray  # For each of those, its source's place in `sources`.


def batch_size(entities: int) -> int:
    return min(256, 1 << (_CELLS // entities | 1).bit_length() - 1)


def map_batches(
    task: str,
    work: Callable[[Batch], Result],
    edges: Int32[np.ndarray, "edges 3"],
    entities: int,
    workers: WorkerPool,
    stop: Callable[[], bool] | None = None,
) -> list[Result]:
    """Do `work` on batches that cover rows of (direction, source, target), in order.

    Once `stop` says so, the batches that are left are skipped.
    """
    runs, results = list(_runs(_batches(edges, entities))), list[Result]()
    with progress(task, len(edges) // workers.size) as advance:

        def work_through(run: list[Batch]) -> list[Result]:
            done = [work(batch) for batch in run]
            advance(sum(len(batch.edges) for batch in run))
            return done

        for some in [runs] if stop is None else _between_checks(runs, workers.count):
            if results and stop and stop():
                break
            results += itertools.chain(*workers.map(work_through, some))
    return results


def _batches(edges: Int32[np.ndarray, "edges 3"], entities: int) -> Iterator[Batch]:
    size = batch_size(entities)
    for direction, places in enumerate(group(edges[:, 0], 0)):
        sources, rows = np.unique(edges[places, 1], return_inverse=True)
        for number, chosen in enumerate(group(rows // size, 0) if len(places) else []):
            own = sources[number * size : (number + 1) * size]
            yield Batch(direction, own, places[chosen], rows[chosen] % size)


def _runs(batches: Iterator[Batch]) -> Iterator[list[Batch]]:
    """A scorer prepares once for a relation, so each worker takes several of its batches."""
    for _, own in itertools.groupby(batches, lambda batch: batch.direction // 2):
        while run := list(itertools.islice(own, _LONGEST_RUN)):
            yield run


def _between_checks(runs: Sequence[list[Batch]], workers: int) -> list[Sequence[list[Batch]]]:
    turns = np.cumsum([0, *map(len, runs)])[:-1] // (_BATCHES_BETWEEN_CHECKS * workers)
    return [[runs[place] for place in places] for places in group(turns, 0)]
