"""Numbers and dates as people write them. A date becomes a fractional year."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._graph.dates import seconds_of
from mollifier.datalog._reading.columns import argument, counted, words_in
from mollifier.datalog._reading.options import DATE_TYPES, NUMBER_TYPES
from mollifier.errors import MollifierError

_MOST = 2 / 3  # A column holds numbers or dates if this share of its cells are written like them.
_SHOWN = 1000  # So many cells, spread over a column, show what it holds.
_FIRST = 200  # The first rows of all columns show how a table writes decimals and dates.
_SERIAL_OF_1970 = 25_569  # The number that a spreadsheet gives to 1 January 1970.
UNKNOWN = r"(?i)^(?:[-–—?.]*|na|none|nil|unknown|missing|empty|blank|tbd)$"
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
_COMPACT = r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)$"  # As 24052019. In 20190524, 05 is no century.
_RECENT = rf"^(?:1\d|2[01])\d\d(?:\.\d+|[01]\d[0-3]\d)?$|{_COMPACT}"  # A year, or such a date.
_ISO = r"^\d{4}-\d\d-\d\d(?:$|[T ]\d\d:\d\d)"
_CLOCK = (
    r"(?i)[T\s](?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:UTC|GMT)?(?:(?<sign>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?)?"
)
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


class Habits(NamedTuple):
    """How a table's other columns are written, for a column whose own cells leave a doubt."""

    decimals: str = ""  # `number`, `decimal-comma`, or `unclear` if semicolons hint at commas.
    order: str = ""  # `day-first` or `month-first`.


_NO_HABITS = Habits()


class Parsed(NamedTuple):
    values: pl.Series  # Null where a cell could not be read.
    is_date: bool
    reading: str


