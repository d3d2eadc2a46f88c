"""A product of sparse tables that takes the largest term in the place of the sum."""

import numpy as np
from scipy.sparse import csr_array

from mollifier._runtime.jit import kernel, stand_in
from mollifier.datalog._graph.matrices import spread

_SCAN_FROM = 16  # If a row reaches 1 column in this many, scanning all is quicker than sorting.
_FEW_TERMS = 200_000


def _max_product_in_numpy(left: csr_array, rows: np.ndarray, right: csr_array) -> csr_array:
    owners, entries = spread(left.indptr[rows], left.indptr[rows + 1])
    firsts, lasts = (right.indptr[left.indices[entries] + end] for end in (0, 1))
    if (lasts - firsts).sum() > _FEW_TERMS:
        return NotImplemented
    (terms, places), width = spread(firsts, lasts), right.shape[1]
    keys, cells = np.unique(owners[terms] * width + right.indices[places], return_inverse=True)
    best = np.zeros(len(keys), np.float32)
    np.maximum.at(best, cells, left.data[entries[terms]] * right.data[places])
    starts = keys.searchsorted(np.arange(len(rows) + 1) * width).astype(np.int32)
    return csr_array((best, (keys % width).astype(np.int32), starts), (len(rows), width))


@stand_in(_max_product_in_numpy)
def max_product(left: csr_array, rows: np.ndarray, right: csr_array) -> csr_array:
    """For some `rows` of `left`: the greatest `left[i, k] * right[k, j]`. All must be positive."""
    width, arrays = right.shape[1], (*_arrays(left), rows.astype(np.int64), *_arrays(right))
    room = 1 + _room(*arrays[:2], *arrays[3:5], width)
    values, columns = np.empty(room, np.float32), np.empty(room, np.int32)
    ends = np.zeros(len(rows) + 1, np.int32)
    scratch = np.zeros(width, np.float32)  # Its pages cost nothing until they are written.
    _max_product(*arrays, scratch, values, columns, ends)
    table = csr_array((values[: ends[-1]], columns[: ends[-1]], ends), (len(rows), width))
    table.sort_indices()  # Numba's own sort takes longer to compile than any search here.
    return table


def _arrays(table: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the one set of types that the kernel is compiled for."""
    return np.asarray(table.indptr, "i4"), np.asarray(table.indices, "i4"), table.data


@kernel
def _room(
    starts: np.ndarray, middles: np.ndarray, rows: np.ndarray, onward: np.ndarray, width: int
) -> int:
    """The most cells that the product can have."""
    room = 0
    for row in rows:
        work = 0
        for entry in range(starts[row], starts[row + 1]):
            work += onward[middles[entry] + 1] - onward[middles[entry]]
        room += work if work < width else width
    return room


@kernel
def _max_product(
    starts: np.ndarray,
    middles: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
    onward: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
    reached: np.ndarray,
    ends: np.ndarray,
) -> None:
    size = 0
    for place in range(len(rows)):
        row = rows[place]
        first = size
        for entry in range(starts[row], starts[row + 1]):
            middle, factor = middles[entry], factors[entry]
            for at in range(np.uint64(onward[middle]), np.uint64(onward[middle + 1])):
                column = np.uint32(columns[at])  # Unsigned indices skip a check.
                reached[np.uint64(size)] = column
                size += best[column] == 0
                term = factor * values[at]
                best[column] = term if term > best[column] else best[column]
        if (size - first) * _SCAN_FROM >= len(best):
            size = first
            for entity in range(len(best)):
                reached[np.uint64(size)] = entity
                size += best[entity] > 0
        for at in range(first, size):
            found[at], best[reached[at]] = best[reached[at]], 0
        ends[place + 1] = size
