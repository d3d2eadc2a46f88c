"""The time that `report` takes, against that of the training, on one thread.

MOLLIFIER_DATA=... python benchmarks/report.py [royal92] [chinook]
"""

import argparse
import tempfile
from pathlib import Path

from _measure import mollifier, print_table

from mollifier._runtime.datasets import fetch


def sources(name: str) -> list[object]:
    if name == "royal92":
        return [fetch("royal92/links.csv"), "--nodes", fetch("royal92/people.csv")]
    return [fetch("chinook/chinook.sqlite")]


def row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        model, page = Path(folder) / "model.mollifier", Path(folder) / "report.html"
        train = mollifier("datalog", "train", *sources(name), "--out", model).seconds
        report = mollifier("datalog", "report", model, "--out", page).seconds
        size = page.stat().st_size / 1e6
    return [name, f"{train:.1f} s", f"{report:.1f} s", f"{report / train:.2f}", f"{size:.1f} MB"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["royal92", "chinook"])
    print_table(["data", "train", "report", "ratio", "page"], map(row, parser.parse_args().data))
