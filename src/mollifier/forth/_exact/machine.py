"""The exact machine (§3.2), over integers of any size.

Each instruction becomes a small function that changes the stacks and returns the next address.
Long runs go to machine code (`native`), of which this is the reference.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mollifier.errors import SourceError
from mollifier.forth._exact.tables import Decider, Row
from mollifier.forth._language import faults
from mollifier.forth._language.instructions import (
    Abort,
    Branch,
    Call,
    Fetch,
    Halt,
    Instruction,
    Jump,
    Loop,
    Operator,
    Place,
    Push,
    Reserve,
    Return,
    ReturnAddress,
    Shuffle,
    Slot,
    Store,
    Switch,
)
from mollifier.forth._language.limits import Limits

if TYPE_CHECKING:
    from mollifier.forth._exact.native import Function, NativeMachine

# What a slot does with the cells that it observes: one option's number, or the values it writes.
Decide = Callable[[Slot, tuple[Any, ...]], Row]
_Step = Callable[[], int]

_STEPS_BETWEEN_CHECKS = 1024
# What compiling costs, in steps of the Python machine: once, and for each instruction.
_STEPS_TO_LOAD_LLVM, _STEPS_TO_COMPILE_ONE = 300_000, 2000
_WORD_BITS = 64
_LARGE = 1 << _WORD_BITS


class _Halted(Exception):
    pass


class Executable:
    """A program's instructions and initial heap, with the machine code that has been made for it.

    Compiling waits until Python has spent as long on the program as compiling would take. So short
    runs never wait, and no run takes much more than twice as long as with the better choice.
    """

    def __init__(self, code: Sequence[Instruction], heap: Sequence[int]) -> None:
        self.code, self.heap = code, heap
        self.steps_before_compiling = _STEPS_TO_LOAD_LLVM + _STEPS_TO_COMPILE_ONE * len(code)
        self._functions: dict[object, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Executable, (self.code, self.heap)

    def native(self, decider: Decider, max_cells: int) -> "NativeMachine":
        from mollifier.forth._exact.native import NativeMachine, compiled

        key = decider.values, frozenset(item for item in decider.comparisons.items() if item[1])
        if key not in self._functions:
            self._functions[key] = compiled(self.code, decider)
        return NativeMachine(self._functions[key], self.code, decider, max_cells)


class Machine:
    """Runs many inputs, one after another. Only with a `Decider` can it use machine code."""

    def __init__(self, executable: Executable, limits: Limits, decide: Decide) -> None:
        self.code, self.limits, self.decide = executable.code, limits, decide
        self.data: list[Any] = []
        self.returns: list[Any] = []
        self.heap: list[Any] = []
        self._executable = executable
        self._native: NativeMachine | None = None
        self._steps_left = 0
        self._overrun_loop: Shuffle | None = None

    @functools.cached_property
    def _functions(self) -> list[_Step]:
        return [self._translate(word, at + 1) for at, word in enumerate(self.code)]

    def run(self, stack: Sequence[Any], heap: Mapping[int, Any] | None = None) -> list[Any]:
        """The data stack that the program leaves."""
        self._reset(stack, heap or {})
        if not isinstance(self.decide, Decider):
            self._interpret(0)
            return list(self.data)
        if (patience := self._executable.steps_before_compiling) > 0:
            try:
                if self._interpret(0, patience):
                    return list(self.data)
            finally:
                self._executable.steps_before_compiling -= self.steps
            self._reset(stack, heap or {})
        self._native = self._native or self._executable.native(self.decide, self.limits.max_cells)
        at, self._steps_left, self.data[:], self.returns[:], self.heap[:] = self._native.run(
            self.data, self.heap, self._steps_left
        )
        if at >= 0:
            self._interpret(at)
        return list(self.data)

    def _interpret(self, at: int, patience: float = math.inf) -> bool:
        """Run in Python from `at`. Says whether the run ended within about `patience` steps."""
        functions, unused, enough = self._functions, 0, self.limits.max_steps - patience
        try:
            while self._steps_left > enough:
                for unused in range(self._next_steps(at, _STEPS_BETWEEN_CHECKS), 0, -1):  # noqa: B007
                    at = functions[at]()
                unused = 0
            return False
        except _Halted:
            return True
        except (IndexError, TypeError, ZeroDivisionError) as error:
            raise self._fault(self.code[at], error) from None
        finally:
            self._steps_left += unused

    def walk(self, stack: Sequence[Any]) -> Iterator[int]:
        """Run slowly, giving the address of each instruction once it has run."""
        self._reset(stack, {})
        at = 0
        try:
            while self._next_steps(at, 1):
                done, at = at, self._functions[at]()
                yield done
        except _Halted:
            return
        except (IndexError, TypeError, ZeroDivisionError) as error:
            raise self._fault(self.code[at], error) from None

    @property
    def steps(self) -> int:
        """How many steps the last run took."""
        return self.limits.max_steps - self._steps_left

    def _reset(self, stack: Sequence[Any], heap: Mapping[int, Any]) -> None:
        self.data[:], self.returns[:], self.heap[:] = stack, (), self._executable.heap
        for address, cell in heap.items():
            self.heap[address] = cell
        self._steps_left = self.limits.max_steps
        self._overrun_loop = None

    def _next_steps(self, at: int, wanted: int) -> int:
        """Check the limits, and say how many steps may run before the next check."""
        word, limits = self.code[at], self.limits
        if isinstance(word, Halt):
            raise _Halted
        if max(len(self.data), len(self.returns)) > limits.max_cells:
            raise self._runaway(word, f"a stack grew past {limits.max_cells:,} cells", "max_cells")
        if self._steps_left <= 0:
            problem = f"the run reached the step limit of {limits.max_steps:,}"
            raise self._runaway(word, problem, "max_steps")
        granted = min(wanted, self._steps_left)
        self._steps_left -= granted
        return granted

    def _runaway(self, word: Instruction, problem: str, limit: str) -> SourceError:
        if self._overrun_loop is None:
            return faults.past_limit(word, problem, limit)
        advice = "This loop began at or past its limit; ?DO skips one whose limit equals its index."
        return faults.past_limit(self._overrun_loop, problem, limit, advice)

    def _fault(self, word: Instruction, error: Exception) -> Exception:
        """Translate Python's exception into ours, which spares each step its own checks."""
        if isinstance(word, Slot | Switch):
            return error  # From the user's own module.
        if isinstance(error, ZeroDivisionError):
            return faults.undefined(word)
        return faults.underflow(word) if type(error) is IndexError else faults.not_a_number(word)

    def _translate(self, word: Instruction, following: int) -> _Step:
        match word:
            case Push(value=value):
                push = self.data.append
                return lambda: push(value) or following
            case Reserve():
                return self._reserve(word, following)
            case Shuffle():
                return self._common_shuffle(word, following) or self._shuffle(word, following)
            case Operator():
                return self._operator(word, following)
            case Fetch() | Store():
                return self._heap_access(word, following)
            case Jump(target=target):
                return lambda: target
            case Branch(target=target):
                pop = self.data.pop
                return lambda: following if pop() else target
            case Loop():
                return self._loop(word, following)
            case Call(target=target):
                save, address = self.returns.append, ReturnAddress(following)
                return lambda: save(address) or target
            case Return():
                return self._return(word)
            case Switch(slot=slot, targets=targets):
                observe = self._reader(slot, slot.observed)
                return lambda: targets[self.decide(slot, observe())[0]]
            case Slot():
                return self._rewrite(word, following)
        return lambda: _stop(word)

    def _common_shuffle(self, word: Shuffle, following: int) -> _Step | None:
        """Quicker forms of `_shuffle` for the words that most programs are made of."""
        data, returns = self.data, self.returns

        def dup() -> int:
            data.append(data[-1])
            return following

        def over() -> int:
            data.append(data[-2])
            return following

        def drop() -> int:
            data.pop()
            return following

        def swap() -> int:
            data[-2], data[-1] = data[-1], data[-2]
            return following

        def to_returns() -> int:
            returns.append(data.pop())
            return following

        def from_returns() -> int:
            if not returns or type(returns[-1]) is ReturnAddress:
                raise faults.underflow(word, "return")
            data.append(returns.pop())
            return following

        def copy_from_returns() -> int:
            from_returns()
            returns.append(data[-1])
            return following

        on_data = {"DUP": dup, "OVER": over, "DROP": drop, "SWAP": swap, "NOP": lambda: following}
        across = {">R": to_returns, "R>": from_returns, "R@": copy_from_returns}
        return (on_data | across).get("R@" if word.name == "I" else word.name)

    def _shuffle(self, word: Shuffle, following: int) -> _Step:
        data, returns = self.data, self.returns

        def step() -> int:
            apply_shuffle(word, data, returns)
            if word.name == "DO" and returns[-1] >= returns[-2]:
                self._overrun_loop = word
            return following

        return step

    def _operator(self, word: Operator, following: int) -> _Step:
        data, function = self.data, word.function

        def unary() -> int:
            result = data[-1] = function(data[-1])
            return following if -_LARGE < result < _LARGE else large(result)

        def binary() -> int:
            top = data.pop()
            result = data[-1] = function(data[-1], top)
            return following if -_LARGE < result < _LARGE else large(result)

        def large(result: int) -> int:
            """Count a step for each machine word, so that the step limit bounds memory too."""
            if result.bit_length() > self.limits.max_bits:
                problem = f"a number grew past {self.limits.max_bits:,} bits"
                raise faults.past_limit(word, problem, "max_bits")
            self._steps_left -= result.bit_length() // _WORD_BITS
            return following

        return unary if word.arity == 1 else binary

    def _heap_access(self, word: Fetch | Store, following: int) -> _Step:
        data, heap, fetches = self.data, self.heap, isinstance(word, Fetch)

        def step() -> int:
            address = data.pop()
            if not 0 <= address < len(heap):
                raise faults.outside_heap(word, len(heap))
            if fetches:
                data.append(heap[address])
            else:
                heap[address] = data.pop()
            return following

        return step

    def _reserve(self, word: Reserve, following: int) -> _Step:
        def step() -> int:
            grow_heap(word, self.heap, self.data.pop(), self.limits)
            return following

        return step

    def _loop(self, word: Loop, following: int) -> _Step:
        returns, increment, target = self.returns, word.step, word.target

        def step() -> int:
            if len(returns) < 2 or type(returns[-1]) is not int or type(returns[-2]) is not int:
                raise faults.underflow(word, "return")
            returns[-1] += increment
            if returns[-1] != returns[-2]:
                return target
            del returns[-2:]
            return following

        return step

    def _return(self, word: Return) -> _Step:
        pop = self.returns.pop

        def step() -> int:
            top = pop()
            if type(top) is not ReturnAddress:
                raise faults.unbalanced_return(word)
            return top.address

        return step

    def _rewrite(self, slot: Slot, following: int) -> _Step:
        observe, read = self._reader(slot, slot.observed), self._reader(slot, slot.places)
        homes = [(getattr(self, place.area), place.position) for place in slot.places]

        decide, orders = self.decide, slot.permutations if slot.action == "permute" else None

        def step() -> int:
            cells = read()
            decision = decide(slot, observe())
            for (memory, position), x in zip(homes, orders[decision[0]] if orders else decision):  # noqa: B905
                memory[position] = cells[x] if orders else x
            return following

        return step

    def _reader(self, slot: Slot, places: Sequence[Place]) -> Callable[[], tuple[Any, ...]]:
        """`read_places`, with a quicker form for several cells of the data stack."""
        if len(places) < 2 or any(place.area != "data" for place in places):
            return functools.partial(read_places, slot, places, self)
        data, positions = self.data, [place.position for place in places]
        get, depth = operator.itemgetter(*positions), -min(positions)
        return lambda: get(data) if len(data) >= depth else read_places(slot, places, self)


