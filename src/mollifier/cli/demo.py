"""`mollifier demo`: a table, a graph and a sketch, from examples that ship with the package."""

import argparse
import csv
import random
from collections.abc import Callable
from typing import Any

from mollifier import datalog, forth
from mollifier._runtime.datasets import example
from mollifier._runtime.files import read_text
from mollifier.cli._common import Commands, add_command, say, say_json

_ROWS = ("flat3", "flat6", "flat13")  # Of the table, shown before and after it is filled.
_DIGITS = 24
_QUERIES = ("locatedIn(ghana, X)", "speaks(porto, X)", "cityOf(X, austria)")

Show = Callable[[str], None]


def add_commands(commands: Commands) -> None:
    add_command(commands, "demo", _demo)


def _demo(options: argparse.Namespace) -> None:
    """Fill a table, complete a graph and train a sketch, all from bundled examples."""
    show = (lambda text: None) if options.json else say
    results = {"fill": _fill(show), "datalog": _prove(show), "forth": _sort(show)}
    if options.json:
        say_json(results)


def _fill(show: Show) -> dict[str, Any]:
    path = example("datalog/flats.csv")
    header, *rows = csv.reader(read_text(path).splitlines())
    shown = {row[0]: row for row in rows if row[0] in _ROWS}
    show(f"A table of {len(rows)} flats has some empty cells:\n")
    show(_aligned([header, *shown.values()]))
    filled = datalog.fill(path)
    cells = [cell for cell in filled.cells if cell.subject in shown]
    for cell in cells:
        shown[cell.subject][header.index(cell.column)] = f"[{cell.value}]"
    show(f"\nIt comes back filled:\n\n{_aligned([header, *shown.values()])}\n\n{filled}")
    show(f"\nEach new cell has its reasons:\n\n{cells[0].answer}")
    return {"columns": filled.columns.to_json(), "cells": [cell.to_json() for cell in cells]}


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _prove(show: Show) -> dict[str, Any]:
    show("\nA graph of geography with a few facts missing, and no rules.\n")
    model = datalog.train(example("datalog/geography.tsv"))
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


def _sort(show: Show) -> dict[str, Any]:
    source = read_text(example("forth/sort-compare.d4"))
    show(f"\nA Forth sketch, with a slot in braces where the comparison should be:\n\n{source}")
    sketch = forth.Sketch(source, name="sort-compare.d4")
    examples = forth.read_examples(example("forth/sort.jsonl"))
    training = forth.train(sketch, examples)
    show(f"It learns from {len(examples)} sorted lists of two to four digits.\n{training}\n")
    show(f"{forth.explain(sketch)}\n")
    digits = random.Random(0).choices(range(10), k=_DIGITS)
    result = sketch.run([*digits, _DIGITS])
    show(f"Now it runs exactly, on {_DIGITS} digits:")
    show(f"  in   {' '.join(map(str, digits))}\n  out  {' '.join(map(str, result))}")
    return {
        "examples": len(examples),
        "seconds": training.seconds,
        "input": digits,
        "output": result,
        "sorted": result == sorted(digits, reverse=True),
    }
