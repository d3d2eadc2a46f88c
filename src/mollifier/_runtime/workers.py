"""The threads and the processes that share one piece of work."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerPool:
    """This process is number `rank` of `size`, and has `threads` threads."""

    threads: int = 1
    rank: int = 0
    size: int = 1

    @property
    def count(self) -> int:
        return self.threads * self.size

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Share `items` out. Every process must call this, and each gets all results in order."""
        mine = items[self.rank :: self.size]
        with threadpool_limits(1):
            if self.threads == 1:
                done = [work(item) for item in mine]
            else:
                pool = ThreadPoolExecutor(self.threads)
                try:
                    done = list(pool.map(work, mine))
                finally:
                    pool.shutdown(cancel_futures=True)
        parts = self.gather(done)
        return [parts[place % self.size][place // self.size] for place in range(len(items))]

    def gather(self, value: Result) -> list[Result]:
        """Every process's `value`, by rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        with _talking() as distributed:
            distributed.all_gather_object(values, value)
        return values

    def average(self, tensors: Iterable["torch.Tensor"]) -> None:
        """Replace each dense tensor, such as a gradient, by its mean over the processes."""
        if self.size == 1:
            return
        with _talking() as distributed:
            for tensor in tensors:
                distributed.all_reduce(tensor)
                tensor /= self.size


ALONE = WorkerPool()


@contextlib.contextmanager
def worker_pool(threads: int | None) -> Iterator[WorkerPool]:
    """This process's threads, joined with the other processes if `torchrun` started it."""
    size = int(os.environ.get("WORLD_SIZE", "1"))
    workers = WorkerPool(threads or usable_cores())
    if size > 1:
        with _talking() as distributed:
            if not distributed.is_initialized():
                distributed.init_process_group("gloo")
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        workers = WorkerPool(
            threads or max(1, usable_cores() // neighbours), distributed.get_rank(), size
        )
    with threadpool_limits(1, user_api="blas"):  # The pool's own threads do the sharing.
        yield workers


def usable_cores() -> int:
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _talking() -> Iterator[Any]:
    import torch.distributed

    try:
        yield torch.distributed
    except RuntimeError as error:
        raise MollifierError(
            "lost contact with another training process. The last checkpoint is whole: "
            f"start again with --resume.\n{error}"
        ) from None
