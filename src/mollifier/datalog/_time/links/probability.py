"""The chance that a fact happens within the next span of time.

A score says which entity answers a query, given that some entity does. Whether one does follows
from how often the query was answered of late, and from what usually follows its source's latest
facts. A logistic model joins these.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int64
from scipy.special import expit

from mollifier.datalog._graph.directions import forward_of, is_backward
from mollifier.datalog._graph.matrices import rows_of
from mollifier.datalog._time.dates import DAY
from mollifier.datalog._time.links.evidence import Index
from mollifier.datalog._time.links.history import AGE_BANDS, Queries
from mollifier.datalog._time.links.ranking import Scored, best_cells, scored
from mollifier.datalog._time.links.scoring import Weights

_LATEST_EDGES = 400_000  # Sequels are counted, and queries to ask are sought, among these.
_FRESH_EDGES = 4000  # The very latest, whose likeliest sequels are asked about.
_NEW_RELATIONS = 5  # The commonest relations, which any busy source may take up.
_DATES = 16  # Calibration asks at so many dates.
_BUSIEST = 120  # At each, it takes so many of the busiest queries,
_OTHERS = 120  # and so many of the others at random.
_RARE = 0.02  # Added to a faded count before its logarithm is taken.
_UNSEEN_PREMISES = 10  # A sequel that came twice in two is not yet sure.
_HEAD = 1 << 32  # A key is a head's direction times this, plus a column of `Evidence.recent`.


@dataclass(frozen=True, eq=False)
class Sequels:
    """How often an edge was followed, at some age, by another between the same two entities."""

    keys: Int64[np.ndarray, " sequels"]
    rates: Float[np.ndarray, " sequels"]

    @classmethod
    def of(cls, index: Index, edges: np.ndarray) -> "Sequels":
        history, clock, edges = index.history, index.clock, edges[-_LATEST_EDGES:]
        heads = edges[is_backward(history.directions[edges]) == 0]
        owners, premises = index.recent_edges(history.queries.at(heads), history.targets[heads])
        keys = history.directions[heads[owners]] * _HEAD
        keys += index.columns(premises, history.times[heads[owners]])
        keys, counts = np.unique(keys, return_counts=True)
        keys, counts = keys[counts > 1], counts[counts > 1]
        directions, bands = np.divmod(keys % _HEAD, AGE_BANDS)
        period = history.directions[edges[0] : edges[-1] + 1]
        tried = np.bincount(period, minlength=history.direction_count)[directions]
        steps = np.diff(np.geomspace(1, clock.span / clock.step, AGE_BANDS), append=np.inf)
        rates = counts / (tried + _UNSEEN_PREMISES) / np.maximum(1, steps[bands])
        return cls(keys, np.minimum(rates, 1).astype(np.float32))

    def expected(self, found: Scored) -> Float[np.ndarray, " queries"]:
        """For each query, the sum over its candidates of their likeliest sequel's rate."""
        evidence, best = found.evidence, np.zeros(len(found.scores), np.float32)
        cells, rows = rows_of(evidence.recent), evidence.rows
        keys = evidence.directions[rows[cells]] * _HEAD + evidence.recent.indices
        np.maximum.at(best, cells, _looked_up(self.keys, self.rates, keys, 0))
        return np.bincount(rows, best * found.is_found, len(evidence.directions))

    def likeliest(self, columns: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column, the commonest of the `heads` to follow or -1, and its rate."""
        order = np.argsort(-self.rates, kind="stable")
        order = order[np.isin(self.keys[order] // _HEAD, heads)]
        known, first = np.unique(self.keys[order] % _HEAD, return_index=True)
        best, rates = self.keys[order[first]] // _HEAD, self.rates[order[first]]
        return _looked_up(known, best, columns, -1), _looked_up(known, rates, columns, 0)


@dataclass(frozen=True, eq=False)
class Calibration:
    sequels: Sequels
    coefficients: np.ndarray

    def __call__(self, found: Scored) -> np.ndarray:
        """The chance of each cell. The queries must lead from subjects to objects."""
        return expit(_inputs(found, self.sequels) @ self.coefficients)


def likely_queries(
    index: Index, sequels: Sequels, time: float, relations: Sequence[int]
) -> Queries:
    """Queries for the objects of these relations, those most likely to have an answer first."""
    history, everything = index.history, index.tallies["all"]
    nothing, heads = np.zeros(1, np.int64), forward_of(np.array(relations))
    [start], [end] = everything.spans(Queries(nothing, nothing, np.array([time])), nothing)
    edges = everything.timeline.items[start:end]
    fresh, width = edges[-_FRESH_EDGES:], history.direction_count
    following, rates = sequels.likeliest(index.columns(fresh, np.full(len(fresh), time)), heads)
    expected = (history.sources[fresh] * width + following)[following >= 0]
    edges = edges[np.isin(history.directions[edges], heads)][-_LATEST_EDGES:]
    sources, directions = history.sources[edges], history.directions[edges]
    commonest = np.argsort(-np.bincount(directions), kind="stable")[:_NEW_RELATIONS]
    new = np.add.outer(np.unique(sources) * width, np.intersect1d(commonest, directions))
    pairs = np.unique(np.concatenate([sources * width + directions, new.ravel(), expected]))
    queries = Queries(*np.divmod(pairs, width), np.full(len(pairs), time))
    own, source, direction, total = (
        index.tallies[name](queries, queries.sources)[:, 1:4].sum(axis=1)
        for name in ("query", "source", "direction", "all")
    )
    appeal = own + 0.1 * source * direction / (total + 1)
    appeal += 30 * np.bincount(pairs.searchsorted(expected), rates[following >= 0], len(pairs))
    return queries.at(np.argsort(-appeal, kind="stable"))


def calibrated(
    index: Index,
    weights: Weights,
    sequels: Sequels,
    start: float,
    within: float,
    relations: Sequence[int],
    seed: int,
) -> tuple[Calibration, np.ndarray, np.ndarray]:
    """Fitted to the facts from `start` on. With its claims there, and whether each came true."""
    from sklearn.linear_model import LogisticRegression

    generator, times = np.random.default_rng(seed), index.history.times
    dates = np.unique(times[times >= start])
    dates = dates[: max(1, np.count_nonzero(dates + within <= dates[-1] + DAY))]
    inputs, truth = [], []
    for time in dates[np.unique(np.linspace(0, len(dates) - 1, _DATES).astype(int))].tolist():
        queries = likely_queries(index, sequels, time, relations)
        places = np.arange(len(queries.times))
        others = generator.permutation(places[_BUSIEST:])[:_OTHERS]
        found = scored(index, weights, queries.at(np.append(places[:_BUSIEST], others)))
        cells = best_cells(found.evidence, found.scores, 10)
        asked = found.queries.at(found.evidence.rows[cells])
        inputs.append(_inputs(found, sequels)[cells])
        truth.append(index.happened(asked, found.evidence.targets[cells], asked.times + within))
    table, came_true = np.vstack(inputs), np.concatenate(truth)
    # One cell that came true and one that did not keep the fit finite where all are alike.
    middle = np.tile(table.sum(axis=0) / max(1, len(table)), (2, 1))
    fitted = LogisticRegression(C=1.0, solver="newton-cholesky")
    fitted.fit(np.vstack([table, middle])[:, 1:], np.append(came_true, [False, True]))
    coefficients = np.append(fitted.intercept_, fitted.coef_)
    coefficients[1] = max(coefficients[1], 0.0)  # A higher score never lowers a probability.
    return Calibration(sequels, coefficients), expit(table @ coefficients), came_true


def _inputs(found: Scored, sequels: Sequels) -> np.ndarray:
    """Only the second differs among the cells of one query."""
    context, expected = found.evidence.context, sequels.expected(found)
    # The counts are many, so they are scaled down, which makes the fit more wary of them.
    counts = 0.2 * np.hstack([context, np.log(np.expm1(context) + _RARE)])
    rates = [np.log(expected + _RARE / 4), 3 * np.minimum(expected, 1)]
    own = np.column_stack([counts, *rates])[found.evidence.rows]
    return np.column_stack([np.ones(len(own)), np.minimum(found.log_shares, 0), own])


def _looked_up(
    keys: np.ndarray, values: np.ndarray, wanted: np.ndarray, otherwise: int
) -> np.ndarray:
    """`keys` are in order."""
    if not len(keys):
        return np.full(len(wanted), otherwise, values.dtype)
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], otherwise)
