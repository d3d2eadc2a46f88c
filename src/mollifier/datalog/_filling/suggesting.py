"""Suggestions for the rows to fill, which may be other rows than those that were learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mollifier.datalog._cells.columns import Cells, Suggestions
from mollifier.datalog._graph import editing, table_editing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.schema import Column, Table

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer


@dataclass(frozen=True)
class Suggester:
    """In `cells`, a table's rows to fill follow its `earlier` rows, which only lend their cells."""

    cells: Cells
    earlier: dict[str, int] = field(default_factory=dict)

    @classmethod
    def beside(cls, learned: Cells, facts: Facts, *, alone: bool = False) -> "Suggester":
        """For `facts` that were read like those of `learned`. Their rows replace any of one name.

        With `alone`, they are one table whose rows lend nothing to each other.
        """
        new = {table.name: table for table in facts.tables}
        kept = [_without(old, new.get(old.name)) for old in learned.facts.tables]
        earlier = {table.name: len(table) for table in kept}
        whole = replace(learned.facts, tables=kept)
        if not alone:
            whole = editing.added(Graph(whole), facts).facts
        tables = [replace(t, extends=t.name if t.name in earlier else None) for t in facts.tables]
        whole = replace(whole, tables=table_editing.combined([*kept, *tables]))
        labels = {**learned.facts.labels, **facts.labels}
        witnesses = len(kept[0]) if alone else None
        return cls(learned.over(whole, labels=labels, witnesses=witnesses), earlier)

    def can_learn(self, table: Table, column: Column) -> bool:
        found = self.cells.columns.get(column.relation)
        return found is not None and found[0].name == table.name

    def suggest(self, table: Table, column: Column) -> Suggestions:
        """For the empty cells of the rows to fill, with their places among those rows."""
        first = self.earlier.get(table.name, 0)
        found = self.cells.suggest(column.relation, first)
        return replace(found, rows=found.rows - first)

    def answers(self, table: Table, found: Suggestions, places: np.ndarray) -> Sequence["Answer"]:
        """The reasons for some of the suggestions."""
        rows = found.rows[places] + self.earlier.get(table.name, 0)
        return list(self.cells.answers(found.relation, rows, found.values[places].tolist()))


def _without(table: Table, other: Table | None) -> Table:
    """A table without the rows that `other` has too."""
    if other is None or (is_kept := ~table.rows.is_in(other.rows.implode())).all():
        return table
    columns = [
        replace(each, cells=each.cells.filter(is_kept), values=each.values.filter(is_kept))
        for each in table.columns
    ]
    rows, numbers = table.rows.filter(is_kept), table.numbers.filter(is_kept)
    return replace(table, rows=rows, numbers=numbers, columns=columns)
