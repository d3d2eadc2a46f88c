"""Running the searches of `_search` for `train`, within budgets of work and time."""

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence

from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import progress
from mollifier.forth._evaluate import measure
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.tables import Filled, Filling, Row, domains
from mollifier.forth._examples import Example
from mollifier.forth._search.backjump import Backjumping
from mollifier.forth._search.problem import Problem
from mollifier.forth._search.synthesis import Synthesis
from mollifier.forth._training.order import comparisons_for
from mollifier.forth._training.stopping import VALIDATION_STEPS
from mollifier.forth._training.survey import Findings

HANDFUL = 256  # Up to this many fillings are searched before any gradient step.
_RUNS_PER_FILLING = 8
_ORDER_RUNS = 400  # Enough to try every rule that permutes three cells, of which there are 216.
_MOST_OPTIONS = 6  # Those of such a permutation.
_RUNAWAY = 100  # A run is cut off at this many times the steps of a trial run.
_STEPS_PER_CELL = 10  # Added to those, as trial runs may all fail early.


def may_compare(program: Program) -> bool:
    """Whether some slots observe several cells, and have few enough options for a brief search."""
    slots = [slot for slot in program._tree.slots if len(slot.observed) > 1]
    counts = [math.prod(map(len, domains(slot, range(_MOST_OPTIONS + 1)))) for slot in slots]
    return bool(slots) and max(counts) <= _MOST_OPTIONS


def count_fillings(program: Program, inputs: Mapping[str, Collection[Row]]) -> float:
    """How many ways there are to fill the slots, if they observe these rows, or else just one."""
    slots = {slot.name: slot for slot in program._tree.slots}
    if any(slot.action == "manipulate" for slot in slots.values()):
        return math.inf
    return math.prod(
        len(slot.options or slot.permutations) ** min(64, len(inputs.get(name) or [()]))
        for name, slot in slots.items()
    )


def find_order_rules(
    program: Program,
    values: range,
    examples: Sequence[Example],
    findings: Findings,
    deadline: Deadline,
) -> Filling | None:
    """Search briefly for a filling in which slots that observe several numbers only compare."""
    comparisons = {
        name: comparisons_for(rows, len(examples)) for name, rows in findings.inputs.items()
    }
    if not any(comparisons.values()):
        return None
    synthesis = Synthesis(Problem(program, values, comparisons, _shortest_first(examples, 0)))
    task = synthesis.by_backjumping(step_limit(findings, examples), _ORDER_RUNS)
    _spend(task, math.inf, deadline)
    return synthesis.best if synthesis.solved else None


def find_among_few(
    program: Program,
    values: range,
    examples: Sequence[Example],
    findings: Findings,
    deadline: Deadline,
) -> Filling | None:
    """The first filling that fits, of a sketch that has only a handful."""
    tables = dict.fromkeys(findings.inputs, ())
    problem, found = Problem(program, values, tables, _shortest_first(examples, 0)), []
    runs = 2 * len(examples) + _RUNS_PER_FILLING * HANDFUL
    search = Backjumping(problem, step_limit(findings, examples), runs)

    def task() -> Iterator[float]:
        found.append((yield from search.solve(range(len(examples)))))

    _spend(task(), math.inf, deadline)
    return found[0] if found and isinstance(found[0], dict) else None


def step_limit(findings: Findings, examples: Sequence[Example]) -> int:
    """Where a run under some filling is taken never to end."""
    usual = findings.steps + _STEPS_PER_CELL * max(len(example.input) for example in examples)
    return int(_RUNAWAY * max(usual, _STEPS_PER_CELL))


class Search:
    """The search over whole tables. It `succeeded` once it has ended and validation agrees."""

    def __init__(
        self,
        program: Program,
        values: range,
        examples: Sequence[Example],
        valid: Sequence[Example],
        seed: int,
    ) -> None:
        tables = {slot.name: () for slot in program._tree.slots}
        self._problem = Problem(program, values, tables, _shortest_first(examples, seed))
        self._synthesis, self._examples, self._valid = Synthesis(self._problem), examples, valid
        self._task = self._steps()
        self.work, self.succeeded, self._ended = 0.0, False, False

    @property
    def best(self) -> Filling:
        return self._synthesis.best

    @property
    def conflict(self) -> tuple[Example, ...]:
        chosen = {id(self._problem.examples[index]) for index in self._synthesis.conflict or ()}
        return tuple(example for example in self._examples if id(example) in chosen)

    @property
    def refuted(self) -> bool:
        """Whether it has ended with a proof that no filling fits."""
        return self._ended and self._synthesis.conflict is not None

    def advance(self, until: float, deadline: Deadline) -> bool:
        """Go on until the work in all comes to `until`, or to the end once the answer is known."""
        self.work += _spend(self._task, until - self.work, deadline)
        if self._synthesis.solved or self._synthesis.conflict:
            self.work += _spend(self._task, math.inf, deadline)
        return self.succeeded

    def finish(self, budget: float, deadline: Deadline) -> bool:
        """Search alone, and show the share of `budget` that is spent."""
        with progress("Searching, percent of the budget", 100) as advance:
            for percent in range(1, 101):
                if self.advance(budget * percent / 100, deadline) or self._ended:
                    break
                advance()
        return self.succeeded

    def _steps(self) -> Iterator[float]:
        yield from self._synthesis.by_sat()
        self._ended = True
        if self._synthesis.solved:
            machine = self._problem.program._machine(None, Filled(self.best, self._problem.values))
            self.succeeded = (
                not self._valid
                or measure(machine, self._valid, VALIDATION_STEPS).accuracy.exact == 1
            )


def _spend(task: Iterator[float], budget: float, deadline: Deadline) -> float:
    """Run `task` until it ends, has done `budget` of work, or is out of time. Gives the work."""
    spent = 0.0
    while spent < budget and deadline.left() and (work := next(task, None)) is not None:
        spent += work
    return spent


def _shortest_first(examples: Sequence[Example], seed: int) -> list[Example]:
    shuffled = random.Random(seed).sample(examples, len(examples))

    def size(example: Example) -> tuple[int, int]:
        """The depth, then the digits of the largest number."""
        cells = example.input + example.output
        return len(example.input), len(str(max([0, *(abs(cell or 0) for cell in cells)])))

    return sorted(shuffled, key=size)
