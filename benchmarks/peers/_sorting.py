"""Learning to sort from lists of four digits: the COMPARE sketch against DeepProbLog.

Both get the thesis's training and validation files and one thread. Seconds are those of training,
without start-up; accuracy is the share of the length-64 test lists that come out sorted.
By default mollifier finds the comparison by search, so it also runs with gradients alone.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from _bench import HERE, Bench
from _measure import measure, mollifier, table_lines

from mollifier import forth
from mollifier._runtime.datasets import example, fetch


class Run(NamedTuple):
    seconds: float
    accuracy: float
    peak_mb: float


def report(bench: Bench) -> Iterator[str]:
    files = {part: fetch(f"sort/train4/{part}.txt") for part in ("train", "dev", "test")}
    ours = _mean([_ours(bench, files, seed) for seed in range(bench.seeds)])
    descent = _mean([_ours(bench, files, seed, "--search", "off") for seed in range(bench.seeds)])
    theirs = _mean([_peer(bench, files, seed) for seed in range(bench.seeds)])
    rows = [
        [who, f"{seconds:.3g}", f"{seconds / ours.seconds:.0f}", f"{right:.0%}", round(peak_mb)]
        for who, (seconds, right, peak_mb) in [
            ("mollifier", ours),
            ("mollifier, gradients alone", descent),
            ("DeepProbLog", theirs),
        ]
    ]
    return table_lines(["system", "seconds", "times ours", "lists sorted", "peak MB"], rows)


def _mean(runs: list[Run]) -> Run:
    """A seed that never learns lowers the accuracy, but its long wait is left out of the time."""
    learned = [run for run in runs if run.accuracy == 1] or runs
    mean = Run(*map(fmean, zip(*runs, strict=True)))
    return mean._replace(seconds=fmean(run.seconds for run in learned))


def _ours(bench: Bench, files: dict[str, Path], seed: int, *flags: str) -> Run:
    data = (*flags, "--train", files["train"], "--valid", files["dev"], "--out", bench.model)
    run = mollifier("forth", "train", example("forth/sort-compare.d4"), *data, "--seed", seed)
    accuracy = mollifier("forth", "evaluate", bench.model, "--test", files["test"]).json["exact"]
    return Run(run.json["seconds"], accuracy, run.peak_mb)


def _peer(bench: Bench, files: dict[str, Path], seed: int) -> Run:
    lists = {
        part: [(each.input[:-1], each.output) for each in forth.read_examples(path)]
        for part, path in files.items()
    }
    path = bench.model.with_suffix(".json")
    path.write_text(json.dumps(lists))
    run = measure([bench.python, HERE / "deepproblog_sort.py", path, "--seed", seed])
    return Run(run.json["seconds"], run.json["accuracy"], run.peak_mb)
