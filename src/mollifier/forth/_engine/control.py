"""A machine state with concrete control, for interpreters that follow several runs at once."""

import copy
from dataclasses import dataclass
from typing import Self

from mollifier.forth._language import faults
from mollifier.forth._language.instructions import Branch, Call, Loop, Return, ReturnAddress

Position = tuple[int, ...]


class Pinned(int):
    """A number that has passed through `Pin`."""


@dataclass(eq=False)
class Control:
    """The stacks, the heap, and how far the run has come.

    `path` is the position of the call in progress, `laps` counts the turns of each open loop by the
    address of its end, and `callers` keeps both of those for the words that are waiting.
    """

    data: list
    returns: list
    heap: list
    at: int = 0
    path: Position = ()
    laps: tuple[tuple[int, int], ...] = ()
    callers: tuple | None = None
    steps: int = 0
    forks: int = 0
    has_pins: bool = False

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.data, twin.returns, twin.heap = self.data[:], self.returns[:], self.heap[:]
        return twin

    @property
    def shape(self) -> tuple[int, ...]:
        """States at one position can merge if this is equal."""
        cells = enumerate([*self.data, *self.returns, *self.heap] if self.has_pins else ())
        pins = [number for pair in cells if type(pair[1]) is Pinned for number in pair]
        sizes = len(self.data), len(self.returns), len(self.heap)
        return *sizes, *[type(cell) is ReturnAddress for cell in self.returns], *pins

    def pin(self, number: int) -> None:
        """Push `number`, as the result of `Pin`."""
        self.data.append(Pinned(number))
        self.has_pins = True

    def jump(self, target: int) -> None:
        if target <= self.at:  # Another lap of this loop, and a fresh start for those inside it.
            count = dict(self.laps).get(self.at, 0) + 1
            self.laps = (*[lap for lap in self.laps if lap[0] > self.at], (self.at, count))
        self.at = target

    def follow(self, word: Branch | Loop, jumps: bool) -> None:
        """Take one side of a branch."""
        if jumps:
            self.jump(word.target)
            return
        self.at += 1
        if isinstance(word, Loop):
            del self.returns[-2:]

    def call(self, word: Call, position: Position, max_depth: int) -> None:
        self.returns.append(ReturnAddress(self.at + 1))
        self.callers = (self.path, self.laps, self.callers)
        self.path, self.laps, self.at = position, (), word.target
        if len(position) > max_depth:
            problem = f"calls and loops went {max_depth:,} deep"
            raise faults.past_limit(word, problem, "max_soft_depth")

    def leave(self, word: Return) -> None:
        if type(self.returns[-1]) is not ReturnAddress or self.callers is None:
            raise faults.unbalanced_return(word)
        self.at = self.returns.pop().address
        self.path, self.laps, self.callers = self.callers


def differences(memories: tuple[list, ...]) -> list[int]:
    """Where lists of one length do not all hold the same cell."""
    first, *others = memories
    found = {
        index
        for other in others
        for index, (a, b) in enumerate(zip(first, other, strict=True))
        if a is not b and not (type(a) is type(b) and isinstance(a, int | tuple) and a == b)
    }
    return sorted(found)
