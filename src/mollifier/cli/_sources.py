"""The flags that say how to read facts, which every `datalog` command shares."""

import argparse
from typing import TYPE_CHECKING

from mollifier import datalog
from mollifier._runtime.files import PathLike

if TYPE_CHECKING:
    from mollifier.datalog import Facts


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns", metavar="S,R,O", help="the tables' columns, by name or by number from 1"
    )


def read_sources(options: argparse.Namespace, *paths: PathLike) -> "Facts":
    """The facts to learn from or to add, with all that the flags bring beside them."""
    return read_facts(options, *paths)


def read_facts(options: argparse.Namespace, *paths: PathLike) -> "Facts":
    """The facts of some files alone, such as those of `--test`."""
    return datalog.read(*paths, columns=options.columns)
