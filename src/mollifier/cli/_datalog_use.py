"""The commands that use a trained prover: `evaluate`, `ask`, `predict`, `rules` and `report`."""

import argparse
import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from mollifier import datalog
from mollifier._runtime.files import replacing
from mollifier.cli._common import (
    Commands,
    Handler,
    add_command,
    check_out,
    join_processes,
    natural,
    positive,
    say,
    say_json,
    say_table,
)
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog import Facts, Model
    from mollifier.datalog._language.syntax import Atom

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}


def add_commands(commands: Commands) -> None:
    parser = _add_command(commands, "evaluate", _evaluate)
    _add_test_options(parser, required=True)
    parser.add_argument("--by-relation", action="store_true", help="add a row for each relation")

    parser = _add_command(commands, "ask", _ask)
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("query", nargs="?", metavar="QUERY", help='such as "locatedIn(ghana, X)"')
    asked.add_argument("--queries", type=Path, metavar="F", help="a file with a query a line")
    _add_answer_options(parser, top=5)
    parser.add_argument("--new", action="store_true", help="leave out answers that are stored")

    parser = _add_command(commands, "predict", _predict)
    _add_answer_options(parser, top=20)
    parser.add_argument("--relation", metavar="NAME", help="only this relation")
    parser.add_argument("--format", choices=["text", "jsonl", "csv"], help="default: by --out")
    parser.add_argument("--out", type=Path, metavar="F", help="default: standard output")

    parser = _add_command(commands, "rules", _rules)
    parser.add_argument("--format", choices=["prolog", "anyburl"], default="prolog")
    parser.add_argument("--relation", metavar="NAME", help="only the rules for this relation")
    parser.add_argument("--top", type=natural, default=100, metavar="N", help="100; 0 is all")

    parser = _add_command(commands, "report", _report)
    parser.add_argument("--out", required=True, type=Path, metavar="F.html")
    parser.add_argument("--top", type=positive, default=100, metavar="N", help="predictions: 100")
    _add_test_options(parser, required=False)


def _add_command(commands: Commands, name: str, run: Handler) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("--add", type=Path, action="append", metavar="F", help="facts to use beside the model's")
    add("--graph", type=Path, action="append", metavar="F", help="facts to use in their place")
    add("--labels", type=Path, metavar="F", help="names to show, and to accept in queries")
    add("--columns", metavar="S,R,O", help="the tables' columns, by name or by number from 1")
    add("--threads", type=positive, metavar="N", help="CPU threads to use")
    return parser


def _add_test_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument("--test", required=required, type=Path, metavar="F", help="facts to rank")
    parser.add_argument(
        "--known", type=Path, action="append", default=[], metavar="F", help="more facts to filter"
    )


def _add_answer_options(parser: argparse.ArgumentParser, *, top: int) -> None:
    parser.add_argument("--top", type=positive, default=top, metavar="N", help=f"default: {top}")
    parser.add_argument("--proofs", type=natural, default=3, metavar="N", help="for each: 3")


def _model(options: argparse.Namespace) -> "Model":
    add, graph = (paths and _facts(options, *paths) for paths in (options.add, options.graph))
    return datalog.load(options.model).using(add=add, graph=graph, labels=options.labels)


def _facts(options: argparse.Namespace, *paths: Path) -> "Facts":
    return datalog.read(*paths, columns=options.columns)


def _evaluate(options: argparse.Namespace) -> None:
    """Rank test facts against all entities, filtered, with ties at their mean rank."""
    is_first = join_processes()
    known = [_facts(options, path) for path in options.known]
    test = _facts(options, options.test)
    result = _model(options).evaluate(test, known=known, threads=options.threads, distributed=True)
    if not is_first:
        return
    if options.json:
        say_json(result.to_json())
        return
    rows = [*(result.relations.items() if options.by_relation else ()), ("all", result)]
    say_table(
        ["relation", "triples", "MRR", "hits@1", "hits@3", "hits@10"],
        [(name, r.triples, *(f"{x:.4f}" for x in (r.mrr, *r.hits.values()))) for name, r in rows],
    )


def _ask(options: argparse.Namespace) -> int:
    """Answer a query, or check a fact, with proofs."""
    from mollifier.datalog._reading import read_queries

    model = _model(options)
    if options.queries is None:
        _answer(model, options.query, options)
        return 0
    status = 0
    for query in read_queries(options.queries):
        try:
            _answer(model, query, options)
        except MollifierError as error:  # One bad line should not cost the others their answers.
            status = 2
            say(f"error: {error}", file=sys.stderr)
            if options.json:
                say_json({"query": str(query), "answers": [], "error": str(error)})
    return status


def _answer(model: "Model", query: "str | Atom", options: argparse.Namespace) -> None:
    answers = model.ask(query, top=options.top, proofs=options.proofs, new=options.new)
    if options.json:
        say_json({"query": str(query), "answers": [answer.to_json() for answer in answers]})
    else:
        say(f"?- {query}\n{answers or 'No answers: every entity is a stored one.'}\n")


def _predict(options: argparse.Namespace) -> None:
    """List the likeliest missing facts, with proofs."""
    from mollifier.datalog._output.export import WRITERS

    if options.json and options.format not in (None, "jsonl"):
        raise MollifierError(f"--json and --format {options.format} disagree. Give one of them.")
    suffix = options.out.suffix.lower() if options.out else ""
    format_ = options.format or _FORMATS.get(suffix, "jsonl" if options.json else "text")
    if (is_first := join_processes()) and options.out:
        check_out(options)
    names = ("top", "relation", "proofs", "threads")
    asked = {name: getattr(options, name) for name in names}
    answers = _model(options).predict(**asked, distributed=True)
    if not is_first:
        list(answers)  # Its share of the search.
        return
    with contextlib.ExitStack() as stack:
        file: TextIO = sys.stdout
        if options.out:
            path = stack.enter_context(replacing(options.out))
            encoding = "utf-8-sig" if format_ == "csv" else "utf-8"
            file = stack.enter_context(path.open("w", encoding=encoding, newline=""))
        WRITERS[format_](answers, file)
    if options.out:
        _say_written(options)


def _rules(options: argparse.Namespace) -> None:
    """List the rules, with their weights and their counts in the facts."""
    rules = _model(options).rules(top=options.top or None, relation=options.relation)
    if options.json:
        say_json({"rules": [rule.to_json() for rule in rules]})
        return
    lines: Iterable[str] = (getattr(rule, options.format)() for rule in rules)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _report(options: argparse.Namespace) -> None:
    """Write one self-contained HTML page about a model."""
    check_out(options)
    test = options.test and _facts(options, options.test)
    known = [_facts(options, path) for path in options.known]
    _model(options).report(options.out, test=test, known=known, top=options.top)
    _say_written(options)


def _say_written(options: argparse.Namespace) -> None:
    if options.json:
        say_json({"out": str(options.out)})
    else:
        say(f"Wrote {options.out}.")
