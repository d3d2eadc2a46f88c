"""Queries with several goals: the MRR of their hard answers, and how long `ask` takes.

Give a folder that holds train.tsv, valid.tsv and test_queries.jsonl. `evaluate` ranks every entity.
`ask` is timed on a tenth of the queries, for five new answers with their proofs, on a copy of the
model that has cached nothing.
"""

import argparse
import copy
import json
import statistics
import time
from pathlib import Path

from _measure import print_table

from mollifier import datalog


def asking_time(model: datalog.Model, path: Path) -> float:
    times = []
    for line in path.read_text().splitlines()[::10]:
        start = time.perf_counter()
        model.ask(json.loads(line)["query"], new=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--queries", default="test_queries.jsonl")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    folder, rows = options.folder, []
    for seed in range(options.seeds):
        model = datalog.train(folder / "train.tsv", valid=folder / "valid.tsv", seed=seed)
        found = model.evaluate_queries(folder / options.queries)
        asking = asking_time(copy.copy(model), folder / options.queries)
        rows.append([*found.shapes.values(), found.mrr, found.median_seconds, asking])
    *mrrs, ranking, asking = map(statistics.mean, zip(*rows, strict=True))
    row = [*(f"{mrr:.3f}" for mrr in mrrs), *(f"{1000 * t:.0f} ms" for t in (ranking, asking))]
    print_table([*found.shapes, "mean", "median to rank", "median to ask"], [row])


if __name__ == "__main__":
    main()
