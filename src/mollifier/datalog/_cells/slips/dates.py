"""Judging dates by the dates near them: in their own row, and in the rows that links reach.

Each such pair of cells is a witness: its gap should be like the gaps of other such pairs. A cell is
wrong if another date, such as the same day a century earlier, suits all its witnesses far better.
The cell that gains most is blamed first, and then no longer testifies against its neighbours. A
clash that remains between two rows is laid on the link that joins them.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.scales import DAY, YEAR
from mollifier.datalog._cells.slips import numbers
from mollifier.datalog._cells.slips.linking import Linking
from mollifier.datalog._cells.slips.sheet import Fact, Finding, Sheet
from mollifier.datalog._probability.slips import FLAGGED, USUAL_RATE, Scatter
from mollifier.datalog._trees import Rows

_FEWEST = 8  # Cells of a column, or pairs of one kind, that show what is usual.
_FITTED = 20_000
_MOST_COLUMNS = 6  # Of one table, that witness for one another.
_TELLING = 0.6  # Pairs testify if their gaps spread less than this share of those of random pairs.
_ONE_WAY = 0.95  # Or if this share of them are in one order, which random pairs are not.
_BACKWARDS = 1e-4  # How much less likely a gap then is in the other order.
# The chance that a link joins two rows that have nothing to do with each other.
_WRONG_LINK = USUAL_RATE
_SURPRISING = (
    0.004  # A cell is looked at if one of its gaps is further out than all but this share.
)
_MOST_LOOKED_AT = 5000  # The most surprising cells of a database.
_MOST_WITNESSES = 12  # Of one kind, for one cell.
_NEARBY = 0.3  # How often a date is a little off, beside being any other.
_LATER = 0.15  # In log odds.
_HOUR = 3600.0
_REPEATING = 0.4  # So many linked witnesses, to this power, count as one.
_SUREST_LINK = 0.9  # One of its dates may be wrong after all.
_LEVELS = (np.arange(24) + 0.5) / 24
_YEAR_SLIPS = {
    **dict.fromkeys([100, 1000], 0.5),
    **dict.fromkeys([1, 10], 0.3),
    **dict.fromkeys([*range(2, 10), *range(20, 100, 10), *range(200, 1000, 100), 2000], 0.05),
}  # By how many years one wrong digit moves a date either way, and how often beside other slips.
_SHIFTS = np.array([sign * years for years in _YEAR_SLIPS for sign in (1, -1)])
_RATES = USUAL_RATE * np.append(np.repeat(list(_YEAR_SLIPS.values()), 2), 0.5)


@dataclass(frozen=True, eq=False)
class _Gaps:
    """The distribution of some amounts of time. `order` is their sign, if they keep to one."""

    middle: float
    spread: float
    scatter: Scatter
    order: int
    quantiles: np.ndarray  # At `_LEVELS`.

    @classmethod
    def fit(cls, gaps: np.ndarray, widths: np.ndarray, order: int = 0) -> "_Gaps":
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


class _Dates:
    """A column. Its `values` are the middles of the days, months or years that its cells name."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, self.starts = sheet, name, sheet.trusted[name]
        self.widths = _widths(self.starts)
        self.values = self.starts + self.widths / 2
        known = ~np.isnan(self.values)
        self.usual = _Gaps.fit(self.values[known], self.widths[known])
        self.sides: list[_Side] = []


@dataclass(eq=False)
class _Side:
    """One kind of witness, seen from one end. Pairs are sorted by `rows`, which are at this end."""

    other: _Dates
    rows: Rows
    ends: Rows
    sign: int  # A gap is this end less the other, times the sign.
    gaps: _Gaps
    random: _Gaps | None  # The gaps of rows that are joined by mistake, if a link joins these.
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
        return found + _WRONG_LINK * self.random.density(gaps, widths) if self.random else found


class _Cell(NamedTuple):
    dates: _Dates
    row: int

    def witnesses(self) -> list[tuple[_Side, Rows]]:
        return [(side, ends) for side in self.dates.sides if len(ends := side.of(self.row))]

    def neighbours(self) -> list["_Cell"]:
        return [_Cell(side.other, end) for side, ends in self.witnesses() for end in ends.tolist()]

    def fit(self, values: np.ndarray) -> np.ndarray:
        """The log likelihood of these values. Witnesses that repeat each other count for less."""
        width, witnesses = self.dates.widths[self.row], self.witnesses()
        found = np.log(self.dates.usual.density(values, np.array(width))) / (1 + bool(witnesses))
        linked = sum(len(ends) for side, ends in witnesses if side.link)
        for side, ends in witnesses:
            weight = linked**-_REPEATING if side.link else 1
            # It says little that the link's best pair does not.
            if side.link and not side.gaps.order:
                weight *= min(1, 1.5 * side.link_spread / side.gaps.spread)
            found += weight * np.log(side.density(values, width, ends)).sum(axis=1)
        return found


