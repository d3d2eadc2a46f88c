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

_UNITS = r"^[$€£¥]\s*|\s*[$€£¥%]$"
_POINT = r"^[+-]?(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(?:\d{1,3}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?$"

_ABOUT = r"(?i)^(?:abt|about|circa|ca?|est|cal|approx)\b\.?\s*|^[~+]\s*|\?$"
_TIME = r"(?i)(?:T|,?\s+)\d{1,2}:\d{2}.*$|Z$"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_MONTH = r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"  # noqa: E501
_YEAR = r"^-?\d{3,4}$"
_EITHER_ORDER = r"^\d\d? \d\d? \d{4}$"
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
    """ "number" or "date" if most of these cells are written like one. `name` is the column's."""
    cells = cells.filter(cells != "")
    cells = cells.gather_every(len(cells) // _SHOWN + 1)
    cells = cells.filter(~cells.str.contains(_UNKNOWN))
    if cells.is_empty():
        return None
    plain = _plain_numbers(cells)
    is_number = plain.str.contains(f"{_POINT}|{_COMMA}") & plain.str.contains(r"\d")
    shapes = "|".join([*_SPELLINGS, _YEAR, _EITHER_ORDER, _NO_CENTURY])
    is_date = _plain_dates(cells).str.contains(shapes) & ~(is_number & cells.str.contains("[., ]"))
    dates, numbers = is_date.sum() / len(cells), is_number.sum() / len(cells)
    named_so = bool(_DATE_WORDS.intersection(words_in(name)))
    if dates >= _MOST and (dates > numbers or (named_so and dates == numbers)):
        return "date"
    return "number" if numbers >= _MOST else None


def parsed(cells: pl.Series, name: str, given: str | None, source: str) -> Parsed:
    """The column or attribute `name`, as the type that the user has `given` or that it looks."""
    kind = given or value_type(cells, name) or "number"
    where = f"{source}: {name!r}"
    if is_date := kind in DATE_TYPES:
        values, reading = _dates(cells, kind, name, where)
    else:
        values, reading = _numbers(cells, given, name, where)
    unread = cells.filter(values.is_null() & (cells != ""))
    if len(unread):
        count = (
            f"{len(unread):,} of {counted((cells != '').sum(), 'date' if is_date else 'number')}"
        )
        problem = f"{count} could not be read, such as {unread[0][:40]!r}"
        log.warning("%s: %s.", where, problem)
        reading += f"; {problem}"
    return Parsed(values, is_date, reading)


def _plain_numbers(cells: pl.Series) -> pl.Series:
    bare = cells.str.strip_chars().str.replace("−", "-").str.replace_all(_UNITS, "")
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
    spellings, reading = dict(_SPELLINGS), "dates"
    if (either := plain.str.contains(_EITHER_ORDER)).any():
        if kind == "date":
            kind = _order(cells.filter(either), plain.filter(either), name, where)
        spellings[_EITHER_ORDER] = ("{}", "%d %m %Y" if kind == "day-first" else "%m %d %Y")
        reading += f", {kind.replace('-', ' ')}"
    text = pl.col("text")
    date = pl.coalesce(
        pl.format(whole, pl.when(text.str.contains(shape)).then(text)).str.to_date(
            layout, strict=False
        )
        for shape, (whole, layout) in spellings.items()
    )
    year = date.dt.year() + (date.dt.ordinal_day() - 1) / (365 + date.dt.is_leap_year())
    as_written = pl.col("cell").str.extract(r"^(-?\d{1,4}(?:\.\d+)?)$").cast(pl.Float64)
    bare_year = pl.when(text.str.contains(_YEAR)).then(text).cast(pl.Float64)
    frame = pl.DataFrame({"text": plain, "cell": cells})
    return frame.select(pl.coalesce(as_written, bare_year, year)).to_series(), reading


def _order(cells: pl.Series, plain: pl.Series, name: str, where: str) -> str:
    """Whether the day or the month comes first, as numbers above 12 show."""
    first, second = (plain.str.split(" ").list.get(place).cast(pl.Int32) for place in (0, 1))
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
