"""When to stop training early: at a time limit, or at Ctrl-C."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

from mollifier._runtime.progress import log
from mollifier._runtime.workers import WorkerPool


class Deadline:
    def __init__(self, seconds: float | None, workers: WorkerPool) -> None:
        self._start, self._seconds, self._workers = (
            time.perf_counter(),
            seconds or math.inf,
            workers,
        )
        self._interrupted = False
        self.stopped = "finished"  # Or why `is_up` said so: "time" or "interrupt".

    def is_up(self, share: float) -> bool:
        """Whether to stop work that may use this share of the time. All processes agree."""
        late = time.perf_counter() - self._start > share * self._seconds
        lates, interrupts = zip(*self._workers.gather((late, self._interrupted)), strict=True)
        if any(lates) or any(interrupts):
            self.stopped = "interrupt" if any(interrupts) else "time"
            return True
        return False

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
