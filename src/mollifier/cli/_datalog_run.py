"""`mollifier datalog run`: exact answers, with nothing learned."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from mollifier.cli._common import Commands, add_command, positive, say, say_json
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._exact.program import Solved
    from mollifier.datalog._language.proofs import Derivation


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "run", run)
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="Datalog, or a table")
    parser.add_argument("--query", required=True, help='one goal or several, as in "path(a, X)"')
    parser.add_argument("--proofs", action="store_true", help="show how each answer is derived")
    parser.add_argument("--columns", metavar="S,R,O", help="a table's columns, by name or number")
    parser.add_argument(
        "--max-facts",
        type=positive,
        metavar="N",
        help="refuse a query that derives more facts than this (default: ten million)",
    )


def run(options: argparse.Namespace) -> None:
    """Answer a query exactly, from facts and rules."""
    from mollifier.datalog._exact.program import MAX_FACTS, Program, solve

    program = Program.from_file(*options.programs, columns=options.columns)
    solved = solve(program, options.query, options.max_facts or MAX_FACTS)
    if options.json:
        (_say_json_with_proofs if options.proofs else _say_json_answers)(solved)
    elif not len(solved):
        say("No answers." if solved.variables else "false")
    else:
        (_say_answers_with_proofs if options.proofs else _say_answers)(solved)


def _say_answers(solved: "Solved") -> None:
    if solved.variables:
        sys.stdout.writelines(_blocks(solved, printable, "{} = ", opening="", closing="\n"))
    else:
        say("true")


def _say_answers_with_proofs(solved: "Solved") -> None:
    for place, solution in enumerate(solved.solutions(proofs=True)):
        values = ", ".join(f"{variable} = {value}" for variable, value in solution.items())
        say("\n" * (place > 0) + printable(values or "true"))
        for proof in solution.proofs:
            say("\n".join(f"  {line}".rstrip() for line in str(proof).split("\n")))


def _say_json_answers(solved: "Solved") -> None:
    if not solved.variables:
        say_json({"answers": [{}] * len(solved)})
        return
    blocks = _blocks(solved, json.dumps, '"{}": ', opening=", {", closing="}")
    sys.stdout.write('{"answers": [' + next(blocks, "").removeprefix(", "))
    sys.stdout.writelines(blocks)
    sys.stdout.write("]}\n")


def _say_json_with_proofs(solved: "Solved") -> None:
    solutions = list(solved.solutions(proofs=True))
    sys.stdout.write(f'{{"answers": {json.dumps(solutions)}, "proofs": [')
    for place, solution in enumerate(solutions):
        sys.stdout.write(", " * (place > 0) + json.dumps(_steps(solution.proofs)))
    sys.stdout.write("]}\n")


def _blocks(
    solved: "Solved", spell: Callable[[str], str], label: str, opening: str, closing: str
) -> Iterator[str]:
    """Answers as text. Those that differ only in their last value are one quick join."""
    names = list(map(spell, solved.constants))
    *labels, last_label = map(label.format, solved.variables)
    for values, lasts in solved.groups():
        shared = (f"{label}{names[value]}, " for label, value in zip(labels, values, strict=True))
        start = opening + "".join(shared) + last_label
        yield start + (closing + start).join(map(names.__getitem__, lasts)) + closing


def _steps(proofs: Sequence["Derivation"]) -> list[dict[str, object]]:
    """A flat list, because JSON readers cannot follow a tree thousands of levels deep."""
    nodes = {id(node): node for proof in proofs for node in proof.steps()}
    places = {key: place for place, key in enumerate(nodes)}
    return [
        {
            "goal": str(node.goal),
            "rule": node.rule and str(node.rule),
            "premises": [places[id(premise)] for premise in node.premises],
        }
        for node in nodes.values()
    ]
