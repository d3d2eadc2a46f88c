"""A program with slots, as a PyTorch module."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from mollifier._runtime import outputs, storage
from mollifier._runtime.compute import to_arrays, to_tensors
from mollifier._runtime.files import PathLike, read_text
from mollifier._runtime.progress import log
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.cells import Batch, Cell, Vector
from mollifier.forth._engine.layout import Layout
from mollifier.forth._engine.outcome import Outcome
from mollifier.forth._engine.run import Run, Score
from mollifier.forth._engine.worlds import World
from mollifier.forth._evaluate import Measurement, measure
from mollifier.forth._exact.machine import Machine
from mollifier.forth._exact.program import (
    Program,
    PythonProgram,
    needs_instructions,
    untrained,
    whole_numbers,
)
from mollifier.forth._exact.rules import conditions
from mollifier.forth._examples import Example, as_calls
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import Slot
from mollifier.forth._language.limits import DEFAULT_LIMITS, Limits, setting, whole_setting
from mollifier.forth._python.interpreter.data import leaves
from mollifier.forth._python.interpreter.machine import Script
from mollifier.forth._python.types import NO_RETURN, Signature
from mollifier.forth._sketch.choices import Borrowed, Choice
from mollifier.forth._sketch.decisions import Decisions
from mollifier.forth._sketch.inputs import Heap, Input, Stack, run_by_depth, soft_cell
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._sketch.networks import OwnModule, Perceptron, weight_count

KIND = "forth model"
DEFAULT_RATE = 0.3
NOTICEABLE = 0.05  # A share of probability whose loss is worth a warning.
DROPPED = (
    "%.0f%% of the probability was dropped, so the loss is too high. "
    f"Raise {setting('max_width')} or {setting('max_worlds')}."
)
_DIGITS = range(10)

Seen = dict[str, set[tuple[int, ...]]]


class Sketch(nn.Module):
    """Forth source whose slots can be trained. Calling it runs a batch softly; `run` is exact.

    `width` is how many values, from 0 up, slots can observe and write; a `range` can start below 0.
    Left out, it is the ten digits until `train` takes it from the examples. `vector_size` is the
    size of the `Vector`s that slots will observe. `modules` gives named slots networks of your own.
    """

    _language = Program
    _interpreted: Interpreted | None = None  # What runs a Python sketch in place of `program`.

    def __init__(
        self,
        source: str,
        *,
        width: int | range | None = None,
        vector_size: int = 0,
        modules: Mapping[str, nn.Module] | None = None,
        name: str = "<source>",
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        super().__init__()
        self.program = self._language(source, name=name, limits=limits)
        self._given_limits = limits
        self._layout = Layout(self.program._code)
        self._slots: dict[str, Slot] = {}  # The first of each name.
        for slot in self.program._tree.slots:
            self._slots.setdefault(slot.name, slot)
        self._own = {key.lower(): module for key, module in (modules or {}).items()}
        if self._own and (refusal := self.program._refusal):
            raise needs_instructions("your own module", refusal)
        if unknown := sorted(self._own.keys() - self._slots.keys()):
            raise MollifierError(
                f"no slot is named {unknown[0]}. Name one with {{ {unknown[0]}: observe … }}"
                f' or choose(…, name="{unknown[0]}").'
            )
        if not isinstance(width, range | None):
            width = whole_setting("width", width, 1)
        self._width, self._vector_size = width, whole_setting("vector_size", vector_size, 0)
        self._seen: Seen | None = None  # The inputs that each slot met in training.
        self._observing_vectors: set[str] = set()
        self._dropped_so_far = 0.0
        self._like: Tensor  # Follows the module from one device or precision to another.
        self.register_buffer("_like", torch.zeros(()), persistent=False)
        self._build(_DIGITS if width is None else range(width) if isinstance(width, int) else width)

    @classmethod
    def from_file(cls, path: PathLike, **options: Any) -> Self:
        """The sketch in a source file: Forth, or Python if it ends in .py.

        The options are the constructor's.
        """
        if storage.is_model(path):
            raise MollifierError(f"{path} is a saved model. Give the sketch's source file.")
        return cls._written_in(Path(path).suffix == ".py")(
            read_text(path), name=str(path), **options
        )

    @classmethod
    def _written_in(cls, python: bool) -> type[Self]:
        return cast(type[Self], PythonSketch) if python else cls

    @classmethod
    def _of(cls, model: "Program | Sketch") -> "Sketch":
        """A trained sketch as it is, or a program as a sketch with nothing to learn."""
        if isinstance(model, Sketch):
            return model
        model._machine()  # Refuses slots, which would be untrained.
        return cls._written_in(bool(model._signature))(
            model.source, name=model.name, limits=model.limits
        )

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        modules: Mapping[str, nn.Module] | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> Self:
        """Open a saved model. Its `modules`, if it had any, are given again and get its weights."""
        with storage.opened(path, KIND) as (details, tensors, *_):
            if sorted(key.lower() for key in modules or {}) != details["modules"]:
                raise MollifierError(
                    f"{path} was saved with these modules: {details['modules']}. In Python, "
                    "give the same ones to Sketch.load(path, modules=…)."
                )
            sketch = cls._written_in(details.get("language") == "python")(
                details["source"],
                width=range(*details["values"]),
                vector_size=details["vector_size"],
                modules=modules,
                name=details["name"],
                limits=limits,
            )
            if isinstance(sketch, PythonSketch) and "interpreted" in details:
                sketch._interpreted = Interpreted.from_json(sketch._script, details["interpreted"])
            sketch._observing_vectors = set(details["observing_vectors"])
            if details["seen"] is not None:
                sketch._seen = {n: set(map(tuple, rows)) for n, rows in details["seen"].items()}
            try:
                sketch.load_state_dict(to_tensors(tensors))
            except RuntimeError as error:
                raise MollifierError(f"the weights in {path} do not fit: {error}") from None
        return sketch

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the source and the weights as one file. `force` replaces one of another kind."""
        outputs.guard(path, outputs.FORTH_MODEL, force=force)
        seen = self._seen
        details = {
            "source": self.program.source,
            "language": "python" if isinstance(self, PythonSketch) else "forth",
            "name": self.program.name,
            "values": [self.values.start, self.values.stop],
            "vector_size": self._vector_size,
            "modules": sorted(self._own),
            "observing_vectors": sorted(self._observing_vectors),
            "seen": None if seen is None else {name: sorted(rows) for name, rows in seen.items()},
        }
        if self._interpreted:
            details["interpreted"] = self._interpreted.to_json()
        storage.save(path, KIND, details, to_arrays(self.state_dict()))

    def forward(self, stack: Stack = (), *, heap: Heap | None = None) -> Outcome:
        """Run a batch on the fast engine.

        `stack` is an integer tensor of shape (batch, depth), a list of stacks of any depths, or a
        list of cells, bottom first. A cell is an `int`, an integer tensor (batch,), a float tensor
        (batch, n) of probabilities for the values 0 to n − 1, or a `Vector`. `heap` maps variables
        to cells or lists of them.
        """
        return self._warn_if_dropped(run_by_depth(stack, heap, self._soft_run))

    def run(self, stack: Iterable[int | Vector] = (), *, heap: Heap | None = None) -> list[int]:
        """Run one input exactly, with each slot taking its likeliest choice."""
        placed = {address: self._exact_cell(cell) for address, cell in self._placed(heap)}
        return self._machine().run([self._exact_cell(cell) for cell in stack], placed)

    @property
    def trained(self) -> bool:
        """Whether the weights come from `train`."""
        return (self._interpreted.seen if self._interpreted else self._seen) is not None

    @property
    def _signature(self) -> Signature | None:
        return self.program._signature

    def parameter_groups(self, learning_rate: float = DEFAULT_RATE) -> list[dict[str, Any]]:
        """The parameters for a `torch.optim` optimiser, each at the rate that `train` gives it."""
        networks = (self._network(slot) for slot in self._slots.values())
        rates = {parameter: rate for network in networks for parameter, rate in network.rates()}
        return [
            {"params": [parameter], "lr": learning_rate * rate}
            for parameter, rate in rates.items()
            if parameter.requires_grad and parameter.numel()
        ]

    def _build(self, values: range) -> None:
        """Give every slot a fresh network over `values`."""
        limits, width = self.program.limits, values.stop - values.start
        if values.step != 1 or not 1 <= width <= limits.max_width:
            raise MollifierError(
                f"the width is {width:,}, but must be a run of 1 to {limits.max_width:,} values. "
                f"Give another --width, or raise {setting('max_width')}."
            )
        described = [slot for slot in self._slots.values() if slot.name not in self._own]
        sizes = {slot: weight_count(slot, width, self._vector_size) for slot in described}
        if sum(sizes.values()) > limits.max_parameters:
            problem = f"the slots would have more than {limits.max_parameters:,} weights"
            largest = max(sizes, key=sizes.__getitem__)
            raise faults.past_limit(largest, problem, "max_parameters", "Use smaller layers.")
        self.values, self._seen = values, None
        self.networks = nn.ModuleDict(
            {
                f"slot {name}": OwnModule(slot, width, self._own[name])
                if name in self._own
                else Perceptron(slot, values, self._vector_size)
                for name, slot in self._slots.items()
            }
        ).to(self._like)

    def _network(self, slot: Slot) -> Perceptron | OwnModule:
        return cast(Perceptron | OwnModule, self.networks[f"slot {slot.name}"])

    def _perceptrons(self) -> dict[str, Perceptron]:
        """The networks that are not the user's, by the name of their slot."""
        networks = {name: self._network(slot) for name, slot in self._slots.items()}
        return {name: net for name, net in networks.items() if isinstance(net, Perceptron)}

    def _scoring(self) -> Score:
        """The slots' networks as one function. It is valid until the weights change."""
        scorers = {name: self._network(slot).scorer() for name, slot in self._slots.items()}

        def score(slot: Slot, cells: Sequence[Tensor | Vector], size: int) -> Tensor:
            if Vector in map(type, cells):
                self._observing_vectors.add(slot.name)
                cells = [c.like(self._like) if isinstance(c, Vector) else c for c in cells]
            return scorers[slot.name](cells, size)

        return score

    def _soft_run(self, stack: Stack, heap: Heap | None = None) -> Outcome:
        batch, data, memory = self._start(stack, heap)
        run = Run(self._layout, batch, self._scoring(), self.program.limits)
        return run.finish(World(data, [], memory))

    def _warn_if_dropped(self, outcome: Outcome) -> Outcome:
        """Warn again only when it gets much worse, so that a training loop is not flooded."""
        if (dropped := outcome.dropped.max().item()) > self._dropped_so_far + NOTICEABLE:
            self._dropped_so_far = dropped
            log.warning(DROPPED, 100 * dropped)
        return outcome

    def _start(self, stack: Stack, heap: Heap | None) -> tuple[Batch, list[Cell], list[Cell]]:
        """The batch, its data stack and its heap."""
        self._need_instructions("a soft run")
        placed = dict(self._placed(heap))
        if isinstance(stack, Tensor | np.ndarray):
            sizes, given = {len(stack)}, list(torch.as_tensor(stack).transpose(0, 1))
        else:
            sizes, given = set(), list(stack)
        parts = [c.features if isinstance(c, Vector) else c for c in [*given, *placed.values()]]
        sizes |= {len(part) for part in parts if isinstance(part, Tensor) and part.ndim}
        if len(sizes) > 1 or 0 in sizes:
            raise MollifierError(f"the cells must share one batch size; found {sorted(sizes)}.")
        batch = Batch(max(sizes, default=1), self.values, self._like, self.program.limits.max_width)
        memory: list[Cell] = list(self.program._tree.heap)
        for address, cell in placed.items():
            memory[address] = soft_cell(batch, cell)
        return batch, [soft_cell(batch, cell) for cell in given], memory

    def _placed(self, heap: Heap | None) -> Iterator[tuple[int, Input]]:
        """Each given heap cell, with its address."""
        tree = self.program._tree
        for key, cells in (heap or {}).items():
            start = tree.variables.get(key.upper()) if isinstance(key, str) else key
            if start is None:
                raise MollifierError(f"{key} is not among the variables {list(tree.variables)}.")
            listed = cells if isinstance(cells, Sequence) else [cells]
            if not 0 <= start <= len(tree.heap) - len(listed):
                raise MollifierError(f"the cells for {key} do not fit in the heap. ALLOT more.")
            yield from enumerate(listed, start)

    def _exact_cell(self, cell: Any) -> int | Vector:
        return cell if isinstance(cell, Vector) else whole_numbers([cell])[0]

    def _machine(self, limits: Limits | None = None) -> Machine:
        """An exact machine for this sketch. It is valid until the weights change."""
        self._need_instructions("this tool")
        return self.program._machine(limits, self._decisions())

    def _interpreter_for(self, examples: Sequence[Any]) -> Interpreted | None:
        return None

    def _refuse_holes(self) -> None:
        """For source that is run as it stands, which must have nothing to learn."""
        script = self._interpreted.script if self._interpreted else None
        holes: list[Any] = (
            [*script.slots, *script.constants] if script else list(self._slots.values())
        )
        if holes:
            raise untrained(holes[0].span)

    def _need_instructions(self, purpose: str) -> None:
        """Refuse, if the sketch is interpreted."""

    def _decisions(self) -> Decisions:
        def score(slot: Slot, cells: Sequence[Tensor | Vector], size: int) -> Tensor:
            with self._inference():
                return self._scoring()(slot, cells, size)

        rules = {name: rule for name, net in self._perceptrons().items() if (rule := net.rule)}
        return Decisions(score, rules, self.values, self._like)

    def _measure(
        self, examples: Sequence[Example], most_waste: float = math.inf
    ) -> tuple[Measurement, Seen]:
        """Run `examples` exactly, and note the inputs that each slot meets."""
        decisions = self._decisions()
        measured = measure(self.program._machine(None, decisions), examples, most_waste)
        return measured, {name: decisions.seen(name) for name in self._slots}

    @contextlib.contextmanager
    def _inference(self) -> Iterator[None]:
        modes = {module: module.training for module in self.modules()}
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, mode in modes.items():
                module.training = mode


