"""An answer's evidence gathered by rule, its text, and results as data frames."""

from collections.abc import Iterator

import numpy as np
import pytest

from mollifier.datalog._answers.answer import Answers
from mollifier.datalog._answers.doubt import Doubts
from mollifier.datalog._evidence.paths import proofs, reference
from mollifier.datalog._evidence.paths.walk import ARRIVAL, Adjacency, Frontiers, Trie, walk
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph


@pytest.mark.parametrize("beam", [2, 99])
def test_tallies_hold_the_masses_of_a_walk_and_the_paths_of_the_reference(beam):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = np.unique(rng.integers([7, 2, 7], size=(20, 3)), axis=0).astype("i4")
        bodies = sorted({tuple(rng.integers(4, size=1 + n % 4).tolist()) for n in range(12)})
        edges, trie = Adjacency.of(Graph(Facts([*"abcdefg"], ["r", "s"], rows))), Trie.of(bodies)
        frontiers, ones = Frontiers.empty(7, 4, beam), np.ones_like(edges.weight)
        everyone = np.arange(7, dtype="i4")
        found = proofs.tally(edges, edges._replace(weight=ones), trie, 0, everyone, frontiers)
        walked, size = walk(edges, trie, 0, -2, -1, frontiers, np.empty(0, ARRIVAL))
        masses = {(rule, entity): mass for rule, entity, mass in walked[:size].tolist()}
        assert {(rule, at): mass for at, rule, mass, _ in found.tolist()} == pytest.approx(
            masses, rel=1e-5
        )
        for entity, rule, _, paths in found.tolist() if beam > 7 else ():
            assert paths == sum(p[-1] == entity for p in reference.paths(rows, bodies[rule], 0))


@pytest.mark.parametrize("query", ["citizenOf(p0, X)", "citizenOf(X, land2)", "knows(X, p3)"])
def test_rules_hold_all_the_proofs_however_many_are_shown(model, query):
    few, every = (model.ask(query, top=4, proofs=n, new=True) for n in (2, 100_000))
    for answer, whole in zip(few, every, strict=True):
        shares = [rule.share for rule in answer.rules]
        assert shares == sorted(shares, reverse=True)
        assert sum(shares) == pytest.approx(answer.explained)
        assert shares[:1] == pytest.approx([rule.share for rule in whole.rules[:1]], abs=1e-5)
        mined = [rule.proofs for rule in whole.rules if rule.kind == "rules"]
        assert sum(mined) == sum(proof.kind == "rules" for proof in whole.proofs)
        assert [bool(rule.example) for rule in answer.rules[:3]] == [True, True, False][
            : len(shares)
        ]
        for rule in answer.rules[:2]:
            assert rule.example.rule == rule.clause
            assert set(rule.to_json()["facts"]) <= set(model.facts)


def test_without_proofs_evidence_is_gathered_by_kind(model):
    [answer] = model.ask("citizenOf(p0, X)", top=1, proofs=0)
    assert (answer.rules[0].rule, answer.rules[0].proofs) == ("mined rules", 0)
    assert sum(rule.share for rule in answer.rules) == pytest.approx(answer.explained)


def test_a_printed_answer_leads_with_its_rule_and_tells_namesakes_apart(model, world):
    town = next(o for s, r, o in world(0)[0] if (s, r) == ("p0", "livesIn"))
    labelled = model.using(labels={"p0": "Mary", "p1": "Mary", town: "Ely"})
    [answer] = labelled.ask("citizenOf(p0, X)", top=1)
    claim, rule, premise, *_ = str(answer).split("\n")
    assert claim.startswith("citizenOf(Mary [p0], land")
    assert "by the rule citizenOf(X, Y) :- livesIn(X, Z), in(Z, Y)  [" in rule
    assert premise.endswith("├─ livesIn(Mary [p0], Ely)  [fact]")
    assert answer.to_row()["subject_label"] == "Mary"


def test_predictions_stay_an_iterator_and_the_rest_become_a_frame(model):
    found, expected = model.predict(top=4), list(model.predict(top=4))
    assert isinstance(found, Iterator)
    assert next(found) == expected[0]
    frame = found.to_frame()
    assert frame.select("subject", "relation", "object").rows() == [a.fact for a in expected[1:]]
    assert frame["probability"].to_list() == [a.probability for a in expected[1:]]
    assert frame.schema == Answers().to_frame().schema


def test_doubts_and_evaluations_become_frames(model, world):
    doubts, result = model.audit(top=5), model.evaluate(world(0)[1])
    assert doubts.to_frame().to_dicts() == [doubt.to_row() for doubt in doubts]
    assert doubts.to_frame().schema == Doubts().to_frame().schema
    assert result.to_frame().select("relation", "mrr").rows() == [("citizenOf", result.mrr)]
