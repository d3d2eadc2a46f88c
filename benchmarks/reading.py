"""Reading five million triples: `datalog.read` against Polars reading and indexing the columns.

Polars reads the three columns as text and casts them to categories. We also check every row,
sort the names and the facts, and drop repeated facts. `--against` also times another checkout.

With `--tables`, this reads wide and long tables of entities instead.

With `--database`, this empties some cells of a foreign key in a copy of a SQLite file instead,
trains on the copy, and counts how many of the cells the first answer fills in rightly.
"""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from _measure import measure, mollifier, print_table

from mollifier.datalog import read

COLUMNS = ["subject", "relation", "object"]


def generate(count: int) -> pl.DataFrame:
    """Facts with skewed degrees, over a tenth as many entities."""
    chance = np.random.default_rng(0)
    subjects, objects = (chance.random((2, count)) ** 2 * (count // 10)).astype(int)
    numbers = pl.DataFrame([subjects, chance.integers(200, size=count), objects], COLUMNS)
    patterns = zip(["entity_{}", "relation_{}", "entity_{}"], COLUMNS, strict=True)
    return numbers.select(pl.format(pattern, name).alias(name) for pattern, name in patterns)


READERS = {  # Each runs in a process of its own, with the file's `path`.
    "mollifier": ("from mollifier.datalog import read", "read(path)"),
    "Polars": (
        "import polars as pl",
        "pl.read_csv(path, separator=',' if path.endswith('.csv') else '\\t', infer_schema=False)"
        ".cast(pl.Categorical)",
    ),
}
TIMED = """import sys, time; {}
path, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start)"""


def speeds(folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    facts = generate(options.facts)
    facts.write_csv(folder / "facts.tsv", separator="\t")
    facts.write_csv(folder / "quoted.csv", quote_style="always", line_terminator="\r\n")
    commands = [[sys.executable, "-c", TIMED.format(*reader)] for reader in READERS.values()]
    if options.against:
        commands.append(["env", f"PYTHONPATH={options.against}", *commands[0]])
    for name in ("facts.tsv", "quoted.csv"):
        ours, *others = (measure([*each, folder / name], options.threads) for each in commands)
        costs = [f"{run.json:.1f} s, {run.peak_mb:.0f} MB" for run in (ours, *others)]
        yield [name, *costs, ", ".join(f"{ours.json / run.json:.2f}" for run in others)]


def table_speeds(folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    chance, colours = np.random.default_rng(0), pl.Series(["red", "green", "blue", "teal"])
    for rows, numbers, categories in ((2000, 100, 0), (2000, 1000, 0), (1_000_000, 15, 5)):
        columns = {f"x{n}": chance.normal(size=rows).round(3) for n in range(numbers)}
        columns |= {f"c{n}": colours[chance.integers(4, size=rows)] for n in range(categories)}
        pl.DataFrame(columns).write_csv(path := folder / "table.csv")
        command = [sys.executable, "-c", TIMED.format(*READERS["mollifier"]), path]
        run = measure(command, options.threads)
        yield [f"{rows:,}", f"{len(columns):,}", f"{run.json:.2f} s, {run.peak_mb:.0f} MB"]


def accuracies(folder: Path, options: argparse.Namespace) -> Iterator[list[object]]:
    table, column = options.target.split(".")
    known = {s: o for s, r, o in read(options.database) if r == options.target}
    copy, model, queries = (folder / name for name in ("copy.sqlite", "model", "queries.tsv"))
    for seed in range(options.seeds):
        hidden = np.random.default_rng(seed).permutation(list(known))[: options.hidden].tolist()
        shutil.copyfile(options.database, copy)
        with sqlite3.connect(copy) as connection:
            [(key,)] = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [table])
            emptying = f'UPDATE "{table}" SET "{column}" = NULL WHERE "{key}" = ?'
            connection.executemany(emptying, [[row.partition("/")[2]] for row in hidden])
        connection.close()
        learning = ["--target", options.target, "--seed", seed, "--out", model]
        trained = mollifier("datalog", "train", copy, *learning, threads=options.threads)
        queries.write_text("".join(f"{row}\t{options.target}\t?\n" for row in hidden))
        asked = mollifier("datalog", "ask", model, "--queries", queries, "--proofs", 0)
        firsts = [json.loads(line)["answers"][0]["entity"] for line in asked.output.splitlines()]
        right = np.mean([first == known[row] for first, row in zip(firsts, hidden, strict=True)])
        yield [seed, f"{right:.1%}", f"{trained.seconds:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=5_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--against", type=Path, help="the src folder of another checkout")
    parser.add_argument("--tables", action="store_true", help="time tables of entities")
    parser.add_argument("--database", type=Path, help="such as chinook.sqlite")
    parser.add_argument("--target", default="Track.GenreId", help="the foreign key to empty")
    parser.add_argument("--hidden", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.tables:
            print_table(["rows", "columns", "reading"], table_speeds(Path(folder), options))
            return
        if options.database:
            print_table(["seed", "right", "training"], accuracies(Path(folder), options))
            return
        readers = [*READERS, *["the other checkout"] * bool(options.against)]
        print_table(["file", *readers, "ratio of times"], speeds(Path(folder), options))


if __name__ == "__main__":
    main()
