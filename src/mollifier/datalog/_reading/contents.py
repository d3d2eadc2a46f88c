"""What sources say, as frames of text, and how it all becomes one `Facts`."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, filterfalse
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Int32

from mollifier._runtime.progress import log
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.measurements import Measurements
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._graph.terms import Terms
from mollifier.datalog._language.syntax import Atom, quoted
from mollifier.datalog._reading.columns import counted
from mollifier.errors import MollifierError

TRIPLE = ("subject", "relation", "object")
_FRAMES = ("rows", "false", "labels", "texts", "values")
_ENDS = pl.col("^(subject|object)$")
_MARK = "\0"  # A name that belongs to a scope is written MARK scope MARK name until it is numbered.
PART = "\x1f"  # Until then, this stands between the parts of a composite ID of Neo4j's.


def triples(rows: Sequence[Sequence[str]] = ()) -> pl.DataFrame:
    return pl.DataFrame(list(rows), dict.fromkeys(TRIPLE, pl.String), orient="row")


def pairs(texts: Mapping[str, str] | None = None) -> pl.DataFrame:
    columns = {"subject": list(texts or ()), "text": list((texts or {}).values())}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def measurements() -> pl.DataFrame:
    return pl.DataFrame(schema={"subject": str, "value": float, "attribute": str, "is_date": bool})


def scoped(scope: str, name: Any) -> Any:
    """A name, or a column of names, that means something only in its file or its ID space."""
    return f"{_MARK}{scope}{_MARK}" + name if scope else name


@dataclass(frozen=True)
class Contents:
    """What one source or several say, by name."""

    rows: pl.DataFrame = field(default_factory=triples)  # True facts, perhaps with a `weight`.
    false: pl.DataFrame = field(default_factory=triples)
    labels: pl.DataFrame = field(default_factory=pairs)
    texts: pl.DataFrame = field(default_factory=pairs)
    values: pl.DataFrame = field(default_factory=measurements)
    unary: frozenset[str] = frozenset()
    phrases: frozenset[str] = frozenset()
    reading: Sequence[str] = ()  # How the source was understood, a sentence for each part.
    judged: bool = False  # Whether the source says of each row if it is true.
    has_scopes: bool = False
    blank_nodes: frozenset[str] = frozenset()
    measured: Sequence[tuple[str, Attribute]] = ()  # More values, as whole columns.
    tables: Sequence[Table] = ()
    terms: Terms = field(default_factory=Terms)
    events: pl.DataFrame | None = None  # True facts with their `time`, if a column dates them.
    roles: Sequence[int] = ()  # In a table of facts, the columns that they were read from.

    @classmethod
    def of(cls, facts: Facts) -> "Contents":
        return cls(
            replace(facts, negatives=()).to_frame(),
            triples(facts.negatives),
            pairs(facts.labels),
            pairs(facts.texts),
            measurements(),
            facts.unary,
            facts.phrases,
            judged=bool(facts.negatives),
            blank_nodes=facts.blank_nodes,
            measured=list(facts.values.items()),
            tables=facts.tables,
            terms=facts.terms,
            events=facts.events,
        )

    @classmethod
    def joined(cls, parts: Iterable["Contents"]) -> "Contents":
        parts = [cls(), *parts]
        unary = frozenset[str]().union(*(part.unary for part in parts))
        for part in parts:
            if unary and (both := (unary - part.unary) & set(part.rows["relation"].unique())):
                raise MollifierError(both_arities(min(both)))
        rows, false, labels, texts, values = (
            pl.concat([getattr(part, name) for part in parts], how="diagonal_relaxed")
            for name in _FRAMES
        )
        events = [part.events for part in parts if part.events is not None]
        return cls(
            *(rows, false, labels, texts, values, unary),
            phrases=frozenset[str]().union(*(part.phrases for part in parts)),
            reading=[sentence for part in parts for sentence in part.reading],
            judged=any(part.judged for part in parts),
            has_scopes=any(part.has_scopes for part in parts),
            blank_nodes=frozenset[str]().union(*(part.blank_nodes for part in parts)),
            measured=[each for part in parts for each in part.measured],
            tables=[table for part in parts for table in part.tables],
            terms=Terms.joined(part.terms for part in parts),
            events=pl.concat(events) if events else None,
        )

    def __bool__(self) -> bool:
        return any(len(getattr(self, name)) for name in (*_FRAMES, "measured", "tables"))

    def saying(self, *sentences: str) -> "Contents":
        """The same, with these sentences first in its reading."""
        return replace(self, reading=[*sentences, *self.reading])

    def unscoped(self, taken: Iterable[str] = ()) -> "Contents":
        """The same, with each scoped name as it was written, or renamed where it collides."""
        if not self.has_scopes:
            return self
        columns = [column for name in _FRAMES for column in getattr(self, name).select(_ENDS)]
        columns += [table.rows for table in self.tables]
        written = pl.concat(columns).unique(maintain_order=True).to_list()
        whole = _whole_ids(written)
        names = _plain_names([*(whole.get(name, name) for name in written), *taken])
        names |= {name: names.get(joined, joined) for name, joined in whole.items()}
        blank = self.blank_nodes.union(name for name in names.values() if name.startswith("_:"))
        return replace(self.renamed(names), has_scopes=False, blank_nodes=blank)

    def renamed(self, names: Mapping[str, str]) -> "Contents":
        frames = {name: getattr(self, name).with_columns(_ENDS.replace(names)) for name in _FRAMES}
        measured = [
            (name, Attribute(Measurements(list(_renamed_parts(of, names))), is_date))
            for name, (of, is_date) in self.measured
        ]
        tables = [_renamed_table(table, names) for table in self.tables]
        return replace(self, **frames, measured=measured, tables=tables)

    def attributes(self) -> dict[str, Attribute]:
        """All the values, by attribute."""
        listed = [
            (
                str(name),
                Attribute(Measurements([(each["subject"], each["value"])]), each["is_date"].any()),
            )
            for (name,), each in self.values.group_by("attribute", maintain_order=True)
        ]
        found: dict[str, Attribute] = {}
        for name, (of, is_date) in (*self.measured, *listed):
            old = found.get(name)
            found[name] = Attribute(Measurements.of(old.of) | of if old else of, is_date)
        return found

    def numbered(self) -> Facts:
        """The facts, sorted and distinct: what `Facts.of` gives, at the speed of Polars."""
        whole = self.unscoped()
        rows = _without(whole.rows, whole.false)
        entities, ends = _ranks(pl.concat([rows["subject"], rows["object"]]))
        relations, links = _ranks(rows["relation"])
        subjects, objects = np.split(ends, 2)
        warn_of_twins(chain(entities, relations))
        columns = [subjects, links, objects]
        weights = None
        if "weight" in rows and rows["weight"].count():
            numbers = pl.DataFrame(columns, TRIPLE).with_columns(rows["weight"].fill_null(1))
            strongest = numbers.group_by(TRIPLE).max().sort(TRIPLE)
            weights = strongest["weight"].cast(pl.Float32).to_numpy()
        texts = whole.texts.unique(maintain_order=True).group_by("subject", maintain_order=True)
        return Facts(
            entities,
            relations,
            _distinct(columns, (len(entities), len(relations), len(entities))),
            self.unary,
            self.phrases,
            weights,
            negatives=whole.false.unique().sort(TRIPLE).rows(),
            labels=dict(whole.labels.unique("subject", keep="first", maintain_order=True).rows()),
            texts=dict(texts.agg(pl.col("text").str.join(", ")).rows()),
            values=whole.attributes(),
            blank_nodes=whole.blank_nodes,
            terms=whole.terms,
            tables=whole.tables,
        )


def _renamed_parts(
    values: Mapping[str, float], names: Mapping[str, str]
) -> Iterator[tuple[pl.Series, pl.Series]]:
    return ((entities.replace(names), each) for entities, each in Measurements.of(values).parts)


def _renamed_table(table: Table, names: Mapping[str, str]) -> Table:
    columns = [
        replace(each, values=each.values.replace(names)) if each.type == "link" else each
        for each in table.columns
    ]
    return replace(table, rows=table.rows.replace(names), columns=columns)


def both_arities(predicate: str) -> str:
    return f"{quoted(predicate)} has one argument in some facts and two in others. Rename one kind."


def _whole_ids(names: Sequence[str]) -> dict[str, str]:
    """Composite IDs with their parts run together, as Neo4j has them, unless two would be one."""
    composite = [name for name in names if PART in name]
    are_distinct = len({name.replace(PART, "") for name in composite}) == len(composite)
    return {name: name.replace(PART, "" if are_distinct else ",") for name in composite}


def _plain_names(names: Sequence[str]) -> dict[str, str]:
    """A final name for each scoped one.

    A blank node whose label is taken gets a number. If two of Neo4j's ID spaces share a name,
    every name in a space becomes `SPACE/NAME`.
    """
    parts = {name: name.split(_MARK, 2)[1:] for name in names if name.startswith(_MARK)}
    spaced = [name for _, name in parts.values() if not name.startswith("_:")]
    spaces_collide = len(set(spaced)) < len(spaced)
    if spaces_collide:
        log.warning("Some ID spaces share identifiers, so their entities are named SPACE/ID.")
    taken, plain = set(names), {}
    for marked, (scope, name) in parts.items():
        if not name.startswith("_:"):
            plain[marked] = f"{scope}/{name}" if spaces_collide else name
            continue
        plain[marked], copies = name, 1
        while plain[marked] in taken:
            copies += 1
            plain[marked] = f"{name}~{copies}"
        taken.add(plain[marked])
    return plain


def warn_of_twins(names: Iterable[str]) -> None:
    """Warn of names that look alike, as `é` is one character in one and two in the other."""
    accented = set(filterfalse(str.isascii, names))
    for name in sorted(name for name in accented if not unicodedata.is_normalized("NFC", name)):
        if unicodedata.normalize("NFC", name) in accented:
            log.warning(
                "%r is written in two Unicode forms, which are two names. Normalise the text.", name
            )
            return


def _without(rows: pl.DataFrame, false: pl.DataFrame) -> pl.DataFrame:
    both = rows.join(false, TRIPLE, "semi").select(TRIPLE).unique() if len(false) else false
    if both.is_empty():
        return rows
    warn_of_both(len(both), both.sort(TRIPLE).row(0))
    return rows.join(both, TRIPLE, "anti")


def warn_of_both(count: int, example: Sequence[str]) -> None:
    subject, relation, object_ = example
    log.warning(
        "Taking as false %s given as both true and false, such as %s.",
        *(counted(count, "fact"), Atom(relation, (subject, object_))),
    )


def _ranks(names: pl.Series) -> tuple[list[str], Int32[np.ndarray, " names"]]:
    """The distinct names in order, and where each of `names` stands among them."""
    coded = names.cast(pl.Categorical(pl.Categories.random()))  # Each name is hashed once.
    distinct = coded.unique()
    texts = distinct.cast(pl.String)
    order = texts.arg_sort()
    codes = distinct.to_physical()[order].to_numpy()
    ranks = np.empty(codes.max(initial=0) + 1, np.int32)
    ranks[codes] = np.arange(len(codes))
    return texts[order].to_list(), ranks[coded.to_physical().to_numpy()]


def _distinct(columns: list[np.ndarray], sizes: tuple[int, ...]) -> Int32[np.ndarray, "facts 3"]:
    """Sorted, distinct rows. Packed into one number each, they sort many times as quickly."""
    if not 0 < np.prod(sizes, dtype=float) < 2.0**62:
        return np.unique(np.column_stack(columns), axis=0)
    keys = np.ravel_multi_index(columns, sizes)
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    rows = np.empty((len(keys), len(sizes)), np.int32)
    for place in reversed(range(len(sizes))):
        np.divmod(keys, sizes[place], out=(keys, rows[:, place]), casting="unsafe")
    return rows
