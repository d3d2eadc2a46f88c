"""Running a program as machine code, once it has run for long enough to repay compiling it."""

import ctypes
import mmap
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mollifier.forth._exact.codegen import (
    LEAST_NUMBER,
    LONGEST_BLOCK,
    RETURN_BASE,
    Exit,
    Module,
    Register,
)
from mollifier.forth._exact.tables import Decider
from mollifier.forth._language.instructions import Instruction, ReturnAddress, Slot, Switch

_SLICE = 1 << 24  # Steps between returns to Python, which is where Ctrl-C is noticed.
_MOST_CELLS = 1 << 24  # Deeper stacks, which need a raised limit, are left to the Python machine.
_PADDING = 5 * LONGEST_BLOCK  # A block may read this far below a stack before it finds underflow.
_WORD = 8


class Function(NamedTuple):
    call: Callable[..., int]
    table_size: int
    engine: object  # Owns the machine code.


class Handover(NamedTuple):
    """The state in which machine code left a run, for the Python machine to finish."""

    at: int
    steps_left: int
    data: list[int]
    returns: list[int | ReturnAddress]
    heap: list[int]


def compiled(code: Sequence[Instruction], decider: Decider) -> Function:
    import llvmlite.binding as llvm  # type: ignore[import-untyped]

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = Module(code, decider.values, decider.comparisons)
    target = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(module.text), target)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)
    return Function(signature(engine.get_function_address("run")), module.table_size, engine)


class NativeMachine:
    """A compiled function with memory of its own, whose tables fill as `decider` is asked."""

    def __init__(
        self, function: Function, code: Sequence[Instruction], decider: Decider, max_cells: int
    ) -> None:
        self._function, self._code, self._decider = function, code, decider
        self._capacity = min(max_cells, _MOST_CELLS)
        observed = max(len(_slot(w).observed) if isinstance(w, Slot | Switch) else 0 for w in code)
        sizes = [len(Register) + observed, *[self._capacity] * 3, function.table_size]
        self._memories, self._pointers = zip(*map(_allocate, sizes), strict=True)
        self._memories[0][Register.CAPACITY] = self._capacity

    def run(self, stack: Sequence[Any], heap: Sequence[Any], steps: int) -> Handover:
        """Run from the start, until the program ends or needs the Python machine."""
        state, data, returns, cells, _ = self._memories
        try:
            data[: len(stack)] = array("q", stack)
            ctypes.memset(self._pointers[3], 0, _WORD * state[Register.HEAP])
            cells[: len(heap)] = array("q", heap)
        except (OverflowError, TypeError, ValueError):  # Large numbers, vectors or too many cells.
            return Handover(0, steps, list(stack), [], list(heap))
        state[: Register.CAPACITY] = array("q", [0, 0, len(stack), 0, len(heap)])
        while True:
            state[Register.STEPS] = granted = min(steps, _SLICE)
            why = self._function.call(*self._pointers)
            steps -= granted - state[Register.STEPS]
            if why == Exit.HALTED:
                return Handover(-1, steps, data[: state[Register.DATA]].tolist(), [], [])
            if why == Exit.MISSED:
                self._fill_entry()
            elif granted == state[Register.STEPS]:  # The very first block gave up.
                break
        waiting = [
            cell if cell >= LEAST_NUMBER else ReturnAddress(cell - RETURN_BASE)
            for cell in returns[: state[Register.RETURNS]]
        ]
        stack, heap = data[: state[Register.DATA]].tolist(), cells[: state[Register.HEAP]].tolist()
        return Handover(state[Register.AT], steps, stack, waiting, heap)

    def _fill_entry(self) -> None:
        state, *_, tables = self._memories
        slot, entry = _slot(self._code[state[Register.MISSED_AT]]), state[Register.MISSED_ENTRY]
        decision = self._decider(slot, tuple(state[len(Register) :][: len(slot.observed)]))
        if slot.action == "permute":
            decision = slot.permutations[decision[0]]
        tables[entry : entry + 1 + len(decision)] = array("q", [1, *decision])


def _slot(word: Instruction) -> Slot:
    slot = word.slot if isinstance(word, Switch) else word
    assert isinstance(slot, Slot)
    return slot


def _allocate(words: int) -> tuple[memoryview, int]:
    """Zeroed memory and its address. The system gives it pages only as they are touched."""
    memory = mmap.mmap(-1, _WORD * (_PADDING + words))
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return memoryview(memory).cast("q")[_PADDING:], address + _WORD * _PADDING
