"""Instructions to LLVM's intermediate language, one basic block at a time.

A block keeps its cells in registers, and changes memory only once all its checks have passed. If
one fails (an error, a limit, a number past 64 bits) the function returns with the state as it was
before the block. So the Python machine can go on from there, and it alone words the errors.
"""

import itertools
from collections.abc import Mapping, Sequence
from enum import IntEnum

from mollifier.forth._exact.tables import Comparisons
from mollifier.forth._language.instructions import (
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
    Shuffle,
    Slot,
    Store,
    Switch,
)

# On the return stack, the address `a` is `RETURN_BASE + a`. Numbers there are `LEAST_NUMBER` or up.
RETURN_BASE = -(2**63)
LEAST_NUMBER = RETURN_BASE + 2**32
LONGEST_BLOCK = 256  # Instructions. LLVM's time grows faster than a block's length.
_MOST_TABLE_ROWS = 1 << 22  # Enough for two cells of the default `max_width`.


class Register(IntEnum):
    """The words of the `state` array. After a table miss, the observed cells follow them."""

    AT = 0
    STEPS = 1  # How many may still run.
    DATA = 2  # The cells in use, here and in the next two.
    RETURNS = 3
    HEAP = 4
    CAPACITY = 5
    MISSED_AT = 6
    MISSED_ENTRY = 7


class Exit(IntEnum):
    HALTED = 0
    GAVE_UP = 1
    MISSED = 2  # A slot needs an entry that its table does not have yet.


_CHECKED = {"+": "sadd", "-": "ssub", "*": "smul"}
_BITWISE = {"AND": "and", "OR": "or", "XOR": "xor"}
_PREDICATES = {"=": "eq", "<>": "ne", "<": "slt", ">": "sgt", "<=": "sle", ">=": "sge"}
_WITH_CONSTANT = {
    "1+": ("+", 1),
    "1-": ("-", 1),
    "2*": ("*", 2),
    "NEGATE": ("*", -1),
    "CELLS": ("+", 0),
    **{f"0{name}": (name, 0) for name in ("=", "<>", "<", ">")},
}

Value = str | int  # A register of LLVM's, or a constant.


class Module:
    """The `text` of a function `run(state, data, returns, heap, tables)`, which gives an `Exit`.

    `tables` has `table_size` words. An entry is a word that says it is filled, then a decision.
    """

    def __init__(
        self, code: Sequence[Instruction], values: range, comparisons: Mapping[str, Comparisons]
    ) -> None:
        self.code, self.values, self.comparisons = code, values, comparisons
        self.table_size, self._tables = 0, dict[str, int]()
        self._lines: list[str] = []
        starts = _block_starts(code)
        for start, stop in itertools.pairwise([*starts, len(code)]):
            _Block(self, start, stop).write()
        cases = " ".join(f"i64 {start}, label %b{start}" for start in starts)
        head = [
            *(
                f"declare {{i64, i1}} @llvm.{n}.with.overflow.i64(i64, i64)"
                for n in _CHECKED.values()
            ),
            "define i64 @run(ptr noalias %state, ptr noalias %data, ptr noalias %returns,",
            "                ptr noalias %heap, ptr noalias %tables) {",
            "entry: br label %dispatch",
            "dispatch: %at = load i64, ptr %state",
            f"switch i64 %at, label %give_up [{cases}]",
            f"give_up: ret i64 {Exit.GAVE_UP}",
        ]
        self.text = "\n".join([*head, *self._lines, "}"])

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def value(self, expression: str) -> str:
        name = f"%v{len(self._lines)}"
        self.emit(f"{name} = {expression}")
        return name

    def table(self, slot: Slot) -> int | None:
        """Where the slot's table starts, or None if it would be too large."""
        comparisons = self.comparisons.get(slot.name)
        rows = 3 ** len(comparisons) if comparisons else len(self.values) ** len(slot.observed)
        if slot.name not in self._tables and rows <= _MOST_TABLE_ROWS:
            self._tables[slot.name] = self.table_size
            self.table_size += rows * _entry_size(slot)
        return self._tables.get(slot.name)


def _entry_size(slot: Slot) -> int:
    return 1 + max(1, len(slot.places))


