"""The readers on real files, where the folder that holds them is beside the checkout."""

import json
import re
from collections import Counter

from mollifier import datalog
from mollifier.errors import MollifierError


def as_expected(rows, expected):
    """Rows with `*` for the relation and `_` for blank nodes, where the expected rows have them."""
    unnamed = any(row[1] == "*" for row in expected)
    ends = ([re.sub("^_:.*", "_", name) for name in row] for row in rows)
    return Counter((s, "*" if unnamed else r, o) for s, r, o in ends)


def outcome(folder):
    expected = json.loads((folder / "expect.json").read_text())
    try:
        facts = datalog.read(*(folder / name for name in expected["sources"]))
    except MollifierError as error:
        cause = str(error).replace(str(folder), "").lower()
        return "right" if any(word in cause for word in expected.get("may_refuse", ())) else cause
    for kind, rows in (("facts", list(facts)), ("negatives", facts.negatives)):
        if as_expected(rows, expected.get(kind, ())) != Counter(map(tuple, expected.get(kind, ()))):
            return f"other {kind}"
    return "right" if expected.get("entities") in (None, len(facts.entities)) else "other entities"


def test_files_as_people_save_them(shared):
    outcomes = {folder.name: outcome(folder) for folder in (shared / "cases/files").iterdir()}
    assert outcomes
    assert outcomes == dict.fromkeys(outcomes, "right")
