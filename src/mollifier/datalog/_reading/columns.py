"""The usual names of columns, and the columns that the user asks for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mollifier.errors import MollifierError

Columns = str | Sequence[str | int] | None

NO_COLUMN = "-"  # Last in --columns, it says that no column holds truth or weight.

_IDENTIFIERS = {"id", "key", "code", "isbn", "sku", "no", "nr", "fk", "uuid", "guid"}
_QUALIFIERS = ("id", "name", "label", "entity", "node", "uri", "iri", "nodeid", "entityid")
# What Neo4j and Gremlin write after a name, as in `born:int` and `:START_ID(Person)`.
_ANNOTATION = re.compile(
    r"(?i)(?<=.):(?:int|long|float|double|boolean|bool|byte|short|char|string|point|duration"
    r"|(?:local)?(?:date|time|datetime))(?:\[\]|\(\w+\)(?:\[\])?)?$|(?<=[:_]ID)\(.*\)$"
)


def bare(name: str) -> str:
    """A column's name without the type or the marks that a graph database adds."""
    return _ANNOTATION.sub("", name).lstrip(":~") or name


def folded(name: str) -> str:
    """A column's name without letter case or punctuation, for comparing."""
    return re.sub(r"[\W_]", "", bare(name).lower())


def words_in(name: str) -> list[str]:
    """The words of a name such as `SupportRepId` or `birth_year`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare(name)).lower()) or [""]


def is_identifier(name: str) -> bool:
    return words_in(name)[-1] in _IDENTIFIERS


def stem(name: str) -> str:
    """A name in the singular and without `id`, so that `categories` and `CategoryId` agree."""
    words = words_in(name)
    whole = "".join(words[:-1] if is_identifier(name) and len(words) > 1 else words)
    whole = {"people": "person", "children": "child"}.get(whole, whole)
    return whole.removesuffix("id").rstrip("s").removesuffix("e").rstrip("siy") or whole


def scope_of(name: str) -> str:
    """The ID space that a Neo4j header names, as `Person` in `:START_ID(Person)`, or nothing."""
    found = re.search(r":(?:START_|END_)?ID\((.+)\)$", name)
    return found[1] if found else ""


@dataclass(frozen=True)
class Shape:
    """What the rows of a table are. Each role has its usual names, the surest first."""

    row: str
    roles: Mapping[str, str]
    advice: str
    optional: int = 0  # This many of the last roles may be left empty.

    def __len__(self) -> int:
        return len(self.roles)

    def __str__(self) -> str:
        *others, last = self.roles
        return f"{', '.join(others)} and {last}" if others else last

    def candidates(self, header: Sequence[str], without: Collection[int] = ()) -> list[list[int]]:
        """For each role, the columns that have the surest of its names."""
        names = ["" if place in without else folded(cell) for place, cell in enumerate(header)]
        return [_best_named(names, usual.split()) for usual in self.roles.values()]

    def recognises(self, header: Sequence[str], without: Collection[int] = ()) -> bool:
        found = self.candidates(header, without)
        return all(found) and len({places[0] for places in found}) == len(self)

    def pick(self, header: Sequence[str], where: str, without: Collection[int] = ()) -> list[int]:
        """The columns of a header that this shape recognises."""
        found = self.candidates(header, without)
        for role, places in zip(self.roles, found, strict=True):
            if len(places) > 1:
                choices = " or ".join(repr(header[place]) for place in places)
                raise MollifierError(f"{where}: the {role} could be {choices}. {self.advice}")
        return [places[0] for places in found]


_SUBJECT = "subject subj head source src from start entity1 node1 e1 sub s h entity"
_RELATION = (
    "predicate relation relationship relationtype relationshiptype rel pred property edgetype "
    "edge link type label p r labele interaction metaedge attribute kind"
)
_OBJECT = "object obj tail target destination dst to end entity2 node2 e2 value o t"
_ENTITY = "id identifier entity symbol uri iri node item key code subject name"

FACTS = Shape(
    "fact",
    {"subject": _SUBJECT, "relation": _RELATION, "object": _OBJECT},
    "Say which columns hold the subject, relation and object with --columns, by name or by "
    "number from 1, as in --columns 1,2,3. Two columns are an edge list.",
)
EDGES = Shape("edge", {"subject": _SUBJECT, "object": _OBJECT}, FACTS.advice)
MENTIONS = Shape(
    "mention",
    {
        "subject": _SUBJECT,
        "relation": f"phrase mention pattern text {_RELATION}",
        "object": _OBJECT,
    },
    "Give the file the header subject, phrase, object.",
)
LABELS = Shape(
    "label",
    {"name": _ENTITY, "label": "label displayname title name text"},
    "Give the file the header id, label.",
    optional=1,
)
TEXTS = Shape(
    "description",
    {
        "entity": _ENTITY,
        "description": "description desc text abstract definition gloss summary comment "
        "label title name",
    },
    "Give the file the header entity, description.",
    optional=1,
)
VALUES = Shape(
    "value",
    {
        "entity": f"{_ENTITY} head",
        "attribute": "attribute property predicate relation variable field",
        "value": "value number date literal object tail",
    },
    "Give the file the header entity, attribute, value. With a column for each attribute, "
    "give it as --nodes.",
    optional=1,
)
NAMES = Shape("name", {"name": f"{_ENTITY} candidate candidates entities"}, "Give one name a line.")
NODES = Shape("node", {"key": _ENTITY}, "Choose its column with --keys.")


def requested(columns: Columns) -> list[str]:
    """What the user gave as `columns`: two to four words, or none."""
    if columns is None:
        return []
    given = columns.split(",") if isinstance(columns, str) else columns
    words = [str(word).strip() for word in given]
    is_distinct = len(set(words)) == len(words) and all(words) and NO_COLUMN not in words[:2]
    if not (2 <= len(words) <= 4 and is_distinct):
        raise MollifierError(
            f"--columns is {','.join(words)!r}, but takes three different columns, and then "
            f"perhaps one of truth or confidence. {FACTS.advice}"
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


def counted(count: int, noun: str) -> str:
    """Such as `1 row` or `2,000 rows`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def argument(name: str, value: str) -> str:
    """`NAME=VALUE`, as it is typed in a shell."""
    return f"{name}={value}" if re.fullmatch(r"[\w./:-]+", name) else f'"{name}={value}"'


def _best_named(names: Sequence[str], usual: Sequence[str]) -> list[int]:
    present = set(names)
    for name in usual:
        qualified = [name + each for each in _QUALIFIERS if len(name) > 2 or name == "to"]
        for spellings in ([name], qualified):
            if not present.isdisjoint(spellings):
                return [place for place, found in enumerate(names) if found in spellings]
    return []
