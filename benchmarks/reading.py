"""Reading five million triples: `datalog.read` against Polars reading and indexing the columns.

Polars reads the three columns as text and casts them to categories. We also check every row,
sort the names and the facts, and drop repeated facts.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from _measure import measure, print_table

from mollifier.datalog import read

COLUMNS = ["subject", "relation", "object"]


def generate(count: int) -> pl.DataFrame:
    """Facts with skewed degrees, over a tenth as many entities."""
    chance = np.random.default_rng(0)
    subjects, objects = (chance.random((2, count)) ** 2 * (count // 10)).astype(int)
    numbers = pl.DataFrame([subjects, chance.integers(200, size=count), objects], COLUMNS)
    patterns = zip(["entity_{}", "relation_{}", "entity_{}"], COLUMNS, strict=True)
    return numbers.select(pl.format(pattern, name).alias(name) for pattern, name in patterns)


def polars_alone(path: Path) -> pl.DataFrame:
    separator = "," if path.suffix == ".csv" else "\t"
    return pl.read_csv(path, separator=separator, infer_schema=False).cast(pl.Categorical)


READERS = {"mollifier": read, "polars": polars_alone}


def rows(folder: Path, count: int, threads: int) -> Iterator[list[str]]:
    facts = generate(count)
    facts.write_csv(folder / "facts.tsv", separator="\t")
    facts.write_csv(folder / "quoted.csv", quote_style="always", line_terminator="\r\n")
    for name in ("facts.tsv", "quoted.csv"):
        ours, theirs = (
            measure([sys.executable, __file__, "--one", reader, folder / name], threads)
            for reader in READERS
        )
        costs = [f"{run.json:.1f} s, {run.peak_mb:.0f} MB" for run in (ours, theirs)]
        yield [name, *costs, f"{ours.json / theirs.json:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=5_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        reader, path = options.one
        start = time.perf_counter()
        READERS[reader](Path(path))
        print(json.dumps(time.perf_counter() - start))
        return
    with tempfile.TemporaryDirectory() as folder:
        header = ["file", "mollifier", "Polars", "ratio of times"]
        print_table(header, rows(Path(folder), options.facts, options.threads))


if __name__ == "__main__":
    main()
