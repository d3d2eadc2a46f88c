"""Rules narrowed to what a query needs, so `path(a, X)` does not find every path.

Each rule gets a *guard*: a goal that holds the arguments somebody has asked about. More rules
pass that demand on to the body's goals, as a top-down prover would call them. This is the
magic-sets rewriting, with one relation for a predicate however it is asked about.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence

from mollifier.datalog._exact.database import Body, Clause, Goal, Predicate, atoms_of, variables_of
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


def demanded(
    query: Sequence[Body], definitions: Definitions, stored: Container[Predicate] | None = None
) -> list[Clause]:
    """Clauses that derive only true facts, and among them all that the query's cases can match.

    Given the predicates that have `stored` facts, they may skip the steps of a tail recursion.
    """
    whole: set[Predicate] = set()
    while True:  # What is derived whole needs no guards, so try again without them.
        before = len(whole)
        clauses = list(_rewrite(query, definitions, whole, stored))
        if len(whole) == before:
            return clauses


def _rewrite(
    query: Sequence[Body],
    definitions: Definitions,
    whole: set[Predicate],
    stored: Container[Predicate] | None,
) -> Iterator[Clause]:
    patterns: dict[Predicate, set[tuple[int, ...]]] = {}
    pending: list[tuple[Body, Body]] = [((), body) for body in query]
    while pending:
        for goal, known, context in _calls(*pending.pop(), definitions):
            seen, clauses = patterns.setdefault(goal.predicate, set()), definitions[goal.predicate]
            if not known or goal.predicate in whole or len(seen | {known}) > _MOST_PATTERNS:
                known = ()
                whole.add(goal.predicate)
            elif stored is not None and _walks(goal, known, clauses):
                known += known
            if known and (wanted := _guard(goal, known)) not in context:
                yield Clause(wanted, context)
            if known in seen:
                continue
            seen.add(known)
            if stored is not None and len(set(known)) < len(known):
                guarded = _walk(goal.predicate, known, clauses, goal.predicate in stored)
            else:
                guarded = ((c, (_guard(c.head, known),) if known else ()) for c in clauses)
            for clause, guards in guarded:
                yield clause._replace(body=guards + clause.body)
                if clause.source:
                    pending.append((guards, clause.body))


def _calls(
    guards: Body, body: Body, definitions: Definitions
) -> Iterator[tuple[Goal, tuple[int, ...], Body]]:
    """Each derived goal of a body, which of its arguments are known, and the goals that say.

    What is denied or aggregated must be complete in time, so only its constants narrow it.
    """
    atoms = [goal for goal in body if not goal.predicate.condition]
    inner = [*atoms_of(tuple(goal for goal in body if goal.predicate.condition))]
    if len(atoms) > _LONGEST_BODY:
        atoms, inner = [], atoms + inner
    yield from ((goal, _known(goal, ()), ()) for goal in inner if goal.predicate in definitions)
    context, bound = guards, set(variables_of(guards))
    for position in join_order(atoms, bound, definitions):
        goal = atoms[position]
        if goal.predicate in definitions:
            yield goal, _known(goal, bound), context
        context += (goal,)
        bound.update(goal.variables)


def _known(goal: Goal, bound: Container[str]) -> tuple[int, ...]:
    return tuple(i for i, term in enumerate(goal.terms) if isinstance(term, int) or term in bound)


def _guard(goal: Goal, known: tuple[int, ...]) -> Goal:
    return Goal(goal.predicate._replace(demand=known), tuple(goal.terms[i] for i in known))


def _walks(goal: Goal, known: tuple[int, ...], clauses: Sequence[Clause]) -> bool:
    """Whether all of a goal's recursion is by tail calls, and it pays to walk along them.

    From many starts, it pays only if each step gives an answer too, as in a transitive closure.
    """
    steps = [c for c in clauses if any(each.predicate == goal.predicate for each in c.body)]
    if not steps or len(known) == len(goal.terms) or not all(_tail(c, known) for c in steps):
        return False
    exits = [
        {each.predicate for each in c.body} | {goal.predicate} for c in clauses if c not in steps
    ]
    closure = all({each.predicate for each in step.body} in exits for step in steps)
    return closure or all(isinstance(goal.terms[i], int) for i in known)


def _tail(clause: Clause, known: Collection[int]) -> Goal | None:
    """The one recursive goal, if the clause only passes its unknown arguments back unchanged."""
    calls = [goal for goal in clause.body if goal.predicate == clause.head.predicate]
    if len(calls) != 1:
        return None
    rest = [goal for goal in clause.body if goal is not calls[0]]
    starts, ends = ([goal.terms[i] for i in known] for goal in (clause.head, calls[0]))
    passed, given = (
        [t for i, t in enumerate(g.terms) if i not in known] for g in (clause.head, *calls)
    )
    bound = {*starts, *variables_of(goal for goal in rest if not goal.predicate.condition)}
    needed = {*(term for term in ends if isinstance(term, str)), *variables_of(rest)}
    apart = len({term for term in passed if isinstance(term, str)} - bound) == len(passed)
    return calls[0] if passed == given and apart and needed <= bound else None


def _walk(
    predicate: Predicate, twice: tuple[int, ...], clauses: Sequence[Clause], stored: bool
) -> Iterator[tuple[Clause, Body]]:
    """Clauses and their guards, for a guard that pairs each start with all that it leads to.

    `path(a, Y)` then finds what `a` reaches and the edges from there, and no path from elsewhere.
    """
    known = twice[: len(twice) // 2]
    starts = {i: f"#start{i}" for i in known}

    def reached(goal: Goal) -> Goal:
        terms = (*starts.values(), *(goal.terms[i] for i in known))
        return Goal(predicate._replace(demand=twice), terms)

    fact = Goal(predicate, tuple(f"#{i}" for i in range(predicate.arity)))
    for clause in [*clauses, Clause(fact, (fact,))] if stored else clauses:
        if clause.source and (call := _tail(clause, known)):
            body = tuple(goal for goal in clause.body if goal is not call)
            yield clause._replace(head=reached(call), body=body), (reached(clause.head),)
        else:
            terms = tuple(starts.get(i, term) for i, term in enumerate(clause.head.terms))
            yield clause._replace(head=Goal(predicate, terms)), (reached(clause.head),)
