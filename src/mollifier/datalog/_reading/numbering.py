"""Numbering more names than memory holds in their sorted order, by merging sorted runs."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import polars as pl
from jaxtyping import Int32

from mollifier._runtime import scratch

CHUNK = 1 << 14  # How many names of a sorted run are read back from disk at once.


class Numbering:
    """`add` each run of names, go through `merged` once, and then ask for each run's `numbers`."""

    def __init__(self, tape: scratch.Tape) -> None:
        self._tape, self._starts = tape, [0]
        self._chunks: list[deque[tuple[str, slice]]] = []  # Each one's first name, and its bytes.
        self._numbers = np.zeros(0, np.int32)

    def add(self, names: pl.Series) -> Int32[np.ndarray, " names"]:
        """Each name's place among the distinct ones of its own run."""
        distinct, ranks = _ranked(names)
        chunks = distinct.to_frame().iter_slices(CHUNK)
        self._chunks.append(deque((each.item(0, 0), self._stored(each)) for each in chunks))
        self._starts.append(self._starts[-1] + len(distinct))
        return ranks

    def merged(self) -> Iterator[pl.Series]:
        """The distinct names of all runs in order, about a span at a time."""
        self._numbers = scratch.zeros(self._starts[-1], np.int32)
        firsts = sorted(first for chunks in self._chunks for first, _ in chunks)
        step = max(1, scratch.SPAN // CHUNK)
        waiting = [pl.Series(dtype=pl.String)] * len(self._chunks)
        ends, count = self._starts[:-1], 0
        for bound in [*firsts[step::step], None]:
            taken = []
            for run, chunks in enumerate(self._chunks):
                names = pl.concat([waiting[run], *self._read_until(chunks, bound)])
                cut = len(names) if bound is None else int((names < bound).sum())
                taken.append(names[:cut])
                waiting[run] = names[cut:]
            distinct, ranks = _ranked(pl.concat(taken))
            for run, own in enumerate(np.split(ranks, np.cumsum([*map(len, taken)])[:-1])):
                self._numbers[ends[run] : ends[run] + len(own)] = count + own
                ends[run] += len(own)
            count += len(distinct)
            yield distinct

    def numbers(self, run: int) -> Int32[np.ndarray, " distinct"]:
        return self._numbers[self._starts[run] : self._starts[run + 1]]

    def _stored(self, chunk: pl.DataFrame) -> slice:
        # The oldest layout copies a slice's own text, and not the buffers that it points into.
        written = chunk.write_ipc(None, compat_level=pl.CompatLevel.oldest())
        return self._tape.add(written.getvalue())

    def _read_until(
        self, chunks: deque[tuple[str, slice]], bound: str | None
    ) -> Iterator[pl.Series]:
        while chunks and (bound is None or chunks[0][0] < bound):
            yield pl.read_ipc(self._tape.read(chunks.popleft()[1])).to_series()


def _ranked(names: pl.Series) -> tuple[pl.Series, Int32[np.ndarray, " names"]]:
    ranks = names.rank("dense").to_numpy().astype(np.int32) - 1
    places = np.zeros(ranks.max(initial=-1) + 1, np.uint32)
    places[ranks] = np.arange(len(ranks))
    return names.gather(places), ranks
