"""The meaning of a program, written to be read. The solver is tested against it."""

from collections.abc import Iterator, Sequence

from mollifier.datalog._language.syntax import Atom, Rule, Term

Bindings = dict[Term, Term]


def consequences(rules: Sequence[Rule]) -> set[Atom]:
    """Every fact that follows: apply all the rules to all the facts until nothing is new."""
    facts: set[Atom] = set()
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
    for fact in facts:
        if (extended := unify(goals[0], fact, bindings)) is not None:
            yield from solutions(goals[1:], facts, extended)


def unify(goal: Atom, fact: Atom, bindings: Bindings) -> Bindings | None:
    if goal.predicate != fact.predicate or len(goal.arguments) != len(fact.arguments):
        return None
    extended = dict(bindings)
    for term, value in zip(goal.arguments, fact.arguments, strict=True):
        if (term if isinstance(term, str) else extended.setdefault(term, value)) != value:
            return None
    return extended
