"""What a source's names were in its own format, so that predictions can be written back to it.

What the nodes of a property graph need is in their tables: keys, labels and declared types.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

XSD = "http://www.w3.org/2001/XMLSchema#"


@dataclass(frozen=True)
class Terms:
    """A literal's tag is `@en`, a datatype's IRI, or the short name of one of XML Schema's."""

    literals: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # Tags, by relation.
    # The text of each literal whose name in the facts differs from it.
    texts: Mapping[str, str] = field(default_factory=dict)
    bases: Mapping[str, str] = field(default_factory=dict)  # For names that are relative IRIs.
    id_spaces: Sequence[str] = ()  # Neo4j's. Where they share IDs, an entity is named SPACE/ID.

    @classmethod
    def joined(cls, parts: Iterable["Terms"]) -> "Terms":
        parts = list(parts)
        literals: dict[str, dict[str, str]] = {}
        for relation, tags in (each for part in parts for each in part.literals.items()):
            literals.setdefault(relation, {}).update(tags)
        return cls(
            literals,
            {name: text for part in parts for name, text in part.texts.items()},
            {name: base for part in parts for name, base in part.bases.items()},
            sorted({space for part in parts for space in part.id_spaces}),
        )

    def to_json(self) -> dict[str, Any]:
        """What `Terms(**…)` takes."""
        return asdict(self)
