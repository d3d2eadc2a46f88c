"""Proofs, recovered after solving, so that a query which wants none pays nothing for them.

A fact found in some round follows by one rule from facts of earlier rounds. Searching only among
those needs no check for cycles, and leads to stored facts.
"""

from collections.abc import Iterator, Sequence

from mollifier.datalog._exact.database import Clause, Goal, Predicate
from mollifier.datalog._exact.demand import Definitions
from mollifier.datalog._exact.plans import join_order
from mollifier.datalog._exact.rows import View
from mollifier.datalog._exact.solver import Solver
from mollifier.datalog._language.proofs import Derivation

_Fact = tuple[Predicate, int]
_Bindings = dict[str, int]


class Deriver:
    """Derivations of a solver's facts. One that is needed twice is the same object."""

    def __init__(self, solver: Solver, definitions: Definitions) -> None:
        self._solver = solver
        self._packing = solver.database.packing
        self._row = solver.database.row
        self._definitions = definitions
        self._made: dict[_Fact, Derivation] = {}
        self._orders: dict[tuple[tuple[Goal, ...], tuple[str, ...]], list[Goal]] = {}

    def derive(self, goals: tuple[Goal, ...], bindings: _Bindings) -> tuple[Derivation, ...]:
        """A derivation for each goal, or none if they do not hold together."""
        facts = self._instance(goals, bindings, before=float("inf"))
        return tuple(map(self.derivation, facts or ()))

    def derivation(self, root: _Fact) -> Derivation:
        made, pending = self._made, [root]
        reasons: dict[_Fact, tuple[Clause | None, list[_Fact]]] = {}
        while pending:
            fact = pending[-1]
            if fact in made:
                pending.pop()
            elif fact not in reasons:
                reasons[fact] = self._reason(fact)
                pending.extend(reasons[fact][1])
            else:
                clause, premises = reasons[fact]
                goal = self._solver.database.atom(*fact)
                made[fact] = (
                    Derivation(goal, rule=clause.source, premises=tuple(made[p] for p in premises))
                    if clause
                    else Derivation(goal, fact=None if fact[0].condition else goal)
                )
        return made[root]

    def _reason(self, fact: _Fact) -> tuple[Clause | None, list[_Fact]]:
        """The clause and premises that gave a fact, or none for one that is stored or built in."""
        predicate, row = fact
        round_ = self._solver.relations[predicate].rounds[row]
        if round_ == 0:
            return None, []
        for clause in self._definitions[predicate]:
            bindings = self.unify(clause.head, row, {})
            body = None if bindings is None else self._instance(clause.body, bindings, round_)
            if body is not None:
                return clause, body
        raise AssertionError("a derived fact has a rule")

    def _instance(
        self, goals: tuple[Goal, ...], bindings: _Bindings, before: float
    ) -> list[_Fact] | None:
        """Facts from before a round that match all the goals."""
        key = goals, tuple(bindings)
        if key not in self._orders:
            order = join_order(goals, bindings, self._solver.derived)
            self._orders[key] = [goals[position] for position in order]
        found = self._search(self._orders[key], bindings, before, set())
        return (
            None if found is None else [(goal.predicate, self._row(goal, found)) for goal in goals]
        )

    def _search(
        self, goals: Sequence[Goal], bindings: _Bindings, before: float, tried: set[object]
    ) -> _Bindings | None:
        if not goals:
            return bindings
        state = len(goals), *(bindings.get(name) for goal in goals for name in goal.variables)
        if state in tried:
            return None
        tried.add(state)
        for extended in self._extensions(goals[0], bindings, before):
            if (found := self._search(goals[1:], extended, before, tried)) is not None:
                return found
        return None

    def _extensions(self, goal: Goal, bindings: _Bindings, before: float) -> Iterator[_Bindings]:
        relation, key = self._solver.relations[goal.predicate], self._row(goal, bindings)
        if goal.predicate.condition:
            self._solver.answer(goal.predicate, [key])
        terms = enumerate(reversed(goal.terms))
        known = [slot for slot, term in terms if isinstance(term, int) or term in bindings]
        if len(known) == len(goal.terms):
            rows = [key] if key in relation.rounds else []
        else:
            index = relation.index(View(self._packing.mask(known)), len(relation.rows))
            rows = index.values.get(key, [])
        for row in rows:
            if relation.rounds[row] >= before:
                return  # An index lists rows in the order of their rounds.
            if (extended := self.unify(goal, row, bindings)) is not None:
                yield extended

    def unify(self, goal: Goal, row: int, bindings: _Bindings) -> _Bindings | None:
        extended = dict(bindings)
        for term, value in zip(goal.terms, self._packing.values(row, len(goal.terms)), strict=True):
            if (term if isinstance(term, int) else extended.setdefault(term, value)) != value:
                return None
        return extended
