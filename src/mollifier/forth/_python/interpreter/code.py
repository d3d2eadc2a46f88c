"""The interpreter's instructions, and the means of writing them.

A call keeps its variables in a list. Each instruction works out one expression that has no hole,
call or branch in it, so a run can pause between any two, with its whole state in those lists.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mollifier.errors import SourceError
from mollifier.forth._language.limits import Limits
from mollifier.forth._python.interpreter.library import Library
from mollifier.forth._python.scopes import SUBSET
from mollifier.forth._python.source import Module

# The kinds of instruction. Each leaves its result, if it has one, in the variable `into`.
SET = 0
JUMP_UNLESS = 1
NEXT = 2  # Takes an iterator's next item or, if there is none, jumps.
JUMP = 3
HOLE = 4  # Given the observed values, gives the number of an option.
CONSTANT = 5
CALL = 6
RETURN = 7
LABEL = 8

OUTER = 0  # The variable that holds the variables of the enclosing function.
IGNORED = 1  # The variable that takes results which nothing reads.
UNBOUND = ...

Variables = list[Any]


class Raised(Exception):
    """An exception of Python's, and the syntax that caused it."""

    def __init__(self, node: ast.AST, error: Exception) -> None:
        self.node, self.error = node, error


class Expression(NamedTuple):
    """A function of the variables. It is `steady` if nothing that runs later changes its value."""

    get: Callable[[Variables], Any]
    reads: frozenset[int] = frozenset()
    steady: bool = False


def fixed(value: Any) -> Expression:
    return Expression(lambda _: value, steady=True)


def applied(node: ast.AST, function: Callable[..., Any], *parts: Expression) -> Expression:
    """`function` of the parts. Whatever it raises is blamed on `node`."""
    gets = [part.get for part in parts]
    first, second = [*gets, None, None][:2]

    def get(variables: Variables) -> Any:
        try:
            if len(gets) == 2:
                return function(first(variables), second(variables))  # type: ignore[misc]
            return function(*[each(variables) for each in gets])
        except Raised:
            raise
        except Exception as error:
            raise Raised(node, error) from None

    return Expression(get, frozenset().union(*(part.reads for part in parts)))


@dataclass(eq=False)
class Instruction:
    """`handler` is where an exception goes on, which it leaves in that instruction's `into`."""

    kind: int
    node: ast.AST | None = None
    value: Expression = fixed(None)  # noqa: RUF009
    into: int = IGNORED
    target: Any = None  # A label, a hole or the number of a constant.
    handler: Instruction | None = None


@dataclass(eq=False)
class Scope:
    """One function, or the top level."""

    name: str
    outer: Scope | None
    parameters: list[str] = field(default_factory=list)
    positional: int = 0  # How many of the parameters may be given without their names.
    names: dict[str, int] = field(default_factory=dict)
    # For names that are bound just once, the `def`, the expression or the imported name.
    meanings: dict[str, ast.AST | str] = field(default_factory=dict)
    captured: set[int] = field(default_factory=set)  # Variables that inner functions use.
    size: int = IGNORED + 1
    code: list[Instruction] = field(default_factory=list)
    loops: list[tuple[Instruction, Instruction]] = field(default_factory=list)  # Tops and ends.
    handler: Instruction | None = None
    syntax: list[ast.AST] = field(default_factory=list)

    def variable(self) -> int:
        self.size += 1
        return self.size - 1


@dataclass(slots=True, eq=False)
class Closure:
    """A function of the user's, as a value."""

    number: int  # Of its scope.
    outer: Variables
    defaults: dict[str, Any]

    def __repr__(self) -> str:
        return "<function>"


class Writer:
    """The state of one translation."""

    def __init__(self, module: Module, limits: Limits) -> None:
        self.module, self.limits, self.library = module, limits, Library(limits)
        self.top = self.scope = Scope("<top>", None)
        self.scopes = [self.top]

    def refusal(self, node: ast.AST, problem: str, hint: str = SUBSET) -> SourceError:
        return SourceError(problem, self.module.span(node), hint)

    def emit(self, kind: int, node: ast.AST, *parts: Any, **named: Any) -> None:
        self.scope.code.append(word := Instruction(kind, node, *parts, **named))
        word.handler = self.scope.handler

    def place(self, label: Instruction | None = None) -> Instruction:
        self.scope.code.append(label := label or Instruction(LABEL))
        return label

    def result(self, kind: int, node: ast.AST, value: Expression, target: Any = None) -> Expression:
        """Add an instruction, and give a way to read what it leaves."""
        self.emit(kind, node, value, into := self.scope.variable(), target)
        return temporary(into)

    def kept(self, node: ast.AST, value: Expression) -> Expression:
        """Work `value` out now, to be read later."""
        return value if value.steady else self.result(SET, node, value)

    def in_order(self, node: ast.AST, parts: Iterable[Expression]) -> list[Expression]:
        """Draw the parts. If making one adds instructions, those before it are worked out first."""
        code, made = self.scope.code, list[Expression]()
        start = len(code)
        for part in parts:
            if added := code[start:]:
                del code[start:]
                made = [self.kept(node, each) for each in made]
                code += added
            made.append(part)
            start = len(code)
        return made


def temporary(variable: int) -> Expression:
    return Expression(lambda variables: variables[variable], frozenset([variable]), steady=True)


def dead_variables(scope: Scope) -> dict[Instruction, list[int]]:
    """After each hole or call, the variables that are sure to be written before they are read."""
    code = scope.code
    index = {instruction: n for n, instruction in enumerate(code)}
    live: list[frozenset[int]] = [frozenset()] * (len(code) + 1)

    def needed_after(n: int) -> frozenset[int]:
        word = code[n]
        onward = frozenset() if word.kind in (JUMP, RETURN) else live[n + 1] - {word.into}
        others: Sequence[Any] = (word.target, word.handler)
        return onward.union(*(live[index[each]] for each in others if type(each) is Instruction))

    while True:
        before = list(live)
        for n in reversed(range(len(code))):
            live[n] = needed_after(n) | code[n].value.reads
        if live == before:
            break
    private = set(range(IGNORED, scope.size)) - scope.captured
    return {
        word: sorted(private - needed_after(n))
        for n, word in enumerate(code)
        if word.kind in (HOLE, CALL)
    }
