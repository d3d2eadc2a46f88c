"""`mollifier demo`: both interpreters learn from examples that ship with the package."""

import argparse
from importlib import resources
from typing import Any

from mollifier import datalog
from mollifier._progress import log
from mollifier.cli._common import Commands, add_command, say, say_json

_QUERIES = ("locatedIn(ghana, X)", "speaks(porto, X)", "cityOf(X, austria)")


def add_commands(commands: Commands) -> None:
    add_command(commands, "demo", _demo)


def _demo(options: argparse.Namespace) -> None:
    """Train both interpreters on bundled examples, and show what they learned."""
    from mollifier.cli import _demo_forth

    results = {"forth": _demo_forth.run(options.json), "datalog": _prove(options.json)}
    if options.json:
        say_json(results)


def _prove(as_json: bool) -> dict[str, Any]:
    show = (lambda text: None) if as_json else say
    show("\nDatalog: a table of geography with a few facts missing, and no rules.\n")
    log.info("The first run compiles the search, which takes a few seconds.")
    table = resources.files("mollifier") / "examples" / "datalog" / "geography.tsv"
    with resources.as_file(table) as path:
        model = datalog.train(path)
    rules = model.rules(top=4)
    show("\nThe rules that it found:")
    for rule in rules:
        show(f"  {rule}   ({rule.correct} of its {rule.predictions} conclusions are stored)")
    answers = {query: model.ask(query, top=1, proofs=2, new=True)[0] for query in _QUERIES}
    for query, answer in answers.items():
        show(f"\n?- {query}\n{answer}")
    return {
        "rules": [rule.to_json() for rule in rules],
        "queries": [{"query": q, "answers": [answer.to_json()]} for q, answer in answers.items()],
    }
