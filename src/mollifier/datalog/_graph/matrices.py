"""Tables with a row for each query and a column for each entity, dense or sparse.

No function here does work for the columns that a sparse table lacks, as some of SciPy's do.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from jaxtyping import Float32, Int
from scipy.sparse import csr_array

# A sparse table has sorted columns in each row. A vector stands for a table with it in every row.
Matrix: TypeAlias = np.ndarray | csr_array


def sparse_tables(
    rows: Int[np.ndarray, " cells"],
    columns: Int[np.ndarray, " cells"],
    values: Sequence[np.ndarray],
    shape: tuple[int, int],
) -> list[csr_array]:
    """A table for each array of `values`. Cells come in any order, and those that recur add up."""
    keys = rows.astype(np.int64) * shape[1] + columns
    order = np.argsort(keys)
    keys, values = keys[order], [each[order].astype(np.float32, copy=False) for each in values]
    if (repeated := keys[1:] == keys[:-1]).any():
        firsts = np.flatnonzero(np.append(True, ~repeated))
        keys, order = keys[firsts], order[firsts]
        values = [np.add.reduceat(each, firsts) for each in values]
    starts = keys.searchsorted(np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
    columns = columns[order].astype(np.int32, copy=False)
    return [csr_array((each, columns, starts), shape) for each in values]


def spread(firsts: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in the ranges from `firsts` up to `lasts`: which range it is in, and itself."""
    sizes = lasts - firsts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (lasts - np.cumsum(sizes))[owners]


def rows_of(table: csr_array) -> Int[np.ndarray, " cells"]:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def cells(table: Matrix, rows: np.ndarray, columns: np.ndarray) -> Float32[np.ndarray, " cells"]:
    """The values at these places."""
    if table.ndim == 1:
        return table[columns]
    if isinstance(table, np.ndarray):
        return table[rows, columns]
    if not table.nnz or not len(rows):
        return np.zeros(len(rows), table.dtype)
    # SciPy reads a whole row for each place, which is quicker only for very few.
    if len(rows) <= table.shape[0] or not table.has_sorted_indices:
        return table[rows, columns]
    width = table.shape[1]
    keys, wanted = rows_of(table) * width + table.indices, rows.astype(np.int64) * width + columns
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, table.data[places], 0)


def dense(table: Matrix) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.toarray()
