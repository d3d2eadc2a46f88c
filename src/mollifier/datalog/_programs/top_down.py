"""Grounding from the query down, for rules whose callers give their variables values.

`0.5::flip(T).` has no list of facts to start from, so goals are called as in Prolog. Each distinct
call has a *table* of its answers, which every caller shares, so that recursion ends.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from mollifier.datalog._exact.cases import UnsafeError, cases_of, exposed, needs_of, unsafe
from mollifier.datalog._exact.conditions import TooManyFacts, computed, too_large, warn
from mollifier.datalog._exact.database import Condition, Predicate
from mollifier.datalog._exact.rows import View
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language import arithmetic
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    Term,
    Variable,
    conjuncts,
    names_in,
    place_of,
    plain_atoms,
    span_of,
)
from mollifier.datalog._programs.grounding import Answers, Ground, Instance, Rows
from mollifier.errors import SourceError

# A name, or a number that stands for a value not yet known. Equal numbers are the same unknown.
Slot = str | int
Row = tuple[Slot, ...]
Values = dict[str, Slot]  # Of a clause's variables, by name.

_FACTS_PER_STEP = 10  # A call or a match takes about as much memory as this many derived facts.
_NESTING = ("\\+", "aggregate_all")
_UNBOUND_FAILS = ("==", "\\=", *arithmetic.KINDS)  # As in Prolog. `\==` holds, and others stop.


class _Case(NamedTuple):
    """One way through a body. `shared` has the variables that stand outside any negation.

    `plans` remembers which goal runs next, by the goals left and the variables that have values.
    """

    head: tuple[Term, ...]
    goals: list[Atom]
    shared: set[str]
    rule: Rule | None
    names: list[str]
    plans: dict[Hashable, tuple[int, Condition | None]]


@dataclass(eq=False)
class _Table:
    """The answers to one call, and who waits for them. `level` is that of its predicate."""

    level: float
    answers: dict[Row, int] = field(default_factory=dict)
    callers: list[Callable[[Row, int], None]] = field(default_factory=list)
    any: int | None = None  # A node that holds if some answer does.


class _Attempt(NamedTuple):
    """A case part of the way through: the places of the goals `left`, and the nodes of the rest."""

    table: _Table
    case: _Case
    values: Values
    left: tuple[int, ...]
    premises: tuple[tuple[int, int], ...] = ()

    def past(self, place: int, values: Values, node: int | None = None) -> "_Attempt":
        premises = self.premises if node is None else (*self.premises, (place, node))
        left = tuple([each for each in self.left if each != place])
        return _Attempt(self.table, self.case, values, left, premises)


class _Use(NamedTuple):
    goal: Atom
    values: Values
    is_premise: bool


class TopDown(Ground):
    """A body's goals run from left to right, but a built-in one waits for the values it needs."""

    def __init__(self, theory: Theory, limit: int) -> None:
        super().__init__(theory)
        self._limit, self._room = limit, limit // _FACTS_PER_STEP + 1
        self._defined = theory.defined()
        self._cases: dict[Hashable, list[_Case]] = {}
        self._tables: dict[Hashable, _Table] = {}
        self._certain: set[int] = set()
        self._work: deque[Callable[[], None]] = deque()
        # A negation or an aggregate waits until no other work is left, the lowest level first.
        self._waiting: list[tuple[float, int, int, Callable[[], None]]] = []
        self._turns = count(step=-1)  # Among equals the latest goes first, as it lies deepest.
        self._warned: set[Compound] = set()

    def answers(self, asked: Rule, among: Rows | None = None) -> Answers:
        table = _Table(math.inf)
        self._start(table, self._cases_of(asked.head.arguments, asked.body), None)
        self.complete()
        for row in table.answers:
            for variable, value in zip(asked.head.variables(), row, strict=True):
                if isinstance(value, int):
                    goal = next(goal for goal in asked.body if variable in goal.arguments)
                    problem = f"this holds whatever {variable} is, so its answers have no end"
                    raise UnsafeError(problem, place_of(variable, goal), "Ask about one value.")
        found = {tuple(map(str, row)): node for row, node in table.answers.items()}
        return {row: node for row, node in found.items() if among is None or row in among}

    def complete(self) -> None:
        while self._work or self._waiting:
            (self._work.popleft() if self._work else heappop(self._waiting)[-1])()

    def age(self, node: int) -> int:
        return node

    def atom(self, fact: _Use) -> Atom:
        return fact.goal.given(_known(fact.values))

    def is_premise(self, fact: _Use) -> bool:
        return fact.is_premise

    def derivation(self, fact: _Use) -> Derivation:
        goal = self.atom(fact)
        return Derivation(goal, fact=None if isinstance(goal, Compound) else goal)

    def _cases_of(
        self, head: tuple[Term, ...], body: Sequence[Atom], rule: Rule | None = None
    ) -> list[_Case]:
        outside = names_in(head)
        return [
            _Case(head, goals, shared, rule, names_in([*head, *goals]), {})
            for goals in cases_of(body, self._defined)
            for shared in [{*outside, *(name for goal in goals for name in exposed(goal))}]
        ]

    def _start(self, table: _Table, cases: list[_Case], call: Row | None) -> None:
        for case in cases:
            values: Values | None = {name: number for number, name in enumerate(case.names)}
            if call and values is not None:
                values = _unified(values, case.head, call)
            if values is not None:
                self._push(_Attempt(table, case, values, tuple(range(len(case.goals)))))

    def _push(self, attempt: _Attempt) -> None:
        self._room -= 1
        if self._room < 0:
            atom = attempt.case.rule.head if attempt.case.rule else attempt.case.goals[0]
            problem = f"this goes past the limit of {self._limit // _FACTS_PER_STEP:,} steps"
            hint = "If the rule calls itself, give it an end, as in `T > 0`. Or raise --max-facts."
            raise TooManyFacts(str(SourceError(problem, span_of(atom), hint)))
        self._work.append(partial(self._advance, attempt))

    def _advance(self, attempt: _Attempt) -> None:
        case, values = attempt.case, attempt.values
        if not attempt.left:
            return self._conclude(attempt)
        state = attempt.left, *map(type, values.values())
        if (plan := case.plans.get(state)) is None:
            if (plan := _first_ready(attempt)) is None:
                return self._without_values(attempt, set(_known(values)))
            case.plans[state] = plan
        place, condition = plan
        goal = case.goals[place]
        if condition:
            run = self._look_inside if goal.predicate in _NESTING else self._compute
            return run(attempt, place, condition)
        if not isinstance(goal, Compound):
            return self._call(attempt, place, goal)
        equated = _equated(values, *_slots(goal.arguments, values))
        return None if equated is None else self._push(attempt.past(place, equated))

    def _without_values(self, attempt: _Attempt, bound: set[str]) -> None:
        """Every goal that is left lacks a value, and nothing will give it one."""
        goal = attempt.case.goals[place := attempt.left[0]]
        assert isinstance(goal, Compound)
        if goal.predicate not in (*_UNBOUND_FAILS, "\\=="):
            needs, _ = needs_of(goal, bound, attempt.case.shared)
            raise unsafe(next(name for name in needs if name not in bound), goal, goal.predicate)
        same = len(set(_slots(goal.arguments, attempt.values))) == 1
        if goal.predicate == ("==" if same else "\\=="):
            self._push(attempt.past(place, attempt.values))

    def _call(self, attempt: _Attempt, place: int, goal: Atom) -> None:
        def resume(row: Row, node: int | None) -> None:
            if (values := _unified(attempt.values, goal.arguments, row)) is not None:
                self._push(attempt.past(place, values, node))

        predicate, call = Predicate.of(goal), _canonical(_slots(goal.arguments, attempt.values))
        if predicate not in self.theory.rules and predicate not in self.theory.uncertain:
            for row in self._stored(predicate, call):
                resume(row, None)
            return
        if (table := self._tables.get((predicate, call))) is None:
            table = self._tables[predicate, call] = _Table(self.theory.levels.get(predicate, 0))
            self._fill(table, predicate, call)
        table.callers.append(resume)
        for answer in table.answers.items():
            resume(*answer)

    def _fill(self, table: _Table, predicate: Predicate, call: Row) -> None:
        for row in self._stored(predicate, call):
            rules = self.theory.weights.get(Atom(predicate.name, row), ())
            weighted = [Instance((), self._variable(rule, ()), rule.option, rule) for rule in rules]
            for instance in weighted or [Instance(())]:
                self._answer(table, row, instance)
        if predicate not in self._cases:
            self._cases[predicate] = [
                case
                for rule in self.theory.rules.get(predicate, ())
                for case in self._cases_of(rule.head.arguments, rule.body, rule)
            ]
        self._start(table, self._cases[predicate], call)

    def _stored(self, predicate: Predicate, call: Row) -> Iterator[tuple[str, ...]]:
        """The stored facts that have a call's names."""
        database = self.theory.database
        if relation := database.stored.get(predicate):
            known = [slot for slot, value in enumerate(reversed(call)) if isinstance(value, str)]
            spare = len(database.constants)
            key = database.packing.row(
                database.numbers.get(value, spare) if isinstance(value, str) else 0
                for value in call
            )
            index = relation.index(View(database.packing.mask(known)), len(relation.rows))
            yield from (database.names(row, len(call)) for row in index.values.get(key, ()))

    def _compute(self, attempt: _Attempt, place: int, condition: Condition) -> None:
        try:
            for result in computed(condition, _known(attempt.values)):
                self._give(attempt, place, condition, result)
        except arithmetic.NumberTooLargeError:
            raise too_large(condition) from None
        except ArithmeticError as error:
            self._warn(condition, error)

    def _give(
        self,
        attempt: _Attempt,
        place: int,
        condition: Condition,
        result: str | None,
        node: int | None = None,
    ) -> None:
        values: Values | None = attempt.values
        if condition.result is not None and result is not None:
            values = _unified(attempt.values, (condition.result,), (result,))
        if values is not None:
            self._push(attempt.past(place, values, node))

    def _look_inside(self, attempt: _Attempt, place: int, condition: Condition) -> None:
        """Solve what a negation or an aggregate holds, with a table for each of its cases."""
        goal, level = condition.goal, attempt.table.level
        names = names_in(goal.parts[:2])
        head = tuple(map(Variable, names))
        if (key := (goal, condition.needs)) not in self._cases:
            cases = self._cases_of((), conjuncts(goal.goals[0]))
            self._cases[key] = [
                case._replace(head=head, shared={*case.shared, *condition.needs}, names=names)
                for case in cases
            ]
        call, tables = _canonical(_slots(head, attempt.values)), []
        for number, case in enumerate(self._cases[key]):
            if (table := self._tables.get((key, number, level, call))) is None:
                table = self._tables[key, number, level, call] = _Table(level, any=self.new())
                self._start(table, [case], call)
            tables.append(table)
        finish = self._aggregate if condition.function else self._deny
        work: Callable[[], None] = partial(finish, attempt, place, condition, tables)
        heappush(self._waiting, (level, _depth(goal), next(self._turns), work))

    def _deny(
        self, attempt: _Attempt, place: int, condition: Condition, tables: list[_Table]
    ) -> None:
        """What depends on the rule's own head may yet gain answers. Anything else is complete."""
        levels = (self.theory.levels.get(Predicate.of(a), 0) for a in plain_atoms([condition.goal]))
        if max(levels, default=0) < attempt.table.level:
            tables = [table for table in tables if table.answers]
        if not any(table.any in self._certain for table in tables):
            denied = [~table.any for table in tables if table.any is not None]
            self._give(attempt, place, condition, None, self.all_of(denied) if denied else None)

    def _aggregate(
        self, attempt: _Attempt, place: int, condition: Condition, tables: list[_Table]
    ) -> None:
        function, names = condition.goal.parts[0], names_in(condition.goal.parts[:2])
        assert isinstance(function, Compound)
        certain, parts = [], []
        for row, node in (answer for table in tables for answer in table.answers.items()):
            values = _known(dict(zip(names, row, strict=True)))
            if missing := [name for name in names_in([function]) if name not in values]:
                raise unsafe(missing[0], function, "")
            try:
                part = arithmetic.contribution(function, values)
            except ArithmeticError as error:
                self._warn(condition, error)
                continue
            if node in self._certain:
                certain.append(part)
            else:
                parts.append((node, part))
        start = arithmetic.aggregate(condition.function, certain)
        for total, node in self._totals(condition.function, parts).items():
            if (result := arithmetic.aggregate(condition.function, [start, total])) is not None:
                self._give(attempt, place, condition, result, node if parts else None)

    def _conclude(self, attempt: _Attempt) -> None:
        table, (head, goals, _, rule, *_), values, _, done = attempt
        nodes = dict(sorted(done))
        facts = tuple([_Use(goal, values, place in nodes) for place, goal in enumerate(goals)])
        variable = self._variable_for(rule, values) if rule and rule.choice else None
        instance = Instance(
            tuple(nodes.values()), variable, rule.option if rule else 0, rule, facts
        )
        self._answer(table, _canonical(_slots(head, values)), instance)

    def _variable_for(self, rule: Rule, values: Values) -> int:
        assert rule.choice
        known = _known(values)
        for name in names_in([*self.theory.heads[rule.choice], *rule.choice.formulas]):
            if name not in known:
                raise UnsafeError(
                    f"this weighted clause is used with no value for {Variable(name)}",
                    place_of(Variable(name), rule.head),
                    "Give it one in the body, or before the goal that calls the clause. "
                    f"If it is a name, quote it: '{Variable(name)}'.",
                )
        return self._variable(rule, frozenset(known.items()), lambda: known)

    def _answer(self, table: _Table, row: Row, instance: Instance) -> None:
        if (node := table.answers.get(row)) is None:
            node = table.answers[row] = self.new()
            for resume in table.callers:
                resume(row, node)
            if table.any is not None:
                self.instances[table.any].append(Instance((node,)))
        if node in self._certain:
            return
        if instance.variable is None and self._certain.issuperset(instance.premises):
            self._certain.update([node] if table.any is None else [node, table.any])
            self.instances[node].clear()
        self.instances[node].append(instance)

    def _warn(self, condition: Condition, error: ArithmeticError) -> None:
        if condition.goal not in self._warned:
            self._warned.add(condition.goal)
            warn(condition, error)


