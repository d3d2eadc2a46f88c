"""Tables in a model file: their description as JSON, and their cells as Parquet in a tensor."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mollifier._runtime.storage import State
from mollifier.datalog._graph.schema import Column, Table

if TYPE_CHECKING:
    import polars as pl

_OF_TABLE = ("name", "key", "source", "prefix", "labels", "left_out")
_OF_COLUMN = ("name", "relation", "type", "target", "target_columns", "notation", "declared")


def tables_state(tables: Sequence[Table]) -> State:
    state = State({"tables": []}, {})
    for place, table in enumerate(tables):
        series = {"rows": table.rows, "numbers": table.numbers}
        for number, column in enumerate(table.columns):
            series |= {f"cells {number}": column.cells, f"values {number}": column.values}
            if column.confirmed is not None:
                padding = len(table) - len(column.confirmed)
                series[f"confirmed {number}"] = column.confirmed.extend_constant(None, padding)
        columns = [{name: getattr(each, name) for name in _OF_COLUMN} for each in table.columns]
        own = {name: getattr(table, name) for name in _OF_TABLE} | {"columns": columns}
        state.details["tables"].append(own)
        state.tensors[str(place)] = packed_frame(series)
    return state


def tables_of(state: State) -> list[Table]:
    tables = []
    for place, own in enumerate(state.details.get("tables", ())):
        frame = unpacked_frame(state.tensors[str(place)])
        columns = [
            Column(
                **_with_tuples(each),
                cells=frame[f"cells {n}"],
                values=frame[f"values {n}"],
                confirmed=frame[name].drop_nulls() if (name := f"confirmed {n}") in frame else None,
            )
            for n, each in enumerate(own["columns"])
        ]
        described: dict[str, Any] = _with_tuples(own) | {"columns": columns}
        tables.append(Table(**described, rows=frame["rows"], numbers=frame["numbers"]))
    return tables


def packed_frame(columns: "dict[str, pl.Series] | pl.DataFrame") -> np.ndarray:
    import polars as pl  # A model with no tables opens without it.

    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file, statistics=False)
    return np.frombuffer(file.getvalue(), np.uint8)


def unpacked_frame(tensor: np.ndarray) -> "pl.DataFrame":
    import polars as pl

    try:
        return pl.read_parquet(tensor.tobytes())
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"a table cannot be read: {error}") from None


def _with_tuples(saved: dict) -> dict:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in saved.items()}
