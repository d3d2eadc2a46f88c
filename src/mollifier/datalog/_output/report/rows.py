"""Rows and cells as their owner knows them: "Track 276", and a value as its table writes it."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._language.syntax import Value
from mollifier.datalog._language.wording import Namer

if TYPE_CHECKING:
    from mollifier.datalog._graph.notation import Dates, Numbers

_WHOLE_DATE = re.compile(r"[1-9]\d{3}-\d\d-\d\d")
_MOST_CELLS = 12  # Of a wide row that are shown beside one of its cells.
_LONGEST = 80  # Characters of such a cell.


class Row(NamedTuple):
    """`number` counts the source's data rows from 1. `cells` are the others, by their headers."""

    name: str
    number: int
    cells: Sequence[tuple[str, str]]
    more: int  # The cells that there is no room for.


class Rows:
    def __init__(self, tables: Sequence[Table], name: Namer) -> None:
        self.tables, self._name = tables, name
        self.columns: dict[str, tuple[Table, Column]] = {}
        for table in tables:
            for column in table.columns:
                self.columns.setdefault(column.relation, (table, column))
        self._tables = {table.name: table for table in tables}
        self._spellings, self._notation = cache(self._find_spellings), cache(self._find_notation)

    def at(self, relation: str, place: int) -> Row | None:
        """The row at this place in the relation's table. An attribute may be in no table."""
        if relation not in self.columns:
            return None
        return self._row(self.columns[relation][0], relation, place)

    def of_doubt(self, doubt: Doubt) -> Row | None:
        if doubt.place is None:
            return None
        table = self._tables[doubt.place.table]
        is_own = (table.numbers == doubt.place.row) & (table.rows == doubt.fact[0])
        return self._row(table, doubt.fact[1], is_own.arg_true()[0])

    def header(self, relation: str) -> str:
        return self.columns[relation][1].name if relation in self.columns else self._name(relation)

    def is_list(self, relation: str) -> bool:
        return relation in self.columns and self.columns[relation][1].type == "list"

    def value(self, relation: str, value: str) -> str:
        """A category as its cells spell it, and a key with the label of the row that it names."""
        if isinstance(value, Value) or relation not in self.columns:
            return self._name(value)
        label, spelt = self._name(value), self._spellings(relation).get(value)
        if spelt is None or self.columns[relation][1].type != "link":
            return label if spelt is None else spelt
        label = label.removesuffix(f" [{value}]")
        return spelt if label in (value, spelt) else f"{spelt} ({label})"

    def estimate(self, relation: str, text: str) -> str:
        """A number or a date in its column's notation. A bare year or month stays as vague."""
        if relation not in self.columns:
            return text
        if self.columns[relation][1].type == "number":
            return self._notation(relation).exactly(float(text), text)
        if not _WHOLE_DATE.match(text):
            return text
        return self._notation(relation).exactly(float(np.datetime64(text, "s").astype(int)), text)

    def _row(self, table: Table, relation: str, place: int) -> Row:
        entity, number = table.rows[place], table.numbers[place]
        key = ", ".join(table.column(n).cells[place] or "" for n in table.key if table.has(n))
        key = f"({key})" if len(table.key) > 1 else key
        if key and not table.prefix and (table.labels or not key.isdecimal()):
            name, said = self._name(entity), (*table.key, *table.labels)
        else:
            name, said = f"{table.name} {key or f'row {number:,}'}", table.key
        others = [c for c in table.columns if c.name not in said and c.relation != relation]
        others.sort(key=lambda column: column.name not in table.labels)
        cells = [(each.name, self._written(each, place)) for each in others[:_MOST_CELLS]]
        return Row(name, number, [each for each in cells if each[1]], len(others[_MOST_CELLS:]))

    def _written(self, column: Column, place: int) -> str:
        text = column.cells[place] or ""
        if column.type == "link" and (entity := column.values[place]) is not None:
            text = self.value(column.relation, entity)
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"

    def _find_notation(self, relation: str) -> "Numbers | Dates":
        from mollifier.datalog._graph.notation import notation_of  # A graph needs no Polars.

        return notation_of(self.columns[relation][1])

    def _find_spellings(self, relation: str) -> dict[str, str]:
        _, column = self.columns[relation]
        if column.type not in ("category", "link"):
            return {}
        pairs = column.values.to_frame("value").with_columns(cell=column.cells).drop_nulls()
        return dict(pairs.unique("value", keep="first").rows())
