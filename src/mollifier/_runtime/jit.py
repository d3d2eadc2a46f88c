"""How the searches are compiled, and how small jobs get by without the compiler.

Compiling takes seconds, and importing Numba to load compiled code most of a second. So a kernel is
compiled on its first call, and a *stand-in* takes its calls for as long as that is quicker.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
_MAKING = threading.Lock()

# The seconds that this process may still spend in stand-ins: at first, what compiling would take.
_patience = 8.0
_TIME_TO_LOAD = 0.5  # Seconds to import Numba and load kernels that are already compiled.


class Kernel:
    """A function that Numba compiles when Python, or another kernel, first calls it."""

    def __init__(self, function: Function, *, cache: bool = False, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.python, self._cache, self._options = function, cache, options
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
                dispatcher = numba.njit(**_OPTIONS, **self._options)(self.python)
                if self._cache:
                    _keep_on_disk(dispatcher)
                self._dispatcher = dispatcher
        return self._dispatcher


class _Helper(Kernel):
    def __call__(self, *arguments: Any) -> Any:
        return self.python(*arguments)


def _keep_on_disk(dispatcher: Any) -> None:
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        """Numba's cache, for which a full disk only means compiling again next time."""

        def save_overload(self, sig: object, data: object) -> None:
            with contextlib.suppress(OSError):
                super().save_overload(sig, data)

    with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write.
        dispatcher._cache = Cache(dispatcher.py_func)


def kernel(function: Function) -> Kernel:
    """Called from Python, and kept on disk."""
    return Kernel(function, cache=True)


def arithmetic_kernel(function: Function) -> Kernel:
    """The same, free to reorder sums so that they vectorise."""
    return Kernel(function, cache=True, fastmath={"reassoc", "contract", "nsz"})


def helper(function: Function) -> Function:
    """Compiled into the kernels that call it. Called from Python, it runs as Python.

    It makes no arrays, so it need not count references to them, which threads that share a graph
    would otherwise queue up to do.
    """
    return _Helper(function, no_cpython_wrapper=True, _nrt=False)


def stand_in(plain: Function) -> Callable[[Function], Function]:
    """Let `plain` take the calls of a function that needs the compiler, until compiling pays.

    That is once the stand-ins have had a few seconds, or one finds its input too large and returns
    `NotImplemented`. No result may show when that happened, so the two must agree to the last bit.
    """

    def decorate(compiled: Function) -> Function:
        @functools.wraps(compiled, updated=())
        def call(*arguments: Any, **named: Any) -> Any:
            global _patience
            if _patience > 0:
                start = time.thread_time()
                if (result := plain(*arguments, **named)) is not NotImplemented:
                    _patience -= time.thread_time() - start
                    return result
                _patience = 0
            return compiled(*arguments, **named)

        return call

    return decorate


def expect_compiling() -> None:
    """Say that the data is of a size whose kernels have probably been compiled before."""
    global _patience
    _patience = min(_patience, _TIME_TO_LOAD)
