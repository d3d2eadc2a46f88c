"""Where training starts: templates at rules that hold, and entities near those they are linked to.

The best proof alone carries the gradient, so a template that starts at random rarely finds its rule.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from jaxtyping import Float, Int

from mollifier.datalog._graph import Graph
from mollifier.datalog._soft.plan import Mode, Shape, joins, plan
from mollifier.datalog._soft.program import Program
from mollifier.datalog._soft.symbols import H, Symbols
from mollifier.datalog._soft.tables import distinct, starts_of

_PATHS = 1_500_000  # Groundings of one template's body that are counted. More are sampled.
_BRANCHES = 4  # Facts followed from one entity by one relation, after a body's first atom.


class Filling(NamedTuple):
    """Predicates for a template, the head's first, and how often that rule is right."""

    predicates: tuple[int, ...]
    confidence: float


@torch.no_grad()
def start_from_data(symbols: Symbols, rng: np.random.Generator) -> None:
    program = symbols.program
    named = symbols(program).predicates.vectors
    number, taken = len(program.rules), set[tuple[Shape, tuple[int, ...]]]()
    for template in program.templates:
        copies = range(number, number + template.copies)
        number += template.copies
        if not copies or max(program.clauses[copies[0]].predicates) < program.first_learned:
            continue
        shape = program.shape(template.rule)[0]
        fillings = _fillings(program, copies[0], rng)
        fresh = (filling for filling in fillings if (shape, filling.predicates) not in taken)
        for copy, filling in zip(copies, fresh, strict=False):
            taken.add((shape, filling.predicates))
            _fill(symbols, named, copy, filling)
    if H("SM", 0):
        symbols.entities.copy_(torch.from_numpy(_smoothed(symbols.entities.numpy(), program.graph)))


def _fill(symbols: Symbols, named: torch.Tensor, clause: int, filling: Filling) -> None:
    """Move a copy's predicates toward the filling's: its head the nearer, the surer the rule."""
    first = symbols.program.first_learned
    predicates = symbols.program.clauses[clause].predicates
    shares = [
        H("HS", 0.5) + (H("BS", 0.95) - H("HS", 0.5)) * filling.confidence,
        *[H("BS", 0.95)] * (len(predicates) - 1),
    ]
    for predicate, relation, share in zip(predicates, filling.predicates, shares, strict=True):
        if predicate >= first:
            row = symbols.learned[predicate - first]
            if symbols.settings.attention:
                row.zero_()
                row[relation] = np.log(first * share / (1 - share))
            else:
                row.lerp_(named[relation], share)


def _fillings(program: Program, clause: int, rng: np.random.Generator) -> Iterator[Filling]:
    """The rules that a template could become, the most useful first, with heads taking turns."""
    rule, predicates = program.clauses[clause]
    shape, constants = program.shape(rule)
    subjects, objects, bodies = _groundings(program, shape, constants, predicates[1:], rng)
    if not len(subjects):
        return
    examples, _ = distinct([*bodies.T, subjects, objects])
    subjects, objects, bodies = subjects[examples], objects[examples], bodies[examples]
    _, body = distinct(list(bodies.T))
    rows, heads = _relations_between(program.graph, subjects, objects)
    filled = np.column_stack([heads, bodies[rows]])
    is_goal = program.graph.is_goal[heads] | program.graph.is_unary[heads]
    fits = is_goal & _fits(program, predicates, filled)
    for place, terms in enumerate(shape.body, 1):
        if terms == shape.head:
            fits &= filled[:, place] != heads
    examples, candidate = distinct(list(filled[fits].T))
    correct = np.bincount(candidate)
    confidence = correct / (np.bincount(body)[body[rows[fits][examples]]] + 2)
    filled, merit = filled[fits][examples], correct * confidence
    order = np.lexsort((-merit, filled[:, 0]))
    turn = (
        1 + np.arange(len(order)) - starts_of(filled[order, 0], program.identity)[filled[order, 0]]
    )
    for best in order[np.argsort(-merit[order] / turn**2, kind="stable")]:
        yield Filling(tuple(filled[best].tolist()), float(confidence[best]))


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
    """Sorted by the entity on one side, with a few facts for each relation, so hubs count little."""
    facts = rng.permutation(facts)
    examples, run = distinct([facts[:, 2 * side], facts[:, 1]])
    order = np.argsort(run, kind="stable")
    place = np.arange(len(run)) - starts_of(run[order], len(examples))[run[order]]
    return facts[order[place < branches]]


def _relations_between(
    graph: Graph, subjects: np.ndarray, objects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each stored fact that joins one of these pairs: the pair's place, and the relation."""
    keys = graph.triples[:, 0].astype(np.int64) * len(graph.entities) + graph.triples[:, 2]
    order = np.argsort(keys, kind="stable")
    wanted = subjects.astype(np.int64) * len(graph.entities) + objects
    first, last = (np.searchsorted(keys[order], wanted + more) for more in (0, 1))
    rows, places = _ranges(first, last, np.random.default_rng(0))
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


def _smoothed(vectors: Float[np.ndarray, "entities dimension"], graph: Graph) -> np.ndarray:
    """Blend each vector with those of linked entities, and keep its length."""
    subjects, _, objects = graph.triples.T
    ones = np.ones(len(subjects), np.float32)
    links = scipy.sparse.csr_array((ones, (subjects, objects)), shape=(len(vectors),) * 2)
    links = (links + links.T).sign()
    degree = links.sum(1)[:, None] + 1
    length = np.linalg.norm(vectors, axis=1, keepdims=True).mean()
    for _ in range(int(H("SM", 1))):
        vectors = vectors * H("SELF", 1) / degree ** H("DG", 0.5) + links @ (
            vectors / degree ** H("DG", 0.5)
        )
        vectors = vectors - vectors.mean(0)
        vectors *= length / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return vectors.astype(np.float32)
