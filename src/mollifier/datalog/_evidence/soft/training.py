"""Training by batches, each of which is hidden from every proof of its own facts (§4.2.2)."""

import math

import numpy as np
import torch
from torch import Tensor

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import torch_threads
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._evidence.soft.engine import Engine, index_of
from mollifier.datalog._evidence.soft.losses import Stored, loss
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.symbols import Symbols

_LEAST_PARTS = 8  # A batch hides at most one fact in this many, so that proofs remain.
_ENTITY_PACE, _NAME_PACE = 0.3, 0.7  # Shares of the learning rate.
_AMPLE_DEGREE = 100  # An entity with fewer facts moves more slowly, or it would memorise them.
_BETAS = (0.9, 0.99)


class Trainer:
    """Takes steps of gradient descent. Each follows from the seed and its number alone."""

    def __init__(self, symbols: Symbols, seed: int, workers: WorkerPool) -> None:
        self.symbols, self.seed, self.workers = symbols, seed, workers
        self.settings, self.graph = symbols.settings, symbols.program.graph
        self.stored = Stored(self.graph)
        self.goals = np.flatnonzero(~self.graph.is_phrase[self.graph.triples[:, 1]])
        parts = max(_LEAST_PARTS, math.ceil(len(self.goals) / self.settings.batch_size))
        self.per_epoch = min(parts, len(self.goals))
        self.batches = min(self.settings.epochs * self.per_epoch, self.settings.max_batches)
        # In under an epoch, moving the few entities that are met only spoils a start from data.
        is_brief = self.batches < self.per_epoch and self.settings.start == "data"
        self.batches_for_rules = self.batches * (1 if is_brief else self.settings.rules_first)
        degree = 2 * len(self.goals) / len(self.graph.entities)
        caution = min(1, degree / _AMPLE_DEGREE) if self.settings.start == "data" else 1
        paces = {"entities": _ENTITY_PACE * caution, "named": _NAME_PACE}
        if not self.settings.attention:  # A step moves a vector much further than a mixture.
            paces["learned"] = _ENTITY_PACE
        parameters = {k: p for k, p in symbols.named_parameters() if p.requires_grad}
        rates = {name: self.settings.learning_rate * paces.get(name, 1) for name in parameters}
        self.adam = Adam(parameters, rates, _BETAS)
        self.done = 0
        self.index: Neighbours | None = None

    def train_batch(self) -> None:
        """Every process hides the whole batch, and proves its own share of it."""
        epoch, part = divmod(self.done, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.goals)
        batch = order[part :: self.per_epoch]
        mine = batch[self.workers.rank :: self.workers.size]
        if self.index is None or self.done % self.settings.refresh == 0:
            self.index = self.fresh_index()
        self.symbols.train()
        self.symbols.entities.requires_grad_(self.done >= self.batches_for_rules)
        pace = min(1, 2 * (1 - self.done / self.batches))
        # After a search, tensors are too small for more threads to earn their waiting.
        with torch_threads(self.workers.threads if self.symbols.is_dense else 1):
            value = self._loss(mine, batch) if len(mine) else torch.zeros(())
            self.adam.step(value * len(mine) * self.workers.size / len(batch), pace, self.workers)
        self.done += 1
        self.symbols.eval().entities.requires_grad_(True)

    def fresh_index(self) -> Neighbours | None:
        if self.symbols.is_dense or (self.index and self.done <= self.batches_for_rules):
            return self.index
        with torch_threads(self.workers.threads):
            return index_of(self.symbols)

    def _loss(self, facts: np.ndarray, hidden: np.ndarray) -> Tensor:
        rng = np.random.default_rng([self.seed, self.done, self.workers.rank, 1])
        with torch.random.fork_rng([]):  # A user's reader may have dropout.
            torch.default_generator.manual_seed(int(rng.integers(2**62)))
            engine = Engine(self.symbols, self.symbols.program, self.index, hidden)
            return loss(engine, self.graph.triples[facts], self.stored, rng)
