"""How quickly a trained model answers, and how well it serves entities that it never saw.

    MOLLIFIER_DATA=... python benchmarks/answers.py [--parts scaling checking relations inductive]

`scaling` times one `ask`, with five answers and their proofs, on generated graphs of one shape.
`checking` times `ask --queries --proofs 0` on stored facts of codex-s with their objects changed.
`relations` times `predict --top 1000` on generated graphs with as many facts, in few relations and
in many.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from _measure import mollifier, print_table
from generated import generate

from mollifier import datalog
from mollifier._runtime.datasets import fetch

ENTITIES = (14_000, 1_400_000)
FACTS_TO_CHECK = 50_000
RELATIONS = (200, 3000)


def median_ask(entities, folder):
    generate(5 * entities, folder)
    model = datalog.train(folder / "train.tsv")
    queries = [f"{r}({s}, X)" for s, r, _ in datalog.read(folder / "test.tsv")]
    seconds = []
    for query in (query for query in queries if query[5:-4] in model._vocabulary.entities):
        start = time.perf_counter()
        model.ask(query)
        seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def scaling(folder):
    seconds = [median_ask(entities, folder) for entities in ENTITIES]
    rows = (
        [f"{size:,}", f"{1000 * each:.1f}", f"{each / seconds[0]:.2f}"]
        for size, each in zip(ENTITIES, seconds, strict=True)
    )
    print_table(["entities", "median ask, ms", "times the first"], rows)


def checking(folder):
    facts, model, queries = datalog.read(fetch("codex-s/train.tsv")), folder / "m", folder / "q.tsv"
    datalog.train(facts).save(model)
    some = facts.to_frame().sample(2 * FACTS_TO_CHECK, with_replacement=True, seed=0)
    changed = some.with_columns(pl.col("object").shuffle(seed=0).over("relation"))
    new = changed.join(facts.to_frame(), on=changed.columns, how="anti").head(FACTS_TO_CHECK)
    new.write_csv(queries, separator="\t", include_header=False)
    command = ("datalog", "ask", model, "--queries", queries, "--proofs", 0)
    runs = ((n, mollifier(*command, "--threads", n, threads=n).seconds) for n in (1, 2))
    rows = ([n, len(new), f"{seconds:.1f}", round(len(new) / seconds)] for n, seconds in runs)
    print_table(["threads", "facts", "seconds, start-up included", "facts a second"], rows)


def many_relations(count, entities=10_000, facts=100_000, kinds=20, links=6):
    """Entities of some kinds, a few links that many have, and relations with sizes by Zipf's law.

    Each of those holds of one kind of entity, and mostly leads where a chain of two links does.
    """
    rng = np.random.default_rng(0)
    linked = rng.permutation(entities)[(entities * rng.random((links, entities)) ** 2).astype(int)]
    link, holder = np.nonzero(rng.random(linked.shape) < 0.7)
    shares = 1 / (20 + np.arange(count - links))
    own = rng.choice(len(shares), facts - len(link), p=shares / shares.sum())
    subjects = kinds * rng.integers(entities // kinds, size=len(own)) + own % kinds
    first, second = rng.integers(links, size=(2, len(shares)))[:, own]
    objects = linked[second, linked[first, subjects]]
    objects = np.where(rng.random(len(own)) < 0.8, objects, rng.integers(entities, size=len(own)))
    columns = ([holder, subjects], [link, links + own], [linked[link, holder], objects])
    rows = zip(*map(np.concatenate, columns), strict=True)
    return [(f"e{s}", f"r{r}", f"e{o}") for s, r, o in rows]


def relations(folder):
    rows = []
    for count in RELATIONS:
        model = datalog.train(many_relations(count))
        model.save(folder / "m")
        command = ("datalog", "predict", folder / "m", "--threads", 1)
        mollifier(*command, "--relation", "r0")  # Compiles, if that is still to do.
        run = mollifier(*command, "--top", 1000)
        chances = [json.loads(line)["probability"] for line in run.output.splitlines()]
        rows.append((model.summary.relations, model.summary.facts, np.mean(chances), run.seconds))
    print_table(
        ["relations", "facts", "mean probability", "seconds", "times the first"],
        (
            [f"{count:,}", f"{facts:,}", f"{p:.2f}", f"{s:.1f}", f"{s / rows[0][-1]:.2f}"]
            for count, facts, p, s in rows
        ),
    )


def inductive(_):
    train, valid = (fetch(f"wn18rr_v1/{part}.tsv") for part in ("train", "valid"))
    graph, known, test = (fetch(f"wn18rr_v1_ind/{part}.tsv") for part in ("train", "valid", "test"))
    models = (datalog.train(train, valid=valid, seed=seed) for seed in range(3))
    mrr = np.mean([model.using(graph=graph).evaluate(test, known=[known]).mrr for model in models])
    print(f"MRR on the entities of wn18rr_v1_ind, none seen in training: {mrr:.3f}")


def main():
    parts = {part.__name__: part for part in (scaling, checking, relations, inductive)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
