"""Counting what a chain rule gives, by sparse matrix products.

Mined rules are chains, and on a large graph each can give millions of facts. Products find those
tens of times as quickly as the solver's joins, and can be taken in the cheapest order.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from mollifier._runtime.jit import kernel, stand_in
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import Rule

Link = tuple[str, bool]  # A relation, and whether it is followed from its object.

_FEW_STEPS = 3_000_000  # Facts times edges: a bound on a search that Python makes quickly.


def as_chain(rule: Rule) -> list[Link] | None:
    """The body as one path from the head's subject to its object, if that is what it is."""
    atoms = (rule.head, *rule.body)
    if any(len(atom.arguments) != 2 or len(set(atom.variables())) != 2 for atom in atoms):
        return None
    (at, end), waiting, links = rule.head.arguments, list(rule.body), []
    while at != end:
        onward = [atom for atom in waiting if at in atom.arguments]
        if len(onward) != 1:
            return None
        waiting.remove(atom := onward[0])
        backwards = atom.arguments[1] == at
        links.append((atom.predicate, backwards))
        at = atom.arguments[not backwards]
    return None if waiting else links


def count_chain(head: str, links: list[Link], facts: Facts, limit: int) -> tuple[int, int] | None:
    """The pairs that a chain joins and how many of them `head` holds, or None past the limit.

    A stored pair counts only if some path joins it without its own fact.
    """
    steps = [_matrix(facts, *link) for link in links]
    matrices = list(steps)
    while len(matrices) > 1:
        place = int(np.argmin([_work(*pair).sum() for pair in pairwise(matrices)]))
        product = _product(matrices[place], matrices[place + 1], limit)
        if product is None:
            return None
        matrices[place : place + 2] = [product]
    stored = np.array(matrices[0].multiply(_matrix(facts, head, False)).nonzero(), np.int64)
    correct = stored.shape[1]
    if any(relation == head for relation, _ in links):
        both = sparse.vstack([*steps, *(step.T.tocsr() for step in steps)], format="csr")
        ways = np.array([backwards if relation == head else -1 for relation, backwards in links])
        edges = both.indptr.astype(np.int64), both.indices.astype(np.int32)
        correct = _count_joined(*edges, ways.astype(np.int64), *stored.copy())
    return matrices[0].nnz - stored.shape[1] + correct, correct


@kernel
def _joined_without_own_fact(
    starts: np.ndarray,
    targets: np.ndarray,
    ways: np.ndarray,
    subjects: np.ndarray,
    objects: np.ndarray,
) -> int:
    """Search from both ends of each fact, always from the cheaper, and count those that meet.

    The edges are those of each link in turn, and then of each link backwards. A link's way is 0 if
    it follows the head's relation, 1 if it follows that backwards, and otherwise -1.
    """
    length = len(ways)
    size = (len(starts) - 1) // (2 * length)
    frontiers, marks = np.empty((3, size), np.int32), np.zeros((2, size), np.int64)
    sizes, links, stamps, work = np.zeros((4, 2), np.int64)  # For each end.
    joined, clock = 0, 0
    for fact in range(len(subjects)):
        ends, met = (subjects[fact], objects[fact]), False
        links[0], links[1] = 0, length - 1
        for end in range(2):
            clock += 1
            frontiers[end, 0], sizes[end], stamps[end], marks[end, ends[end]] = (
                ends[end],
                1,
                clock,
                clock,
            )
        while links[0] <= links[1]:
            for end in range(2):
                first, work[end] = (end * length + links[end]) * size, 0
                for entity in frontiers[end, : sizes[end]]:
                    work[end] += starts[first + entity + 1] - starts[first + entity]
            end = int(work[1] < work[0])
            way, first = ways[links[end]], (end * length + links[end]) * size
            tail, head = (-1, -1) if way < 0 else (ends[way ^ end], ends[way ^ end ^ 1])
            is_last, found, clock = links[0] == links[1], 0, clock + 1
            for entity in frontiers[end, : sizes[end]]:
                for target in targets[starts[first + entity] : starts[first + entity + 1]]:
                    if marks[end, target] != clock and (entity != tail or target != head):
                        marks[end, target], frontiers[2, found] = clock, target
                        found += 1
                        met |= is_last and marks[1 - end, target] == stamps[1 - end]
                if met:
                    break
            for place in range(found):
                frontiers[end, place] = frontiers[2, place]
            sizes[end], stamps[end] = found, clock
            links[end] += 1 - 2 * end
        joined += met
    return joined


def _joined_in_python(starts: np.ndarray, targets: np.ndarray, *others: np.ndarray) -> int:
    if len(targets) * len(others[-1]) > _FEW_STEPS:
        return NotImplemented
    return int(_joined_without_own_fact.python(starts.tolist(), targets.tolist(), *others))


_count_joined = stand_in(_joined_in_python)(_joined_without_own_fact)


def _matrix(facts: Facts, relation: str, backwards: bool) -> sparse.csr_array:
    binary = relation in facts.relations and relation not in facts.unary
    number = facts.relations.index(relation) if binary else -1
    subjects, _, objects = facts.triples[facts.triples[:, 1] == number].T
    ends = (objects, subjects) if backwards else (subjects, objects)
    return sparse.csr_array((np.ones(len(subjects), bool), ends), shape=[len(facts.entities)] * 2)


def _work(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """For each row of a product, the paths that lead from it."""
    return left @ np.diff(right.indptr).astype(np.int64)


def _product(
    left: sparse.csr_array, right: sparse.csr_array, limit: int
) -> sparse.csr_array | None:
    """Multiply in blocks of rows that cannot hold much more than `limit` pairs each."""
    blocks = np.cumsum(np.minimum(_work(left, right), right.shape[1])) // max(1, limit)
    parts, pairs = [], 0
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(blocks)) + 1, len(blocks)]):
        parts.append(left[start:stop] @ right)
        pairs += parts[-1].nnz
        if pairs > limit:
            return None
    return sparse.vstack(parts, format="csr")
