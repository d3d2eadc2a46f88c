"""The flags that say how to read facts, which every `datalog` command shares."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier import datalog
from mollifier._runtime.files import PathLike

if TYPE_CHECKING:
    from mollifier.datalog import Facts
    from mollifier.datalog._graph.schema import Table

_EXTRAS = {
    "negatives": "facts that are known to be false; of a review, the rows marked wrong",
    "nodes": "a row for each entity: its key, then categories, numbers, dates and text",
    "texts": "rows of an entity and its description",
    "values": "rows of an entity, an attribute, and a number or date",
}
_PARSING = ("columns", "encoding", "language", "keys", "types", "empty", "tables", "skip", "when")


def source(text: str) -> PathLike:
    """An argument that is a path or a database's URL, whose `//` a `Path` would lose."""
    return text if "://" in text else Path(text)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading data").add_argument
    for name, holds in _EXTRAS.items():
        add(f"--{name}", type=source, action="append", metavar="F", help=holds)
    add("--columns", metavar="S,R,O", help="the tables' columns, by name or by number from 1")
    add("--encoding", metavar="NAME", help="of text files, such as windows-1252; default: utf-8")
    add("--language", metavar="TAG", help="of the RDF labels and descriptions to use; default: en")
    add(
        "--keys",
        action="append",
        metavar="T.COLUMN[=TABLE]",
        help="T.COLUMN is T's key; T.COLUMN=TABLE points to TABLE; T.COLUMN= points nowhere; "
        "T.A,B is a key of two columns",
    )
    add(
        "--types",
        action="append",
        metavar="COLUMN=TYPE",
        help="what a column holds: category, list, code, text, label, link, number, "
        "decimal-comma, date, day-first, month-first or skip",
    )
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add("--empty", **several, metavar="WORD", help="more spellings of an empty cell")
    add("--tables", **several, metavar="NAME", help="the tables to read; default: all")
    add("--skip", **several, metavar="NAME", help="tables or columns to leave out")
    add(
        "--when",
        action="append",
        metavar="COLUMN",
        help="what dates a fact, or as T.COLUMN a row of T",
    )


def parsing(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `datalog.read` that say how to parse a source."""
    return {name: getattr(options, name, None) for name in _PARSING}


def has_extras(options: argparse.Namespace) -> bool:
    """Whether any flag brings negatives, nodes, texts or values."""
    return any(getattr(options, name) for name in _EXTRAS)


def read_sources(
    options: argparse.Namespace, *paths: PathLike, like: "Facts | tuple[()]" = ()
) -> "Facts":
    """The facts to learn from, or to add to others that they are `like`, with their extras."""
    extras = {name: getattr(options, name) for name in _EXTRAS}
    return datalog.read([], *paths, **extras, **parsing(options), like=like)


def read_facts(
    options: argparse.Namespace, *paths: PathLike, like: "Sequence[Table]" = ()
) -> "Facts":
    """The facts of some files alone, such as those of `--test`."""
    return datalog.read([], *paths, **parsing(options), like=like)
