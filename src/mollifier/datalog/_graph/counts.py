"""What a graph's index holds beside its edges. Each part is built a span at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Int32, Int64
from scipy.sparse import csr_array

from mollifier._runtime import scratch
from mollifier.datalog._graph.edges import Edges, row_type


class Fans(NamedTuple):
    """For each entity, the directions in which edges leave it, and how many leave in each."""

    start: Int64[np.ndarray, " entities_and_one"]
    direction: Int32[np.ndarray, " fans"]
    size: Int32[np.ndarray, " fans"]

    @classmethod
    def of(cls, edges: Edges) -> "Fans":
        start, runs = scratch.zeros(len(edges.start), np.int64), scratch.buckets(edges.start)
        is_first = scratch.zeros(len(edges.direction) + 1, bool)
        for span in scratch.spans(len(edges.start)):
            is_first[edges.start[span]] = True
        for own in map(edges.of_run, runs):
            directions = edges.direction[own]
            is_first[own][1:] |= directions[1:] != directions[:-1]
        count = int(np.count_nonzero(is_first)) - 1
        direction, size = scratch.zeros(count, np.int32), scratch.zeros(count, np.int32)
        for run, own in zip(runs, map(edges.of_run, runs), strict=True):
            firsts, before = own.start + np.flatnonzero(is_first[own]), start[run.start]
            start[1:][run] = before + firsts.searchsorted(edges.start[1:][run])
            direction[before : start[run.stop]] = edges.direction[firsts]
            size[before : start[run.stop]] = np.diff(firsts, append=own.stop)
        return cls(start, direction, size)

    def moments(self, directions: int) -> Int64[np.ndarray, "2 directions"]:
        """For each direction, how many entities it leaves, and the sum of their squared fans."""
        found = np.zeros((2, directions), np.int64)
        for span in scratch.spans(len(self.size)):
            found[0] += np.bincount(self.direction[span], minlength=directions)
            np.add.at(found[1], self.direction[span], self.size[span].astype(np.int64) ** 2)
        return found


class ByRelation(NamedTuple):
    """The facts again, each relation's together and in their own order."""

    start: Int64[np.ndarray, " relations_and_one"]
    fact: Int[np.ndarray, " facts"]
    subject: Int32[np.ndarray, " facts"]
    object: Int32[np.ndarray, " facts"]

    @classmethod
    def of(cls, triples: Int32[np.ndarray, "facts 3"], start: np.ndarray) -> "ByRelation":
        types = (row_type(len(triples)), np.int32, np.int32)
        columns, ends = [scratch.zeros(len(triples), each) for each in types], start[:-1].copy()
        for span in scratch.spans(len(triples)):
            subjects, relations, objects = triples[span].T
            order = np.argsort(relations.astype(np.min_scalar_type(len(ends))), kind="stable")
            sizes = np.bincount(relations, minlength=len(ends))
            ends += sizes
            places = np.arange(len(order)) + np.repeat(ends - np.cumsum(sizes), sizes)
            for column, own in zip(
                columns, (order + span.start, subjects[order], objects[order]), strict=True
            ):
                column[places] = own
        return cls(start, *columns)


def edge_weights(edges: Edges, fans: Fans, damping: float) -> Float32[np.ndarray, " edges"]:
    """Each edge's fan-out times its fan-in, to the power −damping."""
    sizes = scratch.zeros((len(edges.fact) // 2, 2), np.int32)
    for run in scratch.buckets(edges.start):
        own, size = edges.of_run(run), fans.size[fans.start[run.start] : fans.start[run.stop]]
        sizes[edges.fact[own], edges.direction[own] & 1] = np.repeat(size, size)

    def weigh(sizes: np.ndarray) -> np.ndarray:
        return np.exp(-damping * (np.log(sizes[:, 0]) + np.log(sizes[:, 1]))).astype(np.float32)

    return scratch.mapped(scratch.mapped(weigh, sizes).take, edges.fact)


def overlaps(edges: Edges, relations: int) -> Int64[np.ndarray, "some 3"]:
    """Rows of two directions and how many pairs of distinct entities both join, if any."""
    directions = 2 * relations
    shared, sizes = csr_array((directions, directions), dtype=np.int64), np.zeros(directions, int)
    for pairs, ways in _by_pair(edges, relations):
        is_first = np.diff(pairs, prepend=-1, append=-1) != 0
        is_alone = is_first[:-1] & is_first[1:]
        sizes += np.bincount(ways[is_alone], minlength=directions)
        starts = np.flatnonzero(np.append(is_first[:-1][~is_alone], True))
        ones = np.ones(starts[-1], np.int64)
        joined = csr_array((ones, ways[~is_alone], starts), (len(starts) - 1, directions))
        shared += joined.T @ joined
    found = (shared + csr_array((sizes, (np.arange(directions),) * 2), shared.shape)).tocoo()
    return np.column_stack([*found.coords, found.data])


def neighbour_count(edges: Edges, relations: int) -> int:
    """How many other entities each is joined to, added up."""
    runs = _by_pair(edges, relations)
    return sum(int(np.count_nonzero(np.diff(pairs, prepend=-1))) for pairs, _ in runs)


def _by_pair(edges: Edges, relations: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The edges that join two different entities, a run of sources at a time.

    Each run gives a sorted number for each edge's pair of ends, and that edge's direction.
    """
    for run in edges.runs(relations):
        own, sources = edges.of_run(run), edges.sources_in(run)
        keys = (sources * len(edges.start) + edges.target[own]) * (2 * relations)
        keys = (keys + edges.direction[own])[sources + run.start != edges.target[own]]
        yield np.divmod(np.sort(keys), max(1, 2 * relations))
