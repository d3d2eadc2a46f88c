"""The `mollifier` command: arguments in, a library call, and printing."""

import argparse
import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence

from mollifier import __version__
from mollifier._runtime.progress import log
from mollifier.cli import datalog, demo, forth, reproduce
from mollifier.cli._common import say
from mollifier.errors import MollifierError

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        with _notices_on_standard_error():
            status: int | None = options.run(options)
        sys.stdout.flush()
    except MollifierError as error:
        say(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        say("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mollifier", description="Programs that learn.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"mollifier {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, forth, datalog, reproduce):
        module.add_commands(commands)
    return parser


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def _notices_on_standard_error() -> Iterator[None]:
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
