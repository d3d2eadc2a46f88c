"""A trained Python sketch as plain Python: its own source, with each hole filled."""

import ast
import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from mollifier.forth._exact.rules import conditions, expression
from mollifier.forth._exact.tables import Row
from mollifier.forth._language.instructions import Slot
from mollifier.forth._python.compiler import translate
from mollifier.forth._python.expressions import literal
from mollifier.forth._python.interpreter.holes import Holes
from mollifier.forth._python.interpreter.machine import Script
from mollifier.forth._python.scopes import Hole
from mollifier.forth._python.source import OPERATORS
from mollifier.forth._sketch.choices import Cells, Rule
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._tools.explain import exported_ranges

_PLAIN_TYPE = re.compile(r"(int|bool|float|str|list|tuple|dict|set|None|[][,| ]|\.\.\.)*")
_WITHOUT_EFFECTS = re.compile(r"len|abs|ord|(.*\.)?constant|.*\.(is[a-z]+|lower|upper|get)")
_MOST_LISTED = 2000  # Entries. A larger table holds only what training saw, beside a rule.


def python_source(sketch: Sketch) -> str:
    program = sketch.program
    filler: _Filler
    if model := sketch._interpreted:
        # Filling changes the syntax, so it is read afresh.
        translation = Script(program.source, program.name, program.limits).translation
        filler = _InterpretedFiller(model, translation)
        statements = sorted(dict.fromkeys(translation.used.values()), key=_is_not_import)
    else:
        _, _, statements, holes = translate(program.source, program.name, program.limits)
        filler = _CompiledFiller(sketch, holes)
        # A `def` looks nothing up until it is called, so those can all come before the constants.
        statements.sort(key=lambda each: (not isinstance(each, ast.FunctionDef), each.lineno))
    filled = [filler.visit(statement) for statement in statements if not _renames_hole(statement)]
    names = {node.id for each in filled for node in ast.walk(each) if isinstance(node, ast.Name)}
    imports = [each for each in filled if not _is_not_import(each)]
    for each in imports:
        each.names = [alias for alias in each.names if (alias.asname or alias.name) in names]
    filled = [each for each in filled if each not in imports or each.names]
    return "\n\n\n".join([*map(ast.unparse, filled), *filler.tables.values()]) + "\n"


def _is_not_import(statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.Import | ast.ImportFrom)


def _renames_hole(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return "mollifier" in str(statement.module)
    return isinstance(statement, ast.Assign) and ast.unparse(statement.value) in (
        "choose",
        "constant",
    )


class _Filler(ast.NodeTransformer):
    """Puts an expression in place of each hole, and collects the tables that those look in."""

    def __init__(self, source: str, holes: dict[ast.AST, Hole]) -> None:
        self.source, self.holes = source, holes
        self.tables: dict[tuple[str, str], str] = {}
        self.names: dict[tuple[str, str], str] = {}

    def learned(self, slot: Slot) -> tuple[Rule | None, dict[Cells, int]]:
        """The hole's table, which may be empty, and its rule for the values that are not there."""
        raise NotImplementedError

    def visit(self, node: Any) -> Any:
        """Also removes what would need an import."""
        for field in ("annotation", "returns"):
            written = getattr(node, field, None)
            if written and not _PLAIN_TYPE.fullmatch(ast.unparse(written)):
                is_text = isinstance(written, ast.Constant)
                setattr(node, field, written if is_text else ast.Constant(ast.unparse(written)))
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
        syntax = [node for each in eager for node in ast.walk(each)]
        calls = [ast.unparse(node.func) for node in syntax if isinstance(node, ast.Call)]
        constants = [literal(option) for option in options]
        texts, cells = (
            [f"({ast.unparse(self.visit(each))})" for each in part] for part in (options, observed)
        )
        if all(map(_WITHOUT_EFFECTS.fullmatch, calls)) and ast.NamedExpr not in map(type, syntax):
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

        key, (rule, table) = ", ".join(cells), self.learned(slot)
        chosen = "" if rule is None else expression(rule, cells, leaf)
        if table:
            is_literal = all(type(each) in (int, bool, float, str) for each in constants)
            name = self.table(slot, table, constants if is_literal else range(len(options)))
            entry = f"{name}[{key}]" if is_literal else f"[{', '.join(options)}][{name}[{key}]]"
            chosen = f"{entry} if ({key}) in {name} else {chosen}" if chosen else entry
        return f"({chosen}){call.replace('cells', key)}"

    def table(self, slot: Slot, options: dict[Cells, int], results: Sequence[Any]) -> str:
        """The name of a dictionary from the observed values to one of `results`."""
        if (key := (slot.name, repr(results))) not in self.names:
            name = (
                re.sub(r"\W", "_", slot.name.replace("#", "hole_"), flags=re.ASCII).upper()
                + "_TABLE"
            )
            while name in self.source or name in self.names.values() or name[0].isdigit():
                name = f"_{name}"
            entries = [
                f"{row if row[1:] else row[0]!r}: {results[option]!r},".replace(" ", "\0")
                for row, option in options.items()
            ]
            body = textwrap.fill(
                " ".join(entries),
                96,
                initial_indent="    ",
                subsequent_indent="    ",
                break_on_hyphens=False,
                break_long_words=False,
            )
            self.names[key], self.tables[key] = name, f"{name} = {{\n{body}\n}}".replace("\0", " ")
        return self.names[key]


class _CompiledFiller(_Filler):
    def __init__(self, sketch: Sketch, holes: dict[ast.AST, Hole]) -> None:
        super().__init__(sketch.program.source, holes)
        self.sketch, self.decisions = sketch, sketch._decisions()

    def learned(self, slot: Slot) -> tuple[Rule | None, dict[Cells, int]]:
        if not slot.observed:
            return self.decisions(slot, ()), {}
        if rule := self.decisions.rules.get(slot.name):
            return conditions(rule), {}
        rows = list(itertools.product(*exported_ranges(self.sketch, slot)))
        pairs = zip(rows, self.decisions.table(slot, rows), strict=True)
        return None, {row: option for row, (option,) in pairs}


class _InterpretedFiller(_Filler):
    def __init__(self, model: Interpreted, translation: Holes) -> None:
        super().__init__(model.script.source, translation.holes)
        self.model, self.translation = model, translation

    def visit(self, node: Any) -> Any:
        if node in self.translation.constant_at:
            return _parsed(repr(self.model.constants[self.translation.constant_at[node]]))
        return super().visit(self.translation.unrolled.get(node, node))

    def learned(self, slot: Slot) -> tuple[Rule | None, dict[Cells, int]]:
        choice = self.model.choice(slot)
        if not choice.table or not slot.observed:
            return choice.rule if slot.observed else choice.decide(slot, ()), {}
        if rows := choice.every_row(_MOST_LISTED):
            return None, {row: choice.decide(slot, row)[0] for row in rows}
        return choice.rule, dict(choice.table)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
