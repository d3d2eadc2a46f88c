"""How the searches are compiled. Leaving out what is unused shortens the first run."""

import numba

_COMMON = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

# Called from Python, and kept on disk.
kernel = numba.njit(cache=True, **_COMMON)

# The same, free to reorder sums so that they vectorise.
arithmetic_kernel = numba.njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, **_COMMON)

# Called only from kernels. It makes no arrays, so it need not count references to them, which
# threads that share a graph would otherwise queue up to do.
helper = numba.njit(no_cpython_wrapper=True, _nrt=False, **_COMMON)
