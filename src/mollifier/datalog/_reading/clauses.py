"""Datalog facts, with ProbLog's probabilities and negated facts."""

from dataclasses import replace

import polars as pl

from mollifier.datalog._language.parser import Fact, parse_facts
from mollifier.datalog._reading.contents import TRIPLE, Contents, both_arities
from mollifier.datalog._reading.edges import sorted_by_truth
from mollifier.datalog._reading.files import File
from mollifier.errors import MollifierError

_SCHEMA = dict.fromkeys(TRIPLE, pl.String) | {"weight": pl.Float64, "true": pl.Boolean}
_BATCH = 10_000  # Rows that are Python objects at one time.


def clauses(file: File) -> Contents:
    """A fact `p(a)` is the row (a, p, a), with `p` among the unary relations."""
    frames = []
    predicates: dict[int, set[str]] = {1: set(), 2: set()}
    rows: list[tuple[str, str, str, float | None, bool]] = []
    for clause in parse_facts(file.text(), file.name):
        weight, true = None, True
        if isinstance(clause, Fact):
            atom, weight, true = clause
            clause = [[atom.predicate, *map(str, atom.arguments)]]
        for predicate, *ends in clause:
            predicates[len(ends)].add(predicate)
            rows.append((ends[0], predicate, ends[-1], weight, true and weight != 0))
        if len(rows) > _BATCH:
            frames.append(pl.DataFrame(rows, _SCHEMA, orient="row"))
            rows = []
    if both := predicates[1] & predicates[2]:
        raise MollifierError(f"{file.name}: {both_arities(min(both))}")
    frame = pl.concat([*frames, pl.DataFrame(rows, _SCHEMA, orient="row")])
    weighted = ", with each probability as its fact's weight" * bool(frame["weight"].count())
    contents = sorted_by_truth(frame.drop("true") if frame["true"].all() else frame)
    return replace(contents, unary=frozenset(predicates[1])).saying(f"Datalog facts{weighted}.")
