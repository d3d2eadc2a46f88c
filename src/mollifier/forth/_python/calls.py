"""Functions and calls: the user's own, comprehensions, built-ins, and names outside the sketch."""

import ast
from typing import Any

from mollifier.forth._language.instructions import Abort, Call, Definition
from mollifier.forth._language.limits import Limits
from mollifier.forth._python.expressions import literal
from mollifier.forth._python.library import FUNCTIONS, PRIMITIVES
from mollifier.forth._python.scopes import (
    UNBOUND,
    Code,
    Function,
    Scope,
    Value,
    Variable,
    located,
    own_nodes,
)
from mollifier.forth._python.source import OPERATORS, Module
from mollifier.forth._python.statements import Statements, as_definition
from mollifier.forth._python.types import NO_RETURN, NUMBERS, Type

_ITERATORS = ("range", "enumerate", "zip", "reversed")
_TUPLE_METHODS = ("index", "count")
_MOST_ALIASES = 20  # Such as `f = g`. More than this must be a circle.


class Calls(Statements):
    def __init__(self, module: Module, limits: Limits) -> None:
        super().__init__(module, limits)
        self.scopes: list[Scope] = []
        self.may_end = False
        self.used: dict[str, ast.stmt] = {}  # The top-level statements that the sketch needs.
        self._functions: dict[ast.AST, Function] = {}
        self._constants: dict[str, Variable] = {}
        self._globals: dict[str, ast.FunctionDef | ast.Assign | ast.AnnAssign] = {}
        self._imported = {
            each.asname or each.name
            for node in module.body
            if isinstance(node, ast.ImportFrom) and "mollifier" not in str(node.module)
            for each in node.names
        }
        for node in module.body:
            match node:
                case (
                    ast.FunctionDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)])
                    | ast.AnnAssign(target=ast.Name(id=name))
                ):
                    self._globals[name] = node

    def resolved(self, node: ast.expr) -> Any:
        """What a name outside the sketch is bound to: a `def`, or an expression. Others stay."""
        for _ in range(_MOST_ALIASES):
            match node:
                case ast.Name(id=name) if (
                    self.is_global(name) and not self.scope.function.site and name in self._globals
                ):
                    statement = self.used[name] = self._globals[name]
                    if isinstance(statement, ast.FunctionDef) or statement.value is None:
                        return statement
                    node = statement.value
                case _:
                    break
        return node

    def is_global(self, name: str) -> bool:
        return self.lookup(name)[0] is None

    def built_in_name(self, node: ast.expr) -> str | None:
        found = self.resolved(node)
        if not isinstance(found, ast.Name) or not self.is_global(found.id):
            return None
        return found.id if self.scope.function.site or found.id not in self._imported else None

    def iterator(self, node: ast.expr) -> ast.Call | None:
        call = self.resolved(node)
        if not isinstance(call, ast.Call) or self.built_in_name(call.func) not in _ITERATORS:
            return None
        counts_from = ast.unparse(call.func) == "enumerate" and [k.arg for k in call.keywords] == [
            "start"
        ]
        if call.keywords and not counts_from:
            raise self.refusal(call.keywords[0], "a sketch cannot use this argument")
        found: ast.Call = located(
            ast.Call(call.func, [*call.args, *(k.value for k in call.keywords)], []), node
        )
        return found

    def constant(self, node: ast.Name) -> Value:
        """A name outside the sketch. A list lies in the initial heap, afresh for each run."""

        def place(value: Any) -> Variable:
            if isinstance(value, int):
                return Variable(int(value), self.integer(node, value).type)
            if not isinstance(value, list | tuple):
                hint = (
                    "From outside, a sketch can use whole numbers, lists and tuples of them, "
                    "and plain functions. Define them above it."
                )
                raise self.refusal(node, f"a sketch cannot use {node.id} here", hint)
            items, heap = [*map(place, value)], self.tree.heap
            kind = self.display(
                node, [Value([], item.type) for item in items], isinstance(value, list)
            ).type
            heap += [len(items), len(heap) + 3, len(items), *(item.address for item in items)]
            return Variable(len(heap) - len(items) - 3, kind)

        if node.id not in self._constants:
            self._constants[node.id] = place(literal(self.resolved(node)))
        cell, kind = self._constants[node.id]
        return (
            self.integer(node, bool(cell) if kind.kind == "bool" else cell)
            if kind.kind in NUMBERS
            else Value(self.forth(node, f"{cell}"), kind)
        )

    def function(self, node: ast.expr) -> Function | None:
        """The user's function that `node` names or is."""
        if isinstance(node, ast.Name) and isinstance(local := self.lookup(node.id)[0], Function):
            return local
        match found := self.resolved(node):
            case ast.Attribute(value=ast.Name(id="operator"), attr=name) if name in OPERATORS:
                lambda_: Any = ast.parse(OPERATORS[name], mode="eval").body
                return Function(as_definition(lambda_), None, self.span(node))
            case ast.Lambda() if found is node:
                return self._functions.setdefault(found, self.closure(as_definition(found)))
            case ast.Lambda():
                return self._functions.setdefault(found, Function(as_definition(found), None))
            case ast.FunctionDef():
                return self._functions.setdefault(found, Function(found, None))
        return None

    def call(self, node: ast.Call) -> Value:
        if function := self.function(node.func):
            return self.invoke(node, function, [*map(self.value, node.args)], node.keywords)
        if isinstance(node.func, ast.Attribute) and f"method_{node.func.attr}" in FUNCTIONS:
            owner, method = self.value(node.func.value), node.func.attr
            if method not in _TUPLE_METHODS:
                self.expect(node.func, owner.type, Type("list", [Type()]))
            arguments = [
                owner,
                *map(self.iterable if method == "extend" else self.value, node.args),
            ]
            return self.invoke(
                node, self.from_library(node, f"method_{method}"), arguments, node.keywords
            )
        if name := self.built_in_name(node.func):
            return self.built_in(node, name)
        raise self.refusal(node.func, f"a sketch cannot call {ast.unparse(node.func):.60}")

    def built_in(self, node: ast.Call, name: str) -> Value:
        match name, node.args, node.keywords:
            case "any" | "all", [ast.GeneratorExp() as generator], []:
                return self.comprehension(generator, name)
            case "len", [argument], []:
                value = self.iterable(argument)
                if value.type.kind != "record":
                    self.item_type(argument, value.type)
                return Value([value.code, self.forth(node, "@")], Type("int"))
            case "abs" | "int", [argument], []:
                return Value(
                    [self.number(argument), self.forth(node, "ABS" * (name == "abs"))], Type("int")
                )
            case "bool", [argument], []:
                return Value([self.test(argument), self.forth(node, "0<>")], Type("bool"))
            case "min" | "max", [_, _, *_], []:
                values = [*map(self.value, node.args)]
                if values[0].type.kind not in (*NUMBERS, "unknown"):
                    return self.library(node, name, self.display(node, values, True))
                words = self.forth(node, f"{name.upper()} " * (len(values) - 1))
                return Value(
                    [[self.as_number(node, value) for value in values], words], Type("int")
                )
            case "list" | "tuple", [], []:
                return self.display(node, [], name == "list")
            case "tuple", [argument], []:
                copy = self.library(node, "list", self.iterable(argument))
                return Value(copy.code, Type("tuple", copy.type.parts))
            case _ if name in PRIMITIVES and self.scope.function.site:
                kind = Type("list", [Type()]) if name == "_new" else Type("int")
                return Value(
                    [
                        [self.value(each).code for each in node.args],
                        self.forth(node, PRIMITIVES[name]),
                    ],
                    kind,
                )
            case _ if name in FUNCTIONS and (self.scope.function.site or "_" not in name):
                return self.invoke(
                    node,
                    self.from_library(node, name),
                    [*map(self.iterable, node.args)],
                    node.keywords,
                )
        if name in _ITERATORS:
            raise self.refusal(node, f"{name}() can only be looped over", "Put list() around it.")
        raise self.refusal(node, f"a sketch cannot call {name}() like this")

    def from_library(self, node: ast.AST, name: str) -> Function:
        return Function(FUNCTIONS[name], None, self.span(node))

    def library(self, node: ast.AST, name: str, *arguments: Value) -> Value:
        return self.invoke(node, self.from_library(node, name), list(arguments), [])

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, kind: str = "list") -> Value:
        """As in Python, it is a function of its own. With "any" or "all", it returns early."""
        result = ast.Name("<result>", ast.Load())
        if kind == "list":
            start: ast.stmt = ast.Assign([ast.Name("<result>", ast.Store())], ast.List([]))
            step: ast.stmt = ast.Expr(ast.Call(ast.Attribute(result, "append"), [node.elt], []))
            end = ast.Return(result)
        else:
            test = node.elt if kind == "any" else ast.UnaryOp(ast.Not(), node.elt)
            start, step = ast.Pass(), ast.If(test, [ast.Return(ast.Constant(kind == "any"))], [])
            end = ast.Return(ast.Constant(kind == "all"))
        first, arguments = node.generators[0].iter, []
        targets = {
            n.id for g in node.generators for n in ast.walk(g.target) if isinstance(n, ast.Name)
        }
        if any(
            isinstance(n, ast.Name) and n.id in targets for n in ast.walk(first)
        ):  # [x for x in x]
            first, arguments = ast.Name("<first>", ast.Load()), [self.iterable(first)]
        for generator in reversed(node.generators):
            for condition in reversed(generator.ifs):
                step = ast.If(condition, [step], [])
            step = ast.For(
                generator.target,
                first if generator is node.generators[0] else generator.iter,
                [step],
                [],
            )
        parameters = ast.arguments(
            [], [ast.arg("<first>")] * len(arguments), None, [], [], None, []
        )
        function = located(ast.FunctionDef("items", parameters, [start, step, end], [], None), node)
        return self.invoke(node, self.closure(function), arguments, [])

    def invoke(
        self, node: ast.AST, function: Function, arguments: list[Value], keywords: list[ast.keyword]
    ) -> Value:
        names, defaults = self.parameters(function)
        setup: Code = []
        if keywords:  # They are worked out in the order in which they are written.
            arguments = [self.kept(node, value, setup) for value in arguments]
        given = dict(zip(names, arguments, strict=False))
        for keyword in keywords:
            if keyword.arg is None or keyword.arg not in names or keyword.arg in given:
                raise self.refusal(keyword, "a sketch cannot use this argument here")
            given[keyword.arg] = self.kept(node, self.value(keyword.value), setup)
        given = {name: self.integer(node, value) for name, value in defaults.items()} | given
        if len(arguments) > len(names) or len(given) < len(names):
            raise self.refusal(node, f"this function takes {len(names)} arguments", "")
        scope = function.scope or self.compile(function, [given[name].type for name in names])
        for name in names:
            self.expect(node, given[name].type, scope.parameters[name])
        self.scope.callees.add(scope)
        return Value(
            [setup, [given[name].code for name in names], Call(self.span(node), scope.definition)],
            scope.result,
        )

    def parameters(self, function: Function) -> tuple[list[str], dict[str, int]]:
        node, written = function.node, function.node.args
        if (
            odd := written.vararg
            or written.kwarg
            or next(iter(written.kwonlyargs + node.decorator_list), None)
        ):
            raise self.refusal(
                odd, "a function in a sketch has plain parameters, and no decorator", ""
            )
        names = [each.arg for each in written.posonlyargs + written.args]
        for default in written.defaults:
            if not isinstance(literal(default), int):
                raise self.refusal(default, "a default must be a literal number or Boolean", "")
        return names, dict(zip(names[::-1], map(literal, written.defaults[::-1]), strict=False))

    def compile(self, function: Function, types: list[Type]) -> Scope:
        """Compile the function at its first call, whose arguments help to infer its types."""
        node, caller = function.node, self.scope
        self.scope = scope = function.scope = Scope(
            function,
            Definition(self.span(node) if function.site is None else function.site, node.name),
            Type(),
        )
        scope.result = self.annotation(node.returns)
        written = node.args.posonlyargs + node.args.args
        syntax = list(own_nodes(node.body))
        outer = {name for each in syntax if isinstance(each, ast.Nonlocal) for name in each.names}
        stored = [n.id for n in syntax if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        for name in dict.fromkeys([each.arg for each in written] + stored):
            if name not in outer:
                scope.names[name] = Variable(self.cell(), Type())
        taking: Code = []
        for each, kind in zip(written, types, strict=True):
            target = located(ast.Name(each.arg, ast.Store()), each)
            scope.parameters[each.arg] = self.variable(target).type
            self.store(target, self.annotation(each.annotation))
            taking.insert(0, self.store(target, kind))
        for name in _used_as_sequences(syntax) & scope.parameters.keys():
            if scope.parameters[name].kind == "unknown":
                scope.parameters[name].item()
        body = self.block(node.body)
        if isinstance(node.body[-1], ast.Return):
            body[-1] = body[-1][:-1]
        elif scope.returns_value:
            body.append(Abort(self.span(node.body[-1]), f"{node.name} {NO_RETURN}"))
            self.may_end = True
        else:
            self.expect(node, Type("none"), scope.result)
            body.append(self.forth(node.body[-1], "0"))
        unbinding = [self.forth(node, f"{UNBOUND} {cell} !") for cell in sorted(scope.doubtful)]
        scope.code = [scope.saving, taking, unbinding, body, self.leave(node.body[-1])]
        self.scopes.append(scope)
        self.scope = caller
        return scope


def _used_as_sequences(syntax: list[ast.AST]) -> set[str]:
    """The names that are indexed, looped over, measured or asked for a method."""
    names = set()
    for node in syntax:
        match node:
            case (
                ast.Subscript(value=ast.Name(id=name))
                | ast.Attribute(value=ast.Name(id=name))
                | ast.For(iter=ast.Name(id=name))
                | ast.comprehension(iter=ast.Name(id=name))
                | ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)])
            ):
                names.add(name)
    return names
