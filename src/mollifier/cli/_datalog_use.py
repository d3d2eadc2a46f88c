"""Using a trained prover: `evaluate`, `ask`, `predict`, `audit`, `rules` and `report`."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier import datalog
from mollifier._runtime import outputs
from mollifier.cli import _datalog_time
from mollifier.cli._common import (
    Commands,
    add_out,
    check_out,
    join_processes,
    natural,
    positive,
    say,
    say_json,
    say_table,
)
from mollifier.cli._datalog_model import add_model_command, open_model
from mollifier.cli._datalog_time import is_forecast, keywords
from mollifier.cli._sources import read_facts, source
from mollifier.errors import MollifierError, SourceError, printable

if TYPE_CHECKING:
    from mollifier.datalog import Answer, Doubt

_PREDICTIONS = 20
_TABLES, _STATEMENTS = ("text", "jsonl", "csv"), ("nt", "cypher")
_SUFFIXES = {"json": "jsonl", "cql": "cypher", "cyp": "cypher"}  # Beside the formats' own names.


def add_commands(commands: Commands) -> None:
    parser = add_model_command(commands, "evaluate", _evaluate)
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("--queries", type=Path, metavar="F.jsonl", help="queries, with answers")
    _add_test_options(parser, asked)
    parser.add_argument("--by-relation", action="store_true", help="add a row for each relation")

    parser = add_model_command(commands, "ask", _ask)
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("query", nargs="?", metavar="QUERY", help='such as "locatedIn(ghana, X)"')
    asked.add_argument("--queries", type=Path, metavar="F", help="a file with a query a line")
    _add_answer_options(parser, top=5)
    parser.add_argument(
        "--new", action="store_true", help="leave out stored answers; judge a stored fact"
    )

    parser = add_model_command(commands, "predict", _predict)
    _add_answer_options(parser, top=None)
    _add_list_options(parser, (*_TABLES, *_STATEMENTS))
    add = parser.add_argument_group("for a graph database").add_argument
    add("--base", metavar="IRI", help="nt: the prefix of plain names")
    add("--node-key", metavar="NAME", help="cypher: nodes' key property; default: the source's")
    add("--node-label", metavar="NAME", help="cypher: the label that every node has")

    parser = add_model_command(commands, "audit", _audit)
    add = parser.add_argument
    add("--top", type=natural, default=20, metavar="N", help="facts, or 0 for all; default: 20")
    add("--proofs", type=natural, default=1, metavar="N", help="for each alternative; default: 1")
    _add_list_options(parser, _TABLES)

    parser = add_model_command(commands, "rules", _rules)
    add = parser.add_argument
    add("--format", choices=["prolog", "anyburl"], default="prolog", help="default: prolog")
    add("--relation", metavar="NAME", help="only the rules for this relation")
    add("--top", type=natural, default=100, metavar="N", help="rules, or 0 for all; default: 100")

    parser = add_model_command(commands, "report", _report)
    add = parser.add_argument
    add_out(parser, "F.html", "the page to write", required=True)
    add("--top", type=positive, default=100, metavar="N", help="entries in each list; default: 100")
    _add_missing(parser)
    _add_test_options(parser, parser)


def _add_test_options(parser: argparse.ArgumentParser, group: "argparse._ActionsContainer") -> None:
    group.add_argument("--test", type=source, metavar="F", help="facts to rank")
    parser.add_argument(
        "--known",
        type=source,
        action="append",
        default=[],
        metavar="F",
        help="more true facts, which do not count against a rank",
    )


def _add_answer_options(parser: argparse.ArgumentParser, *, top: int | None) -> None:
    add = parser.add_argument
    usual = top or f"{_PREDICTIONS}, or all that reach --min-probability"
    add("--top", type=positive, default=top, metavar="N", help=f"answers to list; default: {usual}")
    add(
        "--proofs", type=natural, default=3, metavar="N", help="for each, 0 is quickest; default: 3"
    )
    _add_missing(parser)
    add("--min-probability", type=float, default=0.0, metavar="P", help="leave out the less likely")
    add("--candidates", type=Path, metavar="F", help="the entities that may be answers")


def _add_missing(parser: argparse.ArgumentParser) -> None:
    meaning = "how many facts the graph lacks, which scales the probabilities"
    parser.add_argument("--missing", type=positive, metavar="N", help=meaning)


def _add_list_options(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument("--relation", metavar="NAME", help="only this relation")
    parser.add_argument("--format", choices=formats, help="default: by the suffix of --out")
    add_out(parser, "F", "default: standard output")


def _answer_options(options: argparse.Namespace) -> dict[str, Any]:
    from mollifier.datalog._reading import read_names

    names = ("top", "proofs", "missing", "min_probability", "threads")
    candidates = options.candidates and read_names(options.candidates, encoding=options.encoding)
    return {name: getattr(options, name) for name in names} | {"candidates": candidates}


def _evaluate(options: argparse.Namespace) -> None:
    """Rank test facts against all entities, filtered, with ties at their mean rank."""
    is_first = join_processes()
    if options.queries:
        if is_first:
            _evaluate_queries(options)
        return
    model = open_model(options)
    test, known = _tests(options, model)
    shared = {} if is_forecast(model) else {"distributed": True}
    result = model.evaluate(test, known=known, threads=options.threads, **shared)
    if not is_first:
        return
    if options.json:
        say_json(result.to_json())
        return
    if not isinstance(result, datalog.Evaluation):  # It is of a table of outcomes.
        say(str(result))
        return
    rows = [*(result.relations.items() if options.by_relation else ()), ("all", result)]
    say_table(
        ["relation", "triples", "MRR", "hits@1", "hits@3", "hits@10"],
        [(name, r.triples, *(f"{x:.4f}" for x in (r.mrr, *r.hits.values()))) for name, r in rows],
    )


def _tests(options: argparse.Namespace, model: Any) -> tuple[Any, list[Any]]:
    """What --test and --known give."""
    if is_forecast(model):
        return _datalog_time.tests(options, model)
    test = options.test and read_facts(options, options.test)
    return test, [read_facts(options, path) for path in options.known]


def _evaluate_queries(options: argparse.Namespace) -> None:
    if is_forecast(model := open_model(options)):
        raise MollifierError("a forecast is measured on dated facts or outcomes. Give --test.")
    result = model.evaluate_queries(options.queries)
    if options.json:
        say_json(result.to_json())
        return
    rows = [*result.shapes.items(), (f"all {result.queries:,}", result.mrr)]
    say_table(["queries", "MRR"], [(shape, f"{mrr:.4f}") for shape, mrr in rows])


def _ask(options: argparse.Namespace) -> int:
    """Answer a query, or check a fact, with proofs."""
    from mollifier.datalog._reading import read_queries

    model, status, queries = open_model(options), 0, [options.query]
    if options.queries is not None:
        queries = read_queries(options.queries, encoding=options.encoding)
    asked = _answer_options(options) | {"new": options.new}
    results = model.ask_many(queries, **keywords(options, model, asked))
    for query, found in zip(queries, results, strict=True):
        if isinstance(found, MollifierError):
            if options.queries is None:
                raise found
            status = 2  # One bad line should not cost the others their answers.
            say(f"error: {found}", file=sys.stderr)
            if options.json:
                say_json({"query": _text_of(query), "answers": [], "error": str(found)})
        elif options.json:
            say_json({"query": str(query), "answers": [answer.to_json() for answer in found]})
        else:
            say(f"?- {query}\n{found or 'No answers.'}\n")
    return status


def _text_of(query: object) -> str:
    """A query, or the line that could not be read as one."""
    if isinstance(query, SourceError):
        return query.span.text.split("\n")[query.span.line - 1]
    return "" if isinstance(query, MollifierError) else str(query)


def _predict(options: argparse.Namespace) -> None:
    """List the likeliest missing facts, with proofs."""
    from mollifier.datalog._output.cypher import cypher
    from mollifier.datalog._output.ntriples import check_base, ntriples

    format_, is_first = _prepare_list(options)
    check_base(options.base)
    model, asked = open_model(options), _answer_options(options)
    asked["proofs"] *= format_ in _TABLES
    asked["top"] = options.top or (None if options.min_probability else _PREDICTIONS)
    asked |= {"relation": options.relation, "distributed": True}
    found = model.predict(**keywords(options, model, asked)).once()
    if format_ == "nt":
        lines = ntriples(found, model.facts, options.base)
    elif format_ == "cypher":
        lines = cypher(found, model.facts, options.node_key, options.node_label)
    else:
        lines = _table(found, format_)
    if is_first:
        _write_lines(lines, format_, options)


def _audit(options: argparse.Namespace) -> None:
    """List the stored facts that the rest of the graph doubts most."""
    format_, is_first = _prepare_list(options)
    if format_ in _STATEMENTS:
        raise MollifierError(
            f"{options.out} would state the doubtful facts. End its name with .csv or .jsonl."
        )
    asked = {name: getattr(options, name) for name in ("relation", "proofs", "threads")}
    found = open_model(options).audit(top=options.top or None, distributed=True, **asked)
    if is_first:
        _write_lines(_table(found, format_), format_, options)


def _prepare_list(options: argparse.Namespace) -> tuple[str, bool]:
    """The format to write, and whether this process writes it."""
    from mollifier.datalog._output.tables import LISTS

    if options.json and options.format not in (None, "jsonl") and not options.out:
        raise MollifierError(f"--json and --format {options.format} disagree. Give one of them.")
    if is_first := join_processes():
        check_out(options, LISTS)
    suffix = options.out.suffix.lower()[1:] if options.out else ""
    by_suffix = suffix if suffix in (*_TABLES, *_STATEMENTS) else _SUFFIXES.get(suffix)
    return options.format or by_suffix or ("jsonl" if options.json else "text"), is_first


def _table(found: "Iterable[Answer | Doubt]", format_: str) -> Iterator[str]:
    from mollifier.datalog._output import tables

    return {"text": tables.text, "jsonl": tables.json_lines, "csv": tables.review}[format_](found)


def _write_lines(lines: Iterable[str], format_: str, options: argparse.Namespace) -> None:
    from mollifier.datalog._output.tables import LISTS

    if not options.out:
        for line in lines:
            if sys.stdout.isatty():  # CSV keeps the line breaks and marks of direction in names.
                line = "\n".join(map(printable, line.replace("\r\n", "\n").split("\n")))
            print(line, end="", flush=True)
        return
    encoding = "utf-8-sig" if format_ == "csv" else "utf-8"  # Excel needs the mark.
    with (
        outputs.writing(options.out, LISTS, force=options.force) as path,
        path.open("w", encoding=encoding, newline="") as file,
    ):
        file.writelines(lines)
    _say_written(options)


def _rules(options: argparse.Namespace) -> None:
    """List the rules, with their weights and their counts in the facts."""
    rules = open_model(options).rules(top=options.top or None, relation=options.relation)
    if options.json:
        say_json({"rules": [rule.to_json() for rule in rules]})
        return
    sys.stdout.write(getattr(rules, options.format)())


def _report(options: argparse.Namespace) -> None:
    """Write one self-contained HTML page, with quality and lists to review."""
    check_out(options, outputs.REPORT)
    model = open_model(options)
    test, known = _tests(options, model)
    asked = {name: getattr(options, name) for name in ("top", "missing", "threads", "force")}
    model.report(options.out, test=test, known=known, **keywords(options, model, asked))
    _say_written(options)


def _say_written(options: argparse.Namespace) -> None:
    if options.json:
        say_json({"out": str(options.out)})
    else:
        say(f"Wrote {options.out}.")
