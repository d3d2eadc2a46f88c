"""Checking settings against what they may be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from mollifier.errors import MollifierError

Ranges = Mapping[str, tuple[float, float]]


def check(settings: Any, ranges: Ranges, choices: Mapping[str, Sequence[str]]) -> None:
    """Refuse a field that is unlike its default. A number without a range runs from 0 up."""
    for field in fields(settings):
        value, kind = getattr(settings, field.name), type(field.default)
        low, high = ranges.get(field.name, (0, math.inf))
        if field.name in choices:
            fine, wanted = value in choices[field.name], " or ".join(choices[field.name])
        elif kind is bool:
            fine, wanted = isinstance(value, bool), "true or false"
        elif kind in (int, float):
            fine = type(value) in (int, kind) and low <= value <= high
            noun = "a whole number" if kind is int else "a number"
            wanted = f"{noun} from {low} " + ("up" if high == math.inf else f"to {high}")
        else:
            continue
        if not fine:
            raise MollifierError(f"the setting {field.name} must be {wanted}, not {value!r}.")
