"""Checkpoints: the state of a training run, in a file that only the same run can resume."""

import hashlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from mollifier._runtime import outputs, storage
from mollifier._runtime.files import PathLike, check_writable
from mollifier._runtime.progress import log
from mollifier._runtime.storage import State
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.errors import MollifierError

_WORK_PER_SAVE = 20  # Train this many times as long as the last save took, so saving costs 5%.


class Checkpoint:
    """The checkpoint file of one run. Without a path, it keeps nothing.

    `kind` is as for `storage.save`. `run` lists all that decides the run's course, as arrays or
    as values with a stable `repr`. Of several processes, only the first uses the file.
    """

    def __init__(
        self, path: PathLike | None, kind: str, run: Iterable[object], workers: WorkerPool = ALONE
    ) -> None:
        self._path, self._kind, self._workers, self._due = path, kind, workers, 0.0
        self._writes = workers.rank == 0
        self._fingerprint = "" if path is None and workers.size == 1 else _fingerprint(run)
        workers.agree(self._fingerprint)
        if path is not None and self._writes:
            check_writable(path)
            if not outputs.is_spare(Path(path), outputs.saved(kind)):
                raise MollifierError(
                    f"{path} is where the checkpoint goes, and holds something else. Move it."
                )

    def load(self) -> State | None:
        """The state that was last saved, or None, with a warning, if there is no file yet."""
        return self._workers.gather(self._read() if self._writes else None)[0]

    def _read(self) -> State | None:
        if self._path is None:
            raise MollifierError("resume needs the path of a checkpoint.")
        if not Path(self._path).exists():
            log.warning("there is no checkpoint at %s, so training starts afresh.", self._path)
            return None
        with storage.opened(self._path, self._kind) as saved:
            if saved.details.get("run") != self._fingerprint:
                raise MollifierError(
                    f"{self._path} comes from a run with other inputs, settings or seed. "
                    "Repeat the earlier command, or leave out --resume to start afresh."
                )
            log.info("Resuming from %s.", self._path)
            return State(saved.details["state"], saved.tensors)

    def save(self, state: Callable[[], State], *, now: bool = False) -> None:
        """Save `state()` if a save is due, or `now`. It is cheap enough to call at every step."""
        start = time.perf_counter()
        if self._path is not None and self._writes and (now or start >= self._due):
            details, tensors = state()
            details = {"run": self._fingerprint, "state": details}
            storage.save(self._path, self._kind, details, tensors)
            self._due = start + _WORK_PER_SAVE * (time.perf_counter() - start)


def _fingerprint(run: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in run:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
    return digest.hexdigest()
