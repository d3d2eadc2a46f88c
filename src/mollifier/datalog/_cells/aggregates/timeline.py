"""Dated items under keys, and the one place that decides what a question may know.

Every forecast, of a row or of a link, reads the past through `Timeline.before`. What is stored for
an item, such as a running sum, depends only on the items before it under the same key.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float64, Int

from mollifier._runtime.jit import kernel

ALWAYS = -np.inf  # The time of what has no date: every question knows it.
NEVER = np.inf  # The time of what no question may know.


class Spans(NamedTuple):
    """For each question, the places `starts[i]:ends[i]` of a timeline, oldest first."""

    starts: Int[np.ndarray, " questions"]
    ends: Int[np.ndarray, " questions"]

    @property
    def sizes(self) -> Int[np.ndarray, " questions"]:
        return self.ends - self.starts

    def latest(self, most: int) -> "Spans":
        return Spans(np.maximum(self.starts, self.ends - most), self.ends)

    def last_of(self, values: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        """What `values`, in the timeline's order, holds for the latest item of each span."""
        found = np.full((len(self.ends), *values.shape[1:]), otherwise, values.dtype)
        filled = np.flatnonzero(self.ends > self.starts)
        found[filled] = values[self.ends[filled] - 1]
        return found


class Timeline:
    """Items sorted by key and then by time. Place `i` holds the item numbered `items[i]`.

    Times are seconds. Items that tie keep their order, and one with a negative key is left out.
    """

    def __init__(self, keys: Int[np.ndarray, " items"], times: Float64[np.ndarray, " items"]):
        kept = np.flatnonzero(keys >= 0)
        self._keys, groups = np.unique(keys[kept], return_inverse=True)
        self._dates, ranks = np.unique(times[kept], return_inverse=True)
        codes = groups * (len(self._dates) + 1) + ranks
        order = np.argsort(codes, kind="stable")
        self._codes, self.items = codes[order], kept[order]
        self._starts = np.searchsorted(groups[order], np.arange(len(self._keys)))
        self.times = times[self.items]

    def __len__(self) -> int:
        return len(self.items)

    def before(
        self, keys: Int[np.ndarray, " questions"], times: Float64[np.ndarray, " questions"]
    ) -> Spans:
        """The items under each key that are dated strictly before its time."""
        starts, ends = np.zeros((2, len(keys)), np.int64)
        if len(self):
            groups = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            known = np.flatnonzero(self._keys[groups] == keys)
            earlier_dates = np.searchsorted(self._dates, times[known], side="left")
            codes = groups[known] * (len(self._dates) + 1) + earlier_dates
            starts[known] = self._starts[groups[known]]
            ends[known] = np.searchsorted(self._codes, codes, side="left")
        return Spans(starts, ends)

    def running_sums(
        self, values: Float[np.ndarray, "places sums"], kept: Float[np.ndarray, "places sums"]
    ) -> Float[np.ndarray, "places sums"]:
        """At each place, its value plus the share `kept` of the sum at the key's previous place."""
        is_first = np.zeros(len(self), np.bool_)
        is_first[self._starts] = True
        sums = np.array(values, order="C")
        _accumulate(sums, np.ascontiguousarray(kept, sums.dtype), is_first)
        return sums


@kernel
def _accumulate(sums: np.ndarray, kept: np.ndarray, is_first: np.ndarray) -> None:
    for place in range(1, len(sums)):
        if not is_first[place]:
            for column in range(sums.shape[1]):
                sums[place, column] += kept[place, column] * sums[place - 1, column]
