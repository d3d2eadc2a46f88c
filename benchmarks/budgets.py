"""Time and memory to train and rank on default settings, through the command.

    MOLLIFIER_DATA=... python benchmarks/budgets.py [NAME ...] [--complex] [--speedup]

`--complex` also times one epoch of a plain ComplEx on WN18RR, and `--speedup` runs FB15k-237 on
one thread as well as two, with the next seed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from _measure import measure, mollifier, print_table

from mollifier import datalog
from mollifier._datasets import fetch

THREADS = {
    "nations": 1,
    "kinship": 1,
    "umls": 1,
    "wn18rr": 1,
    "wn18": 2,
    "fb122": 2,
    "fb15k-237": 2,
}


def train_and_rank(name, threads, seed):
    train, valid, test = (fetch(f"{name}/{part}.tsv") for part in ("train", "valid", "test"))
    with tempfile.TemporaryDirectory() as folder:
        model, shared = Path(folder) / "model", ("--threads", threads)
        trained = mollifier(
            "datalog",
            "train",
            train,
            "--valid",
            valid,
            "--seed",
            seed,
            "--out",
            model,
            *shared,
            threads=threads,
        )
        ranked = mollifier(
            "datalog", "evaluate", model, "--test", test, "--known", valid, *shared, threads=threads
        )
    seconds = [run.json["seconds"] for run in (trained, ranked)]
    return sum(seconds), [
        *(name, threads, *(f"{each:.0f}" for each in seconds)),
        *(f"{max(trained.peak_mb, ranked.peak_mb):.0f}", f"{ranked.json['mrr']:.4f}"),
    ]


def complex_epoch(share, rank=200, batch=1000):
    """Seconds for one epoch of ComplEx against all entities, from a `share` of its batches."""
    import torch

    from mollifier.datalog._graph import both_ways

    facts = datalog.read(fetch("wn18rr/train.tsv"))
    edges = torch.from_numpy(both_ways(facts.triples)).long()
    entities, relations = (
        torch.nn.Parameter(1e-3 * torch.randn(size, 2 * rank))
        for size in (len(facts.entities), 2 * len(facts.relations))
    )
    optimiser = torch.optim.Adagrad([entities, relations], lr=0.1)
    torch.set_flush_denormal(True)
    work = edges[torch.randperm(len(edges))][: int(share * len(edges))]
    start = time.perf_counter()
    for direction, source, target in (rows.T for rows in work.split(batch)):
        (a, b), (c, d) = entities[source].chunk(2, dim=1), relations[direction].chunk(2, dim=1)
        scores = torch.cat([a * c - b * d, a * d + b * c], dim=1) @ entities.T
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(scores, target).backward()
        optimiser.step()
    return (time.perf_counter() - start) * len(edges) / len(work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(THREADS), metavar="NAME")
    parser.add_argument("--complex", type=float, nargs="?", const=1.0, metavar="SHARE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speedup", action="store_true")
    parser.add_argument("--only-complex", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_complex:
        print(complex_epoch(options.only_complex))
        return
    runs = [(name, THREADS[name]) for name in options.names] + [("fb15k-237", 1)] * options.speedup
    seeds = [options.seed] * len(options.names) + [options.seed + 1] * options.speedup
    seconds = {}

    def rows():
        for run, seed in zip(runs, seeds, strict=True):
            seconds[run], row = train_and_rank(*run, seed)
            yield row

    print_table(["data", "threads", "train, s", "rank, s", "peak MB", "test MRR"], rows())
    if options.speedup and ("fb15k-237", 2) in seconds:
        print(
            f"Two threads: {seconds['fb15k-237', 1] / seconds['fb15k-237', 2]:.2f} times as quick."
        )
    if options.complex and ("wn18rr", 1) in seconds:
        epoch = measure([sys.executable, __file__, "--only-complex", options.complex]).json
        print(f"ComplEx epoch: {epoch:.0f} s. We take {seconds['wn18rr', 1] / epoch:.2f} of it.")


if __name__ == "__main__":
    main()
