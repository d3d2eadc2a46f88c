"""Which values say something about each relation's facts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier.datalog._evidence.values.columns import Column, Columns
from mollifier.datalog._evidence.values.ratios import Ratio
from mollifier.datalog._graph.directions import forward_of, is_backward, opposite_of

_FEWEST_FACTS = 12  # For a histogram.
_MOST_FACTS = 5000
_BY_CHANCE = 8000  # Pairs of ends.
_LEAST_GAIN = 0.03  # In nats, for each fact.
_LEAST_TOTAL = 6.0  # In nats, for all of them. Noise seldom gains 3.
_MOST_OF_A_FORM = 4  # Each costs every query a pass over its candidates.


class Comparison(NamedTuple):
    """A difference that a relation's facts have: the subject's value less the object's.

    `ends` names the attribute of each. An end that has none counts as 0 or, if `pooled`, as the
    mean value of the entities at the other ends of its facts.
    """

    relation: int
    ends: tuple[str | None, str | None]
    pooled: bool
    ratio: Ratio

    def column(self, end: int, columns: Columns) -> Column:
        """The value that each entity would bring to one end: 0 is the subject, and 1 the object."""
        if (own := self.ends[end]) is not None:
            return columns.scaled(own)
        if not self.pooled:
            return np.zeros(len(columns.graph.entities))
        totals, counts = _pools(columns, forward_of(self.relation) + end, self.attribute)
        return np.divide(totals, counts, np.full(len(totals), np.nan), where=counts > 0)

    @property
    def attribute(self) -> str:
        """The first that it names."""
        return next(name for name in self.ends if name is not None)


def learn(columns: Columns, relation: int, rng: np.random.Generator) -> list[Comparison]:
    """The comparisons that best tell a relation's facts from chance, a few of each form."""
    subjects, objects = columns.graph.pairs(forward_of(relation))
    found: list[Comparison] = []
    forms = [
        (_between_ends(columns, subjects, objects), False),
        *((_with_pools(columns, forward_of(relation) + end), True) for end in (0, 1)),
        *((_alone(columns, forward_of(relation) + end), False) for end in (0, 1)),
    ]
    for candidates, pooled in forms:
        gains = []
        for ends, first, second in candidates:
            if len(first) < _FEWEST_FACTS:
                continue
            true = rng.permutation(first - second)[:_MOST_FACTS]
            if pooled or None not in ends:
                chance = rng.choice(first, _BY_CHANCE) - rng.choice(second, _BY_CHANCE)
            else:
                chance = _of_any_holder(columns, ends, rng)
            ratio, gain = Ratio.fitted(true, chance)
            if gain >= _LEAST_GAIN and gain * len(true) >= _LEAST_TOTAL:
                gains.append((gain * len(first), Comparison(relation, ends, pooled, ratio)))
        found += [each for _, each in sorted(gains, key=lambda g: -g[0])[:_MOST_OF_A_FORM]]
    return found


# Attributes, and the values that the subjects and the objects of some facts bring.
_Candidate = tuple[
    tuple[str | None, str | None], Float[np.ndarray, " facts"], Float[np.ndarray, " facts"]
]


def _between_ends(
    columns: Columns, subjects: np.ndarray, objects: np.ndarray
) -> Iterator[_Candidate]:
    counts = (columns.held[subjects].T @ columns.held[objects]).toarray()
    for one, other in np.argwhere(counts >= _FEWEST_FACTS).tolist():
        ends = columns.attributes[one], columns.attributes[other]
        if columns.scale(ends[0]).compares_with(columns.scale(ends[1])):
            first, second = columns.scaled(ends[0])[subjects], columns.scaled(ends[1])[objects]
            known = ~np.isnan(first - second)
            yield ends, first[known], second[known]


def _with_pools(columns: Columns, direction: int) -> Iterator[_Candidate]:
    """Each source's value, and the mean of the other sources that have the same target."""
    sources, targets = columns.graph.pairs(direction)
    for name in _common(columns, sources):
        own, (totals, counts) = (
            columns.scaled(name)[sources],
            _pools(columns, opposite_of(direction), name),
        )
        known = ~np.isnan(own) & (counts[targets] > 1)
        own, pool = own[known], targets[known]
        yield _from_source(direction, name, own, (totals[pool] - own) / (counts[pool] - 1))


def _alone(columns: Columns, direction: int) -> Iterator[_Candidate]:
    sources = np.unique(columns.graph.pairs(direction)[0])
    for name in _common(columns, sources):
        own = columns.scaled(name)[sources]
        own = own[~np.isnan(own)]
        yield _from_source(direction, name, own, 0 * own)


def _from_source(direction: int, name: str, own: np.ndarray, other: np.ndarray) -> _Candidate:
    return ((None, name), other, own) if is_backward(direction) else ((name, None), own, other)


def _of_any_holder(
    columns: Columns, ends: tuple[str | None, str | None], rng: np.random.Generator
) -> np.ndarray:
    name, sign = str(ends[0] or ends[1]), 1 if ends[0] else -1
    return sign * columns.scaled(name)[rng.choice(columns.holders(name), _BY_CHANCE)]


def _common(columns: Columns, entities: np.ndarray) -> list[str]:
    counts = columns.held[entities].sum(axis=0)
    return [columns.attributes[place] for place in np.flatnonzero(counts >= _FEWEST_FACTS)]


def _pools(columns: Columns, direction: int, attribute: str) -> tuple[np.ndarray, np.ndarray]:
    """For each entity, the sum and the number of its targets' values."""
    (sources, targets), column = columns.graph.pairs(direction), columns.scaled(attribute)
    known = ~np.isnan(column[targets])
    totals = np.bincount(sources[known], column[targets[known]], len(column))
    return totals, np.bincount(sources[known], minlength=len(column))
