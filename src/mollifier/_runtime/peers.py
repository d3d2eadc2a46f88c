"""The other processes that `torchrun` started: talking to them, and noticing that one is gone."""

import atexit
import contextlib
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import torch

Value = TypeVar("Value")

# A slow process is waited for as long as it has a pulse. One that was killed is noticed by its
# closed connection, and one whose machine is cut off by its silence.
_PATIENCE, _LONGEST_SILENCE = timedelta(days=7), timedelta(minutes=2)
_SECONDS_BETWEEN_BEATS = 0.25


class Peers:
    """Every process must make the same calls in the same order, but for `add`."""

    def __init__(self, distributed: Any) -> None:
        # Apart from the default group, which may be the user's, with another backend and timeout.
        self._distributed = distributed
        self._group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        self._beats = distributed.new_group(backend="gloo", timeout=_LONGEST_SILENCE)
        self._store = distributed.distributed_c10d._get_default_store()
        self._pulse: Future[None] | None = None
        self._silence: Future[None] = Future()
        self.rank: int = self._group.rank()
        self.size: int = self._group.size()
        self.exchanges = 0
        self._run = self.gather(secrets.token_hex(8))[0]  # The store outlives a restarted run.

    def gather(self, value: Value) -> list[Value]:
        """Every process's `value`, by rank."""
        values: list[Any] = [None] * self.size
        self._call(self._distributed.all_gather_object, values, value, self._group)
        self.exchanges += 1
        return values

    def sum(self, tensor: "torch.Tensor") -> None:
        self._call(self._distributed.all_reduce, tensor, group=self._group)

    def add(self, counter: str, amount: int) -> int:
        """The new value of a counter that all share. Each starts from 0 after a `gather`."""
        if self._pulse and self._pulse.done():
            raise _lost()
        return self._call(self._store.add, f"{self._run}/{self.exchanges}/{counter}", amount)

    @contextlib.contextmanager
    def keeping_in_touch(self) -> Iterator[None]:
        """Inside the block, which all enter together, work ends once any process has left it."""
        leaving = threading.Event()
        self._pulse = _in_background(self._beat, leaving)
        try:
            yield
        finally:
            leaving.set()
            wait([self._pulse])
            self._pulse = None

    def _beat(self, leaving: threading.Event) -> None:
        import torch

        left = torch.zeros(1, device="cpu")
        try:
            while not left:
                left += leaving.wait(_SECONDS_BETWEEN_BEATS)
                self._distributed.all_reduce(left, group=self._beats)
        except RuntimeError:
            self._silence.set_result(None)

    def _call(self, talk: Callable[..., Value], *arguments: Any, **options: Any) -> Value:
        """In another thread, since PyTorch's calls cannot be given up."""
        if not self._silence.done():
            call: Future[Any] = _in_background(talk, *arguments, **options)
            wait([call, self._silence], return_when=FIRST_COMPLETED)
            with contextlib.suppress(RuntimeError, TimeoutError):
                return call.result(_SECONDS_BETWEEN_BEATS)
        raise _lost()

    @property
    def is_silent(self) -> bool:
        return self._silence.done()


def join() -> Peers:
    """Find the other processes, unless that is done."""
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # It warns with pages of C++ frames.
    import torch.distributed as distributed

    try:
        if not distributed.is_initialized():
            distributed.init_process_group("gloo")
            atexit.register(_leave, distributed)
        return _peers(distributed, distributed.group.WORLD)
    except ValueError as error:
        raise MollifierError(
            f"WORLD_SIZE is set, but the other processes cannot be found: {error}. "
            "Start them all with torchrun, or unset WORLD_SIZE."
        ) from None
    except RuntimeError as error:
        raise MollifierError(
            "cannot reach the other processes. On several machines, set GLOO_SOCKET_IFNAME to the "
            f"network interface that joins them.\n{str(error).splitlines()[0]}"
        ) from None


@lru_cache(maxsize=1)
def _peers(distributed: Any, world: object) -> Peers:
    return Peers(distributed)


def _leave(distributed: Any) -> None:
    if not distributed.is_initialized():
        return
    if not (_peers.cache_info().currsize and join().is_silent):  # Or this would wait for ever.
        _peers.cache_clear()
        distributed.destroy_process_group()


def _lost() -> MollifierError:
    return MollifierError(
        "lost contact with another process, whose own output may say why. If this was training, "
        "the last checkpoint is whole: start again with --resume."
    )


def _in_background(work: Callable[..., Value], *arguments: Any, **options: Any) -> Future[Value]:
    """Unlike an executor's thread, this one does not keep the process from ending."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
