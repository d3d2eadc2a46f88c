"""Scoring a program or a sketch on examples, with the exact machine."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mollifier._runtime.progress import log
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._exact.machine import Machine
from mollifier.forth._exact.program import whole_numbers
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._language.limits import DEFAULT_LIMITS

if TYPE_CHECKING:
    from mollifier.forth._python.types import Signature

_SHORT_RUN = 1024  # Steps. A failure within these is too cheap to count as waste.


class Runnable(Protocol):
    """A `Program` or a `Sketch`."""

    @property
    def _signature(self) -> "Signature | None": ...

    def _machine(self) -> Machine: ...


@dataclass(frozen=True)
class Accuracy:
    """The shares of whole stacks (`exact`) and of `cells` that are right.

    A stack of the wrong depth has no cell right, and nor has a run that `failed` with an error.
    Cells that an example leaves open do not count.
    """

    examples: int
    exact: float
    cells: float
    failed: int

    def __str__(self) -> str:
        exact, cells = (f"{math.floor(share * 1e4) / 100:g}%" for share in (self.exact, self.cells))
        return f"{exact} of {self.examples:,} stacks right, and {cells} of cells"


class Measurement(NamedTuple):
    accuracy: Accuracy
    first_failure: str | None
    gave_up: bool


def evaluate(model: Runnable, examples: Examples) -> Accuracy:
    """Run every example exactly, and compare the results with the wanted stacks."""
    machine = model._machine()
    most_waste = max(machine.limits.max_steps, DEFAULT_LIMITS.max_steps) * 3 // 2
    accuracy, failure, gave_up = measure(
        machine, as_examples(examples, model._signature), most_waste
    )
    if gave_up:
        raise MollifierError(f"too many long runs fail for the test to go on. The first, {failure}")
    if failure:
        log.warning("%d runs failed and count as wrong. The first, %s", accuracy.failed, failure)
    return accuracy


def input_stack(model: Runnable, given: Iterable[Any]) -> list[int]:
    """The stack that is `given` or, for a Python sketch, the one for these arguments."""
    return whole_numbers(model._signature.stack(list(given)) if model._signature else given)


def measure(
    machine: Machine, examples: Sequence[Example], most_waste: float = math.inf
) -> Measurement:
    """Once long runs that fail have taken `most_waste` steps, give up: the rest count as wrong."""
    exact = cells = failed = waste = 0
    failure = None
    for example in examples:
        try:
            stack = machine.run(example.input)
        except SourceError as error:
            failed += 1
            failure = failure or f"on {example.origin}:\n{error}"
            waste += max(0, machine.steps - _SHORT_RUN)
            if waste > most_waste:
                break
            continue
        if len(stack) == len(example.output):
            exact += example.accepts(stack)
            cells += sum(map(operator.eq, stack, example.output))
    share = exact / len(examples)
    wanted = sum(len(example.output) - example.output.count(None) for example in examples)
    accuracy = Accuracy(len(examples), share, cells / wanted if wanted else share, failed)
    return Measurement(accuracy, failure, waste > most_waste)
