"""Running a sketch on the thesis's own machine: the execution RNN of equation 3.33."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import Batch, Cell, Soft, Vector, values_of
from mollifier.forth._engine.outcome import Ending, Outcome
from mollifier.forth._engine.worlds import log_chance
from mollifier.forth._exact.machine import Machine
from mollifier.forth._language.instructions import Halt, Instruction, Slot
from mollifier.forth._reference.dense import DenseMachine, State
from mollifier.forth._reference.fuse import transitions
from mollifier.forth._sketch.inputs import Stack, run_by_depth
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._sketch.networks import output_count

_HALTED = 1 - 1e-6
_POLICIES = 12
_LONGEST_RUN = 10_000
_LARGEST_RESULT = 255  # Rows grow to hold results up to this; the operator tensors are cubic.
_MOST_NUMBERS = 600_000_000
_WORK_PER_TRANSITION = 20  # In the fast engine's steps, which training budgets by.


class _Extent(NamedTuple):
    steps: int
    depth: int
    largest: int
    heap: int


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The dense machine of the thesis, which is slow and is here to be compared with.

    `symbolic` and `interpolate` are the optimisations of §3.4.1. `sharpen` squares and renormalises
    the counter and both pointers at each step, which stops the thesis's divergence on long runs.
    The `steps` to unroll, the `depth` of the stacks and the `size` of a row, at which arithmetic
    wraps, are found from exact runs unless given.
    """

    symbolic: bool = True
    interpolate: bool = True
    sharpen: bool = False
    steps: int | None = None
    depth: int | None = None
    size: int | None = None

    def run(self, sketch: Sketch, stack: Stack = ()) -> Outcome:
        """Run a batch of numbers softly, as calling the sketch does on the fast engine."""
        return run_by_depth(stack, None, lambda part, _: self._run(sketch, part))

    def _run(self, sketch: Sketch, stack: Stack) -> Outcome:
        batch, cells, _ = sketch._start(stack, None)
        states = list(self._unroll(sketch, batch, cells))
        data, top = states[-1].data, states[-1].data_top
        values = range(sketch.values.start, sketch.values.start + data.shape[2])
        rows = data.roll(-values.start, 2).clamp_min(0).unbind(1)[1:]
        stack_cells: list[Cell] = [batch.spread(row, values) for row in rows]
        endings = {
            depth: Ending(log_chance(chance), stack_cells[:depth])
            for depth, chance in enumerate(top.unbind(1))
        }
        batch.work += _WORK_PER_TRANSITION * len(states) * states[0].counter.shape[1]
        return Outcome(batch, endings, None)

    def counters(self, sketch: Sketch, stack: Stack = ()) -> Float[Tensor, "batch step transition"]:
        """The program counter before the first step and after each (Figure 3.8)."""
        batch, cells, _ = sketch._start(stack, None)
        return torch.stack([state.counter for state in self._unroll(sketch, batch, cells)], 1)

    def _code(self, sketch: Sketch) -> list[Instruction]:
        return transitions(sketch.program, symbolic=self.symbolic, interpolate=self.interpolate)

    def _unroll(self, sketch: Sketch, batch: Batch, cells: list[Any]) -> Iterator[State]:
        code, heap = self._code(sketch), sketch.program._tree.heap
        extent = _extent(sketch, _likeliest_stacks(batch, cells))
        heap = [*heap, *[0] * (extent.heap - len(heap))]
        needed = max(extent.largest + 1, sketch.values.stop, len(heap), 2) - sketch.values.start
        size, depth = max(self.size or needed, len(code) + 1), self.depth or extent.depth
        steps = self.steps or extent.steps
        one_step = batch.size * len(code) * (2 * depth + len(heap)) * size
        if size**3 + one_step * (steps if torch.is_grad_enabled() else 1) > _MOST_NUMBERS:
            raise MollifierError(
                f"the dense reference would need gigabytes for {steps:,} steps over {depth} cells "
                f"of {size} values. Use the fast engine, shorter inputs or a smaller --batch-size."
            )
        machine = DenseMachine(code, size, sketch.values, sketch._scoring(), sketch._like)
        halt = next(at for at, word in enumerate(code) if isinstance(word, Halt))
        state = _initial_state(machine, batch, cells, heap, depth)
        yield state
        for _ in range(steps):
            if (state.counter[:, halt] > _HALTED).all():
                return
            state = _sharpened(machine.step(state)) if self.sharpen else machine.step(state)
            yield state


