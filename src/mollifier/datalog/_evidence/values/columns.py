"""Each attribute as an array over a graph's entities, on a scale where differences compare."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from mollifier.datalog._graph.facts import Attribute
from mollifier.datalog._graph.index import Graph

Column = Float[np.ndarray, " entities"]  # NaN where an entity has no value.

_SKEWED = 2.0  # How many times longer the upper tail is than the lower, to call for logarithms.


class Scale(NamedTuple):
    """Linear, or for a skewed quantity logarithmic above `knee`, which leaves room for 0."""

    is_date: bool = False
    knee: float = 0.0

    @classmethod
    def of(cls, attribute: Attribute) -> "Scale":
        values = np.fromiter(attribute.of.values(), float)
        if attribute.is_date or not len(values):
            return cls(attribute.is_date)
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
        if low < 0 or high - middle <= _SKEWED * (middle - low):
            return cls()
        smallest = np.quantile(values[values > 0], 0.05)
        return cls(knee=float(smallest if values.min() <= 0 else smallest / 100))

    def forward(self, values: np.ndarray) -> np.ndarray:
        if not self.knee:
            return values
        return np.arcsinh(values / (2 * self.knee)) + np.log(self.knee)

    def back(self, scaled: np.ndarray) -> np.ndarray:
        return 2 * self.knee * np.sinh(scaled - np.log(self.knee)) if self.knee else scaled

    def compares_with(self, other: "Scale") -> bool:
        """Whether a difference between the two means anything: years, a ratio, or a number."""
        return (self.is_date, bool(self.knee)) == (other.is_date, bool(other.knee))


class Columns:
    """A graph's values, each attribute made on first use. By default they choose the scales."""

    def __init__(self, graph: Graph, scales: Mapping[str, Scale] | None = None) -> None:
        self.graph, self.attributes = graph, sorted(graph.values)
        self.scale = cache(lambda name: scales[name] if scales else Scale.of(self._of(name)))
        self.scaled = cache(self._scaled)

    def stored(self, attribute: str, entity: int) -> float | None:
        """A value as it was read."""
        return self._of(attribute).of.get(self.graph.entities[entity])

    def holders(self, attribute: str) -> Int[np.ndarray, " holders"]:
        return np.flatnonzero(~np.isnan(self.scaled(attribute)))

    @cached_property
    def held(self) -> csr_array:
        """1 for each entity and each of `attributes` that it has."""
        holders = [self.holders(name) for name in self.attributes]
        starts, entities = np.cumsum([0, *map(len, holders)]), np.concatenate(holders)
        shape = (len(holders), len(self.graph.entities))
        return csr_array((np.ones(len(entities), np.int32), entities, starts), shape).T.tocsr()

    def _of(self, attribute: str) -> Attribute:
        return self.graph.values.get(attribute) or Attribute({})

    def _scaled(self, attribute: str) -> Column:
        of, numbers = self._of(attribute).of, self.graph.entity_numbers
        column = np.full(len(self.graph.entities), np.nan)
        column[[numbers[name] for name in of]] = np.fromiter(of.values(), float)
        return self.scale(attribute).forward(column)
