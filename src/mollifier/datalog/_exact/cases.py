"""A rule's body as the solver takes it: a case for each way through its `;`, and each case safe.

A case is safe if atoms, `is` and `=` give a value to every variable that something else needs.
The order of goals plays no part in that.
"""

from collections.abc import Collection, Container, Sequence
from itertools import product
from math import prod

from mollifier.datalog._exact.database import Body, Clause, Condition, Database, Goal, Predicate
from mollifier.datalog._language.arithmetic import KINDS
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    Term,
    Variable,
    conjuncts,
    names_in,
    place_of,
    span_of,
)
from mollifier.errors import SourceError

MAX_CASES = 4096

_COMPUTED = {("between", 3), ("succ", 2), ("plus", 3), *((kind, 1) for kind in KINDS)}
_PRINTING = {("nl", 0), *product(["write", "writeln", "writenl", "debugprint"], range(1, 10))}
BUILT_IN = {("dif", 2), ("not", 1), ("true", 0), ("fail", 0), ("false", 0), *_COMPUTED, *_PRINTING}

_NESTING = ("\\+", "aggregate_all")
_HINTS = {
    "\\+": "Give it a value outside the negation, with a goal such as thing({}).",
    "aggregate_all": "To group by it, give it a value outside, with a goal such as thing({}).",
    ";": "Each side of `;` must give {} a value. Write _ for what is not wanted.",
}
_HINT = "Datalog works from the facts up. Add a goal that lists its values, as between(0, 9, {})."


class UnsafeError(SourceError):
    """A rule needs a value that none of its goals gives."""


class Cases:
    """Numbers the constants of rules. A predicate that is `defined` hides a built-in one."""

    def __init__(self, database: Database, defined: Container[Predicate]) -> None:
        self._database = database
        self._defined = defined

    def clauses(self, rule: Rule) -> list[Clause]:
        head = self._database.goal(rule.head)
        bodies = self._bodies(rule.body, rule.head, given=(), outside=head.variables)
        return [Clause(head, body, rule) for body in bodies]

    def _bodies(
        self, goals: Sequence[Atom], head: Atom, given: Collection[str], outside: Collection[str]
    ) -> list[Body]:
        """Cases that give `head` its values, where the variables in `given` start with theirs."""
        bodies = []
        for case in cases_of(goals, self._defined):
            body = self._body(case, given, outside)
            bound = {*given, *(name for goal in body for name in goal.variables)}
            for name in names_in([head]):
                if name not in bound:
                    holder = next((goal for goal in case if name in names_in([goal])), None)
                    raise unsafe(name, holder or head, holder.predicate if holder else ";")
            bodies.append(body)
        return bodies

    def _body(self, case: list[Atom], given: Collection[str], outside: Collection[str]) -> Body:
        waiting = {place: goal for place, goal in enumerate(case) if isinstance(goal, Compound)}
        done = {p: self._database.goal(goal) for p, goal in enumerate(case) if p not in waiting}
        bound = {*given, *(name for goal in done.values() for name in goal.variables)}
        shared = {*given, *outside, *(name for goal in case for name in exposed(goal))}
        while waiting:
            wanted = {place: needs_of(goal, bound, shared) for place, goal in waiting.items()}
            ready = [place for place, (needs, _) in wanted.items() if bound.issuperset(needs)]
            if not ready:
                place, (needs, _) = next(iter(wanted.items()))
                name = next(name for name in needs if name not in bound)
                raise unsafe(name, case[place], case[place].predicate)
            for place in ready:
                done[place] = self._condition(waiting.pop(place), *wanted[place])
                bound.update(done[place].variables)
        return tuple(done[place] for place in range(len(case)))

    def _condition(self, goal: Compound, needs: list[str], result: Term | None) -> Goal:
        inner: list[Body] = []
        if goal.predicate in _NESTING:
            function = goal.parts[0] if goal.predicate == "aggregate_all" else None
            head = function if isinstance(function, Atom) else Atom("", ())
            inner = self._bodies(conjuncts(goal.goals[0]), head, needs, names_in([head]))
        condition = Condition(goal, tuple(needs), result, tuple(inner))
        terms = (*map(Variable, needs), *([] if result is None else [result]))
        predicate, numbered = self._database.goal(Atom(goal.predicate, terms))
        return Goal(predicate._replace(condition=condition), numbered)


