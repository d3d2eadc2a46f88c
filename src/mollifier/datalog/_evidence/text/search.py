"""Products of tables that keep only the largest cells of each row."""

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array, vstack

from mollifier._runtime.jit import helper, kernel, stand_in
from mollifier.datalog._graph.matrices import rows_of, spread

# Dropping this many low bits of a float32 gives its bin in a histogram, with four bins an octave.
_BIN_BITS = 21
_CELLS = 1 << 23  # The most cells of a dense product that are held at once.
_FEW_TERMS = 200_000


def _largest_products_in_numpy(
    left: csr_array, right: csr_array, count: int, barred: csr_array | None = None
) -> csr_array:
    firsts, lasts = right.indptr[left.indices], right.indptr[left.indices + 1]
    if (lasts - firsts).sum() > _FEW_TERMS:
        return NotImplemented
    (entries, places), width = spread(firsts, lasts), right.shape[1]
    keys, cells = np.unique(
        rows_of(left)[entries] * width + right.indices[places], return_inverse=True
    )
    sums, (rows, columns) = np.zeros(len(keys), np.float32), np.divmod(keys, width)
    np.add.at(sums, cells, np.multiply(left.data[entries], right.data[places], dtype=np.float32))
    if barred is not None:
        sums[np.isin(keys, rows_of(barred) * width + barred.indices)] = 0
    descending, cut = np.lexsort((-sums, rows)), rows.searchsorted(rows) + count
    cuts = np.where(
        cut < rows.searchsorted(rows, "right"), sums[descending.take(cut, mode="clip")], 0
    )
    kept = sums > cuts
    where = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    return csr_array((sums[kept], where), (left.shape[0], width))


@stand_in(_largest_products_in_numpy)
def largest_products(
    left: csr_array, right: csr_array, count: int, barred: csr_array | None = None
) -> csr_array:
    """At most `count` cells in each row of `left @ right`, none of them a cell of `barred`.

    No value may be negative. Cells that tie for the last place all go, so that the numbering of
    the columns decides nothing. The time follows the number of multiplications.
    """
    shape = (left.shape[0], right.shape[1])
    barred = csr_array(shape, dtype=np.float32) if barred is None else barred
    work = np.append(0, np.cumsum(np.diff(right.indptr)[left.indices]))
    room = int(np.minimum(np.diff(work[left.indptr]), count).sum())
    found = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(shape[0] + 1, np.int32)
    sums = np.zeros(shape[1], np.float32)
    scratch = sums, np.empty(shape[1] + 1, np.uint32), np.empty_like(sums)
    _multiply(_arrays(left), _arrays(right), _arrays(barred), count, scratch, found)
    values, columns, starts = found
    table = csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape)
    table.sort_indices()
    return table


def largest(table: csr_array, count: int) -> csr_array:
    """At most `count` cells in each row."""
    if np.diff(table.indptr).max(initial=0) <= count:
        return table
    places = np.arange(table.nnz + 1, dtype=np.int32)
    picks = csr_array((table.data, places[:-1], table.indptr), (table.shape[0], table.nnz))
    ones = np.ones(table.nnz, np.float32)
    columns = csr_array((ones, table.indices, places), (table.nnz, table.shape[1]))
    return largest_products(picks, columns, count)


def leads(
    left: Float32[np.ndarray, "rows size"],
    right: Float32[np.ndarray, "columns size"],
    count: int,
    barred: csr_array,
) -> csr_array:
    """How far each of a row's `count` largest in `left @ right.T` exceeds the next. Others are 0.

    The cells of `barred` are left out. The time follows the number of columns.
    """
    parts, height = [], max(1, _CELLS // len(right))
    for first in range(0, max(1, len(left)), height):
        products = left[first : first + height] @ right.T
        products[barred[first : first + height].nonzero()] = 0
        cuts = np.zeros(len(products), np.float32)
        if len(right) > count:
            cuts = np.partition(products, -count - 1, axis=1)[:, -count - 1].clip(0)
        rows, columns = np.divmod(np.flatnonzero(products > cuts[:, None]), len(right))
        places = rows.astype(np.int32), columns.astype(np.int32)
        parts.append(csr_array((products[places] - cuts[rows], places), products.shape))
    return vstack(parts, format="csr")


def _arrays(table: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Always of the same types, so that the kernel is compiled once. Unsigned is quicker."""
    columns, starts = (
        each.astype(np.int32, copy=False).view(np.uint32) for each in (table.indices, table.indptr)
    )
    return table.data.astype(np.float32, copy=False), columns, starts


@kernel
def _multiply(
    left: tuple, right: tuple, barred: tuple, count: int, scratch: tuple, found: tuple
) -> None:
    """Gustavson's product, a row at a time. `sums` has a cell for each column, and stays 0."""
    (left_values, terms, left_starts), (right_values, columns, right_starts) = left, right
    (sums, reached, values), end = scratch, 0
    for row in range(len(left_starts) - 1):
        size = np.uint64(0)
        for entry in range(left_starts[row], left_starts[row + 1]):
            term, weight = terms[entry], left_values[entry]
            for place in range(right_starts[term], right_starts[term + 1]):
                column, amount = columns[place], weight * right_values[place]
                before = sums[column]
                reached[size], sums[column] = column, before + amount
                size += np.uint64((before == 0) & (amount > 0))
        for place in range(barred[2][row], barred[2][row + 1]):
            sums[barred[1][place]] = 0
        for at in range(size):
            values[at], sums[reached[at]] = sums[reached[at]], 0
        cut = _next_largest(values[:size], count) if size > count else 0
        for at in range(size):
            if values[at] > cut:
                found[0][end], found[1][end] = values[at], reached[at]
                end += 1
        found[2][row + 1] = end


@kernel
def _next_largest(values: np.ndarray, count: int) -> float:
    """The value that comes after the `count` largest.

    The bits of positive floats sort as the floats do. So a histogram of their leading bits finds
    its bin, and a min-heap need only hold that bin's largest.
    """
    bits, counts = values.view(np.uint32), np.zeros(1 << (31 - _BIN_BITS), np.int32)
    for each in bits:
        counts[np.uint32(each >> _BIN_BITS)] += 1
    chosen = len(counts) - 1
    while counts[chosen] <= count:
        count -= counts[chosen]
        chosen -= 1
    heap = np.zeros(count + 1, np.float32)
    for at in range(len(values)):
        if bits[at] >> _BIN_BITS == chosen and values[at] > heap[0]:
            _replace_least(heap, values[at])
    return heap[0]


@helper
def _replace_least(heap: np.ndarray, value: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value
