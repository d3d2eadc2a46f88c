"""The scores of a batch of queries: a baseline that they share, plus each one's own evidence.

A normaliser, a rank, the best answers and a sample of candidates each cost about as much as the
evidence has cells, however many entities there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Float32, Int, Int32

from mollifier.datalog._graph.matrices import Matrix, cells, rows_of

_LARGEST_SUM = 700  # Its exponential still fits in a double.
_TAIL_SHARE = 6  # One sampled negative in this many is from the candidates that no proof reaches.
_AT_ONCE = 1 << 16  # Exponentials are summed this many at a time, so that they stay in the cache.
_SPARE = 16  # A baseline's best candidates are found this many times over, to serve later calls.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, so they serve as repeatable phases.


@dataclass(frozen=True, eq=False)
class Baseline:
    """Every entity's sum before any source is known. It is −∞ for one that is no candidate."""

    sums: Float32[np.ndarray, " entities"]

    @cached_property
    def total(self) -> float:
        """The sum of their exponentials."""
        parts = np.split(self.sums, range(_AT_ONCE, len(self.sums), _AT_ONCE))
        return float(sum(_exp(part).sum() for part in parts))

    @cached_property
    def ascending(self) -> Float32[np.ndarray, " entities"]:
        return np.sort(self.sums)

    @cached_property
    def cumulative(self) -> Float[np.ndarray, " entities_and_one"]:
        """The running total of the chances with which entities are drawn, from 0 to 1."""
        running = np.zeros(len(self.sums) + 1)
        np.sqrt(_exp(self.sums), out=running[1:])
        np.cumsum(running, out=running)
        running /= running[-1]
        return running

    def best(self, count: int) -> Int[np.ndarray, " some"]:
        """The entities with the highest sums, with ties in the order of their numbers."""
        if len(best := self._best[0]) < min(count, len(self.sums)):
            place = max(0, len(self.sums) - _SPARE * count)
            cut = np.partition(self.sums, place)[place]
            above, tied = np.flatnonzero(self.sums > cut), np.flatnonzero(self.sums == cut)
            above = above[np.argsort(-self.sums[above], kind="stable")]
            best = self._best[0] = np.append(above, tied[: _SPARE * count])
        return best[:count]

    @cached_property
    def _best(self) -> list[np.ndarray]:
        """The longest such list so far."""
        return [np.empty(0, int)]


