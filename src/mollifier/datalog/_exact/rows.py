"""Facts as integers.

A *row* packs the numbers of a fact's constants into one integer, a fixed number of bits to a
*slot*, with the last argument in slot 0. Rows then sort as their facts do, and a join needs only
masks and shifts, which Python does several times as quickly as it builds and hashes tuples.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, repeat
from operator import or_
from typing import NamedTuple


class Shuffle(NamedTuple):
    """Makes rows from rows: each part is masked and shifted left, and `constant` is added."""

    parts: tuple[tuple[int, int], ...]
    constant: int = 0

    def __call__(self, rows: Collection[int]) -> Collection[int]:
        made: Collection[int] | None = None
        for mask, shift in self.parts:
            if shift:
                part: Collection[int] = (
                    [(row & mask) << shift for row in rows]
                    if shift > 0
                    else [(row & mask) >> -shift for row in rows]
                )
            else:
                part = rows if mask == -1 else [row & mask for row in rows]
            made = part if made is None else list(map(or_, made, part))
        if made is None:
            return [self.constant] * len(rows)
        return [row | self.constant for row in made] if self.constant else made


UNCHANGED = Shuffle(((-1, 0),))


class Packing(NamedTuple):
    """Slots of `bits` bits."""

    bits: int

    def row(self, values: Iterable[int]) -> int:
        row = 0
        for value in values:
            row = row << self.bits | value
        return row

    def values(self, row: int, arity: int) -> list[int]:
        one = (1 << self.bits) - 1
        return [row >> slot * self.bits & one for slot in reversed(range(arity))]

    def mask(self, slots: Iterable[int]) -> int:
        return sum((1 << self.bits) - 1 << slot * self.bits for slot in set(slots))

    def shuffle(
        self, moves: Iterable[tuple[int, int]], filled: Iterable[int], constant: int = 0
    ) -> Shuffle:
        """Copy each move's first slot to its second, from rows that use only the `filled` slots."""
        masks: defaultdict[int, int] = defaultdict(int)
        for source, target in moves:
            masks[(target - source) * self.bits] |= self.mask([source])
        whole = self.mask(filled)
        parts = tuple((-1 if mask == whole else mask, shift) for shift, mask in masks.items())
        return Shuffle(parts, constant)


class View(NamedTuple):
    """A way to look into a relation: by the slots in `key`, for the `value` of each row.

    Rows count only if both `twins` make the same of them, as a repeated variable demands.
    A `lossy` value leaves slots out, so different rows can give the same one.
    """

    key: int
    value: Shuffle = UNCHANGED
    twins: tuple[Shuffle, Shuffle] | None = None
    lossy: bool = False

    def admitted(self, rows: Sequence[int]) -> Sequence[int]:
        if self.twins is None:
            return rows
        ones, others = (twin(rows) for twin in self.twins)
        return [row for row, one, other in zip(rows, ones, others, strict=True) if one == other]


class Index:
    """The values under each key of a view, for the first rows of a relation that only grows."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.values: dict[int, list[int]] = {}
        self.forks = False  # Whether some key has several values.
        self._covered = 0
        self._entries: set[tuple[int, int]] = set()

    def cover(self, rows: list[int], end: int) -> None:
        if end <= self._covered:
            return
        view, new = self.view, self.view.admitted(rows[self._covered : end])
        self._covered = end
        entries: Iterable[tuple[int, int]]
        entries = zip([row & view.key for row in new], view.value(new), strict=True)
        if view.lossy:
            entries = set(entries) - self._entries
            self._entries |= entries
        for key, value in entries:
            if key in self.values:
                self.values[key].append(value)
                self.forks = True
            else:
                self.values[key] = [value]


class Relation:
    """A predicate's rows in the order they were found, and the round in which each was."""

    def __init__(self, stored: Iterable[int] = ()) -> None:
        self.rounds = dict.fromkeys(stored, 0)
        self.rows = list(self.rounds)
        self._indexes: dict[tuple[View, bool], Index] = {}

    def add(self, rows: Collection[int], round_: int) -> int:
        """Add the rows that are new, and count them. Each is hashed only once."""
        deque(map(self.rounds.setdefault, rows, repeat(round_)), maxlen=0)
        added = len(self.rounds) - len(self.rows)
        self.rows += rows if added == len(rows) else [*islice(reversed(self.rounds), added)][::-1]
        return added

    def index(self, view: View, end: int, lagging: bool = False) -> Index:
        """A view of `rows[:end]`. An index never shrinks, so a `lagging` one is kept apart."""
        index = self._indexes.get((view, lagging))
        if index is None:
            index = self._indexes[view, lagging] = Index(view)
        index.cover(self.rows, end)
        return index
