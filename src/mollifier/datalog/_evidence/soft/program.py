"""Facts, known rules and templates, with every symbol numbered.

Predicates are numbered in this order: the graph's relations, the identity relation, predicates
that only known rules name, and the learned predicates of the templates' copies. A unary atom
`p(X)` is searched as a binary one, since the graph stores `p(a)` as the row (a, p, a).
"""

from collections import ChainMap, defaultdict
from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Int32

from mollifier.datalog._evidence.soft.plan import FIRST_CONSTANT, Mode, Pair, Shape, plan
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.parser import parse_templates, span_of
from mollifier.datalog._language.syntax import Atom, Rule, Template, Term, constants_in
from mollifier.errors import MollifierError, SourceError

# Limits on the input, past which one batch would not end in useful time (docs/limits.md).
MAX_RULES = 100_000
MAX_BODY = 16
MAX_CALLS = 20_000

# Each count is multiplied by the setting `copies`. Rules of one atom are cheap, so they get more.
_DEFAULT_TEMPLATES = """
3 p(X, Y) :- q(X, Y).
3 p(X, Y) :- q(Y, X).
1 p(X, Y) :- q(X, Z), r(Z, Y).
"""


class Family(NamedTuple):
    """The rules of one shape: their numbers, predicates and constants."""

    shape: Shape
    rules: Int32[np.ndarray, " rules"]
    heads: Int32[np.ndarray, " rules"]
    bodies: Int32[np.ndarray, "rules atoms"]
    constants: Int32[np.ndarray, "rules constants"]


class Clause(NamedTuple):
    """A known rule or one copy of a template, with its predicates' numbers, the head's first."""

    rule: Rule
    predicates: tuple[int, ...]


class Program:
    """Everything about a prover that training does not change.

    Templates learn each predicate that is not `known`: by default, to the graph or to a rule.
    """

    def __init__(
        self,
        graph: Graph,
        rules: Sequence[Rule],
        templates: Sequence[Template],
        depth: int,
        known: Collection[str] = (),
    ) -> None:
        self.graph, self.rules, self.templates, self.depth = graph, rules, templates, depth
        self.identity = len(graph.relations)
        self.names = [*graph.relations, "="]
        self.numbers = dict(graph.relation_numbers)
        self._arities = [*(2 - graph.is_unary).tolist(), 0]
        _check_size(rules, templates)
        self.clauses = [self._clause(rule, self.numbers) for rule in rules]
        self.known = {name: self.numbers[name] for name in known or self.numbers}
        self.first_learned = len(self.names)
        for template in templates:
            for _ in range(template.copies):
                self.clauses.append(self._clause(template.rule, ChainMap({}, self.known)))
        self.arities = np.array(self._arities)
        self.families = self._families()
        self._check_calls()

    def over(self, graph: Graph) -> "Program":
        """The same rules over a `graph` with more names. What was learned stays learned."""
        if graph is self.graph:
            return self
        return Program(graph, self.rules, self.templates, self.depth, self.known)

    @property
    def constants(self) -> list[str]:
        rules = (*self.rules, *(template.rule for template in self.templates))
        return list(constants_in(rules))

    @cached_property
    def is_irreflexive(self) -> Bool[np.ndarray, " relations"]:
        """Whether a relation has facts, none from an entity to itself, and no known rule."""
        subjects, relations, objects = self.graph.triples.T
        found = np.zeros(len(self.names), bool)
        found[relations] = True
        found[relations[subjects == objects]] = False
        found[[clause.predicates[0] for clause in self.clauses[: len(self.rules)]]] = False
        return found

    @cached_property
    def compares(self) -> bool:
        """Whether some head has a constant or a repeated variable, and so needs the identity."""
        steps = (step for family in self.families for step in plan(family.shape, Mode()).steps)
        return any(step.place is None for step in steps)

    @cached_property
    def searched(self) -> Graph:
        """The graph's facts, followed by those of the identity relation if it is needed."""
        if not self.compares:
            return self.graph
        facts, entities = self.graph.facts, np.arange(len(self.graph.entities), dtype=np.int32)
        identity = np.column_stack([entities, np.full_like(entities, self.identity), entities])
        triples = np.concatenate([facts.triples, identity])
        return Graph(replace(facts, relations=[*facts.relations, "="], triples=triples))

    @cached_property
    def run_end(self) -> Int[np.ndarray, " edges"]:
        """For each edge, where the edges that share its source and direction end."""
        edges = self.searched.edges
        turns = np.flatnonzero(np.diff(edges.direction)) + 1
        bounds = np.union1d(edges.start, turns)
        return bounds[1:].repeat(np.diff(bounds))

    def _clause(self, rule: Rule, numbers: MutableMapping[str, int]) -> Clause:
        """Number the rule's predicates. Those that are not in `numbers` are added."""
        predicates = []
        for atom in (rule.head, *rule.body):
            name, arity = atom.predicate, len(atom.arguments)
            if name not in numbers:
                numbers[name] = len(self.names)
                self.names.append(name)
                self._arities.append(arity)
            predicates.append(numbers[name])
            _check_arity(atom, self._arities[predicates[-1]])
        return Clause(rule, tuple(predicates))

    def _families(self) -> list[Family]:
        members = defaultdict(list)
        shapes = {rule: self.shape(rule) for rule in dict.fromkeys(c.rule for c in self.clauses)}
        for number, (rule, (head, *body)) in enumerate(self.clauses):
            shape, constants = shapes[rule]
            members[shape].append((number, head, body, constants))
        return [
            Family(shape, *(np.array(column, np.int32) for column in zip(*rows, strict=True)))
            for shape, rows in members.items()
        ]

    def shape(self, rule: Rule) -> tuple[Shape, list[int]]:
        """The shape of a rule, and the entities that its constants name."""
        constants = constants_in([rule])
        for name, atom in constants.items():
            if name not in self.graph.entity_numbers:
                problem = f"no fact names the constant {name!r}"
                raise SourceError(problem, span_of(atom), "Check its spelling.")
        terms: dict[Term | int, int] = {
            name: term for term, name in enumerate(constants, FIRST_CONSTANT)
        }

        def pair(atom: Atom, filler: Term | int) -> Pair:
            first, second = (*atom.arguments, filler)[:2]
            return number(first), number(second)

        def number(term: Term | int) -> int:
            return terms.setdefault(term, FIRST_CONSTANT + len(terms))

        head = pair(rule.head, rule.head.arguments[0])
        body = tuple(pair(atom, place) for place, atom in enumerate(rule.body))
        entities = [self.graph.entity_numbers[name] for name in constants]
        return Shape(head, body, len(constants)), entities

    def _check_calls(self) -> None:
        """Each level of a proof calls every atom of every shape, so depth multiplies the work."""
        atoms = sum(len(family.shape.body) for family in self.families)
        if atoms**self.depth > MAX_CALLS:
            raise MollifierError(
                f"the rules' shapes have {atoms} atoms in their bodies, so a proof of depth "
                f"{self.depth} has {atoms**self.depth:,} places to search; the limit is "
                f"{MAX_CALLS:,}. Lower the setting depth, or use fewer shapes of rule."
            )


