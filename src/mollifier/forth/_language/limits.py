"""The limits that turn a runaway program into a quick, clear error."""

from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from mollifier.errors import MollifierError

_DEEPEST_NESTING = 250  # The compiler recurses, and Python's own stack ends soon after this.


def _limit(default: int, meaning: str) -> int:
    return field(default=default, metadata={"meaning": meaning})


def whole_setting(name: str, value: Any, least: int) -> int:
    """The setting as a Python integer, given any kind of integer from `least` up."""
    if not isinstance(value, Integral) or int(value) < least:
        raise MollifierError(f"{name} is {value!r}. Give a whole number from {least} up.")
    return int(value)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How much a program may ask for. Each field is also a flag, such as `--max-steps`."""

    max_words: int = _limit(200_000, "words in a program, with its macros expanded")
    max_nesting: int = _limit(100, "control structures, or macros, inside one another")
    max_cells: int = _limit(1_000_000, "cells on a stack or in the heap")
    max_bits: int = _limit(262_144, "bits in one integer")
    max_steps: int = _limit(30_000_000, "steps in an exact run")
    max_soft_steps: int = _limit(300_000, "steps in a soft run, where work on tensors counts 10")
    max_soft_depth: int = _limit(2000, "calls and loops inside one another, in a soft run")
    max_width: int = _limit(2048, "values that one soft cell holds, or options of one slot")
    max_parameters: int = _limit(20_000_000, "weights in the networks of a sketch")
    max_worlds: int = _limit(64, "worlds that a soft run follows at once")
    max_forks: int = _limit(300, "soft branches in a row while another world waits")

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = whole_setting(limit.name, getattr(self, limit.name), 1)
            object.__setattr__(self, limit.name, value)
        if self.max_nesting > _DEEPEST_NESTING:
            raise MollifierError(f"{setting('max_nesting')} can be at most {_DEEPEST_NESTING}.")


DEFAULT_LIMITS = Limits()


def flag(name: str) -> str:
    """The command-line spelling of a setting."""
    return "--" + name.replace("_", "-")


def setting(name: str) -> str:
    """How a message names a limit, for users of the command and of the library alike."""
    return f"{flag(name)} (Limits.{name})"
