"""Estimates of a graph's missing values. Each attribute is fitted when it is first needed."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np
from scipy.sparse import hstack

from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._evidence.values.columns import Columns
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.estimating import formula
from mollifier.datalog._inference.estimating.explaining import Explainer
from mollifier.datalog._inference.estimating.paths import Paths, Rows
from mollifier.datalog._inference.estimating.propagation import Propagation

_RARE = (
    0.01  # A trait is foreign if its bearers have the attribute at this share of the usual rate.
)
_ENOUGH_TO_TELL = 3  # Values that the usual rate would give them.


class Estimator:
    def __init__(self, graph: Graph, labels: Mapping[str, str]) -> None:
        self._graph, self._labels, self._columns = graph, labels, Columns(graph)
        self._paths = Paths(self._columns)
        self._formula = cache(partial(formula.fit, self._paths))

    def of(self, attribute: str, entities: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, and the low and high ends of their intervals. For a stored one all are equal."""
        return self._propagation().intervals(attribute, entities)

    def answer(self, attribute: str, entity: int, proofs: int, new: bool = False) -> Estimate:
        """With `new`, a stored value is estimated from the rest of the graph."""
        is_hidden = new and len(self._graph.values[attribute].of) > 1
        propagation = self._propagation((attribute, entity) if is_hidden else None)
        return next(Explainer(propagation, self._labels, attribute).answers([entity], proofs))

    def missing(self, attribute: str, top: int, proofs: int) -> Iterator[Estimate]:
        """The values that entities lack although their like have one, the surest first."""
        entities, propagation = self._lacking(attribute), self._propagation()
        variances = propagation.settle(attribute, entities).variances[entities]
        chosen = entities[np.argsort(variances, kind="stable")[:top]]
        return Explainer(propagation, self._labels, attribute).answers(chosen.tolist(), proofs)

    def _lacking(self, attribute: str) -> Rows:
        """Those without a value that share a trait with its holders, and have no foreign one.

        A trait is a kind of edge, or another attribute.
        """
        has = ~np.isnan(self._columns.scaled(attribute))
        others = np.array(self._columns.attributes) != attribute
        traits = hstack([self._graph.fan_outs > 0, self._columns.held[:, others]], "csr", float)
        found, bearers = has @ traits, traits.sum(axis=0)
        expected = bearers * found.sum() / max(1, bearers[found > 0].sum())
        is_rare = found <= _RARE * expected
        is_foreign = is_rare & (expected >= _ENOUGH_TO_TELL)
        return np.flatnonzero((traits @ ~is_rare > 0) & (traits @ is_foreign == 0) & ~has)

    def _propagation(self, hidden: tuple[str, int] | None = None) -> Propagation:
        return Propagation(self._paths, self._formula, hidden)
