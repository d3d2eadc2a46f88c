"""A compiled program, which runs exactly and without PyTorch."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from mollifier._runtime.files import PathLike, read_text
from mollifier.errors import MollifierError, SourceError, Span
from mollifier.forth._exact.machine import Decide, Executable, Machine
from mollifier.forth._exact.tables import Filled
from mollifier.forth._language.compile import compile_tree
from mollifier.forth._language.instructions import Tree
from mollifier.forth._language.limits import DEFAULT_LIMITS, Limits
from mollifier.forth._language.parse import parse

if TYPE_CHECKING:
    from mollifier.forth._python.types import Signature

_WORDINESS = 5  # Compiled Python takes about this many steps for each of handwritten Forth.


class Program:
    """Forth source, compiled. A program with slots needs a `Sketch` to run.

    `name` is what messages call the source.
    """

    _signature: "Signature | None" = None  # Only a Python function has one.
    _refusal: SourceError | None = None

    def __init__(
        self, source: str, *, name: str = "<source>", limits: Limits = DEFAULT_LIMITS
    ) -> None:
        self.source = source.removeprefix("\ufeff")
        self.name = name
        self.limits = limits
        self._tree = self._parse()
        end = len(self.source.rstrip())
        self._end = Span(name, self.source, end, end)
        bodies = {definition: definition.body for definition in self._tree.definitions}
        self._code = compile_tree(self._tree.main, bodies, self._end)
        self._executable = Executable(self._code, self._tree.heap)

    @classmethod
    def from_file(cls, path: PathLike, *, limits: Limits = DEFAULT_LIMITS) -> Self:
        return cls(read_text(path), name=str(path), limits=limits)

    def run(self, stack: Iterable[int] = ()) -> list[int]:
        """The data stack that the program leaves, given the one it starts with, bottom first."""
        return self._machine().run(whole_numbers(stack))

    def _parse(self) -> Tree:
        return parse(self.source, self.name, self.limits)

    def _interpreter_for(self, examples: Sequence[Any]) -> None:
        return None

    def _machine(self, limits: Limits | None = None, decide: Decide | None = None) -> Machine:
        if decide is None and self._tree.slots:
            raise untrained(self._tree.slots[0].span)
        return Machine(self._executable, limits or self.limits, decide or Filled({}, range(0)))


class PythonProgram(Program):
    """A Python function, compiled to the same instructions. `run` still takes and gives stacks.

    If the instructions cannot express it, the program is empty and `_refusal` says why.
    """

    _signature: "Signature"

    def _parse(self) -> Tree:
        from mollifier.forth._python.compiler import translate

        try:
            tree, self._signature, _, _ = translate(self.source, self.name, self.limits)
        except SourceError as refusal:
            self._refusal = refusal
            return Tree()
        if self.limits.max_steps == DEFAULT_LIMITS.max_steps:
            self.limits = replace(self.limits, max_steps=_WORDINESS * self.limits.max_steps)
        return tree


def whole_numbers(stack: Iterable[Any]) -> list[int]:
    """The cells of `stack` as Python's own integers, which never overflow."""
    try:
        return list(map(operator.index, stack))
    except TypeError as error:
        raise MollifierError(f"a stack is a list of whole numbers, but {error}.") from None


def needs_instructions(purpose: str, refusal: SourceError | None) -> MollifierError:
    """For what an interpreted sketch cannot do. `refusal` says why it was not compiled."""
    problem = f"{purpose} needs a sketch that compiles to Forth"
    hint = (
        "Those have only whole numbers, lists and tuples, and their holes observe small numbers. "
        "Any Python sketch can be trained, run, explained and saved, and exported with "
        'language="python".'
    )
    if refusal:
        return SourceError(f"{problem}, and this part does not", refusal.span, hint)
    return MollifierError(f"{problem}. {hint}")


def untrained(span: Span) -> SourceError:
    return SourceError(
        "this slot has not been trained",
        span,
        "Train the sketch with `mollifier forth train` (forth.Sketch and forth.train in Python), "
        "and use the model.",
    )
