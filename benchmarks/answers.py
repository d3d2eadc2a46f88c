"""Using a trained model: `ask`, `predict`, and answers about new entities.

    MOLLIFIER_DATA=... python benchmarks/answers.py [--models FOLDER]

A top answer is the best that is in neither the training nor the validation facts, and it is right
if it is a test fact. A prediction is right if it is a validation fact or a test fact.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from _measure import print_table, splits

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier.datalog._language.syntax import Atom, Variable

BINS = 10
MOST_QUERIES = 2000
TIMED_QUERIES = 300
PREDICTIONS = 300


def trained(name, folder):
    path = folder and folder / f"{name}.mollifier"
    if path and path.exists():
        return datalog.load(path)
    model = datalog.train(fetch(f"{name}/train.tsv"), valid=fetch(f"{name}/valid.tsv"))
    if path:
        model.save(path)
    return model


def calibration_error(probabilities, right):
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, probabilities - right)).sum() / len(right)


def asking(name, model):
    valid, test = (set(datalog.read(path)) for path in splits(name)[1:])
    known, x = set(model.entities), Variable("X")
    facts = sorted(fact for fact in test if known >= set(fact[::2]))
    queries = [Atom(r, ends) for s, r, o in facts for ends in ((s, x), (x, o))]
    queries = [
        queries[n] for n in np.random.default_rng(0).permutation(len(queries))[:MOST_QUERIES]
    ]
    tops = [top_answer(model, query, valid) for query in queries]
    probabilities = np.array([answer.probability for answer in tops])
    right = np.array([answer.fact in test for answer in tops])
    seconds = []
    for query in map(str, queries[:TIMED_QUERIES]):
        start = time.perf_counter()
        model.ask(query)
        seconds.append(time.perf_counter() - start)
    figures = (right.mean(), probabilities.mean(), calibration_error(probabilities, right))
    return [name, *(f"{figure:.3f}" for figure in figures), f"{1000 * np.median(seconds):.1f}"]


def top_answer(model, query, valid, top=1):
    answers = model.ask(query, top=top, proofs=0, new=True)
    found = next((answer for answer in answers if answer.fact not in valid), None)
    return found or top_answer(model, query, valid, 4 * top)


def predicting(name, model):
    held_out, start = set(datalog.read(*splits(name)[1:])), time.perf_counter()
    found = list(model.predict(top=PREDICTIONS))
    seconds = time.perf_counter() - start
    right, chance = np.mean([(each.fact in held_out, each.probability) for each in found], axis=0)
    return [name, f"{right:.2f}", f"{chance:.2f}", round(seconds)]


def inductive(seeds=3):
    train, valid = (fetch(f"wn18rr_v1/{part}.tsv") for part in ("train", "valid"))
    graph, known, test = (fetch(f"wn18rr_v1_ind/{part}.tsv") for part in ("train", "valid", "test"))
    models = (datalog.train(train, valid=valid, seed=seed) for seed in range(seeds))
    return np.mean([model.using(graph=graph).evaluate(test, known=[known]).mrr for model in models])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a folder that keeps the models between runs")
    folder = parser.parse_args().models
    models = {name: trained(name, folder) for name in ("umls", "wn18rr", "fb15k-237")}
    header = ["top answers right", "mean probability", "calibration error", "median ask, ms"]
    print_table(["data", *header], (asking(name, models[name]) for name in ("umls", "wn18rr")))
    header = [f"top {PREDICTIONS} predictions right", "mean probability", "seconds"]
    print_table(["data", *header], map(predicting, models, models.values()))
    print(f"MRR on the entities of wn18rr_v1_ind, none seen in training: {inductive():.3f}")


if __name__ == "__main__":
    main()
