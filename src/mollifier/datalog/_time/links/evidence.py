"""What speaks for each candidate of a query: faded counts of earlier facts, and walks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array, hstack

from mollifier.datalog._cells.aggregates.timeline import Spans, Timeline
from mollifier.datalog._graph.matrices import rows_of, spread
from mollifier.datalog._time.links.history import AGE_BANDS, HALF_LIVES, Clock, History, Queries
from mollifier.datalog._time.links.walks import Walker, strongest, values_at

_RECENT_FACTS = 16  # Between a source and a candidate, that count with a strength of their own.
_CANDIDATES = 200
_FROM_EACH_WALK = 64  # The most candidates that one walk offers.
_SMOOTHING = 0.5  # Added to a count before another is divided by it.

# Each is a count of faded facts at every half-life, perhaps as a share of another count.
# `Tallies` says what each count is of.
COUNTS = (
    ("same", None),
    ("same", "query"),
    ("pair", None),
    ("pair", "source"),
    ("pair", "target"),
    ("answer", "direction"),
    ("answer", "target"),
    ("target", "all"),
)
CONTEXT = ("source", "query", "direction")  # The counts that say what kind of query it is.


class Walk(NamedTuple):
    hops: tuple[str, ...]
    say: float  # In the choice of candidates.
    words: str


WALKS = (
    Walk(("recent",), 2.0, ""),
    Walk(("partner",), 3.0, ""),
    Walk(("answer",), 2.0, ""),
    Walk(("usual",), 0.2, ""),
    Walk(("recent", "recent"), 0.5, "a partner in common"),
    Walk(("partner", "partner"), 0.5, "a partner in common"),
    Walk(("partner", "recent"), 0.2, "a partner in common"),
    Walk(("recent", "recent", "recent"), 0.2, "partners that are linked"),
    Walk(("partner", "partner", "partner"), 0.3, "partners that are linked"),
    Walk(("answer", "partner"), 0.2, "a link with an earlier answer"),
    Walk(("partner", "answer"), 0.2, "the answer for a partner"),
    Walk(("answer", "asker", "answer"), 0.2, "the answer for others with an answer in common"),
    Walk(("word", "namesake"), 0.3, "a word in both names"),
    Walk(("word", "namesake's"), 0.3, "a link with a namesake"),
    Walk(("partner", "word", "namesake"), 0.15, "a word in common with a partner's name"),
    Walk(("word", "namesake", "answer"), 0.2, "the answer for a namesake"),
)
FEATURES = len(COUNTS) * HALF_LIVES + len(WALKS)


class Evidence(NamedTuple):
    """A *cell* is one candidate of one query. A query's cells are those from its `starts` on."""

    directions: np.ndarray
    context: Float32[np.ndarray, "queries context"]
    starts: np.ndarray
    targets: np.ndarray
    features: Float32[np.ndarray, "cells features"]  # Square roots of `COUNTS`, then of `WALKS`.
    recent: csr_array  # A cell's latest facts, each in the column of its direction and its age.

    @property
    def rows(self) -> np.ndarray:
        """Each cell's query."""
        return np.repeat(np.arange(len(self.directions)), np.diff(self.starts))


class Tally:
    """Faded counts of the edges that share a key with a given edge."""

    def __init__(self, history: History, clock: Clock, key: Callable[..., np.ndarray]) -> None:
        self._clock, self._key = clock, key
        keys = key(history.sources, history.directions, history.targets)
        self.timeline = Timeline(keys, history.times)
        times = self.timeline.times
        earlier = np.roll(times, 1)
        waits = np.subtract(times, earlier, out=np.zeros(len(times)), where=times > earlier)
        ones = np.ones((len(times), HALF_LIVES), np.float32)
        self._counts = self.timeline.running_sums(ones, clock.faded(waits))

    def spans(self, queries: Queries, targets: np.ndarray) -> Spans:
        keys = self._key(queries.sources, queries.directions, targets)
        return self.timeline.before(keys, queries.times)

    def __call__(self, queries: Queries, targets: np.ndarray) -> np.ndarray:
        spans = self.spans(queries, targets)
        counts, some = np.zeros((len(targets), HALF_LIVES), np.float32), np.flatnonzero(spans.sizes)
        last = spans.ends[some] - 1
        ages = queries.times[some] - self.timeline.times[last]
        counts[some] = self._counts[last] * self._clock.faded(ages)
        return counts


