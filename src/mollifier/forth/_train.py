"""Training (§3.4): soft runs give the gradients, and exact runs say when to stop."""

import copy
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch

from mollifier._compute import find_device, torch_threads
from mollifier._files import PathLike, check_writable
from mollifier._progress import log, progress
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._adam import Adam
from mollifier.forth._batches import Group, deal
from mollifier.forth._checkpoint import Attempt, Checkpoint, Course, Weights, load_checkpoint
from mollifier.forth._decisions import Decisions
from mollifier.forth._diagnosis import Diagnosis
from mollifier.forth._evaluate import Accuracy, measure
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._networks import Perceptron
from mollifier.forth._outcome import Outcome
from mollifier.forth._settings import DEFAULT_SETTINGS, Settings
from mollifier.forth._sketch import Sketch
from mollifier.forth._survey import values_needed

if TYPE_CHECKING:
    from mollifier.forth._reference import Reference

_STEPS_IN_ROUND = 8
_WORK_IN_ROUND = 20_000  # Long runs are checked more often.
_PATIENCE = 160  # Steps without progress before a fresh start.
_SAMPLES = ((24, 0.5), (512, 1.0))  # A check goes on to more examples if this share is right.
_MOST_WORK = 4_000_000  # Engine steps, about a minute, after which no fresh start is made.
_GOOD_FIT, _AGREEING_ATTEMPTS = 0.75, 3  # Attempts that agree on a good fit have found the best.
_VALIDATION_STEPS = 3_000_000
_WASTED_STEPS = 300_000  # A check gives up once failed runs have taken this many.
_SECONDS_BETWEEN_CHECKPOINTS = 5.0


class _Style(NamedTuple):
    """How an attempt starts and moves. They differ, so that one trap does not catch them all.

    Noise on the scores stops a network from hiding information in soft cells, which an exact run
    would lose. Large first weights start a long chain of slots off nearly discrete.
    """

    rate: float
    output_scale: float
    noise: float


_STYLES = (_Style(1, 0.1, 0), _Style(0.5, 0.1, 1), _Style(0.3, 1, 0), _Style(1, 1, 0.5))

_UNCHECKED = Accuracy(0, 0.0, 0.0, 0)

Reason = Literal["solved", "stalled", "epochs", "time"]


@dataclass(frozen=True)
class Training:
    """How training went. `stopped` is "solved", "stalled", or the setting that ended it."""

    epochs: int
    seconds: float
    restarts: int
    stopped: Reason
    train: Accuracy
    valid: Accuracy | None

    def __str__(self) -> str:
        again = f", {self.restarts} restarts" if self.restarts else ""
        lines = [
            f"Trained for {self.epochs} epochs in {self.seconds:.1f} s ({self.stopped}{again}).",
            f"Training examples: {self.train}.",
        ]
        return "\n".join(lines + [f"Validation examples: {self.valid}."] * bool(self.valid))


def train(
    sketch: Sketch,
    examples: Examples,
    *,
    valid: Examples | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    reference: "Reference | None" = None,
    threads: int | None = None,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
) -> Training:
    """Train the slots from fresh weights, and leave the best ones in `sketch`.

    Best means most right on `valid`, if given, and then on `examples`. With `reference`, the
    thesis's dense machine runs in place of the fast engine. On Ctrl-C the sketch gets the best
    weights so far and `checkpoint` is written; `resume` then goes on to the same result.
    """
    started = time.perf_counter()
    examples, held_out = as_examples(examples), [] if valid is None else as_examples(valid)
    if checkpoint is not None:
        check_writable(checkpoint)
    elif resume:
        raise MollifierError("resume needs the path of a checkpoint.")
    if device is not None:
        sketch.to(find_device(device))
    gpus = [sketch._like.device] if sketch._like.is_cuda else []
    with torch_threads(threads or 1), torch.random.fork_rng(gpus), torch.enable_grad():
        _fit_width(sketch, examples, held_out)
        trainer = _Trainer(sketch, examples, held_out, settings, reference, checkpoint)
        if resume:
            trainer.resume()
        try:
            stopped = trainer.run(started)
        except KeyboardInterrupt:
            trainer.save_checkpoint()
            if trainer.best_weights:
                trainer.keep_best()
            raise
        finally:
            trainer.set_noise(0)
        accuracies = trainer.keep_best()
    if stopped != "solved":
        trainer.diagnosis.warn()
    if checkpoint is not None and stopped in ("solved", "stalled"):
        Path(checkpoint).unlink(missing_ok=True)
    course = trainer.course
    epochs, seconds = course.epochs + (course.batches_done > 0), time.perf_counter() - started
    return Training(epochs, seconds, course.attempt.number, stopped, *accuracies)


