"""Trial runs with random choices, which find the values that a sketch's slots will observe."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import LARGEST
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.tables import Row
from mollifier.forth._examples import Example
from mollifier.forth._language.instructions import Slot
from mollifier.forth._language.limits import setting
from mollifier.forth._sketch.networks import output_count

_MODEST = 256  # A width up to this costs little, so it is taken even where it may not be needed.
_RUNS = 512  # Few examples are run several times, to reach this many runs.
_BRIEF_RUNS = 24  # Enough to see which cells take many values.
_MOST_STEPS = 1_000_000
_STEPS_PER_DECISION = 30


class Findings(NamedTuple):
    values: range  # All that the slots may have to observe or write.
    inputs: dict[str, set[Row]]  # What each slot observed, by name.
    steps: float  # Of a mean run that ends.
    any_right: bool  # Whether some run left the wanted stack.


def survey(
    program: Program, examples: Sequence[Example], valid: Sequence[Example], *, brief: bool = False
) -> Findings:
    """Also refuses an example on which the program fails before any slot has had a say."""
    for example in examples:
        if any(abs(cell) >= LARGEST for cell in example.numbers):
            raise MollifierError(f"{example.origin}: training needs numbers below 2⁶².")
    every = [*examples, *valid]
    outputs = [cell or 0 for example in every for cell in example.output]
    if writes := any(slot.action == "manipulate" for slot in program._tree.slots):
        literals = [number for number in program._tree.literals if abs(number) < _MODEST]
        given = _hull([*literals, *(cell for example in every for cell in example.numbers)])
    else:
        given = _hull([*outputs, *_varying_inputs(every)])
    trials = _Trials(program, given)
    runs = list(examples) * max(1, _RUNS // len(examples))
    sample = random.Random(0).sample(runs, _BRIEF_RUNS) if brief else runs
    values = _hull(trials.observed_values(sample))
    if writes or _size(given) <= _MODEST or _size(values) > _MODEST:
        values = _hull([given[0], given[-1], values[0], values[-1]])
    return Findings(values, trials.inputs, fmean(trials.steps or [0]), trials.any_right)


def _varying_inputs(examples: Sequence[Example]) -> set[int]:
    """The input cells, without those that follow from the input's depth, such as a count."""
    columns = defaultdict(set)
    for example in examples:
        for position, cell in enumerate(example.input):
            if isinstance(cell, int):
                columns[len(example.input), position].add(cell)
    return {cell for column in columns.values() if len(column) > 1 for cell in column}


class _Trials:
    def __init__(self, program: Program, given: range) -> None:
        self.given, self.random = given, random.Random(0)
        limits = replace(program.limits, max_steps=program.limits.max_soft_steps)
        self.machine = program._machine(limits, self.decide)
        self.observations: list[tuple[Any, ...]] = []
        self.inputs: dict[str, set[Row]] = {slot.name: set() for slot in program._tree.slots}
        self.steps: list[int] = []
        self.any_right = False

    def decide(self, slot: Slot, cells: tuple[Any, ...]) -> tuple[int, ...]:
        cells = tuple(cell for cell in cells if isinstance(cell, int))  # Vectors need no width.
        self.observations.append(cells)
        self.inputs[slot.name].add(cells)
        if slot.action == "manipulate":
            return (0,) * len(slot.places)
        return (self.random.randrange(output_count(slot, 0)),)

    def observed_values(self, examples: Sequence[Example]) -> set[int]:
        values: set[int] = set()
        effort = 0
        for example in examples:
            self.observations = []
            ended = self.ends(example)
            self.steps += [self.machine.steps] * ended
            values.update(*self.observations[:1])
            # Random choices can make numbers that no trained sketch would, so doubt large ones.
            later = {cell for cells in self.observations for cell in cells} if ended else ()
            values.update(cell for cell in later if abs(cell) < _MODEST or cell in self.given)
            effort += _STEPS_PER_DECISION * len(self.observations) + self.machine.steps
            if effort > _MOST_STEPS:
                break
        return values

    def ends(self, example: Example) -> bool:
        try:
            self.any_right |= example.accepts(self.machine.run(example.input))
        except SourceError as error:
            if self.observations:
                return False
            message = str(error).replace(setting("max_steps"), setting("max_soft_steps"))
            raise MollifierError(f"the sketch fails on {example.origin}:\n{message}") from None
        return True


def _hull(values: Iterable[int]) -> range:
    """The shortest run that holds `values` and 0."""
    listed = [0, *values]
    return range(min(listed), max(listed) + 1)


def _size(values: range) -> int:
    return values.stop - values.start
