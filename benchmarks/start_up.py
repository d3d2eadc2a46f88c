"""How soon the command starts, against `import torch`: the median of several runs."""

import statistics
import sys
import tempfile
from pathlib import Path

from _measure import measure, print_table


def seconds(*arguments):
    return statistics.median(measure([sys.executable, *arguments]).seconds for _ in range(7))


def main():
    with tempfile.TemporaryDirectory() as folder:
        forth, rules = Path(folder) / "square.d4", Path(folder) / "path.pl"
        forth.write_text(": SQUARE DUP * ; SQUARE")
        rules.write_text("edge(a, b). path(X, Y) :- edge(X, Y).")
        commands = {
            "`mollifier --help`": ["--help"],
            "an exact Forth run": ["forth", "run", forth, "--stack", "7"],
            "an exact Datalog run": ["datalog", "run", rules, "--query", "path(a, X)"],
        }
        torch = seconds("-c", "import torch")
        times = {name: seconds("-m", "mollifier", *words) for name, words in commands.items()}
    rows = ([name, f"{time:.2f}", f"{time / torch:.2f}"] for name, time in times.items())
    print_table(["command", "seconds", f"share of `import torch` ({torch:.2f} s)"], rows)


if __name__ == "__main__":
    main()
