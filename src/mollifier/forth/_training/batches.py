"""Shuffling examples into batches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mollifier.forth._engine.cells import Vector
from mollifier.forth._examples import Example
from mollifier.forth._sketch.inputs import batched_cell


class Group(NamedTuple):
    """Examples with inputs of one depth and vectors of one shape, which run together."""

    inputs: np.ndarray | list[Tensor | Vector]
    examples: list[Example]


def shuffled_batches(
    examples: Sequence[Example], size: int, random: np.random.Generator
) -> list[list[Group]]:
    """One epoch's batches. Each has one group or, where groups are small, several."""
    by_depth = defaultdict(list)
    for index in random.permutation(len(examples)):
        cells = examples[index].input
        shapes = tuple(c.features.shape if type(c) is Vector else None for c in cells)
        by_depth[shapes].append(examples[index])
    groups = []
    for alike in by_depth.values():
        count = -(-len(alike) // size)
        groups += [_group(alike[start::count]) for start in range(count)]
    batches: list[list[Group]] = [[]]
    for index in random.permutation(len(groups)):
        if 2 * sum(len(group.examples) for group in batches[-1]) >= size:
            batches.append([])
        batches[-1].append(groups[index])
    return batches


def _group(examples: list[Example]) -> Group:
    stacks = [example.input for example in examples]
    if Vector in map(type, stacks[0]):
        return Group([*map(batched_cell, zip(*stacks, strict=True))], examples)
    return Group(np.array(stacks, dtype=np.int64), examples)
