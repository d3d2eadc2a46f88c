"""The meaning of a program, written to be read. The solver is tested against it.

It takes a body's goals from left to right as Prolog does, so each must follow those it needs.
"""

from collections.abc import Iterator, Sequence

from mollifier.datalog._language import arithmetic
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Term

Bindings = dict[Term, Term]


def consequences(*strata: Sequence[Rule]) -> set[Atom]:
    """Every fact that follows: apply each stratum's rules to all the facts until nothing is new."""
    facts: set[Atom] = set()
    for rules in strata:
        while new := one_step(rules, facts) - facts:
            facts |= new
    return facts


def one_step(rules: Sequence[Rule], facts: set[Atom]) -> set[Atom]:
    return {
        Atom(rule.head.predicate, tuple(found.get(term, term) for term in rule.head.arguments))
        for rule in rules
        for found in solutions(rule.body, facts, {})
    }


def solutions(goals: Sequence[Atom], facts: set[Atom], bindings: Bindings) -> Iterator[Bindings]:
    if not goals:
        yield bindings
        return
    for extended in _solutions_of(goals[0], facts, bindings):
        if extended is not None:
            yield from solutions(goals[1:], facts, extended)


def _solutions_of(goal: Atom, facts: set[Atom], bindings: Bindings) -> Iterator[Bindings | None]:
    def giving(term: Term, value: str | None) -> Bindings | None:
        return None if value is None else unify(Atom("", (term,)), Atom("", (value,)), bindings)

    def by_name(found: Bindings) -> dict[str, str]:
        return {str(variable): str(value) for variable, value in found.items()}

    if not isinstance(goal, Compound):
        yield from (unify(goal, fact, bindings) for fact in facts)
        return
    inside, values = solutions(goal.goals, facts, bindings), by_name(bindings)
    match goal.predicate, goal.parts:
        case ",", _:
            yield from inside
        case ";", _:
            for branch in goal.goals:
                yield from solutions([branch], facts, bindings)
        case "\\+", _:
            yield bindings if next(inside, None) is None else None
        case "aggregate_all", (Compound() as function, _, _):
            parts = (arithmetic.contribution(function, by_name(found)) for found in inside)
            yield giving(goal.arguments[-1], arithmetic.aggregate(function.predicate, parts))
        case "is", (_, expression):
            yield giving(goal.arguments[0], str(arithmetic.value(expression, values)))
        case "=", (_, known):
            yield giving(goal.arguments[0], arithmetic.name_of(known, values))
        case _:
            yield bindings if arithmetic.holds(goal, values) else None


def unify(goal: Atom, fact: Atom, bindings: Bindings) -> Bindings | None:
    if goal.predicate != fact.predicate or len(goal.arguments) != len(fact.arguments):
        return None
    extended = dict(bindings)
    for term, value in zip(goal.arguments, fact.arguments, strict=True):
        if (term if isinstance(term, str) else extended.setdefault(term, value)) != value:
            return None
    return extended
