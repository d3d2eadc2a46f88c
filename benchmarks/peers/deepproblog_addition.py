"""DeepProbLog's side of `addition.py`. It runs in the peers' environment.

The program and settings are those of DeepProbLog's own example for numbers of several digits:
exact inference, with its circuits cached. Every sum is compiled before the clock starts.
"""

import argparse
import contextlib
import json
import sys
import time
import warnings

import torch
from deepproblog.engines import ExactEngine
from deepproblog.model import Model
from deepproblog.network import Network
from deepproblog.query import Query
from deepproblog.train import TrainObject
from problog.logic import Constant, Term, list2term

PROGRAM = """
nn(reader, [Image], Digit, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]) :: digit(Image, Digit).
number([], Value, Value).
number([Image | Rest], Sofar, Value) :-
    digit(Image, Digit), Next is 10 * Sofar + Digit, number(Rest, Next, Value).
sum(Left, Right, Sum) :- number(Left, 0, X), number(Right, 0, Y), Sum is X + Y.
"""


class Images:
    def __init__(self, images: torch.Tensor) -> None:
        self.images = images

    def __getitem__(self, key: tuple) -> torch.Tensor:
        return self.images[int(key[0])]


def query_of(example: int, total: int) -> Query:
    """Images are substituted into the query, so that one circuit serves each sum."""
    slots = [Term(f"image{place}") for place in range(4)]
    images = (Term("tensor", Term("images", Constant(4 * example + place))) for place in range(4))
    goal = Term("sum", list2term(slots[:2]), list2term(slots[2:]), Constant(total))
    return Query(goal, dict(zip(slots, images, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", help="what addition.py saved: a network, images, sums, a batch size"
    )
    data = torch.load(parser.parse_args().data, weights_only=False)
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        optimiser = torch.optim.Adam(data["network"].parameters())
        network = Network(data["network"], "reader", optimiser, batching=True)
        model = Model(PROGRAM, [network], load=False)
        model.set_engine(ExactEngine(model), cache=True)
        model.add_tensor_source("images", Images(data["images"]))
        queries = [query_of(*each) for each in enumerate(data["sums"].tolist())]
        with torch.no_grad():
            solved = zip(model.solve(queries), queries, strict=True)
            chances = [float(result.result[query.substitute().query]) for result, query in solved]
        trainer, clock = TrainObject(model), getattr(time, data["clock"])
        model.train()
        start = clock()
        for first in range(0, len(queries), data["batch"]):
            model.optimizer.zero_grad()
            batch = queries[first : first + data["batch"]]
            trainer.get_loss(batch, model.solver.semiring.cross_entropy)
            model.optimizer.step()
        rate = len(queries) / (clock() - start)
    print(json.dumps({"rate": rate, "probabilities": chances}))


if __name__ == "__main__":
    main()
