"""Time and memory on generated graphs with skewed degrees and one planted rule.

python benchmarks/generated.py 100000 1000000 10000000 100000000 --plot growth.png

The largest needs about 20 GB of disk, in TMPDIR.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from _measure import mollifier, print_table

PLANTED = "goal(X, Y) :- r0(X, Z), r1(Z, Y)"
RELATIONS = 10
TEST_FACTS = 500  # Each is two queries.
ROWS_AT_ONCE = 5_000_000


def generate(facts: int, folder: Path) -> None:
    """Five facts to an entity, with objects drawn by a power law. Most of `goal` is stored."""
    rng, entities = np.random.default_rng(0), facts // 5
    by_popularity, planted = rng.permutation(entities), []
    with (folder / "train.tsv").open("wb") as train:
        for done in range(0, facts, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, facts - done)
            subjects, links = rng.integers(entities, size=size), rng.integers(RELATIONS, size=size)
            objects = by_popularity[(entities * rng.random(size) ** 3).astype(np.int64)]
            noise = pl.DataFrame({"s": subjects, "r": links, "o": objects})
            _write(noise, pl.format("r{}", "r"), train)
            planted.append(noise.filter(pl.col("r") < 2))
        first, second = (pl.concat(planted).filter(r=relation).drop("r") for relation in (0, 1))
        goals = first.join(second, left_on="o", right_on="s").select("s", o="o_right").unique()
        goals = goals.sort("s", "o").sample(fraction=0.9, shuffle=True, seed=0).head(facts // 10)
        _write(goals[TEST_FACTS:], pl.lit("goal"), train)
    _write(goals[:TEST_FACTS], pl.lit("goal"), folder / "test.tsv")


def _write(pairs: pl.DataFrame, relation: pl.Expr, file: Path | BinaryIO) -> None:
    named = pairs.select(s=pl.format("e{}", "s"), r=relation, o=pl.format("e{}", "o"))
    named.write_csv(file, separator="\t", include_header=False)


def run(facts: int, threads: int, cap_gb: float) -> dict:
    command = partial(mollifier, "datalog", threads=threads, cap_gb=cap_gb)
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "model"
        generate(facts, folder)
        files = (folder / "train.tsv", "--test", folder / "test.tsv", "--out", model)
        trained = command("train", *files, "--threads", threads)
        [best] = command("rules", model, "--relation", "goal", "--top", 1).json["rules"]
        subject = (folder / "test.tsv").read_text().split()[0]
        return {
            "facts": trained.json["facts"],
            "seconds": trained.seconds,
            "peak": trained.private_mb,
            "found": best["rule"] == PLANTED,
            "mrr": trained.json["test"]["mrr"],
            "file": model.stat().st_size / 1e6,
            "ask": command("ask", model, f"goal({subject}, X)").seconds,
            "predict": command("predict", model, "--top", 1000, threads=1).seconds,
        }


def plot(results: list[dict], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    for panel, key, label in zip(
        axes, ("seconds", "peak"), ("train and rank, s", "private memory, MB"), strict=True
    ):
        panel.loglog([r["facts"] for r in results], [r[key] for r in results], "o-")
        panel.set(xlabel="facts", ylabel=label)
        panel.grid(which="both", alpha=0.25)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cap", type=float, default=8, help="GB of private memory")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = [run(size, options.threads, options.cap) for size in options.sizes]
    print_table(
        [
            *("facts", "train and rank, s", "private MB", "planted rule first", "test MRR"),
            *("model file, MB", "open and ask, s", "predict 1,000 on one thread, s"),
        ],
        (
            [
                f"{each['facts']:,}",
                f"{each['seconds']:.0f}",
                f"{each['peak']:.0f}",
                "yes" if each["found"] else "no",
                f"{each['mrr']:.3f}",
                f"{each['file']:.0f}",
                f"{each['ask']:.1f}",
                f"{each['predict']:.0f}",
            ]
            for each in results
        ),
    )
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
