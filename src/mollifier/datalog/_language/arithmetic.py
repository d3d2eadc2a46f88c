"""What comparison and arithmetic mean. Names are text, and one that spells a number is that number.

The operators give what SWI-Prolog's do. A value that has no result raises `ArithmeticError`.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mollifier.datalog._language.syntax import NUMERAL, PRIORITIES, Atom, Compound, Term, Variable

Number = int | float
Bindings = Mapping[str, str]  # From a variable's name to its value.

NUMBER = re.compile(NUMERAL)
MAX_DIGITS = 4000  # Python will not print an integer that is much longer.

_LARGEST = 10**MAX_DIGITS


class NumberTooLargeError(Exception):
    """Unlike other values that have no result, this one stops the query."""


def _whole(function: Callable[[int, int], int]) -> Callable[[Number, Number], int]:
    def checked(left: Number, right: Number) -> int:
        if isinstance(left, float) or isinstance(right, float):
            raise ArithmeticError(f"{left} and {right} are not both whole numbers")
        return function(left, right)

    return checked


def _quotient(left: int, right: int) -> int:
    """Rounded toward zero."""
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _divided(left: Number, right: Number) -> Number:
    return left // right if right and not left % right else left / right


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, float) or isinstance(exponent, float) or exponent < 0:
        if base < 0 and exponent % 1:
            raise ArithmeticError(f"{base} has no power {exponent}")
    elif abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise NumberTooLargeError
    return base**exponent


def _rounded(value: Number) -> int:
    """Halves go away from zero."""
    whole = math.trunc(value)
    return whole + math.trunc(2 * (value - whole))


def _real(function: Callable[[Number], float]) -> Callable[[Number], float]:
    def checked(value: Number) -> float:
        try:
            return function(value)
        except ValueError:
            raise ArithmeticError(f"{value} has no {function.__name__}") from None

    return checked


_REAL = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "tanh")
_OPERATIONS: dict[tuple[str, int], Callable[..., Any]] = {
    ("-", 1): operator.neg,
    ("abs", 1): abs,
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): _divided,
    ("//", 2): _whole(_quotient),
    ("rem", 2): _whole(lambda left, right: left - right * _quotient(left, right)),
    ("div", 2): _whole(operator.floordiv),
    ("mod", 2): _whole(operator.mod),
    ("**", 2): _power,
    ("^", 2): _power,
    ("min", 2): min,
    ("max", 2): max,
    ("pi", 0): lambda: math.pi,
    ("e", 0): lambda: math.e,
    ("sign", 1): lambda value: type(value)((value > 0) - (value < 0)),
    ("float", 1): float,
    ("floor", 1): math.floor,
    ("ceiling", 1): math.ceil,
    ("truncate", 1): math.trunc,
    ("round", 1): _rounded,
    ("integer", 1): _rounded,
    **{(name, 1): _real(getattr(math, name)) for name in _REAL},
}
# How many arguments each function takes that is written as a word before them.
FUNCTIONS = {name: n for name, n in _OPERATIONS if name.isidentifier() and name not in PRIORITIES}
# What each test of a name's kind asks of the type that it spells.
KINDS: dict[str, tuple[type, ...]] = {
    "atom": (str,),
    "integer": (int,),
    "float": (float,),
    "number": (int, float),
    **dict.fromkeys(["atomic", "ground", "nonvar"], (str, int, float)),
}
_ORDERS = {"<": operator.lt, "=<": operator.le, ">": operator.gt, ">=": operator.ge}
OF_NUMBERS = {**_ORDERS, "=:=": operator.eq, "=\\=": operator.ne}
_OF_NAMES = {"=": operator.eq, "==": operator.eq, "\\=": operator.ne, "\\==": operator.ne}


def number(name: str) -> Number:
    if len(name) > MAX_DIGITS + 1 or not NUMBER.fullmatch(name):
        raise ArithmeticError(f"{name[:40]!r} is not a number")
    return int(name) if name.lstrip("-").isdigit() else float(name)


def numeral(value: Number) -> str:
    if not abs(value) < _LARGEST:
        raise NumberTooLargeError
    return str(value)


def name_of(term: Term | Atom, bindings: Bindings) -> str:
    return bindings[term.name] if isinstance(term, Variable) else str(term)


def value(expression: Term | Atom, bindings: Bindings) -> Number:
    if not isinstance(expression, Compound):
        return number(name_of(expression, bindings))
    operands = [value(part, bindings) for part in expression.parts]
    return _OPERATIONS[expression.predicate, len(operands)](*operands)


def holds(comparison: Compound, bindings: Bindings) -> bool:
    """Whether a comparison is true, once all its variables have values."""
    symbol = comparison.predicate
    if symbol in OF_NUMBERS:
        return OF_NUMBERS[symbol](*(value(side, bindings) for side in comparison.parts))
    names = [name_of(side, bindings) for side in comparison.parts]
    if symbol in KINDS:
        is_text, as_number, _ = standard_order(names[0])
        return (str if is_text else type(as_number)) in KINDS[symbol]
    if symbol in _OF_NAMES:
        return _OF_NAMES[symbol](*names)
    return _ORDERS[symbol.removeprefix("@")](*map(standard_order, names))


def standard_order(name: str) -> tuple[bool, Number, str]:
    """A key that sorts numbers by value, and after them other names as text."""
    try:
        return False, number(name), name
    except ArithmeticError:
        return True, 0, name


def contribution(function: Compound, bindings: Bindings) -> str:
    """What one solution adds to `count`, `sum(X)`, `min(X)` or `max(X)`."""
    if function.predicate == "count":
        return "1"
    (part,) = function.parts
    if function.predicate == "sum" or isinstance(part, Compound):
        return numeral(value(part, bindings))
    return name_of(part, bindings)


def aggregate(function: str, names: Iterable[str | None]) -> str | None:
    """The result of some contributions. None is no contribution, and the least of nothing."""
    present = [name for name in names if name is not None]
    if function in ("min", "max"):
        return (min if function == "min" else max)(present, key=standard_order, default=None)
    numbers = list(map(number, present))
    exact = all(isinstance(each, int) for each in numbers)
    return numeral(sum(numbers) if exact else math.fsum(numbers))  # Whatever their order.
