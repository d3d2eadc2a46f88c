"""Slots made discrete for the exact machine: each takes its likeliest choice."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mollifier.forth._engine.cells import Vector
from mollifier.forth._engine.run import Score
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import Slot

_TABLE_AT_ONCE = 4096  # A table up to this size is quicker to fill in one batch than on demand.

Row = tuple[int, ...]


class Decisions:
    """Maps a slot and the cells that it observes to its likeliest choice, and caches the result.

    `score` runs the networks, which take one-hot rows over `values` with the type of `like`.
    """

    def __init__(self, score: Score, values: range, like: Tensor) -> None:
        self._score, self._values, self._like = score, values, like
        self._tables: dict[str, dict[Row, Row]] = {}
        self._asked: dict[str, dict[Row, Row]] = defaultdict(dict)

    def __call__(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        return self._asked[slot.name].get(cells) or self._first_time(slot, cells)

    def seen(self, name: str) -> set[Row]:
        """The inputs that the slots of this name have been asked about."""
        return set(self._asked[name])

    def table(self, slot: Slot, rows: Sequence[Row]) -> list[Row]:
        """The decision for each row of observed numbers."""
        decisions = []
        for start in range(0, len(rows), _TABLE_AT_ONCE):
            part = rows[start : start + _TABLE_AT_ONCE]
            cells = [self._one_hot(column) for column in zip(*part, strict=True)]
            decisions += self._likeliest(slot, cells, len(part))
        return decisions

    def _first_time(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        for cell in cells:
            if not isinstance(cell, Vector) and cell not in self._values:
                raise faults.outside_width(slot, cell, self._values)
        if Vector in map(type, cells):
            inputs = [
                Vector(cell.features[None]) if isinstance(cell, Vector) else self._one_hot([cell])
                for cell in cells
            ]
            return self._likeliest(slot, inputs, 1)[0]
        if slot.name not in self._tables and len(self._values) ** len(cells) <= _TABLE_AT_ONCE:
            rows = list(itertools.product(self._values, repeat=len(cells)))
            self._tables[slot.name] = dict(zip(rows, self.table(slot, rows), strict=True))
        decision = self._tables.get(slot.name, {}).get(cells) or self.table(slot, [cells])[0]
        self._asked[slot.name][cells] = decision
        return decision

    def _one_hot(self, numbers: Sequence[int]) -> Tensor:
        columns = torch.tensor(numbers) - self._values.start
        return nn.functional.one_hot(columns, len(self._values)).to(self._like)

    def _likeliest(self, slot: Slot, cells: Sequence[Tensor | Vector], size: int) -> list[Row]:
        scores = self._score(slot, cells, size)
        if slot.action == "manipulate":
            best = scores.view(size, len(slot.places), -1).argmax(2) + self._values.start
        else:
            best = scores.argmax(1, keepdim=True)
        return list(map(tuple, best.tolist()))
