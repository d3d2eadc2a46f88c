"""What the commands share: ways to declare arguments, and ways to print."""

import argparse
import json
import logging
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

from mollifier._runtime.files import INTERRUPTED
from mollifier._runtime.outputs import Kind, guard
from mollifier._runtime.progress import log
from mollifier._runtime.workers import is_first_process
from mollifier.errors import MollifierError, printable

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any

Handler = Callable[[argparse.Namespace], int | None]

_OUTPUTS = ("out", "review")
_PATHS_AS_TEXT = ("encoder", "outcomes")  # Options that hold a path, or something else.
_JSON = json.JSONEncoder(allow_nan=False, check_circular=False)


class _ShortUsage(argparse.HelpFormatter):
    """A usage line with only what a command needs. Every mistake in the arguments prints it."""

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(f"{prog} [options]", **options)

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: str | None = None) -> None:
        groups = [group for group in groups if group.required]
        choices = [action for group in groups for action in group._group_actions]
        needed = [a for a in actions if a.required or not a.option_strings or a in choices]
        super().add_usage(usage, needed, groups, prefix)


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    """Add a command, such as `forth`, that has commands of its own."""
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def add_command(commands: Commands, name: str, run: Handler) -> argparse.ArgumentParser:
    """Add a command that takes `--json`. The handler's docstring is its help."""
    text = run.__doc__ or ""
    summary = text.partition("\n")[0]
    parser = commands.add_parser(
        name, help=summary, description=text, allow_abbrev=False, formatter_class=_ShortUsage
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.set_defaults(run=run)
    return parser


def add_learning_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that learns."""
    parser.add_argument("--seed", type=natural, default=0, metavar="N", help="default: 0")
    parser.add_argument("--threads", type=positive, metavar="N", help="CPU threads to use")
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")


def add_out(
    parser: argparse.ArgumentParser, metavar: str, meaning: str, *, required: bool = False
) -> None:
    """Add `--out` and `--force`. The command then calls `check_out` before its work."""
    parser.add_argument("--out", required=required, type=Path, metavar=metavar, help=meaning)
    parser.add_argument(
        "--force", action="store_true", help="replace a file with verdicts, or of another kind"
    )


def natural(text: str) -> int:
    """An argument that is a whole number from 0 up."""
    return _whole_number(text, least=0)


def positive(text: str) -> int:
    """An argument that is a whole number from 1 up."""
    return _whole_number(text, least=1)


def seconds(text: str) -> float:
    """An argument that is a length of time."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"found {text!r}; give a number of seconds above 0")
    return float(text)


def _whole_number(text: str, least: int) -> int:
    if not text.isdecimal() or not least <= int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"found {text!r}; give a whole number from {least} up")
    return int(text)


def check_out(options: argparse.Namespace, kind: Kind, flag: str = "out") -> None:
    """Refuse, before any long work, an output that `outputs.guard` does not allow.

    `flag` is `out` or `review`. Every other path or URL among the options is a source.
    """
    if (path := getattr(options, flag)) is None:
        return
    for other in _OUTPUTS:
        same = other != flag and getattr(options, other, None)
        if same and same.resolve() == path.resolve():
            raise MollifierError(f"--{flag} and --{other} are both {path}. Name two files.")
    guard(path, kind, sources=sources_in(options), force=options.force)


def sources_in(options: argparse.Namespace) -> list[str | Path]:
    """The paths and URLs that a command reads."""
    return [
        each
        for name, value in vars(options).items()
        for each in (value if type(value) is list else [value])
        if name not in _OUTPUTS
        and (
            isinstance(each, Path)
            or (type(each) is str and ("://" in each or name in _PATHS_AS_TEXT))
        )
    ]


def place_for_interrupted(out: Path) -> Path:
    """Where to save a model whose training was interrupted, so that no earlier one is lost."""
    if not out.exists() or not out.stat().st_size:
        return out
    log.info("Interrupted, so the earlier %s is kept.", out)
    return Path(f"{out}{INTERRUPTED}")


def join_processes() -> bool:
    """Begin a command whose work `torchrun` shares. Says whether this process prints and writes."""
    if not (is_first := is_first_process()):
        log.setLevel(logging.ERROR)
    return is_first


def say(text: object = "", file: TextIO | None = None) -> None:
    """Print for people. Users' text cannot steer the terminal."""
    print("\n".join(map(printable, str(text).split("\n"))), file=file)


def say_json(value: object) -> None:
    """Print one line for programs."""
    sys.stdout.write(f"{_JSON.encode(value)}\n")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    lines = [[printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
