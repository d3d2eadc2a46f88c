"""ProbLog's negated heads, as ordinary rules.

`\\+ wet(X) :- covered(X)` becomes a rule for `inhibited wet`, which every clause of `wet` denies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._language.syntax import Atom, Compound, Rule


def with_inhibitors(clauses: Sequence[Rule], inhibitors: Sequence[Rule]) -> Iterator[Rule]:
    """`clauses` must hold every fact and rule of the predicates that are inhibited."""
    inhibited = {Predicate.of(rule.head) for rule in inhibitors}
    for rule in clauses:
        if Predicate.of(rule.head) in inhibited:
            denial = Compound.of("\\+", _inhibition(rule.head), span=rule.head.span)
            yield replace(rule, body=(*rule.body, denial))
        else:
            yield rule
    yield from (replace(rule, head=_inhibition(rule.head)) for rule in inhibitors)


def _inhibition(atom: Atom) -> Atom:
    return replace(atom, predicate=f"inhibited {atom.predicate}")
