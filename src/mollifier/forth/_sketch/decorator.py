"""`@forth.sketch`."""

import textwrap
from collections.abc import Callable
from typing import Any, overload

from mollifier.forth._python.source import standalone
from mollifier.forth._sketch.module import PythonSketch

Source = Callable[..., Any] | str


@overload
def sketch(function: Source, /, **options: Any) -> PythonSketch: ...
@overload
def sketch(**options: Any) -> Callable[[Source], PythonSketch]: ...
def sketch(function: Source | None = None, /, **options: Any) -> Any:
    """Compile a Python function, or its source, to a `Sketch`. Its calls of `choose` are slots.

    The functions and constants that it uses are read now, and saved with it. `options` are those
    of `Sketch`, as in `@forth.sketch(modules={"digit": network})`.
    """
    if function is None:
        return lambda later: sketch(later, **options)
    if isinstance(function, str):
        return PythonSketch(textwrap.dedent(function), **options)
    source = standalone(function)
    options.setdefault("name", function.__name__)
    made = PythonSketch(source, **options)
    made.__doc__ = function.__doc__
    return made
