"""Numbers and dates, rounded and written as the other cells of their column are."""

import calendar
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TypeVar

import numpy as np
import polars as pl

from mollifier.datalog._graph.dates import seconds_of, years_of
from mollifier.datalog._graph.schema import Column

_T = TypeVar("_T")

_SAMPLE = 400  # So many cells, spread over a column, show how it is written.
# Digits are noise, as in 0.30000000000000004, if they are this many places below a column's spread.
_DIGITS = 5
_NUMBER = re.compile(
    r"(?P<before>.*?)(?P<digits>\d(?:[\d.,'’\s]*\d)?|[.,]\d+)(?:(?P<e>[eE])[+-]?\d+)?(?P<after>\D*)"
)
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
# The range of dates that can be written, in seconds since 1970.
_FIRST = (datetime(1, 1, 2) - _EPOCH).total_seconds()
_LAST = (datetime(9999, 1, 2) - _EPOCH).total_seconds()
_OFFSET = re.compile(r"\d:\d\d[:\d.]*\s?(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?$")
_YEAR = re.compile(r"-?\d{1,4}(?:\.\d+)?")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|[\W_]+")


def notation_of(column: Column) -> "Numbers | Dates":
    """How a column of numbers or dates is written."""
    given = pl.DataFrame({"cell": column.cells, "value": column.values}).drop_nulls()
    sample = given.gather_every(len(given) // _SAMPLE + 1)
    cells, values = sample["cell"].str.strip_chars().to_list(), sample["value"].to_list()
    if column.type == "date":
        years = [cell for cell in cells if _YEAR.fullmatch(cell)]
        if 2 * len(years) > len(cells) and any(float(cell) % 1 for cell in years):
            return FractionalYears(years)
        return Dates(cells, values, day_first=column.notation != "month-first")
    return Numbers(cells, values, mark="," if column.notation == "decimal-comma" else ".")


def written(notation: "Numbers | Dates", values: np.ndarray) -> tuple[np.ndarray, pl.Series]:
    """The values as rounded, and their texts."""
    distinct, places = np.unique(rounded := notation.rounded(values), return_inverse=True)
    return rounded, pl.Series(list(map(notation.text, distinct.tolist())), dtype=pl.String)[places]


class Numbers:
    """A column's decimals, separators, unit and way of writing a negative number."""

    def __init__(self, cells: Sequence[str], values: Sequence[float], mark: str) -> None:
        found = [(m, v) for c, v in zip(cells, values, strict=True) if (m := _NUMBER.fullmatch(c))]
        plain = [(m["digits"].partition(mark), v) for m, v in found if not m["e"]]
        self._mark = mark
        self._exponent = _commonest((m["e"] or "" for m, _ in found), "")
        self._around = _commonest(((m["before"], m["after"]) for m, v in found if v > 0), None)
        self._around_negative = _commonest(
            ((m["before"], m["after"]) for m, v in found if v < 0), None
        )
        large = (re.sub(r"\d", "", whole)[:1] for (whole, _, _), v in plain if abs(v) >= 1000)
        self._separator = _commonest(large, "")
        # Zeros stay where cells have them, as in 7.50 or 18.0.
        lengths = [len(fraction) for (_, _, fraction), _ in plain]
        self._fewest = _quantile(lengths, 0.1)
        if self._fewest < _quantile(lengths, 0.9):
            self._fewest = min(self._fewest, 2)
        self._mantissa = _quantile([len(m["digits"].partition(mark)[2]) for m, _ in found], 0.9)
        # The commonest value is often a 0 that shows nothing of the others' decimals.
        usual = _commonest(values, 0.0)
        self._most = _quantile([_decimals(v) for v in values if v != usual] or [0], 0.9)
        if spread := float(np.subtract(*np.quantile(values or [0], [0.9, 0.1]))):
            self._most = min(self._most, max(0, _DIGITS - math.floor(math.log10(spread))))
        self._most = max(self._most, _decimals(usual) if len(set(values)) < 3 else 0)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        if self._exponent:
            return np.array([float(f"{value:.{self._mantissa}e}") for value in values])
        return np.round(values, self._most) + 0.0  # Adding 0 makes -0 a plain 0.

    def text(self, value: float) -> str:
        if self._exponent:
            digits = f"{abs(value):.{self._mantissa}{self._exponent}}".replace(".", self._mark)
        else:
            whole, _, fraction = f"{Decimal(repr(abs(value))):,f}".partition(".")
            fraction = fraction.rstrip("0").ljust(self._fewest, "0")
            digits = whole.replace(",", self._separator) + self._mark * bool(fraction) + fraction
        before, after = self._around or ("", "")
        if value < 0:
            before, after = self._around_negative or ("-" + before.removeprefix("+"), after)
        return before + digits + after

    def exactly(self, value: float | None, typed: str) -> str:
        """A number that a person `typed`, in this notation unless that would change it."""
        return typed if value is None or self._exponent else self.text(value)


def _ordinal(day: int) -> str:
    return "th" if day in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")


def _cased(write: Callable[[datetime], str]) -> list[Callable[[datetime], str]]:
    return [write, lambda at: write(at).upper(), lambda at: write(at).lower()]


def _padded(part: Callable[[datetime], int]) -> list[Callable[[datetime], str]]:
    return [lambda at: f"{part(at):02}", lambda at: str(part(at))]


# The parts that a date may show, and the ways of writing each.
_PARTS: dict[str, list[Callable[[datetime], str]]] = {
    "year": [lambda at: f"{at.year:04}", lambda at: str(at.year), lambda at: f"{at:%y}"],
    "month": [
        *_padded(lambda at: at.month),
        *_cased(lambda at: calendar.month_abbr[at.month]),
        *_cased(lambda at: calendar.month_name[at.month]),
    ],
    "day": _padded(lambda at: at.day),
    "hour": [*_padded(lambda at: at.hour), *_padded(lambda at: at.hour % 12 or 12)],
    "minute": [lambda at: f"{at:%M}"],
    "second": [lambda at: f"{at:%S}"],
    "half of the day": _cased(lambda at: "AM" if at.hour < 12 else "PM"),
    "weekday": [*_cased(lambda at: f"{at:%a}"), *_cased(lambda at: f"{at:%A}")],
    "ordinal": _cased(lambda at: _ordinal(at.day)),
    "whole date": [lambda at: f"{at:%Y%m%d}"],
    "whole time": [lambda at: f"{at:%H%M%S}"],
}


class Dates:
    """A column's commonest layout of a date, found by matching its cells with their values."""

    def __init__(self, cells: Sequence[str], values: Sequence[float], day_first: bool) -> None:
        pairs = [(c, v) for c, v in zip(cells, values, strict=True) if _FIRST <= v <= _LAST]
        layout = _commonest((_layout(cell) for cell, _ in pairs), None)
        pairs = [(cell, value) for cell, value in pairs if _layout(cell) == layout]
        zone = _commonest((_offset(cell) for cell, _ in pairs), 0)
        pairs = [(cell, value) for cell, value in pairs if _offset(cell) == zone]
        pairs = pairs or [("1970-02-03", 33.0 * _DAY)]
        tokens = list(zip(*(_TOKEN.findall(cell) for cell, _ in pairs), strict=True))
        self._zone = zone
        moments = [self._moment(value) for _, value in pairs]
        # Dates that all share a time of day, such as noon, are rounded to days at that time.
        times = {(value + zone) % _DAY for _, value in pairs}
        time = times.pop() if len(times) == 1 and len(set(moments)) > 2 else 0
        self._shift = zone - time
        self._unit = _finest_unit([at - timedelta(seconds=time) for at in moments])
        order = list(_PARTS)
        if day_first and len(tokens[0][0]) != 4:  # For a column with only the likes of 01/01/2020.
            order.insert(0, order.pop(order.index("day")))
        self._writers = [_writer(texts, moments, order) for texts in tokens]
        self.is_of_years = self._unit == "Y" and len(tokens) == 1 and len(tokens[0][0]) <= 4

    def rounded(self, values: np.ndarray) -> np.ndarray:
        local = np.clip(values + self._shift, _FIRST, _LAST)
        half = {"Y": 182.6 * _DAY, "M": 15.2 * _DAY, "D": _DAY / 2, "m": 30, "s": 0.5}[self._unit]
        moments = np.floor(local + half).astype(np.int64).astype("datetime64[s]")
        whole = moments.astype(f"datetime64[{self._unit}]").astype("datetime64[s]")
        return whole.astype(np.int64).astype(float) - self._shift

    def text(self, value: float) -> str:
        moment = self._moment(value)
        return "".join(write(moment) for write in self._writers)

    def exactly(self, value: float | None, typed: str) -> str:
        """A date that a person `typed`, in this layout unless that would change it."""
        is_kept = value is not None and self.rounded(np.array([value]))[0] == value
        return self.text(value) if value is not None and is_kept else typed

    def _moment(self, value: float) -> datetime:
        return _EPOCH + timedelta(seconds=value + self._zone)


class FractionalYears(Dates):
    """Dates such as 2015.25. Only the fractions that the column has are written."""

    def __init__(self, cells: Sequence[str]) -> None:
        written = {float(Decimal(cell) % 1) % 1: len(cell.partition(".")[2]) for cell in cells}
        self._fractions = np.array(sorted(written))
        self._decimals = [written[each] for each in self._fractions.tolist()]
        self.is_of_years = False

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return seconds_of(self._nearest(values)[0])

    def text(self, value: float) -> str:
        [year], [place] = self._nearest(np.array([value]))
        return f"{year:.{self._decimals[place]}f}"

    def _nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest years that could be written, and the places of their fractions."""
        whole, fraction = np.divmod(years_of(values), 1)
        around = np.concatenate([self._fractions + shift for shift in (-1, 0, 1)])
        places = ((around[1:] + around[:-1]) / 2).searchsorted(fraction)
        return whole + around[places], places % len(self._fractions)


def _writer(
    texts: Sequence[str], moments: Sequence[datetime], unused: list[str]
) -> Callable[[datetime], str]:
    """What writes one token of the cells: the part that most agree with, or else fixed text."""
    fixed = _commonest(texts, "")
    if not fixed.isalnum():
        return lambda _: fixed
    choices = [(part, write) for part in unused for write in _PARTS[part]]
    agreeing = [sum(map(str.__eq__, map(write, moments), texts)) for _, write in choices]
    if not choices or max(agreeing) < texts.count(fixed):
        is_unread = fixed.isdigit() and len(set(texts)) > 1  # Such as a fraction of a second.
        return lambda _: "0" * len(fixed) if is_unread else fixed
    part, write = choices[agreeing.index(max(agreeing))]
    unused.remove(part)
    return write


def _finest_unit(moments: Sequence[datetime]) -> str:
    """NumPy's letter for the least part of a date that these use."""
    starts = {"Y": {"month": 1}, "M": {"day": 1}, "D": {"hour": 0, "minute": 0}, "m": {"second": 0}}
    unit = "s"
    for coarser, start in reversed(starts.items()):
        if any(getattr(at, part) != first for at in moments for part, first in start.items()):
            break
        unit = coarser
    return unit


def _layout(cell: str) -> tuple[str, ...]:
    return tuple("0" if t.isdigit() else "a" if t.isalnum() else t for t in _TOKEN.findall(cell))


def _offset(cell: str) -> int:
    """The seconds by which the time zone that a cell names is ahead of UTC."""
    found = _OFFSET.search(cell)
    return int(f"{found[1]}60") * (60 * int(found[2]) + int(found[3] or 0)) if found else 0


def _decimals(value: float) -> int:
    return len(f"{Decimal(repr(value)):f}".partition(".")[2].rstrip("0"))


def _quantile(counts: Sequence[int], share: float) -> int:
    return sorted(counts)[round(share * (len(counts) - 1))] if counts else 0


def _commonest(items: Iterable[_T], default: _T) -> _T:
    return next((item for item, _ in Counter(items).most_common(1)), default)
