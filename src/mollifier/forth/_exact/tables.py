"""Slots as finite tables, from the cells that they observe to a decision."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mollifier.forth._language import faults
from mollifier.forth._language.instructions import Slot

# Observed numbers, the key of a table, or a decision. A decision is the number of one option or,
# for `manipulate`, the values to write.
Row = tuple[int, ...]


class Comparison(NamedTuple):
    """Compares observed cell number `left` with cell `right` or, if that is −1, with `constant`."""

    left: int
    right: int = -1
    constant: Any = 0

    def sign(self, cells: Sequence[int]) -> int:
        left, right = cells[self.left], self.constant if self.right < 0 else cells[self.right]
        return int(left > right) - int(left < right)


Comparisons = tuple[Comparison, ...]


def key_of(comparisons: Comparisons, cells: Row) -> Row:
    """Where a table keeps its decision: under the signs of its comparisons, if it has any."""
    return tuple([each.sign(cells) for each in comparisons]) if comparisons else cells


class Table(NamedTuple):
    """A slot's decisions. With `comparisons` it is an *order rule*, which serves any numbers."""

    entries: dict[Row, Row]
    comparisons: Comparisons = ()


Filling = dict[str, Table]  # By the slot's name.


def domains(slot: Slot, values: range) -> list[range]:
    """What each number of the slot's decision may be."""
    if slot.action == "manipulate":
        return [values] * len(slot.places)
    return [range(len(slot.options or slot.permutations))]


class Decider:
    """Gives each slot the same decision whenever it observes the same numbers.

    That lets the decisions be cached, here and in machine code. Slots that have no `comparisons`
    can observe only `values`.
    """

    def __init__(self, values: range, comparisons: Mapping[str, Comparisons]) -> None:
        self.values, self.comparisons = values, comparisons
        self._asked: dict[str, dict[Row, Row]] = defaultdict(dict)

    def __call__(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        return self._asked[slot.name].get(cells) or self._first_time(slot, cells)

    def decide(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        raise NotImplementedError

    def expect(self, inputs: Iterable[Sequence[Any]]) -> None:
        """Hear which stacks are about to run, in case their vectors can be decided in batches."""

    def seen(self, name: str) -> set[Row]:
        """The inputs that these slots were asked about; for an order rule, one for each key."""
        comparisons = self.comparisons.get(name, ())
        return set({key_of(comparisons, row): row for row in reversed(self._asked[name])}.values())

    def _first_time(self, slot: Slot, cells: tuple[Any, ...]) -> Row:
        numbers = [cell for cell in cells if isinstance(cell, int)]
        if not self.comparisons.get(slot.name):
            check_width(slot, numbers, self.values)
        elif len(numbers) < len(cells):
            raise faults.not_a_number(slot)
        decision = self.decide(slot, cells)
        if len(numbers) == len(cells):
            self._asked[slot.name][cells] = decision
        return decision


class Filled(Decider):
    """Decides by a filling. Where a table has no entry, the slot takes its first option."""

    def __init__(self, filling: Filling, values: range) -> None:
        super().__init__(values, {name: table.comparisons for name, table in filling.items()})
        self._filling = filling

    def decide(self, slot: Slot, cells: Row) -> Row:
        entries, comparisons = self._filling[slot.name]
        first = tuple(domain[0] for domain in domains(slot, self.values))
        return entries.get(key_of(comparisons, cells), first)


def check_width(slot: Slot, numbers: Sequence[int], values: range) -> None:
    for number in numbers:
        if number not in values:
            raise faults.outside_width(slot, number, values)
