"""Judging a table's numbers together, so that one wrong cell does not discredit its whole row.

Two cells that doubt each other are set against each other by the chain rule. That the first alone
is wrong has the likelihood P(second | the rest) · P(first as a slip | the second and the rest).
"""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.features import ROW
from mollifier.datalog._cells.slips.amounts import (
    FACTORS,
    OTHER,
    Amounts,
    Weighed,
    is_placeholder,
    step_of,
)
from mollifier.datalog._cells.slips.formulas import Inputs, Search
from mollifier.datalog._cells.slips.sheet import Explain, Finding, Sheet, listed
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._probability.cells import COVERAGE
from mollifier.datalog._probability.slips import FLAGGED, USUAL_RATE, fitted_rates, sure_count
from mollifier.datalog._trees import Rows

_FEWEST_CELLS = 12
_SUSPECT = 0.005  # A cell that alone is wrong with this chance is set against its row's others.
_MOST_BLAMED = 3  # Cells of one row that are blamed in turn.
_MOST_SWAPPED = 8  # A column is tried for swaps with those that stand this near it.
_MOST_DATES = 3  # The time between each two of which is an input.
_ROWS_AT_ONCE = 1 << 16
_LARGEST = 1e40
_MOST_STRAY = 0.05  # More negative numbers than this share are a column's nature.
_CLEARLY = 2.0  # Standard errors.
_ABOUT = 0.35  # A reason calls two numbers about equal if they differ by no more than this share.
_FACTOR_WORDS = {
    10: "ten times",
    100: "100 times",
    1000: "1,000 times",
    1e6: "a million times",
    0.1: "a tenth of",
    0.01: "a hundredth of",
    0.001: "a thousandth of",
    -1: "the negative of",
}


class _Verdict(NamedTuple):
    name: str
    rows: Rows
    wrong: np.ndarray
    explain: Explain


def judge(sheet: Sheet) -> None:
    """A first look finds rows to leave out: one cell's slip must not widen another's scatter."""
    numbers = _Numbers(sheet)
    first = list(_verdicts(numbers, sheet.sample))
    for name, column in numbers.columns.items():
        blamed = [each.rows[each.wrong > FLAGGED] for each in first if each.name != name]
        column.leave_out(np.concatenate([np.empty(0, int), *blamed]))
    is_settled = len(sheet) == len(sheet.sample) and not any(
        (v.wrong > FLAGGED).any() for v in first
    )
    for verdict in first if is_settled else _verdicts(numbers, np.arange(len(sheet))):
        sheet.record(*verdict)


def _verdicts(numbers: "_Numbers", rows: Rows) -> Iterator[_Verdict]:
    alone = {name: numbers.wrong_alone(name, rows) for name in numbers.columns}
    is_suspect = np.zeros(len(rows), bool)
    for wrong in alone.values():
        is_suspect |= wrong >= _SUSPECT
    for name, wrong in alone.items():
        explain = partial(numbers.finding, numbers.inputs, None, name)
        yield _Verdict(name, rows[~is_suspect], wrong[~is_suspect], explain)
    if is_suspect.any():
        yield from _Suspects(numbers, rows[is_suspect], len(rows)).blame()


