"""Facts and rules as English sentences, made from the words in their relations' names.

A label with X and Y in it, such as "X is the father of Y", is used as it stands.
"""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import Atom, Rule, Term, Variable
from mollifier.datalog._language.wording import Namer, atom_text

_AUXILIARIES = {"is", "are", "was", "were", "has", "have", "had", "can", "may", "does", "did"}
_PREPOSITIONS = {"of", "in", "by", "to", "at", "on", "for", "from", "with", "as", "into", "than"}
_AFTER_PASSIVES = {"in", "by", "to"}  # "Is located in", but "worked for".
_PRESENT = re.compile(r".+(?<![sui])s")  # "Speaks", but not "class", "status" or "basis".
_PAST = re.compile(r".{2,}[^e]ed")
_ATTRIBUTE = 0.9  # Subjects for each object, from which a noun is taken to name the object.


class Piece(NamedTuple):
    """Part of a sentence. `kind` is entity, variable or words."""

    kind: str
    text: str


class Sentences:
    def __init__(self, facts: Facts, name: Namer) -> None:
        self._facts, self.name = facts, name
        self._pattern = cache(self._find_pattern)

    def fact(self, fact: tuple[str, str, str]) -> list[Piece]:
        return self.atom(self.formal(fact))

    def formal(self, fact: tuple[str, str, str]) -> Atom:
        """The fact as `ask` takes it."""
        subject, relation, object_ = fact
        return Atom(relation, (subject,) if relation in self._facts.unary else (subject, object_))

    def atom(self, atom: Atom) -> list[Piece]:
        pattern = self._pattern(atom.predicate)
        if pattern is None or len(atom.arguments) not in (1, 2):
            return [Piece("words", atom_text(atom, self.name))]
        ends = {"X": atom.arguments[0], "Y": atom.arguments[-1]}
        return [
            self._term(ends[text]) if place % 2 else Piece("words", text)
            for place, text in enumerate(pattern)
        ]

    def rule(self, rule: Rule) -> list[Piece]:
        pieces = []
        for place, atom in enumerate(rule.body):
            joint = "If " if not place else " and " if place == len(rule.body) - 1 else ", "
            pieces += [Piece("words", joint), *self.atom(atom)]
        return [*pieces, Piece("words", ", then " if pieces else ""), *self.atom(rule.head)]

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
