import json

import pytest

from mollifier import datalog
from mollifier.datalog._probability import stored


@pytest.fixture(scope="module")
def spoiled(world):
    """A model of facts in which three countries are replaced, and three more are added."""
    facts = [*world(0, people=300)[0]]
    true = [fact for fact in facts if fact[1] == "citizenOf"][::40][:6]
    wrong = [(s, r, f"land{(int(o[-1]) + 1) % 6}") for s, r, o in true]
    return datalog.train({*facts, *wrong} - set(true[:3])), true, wrong


def test_wrong_facts_come_first_with_their_conflicts_and_the_answer_to_prefer(spoiled):
    model, true, wrong = spoiled
    doubts = {doubt.fact: doubt for doubt in model.audit(top=6, relation="citizenOf")}
    assert set(doubts) == set(wrong)
    assert sum(doubt.probability < 0.8 for doubt in doubts.values()) >= 5
    assert [doubts[fact].conflicts for fact in wrong] == [[]] * 3 + [[fact] for fact in true[3:]]
    offered = [answer for fact in wrong[:3] for answer in doubts[fact].instead[:1]]
    assert len(offered) >= 2  # A fold may also hide a premise.
    assert all(answer.fact in true and answer.proofs for answer in offered)


def test_every_fact_is_judged_the_same_whatever_is_asked(spoiled):
    model = spoiled[0]
    every = model.audit(top=None, proofs=0)
    assert sorted(doubt.fact for doubt in every) == list(model.facts)
    assert [doubt.probability for doubt in every] == sorted(doubt.probability for doubt in every)
    assert every[len(every) // 2].probability > 0.95
    some = {doubt.fact: doubt.probability for doubt in model.audit(top=None, relation="in")}
    assert some == pytest.approx({d.fact: d.probability for d in every if d.fact[1] == "in"})


def test_screening_with_abridged_evidence_finds_the_same_facts(spoiled, monkeypatch):
    model, _, wrong = spoiled
    monkeypatch.setattr(stored, "_DOUBTFUL", 100)
    assert {doubt.fact for doubt in model.audit(top=6, relation="citizenOf")} == set(wrong)


def test_a_mirror_does_not_vouch_for_its_fact():
    pairs = [(f"p{n}", f"p{n + 1}") for n in range(0, 300, 2)]
    facts = [(f"p{n}", "livesIn", f"house{n // 2}") for n in range(302)]
    facts += [
        f for a, b in [*pairs, ("p300", "p7")] for f in ((a, "married", b), (b, "married", a))
    ]
    first = datalog.train(facts).audit(top=2, relation="married")
    assert {doubt.fact for doubt in first} == {("p300", "married", "p7"), ("p7", "married", "p300")}


def test_the_command_gives_a_line_for_each_fact(cli, model, model_file):
    result = cli("datalog", "audit", model_file, "--top", 0, "--relation", "in", "--json")
    lines = [json.loads(line) for line in result.out.splitlines()]
    assert len(lines) == 24
    assert {"subject", "relation", "object", "probability", "conflicts", "instead"} <= set(lines[0])


@pytest.mark.parametrize("facts", [[("a", "r", "b")], [("a", "r", "a")]])
def test_the_smallest_graphs_are_audited(facts):
    assert [doubt.fact for doubt in datalog.train(facts).audit()] == facts
