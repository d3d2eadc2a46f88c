"""All that an interpreted sketch can call: Python's own functions, within the limits on size."""

import ast
import bisect
import builtins
import collections
import heapq
import math
import operator
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mollifier.forth._language.limits import Limits
from mollifier.forth._python.interpreter.reals import rounding, smooth

_BUILT_INS = """abs all any bin bool chr dict divmod enumerate frozenset hex iter len list max min
next ord repr reversed round set sorted str sum tuple zip"""
_SMOOTH = """acos asin atan atan2 cos cosh degrees erf exp expm1 fabs hypot log log10 log1p log2 pow
radians sin sinh sqrt tan tanh"""
_PLAIN = {
    math: "copysign gcd isclose isfinite isinf isnan isqrt lcm prod",
    operator: "abs and_ contains eq ge getitem gt le lt ne neg not_ or_ xor floordiv truediv sub",
    collections: "Counter OrderedDict deque",
    bisect: "bisect bisect_left bisect_right insort",
    heapq: "heapify heappop heappush",
}
_TEXTS = "ascii_letters ascii_lowercase ascii_uppercase digits hexdigits punctuation whitespace"
_METHODS = """add append appendleft bit_count bit_length capitalize casefold center clear copy count
difference discard elements endswith extend find format get index insert intersection is_integer
isalnum isalpha isascii isdecimal isdigit isdisjoint islower isnumeric isspace issubset issuperset
istitle isupper items join keys ljust lower lstrip most_common partition pop popitem popleft remove
removeprefix removesuffix replace reverse rfind rindex rjust rotate rpartition rsplit rstrip
setdefault sort split splitlines startswith strip subtract swapcase title total union update upper
values zfill"""
_ERRORS = """ArithmeticError AssertionError AttributeError Exception IndexError KeyError LookupError
NotImplementedError OverflowError RuntimeError StopIteration TypeError ValueError
ZeroDivisionError"""
_CLASSES = (bool, int, float, str, list, tuple, dict, set, frozenset)
_SEQUENCES = (str, list, tuple, collections.deque)
_COLLECTIONS = {*_SEQUENCES, dict, set, collections.Counter, collections.defaultdict}

