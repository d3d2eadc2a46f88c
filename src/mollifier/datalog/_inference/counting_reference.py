"""What a rule gives, match by match. The tests hold the fast counts to this."""

from mollifier.datalog._exact.reference import solutions
from mollifier.datalog._language.syntax import Atom, Rule, Variable


def conclusions(rule: Rule, stored: set[Atom]) -> set[Atom]:
    """The heads of all the rule's matches in `stored`, unless one is among its own premises."""
    found = set()
    for bindings in solutions(rule.body, stored, {}):
        values = {v.name: str(c) for v, c in bindings.items() if isinstance(v, Variable)}
        head, *premises = (atom.given(values) for atom in (rule.head, *rule.body))
        if head not in premises:
            found.add(head)
    return found
