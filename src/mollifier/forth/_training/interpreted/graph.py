"""All the runs of some examples, under every choice, as one graph.

A node is a run that waits at a hole, and an edge is one of its options. Runs that reach the same
state after as many choices share a node, so a count over n items takes n² nodes and not 2ⁿ.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mollifier.forth._python.interpreter.machine import Pause
from mollifier.forth._sketch.choices import Cells
from mollifier.forth._training.interpreted.trial import Trials

RIGHT = 0  # The node where every run with the wanted result ends.
_WRONG = -1
_MOST_OVERFLOWS = 3  # Examples in a row that are too large, after which no more are tried.
_LEAST_EXAMPLES = 48  # The graph takes this many, if `_MOST_AT_ONCE` edges allow.
_MOST_AT_ONCE = 300_000  # Edges, for all the examples.
_MOST_FOR_ONE = 30_000  # Edges, for one example.
_WIDEST_TREE = 200  # Nodes in a layer. If it is wider and no runs met in it, the example is left.
_SNAPSHOT_WORK = 10.0
_EDGE_WORK = 0.04
_LAYER_WORK = 15.0


class Node(NamedTuple):
    """`entry` is the first of the parameters for the hole's options, given what it observes."""

    depth: int
    entry: int
    onward: list[int]  # For each option, the next node.


class Graph:
    """Only the nodes from which the wanted result can be reached are kept.

    `entries` has the first parameter of each hole and row, and `roots` each example's first node.
    """

    def __init__(self, trials: Trials) -> None:
        self.trials, self.size = trials, 0
        self.nodes = [Node(-1, 0, [])]
        self.entries: dict[str, dict[Cells, int]] = {name: {} for name in trials.slots}
        self.roots: dict[int, int] = {}
        self.hopeless: list[int] = []  # Examples that no choices get right.
        self.is_complete = True  # Whether no run was cut short by a limit.
        self._tried: set[int] = set()
        self._layers: list[np.ndarray] = []

    def grow(self, examples: Iterable[int], edges: int) -> None:
        """Add examples in turn, until about so many edges have been followed."""
        followed = overflows = 0
        for index in examples:
            is_enough = followed > (edges if len(self.roots) >= _LEAST_EXAMPLES else _MOST_AT_ONCE)
            if is_enough or overflows >= _MOST_OVERFLOWS:
                break
            if index not in self._tried:
                self._tried.add(index)
                count, fitted = self._add(index)
                followed, overflows = followed + count, 0 if fitted else overflows + 1
        rows = [
            (node.depth, number, onward, node.entry + option)
            for number, node in enumerate(self.nodes)
            for option, onward in enumerate(node.onward)
            if onward != _WRONG
        ]
        table = np.array(sorted(rows), int).reshape(-1, 4)
        layers = np.split(table[:, 1:], np.flatnonzero(np.diff(table[:, 0])) + 1)
        self._layers = [np.ascontiguousarray(layer.T) for layer in layers]
        self._work = _EDGE_WORK * len(rows) + _LAYER_WORK * len(layers)

    def likelihoods(self, chances: np.ndarray) -> np.ndarray:
        """For each node, the probability of the wanted result, if each choice is a new draw."""
        self.trials.spend(self._work / 2)
        ahead = np.zeros(len(self.nodes))
        ahead[RIGHT] = 1
        for sources, targets, parameters in reversed(self._layers):
            np.add.at(ahead, sources, chances[parameters] * ahead[targets])
        return ahead

    def expected_counts(self, chances: np.ndarray) -> tuple[np.ndarray, float]:
        """How often each option is taken in the runs that end right, and the log likelihood."""
        ahead, roots = self.likelihoods(chances), list(self.roots.values())
        self.trials.spend(self._work / 2)
        behind, counts = np.zeros(len(self.nodes)), np.zeros(self.size)
        behind[roots] = 1 / (whole := ahead[roots] + 1e-290)
        for sources, targets, parameters in self._layers:
            np.add.at(behind, targets, flow := behind[sources] * chances[parameters])
            np.add.at(counts, parameters, flow * ahead[targets])
        return counts, float(np.log(whole).sum())

    def clauses(self) -> Iterator[list[int]]:
        """Variable n + 1 says that parameter n's option is taken. `reached` numbers the others."""
        for name, entries in self.entries.items():
            for first in entries.values():
                options = range(first + 1, first + 1 + len(self.trials.slots[name].options))
                yield list(options)
        for number, node in enumerate(self.nodes):
            for option, onward in enumerate(node.onward):
                if onward != RIGHT:
                    then = [] if onward == _WRONG else [self.reached(onward)]
                    yield [-self.reached(number), -(node.entry + option + 1), *then]

    def reached(self, node: int) -> int:
        return self.size + 1 + node

    def _add(self, index: int) -> tuple[int, bool]:
        """Add an example. Gives the edges that were followed, and whether there was room."""
        trials, call = self.trials, self.trials.calls[index]
        machine = trials.machine(None, trials.start.constants)
        if not isinstance(first := trials.result(machine, index), Pause):
            self.hopeless += [index] * (not call.accepts(first))
            return 1, True
        # A layer maps its pauses to what follows each option: a pause, or whether it ended right.
        layers: list[dict[Pause, list[Pause | bool]]] = [{first: []}]
        followed = 0
        while layers[-1] and len(layers) <= 2 * trials.most_decisions + 16:
            layers.append({})
            for pause, onward in layers[-2].items():
                for option in range(len(pause.slot.options)):
                    result = trials.attempt(machine, machine.resume, pause, option)
                    self.is_complete &= machine.steps <= machine.max_steps
                    if isinstance(result, Pause):
                        layers[-1][result] = []
                    onward.append(result if isinstance(result, Pause) else call.accepts(result))
                trials.spend(_SNAPSHOT_WORK * len(onward))
                if (followed := followed + len(onward)) > _MOST_FOR_ONE:
                    return followed, False
            paused = sum(isinstance(each, Pause) for row in layers[-2].values() for each in row)
            if len(layers[-1]) > max(_WIDEST_TREE, 0.8 * paused):
                return followed, False
        self.is_complete &= not layers[-1]
        numbers: dict[Pause | bool, int] = {}
        for depth, layer in reversed(list(enumerate(layers))):
            later, numbers = numbers | {True: RIGHT}, {}
            for pause, onward in layer.items():
                if (
                    max(targets := [later.get(each, _WRONG) for each in onward], default=_WRONG)
                    >= 0
                ):
                    numbers[pause] = len(self.nodes)
                    self.nodes.append(Node(depth, self._entry(pause), targets))
        if first in numbers:
            self.roots[index] = numbers[first]
        else:
            self.hopeless.append(index)
        return followed, True

    def _entry(self, pause: Pause) -> int:
        entries = self.entries[pause.slot.name]
        if pause.cells not in entries:
            entries[pause.cells] = self.size
            self.size += len(pause.slot.options)
        return entries[pause.cells]

    def parameters(self, name: str) -> np.ndarray:
        """For each row that the hole observes, the numbers of its options' parameters."""
        firsts = np.array([*self.entries[name].values()], int)
        return firsts[:, None] + np.arange(len(self.trials.slots[name].options))
