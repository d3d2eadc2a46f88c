"""Where the points and gridlines of the report's charts fall."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

_WIDTH, _HEIGHT = 480, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 8, 22, 48
_MOST_CAPTIONS = 8
_FEWEST_FOR_A_DOT = 5


class Point(NamedTuple):
    """A point of a long curve may have no `caption`, for want of room."""

    x: float
    y: float
    value: float
    caption: list[str]


class Chart(NamedTuple):
    points: list[Point]
    gridlines: list[tuple[float, float]]  # Each one's height and value.
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    floor: int = _HEIGHT - _BOTTOM


def line_chart(series: Sequence[tuple[str, float]]) -> Chart | None:
    """A chart of named values between 0 and 1, in order, or None if there are none."""
    series = [(name, value) for name, value in series if math.isfinite(value)]
    if not series:
        return None
    values = [value for _, value in series]
    high = max(1, math.ceil(10 * max(values)))
    low = min(high - 1, math.floor(10 * min(values)))

    def height(tenths: float) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (high - tenths) / (high - low), 1)

    room = (_WIDTH - _LEFT - _RIGHT) / len(series)
    every = math.ceil(len(series) / _MOST_CAPTIONS)
    points = []
    for place, (name, value) in enumerate(series):
        caption = textwrap.wrap(name, max(8, int(room * every / 6)))[:3]
        captioned = (len(series) - 1 - place) % every == 0
        x = round(_LEFT + room * (place + 0.5), 1)
        points.append(Point(x, height(10 * value), value, caption if captioned else []))
    tenths = range(high, low - 1, -1 if high - low < 6 else -2)
    return Chart(points, [(height(each), each / 10) for each in tenths])


def passes_chart(values: Sequence[float]) -> Chart | None:
    return line_chart([(str(number), value) for number, value in enumerate(values, 1)])


class Dot(NamedTuple):
    """A group of candidates, at its mean `probability` and the share of it that was `true`."""

    probability: float
    true: float
    facts: float
    radius: float


def calibration_dots(bins: Sequence[tuple[float, float, float]]) -> list[Dot]:
    """A dot grows with the logarithm of its group, as the unlikely outnumber all the rest."""
    return [
        Dot(probability, true, facts, round(min(9, 2.5 + 2 * math.log10(1 + facts)), 1))
        for probability, true, facts in bins
        if facts >= _FEWEST_FOR_A_DOT
    ]
