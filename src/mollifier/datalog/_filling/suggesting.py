"""Suggestions for the rows to fill, which may be other rows than those that were learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mollifier.datalog._cells.columns import Cells, Suggestions
from mollifier.datalog._graph import editing, table_editing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.schema import Column, Table

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer


class Suggester:
    """Suggests for `tables`: those of `facts` as each source has them.

    In `cells`, a table's rows follow its `earlier` rows, which only lend their cells.
    """

    def __init__(self, cells: Cells, facts: Facts, earlier: Mapping[str, int] | None = None):
        self.cells = cells
        self._places: dict[Table, tuple[str, np.ndarray]] = {}  # Each table's name and rows there.
        for whole in (each for each in facts.tables if not each.is_review):
            first = (earlier or {}).get(whole.name, 0)
            pieces = [(_piece(whole, *each), each[1].to_numpy()) for each in whole.pieces]
            for table, places in pieces or [(whole, np.arange(len(whole)))]:
                self._places[table] = whole.name, first + places
        self.tables = list(self._places)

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
        return cls(learned.over(whole, labels=labels, witnesses=witnesses), facts, earlier)

    def can_learn(self, table: Table, column: Column) -> bool:
        found = self.cells.columns.get(column.relation)
        return found is not None and found[0].name == self._places[table][0]

    def suggest(self, table: Table, column: Column) -> Suggestions:
        """For a column's empty cells, with their places among the rows of `table`."""
        _, places = self._places[table]
        found = self.cells.suggest(column.relation, int(places.min()))
        rows = np.flatnonzero(np.isin(places, found.rows))
        own = found.rows.searchsorted(places[rows])
        arrays = ("values", "probabilities", "low", "high")
        parts = {name: each[own] for name in arrays if (each := getattr(found, name)) is not None}
        return replace(found, rows=rows, exempt=[found.exempt[at] for at in own], **parts)

    def answers(self, table: Table, found: Suggestions, some: np.ndarray) -> Sequence["Answer"]:
        """The reasons for some of the suggestions."""
        rows = self._places[table][1][found.rows[some]]
        return list(self.cells.answers(found.relation, rows, found.values[some].tolist()))


def _piece(whole: Table, piece: Table, places: pl.Series) -> Table:
    """One source's part of a table, under its own name, with the corrections to its rows."""
    rows = pl.DataFrame({"row": places.cast(pl.UInt32)}).with_row_index("own")
    columns = []
    for column in piece.columns:
        merged = whole.column(column.name)
        if column.type != merged.type:  # It is empty here, so only the others show its type.
            column = replace(merged, places=column.places, cells=column.cells, corrections=None)
            column = replace(column, values=merged.values.clear(len(piece)))
        if merged.corrections is not None and len(own := merged.corrections.join(rows, "row")):
            cells, values = (
                ours.clone().scatter(own["own"], theirs.gather(own["row"]))
                for ours, theirs in ((column.cells, merged.cells), (column.values, merged.values))
            )
            corrections = own.select("old", "new", row="own")
            column = replace(column, cells=cells, values=values, corrections=corrections)
        columns.append(column)
    path = piece.origin.path if piece.origin and not piece.prefix else ""
    return replace(piece, name=Path(path.removesuffix(".gz")).stem or piece.name, columns=columns)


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
