"""Counting what a chain rule gives, by sparse matrix products.

Mined rules are chains, and on a large graph each can give millions of facts. Products find those
tens of times as quickly as the solver's joins, and can be taken in the cheapest order.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import Rule

Link = tuple[str, bool]  # A relation, and whether it is followed from its object.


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
    """The pairs that a chain joins and how many of them `head` holds, or None past the limit."""
    matrices = [_matrix(facts, *link) for link in links]
    while len(matrices) > 1:
        place = int(np.argmin([_work(*pair).sum() for pair in pairwise(matrices)]))
        product = _product(matrices[place], matrices[place + 1], limit)
        if product is None:
            return None
        matrices[place : place + 2] = [product]
    return matrices[0].nnz, matrices[0].multiply(_matrix(facts, head, False)).nnz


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
