"""The training loop: rounds of a few steps and a check, with a fresh start after a stall."""

import copy
import hashlib
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log, progress
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._adam import Adam
from mollifier.forth._batches import Group, deal
from mollifier.forth._checkpoint import Attempt, Checkpoint, Course, Weights, load_checkpoint
from mollifier.forth._decisions import Decisions
from mollifier.forth._diagnosis import Diagnosis
from mollifier.forth._evaluate import Accuracy, measure
from mollifier.forth._examples import Example
from mollifier.forth._fit import VALIDATION_STEPS, Fit, check
from mollifier.forth._networks import Perceptron
from mollifier.forth._outcome import Outcome
from mollifier.forth._settings import Settings
from mollifier.forth._sketch import Sketch

if TYPE_CHECKING:
    from mollifier.forth._reference import Reference

_STEPS_IN_ROUND = 8
_WORK_IN_ROUND = 20_000  # Long runs are checked more often.
_PATIENCE = 160  # Steps without progress before a fresh start.
_MOST_WORK = 4_000_000  # Engine steps, about a minute, after which no fresh start is made.
_GOOD_FIT, _AGREEING_ATTEMPTS = 0.75, 3  # Attempts that agree on a good fit have found the best.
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


Reason = Literal["solved", "stalled", "epochs", "time"]


class Trainer:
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
        attempt, loss = self.course.attempt, fmean(losses)
        fit = check(self.sketch, self.examples, self.valid, 1000 + work, attempt.best_fit)
        attempt.record(len(losses), loss, fit.train.exact, fit.solved)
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

    def remember(self, fit: Fit, loss: float) -> None:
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
        train, failure, _ = measure(machine, self.examples, VALIDATION_STEPS)
        self.sketch._seen = decisions.seen
        valid = measure(machine, self.valid, VALIDATION_STEPS).accuracy if self.valid else None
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