@dataclass(frozen=True, eq=False)
class QueryScores:
    """Stored answers, and facts known to be false, are no candidates: their evidence is −∞."""

    direction: int
    sources: Int32[np.ndarray, " queries"]
    baseline: Baseline
    evidence: Matrix
    features: Sequence[Matrix]

    @classmethod
    def of_table(cls, direction: int, sources: np.ndarray, table: Matrix) -> "QueryScores":
        """Scores that have no baseline."""
        return cls(direction, sources, Baseline(np.zeros(table.shape[1], np.float32)), table, [])

    def sums(self, rows: np.ndarray, entities: np.ndarray) -> Float32[np.ndarray, " some"]:
        return self.baseline.sums[entities] + cells(self.evidence, rows, entities)

    def features_of(self, rows: np.ndarray, entities: np.ndarray) -> Float32[np.ndarray, "some _"]:
        columns = [cells(feature, rows, entities) for feature in self.features]
        return np.stack(columns, axis=1, dtype=np.float32)

    @cached_property
    def normalisers(self) -> Float[np.ndarray, " queries"]:
        """For each query, the log of its candidates' summed exponentials."""
        if isinstance(self.evidence, np.ndarray):
            sums = self.evidence + self.baseline.sums
            top = np.maximum(sums.max(axis=1, keepdims=True), -_LARGEST_SUM)
            sums -= top
            return top[:, 0] + np.log(np.exp(sums, out=sums).sum(axis=1, dtype=float) + 1e-300)
        reached, rows = self.evidence.indices, rows_of(self.evidence)
        with_evidence, without = (
            np.bincount(rows, masses, len(self.sources))
            for masses in (
                _exp(self.baseline.sums[reached] + self.evidence.data),
                _exp(self.baseline.sums[reached]),
            )
        )
        return np.log(with_evidence + np.maximum(self.baseline.total - without, 1e-300))

    def everyone(self, row: int) -> Float32[np.ndarray, " entities"]:
        """One query's sum for every entity."""
        table, (reached, sums) = self.baseline.sums.copy(), self._reached(row)
        table[reached] = sums
        return table

    def best(self, row: int, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """A query's leading candidates, best first, with ties in the order of their numbers."""
        if among is None:
            entities, sums = self._listed(row, count)
        else:
            entities, sums = among, self.sums(np.full(len(among), row), among)
        cut = np.partition(sums, -count)[-count] if count < len(sums) else -np.inf
        leading = np.flatnonzero((sums >= cut) & (sums > -np.inf))
        return entities[leading[np.lexsort((entities[leading], -sums[leading]))[:count]]]

    def ranks(
        self, rows: np.ndarray, answers: np.ndarray, true: tuple[np.ndarray, np.ndarray]
    ) -> Float[np.ndarray, " answers"]:
        """Each answer's rank in its row, with ties at their mean.

        `true` has rows, in order, and entities that are left out of them. It holds the answers.
        """
        own, found = self.sums(rows, answers), np.empty(len(rows))
        starts = true[0].searchsorted(np.arange(len(self.sources) + 1))
        filtered, baseline = self.sums(*true), self.baseline
        for place, (row, value) in enumerate(zip(rows.tolist(), own, strict=True)):
            reached, sums = self._reached(row)
            below = baseline.ascending.searchsorted(value, "left")
            below += baseline.ascending.searchsorted(value, "right")
            ahead = len(baseline.sums) - below / 2 - _ahead(baseline.sums[reached], value)
            ahead += _ahead(sums, value) - _ahead(filtered[starts[row] : starts[row + 1]], value)
            found[place] = 1 + ahead
        return found

    def sample(self, row: int, size: int, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At most `size` of a query's candidates, and how many candidates each stands for.

        Weighted sums over them estimate sums over all that are not `barred`. The chances mix the
        softmax at temperatures 1, 2 and 4, so the strongest candidates are certain to be drawn.
        """
        entities, sums = self._listed(row, size)
        sums[entities.searchsorted(barred[_within(entities, barred)])] = -np.inf
        draws = size // _TAIL_SHARE * (len(entities) < len(self.baseline.sums))
        phase = (int(self.sources[row]) + self.direction + 1) * _GOLDEN % 1
        chances = _chances(sums, size - draws)
        drawn = systematic_sample(chances, phase)[: size - draws]
        if not draws:
            return entities[drawn], 1 / chances[drawn]
        cumulative = self.baseline.cumulative
        tail = cumulative.searchsorted((phase + np.arange(draws)) / draws, "right") - 1
        tail = tail[~_within(entities, tail) & ~_within(barred, tail)]
        expected = np.append(chances[drawn], draws * (cumulative[tail + 1] - cumulative[tail]))
        return np.append(entities[drawn], tail), 1 / expected

    def _reached(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The entities that a query's evidence reaches, in order, and their sums."""
        if isinstance(self.evidence, np.ndarray):
            return np.arange(len(self.baseline.sums)), self.baseline.sums + self.evidence[row]
        own = slice(*self.evidence.indptr[row : row + 2])
        entities = self.evidence.indices[own]
        return entities, self.baseline.sums[entities] + self.evidence.data[own]

    def _listed(self, row: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The same, with the best `count` of the entities that it does not reach."""
        entities, sums = self._reached(row)
        if len(entities) == len(self.baseline.sums):
            return entities, sums
        others = self.baseline.best(2 * count)
        if np.count_nonzero(fresh := ~_within(entities, others)) < count:
            others = self.baseline.best(count + len(entities))
            fresh = ~_within(entities, others)
        others = others[fresh][:count]
        order = np.argsort(entities := np.append(entities, others), kind="stable")
        return entities[order], np.append(sums, self.baseline.sums[others])[order]


def systematic_sample(chances: Float[np.ndarray, " items"], phase: float) -> np.ndarray:
    """The places of items drawn with these chances, at even steps along their running total."""
    running = np.cumsum(chances, dtype=float)
    return running.searchsorted(np.arange(phase, running[-1] if len(running) else 0), "right")


def _chances(sums: np.ndarray, size: int) -> np.ndarray:
    possible = sums > -np.inf
    if np.count_nonzero(possible) <= size:
        return possible.astype(np.float32)
    warm = np.exp(np.maximum((sums - sums.max()) / 4, -12)) * possible
    mild = warm * warm
    cold = mild * mild
    return np.minimum(size / 3 * (warm / warm.sum() + mild / mild.sum() + cold / cold.sum()), 1)


def _ahead(sums: np.ndarray, value: float) -> float:
    """How many sums are above a value, with those that equal it counting a half."""
    return (np.count_nonzero(sums > value) + np.count_nonzero(sums >= value)) / 2


def _within(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(values, "right") > ordered.searchsorted(values)


def _exp(sums: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(sums, _LARGEST_SUM), dtype=float)
