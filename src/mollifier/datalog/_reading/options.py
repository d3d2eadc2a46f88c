"""What the user says about how to parse the sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._reading.columns import Columns
from mollifier.errors import MollifierError

Assignments = str | Iterable[str] | Mapping[str, str | None] | None

NUMBER_TYPES = ("number", "decimal-comma")
DATE_TYPES = ("date", "day-first", "month-first")
TYPES = ("category", "list", "code", "text", "label", "link", *NUMBER_TYPES, *DATE_TYPES, "skip")


@dataclass(frozen=True)
class Options:
    """The keywords of `read` that say how to parse.

    `keys` gives for a column the table that it points to, "" for none, or None if it is the key.
    """

    columns: Columns = None
    encoding: str | None = None
    language: str | None = None
    keys: Mapping[str, str | None] = field(default_factory=dict)
    types: Mapping[str, str | None] = field(default_factory=dict)
    empty: Sequence[str] = ()
    tables: Sequence[str] = ()
    skip: Sequence[str] = ()
    when: Sequence[str] = ()
    like: Sequence[Table] = ()  # Tables that were read before, whose keys and types hold.
    attributes: Mapping[str, bool] = field(default_factory=dict)  # Earlier ones: is each a date?
    has_other_sources: bool = False  # Whether another source could speak of a table's rows.
    seen: set[str] = field(default_factory=set)  # The columns that `keys` and `types` could name.
    header_files: list[Any] = field(default_factory=list)  # Of Neo4j's import, as they are read.
    read: list[Table] = field(default_factory=list)  # The tables of entities that were read so far.
    spaces: set[str] = field(default_factory=set)  # The kinds of thing so far: see `spaces.py`.

    def __post_init__(self) -> None:
        for column, kind in self.types.items():
            if kind not in TYPES:
                raise MollifierError(
                    f"--types gives {column!r} the type {kind!r}. Write COLUMN=TYPE, with one of "
                    f"{', '.join(TYPES)}."
                )

    def type_of(self, column: str) -> str | None:
        self.seen.add(column)
        return self.types.get(column) or ("date" if column in self.when else None)

    def skips(self, *names: str) -> bool:
        """Whether the user leaves out the table or column that has these names."""
        spellings = {name.casefold() for name in names}
        found = [word for word in self.skip if word.casefold() in spellings]
        self.seen.update(found)
        return bool(found) or self.types.get(names[0]) == "skip"

    def wants(self, title: str) -> bool:
        """Whether a table of a folder or a workbook is to be read."""
        named = [word for word in self.tables if word.casefold() == title.casefold()]
        self.seen.update([title, *named])
        return not self.skips(title) and bool(named or not self.tables)

    def check_all_used(self) -> None:
        """Refuse a misspelt column. Sources with no such columns, as test facts, need no check."""
        flags: dict[str, Iterable[str]] = {"--keys": self.keys, "--types": self.types}
        flags |= {"--tables": self.tables, "--skip": self.skip}
        flags |= {} if self.like else {"--when": self.when}  # New rows may be of one table alone.
        for flag, given in flags.items() if self.seen else ():
            for name in given:
                if name not in self.seen:
                    noun = {"--tables": "table", "--skip": "table or column"}.get(flag, "column")
                    hint = suggestion(name, self.seen)
                    raise MollifierError(f"{flag} names {name!r}, which is no {noun}.{hint}")


def words(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def assignments(given: Assignments) -> dict[str, str | None]:
    """Texts such as `a=b`, `a=` and `a` as a dictionary, with the values "b", "" and None."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    pairs = (re.split(r"\s*=\s*", text.strip(), maxsplit=1) for text in words(given))
    return {name: value[0] if value else None for name, *value in pairs}
