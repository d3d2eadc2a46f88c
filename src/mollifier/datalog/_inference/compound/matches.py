"""Partial answers as columns, with the probability of each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mollifier.datalog._exact import TooManyFacts
from mollifier.datalog._graph.matrices import spread

MOST_MATCHES = 10_000_000  # In one join. They take about a gigabyte.


class Matches(NamedTuple):
    """Values for variables. A match is `stored` if it holds with nothing predicted."""

    values: Mapping[str, Int[np.ndarray, " matches"]]
    chances: Float[np.ndarray, " matches"]
    stored: Bool[np.ndarray, " matches"]

    @classmethod
    def certain(cls, values: Mapping[str, np.ndarray], count: int = 1) -> "Matches":
        count = next(map(len, values.values()), count)
        return cls(values, np.ones(count), np.ones(count, bool))

    @classmethod
    def stacked(cls, parts: Sequence["Matches"], names: Iterable[str]) -> "Matches":
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in names}
        return cls(values, *(np.concatenate([part[i] for part in parts]) for i in (1, 2)))

    @property
    def size(self) -> int:
        return len(self.chances)

    def at(self, rows: np.ndarray) -> "Matches":
        values = {name: column[rows] for name, column in self.values.items()}
        return Matches(values, self.chances[rows], self.stored[rows])

    def only(self, names: Iterable[str]) -> "Matches":
        return self._replace(values={name: self.values[name] for name in names})

    def merged(self, names: Sequence[str]) -> "Matches":
        """One match for each value of these variables, which holds if any of its own does.

        They are taken to be independent. Other variables keep the values of the best one.
        """
        codes = _codes([self.values[name] for name in names], self.size)
        order = np.lexsort((-self.chances, ~self.stored, codes))
        firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        if len(firsts) == self.size:
            return self
        with np.errstate(divide="ignore"):
            against = np.add.reduceat(np.log1p(-self.chances[order]), firsts)
        return self.at(order[firsts])._replace(chances=-np.expm1(against))

    def pairs(self, other: "Matches") -> tuple[np.ndarray, np.ndarray]:
        """The places of the matches of both that agree on the variables that they share."""
        shared = [
            np.append(v, other.values[n]) for n, v in self.values.items() if n in other.values
        ]
        mine, theirs = np.split(_codes(shared, self.size + other.size), [self.size])
        order = np.argsort(theirs, kind="stable")
        firsts, lasts = (theirs[order].searchsorted(mine, side) for side in ("left", "right"))
        if (lasts - firsts).sum() > MOST_MATCHES:
            raise TooManyFacts(
                f"the query goes past the limit of {MOST_MATCHES:,} partial answers. Check that "
                "its goals share variables, or name an entity in one of them."
            )
        rows, places = spread(firsts, lasts)
        return rows, order[places]

    def joined(self, other: "Matches") -> "Matches":
        mine, theirs = (
            each.at(rows) for each, rows in zip((self, other), self.pairs(other), strict=True)
        )
        values = {**mine.values, **theirs.values}
        return Matches(values, mine.chances * theirs.chances, mine.stored & theirs.stored)


def _codes(columns: Sequence[np.ndarray], count: int) -> Int[np.ndarray, " matches"]:
    """A number for each row, which is the same only for equal rows."""
    codes = np.zeros(count, np.int64)
    for place, column in enumerate(columns):
        if place > 1:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes << 31 | column
    return codes
