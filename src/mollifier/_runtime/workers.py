"""The threads and the processes that share one piece of work."""

import atexit
import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

from mollifier._runtime.progress import log
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long a process waits for a slow peer. A dead one is noticed by its closed connection.
_PATIENCE = timedelta(days=7)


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
        with _native_pools(len(sys.modules)).limit(limits=1):
            if self.threads == 1 or len(mine) < 2:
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
        with _talking() as (distributed, group):
            distributed.all_gather_object(values, value, group)
        return values

    def average(self, tensors: Iterable["torch.Tensor"]) -> None:
        """Replace each dense tensor, such as a gradient, by its mean over the processes."""
        if self.size == 1:
            return
        with _talking() as (distributed, group):
            for tensor in tensors:
                distributed.all_reduce(tensor, group=group)
                tensor /= self.size


ALONE = WorkerPool()


@contextlib.contextmanager
def worker_pool(threads: int | None, distributed: bool | None = False) -> Iterator[WorkerPool]:
    """This process's threads and, if `distributed`, the other processes that `torchrun` started.

    With None it works alone too, but tells a user under `torchrun` that the work could be shared.
    """
    rank, size = 0, 1
    if _is_one_of_several() and distributed:
        with _talking() as (_, group):
            rank, size = group.rank(), group.size()
    elif _is_one_of_several() and distributed is None:
        log.warning(
            "this process is one of several, and works alone. Give distributed=True in all of "
            "them to share the work, or distributed=False to say that this is meant."
        )
    with _native_pools(len(sys.modules)).limit(limits=1, user_api="blas"):  # Ours do the sharing.
        yield WorkerPool(int(threads or usable_cores()), rank, size)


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


@contextlib.contextmanager
def _talking() -> Iterator[tuple[Any, Any]]:
    """Give `torch.distributed` and our process group, and report a peer's failure."""
    import torch.distributed as distributed

    try:
        if not distributed.is_initialized():
            try:
                distributed.init_process_group("gloo")
            except ValueError as error:
                raise MollifierError(
                    f"WORLD_SIZE is set, but the other processes cannot be found: {error}. "
                    "Start them all with torchrun, or unset WORLD_SIZE."
                ) from None
            atexit.register(_leave, distributed)
        yield distributed, _own_group(distributed, distributed.group.WORLD)
    except RuntimeError as error:
        raise MollifierError(
            "lost contact with another process. If this was training, the last checkpoint is "
            f"whole: start again with --resume.\n{error}"
        ) from None


@lru_cache(maxsize=1)
def _own_group(distributed: Any, world: object) -> Any:
    """Apart from the `world`, which may be the user's, with another backend and timeout."""
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)


def _leave(distributed: Any) -> None:
    _own_group.cache_clear()
    if distributed.is_initialized():
        distributed.destroy_process_group()
