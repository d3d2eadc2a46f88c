"""Runs the Python and shell examples of the README and the docs as tests.

Each page runs in a folder of its own, which holds a copy of the bundled examples at their path in
a checkout. Put `<!-- skip: next -->` before a block that needs other data or a long time.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser, PythonCodeBlockParser, SkipParser

from mollifier._runtime.datasets import example
from mollifier.cli import main


def enter_own_folder(namespace):
    stack = namespace["_folder"] = contextlib.ExitStack()
    stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
    shutil.copytree(example(""), "src/mollifier/examples")


def leave_folder(namespace):
    namespace["_folder"].close()


def run_shell(block):
    """Each line must succeed. A block that never calls `mollifier` is about installing."""
    text = block.parsed.replace("\\\n", " ").replace("/tmp/", f"{Path.cwd()}/")
    if any(line.startswith("mollifier ") for line in text.splitlines()):
        with contextlib.chdir("."):
            for line in text.splitlines():
                assert run_line(line) == 0, line


def run_line(line):
    """The exit status. `mollifier` runs in this process, which is far quicker."""
    match shlex.split(line, comments=True):
        case ["cd", folder]:
            os.chdir(folder)
        case ["mollifier", *arguments, ">", path]:
            with Path(path).open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
                return main(arguments)
        case ["mollifier", *arguments]:
            return main(arguments)
        case ["gforth" | "swipl" as judge, *_] if not shutil.which(judge):
            pass
        case _:
            return subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, timeout=60).returncode
    return 0


pytest_collect_file = Sybil(
    parsers=[PythonCodeBlockParser(), CodeBlockParser("sh", run_shell), SkipParser()],
    patterns=["*.md"],
    setup=enter_own_folder,
    teardown=leave_folder,
).pytest()
