"""The cells that users give to a soft run, checked and turned into the engine's own."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mollifier.errors import MollifierError
from mollifier.forth._engine.cells import LARGEST, Batch, Cell, Vector, certain
from mollifier.forth._engine.outcome import Joined, Outcome

Input = int | Tensor | Vector
Stack = Tensor | np.ndarray | Sequence[Input] | Sequence[Sequence[Input]]
Heap = Mapping[str | int, Input | Sequence[Input]]

_ROUNDING = 1e-4  # What a sum of probabilities may pass 1 by, beside its type's own precision.


def soft_cell(batch: Batch, cell: Any) -> Cell:
    if isinstance(cell, Vector):
        return cell
    if isinstance(cell, Tensor) and cell.is_floating_point() and cell.ndim == 2:
        _check_probabilities(cell.detach())
        # The view makes each cell a draw of its own, even where one tensor is given twice.
        return batch.spread(cell.to(batch.device, batch.dtype).view_as(cell), range(cell.shape[1]))
    if isinstance(cell, Tensor) and not cell.is_floating_point() and cell.ndim == 1:
        return certain(cell.long().cpu().numpy())
    if isinstance(cell, int | np.integer) and abs(int(cell)) < LARGEST:
        return int(cell)
    raise MollifierError(
        "a cell is an int below 2⁶², an integer tensor (batch,), a float tensor (batch, values) or "
        "a Vector. To give whole stacks, use an integer tensor (batch, depth) or a list of lists."
    )


def run_by_depth(
    stack: Any, heap: Heap | None, run: Callable[[Any, Heap | None], Outcome]
) -> Outcome:
    """Run the batch or, given a list of stacks, one batch for each depth among them."""
    if not (isinstance(stack, Sequence) and stack and all(isinstance(s, Sequence) for s in stack)):
        return run(stack, heap)
    by_depth, parts = defaultdict(list), []
    for row, cells in enumerate(stack):
        by_depth[len(cells)].append(row)
    for depth, rows in by_depth.items():
        columns = [batched_cell(cells) for cells in zip(*(stack[row] for row in rows), strict=True)]
        own = {key: _rows_of(cell, rows, len(stack)) for key, cell in (heap or {}).items()}
        parts.append((rows, run(columns if depth else torch.zeros(len(rows), 0), own)))
    return Joined(parts)


def batched_cell(cells: Sequence[Any]) -> Tensor | Vector:
    """One batched cell, from a cell of each example."""
    try:
        if all(isinstance(cell, Vector) for cell in cells):
            return Vector(torch.stack([cell.features for cell in cells]))
        return torch.stack([torch.as_tensor(cell) for cell in cells])
    except (RuntimeError, TypeError, ValueError):
        raise MollifierError(
            "stacks of one depth must hold one kind of cell at each position: whole numbers below "
            "2⁶², rows of probabilities of one length, or Vectors of one size."
        ) from None


def _rows_of(cell: Any, rows: list[int], size: int) -> Any:
    if isinstance(cell, Sequence):
        return [_rows_of(each, rows, size) for each in cell]
    if isinstance(cell, Vector):
        return Vector(_rows_of(cell.features, rows, size))
    if isinstance(cell, Tensor) and cell.shape[:1] != (size,):
        raise MollifierError(f"the cells must share one batch size, and there are {size} stacks.")
    return cell[rows] if isinstance(cell, Tensor) else cell


def _check_probabilities(rows: Tensor) -> None:
    slack, sums = _ROUNDING + 2 * torch.finfo(rows.dtype).eps, rows.float().sum(1)
    negative = (rows < -_ROUNDING / 10).any(1)
    if (bad := negative | ~(sums <= 1 + slack)).any():
        row = int(bad.nonzero()[0])
        found = f"holds {rows[row].min():.3g}" if negative[row] else f"sums to {sums[row]:.6g}"
        raise MollifierError(
            f"a float cell holds probabilities, from 0 up and at most 1 in all, but row {row} "
            f"{found}. Apply softmax to logits, or wrap features in a Vector."
        )
