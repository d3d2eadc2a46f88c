"""Learning an outcome from aggregates as of each example's date, validated on the latest ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier._runtime.progress import log
from mollifier.datalog._cells import aggregates, category_learning, number_learning
from mollifier.datalog._cells.aggregates import Aggregate
from mollifier.datalog._cells.categories import CategoryModel
from mollifier.datalog._cells.clues import Clues, Shares
from mollifier.datalog._cells.features import ROW, VALUE, Feature, inputs_of, matrix
from mollifier.datalog._cells.holding_out import Sample
from mollifier.datalog._cells.numbers import NumberModel
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._probability.cells import COVERAGE
from mollifier.datalog._time.dates import DAY, date_text, latest_stretch
from mollifier.datalog._time.outcomes.examples import YES_OR_NO, Examples, OutcomeEvaluation, auc
from mollifier.datalog._time.outcomes.subjects import Subjects
from mollifier.datalog._trees import Split, grow
from mollifier.errors import MollifierError

_MOST_EXAMPLES = 60_000
_FEWEST_EXAMPLES = 10
_HELD_OUT = 0.2  # The latest share of the examples validates,
_STRETCHES = 3  # in so many parts.
_MOST_TRIED = 1500  # Aggregates, as are the next two.
_FEWEST_KEPT = 16
_MOST_KEPT = 80
_EXAMPLES_EACH = 12  # For each aggregate that is kept.
_EXAMPLES_TO_CHOOSE = 5000  # The examples by which aggregates are chosen.
_PRECEDENTS = 2000  # About so many past examples serve as precedents.
_WINDOWS = (1, 3, 12)  # Of counts and sums, in spans of the outcome.
_GIVEN_AWAY = 0.9  # The AUC from which one cell is suspected of having been written afterwards.
# What comes next is mostly chance, so trees are shallower and slower than those for a cell.
_TREES = {
    "max_depth": 3,
    "min_data_in_leaf": 30,
    "learning_rate": 0.07,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 2.0,
    "max_bin": 127,
}


@dataclass(frozen=True, eq=False)
class Precedents:
    """Some training examples, on which an answer counts how often its rules were right."""

    targets: Float[np.ndarray, " examples"]
    values: Float[np.ndarray, "features examples"]
    categories: dict[str, list[str]]  # For each feature, by its name and in the order of `values`.


@dataclass(frozen=True, eq=False)
class Fitted:
    aggregates: list[Aggregate]
    categories: CategoryModel | None
    numbers: NumberModel | None
    precedents: Precedents


class Forecasts(NamedTuple):
    """A number's estimate and interval, or else each class's probability in the examples' order."""

    values: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


def features_of(
    subjects: Subjects, chosen: Sequence[Aggregate], rows: np.ndarray, times: np.ndarray
) -> list[Feature]:
    """Each with one goal in words as its body, since a row's owner has to read the rules."""
    found = aggregates.features(subjects.database, chosen, subjects.table.name, rows, times)
    phrases = (each.words.replace("its ", "X's ", 1) + " is Y" for each in found)
    return [
        replace(each, body=(Atom(phrase, (ROW, VALUE)),))
        for each, phrase in zip(found, phrases, strict=True)
    ]


def clues_of(examples: Examples, entities: Sequence[str], features: Sequence[Feature]) -> Clues:
    body = (Atom(examples.name, (ROW, VALUE)),)
    own = (examples.values, body, lambda example: (), examples.classes)
    return Clues.of(Feature(examples.name, examples.name, *own), entities, features)


def forecasts(
    model: CategoryModel | NumberModel, clues: Clues, rows: np.ndarray, shares: Shares | None = None
) -> Forecasts:
    if isinstance(model, NumberModel):
        return Forecasts(*model(clues, rows, shares)[:3])
    names, classes, chances = model(clues, rows, shares)
    table = np.zeros((len(rows), len(names)))
    np.put_along_axis(table, classes, chances, axis=1)
    table = table[:, : len(clues.target.categories)]
    return Forecasts(table)


