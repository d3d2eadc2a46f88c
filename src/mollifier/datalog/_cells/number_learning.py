"""Learning a column of numbers or dates. Every choice is made by the error on held-out cells."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mollifier.datalog._cells import linear, words
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._cells.experts import TRUSTS, choose_experts
from mollifier.datalog._cells.features import MOST_CATEGORIES, Input, inputs_of, matrix
from mollifier.datalog._cells.holding_out import UNTRIED, Quality, Sample, is_gain
from mollifier.datalog._cells.linear import Linear, Standard
from mollifier.datalog._cells.numbers import NumberModel
from mollifier.datalog._cells.scales import DAY, Scale, typical_size
from mollifier.datalog._cells.thresholds import Thresholds
from mollifier.datalog._cells.words import Words
from mollifier.datalog._probability.cells import Errors
from mollifier.datalog._trees import grow

_MOST_LEVELS = 100  # A column with no more values than this may have its estimates moved to one.
_WORD_RIDGE = 3.0
_WORD_WEIGHTS = (0, 0.5, 1, 1.5)
_MOST_ROUNDS = 300
_NEARLY_ALL = 0.1  # Of the median's error. If the start leaves less, trees alone are not tried.
_TREES = {
    "objective": "l1",
    "learning_rate": 0.125,
    "max_depth": 5,
    "num_leaves": 20,
    "min_data_in_leaf": 8,
    "feature_fraction": 0.7,
}


def learn(
    clues: Clues, sample: Sample, seed: int, refit: bool = False, trees: Mapping[str, Any] = _TREES
) -> NumberModel:
    """With `refit`, the parts are then learned again from the whole sample, held-out rows too.

    `trees` are LightGBM's settings.
    """
    values, is_date = clues.target.values[sample.rows], clues.target.is_date
    model = NumberModel(
        scale=Scale(),
        typical=float(np.median(values)),
        linear=None,
        words=None,
        thresholds=[],
        experts=[],
        least=0.0 if values.min() >= 0 and not is_date else None,
        step=_step(values, is_date),
        levels=np.empty(0),
        inputs=inputs_of(list(clues.features.values()), sample.rows),
        errors=Errors.fit(np.empty((len(values), 0)), values - np.median(values)),
        quality=UNTRIED,
        splits=len(sample.splits),
    )
    if not len(sample.held_out) or not np.ptp(values):
        return model
    choices, settings = _Choices(), {**_TREES, **trees, "seed": seed}
    model, starts = _Learner(clues, sample, settings, choices).parts(model)
    model = _calibrated(model, clues, sample, starts)
    if refit:
        model, _ = _Learner(clues, sample.whole, settings, choices).parts(replace(model, splits=1))
    return model


def _calibrated(
    model: NumberModel, clues: Clues, sample: Sample, starts: np.ndarray
) -> NumberModel:
    """With its experts, its rounding, its errors and its quality, all from held-out cells."""
    values, held_out = clues.target.values[sample.rows], sample.held_out
    rows, truth, starts = sample.rows[held_out], values[held_out], starts[held_out]
    model = replace(model, experts=choose_experts(clues, model.scale, rows, starts))
    estimates, situations = model.blended(clues, rows, starts)
    if len(levels := np.unique(values)) <= min(_MOST_LEVELS, len(values) / 5):
        both = (replace(model, levels=levels), model)
        model = min(both, key=lambda each: np.abs(each.rounded(estimates) - truth).sum())
    estimates = model.rounded(estimates)
    scaled = model.scale.forward(estimates)
    inputs = model.error_inputs(clues, rows, scaled, situations)
    medians = sample.shares[held_out] @ [np.median(values[split.train]) for split in sample.splits]
    own, plain = np.abs(estimates - truth), np.abs(medians - truth)
    return replace(
        model,
        errors=Errors.fit(inputs, model.scale.forward(truth) - scaled),
        quality=Quality(own.mean(), plain.mean(), len(rows), is_gain(plain - own)),
    )


@dataclass
class _Choices:
    """What held-out cells chose. A learner with none to judge by makes the same choices."""

    lines: list[tuple[Scale, float]] = field(default_factory=list)  # Each scale and ridge to try.
    word_weights: Sequence[float] = _WORD_WEIGHTS
    rounds: Sequence[int] = (_MOST_ROUNDS, _MOST_ROUNDS)
    blends: Sequence[float] = tuple(TRUSTS[::-1])


class _Learner:
    """Each step gives its part, and each example's sum so far by the split that held it out."""

    def __init__(
        self, clues: Clues, sample: Sample, settings: Mapping[str, Any], choices: _Choices
    ) -> None:
        self._clues, self._sample, self._settings, self._choices = clues, sample, settings, choices
        self._values, self._shares = clues.target.values[sample.rows], sample.shares
        self._held_out = sample.held_out

    def parts(self, model: NumberModel) -> tuple[NumberModel, np.ndarray]:
        """A blend of two accounts: trees that correct a linear start, and trees alone."""
        scale, line, start = self._linear()
        typical, choices = self._typical(scale), self._choices
        target = scale.forward(self._values) - typical
        bag, added = self._words(target - start)
        weight = min(
            choices.word_weights, key=lambda each: self._error(scale, start + each * added)
        )
        start = start + weight * added
        if self._error(scale, start) < _NEARLY_ALL * self._error(scale, 0 * start):
            choices.rounds = (choices.rounds[0], 0)
        (first, corrected), (second, alone) = (
            self._trees(model.inputs, target, begin, rounds)
            for begin, rounds in zip((start, 0 * start), choices.rounds, strict=True)
        )
        blend = min(
            choices.blends, key=lambda b: self._error(scale, b * corrected + (1 - b) * alone)
        )
        choices.word_weights, choices.blends = [weight], [blend]
        choices.rounds = [first.rounds, second.rounds]
        forests = ((first, blend), (second, 1 - blend))
        return replace(
            model,
            scale=scale,
            typical=typical,
            linear=line.times(blend) if blend else None,
            words=bag.times(blend * weight) if bag and blend * weight else None,
            thresholds=[each.times(share) for each, share in forests if share and each.rounds],
        ), scale.back(typical + blend * corrected + (1 - blend) * alone)

    def _linear(self) -> tuple[Scale, Linear, np.ndarray]:
        clues, (rows, splits) = self._clues, self._sample
        scales = [Scale(), *[Scale.logarithmic(self._values)] * (not clues.target.is_date)]
        lines = self._choices.lines or [
            *itertools.product(dict.fromkeys(scales), (0.01, 3, len(rows) / 10))
        ]
        inputs = inputs_of([f for f in clues.features.values() if not f.for_trees_only], rows)
        tried = {}
        for scale, own in itertools.groupby(lines, lambda line: line[0]):
            standard = Standard.of(clues, inputs, rows, in_logs=bool(scale.knee))
            table, target = (
                standard(clues, rows),
                scale.forward(self._values) - self._typical(scale),
            )
            for _, ridge in own:
                line = linear.fit_number(standard, table, target, splits, ridge)
                sums = np.einsum("rs,sr->r", self._shares, (table @ line.weights)[..., 0])
                tried[scale, ridge] = line, sums
        best = min(tried, key=lambda each: self._error(each[0], tried[each][1]))
        self._choices.lines = [best]
        return best[0], *tried[best]

    def _words(self, errors: np.ndarray) -> tuple[Words | None, np.ndarray]:
        """Words, lists, and the categories that are too many to be inputs each."""
        clues, (rows, splits) = self._clues, self._sample
        ties = [
            t
            for t in clues.ties.values()
            if t.is_bag or (t.is_single and len(t.things) > MOST_CATEGORIES)
        ]
        errors = np.clip(errors, -3 * typical_size(errors), 3 * typical_size(errors))
        size = typical_size(errors)
        targets = np.tile((errors - errors.mean())[:, None, None] / size, (1, len(splits), 1))
        if bag := words.fit(clues, ties, [], rows, targets, splits, _WORD_RIDGE):
            return bag.times(size), size * bag(clues, rows, self._shares)[:, 0]
        return None, 0 * errors

    def _trees(
        self, inputs: list[Input], target: np.ndarray, start: np.ndarray, rounds: int
    ) -> tuple[Thresholds, np.ndarray]:
        """LightGBM holds targets in single precision, so it is given what is left, at unit size."""
        clues, (rows, splits) = self._clues, self._sample
        size = max(typical_size(target - start), 1e-9 * np.abs(target).max())
        trees = grow(
            matrix(clues.features, inputs, rows),
            (target - start) / size,
            splits,
            start=np.zeros((len(rows), 1)),
            rounds=rounds,
            settings=self._settings,
        )
        forest = Thresholds(inputs, trees).times(size)
        return forest, start + forest(clues, rows, self._shares)[:, 0]

    def _typical(self, scale: Scale) -> float:
        return float(np.median(scale.forward(self._values)))

    def _error(self, scale: Scale, sums: np.ndarray) -> float:
        estimates = scale.back(self._typical(scale) + sums[self._held_out])
        return float(np.abs(estimates - self._values[self._held_out]).sum())


def _step(values: np.ndarray, is_date: bool) -> float:
    """The coarsest unit of which all values are multiples: a day or a power of ten."""
    steps = (DAY, 60.0, 1.0) if is_date else [10.0**power for power in range(3, -5, -1)]
    for step in steps:
        multiples = values / step
        if np.abs(multiples).max() >= 1 and np.abs(multiples - np.round(multiples)).max() < 1e-6:
            return step
    return 0.0