class Index:
    """A history, ready to say what was known of any query at its time."""

    def __init__(self, history: History, clock: Clock) -> None:
        self.history, self.clock, self.walker = history, clock, Walker(history, clock)
        entities, directions = len(history.entities), history.direction_count
        keys = {
            "same": lambda source, way, target: (source * directions + way) * entities + target,
            "pair": lambda source, way, target: source * entities + target,
            "answer": lambda source, way, target: way * entities + target,
            "query": lambda source, way, target: source * directions + way,
            "source": lambda source, way, target: source,
            "target": lambda source, way, target: target,
            "direction": lambda source, way, target: way,
            "all": lambda source, way, target: np.zeros_like(way),
        }
        self.tallies = {name: Tally(history, clock, key) for name, key in keys.items()}

    def walked(self, queries: Queries) -> dict[tuple, csr_array]:
        return self.walker.walked([walk.hops for walk in WALKS], queries)

    def candidates(self, queries: Queries, walked: dict[tuple, csr_array]) -> csr_array:
        """The entities that the walks reach most surely, with how surely."""
        offers = [strongest(walked[walk.hops], _FROM_EACH_WALK) * walk.say for walk in WALKS]
        joined, shape = hstack(offers, format="csr"), offers[0].shape
        found = strongest(
            csr_array((joined.data, joined.indices % shape[1], joined.indptr), shape), _CANDIDATES
        )
        # A walk out and back reaches the source, which is a candidate only if it has a loop.
        has_loop = self.tallies["pair"].spans(queries, queries.sources).sizes > 0
        found.data[found.indices == np.where(has_loop, -1, queries.sources)[rows_of(found)]] = 0
        found.eliminate_zeros()
        return found

    def context(self, queries: Queries) -> Float32[np.ndarray, "queries context"]:
        counts = [self.tallies[name](queries, queries.sources) for name in CONTEXT]
        return np.log1p(np.hstack(counts))

    def evidence(
        self, queries: Queries, walked: dict[tuple, csr_array], candidates: csr_array
    ) -> Evidence:
        rows, targets = rows_of(candidates), candidates.indices.astype(np.int64)
        cells, counts = queries.at(rows), {}
        for name, tally in self.tallies.items():
            is_shared = name in (*CONTEXT, "all")
            counts[name] = (
                tally(queries, queries.sources)[rows] if is_shared else tally(cells, targets)
            )
        columns = [counts[a] / (counts[b] + _SMOOTHING) if b else counts[a] for a, b in COUNTS]
        columns += [values_at(walked[walk.hops], candidates)[:, None] for walk in WALKS]
        owners, edges = self.recent_edges(cells, targets)
        places = self.columns(edges, cells.times[owners])
        starts = np.searchsorted(owners, np.arange(len(targets) + 1))
        recent = csr_array(
            (np.ones(len(edges), np.float32), places.astype(np.int32), starts.astype(np.int32)),
            (len(targets), self.history.direction_count * AGE_BANDS),
        )
        features = np.sqrt(np.hstack(columns))
        own = (queries.directions, self.context(queries), candidates.indptr, targets)
        return Evidence(*own, features, recent)

    def columns(self, edges: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where in `Evidence.recent` each edge stands, at its age at that time."""
        bands = self.clock.bands(times - self.history.times[edges])
        return self.history.directions[edges] * AGE_BANDS + bands

    def recent_edges(self, cells: Queries, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latest edges from each cell's source to its target: the cell, and the edge."""
        pairs = self.tallies["pair"]
        owners, places = spread(*pairs.spans(cells, targets).latest(_RECENT_FACTS))
        return owners, pairs.timeline.items[places]

    def happened(self, cells: Queries, targets: np.ndarray, until: np.ndarray) -> np.ndarray:
        """Whether each cell came true from its time on, and before `until`.

        It looks ahead, so it may only say what was right, in training and evaluation.
        """
        same = self.tallies["same"]
        later = same.spans(cells._replace(times=until), targets)
        return later.sizes > same.spans(cells, targets).sizes
