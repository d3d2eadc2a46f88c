"""The Neural Theorem Prover of §4.2.1, written to be read. It lists every proof of a goal.

The fast paths are tested against it, in scores and in gradients.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.vectors import Vectors, closeness
from mollifier.datalog._language.syntax import Variable
from mollifier.datalog._settings.soft import SoftSettings

Term = Variable | int  # A number is an entity.
Substitution = dict[Variable, Term]


class Literal(NamedTuple):
    predicate: int
    arguments: tuple[Term, ...]


class State(NamedTuple):
    """The proof state S = (ψ, ρ)."""

    substitution: Substitution
    score: Tensor


class ReferenceProver:
    def __init__(
        self,
        program: Program,
        settings: SoftSettings,
        vectors: Vectors,
        hidden: Collection[int] = (),
    ) -> None:
        self.program, self.settings, self.vectors = program, settings, vectors
        self.facts = [
            Literal(relation, (subject, object_)[: program.arities[relation]])
            for fact, (subject, relation, object_) in enumerate(program.graph.triples.tolist())
            if fact not in hidden
        ]
        self._renamings = itertools.count()

    def prove(self, goal: Literal) -> Tensor:
        """Equation 4.6, or the sum in place of its maximum. It takes `reflexive` as true."""
        one = self.vectors.entities.vectors.new_ones(())
        states = self.or_(goal, self.program.depth, State({}, one))
        scores = torch.stack([0 * one, *(state.score for state in states)])
        return scores.sum() if self.settings.sums else scores.amax()

    def or_(self, goal: Literal, depth: int, state: State) -> Iterator[State]:
        """Equation 4.4: unify the goal with every fact, and with the head of every rule."""
        for fact in self.facts:
            if len(fact.arguments) == len(goal.arguments):
                substitution, distances = self.unify(fact, goal, state.substitution)
                joint = self.settings.unification == "joint"
                distance = torch.stack(distances).sum() if joint else torch.stack(distances).amax()
                score = self._conjoin(state.score, closeness(distance, self.settings))
                yield State(substitution, score)
        for rule, weight in enumerate(self.vectors.rule_weights if depth else ()):
            head, *body = self._renamed(rule)
            if len(head.arguments) == len(goal.arguments):
                substitution, (first, *others) = self.unify(head, goal, state.substitution)
                score = self._conjoin(state.score, weight * closeness(first, self.settings))
                for distance in others:
                    score = self._conjoin(score, closeness(distance, self.settings))
                yield from self.and_(body, depth, State(substitution, score))

    def and_(self, goals: Sequence[Literal], depth: int, state: State) -> Iterator[State]:
        """Equation 4.5: prove the first goal, and then the rest in each state that results."""
        if not goals:
            yield state
            return
        for proved in self.or_(goals[0], depth - 1, state):
            yield from self.and_(goals[1:], depth, proved)

    def unify(
        self, head: Literal, goal: Literal, substitution: Substitution
    ) -> tuple[Substitution, list[Tensor]]:
        """Equations 4.1 and 4.2: bind variables, and give the squared distances between symbols."""
        substitution = dict(substitution)
        predicates, entities = self.vectors.predicates.vectors, self.vectors.entities.vectors
        differences = [predicates[head.predicate] - predicates[goal.predicate]]
        for pair in zip(head.arguments, goal.arguments, strict=True):
            ours, theirs = (_value(term, substitution) for term in pair)
            if ours == theirs:
                continue
            if isinstance(ours, Variable):
                substitution[ours] = theirs
            elif isinstance(theirs, Variable):
                substitution[theirs] = ours
            else:
                differences.append(entities[ours] - entities[theirs])
        return substitution, [difference.square().sum() for difference in differences]

    def _conjoin(self, first: Tensor, second: Tensor) -> Tensor:
        return first.minimum(second) if self.settings.conjunction == "min" else first * second

    def _renamed(self, number: int) -> list[Literal]:
        """A rule's head and body, with variables that no other use of a rule has."""
        rule, predicates = self.program.clauses[number]
        use, entities = next(self._renamings), self.program.graph.entity_numbers
        return [
            Literal(
                predicate,
                tuple(
                    Variable(f"{term} {use}") if isinstance(term, Variable) else entities[term]
                    for term in atom.arguments
                ),
            )
            for predicate, atom in zip(predicates, (rule.head, *rule.body), strict=True)
        ]


def _value(term: Term, substitution: Substitution) -> Term:
    while isinstance(term, Variable) and term in substitution:
        term = substitution[term]
    return term
