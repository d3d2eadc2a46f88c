"""Trying a candidate on the examples: exact runs, their cost, and the count of work done."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import pstdev
from typing import Any, NamedTuple, Self

from rapidfuzz.distance import Levenshtein

from mollifier._runtime.deadline import Deadline, TimeUpError
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._exact.tables import Row
from mollifier.forth._examples import Call
from mollifier.forth._language.instructions import Slot
from mollifier.forth._python.interpreter.data import is_number, is_right, paired
from mollifier.forth._python.interpreter.machine import Decide, Interpreter, Script
from mollifier.forth._sketch.choices import Cells, Choice
from mollifier.forth._training.interpreted.trees import is_scale

FAILED: Any = object()  # The result of a run that ends in an error.
_RUN_WORK = 15.0  # Work is counted in nominal microseconds.
_STEP_WORK = 0.5
_FAILURE_COST = 100.0
_LARGEST_ERROR = 1e15  # In units of `scale`. Its cost is less than a failure's.
_SURVEY_WORK = 500_000
_SURVEY_STEPS = 200_000
_SURVEY_RUNS = 256
_RUNAWAY = 30  # A run is cut off at this many times the steps of the longest trial run.


@dataclass(frozen=True)
class Candidate:
    choices: Mapping[str, Choice]
    constants: tuple[float, ...]

    def decide(self, slot: Slot, cells: Cells) -> Row:
        return self.choices[slot.name].decide(slot, cells)

    def with_choice(self, name: str, choice: Choice) -> Self:
        return replace(self, choices={**self.choices, name: choice})

    def with_constants(self, values: Iterable[float]) -> Self:
        return replace(self, constants=tuple(map(float, values)))

    def with_constant(self, index: int, value: float) -> Self:
        return self.with_constants([*self.constants[:index], value, *self.constants[index + 1 :]])


class Score(NamedTuple):
    loss: float
    wrong: list[int]  # The numbers of the examples.


class Trials:
    """The examples, shortest first. Each run adds to `work`, and may raise `TimeUpError`.

    `rows` has what each hole observed in runs with random choices, and `scales` names the holes
    that observed quantities, for which no table could have an entry each.
    """

    def __init__(
        self, script: Script, calls: Sequence[Call], seed: int, deadline: Deadline
    ) -> None:
        self.script, self.deadline, self.random = script, deadline, random.Random(seed)
        shuffled = self.random.sample(calls, len(calls))
        self.calls = sorted(shuffled, key=lambda call: len(repr(call.input)).bit_length())
        self.everyone = range(len(calls))
        self.slots = {slot.name: slot for slot in reversed(script.slots)}
        self.work, self.most_work = 0.0, math.inf
        self.max_steps = min(_SURVEY_STEPS, script.limits.max_steps)
        self.start = Candidate(
            dict.fromkeys(self.slots, Choice()), tuple(each.start for each in script.constants)
        )
        parts = [part for call in calls for part, _ in paired(call.result, call.result)]
        numbers = [float(part) for part in parts if is_number(part) and abs(part) < 1e150]
        self.scale = (pstdev(numbers) if numbers else 0) or 1.0  # The unit of an error in a number.
        self.rows: dict[str, Counter[Cells]] = {name: Counter() for name in self.slots}
        self.most_decisions = 0
        self._survey()
        self.scales = {
            name for name, rows in self.rows.items() if any(map(is_scale, zip(*rows, strict=True)))
        }

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.most_work or not self.deadline.left():
            raise TimeUpError

    def machine(self, decide: Decide | None, constants: Sequence[float]) -> Interpreter:
        return Interpreter(self.script, decide, constants, self.max_steps)

    def attempt(self, machine: Interpreter, run: Callable[..., Any], *arguments: Any) -> Any:
        """Call `run`, which is a method of the machine."""
        try:
            result = run(*arguments)
        except SourceError:
            result = FAILED
        self.spend(_RUN_WORK + _STEP_WORK * machine.steps)
        return result

    def result(self, machine: Interpreter, index: int) -> Any:
        return self.attempt(machine, machine.run, self.calls[index].input)

    def sample(self, size: int) -> Sequence[int]:
        return self.everyone[:: -(-len(self.calls) // size)]

    def score(self, candidate: Candidate, examples: Iterable[int], most: float = math.inf) -> Score:
        """Once the loss passes `most`, the other examples are left out."""
        machine, loss, wrong = self.machine(candidate.decide, candidate.constants), 0.0, []
        for index in examples:
            found, wanted = self.result(machine, index), self.calls[index].result
            if found != wanted:
                wrong += [index] * (not is_right(found, wanted))
                if (loss := loss + self.cost(found, index)) > most:
                    break
        return Score(loss, wrong)

    def cost(self, found: Any, index: int) -> float:
        """How far a result is from the wanted one. For a number, this is Cauchy's robust loss."""
        if found is FAILED:
            return _FAILURE_COST
        total = 0.0
        for part, wanted in paired(found, self.calls[index].result):
            if is_number(part) and is_number(wanted):
                total += math.log1p(self.error(part, wanted) ** 2)
            elif isinstance(part, str) and isinstance(wanted, str):
                total += Levenshtein.distance(part, wanted)
            elif isinstance(part, list | tuple) and isinstance(wanted, list | tuple):
                total += Levenshtein.distance([*map(repr, part)], [*map(repr, wanted)])
            else:
                total += part != wanted
        return total

    def error(self, found: float, wanted: float) -> float:
        try:
            error = (float(found) - wanted) / self.scale
        except OverflowError:
            error = math.inf
        return error if abs(error) < _LARGEST_ERROR else _LARGEST_ERROR * (found != wanted)

    def users(self, candidate: Candidate) -> dict[str, dict[Cells, list[int]]]:
        """For each hole and each row of values that it observes, the examples that lead there."""
        users: dict[str, dict[Cells, list[int]]] = {name: defaultdict(list) for name in self.slots}

        def decide(slot: Slot, cells: Cells) -> Row:
            if (examples := users[slot.name][cells])[-1:] != [index]:
                examples.append(index)
            return candidate.decide(slot, cells)

        machine = self.machine(decide, candidate.constants)
        for index in self.everyone:
            self.result(machine, index)
        return users

    def _survey(self) -> None:
        """Also refuses an example on which the sketch fails before any hole has had a say."""
        decisions: list[tuple[str, Cells]] = []

        def decide(slot: Slot, cells: Cells) -> Row:
            decisions.append((slot.name, cells))
            return (self.random.randrange(len(slot.options)),)

        machine, longest = self.machine(decide, self.start.constants), 0
        runs = list(self.calls) * max(1, _SURVEY_RUNS // len(self.calls))
        for call in [runs[-1], *self.random.sample(runs, len(runs))]:
            decisions.clear()
            try:
                machine.run(call.input)
                longest = max(longest, machine.steps)
                self.most_decisions = max(self.most_decisions, len(decisions))
            except SourceError as error:
                if not decisions and not machine.constants and machine.steps < self.max_steps:
                    raise MollifierError(f"the sketch fails on {call.origin}:\n{error}") from None
            for name, cells in dict.fromkeys(decisions):
                self.rows[name][cells] += 1
            self.work += _RUN_WORK + _STEP_WORK * machine.steps
            if self.work > _SURVEY_WORK:
                break
        most = self.script.limits.max_steps
        self.max_steps = min(most, _RUNAWAY * (longest or self.max_steps) + 1000)
