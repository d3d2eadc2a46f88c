"""Depth-first search with conflict-directed backjumping, over exact runs.

It costs nothing to start and needs no memory, so it serves small tables, and sketches whose formula
would be too large. It is also the plain reference for the SAT solver.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mollifier.errors import SourceError
from mollifier.forth._exact.tables import Filling, Row, check_width, domains, key_of
from mollifier.forth._language.faults import PastLimit
from mollifier.forth._language.instructions import Slot
from mollifier.forth._search.problem import RUN_WORK, STEP_WORK, Conflict, Problem, Task


@dataclass
class _Entry:
    """An entry of a table, the `depth`th to be filled, first needed by example number `turn`."""

    depth: int
    turn: int
    untried: Iterator[Row]
    decision: Row
    blamed: set[int] = field(default_factory=set)  # Earlier entries that its failures relied on.
    witnesses: set[int] = field(default_factory=set)  # The examples that failed.


class Backjumping:
    """A run that meets an empty entry fills it. A run that fails changes its latest entry."""

    def __init__(self, problem: Problem, max_steps: int, max_runs: float = math.inf) -> None:
        self.runs_left = max_runs
        self.problem, self.machine = problem, problem.machine(self._decide, max_steps)
        self.entries: dict[tuple[str, Row], _Entry] = {}  # In the order of their depths.
        self.examples: list[int] = []
        self.turn, self.used, self.complete = 0, set[int](), True

    def solve(self, examples: Sequence[int]) -> Task[Filling | Conflict | None]:
        if list(examples[: len(self.examples)]) != self.examples:  # Otherwise it can go on.
            self.entries, self.turn, self.complete = {}, 0, True
        self.examples = list(examples)
        while self.turn < len(examples):
            self.runs_left -= 1
            if self.runs_left < 0:
                return None
            self.used, example = set(), self.problem.examples[examples[self.turn]]
            try:
                fits = example.accepts(self.machine.run(example.input))
            except SourceError as error:
                fits, self.complete = False, self.complete and not isinstance(error, PastLimit)
            if fits:
                self.turn += 1
            elif conflict := self._jump_back(self.used, {examples[self.turn]}):
                self.examples = [-1]
                return conflict if self.complete else None
            yield RUN_WORK + STEP_WORK * self.machine.steps + len(self.used)
        filling = self.problem.blank()
        for (name, key), entry in self.entries.items():
            filling[name].entries[key] = entry.decision
        return filling

    def _decide(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        comparisons = self.problem.comparisons[slot.name]
        if self.problem.values and not comparisons:
            check_width(slot, cells, self.problem.values)
        if (key := (slot.name, key_of(comparisons, cells))) not in self.entries:
            decisions = itertools.product(*domains(slot, self.problem.values))
            self.entries[key] = _Entry(len(self.entries), self.turn, decisions, next(decisions))
        self.used.add((entry := self.entries[key]).depth)
        return entry.decision

    def _jump_back(self, blamed: set[int], witnesses: set[int]) -> Conflict | None:
        """Change the latest blamed entry that has an option left, and empty those after it."""
        while self.entries:
            key, entry = self.entries.popitem()
            if entry.depth in blamed:
                entry.blamed |= blamed - {entry.depth}
                entry.witnesses |= witnesses
                if decision := next(entry.untried, None):
                    self.entries[key], entry.decision, self.turn = entry, decision, entry.turn
                    return None
                blamed, witnesses = entry.blamed, entry.witnesses
        return Conflict(sorted(witnesses))
