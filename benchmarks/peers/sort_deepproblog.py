"""Learning to sort from lists of four digits: the COMPARE sketch against DeepProbLog.

Both get the thesis's training and validation files and one thread. Seconds are those of training,
without start-up; accuracy is the share of the length-64 test lists that come out sorted.
"""

import argparse
import json
import sys
import tempfile
from importlib import resources
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from _measure import measure, mollifier, print_table

from mollifier import forth
from mollifier._datasets import fetch


def compare(peer_python: Path, seeds: int = 3) -> list[dict]:
    """A row for each system: its mean `seconds`, `peak_mb` and `accuracy` over the seeds."""
    files = {part: fetch(f"sort/train4/{part}.txt") for part in ("train", "dev", "test")}
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "mollifier": [_ours(files, Path(folder), seed) for seed in range(seeds)],
            "DeepProbLog": [_peer(peer_python, files, Path(folder), seed) for seed in range(seeds)],
        }
    return [_summary(system, results) for system, results in runs.items()]


def _summary(system: str, runs: list[dict[str, float]]) -> dict:
    """A seed that never learns lowers the accuracy, but its long wait is left out of the time."""
    learned = [run for run in runs if run["accuracy"] == 1] or runs
    means = {key: fmean(run[key] for run in runs) for key in ("peak_mb", "accuracy")}
    return {"system": system, "seconds": fmean(run["seconds"] for run in learned), **means}


def _ours(files: dict[str, Path], folder: Path, seed: int) -> dict[str, float]:
    sketch, model = (
        resources.files("mollifier") / "examples/forth/sort-compare.d4",
        folder / "model",
    )
    data = ("--train", files["train"], "--valid", files["dev"])
    run = mollifier("forth", "train", sketch, *data, "--out", model, "--seed", seed)
    accuracy = mollifier("forth", "evaluate", model, "--test", files["test"]).json["exact"]
    return {"seconds": run.json["seconds"], "peak_mb": run.peak_mb, "accuracy": accuracy}


def _peer(python: Path, files: dict[str, Path], folder: Path, seed: int) -> dict[str, float]:
    lists = {
        part: [(example.input[:-1], example.output) for example in forth.read_examples(path)]
        for part, path in files.items()
    }
    (folder / "lists.json").write_text(json.dumps(lists))
    script = Path(__file__).with_name("sort_deepproblog_peer.py")
    run = measure([python, script, folder / "lists.json", "--seed", seed])
    return {"peak_mb": run.peak_mb} | run.json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", type=Path, help="a Python that has DeepProbLog")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    ours, peer = rows = compare(options.peer_python, options.seeds)
    print_table(
        ["system", "seconds", "peak MB", "lists sorted"],
        [
            [r["system"], f"{r['seconds']:.2f}", round(r["peak_mb"]), f"{r['accuracy']:.0%}"]
            for r in rows
        ],
    )
    print(f"\nmollifier is {peer['seconds'] / ours['seconds']:.0f} times as quick.")


if __name__ == "__main__":
    main()
