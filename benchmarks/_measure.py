"""Running a command while measuring its wall time and peak memory, and printing tables."""

import contextlib
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mollifier._runtime.datasets import fetch


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: float
    output: str
    private_mb: float  # The peak without mapped files, which the system may drop. Sampled.

    @property
    def json(self) -> Any:
        """The last line of the output."""
        return json.loads(self.output.splitlines()[-1])


def measure(command: Sequence[object], threads: int = 1, cap_gb: float | None = None) -> Measured:
    """Run `command` in a process of its own, with every numeric library on `threads` threads.

    It cannot allocate more than `cap_gb` of private memory.
    """
    pools = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
    environment = os.environ | {f"{pool}_THREADS": str(threads) for pool in pools}
    words = [str(word) for word in command]
    start = time.perf_counter()
    with (
        subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process,
        ThreadPoolExecutor(1) as watcher,
    ):
        if cap_gb:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (int(cap_gb * 1e9),) * 2)
        private = watcher.submit(lambda: max(_private_mb(process.pid), default=0))
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"failed: {' '.join(words)}")
    return Measured(seconds, usage.ru_maxrss / 1024, output, private.result())


def _private_mb(pid: int) -> Iterator[float]:
    with contextlib.suppress(OSError):
        while found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            yield int(found[1]) / 1024
            time.sleep(0.1)


def mollifier(*arguments: object, threads: int = 1, cap_gb: float | None = None) -> Measured:
    """Measure one `mollifier … --json` command."""
    return measure([sys.executable, "-m", "mollifier", *arguments, "--json"], threads, cap_gb)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row as soon as it is measured."""
    for line in table_lines(header, rows):
        print(line, flush=True)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        yield f"| {' | '.join(map(str, row))} |"


def splits(data: str) -> list[Path]:
    """A benchmark's training, validation and test files."""
    return [fetch(f"{data}/{part}.tsv") for part in ("train", "valid", "test")]
