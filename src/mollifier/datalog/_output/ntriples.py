"""Predictions as N-Triples, in the terms of their source if that was RDF."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.terms import XSD
from mollifier.errors import MollifierError, printable

_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
_BASE = "urn:mollifier:"
_NODE = ""  # In place of a literal's tag: an IRI or a blank node.

# RFC 3987, without IPv6 hosts and the characters for private use.
_WIDE = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef" + "".join(
    f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14)
)
_LETTER = rf"[-A-Za-z0-9._~!$&'()*+,;={_WIDE}]|%[0-9A-Fa-f]{{2}}"
_AUTHORITY = rf"//(?:(?:{_LETTER}|:)*@)?(?:{_LETTER})*(?::[0-9]*)?(?![^/?#])"
_REST = rf"(?:{_LETTER}|[:@/?])*"
_IRI = re.compile(rf"[A-Za-z][-A-Za-z0-9+.]*:(?:{_AUTHORITY}|(?!//)){_REST}(?:#{_REST})?")
_BLANK_LABEL = re.compile(r"\w+(?:[-.]+\w+)*", re.ASCII)

_WHOLE = re.compile(r"\w*[iI]nteger|(?:unsigned)?(?i:long|int|short|byte)")
_DATES = {"gYear": 1, "gYearMonth": 2, "date": 3, "dateTime": 4, "dateTimeStamp": 4}  # By parts.
_NUMBER_FORMS = {"integer": r"[+-]?\d+", "decimal": r"[+-]?\d*\.\d+", "double": r".+[eE].+"}
_DATE_FORMS = {"gYear": r"-?\d{4,}", "gYearMonth": r"-?\d{4,}-\d\d", "dateTime": r".+T.+"}
_DATE_FORMS["date"] = r"-?\d{4,}-\d\d-\d\d.*"


def ntriples(answers: Iterable[Answer], facts: Facts, base: str | None = None) -> Iterator[str]:
    """A statement a line, with its probability in a comment. Plain names go under `base`."""
    writer, left_out = _Writer(facts, base), 0
    for answer in answers:
        remark = f"probability {answer.probability:.6g}"
        if isinstance(answer, Estimate):
            remark += " within {:.8g} to {:.8g}".format(*answer.interval)
        if None in (terms := writer.terms(answer)):
            left_out += 1
        else:
            yield "{} {} {} . # {}\n".format(*terms, remark)
    if left_out:
        log.warning(
            "Predictions left out, as they are about a literal or an unnamed node: %d.", left_out
        )


def check_base(base: str | None) -> None:
    if base is not None and not _IRI.fullmatch(base + "name"):
        raise MollifierError(
            f"names cannot follow {base!r} in an IRI. Give a base such as https://example.org/id/."
        )


class _Writer:
    def __init__(self, facts: Facts, base: str | None) -> None:
        self._facts, self._source, self._base = facts, facts.terms, base

    def terms(self, answer: Answer) -> tuple[str | None, ...]:
        """None stands for a term that RDF cannot have there."""
        subject, relation, object_ = answer.fact
        is_node = _NODE in self._forms.get(subject, {"": _NODE}).values()
        start = self._node(subject) if is_node else None
        if isinstance(answer, Estimate):
            return start, self._iri(relation), self._estimate(answer)
        if relation in self._facts.unary:
            return start, _TYPE, self._iri(relation)
        if (tag := self._tag(object_, relation)) == _NODE:
            return start, self._iri(relation), self._node(object_)
        return start, self._iri(relation), _literal(self._source.texts.get(object_, object_), tag)

    def _iri(self, name: str) -> str:
        if _IRI.fullmatch(name):
            return f"<{name}>"
        if (own := self._source.bases.get(name)) and _IRI.fullmatch(own + name):
            return f"<{self._base or own}{name}>"
        return f"<{self._base or _BASE}{quote(name)}>"

    def _node(self, name: str) -> str | None:
        """A blank node that its file gave no label, or that had to be renamed, has no term."""
        if not name.startswith("_:"):
            return self._iri(name)
        if re.fullmatch(r"_:(?:\[\d+\]|.+~\d+)", name):
            return None
        return name if _BLANK_LABEL.fullmatch(name[2:]) else f"_:x{name.encode().hex()}"

    def _tag(self, name: str, relation: str) -> str:
        """Of the forms that a name has in the source, its own under this relation or the likest."""
        if (forms := self._forms.get(name)) is None:
            return self._inferred_tag(name, relation)
        if relation in forms:
            return forms[relation]
        usual = self._usual.get(relation, Counter([_NODE]))
        return max(sorted(forms.values()), key=lambda tag: usual[tag])

    def _inferred_tag(self, name: str, relation: str) -> str:
        """Among IRIs that came with no terms, as in a table, a plain object is a literal."""
        is_node = name.startswith("_:") or _IRI.fullmatch(name) or name in self._source.bases
        if is_node or not _IRI.fullmatch(relation) or name in self._subjects:
            return _NODE
        attribute = self._facts.values.get(relation)
        forms = {} if attribute is None else _DATE_FORMS if attribute.is_date else _NUMBER_FORMS
        return next((tag for tag, form in forms.items() if re.fullmatch(form, name)), "string")

    @cached_property
    def _subjects(self) -> set[str]:
        return {self._facts.entities[n] for n in np.unique(self._facts.triples[:, 0]).tolist()}

    @cached_property
    def _usual(self) -> dict[str, Counter[str]]:
        return {name: Counter(tags.values()) for name, tags in self._source.literals.items()}

    @cached_property
    def _forms(self) -> dict[str, dict[str, str]]:
        """For each name that is a literal somewhere, its tag by relation, and by "" as subject."""
        facts, forms = self._facts, defaultdict[str, dict[str, str]](dict)
        for relation, tags in self._source.literals.items():
            for name, tag in tags.items():
                forms[name][relation] = tag
        if forms:
            is_literal = np.array([name in forms for name in facts.entities], bool)
            ends = facts.triples[is_literal[facts.triples[:, 2]], 1:]
            for number, end in np.unique(ends, axis=0).tolist():
                forms[facts.entities[end]].setdefault(facts.relations[number], _NODE)
            for end in np.unique(facts.triples[is_literal[facts.triples[:, 0]], 0]).tolist():
                forms[facts.entities[end]][""] = _NODE
        return dict(forms)

    def _estimate(self, answer: Estimate) -> str:
        """A number or a date, in the datatype that most of its relation's values have."""
        _, relation, text = answer.fact
        usual = [tag for tag, _ in self._usual.get(relation, Counter()).most_common()]
        attribute = self._facts.values.get(relation)
        if attribute and attribute.is_date:
            return _date(text, next((tag for tag in usual if tag in _DATES), None))
        numeric = (t for t in usual if t in ("decimal", "double", "float") or _WHOLE.fullmatch(t))
        tag = next(numeric, "integer" if re.fullmatch(r"-?\d+", text) else "decimal")
        if _WHOLE.fullmatch(tag):
            return _literal(str(round(answer.value)), tag)
        return _literal(np.format_float_positional(float(text), trim="0"), tag)


def _date(text: str, tag: str | None) -> str:
    """A date as its datatype writes it. Parts that an estimate lacks are those of the middle."""
    year, *parts = re.split(r"(?<=\d)[-T ]", text.removesuffix("Z"), maxsplit=3)
    tag = tag or list(_DATES)[len(parts)]
    middle = ["07", "15" if parts else "01", "12:00:00"]
    month, day, time = parts + middle[len(parts) :]
    time += ":00" * (2 - time.count(":")) + "Z" * (tag == "dateTimeStamp")
    whole = [year.zfill(4 + year.startswith("-")), f"-{month}", f"-{day}", f"T{time}"]
    return _literal("".join(whole[: _DATES[tag]]), tag)


def _literal(text: str, tag: str) -> str:
    quoted = f'"{"".join(map(_escaped, text))}"'
    if tag == "string" or tag.startswith("@"):
        return quoted + tag.removeprefix("string")
    return f"{quoted}^^<{tag if ':' in tag else XSD + tag}>"


def _escaped(letter: str) -> str:
    if letter in '"\\':
        return "\\" + letter
    return letter if printable(letter) == letter else f"\\u{ord(letter):04X}"
