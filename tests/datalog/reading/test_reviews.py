import csv
import io
import json

import pytest

from mollifier.datalog._graph import editing
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._reading import read
from mollifier.errors import MollifierError

HEADER = "subject,relation,object,probability,score,explained,instead,fact,correction,verdict"
FLATS = """id,name,floor,rent,built,owner,extras
a,Attic,1,700,1990-01-01,,lift|yard
b,Basement,0,8500,,Attic,yard
c,Corner,1,,2001-05-05,Attic,lift|yard
d,Den,,900,2002-01-01,Corner,
"""


@pytest.fixture
def review(saved):
    """Writes a review whose rows are a fact, a verdict, and perhaps a correction and a repair."""

    def row(fact, verdict, correction="", repair=()):
        return [*fact, 0.9, 0.5, 1, "", json.dumps([*fact, *repair]), correction, verdict]

    def save(*rows):
        text = io.StringIO()
        csv.writer(text).writerows([HEADER.split(","), *(row(*each) for each in rows)])
        return saved("review.csv", text.getvalue())

    return save


@pytest.fixture(params=["together", "added", "read alone and added"])
def reviewed(request, saved, review):
    """The facts of the flats after a review, however the two are brought together."""

    def apply(*rows):
        flats, path = saved("flats.csv", FLATS), review(*rows)
        if request.param == "together":
            return read(flats, path)
        old = read(flats)
        new = read(path if request.param == "added" else read(path), like=old)
        return editing.added(Graph(old), new).facts

    return apply


def column(facts, name):
    (table,) = facts.tables
    return table.column(name)


def test_the_verdict_alone_decides(saved):
    rows = "a,r,b,0.9,right,no\nb,r,c,0.9,,yes\nc,r,d,0.9,wrong,yes\n"
    facts = read(saved("a.csv", "subject,relation,object,probability,verdict,follow up\n" + rows))
    assert (list(facts), facts.negatives) == ([("a", "r", "b")], [("c", "r", "d")])


@pytest.mark.parametrize("extra", ["", "yes"])
def test_no_row_of_a_review_without_verdicts_counts(extra, saved):
    text = f"subject,relation,object,probability,verdict,follow up\na,r,b,0.02,,{extra}\n"
    facts = read(saved("a.csv", text))
    assert (list(facts), facts.negatives) == ([], [])


@pytest.mark.parametrize(
    ("written", "saved_as", "meant"),
    [
        ("00049", "49", "00049"),
        ("SEPT2", "02-Sep", "SEPT2"),
        ("12345678901234567", "1.23457E+16", "12345678901234567"),
        ("2001-05-05", "5/5/2001", "2001-05-05"),
        ("true", "TRUE", "true"),
        ("ann", "bob", "bob"),
        ("12", "13", "13"),
    ],
)
def test_a_spreadsheet_changes_no_name_but_a_person_may(written, saved_as, meant, review):
    path = review(((written, "r", "b"), "right"))
    path.write_text(path.read_text().replace(f"\n{written},", f"\n{saved_as},"))
    assert list(read(path)) == [(meant, "r", "b")]


def test_an_accepted_estimate_is_a_value(reviewed):
    facts = reviewed((("c", "rent", "812.5"), "right"), (("b", "built", "1995-07-02"), "right"))
    assert "rent" not in facts.relations
    assert facts.values["rent"].of == {"a": 700, "b": 8500, "c": 812.5, "d": 900}
    assert facts.values["built"].of["b"] == pytest.approx(1995.5, abs=0.01)
    assert column(facts, "rent").corrections.rows() == [(2, None, "812.5")]


def test_an_accepted_estimate_is_a_value_outside_a_table_too(review):
    rents, path = [("a", "rent", "700")], review((("c", "rent", "812"), "right"))
    old = read([("a", "near", "c")], values=rents)
    for facts in (read(old, path), editing.added(Graph(old), read(path, like=old)).facts):
        assert (facts.relations, facts.values["rent"].of) == (["near"], {"a": 700, "c": 812})


