"""Stored facts, and rules whose constants are numbered as those facts' are."""

from collections.abc import Sequence
from typing import NamedTuple

from mollifier.datalog._exact.rows import Packing, Relation
from mollifier.datalog._language.syntax import Atom, Rule, Variable, quoted


class Predicate(NamedTuple):
    """`p/1` and `p/2` are unrelated. With `demand`, this holds the values that some goal wants
    for those arguments of the predicate."""

    name: str
    arity: int
    demand: tuple[int, ...] = ()

    @classmethod
    def of(cls, atom: Atom) -> "Predicate":
        return cls(atom.predicate, len(atom.arguments))

    def __str__(self) -> str:
        return f"{quoted(self.name)}/{self.arity}"


class Goal(NamedTuple):
    """An atom whose constants are numbers and whose variables are their names."""

    predicate: Predicate
    terms: tuple[int | str, ...]

    @property
    def variables(self) -> list[str]:
        return [term for term in self.terms if isinstance(term, str)]


class Clause(NamedTuple):
    head: Goal
    body: tuple[Goal, ...]
    source: Rule | None = None


class Database:
    """Constants, numbered in the order given, and the stored facts of each predicate."""

    def __init__(self, constants: Sequence[str]) -> None:
        self.constants = constants
        self.numbers = {name: number for number, name in enumerate(constants)}
        self.packing = Packing(max(1, len(constants).bit_length()))
        self.stored: dict[Predicate, Relation] = {}

    def store(self, predicate: Predicate, columns: Sequence[Sequence[str]]) -> None:
        """Keep a predicate's facts, given as a column of names for each argument."""
        rows = [0] * (len(columns[0]) if columns else 1)
        bits, numbers = self.packing.bits, self.numbers
        for column in columns:
            rows = [row << bits | numbers[name] for row, name in zip(rows, column, strict=True)]
        self.stored[predicate] = Relation(rows)

    def goal(self, atom: Atom) -> Goal:
        """An unknown constant gets the spare number, which no stored fact holds."""
        terms = (
            term.name if isinstance(term, Variable) else self.numbers.get(term, len(self.constants))
            for term in atom.arguments
        )
        return Goal(Predicate.of(atom), tuple(terms))

    def clause(self, rule: Rule) -> Clause:
        return Clause(self.goal(rule.head), tuple(map(self.goal, rule.body)), rule)

    def atom(self, predicate: Predicate, row: int) -> Atom:
        values = self.packing.values(row, predicate.arity)
        return Atom(predicate.name, tuple(self.constants[value] for value in values))
