"""Judging dates by the dates near them: in their own row, and in the rows that links reach.

Each such pair of cells is a witness: its gap should be like the gaps of other such pairs. A cell is
wrong if another date, such as the same day a century earlier, suits all its witnesses far better.
The cell that gains most is blamed first, and then no longer testifies against its neighbours. A
clash that remains between two rows is laid on the link that joins them.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from mollifier.datalog._cells.scales import DAY, YEAR
from mollifier.datalog._cells.slips import numbers
from mollifier.datalog._cells.slips.gaps import FEWEST, WRONG_LINK, Dates, Side, clash, pair
from mollifier.datalog._cells.slips.linking import Linking
from mollifier.datalog._cells.slips.sheet import Fact, Finding, Sheet
from mollifier.datalog._probability.slips import FLAGGED, USUAL_RATE
from mollifier.datalog._trees import Rows

_MOST_COLUMNS = 6  # Of one table, that witness for one another.
_SURPRISING = 0.004  # A cell is looked at if under this share of gaps are as far out as one of its.
_MOST_LOOKED_AT = 5000  # Of such cells in a database. Those that are far out are always looked at.
_NEARBY = 0.3  # How often a date is a little off, beside being any other.
_LATER = 0.15  # The log odds by which the later of two dates in a row is likelier at fault.
_HOUR = 3600.0
_REPEATING = 0.4  # Each of n linked witnesses has the weight 1 / n to this power.
_SUREST_LINK = 0.9  # That a link is wrong. One of its dates may be, after all.
# By how many years one wrong digit moves a date either way, and how often beside other slips.
_YEAR_SLIPS = {
    **dict.fromkeys([100, 1000], 0.5),
    **dict.fromkeys([1, 10], 0.3),
    **dict.fromkeys([*range(2, 10), *range(20, 100, 10), *range(200, 1000, 100), 2000], 0.05),
}
_SHIFTS = np.array([sign * years for years in _YEAR_SLIPS for sign in (1, -1)])
_RATES = USUAL_RATE * np.append(np.repeat(list(_YEAR_SLIPS.values()), 2), 0.5)


class _Cell(NamedTuple):
    dates: Dates
    row: int

    def witnesses(self) -> list[tuple[Side, Rows]]:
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
    against: list[tuple[Side, int]]  # The witnesses that the repair suits most, the best first.


_Blamed = dict[_Cell, tuple[float, Finding | _Case]]  # The chance that each is wrong, and why.


class WrongLink(NamedTuple):
    """A link that is in no table's cell, and whose two ends' dates cannot both be right with it."""

    fact: Fact
    wrong: float
    finding: Finding


def judge(sheets: Sequence[Sheet], links: Sequence[Linking]) -> list[WrongLink]:
    columns = {
        sheet: [
            Dates(sheet, name)
            for name in sheet.of_type("date")
            if np.count_nonzero(~np.isnan(sheet.trusted[name])) >= FEWEST
        ]
        for sheet in sheets
    }
    for sheet, own in columns.items():
        rows = np.arange(len(sheet))
        for first, last in itertools.combinations(own[:_MOST_COLUMNS], 2):
            pair(last, first, rows, rows, None)
    for link in links:
        near, far = (columns[sheet][:_MOST_COLUMNS] for sheet in (link.source, link.target))
        for first, last in itertools.product(near, far):
            pair(first, last, link.rows, link.ends, link)
        sides = [side for dates in (*near, *far) for side in dates.sides if side.link is link]
        for side in sides:
            side.link_spread = min(each.gaps.spread for each in sides)
    everything = [each for own in columns.values() for each in own]
    _blame(list(_surprising(everything)))
    found = [each for dates in everything for side in dates.sides for each in _links(dates, side)]
    return list({each.fact: each for each in sorted(found, key=lambda each: each.wrong)}.values())


def _links(dates: Dates, side: Side) -> list[WrongLink]:
    """Where two dates clash and neither has been blamed, the link between them is."""
    if not (side.link and side.random and side.sign > 0):
        return []
    gaps = dates.values[side.rows] - side.other.values[side.ends]
    widths = dates.widths[side.rows] + side.other.widths[side.ends]
    by_mistake = WRONG_LINK * side.random.density(gaps, widths)
    wrong = _SUREST_LINK * by_mistake / (by_mistake + side.gaps.density(gaps, widths))
    places, link, found = np.flatnonzero(wrong > FLAGGED), side.link, {}
    for place, row, end in zip(
        places, side.rows[places].tolist(), side.ends[places].tolist(), strict=True
    ):
        grounds = [dates.sheet.fact(dates.name, row), side.other.sheet.fact(side.other.name, end)]
        reason = f"{dates.sheet.row_name(row)}'s {clash(dates, row, side, end)}"
        fact = (link.source.table.rows[row], link.relation, link.target.table.rows[end])
        found[row, end] = WrongLink(fact, float(wrong[place]), Finding(reason, conflicts=grounds))
    if link.relation not in link.source.columns:
        return list(found.values())
    by_row = {row: each.finding for (row, _), each in found.items()}
    link.source.record(link.relation, side.rows[places], wrong[places], by_row.__getitem__)
    return []


def _surprising(columns: Sequence[Dates]) -> Iterator[_Cell]:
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
    found: dict[Dates, dict[int, tuple[float, Finding | _Case]]] = {}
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


def _finding(dates: Dates, found: dict[int, tuple[float, Finding | _Case]], row: int) -> Finding:
    if isinstance(case := found[row][1], Finding):
        return case
    sheet, name = dates.sheet, dates.name
    said, grounds = f"{sheet.called(name)} {sheet.shown(name, row)}", []
    for side, end in case.against:
        grounds.append(side.other.sheet.fact(side.other.name, end))
    if case.against:
        reason = clash(dates, row, *case.against[0])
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
