"""Fitting the probability of a link, by learning from positive and unlabelled examples.

If facts were hidden at the rate η, then an example is a hidden fact, and not a candidate, with odds
η / (μ₀ + e^−z). That needs no label for any candidate (Elkan and Noto, 2008).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, log_expit

from mollifier.datalog._probability.features import USUAL_MISSING
from mollifier.datalog._probability.link_examples import Sample
from mollifier.datalog._probability.links import Calibration, LinkModel, Rates
from mollifier.datalog._probability.logistic import FeatureRows, Logistic, cross_entropy, newton

_FLOORS = np.geomspace(0.002, 2, 61)
_RULED_OUT = 3.0  # A floor whose loss is so many nats above the least does not fit the examples.
_ADJUSTMENT = 20.0  # The precision of the prior that an adjustment is 0.
_FLATTEST = -0.8  # An adjustment keeps a fifth of the slope, so it never changes an order.
# z is fitted as if at most this share of the restated candidates were true. Were all taken to be,
# nothing would teach it to tell them apart when the user says that fewer facts are missing.
_MOST_TRUE = 0.8
_ALIKE = 0.05  # Log odds that differ by less are adjusted as one.
_MOST_MORE = 0.1  # Where the floor must be higher, the assumed rate rises by up to so much.
_BINS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


class Bin(NamedTuple):
    """Candidates of about one probability: its mean, the estimated share true, and their number."""

    probability: float
    true: float
    facts: float


class _Examples(NamedTuple):
    rows: FeatureRows
    is_hidden: Bool[np.ndarray, " facts"]
    counts: Float[np.ndarray, " facts"]
    rates: Float[np.ndarray, " facts"]  # η: how many of its sort were hidden for each stored fact.


def fit_rough(
    default: LinkModel, hidden: FeatureRows, candidates: Sample, rates: np.ndarray
) -> LinkModel:
    """The model with only its rough part fitted, to examples whose far ends are guessed."""
    examples = _examples(default, hidden, candidates, rates)
    return replace(default, rough=_logistic(default, examples, default.assumed, default.rough))


def fit(
    default: LinkModel,
    hidden: FeatureRows,
    candidates: Sample,
    rates: Float[np.ndarray, " relations"],
) -> tuple[LinkModel, list[Bin]]:
    """The model, and how well it fits. `rates` are those at which relations' facts were hidden."""
    examples = _examples(default, hidden, candidates, rates)
    model = _fitted(default, examples, default.assumed, default.rough)
    losses = model.calibration.losses
    possible = _FLOORS[losses <= losses.min() + _RULED_OUT]
    if not possible[0] <= default.assumed <= possible[-1]:
        floor = float(np.clip(default.assumed, possible[0], possible[-1]))
        model = _fitted(default, examples, floor, model.logistic)
    more = float(np.clip(possible[0] - default.assumed, 0, _MOST_MORE))
    unlimited = replace(model, assumed=default.assumed + more, trust=np.inf)
    sure = unlimited.probabilities(hidden, unlimited.assumed) ** 2
    model = replace(unlimited, successes=np.bincount(hidden.relations, sure), trust=default.trust)
    return model, _bins(model, examples)


def _examples(
    default: LinkModel, hidden: FeatureRows, candidates: Sample, rates: np.ndarray
) -> _Examples:
    """In a relation with restatements, each sort of fact was hidden at a rate of its own."""
    size = len(hidden.relations)
    rows, counts = Sample.joined([Sample(hidden, np.ones(size)), candidates])
    relations = np.arange(rows.relations.max() + 1)
    usual = default.restatements.single_share(relations, USUAL_MISSING)
    restated = np.bincount(hidden.relations, hidden.column("restated") > 0, len(relations))
    shares = (restated + usual) / (np.bincount(hidden.relations, minlength=len(relations)) + 1)
    own = np.where(rows.column("restated"), shares[rows.relations], 1 - shares[rows.relations])
    return _Examples(
        rows, np.arange(len(counts)) < size, counts, rates[rows.relations] * own.clip(1e-3)
    )


