"""Filling tables: accuracy, calibration, and time beside scikit-learn in the same run.

MOLLIFIER_DATA=... python benchmarks/fill.py [TABLE...] [--seeds N] [--no-peer]
python benchmarks/fill.py --generated 100000 1000000 [--no-peer]

Each fill is a process of its own on one thread, which reads a CSV and writes its filled copy.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from _measure import measure, print_table

from mollifier._runtime.datasets import fetch

TABLES = ("titanic", "mpg", "taxis", "debian", "cora")
PEER = Path(__file__).with_name("peers") / "boosted_fill.py"
FILL = """
import sys
from mollifier import datalog
out, seed, threads, *sources = sys.argv[1:]
filled = datalog.fill(*sources, out=out, seed=int(seed), min_probability=0, threads=int(threads))
filled.to_frame().write_parquet(out + ".parquet")
"""


def fill(sources, seed, folder, threads=1):
    """The filled cells, and the measured process."""
    out = Path(folder, f"{seed}.csv")
    out.unlink(missing_ok=True)
    measured = measure([sys.executable, "-c", FILL, out, seed, threads, *sources], threads)
    return pl.read_parquet(f"{out}.parquet"), measured


def peer(sources, folder):
    return measure([sys.executable, PEER, sources[0], Path(folder, "peer.csv"), *sources[1:]])


def scores(cells, hidden):
    """For each column: the share right or the mean error, the mean claim, and how often it holds.

    The claim for a number is that it lies in its interval. A cell that is left counts as wrong.
    """
    true = pl.col("value").cast(pl.Float64, strict=False)
    ours = pl.col("value_right").cast(pl.Float64, strict=False)
    is_number = pl.col("kind") == "number"
    right = (pl.col("value") == pl.col("value_right")).fill_null(False)
    return (
        hidden.join(cells, ["row", "column"], "left")
        .group_by("column", "kind", maintain_order=True)
        .agg(
            cells=pl.len(),
            score=pl.when(is_number)
            .then((ours - true).abs().fill_null(np.inf))
            .otherwise(right)
            .mean(),
            claim=pl.col("probability").fill_null(0).mean(),
            holds=pl.when(is_number).then(true.is_between("low", "high")).otherwise(right).mean(),
        )
    )


def real_table(name, seeds, with_peer, folder):
    source = fetch(f"tables/{name}/table.csv")
    sources = [source, *source.parent.glob("links.csv")]
    hidden = pl.read_csv(source.with_name("hidden.csv"), schema_overrides={"value": pl.String})
    baseline = json.loads(source.with_name("baseline.json").read_text())["columns"]
    runs = [fill(sources, seed, folder) for seed in range(seeds)]
    every = pl.concat(scores(cells, hidden) for cells, _ in runs)
    return (
        every.group_by("column", "kind", maintain_order=True)
        .mean()
        .with_columns(
            table=pl.lit(name),
            baseline=pl.col("column").replace_strict(baseline),
            seconds=np.mean([measured.seconds for _, measured in runs]),
            peer=peer(sources, folder).seconds if with_peer else np.nan,
        )
    )


def print_real(found):
    shown = found.select("table", "column", "kind", "score", "baseline", "claim", "holds")
    print_table(shown.columns, ([*row[:3], *(f"{x:.3f}" for x in row[3:])] for row in shown.rows()))
    print()
    print_table(["figure", "value"], summary(found))


def summary(found):
    categories, numbers = (found.filter(pl.col("kind") == kind) for kind in ("category", "number"))
    if len(categories):
        gains = categories["score"] - categories["baseline"]
        yield (
            "categories right, less the baseline: mean; worst",
            f"{gains.mean():+.3f}; {gains.min():+.3f}",
        )
    if len(numbers):
        ratios = numbers["score"] / numbers["baseline"]
        mean = np.exp(ratios.log().mean())
        yield "error over the baseline's: geometric mean; worst", f"{mean:.3f}; {ratios.max():.3f}"
        yield "80% intervals cover", f"{np.average(numbers['holds'], weights=numbers['cells']):.3f}"
    for (name,), own in categories.group_by("table", maintain_order=True):
        claim, right = (np.average(own[each], weights=own["cells"]) for each in ("claim", "holds"))
        yield f"{name}: mean claim; share right", f"{claim:.3f}; {right:.3f}"
    times = found.unique("table", maintain_order=True).select("table", "seconds", "peer").rows()
    for name, ours, theirs in [*times, ("all", *np.sum([row[1:] for row in times], axis=0))]:
        yield (
            f"{name}: seconds; scikit-learn's; ratio",
            f"{ours:.1f}; {theirs:.1f}; {ours / theirs:.2f}",
        )


def generated(rows, path):
    """Save 14 columns of numbers and 6 of categories, 5% empty. Gives the hidden cells."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(rows, 5))

    def effect():
        first, second = rng.choice(5, 2, replace=False)
        mixed = causes @ rng.normal(size=5) + causes[:, first] * (causes[:, second] > 0)
        return mixed / mixed.std() + rng.normal(0, 0.2, rows)

    columns = {f"number{n}": pl.Series(100 + 20 * effect()).round(n % 3) for n in range(14)}
    for number, count in enumerate([2, 3, 4, 6, 10, 30]):
        classes = np.digitize(effect(), np.linspace(-2, 2, count + 1)[1:-1])
        columns[f"category{number}"] = "kind " + pl.Series(classes).cast(pl.String)
    hidden = []
    for name, cells in columns.items():
        places = np.flatnonzero(rng.random(rows) < 0.05)
        own = {"row": places + 1, "column": name, "kind": name.rstrip("0123456789")}
        hidden.append(pl.DataFrame(own | {"value": cells.gather(places).cast(pl.String)}))
        cells.scatter(places, None)
    pl.DataFrame(columns).write_csv(path)
    return pl.concat(hidden)


def generated_rows(sizes, with_peer, folder):
    for rows in sizes:
        hidden = generated(rows, source := Path(folder, "table.csv"))
        results = {"mollifier": fill([source], 0, folder, threads=2)}
        if with_peer:
            measured = peer([source], folder)
            table = pl.read_csv(Path(folder, "peer.csv"), infer_schema=False)
            cells = table.with_row_index("row", 1).unpivot(index="row", variable_name="column")
            unsaid = dict.fromkeys(["probability", "low", "high"], np.nan)
            results["scikit-learn"] = cells.cast({"row": pl.Int64}).with_columns(**unsaid), measured
        for name, (cells, measured) in results.items():
            means = dict(scores(cells, hidden).group_by("kind").agg(pl.mean("score")).rows())
            figures = (f"{means[kind]:.3f}" for kind in ("category", "number"))
            yield f"{rows:,}", name, *figures, f"{measured.seconds:.1f}", f"{measured.peak_mb:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--generated", type=int, nargs="+", metavar="ROWS")
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.generated:
            header = ["rows", "program", "categories right", "mean error", "seconds", "peak MB"]
            print_table(header, generated_rows(options.generated, options.peer, folder))
        else:
            settings = (options.seeds, options.peer, folder)
            print_real(pl.concat(real_table(name, *settings) for name in options.tables))


if __name__ == "__main__":
    main()
