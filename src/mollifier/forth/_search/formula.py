"""A formula in conjunctive normal form, built from variables that each take one of a few values."""

import itertools
from collections.abc import Callable, Iterable, Sequence

Literal = int
TRUE: Literal = 1
Condition = tuple[Literal, ...]  # All of these hold.
# A value for each of some literals, of which at most one holds. A value may come more than once.
Symbolic = tuple[tuple[int, Literal], ...]
Case = tuple[Condition, int]

_PAIRWISE = 6  # Up to this many literals, a clause for each pair is the shortest "at most one".


class Formula:
    """Passes clauses to `sink`. Equal definitions share variables, so equal prefixes of runs do."""

    def __init__(self, sink: Callable[[list[Literal]], object]) -> None:
        self._sink, self._variables, self.clauses = sink, TRUE, 0
        self._unions: dict[frozenset[Literal], Literal] = {}
        self._selections: dict[tuple[Case, ...], Symbolic] = {}
        self.add([TRUE])

    def variable(self) -> Literal:
        self._variables += 1
        return self._variables

    def add(self, clause: list[Literal]) -> None:
        self.clauses += 1
        self._sink(clause)

    def imply(self, condition: Condition, literal: Literal) -> None:
        self.add([*[-each for each in condition], literal])

    def one_of(self, count: int) -> list[Literal]:
        """New literals, of which exactly one holds."""
        if count <= 2:
            return [TRUE] if count == 1 else [-(variable := self.variable()), variable]
        literals = [self.variable() for _ in range(count)]
        self.add(literals)
        self._unions[frozenset(literals)] = TRUE
        if count <= _PAIRWISE:
            for first, second in itertools.combinations(literals, 2):
                self.add([-first, -second])
            return literals
        earlier = literals[0]
        for literal in literals[1:]:
            so_far = self.variable()
            for clause in ([-earlier, -literal], [-earlier, so_far], [-literal, so_far]):
                self.add(clause)
            earlier = so_far
        return literals

    def any_of(self, literals: Iterable[Literal]) -> Literal:
        members = frozenset(literals) - {-TRUE}
        if len(members) <= 1:
            return next(iter(members), -TRUE)
        if TRUE in members or any(-literal in members for literal in members):
            return TRUE
        if members not in self._unions:
            union = self._unions[members] = self.variable()
            self.add([-union, *members])
            for literal in members:
                self.add([-literal, union])
        return self._unions[members]

    def all_of(self, literals: Iterable[Literal]) -> Literal:
        return -self.any_of(-literal for literal in literals)

    def select(self, cases: Sequence[Case]) -> int | Symbolic:
        """The value of whichever case holds. They exclude each other; if none holds, it is free."""
        values = sorted({value for _, value in cases})
        if len(values) == 1:
            return values[0]
        if all(len(condition) == 1 for condition, _ in cases):
            return tuple((value, condition[0]) for condition, value in cases)
        if (key := tuple(cases)) not in self._selections:
            literals = dict(zip(values, self.one_of(len(values)), strict=True))
            for condition, value in cases:
                self.imply(condition, literals[value])
            self._selections[key] = tuple(literals.items())
        return self._selections[key]

    def counter(self, literals: Sequence[Literal], most: int) -> list[Literal]:
        """For each `n` below `most`, a literal that is forced when over `n` of `literals` hold."""
        over: list[Literal] = []
        for literal in literals:
            before, over = over, [self.variable() for _ in range(min(most, len(over) + 1))]
            for exceeded, enough in zip(over, [TRUE, *before], strict=False):
                self.imply((literal, enough), exceeded)
            for exceeded, already in zip(over, before, strict=False):
                self.imply((already,), exceeded)
        return over
