"""Arrays that may be larger than memory, and ways to work through them a span at a time.

A large one lies in a temporary file that has no name, so it goes when the array or the process
does. The system keeps as much of it in memory as there is room for.
"""

import contextlib
import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from mollifier.errors import MollifierError

SPAN = 1 << 22  # Rows that are worked on at once. An array with more lies on disk.


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    shape = shape if isinstance(shape, tuple) else (int(shape),)
    return np.zeros(shape, dtype) if shape[0] <= SPAN else on_disk(shape, dtype)


def on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    with _room(), tempfile.TemporaryFile(prefix="mollifier-") as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error, and not a crash.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


class Tape:
    """Bytes that are set aside on disk until they are needed."""

    def __init__(self) -> None:
        with _room():
            self._file = tempfile.TemporaryFile(prefix="mollifier-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, data: bytes) -> slice:
        with _room():
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        return slice(start, start + len(data))

    def read(self, place: slice) -> bytes:
        self._file.seek(place.start)
        return self._file.read(place.stop - place.start)


@contextlib.contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MollifierError(
            f"cannot keep more of the graph in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder on a disk with room."
        ) from None


def spans(rows: int) -> Iterator[slice]:
    return (slice(first, min(first + SPAN, rows)) for first in range(0, rows, SPAN))


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, for parts of one type."""
    whole = zeros((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    return np.concatenate(parts, out=whole)


def selected(array: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`array[chosen]`, for a mask."""
    found, end = zeros((int(np.count_nonzero(chosen)), *array.shape[1:]), array.dtype), 0
    for span in spans(len(array)):
        part = np.compress(chosen[span], array[span], axis=0)
        found[end : (end := end + len(part))] = part
    return found


def mapped(function: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """`function(array)`, for one that treats each row by itself."""
    if len(array) <= SPAN:
        return function(array)
    example = function(array[:1])
    found = zeros((len(array), *example.shape[1:]), example.dtype)
    for span in spans(len(array)):
        found[span] = function(array[span])
    return found


def starts(columns: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Where each key below `size` would begin if all were sorted, and then where they end."""
    counts = zeros(size + 1, np.int64)
    for keys in columns:
        for span in spans(len(keys)):
            np.add.at(counts[1:], keys[span], 1)
    return np.cumsum(counts, out=counts)


def buckets(start: np.ndarray, widest: int = 2**62) -> list[slice]:
    """Runs of at most `widest` keys with about a span of rows each, or one key with more."""
    keys = len(start) - 1
    full = start.searchsorted(np.arange(SPAN, start[-1], SPAN)).tolist()
    return [slice(*ends) for ends in pairwise(sorted({*full, *range(0, keys, widest), keys}))]


def distribute(
    parts: Iterable[Sequence[np.ndarray]],
    start: np.ndarray,
    runs: Sequence[slice],
    columns: Sequence[np.ndarray],
) -> None:
    """Copy the rows of `parts` into `columns`, each bucket's together and in the order given.

    The first column is the key. A bucket then lies where it would if all the rows were sorted.
    """
    ends, sizes = [int(start[run.start]) for run in runs], [run.stop - run.start for run in runs]
    bucket_of = np.repeat(np.arange(len(runs), dtype=np.min_scalar_type(len(runs))), sizes)
    for part in parts:
        pieces: Sequence[slice | np.ndarray] = [slice(None)]
        if len(runs) > 1:
            numbers = bucket_of[part[0]]
            cuts = np.cumsum(np.bincount(numbers))[:-1]
            pieces = np.split(np.argsort(numbers, kind="stable"), cuts)
        for bucket, rows in enumerate(pieces[: len(runs)]):
            for column, values in zip(columns, part, strict=True):
                own = values[rows]
                column[ends[bucket] : ends[bucket] + len(own)] = own
            ends[bucket] += len(own)
