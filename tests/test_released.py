"""Whatever the user docs of a release show is still offered. `released.txt` lists it.

Running this file prints what is offered and not listed. Add the lines that the docs now show.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import shlex
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from mollifier import cli, datalog

RELEASED = Path(__file__).with_name("released.txt")
EXAMPLES = files("mollifier") / "examples"

SMALL = "--threads 1 --set max_batches=2 --set copies=1"
COMMANDS = f"""
forth run sum.fs --stack '1 2'
forth trace sum.fs --stack '1 2'
forth invert sum.fs --stack '? 2' --output 5
forth train sort.d4 --train sort.jsonl --valid sort.jsonl --epochs 1 --out sort
forth evaluate sort --test sort.jsonl
forth explain sort
forth explain sort --code
datalog train facts.tsv --test test.tsv --out model --threads 1
datalog train facts.tsv --preset gntp --out soft {SMALL}
datalog evaluate model --test test.tsv
datalog ask model 'speaks(porto, X)'
datalog ask soft 'speaks(porto, X)' --top 20
datalog ask model --queries queries.txt
datalog predict model --top 2
datalog audit model --top 2 --proofs 0
datalog read facts.tsv
datalog ask model 'q(X) :- cityOf(X, Y), speaks(Y, german)'
datalog evaluate model --queries queries.jsonl
datalog run weighted.pl --query 'wet(X)'
datalog rules model --top 2
datalog report model --top 2 --out report.html
datalog run family.pl --query 'elder(X)' --proofs
"""
FILES = {
    "sum.fs": "+",
    "test.tsv": "porto\tspeaks\tportuguese\n",
    "queries.txt": "speaks(nobody, X)\n",
    "queries.jsonl": '{"query": "q(X) :- speaks(porto, X)", "easy": [], "hard": ["portuguese"]}',
    "weighted.pl": "0.5::wet(lawn).",
    "family.pl": "parent(ann, bob). elder(X) :- parent(X, Y).",
}
# The keys under these are the data's own, or are there only if a model has such evidence.
UNPINNED = {"against", "other_proofs", "instead", "bindings", "shapes"}


def parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name in ("self", "cls") or each.name.startswith("_"):
            continue
        yield f"{name}({each.name})"
        if each.default is not each.empty:
            yield f"{name}({each.name}) is optional"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({each.name}) is at {place}"


def members(name, class_):
    fields = dataclasses.fields(class_) if dataclasses.is_dataclass(class_) else ()
    for member in {*vars(class_), *(field.name for field in fields)}:
        function = getattr(class_, member, None)
        if not member.startswith("_"):
            yield f"{name}.{member}"
        is_callable = not member.startswith("_") or member == "__init__"
        if inspect.isroutine(function) and callable(function) and is_callable:
            yield from parameters(f"{name}.{member}", function)


def library():
    for package in ("forth", "datalog", "reproduce"):
        module = importlib.import_module(f"mollifier.{package}")
        for name in module.__all__:
            yield f"{package}.{name}"
            thing = getattr(module, name)
            if inspect.isclass(thing):
                yield from members(f"{package}.{name}", thing)
            elif callable(thing):
                yield from parameters(f"{package}.{name}", thing)


def commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from commands(command)
        elif not isinstance(action, argparse._HelpAction):
            name = f"{parser.prog} {' '.join(action.option_strings) or action.dest}"
            yield from [name] if action.required else [name, f"{name} is optional"]
            yield from (f"{name} {choice}" for choice in action.choices or ())


def keys(value, parent=""):
    """Each key of some JSON, after the key that holds it."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, parent)
    elif isinstance(value, dict) and parent not in UNPINNED:
        for key, item in value.items():
            yield f"{parent}.{key}"
            yield from keys(item, key)


def printed(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        cli.main([*arguments, "--json"])
    return [json.loads(line) for line in out.getvalue().splitlines()]


def outputs():
    """The keys that the commands really print, and the settings that `--set` really takes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in FILES.items():
            Path(name).write_text(text)
        shutil.copy(EXAMPLES / "forth/sort-compare.d4", "sort.d4")
        shutil.copy(EXAMPLES / "forth/sort.jsonl", "sort.jsonl")
        shutil.copy(EXAMPLES / "datalog/geography.tsv", "facts.tsv")
        for arguments in map(shlex.split, COMMANDS.strip().splitlines()):
            name = " ".join(arguments[:2])
            yield from (f"mollifier {name} prints {key}" for key in keys(printed(arguments)))
        settings = datalog.load("model").settings
        flags = [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
        [report] = printed(["datalog", "train", "facts.tsv", "--out", "model", *flags])
        yield from (f"mollifier datalog train --set {name}" for name in report["settings"])


def offered():
    return {*library(), *commands(cli._parser()), *outputs()}


def test_nothing_released_is_gone():
    released = set(RELEASED.read_text("utf-8").splitlines())
    assert "datalog.train(facts) is at 0" in released
    assert sorted(released - offered()) == []


if __name__ == "__main__":
    print(*sorted(offered().difference(RELEASED.read_text("utf-8").splitlines())), sep="\n")
