"""Shuffling examples into batches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mollifier.forth._examples import Example


class Group(NamedTuple):
    """Examples with inputs of one depth, which the engine can run together."""

    inputs: np.ndarray
    examples: list[Example]


def shuffled_batches(
    examples: Sequence[Example], size: int, random: np.random.Generator
) -> list[list[Group]]:
    """One epoch's batches. Each has one group or, where groups are small, several."""
    by_depth = defaultdict(list)
    for index in random.permutation(len(examples)):
        by_depth[len(examples[index].input)].append(examples[index])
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
    return Group(np.array([example.input for example in examples], dtype=np.int64), examples)
