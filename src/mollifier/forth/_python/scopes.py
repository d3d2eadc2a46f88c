"""Names and where their values live, and the helpers that every part of the compiler uses.

Each variable has a heap cell of its own. A recursive function keeps its caller's values on the
return stack, so the common case costs nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from mollifier.errors import SourceError, Span
from mollifier.forth._language import vocabulary
from mollifier.forth._language.instructions import (
    Abort,
    Begin,
    Definition,
    Do,
    If,
    Node,
    Operator,
    Pin,
    Push,
    Reserve,
    Slot,
    Tree,
)
from mollifier.forth._language.limits import Limits
from mollifier.forth._python.source import Module
from mollifier.forth._python.types import NUMBERS, Type

Code: TypeAlias = list[Any]  # Nodes, and lists of them, some of which are filled in later.
UNBOUND = -(2**61) - 20_231  # In a variable that may be read before it is assigned.
SUBSET = "docs/sketches.md lists what a sketch can use."


class Value(NamedTuple):
    """Code that leaves one cell, and its type."""

    code: Code
    type: Type


class Compiled(ast.expr):
    """Stands in a syntax tree for a value that is already compiled."""

    def __init__(self, value: Value | None = None) -> None:
        self.value = value


class Variable(NamedTuple):
    address: int
    type: Type


@dataclass(eq=False)
class Function:
    """A function's syntax, the scope that it closes over, and its code once it has been called."""

    node: ast.FunctionDef
    outer: Scope | None
    site: Span | None = None  # For the library: the user's call, which errors underline.
    bound: frozenset[str] = frozenset()  # Outer variables that are sure to have a value.
    scope: Scope | None = None


@dataclass(eq=False)
class Scope:
    function: Function
    definition: Definition
    result: Type
    code: Code = field(default_factory=list)
    parameters: dict[str, Type] = field(default_factory=dict)
    names: dict[str, Variable | Function] = field(default_factory=dict)
    assigned: set[str] = field(default_factory=set)  # On every path to the current statement.
    doubtful: set[int] = field(default_factory=set)  # Cells that must start as `UNBOUND`.
    cells: list[int] = field(default_factory=list)
    callees: set[Scope] = field(default_factory=set)
    saving: Code = field(default_factory=list)
    restoring: Code = field(default_factory=list)
    returns_value: bool = False
    open_loops: int = 0  # Counted loops, which a `return` must leave.
    on_break: Code = field(default_factory=list)


class Hole(NamedTuple):
    """A call of `choose`, for the export. `call` is how its option is called, if it is."""

    slot: Slot
    options: list[ast.expr]
    observed: list[ast.expr]
    call: str


class Base:
    """The state of one compilation."""

    scope: Scope

    def __init__(self, module: Module, limits: Limits) -> None:
        self.module, self.limits, self.tree = module, limits, Tree(heap=[0])
        self.holes: dict[ast.AST, Hole] = {}
        self._spans: dict[tuple[int, ...], Span] = {}

    def span(self, node: Any) -> Span:
        if site := self.scope.function.site:
            return site
        key = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        if key not in self._spans:
            self._spans[key] = self.module.span(node)
        return self._spans[key]

    def refusal(self, node: ast.AST, problem: str, hint: str = SUBSET) -> SourceError:
        return SourceError(problem, self.span(node), hint)

    def forth(self, node: ast.AST, text: str) -> Code:
        """The instructions for some plain Forth, which stand for `node`."""
        span, code = self.span(node), list[Any]()
        for word in text.split():
            if word in vocabulary.NAMES:
                code += vocabulary.built_in(word, span)
            elif word == "PIN":
                code.append(Pin(span, "NOP", 1, 0, (0,), ()))
            elif word == "RESERVE":
                code.append(Reserve(span, "DROP", 1, 0, (), ()))
            else:
                code.append(Operator(span, word) if word == "INDEX" else Push(span, int(word)))
        return code

    def branch(self, node: ast.AST, then: Code, otherwise: Code | None = None) -> Code:
        return [If(self.span(node), then, otherwise or [])]

    def counted(self, node: ast.AST, body: Code) -> Code:
        """`( count -- )` Repeat `body`, in which `I` counts from 0."""
        return [self.forth(node, "0"), Do(self.span(node), True, body, self.span(node))]

    def abort_if(self, node: ast.AST, problem: str) -> Code:
        return self.branch(node, [Abort(self.span(node), problem)])

    def cell(self) -> int:
        """A new heap cell that belongs to the current function."""
        self.scope.cells.append(len(self.tree.heap))
        self.tree.heap.append(0)
        return self.scope.cells[-1]

    def kept(self, node: ast.AST, value: Value, setup: Code) -> Value:
        """Add code to `setup` that works `value` out once, and give a way to read it again."""
        if len(code := flattened(value.code)) == 1 and isinstance(code[0], Push):
            return value
        setup += [value.code, self.forth(node, f"{(cell := self.cell())} !")]
        return Value(self.forth(node, f"{cell} @"), value.type)

    def expect(self, node: ast.AST, found: Type, wanted: Type) -> None:
        problem = f"found {found} where the sketch has {wanted}"
        if not wanted.unify(found):
            hint = "A name, a list's items and a result each keep one type. Annotate parameters."
            raise self.refusal(node, problem, hint)

    def as_number(self, node: ast.AST, value: Value) -> Code:
        if value.type.kind not in NUMBERS:
            self.expect(node, value.type, Type("int"))
        return value.code

    def item_type(self, node: ast.AST, sequence: Type) -> Type:
        if item := sequence.item():
            return item
        raise self.refusal(node, f"found {sequence} where items of one type are needed")


def located(new: Any, old: ast.AST) -> Any:
    """New syntax that errors will show at the place of `old`."""
    return ast.fix_missing_locations(ast.copy_location(new, old))


def own_nodes(body: list[Any], *skipped: type) -> Iterator[ast.AST]:
    """All the syntax in `body`, but for the insides of nested scopes and of `skipped` kinds."""
    for node in body:
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, ast.comprehension, *skipped)):
            yield from own_nodes(list(ast.iter_child_nodes(node)), *skipped)


def flattened(code: Code) -> list[Node]:
    """The nodes of `code`, with no nested lists but in the options of slots."""
    nodes: list[Node] = []
    for node in code:
        match node:
            case list():
                nodes += flattened(node)
            case If():
                nodes.append(If(node.span, flattened(node.then), flattened(node.otherwise)))
            case Do():
                nodes.append(replace(node, body=flattened(node.body)))
            case Begin():
                nodes.append(replace(node, test=flattened(node.test), body=flattened(node.body)))
            case _:
                nodes.append(node)
    return nodes