class _Case(NamedTuple):
    """The log odds that a cell is wrong, and what speaks for that."""

    odds: float
    repair: float | None
    chance: float
    how: str
    against: list[tuple[_Side, int]]  # The witnesses that the repair suits most, the best first.


_Blamed = dict[_Cell, tuple[float, Finding | _Case]]  # The chance that each is wrong, and why.


class WrongLink(NamedTuple):
    """A link that is in no table's cell, and whose two ends' dates cannot both be right with it."""

    fact: Fact
    wrong: float
    finding: Finding


def judge(sheets: Sequence[Sheet], links: Sequence[Linking]) -> list[WrongLink]:
    columns = {
        sheet: [
            _Dates(sheet, name)
            for name in sheet.of_type("date")
            if np.count_nonzero(~np.isnan(sheet.trusted[name])) >= _FEWEST
        ]
        for sheet in sheets
    }
    for sheet, own in columns.items():
        rows = np.arange(len(sheet))
        for first, last in itertools.combinations(own[:_MOST_COLUMNS], 2):
            _pair(last, first, rows, rows, None)
    for link in links:
        near, far = (columns[sheet][:_MOST_COLUMNS] for sheet in (link.source, link.target))
        for first, last in itertools.product(near, far):
            _pair(first, last, link.rows, link.ends, link)
        sides = [side for dates in (*near, *far) for side in dates.sides if side.link is link]
        for side in sides:
            side.link_spread = min(each.gaps.spread for each in sides)
    everything = [each for own in columns.values() for each in own]
    _blame(list(_surprising(everything)))
    found = [each for dates in everything for side in dates.sides for each in _links(dates, side)]
    return list({each.fact: each for each in sorted(found, key=lambda each: each.wrong)}.values())


def _links(dates: _Dates, side: _Side) -> list[WrongLink]:
    """Where two dates clash and neither has been blamed, the link between them is."""
    if not (side.link and side.random and side.sign > 0):
        return []
    gaps = dates.values[side.rows] - side.other.values[side.ends]
    widths = dates.widths[side.rows] + side.other.widths[side.ends]
    by_mistake = _WRONG_LINK * side.random.density(gaps, widths)
    wrong = _SUREST_LINK * by_mistake / (by_mistake + side.gaps.density(gaps, widths))
    places, link, found = np.flatnonzero(wrong > FLAGGED), side.link, {}
    for place, row, end in zip(
        places, side.rows[places].tolist(), side.ends[places].tolist(), strict=True
    ):
        grounds = [dates.sheet.fact(dates.name, row), side.other.sheet.fact(side.other.name, end)]
        reason = f"{dates.sheet.row_name(row)}'s {_clash(dates, row, side, end)}"
        fact = (link.source.table.rows[row], link.relation, link.target.table.rows[end])
        found[row, end] = WrongLink(fact, float(wrong[place]), Finding(reason, conflicts=grounds))
    if link.relation not in link.source.columns:
        return list(found.values())
    by_row = {row: each.finding for (row, _), each in found.items()}
    link.source.record(link.relation, side.rows[places], wrong[places], by_row.__getitem__)
    return []


def _pair(first: _Dates, last: _Dates, rows: Rows, ends: Rows, link: Linking | None) -> None:
    """Make two columns witnesses for each other, if the gaps between these rows say anything."""
    is_known = ~np.isnan(first.values[rows] + last.values[ends])
    rows, ends = rows[is_known], ends[is_known]
    if len(rows) < _FEWEST:
        return
    gaps, widths = first.values[rows] - last.values[ends], first.widths[rows] + last.widths[ends]
    shuffled = first.values[rows] - last.values[np.random.default_rng(0).permutation(ends)]
    order = 0
    for sign in (1, -1):
        kept, by_chance = (np.mean(sign * each > -widths / 2) for each in (gaps, shuffled))
        is_kept = kept >= min(_ONE_WAY, 1 - 1.5 / len(rows)) and np.mean(sign * gaps > 0) > 0.3
        order = sign if is_kept and by_chance < kept - 0.1 else order
    usual, random = _Gaps.fit(gaps, widths, order), _Gaps.fit(shuffled, widths)
    if order or usual.spread < _TELLING * random.spread:
        for own, other, here, there, sign in (
            (first, last, rows, ends, 1),
            (last, first, ends, rows, -1),
        ):
            by_row = np.argsort(here, kind="stable")
            by_mistake = random if link else None
            own.sides.append(
                _Side(other, here[by_row], there[by_row], sign, usual, by_mistake, link)
            )


