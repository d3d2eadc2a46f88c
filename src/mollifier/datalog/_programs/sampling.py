"""Random worlds, all evaluated at once: a value is an integer with a bit for each world."""

from functools import reduce
from operator import and_

import numpy as np

from mollifier.datalog._programs.diagrams import Weights
from mollifier.datalog._programs.grounding import Instance


class Worlds:
    """The algebra of `count` worlds, which are the same on every run."""

    false = 0

    def __init__(self, weights: Weights, count: int) -> None:
        self._every = (1 << count) - 1
        self._taking: dict[int, list[int]] = {}
        generator = np.random.default_rng(0)
        for variable, outcomes in weights.items():
            draws, below = generator.random(count, np.float32), [0]
            for edge in np.cumsum(outcomes[:-1]).tolist():
                below.append(int.from_bytes(np.packbits(draws < edge).tobytes()))
            self._taking[variable] = [below[i + 1] & ~below[i] for i in range(len(below) - 1)]

    def derive(self, instance: Instance, premises: list[int]) -> int:
        if instance.variable is None:
            return reduce(and_, premises, self._every)
        return reduce(and_, premises, self._taking[instance.variable][instance.option])

    def either(self, old: int, new: int) -> int:
        return old | new

    def deny(self, value: int) -> int:
        return self._every ^ value
