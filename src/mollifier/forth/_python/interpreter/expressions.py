"""Expressions, but for calls."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mollifier.forth._python.interpreter.code import (
    JUMP,
    JUMP_UNLESS,
    LABEL,
    NEXT,
    SET,
    Expression,
    Instruction,
    applied,
    fixed,
    temporary,
)
from mollifier.forth._python.interpreter.library import (
    BINARY,
    COMPARISONS,
    METHODS,
    UNARY,
    BuiltIn,
)
from mollifier.forth._python.interpreter.names import Names

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_DISPLAYS = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
_WORDS = {"YieldFrom": "yield", "ClassDef": "class", "TryStar": "except*", "Starred": "* here"}


class Expressions(Names):
    def call(self, node: ast.Call) -> Expression:
        raise NotImplementedError

    def function(self, node: ast.FunctionDef | ast.Lambda) -> Expression:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Expression) -> None:
        raise NotImplementedError

    def unsupported(self, node: ast.AST) -> Exception:
        kind = type(node).__name__
        word = "async" if kind.startswith("Async") else _WORDS.get(kind, kind.lower())
        return self.refusal(node, f"a sketch cannot use {word}")

    def value(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() | str() | None):
                return fixed(node.value)
            case ast.Constant():
                raise self.refusal(node, f"a sketch cannot use {type(node.value).__name__}")
            case ast.Name():
                return self.read(node)
            case ast.Attribute():
                return self.attribute(node)
            case ast.UnaryOp():
                return self.of(node, UNARY[type(node.op)], node.operand)
            case ast.BinOp():
                return self.of(node, self.operator(node, node.op), node.left, node.right)
            case ast.BoolOp():
                return self.short_circuit(node, map(self.value, node.values), node.op)
            case ast.Compare(ops=[op]):
                return self.of(node, COMPARISONS[type(op)], node.left, *node.comparators)
            case ast.Compare():
                return self.short_circuit(node, self.links(node), ast.And())
            case ast.IfExp():
                sides = [lambda side=side: self.value(side) for side in (node.body, node.orelse)]
                return self.either(node, self.value(node.test), *sides)
            case ast.NamedExpr():
                self.assign(node.target, value := self.kept(node, self.value(node.value)))
                return value
            case ast.List() | ast.Tuple() | ast.Set():
                return applied(node, _DISPLAYS[type(node)], self.listed(node, node.elts))
            case ast.Dict():
                return self.dictionary(node)
            case ast.Subscript():
                return self.of(node, operator.getitem, node.value, node.slice)
            case ast.Slice():
                ends = (node.lower, node.upper, node.step)
                return self.of(node, slice, *[end or ast.Constant(None) for end in ends])
            case ast.JoinedStr():
                join = self.library.functions[".join"]
                return applied(node, join, fixed(""), self.listed(node, node.values))
            case ast.FormattedValue():
                shown, format_ = _CONVERSIONS.get(node.conversion), self.library.format
                parts = node.value, node.format_spec or ast.Constant("")
                return self.of(node, lambda x, how: format_(shown(x) if shown else x, how), *parts)
            case ast.Lambda():
                return self.function(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.Call():
                return self.call(node)
        raise self.unsupported(node)

    def of(self, node: ast.AST, function: Callable[..., Any], *parts: ast.expr) -> Expression:
        return applied(node, function, *self.in_order(node, map(self.value, parts)))

    def operator(self, node: ast.AST, op: ast.operator, *, in_place: bool = False) -> Any:
        if type(op) not in BINARY:
            raise self.refusal(node, "a sketch cannot use @")
        return self.library.binary(BINARY[type(op)], in_place=in_place)

    def attribute(self, node: ast.Attribute) -> Expression:
        if name := self.library_name(node):
            owner, _, method = name.rpartition(".")
            if self.built_in(name) or method not in METHODS or not owner.startswith("string."):
                return self.from_library(node, name)
        if node.attr not in METHODS:
            self.value(node.value)  # If the owner is refused, that says more.
            raise self.refusal(node, f"a sketch cannot use .{node.attr}")
        return self.of(node, lambda owner: BuiltIn(f".{node.attr}", (owner,)), node.value)

    def listed(self, node: ast.AST, items: Sequence[ast.expr]) -> Expression:
        """A list of the items, of which those with a star are spread out."""
        if not any(isinstance(item, ast.Starred) for item in items):
            return self.of(node, lambda *values: list(values), *items)
        parts = (
            self.of(item, list, item.value)
            if isinstance(item, ast.Starred)
            else self.listed(node, [item])
            for item in items
        )
        checked = self.library.checked
        return applied(
            node,
            lambda *lists: checked([x for xs in lists for x in xs]),
            *self.in_order(node, parts),
        )

    def dictionary(self, node: ast.Dict) -> Expression:
        parts = (
            self.of(node, lambda key, value: {key: value}, key, value)
            if key
            else self.of(node, lambda other: {**other}, value)
            for key, value in zip(node.keys, node.values, strict=True)
        )

        def merged(*dictionaries: dict[Any, Any]) -> dict[Any, Any]:
            return {key: value for each in dictionaries for key, value in each.items()}

        return applied(node, merged, *self.in_order(node, parts))

    def either(
        self, node: ast.AST, test: Expression, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Expression:
        """Write a branch. Each side is a function that writes it, and may give its value."""
        into, middle, end = self.scope.variable(), Instruction(LABEL), Instruction(LABEL)
        self.emit(JUMP_UNLESS, node, test, target=middle)
        if value := then():
            self.emit(SET, node, value, into)
        self.emit(JUMP, node, target=end)
        self.place(middle)
        if value := otherwise():
            self.emit(SET, node, value, into)
        self.place(end)
        return temporary(into)

    def short_circuit(
        self, node: ast.AST, values: Iterator[Expression], op: ast.boolop
    ) -> Expression:
        result, end = temporary(into := self.scope.variable()), Instruction(LABEL)
        goes_on = result if isinstance(op, ast.And) else applied(node, operator.not_, result)
        for value in values:
            self.emit(SET, node, value, into)
            self.emit(JUMP_UNLESS, node, goes_on, target=end)
        self.scope.code.pop()
        self.place(end)
        return result

    def links(self, node: ast.Compare) -> Iterator[Expression]:
        left = self.kept(node, self.value(node.left))
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.kept(node, self.value(operand))
            yield applied(node, COMPARISONS[type(op)], left, right)
            left = right

    def start_loop(
        self, node: ast.AST, items: Expression, end: Instruction
    ) -> tuple[Instruction, Expression]:
        """The top of a loop that goes to `end` after the last item, and the item."""
        iterator = self.result(SET, node, applied(node, iter, items))
        return self.place(), self.result(NEXT, node, iterator, end)

    def looped_over(self, node: ast.expr) -> Expression:
        """A range that is only looped over takes no room, so it may have any length."""
        if isinstance(node, ast.Call) and self.resolved(node.func) == "range" and not node.keywords:
            return applied(node, lambda ends: range(*ends), self.listed(node, node.args))
        return self.value(node)

    def for_each(self, node: Comprehension, body: Callable[[], None]) -> None:
        """Write the loops of a comprehension around `body`. Their variables are their own."""
        scope, items = self.scope, self.looped_over(node.generators[0].iter)
        targets = [each for loop in node.generators for each in ast.walk(loop.target)]
        own = {each.id: scope.variable() for each in targets if isinstance(each, ast.Name)}
        hidden = {name: scope.names[name] for name in own.keys() & scope.names.keys()}
        meanings = {name: scope.meanings.pop(name) for name in own.keys() & scope.meanings.keys()}
        scope.names |= own
        top = end = Instruction(LABEL)
        for loop in node.generators:
            if loop.is_async:
                raise self.refusal(node, "a sketch cannot use async")
            items = items if top is end else self.looped_over(loop.iter)
            top, item = self.start_loop(loop.iter, items, top)
            self.assign(loop.target, item)
            for condition in loop.ifs:
                self.emit(JUMP_UNLESS, condition, self.value(condition), target=top)
        body()
        self.emit(JUMP, node, target=top)
        self.place(end)
        scope.names = {name: at for name, at in scope.names.items() if name not in own} | hidden
        scope.meanings |= meanings

    def comprehension(self, node: Comprehension) -> Expression:
        if isinstance(node, ast.DictComp):
            kind, add, parts = dict, dict.__setitem__, [node.key, node.value]
        else:
            kind, parts = set if isinstance(node, ast.SetComp) else list, [node.elt]  # type: ignore[assignment]
            add = self.library.functions[".add" if kind is set else ".append"]
        made = self.result(SET, node, applied(node, kind))

        def body() -> None:
            values = self.in_order(node, map(self.value, parts))
            self.emit(SET, node, applied(node, add, made, *values))

        self.for_each(node, body)
        return applied(node, iter, made) if isinstance(node, ast.GeneratorExp) else made
