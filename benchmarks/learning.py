"""`mollifier datalog learn` on CLUTRR: trained on short family stories, and tested on long ones.

Give the folders that hold train.jsonl and test.jsonl. The time is that of the whole command, with
the test stories of 8 to 10 facts.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from _measure import mollifier, print_table


def rows(folders: list[Path], seeds: int, scratch: Path) -> Iterator[list[object]]:
    for folder in folders:
        lines = (folder / "test.jsonl").read_text().splitlines(keepends=True)
        long = scratch / "long.jsonl"
        long.write_text("".join(line for line in lines if json.loads(line)["length"] >= 8))
        command = ["datalog", "learn", folder / "train.jsonl", "--out", scratch / "rules.pl"]
        runs = [mollifier(*command, "--test", long, "--seed", seed) for seed in range(seeds)]
        accuracy = statistics.mean(run.json["test"]["accuracy"] for run in runs)
        seconds, first = statistics.mean(run.seconds for run in runs), runs[0].json
        yield [
            folder.name,
            first["rules"],
            first["test"]["examples"],
            f"{accuracy:.3f}",
            f"{seconds:.0f} s",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = ["stories", "rules", "tested", "accuracy", "time"]
        print_table(header, rows(options.folders, options.seeds, Path(scratch)))


if __name__ == "__main__":
    main()
