"""Walks through recent facts, which find the candidates of a query and are evidence for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float32, Int64
from scipy.sparse import csr_array

from mollifier._runtime.jit import kernel
from mollifier.datalog._cells.aggregates.timeline import Spans, Timeline
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.matrices import rows_of, spread
from mollifier.datalog._time.links.history import Clock, History, Queries

Keys = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From nodes and the queries' directions.

_LOOK_BACK = 256  # A hop reads at most this many of a node's latest edges.
_LEAST, _GREATEST, _HALVINGS = np.float32(1e-8), np.float32(1e3), 10
_FRONTIER = 24
_MOST_WORDS = 4  # Of a name.


class Hop(NamedTuple):
    """A step from a node along one of its earlier edges, the more likely the younger that is."""

    timeline: Timeline
    edges: Int64[np.ndarray, " places"]
    targets: Int64[np.ndarray, " places"]
    keys: Keys
    half_life: float
    breadth: int  # How many of a node's targets are followed.

    def spans(self, reached: csr_array, queries: Queries) -> Spans:
        rows = rows_of(reached)
        keys = self.keys(reached.indices.astype(np.int64), queries.directions[rows])
        return self.timeline.before(keys, queries.times[rows]).latest(_LOOK_BACK)

    def taken(self, reached: csr_array, queries: Queries, entities: int) -> csr_array:
        """Where each query's walk stands after this hop, given where it stood before."""
        spans = self.spans(reached, queries)
        # Queries that see the same edges of a node share the work of weighing them.
        ends = np.where(spans.sizes > 0, spans.ends, 0)
        ends, first, shared = np.unique(ends, return_index=True, return_inverse=True)
        nodes, places = spread(np.minimum(spans.starts[first], ends), ends)
        times = self.timeline.times
        weights = self.faded(times[places], times[ends[nodes] - 1])
        totals = np.bincount(nodes, weights, len(ends))[shared]
        starts = np.searchsorted(nodes, np.arange(len(ends) + 1))
        onward = csr_array((weights, self.targets[places], starts), (len(ends), entities))
        left = self.faded(spans.last_of(times, -np.inf), queries.times[rows_of(reached)])
        # The 1 lets a node whose edges have all faded pass on next to nothing.
        shares = (reached.data * left / (totals * left + 1)).astype(np.float32)
        chosen = csr_array((shares, shared, reached.indptr), (reached.shape[0], len(ends)))
        return chosen @ strongest(onward, self.breadth)

    def faded(self, then: np.ndarray, now: np.ndarray) -> Float32[np.ndarray, " edges"]:
        ages = np.subtract(now, then, out=np.zeros(len(then)), where=then < now)
        return np.exp2(-np.minimum(ages / self.half_life, 16).astype(np.float32))


class Walker:
    """Walks are named by their hops, as in `("answer", "partner")`."""

    def __init__(self, history: History, clock: Clock) -> None:
        self._entities = len(history.entities)
        directions = history.direction_count
        fast, medium, slow = *clock.half_lives[1:3], clock.half_lives[3] * 2
        by_source = Timeline(history.sources, history.times)
        by_query = Timeline(history.sources * directions + history.directions, history.times)
        by_direction = Timeline(history.directions, history.times)
        self.words, self.word_names = _words(history)
        edges, places = spread(*(self.words.indptr[history.sources + end] for end in (0, 1)))
        by_word = Timeline(self.words.indices[places].astype(np.int64), history.times[edges])
        named = edges[by_word.items]

        def along(timeline: Timeline, keys: Keys, half_life: float, breadth: int) -> Hop:
            edges = timeline.items
            return Hop(timeline, edges, history.targets[edges], keys, half_life, breadth)

        self.hops = {
            "recent": along(by_source, lambda node, _: node, fast, 16),
            "partner": along(by_source, lambda node, _: node, slow, 48),
            "answer": along(by_query, lambda node, way: node * directions + way, slow, 16),
            "asker": along(
                by_query, lambda node, way: node * directions + opposite_of(way), slow, 16
            ),
            "usual": along(by_direction, lambda _, way: way, slow, 32),
            "namesake": Hop(by_word, named, history.sources[named], lambda w, _: w, medium, 48),
            "namesake's": Hop(by_word, named, history.targets[named], lambda w, _: w, medium, 48),
        }

    def walked(self, walks: list[tuple[str, ...]], queries: Queries) -> dict[tuple, csr_array]:
        """For each walk and each start of one, a row for each query of where it leads."""
        count = len(queries.sources)
        start = (np.ones(count, np.float32), queries.sources, np.arange(count + 1))
        found: dict[tuple, csr_array] = {(): csr_array(start, (count, self._entities))}
        for walk in walks:
            for length in range(1, len(walk) + 1):
                if walk[:length] not in found:
                    so_far = walk[: length - 1]
                    reached = self.frontier(so_far, found[so_far], queries)
                    found[walk[:length]] = self.after(walk[length - 1], reached, queries)
        return found

    def frontier(self, hops: tuple[str, ...], reached: csr_array, queries: Queries) -> csr_array:
        """The nodes from which a walk goes on after these hops. It never returns to its source."""
        found = strongest(reached, _FRONTIER)
        if hops and hops[-1] != "word":
            found.data[found.indices == queries.sources[rows_of(found)]] = 0
            found.eliminate_zeros()
        return found

    def after(self, hop: str, reached: csr_array, queries: Queries) -> csr_array:
        if hop == "word":
            return reached @ self.words
        return self.hops[hop].taken(reached, queries, self._entities)


