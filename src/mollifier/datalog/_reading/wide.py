"""Signs that a table which is given as a source has a row for each entity, and holds no facts."""

import re
from collections.abc import Sequence

import polars as pl

from mollifier.datalog._reading.columns import FACTS, folded, listed
from mollifier.datalog._reading.secrets import secret_kind
from mollifier.datalog._reading.table import RawTable
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

RELATIONS = {"relation", "predicate"}  # Names that hardly any table of entities has.
WIDE = 5  # So many columns are more than a fact with a weight or a date takes.

_FIRST = 20_000  # So many rows show what the columns hold.
_MOST_GAPS = 0.04  # In a table of facts an empty cell is a slip, so such cells are few.
_FEW_CLASSES = 10  # A `target` of so few numbers is what a learner predicts, and no entity.
_UNNAMED = re.compile(r"(?:column_)?\d+")  # What pandas and Polars call columns with no name.
_PAIRS = ("subject object", "head tail", "source target", "src dst", "from to", "start end")


class EntityTable(MollifierError):
    """A table holds no facts, but has a header and a row for each entity."""

    def __init__(self, table: RawTable, header: Sequence[str]) -> None:
        found = f"{listed(header)} does not name the {FACTS}"
        super().__init__(f"{table.where()}: {found}. {FACTS.advice}")


def has_chance_ends(table: RawTable, header: Sequence[str], ends: Sequence[int]) -> bool:
    """Whether a wide table's columns such as `source` and `value` are no ends of an edge."""
    names = [folded(header[place]) for place in ends]
    is_reserved = any(header[place][0] in ":~_" for place in ends)  # By a graph database.
    if len(header) < WIDE or is_reserved or RELATIONS & set(map(folded, header)):
        return False
    subjects, objects = (table[place].head(_FIRST) for place in ends)
    if not len(table) or 2 * objects.is_in(subjects.implode()).sum() > len(objects):
        return False
    if holds_quantities(subjects) or holds_quantities(objects):
        return True
    is_class = objects.n_unique() <= min(_FEW_CLASSES, len(objects) / 4) and value_type(objects)
    is_pair = any(all(map(str.startswith, names, pair.split())) for pair in _PAIRS)
    return bool(is_class) or (names[1] == "value" and not is_pair)


def cannot_hold_facts(table: RawTable, header: Sequence[str], places: Sequence[int]) -> bool:
    """Whether two or three columns hold quantities for names, have gaps, or hold a secret."""
    if any(holds_quantities(table[place]) for place in places[:2]):
        return True
    if all(_UNNAMED.fullmatch(header[place]) for place in places):
        return False
    empty = [(table[place] == "").sum() for place in places]
    has_gaps = max(empty) > max(1, _MOST_GAPS * len(table))
    return has_gaps or any(secret_kind(header[p], table[p].head(_FIRST)) for p in places)


def holds_quantities(cells: pl.Series) -> bool:
    """Whether a column holds numbers with fractions, which name nothing."""
    some = cells.head(_FIRST)
    return some.str.contains(r"^-?\d*[.,]\d*[1-9]").any() and value_type(some) == "number"
