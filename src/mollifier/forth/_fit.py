"""Checking a sketch exactly as it trains, at a cost that stays small beside the training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mollifier.forth._evaluate import Accuracy, measure
from mollifier.forth._examples import Example
from mollifier.forth._sketch import Sketch

VALIDATION_STEPS = 3_000_000
_SAMPLES = ((24, 0.5), (512, 1.0))  # A check goes on to more examples if this share is right.
_WASTED_STEPS = 300_000  # A check gives up once failed runs have taken this many.
_UNCHECKED = Accuracy(0, 0.0, 0.0, 0)


class Fit(NamedTuple):
    """The exact accuracy of the current weights."""

    train: Accuracy
    valid: Accuracy | None

    @property
    def solved(self) -> bool:
        return self.train.exact == 1 and (self.valid is None or self.valid.exact == 1)


def check(
    sketch: Sketch,
    examples: Sequence[Example],
    valid: Sequence[Example],
    step_limit: int,
    best_so_far: float,
) -> Fit:
    """Validation, which may be long, waits for weights that fit the examples best so far."""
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
