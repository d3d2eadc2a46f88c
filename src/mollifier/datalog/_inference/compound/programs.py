"""Goals that the exact solver answers for a query: aggregates, and recursive predicates."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from mollifier.datalog._exact import MAX_FACTS
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._graph.directions import backward_of, forward_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.compound.predictions import Predictions
from mollifier.datalog._inference.compound.questions import numeral
from mollifier.datalog._language.parser import Question
from mollifier.datalog._language.syntax import Atom, Choice, Rule, Variable, plain_atoms
from mollifier.datalog._programs.program import Solutions, answers

_SEED = "#given"
_LEAST = 0.05  # A recursion uses only predictions with at least this probability,
_MOST = 64  # and at most this many of each relation.


class Programs:
    """The query's `rules`, over the graph's facts of the relations that they use."""

    def __init__(self, graph: Graph, rules: Sequence[Rule], predictions: Predictions) -> None:
        self._graph, self._rules, self._predictions = graph, rules, predictions
        self._guesses: dict[str, dict[Atom, Rule]] = {}  # For each recursive predicate.

    def solve(
        self,
        goal: Atom,
        given: Sequence[str],
        keys: Sequence[Sequence[str]],
        wanted: Sequence[str],
        *,
        predicted: bool,
        proofs: bool = False,
    ) -> Solutions:
        """The `wanted` variables of a goal, whose variables in `given` take the values in `keys`.

        With `predicted`, they may use the predictions that `widen` has made for it.
        """
        rules, used = self._called(goal)
        facts = [[_SEED, *key] for key in keys]
        guesses = self._guesses.get(goal.predicate, {}).values() if predicted else ()
        theory = Theory(chain(rules, guesses, [facts], map(self._facts, used)), quiet=True)
        seed = Atom(_SEED, tuple(map(Variable, given)))
        return answers(theory, Question((seed, goal), shown=tuple(wanted)), MAX_FACTS, proofs)

    def widen(self, goal: Atom, reached: Iterable[str]) -> None:
        """Let a recursive goal use the likely facts that lead to or from what it has reached."""
        graph, numbers = self._graph, self._graph.entity_numbers
        sources = np.array([numbers[n] for n in dict.fromkeys(reached) if n in numbers], np.int64)
        guesses = self._guesses.setdefault(goal.predicate, {})
        for name in self._called(goal)[1]:
            if (relation := graph.relation_numbers.get(name)) is None:
                continue
            for direction in (forward_of(relation), backward_of(relation)):
                self._predictions.extend(direction, sources, 1 / np.arange(1, len(sources) + 1))
            subjects, objects, chances = self._predictions.of(relation)
            for place in np.argsort(-chances)[: min(_MOST, (chances >= _LEAST).sum())].tolist():
                fact = graph.atom(forward_of(relation), int(subjects[place]), int(objects[place]))
                guesses[fact] = Rule(fact, choice=Choice((float(chances[place]),)))

    def _called(self, goal: Atom) -> tuple[list[Rule], list[str]]:
        """The rules that a goal may call, and all the predicates that it or they use."""
        rules: list[Rule] = []
        used = list(dict.fromkeys(atom.predicate for atom in plain_atoms([goal])))
        for name in used:  # The list grows as more are called.
            rules += (own := [rule for rule in self._rules if rule.head.predicate == name])
            called = (atom.predicate for rule in own for atom in plain_atoms(rule.body))
            used += [each for each in dict.fromkeys(called) if each not in used]
        return rules, used

    def _facts(self, name: str) -> Iterator[Sequence[str]]:
        graph = self._graph
        if (relation := graph.relation_numbers.get(name)) is not None:
            ends = graph.pairs(forward_of(relation))[: 1 if graph.is_unary[relation] else 2]
            for row in np.column_stack(ends).tolist():
                yield [name, *(graph.entities[end] for end in row)]
        elif attribute := graph.values.get(name):
            yield from ([name, entity, numeral(value)] for entity, value in attribute.of.items())
