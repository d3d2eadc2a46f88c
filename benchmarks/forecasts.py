"""How good forecasts are, and how their cost grows. All on default settings and one thread.

    MOLLIFIER_DATA=... python benchmarks/forecasts.py [f1] [icews14] [scaling] [--seeds 3]

`f1` gives RelBench's three tasks about drivers, with all history before each date and with the
history frozen at 2010. `icews14` gives the time-aware filtered ranks, one step ahead. `scaling`
gives the time and memory of ten times the rows or events, as multiples.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from _measure import mollifier, print_table, splits
from shop import write_shop

from mollifier._runtime.datasets import fetch

FROZEN_AT = "2010-01-01"
STOPS = r"stops(C) :- \+ 'orders.customer_id'(_, C)"


def mean(values, digits=3):
    return f"{np.mean(list(values)):.{digits}f}"


def frozen(database, folder):
    """A copy of the database with no race from `FROZEN_AT` on."""
    folder.mkdir()
    tables = {path.name: pl.read_csv(path, infer_schema=False) for path in database.glob("*.csv")}
    races = tables["races.csv"].filter(pl.col("date") < FROZEN_AT)["raceId"].implode()
    for name, table in tables.items():
        kept = table.filter(pl.col("raceId").is_in(races)) if "raceId" in table else table
        kept.write_csv(folder / name)
    return folder


def f1(seeds, folder):
    database, model = fetch("f1/database/races.csv").parent, folder / "model"
    old = frozen(database, folder / "frozen")

    def row(task):
        train, test = (fetch(f"f1/outcomes/{task}-{part}.csv") for part in ("train", "test"))
        flags = ["--when", "races.date", "--outcomes", train, "--test", test, "--out", model]
        runs, stale, measure = [], [], "error" if task == "place" else "auc"
        for seed in seeds:
            runs.append(mollifier("datalog", "train", database, *flags, "--seed", seed))
            stale.append(mollifier("datalog", "evaluate", model, "--test", test, "--graph", old))
        tests = [run.json["test"] for run in runs]
        return (
            f"{task}, {measure}",
            mean(run.json["valid"][measure] for run in runs),
            *(
                mean(t[name] for t in tests)
                for name in (measure, "baseline", "claimed", "observed")
            ),
            mean(run.json[measure] for run in stale),
            mean((run.json["seconds"] for run in runs), 0),
        )

    header = ["task", "validation", "test", "as last time", "claimed", "came true", "frozen", "s"]
    print_table(header, map(row, ("dnf", "top3", "place")))


def icews14(seeds, folder):
    train, valid, test = splits("icews14")
    flags = ["--when", "date", "--valid", valid, "--test", test, "--out", folder / "model"]
    runs = [mollifier("datalog", "train", train, *flags, "--seed", seed) for seed in seeds]
    names = ("mrr", "hits@1", "hits@3", "hits@10")
    row = [
        mean((run.json["valid_mrr"] for run in runs), 4),
        *(mean((run.json["test"][name] for run in runs), 4) for name in names),
        mean((run.seconds for run in runs), 0),
        mean((run.peak_mb for run in runs), 0),
    ]
    print_table(["validation MRR", *names, "s, trained and ranked", "MB"], [row])


def write_events(path, count):
    """Entities mostly deal with a few partners, and there are more of them in a larger graph."""
    random, entities = np.random.default_rng(0), count // 10
    subjects = (entities * random.random(count) ** 2).astype(int)
    objects = (7 * subjects + random.geometric(0.3, count) ** 3) % entities
    days = np.datetime64("2020-01-01") + random.integers(365, size=count)
    columns = {"subject": subjects, "relation": random.integers(20, size=count), "object": objects}
    named = pl.DataFrame(columns).select(
        pl.format(f"{prefix}{{}}", name).alias(name)
        for name, prefix in zip(columns, "ere", strict=True)
    )
    named.with_columns(date=days).write_csv(path, separator="\t")
    return path


def scaling(seeds, folder):
    def rows(size):
        shop = write_shop(folder / f"shop-{size}", size // 15)
        return shop, "--when", "orders.placed", "--outcomes", STOPS, "--within", "60d"

    def events(size):
        return write_events(folder / f"events-{size}.tsv", size), "--when", "date"

    def row(source, size):
        small, large = (
            mollifier("datalog", "train", *source(each), "--out", folder / "model")
            for each in (size, 10 * size)
        )
        ratios = large.seconds / small.seconds, large.peak_mb / small.peak_mb
        shown = f"{large.seconds:.0f}", f"{large.peak_mb:.0f}", *(f"{x:.1f}" for x in ratios)
        return f"{size:,} to {10 * size:,} {source.__name__}", *shown

    header = ["work", "s", "MB", "times the time", "times the memory"]
    print_table(header, (row(source, 100_000) for source in (rows, events)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (f1, icews14, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](range(options.seeds), Path(scratch))
