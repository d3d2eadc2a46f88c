"""The gaps between dates: which pairs of cells they join, how they spread, and words for them."""

from dataclasses import dataclass

import numpy as np

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.scales import DAY, YEAR
from mollifier.datalog._cells.slips.linking import Linking
from mollifier.datalog._cells.slips.sheet import Sheet
from mollifier.datalog._probability.slips import USUAL_RATE, Scatter
from mollifier.datalog._trees import Rows

FEWEST = 8  # Cells of a column, or pairs of one kind, that show what is usual.
_FITTED = 20_000
_TELLING = 0.6  # Pairs testify if their gaps spread less than this share of those of random pairs.
_ONE_WAY = 0.95  # Or if this share of them are in one order, which random pairs are not.
_BACKWARDS = 1e-4  # How much less likely a gap then is in the other order.
WRONG_LINK = USUAL_RATE  # The chance that a link joins two rows by mistake.
_MOST_WITNESSES = 12  # Of one kind, for one cell.
_LEVELS = (np.arange(24) + 0.5) / 24


@dataclass(frozen=True, eq=False)
class Gaps:
    """The distribution of some amounts of time. `order` is their sign, if they keep to one."""

    middle: float
    spread: float
    scatter: Scatter
    order: int
    quantiles: np.ndarray  # At `_LEVELS`.

    @classmethod
    def fit(cls, gaps: np.ndarray, widths: np.ndarray, order: int = 0) -> "Gaps":
        gaps, widths = (each[:: 1 + len(each) // _FITTED] for each in (gaps, widths))
        middle = float(np.median(gaps))
        spread = max(float(np.quantile(np.abs(gaps - middle), 0.8)), float(np.median(widths)))
        blurred = gaps + widths * (np.random.default_rng(0).random(len(gaps)) - 0.5)
        errors, weights = (blurred - middle) / spread, 1.0 * (gaps * order >= 0)
        for _ in range(3):  # Far cells that hardly any others lead up to are likely slips.
            scatter = Scatter.fit(errors, weights)
            natural = scatter.between(
                errors - np.abs(errors) / 4 - 1, errors + np.abs(errors) / 4 + 1
            )
            weights = weights * natural / (natural + 3 * USUAL_RATE)
        return cls(
            middle,
            spread,
            scatter,
            order,
            np.quantile(gaps[weights >= min(0.5, weights.max())], _LEVELS),
        )

    def density(self, gaps: np.ndarray, widths: np.ndarray) -> np.ndarray:
        half = np.maximum(widths, 1e-7 * np.abs(gaps - self.middle)) / 2
        ends = ((gaps + side * half - self.middle) / self.spread for side in (-1, 1))
        is_backwards = gaps * self.order <= -half
        return self.scatter.between(*ends) / (2 * half) * np.where(is_backwards, _BACKWARDS, 1)

    def rarity(self, gaps: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """The share of gaps that are further out."""
        errors = (gaps - self.middle) / self.spread
        far = np.where(errors < 0, -np.inf, np.inf)
        rarity = self.scatter.between(np.minimum(errors, far), np.maximum(errors, far))
        return rarity * np.where(gaps * self.order <= -widths / 2, _BACKWARDS, 1)


class Dates:
    """A column. Its `values` are the middles of the days, months or years that its cells name."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, self.starts = sheet, name, sheet.trusted[name]
        self.widths = _widths(self.starts)
        self.values = self.starts + self.widths / 2
        known = ~np.isnan(self.values)
        self.usual = Gaps.fit(self.values[known], self.widths[known])
        self.sides: list[Side] = []


@dataclass(eq=False)
class Side:
    """One kind of witness, seen from one end. Pairs are sorted by `rows`, which are at this end."""

    other: Dates
    rows: Rows
    ends: Rows
    sign: int  # A gap is this end less the other, times the sign.
    gaps: Gaps
    random: Gaps | None  # The gaps of rows that are joined by mistake, if a link joins these.
    link: Linking | None
    link_spread: float = 0.0  # The least spread of all the kinds of gap along that link.

    def of(self, row: int) -> Rows:
        ends = self.ends[slice(*self.rows.searchsorted([row, row + 1]))][:_MOST_WITNESSES]
        return ends[~np.isnan(self.other.values[ends])]

    def density(self, values: np.ndarray, width: float, ends: Rows) -> np.ndarray:
        """For each of these values at this end, and each of the `ends`."""
        gaps = self.sign * (values[:, None] - self.other.values[ends])
        widths = width + self.other.widths[ends]
        found = self.gaps.density(gaps, widths)
        return found + WRONG_LINK * self.random.density(gaps, widths) if self.random else found


def pair(first: Dates, last: Dates, rows: Rows, ends: Rows, link: Linking | None) -> None:
    """Make two columns witnesses for each other, if the gaps between these rows say anything."""
    is_known = ~np.isnan(first.values[rows] + last.values[ends])
    rows, ends = rows[is_known], ends[is_known]
    if len(rows) < FEWEST:
        return
    gaps, widths = first.values[rows] - last.values[ends], first.widths[rows] + last.widths[ends]
    shuffled = first.values[rows] - last.values[np.random.default_rng(0).permutation(ends)]
    order = 0
    for sign in (1, -1):
        kept, by_chance = (np.mean(sign * each > -widths / 2) for each in (gaps, shuffled))
        is_kept = kept >= min(_ONE_WAY, 1 - 1.5 / len(rows)) and np.mean(sign * gaps > 0) > 0.3
        order = sign if is_kept and by_chance < kept - 0.1 else order
    usual, random = Gaps.fit(gaps, widths, order), Gaps.fit(shuffled, widths)
    if order or usual.spread < _TELLING * random.spread:
        for own, other, here, there, sign in (
            (first, last, rows, ends, 1),
            (last, first, ends, rows, -1),
        ):
            by_row = np.argsort(here, kind="stable")
            by_mistake = random if link else None
            own.sides.append(
                Side(other, here[by_row], there[by_row], sign, usual, by_mistake, link)
            )


def clash(dates: Dates, row: int, side: Side, end: int) -> str:
    sheet, other = dates.sheet, side.other
    theirs = f"{other.sheet.called(other.name)} ({other.sheet.shown(other.name, end)})"
    theirs = (
        f"the {theirs} of {side.link.end_text(side.sign, end)}" if side.link else f"its {theirs}"
    )
    gap = _gap_text(dates.starts[row] - other.starts[end])
    usual = _range_text(*np.sort(side.sign * side.gaps.quantiles[[1, -2]]))
    said = f"{sheet.called(dates.name)} {sheet.shown(dates.name, row)}"
    return f"{said} is {gap} {theirs}; it is usually {usual}"


def _range_text(low: float, high: float) -> str:
    """Such as "2 to 84 years before"."""
    near, far = (_gap_text(each) for each in sorted((low, high), key=abs))
    if near.split()[1:] == far.split()[1:]:
        return far if near == far else f"{near.split()[0]} to {far}"
    if low * high >= 0:
        return f"up to {far}"
    return f"from {_gap_text(low)} to {_gap_text(high)}"


def _gap_text(gap: float) -> str:
    if abs(gap) < 1:
        return "the same as"
    return f"{wording.amount_text(gap, is_date=True)} {'after' if gap > 0 else 'before'}"


def _widths(starts: np.ndarray) -> np.ndarray:
    """The time that each date stands for. First days count as months or years where they abound."""
    is_known = ~np.isnan(starts)
    moments = np.nan_to_num(starts).astype(np.int64).astype("datetime64[s]")
    widths, finer = np.ones(len(starts), np.float32), is_known
    for unit, width, by_chance in (
        ("m", 60, 1 / 60),
        ("D", DAY, 0.01),
        ("M", YEAR / 12, 1 / 30),
        ("Y", YEAR, 1 / 12),
    ):
        is_first = finer & (moments.astype(f"datetime64[{unit}]") == moments)
        if is_first.sum() > 3 * by_chance * finer.sum():
            widths[is_first] = width
        finer = is_first
    return widths
