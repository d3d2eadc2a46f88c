"""Transitive closures of a million pairs: `mollifier datalog run` against tabled SWI-Prolog.

Both times are of the whole command. Ours sorts its answers and prints them as JSON, while
SWI-Prolog only counts them.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from _measure import measure, mollifier, print_table

RECURSIONS = {"left": "path(X, Z), edge(Z, Y)", "right": "edge(X, Z), path(Z, Y)"}
COUNT = "aggregate_all(count, path(_, _), N), print(N), nl"


def graphs() -> dict[str, list[tuple[int, int]]]:
    chance = random.Random(0)
    return {
        "chain": [(node, node + 1) for node in range(1414)],
        "cycle": [(node, (node + 1) % 1000) for node in range(1000)],
        "dense": [(node, to) for node in range(1000) for to in chance.sample(range(1000), 10)],
        "tree": [(node // 2, node) for node in range(2, 75_000)],
    }


def rows(folder: Path, shapes: list[str], repeats: int) -> Iterator[list[object]]:
    path = folder / "closure.pl"
    for shape in shapes:
        facts = "".join(f"edge(n{start}, n{end}).\n" for start, end in graphs()[shape])
        for recursion, body in RECURSIONS.items():
            rules = f"path(X, Y) :- edge(X, Y).\npath(X, Y) :- {body}.\n"
            path.write_text(f":- table path/2.\n{facts}{rules}")
            runs = [
                (
                    mollifier("datalog", "run", path, "--query", "path(X, Y)"),
                    measure(["swipl", "-g", COUNT, "-t", "halt", path]),
                )
                for _ in range(repeats)
            ]
            ours, theirs = (
                min(each, key=lambda run: run.seconds) for each in zip(*runs, strict=True)
            )
            pairs = ours.output.count('"X"')
            if pairs != theirs.json:
                raise SystemExit(f"{shape}: we find {pairs} pairs, and SWI-Prolog {theirs.json}")
            costs = [f"{run.seconds:.2f} s, {run.peak_mb:.0f} MB" for run in (ours, theirs)]
            yield [shape, recursion, f"{pairs:,}", *costs, f"{theirs.seconds / ours.seconds:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=list(graphs()), default=list(graphs()))
    parser.add_argument("--repeats", type=int, default=1, help="keep the quickest of this many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        header = ["graph", "recursion", "pairs", "mollifier", "SWI-Prolog", "as quick"]
        print_table(header, rows(Path(folder), options.graphs, options.repeats))


if __name__ == "__main__":
    main()