def _initial_state(
    machine: DenseMachine, batch: Batch, cells: list[Any], heap: list[int], depth: int
) -> State:
    values = range(machine.window.start, machine.window.start + machine.size)

    def buffer(contents: Sequence[Any]) -> Tensor:
        rows = [batch.dense(cell, values).roll(values.start, 1) for cell in contents]
        return torch.stack(rows, 1)

    def pointer(row: int, rows: int) -> Tensor:
        return batch.dense(row, range(rows))

    if len(cells) > depth:
        raise MollifierError(f"the input has more cells than the reference's depth of {depth}.")
    data, returns = buffer([0, *cells, *[0] * (depth - len(cells))]), buffer([0] * (depth + 1))
    tops = pointer(len(cells), depth + 1), pointer(0, depth + 1)
    return State(
        data, tops[0], returns, tops[1], buffer(heap or [0]), pointer(0, len(machine.code))
    )


def _sharpened(state: State) -> State:
    def sharp(pointer: Tensor) -> Tensor:
        return torch.nn.functional.normalize(pointer.square(), p=1)

    names = ("counter", "data_top", "returns_top")
    return state._replace(**{name: sharp(getattr(state, name)) for name in names})


def _likeliest_stacks(batch: Batch, cells: list[Any]) -> list[list[int]]:
    columns = []
    for cell in cells:
        if isinstance(cell, Vector):
            raise MollifierError("the dense reference runs on numbers only, not on vectors.")
        values = np.broadcast_to(values_of(cell), (batch.size, values_of(cell).shape[1]))
        best = cell.chances.argmax(1).cpu().numpy() if isinstance(cell, Soft) else 0
        columns.append(values[np.arange(batch.size), best])
    return np.array(columns).reshape(len(cells), batch.size).T.tolist()


def _extent(sketch: Sketch, stacks: list[list[int]]) -> _Extent:
    """The most that any exact run needs, with slots choosing in a few simple ways."""
    program, policy, chance = sketch.program, 0, random.Random(0)

    def decide(slot: Slot, cells: tuple[Any, ...]) -> tuple[int, ...]:
        if slot.action == "manipulate":
            return tuple(chance.choice(sketch.values) for _ in slot.places)
        count = output_count(slot, 0)
        return (policy % count if policy < _POLICIES // 2 else chance.randrange(count),)

    machine = program._machine(replace(program.limits, max_steps=_LONGEST_RUN), decide)
    extents, fault = [], None
    for run, stack in enumerate([*stacks, *stacks[:1] * _POLICIES]):
        policy = run % _POLICIES
        try:
            extents.append(_walked_extent(machine, stack))
        except SourceError as error:
            fault = error
    if fault and not extents:
        raise MollifierError(f"no run is short and sound enough for the dense reference:\n{fault}")
    return _Extent(*map(max, zip(*extents, strict=True)))


def _walked_extent(machine: Machine, stack: list[int]) -> _Extent:
    steps, depth, largest = 0, len(stack), 0
    for _ in machine.walk(stack):
        steps += 1
        depth = max(depth, len(machine.data), len(machine.returns))
        largest = max([largest, *machine.data[-1:]])
    return _Extent(
        steps, depth + 1, max([min(largest, _LARGEST_RESULT), *stack]), len(machine.heap)
    )
