"""Values and their differences as a person would write them."""

import calendar
import math

from mollifier.datalog._evidence.values.columns import Scale
from mollifier.datalog._language.syntax import Value

_DAY = 1 / 365.25
_DIGITS = 3


def value_text(value: float, scale: Scale, give_or_take: float = 0.0) -> Value:
    """A number or a date, with no more digits than an error of `give_or_take` leaves."""
    if scale.is_date:
        return Value(_date_text(value, give_or_take))
    if not give_or_take:
        return Value(f"{value:.15g}")
    places = 1 - math.floor(math.log10(max(give_or_take, abs(value) * 1e-4)))
    return Value(f"{round(value, places) + 0:.15g}")


def difference_text(difference: float, scale: Scale) -> str:
    """Words that can stand between two values, such as "33 years after" or "1.5 times"."""
    if abs(difference) < (_DAY / 2 if scale.is_date else 1e-9):
        return "the same as"
    if scale.knee:
        return f"{_rounded(math.exp(difference))} times"
    if not scale.is_date:
        return f"{_rounded(abs(difference))} {'below' if difference < 0 else 'above'}"
    is_short = abs(difference) < 1
    amount = f"{abs(difference) / (_DAY if is_short else 1):.0f}"
    unit = ("day" if is_short else "year") + "s" * (amount != "1")
    return f"{amount} {unit} {'before' if difference < 0 else 'after'}"


def range_text(low: float, high: float, scale: Scale) -> str:
    """The same for a range of differences, such as "22 to 49 years after"."""
    first, last = difference_text(low, scale), difference_text(high, scale)
    if first == last:
        return first
    if first.split()[1:] != last.split()[1:]:
        return f"from {first} to {last}".replace("the same as", "the same")
    near, far = (first, last) if scale.knee or low > 0 else (last, first)
    return f"{near.split()[0]} to {far}"


def _rounded(number: float) -> str:
    return f"{float(f'{number:.{_DIGITS}g}'):.15g}"


def _date_text(value: float, give_or_take: float) -> str:
    """The first of January cannot be told from a bare year, so it is shown as one."""
    if give_or_take >= 1:
        return str(round(value))
    year = math.floor(value + _DAY / 2)
    day = round((value - year) * (365 + calendar.isleap(year)))
    if not (day or give_or_take):
        return str(year)
    month = 1
    while month < 12 and day >= (days := calendar.monthrange(2000 + year % 400, month)[1]):
        day, month = day - days, month + 1
    return f"{year:04}-{month:02}" + (f"-{day + 1:02}" if give_or_take < 1 / 12 else "")
