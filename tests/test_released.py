"""Whatever a release offered is still offered. `released.txt` lists it, and only ever grows.

To add today's names and flags to it, run this file.
"""

import argparse
import dataclasses
import importlib
import inspect
from pathlib import Path

from mollifier import cli

RELEASED = Path(__file__).with_name("released.txt")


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
        if inspect.isroutine(function) and (member == "__init__" or not member.startswith("_")):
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
            yield name if action.required else f"{name} is optional"
            yield from (f"{name} {choice}" for choice in action.choices or ())


def offered():
    return {*library(), *commands(cli._parser())}


def test_nothing_released_is_gone():
    released = set(RELEASED.read_text("utf-8").splitlines())
    assert "datalog.train(facts) is at 0" in released
    assert sorted(released - offered()) == []


if __name__ == "__main__":
    lines = offered().union(RELEASED.read_text("utf-8").splitlines())
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