def _fit_width(sketch: Sketch, examples: list[Example], valid: list[Example]) -> None:
    if not sketch.parameter_groups():
        raise MollifierError(
            f"{sketch.program.name} has nothing to learn. "
            "Add a slot, such as { observe D0 D-1 -> choose NOP SWAP }."
        )
    values = values_needed(sketch.program, examples, valid)
    if sketch._width is None:
        sketch._build(values)
    elif isinstance(sketch._width, int):
        lowest = min([0, *(cell for example in examples for cell in example.input)])
        sketch._build(range(lowest, lowest + sketch._width))


class _Fit(NamedTuple):
    """The exact accuracy of the current weights."""

    train: Accuracy
    valid: Accuracy | None

    @property
    def solved(self) -> bool:
        return self.train.exact == 1 and (self.valid is None or self.valid.exact == 1)


class _Trainer:
    def __init__(
        self,
        sketch: Sketch,
        examples: list[Example],
        valid: list[Example],
        settings: Settings,
        reference: "Reference | None",
        path: PathLike | None,
    ) -> None:
        self.sketch, self.examples, self.valid = sketch, examples, valid
        self.settings, self.reference, self.path = settings, reference, path
        self.own_weights = self.weights()
        self.course = Course()
        self.best_weights: Weights = {}
        self.last_round: Checkpoint | None = None
        self.batches: list[list[Group]] = []
        self.diagnosis = Diagnosis()
        self.start_attempt()

    def run(self, started: float) -> Reason:
        saved, settings = time.perf_counter(), self.settings
        self.sketch.train()
        with progress("Training, attempt", settings.restarts + 1) as advance:
            advance(self.course.attempt.number + 1)
            while not self.out_of_epochs():
                if reason := self.verdict():
                    return reason
                if self.course.attempt.stalled_steps >= _PATIENCE:
                    self.restart()
                    advance()
                advance(0, note=self.round())
                now = time.perf_counter()
                if settings.time is not None and now - started > settings.time:
                    break
                if now - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    self.save_checkpoint()
                    saved = now
        self.save_checkpoint()
        return self.verdict() or ("epochs" if self.out_of_epochs() else "time")

    def out_of_epochs(self) -> bool:
        return self.settings.epochs is not None and self.course.epochs >= self.settings.epochs

    def verdict(self) -> Reason | None:
        """Why training is over, if it is."""
        course, attempt = self.course, self.course.attempt
        # Going on a little longer widens the margins, which helps on inputs that were never seen.
        if attempt.solved_rounds >= max(2, attempt.rounds // 4):
            return "solved"
        fits = [*course.fits, attempt.best_fit]
        no_more_attempts = (
            attempt.number >= self.settings.restarts
            or course.work > _MOST_WORK
            or (max(fits) >= _GOOD_FIT and fits.count(max(fits)) >= _AGREEING_ATTEMPTS)
        )
        return "stalled" if attempt.stalled_steps >= _PATIENCE and no_more_attempts else None

    def restart(self) -> None:
        course = self.course
        log.info("Training stalled at epoch %d; starting again from a new seed.", course.epochs)
        course.fits.append(course.attempt.best_fit)
        course.attempt = Attempt(course.attempt.number + 1)
        self.start_attempt()

    def start_attempt(self) -> None:
        """Fresh weights for our networks, and the ones that they came with for the user's."""
        number = self.course.attempt.number
        self.sketch.load_state_dict(self.own_weights)
        self.seed_torch()
        style = _STYLES[number % len(_STYLES)]
        for network in self.perceptrons():
            network.reset_parameters(style.output_scale)
        self.set_noise(style.noise)
        rate = self.settings.learning_rate * style.rate
        self.optimiser = Adam(self.sketch.parameter_groups(rate))

    def perceptrons(self) -> list[Perceptron]:
        return [net for net in self.sketch.networks.values() if isinstance(net, Perceptron)]

    def set_noise(self, scale: float) -> None:
        for network in self.perceptrons():
            network.noise = scale

    def seed_torch(self) -> None:
        """Make chance depend on the seed and the round alone, so that a run can be resumed."""
        attempt = self.course.attempt
        sequence = np.random.SeedSequence([self.settings.seed, attempt.number, attempt.rounds])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def round(self) -> str:
        """Take a few steps, check the result exactly, and describe it."""
        self.seed_torch()
        work_before, losses, self.diagnosis = self.course.work, [], Diagnosis()
        whole = False
        while not (whole or self.out_of_epochs()):
            losses.append(self.step(self.next_batch()))
            work = self.course.work - work_before
            whole = len(losses) == _STEPS_IN_ROUND or (len(losses) > 1 and work > _WORK_IN_ROUND)
        if not self.best_weights:
            self.diagnosis.refuse_if_hopeless()
        loss, fit = fmean(losses), self.check(step_limit=1000 + work)
        self.course.attempt.record(len(losses), loss, fit.train.exact, fit.solved)
        self.remember(fit, loss)
        if whole:  # A longer run would not have checked here, so it cannot go on from here.
            self.snapshot()
        return f"epoch {self.course.epochs}, loss {loss:.3g}, {fit.train.exact:.0%} right"

    def next_batch(self) -> list[Group]:
        course = self.course
        if not self.batches:
            random = np.random.default_rng([self.settings.seed, course.epochs])
            self.batches = deal(self.examples, self.settings.batch_size, random)
        batch = self.batches[course.batches_done]
        course.batches_done += 1
        if course.batches_done == len(self.batches):
            course.epochs, course.batches_done, self.batches = course.epochs + 1, 0, []
        return batch

    def step(self, batch: list[Group]) -> float:
        terms = []
        for group in batch:
            outcome = self.soft_run(group)
            self.course.work += outcome._batch.work
            self.diagnosis.note(outcome, group.examples)
            terms.append(outcome.log_likelihood([example.output for example in group.examples]))
        loss = -torch.cat(terms).mean()
        self.optimiser.step(loss)
        return loss.item()

    def soft_run(self, group: Group) -> Outcome:
        try:
            if self.reference is None:
                outcome: Outcome = self.sketch(group.inputs)
                return outcome
            return self.reference.run(self.sketch, group.inputs)
        except SourceError as error:
            where = f"inputs as deep as that of {group.examples[0].origin}"
            raise MollifierError(f"the sketch fails on {where}:\n{error}") from None

    def check(self, step_limit: int) -> _Fit:
        """Validation, which may be long, waits for weights that fit the examples best so far."""
        train = self.sampled_accuracy(self.examples, step_limit)
        if not self.valid or train.exact < self.course.attempt.best_fit:
            return _Fit(train, _UNCHECKED if self.valid else None)
        return _Fit(train, self.sampled_accuracy(self.valid, _VALIDATION_STEPS))

    def sampled_accuracy(self, examples: Sequence[Example], step_limit: int) -> Accuracy:
        limits = replace(self.sketch.program.limits, max_steps=step_limit)
        machine = self.sketch._machine(limits)
        for size, worth_more in _SAMPLES:
            accuracy = measure(
                machine, examples[:: -(-len(examples) // size)], _WASTED_STEPS
            ).accuracy
            if accuracy.exact < worth_more or size >= len(examples):
                return accuracy
        return measure(machine, examples, _WASTED_STEPS).accuracy

    def remember(self, fit: _Fit, loss: float) -> None:
        accuracies = [fit.valid or fit.train, fit.train]
        score = [*(a.exact for a in accuracies), *(a.cells for a in accuracies), -loss]
        if score > self.course.best:
            self.course.best, self.best_weights = score, self.weights()

    def snapshot(self) -> None:
        self.course.attempt.steps = self.optimiser.steps
        course, moments = copy.deepcopy(self.course), self.optimiser.moments.clone()
        self.last_round = Checkpoint(course, self.weights(), self.best_weights, moments)

    def weights(self) -> Weights:
        return {key: tensor.clone() for key, tensor in self.sketch.state_dict().items()}

    def keep_best(self) -> tuple[Accuracy, Accuracy | None]:
        """Give the sketch the best weights, and note which inputs its slots saw in training."""
        self.sketch.load_state_dict(self.best_weights)
        decisions = Decisions(self.sketch)
        machine = decisions.machine()
        train, failure, _ = measure(machine, self.examples, _VALIDATION_STEPS)
        self.sketch._seen = decisions.seen
        valid = measure(machine, self.valid, _VALIDATION_STEPS).accuracy if self.valid else None
        if train.exact < 1:
            log.warning("the best model fits only some of its training examples: %s.", train)
        if failure:
            log.warning("it fails %s", failure)
        return train, valid

    def save_checkpoint(self) -> None:
        if self.path is not None and self.last_round is not None:
            self.last_round.save(self.path, self.fingerprint())

    def resume(self) -> None:
        if self.path is None or not Path(self.path).exists():
            log.warning("there is no checkpoint at %s, so training starts afresh.", self.path)
            return
        saved = self.last_round = load_checkpoint(self.path, self.fingerprint())
        self.course, self.best_weights = copy.deepcopy(saved.course), saved.best_weights
        self.start_attempt()
        self.sketch.load_state_dict(saved.weights)
        self.optimiser.moments.copy_(saved.moments)
        self.optimiser.steps = self.course.attempt.steps
        log.info("Resuming at epoch %d.", self.course.epochs)

    def fingerprint(self) -> str:
        """Tells runs apart by all that decides their course; a budget only says where they end."""
        settings = replace(self.settings, epochs=None, time=None)
        sketch = (self.sketch.program.source, self.sketch.values, self.sketch._vector_size)
        run = (sketch, self.examples, self.valid, settings, self.reference)
        return hashlib.sha256(repr(run).encode()).hexdigest()
