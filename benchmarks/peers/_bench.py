"""Running each side's commands in processes of their own, on the same threads."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from _measure import Measured, measure, mollifier, splits

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@dataclass(frozen=True)
class Bench:
    python: Path
    model: Path
    threads: int
    seeds: int

    def pykeen(self, data: str, *flags: object) -> Measured:
        return measure(
            [self.python, HERE / "pykeen_complex.py", *splits(data), *flags], self.threads
        )

    def datalog(self, *words: object) -> Measured:
        return mollifier("datalog", *words, "--threads", self.threads, threads=self.threads)

    def train(self, data: str, *flags: object) -> Measured:
        return self.datalog("train", splits(data)[0], "--out", self.model, *flags)

    def evaluate(self, test: Path, known: Path) -> Measured:
        return self.datalog("evaluate", self.model, "--test", test, "--known", known)


def peers_python(folder: Path) -> Path:
    """The Python of the peers' environment, with whatever it lacks installed."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    files = ["--requirement", HERE / "requirements.txt", "--constraint", ROOT / "constraints.txt"]
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", *files], check=True, stdout=sys.stderr
    )
    return python
