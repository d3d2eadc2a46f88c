"""`mollifier datalog run` and `learn`: programs, with no trained model."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mollifier import datalog
from mollifier._runtime import outputs
from mollifier.cli._common import (
    Commands,
    add_command,
    add_out,
    check_out,
    natural,
    positive,
    say,
    say_json,
    seconds,
)
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._exact.theory import Solved
    from mollifier.datalog._language.proofs import Derivation
    from mollifier.datalog._programs.program import Queried, Queries, Solution, Solutions


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "run", run)
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="Datalog, or a table")
    parser.add_argument(
        "--query", help='goals or a rule, as in "path(a, X)" (default: the query/1 of the program)'
    )
    parser.add_argument("--proofs", action="store_true", help="show how each answer is derived")
    parser.add_argument("--columns", metavar="S,R,O", help="a table's columns, by name or number")
    parser.add_argument(
        "--max-facts",
        type=positive,
        metavar="N",
        help="refuse a query that derives more facts than this (default: ten million)",
    )

    parser = add_command(commands, "learn", learn)
    add = parser.add_argument
    add("examples", type=Path, metavar="EXAMPLES", help="JSON Lines, or a folder of Popper's files")
    add_out(parser, "RULES.pl", "the program to write", required=True)
    add("--test", type=Path, metavar="F", help="more examples, to measure the program on")
    add("--crisp", action="store_true", help="write no weights, so that SWI-Prolog runs it")
    add("--time", type=seconds, default=120, metavar="SECONDS", help="at most; default: 120")
    add("--seed", type=natural, default=0, metavar="N", help="default: 0")


def learn(options: argparse.Namespace) -> None:
    """Learn a short recursive program from small worlds, or from a task of Popper's."""
    check_out(options, outputs.RULES)
    asked = {name: getattr(options, name) for name in ("test", "crisp", "time", "seed")}
    program = datalog.learn(options.examples, **asked)
    program.save(options.out, force=options.force)
    if options.json:
        say_json(program.to_json())
        return
    for rule in program.rules:
        say(f"{rule}.")
    say(f"\nWrote {len(program.rules)} rules to {options.out} after {program.seconds:.1f} s.")
    for name, found in (("Training", program.train), ("Test", program.test)):
        if found:
            say(f"{name} examples: {found.accuracy:.1%} of {found.examples:,} are right.")


def run(options: argparse.Namespace) -> None:
    """Answer a query exactly, from facts and rules, which may have weights."""
    from mollifier.datalog._exact import MAX_FACTS
    from mollifier.datalog._language.parser import parse_question
    from mollifier.datalog._programs.program import Solutions, listed, read_theory, solve

    limit = options.max_facts or MAX_FACTS
    if options.query is None:
        program = datalog.Program.from_file(*options.programs, columns=options.columns)
        _say_queries(program.queries(proofs=options.proofs, max_facts=limit), options)
        return
    theory = read_theory(options.programs, options.columns)
    solved = solve(theory, parse_question(options.query), limit, options.proofs)
    if not options.json and not len(solved):
        say("No answers." if solved.variables else "false")
    elif isinstance(solved, Solutions):
        _say_weighted(solved, options)
    elif not options.proofs:
        (_say_json_answers if options.json else _say_answers)(solved)
    elif options.json:
        solutions = list(listed(solved, proofs=True))
        _say_json({"answers": solutions}, solutions)
    else:
        _say_solutions(listed(solved, proofs=True), lambda _: "")


def _say_queries(queries: "Queries", options: argparse.Namespace) -> None:
    if options.json:
        entries = [{"query": each.query, "probability": each.probability} for each in queries]
        result = {"queries": entries, "exact": queries.exact, "error": queries.error}
        _say_json(result, queries if options.proofs else None)
        return
    for place, (query, probability, proofs) in enumerate(queries):
        say("\n" * bool(place and proofs) + f"{probability:<8.6g}  {printable(query)}")
        _say_proofs(proofs)
    if not queries:
        say("No answers.")
    _say_error(queries.error)


def _say_weighted(solutions: "Solutions", options: argparse.Namespace) -> None:
    if not options.json:
        _say_solutions(solutions, lambda each: f"{each.probability:<8.6g}  " * solutions.weighted)
        _say_error(solutions.error)
        return
    result: dict[str, object] = {"answers": solutions}
    if solutions.weighted:
        chances = [solution.probability for solution in solutions]
        result |= {"probabilities": chances, "exact": solutions.exact}
    if not solutions.exact:
        result["error"] = solutions.error
    _say_json(result, solutions if options.proofs else None)


def _say_error(error: float) -> None:
    if error:
        say(
            f"\nNot exact: these are sampled, and 999 in 1,000 are within {error:.2g}. "
            "A higher --max-facts may make them exact."
        )


def _say_solutions(solutions: Iterable["Solution"], lead: Callable[["Solution"], str]) -> None:
    for place, solution in enumerate(solutions):
        values = ", ".join(f"{variable} = {value}" for variable, value in solution.items())
        gap = "\n" if place and solution.proofs else ""
        say(gap + lead(solution) + printable(values or "true"))
        _say_proofs(solution.proofs)


def _say_proofs(proofs: Iterable["Derivation"]) -> None:
    for proof in proofs:
        say("\n".join(f"  {line}".rstrip() for line in str(proof).split("\n")))


def _say_answers(solved: "Solved") -> None:
    if solved.variables:
        sys.stdout.writelines(_blocks(solved, printable, "{} = ", opening="", closing="\n"))
    else:
        say("true")


def _say_json_answers(solved: "Solved") -> None:
    if not solved.variables:
        say_json({"answers": [{}] * len(solved)})
        return
    blocks = _blocks(solved, json.dumps, '"{}": ', opening=", {", closing="}")
    sys.stdout.write('{"answers": [' + next(blocks, "").removeprefix(", "))
    sys.stdout.writelines(blocks)
    sys.stdout.write("]}\n")


def _say_json(result: dict[str, object], proved: "Iterable[Solution | Queried] | None") -> None:
    if proved is None:
        say_json(result)
        return
    sys.stdout.write(json.dumps(result).removesuffix("}") + ', "proofs": [')
    for place, solution in enumerate(proved):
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
        | ({"note": node.note} if node.note else {})
        for node in nodes.values()
    ]
