"""The terms of the language, as inert data that every interpreter reads in its own way."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mollifier.errors import Span

_ESCAPES = {code: f"\\x{code:x}\\" for code in [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029]}
_ESCAPES |= str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t"})


@dataclass(frozen=True)
class Variable:
    """A variable. Each `_` of a clause is one of its own, named `_#1`, `_#2` and so on."""

    name: str

    @property
    def anonymous(self) -> bool:
        return self.name.startswith("_#")

    def __str__(self) -> str:
        return "_" if self.anonymous else self.name


Term = Variable | str  # A plain string is a constant, whatever its first letter.


@dataclass(frozen=True)
class Atom:
    predicate: str
    arguments: tuple[Term, ...]
    span: Span | None = field(default=None, compare=False, repr=False)

    def variables(self) -> Iterator[Variable]:
        return (term for term in self.arguments if isinstance(term, Variable))

    def __str__(self) -> str:
        terms = (quoted(term) if isinstance(term, str) else str(term) for term in self.arguments)
        return quoted(self.predicate) + (f"({', '.join(terms)})" if self.arguments else "")


@dataclass(frozen=True)
class Rule:
    """`head :- body`. A fact is a rule with no body."""

    head: Atom
    body: tuple[Atom, ...] = ()

    def __str__(self) -> str:
        return f"{self.head} :- {', '.join(map(str, self.body))}" if self.body else str(self.head)


@dataclass(frozen=True)
class Template:
    """`copies` rules of one shape. Each copy learns the predicates that the facts don't know."""

    rule: Rule
    copies: int


def atoms_in(rules: Iterable[Rule]) -> Iterator[Atom]:
    return (atom for rule in rules for atom in (rule.head, *rule.body))


def constants_in(rules: Iterable[Rule]) -> dict[str, Atom]:
    """The constants in the order that they appear, each with an atom that holds it."""
    return {t: atom for atom in atoms_in(rules) for t in atom.arguments if isinstance(t, str)}


def quoted(name: str) -> str:
    """A name as Prolog and our parser read it back."""
    if re.fullmatch(r"[a-z][A-Za-z0-9_]*", name):
        return name
    return f"'{name.translate(_ESCAPES)}'"
