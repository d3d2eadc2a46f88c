"""Predictions and doubtful facts, one at a time: for people, as JSON Lines, or as CSV to review."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator

from mollifier._runtime import outputs
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._answers.frames import FACT_COLUMNS, LABEL_COLUMNS, fact_cells
from mollifier.errors import printable

# One header for both lists, so that their rows can share a file.
_COLUMNS = (
    *(*FACT_COLUMNS, "probability", "score", "explained", "rule", "facts", *LABEL_COLUMNS),
    *("conflicts", "instead", "reasons", "fact", *outputs.MARKED_COLUMNS),
)
_FORMULA = re.compile(r"'*\s*[=+\-@]")  # Reading takes one apostrophe off again.
# Real names hold tabs, line breaks and marks of direction, and must read back with them.
_NOT_LAYOUT = re.compile("[^\t\n\r\u2028-\u202e\u2066-\u2069]+")
_UNPRINTABLE = re.compile("[^ -~]")

REVIEW = outputs.review(_COLUMNS)
LISTS = outputs.any_of(
    "a list as this command writes it",
    REVIEW,
    outputs.beginning("text", r"\S.*\)  .*\b(probability|interval) "),
    outputs.beginning("JSON Lines", r'\{"subject": .*"probability": '),
    outputs.beginning("N-Triples", r".* \. # probability "),
    outputs.beginning("Cypher", r"M(ATCH|ERGE) \(s\b.* SET (r\.predicted|s[.:]`)"),
)


def text(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    return (f"{each}\n\n" for each in found)


def json_lines(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    rows = (fact_cells(each.fact) | each.to_json() for each in found)
    return (json.dumps(row) + "\n" for row in rows)


def review(found: Iterable[Answer | Doubt]) -> Iterator[str]:
    """Lines of CSV whose last column, `verdict`, is left for a person to fill."""
    yield review_header() + "\r\n"
    yield from (review_row(each) + "\r\n" for each in found)


def review_header() -> str:
    return _line(_COLUMNS)


def review_row(found: Answer | Doubt) -> str:
    """A line without its ending, so that a verdict can be appended.

    The cell `fact` repeats the names as JSON, which a spreadsheet does not rewrite as it does
    `00049`. For a doubt, three more names are those of the fact that is offered instead.
    """
    row = found.to_row()
    names = (_NOT_LAYOUT.sub(lambda run: printable(run[0]), name) for name in found.fact)
    offers = found.instead[:1] if isinstance(found, Doubt) else ()
    exact = [*found.fact, *(name for offer in offers for name in offer.fact)]
    row["fact"] = _UNPRINTABLE.sub(_as_json, json.dumps(exact, ensure_ascii=False))
    others = (row.get(column, "") for column in _COLUMNS[len(FACT_COLUMNS) :])
    return _line([*names, *(printable(c) if isinstance(c, str) else f"{c:.6g}" for c in others)])


def _as_json(found: re.Match[str]) -> str:
    return found[0] if printable(found[0]) == found[0] else f"\\u{ord(found[0]):04x}"


def _line(cells: Iterable[str]) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe, and never runs it."""
    line = io.StringIO()
    csv.writer(line).writerow("'" + cell if _FORMULA.match(cell) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")
