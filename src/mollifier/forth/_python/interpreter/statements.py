"""Statements and functions."""

import ast
import operator
from typing import Any

from mollifier.forth._python.interpreter.code import (
    JUMP,
    JUMP_UNLESS,
    LABEL,
    RETURN,
    SET,
    UNBOUND,
    Closure,
    Expression,
    Instruction,
    Scope,
    applied,
    fixed,
    temporary,
)
from mollifier.forth._python.interpreter.holes import Holes
from mollifier.forth._python.interpreter.library import ERRORS, MODULES


class Statements(Holes):
    def block(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Nonlocal() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr():
                self.emit(SET, node, self.value(node.value))
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node.value:
                self.assign(target, self.value(node.value))
            case ast.Assign():
                value = self.kept(node, self.value(node.value))
                for target in node.targets:
                    self.assign(target, value)
            case ast.AugAssign():
                self.update(node)
            case ast.Delete():
                self.delete(node.targets)
            case ast.If():
                sides = [lambda body=body: self.block(body) for body in (node.body, node.orelse)]
                self.either(node, self.value(node.test), *sides)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Break() | ast.Continue() if self.scope.loops:
                self.emit(JUMP, node, target=self.scope.loops[-1][isinstance(node, ast.Break)])
            case ast.Return():
                self.emit(RETURN, node, self.value(node.value or ast.Constant(None)))
            case ast.FunctionDef():
                self.write(node, node.name, self.function(node))
            case ast.Assert():
                message = node.msg or ast.Constant("this assertion failed")
                test, kind = self.value(node.test), AssertionError
                self.either(node, test, lambda: None, lambda: self.fail(node, kind, [message]))
            case ast.Raise(exc=ast.Call(func=name, args=arguments)):
                self.fail(node, self.error_class(name), arguments)
            case ast.Raise(exc=ast.Name() as name):
                self.fail(node, self.error_class(name), [])
            case ast.Try():
                self.attempt(node)
            case ast.Import() | ast.ImportFrom():
                for module in [getattr(node, "module", each.name) for each in node.names]:
                    if module not in MODULES:
                        raise self.refusal(node, f"a sketch cannot use the module {module}")
            case _:
                raise self.unsupported(node)

    def assign(self, target: ast.expr, value: Expression) -> None:
        match target:
            case ast.Name():
                self.write(target, target.id, value)
            case ast.Subscript():
                value, checked = self.kept(target, value), self.library.checked

                def store(items: Any, key: Any, item: Any) -> None:
                    items[key] = item
                    checked(items)

                place = self.in_order(target, map(self.value, (target.value, target.slice)))
                self.emit(SET, target, applied(target, store, *place, value))
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                stars = [n for n, each in enumerate(targets) if isinstance(each, ast.Starred)]
                parts = value, fixed(len(targets)), fixed(stars[0] if stars else None)
                items = self.kept(target, applied(target, _unpacked, *parts))
                for n, each in enumerate(targets):
                    item = applied(each, operator.getitem, items, fixed(n))
                    self.assign(each.value if isinstance(each, ast.Starred) else each, item)
            case _:
                raise self.refusal(target, "a sketch can assign only to names and items")

    def update(self, node: ast.AugAssign) -> None:
        function, target = self.operator(node, node.op, in_place=True), node.target
        if not isinstance(target, ast.Subscript):
            self.assign(target, self.of(node, function, target, node.value))
            return
        place = [self.kept(node, self.value(each)) for each in (target.value, target.slice)]
        old = self.kept(node, applied(target, operator.getitem, *place))
        new = applied(node, function, old, self.value(node.value))
        self.emit(SET, node, applied(target, operator.setitem, *place, new))

    def delete(self, targets: list[ast.expr]) -> None:
        for target in targets:
            match target:
                case ast.Name():
                    self.emit(SET, target, self.read(target))
                    self.write(target, target.id, fixed(UNBOUND))
                case ast.Subscript():
                    self.emit(
                        SET, target, self.of(target, operator.delitem, target.value, target.slice)
                    )
                case ast.Tuple() | ast.List():
                    self.delete(target.elts)
                case _:
                    raise self.refusal(target, "a sketch can delete only names and items")

    def loop(self, node: ast.For | ast.While) -> None:
        finished, end = Instruction(LABEL), Instruction(LABEL)
        if isinstance(node, ast.For):
            top, item = self.start_loop(node.iter, self.looped_over(node.iter), finished)
            self.assign(node.target, item)
        else:
            top = self.place()
            self.emit(JUMP_UNLESS, node.test, self.value(node.test), target=finished)
        self.scope.loops.append((top, end))
        self.block(node.body)
        self.scope.loops.pop()
        self.emit(JUMP, node, target=top)
        self.place(finished)
        self.block(node.orelse)
        self.place(end)

    def error_class(self, node: ast.expr) -> type[Exception]:
        if (name := self.resolved(node)) not in ERRORS:
            hint = "A sketch can raise and catch Python's common exceptions, such as ValueError."
            raise self.refusal(node, f"a sketch cannot use {ast.unparse(node):.60} here", hint)
        return ERRORS[name]

    def fail(self, node: ast.AST, kind: type[Exception], arguments: list[ast.expr]) -> None:
        self.emit(SET, node, self.of(node, lambda *values: _throw(kind(*values)), *arguments))

    def attempt(self, node: ast.Try) -> None:
        if node.finalbody:
            raise self.refusal(node.finalbody[0], "a sketch cannot use finally")
        scope, end = self.scope, Instruction(LABEL)
        handler, outer = Instruction(LABEL, into=scope.variable()), scope.handler
        scope.handler = handler
        self.block(node.body)
        scope.handler = outer
        self.block(node.orelse)
        self.emit(JUMP, node, target=end)
        error = temporary(self.place(handler).into)
        for clause in node.handlers:
            written = getattr(clause.type, "elts", [clause.type] if clause.type else [])
            kinds, other = tuple(map(self.error_class, written)) or Exception, Instruction(LABEL)
            self.emit(
                JUMP_UNLESS, clause, applied(clause, isinstance, error, fixed(kinds)), target=other
            )
            if clause.name:
                self.write(clause, clause.name, error)
            self.block(clause.body)
            self.emit(JUMP, clause, target=end)
            self.place(other)
        self.emit(SET, node, applied(node, _throw, error))
        self.place(end)

    def function(self, node: ast.FunctionDef | ast.Lambda) -> Expression:
        """Write the function's code, and give the value that a `def` or `lambda` makes."""
        written, outer = node.args, self.scope
        if (
            odd := written.vararg
            or written.kwarg
            or next(iter(getattr(node, "decorator_list", [])), None)
        ):
            raise self.refusal(odd, "a function in a sketch has plain parameters, and no decorator")
        names = [each.arg for each in written.posonlyargs + written.args]
        keywords = [each.arg for each in written.kwonlyargs]
        pairs = [
            *zip(names[len(names) - len(written.defaults) :], written.defaults, strict=True),
            *zip(keywords, written.kw_defaults, strict=True),
        ]
        defaults = {name: default for name, default in pairs if default}
        values = (
            self.kept(node, self.listed(node, list(defaults.values()))) if defaults else fixed(())
        )
        number = len(self.scopes)
        self.scope = Scope(getattr(node, "name", "lambda"), outer, names + keywords, len(names))
        self.scopes.append(self.scope)
        body = node.body
        if isinstance(body, ast.expr):
            body = [ast.copy_location(ast.Return(body), body)]
        self.declare(body)
        self.block(body)
        self.emit(RETURN, node)
        self.scope = outer

        def close(variables: list[Any]) -> Closure:
            return Closure(
                number, variables, dict(zip(defaults, values.get(variables), strict=True))
            )

        return Expression(close, values.reads)


def _throw(error: Exception) -> None:
    raise error


def _unpacked(iterable: Any, count: int, star: int | None) -> list[Any]:
    items = list(iterable)
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - 1 - star)
        return [*items[:star], items[star:end], *items[end:]]
    if len(items) != count:
        raise ValueError(f"there are {len(items)} items to unpack, for {count} names")
    return items