def cases_of(goals: Sequence[Atom], defined: Container[Predicate]) -> list[list[Atom]]:
    """The goals of each way through a body's `;`, with a `Compound` for each that is built in."""
    resolved = ([_resolved(goal, defined) for goal in case] for case in _cases(goals))
    return [[goal for goal in case if goal] for case in resolved]


def _resolved(goal: Atom, defined: Container[Predicate]) -> Atom | None:
    """A goal that only prints changes no answer, and is left out."""
    predicate = Predicate.of(goal)
    if isinstance(goal, Compound) or predicate in defined:
        return goal
    if predicate[:2] in _COMPUTED:
        return Compound.of(goal.predicate, *goal.arguments, span=goal.span)
    match goal.predicate, goal.arguments:
        case "dif", (_, _):
            return Compound.of("\\=", *goal.arguments, span=goal.span)
        case "not", (str(name),):
            return Compound.of("\\+", Atom(name, (), goal.span), span=goal.span)
    return None if predicate[:2] in _PRINTING else goal


def head_of(goals: Sequence[Atom], shown: Sequence[str] | None = None) -> Atom:
    """The nameless head of a query: the variables to show, which by default are all with names."""
    named = (name for goal in goals for name in exposed(goal) if not Variable(name).anonymous)
    span = span_of(goals[0]) if goals else None
    variables = map(Variable, dict.fromkeys(named) if shown is None else shown)
    return Atom("", tuple(variables), span and span._replace(end=len(span.text)))


def exposed(goal: Atom) -> list[str]:
    """A goal's variables, but for those that stand only inside a negation or an aggregate."""
    if not isinstance(goal, Compound) or goal.predicate not in (";", ",", *_NESTING):
        return names_in([goal])
    if goal.predicate in _NESTING:
        return names_in(goal.parts[2:])
    return [name for part in goal.goals for name in exposed(part)]


def _cases(goals: Sequence[Atom]) -> list[tuple[Atom, ...]]:
    options = [
        [case for branch in goal.goals for case in _cases(conjuncts(branch))]
        if isinstance(goal, Compound) and goal.predicate == ";"
        else [(goal,)]
        for goal in goals
    ]
    if prod(map(len, options)) > MAX_CASES:
        problem = f"the `;` in this body make more than the limit of {MAX_CASES:,} cases"
        raise SourceError(problem, span_of(goals[0]), "Give some of them a rule of their own.")
    return [sum(picked, ()) for picked in product(*options)]


def needs_of(goal: Compound, bound: set[str], shared: set[str]) -> tuple[list[str], Term | None]:
    """The variables that a built-in goal needs values for, and the term that it then computes."""
    parts = goal.parts
    known = [bound.issuperset(names_in([part])) for part in parts]
    match goal.predicate:
        case "\\+":
            return [name for name in names_in(parts) if name in shared], None
        case "aggregate_all":
            return [name for name in names_in(parts[:2]) if name in shared], goal.arguments[-1]
        case "=" if known[0]:
            return names_in(parts[:1]), goal.arguments[1]
        case "is" | "=":
            return names_in(parts[1:]), goal.arguments[0]
        case "between" if not known[2]:
            return names_in(parts[:2]), goal.arguments[2]
        case "succ" | "plus":  # Any one argument follows from the others.
            place = known.index(False) if False in known else len(parts) - 1
            return names_in(parts[:place] + parts[place + 1 :]), goal.arguments[place]
    return names_in(parts), None


def unsafe(name: str, goal: Atom, operator: str) -> UnsafeError:
    variable = Variable(name)
    problem, hint = f"unsafe rule: no goal gives {variable} a value", _HINTS.get(operator, _HINT)
    return UnsafeError(problem, place_of(variable, goal), hint.format(variable))