def learn(
    subjects: Subjects,
    examples: Examples,
    valid: Examples | None,
    span: float,
    silence: float,
    seed: int,
) -> tuple[Fitted, float, OutcomeEvaluation, tuple[np.ndarray, np.ndarray]]:
    """The model, the start of its validation, how it did from then on, and its claims there.

    Examples of entities that had been silent for longer than `silence` are only learned from.
    """
    start = None if valid is None else float(valid.times.min())
    whole = examples if valid is None else examples.joined(valid)
    order = np.lexsort((np.random.default_rng(seed).random(len(whole)), whole.times))
    if len(order) > _MOST_EXAMPLES:
        order = order[np.linspace(0, len(order) - 1, _MOST_EXAMPLES).astype(int)]
    examples = whole.at(order)
    is_active = subjects.silences(examples.rows, examples.times) <= silence
    splits = _splits(examples, is_active, start, span)
    chosen = _chosen(subjects, examples.at(splits[0].train), span, seed)
    features = features_of(subjects, chosen, examples.rows, examples.times)
    clues = clues_of(examples, [""] * len(examples), features)
    sample = Sample(np.arange(len(examples)), splits)
    held_out, learner = sample.held_out, category_learning if examples.classes else number_learning
    trees = _TREES | {"min_data_in_leaf": int(np.clip(len(splits[0].train) // 20, 3, 30))}
    tried = learner.learn(clues, sample, seed, trees=trees)
    found = forecasts(tried, clues, held_out, sample.shares[held_out])
    quality = judged(found, examples.at(held_out), whole, examples.at(splits[0].train), span)
    _warn_of_giveaways(subjects, examples.at(held_out))
    model = learner.learn(clues, sample, seed, refit=True, trees=trees)
    some = np.flatnonzero(is_active)[:: 1 + int(is_active.sum()) // _PRECEDENTS]
    values = np.array([each.values[some] for each in features]).reshape(len(features), len(some))
    precedents = Precedents(
        examples.values[some], values, {f.name: [*f.categories] for f in features}
    )
    if isinstance(model, CategoryModel):
        fitted = Fitted(chosen, _levelled(model, clues, held_out), None, precedents)
    else:
        fitted = Fitted(chosen, None, model, precedents)
    first = float(examples.times[held_out[0]])
    return fitted, first, quality, claims(found, examples.at(held_out))


def _levelled(model: CategoryModel, clues: Clues, latest: np.ndarray) -> CategoryModel:
    """With the intercepts under which each class is claimed as often as it came in `latest`.

    Those from validation made up for a drift that the model had not seen. Once it has learned from
    the latest examples too, they would count that drift twice.
    """
    if model.linear is None:
        return model
    places = [clues.target.categories.index(name) for name in model.classes]
    chances = forecasts(model, clues, latest).values[:, places]
    counts = (clues.target.values[latest, None] == places).sum(axis=0)
    factors = np.ones(len(places))
    for _ in range(20):
        claimed = factors * (chances.T @ (1 / (chances @ factors)))
        factors *= (counts + 0.5) / (claimed + 0.5)
    weights = model.weights.copy()  # With no peers or words, the linear part follows the prior.
    line, weights[1] = model.linear.times(weights[1]), 1.0
    line.weights[:, -1, : len(places)] += np.log(factors) - np.log(factors).mean()
    return replace(model, linear=line, weights=weights)


def claims(found: Forecasts, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The probability of yes, of the likeliest class or of the interval, and whether that held."""
    truth = examples.values
    if found.low is not None and found.high is not None:
        return np.full(len(truth), COVERAGE), (found.low <= truth) & (truth <= found.high)
    if examples.classes == YES_OR_NO:
        return found.values[:, 1], truth == 1
    return found.values.max(axis=1), found.values.argmax(axis=1) == truth


def judged(
    found: Forecasts, examples: Examples, known: Examples, training: Examples, span: float
) -> OutcomeEvaluation:
    """An entity with no last time among the `known` gets the usual outcome of the `training`."""
    truth, last = examples.values, known.last_time(examples, span)
    claimed, observed = (float(each.mean()) for each in claims(found, examples))
    figures = (claimed, observed)
    if len(examples.classes) == 2:
        baseline = auc(np.where(np.isnan(last), training.values.mean(), last), truth == 1)
        own = auc(found.values[:, 1], truth == 1)
        return OutcomeEvaluation(len(truth), baseline, *figures, auc=own, outcome=examples.name)
    if examples.classes:
        usual = np.bincount(training.values.astype(int)).argmax()
        errors = [
            np.where(np.isnan(last), usual, last) != truth,
            found.values.argmax(axis=1) != truth,
        ]
    else:
        guesses = np.where(np.isnan(last), np.median(training.values), last), found.values
        errors = [np.abs(each - truth) for each in guesses]
    baseline, error = (float(each.mean()) for each in errors)
    return OutcomeEvaluation(len(truth), baseline, *figures, error=error, outcome=examples.name)


def _splits(
    examples: Examples, is_active: np.ndarray, start: float | None, span: float
) -> list[Split]:
    """Each part of the latest stretch is held out from the examples that had ended by then."""
    times, splits = examples.times, []
    if len(np.unique(times)) > 1:
        dates = np.unique(
            times[times >= (latest_stretch(times, _HELD_OUT) if start is None else start)]
        )
        for part in np.array_split(dates, min(_STRETCHES, len(dates))):
            train = np.flatnonzero((times + span <= part[0]) & (times < part[0]))
            held_out = np.flatnonzero(np.isin(times, part) & is_active)
            if len(train) >= _FEWEST_EXAMPLES and len(held_out):
                splits.append(Split(train, held_out))
    if not splits:
        period = (
            " to ".join(dict.fromkeys(map(date_text, times[[0, -1]]))) if len(times) else "no date"
        )
        raise MollifierError(
            f"there are {len(times):,} examples of {examples.name!r}, of {period}. To learn and "
            f"then validate, at least {_FEWEST_EXAMPLES} must have ended before the latest begin. "
            "Give outcomes of more dates, or a shorter --within."
        )
    if not np.ptp(examples.values):
        value = examples.values[0]
        always = examples.classes[int(value)] if examples.classes else f"{value:g}"
        raise MollifierError(
            f"{examples.name!r} is {always} in all {len(times):,} examples, so there is nothing to "
            "learn. Check the outcomes, or the rule and its span."
        )
    return splits


def _chosen(subjects: Subjects, examples: Examples, span: float, seed: int) -> list[Aggregate]:
    """The aggregates that move a first, rough set of trees the most."""
    span = span or max(DAY, float(np.ptp(subjects.dates)) / 100 // DAY * DAY)
    own = (subjects.database, subjects.table.name, _MOST_TRIED)
    until = examples.times[-1]
    # A window that most examples' history does not fill would be a total over all time.
    windows = [span * n for n in _WINDOWS if n == 1 or 2 * span * n < until - subjects.dates[0]]
    tried = aggregates.plan(*own, windows=windows, until=until, keeps_levels=not examples.classes)
    # What can be learned depends on the examples outside the commonest class.
    telling = len(examples) - np.unique(examples.values, return_counts=True)[1].max()
    kept = int(np.clip(telling // _EXAMPLES_EACH, _FEWEST_KEPT, _MOST_KEPT))
    if len(tried) <= kept:
        return tried
    examples = examples.at(_telling(examples, seed))
    features = features_of(subjects, tried, examples.rows, examples.times)
    rows = np.arange(len(examples))
    inputs = inputs_of(features, rows)
    table = matrix({each.name: each for each in features}, inputs, rows)
    if examples.classes:
        common = np.argsort(-np.bincount(examples.values.astype(int)), kind="stable")
        targets = [examples.values == each for each in common[: 1 if len(common) < 3 else 4]]
    else:
        targets = [np.sort(examples.values).searchsorted(examples.values) / len(rows)]
    rough = {"objective": "l2", "feature_fraction": 0.15, "max_bin": 15, "seed": seed}
    moves = np.zeros(len(inputs))
    for target in targets:
        start, whole = np.full((len(rows), 1), target.mean()), [Split(rows, rows[:0])]
        [trees] = grow(table, target * 1.0, whole, start=start, rounds=120, settings=_TREES | rough)
        levels = np.stack(trees.paths(table, trees.roots))
        steps = np.square(np.diff(trees.value[levels], axis=0))
        moves += np.bincount(trees.input[levels[:-1]].ravel(), steps.ravel(), len(inputs))
    places = {each.name: place for place, each in enumerate(features)}
    totals = np.bincount([places[each.feature] for each in inputs], moves, len(tried))
    return [tried[place] for place in np.argsort(-totals, kind="stable")[:kept]]


def _telling(examples: Examples, seed: int) -> np.ndarray:
    """A sample that favours late examples and rare classes."""
    appeal = np.linspace(0.1, 1, len(examples)) ** 2
    if examples.classes:
        classes = examples.values.astype(int)
        appeal /= np.sqrt(np.bincount(classes)[classes])
    waits = np.random.default_rng(seed).exponential(1 / appeal)
    return np.sort(np.argsort(waits)[:_EXAMPLES_TO_CHOOSE])


def _warn_of_giveaways(subjects: Subjects, latest: Examples) -> None:
    """A subject's own cell shows its state today, which may be the very outcome."""
    database, table = subjects.database, subjects.table
    plain = (each for each in table.columns if each.type in ("number", "category"))
    latest = latest.at(latest.times >= np.quantile(latest.times, 2 / 3, method="lower"))
    truth = latest.values == latest.values.max()
    if len(latest.classes) != 2:
        middle = np.bincount(latest.values.astype(int)).argmax() if latest.classes else None
        truth = (
            latest.values > np.median(latest.values) if middle is None else latest.values == middle
        )
    for column in plain if min(truth.sum(), (~truth).sum()) >= 5 else ():
        values, categories = database.coded(aggregates.database.Cell(table.name, column.name))
        values = np.nan_to_num(values[latest.rows], nan=-np.inf)
        if categories:  # Each scores its share of true examples, if it has enough to tell.
            groups, sizes = np.unique(values, return_inverse=True, return_counts=True)[1:]
            values = np.where(sizes >= 5, np.bincount(groups, truth) / sizes, truth.mean())[groups]
        if abs((found := auc(values, truth) or 0.5) - 0.5) >= _GIVEN_AWAY - 0.5:
            log.warning(
                f"{column.relation} by itself nearly gives {latest.name!r} away (AUC "
                f"{max(found, 1 - found):.2f}). Its cells have no date. If they are overwritten "
                f"after the event, the figures are too good: leave it out with --skip "
                f"{column.relation}."
            )
