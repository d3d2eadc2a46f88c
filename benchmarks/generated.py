"""Time and memory on generated graphs with skewed degrees and one planted rule.

python benchmarks/generated.py 100000 1000000 10000000 --plot docs/generated.png
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from _measure import mollifier, print_table

PLANTED = "goal(X, Y) :- r0(X, Z), r1(Z, Y)"
RELATIONS = 10
TEST_FACTS = 250


def generate(facts: int, folder: Path) -> None:
    """Five facts to an entity, with objects drawn by a power law. Most of `goal` is stored."""
    rng, entities = np.random.default_rng(0), facts // 5
    subjects = rng.integers(entities, size=facts)
    ranks = (entities * rng.random(facts) ** 3).astype(np.int64)
    links = rng.integers(RELATIONS, size=facts)
    objects = rng.permutation(entities)[ranks]
    noise = pl.DataFrame({"s": subjects, "r": links, "o": objects}).unique(maintain_order=True)
    first, second = (noise.filter(r=relation).drop("r") for relation in (0, 1))
    goals = first.join(second, left_on="o", right_on="s").select("s", o="o_right").unique()
    goals = goals.sort("s", "o").sample(fraction=0.9, shuffle=True, seed=0).head(facts // 10)
    goals = goals.select("s", r=pl.lit("goal"), o="o")
    noise = noise.with_columns(r=pl.format("r{}", "r"))
    tables = {"train": pl.concat([goals[TEST_FACTS:], noise]), "test": goals[:TEST_FACTS]}
    for name, table in tables.items():
        named = table.with_columns(s=pl.format("e{}", "s"), o=pl.format("e{}", "o"))
        named.write_csv(folder / f"{name}.tsv", separator="\t", include_header=False)


def run(facts: int, threads: int) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "model"
        generate(facts, folder)
        trained = mollifier(
            *("datalog", "train", folder / "train.tsv", "--test", folder / "test.tsv"),
            *("--out", model, "--threads", threads),
            threads=threads,
        )
        listed = mollifier("datalog", "rules", model, "--relation", "goal", "--top", 1)
    [best] = listed.json["rules"]
    return trained.json | {"peak": trained.peak_mb, "found": best["rule"] == PLANTED}


def plot(results: list[dict], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    for panel, key, label in zip(
        axes, ("seconds", "peak"), ("training, s", "peak memory, MB"), strict=True
    ):
        panel.loglog([r["facts"] for r in results], [r[key] for r in results], "o-")
        panel.set(xlabel="facts", ylabel=label)
        panel.grid(which="both", alpha=0.25)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = [run(size, options.threads) for size in options.sizes]
    print_table(
        ["facts", "training, s", "times the last", "peak MB", "planted rule first", "test MRR"],
        (
            [
                f"{now['facts']:,}",
                f"{now['seconds']:.0f}",
                f"{now['seconds'] / before['seconds']:.1f}×" if before else "",
                f"{now['peak']:.0f}",
                "yes" if now["found"] else "no",
                f"{now['test']['mrr']:.3f}",
            ]
            for before, now in zip([None, *results], results, strict=False)
        ),
    )
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
