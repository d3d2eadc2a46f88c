"""An interpreted sketch with what it has learned: a choice for each hole, and its constants."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._evaluate import SHORT_RUN, Accuracy, Measurement, RealAccuracy
from mollifier.forth._exact.tables import Row
from mollifier.forth._examples import Call, Examples, as_calls
from mollifier.forth._language.instructions import Slot
from mollifier.forth._python.interpreter.data import agree, is_number, paired, plain
from mollifier.forth._python.interpreter.machine import Decide, Interpreter, Script
from mollifier.forth._sketch.choices import Cells, Choice, as_tuples, in_order

_UNTRAINED = Choice()


@dataclass
class Interpreted:
    """Before training, each hole takes its first option and each constant its start.

    `seen` has the values that each hole observed in training, and is None until then.
    """

    script: Script
    choices: Mapping[str, Choice] = field(default_factory=dict)
    constants: Sequence[float] = ()
    seen: dict[str, set[Cells]] | None = None

    def __post_init__(self) -> None:
        self.constants = self.constants or [each.start for each in self.script.constants]

    def choice(self, slot: Slot) -> Choice:
        return self.choices.get(slot.name, _UNTRAINED)

    def decide(self, slot: Slot, cells: Cells) -> Row:
        return self.choices.get(slot.name, _UNTRAINED).decide(slot, cells)

    def machine(self, decide: Decide | None = None) -> Interpreter:
        limit = self.script.limits.max_steps
        return Interpreter(self.script, decide or self.decide, self.constants, limit)

    def run(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        self.script.check_arguments(arguments, named, "the call")
        return self.machine().run(plain(arguments, "the call"), plain(named, "the call"))

    def calls(self, examples: Examples) -> list[Call]:
        calls = []
        for call in as_calls(examples):
            self.script.check_arguments(call.input, {}, call.origin)
            given, wanted = plain((tuple(call.input), call.output), call.origin)
            if any(isinstance(x, float) and math.isnan(x) for x, _ in paired(wanted, wanted)):
                raise MollifierError(
                    f"{call.origin} wants NaN, which nothing equals. Leave it out."
                )
            calls.append(Call(given, wanted, call.origin))
        return calls

    def measure(
        self, calls: Sequence[Call], most_waste: float = math.inf
    ) -> tuple[Measurement, dict[str, set[Cells]]]:
        """The accuracy, with the parts of a result for cells, and what each hole observed."""
        seen: dict[str, set[Cells]] = defaultdict(set)

        def decide(slot: Slot, cells: Cells) -> Row:
            seen[slot.name].add(cells)
            return self.decide(slot, cells)

        machine, failure = self.machine(decide), None
        exact = right = failed = waste = 0
        errors: list[float] = []
        for call in calls:
            try:
                pairs = list(paired(machine.run(call.input), call.result))
            except SourceError as error:
                failed, failure = failed + 1, failure or f"on {call.origin}:\n{error}"
                waste += max(0, machine.steps - SHORT_RUN)
                if waste > most_waste:
                    break
                continue
            verdicts = [agree(*pair) for pair in pairs]
            exact, right = exact + all(verdicts), right + sum(verdicts)
            errors += [abs(a - b) for a, b in pairs if is_number(a) and isinstance(b, float)]
        parts = sum(1 for call in calls for _ in paired(call.result, call.result))
        share = exact / len(calls)
        figures = len(calls), share, right / parts if parts else share, failed
        accuracy = RealAccuracy(*figures, fmean(errors)) if errors else Accuracy(*figures)
        return Measurement(accuracy, failure, waste > most_waste), dict(seen)

    def to_json(self) -> dict[str, Any]:
        seen = self.seen
        return {
            "choices": {name: choice.to_json() for name, choice in self.choices.items()},
            "constants": list(self.constants),
            "seen": None if seen is None else {name: in_order(seen[name]) for name in seen},
        }

    @classmethod
    def from_json(cls, script: Script, saved: Mapping[str, Any]) -> Self:
        choices = {name: Choice.from_json(each) for name, each in saved["choices"].items()}
        constants, seen = [*map(float, saved["constants"])], saved["seen"]
        names = {slot.name for slot in script.slots}
        if len(constants) != len(script.constants) or not choices.keys() <= names:
            raise MollifierError(f"what {script.name} has learned does not fit its source.")
        seen = None if seen is None else {name: set(as_tuples(seen[name])) for name in seen}
        return cls(script, choices, constants, seen)
