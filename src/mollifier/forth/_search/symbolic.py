"""Symbolic execution: the runs of one example under every filling at once, as clauses.

It goes as the fast engine does, with a literal in place of each probability. Merging two worlds
loses nothing here, because the literals remember how cells go together.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mollifier.errors import SourceError
from mollifier.forth._engine.control import Control, differences
from mollifier.forth._engine.layout import Layout
from mollifier.forth._exact.machine import apply_shuffle, grow_heap, read_places
from mollifier.forth._exact.tables import Row, domains
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import (
    Branch,
    Call,
    Fetch,
    Halt,
    Instruction,
    Jump,
    Loop,
    Operator,
    Pin,
    Push,
    Reserve,
    Return,
    Shuffle,
    Slot,
    Store,
    Switch,
)
from mollifier.forth._language.limits import Limits
from mollifier.forth._language.vocabulary import shuffle
from mollifier.forth._search.formula import TRUE, Case, Condition, Formula, Literal, Symbolic

Cell = int | Symbolic
# For a slot, an input and the condition under which a run meets them: the literals of the values
# of each number in the decision.
Entries = Callable[[Slot, Row, Condition], list[list[Literal]]]

_MOST_CASES = 400_000  # For one instruction. Each is a clause.
_FEW_CASES = 256
_LARGEST = 2**256  # Repeated squaring would otherwise fill the memory.


class TooLarge(Exception):
    """The formula would not fit in memory."""


@dataclass(eq=False)
class World(Control):
    """The state of the runs in which `guard` holds. In those, the `excluded` literals do not."""

    guard: Condition = ()
    excluded: frozenset[Literal] = frozenset()


@dataclass
class Execution:
    """Constrains the slots' `entries` whenever `selector` holds.

    Some runs are ruled out: those that take over `max_forks` symbolic branches, pass a limit, or
    compute a number beyond `largest` among many possible ones. Then `complete` is false, as the
    formula may lack a solution only for that reason.
    """

    formula: Formula
    layout: Layout
    limits: Limits
    values: range
    entries: Entries
    selector: Literal
    max_forks: int
    largest: int
    complete: bool = True

    def require(self, start: World, output: Sequence[int | None]) -> Iterator[int]:
        """Add clauses that say that the run leaves `output`. Yields counts of steps as it goes."""
        waiting: dict[tuple[Any, ...], list[World]] = {(): [start]}
        while waiting:
            world = self.merged(waiting.pop(min(waiting)))
            steps = world.steps
            try:
                for successor in self.advance(world, output, alone=not waiting):
                    waiting.setdefault(
                        (self.layout.position(successor), successor.shape), []
                    ).append(successor)
            except SourceError as error:
                self.complete &= not isinstance(error, faults.PastLimit)
                self.forbid(world)
            yield world.steps - steps + len(waiting)

    def advance(self, world: World, output: Sequence[int | None], alone: bool) -> list[World]:
        """Run `world` until it splits, ends, or reaches a place where it could meet another."""
        while not isinstance(word := self.layout.code[world.at], Halt):
            world.steps += 1
            if world.steps > self.limits.max_soft_steps or world.forks > self.max_forks:
                raise faults.past_limit(word, "the run is too long", "max_soft_steps")
            if (successors := self.step(world, word)) is not None:
                return successors
            if not alone and world.at in self.layout.joins:
                return [world]
        if len(world.data) != len(output):
            self.forbid(world)
            return []
        for cell, wanted in zip(world.data, output, strict=True):
            for condition, value in self.cases(world, cell):
                if wanted not in (None, value):
                    self.forbid(world, condition)
        return []

    def step(self, world: World, word: Instruction) -> list[World] | None:
        """Run one instruction. Returns the worlds that take over, or None if this one goes on."""
        match word:
            case Branch():
                return self.branch(world, word, *_pop(world, word, 1))
            case Loop():
                apply_shuffle(shuffle("2R@", word.span), world.data, world.returns)
                limit, index = _pop(world, word, 2)
                world.returns[-1] = index = self.operate(
                    world, Operator(word.span, "+"), [index, word.step]
                )
                return self.branch(
                    world, word, self.operate(world, Operator(word.span, "="), [limit, index])
                )
            case Switch():
                sides = self.split(world, self.decision(world, word.slot)[0])
                for option, side in sides:
                    side.at = word.targets[option]
                return [side for _, side in sides]
            case Pin():
                sides = self.split(world, *_pop(world, word, 1))
                for value, side in sides:
                    side.pin(value)
                    side.at += 1
                return [side for _, side in sides]
            case Jump():
                world.jump(word.target)
            case Call():
                world.call(word, self.layout.position(world), self.limits.max_soft_depth)
            case Return():
                world.leave(word)
            case _:
                self.plain(world, word)
                world.at += 1
        return None

    def plain(self, world: World, word: Instruction) -> None:
        match word:
            case Push():
                world.data.append(word.value)
            case Reserve():
                size = max(value for _, value in self.cases(world, world.data.pop()))
                grow_heap(word, world.heap, size, self.limits)
            case Shuffle():
                apply_shuffle(word, world.data, world.returns)
            case Operator():
                world.data.append(self.operate(world, word, _pop(world, word, word.arity)))
            case Fetch():
                addresses = self.addresses(world, word)
                world.data.append(self.mux(world, [(c, world.heap[at]) for c, at in addresses]))
            case Store():
                addresses, [new] = self.addresses(world, word), _pop(world, word, 1)
                for condition, at in addresses:
                    kept = [((-literal,), world.heap[at]) for literal in condition]
                    world.heap[at] = self.mux(world, [(condition, new), *kept])
            case Slot():
                self.rewrite(world, word)
            case _:
                raise faults.aborted(word)

    def cases(self, world: World, cell: Cell) -> list[Case]:
        """The values that the cell can have in this world, each once, with its condition."""
        literals = defaultdict(list)
        for value, literal in _possible(world, cell):
            literals[value].append(literal)
        if len(literals) == 1:
            return [((), value) for value in literals]
        return [((self.formula.any_of(each),), value) for value, each in literals.items()]

    def combinations(self, world: World, cells: Sequence[Cell]) -> Iterator[tuple[Condition, Row]]:
        columns = [self.cases(world, cell) for cell in cells]
        if math.prod(map(len, columns)) > _MOST_CASES:
            raise TooLarge
        for parts in itertools.product(*columns):
            yield sum((condition for condition, _ in parts), ()), tuple(value for _, value in parts)

    def operate(self, world: World, word: Operator, operands: list[Any]) -> Cell:
        rows: Iterable[tuple[Condition, Row]]
        symbolic = [cell for cell in operands if not isinstance(cell, int)]
        if len(symbolic) == 1:  # Keep its literals, so that a branch on the result narrows it too.
            rows = [
                ((literal,), tuple(cell if isinstance(cell, int) else value for cell in operands))
                for value, literal in _possible(world, symbolic[0])
            ]
        else:
            rows = self.combinations(world, operands)
        cases, function = [], word.function
        many = math.prod(map(len, symbolic)) > _FEW_CASES
        for condition, row in rows:
            if word.defined(*row) and abs(value := function(*row)) < (
                self.largest if many else _LARGEST
            ):
                cases.append((condition, value))
            else:
                self.complete &= not word.defined(*row)
                self.forbid(world, condition)
        if not cases:
            raise faults.undefined(word)
        return self.formula.select(cases)

    def addresses(self, world: World, word: Fetch | Store) -> list[Case]:
        cases = self.cases(world, *_pop(world, word, 1))
        for condition, address in cases:
            if not 0 <= address < len(world.heap):
                self.forbid(world, condition)
        if inside := [case for case in cases if 0 <= case[1] < len(world.heap)]:
            return inside
        raise faults.outside_heap(word, len(world.heap))

    def mux(self, world: World, options: Sequence[tuple[Condition, Cell]]) -> Cell:
        """The cell of the option whose condition holds."""
        if all(cell is options[0][1] for _, cell in options):
            return options[0][1]
        return self.formula.select(
            [(when + c, value) for when, cell in options for c, value in self.cases(world, cell)]
        )

    def decision(self, world: World, slot: Slot) -> list[Cell]:
        parts = domains(slot, self.values)
        columns: list[list[Case]] = [[] for _ in parts]
        for condition, row in self.combinations(world, read_places(slot, slot.observed, world)):
            if not all(number in self.values for number in row):
                self.forbid(world, condition)
                continue
            entry = self.entries(slot, row, (self.selector, *world.guard, *condition))
            for column, domain, literals in zip(columns, parts, entry, strict=True):
                column += [
                    ((*condition, x), value) for value, x in zip(domain, literals, strict=True)
                ]
            if len(columns[0]) > _MOST_CASES:
                raise TooLarge
        if not columns[0]:
            raise faults.outside_width(slot, self.values.stop, self.values)
        return [self.formula.select(column) for column in columns]

    def rewrite(self, world: World, slot: Slot) -> None:
        old, new = read_places(slot, slot.places, world), self.decision(world, slot)
        if slot.action == "permute":
            options = self.cases(world, new[0])
            new = [self.mux(world, [(c, old[row[n]]) for c, n in options]) for row in slot.sources]
        for place, cell in zip(slot.places, new, strict=True):
            getattr(world, place.area)[place.position] = cell

    def branch(self, world: World, word: Branch | Loop, flag: Cell) -> list[World] | None:
        if isinstance(flag, int):
            world.follow(word, jumps=flag == 0)
            return None
        sides = self.split(world, tuple((value == 0, literal) for value, literal in flag))
        for jumps, side in sides:
            side.follow(word, bool(jumps))
        return [side for _, side in sides]

    def split(self, world: World, cell: Cell) -> list[tuple[int, World]]:
        """A world for each value of `cell`."""
        cases, sides = self.cases(world, cell), []
        if len(cases) == 2:
            cases[1] = (-cases[0][0][0],), cases[1][1]
        for condition, value in cases:
            side = world.fork() if condition else world
            side.guard += condition
            side.forks += len(condition)
            side.excluded |= {literal for other, literal in _possible(side, cell) if other != value}
            sides.append((value, side))
        return sides

    def merged(self, worlds: list[World]) -> World:
        """One world in place of several of one shape at one position."""
        if len(worlds) == 1:
            return worlds[0]
        guards = zip(*[world.guard for world in worlds], strict=False)
        shared = len(list(itertools.takewhile(lambda each: len(set(each)) == 1, guards)))
        own = [self.formula.all_of(world.guard[shared:]) for world in worlds]
        for memories in zip(*[(w.data, w.returns, w.heap) for w in worlds], strict=True):
            for index in differences(memories):
                cases = [
                    ((literal, *condition), value)
                    for world, literal, memory in zip(worlds, own, memories, strict=True)
                    for condition, value in self.cases(world, memory[index])
                ]
                memories[0][index] = self.formula.select(cases) if cases else 0
        result, either = worlds[0], self.formula.any_of(own)
        result.guard = result.guard[:shared] + (either,) * (either != TRUE)
        result.excluded = frozenset.intersection(*[world.excluded for world in worlds])
        result.steps = max(world.steps for world in worlds)
        result.forks = min(world.forks for world in worlds)
        return result

    def forbid(self, world: World, condition: Condition = ()) -> None:
        self.formula.imply(world.guard + condition, -self.selector)


def _possible(world: World, cell: Cell) -> Symbolic:
    """If every value is excluded, no run is in this world, and any value will do."""
    if isinstance(cell, int):
        return ((cell, TRUE),)
    return tuple(pair for pair in cell if pair[1] not in world.excluded) or cell[:1]


def _pop(world: World, word: Instruction, count: int) -> list[Any]:
    if len(world.data) < count:
        raise faults.underflow(word)
    return [world.data.pop() for _ in range(count)][::-1]
