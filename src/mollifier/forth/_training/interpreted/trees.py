"""Small decision trees over the values that a hole observes: thresholds, comparisons and labels."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from mollifier.forth._exact.rules import Condition
from mollifier.forth._exact.tables import Comparison
from mollifier.forth._python.interpreter.data import is_number
from mollifier.forth._sketch.choices import Cells, Rule, holds
from mollifier.forth._training.thresholds import roundest

FEW = 8  # A cell with at most this many values may be a label, even if they are numbers.
_TABLE_SPAN = 256  # Whole numbers that lie further apart than this are quantities.
_MOST_LABELS = 128  # The commonest values of a cell, each of which a test may single out.
_PURE = 1e-9
_FAVOUR = 1e-6  # Of splits that gain as much, one that needs no constant wins.


def is_scale(column: Collection[Any]) -> bool:
    """Whether these values are quantities, which new inputs will rarely repeat."""
    numbers = {value for value in column if is_number(value)}
    return len(numbers) > FEW and (
        max(numbers) - min(numbers) > _TABLE_SPAN or any(value % 1 for value in numbers)
    )


def cut_between(column: int, low: float, high: float, below: Rule, above: Rule) -> Condition:
    """A threshold that parts two neighbouring values."""
    if (cut := roundest(low, high)) == low:
        return Condition(Comparison(column, constant=cut), ">", above, below)
    return Condition(Comparison(column, constant=cut), "<", below, above)


class _Split(NamedTuple):
    gain: float
    test: Condition  # Its sides are not filled in.
    passes: np.ndarray  # For each row.


class Trees:
    """Grows trees over fixed `rows`, best split first. Without `thresholds`, cells only compare."""

    def __init__(self, rows: Sequence[Cells], *, thresholds: bool = True) -> None:
        self.rows, columns = rows, list(zip(*rows, strict=True))
        tests = [
            (Comparison(*pair), symbol)
            for pair in itertools.combinations(range(len(columns)), 2)
            if all(len(set(columns[n])) > 2 for n in pair)
            for symbol in ("<", ">", "==")
        ]
        favoured = len(tests)
        for n, column in enumerate(columns):
            counts = Counter(column)
            labels = [v for v in counts if not is_number(v) or len(counts) <= FEW]
            labels = [True] if all(type(v) is bool for v in counts) else labels
            labels.sort(key=lambda value: -counts[value])
            tests += [(Comparison(n, constant=value), "==") for value in labels[:_MOST_LABELS]]
        self.tests = [Condition(*test, (0,), (0,)) for test in tests]
        answers = [[_answer(*test, row) for row in rows] for test in tests]
        self.answers = np.array(answers, float).reshape(len(tests), len(rows))
        self.undefined = np.isnan(self.answers)
        self.answers[self.undefined] = 0
        self.favour = _FAVOUR * (np.arange(len(tests)) < favoured)
        self.numbers = {
            n: np.array([v if is_number(v) and abs(v) < 1e300 else np.nan for v in column], float)
            for n, column in enumerate(columns)
            if thresholds and any(map(is_number, column))
        }

    def grow(self, weights: np.ndarray, most_leaves: int) -> tuple[Rule, np.ndarray]:
        """A rule for the weight of each option in each row, and each row's leaf's total weights."""
        members = [np.flatnonzero(weights.sum(1) > 0)]
        leaf_of = np.zeros(len(self.rows), int)
        offers, splits = {0: self._best_split(members[0], weights)}, {}
        while len(offers) < most_leaves and any(offers.values()):
            gains = {node: offer.gain for node, offer in offers.items() if offer}
            split = offers.pop(node := max(gains, key=gains.__getitem__))
            assert split is not None
            splits[node] = split.test, len(members)
            for side in (split.passes, ~split.passes):
                leaf_of[(leaf_of == node) & side] = len(members)
                members.append(members[node][side[members[node]]])
                is_last = len(splits) + 1 >= most_leaves
                offers[len(members) - 1] = (
                    None if is_last else self._best_split(members[-1], weights)
                )
        totals = np.array([weights[rows].sum(0) for rows in members])

        def rule(node: int) -> Rule:
            if node not in splits:
                return (int(totals[node].argmax()),)
            test, first = splits[node]
            then, otherwise = rule(first), rule(first + 1)
            return then if then == otherwise else test._replace(then=then, otherwise=otherwise)

        return rule(0), totals[leaf_of]

    def random_rule(self, options: int, random: np.random.Generator) -> Rule:
        """Each option for one stretch of the values of some cell."""
        numbers = list(self.numbers.values())[random.integers(len(self.numbers))]
        cuts = np.sort(random.choice(numbers, options - 1))
        labels = random.permutation(options)[np.searchsorted(cuts, numbers)]
        return self.grow(np.eye(options)[labels], options)[0]

    def _best_split(self, members: np.ndarray, weights: np.ndarray) -> _Split | None:
        own = weights[members]
        total = own.sum(0)
        if (impurity := _entropy(total)) <= _PURE or len(members) < 2:
            return None

        def gains(left: np.ndarray) -> np.ndarray:
            return 1 + impurity - _entropy(left) - _entropy(np.maximum(total - left, 0))

        best, answers = (
            _Split(0, Condition(Comparison(0), "", (), ()), members),
            self.answers[:, members],
        )
        passing = answers.sum(1)
        usable = (passing > 0) & (passing < len(members)) & ~self.undefined[:, members].any(1)
        if usable.any():
            found = (gains(answers @ own) + self.favour) * usable
            best = _Split(found.max(), self.tests[found.argmax()], self.answers[found.argmax()] > 0)
        for column, numbers in self.numbers.items():
            order = np.argsort(values := numbers[members])
            rises = np.diff(values[order]) > 0
            if rises.any() and not np.isnan(values).any():
                found = (gains(own[order].cumsum(0)[:-1]) + _FAVOUR / 2) * rises
                if found[at := found.argmax()] > best.gain:
                    low, high = (self.rows[members[n]][column] for n in order[at : at + 2])
                    test = cut_between(column, low, high, (0,), (0,))
                    cut = test.comparison.constant
                    best = _Split(
                        found[at], test, numbers < cut if test.symbol == "<" else numbers > cut
                    )
        return best if best.gain else None


def _answer(comparison: Comparison, symbol: str, row: Cells) -> float:
    try:
        return holds(comparison, symbol, row)
    except TypeError:
        return math.nan


def _entropy(weights: np.ndarray) -> Any:
    """The entropy of the options, times their total weight."""
    total = weights.sum(-1)
    return xlogy(total, total) - xlogy(weights, weights).sum(-1)
