"""Running a command while measuring its wall time and peak memory, and printing tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: float
    output: str

    @property
    def json(self) -> Any:
        """The last line of the output."""
        return json.loads(self.output.splitlines()[-1])


def measure(command: Sequence[object], threads: int = 1) -> Measured:
    """Run `command` in a process of its own, with every numeric library on `threads` threads."""
    pools = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
    environment = os.environ | {f"{pool}_THREADS": str(threads) for pool in pools}
    words = [str(word) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(words)}")
    return Measured(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def mollifier(*arguments: object, threads: int = 1) -> Measured:
    """Measure one `mollifier … --json` command."""
    return measure([sys.executable, "-m", "mollifier", *arguments, "--json"], threads)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
