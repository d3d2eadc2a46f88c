"""Numbers and dates: hidden cells of royal92, and FB15k-237 with and without its values.

MOLLIFIER_DATA=... python benchmarks/values.py [royal92] [fb15k-237] [--hidings N]
"""

import argparse

import numpy as np
import polars as pl
from _measure import print_table, splits

from mollifier import datalog
from mollifier._runtime.datasets import fetch

HIDDEN = 200  # Sexes, and as many years of birth.


def royal_hiding(seed: int) -> tuple[float, float, float]:
    """The share of sexes that is right, the years' mean error, and the intervals' coverage."""
    year = pl.col("birth").str.extract(r"(\d{3,4})").cast(pl.Int32)
    people = pl.read_csv(fetch("royal92/people.csv")).select("id", "name", "sex", birth=year)
    rng, hidden = np.random.default_rng(seed), {}
    for column in ("sex", "birth"):
        known = people.drop_nulls(column).select("id", column)
        hidden[column] = dict(known[rng.permutation(len(known))[:HIDDEN]].rows())
        people = people.with_columns(pl.when(~pl.col("id").is_in([*hidden[column]])).then(column))
    model = datalog.train(fetch("royal92/links.csv"), nodes=people, seed=seed)
    sexes, years = (
        [(model.ask(f"{column}('{e}', X)", top=1, proofs=0)[0], true) for e, true in own.items()]
        for column, own in hidden.items()
    )
    return (
        np.mean([answer.entity == true for answer, true in sexes]),
        np.mean([abs(answer.value - true) for answer, true in years]),
        np.mean([answer.interval[0] <= true <= answer.interval[1] for answer, true in years]),
    )


def royal_rows(hidings: int):
    results = []
    for seed in range(hidings):
        results.append(royal_hiding(seed))
        yield seed, *(f"{figure:.3f}" for figure in results[-1])
    yield "mean", *(f"{figure:.3f}" for figure in np.mean(results, axis=0))


def freebase_rows():
    train, valid, test = splits("fb15k-237")
    values, texts = (fetch(f"fb15k-237/{name}.tsv") for name in ("values", "labels"))
    for given in ({}, {"values": values}, {"values": values, "texts": texts}):
        result = datalog.train(train, valid=valid, **given).evaluate(test, known=[valid])
        yield " and ".join(["facts", *given]), f"{result.mrr:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["royal92", "fb15k-237"])
    parser.add_argument("--hidings", type=int, default=5)
    options = parser.parse_args()
    if "royal92" in options.data:
        header = ["hiding", "sexes right", "years off", "in the 80% interval"]
        print_table(header, royal_rows(options.hidings))
    if "fb15k-237" in options.data:
        print_table(["from", "test MRR"], freebase_rows())


if __name__ == "__main__":
    main()
