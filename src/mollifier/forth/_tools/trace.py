"""An exact run, one step at a time."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mollifier.forth._evaluate import Runnable, input_stack
from mollifier.forth._language.instructions import Jump, ReturnAddress


class Step(NamedTuple):
    """A word, its line, and both stacks once it has run. Return addresses are left out."""

    word: str
    line: int
    stack: list[int]
    returns: list[int]


def trace(model: Runnable, stack: Iterable[Any] = ()) -> Iterator[Step]:
    """The steps of an exact run. An error is raised after the steps that led to it.

    For a Python sketch, `stack` lists the arguments.
    """
    machine = model._machine()

    @functools.cache
    def source(address: int) -> tuple[str, int]:
        return machine.code[address].text, machine.code[address].span.line

    for address in machine.walk(input_stack(model, stack)):
        if not isinstance(machine.code[address], Jump):
            returns = [cell for cell in machine.returns if type(cell) is not ReturnAddress]
            yield Step(*source(address), list(machine.data), returns)
