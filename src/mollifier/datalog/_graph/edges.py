"""A graph's edges, sorted out of core, and how to look one up.

Searches follow a relation in either of its directions (see `directions.py`).
Places in the list of edges are 64-bit numbers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32, Int64, UInt8

from mollifier._runtime import scratch
from mollifier._runtime.jit import helper
from mollifier.datalog._graph.directions import backward_of, forward_of

GROUP_BITS = 6  # A saved graph's checksums are verified for groups of 2⁶ entities at a time.
# What is known of each such group.
UNCHECKED = 0
WANTED = 1  # A lookup needed it, so it must be verified and the lookup repeated.
CHECKED = 2


class Edges(NamedTuple):
    """Each fact as two edges, one a direction, sorted by source, direction and target."""

    start: Int64[np.ndarray, " entities_and_one"]
    direction: Int32[np.ndarray, " edges"]
    target: Int32[np.ndarray, " edges"]
    fact: Int[np.ndarray, " edges"]
    # Empty if all may be read. Otherwise a lookup finds nothing in a group that is not
    # `CHECKED`, and marks it as `WANTED`.
    marks: UInt8[np.ndarray, " groups"] = np.zeros(0, np.uint8)

    @classmethod
    def of(cls, triples: Int32[np.ndarray, "facts 3"], entities: int, relations: int) -> "Edges":
        start = scratch.starts([triples[:, 0], triples[:, 2]], entities)
        types = (np.int32, np.int32, np.int32, row_type(len(triples)))
        source, direction, target, fact = (scratch.zeros(2 * len(triples), t) for t in types)
        edges = cls(start, direction, target, fact)
        runs = edges.runs(relations)
        scratch.distribute(_both_ways(triples), start, runs, [source, direction, target, fact])
        for run in runs:
            own = edges.of_run(run)
            keys = (source[own] - run.start) * np.int64(2 * relations) + direction[own]
            order = np.argsort(keys * entities + target[own])
            for column in (direction, target, fact):
                column[own] = column[own][order]
        return edges

    def runs(self, relations: int) -> list[slice]:
        """Ranges of sources, small enough to sort their edges in memory with one integer as key."""
        return scratch.buckets(self.start, 2**62 // (1 + 2 * relations * len(self.start)))

    def of_run(self, run: slice) -> slice:
        return slice(int(self.start[run.start]), int(self.start[run.stop]))

    def sources_in(self, run: slice) -> Int64[np.ndarray, " edges"]:
        """The source of each edge of a run, counted from the run's first."""
        degrees = np.diff(self.start[run.start : run.stop + 1])
        return np.repeat(np.arange(len(degrees)), degrees)

    def lower_bounds(
        self, sources: np.ndarray, directions: np.ndarray | int, targets: np.ndarray | int
    ) -> np.ndarray:
        """Where each of these edges stands, or would stand. Groups not yet checked are marked."""
        sought = (np.asarray(directions, np.int64) << 32) + targets
        low = np.full(np.broadcast(sources, sought).shape, self.start[sources], np.int64)
        high = self.start[sources + 1]
        if len(self.marks):
            is_checked = self.marks[sources >> GROUP_BITS] == CHECKED
            self.marks[sources[~is_checked] >> GROUP_BITS] = WANTED
            low = np.where(is_checked, low, high)
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = np.minimum((low + high) >> 1, len(self.target) - 1)
            found = (self.direction[middle].astype(np.int64) << 32) + self.target[middle]
            is_before = (found < sought) & (low < high)
            low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
        return low


@helper
def edge_range(edges: Edges, source: int, direction: int) -> tuple[int, int]:
    """Where the edges that leave `source` in `direction` begin and end."""
    end = edges.start[source + 1]
    if len(edges.marks) and edges.marks[source >> GROUP_BITS] != CHECKED:
        edges.marks[source >> GROUP_BITS] = WANTED
        return end, end
    first = lower_bound(edges.direction, edges.start[source], end, direction)
    if first == end or edges.direction[first] != direction:
        return first, first
    return first, lower_bound(edges.direction, first + 1, end, direction + 1)


@helper
def lower_bound(values: np.ndarray, low: int, high: int, value: int) -> int:
    """The first place in the sorted `values[low:high]` that holds `value` or more."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


def row_type(facts: int) -> type[np.signedinteger]:
    """The narrowest type for the rows of so many facts."""
    return np.int32 if facts < 2**31 else np.int64


def _both_ways(triples: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    for span in scratch.spans(len(triples)):
        (subjects, relations, objects), rows = triples[span].T, np.arange(span.start, span.stop)
        yield subjects, forward_of(relations), objects, rows
        yield objects, backward_of(relations), subjects, rows
