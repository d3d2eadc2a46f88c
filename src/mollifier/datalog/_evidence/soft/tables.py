"""Operations on tables of partial proofs, held as NumPy columns sorted by group."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Int32

from mollifier.datalog._evidence.soft import kernels
from mollifier.errors import MollifierError

MAX_PAIRS = 30_000_000  # Partial proofs in one table: under a gigabyte.


class TooManyProofsError(MollifierError):
    """A batch of goals has more partial proofs than memory should hold."""

    def __init__(self, count: int) -> None:
        super().__init__(
            f"the search would hold {count:,} partial proofs at once; the limit is {MAX_PAIRS:,}. "
            "Use the gntp preset, or lower the settings nearest_facts, neighbours, frontier, "
            "depth or batch_size."
        )


class Joined(NamedTuple):
    """Rows of a `group` and a `key`, and the pairs of a `left` and a `right` in each `row`."""

    group: Int32[np.ndarray, " rows"]
    key: Int32[np.ndarray, " rows"]
    left: Int32[np.ndarray, " pairs"]
    right: Int32[np.ndarray, " pairs"]
    row: Int32[np.ndarray, " pairs"]
    score: Float32[np.ndarray, " pairs"]


class Joiner(NamedTuple):
    """Joins whose keys are below `keys`, which drop scores that do not pass `floor`."""

    operation: int
    floor: float
    keep_all: bool
    keys: int

    def __call__(
        self,
        groups: Int[np.ndarray, " left"],
        left_score: Float32[np.ndarray, " left"],
        ranges: tuple[np.ndarray, np.ndarray],
        right_key: Int[np.ndarray, " right"],
        right_score: Float32[np.ndarray, " right"],
    ) -> Joined:
        """Pair each left row with its range of right rows, and merge by group and key."""
        first, last = (np.ascontiguousarray(bound, np.int64) for bound in ranges)
        sizes = np.bincount(groups, last - first)
        most_rows = int(np.minimum(sizes, self.keys).sum())
        most_pairs = int(sizes.sum()) if self.keep_all else most_rows
        check_size(most_pairs)
        rows, pairs = np.empty((2, most_rows), np.int32), np.empty((3, most_pairs), np.int32)
        scores = np.empty(most_pairs, np.float32)
        row_count, pair_count = kernels.join(
            int32(groups),
            left_score,
            first,
            last,
            int32(right_key),
            right_score,
            self.operation,
            self.floor,
            self.keep_all,
            np.full(self.keys, -1, np.int32),
            rows,
            pairs,
            scores,
        )
        return Joined._make([*rows[:, :row_count], *pairs[:, :pair_count], scores[:pair_count]])


def check_size(count: int) -> None:
    if count > MAX_PAIRS:
        raise TooManyProofsError(count)


def int32(values: np.ndarray) -> np.ndarray:
    """One type for every caller, so that each kernel is compiled once."""
    return np.ascontiguousarray(values, np.int32)


def starts_of(groups: Int[np.ndarray, " rows"], count: int) -> Int[np.ndarray, " count_and_one"]:
    """Where each of `count` groups begins in the sorted `groups`, and where the last ends."""
    return np.searchsorted(groups, np.arange(count + 1, dtype=groups.dtype))


def places_in_groups(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """How many earlier rows of the sorted `groups` are in each row's group."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def heaps(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Empty heaps for the kernels: scores, and items."""
    check_size(count * size)
    return np.full((count, size), -np.inf, np.float32), np.full((count, size), -1, np.int64)


def best_rows(
    groups: Int[np.ndarray, " rows"],
    scores: Float32[np.ndarray, " rows"],
    count: int,
    *,
    ties: bool,
) -> Int[np.ndarray, " kept"]:
    """The `count` best rows of each group, in order, and perhaps those that tie with the last."""
    starts = starts_of(groups, int(groups[-1]) + 1 if len(groups) else 0)
    if not 0 < count < np.diff(starts).max(initial=0):
        return np.arange(len(groups))
    best, places = heaps(len(starts) - 1, count)
    kernels.best_in_groups(starts, scores, best, places)
    return np.flatnonzero(scores >= best[:, 0][groups]) if ties else np.sort(places[places >= 0])


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One example of each distinct row, in sorted order, and each row's place among them."""
    key, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if math.log2(span * size) > 62:
            key, span = np.unique(key, return_inverse=True)[1], len(key)
        key, span = key * size + column, span * size
    values, places = np.unique(key, return_inverse=True)
    examples = np.empty(len(values), np.int64)
    examples[places] = np.arange(len(key))
    return examples, places
