"""Facts and rules as English sentences, made from the words in their relations' names.

A label with X and Y in it, such as "X is the father of Y", is used as it stands.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Term, Variable
from mollifier.datalog._language.wording import Namer, atom_text
from mollifier.datalog._output.report.rows import Rows

_AUXILIARIES = {"is", "are", "was", "were", "has", "have", "had", "can", "may", "does", "did"}
_PREPOSITIONS = {"of", "in", "by", "to", "at", "on", "for", "from", "with", "as", "into", "than"}
_AFTER_PASSIVES = {"in", "by", "to"}  # "Is located in", but "worked for".
_PRESENT = re.compile(r".+(?<![sui])s")  # "Speaks", but not "class", "status" or "basis".
_PAST = re.compile(r".{2,}[^e]ed")
_ATTRIBUTE = 0.9  # Subjects for each object, from which a noun is taken to name the object.
_CONDITIONS = {">": "over ", "<": "under ", "=<": "at most ", "=:=": "", "has_word": "a text with "}
_BUILT_IN = {
    "has_word": "_ has the word _",
    "minutes_between": "the number of minutes from _ to _ is _",
    "hour_of": "the hour of _ is _",
    "days_since": "the number of days since _ is _",
}


class Piece(NamedTuple):
    """Part of a sentence. `kind` is entity, variable or words."""

    kind: str
    text: str


Phrases = Mapping[Term, list[Piece]]  # Words that stand in for some variables.
_NO_PHRASES: Phrases = {}


class Sentences:
    def __init__(self, facts: Facts, name: Namer, rows: Rows) -> None:
        self._facts, self.name, self._rows = facts, name, rows
        self._pattern = cache(self._find_pattern)

    def fact(self, fact: tuple[str, str, str]) -> list[Piece]:
        return self.atom(self.formal(fact))

    def formal(self, fact: tuple[str, str, str]) -> Atom:
        """The fact as `ask` takes it."""
        subject, relation, object_ = fact
        return Atom(relation, (subject,) if relation in self._facts.unary else (subject, object_))

    def question(self, fact: tuple[str, str, str]) -> Atom:
        """The query for the fact's cell."""
        return Atom(fact[1], (fact[0], Variable("X")))

    def atom(self, atom: Atom, phrases: Phrases = _NO_PHRASES) -> list[Piece]:
        if isinstance(atom, Compound):
            return self._compound(atom, phrases)
        terms = [phrases.get(term) or [self._term(term)] for term in atom.arguments]
        if (pattern := self._pattern(atom.predicate)) and len(terms) in (1, 2):
            if not isinstance(last := atom.arguments[-1], Variable) and len(terms) == 2:
                terms[-1] = [Piece("entity", self._rows.value(atom.predicate, last))]
            ends = {"X": terms[0], "Y": terms[-1]}
            return _filled(pattern[::2], [ends[end] for end in pattern[1::2]])
        if (words := _BUILT_IN.get(atom.predicate, "")).count("_") == len(terms) > 0:
            return _filled(words.split("_"), terms)
        return [Piece("words", atom_text(atom, self.name))]

    def rule(self, rule: Rule) -> list[Piece]:
        if not rule.body:
            return self.atom(rule.head)
        return _filled(["If ", ", then ", ""], [self._all(rule.body), self.atom(rule.head)])

    def _all(self, goals: Sequence[Atom]) -> list[Piece]:
        """A condition on a value is said where the value is read: "X's age is over 30"."""
        conditions = defaultdict[Term, list[list[Piece]]](list)
        is_condition = [_is_condition(goal) for goal in goals]
        plain = [goal for goal, is_one in zip(goals, is_condition, strict=True) if not is_one]
        uses = Counter(term for goal in plain for term in goal.arguments)
        read = {goal.arguments[-1] for goal in plain if goal.arguments}
        for goal in itertools.compress(goals, is_condition):
            variable, bound = goal.arguments
            if uses[variable] == 1 and variable in read:
                words = Piece("words", _CONDITIONS[goal.predicate])
                conditions[variable].append([words, Piece("entity", str(bound))])
            else:
                plain.append(goal)
        phrases = {variable: _listed(own) for variable, own in conditions.items()}
        return _listed([self.atom(goal, phrases) for goal in plain])

    def _compound(self, goal: Compound, phrases: Phrases) -> list[Piece]:
        if goal.predicate == ",":
            return self._all(goal.goals)
        if goal.predicate == "\\+":
            return self._denied(goal.goals[0])
        if goal.predicate == "aggregate_all" and isinstance(operation := goal.parts[0], Atom):
            of = " and ".join(self._term(term).text for term in operation.arguments) or "cases"
            said = f"the {operation.predicate.replace('_', ' ')} of {of} where "
            result = phrases.get(goal.arguments[-1]) or [self._term(goal.arguments[-1])]
            return _filled([said, " is ", ""], [self.atom(goal.goals[0]), result])
        return [Piece("words", atom_text(goal, self.name))]

    def _denied(self, goal: Atom) -> list[Piece]:
        if goal.predicate not in self._rows.columns or len(goal.arguments) != 2:
            return [Piece("words", "it is not so that "), *self.atom(goal)]
        *start, value, end = self.atom(goal)
        if isinstance(goal.arguments[1], Variable):
            return [*start, Piece("words", "empty"), end]
        return [*start, Piece("words", "not "), value, end]

    def _term(self, term: Term) -> Piece:
        if isinstance(term, Variable):
            return Piece("variable", "something" if term.anonymous else term.name)
        return Piece("entity", self.name(term))

    def _find_pattern(self, relation: str) -> list[str] | None:
        """Words, with X or Y between each two. None for what is not a relation of the graph."""
        label = self.name(relation)
        parts = re.split(r"\b([XY])\b", label)
        if " " in label and set(parts[1::2]) == {"X", "Y"}:
            return parts
        is_column = relation in self._rows.columns or relation in self._facts.values
        if is_column and relation not in self._facts.unary:
            is_list = self._rows.is_list(relation)
            verb = "has the item" if is_list else "is"
            return [
                "",
                "X",
                f"\N{RIGHT SINGLE QUOTATION MARK}s {self._rows.header(relation)} {verb} ",
                "Y",
                "",
            ]
        if relation not in self._facts.relations or not (words := _words(label)):
            return None
        text = " ".join(words)
        if relation in self._facts.unary:
            return ["", "X", f" {text}" if _is_verb(words) else f" is {text}"]
        if _is_verb(words):
            link = text
        elif words[-1] in _PREPOSITIONS:
            link = f"is {text}"
        else:
            link = f"has {text}" if self._names_object(relation) else f"→ {text} →"
        return ["", "X", f" {link} ", "Y", ""]

    def _names_object(self, relation: str) -> bool:
        """`father(a, b)` may be read either way, so "has" is kept for where objects are fewer."""
        triples = self._facts.triples
        own = triples[triples[:, 1] == self._facts.relations.index(relation)]
        return len(np.unique(own[:, 0])) >= _ATTRIBUTE * len(np.unique(own[:, 2]))