def value_type(cells: pl.Series, name: str = "") -> str | None:
    """The type `number` or `date`, if most cells of the column `name` are written like one."""
    cells = cells.filter(cells != "")
    cells = cells.gather_every(len(cells) // _SHOWN + 1)
    cells = cells.filter(~cells.str.contains(UNKNOWN))
    if cells.is_empty():
        return None
    is_dated = not _DATE_WORDS.isdisjoint(words_in(name))  # Then 1819 is a date too.
    if not is_dated and cells.cast(pl.Float64, strict=False).is_finite().all(ignore_nulls=False):
        return "number"
    plain, spelt = _plain_numbers(cells), _plain_dates(cells)
    is_number = plain.str.contains(f"{_POINT}|{_COMMA}") & plain.str.contains(r"\d")
    is_date = spelt.str.contains(_NO_CENTURY)
    if spelt.str.contains("|".join([*_SPELLINGS, _YEAR, _EITHER_ORDER])).any():
        for order in _ORDERS:
            is_date |= _years(cells, spelt, order).is_not_null()
    if is_dated:
        is_spelt = (is_date & ~is_number) | cells.str.contains(_RECENT)
        if is_spelt.sum() >= _MOST * len(cells):
            return "date"
    if is_date.sum() >= _MOST * len(cells) and is_date.sum() > is_number.sum():
        return "date"
    return "number" if is_number.sum() >= _MOST * len(cells) else None


def parsed(cells: pl.Series, name: str, given: str | None, source: str) -> Parsed:
    """The attribute `name`, as the type that the user has `given` or that it looks."""
    kind = given or value_type(cells, name) or "number"
    if is_date := kind in DATE_TYPES:
        values, notation = _dates(cells, name, kind, source, _NO_HABITS)
    else:
        values, notation = numbers(cells, name, given, source)
    reading = told(cells, values, "date" if is_date else "number", notation, f"{source}: {name!r}")
    return Parsed(values, is_date, reading)


def told(cells: pl.Series, values: pl.Series, kind: str, notation: str, where: str) -> str:
    """How cells were read as numbers or dates, in words. Warns of those that could not be."""
    spelling = " with a decimal comma" if kind == "number" else f", {notation.replace('-', ' ')}"
    reading = f"{kind}s{spelling * bool(notation)}"
    if len(unread := cells.filter(values.is_null() & (cells != ""))):
        total = counted(values.count() + len(unread), kind)
        problem = f"{len(unread):,} of {total} could not be read, such as {unread[0][:40]!r}"
        log.warning("%s: %s.", where, problem)
        reading += f"; {problem}"
    return reading


def habits(columns: Mapping[str, pl.Series], separator: str) -> Habits:
    """What the first rows of a table show beyond doubt."""
    cells = pl.concat(
        [pl.Series(dtype=pl.String), *(each.head(_FIRST) for each in columns.values())]
    )
    signs = {
        "number": r"^-?[\d,]*\d\.(?:\d\d?|\d{4,})$|^0\.\d+$",
        "decimal-comma": r"^-?[\d.]*\d,(?:\d\d?|\d{4,})(?:\s*[%€])?$|^0,\d+$",
        "day-first": r"^(?:1[3-9]|2\d|3[01])[./-]\d\d?[./-]\d{4}\b",
        "month-first": r"^\d\d?[./-](?:1[3-9]|2\d|3[01])[./-]\d{4}\b",
    }
    shown = [habit for habit, sign in signs.items() if cells.str.contains(sign).any()]
    decimals, orders = ([h for h in shown if h in kinds] for kinds in (NUMBER_TYPES, DATE_TYPES))
    return Habits(
        decimals[0] if len(decimals) == 1 else "unclear" * (separator == ";"),
        orders[0] if len(orders) == 1 else "",
    )


def _plain_numbers(cells: pl.Series) -> pl.Series:
    bare = (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace("−", "-")
        .str.replace_all(_UNITS, "")
    )
    bare = bare.str.replace(r"^\([$€£¥]?([\d., ]+)\)$", "-${1}")  # An accountant's minus.
    grouped = bare.str.contains(r"^[+-]?\d{1,3}(?:[\s'’]\d{3})+(?:[.,]\d+)?$")
    return bare.str.replace_all(r"[\s'’]", "").zip_with(grouped, bare)


def numbers(
    cells: pl.Series, name: str, given: str | None, source: str, habits: Habits = _NO_HABITS
) -> tuple[pl.Series, str]:
    """Each cell's number or null, and the notation: `decimal-comma`, or nothing for a point."""
    values, notation = cells.cast(pl.Float64, strict=False), ""
    may_have_commas = given == "decimal-comma" or habits.decimals in ("decimal-comma", "unclear")
    if may_have_commas or values.is_finite().sum() < (cells != "").sum():
        values, notation = _written_numbers(cells, name, given, source, habits)
    if words_in(name)[-1] in _DATE_WORDS and values.count() and values.is_between(1e4, 1e5).all():
        log.warning(
            "%s: %r is read as numbers. If they are a spreadsheet's dates, give --types %s.",
            *(source, name, argument(name, "date")),
        )
    return values, notation


def _written_numbers(
    cells: pl.Series, name: str, given: str | None, source: str, habits: Habits
) -> tuple[pl.Series, str]:
    """With a decimal point or a decimal comma, as the column shows, or else as its table does."""
    plain = _plain_numbers(cells)
    point = _floats(plain.str.replace_all(",", ""), plain.str.contains(_POINT))
    comma = _floats(
        plain.str.replace_all(".", "", literal=True).str.replace(",", "."),
        plain.str.contains(_COMMA),
    )
    only_point = (point.is_not_null() & comma.is_null()).sum()
    only_comma = (comma.is_not_null() & point.is_null()).sum()
    doubtful = cells.filter(point != comma)
    # A stray cell in the other notation does not outweigh ten.
    if not given and max(only_point, only_comma) > 10 * min(only_point, only_comma):
        given = "number" if only_point > only_comma else "decimal-comma"
    if not given and not (only_point or only_comma) and habits.decimals in NUMBER_TYPES:
        given = habits.decimals
    has_whole_numbers = (point == comma).any()
    if not given and len(doubtful):
        has_commas = doubtful.str.contains(",").any()
        if has_commas or (habits.decimals == "unclear" and has_whole_numbers):
            raise MollifierError(
                f"{source}: {name!r} holds {doubtful[0]!r}, whose "
                f"{'comma' if has_commas else 'point'} could mark thousands or decimals. Say which "
                f"with --types {argument(name, 'number')} or {argument(name, 'decimal-comma')}."
            )
    if given == "decimal-comma" or (not given and only_comma > only_point):
        return comma, "decimal-comma"
    return point, ""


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
        .str.replace(_COMPACT, "${1} ${2} ${3}")
        .str.replace_all(r"\b[\s,./年月日-]+|[年月日]", " ")
        .str.strip_chars()
    )


