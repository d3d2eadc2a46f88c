"""Products of sparse matrices, in the few shapes for which SciPy's general one is slow.

Small ones are left to SciPy, which needs no compiler. Sizes alone decide, as the rounding differs.
"""

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy.sparse import csr_array

from mollifier._runtime.jit import arithmetic_kernel, kernel, stand_in
from mollifier.datalog._graph.matrices import rows_of, sparse_tables, spread

_LANES = 32  # How many mixtures are multiplied in one pass over the table.
_SMALL = 1 << 18  # A table with fewer cells is quicker to multiply as a dense one.
_SCAN_FROM = 16  # If a row reaches 1 column in this many, scanning all is quicker than sorting.
_FEW_TERMS = 200_000


def product(left: csr_array, right: csr_array) -> csr_array:
    """`left @ right`, in time that follows the number of multiplications."""
    entry, places = spread(right.indptr[left.indices], right.indptr[left.indices + 1])
    values, shape = left.data[entry] * right.data[places], (left.shape[0], right.shape[1])
    return sparse_tables(rows_of(left)[entry], right.indices[places], [values], shape)[0]


def dense_product(left: csr_array, right: csr_array) -> Float32[np.ndarray, "rows columns"]:
    """`left @ right`, added straight into a dense table."""
    if _is_small(right) or left.shape[0] == 1:
        return (left @ right).toarray().astype(np.float32, copy=False)
    table = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _add_product(*_arrays(left), *_arrays(right), table)
    return table


def gram(matrix: csr_array, rows: Int[np.ndarray, " few"]) -> Float32[np.ndarray, "few few"]:
    """`matrix[rows] @ matrix[rows].T`, with no work on the columns that those rows lack."""
    if _is_small(matrix):
        own = matrix.toarray()[rows]
        return own @ own.T
    return _gram(*_arrays(matrix), rows.astype(np.int64))


def mix(
    mixtures: Float[np.ndarray, "mixtures members"],
    members: Int[np.ndarray, " members"],
    holders: csr_array,
) -> Float32[np.ndarray, "mixtures columns"]:
    """`mixtures @ holders[:, members].T @ holders`, without the table between them."""
    if _is_small(holders) or len(mixtures) == 1:
        wide = np.zeros((holders.shape[1], len(mixtures)), np.float32)
        wide[members] = mixtures.T
        return np.ascontiguousarray((holders.T @ (holders @ wide)).T)
    rows = np.full(holders.shape[1], -1, np.int32)
    rows[members] = np.arange(len(members))
    return _mix(*_arrays(holders), rows, np.ascontiguousarray(mixtures))


def _is_small(matrix: csr_array) -> bool:
    return matrix.shape[0] * matrix.shape[1] <= _SMALL


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the one set of types that the kernels are compiled for."""
    starts, columns = (np.asarray(each, np.int32) for each in (matrix.indptr, matrix.indices))
    return starts, columns, np.asarray(matrix.data, np.float32)


@kernel
def _add_product(
    starts: np.ndarray,
    middles: np.ndarray,
    factors: np.ndarray,
    onward: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
) -> None:
    for row in range(len(table)):
        for entry in range(starts[row], starts[row + 1]):
            middle, factor = middles[entry], factors[entry]
            for place in range(np.uint64(onward[middle]), np.uint64(onward[middle + 1])):
                table[row, np.uint32(columns[place])] += factor * values[place]


@kernel
def _gram(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    table = np.zeros((len(rows), len(rows)), np.float32)
    for one in range(len(rows)):
        for other in range(one + 1):
            left, right = starts[rows[one]], starts[rows[other]]
            while left < starts[rows[one] + 1] and right < starts[rows[other] + 1]:
                gap = columns[left] - columns[right]
                if gap == 0:
                    table[one, other] += values[left] * values[right]
                left, right = left + (gap <= 0), right + (gap >= 0)
            table[other, one] = table[one, other]
    return table


@arithmetic_kernel
def _mix(
    starts: np.ndarray,
    holders: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    mixtures: np.ndarray,
) -> np.ndarray:
    """Gather each trait from the members who hold it, then hand it to all its holders.

    A fixed number of mixtures at a time fills the vector registers, and stays in cache.
    """
    table = np.zeros((len(mixtures), len(rows)), np.float32)
    for first in range(0, len(mixtures), _LANES):
        lanes = min(_LANES, len(mixtures) - first)
        given = np.zeros((mixtures.shape[1], _LANES), np.float32)
        found = np.zeros((len(rows), _LANES), np.float32)
        amount = np.zeros((1, _LANES), np.float32)[0]
        for lane in range(lanes):
            for member in range(len(given)):
                given[member, lane] = mixtures[first + lane, member]
        for trait in range(len(starts) - 1):
            places, held = range(np.uint64(starts[trait]), np.uint64(starts[trait + 1])), False
            for place in places:
                row, value = rows[np.uint32(holders[place])], values[place]
                if row >= 0:
                    held = True
                    for lane in range(len(amount)):
                        amount[lane] += value * given[np.uint32(row), lane]
            if held:
                for place in places:
                    holder, value = np.uint32(holders[place]), values[place]
                    for lane in range(len(amount)):
                        found[holder, lane] += value * amount[lane]
                for lane in range(len(amount)):
                    amount[lane] = 0
        for entity in range(len(rows)):
            for lane in range(lanes):
                table[first + lane, entity] = found[entity, lane]
    return table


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
