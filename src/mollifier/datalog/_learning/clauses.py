"""The clauses that may belong in a program: bodies grown a goal at a time, against the examples.

A body keeps the values that its variables take for each example, as FOIL does (Quinlan 1990). One
that covers no wanted example is dropped with all that would grow from it.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._graph.tables import spread
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Variable

Facts = Int[np.ndarray, "facts arity"]
Literal = tuple[Predicate, tuple[int, ...]]  # Its variables are numbers, and the head's are first.

DIFFERENT = Predicate("\\=", 2)
LONGEST_BODY = 5

_NAMES = "XYZWVUT"
_MOST_ROWS = 200_000  # A body with more values than this relates almost everything.


class Candidate(NamedTuple):
    """A clause, and how many true and false examples it covers."""

    rule: Rule
    true: int
    false: int


class Refiner:
    """Bodies for one `head`, over the `known` facts of each predicate, with things as numbers."""

    def __init__(
        self,
        head: Predicate,
        examples: Facts,
        is_true: Bool[np.ndarray, " facts"],
        known: Mapping[Predicate, Facts],
    ) -> None:
        self.work = 0  # The rows that it has looked at, with a thousand for each look.
        self._head, self._is_true = head, is_true
        self._start = [np.arange(len(examples)), *examples.T]
        self._sorted = {
            (predicate, way): np.sort(_keys(*facts.T[:: -1 if way else 1]))
            for predicate, facts in known.items()
            for way in range(predicate.arity)
        }
        self._predicates = list(known)

    def candidates(self, length: int, budget: float, false_share: float) -> list[Candidate]:
        """The safe clauses of so many goals that cover true examples, and few false ones."""
        self._seen: set[tuple[Literal, ...]] = set()
        self._budget, self._false_share = self.work + budget, false_share
        return list(self._grow((), self._start, length))

    def _grow(
        self, body: tuple[Literal, ...], table: list[np.ndarray], more: int
    ) -> Iterator[Candidate]:
        """`table` has a column of examples, then one for each variable."""
        for literal in self._literals(len(table) - 1):
            longer = (*body, literal)
            if (
                literal in body
                or self.work > self._budget
                or not self._can_be_safe(longer, more - 1)
            ):
                continue
            if (key := self._canonical(longer)) in self._seen:
                continue
            self._seen.add(key)
            self.work += 1000 + len(table[0])
            extended = self._extended(table, literal, is_last=more == 1)
            covered = np.bincount(extended[0], minlength=len(self._is_true)) > 0
            true = int(np.count_nonzero(covered & self._is_true))
            false = int(np.count_nonzero(covered)) - true
            if true and more > 1:
                yield from self._grow(longer, extended, more - 1)
            elif true and false <= self._false_share * (true + false):
                yield Candidate(self._rule(longer), true, false)

    def _literals(self, variables: int) -> Iterator[Literal]:
        """The goals that use some variable so far, and at most one new one."""
        own = self._head, tuple(range(self._head.arity))
        for predicate in self._predicates:
            for terms in product(range(variables + 1), repeat=predicate.arity):
                if min(terms) < variables and (predicate, terms) != own:
                    yield predicate, terms
        yield from ((DIFFERENT, (a, b)) for a in range(variables) for b in range(a + 1, variables))

    def _can_be_safe(self, body: tuple[Literal, ...], more: int) -> bool:
        bound = {term for predicate, terms in body if predicate != DIFFERENT for term in terms}
        return len(set(range(self._head.arity)) - bound) <= 2 * more

    def _extended(
        self, table: list[np.ndarray], literal: Literal, is_last: bool
    ) -> list[np.ndarray]:
        (predicate, terms), columns = literal, table[1:]
        if predicate == DIFFERENT:
            return [column[columns[terms[0]] != columns[terms[1]]] for column in table]
        if max(terms) < len(columns):
            keys, wanted = self._sorted[predicate, 0], _keys(*(columns[term] for term in terms))
            holds = keys.searchsorted(wanted, "right") > keys.searchsorted(wanted)
            return [column[holds] for column in table]
        keys, sources = self._sorted[predicate, int(terms[0] > terms[1])], columns[min(terms)]
        firsts, lasts = (keys.searchsorted(_keys(each, 0)) for each in (sources, sources + 1))
        if is_last or (lasts - firsts).sum() > _MOST_ROWS:
            return [table[0][(lasts > firsts) & is_last]]
        rows, places = spread(firsts, lasts)
        return [*(column[rows] for column in table), keys[places] & 0xFFFFFFFF]

    def _canonical(self, body: tuple[Literal, ...]) -> tuple[Literal, ...]:
        """The same for bodies that differ only in order and in the names of their own variables."""
        arity, count = self._head.arity, 1 + max(max(terms) for _, terms in body)
        namings = ((*range(arity), *rest) for rest in permutations(range(arity, count)))
        return min(
            tuple(sorted((predicate, tuple(names[t] for t in terms)) for predicate, terms in body))
            for names in namings
        )

    def _rule(self, body: tuple[Literal, ...]) -> Rule:
        """Differences come last, where Prolog has the values to compare."""
        arity = self._head.arity
        uses = np.bincount([*range(arity), *(term for _, terms in body for term in terms)])
        names = [_NAMES[term] if count > 1 else f"_#{term}" for term, count in enumerate(uses)]
        goals = [
            Compound.of(name, *variables) if predicate == DIFFERENT else Atom(name, variables)
            for predicate, terms in sorted(body, key=lambda literal: literal[0] == DIFFERENT)
            for name, variables in [(predicate.name, tuple(Variable(names[t]) for t in terms))]
        ]
        return Rule(Atom(self._head.name, tuple(map(Variable, names[:arity]))), tuple(goals))


def _keys(first: np.ndarray, second: np.ndarray | int = 0) -> np.ndarray:
    return first.astype(np.int64) << 32 | second
