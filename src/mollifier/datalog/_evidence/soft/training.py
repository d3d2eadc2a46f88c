"""Training by batches, each of which is hidden from every proof of its own facts (§4.2.2)."""

import numpy as np
import torch
from torch import Tensor

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import torch_threads
from mollifier._runtime.deadline import Stop, TimeUpError, never
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._evidence.soft.engine import Engine, index_of
from mollifier.datalog._evidence.soft.losses import FactLookup, loss
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.symbols import Symbols

# Shares of the learning rate. Rules have all of it, so that they move first.
_ENTITY_PACE = 0.3  # For the entities' vectors.
_NAME_PACE = 0.7  # For the vectors of the relations that the facts name.
_AMPLE_DEGREE = 100  # An entity with fewer facts moves more slowly, or it would memorise them.
_BETAS = (0.9, 0.99)  # Training is too short for the usual 0.999.


class Trainer:
    """Takes steps of gradient descent. Each follows from the seed and its number alone."""

    def __init__(
        self, symbols: Symbols, seed: int, workers: WorkerPool, stop: Stop = never
    ) -> None:
        self.symbols, self.seed, self.workers, self.stop = symbols, seed, workers, stop
        self.settings, self.graph = symbols.settings, symbols.program.graph
        self.stored = FactLookup(self.graph)
        self.goals = np.flatnonzero(~self.graph.is_phrase[self.graph.triples[:, 1]])
        self.per_epoch = self.settings.batches_per_epoch(len(self.goals))
        self.batches = self.settings.batches(len(self.goals))
        # Less than an epoch meets few entities, and moving only those spoils their start.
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
        """Take one step, or none if `stop` cuts it short in any process.

        Every process hides the whole batch, and proves its own share of it.
        """
        epoch, part = divmod(self.done, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.goals)
        batch = order[part :: self.per_epoch]
        is_due = self.index is None or self.done % self.settings.refresh == 0
        index = self.fresh_index() if is_due else self.index
        self.symbols.train().entities.requires_grad_(self.done >= self.batches_for_rules)
        # After a pruned search the tensors are too small to gain from more threads.
        with torch_threads(self.workers.threads if self.symbols.is_dense else 1):
            try:
                value = self._share_of_loss(batch, index)
            except TimeUpError:
                value = None
            if not any(self.workers.gather(self.stop())) and value is not None:
                self.adam.step(value, min(1, 2 * (1 - self.done / self.batches)), self.workers)
                self.done, self.index = self.done + 1, index
        self.symbols.eval().entities.requires_grad_(True)

    def fresh_index(self) -> Neighbours | None:
        """Each entity's neighbours as they are now or, if time runs out, as they last were."""
        if self.symbols.is_dense or (self.index and self.done <= self.batches_for_rules):
            return self.index
        with torch_threads(self.workers.threads):
            index = index_of(self.symbols, self.stop)
        return self.index if self.index and self.stop() else index

    def _share_of_loss(self, batch: np.ndarray, index: Neighbours | None) -> Tensor:
        """This process's loss, scaled so that the mean over the processes is the batch's."""
        mine = batch[self.workers.rank :: self.workers.size]
        if not len(mine):
            return torch.zeros(())
        rng = np.random.default_rng([self.seed, self.done, self.workers.rank, 1])
        with torch.random.fork_rng([]):  # A user's reader may have dropout.
            torch.default_generator.manual_seed(int(rng.integers(2**62)))
            engine = Engine(self.symbols, self.symbols.program, index, batch, self.stop)
            value = loss(engine, self.graph.triples[mine], self.stored, rng)
        return value * len(mine) * self.workers.size / len(batch)
