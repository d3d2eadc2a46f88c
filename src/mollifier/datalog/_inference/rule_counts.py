"""How a rule fares in the stored facts: what it concludes, and an example."""

from collections.abc import Callable
from functools import cache

from mollifier.datalog._exact import TooManyFacts
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.graphs import database_of
from mollifier.datalog._exact.rows import Packing
from mollifier.datalog._exact.solver import MAX_FACTS, Solver, too_many
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.chains import as_chain, count_chain
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule

_TRIES = 500  # Stored facts that are tried as a rule's example.

RuleCounter = Callable[[Rule], tuple[int, int] | None]


def count(rule: Rule, facts: Facts, *, limit: int = MAX_FACTS) -> tuple[int, int]:
    """How many distinct facts a rule gives in one step, and how many of them are stored.

    A match in which the fact is one of its own premises gives nothing.
    """
    if links := as_chain(rule):
        if counts := count_chain(rule.head.predicate, links, facts, limit):
            return counts
        raise too_many(rule, limit)
    database = database_of(facts, [rule])
    head, body, _ = database.clause(rule)
    solver = Solver(database, [], limit)
    echoes = [goal.terms for goal in body if goal.predicate == head.predicate]
    rows = solver.matches(body, [term for terms in (head.terms, *echoes) for term in terms])
    if echoes:
        split = Packing(database.packing.bits * len(head.terms))  # Into whole facts.
        matches = (split.values(row, 1 + len(echoes)) for row in rows)
        rows = {fact for fact, *premises in matches if fact not in premises}
    return len(rows), sum(map(solver.relations[head.predicate].rounds.__contains__, rows))


def counter(facts: Facts, limit: int) -> RuleCounter:
    """`count` for one graph, once for each rule. It gives None past the limit."""

    @cache
    def counts(rule: Rule) -> tuple[int, int] | None:
        try:
            return count(rule, facts, limit=limit)
        except TooManyFacts:
            return None

    return counts


def example(rule: Rule, facts: Facts) -> Derivation | None:
    """A stored fact that the rule gives from other stored facts, if a sample holds one."""
    database = database_of(facts, [rule])
    head, body, _ = database.clause(rule)
    solver = Solver(database, [], MAX_FACTS)
    deriver, stored = Deriver(solver, {}), solver.relations[head.predicate].rows
    for row in stored[:: 1 + len(stored) // _TRIES]:
        goal, bindings = database.atom(head.predicate, row), deriver.unify(head, row, {})
        premises = () if bindings is None else deriver.derive(body, bindings)
        if premises and goal not in (premise.goal for premise in premises):
            return Derivation(goal, rule=rule, premises=premises)
    return None
