"""The flags for forecasts, and what `train` and the commands that open a model do with one."""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier import datalog
from mollifier._runtime.files import PathLike
from mollifier.cli._common import Commands, say, say_json
from mollifier.cli._sources import parsing
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog import Facts, Forecast

# What the commands pass to a model of missing facts, and a forecast has no use for.
_UNUSED = {"missing": "--missing", "new": "--new"}


def add_commands(commands: Commands) -> None:
    add = commands.choices["train"].add_argument_group("forecasts, with --when").add_argument
    add(
        "--outcomes",
        type=lambda text: text if ":-" in text else Path(text),
        metavar="F|RULE",
        help="a table of entity, date and outcome, or a rule such as "
        "\"buys(C) :- 'orders.customer'(_, C)\"; default: forecast links",
    )
    add("--within", metavar="SPAN", help="how far ahead to forecast, such as 30d")
    for name in ("ask", "predict", "report"):
        commands.choices[name].add_argument(
            "--at",
            metavar="DATE",
            help="of a forecast: use only what is dated before this; default: the day after the "
            "last fact",
        )


def is_forecast(model: object) -> bool:
    """Told without importing the code for forecasts, which a model of a graph does not need."""
    return not isinstance(model, datalog.Model)


def asks_for_forecast(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) for name in ("when", "outcomes", "within"))


def dating_lines(facts: "Facts") -> list[str]:
    """How each table is dated, or the flag that would date it."""
    if not (facts.when or facts.tables):
        return []
    from mollifier.datalog._time import dating

    return dating.lines(facts)


def keywords(options: argparse.Namespace, model: object, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for a model's `ask_many`, `predict` or `report`, as its kind takes them."""
    if not is_forecast(model):
        if options.at is not None:
            raise MollifierError("--at needs a forecast. Train one with --when.")
        return given
    for name, flag in _UNUSED.items():
        if given.get(name):
            raise MollifierError(f"a forecast has no use for {flag}. Leave it out.")
    unused = {*_UNUSED, "distributed", *["threads"] * ("force" not in given)}
    return {name: each for name, each in given.items() if name not in unused} | {"at": options.at}


def read_dated(options: argparse.Namespace, like: "Facts", *paths: PathLike) -> "Facts":
    """Sources that are dated as a model's own were, unless --when names other columns."""
    flags: dict[str, Any] = parsing(options) | {"when": options.when or like.when}
    return datalog.read([], *paths, **flags, like=like)


def read_test(options: argparse.Namespace, facts: "Facts", outcomes: object, path: PathLike) -> Any:
    """Dated facts, or if there are `outcomes` a table of those."""
    if not outcomes:
        return read_dated(options, facts, path)
    from mollifier.datalog._time.outcomes import given

    return given.opened(path, options.encoding)


def train(options: argparse.Namespace, facts: "Facts", more: dict[str, Any], start: float) -> None:
    """Train, save, and test if there is a test. `more` are the keywords that all models take."""
    valid, test = (
        path and read_test(options, facts, options.outcomes, path)
        for path in (options.valid, options.test)
    )
    outcomes = options.outcomes
    if isinstance(outcomes, Path):
        outcomes = read_test(options, facts, outcomes, outcomes)
    model: Any = datalog.train(facts, valid=valid, outcomes=outcomes, within=options.within, **more)
    model.save(options.out, force=options.force)
    seconds, summary = time.perf_counter() - start, model.summary
    known = [] if valid is None or outcomes else [valid]
    result = None if test is None else model.evaluate(test, known=known, threads=options.threads)
    if options.json:
        shown = ("facts", "entities", "relations", "choices", "stopped")
        report = {name: getattr(summary, name) for name in shown} | {"seconds": seconds}
        report |= {"valid": summary.quality, "valid_mrr": summary.quality.get("mrr")}
        say_json(report | ({"test": result.to_json()} if result else {}))
        return
    say(f"Saved {options.out} after {seconds:.1f} s.")
    if result:
        say(
            f"Test: {result}"
            if outcomes
            else f"Test MRR {result.mrr:.4f} on {result.triples:,} facts."
        )


def tests(options: argparse.Namespace, model: "Forecast") -> tuple[Any, list[Any]]:
    """What --test and --known give."""
    test, *known = (
        path and read_test(options, model.facts, model.outcome, path)
        for path in (options.test, *options.known)
    )
    return test, known
