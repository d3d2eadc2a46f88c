"""What the commands that open a model share: their flags, and the model as those change it."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier import datalog
from mollifier.cli._common import Commands, Handler, add_command, positive
from mollifier.cli._datalog_time import is_forecast, read_dated
from mollifier.cli._sources import add_source_options, has_extras, read_facts, read_sources, source
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog import Model


def add_model_command(commands: Commands, name: str, run: Handler) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="the file that `train` wrote")
    add("--threads", type=positive, metavar="N", help="CPU threads to use; default: all")
    add = parser.add_argument_group("other facts and names, without training again").add_argument
    add("--add", type=source, action="append", metavar="F", help="facts to use beside the model's")
    add("--graph", type=source, action="append", metavar="F", help="facts to use in their place")
    add("--remove", type=source, action="append", metavar="F", help="stored facts to leave out")
    add("--labels", type=Path, action="append", metavar="F", help="names to show and to ask by")
    add_source_options(parser)
    return parser


def open_model(options: argparse.Namespace) -> "Model":
    from mollifier.datalog._graph import editing

    model, added = datalog.load(options.model), options.add or []
    if is_forecast(model):
        return _with_more(options, model)
    like = model.facts if (added or has_extras(options)) and not options.graph else ()
    tables = editing.emptied(model._graph).facts.tables if options.graph else ()
    return model.using(
        add=read_sources(options, *added, like=like) if added or has_extras(options) else None,
        graph=options.graph and read_facts(options, *options.graph, like=tables),
        **read_beside(options),
    )


def _with_more(options: argparse.Namespace, forecast: Any) -> Any:
    from mollifier.datalog._graph import editing

    if has_extras(options):
        raise MollifierError("a forecast takes further rows and facts by --add or --graph alone.")
    if options.graph:
        like = replace(editing.emptied(forecast._graph).facts, when=forecast.facts.when)
        forecast = forecast.using(graph=read_dated(options, like, *options.graph))
    added = options.add and read_dated(options, forecast.facts, *options.add)
    return forecast.using(add=added, **read_beside(options))


def read_beside(options: argparse.Namespace) -> dict[str, Any]:
    """What `--labels` and `--remove` give, as the keywords of `train` and `using`."""
    from mollifier.datalog._reading import read_false, read_labels

    labels, remove, encoding = options.labels, options.remove, options.encoding
    return {
        "labels": labels and read_labels(labels, encoding=encoding, language=options.language),
        "remove": remove and read_false(remove, columns=options.columns, encoding=encoding),
    }
