"""Rules narrowed to what a query needs, so `path(a, X)` does not find every path.

Each rule gets a *guard*: a goal that holds the arguments somebody has asked about. More rules
pass that demand on to the body's goals, as a top-down prover would call them. This is the
magic-sets rewriting, with one relation for a predicate however it is asked about.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mollifier.datalog._exact.database import Clause, Goal, Predicate
from mollifier.datalog._exact.plans import join_order

# The rewriting grows with the square of a body and exponentially with arity. Past these,
# deriving a predicate whole is the safer bet.
_LONGEST_BODY = 16
_MOST_PATTERNS = 8

Definitions = Mapping[Predicate, Sequence[Clause]]


def by_head(clauses: Iterable[Clause]) -> Definitions:
    definitions: dict[Predicate, list[Clause]] = {}
    for clause in clauses:
        definitions.setdefault(clause.head.predicate, []).append(clause)
    return definitions


def demanded(query: Sequence[Goal], definitions: Definitions) -> list[Clause]:
    """Clauses that derive only true facts, and among them all that the query can match."""
    whole: set[Predicate] = set()
    while True:  # What is derived whole needs no guards, so try again without them.
        before = len(whole)
        clauses = list(_rewrite(query, definitions, whole))
        if len(whole) == before:
            return clauses


def _rewrite(
    query: Sequence[Goal], definitions: Definitions, whole: set[Predicate]
) -> Iterator[Clause]:
    patterns: dict[Predicate, set[tuple[int, ...]]] = {}
    pending: list[tuple[tuple[Goal, ...], Sequence[Goal]]] = [((), query)]
    while pending:
        for goal, known, context in _calls(*pending.pop(), definitions):
            seen = patterns.setdefault(goal.predicate, set())
            if not known or goal.predicate in whole or len(seen | {known}) > _MOST_PATTERNS:
                known = ()
                whole.add(goal.predicate)
            elif (wanted := _guard(goal, known)) not in context:
                yield Clause(wanted, context)
            if known not in seen:
                seen.add(known)
                for clause in definitions[goal.predicate]:
                    guards = (_guard(clause.head, known),) if known else ()
                    yield clause._replace(body=guards + clause.body)
                    pending.append((guards, clause.body))


def _calls(
    guards: tuple[Goal, ...], body: Sequence[Goal], definitions: Definitions
) -> Iterator[tuple[Goal, tuple[int, ...], tuple[Goal, ...]]]:
    """Each derived goal of a body, which of its arguments are known, and the goals that say."""
    if len(body) > _LONGEST_BODY:
        yield from ((goal, (), ()) for goal in body if goal.predicate in definitions)
        return
    context = guards
    bound = {name for guard in guards for name in guard.variables}
    for position in join_order(body, bound, definitions):
        goal = body[position]
        known = tuple(i for i, t in enumerate(goal.terms) if isinstance(t, int) or t in bound)
        if goal.predicate in definitions:
            yield goal, known, context
        context += (goal,)
        bound.update(goal.variables)


def _guard(goal: Goal, known: tuple[int, ...]) -> Goal:
    return Goal(goal.predicate._replace(demand=known), tuple(goal.terms[i] for i in known))
