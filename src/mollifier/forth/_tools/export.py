"""A trained sketch as a program without slots, which both Gforth and this package run.

The two differ in the value of a true flag, the unit of an address and how a word calls itself, so
the program is written in the part of the language that they share.
"""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Literal

from mollifier.errors import MollifierError, SourceError, printable
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.rules import Condition, conditions, expression
from mollifier.forth._exact.tables import Row
from mollifier.forth._language import vocabulary
from mollifier.forth._language.instructions import (
    Begin,
    Call,
    Definition,
    Do,
    Fetch,
    If,
    Leave,
    Node,
    Operator,
    Push,
    Return,
    Shuffle,
    Slot,
    Store,
)
from mollifier.forth._language.parse import RESERVED
from mollifier.forth._sketch.module import PythonSketch, Sketch
from mollifier.forth._tools.explain import exported_ranges, label
from mollifier.forth._tools.export_python import python_source

_HEAP_ROOM = 60_000  # Cells for the lists of a Python sketch. Gforth's dictionary holds these.
_PLAIN_NAME = re.compile(r"[A-Za-z][\w?!@+*/<>=-]{0,30}", re.ASCII)
_MARK = -(2**62)

_HEAP = """\
CREATE heap {size} CELLS ALLOT
: in-heap ( address -- address ) \\ Aborts on an address outside the heap.
  DUP 0< OVER {size} >= OR IF ABORT THEN CELLS heap + ;
: fetch ( address -- x ) in-heap @ ;
: store ( x address -- ) in-heap ! ;
: clear-heap ( -- ) {declared} 0 DO 0 I store LOOP ;"""

_INDEX = """\
: INDEX ( i length -- offset ) \\ Python's indexing, which aborts out of bounds.
  2DUP >= >R 2DUP NEGATE < R> OR IF ABORT THEN MOD ;"""

_LOOKUP = """\
CREATE spilled {size} CELLS ALLOT
VARIABLE row
: spill ( x n -- ) CELLS spilled + ! ;
: reload ( n -- x ) CELLS spilled + @ ;
: entry ( n -- x ) CELLS row @ + @ ;
: axis ( index x low count -- index ) \\ Aborts on a value that the table lacks.
  >R - DUP 0< OVER R@ >= OR IF ABORT THEN SWAP R> * + ;"""

_HELPERS = "heap in-heap fetch store clear-heap spilled row spill reload entry axis index main"


def export(model: Program | Sketch, *, language: Literal["forth", "python"] = "forth") -> str:
    """Source without slots that does what `model.run` does.

    Forth takes its input from the stack. Python, for a sketch that was written in it, defines the
    same function, and imports only what that uses of the standard library.
    """
    sketch = Sketch._of(model)
    if language == "forth":
        sketch._need_instructions("this export")
        return "\n\n".join(_Writer(sketch).sections()) + "\n"
    if language != "python" or not isinstance(sketch, PythonSketch):
        raise MollifierError(
            f'cannot export {sketch.program.name} as {language!r}. Any sketch exports as "forth", '
            'and one that is written in Python also as "python".'
        )
    return python_source(sketch)


