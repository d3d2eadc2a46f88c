"""Progress and notices. They go through the `mollifier` logger, which the command turns on."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger("mollifier")

_SECONDS_BETWEEN_LINES = 5.0

Advance = Callable[..., None]


@contextlib.contextmanager
def progress(task: str, total: int) -> Iterator[Advance]:
    """Give `advance(steps=1, note="")`, which moves a bar on a terminal and else logs a line."""
    on_screen = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    with (_bar if on_screen else _lines)(task, total) as advance:
        yield advance


@contextlib.contextmanager
def _bar(task: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    name, remark = (
        TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[note]}")
    )
    columns = (name, BarColumn(), MofNCompleteColumn(), remark)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        row = bar.add_task(task, total=total, note="")
        yield lambda steps=1, note="": bar.update(row, advance=steps, note=note)


@contextlib.contextmanager
def _lines(task: str, total: int) -> Iterator[Advance]:
    done, last = 0, time.monotonic()

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal done, last
        done = min(done + steps, total)
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("%s", f"{task}: {done}/{total} {note}".rstrip())

    yield advance
