"""The terms of the language, as inert data that every interpreter reads in its own way."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from mollifier.errors import Span

NUMERAL = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# Prolog's priorities of operators. The lower binds tighter, and any other operator compares.
PRIORITIES = {";": 1100, ",": 1000, "\\+": 900, "+": 500, "-": 500, "**": 200, "^": 200}
PRIORITIES |= dict.fromkeys(["*", "/", "//", "mod", "rem", "div"], 400)

_COMPARING = 700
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


class Value(str):
    """The text of a number or a date. It is not the entity of that name, so it has no label."""

    def __str__(self) -> str:
        return self


@dataclass(frozen=True)
class Atom:
    predicate: str
    arguments: tuple[Term, ...]
    span: Span | None = field(default=None, compare=False, repr=False)

    def variables(self) -> Iterator[Variable]:
        return (term for term in self.arguments if isinstance(term, Variable))

    def given(self, values: Mapping[str, str]) -> "Atom":
        """The same goal, with values for the variables of these names."""
        return Atom(self.predicate, tuple(_given(t, values) for t in self.arguments), self.span)

    def __str__(self) -> str:
        terms = (quoted(term) if isinstance(term, str) else str(term) for term in self.arguments)
        return quoted(self.predicate) + (f"({', '.join(terms)})" if self.arguments else "")


@dataclass(frozen=True)
class Compound(Atom):
    """A connective, comparison, sum or aggregate: its operator is the predicate, over `parts`.

    Its `arguments` are all the names and variables within it.
    """

    parts: tuple[Term | Atom, ...] = ()

    @classmethod
    def of(cls, operator: str, *parts: Term | Atom, span: Span | None = None) -> "Compound":
        within = (part.arguments if isinstance(part, Atom) else (part,) for part in parts)
        return cls(operator, tuple(term for terms in within for term in terms), span, parts)

    @property
    def goals(self) -> tuple[Atom, ...]:
        """The goals that it joins, denies or aggregates."""
        parts = self.parts[1:2] if self.predicate == "aggregate_all" else self.parts
        joins = self.predicate in (";", ",", "\\+", "aggregate_all")
        return tuple(part for part in parts if joins and isinstance(part, Atom))

    def given(self, values: Mapping[str, str]) -> "Compound":
        parts = (p.given(values) if isinstance(p, Atom) else _given(p, values) for p in self.parts)
        return Compound.of(self.predicate, *parts, span=self.span)

    def text(self, spell: Callable[[Term | Atom], str], room: int = PRIORITIES[","] - 1) -> str:
        """In Prolog's notation, bracketed if it binds more loosely than `room`."""
        operator = self.predicate

        def part(place: int, room: int) -> str:
            each = self.parts[place]
            return each.text(spell, room) if isinstance(each, Compound) else spell(each)

        is_word = operator.isidentifier() and operator not in (*PRIORITIES, "is")
        if is_word or (operator == "-" and len(self.parts) == 1):
            inside = ", ".join(part(place, room=999) for place in range(len(self.parts)))
            return f"{operator}({inside})" if inside else operator
        priority = PRIORITIES.get(operator, _COMPARING)
        if operator == "\\+":
            text = f"\\+ {part(0, priority)}"
        else:
            first = part(0, priority - (priority == PRIORITIES["^"]))
            rest = (part(place, priority - 1) for place in range(1, len(self.parts)))
            text = (", " if operator == "," else f" {operator} ").join([first, *rest])
        return f"({text})" if priority > room else text

    def __str__(self) -> str:
        return self.text(_spelt)


@dataclass(frozen=True, eq=False)
class Choice:
    """The weights of a clause's heads, of which at most one holds. `t(0.5)` is `learned`.

    If a weight has variables, as in `P::fails(X)`, each use of the clause works out `formulas`.
    """

    probabilities: tuple[float, ...]
    learned: tuple[bool, ...] = ()
    formulas: tuple[Term | Compound, ...] = ()


@dataclass(frozen=True)
class Rule:
    """`head :- body`. A fact is a rule with no body.

    A weighted clause is a rule for each of its heads, which is one `option` of a shared `choice`.
    """

    head: Atom
    body: tuple[Atom, ...] = ()
    choice: Choice | None = None
    option: int = 0

    @property
    def weight(self) -> str:
        """What stands before the head, such as `0.8::`."""
        if self.choice and self.choice.formulas:
            return f"{_spelt(self.choice.formulas[self.option])}::"
        return f"{self.choice.probabilities[self.option]:.6g}::" if self.choice else ""

    def __str__(self) -> str:
        head = f"{self.weight}{self.head}"
        return f"{head} :- {', '.join(map(str, self.body))}" if self.body else head


@dataclass(frozen=True)
class Template:
    """`copies` rules of one shape. Each copy learns the predicates that the facts don't know."""

    rule: Rule
    copies: int


def conjuncts(goal: Atom) -> tuple[Atom, ...]:
    """The goals that commas join, without `true`."""
    if isinstance(goal, Compound) and goal.predicate == ",":
        return tuple(each for part in goal.goals for each in conjuncts(part))
    return () if goal == Atom("true", ()) else (goal,)


def plain_atoms(goals: Iterable[Atom]) -> Iterator[Atom]:
    """The atoms among some goals, or anywhere inside their connectives."""
    for goal in goals:
        yield from plain_atoms(goal.goals) if isinstance(goal, Compound) else [goal]


def span_of(atom: Atom) -> Span:
    """Where an atom stands in its source, or else in its own text."""
    return atom.span or Span("rule", str(atom), 0, len(str(atom)))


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


def prolog_text(atom: Atom) -> str:
    """An atom with its numbers out of quotes, as in `path(1, 'New York')`."""
    terms = ", ".join(map(_spelt, atom.arguments))
    return quoted(atom.predicate) + (f"({terms})" if terms else "")


def names_in(parts: Iterable[Term | Atom]) -> list[str]:
    """The names of the variables in some terms and goals, each once."""
    terms = (t for part in parts for t in (part.arguments if isinstance(part, Atom) else [part]))
    return list(dict.fromkeys(term.name for term in terms if isinstance(term, Variable)))


def place_of(variable: Variable, atom: Atom) -> Span:
    """Where a variable first stands in an atom's source, or else where the atom does."""
    span = span_of(atom)
    found = re.compile(rf"\b{variable}\b").search(span.text, span.start, span.end)
    return span._replace(start=found.start(), end=found.end()) if found else span


def _spelt(part: Term | Atom) -> str:
    return quoted(part) if isinstance(part, str) and not re.fullmatch(NUMERAL, part) else str(part)


def _given(term: Term, values: Mapping[str, str]) -> Term:
    return values.get(term.name, term) if isinstance(term, Variable) else term
