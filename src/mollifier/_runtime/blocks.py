"""A saved array that is checked block by block, as it is used."""

import zlib
from collections.abc import Callable
from typing import NoReturn

import numpy as np

BLOCK = 1 << 16  # Bytes for each checksum.


def checksums(array: np.ndarray) -> list[int]:
    """The CRC-32 of each block of a contiguous array."""
    data = array.reshape(-1).view("u1").data
    return [zlib.crc32(data[at : at + BLOCK]) for at in range(0, len(data), BLOCK)]


def count(array: np.ndarray) -> int:
    return -(-array.nbytes // BLOCK)


class Checked:
    """Each method gives the whole array, once the rows that it names are known to be sound."""

    def __init__(
        self, array: np.ndarray, expected: np.ndarray, refuse: Callable[[], NoReturn]
    ) -> None:
        self.unchecked, self._expected, self._refuse = array, expected, refuse
        self._bytes, self._is_sound = array.reshape(-1).view("u1"), np.zeros(count(array), bool)

    @property
    def share_checked(self) -> float:
        return float(self._is_sound.mean())

    def whole(self) -> np.ndarray:
        return self._with(np.flatnonzero(~self._is_sound))

    def between(self, first: int, last: int) -> np.ndarray:
        """For the rows from `first` up to `last`."""
        width = self.unchecked.strides[0]
        low, high = first * width // BLOCK, -(-last * width // BLOCK)
        return self._with(low + np.flatnonzero(~self._is_sound[low:high]))

    def within(self, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        """For several such ranges."""
        if self._is_sound.all():
            return self.unchecked
        width, size = np.int64(self.unchecked.strides[0]), len(self._is_sound) + 1
        opened = np.bincount(firsts * width // BLOCK, minlength=size)
        closed = np.bincount(-(-lasts * width // BLOCK), minlength=size)
        return self._with(np.flatnonzero((np.cumsum(opened - closed)[:-1] > 0) & ~self._is_sound))

    def _with(self, blocks: np.ndarray) -> np.ndarray:
        for block in blocks.tolist():
            found = zlib.crc32(self._bytes[block * BLOCK : (block + 1) * BLOCK].data)
            if found != self._expected[block]:
                self._refuse()
            self._is_sound[block] = True
        return self.unchecked
