"""Expressions: names, operators, comparisons, and items of lists."""

import ast
from typing import Any

from mollifier.forth._python.library import ITEM_ADDRESS, NEW
from mollifier.forth._python.scopes import (
    UNBOUND,
    Base,
    Code,
    Compiled,
    Function,
    Scope,
    Value,
    Variable,
    located,
)
from mollifier.forth._python.types import SEQUENCES, Type

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "MOD"}
_BITWISE = {ast.BitAnd: "AND", ast.BitOr: "OR", ast.BitXor: "XOR"}
_SHIFTS = {ast.LShift: "*", ast.RShift: "/"}
_COMPARISONS = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_UNARY = {ast.USub: "NEGATE", ast.UAdd: "", ast.Invert: "NEGATE 1-"}


class Expressions(Base):
    """Calls are left to a subclass, as they lead back to statements."""

    def call(self, node: ast.Call) -> Value:
        raise NotImplementedError

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, kind: str = "list") -> Value:
        raise NotImplementedError

    def library(self, node: ast.AST, name: str, *arguments: Value) -> Value:
        raise NotImplementedError

    def constant(self, node: ast.Name) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr) -> Value:
        match node:
            case Compiled(value=Value() as value):
                return value
            case ast.Constant(value=int(number)):
                self.tree.literals.update([] if self.scope.function.site else [int(number)])
                return self.integer(node, number)
            case ast.Constant(value=None):
                return Value(self.forth(node, "0"), Type("none"))
            case ast.Name():
                return self.name(node)
            case ast.UnaryOp(op=ast.Not()):
                return Value([self.test(node.operand), self.forth(node, "0=")], Type("bool"))
            case ast.UnaryOp():
                return Value(
                    [self.number(node.operand), self.forth(node, _UNARY[type(node.op)])],
                    Type("int"),
                )
            case ast.BinOp():
                return self.binary(node, node.op, self.value(node.left), self.value(node.right))
            case ast.BoolOp():
                return self.short_circuit(node)
            case ast.Compare():
                return self.chain(
                    node, self.value(node.left), list(zip(node.ops, node.comparators, strict=True))
                )
            case ast.IfExp():
                test, then, otherwise = (
                    self.test(node.test),
                    self.value(node.body),
                    self.value(node.orelse),
                )
                self.expect(node.orelse, otherwise.type, then.type)
                return Value([test, self.branch(node, then.code, otherwise.code)], then.type)
            case ast.List() | ast.Tuple():
                return self.display(node, [*map(self.value, node.elts)], isinstance(node, ast.List))
            case ast.Subscript(slice=ast.Slice() as bounds):
                return self.slice(node, bounds)
            case ast.Subscript():
                address, item = self.item_address(node, self.value(node.value), node.slice)
                return Value([address, self.forth(node, "@")], item)
            case ast.ListComp():
                return self.comprehension(node)
            case ast.Call():
                return self.call(node)
        what = (
            f"a {type(node.value).__name__}"
            if isinstance(node, ast.Constant)
            else "this expression"
        )
        raise self.refusal(node, f"a sketch cannot use {what}")

    def integer(self, node: ast.AST, number: int) -> Value:
        return Value(
            self.forth(node, str(int(number))), Type("bool" if isinstance(number, bool) else "int")
        )

    def number(self, node: ast.expr) -> Code:
        return self.as_number(node, self.value(node))

    def test(self, node: ast.expr) -> Code:
        """Code that leaves a cell which is 0 just when `node` is false."""
        if not isinstance(node, ast.BoolOp):
            value = self.value(node)
            return [value.code, self.truth(node, value.type)]
        # The pins keep a soft run's worlds apart until the branch that this test is for.
        *first, last = map(self.test, node.values)
        code, is_and = [last, self.forth(node, "0<> PIN")], isinstance(node.op, ast.And)
        for test in reversed(first):
            sides = code, self.forth(node, "0 PIN" if is_and else "1 PIN")
            code = [test, self.branch(node, *sides[:: 1 if is_and else -1])]
        return code

    def truth(self, node: ast.AST, kind: Type) -> Code:
        return (
            self.forth(node, "@")
            if kind.kind in SEQUENCES
            else self.as_number(node, Value([], kind))
        )

    def lookup(self, name: str) -> tuple[Variable | Function | None, Scope, bool]:
        """A local or enclosing name, its scope, and whether it is sure to have a value."""
        scope, bound = self.scope, name in self.scope.assigned
        while name not in scope.names and scope.function.outer:
            bound, scope = bound or name in scope.function.bound, scope.function.outer
        return scope.names.get(name), scope, bound

    def name(self, node: ast.Name) -> Value:
        found, scope, bound = self.lookup(node.id)
        if found is None:
            return self.constant(node)
        if isinstance(found, Function):
            raise self.refusal(node, "a function can only be called, or be an option of choose()")
        code = self.forth(node, f"{found.address} @")
        if not bound:
            scope.doubtful.add(found.address)
            code += [
                self.forth(node, f"DUP {UNBOUND} ="),
                self.abort_if(node, f"{node.id} has no value yet"),
            ]
        return Value(code, found.type)

    def binary(self, node: ast.AST, op: ast.operator, left: Value, right: Value) -> Value:
        kind, kinds = type(op), (left.type.kind, right.type.kind)
        if kind is ast.Add and {*kinds} & {*SEQUENCES}:
            self.same_family(node, left.type, right.type)
            if kinds == ("record", "record"):
                parts = left.type.parts + right.type.parts
                left, right = (Value(side.code, Type("list", [Type()])) for side in (left, right))
                return Value(
                    self.library(node, "_concatenate", left, right).code, Type("record", parts)
                )
            return self.like(left, self.library(node, "_concatenate", left, right))
        if kind is ast.Mult and kinds[0] in SEQUENCES:
            return self.like(left, self.library(node, "_repeat", left, right))
        if kind is ast.Mult and kinds[1] in SEQUENCES:
            times = self.kept(node, left, setup := list[Any]())
            repeated = self.binary(node, op, right, times)
            return Value([setup, repeated.code], repeated.type)
        operands = [self.as_number(node, left), self.as_number(node, right)]
        if kind is ast.Pow:
            return self.library(node, "pow", left, right)
        if kind in _SHIFTS:
            power = self.library(node, "pow", self.integer(node, 2), right)
            return Value([left.code, power.code, self.forth(node, _SHIFTS[kind])], Type("int"))
        if word := (_ARITHMETIC | _BITWISE).get(kind):
            is_flag = kind in _BITWISE and kinds == ("bool", "bool")
            return Value([operands, self.forth(node, word)], Type("bool" if is_flag else "int"))
        raise self.refusal(node, "a sketch has only whole numbers", "Divide with //.")

    def same_family(self, node: ast.AST, left: Type, right: Type) -> None:
        """Two lists or two tuples, whatever their items."""
        if not {left.kind, right.kind} <= {"tuple", "record"} and (left.kind, right.kind) != (
            "list",
            "list",
        ):
            self.expect(node, right, left)

    def like(self, model: Value, made: Value) -> Value:
        """The list that the library `made`, as a tuple if `model` is one."""
        return (
            made if model.type.kind == "list" else Value(made.code, Type("tuple", made.type.parts))
        )

    def short_circuit(self, node: ast.BoolOp) -> Value:
        *first, result = map(self.value, node.values)
        for value in reversed(first):
            self.expect(node, result.type, value.type)
            again = self.forth(node, "0=" * isinstance(node.op, ast.Or))
            rest = self.branch(node, [self.forth(node, "DROP"), result.code])
            result = Value(
                [value.code, self.forth(node, "DUP"), self.truth(node, value.type), again, rest],
                value.type,
            )
        return result

    def chain(self, node: ast.AST, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        (op, operand), *rest = links
        if not rest:
            return self.compare(node, op, left, operand)
        setup: Code = []
        left, right = (self.kept(node, side, setup) for side in (left, self.value(operand)))
        first = self.compare(node, op, left, located(Compiled(right), operand))
        others = self.branch(node, self.chain(node, right, rest).code, self.forth(node, "0"))
        return Value([setup, first.code, others], Type("bool"))

    def compare(self, node: ast.AST, op: ast.cmpop, left: Value, operand: ast.expr) -> Value:
        if isinstance(op, ast.In | ast.NotIn):
            found = self.library(node, "_contains", left, self.iterable(operand))
            return Value(
                [found.code, self.forth(node, "0=" * isinstance(op, ast.NotIn))], Type("bool")
            )
        if type(op) not in _COMPARISONS:
            raise self.refusal(node, "a sketch cannot test identity", "Compare with == or !=.")
        right, word = self.value(operand), _COMPARISONS[type(op)]
        if left.type.kind in SEQUENCES or right.type.kind in SEQUENCES:
            self.same_family(node, left.type, right.type)
            return Value(
                [self.library(node, "_order", left, right).code, self.forth(node, f"0 {word}")],
                Type("bool"),
            )
        return Value(
            [self.as_number(node, left), self.as_number(operand, right), self.forth(node, word)],
            Type("bool"),
        )

    def iterable(self, node: ast.expr) -> Value:
        """A value that is only read in order, so a generator or a range may become a list."""
        if isinstance(node, ast.GeneratorExp):
            return self.comprehension(node)
        if not self.iterator(node):
            return self.value(node)
        loop = ast.comprehension(ast.Name("<item>", ast.Store()), node, [], 0)
        return self.comprehension(
            located(ast.ListComp(ast.Name("<item>", ast.Load()), [loop]), node)
        )

    def iterator(self, node: ast.expr) -> ast.Call | None:
        raise NotImplementedError

    def display(self, node: ast.AST, items: list[Value], is_list: bool) -> Value:
        kind = Type("list", [Type()]) if is_list else Type("record", [item.type for item in items])
        for item in items if is_list else ():
            self.expect(node, item.type, kind.parts[0])
        stores = "".join(f" SWAP OVER {3 + n} + !" for n in reversed(range(len(items))))
        return Value(
            [[item.code for item in items], self.forth(node, f"{len(items)} {NEW}{stores}")], kind
        )

    def item_address(self, node: ast.AST, sequence: Value, index: ast.expr) -> tuple[Code, Type]:
        position, parts = literal(index), sequence.type.parts
        if (
            sequence.type.kind == "record"
            and isinstance(position, int)
            and -len(parts) <= position < len(parts)
        ):
            item = parts[position]
        else:
            item = self.item_type(node, sequence.type)
        return [sequence.code, self.number(index), self.forth(node, ITEM_ADDRESS)], item

    def slice(self, node: ast.Subscript, bounds: ast.Slice) -> Value:
        sequence, arguments = self.value(node.value), []
        for end in (bounds.lower, bounds.upper):
            arguments += [
                self.value(end) if end else self.integer(node, 0),
                self.integer(node, bool(end)),
            ]
        step = self.value(bounds.step) if bounds.step else self.integer(node, 1)
        return self.like(sequence, self.library(node, "_slice", sequence, *arguments, step))


def literal(node: ast.expr) -> Any:
    """The value of a literal, or None."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
