"""Linear models over a row's features: a robust one for numbers, and a logistic one for classes."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float, Int

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Reason, Shares, Term, within
from mollifier.datalog._cells.features import VALUE, Input, matrix
from mollifier.datalog._cells.scales import Scale, is_skewed, typical_size
from mollifier.datalog._language.syntax import Compound
from mollifier.datalog._trees import Rows, Split

_CLIP = 2.0  # An input counts as no farther outside its usual range than so many times its width.
_REWEIGHTINGS = 6
_OUTLIER = 2.0  # An error of so many times the median one halves an example's weight.
_COMPARISONS: dict[int, tuple[str, Callable[..., np.ndarray]]] = {
    -1: ("<", np.less),
    0: ("=:=", np.equal),
    1: (">", np.greater),
}
_SHRINKING = 0.02  # Added to each input's variance within a class, which may else be 0.
_LOGISTIC_C = 0.5  # The inverse of the penalty, as scikit-learn counts it.


@dataclass(frozen=True, eq=False)
class Standard:
    """Inputs with mean 0 and variance 1. An unknown one is what the known ones suggest for it."""

    inputs: list[Input]
    scales: list[Scale]
    bounds: Float[np.ndarray, "2 inputs"]
    means: Float[np.ndarray, " inputs"]
    deviations: Float[np.ndarray, " inputs"]
    precision: Float[np.ndarray, "inputs inputs"]  # The inverse of their covariance.

    @classmethod
    def of(cls, clues: Clues, inputs: Sequence[Input], rows: Rows, in_logs: bool) -> "Standard":
        """A skewed input is there twice, as it is and as a logarithm. With `in_logs`, any is."""
        chosen, scales = list(inputs), [Scale()] * len(inputs)
        for each, column in zip(inputs, matrix(clues.features, inputs, rows).T, strict=True):
            known = column[~np.isnan(column)]
            is_quantity = len(np.unique(known)) > 2 and not clues.features[each.feature].is_date
            if is_quantity and (in_logs or is_skewed(known)):
                scale = Scale.logarithmic(known)
                chosen, scales = (
                    chosen + [each] * bool(scale.knee),
                    scales + [scale] * bool(scale.knee),
                )
        table = _scaled(clues, chosen, scales, rows)
        low, high = np.nanquantile(table, [0.02, 0.98], axis=0).reshape(2, -1)
        width = np.where(high > low, _CLIP * (high - low), np.inf)
        bounds = np.stack([low - width, high + width])
        table = table.clip(*bounds)
        means, deviations = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        deviations[deviations <= 1e-12 * np.abs(means)] = 1
        table = (table - means) / deviations
        filled, identity = np.nan_to_num(table), np.eye(len(chosen))
        for _ in range(3 if np.isnan(table).any() else 1):
            precision = np.linalg.inv((filled.T @ filled + identity) / len(rows) + 1e-4 * identity)
            filled = _completed(table, precision)
        return cls(chosen, scales, bounds, means, deviations, precision)

    def __call__(self, clues: Clues, rows: Rows) -> Float[np.ndarray, "rows inputs"]:
        """With a last column of ones."""
        table = _scaled(clues, self.inputs, self.scales, rows).clip(*self.bounds)
        table = _completed((table - self.means) / self.deviations, self.precision)
        return np.column_stack([table, np.ones(len(rows))])


@dataclass(frozen=True, eq=False)
class Linear:
    standard: Standard
    weights: Float[np.ndarray, "splits inputs outputs"]

    def __call__(self, clues: Clues, rows: Rows, shares: Shares) -> np.ndarray:
        return np.einsum("rs,sro->ro", shares, self.standard(clues, rows) @ self.weights)

    def times(self, factor: float) -> "Linear":
        return replace(self, weights=self.weights * factor)

    def terms(
        self, clues: Clues, rows: Rows, shares: Shares, outputs: Int[np.ndarray, " rows"]
    ) -> Iterator[list[Term]]:
        """For each row, a term for each column that it has. The rest of the sum is a prior."""
        shares, outputs = within(shares, outputs, self.weights.shape[2])
        weights = np.einsum("rs,sir->ri", shares, self.weights[:, :-1, outputs])
        inputs = self.standard.inputs
        is_known = ~np.isnan(matrix(clues.features, inputs, rows))
        products = self.standard(clues, rows)[:, :-1] * weights * is_known
        names = list(dict.fromkeys(each.feature for each in inputs))
        sums = products @ np.equal.outer([each.feature for each in inputs], names)
        for row, own in zip(rows.tolist(), sums.tolist(), strict=True):
            yield [
                Term(
                    weight, "trend", clues.features[name].column, partial(_reason, clues, name, row)
                )
                for name, weight in zip(names, own, strict=True)
                if weight
            ]


def fit_number(
    standard: Standard, table: np.ndarray, target: np.ndarray, splits: Sequence[Split], ridge: float
) -> Linear:
    """Ridge regression in which far-off examples count for little, as under Cauchy's noise."""
    penalty = ridge * np.diag(np.append(np.ones(table.shape[1] - 1), 1e-9))
    fitted = []
    for rows, _ in splits:
        inputs, middle = table[rows], np.median(target[rows])
        errors = wanted = target[rows] - middle
        for _ in range(_REWEIGHTINGS):
            trust = 1 / (1 + (errors / (_OUTLIER * typical_size(errors))) ** 2)
            weighted = inputs.T * trust
            weights = np.linalg.solve(weighted @ inputs + penalty, weighted @ wanted)
            errors = wanted - inputs @ weights
        weights[-1] += middle
        fitted.append(weights[:, None])
    return Linear(standard, np.stack(fitted))


