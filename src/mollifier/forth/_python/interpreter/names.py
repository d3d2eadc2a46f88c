"""What a name stands for: a variable, something outside the sketch, or part of the library."""

import ast
from collections import Counter
from typing import Any

from mollifier.forth._language.limits import Limits
from mollifier.forth._python.interpreter.code import (
    OUTER,
    SET,
    UNBOUND,
    Expression,
    Raised,
    Scope,
    Variables,
    Writer,
    applied,
    fixed,
)
from mollifier.forth._python.interpreter.library import CLASSES, METHODS, MODULES, VALUES, BuiltIn
from mollifier.forth._python.source import Module

_MOST_ALIASES = 20  # Such as `f = g`. More than this must be a circle.
_SCOPES = (ast.FunctionDef, ast.Lambda)


class Names(Writer):
    def __init__(self, module: Module, limits: Limits) -> None:
        super().__init__(module, limits)
        self.outside: dict[str, ast.stmt] = {}  # The top-level statement that binds each name.
        self.used: dict[
            str, ast.stmt
        ] = {}  # Those that the sketch needs, each after its own needs.
        for statement in module.body:
            for name, meaning in _bindings(statement):
                self.outside[name], self.top.meanings[name] = statement, meaning

    def statement(self, node: ast.stmt) -> None:
        raise NotImplementedError

    def declare(self, body: list[ast.stmt]) -> None:
        """Give the current function a variable for each name that it binds."""
        scope = self.scope
        scope.syntax = syntax = _own_syntax(body)
        shared = {name for node in syntax if isinstance(node, ast.Nonlocal) for name in node.names}
        loops = [node.target for node in syntax if isinstance(node, ast.comprehension)]
        private = {node for target in loops for node in ast.walk(target)}
        counts = Counter(scope.parameters)
        for node in syntax:
            match node:
                case ast.Name(ctx=ast.Store() | ast.Del()) if node not in private:
                    counts[node.id] += 1
                case ast.FunctionDef(name=name) | ast.ExceptHandler(name=str(name)):
                    counts[name] += 1
                case ast.Import() | ast.ImportFrom():
                    counts.update(name for name, _ in _bindings(node))
        scope.names = {name: scope.variable() for name in counts if name not in shared}
        rebound = {
            name
            for statement in body
            for node in ast.walk(statement)
            if isinstance(node, ast.Nonlocal)
            for name in node.names
        }
        for name, meaning in (pair for node in syntax for pair in _bindings(node)):
            if counts[name] == 1 and name not in rebound:
                scope.meanings[name] = meaning

    def home(self, name: str) -> tuple[Scope, int]:
        """The scope that has this name, or else the top level, and how many steps out it is."""
        scope, depth = self.scope, 0
        while scope.outer and name not in scope.names:
            scope, depth = scope.outer, depth + 1
        return scope, depth

    def resolved(self, node: Any) -> Any:
        """The `def` or expression that a name is bound to, or a full name such as `math.pi`."""
        for _ in range(_MOST_ALIASES):
            if isinstance(node, ast.Attribute) and isinstance(
                base := self.resolved(node.value), str
            ):
                return f"{base}.{node.attr}"
            if not isinstance(node, ast.Name):
                break
            scope = self.home(node.id)[0]
            if node.id not in scope.meanings:
                return node if scope.outer else node.id
            node = scope.meanings[node.id]
        return node

    def literal(self, node: Any) -> Any:
        """The value of a literal, or of a name for one. Otherwise `UNBOUND`."""
        if isinstance(found := self.resolved(node), str):
            return VALUES.get(found, UNBOUND)
        try:
            return ast.literal_eval(found)
        except (ValueError, TypeError):
            return UNBOUND

    def built_in(self, name: str) -> BuiltIn | None:
        owner, _, method = name.rpartition(".")
        if owner in CLASSES and method in METHODS:
            return BuiltIn(f".{method}")
        return BuiltIn(name) if name in self.library.functions else None

    def library_name(self, node: ast.Name | ast.Attribute) -> str | None:
        """The name in the library, if `node` is one. An import that it rests on is noted."""
        if not isinstance(name := self.resolved(node), str):
            return None
        root: Any = node
        while isinstance(root, ast.Attribute | ast.Name):
            if isinstance(root, ast.Attribute):
                root = root.value
                continue
            scope = self.home(root.id)[0]
            if scope is self.top and root.id in self.outside:
                self.used[root.id] = self.outside[root.id]
            elif scope is self.top and root.id in MODULES:  # Source in a string may leave it out.
                self.used[root.id] = ast.Import([ast.alias(root.id)])
            root = scope.meanings.get(root.id)
        return name

    def from_library(self, node: ast.AST, name: str) -> Expression:
        if name in VALUES:
            return fixed(VALUES[name])
        if function := self.built_in(name):
            return fixed(function)
        raise self.refusal(node, f"a sketch cannot use {name}")

    def read(self, node: ast.Name) -> Expression:
        if name := self.library_name(node):
            return self.from_library(node, name)
        scope, depth = self.home(node.id)
        if scope is self.top and node.id not in scope.names:
            self.bring_in(node)
        variable = scope.names[node.id]
        scope.captured.update([variable] * bool(depth))

        def get(variables: Variables) -> Any:
            if (value := variables[variable]) is UNBOUND:
                raise Raised(node, NameError(f"{node.id} has no value yet"))
            return value

        if depth:
            return Expression(lambda variables: get(_outer(variables, depth)))
        return Expression(get, frozenset([variable]))

    def write(self, node: ast.AST, name: str, value: Expression) -> None:
        scope, depth = self.home(name)
        if name not in scope.names:
            raise self.refusal(node, f"{name} is not a variable of an enclosing function", "")
        variable = scope.names[name]
        if not depth:
            self.emit(SET, node, value, variable)
            return
        scope.captured.add(variable)
        home = Expression(lambda variables: _outer(variables, depth))
        self.emit(SET, node, applied(node, list.__setitem__, home, fixed(variable), value))

    def bring_in(self, node: ast.Name) -> None:
        """Have the top level define a name, which it does afresh for each run."""
        meaning = self.top.meanings[node.id]
        if isinstance(meaning, ast.Constant) and meaning.value is ...:
            hint = (
                "From outside, a sketch can use numbers, text, None, lists, tuples, sets and "
                "dictionaries, plain functions, and parts of the standard library."
            )
            raise self.refusal(node, f"a sketch cannot use {node.id}", hint)
        inner, self.scope = self.scope, self.top
        self.top.names[node.id] = self.top.variable()
        self.statement(self.outside[node.id])
        self.scope, self.used[node.id] = inner, self.outside[node.id]


def _outer(variables: Variables, depth: int) -> Variables:
    for _ in range(depth):
        variables = variables[OUTER]
    return variables


def _own_syntax(body: list[Any]) -> list[ast.AST]:
    """All the syntax in `body`, but for the insides of inner functions."""
    found = list(body)
    for node in found:
        found += [] if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)
    return found


def _bindings(node: ast.AST) -> list[tuple[str, Any]]:
    match node:
        case ast.FunctionDef():
            return [(node.name, node)]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [(name, node.value)] if node.value else []
        case ast.Import():
            return [(each.asname or each.name, each.name) for each in node.names]
        case ast.ImportFrom():
            return [(each.asname or each.name, f"{node.module}.{each.name}") for each in node.names]
    return []
