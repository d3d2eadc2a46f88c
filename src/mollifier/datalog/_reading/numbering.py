"""From names to numbers: what `Facts.of` does, at the speed of Polars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Int32

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import quoted
from mollifier.errors import MollifierError


class Named(NamedTuple):
    """Facts as text, in the columns subject, relation and object."""

    rows: pl.DataFrame
    unary: frozenset[str] = frozenset()
    phrases: frozenset[str] = frozenset()

    @classmethod
    def of(cls, facts: Facts) -> "Named":
        entities = pl.Series(list(facts.entities), dtype=pl.String)
        relations = pl.Series(list(facts.relations), dtype=pl.String)
        s, r, o = facts.triples.T
        rows = {"subject": entities[s], "relation": relations[r], "object": entities[o]}
        return cls(pl.DataFrame(rows), facts.unary, facts.phrases)


def numbered(parts: Sequence[Named]) -> Facts:
    """The facts of all the parts, sorted and distinct."""
    unary = frozenset[str]().union(*(part.unary for part in parts))
    for part in parts:
        if unary and (both := (unary - part.unary) & set(part.rows["relation"].unique())):
            raise MollifierError(both_arities(min(both)))
    rows = pl.concat([part.rows for part in parts])
    entities, ends = _ranks(pl.concat([rows["subject"], rows["object"]]))
    relations, links = _ranks(rows["relation"])
    subjects, objects = np.split(ends, 2)
    triples = _distinct([subjects, links, objects], (len(entities), len(relations), len(entities)))
    phrases = frozenset[str]().union(*(part.phrases for part in parts))
    return Facts(entities, relations, triples, unary, phrases)


def both_arities(predicate: str) -> str:
    return f"{quoted(predicate)} has one argument in some facts and two in others. Rename one kind."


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
    keys = np.sort(np.ravel_multi_index(columns, sizes))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack(np.unravel_index(keys, sizes), axis=1, dtype=np.int32)
