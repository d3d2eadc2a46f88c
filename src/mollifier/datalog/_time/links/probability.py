"""The chance that a fact happens within the next span of time.

A score says which entity answers a query, given that some entity does. Whether one does follows
from how often the query was answered of late. A logistic model joins the two.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from mollifier.datalog._time.dates import DAY
from mollifier.datalog._time.links.evidence import Index
from mollifier.datalog._time.links.history import Queries
from mollifier.datalog._time.links.ranking import Scored, best_cells, scored
from mollifier.datalog._time.links.scoring import Weights

_LATEST_EDGES = 400_000  # Queries to ask are sought among these.
_NEW_RELATIONS = 5  # The commonest relations, which any busy source may take up.
_DATES, _BUSIEST, _OTHERS = 16, 120, 120  # Calibration's dates, and the queries at each.
_RARE = 0.02  # Added to a faded count before its logarithm is taken.


def chances(coefficients: np.ndarray, found: Scored) -> np.ndarray:
    """Of each cell. The queries must lead from subjects to objects."""
    return expit(_inputs(found) @ coefficients)


def likely_queries(index: Index, time: float, relations: Sequence[int]) -> Queries:
    """Queries for the objects of these relations, those most likely to have an answer first."""
    history, everything = index.history, index.tallies["all"]
    nothing = np.zeros(1, np.int64)
    spans = everything.spans(Queries(nothing, nothing, np.array([time])), nothing)
    edges = everything.timeline.items[spans.starts[0] : spans.ends[0]]
    edges = edges[np.isin(history.directions[edges], 2 * np.array(relations))][-_LATEST_EDGES:]
    sources, directions = history.sources[edges], history.directions[edges]
    width = 2 * len(history.relations)
    commonest = np.argsort(-np.bincount(directions), kind="stable")[:_NEW_RELATIONS]
    new = np.add.outer(np.unique(sources) * width, np.intersect1d(commonest, directions))
    pairs = np.union1d(sources * width + directions, new)
    queries = Queries(*np.divmod(pairs, width), np.full(len(pairs), time))
    own, source, direction, total = (
        index.tallies[name](queries, queries.sources)[:, 1:4].sum(axis=1)
        for name in ("query", "source", "direction", "all")
    )
    return queries.at(np.argsort(-(own + 0.1 * source * direction / (total + 1)), kind="stable"))


def calibrated(
    index: Index, weights: Weights, start: float, within: float, relations: Sequence[int], seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients fitted to the facts from `start` on, with their claims and what came true."""
    from sklearn.linear_model import LogisticRegression

    generator, times = np.random.default_rng(seed), index.history.times
    dates = np.unique(times[times >= start])
    dates = dates[: max(1, np.count_nonzero(dates + within <= dates[-1] + DAY))]
    inputs, truth = [], []
    for time in dates[np.unique(np.linspace(0, len(dates) - 1, _DATES).astype(int))].tolist():
        queries = likely_queries(index, time, relations)
        places = np.arange(len(queries.times))
        others = generator.permutation(places[_BUSIEST:])[:_OTHERS]
        found = scored(index, weights, queries.at(np.append(places[:_BUSIEST], others)))
        cells = best_cells(found.evidence, found.scores, 10)
        asked = found.queries.at(found.evidence.rows[cells])
        inputs.append(_inputs(found)[cells])
        truth.append(index.happened(asked, found.evidence.targets[cells], asked.times + within))
    table, came_true = np.vstack(inputs), np.concatenate(truth)
    # One cell that came true and one that did not keep the fit finite where all are alike.
    middle = np.tile(table.sum(axis=0) / max(1, len(table)), (2, 1))
    fitted = LogisticRegression(C=0.3, solver="newton-cholesky")
    fitted.fit(np.vstack([table, middle])[:, 1:], np.append(came_true, [False, True]))
    coefficients = np.append(fitted.intercept_, fitted.coef_)
    coefficients[1] = max(coefficients[1], 0.0)  # A higher score never lowers a probability.
    return coefficients, expit(table @ coefficients), came_true


def _inputs(found: Scored) -> np.ndarray:
    context = found.evidence.context
    counts = np.hstack([context, np.log(np.expm1(context) + _RARE)])[found.evidence.rows]
    return np.column_stack([np.ones(len(counts)), np.minimum(found.log_shares, 0), counts])
