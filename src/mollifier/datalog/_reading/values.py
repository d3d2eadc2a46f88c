"""Numbers and dates as people write them. A date becomes a fractional year."""

import re
from typing import NamedTuple

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading.columns import counted, words_in
from mollifier.datalog._reading.options import DATE_TYPES
from mollifier.errors import MollifierError

_MOST = 2 / 3  # A column holds numbers or dates if this share of its cells are written like them.
_SHOWN = 1000  # So many cells, spread over a column, show what it holds.
_UNKNOWN = r"(?i)^(?:[-–—?.]*|na|none|unknown|tbd)$"
_DATE_WORDS = {"date", "year", "born", "birth", "died", "death", "dob", "founded", "released"}

_UNITS = r"[$€£¥]\s*|\s*[$€£¥%]$"
_POINT = r"^[+-]?(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(?:\d{1,3}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?$"

_ABOUT = r"(?i)^(?:abt|about|circa|ca?|est|cal|approx)\b\.?\s*|^[~+]\s*|\?$"
_TIME = r"(?i)(?:T|,?\s+)\d{1,2}:\d{2}.*$|Z$"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_MONTH = (
    r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b"
)
_YEAR = r"^-?\d{3,4}$"
_FRACTIONAL_YEAR = r"^((?:-[0-9]{1,4}|[0-9]{3,4})(?:\.[0-9]+)?)$"
_EITHER_ORDER = r"^\d\d? \d\d? \d{4}$"
_ORDERS = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
_RECENT = r"^(?:1\d|2[01])\d\d(?:\.\d+|[01]\d[0-3]\d)?$"  # A year, or a date such as 18190524.
# The shape of each spelling, once spaces divide its parts. A day or month that it lacks is 1.
_SPELLINGS = {
    r"^-?\d{3,4} \d\d? \d\d?$": ("{}", "%Y %m %d"),
    r"^\d\d? [a-zA-Z]{3} \d{3,4}$": ("{}", "%d %b %Y"),
    r"^[a-zA-Z]{3} \d\d? \d{3,4}$": ("{}", "%b %d %Y"),
    r"^\d{4} [a-zA-Z]{3} \d\d?$": ("{}", "%Y %b %d"),
    r"^[a-zA-Z]{3} \d{3,4}$": ("1 {}", "%d %b %Y"),
    r"^\d{4} \d\d$": ("{} 1", "%Y %m %d"),
    r"^\d\d? \d{4}$": ("1 {}", "%d %m %Y"),
    r"^\d{8}$": ("{}", "%Y%m%d"),
}
_NO_CENTURY = r"^\d\d? (?:\d\d?|[a-zA-Z]{3}) \d\d$"  # Written like a date, but it cannot be read.


class Parsed(NamedTuple):
    values: pl.Series  # Null where a cell could not be read.
    is_date: bool
    reading: str


