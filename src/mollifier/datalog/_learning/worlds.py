"""Examples for `learn`: small worlds, each with its own facts and things."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mollifier._runtime.files import PathLike
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._reading.files import File
from mollifier.errors import MollifierError

Examples = PathLike | Iterable[Mapping[str, Any]]

_FORMS = (
    'Write {"facts": [[s, r, o]], "true": [[s, r, o]], "false": [[s, r, o]]}, or a story as '
    '{"facts": [[s, r, o]], "query": [s, "?", o], "answer": r}. A unary atom is [s, r], '
    "and further arguments follow o."
)


class World(NamedTuple):
    """In a story, the one `true` atom holds in place of any other answer."""

    facts: tuple[Atom, ...]
    true: tuple[Atom, ...]
    false: tuple[Atom, ...]
    is_story: bool


def read_worlds(examples: Examples) -> list[World]:
    """From a file of JSON Lines, or from such lines as dictionaries."""
    worlds = []
    for place, row in _rows(examples):
        try:
            worlds.append(_world(row))
        except ValueError as error:
            raise MollifierError(f"{place}: {error}. {_FORMS}") from None
    if not any(world.true or world.false for world in worlds):
        name = examples if isinstance(examples, str | os.PathLike) else "the list"
        raise MollifierError(f"{name} holds no examples. {_FORMS}")
    return worlds


def apart(worlds: Sequence[World]) -> list[World]:
    """The same worlds with no thing in common, so that one database can hold them all."""

    def renamed(atoms: Iterable[Atom], number: int) -> tuple[Atom, ...]:
        return tuple(Atom(a.predicate, tuple(f"{number}:{t}" for t in a.arguments)) for a in atoms)

    return [
        World(renamed(w.facts, n), renamed(w.true, n), renamed(w.false, n), w.is_story)
        for n, w in enumerate(worlds)
    ]


def _rows(examples: Examples) -> Iterator[tuple[str, Any]]:
    if not isinstance(examples, str | os.PathLike):
        yield from ((f"example {number}", row) for number, row in enumerate(examples, 1))
        return
    file = File.at(examples)
    for number, line in enumerate(file.text().split("\n"), 1):
        try:
            if line.strip():
                yield f"{file.name}:{number}", json.loads(line)
        except json.JSONDecodeError as error:
            raise MollifierError(f"{file.name}:{number}: {error.msg}. {_FORMS}") from None


def _world(row: Any) -> World:
    match row:
        case {"facts": facts, "query": [subject, "?", object_], "answer": answer}:
            return World(_atoms(facts), _atoms([[subject, answer, object_]]), (), is_story=True)
        case {"facts": facts} if "true" in row or "false" in row:
            true, false = (_atoms(row.get(key, ())) for key in ("true", "false"))
            if both := set(true).intersection(false):
                raise ValueError(f"{min(map(str, both))} is both true and false")
            return World(_atoms(facts), true, false, is_story=False)
    raise ValueError(f"found {str(row)[:60]}")


def _atoms(rows: Any) -> tuple[Atom, ...]:
    atoms: dict[Atom, None] = {}
    for row in rows if isinstance(rows, list | tuple) else [rows]:
        match row:
            case [subject, str(relation), *rest] if all(
                isinstance(name, str | int | float) for name in (subject, *rest)
            ):
                atoms[Atom(relation, tuple(map(str, (subject, *rest))))] = None
            case _:
                raise ValueError(f"found {str(row)[:60]} where an atom should be")
    return tuple(atoms)
