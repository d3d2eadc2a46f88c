"""Which columns of a table to read, as its header, its contents or the user says."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mollifier.errors import MollifierError

Columns = str | Sequence[str | int] | None

_QUALIFIERS = ("id", "name", "label", "entity", "node", "uri", "iri")


@dataclass(frozen=True)
class Shape:
    """What the rows of a table are. Each role has its usual names, the surest first."""

    row: str
    roles: Mapping[str, str]
    advice: str
    optional: int = 0  # This many of the last roles may be left empty.
    spare: float = 0  # This many more columns are no surprise, even with no header.

    def __len__(self) -> int:
        return len(self.roles)

    def __str__(self) -> str:
        *others, last = self.roles
        return f"{', '.join(others)} and {last}"

    def candidates(self, header: Sequence[str]) -> list[list[int]]:
        """For each role, the columns that have the surest of its names."""
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
        return [_best_named(names, usual.split()) for usual in self.roles.values()]

    def recognises(self, header: Sequence[str]) -> bool:
        found = self.candidates(header)
        return all(found) and len({places[0] for places in found}) == len(self)

    def pick(self, header: Sequence[str], where: str) -> list[int]:
        """The columns of a header that this shape recognises."""
        found = self.candidates(header)
        for role, places in zip(self.roles, found, strict=True):
            if len(places) > 1:
                rivals = " or ".join(repr(header[place]) for place in places)
                raise MollifierError(f"{where}: the {role} could be {rivals}. {self.advice}")
        return [places[0] for places in found]


_SUBJECT = "subject subj head source src from start entity1 node1 e1 sub s h"
_RELATION = "relation predicate relationship relationtype relationshiptype rel pred property "
_RELATION += "edgetype edge link type label p r"
_OBJECT = "object obj tail target destination dst to end entity2 node2 e2 value o t"

FACTS = Shape(
    "fact",
    {"subject": _SUBJECT, "relation": _RELATION, "object": _OBJECT},
    "Say which columns hold the subject, relation and object with --columns, by name or by "
    "number from 1, as in --columns 1,2,3.",
)
MENTIONS = Shape(
    "mention",
    {
        "subject": _SUBJECT,
        "relation": f"phrase mention pattern text {_RELATION}",
        "object": _OBJECT,
    },
    "Give the file the header subject, phrase, object.",
    spare=1,
)
QUERIES = Shape("query", FACTS.roles, "Give the file the header subject, relation, object.")
LABELS = Shape(
    "label",
    {
        "name": "id identifier entity symbol uri iri node item key code name",
        "label": "label displayname title name text",
    },
    "Give the file the header id, label.",
    optional=1,
    spare=math.inf,
)


def requested(columns: Columns) -> list[str]:
    """What the user gave as `columns`, as three words, or none."""
    if columns is None:
        return []
    given = columns.split(",") if isinstance(columns, str) else columns
    words = [str(word).strip() for word in given]
    if len(words) != len(FACTS) or len(set(words)) != len(FACTS) or not all(words):
        raise MollifierError(
            f"--columns is {','.join(words)!r}, but takes three different columns. {FACTS.advice}"
        )
    return words


def by_name(words: Sequence[str], header: Sequence[str], where: str) -> list[int] | None:
    """Where the header has these names, spelt exactly or else in any letter case."""
    for spell in (str, str.casefold):
        names = [spell(cell) for cell in header]
        if all(spell(word) in names for word in words):
            for word in words:
                if names.count(spell(word)) > 1:
                    raise MollifierError(
                        f"{where}: several columns are called {word!r}. Give --columns as numbers."
                    )
            return [names.index(spell(word)) for word in words]
    return None


def by_number(words: Sequence[str], header: Sequence[str], where: str) -> list[int]:
    """The columns with these numbers, for words that are not the header's names."""
    numbers = [str(number + 1) for number in range(len(header))]
    if not set(words) <= set(numbers):
        known = {*numbers, *(cell.casefold() for cell in header)}
        missing = next((word for word in words if word.casefold() not in known), ",".join(words))
        raise MollifierError(
            f"{where}: --columns asks for {missing!r}, but the columns are {listed(header)}. "
            f"Give three of these names, or three numbers from 1 to {len(header)}."
        )
    return [numbers.index(word) for word in words]


def listed(cells: Sequence[str]) -> str:
    """A row, short enough for a message."""
    shown = [repr(cell if len(cell) <= 40 else cell[:40] + "…") for cell in cells[:12]]
    return ", ".join(shown + ["…"] * (len(cells) > len(shown)))


def _best_named(names: Sequence[str], usual: Sequence[str]) -> list[int]:
    for name in usual:
        qualified = [name + qualifier for qualifier in _QUALIFIERS if len(name) > 2]
        for spellings in ([name], qualified):
            if places := [place for place, found in enumerate(names) if found in spellings]:
                return places
    return []