def value_type(cells: pl.Series, name: str = "") -> str | None:
    """The type `number` or `date`, if most cells of the column `name` are written like one."""
    cells = cells.filter(cells != "")
    cells = cells.gather_every(len(cells) // _SHOWN + 1)
    cells = cells.filter(~cells.str.contains(_UNKNOWN))
    if cells.is_empty():
        return None
    plain, spelt = _plain_numbers(cells), _plain_dates(cells)
    is_number = plain.str.contains(f"{_POINT}|{_COMMA}") & plain.str.contains(r"\d")
    is_date = spelt.str.contains(_NO_CENTURY)
    if spelt.str.contains("|".join([*_SPELLINGS, _YEAR, _EITHER_ORDER])).any():
        for order in _ORDERS:
            is_date |= _years(cells, spelt, order).is_not_null()
    if _DATE_WORDS.intersection(words_in(name)):  # Under such a name, 1819 is a date too.
        is_spelt = (is_date & ~is_number) | cells.str.contains(_RECENT)
        if is_spelt.sum() >= _MOST * len(cells):
            return "date"
    if is_date.sum() >= _MOST * len(cells) and is_date.sum() > is_number.sum():
        return "date"
    return "number" if is_number.sum() >= _MOST * len(cells) else None


def parsed(cells: pl.Series, name: str, given: str | None, source: str) -> Parsed:
    """The column or attribute `name`, as the type that the user has `given` or that it looks."""
    kind = given or value_type(cells, name) or "number"
    where = f"{source}: {name!r}"
    if is_date := kind in DATE_TYPES:
        values, reading = _dates(cells, kind, name, where)
    else:
        values, reading = _numbers(cells, given, name, where)
    if not is_date and words_in(name)[-1] in _DATE_WORDS and values.is_between(1e4, 1e5).all():
        log.warning("%s is read as numbers. If they count days, save them as dates.", where)
    unread = cells.filter(values.is_null() & (cells != ""))
    if len(unread):
        total = counted(values.count() + len(unread), "date" if is_date else "number")
        problem = f"{len(unread):,} of {total} could not be read, such as {unread[0][:40]!r}"
        log.warning("%s: %s.", where, problem)
        reading += f"; {problem}"
    return Parsed(values, is_date, reading)


def _plain_numbers(cells: pl.Series) -> pl.Series:
    bare = cells.str.strip_chars().str.replace("−", "-").str.replace_all(_UNITS, "")
    bare = bare.str.replace(r"^\([$€£¥]?([\d., ]+)\)$", "-${1}")  # An accountant's minus.
    grouped = bare.str.contains(r"^[+-]?\d{1,3}(?:[\s'’]\d{3})+(?:[.,]\d+)?$")
    return bare.str.replace_all(r"[\s'’]", "").zip_with(grouped, bare)


def _numbers(cells: pl.Series, given: str | None, name: str, where: str) -> tuple[pl.Series, str]:
    """With a decimal point or a decimal comma, whichever reads more cells."""
    plain = _plain_numbers(cells)
    point = _floats(plain.str.replace_all(",", ""), plain.str.contains(_POINT))
    comma = _floats(
        plain.str.replace_all(".", "", literal=True).str.replace(",", "."),
        plain.str.contains(_COMMA),
    )
    doubtful = cells.filter(plain.str.contains(",") & (point != comma))
    only_one = (point.is_null() != comma.is_null()).arg_true()
    agree = point.gather(only_one).null_count() in (0, len(only_one))
    if not given and len(doubtful) and not (len(only_one) and agree):
        raise MollifierError(
            f"{where} holds {doubtful[0]!r}, whose comma could mark thousands or decimals. Say "
            f"which with --types {_argument(name, 'number')} or {_argument(name, 'decimal-comma')}."
        )
    if given == "decimal-comma" or (not given and comma.count() > point.count()):
        return comma, "numbers with a decimal comma"
    return point, "numbers"


def _floats(texts: pl.Series, valid: pl.Series) -> pl.Series:
    values = texts.cast(pl.Float64, strict=False)
    return pl.select(pl.when(valid & values.is_finite()).then(values)).to_series()


def _plain_dates(cells: pl.Series) -> pl.Series:
    """Dates without time, weekday or `about`, with short months and with spaces between parts."""
    for noise in (_ABOUT, _WEEKDAY, _TIME):
        cells = cells.str.strip_chars().str.replace_all(noise, "")
    return (
        cells.str.replace(r"(\d{4})/\d{4}$", "${1}")  # Both years, from before the calendar reform.
        .str.replace(r"(?i)(\d)(?:st|nd|rd|th)\b(?: of)?", "${1}")
        .str.replace(_MONTH, "${1}")
        .str.replace_all(r"\b[\s,./年月日-]+|[年月日]", " ")
        .str.strip_chars()
    )


def _dates(cells: pl.Series, kind: str, name: str, where: str) -> tuple[pl.Series, str]:
    plain = _plain_dates(cells)
    if not (either := plain.str.contains(_EITHER_ORDER)).any():
        return _years(cells, plain, "day-first"), "dates"
    if kind == "date":
        kind = _order(cells.filter(either), plain.filter(either), name, where)
    return _years(cells, plain, kind), f"dates, {kind.replace('-', ' ')}"


def _years(cells: pl.Series, plain: pl.Series, order: str) -> pl.Series:
    spellings = _SPELLINGS | {_EITHER_ORDER: ("{}", _ORDERS[order])}
    text = pl.col("text")
    date = pl.coalesce(
        pl.format(whole, pl.when(text.str.contains(shape)).then(text)).str.to_date(
            layout, strict=False
        )
        for shape, (whole, layout) in spellings.items()
    )
    year = date.dt.year() + (date.dt.ordinal_day() - 1) / (365 + date.dt.is_leap_year())
    as_written = pl.col("cell").str.extract(_FRACTIONAL_YEAR).cast(pl.Float64)
    bare_year = pl.when(text.str.contains(_YEAR)).then(text).cast(pl.Float64, strict=False)
    frame = pl.DataFrame({"text": plain, "cell": cells})
    return frame.select(pl.coalesce(as_written, bare_year, year)).to_series()


def _order(cells: pl.Series, plain: pl.Series, name: str, where: str) -> str:
    """Whether the day or the month comes first, as numbers above 12 show."""
    first, second = (
        plain.str.split(" ").list.get(place).cast(pl.Int32, strict=False) for place in (0, 1)
    )
    day_first, month_first = (first > 12).any(), (second > 12).any()
    doubtful = cells.filter((first != second) & (first <= 12) & (second <= 12))
    if day_first != month_first or (first == second).all():
        return "month-first" if month_first else "day-first"
    problem = "dates with the day first and others with the month first"
    if not day_first:
        problem = f"{doubtful[0]!r}, in which the day or the month could come first"
    raise MollifierError(
        f"{where} holds {problem}. Say which with --types {_argument(name, 'day-first')} or "
        f"{_argument(name, 'month-first')}, or write dates as 2024-12-31."
    )


def _argument(name: str, kind: str) -> str:
    return f"{name}={kind}" if re.fullmatch(r"[\w./:-]+", name) else f'"{name}={kind}"'