class _Writer:
    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.decisions, self.tree = sketch, sketch._decisions(), sketch.program._tree
        self.taken = {*vocabulary.NAMES, *RESERVED, *_HELPERS.upper().split()}
        self.names: dict[Definition | Slot | str, str] = {}
        self.current: Definition | None = None
        self.main_uses_returns = False

    def sections(self) -> Iterator[str]:
        yield "\\ A trained sketch, with its slots filled. It takes its input from the stack."
        if self.tree.heap:
            declared = len(self.tree.heap)
            yield _HEAP.format(declared=declared, size=declared + _HEAP_ROOM * self.tree.heap_grows)
        if self.tree.heap_grows:
            yield _INDEX
        if self.tree.slots:
            yield _LOOKUP.format(size=max(1, *(len(_cells(slot)) for slot in self.tree.slots)))
        yield from (
            self.table(s) for s in self.sketch._slots.values() if s.name not in self.decisions.rules
        )
        yield from map(self.slot_word, self.tree.slots)
        for definition in self.tree.definitions:
            self.current = definition
            yield _definition(
                self.name(definition, definition.name), self.block(definition.body[:-1])
            )
        self.current = None
        yield _definition("main", self.main()) + "\nmain"

    def name(self, thing: Definition | Slot | str, wanted: str) -> str:
        """A name for `thing` that any Forth can read, and that hides no other word."""
        stem = wanted if _PLAIN_NAME.fullmatch(wanted) else "word"
        candidates = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        self.names[thing] = next(name for name in candidates if name.upper() not in self.taken)
        self.taken.add(self.names[thing].upper())
        return self.names[thing]

    def main(self) -> list[str]:
        words = self.block(self.tree.main)
        if self.main_uses_returns:  # Only the top level may leave cells there, so clear them.
            words = [f"{_MARK} >R", *words, f"BEGIN R> {_MARK} = UNTIL"]
        initial = [f"{x} {address} store" for address, x in enumerate(self.tree.heap) if x]
        return ["clear-heap", *initial, *words] if self.tree.heap else words

    def block(self, body: Sequence[Node]) -> list[str]:
        words = []
        for node, following in itertools.pairwise([*body, None]):
            assert node is not None
            words += self.node(node)
            is_flag = isinstance(node, Operator) and node.name in vocabulary.COMPARISONS
            if is_flag and not isinstance(following, If):
                words.append("ABS")  # True is −1 in standard Forth, and 1 here.
        return words

    def node(self, node: Node) -> list[str]:
        match node:
            case Push():
                return [str(node.value)]
            case Shuffle() | Operator():
                self.main_uses_returns |= not self.current and node.name in (">R", "2>R")
                return [] if node.name in ("NOP", "CELLS") else [node.name]
            case Fetch() | Store():
                return ["fetch" if isinstance(node, Fetch) else "store"]
            case Call() if node.definition not in self.names:
                problem = "Forth cannot define words that call each other"
                raise SourceError(problem, node.span, 'Export with language="python".')
            case Call():
                return [
                    "RECURSE" if node.definition is self.current else self.names[node.definition]
                ]
            case If():
                otherwise = ["ELSE", *self.block(node.otherwise)] if node.otherwise else []
                return ["IF", *self.block(node.then), *otherwise, "THEN"]
            case Begin():
                rest = [*self.block(node.body), "REPEAT"] if node.kind == "WHILE" else []
                return ["BEGIN", *self.block(node.test), node.kind, *rest]
            case Do():
                return ["?DO" if node.checked else "DO", *self.block(node.body), "LOOP"]
            case Slot():
                return self.slot_use(node)
        return [
            "EXIT" if isinstance(node, Return) else "LEAVE" if isinstance(node, Leave) else "ABORT"
        ]

    def table(self, slot: Slot) -> str:
        ranges = exported_ranges(self.sketch, slot)
        rows = self.decisions.table(slot, list(itertools.product(*ranges)))
        if slot.action == "permute":
            rows = [slot.permutations[option] for (option,) in rows]
        numbers = [f"{number} ," for row in rows for number in row]
        length = min(len(ranges[-1]) if ranges else 1, 20) * len(rows[0])
        lines = [
            "  " + " ".join(numbers[at : at + length]) for at in range(0, len(numbers), length)
        ]
        name = self.name(slot.name, f"table-{slot.name.lstrip('#')}")
        return "\n".join([f"CREATE {name}", *lines])

    def slot_word(self, slot: Slot) -> str:
        """A word that looks up the slot's row, given all the cells that it names on the stack."""
        cells, written = _cells(slot), [place[:2] for place in slot.places]
        order = written + [cell for cell in cells if cell not in written]
        words = [f"{order.index(cell)} spill" for cell in reversed(cells)]
        observed = [f"{order.index(place[:2])} reload" for place in slot.observed]
        comment = f"The slot on line {slot.span.line}"

        def results(numbers: Sequence[object]) -> list[str]:
            """Put the cells back, given code for each number of the decision."""
            new: dict[tuple[str, int], object] = dict(zip(written, numbers, strict=False))
            return [
                f"{new[cell]}"
                if cell in new and slot.action == "manipulate"
                else f"{new.get(cell, order.index(cell))} reload"
                for cell in cells
            ] + [f"{numbers[0]}"] * (slot.action == "choose")

        def decide(tree: Condition | Row) -> list[str]:
            if not isinstance(tree, Condition):
                return results(slot.permutations[tree[0]] if slot.action == "permute" else tree)
            left, right, constant = tree.comparison
            test = [observed[left], f"{constant}" if right < 0 else observed[right], tree.symbol[0]]
            return [*test, "IF", *decide(tree.then), "ELSE", *decide(tree.otherwise), "THEN"]

        if rule := self.decisions.rules.get(slot.name):
            tree, names = conditions(rule), [place.label for place in slot.observed]
            comment += f": {expression(tree, names, lambda decision: label(slot, decision))}"
            words += decide(tree)
        else:
            inputs = zip(observed, exported_ranges(self.sketch, slot), strict=True)
            words += [
                "0",
                *(f"{cell} {values.start} {len(values)} axis" for cell, values in inputs),
            ]
            words.append(f"{max(1, len(written))} * CELLS {self.names[slot.name]} + row !")
            words += results([f"{n} entry" for n in range(max(1, len(written)))])
        name = self.name(slot, f"slot-{slot.name.lstrip('#')}")
        return f"\\ {printable(comment)}\n{_definition(name, words)}"

    def slot_use(self, slot: Slot) -> list[str]:
        """Bring the slot's cells to the data stack, call its word, and put them back."""
        elsewhere = [(area, position) for area, position in _cells(slot) if area != "data"]
        gather = ["R>" if area == "returns" else f"{at} fetch" for area, at in elsewhere]
        restore = [">R" if area == "returns" else f"{at} store" for area, at in elsewhere[::-1]]
        if slot.action != "choose":
            return [*gather, self.names[slot], *restore]
        dispatch = self.dispatch(slot.options, range(len(slot.options)))
        return [*gather, self.names[slot], *(f"SWAP {words}" for words in restore), *dispatch]

    def dispatch(self, options: Sequence[list[Node]], among: range) -> list[str]:
        """Run the option whose number is on the stack, which is one of `among`."""
        blocks = [self.block(options[number]) for number in among]
        if blocks == [[str(number)] for number in among]:
            return []
        if len(among) == 1:
            return ["DROP", *blocks[0]]
        if among == range(2):
            return ["IF", *blocks[1], *(["ELSE", *blocks[0]] if blocks[0] else []), "THEN"]
        half = len(among) // 2
        low, high = self.dispatch(options, among[:half]), self.dispatch(options, among[half:])
        return [f"DUP {among[half]} < IF", *low, "ELSE", *high, "THEN"]


def _cells(slot: Slot) -> list[tuple[str, int]]:
    """The cells that a slot's word gets, deepest first: all down to the deepest that it names."""
    places = slot.observed + slot.places
    data, returns = (
        min([0, *(place.position for place in places if place.area == area)])
        for area in ("data", "returns")
    )
    heap = sorted({place.position for place in places if place.area == "heap"})
    return [
        *(("data", position) for position in range(data, 0)),
        *(("returns", position) for position in range(-1, returns - 1, -1)),
        *(("heap", address) for address in heap),
    ]


def _definition(name: str, words: Sequence[str]) -> str:
    text = " ".join([":", name, *words, ";"])
    return textwrap.fill(
        text, 88, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
