"""What the two solvers are asked, and what they answer."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

from mollifier.forth._exact.machine import Decide, Machine
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.tables import Comparisons, Filling, Table
from mollifier.forth._examples import Example

T = TypeVar("T")
# A computation that can be paused. It yields the work that it has done, in nominal microseconds,
# which are counted and not timed so that a seed always gives the same result.
Task = Generator[float, None, T]

RUN_WORK, STEP_WORK = 15.0, 0.15  # For a run of the Python machine, and for each of its steps.


@dataclass(frozen=True)
class Problem:
    """Tables to fill: one for each name in `comparisons`, over `values` if it has none.

    If `values` is empty, backjumping lets slots observe anything.
    """

    program: Program
    values: range
    comparisons: Mapping[str, Comparisons]
    examples: Sequence[Example]

    def blank(self) -> Filling:
        return {name: Table({}, each) for name, each in self.comparisons.items()}

    def machine(self, decide: Decide, max_steps: int) -> Machine:
        limits = self.program.limits
        return self.program._machine(
            replace(limits, max_steps=min(max_steps, limits.max_steps)), decide
        )


class Conflict(NamedTuple):
    """A proof that no filling fits all of these examples, which are given by index."""

    examples: list[int]


class Solver(Protocol):
    def solve(self, examples: Sequence[int]) -> Task[Filling | Conflict | None]:
        """A filling that fits these examples, or a conflict among them, or None if it gives up."""


def within(task: Task[T], budget: float) -> Task[T | None]:
    """The result of `task`, or None once it has done `budget` of work."""
    try:
        while budget > 0:
            budget -= (work := next(task))
            yield work
    except StopIteration as stop:
        result: T = stop.value
        return result
    return None
