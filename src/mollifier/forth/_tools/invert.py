"""Backward execution (Figure 1.2c): finding an input that gives a wanted output."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import find_device, torch_threads
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import LARGEST, Batch, Cell
from mollifier.forth._engine.run import Run
from mollifier.forth._engine.worlds import World
from mollifier.forth._exact.program import Program, whole_numbers
from mollifier.forth._language.limits import setting
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._training.install import BETAS

_STARTS = 16  # Searches that run side by side, as one batch.
_STEPS = 80
_RATE = 0.4
_MOST_SOFT_WORK = 2_000_000
_MOST_TRIED_IN_TURN = 50_000
_MOST_EXACT_STEPS = 20_000_000  # For all the candidates together.
_STEPS_FOR_ONE = 200_000


def invert(
    model: Program | Sketch,
    stack: Sequence[Any],
    output: Any,
    *,
    width: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> list[Any] | None:
    """Fill in each None of `stack` so that the model leaves `output`, or else return None.

    The unknown cells become distributions, which descend the loss through the fast engine; small
    ranges are then tried in full. Every candidate is checked on the exact machine. Values come
    from 0 to `width` − 1, and by default from a range around the numbers in the question.
    For a Python sketch, `stack` lists the arguments and `output` is the result.
    """
    sketch = Sketch._of(model)
    sketch._need_instructions("running backwards")
    if signature := model._signature:
        stack, output = signature.stack(list(stack)), signature.output(output)
    wanted, known = whole_numbers(output), whole_numbers(x for x in stack if x is not None)
    if device is not None:
        sketch.to(find_device(device))
    limits = sketch.program.limits
    if width is not None and not 1 <= width <= limits.max_width:
        raise MollifierError(
            f"width is from 1 to {limits.max_width}, which is {setting('max_width')}."
        )
    if any(abs(number) >= LARGEST for number in wanted + known):
        raise MollifierError("backward execution needs numbers below 2⁶².")
    ranges = [range(width)] if width else _ranges(sketch, wanted + known)
    candidates = (c for values in ranges for c in _candidates(sketch, stack, wanted, values, seed))
    machine = sketch._machine(replace(limits, max_steps=min(limits.max_steps, _STEPS_FOR_ONE)))
    steps = 0
    with torch_threads(threads or 1), torch.enable_grad():
        for unknowns in map(iter, candidates):
            candidate = [next(unknowns) if cell is None else int(cell) for cell in stack]
            with contextlib.suppress(SourceError):
                if machine.run(candidate) == wanted:
                    return signature.arguments(candidate) if signature else candidate
            steps += machine.steps
            if steps > _MOST_EXACT_STEPS:
                break
    return None


def _ranges(sketch: Sketch, numbers: list[int]) -> list[range]:
    """Where to look: first near the numbers in the question, then further out and below zero."""
    numbers = [*numbers, sketch.values[0], sketch.values[-1]]
    reach = 4 * max(map(abs, [*numbers, *sketch.program._tree.literals, 25]))
    most = sketch.program.limits.max_width
    near = range(min(0, *numbers), max(numbers) + 1)
    return [near[-most:], range(reach)[:most], range(-min(reach, most // 2), min(reach, most // 2))]


def _candidates(
    sketch: Sketch, stack: Sequence[int | None], wanted: list[int], values: range, seed: int
) -> Iterator[Sequence[int]]:
    count = sum(cell is None for cell in stack)
    if count:
        yield from _descend(sketch, stack, wanted, values, seed)
    if len(values) ** count <= _MOST_TRIED_IN_TURN:
        yield from itertools.product(values, repeat=count)


def _descend(
    sketch: Sketch, stack: Sequence[int | None], wanted: list[int], values: range, seed: int
) -> Iterator[Sequence[int]]:
    """The likeliest values of the unknown cells, for each search after each step."""
    shape = (sum(cell is None for cell in stack), _STARTS, len(values))
    logits = torch.randn(shape, generator=torch.Generator().manual_seed(int(seed))).to(sketch._like)
    optimiser = Adam({"cells": logits.requires_grad_()}, {"cells": _RATE}, BETAS, max_norm=1)
    limits, work = sketch.program.limits, 0
    tried: set[tuple[int, ...]] = set()
    for _ in range(_STEPS):
        batch = Batch(_STARTS, sketch.values, sketch._like, limits.max_width)
        unknowns = iter(logits.softmax(2))
        data: list[Cell] = [
            batch.spread(next(unknowns), values) if x is None else int(x) for x in stack
        ]
        start = World(data, [], list(sketch.program._tree.heap))
        try:
            outcome = Run(sketch._layout, batch, sketch._scoring(), limits).finish(start)
        except SourceError:
            return
        optimiser.step(outcome.loss([wanted] * _STARTS))
        found = set(map(tuple, (logits.argmax(2).T + values.start).tolist())) - tried
        yield from sorted(found)
        tried |= found
        work += batch.work * (1 + len(values) // 32)
        if work > _MOST_SOFT_WORK or len(wanted) not in outcome.depths:
            return