def fit_classes(
    standard: Standard, table: np.ndarray, classes: np.ndarray, count: int, splits: Sequence[Split]
) -> Linear:
    """Each class's log odds beyond its share of the examples, with a mean of 0 over the classes."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((len(splits), table.shape[1], count))
    for own, (rows, _) in zip(weights, splits, strict=True):
        present, sizes = np.unique(classes[rows], return_counts=True)
        if len(present) < 2 or table.shape[1] < 2:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping early is a mild penalty.
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(C=_LOGISTIC_C, max_iter=40, tol=1e-3)
            fitted.fit(table[rows, :-1], classes[rows])
        found = np.vstack([fitted.coef_.T, fitted.intercept_])
        found = np.hstack([0 * found, found]) if len(present) == 2 else found
        found[-1] -= np.log(sizes)
        own[:, present] = found - found.mean(axis=1, keepdims=True)
    return Linear(standard, weights)


def fit_many_classes(
    standard: Standard, table: np.ndarray, classes: np.ndarray, count: int, splits: Sequence[Split]
) -> Linear:
    """The same by linear discriminant analysis, whose cost hardly grows with the classes."""
    weights, identity = np.zeros((len(splits), table.shape[1], count)), np.eye(table.shape[1] - 1)
    for own, (rows, _) in zip(weights, splits, strict=True):
        inputs, members = table[rows, :-1], np.eye(count)[classes[rows]]
        means = members.T @ inputs / (members.sum(axis=0)[:, None] + 1)
        within = inputs - means[classes[rows]]
        own[:-1] = np.linalg.solve(within.T @ within / len(rows) + _SHRINKING * identity, means.T)
        own[-1] = -np.einsum("ci,ic->c", means, own[:-1]) / 2
    return Linear(standard, weights)


def _scaled(
    clues: Clues, inputs: Sequence[Input], scales: Sequence[Scale], rows: Rows
) -> np.ndarray:
    table = matrix(clues.features, inputs, rows)
    for column, scale in zip(table.T, scales, strict=True):
        column[:] = scale.forward(column)
    return table


def _completed(table: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """With each unknown input at its mean given the row's others, were they jointly normal."""
    unknown, filled = np.isnan(table), np.nan_to_num(table)
    pulls, counts = filled @ precision, unknown.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike[:, None], 1 + len(alike) * count**2 // 1_000_000):
            places = np.nonzero(unknown[rows[:, 0]])[1].reshape(-1, count)
            among = precision[places[:, :, None], places[:, None, :]]
            filled[rows, places] = -np.linalg.solve(among, pulls[rows, places, None])[..., 0]
    return filled


def _reason(clues: Clues, name: str, row: int) -> Reason:
    """A number's rule says on which side of the typical value it lies."""
    feature, rows = clues.features[name], clues.examples
    value, note = float(feature.values[row]), ""
    compare: Callable[..., np.ndarray]
    if feature.categories:
        body, compare = wording.having(feature.body, feature.categories[int(value)]), np.equal
    else:
        own, usual = (wording.short_text(each, feature.is_date) for each in (value, feature.median))
        operator, compare = _COMPARISONS[int(np.sign(value - feature.median))]
        body, value = [*feature.body, Compound.of(operator, VALUE, usual)], feature.median
        note = f"{wording.called(feature)} is {own}, where {usual} is typical"
    targets = clues.lent[rows[compare(feature.values[rows], value)]]
    rule = wording.rule_for(clues.target, wording.ANSWER, body)
    return Reason(rule, feature.facts(row), note, targets)
