"""`mollifier reproduce`."""

import argparse
import textwrap
from collections.abc import Sequence
from pathlib import Path

from mollifier import reproduce
from mollifier.cli._common import (
    Commands,
    add_command,
    add_learning_options,
    positive,
    say_json,
    say_table,
)

# With the figures, a task and its metric fill 80 columns. A longer task's name is wrapped.
_NAMES_WIDTH, _LEAST_TASK_WIDTH = 52, 24


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "reproduce", _reproduce)
    parser.add_argument("name", choices=reproduce.EXPERIMENTS)
    parser.add_argument("--seeds", type=positive, metavar="N", help="runs to average in each row")
    parser.add_argument("--only", metavar="TEXT", help="run only the tasks whose name holds TEXT")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="draw the figures here")
    add_learning_options(parser)


def _reproduce(options: argparse.Namespace) -> None:
    """Run an experiment of the thesis, and set our figures beside its own."""
    rows = reproduce.run(
        options.name,
        seeds=options.seeds,
        only=options.only,
        plots=options.plots,
        seed=options.seed,
        threads=options.threads,
        device=options.device,
    )
    if options.json:
        say_json({"rows": [row._asdict() for row in rows]})
        return
    width = max(_LEAST_TASK_WIDTH, _NAMES_WIDTH - max(len(row.metric) for row in rows))
    cells: list[Sequence[object]] = []
    for row in rows:
        first, *more = textwrap.wrap(row.task, width, subsequent_indent="  ")
        cells.append((first, row.metric, _figure(row.thesis), _figure(row.ours), row.seeds))
        cells += [(line, "", "", "", "") for line in more]
    say_table(["task", "metric", "thesis", "ours", "seeds"], cells)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
