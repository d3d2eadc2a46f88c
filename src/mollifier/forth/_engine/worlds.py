"""Weighted worlds: runs with concrete control, which split at soft branches and meet again."""

import copy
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
    Cell,
    Number,
    Soft,
    certain,
    distinct,
    values_of,
)
from mollifier.forth._language.instructions import ReturnAddress

NEVER = -1e9  # The logarithm of zero. An infinite one would make gradients NaN.
_NEGLIGIBLE_SHARE = math.log(1e-7)

Weight = Float[Tensor, " batch"]
Position = tuple[int, ...]


def log_chance(chance: Tensor) -> Tensor:
    return threshold(threshold(chance, TINY, TINY / 2).log(), math.log(0.75 * TINY), NEVER)


@dataclass(eq=False)
class World:
    """A machine state. `log_weight` is None while every example is certain to be in it.

    `path` is the position of the call in progress, `laps` counts the turns of each open loop by the
    address of its end, and `callers` keeps both of those for the words that are waiting.
    """

    data: list
    returns: list
    heap: list
    at: int = 0
    log_weight: Weight | None = None
    path: Position = ()
    laps: tuple[tuple[int, int], ...] = ()
    callers: tuple | None = None
    steps: int = 0
    forks: int = 0

    def fork(self) -> "World":
        twin = copy.copy(self)
        twin.data, twin.returns, twin.heap = self.data[:], self.returns[:], self.heap[:]
        return twin

    @property
    def shape(self) -> tuple[int | bool, ...]:
        """Worlds at one position can merge if this is equal."""
        return len(self.data), *[type(cell) is ReturnAddress for cell in self.returns]

    def scale(self, log_factor: Weight) -> None:
        self.log_weight = log_factor if self.log_weight is None else self.log_weight + log_factor

    def weights(self) -> np.ndarray:
        """The log weight of each example, for decisions that need no gradient."""
        return np.zeros(1) if self.log_weight is None else self.log_weight.detach().cpu().numpy()

    def restrict(self, batch: Batch, cell: Number, allowed: np.ndarray) -> Number:
        """Keep the part of the world where `cell` takes the values that `allowed` marks.

        Returns the cell as it is there. Cells in memory that it came from are conditioned too.
        """
        if not isinstance(cell, Soft):
            self.scale(log_chance(batch.chance(cell, allowed)))
            return cell
        kept = cell.chances * batch.tensor(allowed)
        chance = kept.sum(1)
        self.scale(log_chance(chance))
        chances = kept / chance.clamp_min(TINY)[:, None]
        self._replace_chances(cell.chances, chances)
        if cell.factors:
            left, right = cell.factors
            joint = chances.view(batch.size, left.shape[1], right.shape[1])
            self._replace_chances(left, joint.sum(2))
            self._replace_chances(right, joint.sum(1))
        return Soft(cell.values, chances, run=cell.run)

    def _replace_chances(self, old: Tensor, new: Tensor) -> None:
        for memory in (self.data, self.returns, self.heap):
            for index, cell in enumerate(memory):
                if type(cell) is Soft and cell.chances is old:
                    memory[index] = Soft(cell.values, new, run=cell.run)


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
        for index in _differences(memories):
            column = [memory[index] for memory in memories]
            if owners is not None and all(isinstance(c, int | np.ndarray) for c in column):
                memories[0][index] = _picked(column, owners)
            else:
                homes.append((memories[0], index))
                columns.append(column)
    if columns:
        for (memory, index), cell in zip(homes, batch.mix(*distinct(columns), shares), strict=True):
            memory[index] = cell
    result.steps = max(world.steps for world in worlds)
    result.forks = max(world.forks for world in worlds)
    return result


def _differences(memories: Sequence[list[Cell]]) -> list[int]:
    first, *others = memories
    found = {
        index
        for other in others
        for index, (a, b) in enumerate(zip(first, other, strict=True))
        if a is not b and not (type(a) is type(b) and isinstance(a, int | tuple) and a == b)
    }
    return sorted(found)


def _sole_owners(log_weights: Tensor) -> np.ndarray | None:
    """The world that each example is in, if none is in two: a branch on the input does that."""
    present = log_weights.detach().cpu().numpy() > NEVER / 2
    return present.argmax(1) if present.sum(1).max() <= 1 else None


def _picked(column: Sequence[Number], owners: np.ndarray) -> Number:
    table = np.hstack([np.broadcast_to(values_of(cell), (len(owners), 1)) for cell in column])
    return certain(table[np.arange(len(owners)), owners])


class Worklist:
    """The worlds that are not running. The least advanced goes next, so branches meet again."""

    def __init__(self, batch: Batch, max_worlds: int) -> None:
        self._batch, self._max_worlds = batch, max_worlds
        self._worlds: dict[tuple[Position, tuple[int | bool, ...]], World] = {}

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

    def _largest_shares(self) -> dict[tuple[Position, tuple[int | bool, ...]], float]:
        total = self._total()
        return {key: self._share(world, total) for key, world in self._worlds.items()}

    def _drop(self, world: World) -> None:
        self._batch.dropped += np.exp(world.weights())
