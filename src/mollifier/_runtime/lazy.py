"""Late imports, which keep start-up quick and extras optional."""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from mollifier.errors import MollifierError


def exports(
    package: str, homes: Mapping[str, str]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__all__`, `__getattr__` and `__dir__`: each name is imported on first use.

    `homes` has, for each module, its public names with spaces between them.
    """
    home_of = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{home_of[name]}"), name)

    return sorted(home_of), find, lambda: sorted(home_of)


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise MollifierError(
            f"this needs {module.partition('.')[0]}, which is not installed. "
            f'In the mollifier checkout, run: pip install ".[{extra}]"'
        ) from None
