"""`mollifier datalog fill`."""

import argparse
import json
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mollifier import datalog
from mollifier._runtime.progress import log, progress
from mollifier.cli._common import (
    Commands,
    add_command,
    add_learning_options,
    add_out,
    say,
    seconds,
)
from mollifier.cli._sources import add_source_options, parsing, source

if TYPE_CHECKING:
    from mollifier.datalog import Filled

_CELLS_SHOWN = 20  # Without --out or --review, so many cells are printed.
_BESIDE = ("nodes", "texts", "values", "negatives")
_SETTINGS = (
    "out",
    "review",
    "model",
    "column",
    "min_probability",
    "force",
    "seed",
    "threads",
    "time",
)
# Flags of `train` that only bear on a graph's links. With them, a command line for it works here.
_OF_LINKS = (
    *("valid", "test", "rules", "templates", "mentions", "encoder", "labels", "preset", "effort"),
    *("depth", "epochs", "max-facts", "set"),
)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "fill", _fill)
    add = parser.add_argument
    add("sources", nargs="*", type=source, metavar="SOURCE", help="tables, databases and reviews")
    add_out(parser, "F", "the source in its own shape; for a database, UPDATE statements in F.sql")
    add("--review", type=Path, metavar="F", help="the cells with their reasons, as a CSV to mark")
    add("--model", type=Path, metavar="M", help="what `train` wrote; default: learn from SOURCE")
    several = {"action": "append", "default": [], "metavar": "C"}
    add("--column", "--target", **several, help="a column to fill; default: all")  # type: ignore[arg-type]
    add(
        "--min-probability",
        type=float,
        default=0.5,
        metavar="P",
        help="write no less likely value; 0 fills every cell that can hold one; default: 0.5",
    )
    add("--add", type=source, action="append", default=[], metavar="F", help="a marked review")
    add("--remove", type=source, action="append", metavar="F", help="stored cells that are wrong")
    add("--time", type=seconds, metavar="SECONDS", help="begin no further column after this")
    for name in _OF_LINKS:
        add(f"--{name}", help=argparse.SUPPRESS)
    add("--chain", action="store_true", default=None, help=argparse.SUPPRESS)
    add_learning_options(parser)
    add_source_options(parser)


def _fill(options: argparse.Namespace) -> None:
    """Fill the empty cells of a table or a database, and say how good each column's values are.

    The source is never changed. A marked review among the sources is applied to the copy.
    """
    given = vars(options)
    for name in (name for name in (*_OF_LINKS, "chain") if given[name.replace("-", "_")]):
        log.warning("--%s bears only on the links of a graph, and is not used for cells.", name)
    settings = {name: given[name] for name in (*_SETTINGS, *_BESIDE)} | parsing(options)
    settings["negatives"] = [*(options.negatives or ()), *(options.remove or ())] or None
    filled = datalog.fill(*options.sources, *options.add, **settings)
    if options.json:
        _say_json(filled)
    else:
        _say(filled, options)


def _say_json(filled: "Filled") -> None:
    """One cell at a time, since the reasons of a million would not fit in memory."""
    write = sys.stdout.write
    write(f'{{"columns": {json.dumps(filled.columns.to_json())}, "cells": [')
    with progress("Giving reasons", len(filled.cells)) as advance:
        for place, cell in enumerate(filled.cells):
            write(", " * bool(place) + json.dumps(cell.to_json(), allow_nan=False))
            advance()
    write("]}\n")


def _say(filled: "Filled", options: argparse.Namespace) -> None:
    say(repr(filled))
    if written := [str(path) for path in (options.out, options.review) if path]:
        count = len(filled.cells)
        say(f"\nWrote {' and '.join(written)}, with {count:,} new cell{'s' * (count != 1)}.")
    elif filled.cells:
        say()
        for cell in islice(filled.cells, _CELLS_SHOWN):
            say(cell)
        if (rest := len(filled.cells) - _CELLS_SHOWN) > 0:
            say(f"… and {rest:,} more.")
        say("\nNothing was written. Give --out for a filled copy, or --review for the reasons.")
