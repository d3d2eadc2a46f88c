"""Sparse scores over a baseline, against the plain table of every entity's sum."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.sparse import csr_array
from scipy.special import logsumexp

from mollifier.datalog._graph.query_scores import Baseline, QueryScores, systematic_sample

QUERIES = 3
cases = st.tuples(st.integers(0, 999), st.integers(3, 60), st.booleans())


def make(seed, entities, is_dense, sources=range(QUERIES), reach=0.3):
    """Scores with many ties, some absent entities and some barred ones, and their plain table."""
    rng, shape = np.random.default_rng(seed), (len(sources), entities)
    baseline = rng.integers(-3, 3, entities).astype(np.float32)
    evidence = (rng.integers(-4, 8, shape) * (rng.random(shape) < reach)).astype(np.float32)
    baseline[1:][rng.random(entities - 1) < 0.1] = -np.inf
    evidence[:, 1:][rng.random((shape[0], entities - 1)) < 0.1] = -np.inf
    table = evidence if is_dense else csr_array(evidence)
    return QueryScores(0, np.array(sources), Baseline(baseline), table, []), baseline + evidence


@given(cases)
def test_sums_and_normalisers(case):
    scores, plain = make(*case)
    np.testing.assert_array_equal([scores.everyone(row) for row in range(QUERIES)], plain)
    np.testing.assert_array_equal(scores.sums(*np.indices(plain.shape).reshape(2, -1)), plain.flat)
    np.testing.assert_allclose(scores.normalisers, logsumexp(plain, axis=1), atol=1e-4)


@given(cases, st.integers(1, 70))
def test_the_best_candidates_with_ties_in_order(case, count):
    scores, plain = make(*case)
    order = [
        entity for entity in np.argsort(-plain[1], kind="stable") if plain[1, entity] > -np.inf
    ]
    assert scores.best(1, count).tolist() == order[:count]
    among = np.arange(0, plain.shape[1], 2)
    assert scores.best(1, count, among).tolist() == [e for e in order if e % 2 == 0][:count]


@given(cases)
def test_a_rank_is_the_mean_of_the_best_and_the_worst(case):
    scores, plain = make(*case)
    true = np.random.default_rng(case[0]).random(plain.shape) < 0.2
    true[:, 0] = True
    rows, answers = np.nonzero(true & (plain > -np.inf))
    others = np.where(true, -np.inf, plain)[rows]
    own = plain[rows, answers][:, None]
    expected = 1 + ((others > own).sum(axis=1) + (others >= own).sum(axis=1)) / 2
    np.testing.assert_array_equal(scores.ranks(rows, answers, np.nonzero(true)), expected)


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_sample_estimates_sums_over_all_candidates(is_dense):
    one, plain = make(0, 3000, is_dense, sources=[0], reach=0.05)
    barred = np.array([5, 700, np.argmax(plain[0])])
    barred.sort()
    plain[0, barred] = -np.inf
    sizes, totals = [], []
    for source in range(200):  # Each source has its own phase.
        scores = QueryScores(0, np.array([source]), one.baseline, one.evidence, [])
        drawn, counts = scores.sample(0, 60, barred)
        assert len(drawn) <= 60
        assert np.isfinite(plain[0, drawn]).all()
        sizes.append(counts.sum())
        totals.append(counts @ np.exp(plain[0, drawn]))
    assert np.mean(sizes) == pytest.approx(np.isfinite(plain).sum(), rel=0.03)
    assert np.mean(totals) == pytest.approx(np.exp(plain).sum(), rel=0.03)


@given(cases)
def test_a_sample_with_room_takes_each_candidate_once(case):
    scores, plain = make(*case)
    drawn, counts = scores.sample(2, 96, np.empty(0, int))
    assert drawn.tolist() == np.flatnonzero(plain[2] > -np.inf).tolist()
    assert set(counts) == {1}


def test_systematic_sampling_draws_each_item_as_often_as_its_chance():
    chances = np.array([1, 0, 0.5, 0.25, 1, 0.05])
    drawn = np.concatenate([systematic_sample(chances, phase / 200) for phase in range(200)])
    np.testing.assert_allclose(np.bincount(drawn) / 200, chances, atol=0.006)
