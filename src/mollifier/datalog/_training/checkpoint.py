"""Checkpoints: every learner's state, tied to the task that it belongs to."""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path

from mollifier._runtime import storage
from mollifier._runtime.files import PathLike, check_writable
from mollifier._runtime.progress import log
from mollifier.datalog._evidence.protocol import Learner, State, Task
from mollifier.errors import MollifierError

_KIND = "datalog checkpoint"
_WORK_PER_SAVE = 20  # Train at least this many times as long as the last save took.


class Checkpoint:
    """Without a path, it keeps nothing. Of several processes, the first writes and all read."""

    def __init__(self, path: PathLike | None, task: Task) -> None:
        self._path = None if path is None else Path(path)
        self._writes = self._path if task.workers.rank == 0 else None
        self._task, self._due = _fingerprint(task), 0.0
        if self._writes:
            check_writable(self._writes)

    def states(self) -> dict[str, State]:
        """What each learner had reached."""
        if self._path is None:
            raise MollifierError("resume needs the path of a checkpoint.")
        if not self._path.exists():
            log.warning(f"there is no checkpoint at {self._path}, so training starts afresh.")
            return {}
        with storage.opened(self._path, _KIND) as (details, tensors):
            if details["task"] != self._task:
                raise MollifierError(
                    f"{self._path} comes from other facts, settings or seed. Give the same ones "
                    "as before, or leave out --resume."
                )
            log.info(f"Resuming from {self._path}.")
            return State(details["learners"], tensors).unnested()

    def save(self, learners: Mapping[str, Learner], *, now: bool = False) -> None:
        start = time.perf_counter()
        if self._writes and (now or start >= self._due):
            details, tensors = State.nested({name: each.state() for name, each in learners.items()})
            storage.save(self._writes, _KIND, {"task": self._task, "learners": details}, tensors)
            self._due = start + _WORK_PER_SAVE * (time.perf_counter() - start)


def _fingerprint(task: Task) -> str:
    graph = task.graph
    given = (graph.entities, graph.relations, task.settings, task.rules, task.templates, task.seed)
    digest = hashlib.sha256(repr(given).encode())
    for triples in (graph.triples, task.valid):
        digest.update(triples.tobytes())
    return digest.hexdigest()
