"""A translated function, and the loop that runs it."""

import ast
import copyreg
import io
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mollifier.errors import MollifierError, SourceError
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import Located, Slot
from mollifier.forth._language.limits import Limits
from mollifier.forth._python.interpreter.code import (
    CALL,
    CONSTANT,
    HOLE,
    IGNORED,
    JUMP,
    JUMP_UNLESS,
    LABEL,
    NEXT,
    RETURN,
    SET,
    UNBOUND,
    Closure,
    Instruction,
    Raised,
    Variables,
    dead_variables,
    temporary,
)
from mollifier.forth._python.interpreter.library import TooLarge
from mollifier.forth._python.interpreter.statements import Statements
from mollifier.forth._python.source import Module

Decide = Callable[[Slot, tuple[Any, ...]], Sequence[int]]
# For each open call, the address of its next instruction and its variables.
Frames = list[tuple[int, Variables]]

_ARGUMENTS, _NAMED = IGNORED + 1, IGNORED + 2  # The top level's variables for the call.
_CELLS_PER_CALL = 10  # What an open call counts for, against `max_cells`.
_VIEWS = [
    type(view) for d in ({0: 0}, OrderedDict({0: 0})) for view in (d.keys(), d.values(), d.items())
]


class Pause(NamedTuple):
    """A run that waits at a hole. Runs with equal `state` have the same future."""

    slot: Slot
    cells: tuple[Any, ...]
    state: bytes


