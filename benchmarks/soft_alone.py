"""The default preset's soft unification with no other evidence, on one thread.

MOLLIFIER_DATA=... python benchmarks/soft_alone.py [SEEDS]
"""

import sys
import time
from statistics import fmean

from _measure import print_table, splits

from mollifier import datalog


def row(name, seeds):
    train, valid, test = splits(name)
    mrrs, start = [], time.perf_counter()
    for seed in range(seeds):
        model = datalog.train(
            train, valid=valid, settings={"evidence": "soft"}, seed=seed, threads=1
        )
        mrrs.append(model.evaluate(test, known=[valid], threads=1).mrr)
    return name, f"{fmean(mrrs):.3f}", f"{(time.perf_counter() - start) / seeds:.1f}"


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 3
    rows = (row(name, seeds) for name in ("nations", "kinship", "umls"))
    print_table(["data", "test MRR", "seconds to train and rank"], rows)
