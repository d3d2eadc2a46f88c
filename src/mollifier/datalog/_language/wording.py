"""Atoms and rules in words, under their labels. The text is for people: no parser reads it."""

import re
from collections.abc import Callable

from mollifier.datalog._language.syntax import Atom, Compound, Rule, Term, Variable

Namer = Callable[[str], str]

_END = re.compile(r"\b[XY]\b")


def atom_text(atom: Atom, name: Namer = str) -> str:
    """An atom under its labels. A phrase such as "X borders Y" takes its arguments in place."""
    if isinstance(atom, Compound):
        return atom.text(lambda p: atom_text(p, name) if isinstance(p, Atom) else _term(p, name))
    terms = [_term(term, name) for term in atom.arguments]
    predicate = name(atom.predicate)
    if len(terms) == 2 and " " in predicate and set(_END.findall(predicate)) == {"X", "Y"}:
        return "“" + _END.sub(lambda end: terms[end[0] == "Y"], predicate) + "”"
    terms = [f"'{term}'" if ", " in term else term for term in terms]
    return f"{predicate}({', '.join(terms)})" if terms else predicate


def rule_text(rule: Rule, name: Namer = str) -> str:
    head, *body = (atom_text(atom, name) for atom in (rule.head, *rule.body))
    return rule.weight + (f"{head} :- {', '.join(body)}" if body else head)


def _term(term: Term, name: Namer) -> str:
    return str(term) if isinstance(term, Variable) else name(term)
