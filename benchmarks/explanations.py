"""How much of an answer's evidence its first five rules hold, and what explaining costs.

    python benchmarks/explanations.py MODEL [--queries 200]

Some stored facts are removed, and the best new answer to each one's query is explained.
"""

import argparse
import time

import numpy as np

from mollifier import datalog
from mollifier.datalog._language.syntax import Atom, Variable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--queries", type=int, default=200)
    options = parser.parse_args()
    model = datalog.load(options.model)
    facts = list(model.facts)
    hidden = [facts[n] for n in np.random.default_rng(0).permutation(len(facts))[: options.queries]]
    queries = [Atom(relation, (subject, Variable("X"))) for subject, relation, _ in hidden]
    model, seconds = model.using(remove=hidden), {}
    for proofs in (3, 0, 3):  # The first round compiles and indexes.
        start = time.process_time()
        results = list(model.ask_many(queries, top=1, new=True, proofs=proofs, threads=1))
        seconds[proofs] = time.process_time() - start
    answers = [answer for result in results if isinstance(result, list) for answer in result]
    for name, parts in {
        "three proofs": [answer.proofs for answer in answers],
        "five rules": [answer.rules[:5] for answer in answers],
        "all rules": [answer.rules for answer in answers],
    }.items():
        low, median = np.quantile([sum(part.share for part in own) for own in parts], [0.1, 0.5])
        print(f"{name}: median share {median:.2f}, first decile {low:.2f}")
    print(f"With proofs, asking takes {seconds[3] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
