"""A query's answers, found by going from its constants toward its variables, a goal at a time.

"And" multiplies, "not" takes 1 − p, and alternatives are a noisy-or (QTO, Bai et al. 2023). Stored
facts are always followed. Predictions are made only from the likeliest values of a variable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mollifier.datalog._exact.components import components
from mollifier.datalog._exact.conditions import computed, warn
from mollifier.datalog._exact.database import (
    Body,
    Clause,
    Condition,
    Goal,
    Predicate,
    atoms_of,
    variables_of,
)
from mollifier.datalog._exact.plans import join_order
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.compound.matches import MOST_MATCHES, Matches
from mollifier.datalog._inference.compound.predictions import Predictions
from mollifier.datalog._inference.compound.programs import Programs
from mollifier.datalog._inference.compound.questions import numeral
from mollifier.datalog._language.arithmetic import NumberTooLargeError
from mollifier.datalog._language.syntax import Atom, Rule, Variable, span_of
from mollifier.errors import SourceError

_WEIGHT = "#weight"  # Carried beside a call's variables: how much its caller needs each match.
_MOST_GUESSES = 100_000  # Matches that are not stored, to keep after each goal.
_HOPS = 2  # How many predictions in a row a recursive predicate may take to reach an entity.


class Use(NamedTuple):
    """What one clause gave in one call: its variables, and its arguments as "0", "1"…."""

    clause: Clause
    matches: Matches


class Search:
    """Values are entities' numbers, and after those, the numbers of other `names`."""

    def __init__(self, graph: Graph, rules: Sequence[Rule], predictions: Predictions) -> None:
        self.graph, self.predictions = graph, predictions
        self.theory = Theory(rules, quiet=True, facts_as_rules=True)
        self.programs = Programs(graph, rules, predictions)
        self.uses: dict[Predicate, list[Use]] = {}
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._warned: set[Condition] = set()
        definitions = self.theory.definitions

        def used(predicate: Predicate) -> list[Predicate]:
            return [a.predicate for c in definitions.get(predicate, ()) for a in atoms_of(c.body)]

        groups = components(definitions, used)
        self.recursive = {p for group in groups for p in group if len(group) > 1 or p in used(p)}

    def answers(self, head: Atom) -> Matches:
        """The values of the variables of a rule's head."""
        self.uses = {}
        goal = self.theory.database.goal(head)
        return self._goal(goal, Matches.certain({}))

    def name(self, value: int) -> str:
        entities = self.graph.entities
        return entities[value] if value < len(entities) else self._names[value - len(entities)]

    def number(self, name: str) -> int:
        number = self.graph.entity_numbers.get(name, self._numbers.get(name))
        if number is None:
            number = self._numbers[name] = len(self.graph.entities) + len(self._names)
            self._names.append(name)
        return number

    def atom(self, goal: Goal) -> Atom:
        constants = self.theory.database.constants
        terms = (Variable(t) if isinstance(t, str) else constants[t] for t in goal.terms)
        return Atom(goal.predicate.name, tuple(terms))

    def denial(self, condition: Condition, bindings: dict[str, str]) -> float:
        """The probability of a negation, for one value of each variable that it needs."""
        keys = {name: np.array([self.number(bindings[name])]) for name in condition.needs}
        return float(self._denied(condition, Matches.certain(keys)).chances.sum())

    def _body(self, body: Body, keys: Matches, wanted: Sequence[str]) -> Matches:
        """The body's matches that extend some keys, whose chances only say which matter most."""
        given = [name for name in keys.values if name in variables_of(body)]
        order = [body[place] for place in join_order(body, given, self.theory.definitions)]
        found = Matches.certain({**keys.values, _WEIGHT: keys.chances})
        factors: dict[str, set[str]] = {}  # Columns of `found`, with the variables of each.
        for place, goal in enumerate(order):
            known = [name for name in dict.fromkeys(goal.variables) if name in found.values]
            weighted = found._replace(chances=found.chances * found.values[_WEIGHT])
            own, factor = self._goal(goal, weighted.only(known).merged(known)), f"#{place}"
            found = found.joined(own._replace(values={**own.values, factor: own.chances}))
            factors[factor] = set(goal.variables)
            needed = dict.fromkeys([*keys.values, *wanted, *variables_of(order[place + 1 :])])
            found = _likeliest(
                _summed_out(found, factors, [n for n in needed if n in found.values])
            )
        return found

    def _goal(self, goal: Goal, keys: Matches) -> Matches:
        """The matches of one goal alone, for at least these values of some of its variables."""
        condition = goal.predicate.condition
        if not keys.size:
            return Matches.certain(dict.fromkeys(goal.variables, np.empty(0, int)), 0)
        if condition and condition.goal.predicate == "\\+":
            return self._denied(condition, keys)
        if condition and condition.function:
            return self._by_solver(condition.goal, goal, keys)
        if goal.predicate in self.recursive:
            return self._recursion(goal, keys)
        places = [str(place) for place in range(len(goal.terms))]
        known = keys._replace(values=self._arguments(goal, keys))
        parts = [self._computed(condition, known)] if condition else self._facts(goal, known)
        for clause in self.theory.definitions.get(goal.predicate, ()):
            parts.append(self._clause(clause, known))
        if not parts:
            return self._goal(goal, keys.at(np.empty(0, int)))
        return self._named(goal.terms, Matches.stacked(parts, places).merged(places))

    def _clause(self, clause: Clause, known: Matches) -> Matches:
        head = clause.head
        read = variables_of(goal for goal in clause.body if not goal.predicate.condition)
        keys = self._named(head.terms, known)
        given = [name for name in keys.values if name in read]
        found = self._body(clause.body, keys.only(given).merged(given), head.variables)
        found = found._replace(values={**found.values, **self._arguments(head, found)})
        self.uses.setdefault(head.predicate, []).append(Use(clause, found))
        return found

    def _facts(self, goal: Goal, known: Matches) -> list[Matches]:
        """A relation's stored and predicted facts, or an attribute's values."""
        graph, (name, arity, *_) = self.graph, goal.predicate
        relation = graph.relation_numbers.get(name)
        if relation is None:
            if arity != 2 or name not in graph.values:
                return []
            values = graph.values[name].of
            names = map(self.name, known.values["0"].tolist()) if "0" in known.values else values
            rows = [(self.number(e), self.number(numeral(values[e]))) for e in names if e in values]
            return [
                Matches.certain(dict(zip("01", np.array(rows, int).reshape(-1, 2).T, strict=True)))
            ]
        if arity != (1 if graph.is_unary[relation] else 2):
            return []
        for column in known.values:
            known = known.at(np.flatnonzero(known.values[column] < len(graph.entities)))
        stored = self._stored_and_predicted(relation, known)
        *ends, chances = self.predictions.of(relation)
        guessed = Matches(dict(zip("01", ends, strict=True)), chances, np.zeros(len(chances), bool))
        return [
            Matches.certain(dict(zip("01", stored, strict=True))),
            guessed.at(np.flatnonzero(chances)),
        ]

    def _stored_and_predicted(self, relation: int, known: Matches) -> Sequence[np.ndarray]:
        """The subjects and objects of the stored facts that may match. It predicts some others."""
        graph, forwards = self.graph, forward_of(relation)
        subjects, objects = (known.values.get(place) for place in "01")
        if subjects is not None and objects is not None:
            self.predictions.check(relation, subjects, objects, known.chances)
            relations = np.full_like(subjects, relation)
            stored = graph.contains(np.column_stack([subjects, relations, objects]))
            return subjects[stored], objects[stored]
        if (sources := objects if subjects is None else subjects) is None:
            self.predictions.extend(forwards, *self.predictions.promising(forwards))
            return graph.pairs(forwards)
        direction = forwards + (subjects is None)
        self.predictions.extend(direction, sources, known.chances)
        rows, targets = graph.answers(direction, sources)
        return (targets, sources[rows]) if subjects is None else (sources[rows], targets)

    def _denied(self, condition: Condition, keys: Matches) -> Matches:
        names = list(condition.needs)
        cases = [self._body(body, keys, names) for body in condition.inner]
        nothing = Matches(keys.values, np.zeros(keys.size), np.zeros(keys.size, bool))
        values, chances, stored = Matches.stacked([*cases, nothing], names).merged(names)
        return Matches(values, 1 - chances, ~stored).at(np.flatnonzero(chances < 1))

    def _computed(self, condition: Condition, known: Matches) -> Matches:
        needed = [str(place) for place in range(len(condition.needs))]
        keys, rows = known.merged(needed), []
        columns = np.array([keys.values[place] for place in needed], int).reshape(-1, keys.size)
        for key in columns.T.tolist():
            bindings = dict(zip(condition.needs, map(self.name, key), strict=True))
            try:
                for result in computed(condition, bindings):
                    rows.append(key if result is None else [*key, self.number(result)])
                    if len(rows) > MOST_MATCHES // 10:
                        raise NumberTooLargeError
            except NumberTooLargeError:
                problem = "this makes too many numbers, or one too large"
                raise SourceError(problem, span_of(condition.goal), "Give it a bound.") from None
            except ArithmeticError as error:
                if condition not in self._warned:
                    self._warned.add(condition)
                    warn(condition, error)
        table = np.array(rows, int).reshape(len(rows), len(needed) + (condition.result is not None))
        return Matches.certain(
            {str(place): column for place, column in enumerate(table.T)}, len(rows)
        )

    def _recursion(self, goal: Goal, keys: Matches) -> Matches:
        atom = self.atom(goal)
        found = stored = self._by_solver(atom, goal, keys)
        for _ in range(_HOPS):
            order = np.lexsort((-found.chances, found.stored))  # Predicted ones are yet unexplored.
            columns = [*keys.values.values(), *found.at(order).values.values()]
            constants = [term for term in atom.arguments if isinstance(term, str)]
            reached = (self.name(value) for column in columns for value in column.tolist())
            self.programs.widen(atom, [*constants, *reached])
            found = self._by_solver(atom, goal, keys, predicted=True)
            is_stored = np.isin(np.arange(found.size), found.pairs(stored)[0])
            found = found._replace(stored=is_stored)
        return found

    def _by_solver(self, atom: Atom, goal: Goal, keys: Matches, predicted: bool = False) -> Matches:
        names = list(dict.fromkeys(goal.variables))
        columns = [map(self.name, column.tolist()) for column in keys.values.values()]
        rows = [*zip(*columns, strict=True)] if columns else [()]
        solutions = self.programs.solve(atom, list(keys.values), rows, names, predicted=predicted)
        values = {n: np.array([self.number(each[n]) for each in solutions], int) for n in names}
        found = Matches.certain(values, len(solutions))
        return found._replace(chances=np.array([each.probability for each in solutions]))

    def _arguments(self, goal: Goal, found: Matches) -> dict[str, np.ndarray]:
        """The goal's arguments that have values, named by their places."""
        return {
            str(place): found.values[term]
            if isinstance(term, str)
            else np.full(found.size, self._constant(term))
            for place, term in enumerate(goal.terms)
            if isinstance(term, int) or term in found.values
        }

    def _constant(self, term: int) -> int:
        return self.number(self.theory.database.constants[term])

    def _named(self, terms: Sequence[int | str], found: Matches) -> Matches:
        """From the arguments of facts, by their places, to the matches of these terms."""
        values: dict[str, np.ndarray] = {}
        fits = np.ones(found.size, bool)
        for place, column in found.values.items():
            term = terms[int(place)]
            if isinstance(term, str):
                fits &= column == values.setdefault(term, column)
            else:
                fits &= column == self._constant(term)
        return found._replace(values=values).at(np.flatnonzero(fits))


def _summed_out(found: Matches, factors: dict[str, set[str]], kept: list[str]) -> Matches:
    """One match for each value of the `kept` variables. It joins the factors of the others.

    Only those are alternatives. A fact that all the matches of a group share must count once.
    """
    inner = [factor for factor, names in factors.items() if not names.issubset(kept)]
    if not inner:
        return found
    alone = found._replace(chances=np.prod([found.values[factor] for factor in inner], 0))
    merged = alone.merged(kept)
    factors[inner[0]] = set(kept) & set().union(*map(factors.pop, inner))
    values = {**merged.values, inner[0]: merged.chances}
    return Matches(values, np.prod([values[factor] for factor in factors], 0), merged.stored)


def _likeliest(matches: Matches) -> Matches:
    if matches.size <= _MOST_GUESSES:
        return matches
    order = np.lexsort((-matches.chances, ~matches.stored))
    return matches.at(order[: np.count_nonzero(matches.stored) + _MOST_GUESSES])
