"""Search by a SAT solver, CaDiCaL, over the clauses that symbolic execution gives."""

from collections.abc import Sequence

from mollifier.forth._engine.layout import Layout
from mollifier.forth._exact.tables import Filling, Row, domains
from mollifier.forth._language.instructions import Slot
from mollifier.forth._search.formula import Condition, Formula, Literal
from mollifier.forth._search.problem import Conflict, Problem, Task
from mollifier.forth._search.symbolic import Execution, TooLarge, World

_MOST_CLAUSES = 3_000_000  # About a gigabyte.
# At first runs are cut at so many symbolic branches, and at numbers of this size or twice those of
# the example. If that leaves no solution, both bounds are multiplied by a growing reach.
_FIRST_FORKS, _FIRST_LARGEST, _MOST_REACH = 64, 128, 256
_CONFLICTS_IN_SLICE = 3000  # Between looks at the clock.
_CLAUSE_WORK, _STEP_WORK, _CONFLICT_WORK, _PROPAGATION_WORK = 4.0, 5.0, 30.0, 0.15


class Sat:
    """One incremental formula. Each example is encoded once, and switched on by an assumption."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._layout = problem, Layout(problem.program._code)
        self._start(1)

    def solve(
        self,
        examples: Sequence[int],
        most_rows: int | None = None,
        fixed: Sequence[tuple[str, Row, Row]] = (),
    ) -> Task[Filling | Conflict | None]:
        """With `most_rows`, the examples may use only so many entries of the tables.

        `fixed` gives entries that are settled, each as a slot's name, an input and a decision.
        """
        while True:
            try:
                for index in examples:
                    if index not in self._runs:
                        yield from self._encode(index)
            except TooLarge:
                return None
            selectors = {self._runs[index].selector: index for index in examples}
            bound = [] if most_rows is None else self._at_most(most_rows)
            for name, row, decision in fixed:
                parts = zip(self._entries[name, row], decision, strict=True)
                bound += [literals[domain.index(value)] for (domain, literals), value in parts]
            if (yield from self._satisfiable([*selectors, *bound])):
                return self._filling()
            core = [selectors[x] for x in self._solver.get_core() or () if x in selectors]
            if bound or all(self._runs[index].complete for index in core):
                return Conflict(core)
            if self._reach >= _MOST_REACH:
                return None
            self._start(4 * self._reach)

    def _start(self, reach: int) -> None:
        from pysat.solvers import Cadical195

        self._solver, self._reach = Cadical195(), reach
        self._formula = Formula(self._solver.add_clause)
        self._runs: dict[int, Execution] = {}
        self._entries: dict[tuple[str, Row], list[tuple[range, list[Literal]]]] = {}
        self._used: dict[tuple[str, Row], Literal] = {}
        self._counter: tuple[int, list[Literal]] = 0, []

    def _encode(self, index: int) -> Task[None]:
        program, formula, example = (
            self.problem.program,
            self._formula,
            self.problem.examples[index],
        )
        example_size = max([0, *(abs(cell or 0) for cell in example.input + example.output)])
        run = Execution(
            formula,
            self._layout,
            program.limits,
            self.problem.values,
            self._entry,
            formula.variable(),
            _FIRST_FORKS * self._reach,
            self._reach * max(_FIRST_LARGEST, 2 * example_size),
        )
        clauses = formula.clauses
        for steps in run.require(
            World(list(example.input), [], list(program._tree.heap)), example.output
        ):
            if formula.clauses > _MOST_CLAUSES:
                raise TooLarge
            yield _STEP_WORK * steps + _CLAUSE_WORK * (formula.clauses - clauses)
            clauses = formula.clauses
        self._runs[index] = run

    def _entry(self, slot: Slot, row: Row, met: Condition) -> list[list[Literal]]:
        if (key := (slot.name, row)) not in self._entries:
            parts = domains(slot, self.problem.values)
            self._entries[key] = [(part, self._formula.one_of(len(part))) for part in parts]
            self._used[key] = self._formula.variable()
        self._formula.imply(met, self._used[key])
        return [literals for _, literals in self._entries[key]]

    def _at_most(self, rows: int) -> list[Literal]:
        counted, over = self._counter
        if counted < len(self._used) or len(over) <= rows:
            over = self._formula.counter(list(self._used.values()), rows + 1)
            self._counter = len(self._used), over
        return [-literal for literal in over[rows : rows + 1]]

    def _satisfiable(self, assumptions: list[Literal]) -> Task[bool]:
        import pysolvers  # type: ignore[import-not-found]

        answer = None
        while answer is None:
            before = self._work()
            self._solver.conf_budget(_CONFLICTS_IN_SLICE)
            try:
                answer = self._solver.solve_limited(assumptions)
            except pysolvers.error:  # PySAT's way to report Ctrl-C.
                raise KeyboardInterrupt from None
            yield self._work() - before + len(assumptions)
        return answer

    def _work(self) -> float:
        counts = self._solver.accum_stats()
        return _CONFLICT_WORK * counts["conflicts"] + _PROPAGATION_WORK * counts["propagations"]

    def _filling(self) -> Filling:
        holds, filling = set(self._solver.get_model()), self.problem.blank()
        for (name, row), parts in self._entries.items():
            filling[name].entries[row] = tuple(
                next((v for v, x in zip(*part, strict=True) if x in holds), part[0][0])
                for part in parts
            )
        return filling
