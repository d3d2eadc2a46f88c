"""The result of a soft run, and the loss of equation 3.34."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import TINY, Batch, Cell, Number, Vector, values_of
from mollifier.forth._engine.worlds import NEVER, Weight

Outputs = Tensor | np.ndarray | Sequence[Sequence[int]]


class Ending(NamedTuple):
    """A final data stack, with the log of its probability (None for certain)."""

    log_weight: Weight | None
    cells: list[Cell]


class Outcome:
    """The data stacks that a soft run may leave: one for each depth, with its probability.

    `fault` says why probability was first lost, such as an underflow, or is None.
    """

    def __init__(self, batch: Batch, endings: dict[int, Ending], fault: SourceError | None) -> None:
        self.fault = fault
        self._batch, self._endings = batch, endings

    @property
    def depths(self) -> dict[int, Float[Tensor, " batch"]]:
        """For each depth that the final stack may have, its probability."""
        return {depth: self._log_weight(depth).exp() for depth in sorted(self._endings)}

    @property
    def lost(self) -> Float[Tensor, " batch"]:
        """The probability that the run did not end, through a fault or through `dropped`."""
        return -torch.expm1(self._log_survival())

    @property
    def dropped(self) -> Float[Tensor, " batch"]:
        """The probability that the engine gave up following, to stay within its limits."""
        return self._batch.tensor(np.minimum(self._batch.dropped, 1))

    def probabilities(
        self, position: int = -1, values: range | None = None
    ) -> Float[Tensor, "batch value"]:
        """How likely the final cell at `position` is to hold each of `values`.

        Positions count as in a list, so -1 is the top. The values default to the sketch's.
        """
        values = values or self._batch.window
        total = self._batch.tensor(np.zeros((self._batch.size, len(values))))
        for depth, chance in self.depths.items():
            if -depth <= position < depth:
                cell = _number(self._endings[depth].cells[position])
                total = total + chance[:, None] * self._batch.dense(cell, values)
        return total

    def log_likelihood(self, outputs: Outputs) -> Float[Tensor, " batch"]:
        """The log probability of each example's wanted stack: its depth, then each cell.

        Where the run cannot end at that depth, every cell counts as all but impossible, and the
        result still rises with the probability of ending at all.
        """
        stacks = outputs.tolist() if isinstance(outputs, Tensor | np.ndarray) else outputs
        if len(stacks) != self._batch.size or not all(hasattr(s, "__len__") for s in stacks):
            raise MollifierError(f"give one output stack for each of {self._batch.size} examples.")
        depths = np.array([len(stack) for stack in stacks])
        floor = math.log(TINY)
        result = self._log_survival().clamp_min(floor) + self._batch.tensor(floor * (depths + 1))
        for depth in sorted(self._endings.keys() & set(depths.tolist())):
            wanted = np.zeros((len(stacks), depth), dtype=np.int64)
            wanted[depths == depth] = [stack for stack in stacks if len(stack) == depth]
            log_weight = self._log_weight(depth)
            reached = (log_weight > NEVER / 2) & self._batch.tensor(depths == depth).bool()
            result = torch.where(reached, log_weight + self._cell_terms(depth, wanted), result)
        return result

    def loss(self, outputs: Outputs) -> Float[Tensor, ""]:
        """The mean cross-entropy of the wanted stacks (equation 3.34)."""
        return -self.log_likelihood(outputs).mean()

    def _cell_terms(self, depth: int, wanted: np.ndarray) -> Tensor | float:
        cells = map(_number, self._endings[depth].cells)
        chances = [
            self._batch.chance(cell, values_of(cell) == column[:, None])
            for cell, column in zip(cells, wanted.T, strict=True)
        ]
        return (torch.stack(chances) + TINY).log().sum(0) if chances else 0.0

    def _log_weight(self, depth: int) -> Weight:
        log_weight = self._endings[depth].log_weight
        return self._batch.tensor(np.zeros(self._batch.size)) if log_weight is None else log_weight

    def _log_survival(self) -> Weight:
        nothing = self._batch.tensor(np.full(self._batch.size, NEVER))
        return torch.stack([nothing, *map(self._log_weight, self._endings)]).logsumexp(0)


def _number(cell: Cell) -> Number:
    if isinstance(cell, Vector):
        raise MollifierError("the sketch leaves a vector on the stack. DROP it before the end.")
    return cell
