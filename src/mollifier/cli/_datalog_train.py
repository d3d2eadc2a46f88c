"""`mollifier datalog train` and `tune`."""

import argparse
import contextlib
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier import datalog
from mollifier._runtime.files import CHECKPOINT
from mollifier._runtime.outputs import DATALOG_MODEL
from mollifier._runtime.progress import log
from mollifier._runtime.workers import is_first_process
from mollifier.cli import _datalog_time
from mollifier.cli._common import (
    Commands,
    add_command,
    add_learning_options,
    add_out,
    check_out,
    join_processes,
    natural,
    place_for_interrupted,
    positive,
    say,
    say_json,
    seconds,
)
from mollifier.cli._datalog_model import read_beside
from mollifier.cli._sources import add_source_options, read_facts, read_sources, source
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog import Model

_SETTING_FLAGS = ("effort", "depth", "epochs", "max_facts", "chain")
_INPUTS = ("rules", "templates", "mentions", "encoder", "target")
_OPTIONS = ("preset", "seed", "threads", "device", "time")


def add_commands(commands: Commands) -> None:
    train = add_command(commands, "train", _train)
    _add_options(train)
    train.add_argument("--time", type=seconds, metavar="SECONDS", help="stop with the best so far")
    train.add_argument("--resume", action="store_true", help="go on from MODEL.checkpoint")
    tune = add_command(commands, "tune", _tune)
    _add_options(tune)
    tune.add_argument("--time", type=seconds, default=300, metavar="SECONDS", help="default: 300")


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("facts", nargs="*", type=source, metavar="FACTS", help="tables, graphs or databases")
    add_out(parser, "MODEL", "the file to write", required=True)
    add("--valid", type=source, metavar="F", help="validation facts; default: a held-out slice")
    add("--test", type=source, metavar="F", help="test facts: checked for leaks, and then ranked")
    add("--rules", type=Path, metavar="F", help="rules that you know")
    add("--templates", type=Path, metavar="F", help="rules with predicates to learn")
    add("--mentions", type=Path, metavar="F", help="facts whose relation is a phrase")
    add("--encoder", metavar="NAME_OR_FOLDER", help="a sentence encoder for texts and mentions")
    add(
        "--labels",
        type=Path,
        action="append",
        metavar="F",
        help="names to show, and to accept in queries",
    )
    add("--remove", type=source, action="append", metavar="F", help="facts to leave out")
    add("--target", action="append", default=[], metavar="R", help="a relation to spend effort on")
    add("--preset", choices=["default", "gntp", "ntp"], default="default")
    add("--effort", type=float, metavar="X", help="4 buys the last thousandths; default: 1")
    add("--depth", type=natural, metavar="N", help="how deeply rules call rules in soft proofs")
    add("--chain", action="store_true", default=None, help="apply rules to their own conclusions")
    add("--epochs", type=natural, metavar="N", help="the most epochs of soft unification")
    add("--max-facts", type=positive, metavar="N", help="the most facts that rules may derive")
    add("--set", type=_setting, action="append", metavar="NAME=VALUE", help="any setting")
    add_learning_options(parser)
    add_source_options(parser)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"found {text!r}; write NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _train(options: argparse.Namespace) -> int:
    """Learn to complete a table of facts."""
    if _datalog_time.asks_for_forecast(options):
        check_out(options, DATALOG_MODEL)
        start, facts = time.perf_counter(), read_sources(options, *options.facts)
        _datalog_time.train(options, facts, _keywords(options), start)
        return 0
    checkpoint = Path(f"{options.out}{CHECKPOINT}")
    model = _learn(options, datalog.train, checkpoint=checkpoint, resume=options.resume)
    if model.summary.stopped != "finished":
        log.info("Training stopped early. To go on, give the same command with --resume.")
    elif is_first_process():
        checkpoint.unlink(missing_ok=True)
    return 130 if model.summary.stopped == "interrupt" else 0


def _tune(options: argparse.Namespace) -> None:
    """Search for the settings that validate best, and keep that model."""
    _learn(options, datalog.tune)


def _learn(options: argparse.Namespace, learn: Any, **more: Any) -> "Model":
    if join_processes():
        check_out(options, DATALOG_MODEL)
    start = time.perf_counter()
    facts = read_sources(options, *options.facts)
    valid, test = (path and read_facts(options, path) for path in (options.valid, options.test))
    more |= _keywords(options)
    model: Model = learn(facts, valid=valid, test=test, distributed=True, **more)
    if is_first_process():
        _save(model, options)
    elapsed = time.perf_counter() - start
    known = [] if valid is None else [valid]
    compute = {"threads": options.threads, "distributed": True}
    result = None if test is None else model.evaluate(test, known=known, **compute)
    if is_first_process():
        _show(options, model, elapsed, result)
    return model


def _keywords(options: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(options, name) for name in _SETTING_FLAGS}
    settings = {name: value for name, value in flags.items() if value is not None}
    settings.update(options.set or ())
    given = {name: getattr(options, name) for name in (*_INPUTS, *_OPTIONS)}
    return read_beside(options) | given | {"settings": settings}


def _save(model: "Model", options: argparse.Namespace) -> None:
    """A model that Ctrl-C cut short replaces only another such model."""
    if model.summary.stopped == "interrupt" and not _was_interrupted(options.out):
        options.out = place_for_interrupted(options.out)
    model.save(options.out, force=options.force)


def _was_interrupted(path: Path) -> bool:
    with contextlib.suppress(MollifierError):
        return datalog.load(path).summary.stopped == "interrupt"
    return False


def _show(
    options: argparse.Namespace, model: "Model", elapsed: float, test: "datalog.Evaluation | None"
) -> None:
    summary = model.summary
    if options.json:
        shown = ("facts", "entities", "relations", "choices", "stopped", "missing")
        report = {name: getattr(summary, name) for name in shown} | {"seconds": elapsed}
        report |= {"valid_mrr": summary.curve[-1][1] if summary.curve else None}
        say_json(report | {"settings": model.settings} | ({"test": test.to_json()} if test else {}))
        return
    say(f"Saved {options.out} after {elapsed:.1f} s.")
    if test:
        say(f"Test MRR {test.mrr:.4f} on {test.triples:,} facts.")
