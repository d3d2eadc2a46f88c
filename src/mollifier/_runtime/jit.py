"""How the searches are compiled: on first use, so that work without them never imports Numba."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
_MAKING = threading.Lock()


class Kernel:
    """A function that Numba compiles when Python, or another kernel, first calls it."""

    def __init__(self, function: Function, *, cache: bool = False, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._cache, self._options = function, cache, options
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self._made())(*arguments)

    @property
    def _numba_type_(self) -> object:
        """Numba asks this of a global that it does not know."""
        return self._made()._numba_type_

    def _made(self) -> Any:
        import numba

        with _MAKING:
            if self._dispatcher is None:
                dispatcher = numba.njit(**_OPTIONS, **self._options)(self._function)
                if self._cache:
                    _keep_on_disk(dispatcher)
                self._dispatcher = dispatcher
        return self._dispatcher


def _keep_on_disk(dispatcher: Any) -> None:
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        """Numba's cache, for which a full disk only means compiling again next time."""

        def save_overload(self, sig: object, data: object) -> None:
            with contextlib.suppress(OSError):
                super().save_overload(sig, data)

    with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write.
        dispatcher._cache = Cache(dispatcher.py_func)


def kernel(function: Function) -> Function:
    """Called from Python, and kept on disk."""
    return Kernel(function, cache=True)


def arithmetic_kernel(function: Function) -> Function:
    """The same, free to reorder sums so that they vectorise."""
    return Kernel(function, cache=True, fastmath={"reassoc", "contract", "nsz"})


def helper(function: Function) -> Function:
    """Called only from kernels.

    It makes no arrays, so it need not count references to them, which threads that share a graph
    would otherwise queue up to do.
    """
    return Kernel(function, no_cpython_wrapper=True, _nrt=False)
