"""Numbering and sorting more facts than memory holds. `Contents.numbered` does it for fewer."""

from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from mollifier._runtime import scratch
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.name_table import NameTable
from mollifier.datalog._reading.contents import (
    TRIPLE,
    Contents,
    both_arities,
    warn_of_both,
    warn_of_twins,
)
from mollifier.errors import MollifierError

MOST_IN_MEMORY = 10_000_000  # Rows of text.


class _Codes:
    """A number for each name, in the order that they come."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        self._keeper = pl.Series([], dtype=pl.Categorical(self._categories))  # Or they are lost.

    def of(self, names: pl.Series) -> np.ndarray:
        return names.cast(self._keeper.dtype).to_physical().to_numpy()

    def sorted(self, used: list[np.ndarray]) -> tuple[pl.Series, np.ndarray]:
        """The names in order, and each code's place among them. Polars leaves some codes out."""
        names = self._categories.to_series()
        is_used = np.zeros(len(names), bool)
        for codes in used:
            is_used[codes] = True
        order = names.arg_sort().to_numpy()
        order = order[is_used[order]]
        ranks = np.zeros(len(names), np.int32)
        ranks[order] = np.arange(len(order), dtype=np.int32)
        return names[order], ranks


class Spill:
    """Keeps the true facts of one part after another on disk, once they are many."""

    def __init__(self) -> None:
        self._entities, self._relations = _Codes(), _Codes()
        self._parts: list[np.ndarray] = []  # The three codes, and perhaps the bits of a weight.
        self._passed = 0

    def rest_of(self, part: Contents) -> Contents:
        """The part, without its facts if they are taken."""
        self._passed += len(part.rows)
        if self._passed <= MOST_IN_MEMORY or part.has_scopes or part.unary:
            return part
        self._take(part.rows)
        return replace(part, rows=part.rows.clear())

    def numbered(self, rest: Contents) -> Facts:
        """All that the parts said, given what `rest_of` left of them."""
        if not self._parts:
            return rest.numbered()
        rest, (binary, _) = rest.unscoped(), self._relations.sorted([p[1] for p in self._parts])
        if both := rest.unary.intersection(binary):
            raise MollifierError(both_arities(min(both)))
        self._take(rest.rows)
        facts = replace(rest, rows=rest.rows.clear()).numbered()
        facts = self._named(facts)
        false = Graph(facts).numbered(Facts.of(facts.negatives))
        return _sorted(facts, self._parts, false[(false >= 0).all(axis=1)])

    def _take(self, rows: pl.DataFrame) -> None:
        coders = (self._entities, self._relations, self._entities)
        columns = [codes.of(rows[name]) for codes, name in zip(coders, TRIPLE, strict=True)]
        if "weight" in rows and rows["weight"].count():
            columns.append(rows["weight"].fill_null(1).cast(pl.Float32).to_numpy())
        if len(rows):
            part = scratch.on_disk((len(columns), len(rows)), np.int32)
            self._parts.append(np.stack([column.view(np.int32) for column in columns], out=part))

    def _named(self, facts: Facts) -> Facts:
        """With the names in order. The parts' codes become places among them."""
        entities, ends = self._entities.sorted([p[end] for p in self._parts for end in (0, 2)])
        relations, links = self._relations.sorted([part[1] for part in self._parts])
        for part in self._parts:
            for codes, ranks in zip(part, (ends, links, ends), strict=False):
                codes[:] = ranks[codes]
        accented = entities.filter(entities.str.len_bytes() != entities.str.len_chars())
        warn_of_twins(chain(accented, relations))
        slices = entities.to_frame().iter_slices(1 << 18)
        table = NameTable.of_sorted(each.to_series().to_list() for each in slices)
        return replace(facts, entities=table, relations=relations.to_list())


def _sorted(facts: Facts, parts: list[np.ndarray], false: np.ndarray) -> Facts:
    """With the distinct rows that are not `false`, each at its highest weight."""
    sizes = (len(facts.entities), len(facts.relations), len(facts.entities))
    start = scratch.starts((part[0] for part in parts), sizes[0])
    runs = scratch.buckets(start, 2**62 // (sizes[1] * sizes[2]))
    triples, is_weighted = (
        scratch.zeros((int(start[-1]), 3), np.int32),
        any(len(p) > 3 for p in parts),
    )
    weights = scratch.zeros(len(triples) * is_weighted, np.float32)
    columns = [*triples.T, weights][: 3 + is_weighted]
    rows = ([*part[:3], _weights(part)][: len(columns)] for part in parts)
    scratch.distribute(rows, start, runs, columns)
    end, denied = 0, list[tuple[str, str, str]]()
    for run in runs:
        own, shape = slice(start[run.start], start[run.stop]), (run.stop - run.start, *sizes[1:])
        wrong = false[(false[:, 0] >= run.start) & (false[:, 0] < run.stop)]
        keys, barred = (
            np.ravel_multi_index((s - run.start, r, o), shape)
            for s, r, o in (triples[own].T, wrong.T)
        )
        order = np.lexsort((-weights[own], keys)) if is_weighted else None
        keys = np.sort(keys) if order is None else keys[order]
        is_kept = (np.diff(keys, prepend=-1) != 0) & ~np.isin(keys, barred)
        denied += replace(facts, triples=wrong[np.isin(barred, keys)]) if len(wrong) else ()
        kept = slice(end, end := end + int(np.count_nonzero(is_kept)))
        triples[kept] = np.column_stack(np.unravel_index(keys[is_kept], shape))
        triples[kept, 0] += run.start
        if order is not None:
            weights[kept] = weights[own][order[is_kept]]
    if denied:
        warn_of_both(len(denied), denied[0])
    return replace(facts, triples=triples[:end], weights=weights[:end] if is_weighted else None)


def _weights(part: np.ndarray) -> np.ndarray:
    ones = np.broadcast_to(np.float32(1), part.shape[1])
    return part[3].view(np.float32) if len(part) > 3 else ones
