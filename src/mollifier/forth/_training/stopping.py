"""When to stop or restart: exact checks that cost little beside training, and their record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mollifier.forth._evaluate import Accuracy, measure
from mollifier.forth._examples import Example
from mollifier.forth._sketch.module import Sketch

VALIDATION_STEPS = 3_000_000
_SAMPLES = ((24, 0.5), (512, 1.0))  # A check goes on to more examples if this share is right.
_WASTED_STEPS = 300_000  # A check gives up once failed runs have taken this many.
_UNCHECKED = Accuracy(0, 0.0, 0.0, 0)


@dataclass
class Attempt:
    """Training since the last restart. A round is a few gradient steps and an exact check."""

    number: int = 0
    rounds: int = 0
    lowest_loss: float = 1e30
    best_fit: float = -1.0
    stalled_steps: int = 0
    solved_rounds: int = 0
    pace: float = 1.0  # Times the learning rates.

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
class History:
    """A whole training run so far. `best` is the score of the best weights; larger is better."""

    epochs: int = 0
    batches_done: int = 0  # In the current epoch.
    work: int = 0  # In steps of the fast engine.
    search_work: float = 0.0  # What stalled rounds have earned the search, in the same steps.
    fits: list[float] = field(default_factory=list)  # The best of each earlier attempt.
    best: list[float] = field(default_factory=list)
    attempt: Attempt = field(default_factory=Attempt)


class Fit(NamedTuple):
    """The exact accuracy of the current weights."""

    train: Accuracy
    valid: Accuracy | None
    failure: str | None = None  # The first error on a training example.

    @property
    def solved(self) -> bool:
        return self.train.exact == 1 and (self.valid is None or self.valid.exact == 1)


def full_check(sketch: Sketch, examples: Sequence[Example], valid: Sequence[Example]) -> Fit:
    """Measure every example, and note in the sketch which inputs its slots meet in training."""
    (train, failure, _), sketch._seen = sketch._measure(examples, VALIDATION_STEPS)
    held_out = measure(sketch._machine(), valid, VALIDATION_STEPS).accuracy if valid else None
    return Fit(train, held_out, failure)


def check(
    sketch: Sketch,
    examples: Sequence[Example],
    valid: Sequence[Example],
    step_limit: int,
    best_so_far: float,
) -> Fit:
    """Measure the weights. Validation may be slow, so it is skipped below `best_so_far`."""
    train = _sampled_accuracy(sketch, examples, step_limit)
    if not valid or train.exact < best_so_far:
        return Fit(train, _UNCHECKED if valid else None)
    return Fit(train, _sampled_accuracy(sketch, valid, VALIDATION_STEPS))


def _sampled_accuracy(sketch: Sketch, examples: Sequence[Example], step_limit: int) -> Accuracy:
    machine = sketch._machine(replace(sketch.program.limits, max_steps=step_limit))
    for size, worth_more in _SAMPLES:
        sample = examples[:: -(-len(examples) // size)]
        accuracy = measure(machine, sample, _WASTED_STEPS).accuracy
        if accuracy.exact < worth_more or size >= len(examples):
            return accuracy
    return measure(machine, examples, _WASTED_STEPS).accuracy
