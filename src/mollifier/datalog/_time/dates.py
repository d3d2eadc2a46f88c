"""Dates and spans of time, as users give them and are shown them. Inside, both are seconds."""

import datetime
import math
import re
from functools import lru_cache

import numpy as np
import polars as pl

from mollifier.datalog._language.syntax import Value
from mollifier.datalog._reading.values import moments
from mollifier.errors import MollifierError

Date = str | int | datetime.date | np.datetime64
Span = str | datetime.timedelta

DAY = 86_400.0

_UNITS = {
    "s sec second": 1,
    "min minute": 60,
    "h hour": 3600,
    "d day": DAY,
    "w week": 7 * DAY,
    "mo month": 30 * DAY,
    "y year": 365 * DAY,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}


@lru_cache(4096)
def moment(date: Date) -> float:
    """A date that has no time zone is in UTC."""
    text = date.isoformat() if isinstance(date, datetime.date) else str(date).strip()
    try:
        found = moments(pl.Series([text]), "date", "date", "the question")[0][0]
    except MollifierError:
        raise MollifierError(
            f"in the date {text!r}, the day or the month could come first. Write it as 2024-12-31."
        ) from None
    if found is None:
        raise MollifierError(
            f"{text!r} cannot be read as a date. Write it as 2024-12-31 or 2024-12-31 18:30."
        )
    return float(found)


def span(within: Span) -> float:
    seconds = 0.0
    if isinstance(within, datetime.timedelta):
        seconds = within.total_seconds()
    elif found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-z]+?)s?\s*", str(within).lower()):
        seconds = float(found[1]) * _SECONDS.get(found[2], 0)
    if not seconds > 0:
        raise MollifierError(
            f"{within!r} is no span of time. Write a number above 0 and a unit, as in 30d. The "
            "units are s, min, h, d, w, mo (30 days) and y (365 days)."
        )
    return seconds


def date_text(seconds: float) -> Value:
    """In UTC, and with no time of day at midnight."""
    text = str(np.datetime64(math.floor(seconds), "s")).replace("T", " ")
    return Value(text.removesuffix(" 00:00:00"))


def day_after(seconds: float) -> float:
    return (seconds // DAY + 1) * DAY


def latest_stretch(times: np.ndarray, share: float) -> float:
    """The date from which about this share of `times` lie. At least one date comes before it."""
    dates, counts = np.unique(times[np.isfinite(times)], return_counts=True)
    left = np.cumsum(counts[::-1])[::-1] / counts.sum()
    return float(dates[1:][np.abs(left[1:] - share).argmin()])
