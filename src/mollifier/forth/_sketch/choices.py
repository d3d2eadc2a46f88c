"""What the holes of an interpreted sketch have learned."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from mollifier.errors import SourceError
from mollifier.forth._exact.rules import Condition
from mollifier.forth._exact.tables import Comparison, Decider, Row
from mollifier.forth._language.instructions import Slot

Cells = tuple[Any, ...]  # What a hole observes.
Rule = Condition | Row
_MOST_LISTED = 12


@dataclass(frozen=True)
class Choice:
    """A hole takes its option from `table` or, for other observed values, by `rule`.

    `known` has, for each observed cell that is taken as a label, the values that training showed.
    A rule could only guess at another, so that is an error.
    """

    rule: Rule = (0,)
    table: Mapping[Cells, int] = field(default_factory=dict)
    known: Mapping[int, frozenset[Any]] = field(default_factory=dict)

    def decide(self, slot: Slot, cells: Cells) -> Row:
        if (option := self.table.get(cells)) is not None:
            return (option,)
        for column, values in self.known.items():
            if cells[column] not in values:
                raise _unseen(slot, column, cells[column], values)
        try:
            return follow(self.rule, cells)
        except TypeError:
            problem = f"this hole observes {cells!r:.80}, which is of a kind that no example showed"
            raise SourceError(
                problem, slot.span, "Train on examples that have such values."
            ) from None

    def every_row(self, most: int) -> list[Cells]:
        """All combinations of a table's known values, or none if there are over `most`."""
        columns = [in_order(values) for _, values in sorted(self.known.items())]
        is_listed = self.table and columns and math.prod(map(len, columns)) <= most
        return list(itertools.product(*columns)) if is_listed else []

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "table": list(self.table.items()),
            "known": [(column, in_order(values)) for column, values in self.known.items()],
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        def rule(parts: Any) -> Rule:
            if len(parts) == 1:
                return (int(parts[0]),)
            (left, right, constant), symbol, then, otherwise = parts
            if symbol not in ("<", ">", "=="):
                raise ValueError(f"a rule compares by {symbol!r}")
            comparison = Comparison(int(left), int(right), constant)
            return Condition(comparison, symbol, rule(then), rule(otherwise))

        known = {column: frozenset(values) for column, values in as_tuples(saved["known"])}
        table = {cells: int(option) for cells, option in as_tuples(saved["table"])}
        return cls(rule(as_tuples(saved["rule"])), table, known)


class Borrowed(Choice):
    """Decides as a compiled sketch's slot does, which has learned only about whole numbers."""

    def __init__(self, slot: Slot, decider: Decider) -> None:
        super().__init__()
        self._slot, self._decider = slot, decider

    def decide(self, slot: Slot, cells: Cells) -> Row:
        for column, cell in enumerate(cells):
            if not isinstance(cell, int):
                raise _unseen(slot, column, cell, frozenset(self._decider.values))
        return self._decider(self._slot, tuple(map(int, cells)))


def follow(rule: Rule, cells: Cells) -> Row:
    while isinstance(rule, Condition):
        rule = rule.then if holds(rule.comparison, rule.symbol, cells) else rule.otherwise
    return rule


def holds(comparison: Comparison, symbol: str, cells: Cells) -> bool:
    left, right, constant = comparison
    a, b = cells[left], constant if right < 0 else cells[right]
    return bool(a < b if symbol == "<" else a > b if symbol == ">" else a == b)


def tests_of(rule: Rule) -> Iterator[Condition]:
    if isinstance(rule, Condition):
        yield rule
        yield from tests_of(rule.then)
        yield from tests_of(rule.otherwise)


def in_order(values: Any) -> list[Any]:
    """Values of any types, sorted in the same way in every process."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def as_tuples(saved: Any) -> Any:
    return tuple(map(as_tuples, saved)) if isinstance(saved, list) else saved


def _unseen(slot: Slot, column: int, value: Any, known: frozenset[Any]) -> SourceError:
    shown = ", ".join(f"{each!r:.20}" for each in in_order(known)[:_MOST_LISTED])
    more = f" and {len(known) - _MOST_LISTED} more" * (len(known) > _MOST_LISTED)
    return SourceError(
        f"{slot.observed[column].label} is {value!r:.60}, a value that no example showed this hole",
        slot.span,
        f"In training it saw {shown}{more}. Add examples that have this value, or observe a "
        "property of it, such as ch.isspace() in place of ch.",
    )
