"""The instruction set, as inert data. Each machine brings its own meaning for it.

The parser builds a tree of `Node`s, and the compiler flattens that into `Instruction`s.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from mollifier.errors import Span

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
STANDARD_OPERATORS = _UNARY | _BINARY


def _in_bounds(index: Any, length: Any) -> Any:
    return (-length <= index) & (index < length)


# `INDEX ( i length -- offset )` serves Python's lists. Out of bounds, it divides by zero.
_OPERATORS: dict[str, Callable[..., Any]] = {
    **STANDARD_OPERATORS,
    "INDEX": lambda index, length: index % (length * _in_bounds(index, length)),
}


@dataclass(eq=False)
class Located:
    """Something that came from the source text at `span`."""

    span: Span

    @property
    def text(self) -> str:
        return " ".join(self.span.text[self.span.start : self.span.end].split())


@dataclass(eq=False)
class Push(Located):
    value: int


@dataclass(eq=False)
class Shuffle(Located):
    """Takes cells off both stacks and puts some of them back.

    The taken cells are numbered from the deepest on the data stack to the top of the return stack.
    """

    name: str
    from_data: int
    from_returns: int
    to_data: tuple[int, ...]
    to_returns: tuple[int, ...]


class Pin(Shuffle):
    """`( x -- x )` Marks a list's address or length. Worlds that differ in one never merge."""


class Reserve(Shuffle):
    """`( size -- )` Grows the heap to `size` cells. A machine whose heap is fixed just drops it."""


@dataclass(eq=False)
class Operator(Located):
    """Arithmetic. `function` takes integers and NumPy arrays alike."""

    name: str

    @property
    def arity(self) -> int:
        return 1 if self.name in _UNARY else 2

    @property
    def function(self) -> Callable[..., Any]:
        return _OPERATORS[self.name]

    def defined(self, *operands: Any) -> Any:
        """Whether there is a result for these operands, or a mask if they are arrays."""
        if self.name == "INDEX":
            return _in_bounds(*operands)
        return operands[1] != 0 if self.name in ("/", "MOD") else True


class Fetch(Located):
    """`@ ( address -- x )`"""


class Store(Located):
    """`! ( x address -- )`"""


@dataclass(eq=False)
class Abort(Located):
    """Ends the run as a failure."""

    problem: str = "the program aborted"


class Return(Located):
    """Leaves a word, at `;` or `EXIT` (equation 3.31)."""


class Halt(Located):
    """Ends the run."""


@dataclass(eq=False)
class Definition(Located):
    name: str
    body: list[Node] = field(default_factory=list)


@dataclass(eq=False)
class Call(Located):
    """Equation 3.30."""

    definition: Definition
    target: int = -1


class ReturnAddress(NamedTuple):
    """What a call leaves on the return stack. Programs cannot use it as a number."""

    address: int


@dataclass(eq=False)
class Jump(Located):
    """The thesis's `branch` (equation 3.10)."""

    target: int = -1


@dataclass(eq=False)
class Branch(Located):
    """The thesis's `branch0` (equation 3.11): pops a flag, and jumps if it is zero."""

    target: int = -1


@dataclass(eq=False)
class Loop(Located):
    """Adds `step` to the index of a counted loop, then ends the loop at its limit or else jumps."""

    step: int
    target: int = -1


class Place(NamedTuple):
    """A cell that a slot names: a negative index into a stack, or an address in the heap."""

    area: Literal["data", "returns", "heap"]
    position: int
    label: str


class Layer(NamedTuple):
    size: int
    activation: str | None


@dataclass(eq=False)
class Slot(Located):
    """A hole in the program (§3.3.3). Slots with one name share a network."""

    name: str
    observed: tuple[Place, ...]
    layers: tuple[Layer, ...]
    action: Literal["choose", "manipulate", "permute"]
    places: tuple[Place, ...] = ()
    options: tuple[list[Node], ...] = ()
    labels: tuple[str, ...] = ()
    layers_written: bool = True  # Otherwise they are a default, which a module may replace.

    @cached_property
    def permutations(self) -> list[tuple[int, ...]]:
        """For each option of `permute`, in lexicographic order, the cell that each place gets."""
        return list(itertools.permutations(range(len(self.places))))

    @cached_property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """The same by place: the cell that it gets under each option."""
        return tuple(zip(*self.permutations, strict=True))


@dataclass(eq=False)
class Switch(Located):
    """A compiled `choose`: it jumps to the code of an option, and all of those lead to `end`."""

    slot: Slot
    targets: list[int] = field(default_factory=list)
    end: int = -1


@dataclass(eq=False)
class If(Located):
    then: list[Node]
    otherwise: list[Node]


@dataclass(eq=False)
class Begin(Located):
    """`BEGIN test WHILE body REPEAT`, `BEGIN test UNTIL` or `BEGIN test AGAIN`."""

    kind: Literal["WHILE", "UNTIL", "AGAIN"]
    test: list[Node]
    body: list[Node]
    turn: Span
    end: Span


@dataclass(eq=False)
class Do(Located):
    """`DO body LOOP`, or with `checked`, `?DO body LOOP`."""

    checked: bool
    body: list[Node]
    end: Span


class Leave(Located):
    """Ends the innermost counted loop."""


@dataclass(eq=False)
class Fused(Located):
    """Code without calls or loops, which the dense reference runs as one transition (§3.4.1)."""

    body: list[Node]


Plain: TypeAlias = Push | Shuffle | Operator | Fetch | Store
Node: TypeAlias = Plain | Abort | Return | Call | Slot | Fused | If | Begin | Do | Leave
Instruction: TypeAlias = (
    Plain | Abort | Return | Call | Slot | Fused | Switch | Jump | Branch | Loop | Halt
)


@dataclass
class Tree:
    """A parsed program."""

    main: list[Node] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    heap: list[int] = field(default_factory=list)
    variables: dict[str, int] = field(default_factory=dict)
    literals: set[int] = field(default_factory=set)
    heap_grows: bool = False