def _reach(slot: Slot) -> int:
    return max([0, *(-place.position for place in slot.observed + slot.places)])


def _block_starts(code: Sequence[Instruction]) -> list[int]:
    starts = set(range(0, len(code), LONGEST_BLOCK))
    for at, word in enumerate(code):
        if isinstance(word, Reserve) or not isinstance(word, Push | Shuffle | Operator | Fetch):
            starts.add(at + 1)
        if isinstance(word, Jump | Branch | Loop | Call):
            starts.add(word.target)
        elif isinstance(word, Halt):
            starts.add(at)
    return sorted(starts - {len(code)})


class _Stack:
    """A stack as one block sees it: cells read from below `depth`, and cells not yet written."""

    def __init__(self, block: "_Block", memory: str, register: Register) -> None:
        self.block, self.memory, self.register = block, memory, register
        self.depth = block.load("%state", register)
        self.taken = 0
        self.cells: list[Value] = []

    def reach(self, count: int) -> None:
        """Have at least `count` cells at hand."""
        while len(self.cells) < count:
            self.taken += 1
            index = self.block.op("sub", self.depth, self.taken)
            self.block.refuse("slt", index, 0)
            self.cells.insert(0, self.block.load(self.memory, index))  # Padding makes this safe.

    def pop(self, count: int = 1) -> list[Value]:
        self.reach(count)
        return [self.cells.pop() for _ in range(count)][::-1]

    def new_depth(self) -> Value:
        return self.block.op("add", self.depth, len(self.cells) - self.taken)

    def commit(self) -> None:
        for offset, cell in enumerate(self.cells, -self.taken):
            self.block.store(self.memory, self.block.op("add", self.depth, offset), cell)
        if len(self.cells) != self.taken:
            self.block.store("%state", self.register, self.new_depth())


