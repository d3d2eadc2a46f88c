"""The built-in words that need no special syntax."""

import functools

from mollifier.errors import Span
from mollifier.forth._language.instructions import (
    STANDARD_OPERATORS,
    Abort,
    Fetch,
    Operator,
    Plain,
    Push,
    Shuffle,
    Store,
)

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

NAMES = frozenset([*_SHUFFLES, *STANDARD_OPERATORS, *_CONSTANTS, *_OTHERS, *PHRASES])


def built_in(name: str, span: Span) -> list[Plain | Abort]:
    """The code of the word `name`, which is one of `NAMES`."""
    return [_instruction(word, span) for word in PHRASES.get(name, name).split()]


def shuffle(name: str, span: Span) -> Shuffle:
    return Shuffle(span, name, *_moves(name))


@functools.cache
def _moves(name: str) -> tuple[int, int, tuple[int, ...], tuple[int, ...]]:
    before, after = (side.partition("|") for side in _SHUFFLES[name].split(" -- "))
    taken = before[0] + before[2]
    to_data, to_returns = (tuple(map(taken.index, cells)) for cells in (after[0], after[2]))
    return len(before[0]), len(before[2]), to_data, to_returns


def _instruction(name: str, span: Span) -> Plain | Abort:
    if name in _SHUFFLES:
        return shuffle(name, span)
    if name in STANDARD_OPERATORS:
        return Operator(span, name)
    if name in _CONSTANTS:
        return Push(span, _CONSTANTS[name])
    return _OTHERS[name](span)
