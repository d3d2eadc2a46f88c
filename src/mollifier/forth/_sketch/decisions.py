"""Slots made discrete for the exact machine: each takes its likeliest choice."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mollifier.forth._engine.cells import Vector
from mollifier.forth._engine.run import Score
from mollifier.forth._exact.tables import Decider, Filling, Row, key_of
from mollifier.forth._language.instructions import Slot

_VECTORS_AT_ONCE = 256
_TABLE_AT_ONCE = 4096  # A table up to this size is quicker to fill in one batch than on demand.


class Decisions(Decider):
    """Decides by the slots' networks, or by their order `rules` where they have them.

    `score` runs the networks, which take one-hot rows over `values` with the type of `like`.
    """

    def __init__(self, score: Score, rules: Filling, values: range, like: Tensor) -> None:
        super().__init__(values, {name: rule.comparisons for name, rule in rules.items()})
        self.rules, self._score, self._like = rules, score, like
        self._tables: dict[str, dict[Row, Row]] = {}
        self._expected: Iterable[Sequence[Any]] = ()
        self._batches: dict[Vector, list[Vector]] = {}  # The batch that each expected vector is in.
        self._decided: dict[tuple[str, Vector], Row] = {}

    def expect(self, inputs: Iterable[Sequence[Any]]) -> None:
        self._expected = inputs

    def _on_vector(self, slot: Slot, vector: Vector) -> Row:
        by_shape = defaultdict(list)
        for cell in dict.fromkeys(
            c for stack in self._expected for c in stack if type(c) is Vector
        ):
            by_shape[cell.features.shape].append(cell)
        self._expected = ()
        for alike in by_shape.values():
            for start in range(0, len(alike), _VECTORS_AT_ONCE):
                self._batches |= dict.fromkeys(
                    batch := alike[start : start + _VECTORS_AT_ONCE], batch
                )
        if (slot.name, vector) not in self._decided:
            batch = self._batches.get(vector, [vector])
            features = Vector(torch.stack([each.features for each in batch]))
            decisions = self._likeliest(slot, [features], len(batch))
            self._decided.update(zip([(slot.name, each) for each in batch], decisions, strict=True))
        return self._decided[slot.name, vector]

    def decide(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        if len(cells) == 1 and isinstance(cells[0], Vector):
            return self._on_vector(slot, cells[0])
        if Vector in map(type, cells):
            inputs = [
                Vector(cell.features[None]) if isinstance(cell, Vector) else self.one_hot([cell])
                for cell in cells
            ]
            return self._likeliest(slot, inputs, 1)[0]
        if slot.name in self.rules or len(self.values) ** len(cells) > _TABLE_AT_ONCE:
            return self.table(slot, [cells])[0]
        if slot.name not in self._tables:
            rows = list(itertools.product(self.values, repeat=len(cells)))
            self._tables[slot.name] = dict(zip(rows, self.table(slot, rows), strict=True))
        return self._tables[slot.name][cells]

    def table(self, slot: Slot, rows: Sequence[Row]) -> list[Row]:
        """The decision for each row of observed numbers."""
        if rule := self.rules.get(slot.name):
            return [rule.entries[key_of(rule.comparisons, row)] for row in rows]
        decisions = []
        for start in range(0, len(rows), _TABLE_AT_ONCE):
            part = rows[start : start + _TABLE_AT_ONCE]
            cells = [self.one_hot(column) for column in zip(*part, strict=True)]
            decisions += self._likeliest(slot, cells, len(part))
        return decisions

    def one_hot(self, numbers: Sequence[int]) -> Tensor:
        columns = torch.tensor(numbers) - self.values.start
        return nn.functional.one_hot(columns, len(self.values)).to(self._like)

    def _likeliest(self, slot: Slot, cells: Sequence[Tensor | Vector], size: int) -> list[Row]:
        scores = self._score(slot, cells, size)
        if slot.action == "manipulate":
            best = scores.view(size, len(slot.places), -1).argmax(2) + self.values.start
        else:
            best = scores.argmax(1, keepdim=True)
        return list(map(tuple, best.tolist()))