def apply_shuffle(word: Shuffle, data: list[Any], returns: list[Any]) -> None:
    """Move cells of any kind as `word` says. The fast engine does this in the same way."""
    data_left, returns_left = len(data) - word.from_data, len(returns) - word.from_returns
    if data_left < 0:
        raise faults.underflow(word)
    taken = data[data_left:]
    if word.from_returns:
        taken += returns[returns_left:]
        if returns_left < 0 or ReturnAddress in map(type, taken):
            raise faults.underflow(word, "return")
    data[data_left:] = map(taken.__getitem__, word.to_data)
    returns[returns_left:] = map(taken.__getitem__, word.to_returns)


def grow_heap(word: Reserve, heap: list[Any], size: int, limits: Limits) -> None:
    if size > limits.max_cells:
        problem = f"the lists that this run has made need more than {limits.max_cells:,} cells"
        raise faults.past_limit(word, problem, "max_cells", "Change lists in place.")
    heap += [0] * (size - len(heap))


def read_places(slot: Slot, places: Sequence[Place], state: Any) -> tuple[Any, ...]:
    """The cells at `places` in a `state` that has the lists `data`, `returns` and `heap`."""
    cells = []
    for area, position, _ in places:
        memory = getattr(state, area)
        if area == "returns":
            if -position > len(memory) or ReturnAddress in map(type, memory[position:]):
                raise faults.underflow(slot, "return")
        elif -position > len(memory):
            raise faults.underflow(slot)
        cells.append(memory[position])
    return tuple(cells)


def _stop(word: Instruction) -> int:
    raise faults.aborted(word) if isinstance(word, Abort) else _Halted