def _first_ready(attempt: _Attempt) -> tuple[int, Condition | None] | None:
    """The place of the first goal that can run, and what it needs unless it is an atom or `=`."""
    bound = set(_known(attempt.values))
    for place in attempt.left:
        goal = attempt.case.goals[place]
        if not isinstance(goal, Compound) or goal.predicate == "=":
            return place, None
        needs, result = needs_of(goal, bound, attempt.case.shared)
        if bound.issuperset(needs):
            return place, Condition(goal, tuple(needs), result, ())
    return None


def _known(values: Values) -> dict[str, str]:
    return {name: value for name, value in values.items() if isinstance(value, str)}


def _slots(terms: Sequence[Term], values: Values) -> list[Slot]:
    return [values[term.name] if isinstance(term, Variable) else term for term in terms]


def _canonical(slots: list[Slot]) -> Row:
    """With each unknown numbered by its first place, so that calls of one shape are equal."""
    return tuple([slot if isinstance(slot, str) else slots.index(slot) for slot in slots])


def _equated(values: Values, one: Slot, other: Slot) -> Values | None:
    if one == other:
        return values
    if isinstance(one, str):
        return None if isinstance(other, str) else _equated(values, other, one)
    return {name: other if value == one else value for name, value in values.items()}


def _unified(values: Values, terms: Sequence[Term], row: Row) -> Values | None:
    """The values once some terms match a canonical row, if they can."""
    for term, slot in zip(terms, row, strict=True):
        mine = values[term.name] if isinstance(term, Variable) else term
        theirs = slot if isinstance(slot, str) else _slots([terms[slot]], values)[0]
        if mine != theirs:
            if (found := _equated(values, mine, theirs)) is None:
                return None
            values = found
    return values


def _depth(goal: Atom) -> int:
    """How deeply connectives nest in a goal."""
    return 1 + max(map(_depth, goal.goals), default=0) if isinstance(goal, Compound) else 0