def test_corrections_and_repairs_set_cells(reviewed):
    facts = reviewed(
        (("a", "floor", "floor=1"), "wrong", "0"),
        (("b", "rent", "8500"), "repair", "", ("b", "rent", "850")),
        (("d", "floor", "floor=1"), "right"),
        (("c", "owner", "a"), "", "Den"),
        (("d", "extras", "yard"), "right"),
        (("a", "name", "Attic"), "wrong", "Loft"),
    )
    assert column(facts, "floor").cells.to_list() == ["0", "0", "1", "1"]
    assert column(facts, "floor").corrections.rows() == [(0, "1", "0"), (3, None, "1")]
    assert column(facts, "owner").cells.to_list() == [None, "Attic", "Den", "Corner"]
    assert column(facts, "extras").cells[3] == "yard"
    assert column(facts, "name").cells[0] == "Loft"
    assert facts.values["rent"].of["b"] == 850
    assert {fact for fact in facts if fact[:2] in (("a", "floor"), ("c", "owner"))} == {
        *(("a", "floor", "floor=0"), ("c", "owner", "d"))
    }
    assert {facts.relations[r] for r in facts.triples[:, 1]} == {"floor", "owner", "extras"}


def test_a_cell_that_is_marked_right_stays_as_written_and_is_confirmed(reviewed):
    facts = reviewed(
        (("b", "rent", "8500.0"), "right"),
        (("a", "rent", "700"), "wrong", "750"),
        (("a", "extras", "yard"), "right"),
        (("c", "floor", "floor=1"), "right"),
    )
    rent, floor, extras = (column(facts, name) for name in ("rent", "floor", "extras"))
    assert (rent.confirmed.to_list(), rent.corrections.rows()) == ([0, 1], [(0, "700", "750")])
    assert (floor.confirmed.to_list(), floor.corrections, extras.corrections) == ([2], None, None)
    assert ("c", "floor", "floor=1") in list(facts)


def test_an_unreadable_cell_or_a_dangling_key_can_be_judged(saved, review, tmp_path):
    saved("db/teams.csv", "id,name\n1,Reds\n2,Blues\n")
    saved("db/kids.csv", "id,team_id,age\n1,1,9\n2,2,8\n3,1,7\n4,9,x7\n5,8,y7\n6,2,5\n7,2,5\n")
    path = review(
        (("kids/4", "kids.age", "x7"), "right"),
        (("kids/4", "kids.team_id", "9"), "wrong"),
        (("kids/5", "kids.age", "y7"), "wrong", "7"),
        (("kids/5", "kids.team_id", "8"), "right"),
    )
    facts = read(tmp_path / "db", path)
    age, team = (facts.tables[0].column(name) for name in ("age", "team_id"))
    assert (age.cells[3:5].to_list(), age.confirmed.to_list()) == (["x7", "7"], [3, 4])
    assert (team.cells[3:5].to_list(), team.confirmed.to_list()) == ([None, "8"], [4])
    assert facts.relations == ["kids.team_id"]
    assert "8" not in facts.entities


def test_a_refuted_cell_is_emptied(reviewed):
    facts = reviewed((("a", "floor", "1"), "wrong"), (("b", "rent", "8500.0"), "wrong"))
    assert column(facts, "floor").cells.to_list() == [None, "0", "1", None]
    assert column(facts, "rent").corrections.rows() == [(1, "8500", None)]
    assert "b" not in facts.values["rent"].of


def test_marks_that_cannot_be_followed_are_refused(reviewed):
    with pytest.raises(MollifierError, match=":2: this row offers no repair"):
        reviewed((("a", "floor", "floor=1"), "repair"))
    with pytest.raises(MollifierError, match="'rent' holds numbers, but a fact gives it 'less'"):
        reviewed((("a", "rent", "700"), "wrong", "less"))


def test_a_later_table_replaces_the_cells_that_have_changed(saved):
    week = saved("week2.csv", FLATS.splitlines()[0] + "\na,Loft,0,750,,,yard\ne,End,1,1,,Den,\n")
    facts = read([], nodes=[saved("week1.csv", FLATS), week])
    assert [fact for fact in facts if fact[0] in "ae"] == [
        *(("a", "extras", "yard"), ("a", "floor", "floor=0")),
        *(("e", "floor", "floor=1"), ("e", "owner", "d")),
    ]
    assert (facts.values["rent"].of["a"], facts.values["built"].of["a"]) == (750, 1990)
    assert (facts.labels["a"], facts.texts["a"]) == ("Loft", "Loft")
