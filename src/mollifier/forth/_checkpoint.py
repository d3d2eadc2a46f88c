"""Everything that a training run needs in order to go on, and the file that holds it."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from mollifier._runtime import storage
from mollifier._runtime.files import PathLike
from mollifier.errors import MollifierError

_KIND = "forth checkpoint"

Weights = dict[str, Tensor]


@dataclass
class Attempt:
    """The course of training since the last fresh start. A round is a few steps and a check."""

    number: int = 0
    rounds: int = 0
    steps: int = 0  # As the optimiser counts them.
    lowest_loss: float = 1e30
    best_fit: float = -1.0
    stalled_steps: int = 0
    solved_rounds: int = 0

    def record(self, steps: int, loss: float, fit: float, solved: bool) -> None:
        """Note a round: its mean loss, and the share of training examples that are now right."""
        loss_fell = loss < 0.97 * self.lowest_loss - 0.01
        progressed = loss_fell or fit > self.best_fit or solved
        self.rounds += 1
        self.lowest_loss = loss if loss_fell else self.lowest_loss
        self.best_fit = max(self.best_fit, fit)
        self.stalled_steps = 0 if progressed else self.stalled_steps + steps
        self.solved_rounds = self.solved_rounds + 1 if solved else 0


@dataclass
class Course:
    """The course of a whole run. `best` is the score of the best weights; larger is better."""

    epochs: int = 0
    batches_done: int = 0  # In the current epoch.
    work: int = 0
    fits: list[float] = field(default_factory=list)  # The best of each earlier attempt.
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
        storage.save(path, _KIND, details, {k: t.cpu().numpy() for k, t in tensors.items()})


def load_checkpoint(path: PathLike, fingerprint: str) -> Checkpoint:
    with storage.opened(path, _KIND) as (details, arrays, _):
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
