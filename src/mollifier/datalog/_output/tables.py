"""Predictions and doubtful facts, one at a time: for people, as JSON Lines, or as CSV to review."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator

from mollifier.datalog._answers.answer import Answer, fact_text
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._language.wording import atom_text
from mollifier.errors import printable

_ENDS = ("subject", "relation", "object")
_LABELS = tuple(f"{end}_label" for end in _ENDS)
# One header for both lists, so that their rows can share a file.
_COLUMNS = (
    *(*_ENDS, "probability", "score", "explained", "rule", "facts", *_LABELS),
    *("conflicts", "instead", "reasons", "verdict"),
)
_FORMULA = re.compile(r"'*\s*[=+\-@]")  # Reading takes one apostrophe off again.
# Real names hold tabs, line breaks and marks of direction, and must read back with them.
_NOT_LAYOUT = re.compile("[^\t\n\r\u2028-\u202e\u2066-\u2069]+")


def text(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    return (f"{each}\n\n" for each in found)


def json_lines(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    rows = (dict(zip(_ENDS, each.fact, strict=True)) | each.to_json() for each in found)
    return (json.dumps(row) + "\n" for row in rows)


def review(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    """Lines of CSV whose last column, `verdict`, is left for a person to fill."""
    yield review_header() + "\r\n"
    yield from (review_row(each) + "\r\n" for each in found)


def review_header() -> str:
    return _line(_COLUMNS)


def review_row(found: Answer | Doubt) -> str:
    """A line without its ending, so that a verdict can be appended."""
    labels = (found.labels.get(name, name) for name in found.fact)
    cells = dict(zip(_LABELS, labels, strict=True)) | {
        "probability": f"{found.probability:.6g}",
        "conflicts": "; ".join(fact_text(fact, found.labels) for fact in found.conflicts),
    }
    cells |= _evidence(found) if isinstance(found, Answer) else _objections(found)
    names = (_NOT_LAYOUT.sub(lambda run: printable(run[0]), name) for name in found.fact)
    others = (printable(cells.get(column, "")) for column in _COLUMNS[len(_ENDS) :])
    return _line([*names, *others])


def _evidence(answer: Answer) -> dict[str, str]:
    cells = {"score": f"{answer.score:.6g}", "explained": f"{answer.explained:.6g}"}
    for proof in answer.proofs[:1]:
        atoms = (node.fact for node in proof.derivation.walk() if node.fact)
        cells["facts"] = "; ".join(atom_text(atom, proof.label) for atom in atoms)
        cells["rule"] = proof.rule or ""
    return cells


def _objections(doubt: Doubt) -> dict[str, str]:
    instead = (fact_text(answer.fact, doubt.labels) for answer in doubt.instead)
    return {"instead": "; ".join(instead), "reasons": "; ".join(doubt.reasons)}


def _line(cells: Iterable[str]) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe, and never runs it."""
    line = io.StringIO()
    csv.writer(line).writerow("'" + cell if _FORMULA.match(cell) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")
