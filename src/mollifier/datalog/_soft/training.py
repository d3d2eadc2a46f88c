"""Training by batches, each of which is hidden from every proof of its own facts (§4.2.2)."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from mollifier.datalog._soft.engine import Engine, index_of
from mollifier.datalog._soft.losses import Stored, loss
from mollifier.datalog._soft.neighbours import Neighbours
from mollifier.datalog._soft.symbols import H, Symbols
from mollifier.datalog._team import Team

_LEAST_PARTS = 8  # A batch hides at most one fact in this many, so that proofs remain.
_BETAS = (0.9, 0.99)


class Trainer:
    """Takes steps of gradient descent. Each follows from the seed and its number alone."""

    def __init__(self, symbols: Symbols, seed: int, team: Team) -> None:
        self.symbols, self.seed, self.team = symbols, seed, team
        self.settings, self.graph = symbols.settings, symbols.program.graph
        self.stored = Stored(self.graph)
        self.goals = np.flatnonzero(~self.graph.is_phrase[self.graph.triples[:, 1]])
        parts = max(_LEAST_PARTS, math.ceil(len(self.goals) / self.settings.batch_size))
        self.per_epoch = min(parts, len(self.goals))
        self.batches = min(self.settings.epochs * self.per_epoch, self.settings.max_batches)
        self.adam = Adam(symbols.named_parameters())
        self.done = 0
        self.index: Neighbours | None = None

    def train_batch(self) -> None:
        epoch, part = divmod(self.done, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.goals)
        batch = order[part :: self.per_epoch]
        mine = batch[self.team.rank :: self.team.size]
        self._refresh_index()
        self.symbols.train().zero_grad()
        self.symbols.entities.requires_grad_(not self._holds_entities(self.done))
        if len(mine):
            rng = np.random.default_rng([self.seed, epoch, part, self.team.rank])
            with torch.random.fork_rng([]):  # A user's reader may have dropout.
                torch.default_generator.manual_seed(int(rng.integers(2**62)))
                engine = Engine(self.symbols, self.symbols.program, self.index, batch)
                value = loss(engine, self.graph.triples[mine], self.stored, rng)
            if value.requires_grad:
                (
                    value * len(mine) * self.team.size / len(batch)
                    + H("L2", 0) * self.symbols.entities.square().sum(1).mean()
                ).backward()
        self.symbols.eval().entities.requires_grad_(True)
        rate = self.settings.learning_rate * min(1, 2 * (1 - self.done / self.batches))
        self.done += 1
        self.adam.step(rate, self.done, self.team)

    def _holds_entities(self, batch: int) -> bool:
        return batch < self.settings.rules_first * self.batches

    def _refresh_index(self) -> None:
        is_due = self.done % self.settings.refresh == 0 and not self._holds_entities(self.done - 1)
        if not self.symbols.is_dense and (self.index is None or is_due):
            self.index = index_of(self.symbols)


class Adam:
    """Kingma and Ba's optimiser. PyTorch's own takes longer to import than a small graph to learn."""

    def __init__(self, parameters: Iterable[tuple[str, nn.Parameter]]) -> None:
        self.parameters = {name: value for name, value in parameters if value.requires_grad}
        self.moments: dict[str, Tensor] = {
            name: value.new_zeros(2, *value.shape) for name, value in self.parameters.items()
        }

    @torch.no_grad()
    def step(self, rate: float, count: int, team: Team) -> None:
        for name, value in self.parameters.items():
            gradient = torch.zeros_like(value) if value.grad is None else value.grad
            team.average([gradient])
            mean, square = self.moments[name]
            mean.lerp_(gradient, 1 - _BETAS[0])
            square.lerp_(gradient.square(), 1 - _BETAS[1])
            spread = (square / (1 - _BETAS[1] ** count)).sqrt_().add_(1e-8)
            own = H("ER", 0.2) if name == "entities" else H("NR", 0.3) if name == "named" else 1
            value.addcdiv_(mean, spread, value=-rate * own / (1 - _BETAS[0] ** count))
