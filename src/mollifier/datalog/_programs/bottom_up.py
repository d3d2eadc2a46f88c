"""Grounding from the facts up.

The exact solver has found what is possible, taking every weighted fact as true. This goes back
from the answers and lists the rule instances. Facts that depend on no weight are left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from mollifier.datalog._exact.database import Body, Clause, Predicate, variables_of
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.solver import too_many
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Rule
from mollifier.datalog._programs.grounding import Answers, Ground, Instance, Rows

Fact = tuple[Predicate, int]

_FACTS_PER_INSTANCE = 5  # An instance takes about as much memory as this many derived facts.


class BottomUp(Ground):
    """`nodes` has the number of each uncertain fact. Other nodes join such facts."""

    def __init__(self, theory: Theory, asked: Sequence[Rule], limit: int) -> None:
        super().__init__(theory)
        self.nodes: dict[Fact, int] = {}
        self._ages: dict[int, int] = {}
        self._pending: defaultdict[Predicate, list[int]] = defaultdict(list)
        self._found: dict[Clause, tuple[set[int], defaultdict[int, list[int]]]] = {}
        self._room = limit // _FACTS_PER_INSTANCE + 1
        self._cases = {rule: theory.cases(rule) for rule in asked}
        self.solver = theory.solver([case for own in self._cases.values() for case in own], limit)

    def answers(self, asked: Rule, among: Rows | None = None) -> Answers:
        database, found = self.theory.database, defaultdict(list)
        for case in self._cases[asked]:
            names = variables_of([case.head, *case.body])
            for row in sorted(self._matches(case, names)):
                bindings = self._bindings(names, row)
                head = database.names(database.row(case.head, bindings), len(case.head.terms))
                if among is None or head in among:
                    found[head].append(self._instance(case.body, bindings))
        return {head: self.new(*instances) for head, instances in found.items()}

    def node_of(self, atom: Atom) -> int:
        """A node for a fact that the solver has looked for. With no instances, it cannot hold."""
        goal = self.theory.database.goal(atom)
        known = self.solver.relations[goal.predicate].rounds
        possible = self.theory.database.row(goal, {}) in known
        return self.new(self._instance((goal,), {})) if possible else self.new()

    def age(self, node: int) -> int:
        return self._ages[node]

    def atom(self, fact: Fact) -> Atom:
        return self.theory.database.atom(*fact)

    def is_premise(self, fact: Fact) -> bool:
        return fact in self.nodes

    def derivation(self, fact: Fact) -> Derivation:
        return self._deriver.derivation(fact)

    @cached_property
    def _deriver(self) -> Deriver:
        return Deriver(self.solver, self.theory.definitions)

    def complete(self) -> None:
        """Predicates are taken whole, so that all the answers share each join."""
        while self._pending:
            predicate, rows = self._pending.popitem()
            if predicate.condition:
                self._expand_condition(predicate, rows)
                continue
            self._expand_stored(predicate, rows)
            for clause in self.theory.definitions.get(predicate, ()):
                self._expand_clause(clause, rows)

    def _expand_stored(self, predicate: Predicate, rows: list[int]) -> None:
        database = self.theory.database
        stored = database.stored[predicate].rounds if predicate in database.stored else {}
        for row in filter(stored.__contains__, rows):
            rules = self.theory.weights.get(database.atom(predicate, row), ())
            weighted = [Instance((), self._variable(rule, ()), rule.option, rule) for rule in rules]
            self.instances[self.nodes[predicate, row]] += weighted or [Instance(())]

    def _expand_clause(self, clause: Clause, rows: list[int]) -> None:
        """Joins start from the head's values, except those that the body computes."""
        database, (head, body, rule) = self.theory.database, clause
        names = variables_of([head, *body])
        read = variables_of(goal for goal in body if not goal.predicate.condition)
        given = {name: head.terms.index(name) for name in head.variables if name in read}
        asked, by_head = self._found.setdefault(clause, (set(), defaultdict(list)))
        heads = (database.packing.values(row, len(head.terms)) for row in rows)
        keys = {database.packing.row(values[i] for i in given.values()) for values in heads} - asked
        asked |= keys
        for row in sorted(self._matches(clause, names, list(given), keys) if keys else ()):
            by_head[database.row(head, self._bindings(names, row))].append(row)
        for head_row in rows:
            for row in by_head.pop(head_row, ()):
                instance = self._instance(body, self._bindings(names, row), rule)
                self.instances[self.nodes[head.predicate, head_row]].append(instance)

    def _expand_condition(self, predicate: Predicate, rows: list[int]) -> None:
        condition = predicate.condition
        assert condition
        shift = self.theory.database.packing.bits if condition.function else 0
        items = self.solver.conditions.items(condition, {row >> shift for row in rows})
        totals = {}
        for row in rows:
            key, instances = row >> shift, self.instances[self.nodes[predicate, row]]
            if not condition.function:
                inside = (self._instance(item.body, item.bindings) for item in items[key])
                instances.append(Instance((~self.new(*inside),)))
                continue
            if key not in totals:
                parts = [
                    (self.new(self._instance(item.body, item.bindings)), item.contribution)
                    for item in items[key]
                ]
                totals[key] = self._totals(condition.function, parts)
            result = self.theory.database.names(row, predicate.arity)[-1]
            instances.append(Instance((totals[key][result],)))

    def _matches(
        self,
        clause: Clause,
        names: list[str],
        given: Sequence[str] = (),
        keys: Iterable[int] = (0,),
    ) -> Iterable[int]:
        rows = self.solver.matches(clause.body, names, given, list(keys), clause.source)
        self._room -= len(rows)
        if self._room < 0:
            raise too_many(clause.source, self.solver.limit)
        return rows

    def _instance(self, body: Body, bindings: dict[str, int], rule: Rule | None = None) -> Instance:
        row = self.theory.database.row
        facts = tuple([(goal.predicate, row(goal, bindings)) for goal in body])
        premises = tuple([self._node(fact) for fact in facts if self._is_uncertain(fact[0])])
        if not (rule and rule.choice):
            return Instance(premises, None, 0, rule, facts)
        names = self.theory.database.constants
        variable = self._variable(
            rule, frozenset(bindings.items()), lambda: {k: names[v] for k, v in bindings.items()}
        )
        return Instance(premises, variable, rule.option, rule, facts)

    def _is_uncertain(self, predicate: Predicate) -> bool:
        if predicate.condition:
            return self.solver.conditions.is_uncertain(predicate.condition)
        return predicate in self.theory.uncertain

    def _bindings(self, names: list[str], row: int) -> dict[str, int]:
        return dict(zip(names, self.theory.database.packing.values(row, len(names)), strict=True))

    def _node(self, fact: Fact) -> int:
        if (node := self.nodes.get(fact)) is None:
            node = self.nodes[fact] = self.new()
            self._ages[node] = self.solver.relations[fact[0]].rounds.get(fact[1], 0)
            self._pending[fact[0]].append(fact[1])
        return node
