"""A date in its two units: seconds since 1970 in a table, and a fractional year among facts."""

import numpy as np
from jaxtyping import Float

Dates = Float[np.ndarray, " dates"]  # NaN where there is none.

_DAY = 86_400  # Seconds.


def years_of(seconds: Dates) -> Dates:
    """The year of each moment, and the share of it that had passed when its day began in UTC."""
    days = np.nan_to_num(seconds) // _DAY
    years = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64)
    first, length = _first_day(years), _first_day(years + 1) - _first_day(years)
    return np.where(np.isnan(seconds), np.nan, 1970 + years + (days - first) / length)


def seconds_of(years: Dates) -> Dates:
    """The start of the day that is nearest to each fractional year."""
    whole = np.floor(np.nan_to_num(years)).astype(np.int64) - 1970
    first, length = _first_day(whole), _first_day(whole + 1) - _first_day(whole)
    return (first + np.round((years - 1970 - whole) * length)) * _DAY


def _first_day(years_since_1970: np.ndarray) -> np.ndarray:
    return years_since_1970.astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)
