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
from mollifier.forth._exact.tables import Decider
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._language.limits import DEFAULT_LIMITS, Limits

if TYPE_CHECKING:
    from mollifier.forth._python.types import Signature

SHORT_RUN = 1024  # Steps. A failure within these is too cheap to count as waste.


class Runnable(Protocol):
    """A `Program` or a `Sketch`."""

    @property
    def _signature(self) -> "Signature | None": ...

    def _machine(self) -> Machine: ...

    def _interpreter_for(self, examples: Sequence[Any]) -> Any:
        """The `Interpreted` that runs these examples, or None if Forth's instructions do."""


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


@dataclass(frozen=True)
class RealAccuracy(Accuracy):
    """For results with real numbers, each of which is right within 0.1%. `error` is their mean."""

    error: float

    def __str__(self) -> str:
        return f"{super().__str__()}; real numbers are off by {self.error:.3g} on average"


class Measurement(NamedTuple):
    accuracy: Accuracy
    first_failure: str | None
    gave_up: bool


def evaluate(model: Runnable, examples: Examples) -> Accuracy:
    """Run every example exactly, and compare the results with the wanted stacks."""
    examples = list(examples)
    if interpreted := model._interpreter_for(examples):
        waste = _most_waste(interpreted.script.limits)
        accuracy, failure, gave_up = interpreted.measure(interpreted.calls(examples), waste)[0]
    else:
        machine, stacks = model._machine(), as_examples(examples, model._signature)
        accuracy, failure, gave_up = measure(machine, stacks, _most_waste(machine.limits))
    if gave_up:
        raise MollifierError(f"too many long runs fail for the test to go on. The first, {failure}")
    if failure:
        log.warning("%d runs failed and count as wrong. The first, %s", accuracy.failed, failure)
    return accuracy


def _most_waste(limits: Limits) -> int:
    """The steps that failed runs may take in all, before a test gives up."""
    return max(limits.max_steps, DEFAULT_LIMITS.max_steps) * 3 // 2


def input_stack(model: Runnable, given: Iterable[Any]) -> list[int]:
    """The stack that is `given` or, for a Python sketch, the one for these arguments."""
    return whole_numbers(model._signature.stack(list(given)) if model._signature else given)


def measure(
    machine: Machine, examples: Sequence[Example], most_waste: float = math.inf
) -> Measurement:
    """Once long runs that fail have taken `most_waste` steps, give up: the rest count as wrong."""
    exact = cells = failed = waste = 0
    failure = None
    if isinstance(machine.decide, Decider):
        machine.decide.expect(example.input for example in examples)
    for example in examples:
        try:
            stack = machine.run(example.input)
        except SourceError as error:
            failed += 1
            failure = failure or f"on {example.origin}:\n{error}"
            waste += max(0, machine.steps - SHORT_RUN)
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
