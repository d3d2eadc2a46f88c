"""Ordered decision diagrams whose variables have any number of outcomes.

A node tests one variable, and has a child for each option and a last one for none of them. Equal
sets of worlds are the same node, so a recursion can tell when it is done. A node's probability is
the sum over outcomes of their probability times the child's, so it is exact in one pass.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from mollifier.datalog._programs.evaluation import Algebra
from mollifier.datalog._programs.grounding import Instance

FALSE, TRUE = 0, 1

Weights = Mapping[int, Sequence[float]]  # The probability of each outcome of each variable.

AND, OR, DIFFER = range(3)


class TooLargeError(Exception):
    """Building went past its budget."""


class Diagrams(Algebra[int]):
    """Nodes over the variables that `sizes` gives the number of outcomes of, the topmost last.

    Every child that is worked out takes one from the `budget`. Children come before parents.
    """

    false = FALSE

    def __init__(self, sizes: Mapping[int, int], budget: float) -> None:
        self.variables = list(sizes)
        self.levels = [-1, -1]  # The place in `variables` of what each node tests.
        self.children: list[tuple[int, ...]] = [(), ()]
        self.budget = budget
        self.sizes = sizes
        self._tests: dict[tuple[int, int], int] = {}
        self._level_of = {variable: level for level, variable in enumerate(sizes)}
        self._unique: dict[tuple[int, tuple[int, ...]], int] = {}
        self._done: list[dict[tuple[int, int], int]] = [{}, {}, {}]

    def derive(self, instance: Instance, premises: list[int]) -> int:
        if instance.variable is not None:
            premises = [*premises, self.test(instance.variable, 1 << instance.option)]
        return self.all_of(premises)

    def either(self, old: int, new: int) -> int:
        return self._apply(OR, old, new)

    def deny(self, value: int) -> int:
        return self._apply(DIFFER, TRUE, value)

    def any_of(self, values: Iterable[int]) -> int:
        """From the lowest variable up, so that the result so far has few variables for long.

        Those that start at one variable are joined in pairs first, while they are small.
        """
        result = FALSE
        for _, group in groupby(sorted(values, key=self.level), self.level):
            nodes = list(group)
            while len(nodes) > 1:
                nodes = [*map(self.either, nodes[::2], nodes[1::2]), *nodes[len(nodes) & ~1 :]]
            result = self.either(result, nodes[0])
        return result

    def level(self, node: int) -> int:
        return self.levels[node]

    def all_of(self, nodes: Iterable[int]) -> int:
        result = TRUE
        for node in sorted(nodes, key=self.level):
            result = self._apply(AND, result, node)
        return result

    def test(self, variable: int, outcomes: int) -> int:
        """Where a variable has one of the outcomes whose bits are set."""
        if (variable, outcomes) not in self._tests:
            children = tuple(outcomes >> outcome & 1 for outcome in range(self.sizes[variable]))
            self._tests[variable, outcomes] = self.node(self._level_of[variable], children)
        return self._tests[variable, outcomes]

    def below(self, roots: Iterable[int]) -> list[int]:
        """The nodes that some roots reach, but for the two constants, children first."""
        reached = set(roots)
        pending = list(reached)
        while pending:
            new = set(self.children[pending.pop()]) - reached
            reached |= new
            pending += new
        return sorted(reached - {FALSE, TRUE})

    def probabilities(self, roots: Sequence[int], weights: Weights) -> list[float]:
        values = {FALSE: 0.0, TRUE: 1.0}
        for node in self.below(roots):
            outcomes = zip(
                weights[self.variables[self.levels[node]]], self.children[node], strict=True
            )
            values[node] = sum(weight * values[child] for weight, child in outcomes)
        return [values[root] for root in roots]

    def logarithms(self, roots: Sequence[int], weights: Weights) -> list[float]:
        """Those of the same probabilities, which a long run of evidence makes too small to hold."""
        values = {FALSE: -math.inf, TRUE: 0.0}
        for node in self.below(roots):
            outcomes = zip(
                weights[self.variables[self.levels[node]]], self.children[node], strict=True
            )
            terms = [math.log(weight) + values[child] for weight, child in outcomes if weight > 0]
            values[node] = most = max(terms)
            if most > -math.inf:
                values[node] += math.log(sum(math.exp(term - most) for term in terms))
        return [values[root] for root in roots]

    def node(self, level: int, children: tuple[int, ...]) -> int:
        if children.count(children[0]) == len(children):
            return children[0]
        node = self._unique.setdefault((level, children), len(self.levels))
        if node == len(self.levels):
            self.levels.append(level)
            self.children.append(children)
        return node

    def _apply(self, operation: int, one: int, other: int) -> int:
        """Two diagrams combined. It keeps its own stack, as there may be thousands of levels."""
        levels, children, done = self.levels, self.children, self._done[operation]
        neutral = TRUE if operation == AND else FALSE
        absorbing = -1 if operation == DIFFER else 1 - neutral
        made: list[int] = []
        pairs: Iterable[tuple[int, int]] = iter([(one, other)])
        stack = []
        while True:
            for a, b in pairs:
                if a == neutral or b == absorbing:
                    made.append(b)
                elif b == neutral or a == absorbing:
                    made.append(a)
                elif a == b:
                    made.append(FALSE if operation == DIFFER else a)
                elif (known := done.get(key := (a, b) if a < b else (b, a))) is not None:
                    made.append(known)
                else:
                    level = max(levels[a], levels[b])
                    size = len(children[a if levels[a] == level else b])
                    self.budget -= size
                    if self.budget < 0:
                        raise TooLargeError
                    stack.append((pairs, made, key, level))
                    ones = children[a] if levels[a] == level else (a,) * size
                    others = children[b] if levels[b] == level else (b,) * size
                    pairs, made = zip(ones, others, strict=True), []
                    break
            else:
                if not stack:
                    return made[0]
                finished = tuple(made)
                pairs, made, key, level = stack.pop()
                done[key] = node = self.node(level, finished)
                made.append(node)
