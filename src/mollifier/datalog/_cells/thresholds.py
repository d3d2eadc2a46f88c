"""Boosted trees as evidence. A path from a root is a rule, and the cells it read are its proof."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Reason, Shares, Term, within
from mollifier.datalog._cells.features import Feature, Input, matrix
from mollifier.datalog._language.syntax import Atom, Compound, Value, Variable
from mollifier.datalog._trees import Rows, Trees

_ROWS_AT_ONCE = 256


class Condition(NamedTuple):
    input: int
    threshold: float
    is_above: bool
    is_unknown: bool  # Whether the row came this way because it lacks the input.


@dataclass(frozen=True, eq=False)
class Thresholds:
    inputs: list[Input]
    trees: list[Trees]  # For each split.
    is_binary: bool = False  # Then one output, the log odds, is shared between the two classes.

    def __call__(self, clues: Clues, rows: Rows, shares: Shares) -> np.ndarray:
        table = matrix(clues.features, self.inputs, rows)
        sums = np.zeros((len(rows), self.trees[0].outputs))
        for trees, share in zip(self.trees, shares.T, strict=True):
            sums[share > 0] += share[share > 0, None] * trees(table[share > 0])
        return sums * [-0.5, 0.5] if self.is_binary else sums

    @property
    def rounds(self) -> int:
        return len(self.trees[0].roots) // self.trees[0].outputs

    def times(self, factor: float) -> "Thresholds":
        return replace(
            self, trees=[replace(t, value=t.value * np.float64(factor)) for t in self.trees]
        )

    def terms(
        self,
        clues: Clues,
        rows: Rows,
        shares: Shares,
        outputs: Int[np.ndarray, " rows"],
    ) -> Iterator[list[Term]]:
        """For each row, a term for each column: what the steps that read it added to an output.

        Its rule is the path that ends in the weightiest of those steps. What the roots held before
        any step is left to the caller, as a prior.
        """
        if not self.inputs:
            yield from ([] for _ in rows)
            return
        if self.is_binary:
            shares, outputs = (
                shares * (outputs[:, None] - 0.5) * (outputs[:, None] < 2),
                0 * outputs,
            )
        shares, outputs = within(shares, outputs, self.trees[0].outputs)
        features = [clues.features.get(each.feature) for each in self.inputs]
        columns, group = np.unique([f.column if f else "" for f in features], return_inverse=True)
        rules = _Rules(self, clues)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(first, first + _ROWS_AT_ONCE)
            table = matrix(clues.features, self.inputs, rows[some])
            sums, best = self._gathered(table, shares[some], outputs[some], group)
            for row, own, weights, steps in zip(
                rows[some], table, sums.tolist(), best.tolist(), strict=True
            ):
                yield [
                    Term(weight, "thresholds", column, partial(rules.reason, int(row), own, step))
                    for column, weight, step in zip(columns.tolist(), weights, steps, strict=True)
                    if weight and column
                ]

    def _gathered(
        self, table: np.ndarray, shares: Shares, outputs: np.ndarray, group: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum for each group of inputs, and the step that did most toward that sum.

        A step is the node that it leads to, times the number of splits, plus the split.
        """
        width, found = group.max() + 1, []
        for split, (trees, share) in enumerate(zip(self.trees, shares.T, strict=True)):
            own = np.arange(0, len(trees.roots), trees.outputs) + outputs[:, None]
            levels = np.stack(trees.paths(table, trees.roots[own]))
            gains = (trees.value[levels[1:]] - trees.value[levels[:-1]]) * share[:, None]
            cells = group[trees.input[levels[:-1]]] + width * np.arange(len(table))[:, None]
            found.append(
                [each.ravel() for each in (cells, gains, levels[1:] * len(self.trees) + split)]
            )
        cells, gains, steps = map(np.concatenate, zip(*found, strict=True))
        sums = np.bincount(cells, gains, len(table) * width)
        toward, most = gains * np.sign(sums)[cells], np.zeros(len(sums))
        np.maximum.at(most, cells, toward)
        best, is_best = np.zeros(len(sums), int), toward == most[cells]
        best[cells[is_best]] = steps[is_best]
        return sums.reshape(-1, width), best.reshape(-1, width)