def _offsets(
    model: LinkModel, examples: _Examples, floor: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What a floor adds to z, and the log odds of being hidden that the surest then have."""
    rates = Rates.of(examples.rows, model.restatements, floor)
    return rates.log_odds, np.log(examples.rates * model.ceilings(examples.rows) / rates.true)


def _logistic(default: LinkModel, examples: _Examples, floor: float, guess: Logistic) -> Logistic:
    lone = default.restatements.lone_share(examples.rows.relations)
    if_restated = np.clip(_MOST_TRUE * lone, _FLOORS[0], floor)
    floors = np.where(examples.rows.column("restated"), if_restated, floor)
    offsets, highest = _offsets(default, examples, floors)

    def link(linear: np.ndarray, _: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_odds = linear + offsets
        return highest + log_expit(log_odds), expit(-log_odds), np.zeros(len(linear))

    return default.logistic.fitted(*examples[:3], link, guess)


def _fitted(default: LinkModel, examples: _Examples, floor: float, guess: Logistic) -> LinkModel:
    """Fit z under one floor, and then adjust it for each of the others."""
    logistic = _logistic(default, examples, floor, guess)
    offsets, highest = _offsets(default, examples, floor)
    dispersion = _dispersion(examples, logistic.linear(examples.rows) + offsets, highest)
    examples = _merged(
        examples, np.column_stack([logistic.linear(examples.rows), offsets, highest])
    )
    linear, adjustments, losses = logistic.linear(examples.rows), [np.zeros(2)], []
    for each in _FLOORS.tolist():
        offsets, highest = _offsets(default, examples, each)
        adjustment, loss = _adjustment(examples, linear + offsets, highest, adjustments[-1])
        adjustments.append(adjustment)
        losses.append(loss)
    calibration = Calibration(_FLOORS, np.array(adjustments[1:]), np.array(losses) / dispersion)
    return replace(default, logistic=logistic, calibration=calibration)


def _dispersion(examples: _Examples, log_odds: np.ndarray, highest: np.ndarray) -> float:
    """How many times the loss overstates what the examples tell of the floor.

    It counts a candidate that stands for twenty as twenty that were each seen.
    """
    chances = expit(highest + log_expit(log_odds))
    slopes = (chances - examples.is_hidden) * expit(log_odds)
    if not (supposed := examples.counts @ slopes**2):
        return 1.0
    return float(np.square(examples.counts * slopes).sum() / supposed)


def _merged(examples: _Examples, figures: np.ndarray) -> _Examples:
    """One example in the place of all that have the same label and nearly the same `figures`."""
    keys = np.column_stack([np.round(figures / _ALIKE), examples.is_hidden]).astype(np.int16)
    _, firsts, places = np.unique(keys.view(np.int64), return_index=True, return_inverse=True)
    rows, is_hidden, counts, rates = examples
    return _Examples(
        rows.at(firsts), is_hidden[firsts], np.bincount(places.ravel(), counts), rates[firsts]
    )


def _adjustment(
    examples: _Examples, log_odds: np.ndarray, highest: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, float]:
    """The best weights of `Calibration.terms`, and the loss that they leave."""
    terms, (_, labels, counts, _) = Calibration.terms(log_odds), examples

    def loss(weights: np.ndarray) -> float:
        if weights[1] < _FLATTEST:
            return np.inf
        hidden = highest + log_expit(log_odds + terms @ weights)
        return cross_entropy(hidden, labels, counts) + _ADJUSTMENT * weights @ weights / 2

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        adjusted = log_odds + terms @ weights
        chances, slopes = expit(highest + log_expit(adjusted)), terms.T * expit(-adjusted)
        gradient = slopes @ (counts * (chances - labels)) + _ADJUSTMENT * weights
        information = (slopes * (counts * chances * (1 - chances))) @ slopes.T
        return gradient, information + _ADJUSTMENT * np.eye(2)

    best = newton(loss, derivatives, guess)
    return best, loss(best)


def _bins(model: LinkModel, examples: _Examples) -> list[Bin]:
    """The hidden facts stand in for the missing ones, scaled by the ratio of their rates."""
    rows, is_hidden, counts, rates = examples
    claimed = model.probabilities(rows, model.assumed)
    true = Rates.of(rows, model.restatements, model.assumed).true / rates
    bins, candidates = np.digitize(claimed, _BINS), counts * ~is_hidden
    amounts = (candidates, candidates * claimed, is_hidden * true)
    totals = zip(*(np.bincount(bins, each).tolist() for each in amounts), strict=True)
    return [Bin(p / n, min(1.0, true / n), n) for n, p, true in totals if n]