class _Block:
    def __init__(self, module: Module, start: int, stop: int) -> None:
        self.module, self.start, self.stop = module, start, stop
        self.emit, self.value = module.emit, module.value
        self.emit(f"b{start}:")
        self.failed = "false"
        self.writes: list[tuple[str, Value, Value]] = []
        self.data = _Stack(self, "%data", Register.DATA)
        self.returns = _Stack(self, "%returns", Register.RETURNS)

    def write(self) -> None:
        if isinstance(self.module.code[self.start], Halt):
            self.emit(f"ret i64 {Exit.HALTED}")
            return
        steps = self.op("sub", self.load("%state", Register.STEPS), self.stop - self.start)
        self.refuse("slt", steps, 0)
        jumps = [self.instruction(word) for word in self.module.code[self.start : self.stop]]
        for stack in (self.data, self.returns):
            if len(stack.cells) > stack.taken:
                self.refuse("sgt", stack.new_depth(), self.load("%state", Register.CAPACITY))
        self.check("commit")
        self.data.commit()
        self.returns.commit()
        for write in [*self.writes, ("%state", Register.STEPS, steps)]:
            self.store(*write)
        self.emit(jumps[-1] or f"br label %b{self.stop}")
        self.emit(f"failed{self.start}:")
        self.leave(Exit.GAVE_UP)

    def instruction(self, word: Instruction) -> str | None:
        """Write `word`. If it transfers control, give the line that ends the block."""
        data, returns = self.data, self.returns
        match word:
            case Push() if word.value.bit_length() < 64:
                data.cells.append(word.value)
            case Reserve():
                [size], used = data.pop(), self.load("%state", Register.HEAP)
                self.refuse("sgt", size, self.load("%state", Register.CAPACITY))
                self.writes.append(("%state", Register.HEAP, self.operate("MAX", size, used)))
            case Shuffle():
                self.shuffle(word)
            case Operator():
                data.cells.append(self.operate(word.name, *data.pop(word.arity)))
            case Fetch():
                data.cells.append(self.load("%heap", self.address(*data.pop())))
            case Store():
                self.writes.append(("%heap", self.address(*data.pop()), data.pop()[0]))
            case Jump():
                return f"br label %b{word.target}"
            case Branch():
                zero = self.test("eq", data.pop()[0], 0)
                return f"br i1 {zero}, label %b{word.target}, label %b{self.stop}"
            case Loop():
                return self.loop(word)
            case Call():
                returns.cells.append(RETURN_BASE + self.stop)
                return f"br label %b{word.target}"
            case Return():
                [cell] = returns.pop()
                self.refuse("sge", cell, LEAST_NUMBER)
                self.writes.append(("%state", Register.AT, self.op("sub", cell, RETURN_BASE)))
                return "br label %dispatch"
            case Switch(slot=slot) | (Slot() as slot) if _reach(slot) > LONGEST_BLOCK:
                self.failed = "true"  # It could read below the padding.
            case Switch():
                [option] = self.decision(word.slot)
                cases = " ".join(f"i64 {n}, label %b{at}" for n, at in enumerate(word.targets))
                return f"switch i64 {option}, label %b{word.targets[0]} [{cases}]"
            case Slot():
                self.rewrite(word)
            case _:
                self.failed = "true"
        return None

    def shuffle(self, word: Shuffle) -> None:
        taken = self.data.pop(word.from_data) + self.numbers(self.returns.pop(word.from_returns))
        self.data.cells += [taken[index] for index in word.to_data]
        self.returns.cells += self.numbers([taken[index] for index in word.to_returns])
        if word.name == "DO":  # The Python machine remembers a loop that starts past its limit.
            self.refuse("sge", taken[1], taken[0])

    def loop(self, word: Loop) -> str:
        limit, index = self.numbers(self.returns.pop(2))
        self.returns.cells += [limit, index := self.operate("+", index, word.step)]
        done = self.test("eq", index, limit)
        dropped = self.op("sub", self.returns.new_depth(), self.select(done, 2, 0))
        self.writes.append(("%state", Register.RETURNS, dropped))
        return f"br i1 {done}, label %b{self.stop}, label %b{word.target}"

    def operate(self, name: str, left: Value, right: Value = 0) -> Value:
        name, right = _WITH_CONSTANT.get(name, (name, right))
        if name in _CHECKED:
            function = f"@llvm.{_CHECKED[name]}.with.overflow.i64"
            pair = self.value(f"call {{i64, i1}} {function}(i64 {left}, i64 {right})")
            self.fail_if(self.value(f"extractvalue {{i64, i1}} {pair}, 1"))
            return self.value(f"extractvalue {{i64, i1}} {pair}, 0")
        if name in _BITWISE:
            return self.op(_BITWISE[name], left, right)
        if name in _PREDICATES:
            return self.select(self.test(_PREDICATES[name], left, right), 1, 0)
        if name in ("MIN", "MAX"):
            return self.select(
                self.test("slt" if name == "MIN" else "sgt", left, right), left, right
            )
        if name == "ABS":
            return self.operate("MAX", left, self.operate("NEGATE", left))
        if name == "2/":
            return self.op("ashr", left, 1)
        if name == "INDEX":
            offset = self.op("add", left, self.select(self.test("slt", left, 0), right, 0))
            self.refuse("uge", offset, right)
            return offset
        return self.floored_division(left, right)[("/", "MOD").index(name)]

    def floored_division(self, left: Value, right: Value) -> tuple[Value, Value]:
        """The quotient and the remainder. The processor would trap on 0, and on −2⁶³ ÷ −1."""
        traps = self.op("or", self.test("eq", right, 0), self.test("eq", left, RETURN_BASE), "i1")
        self.fail_if(traps)
        right = self.select(traps, 1, right)
        quotient = self.op("sdiv", left, right)
        remainder = self.op("sub", left, self.op("mul", quotient, right))
        opposed = self.test("slt", self.op("xor", remainder, right), 0)
        rounded_up = self.op("and", opposed, self.test("ne", remainder, 0), "i1")
        return (
            self.op("sub", quotient, self.select(rounded_up, 1, 0)),
            self.op("add", remainder, self.select(rounded_up, right, 0)),
        )

    def decision(self, slot: Slot) -> list[Value]:
        """Look up the slot's entry. For `permute` it holds the source of each place."""
        cells, table = [self.read(place) for place in slot.observed], self.module.table(slot)
        if table is None:
            self.failed = "true"
        row = self.row(slot, cells)
        entry = self.op("add", self.op("mul", row, _entry_size(slot)), table or 0)
        self.check("look_up")
        missing = self.test("eq", self.load("%tables", entry), 0)
        self.emit(f"br i1 {missing}, label %missed{self.start}, label %found{self.start}")
        self.emit(f"missed{self.start}:")
        for index, value in enumerate([self.stop - 1, entry, *cells], Register.MISSED_AT):
            self.store("%state", index, value)
        self.leave(Exit.MISSED)
        self.emit(f"found{self.start}:")
        return [self.load("%tables", self.op("add", entry, n)) for n in range(1, _entry_size(slot))]

    def row(self, slot: Slot, cells: list[Value]) -> Value:
        row: Value = 0
        comparisons, values = self.module.comparisons.get(slot.name, ()), self.module.values
        for left, right, constant in comparisons:
            pair = cells[left], constant if right < 0 else cells[right]
            digit = self.op("add", self.operate(">", *pair), self.operate(">=", *pair))
            row = self.op("add", self.op("mul", row, 3), digit)
        for cell in [] if comparisons else cells:
            digit = self.op("sub", cell, values.start)
            self.refuse("uge", digit, len(values))
            row = self.op("add", self.op("mul", row, len(values)), digit)
        return row

    def rewrite(self, slot: Slot) -> None:
        old = [self.read(place) for place in slot.places]
        for place, cell in zip(slot.places, self.decision(slot), strict=True):
            if slot.action == "permute":
                source, cell = cell, old[0]
                for number, other in enumerate(old[1:], 1):
                    cell = self.select(self.test("eq", source, number), other, cell)
            if place.area == "heap":
                self.writes.append(("%heap", place.position, cell))
            else:
                getattr(self, place.area).cells[place.position] = self.numbers([cell])[0]

    def read(self, place: Place) -> Value:
        if place.area == "heap":
            return self.load("%heap", self.address(place.position))
        stack = self.data if place.area == "data" else self.returns
        stack.reach(-place.position)
        if stack is self.returns:
            self.numbers(stack.cells[place.position :])
        return stack.cells[place.position]

    def address(self, cell: Value) -> Value:
        outside = self.test("uge", cell, self.load("%state", Register.HEAP))
        self.fail_if(outside)
        return self.select(outside, 0, cell)

    def numbers(self, cells: list[Value]) -> list[Value]:
        """Refuse cells that are return addresses, or would be taken for them."""
        for cell in cells:
            self.refuse("slt", cell, LEAST_NUMBER)
        return cells

    def refuse(self, predicate: str, left: Value, right: Value) -> None:
        self.fail_if(self.test(predicate, left, right))

    def fail_if(self, flag: str) -> None:
        self.failed = flag if self.failed == "false" else self.op("or", self.failed, flag, "i1")

    def check(self, label: str) -> None:
        """Give up if any check so far has failed, and otherwise go on at `label`."""
        self.emit(f"br i1 {self.failed}, label %failed{self.start}, label %{label}{self.start}")
        self.emit(f"{label}{self.start}:")
        self.failed = "false"

    def leave(self, why: Exit) -> None:
        self.store("%state", Register.AT, self.start)
        self.emit(f"ret i64 {why}")

    def op(self, name: str, left: Value, right: Value, kind: str = "i64") -> str:
        return self.value(f"{name} {kind} {left}, {right}")

    def test(self, predicate: str, left: Value, right: Value) -> str:
        return self.op(f"icmp {predicate}", left, right)

    def select(self, flag: str, then: Value, otherwise: Value) -> str:
        return self.value(f"select i1 {flag}, i64 {then}, i64 {otherwise}")

    def load(self, memory: str, index: Value) -> str:
        return self.value(f"load i64, ptr {self.pointer(memory, index)}")

    def store(self, memory: str, index: Value, value: Value) -> None:
        self.emit(f"store i64 {value}, ptr {self.pointer(memory, index)}")

    def pointer(self, memory: str, index: Value) -> str:
        return self.value(f"getelementptr i64, ptr {memory}, i64 {index}")
