import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from mollifier import reproduce
from mollifier.reproduce._countries import pooled_precision


def test_average_precision_treats_ties_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    scores, true = rng.integers(6, size=80) / 5, rng.random(80) < 0.3
    assert pooled_precision(scores, true) == pytest.approx(average_precision_score(true, scores))


def test_countries_is_solved_with_the_rule_that_it_needs(shared, monkeypatch):
    monkeypatch.setenv("MOLLIFIER_DATA", str(shared / "data"))
    precision, decoded = reproduce.run("countries", seeds=1, only="S2 (Table 4.2)", threads=1)
    assert precision.ours >= 0.85
    assert decoded.ours == 1
