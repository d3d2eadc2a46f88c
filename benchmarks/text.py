"""What texts add to a benchmark's test figures, and what they cost.

    MOLLIFIER_DATA=... python benchmarks/text.py [--data wn18rr] [--texts texts.tsv]
        [--ways none words shuffled encoder] [--seeds 3] [--release-1 FOLDER]

Each way trains and ranks in a process of its own, on one thread. With `--release-1`, the folder
that holds that release's `mollifier` package, it runs first, and times are given as multiples of
its time. Otherwise they are multiples of the first way's.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from _measure import mollifier, print_table, splits

from mollifier import datalog
from mollifier._runtime.datasets import fetch

WAYS = ["none", "words", "shuffled", "encoder"]


def shuffled(texts, path, seed):
    """A file of the same texts, each given to another entity."""
    found = datalog.read([], texts=texts).texts
    others = np.random.default_rng(seed).permutation(list(found.values()))
    rows = (f"{entity}\t{text}\n" for entity, text in zip(found, others, strict=True))
    path.write_text("".join(rows), encoding="utf-8")
    return path


def run(way, seed, options, folder):
    train, valid, test = splits(options.data)
    texts, flags, environment = fetch(f"{options.data}/{options.texts}"), [], {}
    if way == "release 1":
        environment = {"PYTHONPATH": options.release_1}
    elif way != "none":
        flags = [
            "--texts",
            shuffled(texts, folder / "texts.tsv", seed) if way == "shuffled" else texts,
        ]
        flags += ["--encoder", options.encoder] if way == "encoder" else []
    flags += ["--valid", valid, "--test", test, "--seed", seed, "--threads", 1]
    with mock.patch.dict(os.environ, environment):
        return mollifier("datalog", "train", train, *flags, "--out", folder / "model")


def rows(options, folder):
    unit = None
    for way in (["release 1"] if options.release_1 else []) + options.ways:
        runs = [run(way, seed, options, folder) for seed in range(options.seeds)]
        seconds = np.mean([each.seconds for each in runs])
        unit = unit or seconds
        figures = (
            np.mean([r.json["test"][key] for r in runs]) for key in ("mrr", "hits@1", "hits@10")
        )
        cost = f"{seconds:.0f}", f"{seconds / unit:.1f}", f"{max(r.peak_mb for r in runs):.0f}"
        yield way, *(f"{figure:.4f}" for figure in figures), *cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", default="wn18rr")
    parser.add_argument("--texts", default="texts.tsv", help="a file in the data's folder")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--release-1", metavar="FOLDER")
    header = ["texts", "MRR", "hits@1", "hits@10", "seconds", "times the first", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, rows(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    main()
