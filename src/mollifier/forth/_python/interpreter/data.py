"""The values that go into a run and come out: checking, converting and comparing them."""

import ast
import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mollifier.errors import MollifierError

TOLERANCE = 1e-3  # A real number is right if it is within this share of the wanted one.
_NEAR_ZERO = 1e-9


def plain(value: Any, where: str) -> Any:
    """A copy made of Python's own types, so that a run can reach no other object's methods."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {plain(key, where): plain(item, where) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays.
        return plain(value.tolist(), where)
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(plain(item, where) for item in value)
    for single in (int, float, str):
        if isinstance(value, single):
            return single(value)
    if isinstance(value, range):
        return list(value)
    raise MollifierError(
        f"{where} has a value of the type {type(value).__name__}. This sketch takes numbers, text, "
        "None, and lists, tuples, sets and dictionaries of those."
    )


def from_json(value: Any, annotation: ast.expr | None) -> Any:
    """The value with what JSON lacks put back: tuples, sets and whole numbers as keys."""
    outer = annotation.value if isinstance(annotation, ast.Subscript) else annotation
    name = ast.unparse(outer).rpartition(".")[2].lower() if outer else ""
    inner = getattr(annotation, "slice", None)
    parts = [p for p in getattr(inner, "elts", [inner]) if getattr(p, "value", None) is not ...]
    if isinstance(value, dict) and len(parts) == 2:
        return {_key(key, parts[0]): from_json(item, parts[1]) for key, item in value.items()}
    if isinstance(value, list) and parts:
        items = [from_json(item, parts[n % len(parts)]) for n, item in enumerate(value)]
        with contextlib.suppress(TypeError):
            return {"tuple": tuple, "set": set}.get(name, list)(items)
    return int(value) if name == "int" and isinstance(value, float) and value % 1 == 0 else value


def _key(text: str, annotation: ast.expr | None) -> Any:
    with contextlib.suppress(ValueError):
        return int(text) if annotation and ast.unparse(annotation) == "int" else text
    return text


def paired(found: Any, wanted: Any) -> Iterator[tuple[Any, Any]]:
    """The parts of two results, side by side. Parts that have different shapes stay whole.

    As JSON cannot tell them apart, a list may stand for a tuple or a set, and text for a key.
    """
    if isinstance(wanted, list | tuple) and isinstance(found, list | tuple):
        if len(found) == len(wanted):
            for pair in zip(found, wanted, strict=True):
                yield from paired(*pair)
            return
    elif isinstance(wanted, dict) and isinstance(found, dict):
        if found.keys() != wanted.keys() and all(isinstance(key, str) for key in wanted):
            found = {
                k if isinstance(k, str) else json.dumps(k, default=str): found[k] for k in found
            }
        for key, item in wanted.items():
            yield from paired(found.get(key, ...), item)
        yield from ((item, ...) for key, item in found.items() if key not in wanted)
        return
    elif isinstance(wanted, list) and isinstance(found, set | frozenset):
        found, wanted = sorted(map(repr, found)), sorted(map(repr, wanted))
    yield found, wanted


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def agree(found: Any, wanted: Any) -> bool:
    """Whether two parts are equal or, if one is a real number, close."""
    if found == wanted:
        return True
    if is_number(found) and is_number(wanted) and float in (type(found), type(wanted)):
        with contextlib.suppress(OverflowError):
            return math.isclose(found, wanted, rel_tol=TOLERANCE, abs_tol=_NEAR_ZERO)
    return False


def is_right(found: Any, wanted: Any) -> bool:
    return found == wanted or all(agree(*pair) for pair in paired(found, wanted))


def leaves(value: Any) -> Iterator[Any]:
    """Everything inside lists and tuples, however deep."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        for item in value:
            yield from leaves(item)
    else:
        yield value
