"""What is known about each example, in a form that trees and linear models can read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._trees import Inputs, Rows

ROW, VALUE = Variable("X"), Variable("V")

MOST_CATEGORIES = 16  # Of one feature that are inputs: the commonest.
_LEAST_EXAMPLES = 3  # That a category needs to be an input of its own.


@dataclass(frozen=True, eq=False)
class Feature:
    """One number or category for each example, with the rule and the stored cells that give it."""

    name: str  # Unique, and the same over other rows: a saved model finds the feature by it.
    column: str  # The relation that it reads. An answer gathers its terms by this.
    values: Float[np.ndarray, " examples"]  # NaN if unknown. For a category, its place in the list.
    body: tuple[Atom, ...]  # Goals that lead from the example's entity `ROW` to its `VALUE`.
    facts: Callable[[int], Sequence[Atom]]  # A few stored facts behind one example's value.
    categories: Sequence[str] = ()
    is_date: bool = False  # Whether the values are seconds since 1970.
    words: str = ""  # What it is, such as "the mean of its last 8 results", if it is no plain cell.
    for_trees_only: bool = False  # Linear models skip words, which have their own, and keys.

    @cached_property
    def median(self) -> float:
        """Of the known values, if there are any."""
        return float(np.nanmedian(self.values))


@dataclass(frozen=True)
class Input:
    """A column of a learner's matrix: a feature's number, or 1 where it has this `category`."""

    feature: str
    category: str | None = None


def inputs_of(features: Sequence[Feature], rows: Rows) -> list[Input]:
    """An input for each number that varies in `rows`, and for each of the commonest categories."""
    inputs = []
    for feature in features:
        values = feature.values[rows]
        known = values[~np.isnan(values)]
        if not len(known) or (np.ptp(known) == 0 and len(known) == len(values)):
            continue
        if not feature.categories:
            inputs.append(Input(feature.name))
            continue
        found, counts = np.unique(known.astype(int), return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        if len(found) == 2:  # One of the two says all.
            commonest = np.array([0])
        commonest = commonest[(counts[commonest] >= _LEAST_EXAMPLES) | (len(found) == 2)]
        inputs += [Input(feature.name, feature.categories[n]) for n in found[commonest].tolist()]
    return inputs


def matrix(features: Mapping[str, Feature], inputs: Sequence[Input], rows: Rows) -> Inputs:
    """The inputs of `rows`. A feature that these examples lack is unknown in all of them."""
    table = np.full((len(inputs), len(rows)), np.nan)
    for column, each in zip(table, inputs, strict=True):
        feature = features.get(each.feature)
        if feature is None or bool(feature.categories) == (each.category is None):
            continue
        column[:] = feature.values[rows]
        if each.category is not None:
            is_listed = each.category in feature.categories
            place = feature.categories.index(each.category) if is_listed else -1
            column[:] = np.where(np.isnan(column), np.nan, column == place)
    return np.ascontiguousarray(table.T)
