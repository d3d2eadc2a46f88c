"""Which known cells a column learns from and is judged on, and how well it then did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mollifier.datalog._cells.clues import Clues, Shares
from mollifier.datalog._cells.emptiness import scattered
from mollifier.datalog._trees import Rows, Split

_MOST_EXAMPLES = 24_000  # A column with more known cells learns its parts from a sample.
_SURE = 2.0  # Standard errors by which a gain must exceed 0.
_FEWEST = 5  # Held-out cells. Fewer than this show nothing.


class Sample(NamedTuple):
    """Rows whose target is known. The `splits` hold places in `rows`, and hold none out twice."""

    rows: Rows
    splits: Sequence[Split]

    @property
    def held_out(self) -> Rows:
        return np.sort(np.concatenate([split.held_out for split in self.splits]))

    @property
    def shares(self) -> Shares:
        """A row that was held out is judged by that split's model, and any other by all."""
        shares = np.full((len(self.rows), len(self.splits)), 1 / len(self.splits))
        for place, split in enumerate(self.splits):
            shares[split.held_out] = np.arange(len(self.splits)) == place
        return shares

    @property
    def whole(self) -> "Sample":
        """One split, which learns from every row."""
        places = np.arange(len(self.rows))
        return Sample(self.rows, [Split(places, places[:0])])


@dataclass(frozen=True)
class Quality:
    """The share of `cells` held-out cells that came out right, or for a number their mean error.

    `baseline` is the same for the commonest or the median value.
    """

    quality: float
    baseline: float
    cells: int
    is_better: bool  # Whether it beats the baseline by more than chance would.


UNTRIED = Quality(0.0, 0.0, 0, False)


def sample_of(clues: Clues, seed: int) -> Sample:
    """The known rows in folds, each of which is held out in turn. Fewer rows get more folds."""
    rows = clues.known
    if len(rows) > _MOST_EXAMPLES:
        rows = rows[scattered(rows, seed + 3) < _MOST_EXAMPLES / len(rows)]
    count = 5 if len(rows) < 2000 else 4 if len(rows) < 8000 else 3
    folds, places = (
        folds_of(rows if clues.units is None else clues.units[rows], count, seed),
        np.arange(len(rows)),
    )
    if len(rows) < _FEWEST or not np.ptp(folds):
        return Sample(rows, []).whole
    return Sample(
        rows, [Split(places[folds != fold], places[folds == fold]) for fold in range(count)]
    )


def folds_of(rows: Rows, count: int, seed: int) -> np.ndarray:
    """Each run of `count` rows has one row in each fold. Adding rows moves none to another fold."""
    return (rows + (scattered(rows // count, seed + 4) * count).astype(int)) % count


def is_gain(gains: np.ndarray, standard_errors: float = _SURE) -> bool:
    """Whether the mean of these gains, one for each held-out cell, is surely above 0.

    The standard error is that which the mean would have if each gain's sign were a coin toss.
    """
    if len(gains) < _FEWEST:
        return False
    largest = np.quantile(np.abs(gains[gains != 0]), 0.9) if gains.any() else 0
    is_positive, gains = gains.sum() > 0, gains.clip(-largest, largest)  # So no one cell decides.
    return bool(is_positive and gains.sum() > standard_errors * np.linalg.norm(gains))
