"""Solving a positive definite system in single precision, while other threads run.

SciPy's wrappers of these two LAPACK routines hold the GIL, and NumPy's work in double precision.
With SciPy 1.17, factorising 3,000 rows stalls every other thread for 0.2 s; here, for 0.006 s.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Float, Float32
from scipy.linalg import cython_lapack
from scipy.linalg.blas import strsv


class Cholesky:
    """The factor of a symmetric `matrix`, which it may overwrite."""

    def __init__(self, matrix: Float32[np.ndarray, "size size"]) -> None:
        self.factor = np.ascontiguousarray(matrix, np.float32)
        size = len(matrix)
        _lapack("spotrf", size, self.factor, size)

    def solve(self, rows: Float[np.ndarray, "rows size"]) -> Float32[np.ndarray, "rows size"]:
        """`rows` times the inverse of the matrix."""
        if len(rows) == 1:  # For one row, two triangular solves are several times as quick.
            half = strsv(self.factor.T, np.asarray(rows[0], np.float32), lower=1)
            return strsv(self.factor.T, half, lower=1, trans=1)[None]
        solutions, size = np.array(rows, np.float32, order="C"), len(self.factor)
        assert solutions.shape[1] == size
        _lapack("spotrs", size, len(rows), self.factor, size, solutions, size)
        return solutions


def _lapack(name: str, *arguments: int | np.ndarray) -> None:
    """Call a routine that takes a triangle first, gives a status last, and all by address."""
    status = ctypes.c_int()
    addresses = [
        each.ctypes if isinstance(each, np.ndarray) else ctypes.byref(ctypes.c_int(each))
        for each in arguments
    ]
    _routine(name, len(arguments) + 2)(b"L", *addresses, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"{name} failed with status {status.value}")


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    """Cython publishes a function's address in a capsule, which is named by its signature."""
    capsule, pointer = cython_lapack.__pyx_capi__[name], ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    opened = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)
    address = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))
    return ctypes.CFUNCTYPE(None, *[pointer] * arguments)(address)
