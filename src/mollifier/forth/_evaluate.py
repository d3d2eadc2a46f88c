"""Scoring a program or a sketch on examples, with the exact machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mollifier._progress import log
from mollifier.errors import SourceError
from mollifier.forth._exact import Machine
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._program import Program

if TYPE_CHECKING:
    from mollifier.forth._sketch import Sketch


@dataclass(frozen=True)
class Accuracy:
    """The shares of whole stacks (`exact`) and of `cells` that are right.

    A stack of the wrong depth has no cell right, and nor has a run that `failed` with an error.
    """

    examples: int
    exact: float
    cells: float
    failed: int

    def __str__(self) -> str:
        exact, cells = (f"{math.floor(share * 1e4) / 100:g}%" for share in (self.exact, self.cells))
        return f"{exact} of {self.examples:,} stacks right, and {cells} of cells"


def evaluate(model: "Program | Sketch", examples: Examples) -> Accuracy:
    """Run every example exactly, and compare the results with the wanted stacks."""
    accuracy, failure = measure(model._machine(), as_examples(examples))
    if failure:
        log.warning("%d runs failed and count as wrong. The first, %s", accuracy.failed, failure)
    return accuracy


def measure(
    machine: Machine, examples: Sequence[Example], most_waste: float = math.inf
) -> tuple[Accuracy, str | None]:
    """The accuracy, and the first error if there was any.

    Once long runs that fail have taken `most_waste` steps, the rest count as wrong.
    """
    exact = cells = failed = waste = 0
    failure = None
    for example in examples:
        try:
            stack = machine.run(example.input)
        except SourceError as error:
            failed += 1
            failure = failure or f"on {example.origin}:\n{error}"
            waste += machine.steps_beyond_first_check
            if waste > most_waste:
                break
            continue
        if len(stack) == len(example.output):
            right = sum(a == b for a, b in zip(stack, example.output, strict=True))
            exact += right == len(stack)
            cells += right
    wanted = sum(len(example.output) for example in examples)
    share = exact / len(examples)
    return Accuracy(len(examples), share, cells / wanted if wanted else share, failed), failure
