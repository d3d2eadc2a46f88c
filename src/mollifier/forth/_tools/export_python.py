"""A trained Python sketch as plain Python: its own source, with each hole filled."""

import ast
import itertools
import re
import textwrap
from typing import Any

from mollifier.forth._exact.tables import Row
from mollifier.forth._language.instructions import Slot
from mollifier.forth._python.compiler import translate
from mollifier.forth._python.expressions import literal
from mollifier.forth._python.source import OPERATORS
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._tools.explain import exported_ranges
from mollifier.forth._tools.rules import conditions, expression


def python_source(sketch: Sketch) -> str:
    program = sketch.program
    _, _, statements, holes = translate(program.source, program.name, program.limits)
    filler = _Filler(sketch, holes)
    filled = [filler.visit(statement) for statement in statements if not _renames_choose(statement)]
    # A `def` looks nothing up until it is called, so those can all come before the constants.
    filled.sort(
        key=lambda statement: (not isinstance(statement, ast.FunctionDef), statement.lineno)
    )
    return "\n\n\n".join([*map(ast.unparse, filled), *filler.tables.values()]) + "\n"


def _renames_choose(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.value) == "choose"


class _Filler(ast.NodeTransformer):
    def __init__(self, sketch: Sketch, holes: dict[ast.AST, Any]) -> None:
        self.sketch, self.holes, self.decisions = sketch, holes, sketch._decisions()
        self.tables: dict[tuple[str, str], str] = {}
        self.names: dict[tuple[str, str], str] = {}

    def visit(self, node: Any) -> Any:
        """Also removes what would need an import."""
        for field in ("annotation", "returns"):
            written = getattr(node, field, None)
            if written and not re.fullmatch(
                r"(int|bool|list|tuple|None|[][, ]|\.\.\.)*", ast.unparse(written)
            ):
                setattr(node, field, ast.Constant(ast.unparse(written)))
        if (
            isinstance(node, ast.Attribute)
            and ast.unparse(node.value) == "operator"
            and node.attr in OPERATORS
        ):
            return _parsed(OPERATORS[node.attr])
        return self.filled(*self.holes[node]) if node in self.holes else self.generic_visit(node)

    def filled(
        self, slot: Slot, options: list[ast.expr], observed: list[ast.expr], call: str
    ) -> ast.expr:
        """The expression in place of a hole. What has side effects is worked out once, in order."""
        eager = [each for each in options + observed if not isinstance(each, ast.Lambda)]
        calls = [n for each in eager for n in ast.walk(each) if isinstance(n, ast.Call)]
        constants = [literal(option) for option in options]
        texts, cells = (
            [f"({ast.unparse(self.visit(each))})" for each in part] for part in (options, observed)
        )
        if all(ast.unparse(each.func) == "len" for each in calls):
            return _parsed(self.choice(slot, texts, constants, cells, call))
        names = [f"option{n}" for n in range(len(texts))], [f"cell{n}" for n in range(len(cells))]
        body = self.choice(slot, names[0], constants, names[1], call)
        return _parsed(
            f"(lambda {', '.join(names[0] + names[1])}: {body})({', '.join(texts + cells)})"
        )

    def choice(
        self, slot: Slot, options: list[str], constants: list[Any], cells: list[str], call: str
    ) -> str:
        def leaf(decision: Row) -> str:
            constant = constants[decision[0]]
            return repr(constant) if isinstance(constant, bool) else options[decision[0]]

        key = ", ".join(cells)
        if not cells:
            chosen = leaf(self.decisions(slot, ()))
        elif rule := self.decisions.rules.get(slot.name):
            chosen = expression(conditions(rule), cells, leaf)
        elif all(isinstance(constant, int) for constant in constants):
            chosen = f"{self.table(slot, constants)}[{key}]"
        else:
            chosen = f"[{', '.join(options)}][{self.table(slot, list(range(len(options))))}[{key}]]"
        return f"({chosen}){call.replace('cells', key)}"

    def table(self, slot: Slot, results: list[Any]) -> str:
        """The name of a dictionary from the observed values to one of `results`."""
        if (key := (slot.name, repr(results))) not in self.names:
            name = (
                re.sub(r"\W", "_", slot.name.replace("#", "hole_"), flags=re.ASCII).upper()
                + "_TABLE"
            )
            while (
                name in self.sketch.program.source
                or name in self.names.values()
                or name[0].isdigit()
            ):
                name = f"_{name}"
            rows = list(itertools.product(*exported_ranges(self.sketch, slot)))
            pairs = zip(rows, self.decisions.table(slot, rows), strict=True)
            entries = [
                f"{row if row[1:] else row[0]}: {results[option]},".replace(" ", "\0")
                for row, (option,) in pairs
            ]
            body = textwrap.fill(
                " ".join(entries),
                96,
                initial_indent="    ",
                subsequent_indent="    ",
                break_on_hyphens=False,
            )
            self.names[key], self.tables[key] = name, f"{name} = {{\n{body}\n}}".replace("\0", " ")
        return self.names[key]


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
