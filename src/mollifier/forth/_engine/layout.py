"""Static analysis of control flow: where branches join, and which choices need no branch."""

from collections.abc import Sequence
from typing import NamedTuple

from mollifier.forth._engine.control import Control, Position
from mollifier.forth._exact.machine import apply_shuffle
from mollifier.forth._language.instructions import (
    Branch,
    Call,
    Instruction,
    Jump,
    Loop,
    Pin,
    Plain,
    Reserve,
    Shuffle,
    Switch,
)


class Rearrangement(NamedTuple):
    """A choice between ways to move the top `depth` cells of the data stack.

    `sources` says, for each cell that results, which of those it is under each option.
    """

    depth: int
    sources: tuple[tuple[int, ...], ...]


class Layout:
    """Where worlds may meet, which loops enclose each address, and which choices are simple."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        self.code = code
        self.joins: set[int] = set()
        self.loops: list[tuple[int, ...]] = [()] * len(code)  # By their ends, outermost first.
        self.plain_options: dict[Switch, list[Sequence[Instruction]]] = {}
        self.rearrangements: dict[Switch, Rearrangement] = {}
        for at, word in enumerate(code):
            if isinstance(word, Jump | Branch | Loop):
                self.joins |= {word.target, at + 1}
                for inside in range(word.target, at + 1):
                    self.loops[inside] = (at, *self.loops[inside])
            elif isinstance(word, Call):
                self.joins.add(at + 1)
            elif isinstance(word, Switch):
                self._study(word)

    def position(self, world: Control) -> Position:
        """How far along a world is. Of two positions, the smaller comes earlier in any run."""
        laps = dict(world.laps)
        turns = [n for end in self.loops[world.at] for n in (end, laps.get(end, 0))]
        return (*world.path, *turns, world.at)

    def _study(self, word: Switch) -> None:
        ends = [*word.targets[1:], word.end]
        options = [self.code[a : b - 1] for a, b in zip(word.targets, ends, strict=True)]
        if all(
            isinstance(part, Plain) and not isinstance(part, Pin | Reserve)
            for option in options
            for part in option
        ):
            self.plain_options[word] = options
            if rearrangement := _as_rearrangement(options):
                self.rearrangements[word] = rearrangement


def _as_rearrangement(options: list[Sequence[Instruction]]) -> Rearrangement | None:
    moves = [option[0] for option in options if len(option) == 1]
    shuffles = [m for m in moves if isinstance(m, Shuffle) and not (m.from_returns or m.to_returns)]
    if len(shuffles) < len(options) or len({len(s.to_data) - s.from_data for s in shuffles}) > 1:
        return None
    depth = max(shuffle.from_data for shuffle in shuffles)
    results = [list(range(depth)) for _ in shuffles]
    for shuffle, cells in zip(shuffles, results, strict=True):
        apply_shuffle(shuffle, cells, [])
    return Rearrangement(depth, tuple(zip(*results, strict=True))) if depth and results[0] else None
