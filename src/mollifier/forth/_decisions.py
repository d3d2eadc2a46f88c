"""Slots made discrete: each takes its likeliest choice."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from mollifier.forth import _faults
from mollifier.forth._cells import Vector
from mollifier.forth._exact import Machine
from mollifier.forth._instructions import Slot
from mollifier.forth._limits import Limits

if TYPE_CHECKING:
    from mollifier.forth._sketch import Sketch

_TABLE_AT_ONCE = 4096  # A table up to this size is quicker to fill in one batch than on demand.


class Decisions:
    """The slots' likeliest choices, for the exact machine."""

    def __init__(self, sketch: "Sketch") -> None:
        self._sketch = sketch
        self._tables: dict[str, dict[tuple[int, ...], tuple[int, ...]]] = {}
        self._asked: dict[str, dict[tuple[int, ...], tuple[int, ...]]] = {
            name: {} for name in sketch._slots
        }

    def __call__(self, slot: Slot, cells: tuple[Any, ...]) -> tuple[int, ...]:
        return self._asked[slot.name].get(cells) or self._first_time(slot, cells)

    def machine(self, limits: Limits | None = None) -> Machine:
        return self._sketch.program._machine(limits, self)

    @property
    def seen(self) -> dict[str, set[tuple[int, ...]]]:
        """The inputs that each slot has been asked about."""
        return {name: set(inputs) for name, inputs in self._asked.items()}

    def table(self, slot: Slot, rows: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """The decision for each row of observed numbers."""
        decisions = []
        for start in range(0, len(rows), _TABLE_AT_ONCE):
            part = rows[start : start + _TABLE_AT_ONCE]
            cells = [self._one_hot(column) for column in zip(*part, strict=True)]
            decisions += self._likeliest(slot, cells, len(part))
        return decisions

    def _first_time(self, slot: Slot, cells: tuple[Any, ...]) -> tuple[int, ...]:
        values = self._sketch.values
        for cell in cells:
            if not isinstance(cell, Vector) and cell not in values:
                raise _faults.outside_width(slot, cell, values)
        if Vector in map(type, cells):
            inputs = [
                Vector(cell.features[None]) if isinstance(cell, Vector) else self._one_hot([cell])
                for cell in cells
            ]
            return self._likeliest(slot, inputs, 1)[0]
        if slot.name not in self._tables and len(values) ** len(cells) <= _TABLE_AT_ONCE:
            rows = list(itertools.product(values, repeat=len(cells)))
            self._tables[slot.name] = dict(zip(rows, self.table(slot, rows), strict=True))
        decision = self._tables.get(slot.name, {}).get(cells) or self.table(slot, [cells])[0]
        self._asked[slot.name][cells] = decision
        return decision

    def _one_hot(self, numbers: Sequence[int]) -> Tensor:
        values = self._sketch.values
        columns = torch.tensor(numbers) - values.start
        return nn.functional.one_hot(columns, len(values)).to(self._sketch._like)

    def _likeliest(
        self, slot: Slot, cells: Sequence[Tensor | Vector], size: int
    ) -> list[tuple[int, ...]]:
        with self._sketch._inference():
            scores = self._sketch._scoring()(slot, cells, size)
        if slot.action == "manipulate":
            best = scores.view(size, len(slot.places), -1).argmax(2) + self._sketch.values.start
        else:
            best = scores.argmax(1, keepdim=True)
        return list(map(tuple, best.tolist()))
