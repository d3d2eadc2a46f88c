"""The ground program of a query: each fact that it may use, and each way to derive that fact.

The exact solver has found what is possible, taking every weighted fact as true. This goes back
from the answers and lists the rule instances. Facts that depend on no weight are left out.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from mollifier.datalog._exact.conditions import Item
from mollifier.datalog._exact.database import Body, Clause, Goal, Predicate, variables_of
from mollifier.datalog._exact.solver import too_many
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.arithmetic import aggregate
from mollifier.datalog._language.syntax import Choice, Rule

Fact = tuple[Predicate, int]

_FACTS_PER_INSTANCE = 5  # An instance takes about as much memory as this many derived facts.


class Instance(NamedTuple):
    """One way for a node to hold: all its `premises` do, and a `variable` takes an `option`.

    The premise `~n` says that node `n` does not hold. `facts` are the goals of the `rule`'s body.
    """

    premises: tuple[int, ...]
    variable: int | None = None
    option: int = 0
    rule: Rule | None = None
    facts: tuple[Fact, ...] = ()


class Ground:
    """Numbered nodes, each with its `instances`, over independent random variables.

    A variable is one ground use of a weighted clause. It takes one option of its `choices` entry,
    or else none. `nodes` has the number of each uncertain fact; other nodes join such facts.
    """

    def __init__(self, theory: Theory, cases: Sequence[Clause], limit: int) -> None:
        """Prepare to ground these cases of a query, and the theory's evidence."""
        self.theory = theory
        self.nodes: dict[Fact, int] = {}
        self.instances: list[list[Instance]] = []
        self.choices: list[Choice] = []
        self._variables: dict[Hashable, int] = {}
        self._pending: defaultdict[Predicate, list[int]] = defaultdict(list)
        self._found: dict[Clause, tuple[set[int], defaultdict[int, list[int]]]] = {}
        self._room = limit // _FACTS_PER_INSTANCE + 1
        observed = [theory.database.goal(fact.atom) for fact in theory.evidence]
        self.solver = theory.solver([*cases, *(Clause(g, (g,)) for g in observed)], limit)
        nodes = zip(self.nodes_of(observed), theory.evidence, strict=True)
        self.evidence = self._new(Instance(tuple(n if fact.true else ~n for n, fact in nodes)))

    def answers(self, cases: Sequence[Clause]) -> dict[int, int]:
        """A node for each row of the cases' head that may hold."""
        found = defaultdict(list)
        for case in cases:
            names = variables_of([case.head, *case.body])
            for row in sorted(self._matches(case, names)):
                bindings = self._bindings(names, row)
                head = self.theory.database.row(case.head, bindings)
                found[head].append(self._instance(case.body, bindings))
        nodes = {row: self._new(*instances) for row, instances in found.items()}
        self._expand()
        return nodes

    def nodes_of(self, goals: Iterable[Goal]) -> list[int]:
        """A node for each goal, which has no variables. With no instances, it cannot hold."""
        nodes = []
        for goal in goals:
            known = self.solver.relations[goal.predicate].rounds
            possible = self.theory.database.row(goal, {}) in known
            nodes.append(self._new(self._instance((goal,), {})) if possible else self._new())
        self._expand()
        return nodes

    def observing(self, node: int) -> int:
        """A node that holds where this one does and the evidence does too."""
        return self._new(Instance((node, self.evidence))) if self.theory.evidence else node

    def _expand(self) -> None:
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
                instances.append(Instance((~self._new(*inside),)))
                continue
            if key not in totals:
                totals[key] = self._totals(condition.function, items[key])
            result = self.theory.database.names(row, predicate.arity)[-1]
            instances.append(Instance((totals[key][result],)))

    def _totals(self, function: str, items: list[Item]) -> dict[str | None, int]:
        """A node for each result of an aggregate, which takes in one solution at a time."""
        totals = {aggregate(function, []): self._new(Instance(()))}
        for item in items:
            holds, following = (
                self._new(self._instance(item.body, item.bindings)),
                defaultdict(list),
            )
            for total, node in totals.items():
                following[total].append(Instance((node, ~holds)))
                following[aggregate(function, [total, item.contribution])].append(
                    Instance((node, holds))
                )
            totals = {total: self._new(*instances) for total, instances in following.items()}
        return totals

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
        variable = self._variable(rule, frozenset(bindings.items()))
        return Instance(premises, variable, rule.option, rule, facts)

    def _is_uncertain(self, predicate: Predicate) -> bool:
        if predicate.condition:
            return self.solver.conditions.is_uncertain(predicate.condition)
        return predicate in self.theory.uncertain

    def _bindings(self, names: list[str], row: int) -> dict[str, int]:
        return dict(zip(names, self.theory.database.packing.values(row, len(names)), strict=True))

    def _variable(self, rule: Rule, bindings: Hashable) -> int:
        assert rule.choice
        variable = self._variables.setdefault((rule.choice, bindings), len(self.choices))
        if variable == len(self.choices):
            self.choices.append(rule.choice)
        return variable

    def _node(self, fact: Fact) -> int:
        if (node := self.nodes.get(fact)) is None:
            node = self.nodes[fact] = self._new()
            self._pending[fact[0]].append(fact[1])
        return node

    def _new(self, *instances: Instance) -> int:
        self.instances.append(list(instances))
        return len(self.instances) - 1
