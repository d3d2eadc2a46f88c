"""Time and memory to train and rank on default settings, through the command.

    MOLLIFIER_DATA=... python benchmarks/budgets.py [NAME:THREADS ...]

A graph that is run on two numbers of threads also gets the ratio of its times.
"""

import argparse
import tempfile
from pathlib import Path

from _measure import mollifier, print_table, splits

RUNS = "nations:1 kinship:1 umls:1 wn18rr:1 wn18:2 fb122:2 fb15k-237:1 fb15k-237:2"


def train_and_rank(name, threads, seed):
    def datalog(*words):
        return mollifier("datalog", *words, "--threads", threads, threads=threads)

    train, valid, test = splits(name)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        trained = datalog("train", train, "--valid", valid, "--seed", seed, "--out", model)
        return trained, datalog("evaluate", model, "--test", test, "--known", valid)


def rows(runs, seed):
    first = {}
    for name, threads in (run.split(":") for run in runs):
        trained, ranked = train_and_rank(name, int(threads), seed)
        seconds = [run.json["seconds"] for run in (trained, ranked)]
        ratio = f"{first[name] / sum(seconds):.2f}×" if name in first else ""
        first.setdefault(name, sum(seconds))
        yield [
            name,
            threads,
            *map(round, seconds),
            ratio,
            round(max(trained.peak_mb, ranked.peak_mb)),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS.split(), metavar="NAME:THREADS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    header = ["data", "threads", "train, s", "rank, s", "speed-up", "peak MB"]
    print_table(header, rows(options.runs, options.seed))


if __name__ == "__main__":
    main()
