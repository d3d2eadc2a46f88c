"""Proofs of a search's answers, in which each predicted step says so."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mollifier.datalog._exact.database import Goal, Predicate
from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._inference.compound.search import Search, Use
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom


class Prover:
    """Proofs from the values that the search kept for each clause's variables."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.predicted: dict[Atom, float] = {}
        self._made: dict[Atom, tuple[float, Derivation]] = {}

    def derivations(self, goal: Atom) -> list[tuple[float, Derivation]]:
        """The best proof by each clause for a ground goal, and its probability, best first."""
        search = self._search
        if Predicate.of(goal) in search.recursive:
            solutions = search.programs.solve(goal, [], [()], [], predicted=True, proofs=True)
            return [self._marked(each.proofs[-1]) for each in solutions if each.proofs]
        found = [self._by_clause(goal, use, row) for use, row in self._rows(goal)]
        found += self._as_fact(goal)
        return sorted(found, key=lambda each: -each[0])

    def entities(self, goal: Atom) -> np.ndarray:
        """Those in a goal's proofs."""
        steps = (step for _, proof in self.derivations(goal) for step in proof.steps())
        names = {term for step in steps for term in step.goal.arguments if isinstance(term, str)}
        names.update(self._search.theory.database.constants)
        return np.array([self._search.number(name) for name in names], int)

    def _rows(self, goal: Atom) -> Iterator[tuple[Use, int]]:
        values, done = [self._search.number(str(term)) for term in goal.arguments], set()
        for use in self._search.uses.get(Predicate.of(goal), ()):
            rows = np.arange(use.matches.size)
            for place, value in enumerate(values):
                rows = rows[use.matches.values[str(place)][rows] == value]
            if len(rows) and use.clause not in done:
                done.add(use.clause)
                yield use, int(rows[0])

    def _by_clause(self, goal: Atom, use: Use, row: int) -> tuple[float, Derivation]:
        names = {n for each in use.clause.body for n in each.variables}
        bindings = {n: self._search.name(int(use.matches.values[n][row])) for n in names}
        parts = [self._premise(each, bindings) for each in use.clause.body]
        premises = tuple(premise for _, premise in parts)
        chance = float(np.prod([own for own, _ in parts]))
        return chance, Derivation(goal, rule=use.clause.source, premises=premises)

    def _premise(self, goal: Goal, bindings: dict[str, str]) -> tuple[float, Derivation]:
        if condition := goal.predicate.condition:
            given = condition.goal.given({n: bindings[n] for n in goal.variables})
            if condition.goal.predicate != "\\+":
                return 1.0, Derivation(given)
            chance = self._search.denial(condition, bindings)
            return chance, Derivation(given, note=f"holds with probability {chance:.2g}")
        atom = self._search.atom(goal).given(bindings)
        if atom not in self._made:
            self._made[atom] = self.derivations(atom)[0]
        return self._made[atom]

    def _as_fact(self, goal: Atom) -> list[tuple[float, Derivation]]:
        search, graph = self._search, self._search.graph
        names = [str(term) for term in goal.arguments]
        relation = graph.relation_numbers.get(goal.predicate)
        if relation is None:
            stated = goal.predicate in graph.values and len(names) == 2
            return [(1.0, Derivation(goal, goal))] if stated else []
        ends = [graph.entity_numbers.get(name, -1) for name in names]
        if len(ends) != (1 if graph.is_unary[relation] else 2):
            return []
        if min(ends) >= 0 and ends[-1] in graph.targets(forward_of(relation), ends[0]):
            return [(1.0, Derivation(goal, goal))]
        subjects, objects, chances = search.predictions.of(relation)
        own = chances[(subjects == ends[0]) & (objects == ends[-1])].tolist()
        found = [(chance, self._prediction(goal, chance)) for chance in own]
        if found and graph.is_unary[relation]:  # Its proof is at hand, so it is shown open.
            _, proof = search.predictions.of_unary(relation)[ends[0]]
            return [(chance, replace(proof, note=step.note)) for chance, step in found]
        return found

    def _prediction(self, goal: Atom, chance: float) -> Derivation:
        self.predicted[goal] = chance
        return Derivation(goal, note=f"predicted, with probability {chance:.2g}")

    def _marked(self, proof: Derivation) -> tuple[float, Derivation]:
        """A weighted program's proof, whose weighted facts are predictions."""
        made: dict[int, Derivation] = {}
        chance = 1.0
        for step in proof.steps():
            if step.fact and step.note:
                own, made[id(step)] = self._as_fact(step.goal)[0]
                chance *= own
            else:
                made[id(step)] = replace(step, premises=tuple(made[id(p)] for p in step.premises))
        return chance, made[id(proof)]
