"""Where an entity can look for a value, and a summary of what it finds there."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mollifier.datalog._evidence.values.columns import Columns
from mollifier.datalog._graph.tables import spread

MOST_MEMBERS, MOST_SHARED = 48, 4  # Evenly spaced among more. A mean of 48 has settled.

Rows = Int[np.ndarray, " some"]
# From an attribute and some entities to their scaled values, or NaN, and the variances of those.
Lookup = Callable[[str, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Path(NamedTuple):
    """To the entity itself, to its neighbours, or out and back to its peers, such as siblings.

    What counts there is an `attribute`, or else the number of neighbours. Peers may be compared
    with the entity in a `control` attribute, as a house with its street in floor area.
    """

    directions: tuple[int, ...]
    attribute: str | None
    control: str | None = None

    @property
    def is_to_peers(self) -> bool:
        return len(self.directions) == 2

    @property
    def needs_own_value(self) -> bool:
        return not self.directions or self.control is not None


class Reached(NamedTuple):
    """The members at the end of a path that have a value, by row and in order of value."""

    rows: Rows
    via: Rows  # The neighbour that a peer shares.
    members: Rows
    values: Float[np.ndarray, " some"]
    variances: Float[np.ndarray, " some"]


class Found(NamedTuple):
    """What a path found, for the entities at `rows`."""

    rows: Rows
    mean: Float[
        np.ndarray, " some"
    ]  # With outliers drawn in. Or the log of the neighbours' number.
    members: Int[np.ndarray, " some"]
    spread: Float[np.ndarray, " some"]  # The mean distance from the median.
    variance: Float[np.ndarray, " some"]  # Of the members' own values: 0 if they are stored.
    gap: Float[np.ndarray, " some"]  # The entity's control less its peers'.

    def at(self, places: np.ndarray) -> "Found":
        return Found(*(each[places] for each in self))


class Paths:
    def __init__(self, columns: Columns) -> None:
        self.columns, self._graph = columns, columns.graph
        self._index = cache(self._make_index)

    def candidates(self, attribute: str, holders: Rows, fewest: int) -> Iterator[Path]:
        """The paths without a control that lead so many of an attribute's holders anywhere."""
        held, names = self.columns.held, self.columns.attributes
        for place in np.flatnonzero(held[holders].sum(axis=0) >= fewest).tolist():
            if names[place] != attribute:
                yield Path((), names[place])
        counts = (self._graph.fan_outs[holders] > 0).sum(axis=0)
        for direction in np.flatnonzero(counts >= fewest).tolist():
            yield Path((direction,), None)
            yield Path((direction, direction ^ 1), attribute)
            _, neighbours = self._step(direction, None, holders, MOST_MEMBERS)
            for place in np.flatnonzero(held[neighbours].sum(axis=0) >= fewest).tolist():
                yield Path((direction,), names[place])

    def stored(self, attribute: str, entities: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The `Lookup` of stored values."""
        return self.columns.scaled(attribute)[entities], np.zeros(len(entities))

    def reach(self, path: Path, entities: Rows, lookup: Lookup) -> Reached:
        """Stored values, or else whatever `lookup` has for the entity or its neighbours."""
        attribute, everyone = path.attribute, np.arange(len(entities))
        assert attribute is not None
        if path.is_to_peers:
            rows, via = self._step(path.directions[0], None, entities, MOST_SHARED)
            places, members = self._step(path.directions[1], attribute, via, MOST_MEMBERS)
            usable = members != entities[rows[places]]
            if path.control is not None:
                control = self.columns.scaled(path.control)
                usable &= ~np.isnan(control[members] - control[entities[rows[places]]])
            rows, via, members = rows[places[usable]], via[places[usable]], members[usable]
        elif path.directions:
            rows, members = self._step(path.directions[0], attribute, entities, MOST_MEMBERS)
            others = np.setdiff1d(everyone, rows)
            places, more = self._step(path.directions[0], None, entities[others], MOST_MEMBERS)
            rows, via = np.append(rows, others[places]), np.append(members, more)
            rows, via = rows[via != entities[rows]], via[via != entities[rows]]
            members = via
        else:
            rows, via, members = everyone, entities, entities
        values, variances = lookup(attribute, members)
        known = np.flatnonzero(~np.isnan(values))
        order = known[np.lexsort((values[known], rows[known]))]
        return Reached(*(each[order] for each in (rows, via, members, values, variances)))

    def find(self, path: Path, entities: Rows, lookup: Lookup) -> Found:
        if path.attribute is None:
            first, last = self._range(path.directions[0], None, entities)
            rows = np.flatnonzero(last > first)
            zeros = np.zeros(len(rows))
            return Found(rows, np.log((last - first)[rows]), 1 + 0 * rows, zeros, zeros, zeros)
        reached = self.reach(path, entities, lookup)
        rows, firsts, places, counts = np.unique(reached.rows, True, True, True)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(places, values, len(rows)) / counts

        values, gap = reached.values, np.zeros(len(rows))
        median = (values[firsts + (counts - 1) // 2] + values[firsts + counts // 2]) / 2
        distances = values - median[places]
        width = mean(np.abs(distances))
        centre = median + mean(distances.clip(-2 * width[places], 2 * width[places]))
        if path.control is not None:
            control = self.columns.scaled(path.control)
            gap = control[entities[rows]] - mean(control[reached.members])
        return Found(rows, centre, counts, width, mean(reached.variances), gap)

    def _step(
        self, direction: int, attribute: str | None, entities: Rows, most: int
    ) -> tuple[Rows, Rows]:
        """Places in `entities`, and at most so many of each one's neighbours."""
        first, last = self._range(direction, attribute, entities)
        sizes = np.minimum(last - first, most)
        rows, ranks = spread(0 * sizes, sizes)
        places = first[rows] + ranks * (last - first)[rows] // sizes[rows]
        return rows, self._index(direction, attribute)[1][places]

    def _range(self, direction: int, attribute: str | None, entities: Rows) -> tuple[Rows, Rows]:
        sources, _ = self._index(direction, attribute)
        return sources.searchsorted(entities), sources.searchsorted(entities, "right")

    def _make_index(self, direction: int, attribute: str | None) -> tuple[Rows, Rows]:
        """A direction's edges in order: all, or those to the holders of an attribute."""
        if attribute is None:
            sources, targets = self._graph.pairs(direction)
            order = np.lexsort((targets, sources))
            return sources[order].astype(int), targets[order].astype(int)
        sources, targets = self._index(direction, None)
        held = ~np.isnan(self.columns.scaled(attribute)[targets])
        return sources[held], targets[held]
