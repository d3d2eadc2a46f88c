"""How the searches are compiled. Leaving out what is unused shortens the first run."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache

Function = Callable[..., Any]


class _Cache(FunctionCache):
    """Numba's cache, for which a full disk only means compiling again next time."""

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def _compiler(*, cache: bool = False, **options: Any) -> Callable[[Function], Function]:
    options |= {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

    def compiled(function: Function) -> Function:
        dispatcher = numba.njit(**options)(function)
        if cache:
            with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write.
                dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


# Called from Python, and kept on disk.
kernel = _compiler(cache=True)

# The same, free to reorder sums so that they vectorise.
arithmetic_kernel = _compiler(cache=True, fastmath={"reassoc", "contract", "nsz"})

# Called only from kernels. It makes no arrays, so it need not count references to them, which
# threads that share a graph would otherwise queue up to do.
helper = _compiler(no_cpython_wrapper=True, _nrt=False)