def _is_condition(goal: Atom) -> bool:
    """Whether it holds a variable to a bound, or asks a text for a word."""
    is_pair = len(goal.arguments) == 2 and goal.predicate in _CONDITIONS
    return is_pair and [isinstance(term, Variable) for term in goal.arguments] == [True, False]


def _filled(words: Sequence[str], gaps: Sequence[list[Piece]]) -> list[Piece]:
    """The words, with one of the gaps' pieces between each two."""
    pieces = [Piece("words", words[0])]
    for gap, after in zip(gaps, words[1:], strict=True):
        pieces += [*gap, Piece("words", after)]
    return pieces


def _listed(items: Sequence[list[Piece]]) -> list[Piece]:
    joints = [", "] * (len(items) - 2) + [" and "] * (len(items) > 1)
    return _filled(["", *joints, ""], items)


def _words(label: str) -> list[str]:
    """Those of the last part of an IRI, a path or `TABLE.COLUMN`."""
    last = label if " " in label else re.split(r"[/#:.]", label.rstrip("/#"))[-1]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", last).split()
    return [word.lower() if word.istitle() or last.isupper() else word for word in words]


def _is_verb(words: list[str]) -> bool:
    first, last = words[0], words[-1]
    if first in _AUXILIARIES or _PRESENT.fullmatch(first):
        return True
    is_active = len(words) == 1 or last in _PREPOSITIONS - _AFTER_PASSIVES
    return is_active and bool(_PAST.fullmatch(first))
