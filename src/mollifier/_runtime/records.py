"""Frozen dataclasses of numbers, texts and arrays, to and from the `State` that a file keeps.

A record's annotations say what it holds, so a file cannot choose which class is made.
"""

import dataclasses
import types
import typing
from typing import Any, TypeVar

import numpy as np

from mollifier._runtime.storage import Arrays, State

Record = TypeVar("Record")


def state_of(record: Any) -> State:
    """Arrays become tensors, named by their place in the record, and the rest becomes JSON."""
    tensors: Arrays = {}
    return State(_flattened(record, "", tensors), tensors)


def restored(kind: type[Record], state: State) -> Record:
    """The record that `state_of` was given. An unknown or a missing field is a `ValueError`."""
    return _built(kind, state.details, state.tensors)


def _flattened(value: Any, path: str, tensors: Arrays) -> Any:
    if isinstance(value, np.ndarray):
        tensors[path.removeprefix("/")] = value
        return path.removeprefix("/")
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: _flattened(each, f"{path}/{name}", tensors) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_flattened(each, f"{path}/{n}", tensors) for n, each in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _built(kind: Any, saved: Any, tensors: Arrays) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        [present] = (each for each in arguments if each is not types.NoneType)
        return None if saved is None else _built(present, saved, tensors)
    if origin is list:
        return [_built(arguments[0], each, tensors) for each in saved]
    if origin is dict:
        return {name: _built(arguments[1], each, tensors) for name, each in saved.items()}
    if getattr(kind, "array_type", kind) is np.ndarray:  # Plain, or with jaxtyping's axes.
        return tensors[saved]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        if odd := {field.name for field in dataclasses.fields(kind)} ^ saved.keys():
            raise ValueError(f"{kind.__name__} has unknown or missing fields: {sorted(odd)}")
        return kind(**{name: _built(hints[name], each, tensors) for name, each in saved.items()})
    return saved
