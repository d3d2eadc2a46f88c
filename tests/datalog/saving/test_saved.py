"""Models that a release saved must open, and answer as they did, in every later one."""

from pathlib import Path

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._cells.columns import Cells


def test_format_1_opens_with_every_kind_of_evidence():
    model = datalog.load(Path(__file__).with_name("format-1.mollifier"))
    assert repr(model) == "<Model of 20 facts; evidence: priors, known, rules, similar, soft>"
    first, _ = model.ask("grandparent('Three', X)", top=2, proofs=99)
    assert first.score == pytest.approx(0.4922, rel=1e-3)
    assert first.probability > 20 * model.ask("grandparent('Three', n2)")[0].probability
    assert first.entity in ("n12", "n13")
    assert {proof.kind for proof in first.proofs} >= {"rules", "soft"}
    assert model.ask("child(n2, X)")[0].proofs[0].facts == [("n1", "parent", "n2")]


def test_format_1_gives_the_scores_that_it_gave_when_it_was_saved(tmp_path):
    expected = [0.5302, 0.0112, 0.0111, 0, 0, 0.3836, 0, 0.0008, 0.0502, 0, 0.0128, 0, 0]
    model = datalog.load(Path(__file__).with_name("format-1.mollifier"))
    model.save(tmp_path / "again")
    for each in (model, datalog.load(tmp_path / "again")):
        np.testing.assert_allclose(each.scores(["grandparent(X, n3)"])[0], expected, atol=1e-4)


def test_format_2_opens_with_every_kind_of_evidence():
    model = datalog.load(Path(__file__).with_name("format-2.mollifier"))
    kinds = "priors, known, rules, chain, values, similar, constants, text, vectors, soft"
    assert repr(model) == f"<Model of 111 facts; evidence: {kinds}>"
    [answer] = model.ask("grandparent('Three', n12)")
    assert answer.score == pytest.approx(0.007437, rel=1e-3)
    assert 0 < answer.probability < 0.1
    assert model.ask("depth(n20, X)")[0].value == pytest.approx(51, abs=2)
    assert model.ask("grandparent('Three', n2)")[0].probability == 0
    assert model.facts.texts["n7"] == "node 7 under node 3"


@pytest.mark.parametrize("name", ["format-1.mollifier", "format-2.mollifier"])
def test_a_setting_that_a_file_lacks_has_its_default(name):
    assert datalog.load(Path(__file__).with_name(name)).settings["effort"] == 1


def test_format_3_opens_with_its_table_and_its_columns(monkeypatch):
    monkeypatch.delattr(Cells, "_learn")
    model = datalog.load(Path(__file__).with_name("format-3.mollifier"))
    [table] = model.facts.tables
    assert (len(table), table.column("price").cells[7]) == (24, None)
    queries = ["team(n5, X)", "grade(n6, X)", "price(n7, X)", "born(n8, X)", "grandparent(n20, X)"]
    answers = [model.ask(query)[0] for query in queries]
    assert [answer.entity for answer in answers] == ["blue", "low", "36", "1781", "n4"]
    expected = [0.9933, 0.9986, 0.8, 0.8, 0.9327]
    assert [answer.probability for answer in answers] == pytest.approx(expected, abs=1e-3)
