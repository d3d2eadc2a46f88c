"""How long a command takes when nothing has been compiled yet, against `import torch`.

Each run has an empty Numba cache of its own, and Python's byte code in place, as after `pip
install`. Commands take turns with the import, and each figure is the median of several rounds.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from _measure import measure, print_table, splits

from mollifier._runtime.datasets import example

ROUNDS = 3


def commands(folder):
    forth, rules, model = folder / "square.d4", folder / "path.pl", folder / "geography.mollifier"
    forth.write_text(": SQUARE DUP * ; SQUARE")
    rules.write_text("edge(a, b). path(X, Y) :- edge(X, Y).")
    table, sketch = example("datalog/geography.tsv"), example("forth/sort-compare.d4")
    flats = example("datalog/flats.csv")
    lists = ["--train", example("forth/sort.jsonl"), "--out", folder / "sort.mollifier"]
    return {
        "`mollifier --help`": ["--help"],
        "an exact Forth run": ["forth", "run", forth, "--stack", "7"],
        "an exact Datalog run": ["datalog", "run", rules, "--query", "path(a, X)"],
        "`forth train` on the bundled sketch": ["forth", "train", sketch, *lists],
        "`fill` of the bundled table": ["datalog", "fill", flats, "--out", folder / "filled.csv"],
        "`datalog train` on the bundled graph": ["datalog", "train", table, "--out", model],
        "`ask` on that model": ["datalog", "ask", model, "speaks(porto, X)"],
        "`predict`": ["datalog", "predict", model],
        "`rules`": ["datalog", "rules", model],
        "`audit`": ["datalog", "audit", model],
        "`report`": ["datalog", "report", model, "--out", folder / "report.html"],
        "`mollifier demo`": ["demo"],
    }


def seconds(folder, *arguments, cache=None):
    os.environ["NUMBA_CACHE_DIR"] = cache or tempfile.mkdtemp(dir=folder)
    return measure([sys.executable, *arguments]).seconds


def compiling(folder):
    """What the first training on a graph that needs the kernels takes more than the second."""
    train = ["-m", "mollifier", "datalog", "train", splits("nations")[0], "--out", folder / "large"]
    cache = tempfile.mkdtemp(dir=folder)
    return seconds(folder, *train, cache=cache) - seconds(folder, *train, cache=cache)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "byte-code")
        runs = {name: ["-m", "mollifier", *words] for name, words in commands(folder).items()}
        runs["torch"] = ["-c", "import torch"]
        rounds = [[seconds(folder, *run) for run in runs.values()] for _ in range(1 + ROUNDS)]
        # The first round only writes the byte code.
        times = dict(zip(runs, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
        times["compiling for a larger graph, once"] = compiling(folder)
    torch = times.pop("torch")
    rows = ([name, f"{time:.2f}", f"{time / torch:.2f}"] for name, time in times.items())
    print_table(["command", "seconds", f"share of `import torch` ({torch:.2f} s)"], rows)


if __name__ == "__main__":
    main()