class _Numbers:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, names = sheet, sheet.of_type("number")
        self.spans = {
            f"{last} - {first}": (first, last)
            for first, last in itertools.combinations(sheet.of_type("date")[:_MOST_DATES], 2)
        }
        cells = sheet.trusted | {name: _bounded(sheet.trusted[name]) for name in names}
        groups = {name: len(sheet.features[name].categories) for name in sheet.choices}
        self.inputs = {name: cells[name] for name in (*names, *groups)}
        self.inputs |= {
            name: cells[last] - cells[first] for name, (first, last) in self.spans.items()
        }
        self.columns: dict[str, Amounts] = {}
        for name in names:
            some = cells[name][sheet.sample]
            some = some[~np.isnan(some)]
            if np.count_nonzero(some) >= _FEWEST_CELLS:
                search = Search(cells[name], step_of(some), self.inputs, groups, sheet.sample)
                known = list(self._mended(name)), sheet.is_reviewed(name)
                column = Amounts(name, search, self._is_signed(name, names), *known)
                if column.bears_out_negatives():
                    column = Amounts(name, search, True, *known)
                self.columns[name] = column

        formulas = {name: column.formula for name, column in self.columns.items()}
        for column in self.columns.values():
            column.take_hints(formulas)

    def wrong_alone(self, name: str, rows: Rows) -> np.ndarray:
        """The chance that each cell is wrong if all others are right."""
        wrong = np.zeros(len(rows), np.float32)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(first, first + _ROWS_AT_ONCE)
            found = self.columns[name].weigh(self.inputs, rows[some], self.inputs[name][rows[some]])
            wrong[some] = found.wrong / (found.wrong + found.right)
        return wrong

    def finding(self, inputs: Inputs, rows: Rows | None, name: str, row: int) -> Finding:
        """`inputs` are those of the whole table, or of its `rows`."""
        sheet, column = self.sheet, self.columns[name]
        place = row if rows is None else int(rows.searchsorted(row))
        value = self.inputs[name][row]
        slips = column.weigh(inputs, np.array([place]), np.array([value])).slips[0]
        if not slips.any():
            return Finding("")
        formula, estimate, low, high = column.expected(inputs, place)
        kind, said = (
            int((slips * np.append(np.full(OTHER, 10), 1)).argmax()),
            f"{sheet.called(name)} {sheet.shown(name, row)}",
        )
        if is_placeholder(np.array(value)) and (value == -1 or kind == OTHER):
            kind, said = OTHER, f"{said} looks like a placeholder for an empty cell, and"
        repair = estimate if kind == OTHER else float(f"{value / FACTORS[kind]:.15g}")
        repair = sheet.rounded(name, repair) if kind == OTHER else repair
        chance = slips[kind] / slips.sum() * (COVERAGE if kind == OTHER else 1)
        read = [part for each in formula.reads for part in self.spans.get(each, (each,))]
        read = list(dict.fromkeys(read))
        if not read:
            ends = np.nanquantile(sheet.trusted[name][sheet.sample], [0.01, 0.99], method="nearest")
            least, most = (sheet.text(name, end) for end in ends)
            usual = f"are from {least} to {most}" if least != most else f"are {least}"
            if kind == OTHER:
                return Finding(f"{said} stands apart: nearly all others {usual}")
            how = f"{_FACTOR_WORDS[FACTORS[kind]]} {sheet.text(name, repair)}"
            return Finding(f"{said} is {how}, and nearly all others {usual}", repair, chance)
        source = (
            f"its {listed([sheet.called(each) for each in read])} suggest{'s' * (len(read) == 1)}"
        )
        guess = sheet.text(name, sheet.rounded(name, estimate))
        if kind == OTHER:
            distance = "far " * bool(abs(value - estimate) > 2 * (high - low))
            side = "above" if value > estimate else "below"
            reason = f"{said} is {distance}{side} the {guess} that {source}"
        elif abs(repair - estimate) > _ABOUT * abs(estimate):
            how = f"{_FACTOR_WORDS[FACTORS[kind]]} {sheet.text(name, repair)}"
            reason = f"{said} is {how}, which is nearer the {guess} that {source}"
        else:
            about = "about " * bool(abs(repair - estimate) > 0.005 * abs(estimate))
            reason = f"{said} is {about}{_FACTOR_WORDS[FACTORS[kind]]} the {guess} that {source}"
        body = [Atom(each, (ROW, Variable(f"V{n}"))) for n, each in enumerate(read, start=1)]
        rule = wording.rule_for(sheet.features[name], wording.ANSWER, body)
        return Finding(reason, repair, chance, [sheet.fact(each, row) for each in read], rule=rule)

    def _is_signed(self, name: str, names: list[str]) -> bool:
        """Whether negative numbers belong: many, near 0, or in rows of their own like refunds."""
        values = self.inputs[name]
        negative, positive = np.flatnonzero(values < 0), values[values > 0]
        if not len(negative):
            return False
        if len(positive) < _FEWEST_CELLS or len(negative) > max(2, _MOST_STRAY * len(positive)):
            return True
        least, low, high = np.quantile(positive, [0.02, 0.12, 0.9])
        if np.median(-values[negative]) < (low if least < high / 100 else least):
            return True
        # A slip of sign befalls numbers of any size. Depths below the sea are small beside heights.
        ranks = np.sort(positive).searchsorted(-values[negative]) / len(positive)
        if least < high / 100 and (0.5 - ranks.mean()) * np.sqrt(12 * len(ranks)) > _CLEARLY:
            return True
        marks = [self.inputs[other] < 0 for other in names if other != name]
        for codes in (self.inputs[other] for other in self.sheet.choices):
            marks.append(codes == np.median(codes[negative]))
        return any(
            (shared := mark[negative].sum()) >= 2 and 2 * shared > max(len(negative), mark.sum())
            for mark in marks
        )

    def _mended(self, name: str) -> Iterator[float]:
        for old, new in self.sheet.corrected(name):
            try:
                yield float(old) / float(new or "")
            except (ValueError, ZeroDivisionError):
                yield 1.0


