"""Training the sorting and adding sketches on default settings, and testing on far longer inputs.

The thesis's files serve where it published some. Other lengths are generated, with as many
examples as it used and no validation file. Sorting is tested at length 64 and addition at 128.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from _measure import mollifier, print_table

from mollifier import forth
from mollifier._runtime.datasets import example, fetch
from mollifier.reproduce._forth import addition, sorting

TASKS = {
    "sort-compare": (2, 3, 4, 8, 16, 32, 64),
    "sort-permute": (2, 3, 4, 8, 16),
    "add-choose": (2, 4, 8, 24),
    "add-manipulate": (2, 4, 8, 24),
}
PUBLISHED = {"sort": (2, 3, 4), "add": (2, 4, 8)}


def data_options(kind: str, length: int, seed: int, folder: Path) -> list[object]:
    if length in PUBLISHED[kind]:
        train, valid = (fetch(f"{kind}/train{length}/{part}.txt") for part in ("train", "dev"))
        return ["--train", train, "--valid", valid]
    chance = random.Random(seed)
    examples = sorting(256, length, chance) if kind == "sort" else addition(512, length, chance)
    lines = (json.dumps({"input": e.input, "output": e.output}) + "\n" for e in examples)
    (folder / "train.jsonl").write_text("".join(lines))
    return ["--train", folder / "train.jsonl"]


def row(name: str, length: int, seeds: int, folder: Path, flags: list[str]) -> list[object]:
    kind, model = name.partition("-")[0], folder / "model"
    sketch = example(f"forth/{name}.d4")
    chance = random.Random(-1)
    test = sorting(32, 64, chance) if kind == "sort" else addition(256, 128, chance)
    runs, scores = [], []
    for seed in range(seeds):
        data = data_options(kind, length, seed, folder)
        runs.append(
            mollifier("forth", "train", sketch, *data, *flags, "--out", model, "--seed", seed)
        )
        scores.append(forth.evaluate(forth.Sketch.load(model), test))
    seconds = [run.json["seconds"] for run in runs]
    return [
        *(name, length, f"{sum(score.exact == 1 for score in scores)} of {seeds}"),
        f"{fmean(score.cells for score in scores):.1%}",
        *(f"{fmean(seconds):.2f}", f"{max(seconds):.2f}", round(max(r.peak_mb for r in runs))),
    ]


def rows(only: list[str], seeds: int, flags: list[str]) -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, lengths in TASKS.items():
            for length in lengths:
                if not only or name in only or f"{name}:{length}" in only:
                    yield row(name, length, seeds, Path(folder), flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="such as add-choose or sort-compare:32")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--search", default="auto")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    flags = ["--search", options.search, "--device", options.device]
    header = ["sketch", "length", "seeds with every stack right", "cells right"]
    print_table(
        [*header, "mean s", "longest s", "peak MB"], rows(options.only, options.seeds, flags)
    )


if __name__ == "__main__":
    main()
