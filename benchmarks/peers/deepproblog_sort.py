"""DeepProbLog's side of `compare.py`. It runs in the peers' environment.

The settings are those of DeepProbLog's own sorting example: exact inference with its circuits
cached, batches of 16, and Adam on a network with 20 hidden units. The rate is the quickest of
four that were tried; at the example's rate of 1, some seeds never learn. Training stops once the
validation lists are all sorted. That is checked after every batch, in plain Python and off the
clock, which spares DeepProbLog its slow inference on long lists.
"""

import argparse
import contextlib
import json
import random
import sys
import time
import warnings
from pathlib import Path

import torch
from deepproblog.engines import ExactEngine
from deepproblog.model import Model
from deepproblog.network import Network
from deepproblog.query import Query
from deepproblog.train import TrainObject
from deepproblog.utils.standard_networks import MLP
from problog.logic import Term, list2term

BATCH = 16
MOST_EPOCHS = 3


class Comparison(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = MLP(20, 20, 2)

    def forward(self, a, b):
        digits = torch.tensor([int(a), int(b)])
        return self.layers(torch.nn.functional.one_hot(digits, 10).flatten().float())


@torch.no_grad()
def share_sorted(comparison: Comparison, examples: list) -> float:
    """What the program does when `order` takes its likeliest value."""
    exchanges = {(a, b): bool(comparison(a, b).argmax()) for a in range(10) for b in range(10)}
    right = 0
    for given, wanted in examples:
        items = list(given)
        for end in range(len(items) - 1, 0, -1):
            for at in range(end):
                if exchanges[items[at], items[at + 1]]:
                    items[at], items[at + 1] = items[at + 1], items[at]
        right += items == wanted
    return right / len(examples)


def train(comparison: Comparison, examples: list, valid: list, rate: float) -> float:
    """The seconds that training takes."""
    network = Network(comparison, "comparison", torch.optim.Adam(comparison.parameters(), rate))
    start = time.perf_counter()
    model = Model(Path(__file__).with_name("deepproblog_sort.pl"), [network])
    model.set_engine(ExactEngine(model), cache=True)
    queries = [Query(Term("descending", list2term(x), list2term(y))) for x, y in examples]
    trainer, seconds = TrainObject(model), 0.0
    for _ in range(MOST_EPOCHS):
        random.shuffle(queries)
        for first in range(0, len(queries), BATCH):
            model.train()
            model.optimizer.zero_grad()
            trainer.get_loss(queries[first : first + BATCH], model.solver.semiring.cross_entropy)
            model.optimizer.step()
            seconds += time.perf_counter() - start
            if share_sorted(comparison, valid) == 1:
                return seconds
            start = time.perf_counter()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="JSON: lists of [items, sorted items] by split")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=0.1)
    options = parser.parse_args()
    data = json.loads(options.data.read_text())
    warnings.simplefilter("ignore")
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    comparison = Comparison()
    with contextlib.redirect_stdout(sys.stderr):
        seconds = train(comparison, data["train"], data["dev"], options.rate)
    print(json.dumps({"seconds": seconds, "accuracy": share_sorted(comparison, data["test"])}))


if __name__ == "__main__":
    main()
