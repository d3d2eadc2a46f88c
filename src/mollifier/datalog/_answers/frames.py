"""Results as flat Polars data frames."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mollifier.datalog._language.syntax import Value

if TYPE_CHECKING:
    import polars as pl

Row = dict[str, Any]

_ENDS = ("subject", "relation", "object")
FACT_COLUMNS = dict.fromkeys(_ENDS, str)
LABEL_COLUMNS = {f"{end}_label": str for end in _ENDS}


def fact_cells(fact: tuple[str, str, str]) -> Row:
    return dict(zip(FACT_COLUMNS, fact, strict=True))


def label_cells(fact: tuple[str, str, str], labels: Mapping[str, str]) -> Row:
    shown = (name if isinstance(name, Value) else labels.get(name, name) for name in fact)
    return dict(zip(LABEL_COLUMNS, shown, strict=True))


def frame_of(rows: Iterable[Row], columns: Mapping[str, type]) -> "pl.DataFrame":
    """`columns` gives the types of the usual columns, and the shape of a frame without rows."""
    import polars as pl  # It takes a while to import, and a saved model opens without it.

    if not (rows := list(rows)):
        return pl.DataFrame(schema=columns)
    types: dict[str, Any] = {name: kind for name, kind in columns.items() if name in rows[0]}
    return pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None)
