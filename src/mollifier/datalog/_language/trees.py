"""Proofs in words, and as trees for the terminal. The text is for people: no parser reads it."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from mollifier.datalog._language.syntax import Atom, Rule, Variable
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._language.proofs import Derivation, Match

Namer = Callable[[str], str]

_DEEPEST = 16  # Levels of indentation, after which a branch goes on from the left margin.
_END = re.compile(r"\b[XY]\b")


def _same(symbol: str) -> str:
    return symbol


def atom_text(atom: Atom, name: Namer = _same) -> str:
    """An atom under its labels. A phrase such as "X borders Y" takes its arguments in place."""
    terms = [str(term) if isinstance(term, Variable) else name(term) for term in atom.arguments]
    predicate = name(atom.predicate)
    if len(terms) == 2 and " " in predicate and set(_END.findall(predicate)) == {"X", "Y"}:
        return "“" + _END.sub(lambda end: terms[end[0] == "Y"], predicate) + "”"
    terms = [f"'{term}'" if ", " in term else term for term in terms]
    return f"{predicate}({', '.join(terms)})" if terms else predicate


def rule_text(rule: Rule, name: Namer = _same) -> str:
    head, *body = (atom_text(atom, name) for atom in (rule.head, *rule.body))
    return f"{head} :- {', '.join(body)}" if body else head


def match_text(match: "Match", name: Namer = _same) -> str:
    symbol, to = (f"“{name(s)}”" if " " in name(s) else name(s) for s in (match.symbol, match.to))
    return f"{symbol} resembles {to} ({match.closeness:.2f})"


def shared_texts(match: "Match", name: Namer = _same) -> list[str]:
    """Each pair of facts that makes two symbols alike."""
    texts = [atom_text(atom, name) for atom in match.shared]
    return [" and ".join(texts[place : place + 2]) for place in range(0, len(texts), 2)]


def tree_lines(derivation: "Derivation", name: Namer = _same) -> list[str]:
    """A proof as lines that are safe to print, with each symbol shown as `name` gives it.

    A goal that is needed twice is proved once.
    """
    lines: list[str] = []
    drawn: dict[int, str] = {}  # For each node met so far, where its proof stands.
    roots = [derivation]
    for root in roots:  # Drawing one can add more.
        lines += ["", *_draw(root, name, drawn, roots)]
    return [printable(line) for line in lines[1:]]


def _draw(
    root: "Derivation", name: Namer, drawn: dict[int, str], roots: list["Derivation"]
) -> Iterator[str]:
    pending = [(root, "", "")]
    while pending:
        node, branch, margin = pending.pop()
        goal = branch + atom_text(node.goal, name)
        if node.fact == node.goal and not node.matches:
            yield f"{goal}  [fact]"
        elif node is not root and id(node) in drawn:
            yield f"{goal}  [proved {drawn[id(node)]}]"
        elif node.premises and len(margin) >= 3 * _DEEPEST:
            drawn[id(node)] = "below"
            roots.append(node)
            yield f"{goal}  [proved below]"
        else:
            drawn[id(node)] = "above"
            yield goal
            bar = "│  " if node.premises else "   "
            yield from (margin + bar + note for note in _notes(node, name))
            for place, premise in enumerate(reversed(node.premises)):
                fork, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
                pending.append((premise, margin + fork, margin + stem))


def _notes(node: "Derivation", name: Namer) -> Iterator[str]:
    if node.rule:
        yield f"by the rule {rule_text(node.rule, name)}"
    if node.fact:
        yield f"by the fact {atom_text(node.fact, name)}"
    for match in node.matches:
        yield f"where {match_text(match, name)}" + (", as in" if match.shared else "")
        yield from ("  " + pair for pair in shared_texts(match, name))
