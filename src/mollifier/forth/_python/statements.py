"""Statements: assignment, branches and loops."""

import ast
from typing import Any, NamedTuple

from mollifier.forth._language.instructions import Abort, Begin, Do, Leave, Return
from mollifier.forth._python.expressions import Expressions, literal
from mollifier.forth._python.scopes import (
    Code,
    Compiled,
    Function,
    Value,
    Variable,
    located,
    own_nodes,
)
from mollifier.forth._python.types import Type, annotated

_LEAVING = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class _Cursor(NamedTuple):
    """A place in an iteration: whether there is an item, and that item, or a tuple of several."""

    more: Code
    item: ast.expr


class Statements(Expressions):
    def fused(self, node: ast.If) -> Code | None:
        raise NotImplementedError

    def block(self, body: list[ast.stmt]) -> Code:
        return [self.statement(node) for node in body]

    def statement(self, node: ast.stmt) -> Code:
        match node:
            case (
                ast.Pass()
                | ast.Nonlocal()
                | ast.Expr(value=ast.Constant())
                | ast.AnnAssign(value=None)
            ):
                return []
            case ast.Expr():
                return [self.value(node.value).code, self.forth(node, "DROP")]
            case ast.FunctionDef():
                return self.define(node, node.name, node)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                return self.define(node, name, as_definition(function))
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node.value:
                if isinstance(node, ast.AnnAssign) and isinstance(target, ast.Name):
                    self.expect(node, self.annotation(node.annotation), self.variable(target).type)
                return self.assign(target, node.value)
            case ast.Assign():
                value = self.kept(node, self.value(node.value), setup := list[Any]())
                return [
                    setup,
                    [[value.code, self.store(each, value.type)] for each in node.targets],
                ]
            case ast.AugAssign():
                return self.update(node)
            case ast.If():
                return self.fused(node) or [
                    self.test(node.test),
                    self.branch(node.test, *self.sides(node)),
                ]
            case ast.While():
                return self.loop(node, self.test(node.test), None)
            case ast.For():
                return self.for_loop(node)
            case ast.Break() | ast.Continue():
                breaks = isinstance(node, ast.Break)
                return [
                    self.scope.on_break * breaks,
                    self.forth(node, f"{breaks:d} PIN"),
                    Leave(self.span(node)),
                ]
            case ast.Return():
                value = self.value(node.value or located(ast.Constant(None), node))
                self.expect(node, value.type, self.scope.result)
                self.scope.returns_value |= value.type.kind != "none"
                return [value.code, self.leave(node)]
            case ast.Assert():
                problem = literal(node.msg) if node.msg else None
                return [
                    self.test(node.test),
                    self.forth(node, "0="),
                    self.abort_if(node, str(problem or "this assertion failed")),
                ]
            case ast.Raise(exc=ast.expr() as error):
                return [Abort(self.span(node), f"the sketch raised {ast.unparse(error)}")]
        raise self.refusal(node, "a sketch cannot use this statement")

    def annotation(self, node: ast.expr | None) -> Type:
        if (found := annotated(node)) is None:
            assert node is not None
            hint = "Use int, bool, list[…], tuple[…], or forth.Vector for features."
            raise self.refusal(node, "a sketch has no such type", hint)
        return found

    def leave(self, node: ast.AST) -> Code:
        unloops = self.forth(node, "UNLOOP " * self.scope.open_loops)
        return [unloops, self.scope.restoring, Return(self.span(node))]

    def define(self, node: ast.stmt, name: str, function: ast.FunctionDef) -> Code:
        if name in self.scope.assigned or node not in self.scope.function.node.body:
            raise self.refusal(node, "define a function once, outside any if, for or while", "")
        self.scope.assigned.add(name)
        self.scope.names[name] = self.closure(function)
        return []

    def closure(self, node: ast.FunctionDef) -> Function:
        outer = self.scope.function
        return Function(node, self.scope, outer.site, frozenset(self.scope.assigned))

    def variable(self, target: ast.Name) -> Variable:
        found = self.lookup(target.id)[0]
        if not isinstance(found, Variable):
            raise self.refusal(target, f"{target.id} cannot be assigned here", "Use another name.")
        return found

    def assign(self, target: ast.expr, source: ast.expr) -> Code:
        """`a, b = b, a` makes no tuple."""
        several = isinstance(target, ast.Tuple | ast.List) and isinstance(source, ast.Tuple)
        targets, sources = (getattr(each, "elts", []) for each in (target, source))
        if not several or len(targets) != len(sources):
            value = self.value(source)
            return [value.code, self.store(target, value.type)]
        values, setup = [*map(self.value, sources)], list[Any]()
        if len(values) == 2:
            stores = [self.store(each, v.type) for each, v in zip(targets, values, strict=True)]
            return [values[0].code, values[1].code, self.forth(target, "SWAP"), stores]
        values = [self.kept(source, value, setup) for value in values]
        return [
            setup,
            [[v.code, self.store(each, v.type)] for each, v in zip(targets, values, strict=True)],
        ]

    def store(self, target: ast.expr, kind: Type) -> Code:
        """`( value -- )`"""
        match target:
            case ast.Name():
                self.expect(target, kind, (variable := self.variable(target)).type)
                self.scope.assigned.add(target.id)
                return self.forth(target, f"{variable.address} !")
            case ast.Subscript() if not isinstance(target.slice, ast.Slice):
                sequence = self.value(target.value)
                self.expect(target, sequence.type, Type("list", [Type()]))
                address, item = self.item_address(target, sequence, target.slice)
                self.expect(target, kind, item)
                return [address, self.forth(target, "!")]
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                if kind.kind == "unknown":
                    kind.unify(Type("record", [Type() for _ in targets]))
                whole, setup = self.kept(target, Value([], kind), start := list[Any]()), list[Any]()
                problem = f"there are not exactly {len(targets)} items to unpack"
                setup += [
                    start,
                    whole.code,
                    self.forth(target, f"@ {len(targets)} <>"),
                    self.abort_if(target, problem),
                ]
                items: list[ast.expr] = [
                    ast.Subscript(Compiled(whole), ast.Constant(n)) for n in range(len(targets))
                ]
                return [setup, self.assign(target, located(ast.Tuple(items), target))]
        raise self.refusal(target, "a sketch can assign to a name or an item, or unpack into those")

    def update(self, node: ast.AugAssign) -> Code:
        target: ast.expr = node.target
        setup: Code = []
        if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
            parts = [
                Compiled(self.kept(node, self.value(part), setup))
                for part in (target.value, target.slice)
            ]
            target = located(ast.Subscript(parts[0], parts[1]), target)
        old = self.value(target)
        if old.type.kind == "list":
            if not isinstance(node.op, ast.Add):
                raise self.refusal(node, "a list can be changed only with +=", "Assign a new one.")
            extended = self.library(node, "method_extend", old, self.iterable(node.value))
            return [setup, extended.code, self.forth(node, "DROP")]
        new = self.binary(node, node.op, old, self.value(node.value))
        return [setup, new.code, self.store(target, new.type)]

    def sides(self, node: ast.If) -> list[Code]:
        before, codes, after = self.scope.assigned, [], []
        for body in (node.body, node.orelse):
            self.scope.assigned = set(before)
            codes.append(self.block(body))
            after += [self.scope.assigned] * (not body or not isinstance(body[-1], _LEAVING))
        self.scope.assigned = set.intersection(*after or [before])
        return codes

    def for_loop(self, node: ast.For) -> Code:
        setup: Code = []
        call = self.iterator(node.iter)
        if call and ast.unparse(call.func) == "range":
            count, item = self.range(call, Value(self.forth(call, "I"), Type("int")), setup)
            return [setup, self.loop(node, count, item, is_counted=True)]
        turn = self.kept(node.iter, Value(self.forth(node.iter, "1 NEGATE"), Type("int")), setup)
        more, item = self.cursor(node.iter, turn, setup)
        return [
            setup,
            self.loop(node, [self.forth(node.iter, f"1 {turn.code[0].value} +!"), more], item),
        ]

    def range(self, node: ast.Call, turn: Value, setup: Code) -> tuple[Code, ast.expr]:
        """How many numbers there are, and the one at `turn`."""
        if not 1 <= len(node.args) <= 3:
            raise self.refusal(node, "range() takes one to three numbers", "")
        if len(node.args) == 1:
            return [self.number(node.args[0]), self.forth(node, "0 MAX")], located(
                Compiled(turn), node
            )
        start, stop, step = (
            self.kept(node, Value(self.number(each), Type("int")), setup)
            for each in [*node.args, located(ast.Constant(1), node)][:3]
        )
        if (unit := literal(node.args[2]) if node.args[2:] else 1) in (1, -1):
            ends = [stop.code, start.code][::unit]
            count = [ends, self.forth(node, "- 0 MAX")]
            item = [start.code, turn.code, self.forth(node, "+" if unit == 1 else "-")]
        else:
            count = self.library(node, "_count", start, stop, step).code
            item = [start.code, turn.code, step.code, self.forth(node, "* +")]
        return count, located(Compiled(Value(item, Type("int"))), node)

    def cursor(self, node: ast.expr, turn: Value, setup: Code) -> _Cursor:
        """As in Python, a list's length is read at each turn, so the loop may change it."""
        call = self.iterator(node)
        match call and (ast.unparse(call.func), call.args):
            case ("range", _) if call:
                count, item = self.range(call, turn, setup)
                limit = self.kept(node, Value(count, Type("int")), setup)
                return _Cursor([turn.code, limit.code, self.forth(node, "<")], item)
            case ("enumerate", [inner, *start]) if len(start) < 2:
                more, item = self.cursor(inner, turn, setup)
                first = [
                    self.kept(node, Value(self.number(each), Type("int")), setup).code
                    + self.forth(node, "+")
                    for each in start
                ]
                index = Compiled(Value([turn.code, first], Type("int")))
                return _Cursor(more, located(ast.Tuple([index, item]), node))
            case ("zip", [_, *_] as inners):
                mores, items = zip(
                    *[self.cursor(inner, turn, setup) for inner in inners], strict=True
                )
                more = [list(mores), self.forth(node, "AND " * (len(mores) - 1))]
                return _Cursor(more, located(ast.Tuple(list(items)), node))
            case ("reversed", [inner]):
                sequence = self.kept(node, self.iterable(inner), setup)
                last = self.kept(
                    node, Value([sequence.code, self.forth(node, "@ 1-")], Type("int")), setup
                )
                turn = Value([last.code, turn.code, self.forth(node, "-")], Type("int"))
                more = [turn.code, sequence.code, self.forth(node, "@ OVER > SWAP 0 >= AND")]
            case None:
                sequence = self.kept(node, self.value(node), setup)
                more = [turn.code, sequence.code, self.forth(node, "@ <")]
            case _:
                raise self.refusal(node, "these are the wrong arguments", "")
        fetch = [sequence.code, self.forth(node, "1+ @"), turn.code, self.forth(node, "+ @")]
        return _Cursor(
            more, located(Compiled(Value(fetch, self.item_type(node, sequence.type))), node)
        )

    def loop(
        self,
        node: ast.For | ast.While,
        head: Code,
        item: ast.expr | None,
        *,
        is_counted: bool = False,
    ) -> Code:
        """`head` gives the count of turns, or else says before each turn whether to take it.

        A body with `break` or `continue` is a loop of one turn, which leaves a flag: true to stop.
        """
        scope, at = self.scope, node.iter if isinstance(node, ast.For) else node.test
        span, before, outer_break = self.span(at), set(scope.assigned), scope.on_break
        inner = [
            each
            for n in own_nodes(node.body, ast.For, ast.While)
            for each in [n, *own_nodes(n.orelse if isinstance(n, ast.For | ast.While) else [])]
        ]
        exits = any(isinstance(each, ast.Break | ast.Continue) for each in inner)
        finished = self.cell() if node.orelse else 0
        scope.on_break = self.forth(at, f"0 PIN {finished} !" * bool(finished))
        scope.open_loops += is_counted + exits
        start = self.assign(node.target, item) if item and isinstance(node, ast.For) else []
        body = self.block(node.body)
        scope.open_loops -= is_counted + exits
        scope.assigned, scope.on_break = set(before), outer_break
        if exits:
            body = [self.forth(at, "1 0"), Do(span, False, body + self.forth(at, "0 PIN"), span)]
        code: Code
        if is_counted:
            code = [head, self.counted(at, [start, body, self.branch(at, [Leave(span)]) * exits])]
        elif exits:
            turn = self.branch(at, [start, body], self.forth(at, "1 PIN"))
            code = [Begin(span, "UNTIL", head + turn, [], span, span)]
        else:
            code = [Begin(span, "WHILE", head, start + body, span, span)]
        if finished:
            rest = self.branch(at, self.block(node.orelse))
            code = [
                self.forth(at, f"1 PIN {finished} !"),
                code,
                self.forth(at, f"{finished} @"),
                rest,
            ]
        scope.assigned = before
        return code


def as_definition(node: ast.Lambda) -> ast.FunctionDef:
    body = located(ast.Return(node.body), node.body)
    function: ast.FunctionDef = located(
        ast.FunctionDef("lambda", node.args, [body], [], None), node
    )
    return function
