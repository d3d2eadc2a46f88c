"""Weighted worlds: runs with concrete control, which split at soft branches and meet again."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import threshold

from mollifier.forth._engine.cells import (
    TINY,
    Batch,
    Number,
    Soft,
    distinct,
    joint,
    looked_up,
)
from mollifier.forth._engine.control import Control, Position, differences

NEVER = -1e9  # The logarithm of zero. An infinite one would make gradients NaN.
_NEGLIGIBLE_SHARE = math.log(1e-7)
_MOST_JOINT = 256  # Tested cells stay tied after a branch, if they have this few combinations.

Weight = Float[Tensor, " batch"]


def log_chance(chance: Tensor) -> Tensor:
    return threshold(threshold(chance, TINY, TINY / 2).log(), math.log(0.75 * TINY), NEVER)


@dataclass(eq=False)
class World(Control):
    """A machine state with a weight. That is None while every example is certain to be in it."""

    log_weight: Weight | None = None

    def scale(self, log_factor: Weight) -> None:
        self.log_weight = log_factor if self.log_weight is None else self.log_weight + log_factor

    def weights(self) -> np.ndarray:
        """The log weight of each example, for decisions that need no gradient."""
        return np.zeros(1) if self.log_weight is None else self.log_weight.detach().cpu().numpy()

    def restrict(self, batch: Batch, cell: Number, allowed: np.ndarray) -> Number:
        """Keep the part of the world where `cell` takes the values that `allowed` marks.

        Returns the cell as it is there. Cells in memory that are tied to it are conditioned too.
        """
        if not isinstance(cell, Soft):
            self.scale(log_chance(batch.chance(cell, allowed)))
            return cell
        kept = cell.chances * batch.tensor(allowed)
        chance = kept.sum(1)
        self.scale(log_chance(chance))
        chances = kept / chance.clamp_min(TINY)[:, None]
        condition = functools.cache(functools.partial(_conditioned, cell, chances))
        for memory in (self.data, self.returns, self.heap):
            for index, other in enumerate(memory):
                if type(other) is Soft:
                    memory[index] = condition(other)
        return Soft(cell.values, chances, run=cell.run)


def _conditioned(tested: Soft, chances: Tensor, cell: Soft) -> Soft:
    """`cell`, once the probabilities of the cell that was `tested` have become `chances`."""
    if cell.chances is tested.chances:
        return Soft(cell.values, chances, run=cell.run)
    if any(factor is tested.chances for factor in cell.factors):
        factors = tuple(chances if each is tested.chances else each for each in cell.factors)
        return Soft(cell.values, joint(factors), factors)
    if not tested.factors or (values := cell.over(tested.factors)) is None:
        return cell
    axes = [axis for axis, factor in enumerate(tested.factors, 1) if factor is not cell.chances]
    if chances.shape[1] <= _MOST_JOINT or len(axes) == len(tested.factors):
        return Soft(values, chances)
    grid = chances.view(-1, *[factor.shape[1] for factor in tested.factors])
    return Soft(cell.values, grid.sum(axes), run=cell.run)


def merge(batch: Batch, worlds: Sequence[World], shares: Tensor | None = None) -> World:
    """One world in place of several of one shape, with cells averaged by weight.

    Given `shares`, the worlds are all the options of one choice, and the weight stays as it was.
    """
    result, owners = worlds[0], None
    if shares is None:
        log_weights = torch.stack([w.log_weight for w in worlds if w.log_weight is not None], 1)
        result.log_weight, shares = log_weights.logsumexp(1), log_weights.softmax(1)
        owners = _sole_owners(log_weights)
    homes, columns = [], []
    for memories in zip(*[(w.data, w.returns, w.heap) for w in worlds], strict=True):
        for index in differences(memories):
            column = [memory[index] for memory in memories]
            if owners is not None and all(isinstance(c, int | np.ndarray) for c in column):
                memories[0][index] = looked_up(column, owners[:, None], 0)
            else:
                homes.append((memories[0], index))
                columns.append(column)
    if columns:
        for (memory, index), cell in zip(homes, batch.mix(*distinct(columns), shares), strict=True):
            memory[index] = cell
    result.steps = max(world.steps for world in worlds)
    result.forks = max(world.forks for world in worlds)
    return result


def _sole_owners(log_weights: Tensor) -> np.ndarray | None:
    """The world that each example is in, if none is in two: a branch on the input does that."""
    present = log_weights.detach().cpu().numpy() > NEVER / 2
    return present.argmax(1) if present.sum(1).max() <= 1 else None


class Worklist:
    """The worlds that are not running. The least advanced goes next, so branches meet again."""

    def __init__(self, batch: Batch, max_worlds: int) -> None:
        self._batch, self._max_worlds = batch, max_worlds
        self._worlds: dict[tuple[Position, tuple[int, ...]], World] = {}

    def __bool__(self) -> bool:
        return bool(self._worlds)

    def add(self, world: World, position: Position) -> None:
        key = position, world.shape
        twin = self._worlds.get(key)
        self._worlds[key] = merge(self._batch, [twin, world]) if twin else world

    def take(self) -> World:
        """The next world that is worth running."""
        while len(self._worlds) > self._max_worlds:
            shares = self._largest_shares()
            self._drop(self._worlds.pop(min(shares, key=shares.__getitem__)))
        while True:
            key = min(self._worlds)
            heavy = len(self._worlds) == 1 or self._worlds[key].weights().max() > _NEGLIGIBLE_SHARE
            if heavy or self._share(self._worlds[key], self._total()) > _NEGLIGIBLE_SHARE:
                return self._worlds.pop(key)
            self._drop(self._worlds.pop(key))

    def _total(self) -> np.ndarray:
        weights = np.stack([world.weights() for world in self._worlds.values()])
        heaviest = np.maximum(weights.max(0), NEVER / 2)
        return heaviest + np.log(np.maximum(np.exp(weights - heaviest).sum(0), 1))

    def _share(self, world: World, total: np.ndarray) -> float:
        """The log of the largest part that `world` holds of any example's surviving weight."""
        return float((world.weights() - total).max())

    def _largest_shares(self) -> dict[tuple[Position, tuple[int, ...]], float]:
        total = self._total()
        return {key: self._share(world, total) for key, world in self._worlds.items()}

    def _drop(self, world: World) -> None:
        self._batch.dropped += np.exp(world.weights())
