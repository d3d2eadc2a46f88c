"""The fitting of the evidence's weights, on samples whose true weights are known."""

import numpy as np
import pytest
import scipy.optimize
from scipy.special import logsumexp

from mollifier._runtime.workers import ALONE
from mollifier.datalog._training import softmax
from mollifier.datalog._training.samples import Samples


def samples_of(weights_by_direction, queries=1500, candidates=12):
    rng, truth = np.random.default_rng(0), np.array(weights_by_direction)
    direction = rng.integers(len(truth), size=queries)
    features = rng.normal(size=(queries, candidates, truth.shape[1])).astype(np.float32)
    noisy = np.einsum("qcf,qf->qc", features, truth[direction]) + rng.gumbel(
        size=features.shape[:2]
    )
    asked, answer = np.arange(queries), noisy.argmax(axis=1)
    counts = (np.arange(candidates) != answer[:, None]).astype(np.float32)
    edges = np.column_stack([direction, asked, answer])
    return Samples(direction, features, counts, features[asked, answer], asked, edges)


def test_the_loss_is_the_cross_entropy_with_each_negative_counted_as_it_stands():
    samples, weights = samples_of([[1, -1]], queries=20), np.array([0.5, 2])
    samples = samples._replace(counts=3 * samples.counts)
    own = samples.answers @ weights
    others = logsumexp(samples.negatives @ weights, b=samples.counts, axis=1)
    expected = np.logaddexp(own, others) - own
    np.testing.assert_allclose(softmax.losses(samples, weights[None]), expected, rtol=1e-4)


def test_newtons_method_agrees_with_a_general_optimiser():
    samples, default = samples_of([[2, -1, 0]], queries=200), np.array([0.0, 1, 1])

    def objective(weights):
        penalty = softmax._TOWARD_DEFAULT / 2 * np.square(weights - default).sum()
        return softmax.losses(samples, weights[None]).sum() + penalty

    best = scipy.optimize.minimize(objective, default, method="Powell").x
    np.testing.assert_allclose(softmax.for_graph(samples, default), best, atol=0.03)


def test_each_direction_gets_its_own_weights_and_one_without_data_gets_the_graphs():
    samples = samples_of([[2, 0], [0, 1]])
    overall = softmax.for_graph(samples, np.zeros(2))
    table = softmax.for_directions(samples, overall, 3, ALONE)
    np.testing.assert_allclose(table[:2], [[2, 0], [0, 1]], atol=0.2)
    np.testing.assert_allclose(table[2:], [overall, overall], rtol=1e-6)


def test_sampled_ranks_count_ties_as_halves():
    negatives, counts = np.array([[[3.0], [1], [0]]]), np.array([[4.0, 2, 9]])
    samples = Samples(np.array([0]), negatives, counts, np.array([[1.0]]), np.array([0]), None)
    assert samples.ranks(np.ones((1, 1))) == pytest.approx([1 + 4 + 1])
