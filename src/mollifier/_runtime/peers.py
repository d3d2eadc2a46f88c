"""The other processes that `torchrun` started: talking to them, and noticing that one is gone."""

import atexit
import contextlib
import os
import secrets
import socket
import sys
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

# A slow process is waited for as long as it sends heartbeats. One that was killed is noticed by its
# closed connection, and one whose machine is cut off by its silence.
_PATIENCE = timedelta(days=7)
_LONGEST_SILENCE = timedelta(minutes=2)
_SECONDS_BETWEEN_BEATS = 0.25
_FIRST_PIECE = 1024  # Bytes. Most messages fit in this, and then take one exchange and not two.
_LOOPBACK = "127.0.0.1"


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
        """Every process's `value`, by rank. `messages.py` says what can be sent."""
        from mollifier._runtime import messages

        message = messages.encode(value)
        message = len(message).to_bytes(8, "little") + message
        received = self._exchange(message[:_FIRST_PIECE], _FIRST_PIECE)
        longest = max(8 + int.from_bytes(piece[:8], "little") for piece in received)
        if longest > _FIRST_PIECE:
            received = self._exchange(message, longest)
        self.exchanges += 1
        return [messages.decode(each[8:]) for each in received]

    def _exchange(self, data: bytes, size: int) -> list[memoryview]:
        """Every process's `data`, each padded to `size` bytes."""
        import torch

        own, *pieces = (
            torch.zeros(size, dtype=torch.uint8, device="cpu") for _ in range(1 + self.size)
        )
        own.numpy().data[: len(data)] = data
        self._call(self._distributed.all_gather, pieces, own, self._group)
        return [piece.numpy().data for piece in pieces]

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
        with _on_loopback_if_alone():
            if not distributed.is_initialized():
                distributed.init_process_group("gloo", **_meeting_place(distributed))
                atexit.register(_leave, distributed)
            return _peers(distributed, distributed.group.WORLD)
    except ValueError as error:
        raise MollifierError(
            f"WORLD_SIZE is set, but the other processes cannot be found: {error}. "
            "Start them all with torchrun, or unset WORLD_SIZE."
        ) from None
    except (RuntimeError, OSError) as error:
        raise MollifierError(
            "cannot reach the other processes. On several machines, set GLOO_SOCKET_IFNAME to the "
            f"network interface that joins them.\n{str(error).splitlines()[0]}"
        ) from None


def _share_one_machine() -> bool:
    all_local = os.environ.get("LOCAL_WORLD_SIZE", "") == os.environ.get("WORLD_SIZE")
    return all_local or os.environ.get("MASTER_ADDR") in ("localhost", _LOOPBACK, "::1")


@contextlib.contextmanager
def _on_loopback_if_alone() -> Iterator[None]:
    """Gloo listens at the address of the machine's name, unless it is told an interface."""
    if "GLOO_SOCKET_IFNAME" in os.environ or not _share_one_machine():
        yield
        return
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    try:
        yield
    finally:
        del os.environ["GLOO_SOCKET_IFNAME"]


def _meeting_place(distributed: Any) -> dict[str, Any]:
    """The keywords that make the first process's store listen on loopback, if that will do.

    PyTorch's own would listen on every interface. A launcher may run the store in our place.
    """
    is_launchers = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if is_launchers or not _share_one_machine() or not {"RANK", "MASTER_PORT"} <= set(os.environ):
        return {}
    rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
    listener = socket.create_server((_LOOPBACK, port)).detach() if rank == 0 else None
    patience = distributed.default_pg_timeout
    store = distributed.TCPStore(
        _LOOPBACK, port, size, rank == 0, patience, master_listen_fd=listener
    )
    return {"store": store, "rank": rank, "world_size": size}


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