class PythonSketch(Sketch):
    """What `@forth.sketch` makes. It takes the function's arguments, and gives its results.

    A function over whole numbers is compiled to Forth's instructions. Any other is interpreted,
    and so is one that was last trained on other values, such as text.
    """

    _language = PythonProgram
    _signature: Signature
    program: PythonProgram

    def __init__(self, source: str, **options: Any) -> None:
        super().__init__(source, **options)
        if self.program._refusal:
            self._interpreted = Interpreted(self._script)

    @functools.cached_property
    def _script(self) -> Script:
        return Script(self.program.source, self.program.name, self._given_limits)

    @property
    def constants(self) -> dict[str, float]:
        """The value of each `constant`, by its name, in the order of the source."""
        if (model := self._interpreted) is None:
            return {}
        pairs = zip(model.script.constants, model.constants, strict=True)
        return {constant.name: value for constant, value in pairs}

    def forward(self, *arguments: Any) -> Outcome:  # type: ignore[override]
        """Run a batch softly. Any number among the arguments may be a batched cell.

        The outcome's `loss` takes a wanted result for each example.
        """
        self._need_instructions("a soft run")
        outcome = super().forward(self._signature.stack(arguments))
        outcome._to_stack = self._signature.output
        return outcome

    def run(self, *arguments: Any, **named: Any) -> Any:
        """Call the function exactly, with each hole taking its likeliest choice."""
        if self._interpreted:
            self._refuse_vectors(arguments)
            return self._interpreted.run(arguments, named)
        rest = list(self._signature.parameters)[len(arguments) :]
        defaults = dict(zip(rest[::-1], self._signature.defaults[::-1], strict=False))
        if named and (defaults | named).keys() != set(rest):
            raise MollifierError(f"the other arguments of {self._signature.name} are {rest}.")
        arguments += tuple((defaults | named)[name] for name in rest if named)
        if self._signature.is_exceeded_by(arguments):
            return self._as_interpreted().run(arguments, {})
        try:
            return self._signature.value(super().run(self._signature.stack(arguments)))
        except SourceError as error:
            if not error.problem.endswith(NO_RETURN):
                raise
        return self._as_interpreted().run(arguments, {})

    def _interpreter_for(self, examples: Sequence[Any]) -> Interpreted | None:
        if self._interpreted is None and self._exceed_instructions(examples):
            return self._as_interpreted()
        return self._interpreted

    def _exceed_instructions(self, examples: Sequence[Any]) -> bool:
        """Whether the function, or a value in these examples, needs the interpreter."""
        if self.program._refusal:
            self._refuse_vectors(as_calls(examples[:1])[0].input)
            return True
        if any(type(example) is Example for example in examples):  # Stacks, and not arguments.
            return False
        signature = self._signature
        return any(
            signature.is_exceeded_by(call.input) or (call.result is None and signature.may_end)
            for call in as_calls(examples)
        )

    def _refuse_vectors(self, arguments: Any) -> None:
        if Vector in map(type, leaves(arguments)):
            self._need_instructions("a Vector")

    def _as_interpreted(self) -> Interpreted:
        """The compiled sketch's decisions, for inputs that its instructions cannot hold."""
        compiled = {(slot.span.name, slot.span.start): slot for slot in self.program._tree.slots}
        decisions, choices = self._decisions(), dict[str, Choice]()
        for hole in self._script.slots:
            slot = compiled[hole.span.name, hole.span.start]
            rule = decisions.rules.get(slot.name)
            choices[hole.name] = Choice(conditions(rule)) if rule else Borrowed(slot, decisions)
        return Interpreted(self._script, choices)

    def _need_instructions(self, purpose: str) -> None:
        if self._interpreted:
            raise needs_instructions(purpose, self.program._refusal)

    def __repr__(self) -> str:
        state = "trained" if self.trained else "untrained"
        slots = self._interpreted.script.slots if self._interpreted else self._slots.values()
        names = ", ".join([*dict.fromkeys(slot.name for slot in slots), *self.constants])
        name = self._script.entry.name if self._interpreted else self._signature.name
        return f"<{state} sketch {name}, with the holes {names}>"
