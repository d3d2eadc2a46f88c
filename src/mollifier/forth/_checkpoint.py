"""Everything that a training run needs in order to go on, and the file that holds it."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from mollifier import _storage
from mollifier._files import PathLike
from mollifier.errors import MollifierError

_KIND = "forth checkpoint"

Weights = dict[str, Tensor]


@dataclass
class Attempt:
    """The course of training since the last fresh start. A round is a few steps and a check."""

    number: int = 0
    rounds: int = 0
    steps: int = 0
    lowest_loss: float = 1e30
    best_fit: float = -1.0
    stalled_steps: int = 0
    solved_rounds: int = 0


@dataclass
class Course:
    """The course of a whole run. `best` is the score of the best weights; larger is better."""

    epochs: int = 0
    batches_done: int = 0  # In the current epoch.
    work: int = 0
    fitted_attempts: int = 0
    best: list[float] = field(default_factory=list)
    attempt: Attempt = field(default_factory=Attempt)


class Checkpoint(NamedTuple):
    course: Course
    weights: Weights
    best_weights: Weights
    moments: Tensor

    def save(self, path: PathLike, fingerprint: str) -> None:
        tensors = {"moments": self.moments}
        for prefix, weights in (("now/", self.weights), ("best/", self.best_weights)):
            tensors |= {prefix + key: tensor for key, tensor in weights.items()}
        details = {"fingerprint": fingerprint, "course": asdict(self.course)}
        _storage.save(path, _KIND, details, {k: t.cpu().numpy() for k, t in tensors.items()})


def load_checkpoint(path: PathLike, fingerprint: str) -> Checkpoint:
    with _storage.opened(path, _KIND) as (details, arrays):
        if details["fingerprint"] != fingerprint:
            raise MollifierError(
                f"{path} comes from another sketch, other examples or other settings. "
                "Repeat the earlier command, or leave out --resume to start afresh."
            )
        course = Course(**details["course"] | {"attempt": Attempt(**details["course"]["attempt"])})
        now, best = (
            {k.removeprefix(part): torch.tensor(a) for k, a in arrays.items() if k.startswith(part)}
            for part in ("now/", "best/")
        )
        return Checkpoint(course, now, best, torch.tensor(arrays["moments"]))
