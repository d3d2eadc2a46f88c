"""The names of a large graph, kept as one text that may lie on disk."""

import bisect
import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from mollifier._runtime import scratch
from mollifier._runtime.blocks import Checked

_AT_ONCE = 1 << 16


class NameTable(Sequence[str]):
    """Sorted names as UTF-8 with where each `start`s, and after them a few `more` in any order."""

    def __init__(
        self, text: np.ndarray | Checked, start: np.ndarray | Checked, more: Iterable[str] = ()
    ) -> None:
        self._text, self._start, self.more = text, start, [*more]
        self._sorted = len(start.unchecked if isinstance(start, Checked) else start) - 1
        self._more_numbers = {name: n for n, name in enumerate(self.more, self._sorted)}

    @classmethod
    def of(cls, names: Sequence[str]) -> "NameTable":
        if isinstance(names, NameTable):
            return names
        descents = (n for n, (a, b) in enumerate(itertools.pairwise(names), 1) if a >= b)
        end = next(descents, len(names))
        return cls.of_sorted(names[span] for span in scratch.spans(end)).extended(names[end:])

    @classmethod
    def of_sorted(cls, parts: Iterable[Iterable[str]]) -> "NameTable":
        texts, lengths = [np.zeros(0, np.uint8)], [np.zeros(1, np.int64)]
        for part in parts:
            encoded = [name.encode(errors="surrogatepass") for name in part]
            texts.append(np.frombuffer(b"".join(encoded), np.uint8))
            lengths.append(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        start = scratch.joined(lengths)
        return cls(scratch.joined(texts), np.cumsum(start, out=start))

    def extended(self, names: Iterable[str]) -> "NameTable":
        """With those of these names that are new."""
        new = [name for name in dict.fromkeys(names) if name not in self]
        return NameTable(self._text, self._start, [*self.more, *new])

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        start = _between(self._start, 0, self._sorted + 1)
        return _between(self._text, 0, int(start[-1])), start

    def number(self, name: str) -> int | None:
        place = bisect.bisect_left(self, name, hi=self._sorted)
        is_there = place < self._sorted and self[place] == name
        return place if is_there else self._more_numbers.get(name)

    def around(self, name: str, count: int) -> list[str]:
        """The `count` names on each side of where `name` would stand."""
        place = bisect.bisect_left(self, name, hi=self._sorted)
        return self._between(max(0, place - count), min(place + count, self._sorted))

    def __len__(self) -> int:
        return self._sorted + len(self.more)

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> list[str]: ...
    def __getitem__(self, place: int | slice) -> str | list[str]:
        number = range(len(self))[place]
        if isinstance(number, range):
            return [*map(self.__getitem__, number)]
        if number < self._sorted:
            return self._between(number, number + 1)[0]
        return self.more[number - self._sorted]

    def __iter__(self) -> Iterator[str]:
        for first in range(0, self._sorted, _AT_ONCE):
            yield from self._between(first, min(first + _AT_ONCE, self._sorted))
        yield from self.more

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.number(name) is not None

    def __eq__(self, other: object) -> bool:
        """It equals the list that a smaller graph would have."""
        is_as_long = isinstance(other, list | NameTable) and len(other) == len(self)
        return is_as_long and all(map(str.__eq__, self, other))  # type: ignore[call-overload]

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        """It tells tables apart, as a checkpoint needs."""
        text, start = self.arrays()
        checksum = zlib.crc32(
            repr(self.more).encode(), zlib.crc32(text.data, zlib.crc32(start.data))
        )
        return f"<{len(self):,} names, CRC-32 {checksum:08x}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return NameTable, (*self.arrays(), self.more)

    def _between(self, first: int, last: int) -> list[str]:
        starts = _between(self._start, first, last + 1).tolist()
        text = _between(self._text, starts[0], starts[-1]).tobytes()
        return [
            text[low - starts[0] : high - starts[0]].decode(errors="surrogatepass")
            for low, high in itertools.pairwise(starts)
        ]


class Numbers(Mapping[str, int]):
    """Each name's place in a table, found by bisection."""

    def __init__(self, table: NameTable) -> None:
        self.table = table

    def __getitem__(self, name: str) -> int:
        if (number := self.table.number(name)) is None:
            raise KeyError(name)
        return number

    def __iter__(self) -> Iterator[str]:
        return iter(self.table)

    def __len__(self) -> int:
        return len(self.table)


def _between(array: np.ndarray | Checked, first: int, last: int) -> np.ndarray:
    return (array.between(first, last) if isinstance(array, Checked) else array)[first:last]
