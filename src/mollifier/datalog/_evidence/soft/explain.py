"""From the search's traces to proof trees and rules, in the graph's own names (§4.4.4.2).

A learned predicate is named by the relation that a proof really matched it with. Its nearest
relation, which the first provers showed, may be one that no proof ever uses. One that
matches no relation is invented, and gets a name of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
from jaxtyping import Int

from mollifier.datalog._evidence.protocol import WeightedRule
from mollifier.datalog._evidence.soft.circuit import FactUse, Goals, RuleUse, Trace
from mollifier.datalog._evidence.soft.neighbours import squared_between
from mollifier.datalog._evidence.soft.plan import Pair
from mollifier.datalog._evidence.soft.search import Search
from mollifier.datalog._language.proofs import Derivation, Match
from mollifier.datalog._language.syntax import Atom, Rule

_LEAST_SHARE = 0.02  # A listed rule proves this share of its relation's facts. Less may be chance.
_SAME_RELATION = 0.9  # The closeness at which a learned predicate stands for a relation.


def derivation(search: Search, trace: Trace) -> Derivation:
    return _Reader(search, trace).read()[0]


def used_rules(search: Search, parts: Iterable[Int[np.ndarray, " facts"]]) -> list[WeightedRule]:
    """The rules that prove these facts, each part hidden in turn, with their proofs' mean score.

    Known rules are always listed, with their own weights.
    """
    program = search.program
    scores: dict[Rule, dict[int, float]] = defaultdict(dict)
    asked: Counter[str] = Counter()
    for facts in parts:
        asked.update(program.names[relation] for relation in program.graph.triples[facts, 1])
        for fact, trace in _decisive_proofs(search, facts):
            for node in derivation(search, trace).walk():
                if node.rule is not None:
                    scores[node.rule].setdefault(fact, trace.score)
    weights = {
        rule: fmean(proved.values())
        for rule, proved in scores.items()
        if len(proved) >= _LEAST_SHARE * asked[rule.head.predicate]
    }
    weights.update(zip(program.rules, search.rule_weights.tolist(), strict=False))
    used = (WeightedRule(rule, weight) for rule, weight in weights.items())
    return sorted(used, key=lambda found: (-found.weight, str(found.rule)))


def _decisive_proofs(search: Search, facts: np.ndarray) -> Iterator[tuple[int, Trace]]:
    """Any rule proves any fact a little, so only some proofs say what a rule is used for.

    They are each fact's best proof, and its best by each shape in which entities match exactly.
    """
    subjects, relations, objects = search.program.graph.triples[facts].T
    goals = Goals(0, relations, subjects)
    exact = search.changed(facts, replace(search.settings, neighbours=1)).solve_by_rules(goals)
    for answers in (*exact, search.changed(facts, search.settings).solve(goals)):
        for row in np.flatnonzero(answers.target == objects[answers.goal]).tolist():
            yield int(facts[answers.goal[row]]), answers.node.proofs(row, 1)[0]


class _Reader:
    """Reads one trace, whose uses stand in prefix order."""

    def __init__(self, search: Search, trace: Trace) -> None:
        self.program, self.matcher = search.program, search.matcher
        self.uses: Iterator[FactUse | RuleUse] = iter(trace.uses)
        self.named: dict[int, str] = {}  # The learned predicates that have matched a relation.

    def read(self) -> tuple[Derivation, Pair]:
        """The next subtree, and its goal's entities."""
        use = next(self.uses)
        return self._by_fact(use) if isinstance(use, FactUse) else self._by_rule(use)

    def _by_fact(self, use: FactUse) -> tuple[Derivation, Pair]:
        subject, relation, object_ = self.program.searched.triples[use.fact].tolist()
        name, matches = self._predicate(use.predicate, relation)
        goal = self._atom(name, relation, use.arguments)
        pairs = zip(use.arguments[: len(goal.arguments)], (subject, object_), strict=False)
        matches += tuple(self._entity_match(*pair) for pair in pairs if pair[0] != pair[1])
        fact = self._atom(self.program.names[relation], relation, (subject, object_))
        return Derivation(goal, fact=fact, matches=matches), use.arguments

    def _by_rule(self, use: RuleUse) -> tuple[Derivation, Pair]:
        rule, (head, *_) = self.program.clauses[use.rule]
        shape, constants = self.program.shape(rule)
        values = dict(zip(shape.constant_terms, constants, strict=True))
        name, matches = self._predicate(use.predicate, head)
        premises = {}
        for step in use.plan.steps:
            premise, arguments = self.read()
            values.update(zip(step.terms, arguments, strict=True))
            if step.place is None:
                matches += premise.matches
            else:
                premises[step.place] = premise
        ordered = tuple(premises[place] for place in range(len(rule.body)))
        body = zip(rule.body, ordered, strict=True)
        decoded = Rule(
            replace(rule.head, predicate=name) if self._is_learned(head) else rule.head,
            tuple(replace(atom, predicate=premise.goal.predicate) for atom, premise in body),
        )
        arguments = (values[use.plan.goal[0]], values[use.plan.goal[1]])
        goal = self._atom(name, head, arguments)
        return Derivation(goal, rule=decoded, premises=ordered, matches=matches), arguments

    def _predicate(self, ours: int, theirs: int) -> tuple[str, tuple[Match, ...]]:
        """What to call a goal's predicate, and its match with another that has a name."""
        names = self.program.names
        if self._is_learned(ours) and self._is_learned(theirs):
            return self.named.get(theirs) or self.named.get(ours) or self._invented(theirs), ()
        if ours == theirs or self._is_learned(ours) or self._is_learned(theirs):
            self.named.setdefault(max(ours, theirs), names[min(ours, theirs)])
            return names[min(ours, theirs)], ()
        nearness = self.matcher.nearness(np.array([ours]), np.array([theirs]))
        return names[ours], (self._match(names[ours], names[theirs], nearness),)

    def _invented(self, predicate: int) -> str:
        """A learned predicate between two rules is named after a relation only if very near it."""
        first = self.program.first_learned
        nearness = self.matcher.nearness(np.array([predicate]), np.arange(first)).ravel()
        if self.matcher.closeness(nearness.max(keepdims=True)).item() >= _SAME_RELATION:
            return self.program.names[nearness.argmax()]
        return f"invented_{predicate - first + 1}"

    def _entity_match(self, ours: int, theirs: int) -> Match:
        vectors, names = self.matcher.vectors.entities.array, self.program.graph.entities
        squared = squared_between(vectors, np.array([ours]), np.array([theirs]))
        return self._match(names[ours], names[theirs], -squared)

    def _match(self, ours: str, theirs: str, nearness: np.ndarray) -> Match:
        return Match(ours, theirs, self.matcher.closeness(nearness).item())

    def _atom(self, name: str, predicate: int, entities: Pair) -> Atom:
        arity = 1 if self.program.arities[predicate] == 1 else 2
        return Atom(name, tuple(self.program.graph.entities[e] for e in entities[:arity]))

    def _is_learned(self, predicate: int) -> bool:
        return predicate >= self.program.first_learned
