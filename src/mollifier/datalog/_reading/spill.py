"""Numbering and sorting more facts than memory holds. `Contents.numbered` does it for fewer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from mollifier._runtime import scratch
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.name_table import NameTable
from mollifier.datalog._reading.contents import (
    Contents,
    both_arities,
    warn_of_both,
    warn_of_twins,
)
from mollifier.datalog._reading.numbering import Numbering
from mollifier.errors import MollifierError

MOST_IN_MEMORY = 10_000_000  # Past this many rows, names are numbered on disk.
ROWS_IN_A_RUN = 1 << 18  # Rows whose names are sorted at once. More would be slower for each name.


class Spill:
    """Keeps the true facts of one part after another on disk, once they are many."""

    def __init__(self) -> None:
        self._passed, self._binary = 0, set[str]()

    @cached_property
    def _runs(self) -> "_Runs":
        return _Runs()

    def rest_of(self, part: Contents) -> Contents:
        """The part, without its facts if they are taken."""
        self._passed += len(part.rows) * (not part.tables)  # A later part may change their cells.
        if self._passed <= MOST_IN_MEMORY or part.has_scopes or part.unary or part.tables:
            return part
        self._binary.update(part.rows["relation"].unique())
        self._runs.add(part.rows)
        return replace(part, rows=part.rows.clear())

    def numbered(self, rest: Contents) -> Facts:
        """All that the parts said, given what `rest_of` left of them."""
        if not self._binary:
            return rest.numbered()
        rest = rest.unscoped()
        if both := rest.unary & self._binary:
            raise MollifierError(both_arities(min(both)))
        self._runs.add(rest.rows)
        facts = self._runs.named(replace(rest, rows=rest.rows.clear()).numbered())
        false = Graph(facts).numbered(Facts.of(facts.negatives))
        return _sorted(facts, self._runs, false[(false >= 0).all(axis=1)])


class _Runs:
    """Runs of rows on disk. Once they are `named`, each reads as three numbers and a weight."""

    def __init__(self) -> None:
        self._tape = scratch.Tape()
        self._entities, self._relations = Numbering(self._tape), Numbering(self._tape)
        self._places: list[tuple[slice, slice | None]] = []  # Of the numbers and of the weights.

    @property
    def is_weighted(self) -> bool:
        return any(weights for _, weights in self._places)

    def add(self, rows: pl.DataFrame) -> None:
        for run in rows.iter_slices(ROWS_IN_A_RUN):
            ends = self._entities.add(pl.concat([run["subject"], run["object"]]))
            links, weights = self._relations.add(run["relation"]), None
            if "weight" in run and run["weight"].count():
                given = run["weight"].fill_null(1).cast(pl.Float32)
                weights = self._tape.add(given.to_numpy().tobytes())
            self._places.append((self._tape.add(ends.tobytes() + links.tobytes()), weights))

    def named(self, facts: Facts) -> Facts:
        accented: list[str] = []

        def entities() -> Iterator[list[str]]:
            for names in self._entities.merged():
                accented.extend(names.filter(names.str.len_bytes() != names.str.len_chars()))
                for some in names.to_frame().iter_slices(ROWS_IN_A_RUN):
                    yield some.to_series().to_list()

        table, relations = NameTable.of_sorted(entities()), [*chain(*self._relations.merged())]
        warn_of_twins(chain(accented, relations))
        return replace(facts, entities=table, relations=relations)

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        for run, (numbers, weights) in enumerate(self._places):
            ranks = np.frombuffer(self._tape.read(numbers), np.int32).reshape(3, -1)
            subjects, objects = self._entities.numbers(run)[ranks[:2]]
            yield [
                *(subjects, self._relations.numbers(run)[ranks[2]], objects),
                np.frombuffer(self._tape.read(weights), np.float32)
                if weights
                else np.ones(len(subjects), np.float32),
            ]


def _sorted(facts: Facts, parts: _Runs, false: np.ndarray) -> Facts:
    """With the distinct rows that are not `false`, each at its highest weight."""
    sizes = (len(facts.entities), len(facts.relations), len(facts.entities))
    start = scratch.starts((part[0] for part in parts), sizes[0])
    runs = scratch.buckets(start, 2**62 // (sizes[1] * sizes[2]))
    triples, is_weighted = scratch.zeros((int(start[-1]), 3), np.int32), parts.is_weighted
    weights = scratch.zeros(len(triples) * is_weighted, np.float32)
    columns = [*triples.T, weights][: 3 + is_weighted]
    scratch.distribute((part[: len(columns)] for part in parts), start, runs, columns)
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
