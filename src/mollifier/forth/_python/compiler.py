"""A whole sketch: take the arguments off the stack, call the function, and leave its result."""

import ast
import re
from typing import NamedTuple

from mollifier.errors import MollifierError
from mollifier.forth._language.instructions import Call, Definition, Tree
from mollifier.forth._language.limits import Limits
from mollifier.forth._python.holes import Holes
from mollifier.forth._python.library import NEW
from mollifier.forth._python.scopes import Code, Function, Hole, Scope, Value, flattened, located
from mollifier.forth._python.source import Module
from mollifier.forth._python.types import SEQUENCES, Signature, Type


class Translation(NamedTuple):
    """The compiled sketch, with the statements that it uses and the holes in those."""

    tree: Tree
    signature: Signature
    statements: list[ast.stmt]
    holes: dict[ast.AST, Hole]


def translate(text: str, name: str, limits: Limits) -> Translation:
    try:
        return _Compiler(Module(text, name), limits).sketch()
    except RecursionError:
        raise MollifierError(f"{name} is nested too deeply. Split it into functions.") from None


class _Compiler(Holes):
    def sketch(self) -> Translation:
        node = self.module.entry
        self.scope = Scope(Function(node, None), Definition(self.module.span(node), ""), Type())
        function = self.function(located(ast.Name(node.name, ast.Load()), node))
        assert function is not None
        names, defaults = self.parameters(function)
        scope = self.compile(function, [Type() for _ in names])
        if not scope.returns_value:
            raise self.refusal(
                node, "a sketch must return a value", "Examples are compared with it."
            )
        setup: Code = []
        taken = [
            self.kept(node, Value(self.take(node, kind), kind), setup).code
            for kind in reversed(scope.parameters.values())
        ]
        call = Call(self.span(node), scope.definition)
        self.tree.main = flattened(
            [setup, taken[::-1], call, self.spill(node, scope.result, counted=False)]
        )
        for each in self.scopes:
            if _is_recursive(each):
                each.saving += self.forth(
                    each.function.node, " ".join(f"{cell} @ >R" for cell in each.cells)
                )
                each.restoring += self.forth(
                    each.function.node, " ".join(f"R> {cell} !" for cell in reversed(each.cells))
                )
            each.definition.body = flattened(each.code)
            self.tree.definitions.append(each.definition)
        for slot in self.tree.slots:
            slot.options = tuple(map(flattened, slot.options))
        self.tree.heap[0], self.tree.heap_grows = len(self.tree.heap), True
        loose = frozenset(
            each.arg
            for each in node.args.posonlyargs + node.args.args
            if not each.annotation
            or not re.search("int|bool|Vector|Tensor", ast.unparse(each.annotation))
        )
        signature = Signature(
            node.name,
            scope.parameters,
            tuple(reversed(defaults.values())),
            scope.result,
            loose,
            self.may_end,
        )
        return Translation(self.tree, signature, list(self.used.values()), self.holes)

    def take(self, node: ast.AST, kind: Type) -> Code:
        """`( cells -- value )`, for the cells that `Type.cells` gives."""
        if kind.kind not in SEQUENCES:
            return []
        whole, last = self.cell(), self.cell()
        if kind.kind == "record":
            parts = reversed(list(enumerate(kind.parts, 3)))
            items = [
                [self.take(node, part), self.forth(node, f"{whole} @ {n} + !")] for n, part in parts
            ]
            return [
                self.forth(node, f"{len(kind.parts)} {NEW} {whole} !"),
                items,
                self.forth(node, f"{whole} @"),
            ]
        item = [self.take(node, kind.parts[0]), self.forth(node, f"{last} @ I - !")]
        start = self.forth(node, f"{NEW} DUP {whole} ! DUP @ TUCK + 2 + {last} !")
        return [start, self.counted(node, item), self.forth(node, f"{whole} @")]

    def spill(self, node: ast.AST, kind: Type, *, counted: bool = True) -> Code:
        """The reverse of `take`."""
        if kind.kind == "function":
            raise self.refusal(node, "a sketch cannot return a function", "Call it.")
        if kind.kind not in SEQUENCES:
            return []
        whole, items = self.cell(), self.cell()
        start = self.forth(node, f"DUP {whole} ! 1+ @ {items} !")
        if kind.kind == "record":
            return [
                start,
                [
                    [self.forth(node, f"{items} @ {n} + @"), self.spill(node, part)]
                    for n, part in enumerate(kind.parts)
                ],
            ]
        item, length = (
            [self.forth(node, f"{items} @ I + @"), self.spill(node, kind.parts[0])],
            self.forth(node, f"{whole} @ @"),
        )
        return [start, length, self.counted(node, item), length * counted]


def _is_recursive(scope: Scope) -> bool:
    reached = list(scope.callees)
    for callee in reached:
        reached += callee.callees.difference(reached)
    return scope in reached
