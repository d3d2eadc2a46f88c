"""The `mollifier` command: arguments in, a library call, and printing."""

import argparse
import atexit
import codecs
import contextlib
import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TextIO

from mollifier import __version__
from mollifier._runtime.progress import log
from mollifier.cli import datalog, demo, forth, reproduce
from mollifier.cli._common import say
from mollifier.errors import MollifierError, without_secrets

__all__ = ["main"]

_PLAIN = str.maketrans("└├│─−≈→←", "`||--~><")  # What proof trees are drawn with.
_arguments: list[str] = []  # Those of the running command, whose passwords no message shows.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Without `arguments`, it owns the process."""
    if arguments is None:
        _own_the_process()
        _collect_less()
    _arguments[:] = sys.argv[1:] if arguments is None else arguments
    try:
        try:
            options = _parser().parse_args(arguments)
            with _notices_on_standard_error():
                return options.run(options) or 0
        finally:
            sys.stdout.flush()
    except MollifierError as error:
        _tell(f"error: {error}")
        return 2
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has seen enough.
            return 141
        _tell(f"error: cannot use {error.filename or 'the output'}: {error.strerror or error}.")
        return 2
    except BaseException as error:
        if not _is_interrupt(error):
            raise
        _tell("Interrupted.")
        return 130


def _own_the_process() -> None:
    """Let no encoding of the output, and no Ctrl-C at an awkward moment, give a traceback."""
    codecs.register_error("mollifier", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="mollifier")

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Another ends the clean-up too, at once.
        raise KeyboardInterrupt

    def unraisable(report: "sys.UnraisableHookArgs") -> None:
        if _is_interrupt(report.exc_value):  # In a callback of the compiler, or during exit.
            _tell("Interrupted.")
            os._exit(130)
        sys.__unraisablehook__(report)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = unraisable


def _collect_less() -> None:
    """Imports and the compiler make many objects that last. Searching them for cycles is slow."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _spell_out(error: Any) -> tuple[str, int]:
    """ASCII for characters that the output's encoding lacks."""
    text = error.object[error.start : error.end].translate(_PLAIN)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _is_interrupt(error: BaseException | None) -> bool:
    """Compiled code and imports pass Ctrl-C on wrapped in other exceptions."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _tell(text: str) -> None:
    """Write to standard error. If that is full or closed, the work goes on without it."""
    try:
        say(_masked(text), file=sys.stderr)
    except OSError:
        _discard(sys.stderr)


def _masked(text: str) -> str:
    """A password may hold spaces, so only the argument that it came in shows where it ends."""
    for argument in _arguments:
        for spelling in (argument, str(Path(argument))):
            text = text.replace(spelling, without_secrets(spelling, spaces=True))
    return without_secrets(text)


def _discard(stream: TextIO) -> None:
    """Drop what `stream` could not write, which would fail again at exit."""
    with contextlib.suppress(OSError), Path(os.devnull).open("w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(_masked(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mollifier", description="Programs that learn.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"mollifier {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, forth, datalog, reproduce):
        module.add_commands(commands)
    return parser


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _tell(prefix + record.getMessage())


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
