"""Fitting real constants, by their gradients through a run's arithmetic and its branches."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from mollifier.forth._python.interpreter.data import is_number, paired
from mollifier.forth._python.interpreter.reals import Branch, Real, Tape
from mollifier.forth._training.interpreted.trial import Candidate, Trials
from mollifier.forth._training.thresholds import lowest, roundest

_MOST_STEPS = 60  # Of descent.
_BRIEF_STEPS = 3  # Of descent, to try out a move of one constant.
_MOST_ROUNDS = 8  # Over all the constants.
_DAMPINGS = (0, 1e-6, 1e-4, 1e-2, 1, 1e2, 1e4)  # Tried in turn, until a step lowers the loss.
_EXACT = 1e-22  # A loss for each example that is only the rounding of floats.
# A step, or a round over the constants, must bring the loss below this share of what it was.
_PROGRESS = 0.999
_ROUND_PROGRESS = 0.99
_CLOSE = 0.005  # A round number may stand for a constant that is within this share of it.
_MOST_ROUNDINGS = 243  # Combinations of round numbers that are tried.
_MOST_FLIPS = 12  # Branches of one example that are tried the other way.
_TEMPERATURES = 0.3 ** np.arange(10)  # Times the usual size of a margin.
_GRADIENT_WORK = 40.0  # What a run costs more, in nominal microseconds, if it carries gradients.


class _Slopes(NamedTuple):
    """What runs with gradients show: the errors in numbers with theirs, and each run's branches."""

    errors: np.ndarray
    jacobian: np.ndarray
    branches: list[list[Branch]]

    def crossings(self, constants: Sequence[float], index: int) -> np.ndarray:
        """The values of one constant at which some branch would go the other way, in order."""
        found = [
            constants[index] - margin / gradient[index]
            for run in self.branches
            for margin, gradient in run
            if gradient[index]
        ]
        values = np.array([float(f"{value:.13g}") for value in found])
        return np.unique(values[np.isfinite(values)])


def _roundings(value: float) -> list[float]:
    """The shortest few numbers that lie close to `value`."""
    options = dict.fromkeys(float(f"{value:.{digits}g}") for digits in range(1, 13))
    return [option for option in options if math.isclose(option, value, rel_tol=_CLOSE)][:3]