class Script:
    """Python source as the interpreter's instructions. Anything that it cannot run is refused."""

    def __init__(self, source: str, name: str, limits: Limits) -> None:
        self.source, self.name, self.limits = source, name, limits
        try:
            self.translation = writer = Statements(Module(source, name), limits)
            self.entry = entry = writer.module.entry
            writer.top.size = _NAMED + 1
            writer.outside[entry.name], writer.top.meanings[entry.name] = entry, entry
            function = writer.read(ast.copy_location(ast.Name(entry.name), entry))
            result = writer.invoke(entry, function, temporary(_ARGUMENTS), temporary(_NAMED))
            writer.emit(RETURN, entry, result)
        except RecursionError:
            raise MollifierError(f"{name} is nested too deeply. Split it into functions.") from None
        self.constants, self.scopes = writer.constants, writer.scopes
        self.slots = [hole.slot for hole in writer.holes.values()]
        self.words: list[Instruction] = []
        self.addresses: dict[Instruction, int] = {}
        for word in (word for scope in self.scopes for word in scope.code):
            self.addresses[word] = len(self.words)
            self.words += [word] * (word.kind != LABEL)
        self.starts = [self.addresses[scope.code[0]] for scope in self.scopes]
        self.code: list[tuple[int, Any, int, Any]] = [
            (w.kind, w.value.get, w.into, self.addresses.get(w.target, w.target))
            for w in self.words
        ]
        self.dead = {
            self.addresses[word] + 1: variables
            for scope in self.scopes
            for word, variables in dead_variables(scope).items()
        }

    def check_arguments(self, given: Any, named: Mapping[str, Any], where: str) -> None:
        written = self.entry.args
        names = [each.arg for each in written.posonlyargs + written.args]
        if isinstance(given, list | tuple) and len(given) <= len(names):
            rest = {*names[len(given) :], *(each.arg for each in written.kwonlyargs)}
            needed = names[len(given) : len(names) - len(written.defaults)]
            if set(needed) <= named.keys() <= rest:
                return
        raise MollifierError(
            f"{where} gives {given!r:.60}{f' and {list(named)}' * bool(named)} as the arguments of "
            f"{self.entry.name}({ast.unparse(written)}). Give a tuple with a value for each "
            'parameter, such as ("some text",) for one text, or ([3, 1, 2],) for one list.'
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Script, (self.source, self.name, self.limits)


class _Snapshots(pickle.Pickler):
    """Copies a run's state. These bytes never leave the process, and none come from a file."""

    dispatch_table = copyreg.dispatch_table | dict.fromkeys(_VIEWS, lambda v: (list, (list(v),)))


class Interpreter:
    """Runs many inputs, one after another. Without `decide`, a run pauses at each hole."""

    def __init__(
        self, script: Script, decide: Decide | None, constants: Sequence[float], max_steps: int
    ) -> None:
        self.script, self.decide, self.constants = script, decide, constants
        self.max_steps, self.steps = max_steps, 0

    def run(self, arguments: Sequence[Any], named: dict[str, Any] | None = None) -> Any:
        """The function's result, or a `Pause`. The arguments are left as they were."""
        variables: Variables = [UNBOUND] * self.script.scopes[0].size
        variables[_ARGUMENTS], variables[_NAMED] = _fresh(list(arguments)), named or {}
        return self._go([(0, variables)])

    def resume(self, pause: Pause, option: int) -> Any:
        frames: Frames = pickle.loads(pause.state)
        at, variables = frames[-1]
        variables[self.script.words[at - 1].into] = option
        return self._go(frames)

    def _go(self, frames: Frames) -> Any:
        code, steps, max_steps = self.script.code, 0, self.max_steps
        at, variables = frames.pop()
        while True:
            try:
                while True:
                    kind, get, into, target = code[at]
                    at += 1
                    steps += 1
                    if kind == SET:
                        variables[into] = get(variables)
                    elif steps > max_steps:
                        raise Raised(self._node(at), TooLarge("max_steps"))
                    elif kind == JUMP_UNLESS:
                        at = at if get(variables) else target
                    elif kind == JUMP:
                        at = target
                    elif kind == NEXT:
                        try:
                            variables[into] = next(get(variables))
                        except StopIteration:
                            at = target
                        except (RuntimeError, ValueError) as error:
                            raise Raised(self._node(at), error) from None
                    elif kind == HOLE:
                        if self.decide is None:
                            return self._pause(target, get(variables), [*frames, (at, variables)])
                        variables[into] = self.decide(target, observable(target, get(variables)))[0]
                    elif kind == CONSTANT:
                        variables[into] = self.constants[target]
                    elif kind == CALL:
                        at, variables = self._call(frames, at, variables, *get(variables))
                    elif frames:
                        result, (at, variables) = get(variables), frames.pop()
                        variables[code[at - 1][2]] = result
                    else:
                        return get(variables)
            except Raised as raised:
                at, variables = self._caught([*frames, (at, variables)], raised, frames)
            finally:
                self.steps = steps

    def _node(self, after: int) -> Any:
        return self.script.words[after - 1].node

    def _call(
        self, frames: Frames, at: int, variables: Variables, function: Any, *arguments: Any
    ) -> tuple[int, Variables]:
        script = self.script
        try:
            if type(function) is not Closure:
                result = script.translation.library.call(function, *arguments)
                variables[script.words[at - 1].into] = result
                return at, variables
            if len(frames) * _CELLS_PER_CALL > script.limits.max_cells:
                raise TooLarge("max_cells")
            inner = [function.outer, None, *self._bound(function, *arguments)]
        except Exception as error:
            raise Raised(self._node(at), error) from None
        frames.append((at, variables))
        inner += [UNBOUND] * (script.scopes[function.number].size - len(inner))
        return script.starts[function.number], inner

    def _bound(self, function: Closure, given: Sequence[Any], named: dict[str, Any]) -> Any:
        """A value for each of the function's parameters."""
        scope = self.script.scopes[function.number]
        rest, others = scope.parameters[len(given) :], function.defaults | named
        if len(given) > scope.positional or not named.keys() <= set(rest) <= others.keys():
            raise TypeError(f"{scope.name}() takes the arguments ({', '.join(scope.parameters)})")
        return [*given, *[others[name] for name in rest]]

    def _caught(self, open_calls: Frames, raised: Raised, frames: Frames) -> tuple[int, Variables]:
        """Where the run goes on after an exception. `frames` loses the calls that it ends."""
        script, error = self.script, raised.error
        where = Located(script.translation.module.span(raised.node))
        if isinstance(error, TooLarge):
            limit = str(error)
            size = self.max_steps if limit == "max_steps" else getattr(script.limits, limit)
            problem = f"the run passed its limit of {size:,} {limit.removeprefix('max_')}"
            raise faults.past_limit(where, problem, limit) from None
        for depth, (at, variables) in reversed(list(enumerate(open_calls))):
            if handler := script.words[at - 1].handler:
                del frames[depth:]
                variables[handler.into] = error
                return script.addresses[handler], variables
        raise SourceError(f"{type(error).__name__}: {error!s:.200}", where.span) from None

    def _pause(self, slot: Slot, cells: tuple[Any, ...], frames: Frames) -> Pause:
        for at, variables in frames:
            for variable in self.script.dead[at]:
                variables[variable] = UNBOUND
        try:
            state = pickle.dumps(frames)
        except TypeError:  # A view of a dictionary, which takes the slower way.
            _Snapshots(file := io.BytesIO()).dump(frames)
            state = file.getvalue()
        return Pause(slot, observable(slot, cells), state)


def observable(slot: Slot, cells: tuple[Any, ...]) -> tuple[Any, ...]:
    for cell in cells:
        if cell is not None and type(cell) not in (int, str, bool, float):
            return tuple(_as_key(slot, cell) for cell in cells)
    return cells


def _as_key(slot: Slot, cell: Any) -> Any:
    if isinstance(cell, float):
        return float(cell)
    if isinstance(cell, tuple):
        return tuple(_as_key(slot, part) for part in cell)
    if cell is None or isinstance(cell, int | str):
        return cell
    hint = "It can observe numbers, text, None and tuples. Observe an item or a length."
    raise SourceError(f"found {type(cell).__name__} where a hole observes a value", slot.span, hint)


def _fresh(value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([each if type(each) in (int, str, float) else _fresh(each) for each in value])
    if isinstance(value, dict):
        copied = value.copy()
        dict.update(copied, {key: _fresh(item) for key, item in value.items()})
        return copied
    return set(value) if kind is set else value
