"""Counterexample-guided synthesis: solve for a few examples, then add one that the answer fails."""

import itertools
from collections.abc import Sequence

from mollifier.errors import SourceError
from mollifier.forth._exact.tables import Filled, Filling, Row, Table, domains, key_of
from mollifier.forth._search.backjump import Backjumping
from mollifier.forth._search.problem import (
    RUN_WORK,
    STEP_WORK,
    Conflict,
    Problem,
    Solver,
    Task,
    within,
)
from mollifier.forth._search.sat import Sat

_LONGEST_RUN = 3_000_000
_POLISH_WORK = 5e6  # For making a table, or a conflict, smaller: about five seconds.
_MOST_COUNTED = 400  # Entries. Counting them in the formula takes their square in clauses.


class Synthesis:
    """One search. Its tasks can be paused at any time, and these then hold what is known.

    `best` is the most successful filling so far, and `solved` says that it fits all the examples.
    `conflict` lists examples that provably no filling fits together.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.best, self.solved = problem, problem.blank(), False
        self.conflict: list[int] | None = None
        self._active: list[int] = []
        self._furthest = -1

    def by_backjumping(self, max_steps: int, max_runs: int) -> Task[None]:
        yield from self._refine(Backjumping(self.problem, max_steps, max_runs))

    def by_sat(self) -> Task[None]:
        """Search with the SAT solver or, if the formula is too large, by backjumping."""
        solver: Solver = (sat := Sat(self.problem))
        yield from self._refine(sat)
        if self.solved:
            yield from within(self._shrink_tables(sat), _POLISH_WORK)
            yield from within(self._prefer_first_options(sat), _POLISH_WORK)
        elif self.conflict is None:
            del sat
            solver = Backjumping(self.problem, self.problem.program.limits.max_soft_steps)
            yield from self._refine(solver)
        if self.conflict:
            yield from within(self._shrink_conflict(solver, self.conflict), _POLISH_WORK)
            yield from within(self._salvage(solver), _POLISH_WORK)

    def _refine(self, solver: Solver) -> Task[None]:
        while isinstance(found := (yield from solver.solve(self._active)), dict):
            failures, filling = yield from self._failures(found, 1)
            if not failures:
                self.best, self.solved = filling, True
                return
            if (
                failed := failures[0]
            ) in self._active:  # It passed a limit that the solver does not know.
                return
            if failed > self._furthest:
                self.best, self._furthest = found, failed
            self._active.append(failed)
        self.conflict = None if found is None else sorted(found.examples)

    def _shrink_tables(self, sat: Sat) -> Task[None]:
        """Of the fillings that fit, those that use the fewest entries tend to generalise."""
        examples = range(len(self.problem.examples))
        while (
            0 < (rows := sum(len(table.entries) for table in self.best.values())) <= _MOST_COUNTED
        ):
            if not any(any(table.entries) for table in self.best.values()):  # All are static.
                return
            if not isinstance(found := (yield from sat.solve(examples, rows - 1)), dict):
                return
            failures, filling = yield from self._failures(found, 1)
            if failures:
                return
            self.best = filling

    def _prefer_first_options(self, sat: Sat) -> Task[None]:
        """Of equally small fillings, take the first in the order of the options."""
        keys = [(name, row) for name, table in self.best.items() for row in sorted(table.entries)]
        if len(keys) > _MOST_COUNTED or not any(row for _, row in keys):
            return
        slots = {slot.name: slot for slot in self.problem.program._tree.slots}
        examples, fixed = range(len(self.problem.examples)), list[tuple[str, Row, Row]]()
        for name, row in keys:
            for decision in itertools.product(*domains(slots[name], self.problem.values)):
                if decision == self.best[name].entries.get(row, decision):
                    break
                found = yield from sat.solve(examples, len(keys), [*fixed, (name, row, decision)])
                if found is None:
                    return
                if isinstance(found, dict):
                    failures, filling = yield from self._failures(found, 1)
                    if not failures:
                        self.best = filling
                        break
            if row in self.best[name].entries:
                fixed.append((name, row, self.best[name].entries[row]))

    def _shrink_conflict(self, solver: Solver, suspects: Sequence[int]) -> Task[None]:
        """Leave out each example in turn, until all that remain are needed."""
        for suspect in reversed(suspects):
            if self.conflict and suspect in self.conflict and len(self.conflict) > 1:
                found = yield from solver.solve([n for n in self.conflict if n != suspect])
                if isinstance(found, Conflict):
                    self.conflict = sorted(found.examples)

    def _salvage(self, solver: Solver) -> Task[None]:
        """Keep the filling that fits the most examples, while setting aside those that conflict."""
        count, active, suspects = len(self.problem.examples), list[int](), set(self.conflict or ())
        fewest = len((yield from self._failures(self.best, count))[0])
        while (found := (yield from solver.solve(active))) is not None:
            if isinstance(found, Conflict):
                suspects.update(found.examples)
                active = [index for index in active if index not in suspects]
                continue
            failures, filling = yield from self._failures(found, count)
            if len(failures) < fewest:
                self.best, fewest = filling, len(failures)
            if not (fresh := [n for n in failures if n not in suspects and n not in active]):
                return
            active.append(fresh[0])

    def _failures(self, filling: Filling, most: int) -> Task[tuple[list[int], Filling]]:
        """The first `most` examples that fail, and the entries that were used on the way."""
        decider, failures = Filled(filling, self.problem.values), list[int]()
        machine = self.problem.machine(decider, _LONGEST_RUN)
        for index, example in enumerate(self.problem.examples):
            try:
                failures += [index] * (not example.accepts(machine.run(example.input)))
            except SourceError:
                failures.append(index)
            yield RUN_WORK + STEP_WORK * machine.steps
            if len(failures) == most:
                break
        slots = {slot.name: slot for slot in self.problem.program._tree.slots}
        return failures, {
            name: Table(
                {key_of(c, row): decider(slots[name], row) for row in decider.seen(name)}, c
            )
            for name, c in self.problem.comparisons.items()
        }
