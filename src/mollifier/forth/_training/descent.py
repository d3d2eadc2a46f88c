"""The training loop: rounds of a few steps and a check, with a fresh start after a stall."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
import torch

from mollifier._runtime.adam import Adam
from mollifier._runtime.checkpoint import Checkpoint
from mollifier._runtime.compute import to_arrays, to_tensors
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log, progress
from mollifier._runtime.storage import State
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import Vector
from mollifier.forth._engine.outcome import Outcome
from mollifier.forth._examples import Example
from mollifier.forth._reference.unroll import Reference
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._training.batches import Group, shuffled_batches
from mollifier.forth._training.diagnosis import Diagnosis
from mollifier.forth._training.install import BETAS
from mollifier.forth._training.settings import Settings
from mollifier.forth._training.stopping import Attempt, Fit, History, check

_STEPS_IN_ROUND = 8
_STEPS_IN_ROUND_ON_VECTORS = 64  # There a check is costly, and the loss of fewer steps is noisy.
# On vectors, each round that stalls at a good fit slows the rates, until they are nearly at rest.
_SLOWING = 0.7
_AT_REST = 0.05
_WORK_IN_ROUND = 20_000  # Long runs are checked more often.
_PATIENCE = 160  # Steps without progress before a fresh start.
_MOST_WORK = 4_000_000  # Engine steps, about a minute, after which no fresh start is made.
_SLOW_WORK = 400_000  # Engine steps, several seconds, after which search joins in even so.
_MOST_SEARCH_SHARE = 8
GOOD_FIT = 0.75  # The share of the examples that must be right.
_AGREEING_ATTEMPTS = 3  # So many that agree on a good fit have found the best.


class _Regime(NamedTuple):
    """An attempt's learning rate, initial scale and noise. Restarts cycle through several.

    Noise on the scores stops a network from hiding information in soft cells, which an exact run
    would lose. Large first weights start a long chain of slots off nearly discrete.
    """

    rate: float
    output_scale: float
    noise: float


_REGIMES = (_Regime(1, 0.1, 0), _Regime(0.5, 0.1, 1), _Regime(0.3, 1, 0), _Regime(1, 1, 0.5))


Reason = Literal["solved", "stalled", "impossible", "epochs", "time"]


class Trainer:
    def __init__(
        self,
        sketch: Sketch,
        examples: list[Example],
        valid: list[Example],
        settings: Settings,
        reference: Reference | None,
        path: PathLike | None,
        deadline: Deadline,
    ) -> None:
        self.sketch, self.examples, self.valid = sketch, examples, valid
        self.settings, self.reference, self.deadline = settings, reference, deadline
        # A budget only says where a run ends, so a run with another budget can resume it.
        unbounded = replace(settings, epochs=None, time=None)
        shape = (sketch.program.source, sketch.values, sketch._vector_size)
        run = [shape, examples, valid, unbounded, reference]
        self.checkpoint = Checkpoint(path, "forth checkpoint", run)
        self.on_vectors = Vector in map(type, (c for each in examples for c in each.input))
        self.own_weights = self.weights()
        self.history = History()
        self.best_weights: dict[str, np.ndarray] = {}
        self.last_round: State | None = None
        self.batches: list[list[Group]] = []
        self.diagnosis = Diagnosis()
        self.start_attempt()

    def rounds(self) -> Iterator[None]:
        """Train until there is a reason to stop, pausing after each round."""
        self.sketch.train()
        with progress("Training, attempt", self.settings.restarts + 1) as advance:
            advance(self.history.attempt.number + 1)
            while not (self.out_of_epochs() or self.verdict()):
                if self.history.attempt.stalled_steps >= _PATIENCE and not self.is_settling():
                    self.restart()
                    advance()
                advance(0, note=self.round())
                if self.deadline.is_up():
                    break
                self.save_checkpoint(now=False)
                yield

    def reason(self) -> Reason:
        return self.verdict() or ("epochs" if self.out_of_epochs() else "time")

    def out_of_epochs(self) -> bool:
        return self.settings.epochs is not None and self.history.epochs >= self.settings.epochs

    def verdict(self) -> Reason | None:
        """Why training is over, if it is."""
        history, attempt = self.history, self.history.attempt
        # Going on a little longer widens the margins, which helps on inputs that were never seen.
        if attempt.solved_rounds >= max(2, attempt.rounds // 4):
            return "solved"
        if self.is_settling():
            return "stalled" if attempt.pace < _AT_REST else None
        fits = [*history.fits, attempt.best_fit]
        no_more_attempts = (
            attempt.number >= self.settings.restarts
            or history.work > _MOST_WORK
            or (max(fits) >= GOOD_FIT and fits.count(max(fits)) >= _AGREEING_ATTEMPTS)
        )
        return "stalled" if attempt.stalled_steps >= _PATIENCE and no_more_attempts else None

    def is_settling(self) -> bool:
        """On vectors, few fits are perfect. A good one is refined, and never started afresh."""
        return self.on_vectors and self.history.attempt.best_fit >= GOOD_FIT

    def restart(self) -> None:
        history = self.history
        log.info("Training stalled at epoch %d; starting again from a new seed.", history.epochs)
        history.fits.append(history.attempt.best_fit)
        history.attempt = Attempt(history.attempt.number + 1)
        self.start_attempt()

    def start_attempt(self) -> None:
        """Fresh weights for our networks, and the ones that they came with for the user's."""
        number = self.history.attempt.number
        self.load(self.own_weights)
        self.seed_torch()
        regime = _REGIMES[number % len(_REGIMES)]
        for network in self.sketch._perceptrons().values():
            network.reset_parameters(regime.output_scale)
        self.set_noise(regime.noise)
        groups = self.sketch.parameter_groups(self.settings.learning_rate * regime.rate)
        parameters = {str(n): group["params"][0] for n, group in enumerate(groups)}
        rates = {str(n): group["lr"] for n, group in enumerate(groups)}
        self.optimiser = Adam(parameters, rates, BETAS, max_norm=1)

    def set_noise(self, scale: float) -> None:
        for network in self.sketch._perceptrons().values():
            network.noise = scale

    def seed_torch(self) -> None:
        """Random numbers depend on the seed and the round alone, so that a run can resume."""
        attempt = self.history.attempt
        sequence = np.random.SeedSequence([self.settings.seed, attempt.number, attempt.rounds])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def round(self) -> str:
        """Take a few steps, check the result exactly, and describe it."""
        self.seed_torch()
        work_before, losses, self.diagnosis = self.history.work, [], Diagnosis()
        whole = False
        while not (whole or self.out_of_epochs()):
            losses.append(self.step(self.next_batch()))
            work = self.history.work - work_before
            steps = _STEPS_IN_ROUND_ON_VECTORS if self.on_vectors else _STEPS_IN_ROUND
            whole = len(losses) == steps or (len(losses) > 1 and work > _WORK_IN_ROUND)
        if not self.best_weights:
            self.diagnosis.refuse_if_hopeless()
        attempt, loss = self.history.attempt, fmean(losses)
        fit = check(self.sketch, self.examples, self.valid, 1000 + work, attempt.best_fit)
        attempt.record(len(losses), loss, fit.train.exact, fit.solved)
        if attempt.stalled_steps and self.is_settling():
            attempt.pace *= _SLOWING
        self.history.search_work += work * self.search_share()
        self.remember(fit, loss)
        if whole:  # A longer run would not have checked here, so it cannot go on from here.
            self.snapshot()
        return f"epoch {self.history.epochs}, loss {loss:.3g}, {fit.train.exact:.0%} right"

    def has_done_enough_for_noise(self) -> bool:
        """Once no filling can fit, gradients get one whole attempt, and more only while cheap."""
        stalled = self.history.attempt.stalled_steps >= _PATIENCE
        return (stalled or self.history.attempt.number > 0) and self.history.work > _SLOW_WORK

    def best_fit(self) -> float:
        """The largest share of the training examples that any round has had right."""
        return max([*self.history.fits, self.history.attempt.best_fit])

    def search_share(self) -> float:
        """How much search may do for each step of this round: more as gradients keep failing."""
        attempt = self.history.attempt
        if self.best_fit() == 1:  # Search would only fit the same examples again.
            return 0
        stuck = attempt.number > 0 or attempt.stalled_steps >= _PATIENCE // 4
        for_failing = min(_MOST_SEARCH_SHARE, 2 ** max(-1, attempt.number - 2)) * stuck
        share = max(for_failing, min(2, self.history.work // _SLOW_WORK / 2))
        # Slots that observe nothing have no unseen inputs, on which gradients would guess better.
        observing = any(slot.observed for slot in self.sketch._slots.values())
        return share if observing or not share else _MOST_SEARCH_SHARE

    def next_batch(self) -> list[Group]:
        history = self.history
        if not self.batches:
            random = np.random.default_rng([self.settings.seed, history.epochs])
            self.batches = shuffled_batches(self.examples, self.settings.batch_size, random)
        batch = self.batches[history.batches_done]
        history.batches_done += 1
        if history.batches_done == len(self.batches):
            history.epochs, history.batches_done, self.batches = history.epochs + 1, 0, []
        return batch

    def step(self, batch: list[Group]) -> float:
        terms = []
        for group in batch:
            outcome = self.soft_run(group)
            self.history.work += outcome._batch.work
            self.diagnosis.note(outcome, group.examples)
            terms.append(outcome.log_likelihood([example.output for example in group.examples]))
        loss = -torch.cat(terms).mean()
        self.optimiser.step(loss, self.history.attempt.pace)
        return loss.item()

    def soft_run(self, group: Group) -> Outcome:
        try:
            if self.reference is None:
                return self.sketch._soft_run(group.inputs)
            return self.reference.run(self.sketch, group.inputs)
        except SourceError as error:
            where = f"inputs as deep as that of {group.examples[0].origin}"
            raise MollifierError(f"the sketch fails on {where}:\n{error}") from None

    def remember(self, fit: Fit, loss: float) -> None:
        accuracies = [fit.valid or fit.train, fit.train]
        score = [*(a.exact for a in accuracies), *(a.cells for a in accuracies), -loss]
        if self.on_vectors and not self.valid:  # A sample's accuracy is too rough to choose by.
            score = [fit.solved, -loss]
        if score > self.history.best:
            self.history.best, self.best_weights = score, self.weights()

    def snapshot(self) -> None:
        parts = {
            "now": State(asdict(self.history), self.weights()),
            "best": State({}, self.best_weights),
        }
        self.last_round = State.nested(parts | {"optimiser": self.optimiser.state()})

    def weights(self) -> dict[str, np.ndarray]:
        return to_arrays(self.sketch.state_dict())

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        self.sketch.load_state_dict(to_tensors(weights))

    def save_checkpoint(self, *, now: bool = True) -> None:
        if state := self.last_round:
            self.checkpoint.save(lambda: state, now=now)

    def resume(self) -> None:
        self.last_round = self.checkpoint.load()
        if self.last_round:
            parts = self.last_round.unnested()
            history, weights = parts["now"]
            self.history = History(**history)
            self.history.attempt = Attempt(**history["attempt"])
            self.best_weights = dict(parts["best"].tensors)
            self.start_attempt()
            self.load(weights)
            self.optimiser.resume(parts["optimiser"])
