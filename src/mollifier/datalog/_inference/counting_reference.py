"""What a rule gives, match by match. The tests hold the fast counts to this."""

from collections.abc import Set
from itertools import product

from mollifier.datalog._language.syntax import Atom, Rule


def conclusions(rule: Rule, stored: Set[Atom]) -> set[Atom]:
    """The heads of all the rule's matches in `stored`, unless one is among its own premises."""
    names = sorted({variable.name for atom in rule.body for variable in atom.variables()})
    constants = {str(term) for atom in stored for term in atom.arguments}
    found = set()
    for chosen in product(constants, repeat=len(names)):
        values = dict(zip(names, chosen, strict=True))
        head, *premises = (atom.given(values) for atom in (rule.head, *rule.body))
        if stored >= set(premises) and head not in premises:
            found.add(head)
    return found
