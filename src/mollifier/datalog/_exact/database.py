"""Stored facts, and rules whose constants are numbered as those facts' are."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mollifier.datalog._exact.rows import Packing, Relation
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Term, Variable, quoted

_ROOMY_BITS = 24  # Room for the numbers that arithmetic makes, which a limit keeps below this.


class Predicate(NamedTuple):
    """`p/1` and `p/2` are unrelated. With `demand`, this holds the values that some goal wants
    for those arguments of the predicate. With a `condition`, it is that one built-in goal."""

    name: str
    arity: int
    demand: tuple[int, ...] = ()
    condition: "Condition | None" = None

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


Body = tuple[Goal, ...]


@dataclass(frozen=True, eq=False)
class Condition:
    """A built-in goal, as a relation between the variables that it `needs` and any `result`.

    A negation or an aggregate has the cases of the goals inside it as `inner`.
    """

    goal: Compound
    needs: tuple[str, ...]
    result: Term | None
    inner: tuple[Body, ...]

    @property
    def function(self) -> str:
        """An aggregate's count, sum, min or max."""
        first = self.goal.parts[0]
        aggregates = self.goal.predicate == "aggregate_all"
        return first.predicate if aggregates and isinstance(first, Atom) else ""

    @cached_property
    def atoms(self) -> list[Goal]:
        return [atom for body in self.inner for atom in atoms_of(body)]


class Clause(NamedTuple):
    """One case of a rule."""

    head: Goal
    body: Body
    source: Rule | None = None


def atoms_of(body: Body) -> Iterator[Goal]:
    """The goals that are not built in, at any depth."""
    for goal in body:
        yield from goal.predicate.condition.atoms if goal.predicate.condition else [goal]


def variables_of(goals: Iterable[Goal]) -> list[str]:
    return list(dict.fromkeys(name for goal in goals for name in goal.variables))


class Database:
    """Constants, numbered in the order given, and the stored facts of each predicate."""

    def __init__(self, constants: Sequence[str], roomy: bool = False) -> None:
        self.constants = list(constants)
        self.is_roomy = roomy  # Whether rows have the room for more constants.
        self.numbers = {name: number for number, name in enumerate(constants)}
        bits = len(constants).bit_length()
        self.packing = Packing(max(_ROOMY_BITS, bits + 1) if roomy else max(1, bits))
        self.stored: dict[Predicate, Relation] = {}

    def growing(self, names: Iterable[str]) -> "Database":
        """A copy with these constants too, which one query may add more to."""
        database = copy.copy(self if self.is_roomy else self._roomy)
        database.constants, database.numbers = [*self.constants], {**self.numbers}
        for name in names:
            database.number(name)
        return database

    @cached_property
    def _roomy(self) -> "Database":
        database = Database(self.constants, roomy=True)
        for predicate, relation in self.stored.items():
            values = (self.packing.values(row, predicate.arity) for row in relation.rows)
            database.stored[predicate] = Relation(map(database.packing.row, values))
        return database

    def number(self, name: str) -> int:
        """A constant's number, which in a growing database may be new."""
        if name not in self.numbers:
            self.numbers[name] = len(self.constants)
            self.constants.append(name)
        return self.numbers[name]

    def add(self, fact: Atom) -> bool:
        """Store one fact, and say whether it is new."""
        predicate, terms = self.goal(fact)
        if predicate not in self.stored:
            self.stored[predicate] = Relation()
        return bool(self.stored[predicate].add([self.packing.row(map(int, terms))], 0))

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
        """A rule of plain atoms. `Cases` takes any."""
        return Clause(self.goal(rule.head), tuple(map(self.goal, rule.body)), rule)

    def row(self, goal: Goal, bindings: dict[str, int]) -> int:
        """A goal's row, with zero for what is unbound."""
        return self.packing.row(t if isinstance(t, int) else bindings.get(t, 0) for t in goal.terms)

    def names(self, row: int, arity: int) -> tuple[str, ...]:
        return tuple(self.constants[value] for value in self.packing.values(row, arity))

    def atom(self, predicate: Predicate, row: int) -> Atom:
        names = self.names(row, predicate.arity)
        if not (condition := predicate.condition):
            return Atom(predicate.name, names)
        values = dict(zip(condition.needs, names, strict=False))
        if isinstance(condition.result, Variable):
            values[condition.result.name] = names[-1]
        return condition.goal.given(values)
