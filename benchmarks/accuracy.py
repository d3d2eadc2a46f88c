"""The default prover's test figures over seeds, and the time that they take.

    MOLLIFIER_DATA=... python benchmarks/accuracy.py [NAME ...] [--without KIND ...]

With `--without`, there is a row for each kind named, from a model that is trained without it.
`joined` leaves out only the prior that says whether another fact joins the pair.
"""

import argparse
import contextlib
import time
from unittest import mock

import numpy as np
from _measure import print_table, splits

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier.datalog._evidence.priors import PriorScorer
from mollifier.reproduce._countries import average_precision

COUNTRIES = ["countries_S1", "countries_S2", "countries_S3"]
GRAPHS = ["nations", "kinship", "umls", *COUNTRIES, "wn18rr", "wn18", "fb122", "fb15k-237"]


def without_the_joined_prior():
    whole = PriorScorer.features

    def features(*arguments):
        *others, joined = whole(*arguments)
        return [*others, 0 * joined]

    return mock.patch.object(PriorScorer, "features", features)


def run(name, left_out, seed, threads):
    """The test figure, and the seconds of processor time that training and testing took."""
    start, is_prior = time.process_time(), left_out == "joined"
    options = {"seed": seed, "threads": threads, "settings": {"without": left_out * (not is_prior)}}
    with without_the_joined_prior() if is_prior else contextlib.nullcontext():
        if name in COUNTRIES:
            model = datalog.train(fetch(f"countries/{name}.nl"), **options)
            return average_precision(model, "test"), time.process_time() - start
        train, valid, test = map(datalog.read, splits(name))
        model = datalog.train(train, valid=valid, **options)
        return model.evaluate(test, known=[valid], threads=threads).mrr, time.process_time() - start


def row(name, left_out, options):
    figures, seconds = np.transpose(
        [run(name, left_out, s, options.threads) for s in options.seeds]
    )
    return [name, left_out, f"{figures.mean():.4f} ± {figures.std():.4f}", f"{seconds.mean():.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=GRAPHS, metavar="NAME")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--without", nargs="+", default=[""], metavar="KIND")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    rows = (row(name, left_out, options) for name in options.names for left_out in options.without)
    print_table(["data", "without", "figure", "processor seconds"], rows)


if __name__ == "__main__":
    main()
