"""Late imports, which keep start-up quick and extras optional."""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from mollifier.errors import MollifierError


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each public name from its home on first use."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise MollifierError(
            f"this needs {module.partition('.')[0]}, which is not installed. "
            f'In the mollifier checkout, run: pip install ".[{extra}]"'
        ) from None
