"""The result of a soft run, and the loss of equation 3.34."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import TINY, Batch, Cell, Number, Soft, Vector, values_of
from mollifier.forth._engine.worlds import NEVER, Weight
from mollifier.forth._examples import is_open

Outputs = Tensor | np.ndarray | Sequence[Any]
_OPEN = -(2**63)  # Stands for a cell that is left open. No soft run reaches this number.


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
        self._to_stack: Callable[[Any], Any] | None = None  # For the results of a Python sketch.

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

        A cell that is None or "[masked]" is left open. Where the run cannot end at that depth,
        every cell counts as all but impossible, and the result still rises with the probability
        of ending at all.
        """
        stacks = self._stacks(outputs, self._batch.size)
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

    def _stacks(self, outputs: Outputs, size: int) -> list[list[int]]:
        stacks = outputs.tolist() if isinstance(outputs, Tensor | np.ndarray) else outputs
        stacks = list(map(self._to_stack, stacks)) if self._to_stack else stacks
        if len(stacks) != size or not all(hasattr(stack, "__len__") for stack in stacks):
            raise MollifierError(f"give one output stack for each of {size} examples.")
        return [[x if type(x) is int or not is_open(x) else _OPEN for x in s] for s in stacks]

    def _cell_terms(self, depth: int, wanted: np.ndarray) -> Tensor | float:
        """The log probability of the wanted cells. Those that are tied make one event together."""
        pairs = zip(map(_number, self._endings[depth].cells), wanted.T[:, :, None], strict=True)
        events: list[list[Any]] = []  # Each is a cell, and a mask of its values.
        by_source: dict[int, list[Any]] = {}
        for cell, column in sorted(pairs, key=lambda pair: -len(getattr(pair[0], "factors", ()))):
            event = by_source.get(id(cell.sources[0])) if isinstance(cell, Soft) else None
            if (
                event
                and isinstance(cell, Soft)
                and (values := cell.over(event[0].sources)) is not None
            ):
                event[1] &= (values == column) | (column == _OPEN)
                continue
            events.append([cell, (values_of(cell) == column) | (column == _OPEN)])
            by_source |= dict.fromkeys(map(id, getattr(cell, "sources", ())), events[-1])
        chances = [self._batch.chance(*event) for event in events]
        return (torch.stack(chances) + TINY).log().sum(0) if chances else 0.0

    def _log_weight(self, depth: int) -> Weight:
        log_weight = self._endings[depth].log_weight
        return self._batch.tensor(np.zeros(self._batch.size)) if log_weight is None else log_weight

    def _log_survival(self) -> Weight:
        nothing = self._batch.tensor(np.full(self._batch.size, NEVER))
        return torch.stack([nothing, *map(self._log_weight, self._endings)]).logsumexp(0)


class Joined(Outcome):
    """The outcome of a batch that ran in `parts`, each with the numbers of its examples."""

    def __init__(self, parts: Sequence[tuple[list[int], Outcome]]) -> None:
        self._parts, self._to_stack = parts, None
        self._order = np.argsort([row for rows, _ in parts for row in rows]).tolist()
        self.fault = next((part.fault for _, part in parts if part.fault), None)

    @property
    def depths(self) -> dict[int, Float[Tensor, " batch"]]:
        depths = sorted({depth for _, part in self._parts for depth in part._endings})
        return {
            d: self._join([p.depths.get(d, 0 * p.dropped) for _, p in self._parts]) for d in depths
        }

    @property
    def lost(self) -> Float[Tensor, " batch"]:
        return self._join([part.lost for _, part in self._parts])

    @property
    def dropped(self) -> Float[Tensor, " batch"]:
        return self._join([part.dropped for _, part in self._parts])

    def probabilities(
        self, position: int = -1, values: range | None = None
    ) -> Float[Tensor, "batch value"]:
        return self._join([part.probabilities(position, values) for _, part in self._parts])

    def log_likelihood(self, outputs: Outputs) -> Float[Tensor, " batch"]:
        stacks = self._stacks(outputs, len(self._order))
        return self._join([p.log_likelihood([stacks[n] for n in rows]) for rows, p in self._parts])

    def _join(self, results: list[Tensor]) -> Tensor:
        return torch.cat(results)[self._order]


def _number(cell: Cell) -> Number:
    if isinstance(cell, Vector):
        raise MollifierError("the sketch leaves a vector on the stack. DROP it before the end.")
    return cell
