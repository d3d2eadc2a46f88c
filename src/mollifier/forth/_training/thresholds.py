"""Finding where to cut a range of numbers, however wide it is."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from mollifier.errors import SourceError
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.tables import Comparison, Filling, Row, Table
from mollifier.forth._examples import Example
from mollifier.forth._training.searching import step_limit
from mollifier.forth._training.survey import Findings

_PROBES = 12  # How many places `lowest` looks at in each pass.
_MOST_OPTIONS = 4
_SAMPLE = 32  # Examples that settle which option goes on which side of the cut.


def find_threshold(
    program: Program, examples: Sequence[Example], findings: Findings
) -> Filling | None:
    """The best threshold for a sketch's only slot, if that observes one number."""
    slot = program._tree.slots[0]
    options = len(slot.options or slot.permutations)
    if len(findings.inputs) > 1 or len(slot.observed) != 1 or slot.action == "manipulate":
        return None
    # The trial runs may not have reached every example, and a slot often observes an input.
    given = {cell for example in examples for cell in example.input}
    values = sorted(given.union(*findings.inputs[slot.name]))
    if len(values) < 2 or not 2 <= options <= _MOST_OPTIONS:
        return None
    rule = [0, 0, 0]  # The options below and above the cut, and the cut.
    # A plain function keeps runs in Python. A `Decider` would get new machine code for each cut.
    machine = program._machine(
        replace(program.limits, max_steps=step_limit(findings, examples)),
        lambda _, cells: (rule[cells[0] >= rule[2]],),
    )

    def loss(sample: Sequence[Example], sides: tuple[int, int], place: int) -> float:
        rule[:] = *sides, max(values[place] + 1, math.ceil(roundest(*values[place : place + 2])))
        return sum(_distance(machine.run, example) for example in sample)

    def best(sample: Sequence[Example], sides: tuple[int, int]) -> tuple[float, int]:
        place = lowest(len(values) - 1, functools.partial(loss, sample, sides))
        return loss(sample, sides, place), place

    sample = examples[:: -(-len(examples) // _SAMPLE)]
    sides = min(itertools.permutations(range(options), 2), key=lambda pair: best(sample, pair)[0])
    best(examples, sides)  # This leaves its best in `rule`.
    below, above, cut = rule
    entries: dict[Row, Row] = {(-1,): (below,), (0,): (above,), (1,): (above,)}
    return {slot.name: Table(entries, (Comparison(0, constant=cut),))}


def _distance(run: Callable[[Sequence[int]], list[int]], example: Example) -> float:
    """How far the stack is from the wanted one: in depth, or else in the digits of its cells."""
    try:
        stack = run(example.input)
    except SourceError:
        return 1000
    if len(stack) != len(example.output):
        return 100 + abs(len(stack) - len(example.output))
    pairs = zip(stack, example.output, strict=True)
    return sum(math.log(1 + abs(cell - wanted)) for cell, wanted in pairs if wanted is not None)


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits and, of those, the most central."""
    middle = low / 2 + high / 2
    if low <= 0 <= high:
        return 0
    if math.isfinite(middle):
        for digits in range(-math.ceil(math.log10(abs(middle))), 300):
            if low <= (number := round(middle, digits)) <= high:
                return int(number) if digits <= 0 else number
    return low if math.isfinite(low) else high


def lowest(count: int, loss_at: Callable[[int], float]) -> int:
    """The place from 0 to `count` − 1 with the least loss, by looking ever closer at the best."""
    losses: dict[int, float] = {}
    low, high = 0, count - 1
    while True:
        stride = max(1, -(-(high - low) // _PROBES))
        for place in [*range(low, high, stride), high]:
            losses[place] = losses[place] if place in losses else loss_at(place)
        best = min(losses, key=losses.__getitem__)
        if stride == 1:
            return best
        low, high = max(0, best - stride + 1), min(count - 1, best + stride - 1)
