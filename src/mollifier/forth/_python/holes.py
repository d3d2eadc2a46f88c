"""`choose`, which becomes a slot."""

import ast
import re
from collections.abc import Callable
from typing import Any

from mollifier.forth._language.instructions import Layer, Place, Slot
from mollifier.forth._language.parse_slot import UNSTATED_SIZE, check_option_count, check_shared
from mollifier.forth._python.calls import Calls
from mollifier.forth._python.expressions import literal
from mollifier.forth._python.scopes import Code, Compiled, Hole, Value, located
from mollifier.forth._python.types import Type

FORM = 'Write forth.choose([0, 1], observe=[x, y], name="f"), with both lists written out.'
_NAME = re.compile(r"[\w-]+")
_BUILT_INS = ("min", "max", "abs", "len", "sum", "sorted", "any", "all", "pow", "divmod")


class Holes(Calls):
    def is_hole(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=ast.Attribute(attr="choose")):
                return True
        return isinstance(node, ast.Call) and self.built_in_name(node.func) == "choose"

    def call(self, node: ast.Call) -> Value:
        if self.is_hole(node):
            return self.hole(node, is_called=self.is_called_later(node))
        if isinstance(node.func, ast.Call) and self.is_hole(node.func):
            return self.dispatch(node, self.hole(node.func, is_called=True))
        if (
            isinstance(node.func, ast.Name)
            and not self.is_global(node.func.id)
            and not self.function(node.func)
        ):
            return self.dispatch(node, self.value(node.func))
        return super().call(node)

    def is_called_later(self, node: ast.Call) -> bool:
        """Whether the choice is given a name that is then called: `f = choose(…)`, `f(x)`."""
        syntax = list(ast.walk(self.scope.function.node))
        names = [
            ast.unparse(n.targets[0])
            for n in syntax
            if isinstance(n, ast.Assign) and n.value is node
        ]
        return any(
            isinstance(n, ast.Call) and isinstance(n.func, ast.Name) and n.func.id in names
            for n in syntax
        )

    def hole(self, node: ast.Call, *, is_called: bool) -> Value:
        options, observed, _ = self.parts(node)
        functions = [self.function(option) for option in options]
        callables = [
            bool(f) or self.built_in_name(o) in _BUILT_INS
            for f, o in zip(functions, options, strict=True)
        ]
        if (is_called or any(callables)) and not all(callables):
            raise self.refusal(
                options[callables.index(False)],
                "this option is not a function",
                "The options are all functions, or all values.",
            )
        setup, result, call = list[Any](), Type(), ""
        if is_called:
            values = [self.integer(node, number) for number in range(len(options))]
            result = Type("function", [self.scope, *options])
        elif not any(callables):  # As in Python, all are worked out before the choice.
            values = [self.kept(option, self.value(option), setup) for option in options]
        cells = [self.value(each) for each in observed]
        if all(callables) and not is_called:
            call = (
                "(cells)"
                if any(
                    not f or len(f.node.args.args) > len(f.node.args.defaults) for f in functions
                )
                else "()"
            )
            cells = [self.kept(node, cell, setup) for cell in cells] if call != "()" else cells
            arguments: list[ast.expr] = [Compiled(cell) for cell in cells if call != "()"]
            values = [
                self.call(located(ast.Call(option, arguments, []), option)) for option in options
            ]
        for option, value in zip([] if is_called else options, values, strict=False):
            self.expect(option, value.type, result)
        return Value(
            [setup, self.slot(node, cells, lambda: [value.code for value in values], call)], result
        )

    def fused(self, node: ast.If) -> Code | None:
        """`if choose([False, True]):` is one slot between the two blocks, which trains quicker."""
        if not isinstance(node.test, ast.Call) or not self.is_hole(node.test):
            return None
        options, observed, _ = self.parts(node.test)
        if (flags := [*map(literal, options)]) not in ([0, 1], [1, 0]):
            return None
        cells = [*map(self.value, observed)]
        return self.slot(node.test, cells, lambda: self.sides(node)[:: 1 if flags[0] else -1], "")

    def slot(
        self, node: ast.Call, cells: list[Value], blocks: Callable[[], list[Code]], call: str
    ) -> Code:
        options, observed, name = self.parts(node)
        for each, cell in zip(observed, cells, strict=True):
            if cell.type.kind != "vector":
                self.as_number(each, cell)
        places = [
            Place("data", n - len(cells), ast.unparse(each)) for n, each in enumerate(observed)
        ]
        # Without a hidden layer, a slot could not learn how two values go together.
        layers = (Layer(UNSTATED_SIZE, "tanh"),) * (len(cells) > 1)
        name = name or f"#{len(self.tree.slots) + 1}"
        slot = Slot(
            self.span(node),
            name,
            tuple(places),
            layers,
            "choose",
            labels=tuple(map(ast.unparse, options)),
            layers_written=False,
        )
        self.tree.slots.append(slot)
        drops = self.forth(node, "DROP " * len(cells))
        slot.options = tuple(drops + block for block in blocks())
        check_shared(
            slot, next(each for each in self.tree.slots if each.name == name and each.options)
        )
        self.holes[node] = Hole(slot, options, observed, call)
        return [[cell.code for cell in cells], slot]

    def parts(self, node: ast.Call) -> tuple[list[ast.expr], list[ast.expr], str | None]:
        """The options, the observed values and the name."""
        options, observed, name = hole_arguments(node, self.refusal)
        return self.options(options), observed, name

    def options(self, node: ast.expr) -> list[ast.expr]:
        found = self.resolved(node)
        if isinstance(found, ast.Call) and self.built_in_name(found.func) == "list" and found.args:
            found = found.args[0]
        options = found.elts if isinstance(found, ast.List | ast.Tuple) else []
        if (call := self.iterator(found)) and ast.unparse(call.func) == "range":
            ends = [literal(self.resolved(each)) for each in call.args]
            if (
                1 <= len(ends) <= 3
                and all(isinstance(end, int) for end in ends)
                and 0 not in ends[2:]
            ):
                numbers = range(*ends)[: self.limits.max_width + 1]
                options = [located(ast.Constant(number), node) for number in numbers]
        if not options:
            raise self.refusal(
                node, "the options must be a list or a range that is fixed, and not empty", FORM
            )
        check_option_count(len(options), self.span(node), self.limits)
        return options

    def dispatch(self, node: ast.Call, chosen: Value) -> Value:
        """Call whichever function was chosen."""
        if (
            chosen.type.kind != "function"
            or chosen.type.parts[0] is not self.scope
            or node.keywords
        ):
            raise self.refusal(
                node.func,
                "a sketch cannot call this",
                "Call a chosen function where it was chosen, with plain arguments.",
            )
        number, options = self.kept(node, chosen, setup := list[Any]()), chosen.type.parts[1:]
        arguments: list[ast.expr] = [
            Compiled(self.kept(node, self.value(a), setup)) for a in node.args
        ]
        values, result = (
            [self.call(located(ast.Call(f, arguments, []), node)) for f in options],
            Type(),
        )
        for option, value in zip(options, values, strict=True):
            self.expect(option, value.type, result)
        code = values[-1].code
        for index in reversed(range(len(values) - 1)):
            code = [
                number.code,
                self.forth(node, f"{index} ="),
                self.branch(node, values[index].code, code),
            ]
        return Value([setup, code], result)


def hole_arguments(
    node: ast.Call, refusal: Callable[[ast.AST, str, str], Exception]
) -> tuple[ast.expr, list[ast.expr], str | None]:
    """What a call of `choose` gives as its options, its observed values and its name."""
    given = dict(zip(("options", "observe", "name"), node.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if (
        len(given) < len(node.args + node.keywords)
        or "options" not in given
        or given.keys() - {"options", "observe", "name"}
    ):
        raise refusal(node, "choose() takes options, observe and name", FORM)
    name = given.get("name", ast.Constant(None))
    if not isinstance(name, ast.Constant) or not (
        name.value is None or _NAME.fullmatch(str(name.value))
    ):
        raise refusal(name, "a name is a literal string of letters, digits, - and _", FORM)
    observed = given.get("observe", ast.List([]))
    if not isinstance(observed, ast.List | ast.Tuple):
        raise refusal(observed, "the observed values must be listed here", FORM)
    return given["options"], observed.elts, str(name.value).lower() if name.value else None
