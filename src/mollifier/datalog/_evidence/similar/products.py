"""Products of sparse matrices, in the few shapes for which SciPy's general one is slow.

Small ones are left to SciPy, which needs no compiler. Sizes alone decide, as the rounding differs.
"""

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy.sparse import csr_array

from mollifier._runtime.jit import arithmetic_kernel, kernel

_LANES = 32  # How many mixtures are multiplied in one pass over the table.
_SMALL = 1 << 18  # A table with fewer cells is quicker to multiply as a dense one.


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
