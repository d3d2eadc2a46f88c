"""A table of facts: names, and triples of their numbers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from mollifier.datalog._graph.schema import Table
from mollifier.datalog._graph.terms import Terms

if TYPE_CHECKING:
    import polars as pl


Triples = Int32[np.ndarray, "facts 3"]  # Rows of (subject, relation, object) numbers.


class Attribute(NamedTuple):
    """One number or date for each entity that has one. A date is a fractional year."""

    of: Mapping[str, float]
    is_date: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Facts:
    """Distinct facts, as rows of (subject, relation, object) numbers.

    Names are sorted and so are rows, so that the order of a file's lines changes nothing.
    A unary fact `p(a)` is the row (a, p, a), with `p` in `unary`. A mention is a fact whose
    relation is a phrase such as "X borders Y", which is then in `phrases`.

    What else the sources said goes by name, and may be about entities that are in no fact.
    """

    entities: Sequence[str]
    relations: Sequence[str]
    triples: Int32[np.ndarray, "facts 3"]
    unary: frozenset[str] = frozenset()
    phrases: frozenset[str] = frozenset()
    weights: Float32[np.ndarray, " facts"] | None = None  # Each row's confidence, if any had one.
    negatives: Sequence[tuple[str, str, str]] = ()  # Facts that are known to be false, sorted.
    labels: Mapping[str, str] = field(default_factory=dict)  # What to show for a name.
    texts: Mapping[str, str] = field(default_factory=dict)  # Each entity's description.
    values: Mapping[str, Attribute] = field(default_factory=dict)  # By attribute.
    blank_nodes: frozenset[str] = frozenset()  # Names that mean nothing outside their RDF files.
    sources: Sequence[tuple[str, str]] = ()  # Each source, and how it was read, in words.
    tables: Sequence[Table] = ()  # The tables of entities that were read, with every cell.
    terms: Terms = field(default_factory=Terms)  # What names were in RDF or in a graph's export.
    when: tuple[str, ...] = ()  # The columns that date rows and facts.
    # With `when`, each row of the tables of facts: subject, relation, object, and `time` in
    # seconds since 1970 or null. Repeats are kept.
    events: "pl.DataFrame | None" = None

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str, str]]) -> "Facts":
        distinct = sorted(set(rows))
        entities = sorted({name for row in distinct for name in row[::2]})
        relations = sorted({row[1] for row in distinct})
        entity = {name: number for number, name in enumerate(entities)}
        relation = {name: number for number, name in enumerate(relations)}
        triples = [(entity[s], relation[r], entity[o]) for s, r, o in distinct]
        return cls(entities, relations, np.array(triples, np.int32).reshape(-1, 3))

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with the columns subject, relation and object, which `read` reads back.

        Weights add the column `weight`. Negatives add their rows, and the column `true`.
        """
        import polars as pl  # It takes a while to import, and a saved model opens without it.

        entities, relations = (
            pl.Series(list(names), dtype=pl.String) for names in (self.entities, self.relations)
        )
        s, r, o = self.triples.T
        frame = pl.DataFrame(
            {"subject": entities[s], "relation": relations[r], "object": entities[o]}
        )
        if self.negatives:
            false = pl.DataFrame(list(self.negatives), frame.schema, orient="row")
            frame = pl.concat([frame.with_columns(true=True), false.with_columns(true=False)])
        if self.weights is None:
            return frame
        weights = pl.Series(self.weights).extend_constant(None, len(self.negatives))
        return frame.with_columns(weight=weights)

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        names = f"{len(self.entities):,} entities, {len(self.relations):,} relations"
        return f"<Facts: {len(self):,} facts, {names}>"

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        for s, r, o in self.triples.tolist():
            yield self.entities[s], self.relations[r], self.entities[o]
