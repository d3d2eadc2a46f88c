"""A template's instantiations: the rules that it could become, ranked by how well they hold.

They are found by joining its body over all relations. Unlike the path miner's, a body may have any
shape, with constants, unary atoms and shared predicates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier.datalog._evidence.soft.plan import Mode, Shape, joins, plan
from mollifier.datalog._evidence.soft.program import Clause, Program
from mollifier.datalog._evidence.soft.tables import distinct, places_in_groups, starts_of
from mollifier.datalog._graph.index import Graph

_PATHS = 1_500_000  # A body with more groundings is counted on a sample. These take about a second.
_BRANCHES = 4  # Facts followed from one entity by one relation, after a body's first atom.
_PSEUDOCOUNT = 2  # Wrong predictions that every rule is charged with, so that rare ones rank lower.


class Instantiation(NamedTuple):
    """Predicates for a template, the head's first, and how often that rule is right."""

    predicates: tuple[int, ...]
    confidence: float


def instantiations(
    program: Program, template: Clause, rng: np.random.Generator
) -> Iterator[Instantiation]:
    """Those that give stored facts, the most useful first, with head relations taking turns."""
    found, correct, predictions = _counted(program, template, rng)
    confidence = correct / (predictions + _PSEUDOCOUNT)
    merit = correct * confidence
    order = np.lexsort((-merit, found[:, 0]))
    turn = 1 + places_in_groups(found[order, 0])
    for best in order[np.argsort(-merit[order] / turn**2, kind="stable")]:
        yield Instantiation(tuple(found[best].tolist()), float(confidence[best]))


def _counted(
    program: Program, template: Clause, rng: np.random.Generator
) -> tuple[Int[np.ndarray, "rules predicates"], np.ndarray, np.ndarray]:
    """Each instantiation that gives a stored fact, how many it gives, and how many facts in all."""
    shape, constants = program.shape(template.rule)
    subjects, objects, bodies = _groundings(program, shape, constants, template.predicates[1:], rng)
    examples, _ = distinct([*bodies.T, subjects, objects])
    subjects, objects, bodies = subjects[examples], objects[examples], bodies[examples]
    _, body = distinct([np.zeros_like(subjects), *bodies.T])
    rows, heads = _relations_between(program.graph, subjects, objects, rng)
    found = np.column_stack([heads, bodies[rows]])
    fits = ~program.graph.is_phrase[heads] & _fits(program, template.predicates, found)
    for place, terms in enumerate(shape.body, 1):
        if terms == shape.head or (terms[0],) * 2 == shape.head:
            fits &= found[:, place] != heads  # A fact would prove itself.
    examples, candidate = distinct(list(found[fits].T))
    predictions = np.bincount(body)[body[rows[fits][examples]]]
    return found[fits][examples], np.bincount(candidate), predictions


def _groundings(
    program: Program,
    shape: Shape,
    constants: list[int],
    predicates: tuple[int, ...],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, Int[np.ndarray, "groundings atoms"]]:
    """A sample of the ways that facts fit a body: the head's arguments, and the relations."""
    triples, entities = program.graph.triples, len(program.graph.entities)
    goal, steps = plan(shape, Mode((True, True)))
    columns = {t: np.array([e]) for t, e in zip(shape.constant_terms, constants, strict=True)}
    bodies = np.full((1, len(predicates)), -1, np.int32)
    for count, (step, side, _) in enumerate(joins(steps, list(columns))):
        assert step.place is not None
        facts = triples[_fits(program, predicates[step.place :][:1], triples[:, 1:2])]
        near, far = step.terms[side], step.terms[1 - side]
        if near in columns:
            branches = _BRANCHES if count and far not in columns else len(facts)
            facts = _thinned(facts, side, branches, rng)
            starts = starts_of(facts[:, 2 * side], entities)
            first, last = starts[columns[near]], starts[columns[near] + 1]
        else:
            first, last = np.zeros(len(bodies), int), np.full(len(bodies), len(facts))
        rows, chosen = _ranges(first, last, rng)
        columns, bodies = {t: column[rows] for t, column in columns.items()}, bodies[rows]
        subjects, bodies[:, step.place], objects = facts[chosen].T
        agrees = np.ones(len(rows), bool)
        for term, values in zip(step.terms, (subjects, objects), strict=True):
            agrees &= columns.setdefault(term, values) == values
        columns, bodies = {t: column[agrees] for t, column in columns.items()}, bodies[agrees]
    return columns[goal[0]], columns[goal[1]], bodies


def _fits(program: Program, predicates: tuple[int, ...], relations: np.ndarray) -> np.ndarray:
    """Whether each row of `relations` could stand for `predicates`."""
    fits = np.ones(len(relations), bool)
    for predicate, column in zip(predicates, relations.T, strict=True):
        fits &= program.arities[column] == program.arities[predicate]
        known = predicate < program.first_learned
        fits &= column == (predicate if known else relations[:, predicates.index(predicate)])
    return fits


def _thinned(facts: np.ndarray, side: int, branches: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted by the entity on one side, with a few facts of each relation, so hubs count less."""
    facts = rng.permutation(facts)
    _, run = distinct([facts[:, 2 * side], facts[:, 1]])
    order = np.argsort(run, kind="stable")
    return facts[order[places_in_groups(run[order]) < branches]]


def _relations_between(
    graph: Graph, subjects: np.ndarray, objects: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each stored fact that joins one of these pairs: the pair's place, and the relation."""
    keys = graph.triples[:, 0].astype(np.int64) * len(graph.entities) + graph.triples[:, 2]
    order = np.argsort(keys, kind="stable")
    wanted = subjects.astype(np.int64) * len(graph.entities) + objects
    first, last = (np.searchsorted(keys[order], wanted + more) for more in (0, 1))
    rows, places = _ranges(first, last, rng)
    return rows, graph.triples[order[places], 1]


def _ranges(
    first: np.ndarray, last: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Every (row, place) with the place between the row's `first` and `last`, or a sample."""
    ends = np.cumsum(last - first)
    total = int(ends[-1]) if len(ends) else 0
    picks = np.arange(total) if total <= _PATHS else np.sort(rng.integers(total, size=_PATHS))
    rows = np.searchsorted(ends, picks, side="right")
    return rows, picks + (last - ends)[rows]
