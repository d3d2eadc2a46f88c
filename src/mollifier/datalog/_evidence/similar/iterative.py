"""Solving (T · Tᵀ + ridge) · x = b for a sparse T, by conjugate gradients, without the product."""

import numpy as np
from jaxtyping import Float, Float32
from scipy.sparse import csr_array

_TOLERANCE = 1e-6  # Of a residual's length, as a share of its right-hand side's.
_MOST_STEPS = 1000


class Iterative:
    """It answers as `Cholesky` does. It costs nothing to make, and much more for each row."""

    def __init__(self, table: csr_array, ridge: float) -> None:
        used, columns = np.unique(table.indices, return_inverse=True)
        self._table = csr_array((table.data, columns, table.indptr), (table.shape[0], len(used)))
        self._transposed, self._ridge = self._table.T.tocsr(), np.float32(ridge)

    def solve(self, rows: Float[np.ndarray, "rows size"]) -> Float32[np.ndarray, "rows size"]:
        """`rows` times the inverse. Each stops by itself, so no result depends on the others."""
        residuals = np.array(rows.T, np.float32, order="C")
        solutions, directions = np.zeros_like(residuals), residuals.copy()
        squares = _dots(residuals, residuals)
        enough = _TOLERANCE**2 * squares
        for _ in range(_MOST_STEPS):
            if not (is_open := squares > enough).any():
                break
            images = self._table @ (self._transposed @ directions) + self._ridge * directions
            steps = _ratios(squares, _dots(directions, images), is_open)
            solutions += steps * directions
            residuals -= steps * images
            before, squares = squares, _dots(residuals, residuals)
            directions = residuals + _ratios(squares, before, is_open) * directions
        return np.ascontiguousarray(solutions.T)


def _dots(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", one, other)


def _ratios(above: np.ndarray, below: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros_like(above), where=where)