def moments(
    cells: pl.Series, name: str, kind: str, source: str, habits: Habits = _NO_HABITS
) -> tuple[pl.Series, str]:
    """Each cell's seconds since 1970 began in UTC or null, and which of day and month is first.

    `kind` is `date`, `day-first` or `month-first`. A time with no zone is taken to be in UTC.
    """
    years, notation = _dates(cells, name, kind, source, habits)
    seconds = pl.Series(seconds_of(years.to_numpy()), nan_to_null=True)
    if (
        seconds.has_nulls()
    ):  # A spreadsheet's count of days, or Unix time in seconds or milliseconds.
        stamps = cells.str.extract(r"^(\d{9,10}(?:\.\d+)?|\d{12,13})$").cast(
            pl.Float64, strict=False
        )
        serials = cells.str.extract(r"^(\d{5}(?:\.\d+)?)$").cast(pl.Float64, strict=False)
        seconds = seconds.fill_null(((serials - _SERIAL_OF_1970) * 86_400).round())
        seconds = seconds.fill_null((stamps / 1000).zip_with(stamps >= 1e11, stamps))
    if not cells.str.contains(":", literal=True).any():
        return seconds, notation
    hour, minute, second, hours, minutes = (
        pl.col(part).cast(pl.Float64, strict=False).fill_null(0)
        for part in ("hour", "minute", "second", "hours", "minutes")
    )
    is_afternoon = pl.col("half").str.to_lowercase() == "p"
    hour = pl.coalesce(hour % 12 + 12 * is_afternoon.cast(pl.Float64), hour)
    zone = pl.when(pl.col("sign") == "-").then(-60).otherwise(60) * (60 * hours + minutes)
    clock = cells.str.extract_groups(_CLOCK).struct.unnest()
    return seconds + clock.select(3600 * hour + 60 * minute + second - zone).to_series(), notation


def _dates(
    cells: pl.Series, name: str, kind: str, source: str, habits: Habits
) -> tuple[pl.Series, str]:
    """Each cell's fractional year. Each day is parsed once, however many cells name it."""
    days = cells.str.head(len("2024-12-31")).zip_with(cells.str.contains(_ISO), cells)
    distinct = days.drop_nulls().unique(maintain_order=True)
    plain = _plain_dates(distinct)
    if not (either := plain.str.contains(_EITHER_ORDER)).any():
        kind = ""
    elif kind == "date":
        where = f"{source}: {name!r}"
        kind = _order(distinct.filter(either), plain.filter(either), name, where, habits)
    years = _years(distinct, plain, kind or "day-first")
    return days.replace_strict(distinct, years, default=None, return_dtype=pl.Float64), kind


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


def _order(cells: pl.Series, plain: pl.Series, name: str, where: str, habits: Habits) -> str:
    """Whether the day or the month comes first, as numbers above 12 show."""
    first, second = (
        plain.str.split(" ").list.get(place).cast(pl.Int32, strict=False) for place in (0, 1)
    )
    day_first, month_first = (first > 12).sum(), (second > 12).sum()
    if max(day_first, month_first) > 10 * min(day_first, month_first):
        return "month-first" if month_first > day_first else "day-first"
    problem = "dates with the day first and others with the month first"
    if not day_first:
        if habits.order or (first == second).all():
            return habits.order or "day-first"
        problem = (
            f"{cells.filter(first != second)[0]!r}, in which the day or the month could come first"
        )
    raise MollifierError(
        f"{where} holds {problem}. Say which with --types {argument(name, 'day-first')} or "
        f"{argument(name, 'month-first')}, or write dates as 2024-12-31."
    )