def _words(history: History) -> tuple[csr_array, list[str]]:
    """Which words each entity's name has. Words are numbered as they first appear."""
    names = pl.Series(
        [history.labels.get(name, name) for name in history.entities], dtype=pl.String
    )
    words = names.str.to_lowercase().str.extract_all(r"\p{L}{3,}")
    words = words.list.unique(maintain_order=True).list.tail(_MOST_WORDS)
    each = words.explode().drop_nulls()
    distinct = each.unique(maintain_order=True)
    numbers = each.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(words.list.len().to_numpy(), dtype=np.int64)])
    table = (np.ones(len(numbers), np.float32), numbers, starts)
    return csr_array(table, (len(names), max(1, len(distinct)))), distinct.to_list()


def strongest(table: csr_array, most: int) -> csr_array:
    """Each row's `most` greatest cells, to within 3%, once repeated cells are added up."""
    return csr_array(_strongest(*_arrays(table), table.shape[1], most), table.shape)


def _arrays(table: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Always of the same types, so that a kernel is compiled once."""
    columns, starts = (np.asarray(each, np.int32) for each in (table.indices, table.indptr))
    return np.asarray(table.data, np.float32), columns, starts


@kernel
def _strongest(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sums, totals = np.zeros(width, np.float32), np.empty(width, np.float32)
    distinct = np.empty(width + 1, np.int32)
    room = min(len(values), most * len(starts)) + 1
    best, best_columns = np.empty(room, np.float32), np.empty(room, np.int32)
    best_starts = np.zeros(len(starts), np.int32)
    for row in range(len(starts) - 1):
        count = 0
        for cell in range(starts[row], starts[row + 1]):
            distinct[count] = column = columns[cell]
            count += sums[column] == 0
            sums[column] += max(values[cell], _LEAST)
        for place in range(count):
            totals[place], sums[distinct[place]] = sums[distinct[place]], 0
        # Halve the range that holds the bound, until few enough cells lie within it.
        low, high, above = _LEAST, _LEAST if count <= most else _GREATEST, np.int32(0)
        for _ in range(_HALVINGS if count > most else 0):
            middle, passing = np.sqrt(low * high), np.int32(0)  # Narrow, so that it vectorises.
            for place in range(count):
                passing = np.int32(passing + (totals[place] > middle))
            if passing > most:
                low = middle
            else:
                high, above = middle, passing
        end, ties = best_starts[row], int(most - above)
        for place in range(count):
            best[end], best_columns[end] = totals[place], distinct[place]
            is_tie = (low < totals[place]) & (totals[place] <= high) & (ties > 0)
            ties -= is_tie
            end += (totals[place] > high) | is_tie
        best_starts[row + 1] = end
    return best[: best_starts[-1]], best_columns[: best_starts[-1]], best_starts


def values_at(table: csr_array, pattern: csr_array) -> Float32[np.ndarray, " cells"]:
    """What `table` holds in each cell that `pattern` fills, in the order of those."""
    return _values_at(*_arrays(table), *_arrays(pattern)[1:], table.shape[1])


@kernel
def _values_at(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    wanted: np.ndarray,
    wanted_starts: np.ndarray,
    width: int,
) -> np.ndarray:
    dense, found = np.zeros(width, np.float32), np.empty(len(wanted), np.float32)
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            dense[columns[cell]] = values[cell]
        for cell in range(wanted_starts[row], wanted_starts[row + 1]):
            found[cell] = dense[wanted[cell]]
        for cell in range(starts[row], starts[row + 1]):
            dense[columns[cell]] = 0
    return found
