"""The fast engine: run as the exact machine does, with tensors only where a value is uncertain."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mollifier.errors import SourceError
from mollifier.forth._engine.cells import (
    LARGEST,
    Batch,
    Cell,
    MixedKinds,
    Number,
    Soft,
    Vector,
    bounds_of,
    looked_up,
    values_of,
)
from mollifier.forth._engine.layout import Layout
from mollifier.forth._engine.outcome import Ending, Outcome
from mollifier.forth._engine.worlds import NEVER, Worklist, World, merge
from mollifier.forth._exact.machine import apply_shuffle, grow_heap, read_places
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import (
    Branch,
    Call,
    Fetch,
    Halt,
    Instruction,
    Jump,
    Located,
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

# A slot's scores, given each cell that it observes as probabilities or as a vector.
Score = Callable[[Slot, Sequence[Tensor | Vector], int], Float[Tensor, "batch output"]]

_TENSOR_STEPS = 10  # What work on tensors counts for, against the step limit.


class Run:
    """One soft run of a batch."""

    def __init__(self, layout: Layout, batch: Batch, score: Score, limits: Limits) -> None:
        self.layout, self.batch, self.score, self.limits = layout, batch, score, limits
        self.waiting = Worklist(batch, limits.max_worlds)
        self.fault: SourceError | None = None  # Why weight was first lost.

    def finish(self, start: World) -> Outcome:
        endings = {}
        self.wait(start)
        while self.waiting:
            world = self.waiting.take()
            if isinstance(self.layout.code[world.at], Halt):
                endings[len(world.data)] = Ending(world.log_weight, world.data)
                continue
            before = world.steps
            try:
                self.advance(world)
            except SourceError as fault:
                if world.log_weight is None:
                    raise  # No choice led here, so no training can avoid it.
                self.fault = self.fault or fault
            self.batch.work += world.steps - before + (world.log_weight is not None) * _TENSOR_STEPS
        return Outcome(self.batch, endings, self.fault)

    def wait(self, world: World) -> None:
        if isinstance(self.layout.code[world.at], Halt):
            world.returns, world.heap = [], []
        self.waiting.add(world, self.layout.position(world))

    def advance(self, world: World) -> None:
        """Run `world` until it splits, ends, or reaches a place where it could meet another."""
        code, joins = self.layout.code, self.layout.joins if self.waiting else ()
        if not self.waiting:
            world.forks = 0
        while True:
            word = code[world.at]
            world.steps += 1
            if world.steps > self.limits.max_soft_steps:
                problem = f"the soft run reached its step limit of {self.limits.max_soft_steps:,}"
                raise faults.past_limit(word, problem, "max_soft_steps")
            try:
                successors = self.step(world, word)
                if successors is None and world.at in joins:
                    successors = [world]
                for successor in successors or ():
                    self.wait(successor)
            except MixedKinds:
                raise faults.mixed_kinds(word) from None
            except OverflowError:
                raise faults.too_large(word) from None
            if successors is not None:
                return

    def step(self, world: World, word: Instruction) -> list[World] | None:
        """Run one instruction. Returns the worlds that take over, or None if this one goes on."""
        match word:
            case Pin():
                return self.pin(world, word)
            case Shuffle() | Push() | Operator() | Fetch() | Store():
                self.plain(world, word)
                world.at += 1
            case Branch():
                return self.branch(world, word, self.pop_numbers(world, word, 1)[0])
            case Jump():
                world.jump(word.target)
            case Call():
                world.call(word, self.layout.position(world), self.limits.max_soft_depth)
            case Return():
                world.leave(word)
            case Loop():
                return self.loop(world, word)
            case Switch():
                return self.choose(world, word)
            case Slot():
                self.rewrite(world, word)
                world.at += 1
            case Halt():
                return [world]
            case _:
                raise faults.aborted(word)
        return None

    def plain(self, world: World, word: Instruction) -> None:
        match word:
            case Reserve():
                grow_heap(word, world.heap, bounds_of(world.data.pop())[1], self.limits)
            case Shuffle():
                apply_shuffle(word, world.data, world.returns)
            case Push():
                world.data.append(word.value)
            case Operator():
                operands = self.pop_numbers(world, word, word.arity)
                world.data.append(self.operate(world, word, operands))
            case Fetch():
                self.fetch(world, word)
            case Store():
                self.store(world, word)

    def pop_numbers(self, world: World, word: Located, count: int) -> list[Any]:
        cells = world.data[-count:]
        if len(cells) < count:
            raise faults.underflow(word)
        if Vector in map(type, cells):
            raise faults.not_a_number(word)
        del world.data[-count:]
        return cells

    def operate(self, world: World, word: Operator, operands: list[Any]) -> Number:
        if isinstance(operands[0], int) and isinstance(operands[-1], int):
            if not word.defined(*operands):
                raise faults.undefined(word)
            value: int = word.function(*operands)
            if abs(value) >= LARGEST:
                raise faults.too_large(word)
            return value
        world.steps += _TENSOR_STEPS
        result, valid = self.batch.operate(word, operands)
        if valid.all():
            return result
        fault = (faults.undefined if word.name in ("/", "MOD", "INDEX") else faults.too_large)(word)
        return self.survive(world, result, valid, fault)

    def survive(self, world: World, cell: Number, valid: np.ndarray, fault: SourceError) -> Number:
        """Let the part of the world die where `cell` is not `valid`."""
        if not valid.any():
            raise fault
        self.fault = self.fault or fault
        return world.restrict(self.batch, cell, valid)

    def branch(self, world: World, word: Branch | Loop, flag: Number) -> list[World] | None:
        """Go to the target where `flag` is zero, and on where it is not."""
        if isinstance(flag, int):
            world.follow(word, jumps=flag == 0)
            return None
        world.steps += _TENSOR_STEPS
        world.forks += isinstance(flag, Soft)
        if world.forks > self.limits.max_forks:
            raise self.too_many_forks(word)
        zero, sides = values_of(flag) == 0, []
        for jumps, taken in ((True, zero), (False, ~zero)):
            if taken.any():
                side = world.fork()
                if not taken.all():
                    side.restrict(self.batch, flag, taken)
                if side.weights().max() > NEVER / 2:
                    side.follow(word, jumps)
                    sides.append(side)
        return sides

    def pin(self, world: World, word: Pin) -> list[World] | None:
        """Split into a world for each value of the top cell."""
        [cell], sides = self.pop_numbers(world, word, 1), []
        world.at += 1
        if isinstance(cell, int):
            world.pin(cell)
            return None
        for value in np.unique(values := values_of(cell)).tolist():
            side = world.fork()
            side.restrict(self.batch, cell, values == value)
            side.pin(value)
            sides += [side] * bool(side.weights().max() > NEVER / 2)
        return sides

    def too_many_forks(self, word: Located) -> SourceError:
        problem = f"the run took more than {self.limits.max_forks:,} soft branches in a row"
        return faults.past_limit(word, problem, "max_forks")

    def loop(self, world: World, word: Loop) -> list[World] | None:
        apply_shuffle(shuffle("2R@", word.span), world.data, world.returns)
        limit, index = self.pop_numbers(world, word, 2)
        if word.step:
            index = world.returns[-1] = self.operate(world, Operator(word.span, "1+"), [index])
        done = self.operate(world, Operator(word.span, "="), [limit, index])
        return self.branch(world, word, done)

    def fetch(self, world: World, word: Fetch) -> None:
        addresses, address = self.addresses(world, word)
        cells = world.heap[addresses.start : addresses.stop]
        if len(cells) == 1:
            world.data += cells
        elif all(isinstance(cell, int | np.ndarray) for cell in cells):
            world.data.append(looked_up(cells, address, addresses.start))
        else:
            world.data.append(self.batch.average(cells, self.batch.dense(address, addresses)))

    def store(self, world: World, word: Store) -> None:
        """Equation 3.7."""
        if len(world.data) < 2:
            raise faults.underflow(word)
        addresses, cell = self.addresses(world, word)
        new = world.data.pop()
        if len(addresses) == 1:
            world.heap[addresses[0]] = new
            return
        world.steps += _TENSOR_STEPS * len(addresses)
        chances = self.batch.dense(cell, addresses)
        shares = torch.stack([1 - chances, chances], 2).clamp_min(0).unbind(1)
        for address, share in zip(addresses, shares, strict=True):
            world.heap[address] = self.batch.average([world.heap[address], new], share)

    def addresses(self, world: World, word: Fetch | Store) -> tuple[range, Number]:
        """Pop an address: the ones that it may be, and the cell itself."""
        [cell], size = self.pop_numbers(world, word, 1), len(world.heap)
        low, high = bounds_of(cell)
        if low < 0 or high >= size:
            values = values_of(cell)
            inside = (values >= 0) & (values < size)
            cell = self.survive(world, cell, inside, faults.outside_heap(word, size))
        addresses = range(max(low, 0), min(high + 1, size))
        if len(addresses) == 1:
            return addresses, cell
        if len(addresses) > self.limits.max_width:
            problem = f"a soft address spans more than {self.limits.max_width:,} cells"
            raise faults.past_limit(word, problem, "max_width", "Keep its cells together.")
        world.steps += _TENSOR_STEPS
        return addresses, cell

    def scores(self, world: World, slot: Slot) -> Tensor:
        world.steps += _TENSOR_STEPS
        inputs = [self.observe(world, slot, index) for index in range(len(slot.observed))]
        return self.score(slot, inputs, self.batch.size)

    def observe(self, world: World, slot: Slot, index: int) -> Tensor | Vector:
        [cell] = read_places(slot, slot.observed[index : index + 1], world)
        if isinstance(cell, Vector):
            return cell
        window, (low, high) = self.batch.window, bounds_of(cell)
        if low not in window or high not in window:
            fault = faults.outside_width(slot, high if low in window else low, window)
            if world.log_weight is None and not isinstance(cell, Soft):
                raise fault
            values = values_of(cell)
            cell = self.survive(world, cell, (values >= window[0]) & (values <= window[-1]), fault)
        return self.batch.dense(cell)

    def rewrite(self, world: World, slot: Slot) -> None:
        read_places(slot, slot.places, world)
        scores = self.scores(world, slot)
        cells: Sequence[Cell]
        if slot.action == "permute":
            old = read_places(slot, slot.places, world)
            cells = self.batch.mix(old, slot.sources, scores.softmax(1))
        else:
            chances = scores.view(self.batch.size, len(slot.places), -1).softmax(2)
            cells = [self.batch.spread(row) for row in chances.unbind(1)]
        for place, cell in zip(slot.places, cells, strict=True):
            getattr(world, place.area)[place.position] = cell

    def choose(self, world: World, word: Switch) -> list[World] | None:
        scores = self.scores(world, word.slot)
        moves = self.layout.rearrangements.get(word)
        if moves and len(world.data) >= moves.depth:
            old = world.data[-moves.depth :]
            world.data[-moves.depth :] = self.batch.mix(old, moves.sources, scores.softmax(1))
            world.at = word.end
            return None
        if alike := self.interchangeable_options(world, word):
            merged = merge(self.batch, alike, scores.softmax(1))
            world.data, world.returns, world.heap = merged.data, merged.returns, merged.heap
            world.at, world.steps = word.end, merged.steps
            return None
        world.forks += 1
        if world.forks > self.limits.max_forks:
            raise self.too_many_forks(word)
        options = []
        for target, log_share in zip(word.targets, scores.log_softmax(1).unbind(1), strict=True):
            options.append(option := world.fork())
            option.at = target
            option.scale(log_share)
        return options

    def interchangeable_options(self, world: World, word: Switch) -> list[World]:
        """The world after each option, if all have one shape and can be averaged at once."""
        results = []
        for option in self.layout.plain_options.get(word, ()):
            results.append(result := world.fork())
            try:
                for part in option:
                    self.plain(result, part)
            except SourceError:
                return []
            if result.shape != results[0].shape or result.log_weight is not world.log_weight:
                return []
        return results
