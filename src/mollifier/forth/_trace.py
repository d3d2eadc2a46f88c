"""An exact run, one step at a time."""

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from mollifier.forth._instructions import Jump, ReturnAddress
from mollifier.forth._program import Program, whole_numbers

if TYPE_CHECKING:
    from mollifier.forth._sketch import Sketch


class Step(NamedTuple):
    """A word, its line, and both stacks once it has run. Return addresses are left out."""

    word: str
    line: int
    stack: list[int]
    returns: list[int]


def trace(model: "Program | Sketch", stack: Iterable[int] = ()) -> Iterator[Step]:
    """The steps of an exact run. An error is raised after the steps that led to it."""
    machine = model._machine()

    @functools.cache
    def source(address: int) -> tuple[str, int]:
        return machine.code[address].text, machine.code[address].span.line

    for address in machine.walk(whole_numbers(stack)):
        if not isinstance(machine.code[address], Jump):
            returns = [cell for cell in machine.returns if type(cell) is not ReturnAddress]
            yield Step(*source(address), list(machine.data), returns)