class _Suspects:
    """The rows with a suspect number. A cell that is blamed is taken out of `_inputs`."""

    def __init__(self, numbers: _Numbers, rows: Rows, among: int) -> None:
        self._among = among
        self._numbers, self._sheet, self._rows = numbers, numbers.sheet, rows
        self._inputs = {name: values[rows] for name, values in numbers.inputs.items()}
        self._names = list(numbers.columns)

    def blame(self) -> Iterator[_Verdict]:
        """In each row the likeliest culprit, then the next among the cells that still look odd."""
        yield from self._swaps()
        places = np.arange(len(self._rows))
        for turn in range(_MOST_BLAMED):
            wrong = self._chances(places)
            culprits, is_found = wrong.argmax(axis=0), wrong.max(axis=0) > FLAGGED
            is_found &= turn < _MOST_BLAMED - 1
            inputs = {name: values.copy() for name, values in self._inputs.items()}
            for number, name in enumerate(self._names):
                own = ~is_found | (culprits == number)
                explain = partial(self._numbers.finding, inputs, self._rows, name)
                yield _Verdict(name, self._rows[places[own]], wrong[number, own], explain)
                self._inputs[name][places[is_found & own]] = np.nan
            if not len(places := places[is_found]):
                break

    def _chances(self, places: Rows) -> np.ndarray:
        """By column and row, the chance that the cell is wrong, given that its rivals may be."""
        alone = {name: self._weigh(name, places) for name in self._names}
        odds = {name: each.right / each.wrong for name, each in alone.items()}
        is_suspect = {name: 1 / (1 + each) >= _SUSPECT for name, each in odds.items()}
        for first, second in itertools.combinations(self._names, 2):
            if len(own := np.flatnonzero(is_suspect[first] & is_suspect[second])):
                apart = {
                    one: self._weigh(one, places[own], {other: np.nan})
                    for one, other in ((first, second), (second, first))
                }
                for one, other in ((first, second), (second, first)):
                    blamed = alone[one].wrong[own] * (apart[other].right + apart[other].wrong)
                    odds[one][own] += alone[other].wrong[own] * apart[one].right / blamed
        wrong = 1 / (1 + np.array(list(odds.values())))
        # Where one of a few cells is surely wrong, the likeliest is flagged, if only just.
        culprits, each = wrong.argmax(axis=0), np.arange(len(places))
        surest = np.array([1 / (1 + own.right / own.wrong) for own in alone.values()])[
            culprits, each
        ]
        is_sure = (surest > 0.9) & (wrong[culprits, each] > 0.3)
        wrong[culprits, each] = np.maximum(wrong[culprits, each], is_sure * (FLAGGED + 0.01))
        return wrong

    def _swaps(self) -> Iterator[_Verdict]:
        places = np.arange(len(self._rows))
        alone = {name: self._weigh(name, places) for name in self._names}
        is_suspect = {n: each.wrong >= _SUSPECT * each.right for n, each in alone.items()}
        odds, found = np.array([each.wrong / each.right for each in alone.values()]), []
        for (near, first), (far, second) in itertools.combinations(enumerate(self._names), 2):
            differs = np.abs(self._inputs[first] - self._inputs[second]) > 0
            own = np.flatnonzero(differs & (is_suspect[first] | is_suspect[second]))
            if len(own) and far - near <= _MOST_SWAPPED:
                rival = _third_slip(odds[:, own], [near, far])
                ratios = self._swap_ratios(first, second, own, alone) / (1 + rival)
                prior = rate = USUAL_RATE / len(self._names)
                for _ in range(3):
                    chances = rate * ratios / (1 + rate * ratios)
                    rate = float(fitted_rates(sure_count(chances), self._among, prior))
                found += [
                    (-rate * ratio, chance, place, first, second)
                    for ratio, chance, place in zip(ratios, chances, own.tolist(), strict=True)
                    if chance > FLAGGED
                ]
        by_pair: dict[tuple[str, str], list[tuple[int, float]]] = {}
        for _, chance, place, first, second in sorted(found):
            if not np.isnan(self._inputs[first][place] + self._inputs[second][place]):
                self._inputs[first][place] = self._inputs[second][place] = np.nan
                by_pair.setdefault((first, second), []).append((self._rows[place], chance))
        for pair, cells in by_pair.items():
            rows, chances = map(np.array, zip(*cells, strict=True))
            for name, other in (pair, pair[::-1]):
                yield _Verdict(name, rows, chances, partial(swapped, self._sheet, name, other))

    def _swap_ratios(
        self, first: str, second: str, places: Rows, alone: Mapping[str, Weighed]
    ) -> np.ndarray:
        """How much likelier two cells are if swapped than if each is right or a slip by itself."""
        exchanged = {first: self._inputs[second][places], second: self._inputs[first][places]}
        swaps, others = [], []
        for one, other in ((first, second), (second, first)):
            hidden = {other: exchanged[other], one: np.nan}
            swaps.append(
                self._weigh(one, places, exchanged).right * self._weigh(other, places, hidden).right
            )
            apart = self._weigh(other, places, {one: np.nan})
            others.append(
                (alone[one].right + alone[one].wrong)[places] * (apart.right + apart.wrong)
            )
        return np.sqrt(swaps[0]) * np.sqrt(swaps[1]) / np.maximum(*others)

    def _weigh(
        self, name: str, places: Rows, changed: Mapping[str, np.ndarray | float] | None = None
    ) -> Weighed:
        inputs = dict(self._inputs)
        for other, values in (changed or {}).items():
            inputs[other] = inputs[other].copy()
            inputs[other][places] = values
        found = self._numbers.columns[name].weigh(inputs, places, inputs[name][places])
        found.slips[self._sheet.is_reviewed(name)[self._rows[places]]] = 0
        return found


def _third_slip(odds: np.ndarray, pair: list[int]) -> np.ndarray:
    """For each row, the odds that one slip outside a `pair` of columns explains it.

    A profit with the wrong sign looks just like swapped sales and costs. `odds` are by column.
    """
    return np.delete(odds, pair, axis=0).max(axis=0, initial=0) / (1 + odds[pair].max(axis=0))


def _bounded(values: np.ndarray) -> np.ndarray:
    """Within sizes whose squares and quotients cannot overflow."""
    return np.sign(values) * np.clip(np.abs(values), 1 / _LARGEST, _LARGEST)


def swapped(sheet: Sheet, name: str, other: str, row: int) -> Finding:
    """For two quantities of one row that have changed places."""
    first, second = (f"{sheet.called(each)} {sheet.shown(each, row)}" for each in (name, other))
    reason = f"{first} and {second} look swapped: each fits in the other's place"
    return Finding(reason, sheet.columns[other].values[row], 1.0, [sheet.fact(other, row)])
