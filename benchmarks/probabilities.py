"""How far `predict`, `audit` and fact checking can be trusted, and how long they take.

    MOLLIFIER_DATA=... python benchmarks/probabilities.py [NAME ...] [--seeds 0 1 2]

`hidden` hides a random tenth of all the facts, and tells the model how many those are. A prediction
is right only if it is one of them, and each seed gets a row. `predictions` does the same with the
data set's own test facts. For the audit, a model learns from all three parts
and from `planted.tsv`, whose facts are wrong.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from _measure import print_table, splits
from scipy.stats import rankdata

from mollifier import MollifierError, datalog
from mollifier._runtime.datasets import fetch
from mollifier.datalog._language.syntax import Atom

TOPS = (100, 300, 1000)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def optional(name):
    try:
        return datalog.read(fetch(name))
    except MollifierError:
        return None


def area_under_curve(true, scores):
    count = np.count_nonzero(true)
    return (rankdata(scores)[true].mean() - (count + 1) / 2) / (len(true) - count)


def hidden(name, seed, threads):
    facts = datalog.read(*splits(name))
    chosen = np.random.default_rng(seed).random(len(facts)) < 0.1
    stored, test = (replace(facts, triples=facts.triples[each]) for each in (~chosen, chosen))
    return claims(stored, test, None, seed, threads)


def predictions(name, seed, threads):
    train, valid, test = map(datalog.read, splits(name))
    negatives = optional(f"{name}/test_negatives.tsv")
    return claims(datalog.read(train, valid), test, negatives, seed, threads)


def claims(stored, test, negatives, seed, threads):
    model, training = timed(lambda: datalog.train(stored, seed=seed, threads=threads))
    options = {"missing": len(test), "threads": threads}
    found, seconds = timed(lambda: list(model.predict(top=TOPS[-1], proofs=0, **options)))
    true = set(test)
    right = np.array([answer.fact in true for answer in found])
    claimed = np.array([answer.probability for answer in found])
    figures = {}
    for top in TOPS:
        figures |= {
            f"top {top}: right": right[:top].mean(),
            f"{top}: claimed": claimed[:top].mean(),
        }
    figures |= {"train, s": training, "predict, s": seconds}
    if negatives:
        facts = [Atom(r, (s, o)) for s, r, o in [*test, *negatives]]
        chances = [answer.probability for [answer] in model.ask_many(facts, proofs=0, **options)]
        figures["AUC"] = area_under_curve(np.arange(len(facts)) < len(test), chances)
    return figures


def audits(name, seed, threads):
    if not (planted := optional(f"{name}/planted.tsv")):
        return {}
    model = datalog.train(datalog.read(planted, *splits(name)), seed=seed, threads=threads)
    doubts, seconds = timed(lambda: model.audit(top=None, threads=threads))
    false = set(planted)
    wrong = np.array([doubt.fact in false for doubt in doubts])
    return {
        "first 1% wrong": wrong[: len(wrong) // 100].mean(),
        "first 5% wrong": wrong[: len(wrong) // 20].mean(),
        "AUC": area_under_curve(wrong, [-doubt.probability for doubt in doubts]),
        "audit, s": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["codex-s", "umls", "wn18rr", "fb15k-237"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--parts", nargs="+", default=["hidden", "predictions", "audits"])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    for part in (each for each in (hidden, predictions, audits) if each.__name__ in options.parts):
        for name in options.names:
            rows = [part(name, seed, options.threads) for seed in options.seeds]
            if rows[0]:
                means = {column: np.mean([row[column] for row in rows]) for column in rows[0]}
                named = zip([*options.seeds, "mean"], [*rows, means], strict=True)
                print_table(
                    [part.__name__, "seed", *means],
                    [[name, seed, *(f"{v:.3f}" for v in row.values())] for seed, row in named],
                )


if __name__ == "__main__":
    main()
