"""When to stop training early: at a time limit, or at Ctrl-C."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

from mollifier._runtime.progress import log
from mollifier._runtime.workers import ALONE, WorkerPool

Stop = Callable[[], bool]  # Whether time has run out. Once true, it stays true.


def never() -> bool:
    return False


class TimeUpError(Exception):
    """Unwinds work that its `Stop` cut short. Whoever gave the `Stop` catches it."""


class Deadline:
    """A limit of `seconds` from now, or no limit. Work asks `is_up` between its short steps."""

    def __init__(self, seconds: float | None = None, workers: WorkerPool = ALONE) -> None:
        self._start, self._workers = time.perf_counter(), workers
        self._seconds = math.inf if seconds is None else seconds
        self._interrupted = False
        self.stopped = "finished"  # Or why `is_up` said so: "time" or "interrupt".

    def left(self, share: float = 1.0) -> float:
        """Seconds until this share of the time is used, by this process's clock alone."""
        spent = time.perf_counter() - self._start
        return 0.0 if self._interrupted else max(0.0, share * self._seconds - spent)

    def is_up(self, share: float = 1.0) -> bool:
        """Whether to stop work that may use this share of the time.

        Every process must ask at the same point, and all get the same answer.
        """
        mine = (self.left(share) == 0, self._interrupted)
        late, interrupted = map(any, zip(*self._workers.gather(mine), strict=True))
        if late:
            self.stopped = "interrupt" if interrupted else "time"
        return late

    @contextlib.contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C inside the block stops the clock, and a second is raised as usual."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def stop(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, before)
            log.warning("stopping with the best model so far. Press Ctrl-C again to give up.")

        before = signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)
