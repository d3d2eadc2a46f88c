"""The time that `report` takes, against that of the training, on one thread.

MOLLIFIER_DATA=... python benchmarks/report.py [royal92] [chinook] [--against SRC]

`--against` also times the training of another checkout, given its `src` folder.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest import mock

from _measure import mollifier, print_table

from mollifier._runtime.datasets import fetch


def sources(name: str) -> list[object]:
    if name == "royal92":
        return [fetch("royal92/links.csv"), "--nodes", fetch("royal92/people.csv")]
    return [fetch("chinook/chinook.sqlite")]


def row(name: str, against: Path | None) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        model, page = Path(folder) / "model.mollifier", Path(folder) / "report.html"

        def train(*flags: object) -> float:
            return mollifier("datalog", "train", *sources(name), "--out", model, *flags).seconds

        def compiled_and_timed() -> float:
            train("--time", 5)
            return train()

        ours, other = compiled_and_timed(), ""
        report = mollifier("datalog", "report", model, "--out", page).seconds
        size = page.stat().st_size / 1e6
        if against:
            with mock.patch.dict(os.environ, PYTHONPATH=str(against)):
                theirs = compiled_and_timed()
            other = f"{theirs:.1f} s, {ours / theirs:.2f}"
    times = [f"{ours:.1f} s", f"{report:.1f} s", f"{report / ours:.2f}"]
    return [name, *times, f"{size:.1f} MB", other]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["royal92", "chinook"])
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    header = ["data", "train", "report", "ratio", "page", "the other's training, ratio"]
    print_table(header, (row(name, options.against) for name in options.data))
