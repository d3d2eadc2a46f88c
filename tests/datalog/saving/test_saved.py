"""Models that a release saved must open, and answer as they did, in every later one."""

from pathlib import Path

import pytest

from mollifier import datalog


def test_format_1_opens_with_every_kind_of_evidence():
    model = datalog.load(Path(__file__).with_name("format-1.mollifier"))
    assert repr(model) == "<Model of 20 facts; evidence: priors, known, rules, similar, soft>"
    first, _ = model.ask("grandparent('Three', X)", top=2, proofs=99)
    assert first.score == pytest.approx(0.4922, rel=1e-3)
    assert first.probability > 20 * model.ask("grandparent('Three', n2)")[0].probability
    assert first.entity in ("n12", "n13")
    assert {proof.kind for proof in first.proofs} >= {"rules", "soft"}
    assert model.ask("child(n2, X)")[0].proofs[0].facts == [("n1", "parent", "n2")]
