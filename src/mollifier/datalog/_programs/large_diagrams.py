"""Decision diagrams in flat arrays, combined by a compiled loop. `diagrams` is the plain twin."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int32, Int64

from mollifier._runtime.jit import kernel
from mollifier.datalog._programs.diagrams import AND, DIFFER, FALSE, TRUE, Diagrams, TooLargeError

_MOST_CHILDREN = 1 << 29  # Whatever the budget, so that places fit in 32 bits.
_REMEMBERED = 1 << 21  # Results of operations. A new one overwrites any with the same hash.
_MIX = 0x9E3779B97F4A7C15 >> 1
_NODES, _END, _BUDGET = range(3)


class LargeDiagrams(Diagrams):
    """The arrays have room for the whole budget, but take memory only as they fill."""

    def __init__(self, sizes: Mapping[int, int], budget: float) -> None:
        super().__init__(sizes, budget)
        room = int(min(budget, _MOST_CHILDREN))
        self._outcomes = np.array([*sizes.values(), 2], np.int32)
        self._nodes = np.zeros((room // 4 + 3, 2), np.int32)  # Its level, and its first child.
        self._nodes[:2, 0] = -1
        self._below = np.zeros(room + int(self._outcomes.sum()), np.int32)
        self._table = np.zeros(1 << (3 * len(self._nodes) // 2).bit_length(), np.int32)
        self._results = np.zeros((_REMEMBERED, 2), np.int64)
        self._stack = np.zeros((len(sizes) + 1, 4 + int(self._outcomes.max())), np.int32)
        self._state = np.array([2, 0, room], np.int64)

    def level(self, node: int) -> int:
        return self._nodes.item(node, 0)

    def plain(self, roots: Sequence[int], most: int) -> tuple[Diagrams, list[int]]:
        """What some roots reach, if that has no more than so many children."""
        plain, places, pending = Diagrams(self.sizes, 0), {FALSE: FALSE, TRUE: TRUE}, [*roots]
        found: dict[int, list[int]] = {}
        while pending:
            if (node := pending.pop()) > TRUE and node not in found:
                level, start = self._nodes[node].tolist()
                found[node] = self._below[start : start + self._outcomes.item(level)].tolist()
                pending += found[node]
                if (most := most - len(found[node])) < 0:
                    raise TooLargeError
        for node in sorted(found):
            places[node] = plain.node(self.level(node), tuple([places[n] for n in found[node]]))
        return plain, [places[root] for root in roots]

    def node(self, level: int, children: tuple[int, ...]) -> int:
        """The loop is entered as if it had just worked out these children."""
        self._stack[0, : 4 + len(children)] = (0, 0, level, len(children), *children)
        return self._run(AND, FALSE, FALSE, 0)

    def _apply(self, operation: int, one: int, other: int) -> int:
        return self._run(operation, one, other, -1)

    def _run(self, operation: int, one: int, other: int, top: int) -> int:
        arrays = self._outcomes, self._nodes, self._below, self._table, self._results, self._stack
        if (node := _apply(operation, one, other, top, *arrays, self._state)) < 0:
            raise TooLargeError
        return node


@kernel
def _apply(
    operation: int,
    a: int,
    b: int,
    top: int,
    outcomes: Int32[np.ndarray, " levels"],
    nodes: Int32[np.ndarray, "nodes 2"],
    below: Int32[np.ndarray, " children"],
    table: Int32[np.ndarray, " slots"],
    results: Int64[np.ndarray, "remembered 2"],
    stack: Int32[np.ndarray, "depth width"],
    state: Int64[np.ndarray, " 3"],
) -> int:
    """`Diagrams._apply`, or -1 past the budget.

    A row of the `stack` is a pair of nodes, their level, how many children are made, and those.
    """
    neutral = TRUE if operation == AND else FALSE
    absorbing = -1 if operation == DIFFER else 1 - neutral
    while True:
        if top >= 0 and stack[top, 3] == outcomes[stack[top, 2]]:  # All its children are made.
            a, b, level, size = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
            made, code, alike = int(stack[top, 4]), int(level), True
            for place in range(size):
                code = (code + stack[top, 4 + place]) * _MIX
                alike &= stack[top, 4 + place] == made
            while not alike:
                slot = (code >> 30) & (len(table) - 1)
                code += 1 << 30
                if table[slot] == 0:
                    if state[_NODES] == len(nodes) or state[_END] + size > len(below):
                        return -1
                    table[slot] = state[_NODES]
                    nodes[table[slot], 0], nodes[table[slot], 1] = level, state[_END]
                    for place in range(size):
                        below[state[_END] + place] = stack[top, 4 + place]
                    state[_NODES] += 1
                    state[_END] += size
                made = table[slot]
                alike = nodes[made, 0] == level
                for place in range(size if alike else 0):
                    alike &= below[nodes[made, 1] + place] == stack[top, 4 + place]
            key = (min(a, b) << 32) + (max(a, b) << 2) + operation
            slot = (key * _MIX >> 36) & (len(results) - 1)
            results[slot, 0], results[slot, 1] = key, made
            top -= 1
        else:
            if top >= 0:
                a, b, level, place = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
                a = below[nodes[a, 1] + place] if nodes[a, 0] == level else a
                b = below[nodes[b, 1] + place] if nodes[b, 0] == level else b
            key = (min(a, b) << 32) + (max(a, b) << 2) + operation
            slot = (key * _MIX >> 36) & (len(results) - 1)
            if a == neutral or b == absorbing:
                made = b
            elif b == neutral or a == absorbing:
                made = a
            elif a == b:
                made = FALSE if operation == DIFFER else a
            elif results[slot, 0] == key:
                made = results[slot, 1]
            else:
                level = max(nodes[a, 0], nodes[b, 0])
                state[_BUDGET] -= outcomes[level]
                if state[_BUDGET] < 0:
                    return -1
                top += 1
                stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = a, b, level, 0
                continue
        if top < 0:
            return made
        stack[top, 4 + stack[top, 3]] = made
        stack[top, 3] += 1