class Fitting:
    """Fits the constants of candidates to some of the examples."""

    def __init__(self, trials: Trials, examples: Sequence[int]) -> None:
        self.trials, self.examples = trials, examples

    def loss(self, candidate: Candidate, most: float = math.inf) -> float:
        return self.trials.score(candidate, self.examples, most).loss

    def fitted(self, candidate: Candidate) -> Candidate:
        candidate, loss = self.descended(candidate, _MOST_STEPS)
        for _ in range(_MOST_ROUNDS):
            before = loss
            for index in [None, *range(len(candidate.constants))]:
                if loss <= _EXACT * len(self.examples):
                    return candidate
                other = self.steered(candidate) if index is None else self.swept(candidate, index)
                if other is not candidate:
                    other, other_loss = self.descended(other, _MOST_STEPS)
                    candidate, loss = (
                        (other, other_loss) if other_loss < loss else (candidate, loss)
                    )
            if loss >= _ROUND_PROGRESS * before:
                break
        return candidate

    def descended(self, candidate: Candidate, steps: int) -> tuple[Candidate, float]:
        """Damped Gauss–Newton steps, which do not depend on the units of the constants."""
        loss = self.loss(candidate)
        for _ in range(steps):
            errors, jacobian, _ = self.slopes(candidate)
            weights = (1 + errors**2) ** -0.5  # Those under which squares match the robust loss.
            errors, jacobian = errors * weights, jacobian * weights[:, None]
            if loss <= _EXACT * len(self.examples) or not jacobian.any():
                break
            units = np.abs(jacobian).max(0)
            units[units == 0] = 1
            left, sizes, right = np.linalg.svd(jacobian / units, full_matrices=False)
            before, usable = loss, sizes > 1e-10 * sizes[0]
            for damping in _DAMPINGS:
                shares = usable * sizes / np.maximum(sizes**2 + damping * sizes[0] ** 2, 1e-300)
                step = right.T @ (shares * (left.T @ errors)) / units
                other = candidate.with_constants(candidate.constants - step)
                if (other_loss := self.loss(other, loss)) < loss:
                    candidate, loss = other, other_loss
                    break
            if loss >= _PROGRESS * before:
                break
        return candidate, loss

    def swept(self, candidate: Candidate, index: int) -> Candidate:
        """Try a constant between the values at which branches change, however far off they are."""
        slopes = self.slopes(candidate)
        if not len(crossings := slopes.crossings(candidate.constants, index)):
            return candidate
        reach = (crossings[-1] - crossings[0]) / len(crossings) or abs(crossings[0]) or 1
        ends = np.concatenate([[crossings[0] - reach], crossings, [crossings[-1] + reach]])
        found: dict[int, Candidate] = {}

        def loss_at(place: int) -> float:
            moved = candidate.with_constant(index, (ends[place] + ends[place + 1]) / 2)
            found[place], loss = self.descended(moved, _BRIEF_STEPS * bool(len(slopes.errors)))
            return loss

        return found[lowest(len(ends) - 1, loss_at)]

    def steered(self, candidate: Candidate) -> Candidate:
        """Move the constants together, so that each branch goes the way that costs less.

        A branch is taken as a sigmoid of its margin, which is made steeper step by step.
        """
        runs = self.slopes(candidate).branches
        if all(np.count_nonzero(branch.gradient) < 2 for run in runs for branch in run):
            return candidate
        rows = []
        for example, run in zip(self.examples, runs, strict=True):
            cost = self.trials.cost(self._run(candidate, example, Tape()), example)
            for n in self.trials.random.sample(range(len(run)), min(len(run), _MOST_FLIPS)):
                flipped = self.trials.cost(self._run(candidate, example, Tape(flipped=n)), example)
                side = math.copysign(1, run[n].margin) * math.copysign(1, flipped - cost)
                rows.append([abs(flipped - cost), side * run[n].margin, *(side * run[n].gradient)])
        table = np.array(rows)
        table = table[np.isfinite(table).all(1) & (table[:, 0] > 0)]
        if not table[:, 1].any():
            return candidate
        stakes, margins, gradients = table[:, 0] / table[:, 0].sum(), table[:, 1], table[:, 2:]
        units = np.abs(gradients).max(0) + 1e-300
        left, sizes, right = np.linalg.svd(gradients / units, full_matrices=False)
        usable, size = sizes > 1e-10 * sizes[0], np.abs(margins).mean()
        axes = left[:, usable] * math.sqrt(len(table))  # Of the margins, each with a variance of 1.
        to_constants = right[usable].T / sizes[usable] * math.sqrt(len(table)) / units[:, None]

        def objective(move: np.ndarray, temperature: float) -> tuple[float, np.ndarray]:
            logits = margins / size / temperature + axes @ move
            return -stakes @ log_expit(logits), -axes.T @ (stakes * expit(-logits))

        best, least, move = candidate, self.loss(candidate), np.zeros(usable.sum())
        for temperature in _TEMPERATURES:
            found = minimize(objective, move / temperature, temperature, "L-BFGS-B", jac=True)
            move = found.x * temperature
            other = candidate.with_constants(candidate.constants + to_constants @ move * size)
            if (loss := self.loss(other, least)) < least:
                best, least = other, loss
        return best

    def scattered(self, candidate: Candidate) -> Candidate:
        """Another start. A threshold goes where some branch changes, and others are rescaled."""
        random = self.trials.random
        for index in random.sample(range(len(candidate.constants)), len(candidate.constants)):
            value, slopes = candidate.constants[index], self.slopes(candidate)
            crossings = slopes.crossings(candidate.constants, index)
            if len(crossings) and random.random() < 0.8:
                value = random.choice(crossings.tolist())
            else:
                value = (value or 1) * random.lognormvariate(-1, 2) * random.choice((1, 1, 1, -1))
            candidate = candidate.with_constant(index, value)
        return candidate

    def rounded(self, candidate: Candidate) -> Candidate:
        """The constants with as few digits as fit equally well: 2.5, and not 2.4999999999."""
        count, slopes = len(self.examples), self.slopes(candidate)
        loss, wrong = self.trials.score(candidate, self.examples)
        most = loss * (1 + 1 / count) + _EXACT * count

        def fits(other: Candidate) -> bool:
            score = self.trials.score(other, self.examples, most)
            return score.loss <= most and len(score.wrong) <= len(wrong) + math.sqrt(len(wrong))

        # Coarse rounding would take a boundary that several constants draw off its centre.
        shared = [
            b.gradient != 0
            for run in slopes.branches
            for b in run
            if np.count_nonzero(b.gradient) > 1
        ]
        is_smooth = np.abs(slopes.jacobian).sum(0) > 0
        is_boundary = np.any(shared, 0) & ~is_smooth
        pairs = list(zip(candidate.constants, is_smooth, strict=True))
        near = [_roundings(v) if smooth else [v] for v, smooth in pairs]
        together = [[float(f"{v:.{n}g}") if s else v for v, s in pairs] for n in range(1, 13)]
        mixed = itertools.islice(itertools.product(*near), _MOST_ROUNDINGS)
        candidate = next(
            filter(fits, map(candidate.with_constants, [*mixed, *together])), candidate
        )
        for index, value in enumerate(candidate.constants):
            options = [float(f"{value:.{n}g}") for n in range(4 if is_boundary[index] else 1, 13)]
            crossings = slopes.crossings(candidate.constants, index)
            below, above = crossings[crossings <= value], crossings[crossings > value]
            if is_smooth[index]:
                options.insert(0, 0.0)
            elif len(below) and len(above) and not is_boundary[index]:
                low, high = float(below[-1]), float(above[0])
                nudge = (high - low) * 1e-6
                options = [roundest(low + a, high - b) for a in (0, nudge) for b in (0, nudge)]
            others = (candidate.with_constant(index, option) for option in options)
            candidate = next(filter(fits, others), candidate)
        return candidate

    def slopes(self, candidate: Candidate) -> _Slopes:
        rows, branches = [], []
        for example in self.examples:
            found = self._run(candidate, example, tape := Tape())
            branches.append(tape.branches)
            for part, wanted in paired(found, self.trials.calls[example].result):
                if type(part) is Real and is_number(wanted):
                    rows.append(
                        [self.trials.error(part, wanted), *part.gradient / self.trials.scale]
                    )
        table = np.array(rows).reshape(-1, 1 + len(candidate.constants))
        table = table[np.isfinite(table).all(1)]
        return _Slopes(table[:, 0], table[:, 1:], branches)

    def _run(self, candidate: Candidate, example: int, tape: Tape) -> Any:
        pairs = zip(candidate.constants, np.eye(len(candidate.constants)), strict=True)
        machine = self.trials.machine(candidate.decide, [Real(*pair, tape) for pair in pairs])
        result = self.trials.result(machine, example)
        self.trials.spend(_GRADIENT_WORK + machine.steps)
        return result
