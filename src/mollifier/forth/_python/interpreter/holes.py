"""`choose` and `constant`."""

import ast
import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from mollifier.errors import Span
from mollifier.forth._language.instructions import Place, Slot
from mollifier.forth._language.limits import Limits
from mollifier.forth._language.parse_slot import check_option_count, check_shared
from mollifier.forth._python.holes import FORM, hole_arguments
from mollifier.forth._python.interpreter.calls import Calls
from mollifier.forth._python.interpreter.code import (
    CONSTANT,
    HOLE,
    UNBOUND,
    Expression,
    applied,
    fixed,
)
from mollifier.forth._python.interpreter.expressions import Comprehension
from mollifier.forth._python.interpreter.library import METHODS
from mollifier.forth._python.scopes import Hole, located
from mollifier.forth._python.source import Module

_CONSTANT_FORM = "Write forth.constant(1.0), with the number that training starts from."


class Constant(NamedTuple):
    """A real number to learn."""

    name: str
    start: float
    span: Span


class Holes(Calls):
    def __init__(self, module: Module, limits: Limits) -> None:
        super().__init__(module, limits)
        self.holes: dict[ast.AST, Hole] = {}
        self.constants: list[Constant] = []
        self.constant_at: dict[ast.AST, int] = {}  # The number of the constant at each call.
        self.unrolled: dict[ast.AST, ast.expr] = {}  # What stands for a comprehension of constants.

    def marker(self, node: ast.AST) -> str | None:
        """ "choose" or "constant", if `node` is a call of one."""
        if not isinstance(node, ast.Call):
            return None
        found = node.func.attr if isinstance(node.func, ast.Attribute) else self.resolved(node.func)
        name = found.rpartition(".")[2] if isinstance(found, str) else None
        return name if name in ("choose", "constant") else None

    def call(self, node: ast.Call) -> Expression:
        if marker := self.marker(node):
            return self.hole(node) if marker == "choose" else self.constant(node)
        return super().call(node)

    def constant(self, node: ast.Call) -> Expression:
        given = dict(zip(("start", "name"), node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        start = self.literal(given["start"]) if "start" in given else 1.0
        name = self.literal(given["name"]) if "name" in given else None
        if (
            len(given) < len(node.args + node.keywords)
            or given.keys() - {"start", "name"}
            or not isinstance(name, str | None)
            or not isinstance(start, int | float)
            or not abs(start) < 1e300
        ):
            problem = "constant() takes a fixed number to start from, and may take a name"
            raise self.refusal(node, problem, _CONSTANT_FORM)
        names = [each.name for each in self.constants]
        if name not in names:
            name = name or f"constant {len(names) + 1}"
            self.constants.append(Constant(name, float(start), self.module.span(node)))
        self.constant_at[node] = [each.name for each in self.constants].index(name)
        return self.result(CONSTANT, node, fixed(None), self.constant_at[node])

    def comprehension(self, node: Comprehension) -> Expression:
        """`[constant(1.0) for _ in range(3)]` is three constants, and not one three times."""
        item = node.value if isinstance(node, ast.DictComp) else node.elt
        if self.marker(item) != "constant":
            return super().comprehension(node)
        loop, *others = node.generators
        items = self.fixed_items(loop.iter)
        has_keys = isinstance(node, ast.DictComp) and ast.unparse(node.key) == ast.unparse(
            loop.target
        )
        if others or loop.ifs or not items or not (has_keys or isinstance(node, ast.ListComp)):
            hint = "Write [forth.constant(1.0) for _ in range(3)], or list them one by one."
            raise self.refusal(node, "the number of constants must be fixed", hint)
        values = [copy.deepcopy(item) for _ in items]
        display = ast.Dict(list(items), values) if has_keys else ast.List(values, ast.Load())
        self.unrolled[node] = located(display, node)
        return self.value(self.unrolled[node])

    def hole(self, node: ast.Call) -> Expression:
        written, observed, name = hole_arguments(node, self.refusal)
        if not (options := self.fixed_items(written)):
            self.value(written)  # If a name in it is refused, that says more.
            problem = "the options must be a list, a range or a text that is fixed, and not empty"
            raise self.refusal(written, problem, FORM)
        check_option_count(len(options), self.module.span(node), self.limits)
        call = self.how_called(node, options, observed)
        self.holes[node] = Hole(self.slot(node, name, options, observed), options, observed, call)
        if all(isinstance(option, ast.Constant) for option in options) and self.is_frozen(written):
            listed = fixed([self.literal(option) for option in options])
        else:  # As in Python, all are worked out before the choice.
            listed = self.kept(node, self.of(node, list, written))
            self.holes[node] = self.holes[node]._replace(options=self.by_name(written, options))
        cells = self.of(node, lambda *cells: cells, *observed)
        cells = self.kept(node, cells) if call == "(cells)" else cells
        number = self.result(HOLE, node, cells, self.holes[node].slot)
        chosen = applied(node, operator.getitem, listed, number)
        return self.invoke(node, chosen, cells if call != "()" else fixed(())) if call else chosen

    def is_frozen(self, written: ast.expr) -> bool:
        """Whether the options cannot change in a run, as a list in a variable could."""
        is_variable = isinstance(written, ast.Name) and self.home(written.id)[0] is not self.top
        return not is_variable

    def by_name(self, written: ast.expr, options: list[ast.expr]) -> list[ast.expr]:
        """The options as an export should write them."""
        if isinstance(written, ast.List | ast.Tuple):
            return options
        listed = located(ast.Call(ast.Name("list", ast.Load()), [written], []), written)
        is_indexed = isinstance(self.resolved(written), ast.List | ast.Tuple)
        return [
            located(ast.Subscript(written if is_indexed else listed, ast.Constant(n)), written)
            for n in range(len(options))
        ]

    def slot(
        self, node: ast.Call, name: str | None, options: list[ast.expr], observed: list[ast.expr]
    ) -> Slot:
        slots = [hole.slot for hole in self.holes.values()]
        slot = Slot(
            self.module.span(node),
            name or f"#{len(slots) + 1}",
            tuple(Place("data", n - len(observed), ast.unparse(x)) for n, x in enumerate(observed)),
            (),
            "choose",
            options=([],) * len(options),
            labels=tuple(map(ast.unparse, options)),
        )
        check_shared(slot, next((each for each in slots if each.name == slot.name), slot))
        return slot

    def fixed_items(self, node: ast.expr) -> list[ast.expr]:
        """The items of a list, range, dictionary or text that is known before any run, or none."""
        items: Sequence[Any] = ()
        match found := self.resolved(node):
            case ast.List(elts=listed) | ast.Tuple(elts=listed):
                return [] if any(isinstance(each, ast.Starred) for each in listed) else listed
            case ast.Call(args=[inner], keywords=[]) if self.resolved(found.func) in (
                "list",
                "tuple",
            ):
                return self.fixed_items(inner)
            case ast.Call(keywords=[]) if self.resolved(found.func) == "range":
                ends = [*map(self.whole_number, found.args)]
                if 1 <= len(ends) <= 3 and UNBOUND not in ends and 0 not in ends[2:]:
                    items = range(*ends)[: self.limits.max_width + 1]
            case _ if isinstance(value := self.literal(node), str | dict):
                items = list(value)
        return [located(ast.Constant(item), node) for item in items]

    def whole_number(self, node: ast.expr) -> Any:
        match found := self.resolved(node):
            case ast.Call(args=[inner]) if self.resolved(found.func) == "len":
                return len(self.fixed_items(inner)) or UNBOUND
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                left, right = self.whole_number(found.left), self.whole_number(found.right)
                if UNBOUND not in (left, right):
                    return left + right if isinstance(found.op, ast.Add) else left - right
        return value if isinstance(value := self.literal(node), int) else UNBOUND

    def how_called(self, node: ast.Call, options: list[ast.expr], observed: list[ast.expr]) -> str:
        """ "()" or "(cells)" if the hole itself calls the chosen function, and otherwise ""."""
        needs = [*map(self.parameters_needed, options)]
        syntax = [each for outer in self.scope.syntax for each in ast.walk(outer)]
        uses = [each.func for each in syntax if isinstance(each, ast.Call)]
        uses += [
            each.value for each in syntax if isinstance(each, ast.keyword) and each.arg == "key"
        ]
        names = {
            ast.unparse(each.targets[0])
            for each in syntax
            if isinstance(each, ast.Assign) and each.value is node
        }
        if node in uses or any(isinstance(use, ast.Name) and use.id in names for use in uses):
            return ""
        if all(map(math.isnan, needs)):
            return ""
        for option, count in zip(options, needs, strict=True):
            if math.isnan(count):
                hint = "The options are all functions, or all values."
                raise self.refusal(option, "this option is not a function", hint)
        return "()" if not any(needs) else "(cells)" if observed else ""

    def parameters_needed(self, option: ast.expr) -> float:
        """How many arguments the option needs at least, or NaN if it is no function."""
        match found := self.resolved(option):
            case ast.FunctionDef(args=written) | ast.Lambda(args=written):
                return len(written.posonlyargs + written.args) - len(written.defaults)
            case ast.Attribute() if found.attr in METHODS:
                return 0
            case str() if self.built_in(found):
                return 1
        return math.nan
