"""Profiles: the words that stand for each entity, gathered from the entities around it."""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from mollifier.datalog._evidence.text.comparisons import Whose
from mollifier.datalog._evidence.text.neighbours import Neighbours
from mollifier.datalog._evidence.text.search import largest, largest_products
from mollifier.datalog._evidence.text.words import Words, normalised, scaled
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import rows_of

UNSEEN = 2  # Added to the count under a share, so that 1 of 1 counts as a third and not as certain.
_PROFILES_KEPT = 48  # Cached profiles of directions: enough for every thread's current relation.


class Budgets(NamedTuple):
    """What bounds the work of a query, whatever the size of the graph. A model file keeps them."""

    terms: int = 64  # A profile that is gathered from other entities keeps its weightiest terms.
    holders: int = 500  # The index keeps, for each term, the entities in which it weighs most.
    candidates: int = 200  # Each feature of a query keeps its best candidates.


class Profile:
    """A row of terms for each entity. If gathered, it is made from `steps @ inner.table`."""

    def __init__(
        self,
        table: csr_array,
        budgets: Budgets,
        steps: csr_array | None = None,
        inner: "Profile | None" = None,
    ) -> None:
        self.table, self.steps, self.inner, self._budgets = table, steps, inner, budgets

    def rows(self, entities: np.ndarray) -> csr_array:
        """The terms by which these entities search an index."""
        return largest(self.table[entities], self._budgets.terms)

    @cached_property
    def index(self) -> csr_array:
        """A row of entities for each term."""
        return largest(self.table.T.tocsr(), self._budgets.holders)


class Profiles:
    """The profiles over one graph, each made when it is first needed."""

    def __init__(self, words: Words, graph: Graph, budgets: Budgets) -> None:
        self._words, self._graph, self._budgets = words, graph, budgets
        self._neighbours = Neighbours(graph)
        self._undirected = cache(self._make)
        self._directed = lru_cache(_PROFILES_KEPT)(self._make)
        self.fit = lru_cache(_PROFILES_KEPT)(self._fit)

    def of(self, whose: Whose, table: str, direction: int) -> Profile:
        """`direction` leads from an entity to its stored answers."""
        if whose in ("answers", "votes"):
            return self._directed(whose, table, direction)
        return self._undirected(whose, table, 0)

    def _make(self, whose: Whose, table: str, direction: int) -> Profile:
        if whose == "own":
            return Profile(self._words.table(table), self._budgets)
        inner = self.of("neighbours" if whose == "second neighbours" else "own", table, 0)
        if whose == "votes":
            return self._votes(inner, self._neighbours.answers(direction))
        steps = self._neighbours.answers(direction) if whose == "answers" else self._neighbours.all
        gathered = largest_products(steps, inner.table, self._budgets.terms)
        if table == "name_shares":  # A text mentions one neighbour's name, not their average.
            gathered = scaled(gathered, np.maximum(np.diff(steps.indptr), 1) ** -0.5)
        else:
            gathered = normalised(gathered)
        return Profile(gathered, self._budgets, steps, inner)

    def _votes(self, inner: Profile, answers: csr_array) -> Profile:
        """For each source and term, its share of all the stored answers that have the term."""
        sources = np.bincount(answers.indices, minlength=answers.shape[1])
        steps = csr_array(
            (1 / sources[answers.indices], answers.indices, answers.indptr), answers.shape
        )
        votes = (steps @ inner.table).astype(np.float32)
        votes.data /= (votes.sum(axis=0) + UNSEEN)[votes.indices]
        return Profile(votes, self._budgets, steps, inner)

    def _fit(self, direction: int) -> Float[np.ndarray, " entities"]:
        """The log of how much likelier its words make each entity to answer in a direction.

        It is 0 for those that already do, of which the priors say enough.
        """
        table, linked = self._words.text, self._graph.degrees > 0
        answers = np.bincount(self._graph.pairs(direction)[1], minlength=len(linked)) > 0
        usual = (answers.sum() + 1) / (linked.sum() + 1)
        rows, terms, size = rows_of(table), table.indices, table.shape[1]
        answering, holders = (np.bincount(terms, e[rows], size)[terms] for e in (answers, linked))
        ratios = (answering / usual + UNSEEN) / (holders - linked[rows] + UNSEEN)
        weighed = np.bincount(rows, table.data * np.log(ratios), len(linked))
        return (weighed / np.maximum(table.sum(axis=1), 1) * ~answers).astype(np.float32)
