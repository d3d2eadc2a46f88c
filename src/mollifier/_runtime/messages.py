"""What processes send each other: JSON and arrays, so that receiving a message runs no code.

A message is the length of a JSON text, that text, and then the bytes of the arrays. In the text,
None, Booleans, numbers, strings and lists stand for themselves. Any other value is an object with
one key, which names its type, as in `{"tuple": [1, 2]}`. A value that was met before is
`{"again": N}`, where N counts the objects that ended before its own did.

Beside Python's containers, the only types are this package's own data classes, named tuples,
enumerations and errors, and its kinds of string, list and dictionary. They are rebuilt from their
contents, with no call of their constructors.
"""

import dataclasses
import enum
import importlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from mollifier.errors import MollifierError

_PLAIN = frozenset([type(None), bool, int, float, str])
_SEQUENCES = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}
_OWN_CLASS = re.compile(r"(mollifier(?:\.(?!__)\w+)*):(\w+)")
_ALIGNMENT = 16  # Bytes. Every array starts at a multiple of this.
_LENGTH = 8  # The bytes that hold the text's length.


def encode(value: object) -> bytes:
    writer = _Writer()
    text = json.dumps(writer.written(value), separators=(",", ":"), check_circular=False).encode()
    text += b" " * (-(_LENGTH + len(text)) % _ALIGNMENT)
    return b"".join([len(text).to_bytes(_LENGTH, "little"), text, *writer.buffers])


def decode(message: bytes | memoryview) -> Any:
    end = _LENGTH + int.from_bytes(message[:_LENGTH], "little")
    reader = _Reader(memoryview(message)[end:])
    try:
        return json.loads(bytes(message[_LENGTH:end]), object_hook=reader.read)
    except (ValueError, TypeError, LookupError, AttributeError, ImportError) as error:
        raise MollifierError(
            f"another process sent something that cannot be read ({error}). Run the same version "
            "of mollifier on every machine."
        ) from None


class _Writer:
    def __init__(self) -> None:
        self.buffers: list[Any] = []
        self._size = 0
        self._met: dict[int, tuple[int, object]] = {}  # The value is held, so its id stays its own.

    def written(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is list:
            return self._each(value)
        if met := self._met.get(id(value)):
            return {"again": met[0]}
        name, contents = self._contents(kind, value)
        self._met[id(value)] = (len(self._met), value)
        return {name: contents}

    def _each(self, values: Any) -> list[Any]:
        if len(values) > 16 and _PLAIN.issuperset(map(type, values)):
            return list(values)
        return [each if type(each) in _PLAIN else self.written(each) for each in values]

    def _contents(self, kind: type, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray | np.generic):
            return "scalar" if isinstance(value, np.generic) else "array", self._stored(value)
        if kind is bytes:
            return "bytes", self._stored(np.frombuffer(value, np.uint8))
        if kind is range:
            return "range", [value.start, value.stop, value.step]
        name, parts = _taking_apart(kind)
        return name, self._each(parts(value))

    def _stored(self, array: Any) -> list[Any]:
        if array.dtype.hasobject:
            raise TypeError(f"an array of {array.dtype} cannot be sent to another process")
        place, padding = self._size, -array.nbytes % _ALIGNMENT
        self.buffers += [np.ravel(array).view(np.uint8), bytes(padding)]
        self._size += array.nbytes + padding
        return [self.written(dtype_to_descr(array.dtype)), array.shape, place]


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._met: list[Any] = []

    def read(self, written: dict[str, Any]) -> Any:
        [(name, contents)] = written.items()
        if name == "again":
            return self._met[contents]
        value: Any
        if name in ("array", "scalar", "bytes"):
            array = self._array(*contents)
            value = array if name == "array" else array[()] if name == "scalar" else array.tobytes()
        else:
            value = range(*contents) if name == "range" else _putting_together(name)(contents)
        self._met.append(value)
        return value

    def _array(self, description: Any, shape: list[int], place: int) -> np.ndarray:
        if (dtype := descr_to_dtype(description)).hasobject:
            raise TypeError(f"an array of {dtype}")
        return np.frombuffer(self._data, dtype, math.prod(shape), place).reshape(shape).copy()


@cache
def _taking_apart(kind: type) -> tuple[str, Callable[[Any], Any]]:
    """A type's name in a message, and what gives the contents of one of its values."""
    is_built_in = kind in (*_SEQUENCES.values(), *_MAPPINGS.values())
    name = kind.__name__ if is_built_in else f"{kind.__module__}:{kind.__qualname__}"
    try:
        _putting_together(name)
    except TypeError:
        raise TypeError(f"a {name} cannot be sent to another process") from None
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
        return name, lambda value: [getattr(value, field) for field in fields]
    if issubclass(kind, enum.Enum):
        return name, lambda value: [value.name]
    if issubclass(kind, MollifierError):
        return name, lambda value: [value.args, vars(value)]
    if issubclass(kind, dict):
        return name, lambda value: [list(value), list(value.values())]
    if issubclass(kind, str):
        return name, lambda value: ["".join(value)]
    return name, lambda value: value


@cache
def _putting_together(name: str) -> Callable[[list[Any]], Any]:
    """What makes a value of the type that a message names, from its contents."""
    if name in _SEQUENCES:
        return _SEQUENCES[name]
    if name in _MAPPINGS:
        return lambda contents: _MAPPINGS[name](dict(zip(*contents, strict=True)))
    found = _OWN_CLASS.fullmatch(name)
    kind: Any = found and getattr(importlib.import_module(found[1]), found[2], None)
    if not isinstance(kind, type) or f"{kind.__module__}:{kind.__qualname__}" != name:
        raise TypeError(f"the type {name!r}")
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
        return lambda values: _filled(object.__new__(kind), zip(fields, values, strict=True))
    if issubclass(kind, enum.Enum):
        return lambda contents: kind[contents[0]]
    if issubclass(kind, MollifierError):
        return lambda contents: _filled(Exception.__new__(kind, *contents[0]), contents[1].items())
    if issubclass(kind, str):
        return lambda contents: str.__new__(kind, *contents)
    if issubclass(kind, tuple):
        return lambda contents: tuple.__new__(kind, contents)
    if issubclass(kind, list):
        return lambda contents: _extended(list.__new__(kind), list.extend, contents)
    if issubclass(kind, dict):
        return lambda both: _extended(dict.__new__(kind), dict.update, zip(*both, strict=True))
    raise TypeError(f"the type {name!r}")


def _filled(value: Any, attributes: Any) -> Any:
    for name, each in attributes:
        object.__setattr__(value, name, each)
    return value


def _extended(container: Any, extend: Callable[[Any, Any], None], contents: Any) -> Any:
    extend(container, contents)
    return container
