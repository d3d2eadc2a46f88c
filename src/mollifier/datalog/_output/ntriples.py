"""Predictions as N-Triples. A graph keeps only names, so each name's kind of term is inferred."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.syntax import Value
from mollifier.errors import MollifierError, printable

_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
_XSD = "http://www.w3.org/2001/XMLSchema#"

# RFC 3987, without IPv6 hosts and the characters for private use.
_WIDE = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef" + "".join(
    f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14)
)
_LETTER = rf"[-A-Za-z0-9._~!$&'()*+,;={_WIDE}]|%[0-9A-Fa-f]{{2}}"
_AUTHORITY = rf"//(?:(?:{_LETTER}|:)*@)?(?:{_LETTER})*(?::[0-9]*)?(?![^/?#])"
_REST = rf"(?:{_LETTER}|[:@/?])*"
_IRI = re.compile(rf"[A-Za-z][-A-Za-z0-9+.]*:(?:{_AUTHORITY}|(?!//)){_REST}(?:#{_REST})?")
_BLANK_LABEL = re.compile(r"\w+(?:[-.]+\w+)*", re.ASCII)

_ZONE = r"(?:Z|[+-]\d\d:\d\d)?"
_NUMBERS = {
    "integer": r"[+-]?\d+",
    "decimal": r"[+-]?\d*\.\d+",
    "double": r"[+-]?[\d.]+[eE][+-]?\d+",
}
_DATES = {
    "gYear": rf"-?\d{{4,}}{_ZONE}",
    "gYearMonth": rf"-?\d{{4,}}-\d\d{_ZONE}",
    "date": rf"-?\d{{4,}}-\d\d-\d\d{_ZONE}",
    "dateTime": rf"-?\d{{4,}}-\d\d-\d\dT[\d:.]+{_ZONE}",
}


def ntriples(answers: Iterable[Answer], facts: Facts, base: str) -> Iterator[str]:
    """A statement a line, with its probability in a comment. Plain names go under `base`."""
    terms = _Terms(facts, base)
    for answer in answers:
        remark = f"probability {answer.probability:.6g}"
        if isinstance(answer, Estimate):
            remark += " within {:.8g} to {:.8g}".format(*answer.interval)
        yield f"{' '.join(terms.of(*answer.fact))} . # {remark}\n"


def check_base(base: str) -> None:
    if not _IRI.fullmatch(base + "name"):
        raise MollifierError(
            f"names cannot follow {base!r} in an IRI. Give a base such as https://example.org/id/."
        )


class _Terms:
    def __init__(self, facts: Facts, base: str) -> None:
        self._facts, self._base = facts, base
        self._subjects = {facts.entities[number] for number in set(facts.triples[:, 0].tolist())}
        self._labels = set(facts.labels.values())

    def of(self, subject: str, relation: str, object_: str) -> tuple[str, str, str]:
        if isinstance(object_, Value):
            is_year = self._facts.values[relation].is_date and object_.lstrip("-").isdigit()
            text = object_.zfill(4 + object_.startswith("-")) if is_year else object_  # As 0950.
            return self._node(subject), self._iri(relation), self._literal(text, relation)
        if relation in self._facts.unary:
            return self._node(subject), _TYPE, self._iri(relation)
        is_from_rdf = _is_term(subject) and _IRI.fullmatch(relation)
        is_literal = is_from_rdf and not _is_term(object_) and object_ not in self._subjects
        end = self._literal(object_, relation) if is_literal else self._node(object_)
        return self._node(subject), self._iri(relation), end

    def _iri(self, name: str) -> str:
        return f"<{name}>" if _IRI.fullmatch(name) else f"<{self._base}{quote(name)}>"

    def _node(self, name: str) -> str:
        if not name.startswith("_:"):
            return self._iri(name)
        return name if _BLANK_LABEL.fullmatch(name[2:]) else f"_:x{name.encode().hex()}"

    def _literal(self, text: str, relation: str) -> str:
        if text[0] == text[-1] == '"' and text[1:-1] in self._labels:
            text = text[1:-1]  # Reading quoted it, to tell it from the entity with that label.
        attribute = self._facts.values.get(relation)
        forms = {} if attribute is None else _DATES if attribute.is_date else _NUMBERS
        types = (f"^^<{_XSD}{name}>" for name, form in forms.items() if re.fullmatch(form, text))
        return f'"{"".join(map(_escaped, text))}"{next(types, "")}'


def _is_term(name: str) -> bool:
    return name.startswith("_:") or bool(_IRI.fullmatch(name))


def _escaped(letter: str) -> str:
    if letter in '"\\':
        return "\\" + letter
    return letter if printable(letter) == letter else f"\\u{ord(letter):04X}"