class _Rules:
    """Paths as rules, each with how it does on the rows whose target is known."""

    def __init__(self, thresholds: Thresholds, clues: Clues) -> None:
        self._thresholds, self._clues = thresholds, clues
        self._rows = clues.examples
        self._table: Callable[[], np.ndarray] = cache(
            lambda: matrix(clues.features, thresholds.inputs, self._rows).T.copy()
        )
        self._parents = cache(self._find_parents)
        self._rule = cache(self._make_rule)

    def reason(self, row: int, inputs: np.ndarray, step: int) -> Reason:
        node, split = divmod(step, len(self._thresholds.trees))
        trees, parents = self._thresholds.trees[split], self._parents(split)
        path: dict[tuple[int, bool], Condition] = {}
        while (parent := parents[node]) >= 0:  # Of two bounds on one side, the lower node's counts.
            place, is_above = int(trees.input[parent]), bool(trees.children[parent, 1] == node)
            is_unknown = bool(np.isnan(inputs[place]))
            condition = Condition(place, float(trees.threshold[parent]), is_above, is_unknown)
            path.setdefault((place, is_above or is_unknown), condition)
            node = parent
        conditions = tuple(reversed(path.values()))
        known = dict.fromkeys(self._feature(each) for each in conditions if not each.is_unknown)
        body, targets = self._rule(conditions)
        facts = dict.fromkeys(fact for feature in known for fact in feature.facts(row))
        return Reason(
            wording.rule_for(self._clues.target, wording.ANSWER, body), list(facts), targets=targets
        )

    def _feature(self, condition: Condition) -> Feature:
        missing = self._thresholds.inputs[condition.input].feature
        return self._clues.features.get(missing) or Feature(
            missing, missing, np.empty(0), (Atom(missing, ()),), lambda row: ()
        )

    def _find_parents(self, split: int) -> list[int]:
        children = self._thresholds.trees[split].children
        parents, nodes = np.full(len(children), -1), np.arange(len(children))
        branches = nodes[children[:, 0] != nodes]
        parents[children[branches]] = branches[:, None]
        return parents.tolist()

    def _make_rule(self, conditions: tuple[Condition, ...]) -> tuple[list[Atom], np.ndarray]:
        """The rule's body, and the targets of the rows that it holds of."""
        goals, holds = list[Atom](), np.ones(len(self._rows), bool)
        numbers = list(dict.fromkeys(self._feature(each).name for each in conditions))
        for each in conditions:
            feature, values = self._feature(each), self._table()[each.input]
            category = self._thresholds.inputs[each.input].category
            suffix = str(numbers.index(feature.name) + 1) * (len(numbers) > 1)
            goals += _goals(feature, category, each, values, suffix)
            passes = values > each.threshold if each.is_above else values <= each.threshold
            holds &= np.isnan(values) if each.is_unknown else passes
        return list(dict.fromkeys(goals)), self._clues.target.values[self._rows[holds]]


def _goals(
    feature: Feature, category: str | None, condition: Condition, seen: np.ndarray, suffix: str
) -> list[Atom]:
    if condition.is_unknown:
        return [wording.denied(wording.having(feature.body, Variable("_#"), suffix))]
    if category is not None:
        goals = wording.having(feature.body, category, suffix)
        return goals if condition.is_above else [wording.denied(goals)]
    value = Variable(f"V{suffix}")
    goals = wording.having(feature.body, value, suffix)
    if not np.isfinite(condition.threshold * 2):  # The step only asked whether it is known.
        return goals
    bound = _roundest(condition.threshold, seen, feature.is_date)
    return [*goals, Compound.of(">" if condition.is_above else "=<", value, bound)]


def _roundest(threshold: float, seen: np.ndarray, is_date: bool) -> Value:
    """A bound with few digits that parts the values seen as `threshold` does."""
    if is_date:
        return wording.value_text(threshold // 1, is_date)
    below = seen[seen <= threshold].max(initial=-np.inf)
    above = seen[seen > threshold].min(initial=np.inf)
    for digits in range(1, 12):
        for near in (below, threshold):
            if below <= (bound := float(f"{near:.{digits}g}")) < above and np.isfinite(bound):
                return wording.value_text(bound, is_date)
    return wording.value_text(threshold, is_date)
