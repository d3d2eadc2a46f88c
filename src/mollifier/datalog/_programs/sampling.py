"""Random worlds, all evaluated at once: a value is an integer with a bit for each world."""

from collections import defaultdict
from functools import reduce
from operator import and_

import numpy as np

from mollifier.datalog._programs.diagrams import Diagrams, Weights
from mollifier.datalog._programs.evaluation import Algebra
from mollifier.datalog._programs.grounding import Instance


class Worlds(Algebra[int]):
    """The algebra of `count` worlds, drawn from among those where the diagram `given` holds.

    Each world walks down that diagram, and takes a branch by its share of the node's probability.
    """

    false = 0

    def __init__(
        self, weights: Weights, count: int, seed: int, diagrams: Diagrams, given: int
    ) -> None:
        self._every = (1 << count) - 1
        self._taking: dict[int, list[int]] = {}
        generator, nodes = np.random.default_rng(seed), diagrams.below([given])
        logarithms = np.zeros(len(diagrams.levels))
        logarithms[[0, 1, *nodes]] = diagrams.logarithms([0, 1, *nodes], weights)
        testing = defaultdict(list)
        for node in nodes:
            testing[diagrams.variables[diagrams.levels[node]]].append(node)
        at, levels = np.full(count, given), np.array(diagrams.levels)
        for variable in dict.fromkeys([*reversed(diagrams.variables), *weights]):
            draws, outcomes = generator.random(count), weights[variable]
            taken = np.zeros(count, np.int32)
            for edge in np.cumsum(outcomes[:-1]):
                taken += draws >= edge
            if own := testing.get(variable):
                children = np.array([diagrams.children[node] for node in own])
                here = np.flatnonzero(levels[at] == levels[own[0]])
                rows = np.searchsorted(own, at[here])
                with np.errstate(divide="ignore", invalid="ignore"):  # No world is where 0 / 0 is.
                    shares = np.log(outcomes) + logarithms[children] - logarithms[own, None]
                edges = np.exp(shares).cumsum(1)[rows]
                taken[here] = (draws[here, None] * edges[:, -1:] >= edges[:, :-1]).sum(1)
                at[here] = children[rows, taken[here]]
            self._taking[variable] = [
                int.from_bytes(np.packbits(taken == option).tobytes())
                for option in range(len(outcomes) - 1)
            ]

    def derive(self, instance: Instance, premises: list[int]) -> int:
        if instance.variable is None:
            return reduce(and_, premises, self._every)
        return reduce(and_, premises, self._taking[instance.variable][instance.option])

    def either(self, old: int, new: int) -> int:
        return old | new

    def deny(self, value: int) -> int:
        return self._every ^ value
