"""Calls. Built-ins that call functions are written out as loops, in which a run can pause."""

import ast
import operator
from typing import Any

from mollifier.forth._python.interpreter.code import (
    CALL,
    JUMP,
    JUMP_UNLESS,
    LABEL,
    SET,
    Expression,
    Instruction,
    applied,
    fixed,
    temporary,
)
from mollifier.forth._python.interpreter.expressions import Expressions
from mollifier.forth._python.interpreter.library import METHODS, is_ordering, ordered, to_order


class Calls(Expressions):
    def call(self, node: ast.Call) -> Expression:
        name = self.resolved(node.func)
        match name, node.args, node.keywords:
            case "sum", [ast.GeneratorExp() | ast.ListComp() as items], []:
                return self.total(items, counts=False)
            case "len", [ast.ListComp() as items], []:
                return self.total(items, counts=True)
            case "any" | "all", [ast.GeneratorExp() as items], []:
                return self.quantified(items, name == "any")
            case "next", [ast.GeneratorExp() as items, *default], [] if len(default) < 2:
                return self.first(node, items, default)
            case "map" | "filter", [_, _, *_], []:
                return self.map_or_filter(node, name)
        has_key = any(keyword.arg == "key" for keyword in node.keywords)
        is_method = isinstance(node.func, ast.Attribute) and not isinstance(name, str)
        if not node.keywords and not any(isinstance(each, ast.Starred) for each in node.args):
            # The usual case, which needs no value for the function or its arguments.
            if isinstance(node.func, ast.Attribute) and is_method and node.func.attr in METHODS:
                return self.direct(node, f".{node.func.attr}", [node.func.value, *node.args])
            if isinstance(name, str) and name in self.library.functions:
                self.value(node.func)
                return self.direct(node, name, node.args)
        keys = [keyword.arg and ast.Constant(keyword.arg) for keyword in node.keywords]
        named = ast.copy_location(ast.Dict(keys, [each.value for each in node.keywords]), node)  # type: ignore[arg-type]
        makers = (
            lambda: self.value(node.func),
            lambda: self.listed(node, node.args),
            lambda: self.value(named),
        )
        parts = self.in_order(node, (make() for make in makers))
        return self.with_key(node, parts) if has_key else self.invoke(node, *parts)

    def direct(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> Expression:
        function, checked = self.library.functions[name], self.library.checked
        return self.of(node, lambda *values: checked(function(*values)), *arguments)

    def invoke(
        self, node: ast.AST, function: Expression, arguments: Expression, named: Any = None
    ) -> Expression:
        parts = applied(node, lambda *all: all, function, arguments, named or fixed({}))
        return self.result(CALL, node, parts)

    def mapped(self, node: ast.AST, function: Expression, rows: Expression) -> Expression:
        """A list with the function's result for each row of arguments."""
        results, end = self.result(SET, node, applied(node, list)), Instruction(LABEL)
        top, row = self.start_loop(node, rows, end)
        self.emit(SET, node, applied(node, list.append, results, self.invoke(node, function, row)))
        self.emit(JUMP, node, target=top)
        self.place(end)
        return results

    def with_key(self, node: ast.Call, parts: list[Expression]) -> Expression:
        function, arguments, named = (self.kept(node, part) for part in parts)

        def by_keys() -> Expression:
            items = self.kept(node, applied(node, to_order, function, arguments))
            key = self.kept(node, applied(node, dict.pop, named, fixed("key")))
            keys = self.mapped(node, key, applied(node, zip, items))
            return applied(node, ordered, function, items, keys, named)

        def orders(function: Any, named: dict[str, Any]) -> bool:
            return is_ordering(function) and named["key"] is not None

        test = applied(node, orders, function, named)
        return self.either(
            node, test, by_keys, lambda: self.invoke(node, function, arguments, named)
        )

    def map_or_filter(self, node: ast.Call, name: str) -> Expression:
        function = self.kept(node, self.value(node.args[0]))
        lists = self.listed(node, node.args[1:])
        rows = self.kept(node, applied(node, lambda lists: list(zip(*lists, strict=False)), lists))
        if name == "map":
            return applied(node, iter, self.mapped(node, function, rows))
        if self.literal(node.args[0]) is None:
            function = self.from_library(node, "bool")

        def passing(rows: list[Any], flags: list[Any]) -> Any:
            return iter([item for (item,), flag in zip(rows, flags, strict=True) if flag])

        return applied(node, passing, rows, self.mapped(node, function, rows))

    def total(self, node: ast.GeneratorExp | ast.ListComp, *, counts: bool) -> Expression:
        """A running sum. Unlike a list of its terms, it is often the same after other choices."""
        total = temporary(into := self.scope.variable())
        self.emit(SET, node, fixed(0), into)

        def body() -> None:
            term = self.of(node, lambda _: 1, node.elt) if counts else self.value(node.elt)
            self.emit(SET, node, applied(node, operator.add, total, term), into)

        self.for_each(node, body)
        return total

    def quantified(self, node: ast.GeneratorExp, is_any: bool) -> Expression:
        into, end = self.scope.variable(), Instruction(LABEL)

        def body() -> None:
            goes_on = self.of(node, operator.not_ if is_any else bool, node.elt)
            self.emit(JUMP_UNLESS, node, goes_on, target=end)

        self.emit(SET, node, fixed(is_any), into)
        self.for_each(node, body)
        self.emit(SET, node, fixed(not is_any), into)
        self.place(end)
        return temporary(into)

    def first(self, node: ast.Call, items: ast.GeneratorExp, default: list[ast.expr]) -> Expression:
        into, end = self.scope.variable(), Instruction(LABEL)
        otherwise = [self.kept(node, self.value(each)) for each in default]

        def body() -> None:
            self.emit(SET, node, self.value(items.elt), into)
            self.emit(JUMP, node, target=end)

        self.for_each(items, body)
        self.emit(SET, node, applied(node, next, fixed(iter(())), *otherwise), into)
        self.place(end)
        return temporary(into)