CLASSES = {each.__name__: each for each in _CLASSES}
METHODS = frozenset(_METHODS.split())
ERRORS: dict[str, type[Exception]] = {name: getattr(builtins, name) for name in _ERRORS.split()}
VALUES = {f"math.{name}": getattr(math, name) for name in ("e", "inf", "pi", "tau")} | {
    f"string.{name}": getattr(string, name) for name in _TEXTS.split()
}
MODULES = (*(module.__name__ for module in _PLAIN), "string")
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
UNARY: dict[type, Callable[[Any], Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}


class TooLarge(Exception):
    """A value would pass the limit that is named."""


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """One of the library's functions as a value, with any first arguments that it already has."""

    name: str
    given: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"<function {self.name}>"


class _Formatter(string.Formatter):
    """`str.format` without fields such as `{0.name}`, which would reach any attribute."""

    def __init__(self, format_one: Callable[[Any, str], str]) -> None:
        self._format_one = format_one

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        if "." in field_name or "[" in field_name:
            raise ValueError("a field of format() is a name or a number; use an f-string")
        return super().get_field(field_name, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        return self._format_one(value, format_spec)


class Library:
    """`functions` goes by full names, such as `len`, `math.sqrt` and, for a method, `.split`."""

    def __init__(self, limits: Limits) -> None:
        self.max_cells, self.max_bits = limits.max_cells, limits.max_bits
        self.functions: dict[str, Callable[..., Any]] = {
            **{name: getattr(builtins, name) for name in _BUILT_INS.split()},
            **{
                f"{module.__name__}.{name}": getattr(module, name)
                for module, names in _PLAIN.items()
                for name in names.split()
            },
            **{f"math.{name}": smooth(getattr(math, name)) for name in _SMOOTH.split()},
            **{f"math.{f.__name__}": rounding(f) for f in (math.ceil, math.floor, math.trunc)},
            **{f"operator.{name}": self.binary(name) for name in ("add", "mul", "mod", "pow")},
            **{f".{name}": self._method(name) for name in METHODS},
            "int": rounding(int),
            "float": rounding(float),
            "pow": lambda a, b, *modulus: pow(a, b, *modulus) if modulus else self._power(a, b),
            "range": self._range,
            "format": self.format,
            "isinstance": _is_instance,
            "collections.defaultdict": _default_dict,
            "operator.itemgetter": lambda *keys: BuiltIn("<items>", (keys,)),
            "<items>": lambda keys, items: operator.itemgetter(*keys)(items),
        }

    def call(self, function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        if type(function) is not BuiltIn:
            raise TypeError(f"'{type(function).__name__}' object is not callable")
        return self.checked(self.functions[function.name](*function.given, *arguments, **named))

    def checked(self, value: Any) -> Any:
        kind = type(value)
        if kind is int:
            if value.bit_length() > self.max_bits:
                raise TooLarge("max_bits")
        elif kind in _COLLECTIONS and len(value) > self.max_cells:
            raise TooLarge("max_cells")
        return value

    def binary(self, name: str, *, in_place: bool = False) -> Callable[[Any, Any], Any]:
        """An operator. Those that can make a huge value in one step are checked beforehand."""
        plain, checked = getattr(operator, f"__{'i' * in_place}{name}__"), self.checked

        def multiply(left: Any, right: Any) -> Any:
            if isinstance(left, _SEQUENCES) or isinstance(right, _SEQUENCES):
                items, times = (left, right) if isinstance(left, _SEQUENCES) else (right, left)
                self._need(len(items) * operator.index(times))
            return checked(plain(left, right))

        def shift(left: Any, right: Any) -> Any:
            if left and right > self.max_bits:
                raise TooLarge("max_bits")
            return checked(left << right)

        def remainder(left: Any, right: Any) -> Any:
            if type(left) is str:
                if re.search(r"%[^a-zA-Z%]*\*", left):
                    raise ValueError("a sketch cannot use * as a width; use an f-string")
                self._need_widths(" ".join(re.findall(r"%(?:\([^)]*\))?([^a-zA-Z%]*)", left)))
            return left % right

        special = {"mul": multiply, "lshift": shift, "mod": remainder, "pow": self._power}
        return (special | {"add": lambda left, right: checked(plain(left, right))}).get(name, plain)

    def format(self, value: Any, specification: str = "") -> str:
        self._need_widths(specification)
        return format(value, specification)

    def _power(self, base: Any, power: Any) -> Any:
        are_whole = isinstance(base, int) and isinstance(power, int)
        if are_whole and base and (base.bit_length() - 1) * power > self.max_bits:
            raise TooLarge("max_bits")
        if isinstance(result := base**power, complex):
            raise ValueError("this power is not a real number")
        return self.checked(result)

    def _range(self, *ends: int) -> range:
        self._need(len((numbers := range(*ends))[: self.max_cells + 1]))
        return numbers

    def _need(self, size: int) -> None:
        if size > self.max_cells:
            raise TooLarge("max_cells")

    def _need_widths(self, specification: str) -> None:
        self._need(max(map(int, re.findall(r"\d+", specification)), default=0))

    def _method(self, name: str) -> Callable[..., Any]:
        def plain(owner: Any, /, *arguments: Any, **named: Any) -> Any:
            result = getattr(owner, name)(*arguments, **named)
            self.checked(owner)
            return result

        def pad(owner: Any, width: int, *fill: str) -> Any:
            self._need(width)
            return plain(owner, width, *fill)

        def replace(owner: Any, old: str, new: str, count: int = -1) -> Any:
            self._need(str.count(owner, old) * len(new))
            return owner.replace(old, new, count)

        def join(owner: Any, parts: Any) -> Any:
            parts = list(parts)
            self._need(len(owner) * len(parts) + sum(map(len, parts)))
            return owner.join(parts)

        def elements(owner: Any) -> Any:
            self._need(sum(count for count in owner.values() if count > 0))
            return iter(list(owner.elements()))

        special: dict[str, Any] = {"replace": replace, "join": join, "elements": elements}
        special |= dict.fromkeys(("center", "ljust", "rjust", "zfill"), pad)
        return _Formatter(self.format).format if name == "format" else special.get(name, plain)


def is_ordering(function: Any) -> bool:
    """Whether this is one of the functions that take a `key`."""
    return type(function) is BuiltIn and function.name in ("sorted", "min", "max", ".sort")


def to_order(function: BuiltIn, arguments: list[Any]) -> list[Any]:
    """The items to which a call of `sorted`, `min`, `max` or `.sort` applies its key."""
    given = [*function.given, *arguments]
    if len(given) == 1:
        return list(given[0])
    if not given or function.name not in ("min", "max"):
        raise TypeError(f"{function.name}() takes one list, and other arguments by name")
    return given


def ordered(function: BuiltIn, items: list[Any], keys: list[Any], named: dict[str, Any]) -> Any:
    """The result of that call, once the key of each item is known."""
    if function.name in ("min", "max"):
        best = getattr(builtins, function.name)(range(len(items)), key=keys.__getitem__, **named)
        return items[best] if items else best
    result = [items[n] for n in sorted(range(len(items)), key=keys.__getitem__, **named)]
    if function.name == "sorted":
        return result
    function.given[0][:] = result
    return None


def _class_of(value: Any) -> type:
    if type(value) is not BuiltIn or value.name not in CLASSES:
        raise TypeError(f"expected one of {', '.join(CLASSES)}")
    return CLASSES[value.name]


def _is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(value, tuple(map(_class_of, kinds if type(kinds) is tuple else [kinds])))


def _default_dict(kind: Any, *items: Any) -> dict[Any, Any]:
    return collections.defaultdict(_class_of(kind), *items)
