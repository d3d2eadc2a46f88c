"""The threads and the processes that share one piece of work."""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeVar

from threadpoolctl import ThreadpoolController

from mollifier._runtime.peers import Peers, join
from mollifier._runtime.progress import log
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_FROM_THE_BACK = 1 << 32  # One counter holds how many were taken from each end of a queue.


@dataclass(frozen=True)
class WorkerPool:
    """This process's `threads`, and its `peers`, which have `other_threads` between them."""

    threads: int = 1
    peers: Peers | None = None
    other_threads: int = 0

    @property
    def rank(self) -> int:
        return self.peers.rank if self.peers else 0

    @property
    def size(self) -> int:
        """How many processes there are."""
        return self.peers.size if self.peers else 1

    @property
    def count(self) -> int:
        """How many threads they have in all."""
        return self.threads + self.other_threads

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        key: Callable[[Item], int] | None = None,
    ) -> list[Result]:
        """Share `items` out. Every process must call this, and each gets all results in order.

        Items with one `key` go to one process, call after call, so that its caches serve them.
        A process that runs out of its own takes over the last of another's.
        """
        if self.peers is None:
            return self._in_threads(work, items)
        queues: list[list[int]] = [[] for _ in range(self.size)]
        for place, item in enumerate(items):
            queues[(key(item) if key else place) % self.size].append(place)
        claims, claiming, done = _claims(self.peers, queues), threading.Lock(), {}

        def work_on_next(_: Item) -> None:
            with claiming:
                place = next(claims, None)
            if place is not None:
                done[place] = work(items[place])

        self._in_threads(work_on_next, items)
        counts, parts = zip(*self.gather((len(items), done)), strict=True)
        _check_equal(counts)
        done = {place: result for part in parts for place, result in part.items()}
        return [done[place] for place in range(len(items))]

    def gather(self, value: Result) -> list[Result]:
        """Every process's `value`, by rank."""
        return self.peers.gather(value) if self.peers else [value]

    def agree(self, value: object) -> None:
        """Refuse to go on unless every process has the same `value`."""
        _check_equal(self.gather(value))

    def average(self, tensors: Iterable["torch.Tensor"]) -> None:
        """Replace each dense tensor, such as a gradient, by its mean over the processes."""
        if self.peers:
            for tensor in tensors:
                self.peers.sum(tensor)
                tensor /= self.size

    def _in_threads(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with _native_pools(len(sys.modules)).limit(limits=1):
            if self.threads == 1 or len(items) < 2:
                return [work(item) for item in items]
            pool = ThreadPoolExecutor(self.threads)
            try:
                return list(pool.map(work, items))
            finally:
                pool.shutdown(cancel_futures=True)


def _claims(peers: Peers, queues: Sequence[Sequence[int]]) -> Iterator[int]:
    """What this process gets: its own queue from the front, then the others' from the back."""
    for turn in range(peers.size):
        queue, taken = queues[owner := (peers.rank + turn) % peers.size], 0
        while taken < len(queue):
            counts = peers.add(str(owner), _FROM_THE_BACK if turn else 1)
            back, front = divmod(counts, _FROM_THE_BACK)
            if (taken := back + front) <= len(queue):
                yield queue[-back if turn else front - 1]


def _check_equal(values: Sequence[object]) -> None:
    if others := [rank for rank, value in enumerate(values) if value != values[0]]:
        raise MollifierError(
            f"processes 0 and {others[0]} have different inputs or settings. Give every machine "
            "the same files and the same command."
        )


ALONE = WorkerPool()


@contextlib.contextmanager
def worker_pool(threads: int | None, distributed: bool | None = False) -> Iterator[WorkerPool]:
    """This process's threads and, if `distributed`, the other processes that `torchrun` started.

    With None it works alone too, but tells a user under `torchrun` that the work could be shared.
    """
    workers = WorkerPool(int(threads or usable_cores()))
    with contextlib.ExitStack() as stack:
        if _is_one_of_several() and distributed:
            peers = join()
            others = sum(peers.gather(workers.threads)) - workers.threads
            workers = WorkerPool(workers.threads, peers, others)
            stack.enter_context(peers.keeping_in_touch())
        elif _is_one_of_several() and distributed is None:
            log.warning(
                "this process is one of several, and works alone. Give distributed=True in all of "
                "them to share the work, or distributed=False to say that this is meant."
            )
        with _native_pools(len(sys.modules)).limit(limits=1, user_api="blas"):  # Ours share it.
            yield workers


@cache
def usable_cores() -> int:
    """This process's share of the cores that its affinity and its container's quota allow."""
    if chosen := os.environ.get("NUMBA_NUM_THREADS"):
        return int(chosen)
    with warnings.catch_warnings(action="ignore"):  # About its own pools, which we do not use.
        from joblib import cpu_count

    return max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def is_first_process() -> bool:
    """Whether this is the only process, or the first of those that `torchrun` started."""
    return not _is_one_of_several() or os.environ.get("RANK", "0") == "0"


def _is_one_of_several() -> bool:
    return int(os.environ.get("WORLD_SIZE") or 1) > 1


@lru_cache(maxsize=1)
def _native_pools(modules: int) -> ThreadpoolController:
    """The thread pools of BLAS and OpenMP. Finding them is slow, and only an import adds one."""
    return ThreadpoolController()