def _surprising(columns: Sequence[_Dates]) -> Iterator[_Cell]:
    found = []
    for number, dates in enumerate(columns):
        rarity = np.nan_to_num(dates.usual.rarity(dates.values, dates.widths), nan=1)
        for side in dates.sides:
            gaps = side.sign * (dates.values[side.rows] - side.other.values[side.ends])
            widths = dates.widths[side.rows] + side.other.widths[side.ends]
            np.minimum.at(rarity, side.rows, side.gaps.rarity(gaps, widths))
        rows = np.flatnonzero((rarity < _SURPRISING) & ~dates.sheet.is_reviewed(dates.name))
        found += [(rarity[row], number, row) for row in rows.tolist()]
    least = max(_MOST_LOOKED_AT, sum(rarity < _SURPRISING / 100 for rarity, _, _ in found))
    return (_Cell(columns[number], row) for _, number, row in heapq.nsmallest(least, found))


def _blame(cells: list[_Cell]) -> None:
    cases = {cell: _case(cell) for cell in cells}
    waiting = [(-cases[cell].odds, place, cell) for place, cell in enumerate(cells)]
    heapq.heapify(waiting)
    found: dict[_Dates, dict[int, tuple[float, Finding | _Case]]] = {}
    stale: set[_Cell] = set()
    while waiting:
        _, place, cell = heapq.heappop(waiting)
        if np.isnan(cell.dates.values[cell.row]):
            continue
        if cell in stale:
            stale.remove(cell)
            cases[cell] = _case(cell)
            heapq.heappush(waiting, (-cases[cell].odds, place, cell))
            continue
        case = cases.pop(cell)
        blamed: _Blamed = {cell: (float(expit(case.odds)), case)}
        if case.odds > 0:
            rivals = [each for each in cell.neighbours() if each in cases]
            blamed = _swap(cell, case) or _against_rivals(cell, case, rivals, cases)
            stale.update(rivals)
        for each, verdict in blamed.items():
            found.setdefault(each.dates, {}).setdefault(each.row, verdict)
    for dates, own in found.items():
        wrong = np.array([chance for chance, _ in own.values()])
        dates.sheet.record(dates.name, np.array(list(own)), wrong, partial(_finding, dates, own))


def _against_rivals(
    cell: _Cell, case: _Case, rivals: list[_Cell], cases: dict[_Cell, _Case]
) -> _Blamed:
    """Take the cell out. The rivals that then look right were the other ways to explain it."""
    cell.dates.values[cell.row] = np.nan
    cleared = [each for each in rivals if cases[each].odds > 0 > _case(each).odds]
    odds = [case.odds, *(cases[each].odds for each in cleared)]
    chances = np.exp(odds - logsumexp([0, *odds])).tolist()
    chances[0] = max(chances[0], float(expit(case.odds)) * (FLAGGED + 0.01))
    verdicts = zip(chances, [case, *(cases[each] for each in cleared)], strict=True)
    return dict(zip([cell, *cleared], verdicts, strict=True))


def _swap(cell: _Cell, case: _Case) -> _Blamed:
    """Both cells, if a swap with another of its row is likelier than a slip of its own."""
    own, row = cell
    for side, _ in cell.witnesses():
        if side.link or side.other.sheet.is_reviewed(side.other.name)[row]:
            continue
        other, before = side.other, (own.values[row], side.other.values[row])
        gain = -np.diff(cell.fit(np.array(before[::-1])))[0]
        own.values[row] = before[1]
        gain -= np.diff(_Cell(other, row).fit(np.array(before)))[0]
        own.values[row] = before[0]
        if (odds := gain + np.log(USUAL_RATE)) > case.odds:
            own.values[row] = other.values[row] = np.nan
            chance = float(expit(odds - np.logaddexp(0, case.odds - 1)))
            return {
                _Cell(one, row): (chance, numbers.swapped(own.sheet, one.name, two.name, row))
                for one, two in ((own, other), (other, own))
            }
    return {}


