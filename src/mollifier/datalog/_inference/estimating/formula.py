"""All that is fitted for one attribute: its rules, their combination, and its intervals."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mollifier.datalog._inference.estimating.combination import Combination, Combined, Suggestions
from mollifier.datalog._inference.estimating.noise import Vector
from mollifier.datalog._inference.estimating.paths import Found, Path, Paths
from mollifier.datalog._inference.estimating.rules import FEWEST_EXAMPLES, Typical, ValueRule

COVERAGE = 0.8
_MOST_EXAMPLES = 3000  # Stored values to fit on. More would barely move a few dozen parameters.
_MOST_RULES, _FOLDS = 20, 5
_RECURRING = 10  # Times that each value occurs, on average, for a new one to be unlikely.
_DISTINCT = 0.03  # The mean squared gap, in variances, below which one rule repeats another.


class Formula(NamedTuple):
    typical: Typical
    rules: Sequence[ValueRule]
    combination: Combination
    # For an entity with no other stored value. Gaps come together, but few examples may show it.
    fallback: Combination | None
    reach: float = 0.0  # Of an interval, each way, in square roots of the variance.
    usual_variance: float = 0.0  # The median, where only stored values are used.
    least: float = -np.inf  # 0 for a number that is never negative.
    choices: Vector | None = None  # In order, if the same few values recur, as prices may.

    def apply(self, found: Sequence[Found], rows: int) -> tuple[Suggestions, Combined]:
        """From what each rule's path found for so many entities."""
        suggested = Suggestions.of(self.rules, found, self.typical, rows)
        combined = self.combination.combine(suggested)
        if self.fallback is not None:
            has_own = np.zeros(rows, bool)
            for rule, own in zip(self.rules, found, strict=True):
                has_own[own.rows[own.variance == 0]] |= rule.path.needs_own_value
            for whole, part in zip(combined, self.fallback.combine(suggested), strict=True):
                whole[~has_own] = part[~has_own]
        return suggested, combined

    def possible(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the attribute can have, in its own units."""
        if self.choices is None:
            return values.clip(self.least)
        return self.choices[((self.choices[1:] + self.choices[:-1]) / 2).searchsorted(values)]


def fit(paths: Paths, attribute: str) -> Formula:
    """Each stored value is an example, to be estimated from all the others."""
    holders = np.random.default_rng(0).permutation(paths.columns.holders(attribute))
    examples = _Examples(paths, attribute, holders[:_MOST_EXAMPLES])
    found = examples.best_paths()
    formula = examples.formula(found, np.ones(len(examples.values), bool))
    errors, variances = examples.held_out(found)
    # The conformal quantile: a new error is as likely to take any rank among these.
    rank = min(1, COVERAGE * (len(errors) + 1) / len(errors))
    reach = np.quantile(np.abs(errors) / np.sqrt(variances), rank, method="inverted_cdf")
    stored, is_date = paths.columns.graph.values[attribute]
    distinct = np.unique(np.fromiter(stored.values(), float))
    return formula._replace(
        reach=float(reach),
        usual_variance=float(np.median(variances)),
        least=-np.inf if is_date or distinct[0] < 0 else 0,
        choices=distinct if len(distinct) * _RECURRING <= len(stored) else None,
    )


class _Examples:
    def __init__(self, paths: Paths, attribute: str, holders: np.ndarray) -> None:
        self._paths, self._attribute, self._holders = paths, attribute, holders
        self.values = paths.columns.scaled(attribute)[holders]

    def best_paths(self) -> dict[Path, Found]:
        """Peers are tried again with the most telling of the entity's own attributes as control."""
        typical, rules, found = Typical.of(self.values), list[ValueRule](), dict[Path, Found]()

        def consider(path: Path) -> None:
            own = self._paths.find(path, self._holders, self._paths.stored)
            if (rule := self._rule(path, own, typical)) and rule.gain > 0:
                rules.append(rule)
                found[path] = own

        tried = [*self._paths.candidates(self._attribute, self._holders, FEWEST_EXAMPLES)]
        for path in tried:
            consider(path)
        if own := [rule for rule in rules if not rule.path.directions]:
            control = max(own, key=lambda rule: rule.gain).path.attribute
            for path in (path for path in tried if path.is_to_peers):
                consider(path._replace(control=control))
        suggested = Suggestions.of(rules, [*found.values()], typical, len(self.values))
        return {rules[place].path: found[rules[place].path] for place in _chosen(suggested)}

    def formula(self, found: Mapping[Path, Found], chosen: np.ndarray) -> Formula:
        """Fitted to the `chosen` examples."""
        typical = Typical.of(self.values[chosen])
        fitted = (self._rule(p, own.at(chosen[own.rows]), typical) for p, own in found.items())
        rules = [rule for rule in fitted if rule]
        suggested = Suggestions.of(rules, [found[r.path] for r in rules], typical, len(chosen))
        suggested, is_own = Suggestions(*(table[chosen] for table in suggested)), _own(rules)
        fit = partial(Combination.fitted, values=self.values[chosen], floor=typical.floor)
        fallback = fit(suggested.without(is_own)) if is_own.any() else None
        return Formula(typical, rules, fit(suggested), fallback)

    def held_out(self, found: Mapping[Path, Found]) -> tuple[Vector, Vector]:
        """Each example's error and variance, under a formula that was fitted without it."""
        size = len(self.values)
        errors, variances, folds = np.zeros(size), np.ones(size), np.arange(size) % _FOLDS
        for fold in range(min(size, _FOLDS) if size > 1 else 0):
            formula = self.formula(found, folds != fold)
            _, combined = formula.apply([found[rule.path] for rule in formula.rules], size)
            own = folds == fold
            errors[own] = (combined.values - self.values)[own]
            variances[own] = combined.variances[own]
        return errors, variances

    def _rule(self, path: Path, found: Found, typical: Typical) -> ValueRule | None:
        if len(found.rows) < FEWEST_EXAMPLES:
            return None
        scale = self._paths.columns.scale
        is_like = path.attribute and scale(path.attribute).compares_with(scale(self._attribute))
        return ValueRule.fitted(path, found, self.values[found.rows], typical, bool(is_like))


def _chosen(suggested: Suggestions) -> list[int]:
    """Each next rule adds most to the precision of those before it, and repeats none of them."""
    precisions = 1 / suggested.variances
    total, precisions = precisions[:, -1].copy(), precisions[:, :-1]
    left, chosen = [*range(precisions.shape[1])], list[int]()
    while left and len(chosen) < _MOST_RULES:
        best = left.pop(int(np.log1p(precisions[:, left] / total[:, None]).sum(axis=0).argmax()))
        own = precisions[:, best] > 0
        gaps = suggested.values[own][:, chosen] - suggested.values[own, best, None]
        differences = np.minimum(gaps**2 * precisions[own, best, None], 1).mean(axis=0)
        if (differences > _DISTINCT).all():
            chosen.append(best)
            total += precisions[:, best]
    return chosen


def _own(rules: Sequence[ValueRule]) -> np.ndarray:
    """Which columns of the suggestions need another of the entity's own values."""
    return np.array([*(rule.path.needs_own_value for rule in rules), False])
