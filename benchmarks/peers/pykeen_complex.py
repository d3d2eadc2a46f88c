"""PyKEEN's side of `compare.py`. It runs in the peers' environment, and prints one line of JSON.

ComplEx has rank 200 and is trained in the way that serves it best: with inverse relations,
against all entities, by cross-entropy, with Adam on a cosine schedule. The settings below were
chosen on the validation facts of Kinship and UMLS.
"""

# ruff: noqa: E402

import argparse
import functools
import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch

# PyKEEN imports torchvision if it can, which fails beside a CPU-only build of PyTorch.
sys.modules["torchvision"] = None

from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx
from pykeen.models.baseline import EvaluationOnlyModel
from pykeen.training import LCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import TriplesFactory

RANK = 200
LEARNING_RATE = 0.1
INITIAL_SCALE = 0.01
PENALTY = 0.007  # Of the sum of cubes, as in N3.


class Splits:
    """A folder's train.tsv, valid.tsv and test.tsv, over the sorted names of all three."""

    def __init__(self, paths: list[Path], inverses: bool) -> None:
        tables = [np.loadtxt(path, str, delimiter="\t", comments=None) for path in paths]
        every = TriplesFactory.from_labeled_triples(np.concatenate(tables))
        numbers = {"entity_to_id": every.entity_to_id, "relation_to_id": every.relation_to_id}
        self.train, self.valid, self.test = (
            TriplesFactory.from_labeled_triples(table, create_inverse_triples=inverses, **numbers)
            for table in tables
        )

    def mrr(self, model, split: TriplesFactory) -> float:
        """From both ends, with all three splits filtered out and ties at their mean rank."""
        known = [each.mapped_triples for each in (self.train, self.valid, self.test)]
        results = RankBasedEvaluator().evaluate(
            model,
            split.mapped_triples,
            additional_filter_triples=known,
            batch_size=256,
            use_tqdm=False,
        )
        return results.get_metric("both.realistic.inverse_harmonic_mean_rank")


class Curve(TrainingCallback):
    """Training time and validation MRR after each epoch. The clock stops while it ranks."""

    def __init__(self, splits: Splits) -> None:
        super().__init__()
        self.points: list[tuple[float, float]] = []
        self._splits = splits
        self._seconds, self._resumed = 0.0, time.perf_counter()

    def post_epoch(self, epoch: int, epoch_loss: float, **_) -> None:
        self._seconds += time.perf_counter() - self._resumed
        self.points.append((self._seconds, self._splits.mrr(self.model, self._splits.valid)))
        self._resumed = time.perf_counter()


def train(options: argparse.Namespace) -> dict[str, object]:
    splits = Splits(options.splits, inverses=True)
    start = functools.partial(torch.nn.init.normal_, std=INITIAL_SCALE)
    model = ComplEx(
        triples_factory=splits.train,
        embedding_dim=RANK,
        loss="crossentropy",
        entity_initializer=start,
        relation_initializer=start,
        regularizer="powersum",
        regularizer_kwargs={"weight": PENALTY, "p": 3.0},
        random_seed=options.seed,
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=splits.train,
        optimizer=optimizer,
        lr_scheduler=schedule,
        automatic_memory_optimization=False,
    )
    curve = Curve(splits)
    loop.train(
        splits.train,
        options.epochs,
        batch_size=options.batch,
        callbacks=[curve],
        use_tqdm=False,
        pin_memory=False,
    )
    return {"curve": curve.points, "test": splits.mrr(model, splits.test)}


class Table(EvaluationOnlyModel):
    """Scores that were worked out elsewhere, by relation, direction, source and candidate."""

    def __init__(self, triples: TriplesFactory, scores: torch.Tensor) -> None:
        super().__init__(triples)
        self.register_buffer("_scores", scores)

    def score_t(self, hr_batch: torch.Tensor, **_) -> torch.Tensor:
        return self._scores[hr_batch[:, 1], 0, hr_batch[:, 0]]

    def score_h(self, rt_batch: torch.Tensor, **_) -> torch.Tensor:
        return self._scores[rt_batch[:, 0], 1, rt_batch[:, 1]]


def rank(options: argparse.Namespace) -> list[float]:
    splits = Splits(options.splits, inverses=False)
    tables = torch.from_numpy(np.load(options.scores))
    return [splits.mrr(Table(splits.train, scores), splits.test) for scores in tables]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", type=Path, nargs=3, help="training, validation and test facts")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scores", type=Path, help="rank these tables instead of training")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", "The epoch parameter")  # About PyKEEN's own call.
    torch.set_flush_denormal(True)
    print(json.dumps(rank(options) if options.scores else train(options)))


if __name__ == "__main__":
    main()
