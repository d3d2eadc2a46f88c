"""The pairs of rows that keys and facts join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mollifier.datalog._cells.slips.sheet import Sheet
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._trees import Rows

_MOST_RELATIONS = 24  # Of the facts between two tables' rows: those with most pairs.


@dataclass(frozen=True, eq=False)
class Linking:
    """Each of the `rows` of `source` has the row of `target` in `ends` as its `relation`."""

    relation: str
    name: str  # The relation as it is shown.
    source: Sheet
    target: Sheet
    rows: Rows
    ends: Rows

    def end_text(self, sign: int, row: int) -> str:
        """A row as its partner would call it: the far end if `sign` is 1, and else the near one."""
        if sign > 0:
            return f"its {self.name} {self.target.row_name(row)}"
        return f"{self.source.row_name(row)}, whose {self.name} it is"


def by_keys(sheets: Sequence[Sheet]) -> Iterator[Linking]:
    """The links that columns make among these tables' rows."""
    by_name = {sheet.table.name: sheet for sheet in sheets}
    for sheet in sheets:
        for name in sheet.of_type("link"):
            if target := by_name.get(sheet.columns[name].target or ""):
                named = _rows_of(
                    pl.Series(sheet.features[name].categories, dtype=pl.String), target
                )
                rows = np.flatnonzero(~np.isnan(sheet.trusted[name]))
                ends = named[sheet.trusted[name][rows].astype(int)]
                yield Linking(
                    name, sheet.called(name), sheet, target, rows[ends >= 0], ends[ends >= 0]
                )


def by_facts(sheets: Sequence[Sheet], facts: Facts) -> Iterator[Linking]:
    """The links that facts make, if they are in no table."""
    in_tables = {column.relation for table in facts.tables for column in table.columns}
    is_free = np.array([name not in in_tables | facts.unary for name in facts.relations], bool)
    if not (sheets and is_free.any()):
        return
    triples = facts.triples[is_free[facts.triples[:, 1]]]
    names = pl.Series(list(facts.entities), dtype=pl.String)
    places = {sheet: _rows_of(names, sheet) for sheet in sheets}
    for source, target in ((one, other) for one in sheets for other in sheets):
        rows, ends = places[source][triples[:, 0]], places[target][triples[:, 2]]
        is_joined = (rows >= 0) & (ends >= 0)
        rows, ends, relations = rows[is_joined], ends[is_joined], triples[is_joined, 1]
        sizes = np.bincount(relations)
        for relation in np.argsort(-sizes)[: min(_MOST_RELATIONS, np.count_nonzero(sizes))]:
            here, there = rows[relations == relation], ends[relations == relation]
            if source is target:  # A fact that is stored both ways round testifies once.
                size = len(source)
                is_mirror = (here > there) & np.isin(here * size + there, there * size + here)
                here, there = here[~is_mirror], there[~is_mirror]
            name = facts.relations[relation]
            yield Linking(name, source.labels.get(name, name), source, target, here, there)


def _rows_of(names: pl.Series, sheet: Sheet) -> Rows:
    """Each entity's first row, or -1."""
    is_first = sheet.table.rows.is_first_distinct()
    rows = names.replace_strict(
        sheet.table.rows.filter(is_first), is_first.arg_true(), default=-1, return_dtype=pl.Int64
    )
    return rows.to_numpy()
