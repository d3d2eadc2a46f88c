"""The built-in words that need no special syntax."""

import operator
from collections.abc import Callable
from typing import Any

from mollifier.errors import Span
from mollifier.forth._instructions import Abort, Fetch, Operator, Plain, Push, Shuffle, Store

# Stack pictures, with the return stack after the bar.
_SHUFFLES = {
    "NOP": " -- ",
    "DROP": "a -- ",
    "DUP": "a -- aa",
    "SWAP": "ab -- ba",
    "OVER": "ab -- aba",
    "NIP": "ab -- b",
    "TUCK": "ab -- bab",
    "ROT": "abc -- bca",
    "-ROT": "abc -- cab",
    "2DROP": "ab -- ",
    "2DUP": "ab -- abab",
    "2SWAP": "abcd -- cdab",
    "2OVER": "abcd -- abcdab",
    ">R": "a -- |a",
    "R>": "|a -- a",
    "R@": "|a -- a|a",
    "I": "|a -- a|a",
    "J": "|abc -- a|abc",
    "2>R": "ab -- |ab",
    "2R>": "|ab -- ab",
    "2R@": "|ab -- ab|ab",
    "DO": "ab -- |ab",
    "UNLOOP": "|ab -- ",
}

# Written without `if`, `min` or `int`, so that each also works on arrays.
_UNARY: dict[str, Callable[[Any], Any]] = {
    "1+": lambda a: a + 1,
    "1-": lambda a: a - 1,
    "2*": lambda a: a * 2,
    "2/": lambda a: a // 2,
    "NEGATE": operator.neg,
    "ABS": abs,
    "CELLS": operator.pos,
    "0=": lambda a: (a == 0) * 1,
    "0<>": lambda a: (a != 0) * 1,
    "0<": lambda a: (a < 0) * 1,
    "0>": lambda a: (a > 0) * 1,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "MOD": operator.mod,
    "MIN": lambda a, b: a + (b - a) * (b < a),
    "MAX": lambda a, b: a + (b - a) * (b > a),
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "=": lambda a, b: (a == b) * 1,
    "<>": lambda a, b: (a != b) * 1,
    "<": lambda a, b: (a < b) * 1,
    ">": lambda a, b: (a > b) * 1,
    "<=": lambda a, b: (a <= b) * 1,
    ">=": lambda a, b: (a >= b) * 1,
}
_CONSTANTS = {"TRUE": 1, "FALSE": 0}
_OTHERS: dict[str, type[Fetch | Store | Abort]] = {"@": Fetch, "!": Store, "ABORT": Abort}

COMPARISONS = frozenset(["=", "<>", "<", ">", "<=", ">=", "0=", "0<>", "0<", "0>"])

# Words that stand for other built-in words.
PHRASES = {
    "@R": "R@",
    "CELL+": "1+",
    "+!": "DUP @ ROT + SWAP !",
    "/MOD": "2DUP MOD -ROT /",
}

NAMES = frozenset([*_SHUFFLES, *_UNARY, *_BINARY, *_CONSTANTS, *_OTHERS, *PHRASES])


def built_in(name: str, span: Span) -> list[Plain | Abort]:
    """The code of the word `name`, which is one of `NAMES`."""
    return [_instruction(word, span) for word in PHRASES.get(name, name).split()]


def shuffle(name: str, span: Span) -> Shuffle:
    before, after = (side.partition("|") for side in _SHUFFLES[name].split(" -- "))
    taken = before[0] + before[2]
    to_data, to_returns = (tuple(map(taken.index, cells)) for cells in (after[0], after[2]))
    return Shuffle(span, name, len(before[0]), len(before[2]), to_data, to_returns)


def operator_named(name: str, span: Span) -> Operator:
    if name in _UNARY:
        return Operator(span, name, 1, _UNARY[name])
    return Operator(span, name, 2, _BINARY[name])


def _instruction(name: str, span: Span) -> Plain | Abort:
    if name in _SHUFFLES:
        return shuffle(name, span)
    if name in _UNARY or name in _BINARY:
        return operator_named(name, span)
    if name in _CONSTANTS:
        return Push(span, _CONSTANTS[name])
    return _OTHERS[name](span)