def _case(cell: _Cell) -> _Case:
    dates, row = cell
    value, width, witnesses = dates.values[row], dates.widths[row], cell.witnesses()
    slipped = _before_slips(dates.starts[row], width) + width / 2
    # Any other date is summed over a grid: the usual gaps from the witness that says most.
    grid = dates.usual.quantiles
    if witnesses:
        side, ends = min(witnesses, key=lambda each: each[0].gaps.spread)
        grid = np.sort(np.median(side.other.values[ends]) + side.sign * side.gaps.quantiles)
    fits = cell.fit(np.concatenate([[value], slipped, grid]))
    on_grid, fits = fits[-len(grid) :] - fits[0], fits[1 : -len(grid)] - fits[0]
    drawn = dates.usual.density(np.array(value), np.array(width)) + 0.1 / (1000 * YEAR)
    reach = max(15 * width, _HOUR)  # A wrong day or hour lands near the true one.
    drawn = drawn + _NEARBY / np.pi * reach / (np.square(value - grid) + reach**2)
    steps = np.gradient(grid) + width / len(grid)
    other = np.log(USUAL_RATE) + logsumexp(on_grid, b=drawn * steps)
    odds = np.append(np.where(slipped == value, -np.inf, fits + np.log(_RATES)), other)
    # Of two dates that are equally to blame, the later one is taken to be wrong.
    odds += _LATER * sum(side.sign * side.gaps.order for side, _ in witnesses if not side.link)
    best, total = int(odds.argmax()), float(logsumexp(odds))
    chance = float(np.exp(odds[best] - total))
    if best == len(slipped):
        repair, how, chance = grid[on_grid.argmax()], "", chance / 2
    elif best == len(_SHIFTS):
        repair, how = slipped[best], "its day and month look swapped"
    else:
        years = abs(_SHIFTS[best])
        amount = {1: "a year", 10: "ten years", 100: "a century"}.get(years, f"{years:,} years")
        repair, how = (
            slipped[best],
            f"it looks {amount} too {'early' if _SHIFTS[best] > 0 else 'late'}",
        )
    gains = [
        (after / before, side, end)
        for side, ends in witnesses
        for end, before, after in zip(
            ends.tolist(), *side.density(np.array([value, repair]), width, ends), strict=True
        )
    ]
    gains.sort(key=lambda each: -each[0] * (1 if each[1].link else 100))
    against = [(side, end) for gain, side, end in gains if gain > 10][:3]
    return _Case(total, repair - width / 2 if how or witnesses else None, chance, how, against)


def _finding(dates: _Dates, found: dict[int, tuple[float, Finding | _Case]], row: int) -> Finding:
    if isinstance(case := found[row][1], Finding):
        return case
    sheet, name = dates.sheet, dates.name
    said, grounds = f"{sheet.called(name)} {sheet.shown(name, row)}", []
    for side, end in case.against:
        grounds.append(side.other.sheet.fact(side.other.name, end))
    if case.against:
        reason = _clash(dates, row, *case.against[0])
    else:
        first, last = (
            sheet.text(name, sheet.rounded(name, v)) for v in dates.usual.quantiles[[0, -1]]
        )
        reason = f"{said} stands apart: nearly all others are from {first} to {last}"
    reason, repair, text = ", so ".join(filter(None, [reason, case.how])), case.repair, ""
    if repair is not None and not case.how:
        repair = sheet.rounded(name, repair)
    elif repair is not None:  # Where only the year changes, the rest stays as it is written.
        old, new = (str(np.datetime64(int(each), "s")) for each in (dates.starts[row], repair))
        year, written = old[:-15].lstrip("0"), sheet.written(name, row)
        if old[-15:] == new[-15:] and written.count(year) == 1:
            text = written.replace(year, new[:-15].lstrip("0").zfill(len(year)))
    return Finding(reason, repair, case.chance, grounds, grounds, text=text)


def _clash(dates: _Dates, row: int, side: _Side, end: int) -> str:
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


def _before_slips(start: float, width: float) -> np.ndarray:
    """The date with each of `_SHIFTS` added to its year, and then with day and month exchanged."""
    moment = np.datetime64(int(start), "s")
    month = moment.astype("datetime64[M]")
    within = moment - month.astype("datetime64[s]")
    found = (month + 12 * _SHIFTS).astype("datetime64[s]") + within
    day, in_year = int(within.astype(int) // DAY), int(month.astype(int) % 12)
    if day < 12 and width <= DAY:
        moment = (
            (month + (day - in_year)).astype("datetime64[s]") + within + int((in_year - day) * DAY)
        )
    return np.append(found, moment).astype(np.int64) + start % 1