def default_templates(graph: Graph, copies: int) -> list[Template]:
    """Templates for a user who gives none, with no more copies than could differ."""
    relations = len(graph.relations)
    return [
        Template(each.rule, min(copies * each.copies, relations ** (len(each.rule.body) + 1)))
        for each in parse_templates(_DEFAULT_TEMPLATES, "default templates")
        if copies
    ]


def is_searchable(rule: Rule) -> bool:
    arities = {len(atom.arguments) for atom in (rule.head, *rule.body)}
    return arities <= {1, 2} and len(rule.body) <= MAX_BODY


def _check_arity(atom: Atom, expected: int) -> None:
    arity = len(atom.arguments)
    if arity not in (1, 2):
        raise SourceError(
            f"{atom.predicate} has {arity} arguments, and soft unification takes one or two",
            span_of(atom),
            "The default preset and `datalog run` apply known rules of any arity.",
        )
    if arity != expected:
        raise SourceError(
            f"{atom.predicate} has arity {arity} here and {expected} elsewhere",
            span_of(atom),
            "Give each predicate one number of arguments.",
        )


def _check_size(rules: Sequence[Rule], templates: Sequence[Template]) -> None:
    count = len(rules) + sum(template.copies for template in templates)
    if count > MAX_RULES:
        raise MollifierError(
            f"found {count:,} rules and copies of templates; the limit is {MAX_RULES:,}. "
            "Ask for fewer copies."
        )
    for rule in (*rules, *(template.rule for template in templates)):
        if len(rule.body) > MAX_BODY:
            raise SourceError(
                f"this rule has {len(rule.body)} atoms in its body; the limit is {MAX_BODY}",
                span_of(rule.head),
                "Split it into several rules, and raise the setting depth.",
            )
