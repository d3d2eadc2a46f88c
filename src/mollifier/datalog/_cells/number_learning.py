"""Learning a column of numbers or dates. Every choice is made by the error on held-out cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mollifier.datalog._cells import linear, words
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._cells.experts import TRUSTS, choose_experts
from mollifier.datalog._cells.features import inputs_of, matrix
from mollifier.datalog._cells.holding_out import UNTRIED, Quality, Sample, is_gain
from mollifier.datalog._cells.linear import Standard
from mollifier.datalog._cells.numbers import NumberModel
from mollifier.datalog._cells.scales import DAY, Scale, typical_size
from mollifier.datalog._cells.thresholds import Thresholds
from mollifier.datalog._probability.cells import Errors
from mollifier.datalog._trees import grow

_MOST_LEVELS = 100  # A column with no more values than this may have its estimates moved to one.
_WORD_RIDGE = 3.0
_TREES = {
    "objective": "l1",
    "max_depth": 5,
    "num_leaves": 20,
    "min_data_in_leaf": 8,
    "feature_fraction": 0.7,
}


def learn(clues: Clues, sample: Sample, seed: int, refit: bool = False) -> NumberModel:
    """With `refit`, the parts are then learned again from the whole sample, held-out rows too."""
    values, held_out = clues.target.values[sample.rows], sample.held_out
    is_date, inputs = (
        clues.target.is_date,
        inputs_of(list(clues.features.values()), sample.rows, 16),
    )
    least = 0.0 if values.min() >= 0 and not is_date else None
    model = NumberModel(
        Scale(),
        float(np.median(values)),
        None,
        None,
        [],
        [],
        least,
        _step(values, is_date),
        np.empty(0),
        inputs,
        Errors.fit(np.empty((len(values), 0)), values - np.median(values)),
        UNTRIED,
        len(sample.splits),
    )
    if not len(held_out) or not np.ptp(values):
        return model
    learner = _Learner(clues, sample, seed)
    model, recipe = learner.parts(model)
    rows, truth = sample.rows[held_out], values[held_out]
    start = model.start(clues, rows, sample.shares[held_out])
    model = replace(model, experts=choose_experts(clues, model.scale, rows, start))
    estimates, trusts = model.blended(clues, rows, start)
    if len(levels := np.unique(values)) <= min(_MOST_LEVELS, len(values) / 5):
        snapped = replace(model, levels=levels)
        if (
            np.abs(snapped.rounded(estimates) - truth).sum()
            <= np.abs(model.rounded(estimates) - truth).sum()
        ):
            model = snapped
    estimates = model.rounded(estimates)
    scaled = model.scale.forward(estimates)
    errors = Errors.fit(
        model.error_inputs(clues, rows, scaled, trusts), model.scale.forward(truth) - scaled
    )
    medians = sample.shares[held_out] @ [np.median(values[split.train]) for split in sample.splits]
    own, plain = np.abs(estimates - truth), np.abs(medians - truth)
    model = replace(
        model,
        errors=errors,
        quality=Quality(own.mean(), plain.mean(), len(rows), is_gain(plain - own)),
    )
    return (
        replace(_Learner(clues, sample.whole, seed).parts(model, recipe)[0], splits=1)
        if refit
        else model
    )


class _Recipe(NamedTuple):
    """What held-out cells chose, so that the parts can be learned again without any."""

    ridge: float
    word_weight: float
    rounds: tuple[int, int]
    blend: float


class _Learner(NamedTuple):
    clues: Clues
    sample: Sample
    seed: int

    def parts(
        self, model: NumberModel, recipe: _Recipe | None = None
    ) -> tuple[NumberModel, _Recipe]:
        """A blend of two accounts: trees that correct a linear start, and trees alone."""
        clues, (rows, splits), shares = self.clues, self.sample, self.sample.shares
        values = clues.target.values[rows]
        scales = {Scale(), Scale() if clues.target.is_date else Scale.logarithmic(values)}
        tried = []
        for scale in [model.scale] if recipe else sorted(scales, key=lambda scale: scale.knee):
            inputs = inputs_of(
                [f for f in clues.features.values() if not f.for_trees_only], rows, 16
            )
            standard = Standard.of(clues, inputs, rows, in_logs=bool(scale.knee))
            table, typical = standard(clues, rows), float(np.median(scale.forward(values)))
            for ridge in [recipe.ridge] if recipe else (0.01, 3.0, len(rows) / 10):
                line = linear.fit_number(
                    standard, table, scale.forward(values) - typical, splits, ridge
                )
                start = np.einsum("rs,sr->r", shares, (table @ line.weights)[..., 0])
                tried.append(
                    (self._error(scale, typical + start), scale, typical, ridge, line, start)
                )
        _, scale, typical, ridge, line, start = min(tried, key=lambda each: each[0])
        target = scale.forward(values) - typical
        bags = [tie for tie in clues.ties.values() if not tie.is_single or len(tie.things) > 16]
        reach = 3 * typical_size(target - start)
        left = np.tile(np.clip(target - start, -reach, reach)[:, None, None], (1, len(splits), 1))
        bag = words.fit(clues, bags, [], rows, left - left.mean(), splits, _WORD_RIDGE)
        added = bag(clues, rows, shares)[:, 0] if bag else 0 * start
        weights = (0, 0.5, 1, 1.5)
        word_weight = (
            recipe.word_weight
            if recipe
            else min(weights, key=lambda w: self._error(scale, typical + start + w * added))
        )
        start = start + word_weight * added
        table = matrix(clues.features, model.inputs, rows)
        forests, sums = [], []
        for place, begin in enumerate((start, 0 * start)):
            settings = _TREES | {"seed": self.seed}
            rounds = recipe.rounds[place] if recipe else 400
            size = max(typical_size(target - begin), 1e-9 * np.abs(target).max())
            trees = grow(
                table,
                target / size,
                splits,
                start=begin[:, None] / size,
                rounds=rounds,
                settings=settings,
            )
            forests.append(Thresholds(model.inputs, trees).times(size))
            sums.append(begin + forests[-1](clues, rows, shares)[:, 0] if not recipe else begin)
        blend = (
            recipe.blend
            if recipe
            else min(
                TRUSTS, key=lambda b: self._error(scale, typical + b * sums[0] + (1 - b) * sums[1])
            )
        )
        grown = (len(forests[0].trees[0].roots), len(forests[1].trees[0].roots))
        return replace(
            model,
            scale=scale,
            typical=typical,
            linear=line.times(blend) if blend else None,
            words=bag.times(blend * word_weight) if bag and blend * word_weight else None,
            thresholds=[f.times(w) for f, w in zip(forests, (blend, 1 - blend), strict=True) if w],
        ), _Recipe(ridge, word_weight, grown, blend)

    def _error(self, scale: Scale, scaled: np.ndarray) -> float:
        held_out = self.sample.held_out
        truth = self.clues.target.values[self.sample.rows[held_out]]
        return float(np.abs(scale.back(scaled[held_out]) - truth).sum() / max(1, len(truth)))


def _step(values: np.ndarray, is_date: bool) -> float:
    """The coarsest unit of which all values are multiples: a day or a power of ten."""
    steps = (DAY, 60.0, 1.0) if is_date else (1.0, 0.1, 0.01, 0.001, 0.0001)
    return next((s for s in steps if np.abs(values / s - np.round(values / s)).max() < 1e-6), 0.0)
