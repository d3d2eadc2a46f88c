"""How the searches are compiled. Leaving out what is unused shortens the first run."""

from collections.abc import Callable
from typing import Any

import numba

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]


def _compiler(**options: Any) -> Compiler:
    options |= {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return numba.njit(**options)


# Called from Python, and kept on disk.
kernel = _compiler(cache=True)

# The same, free to reorder sums so that they vectorise.
arithmetic_kernel = _compiler(cache=True, fastmath={"reassoc", "contract", "nsz"})

# Called only from kernels. It makes no arrays, so it need not count references to them, which
# threads that share a graph would otherwise queue up to do.
helper = _compiler(no_cpython_wrapper=True, _nrt=False)
