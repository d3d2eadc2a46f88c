import numpy as np
import pytest
import scipy.optimize
from scipy.special import expit

from mollifier.datalog._probability import logistic, stored
from mollifier.datalog._probability.logistic import FeatureRows, Logistic

NAMES = ["constant", "a", "b", "c", "d"]


def problem(size):
    rng = np.random.default_rng(0)
    values = np.column_stack([np.ones(size), rng.normal(size=(size, 4))])
    rows = FeatureRows(NAMES, values, rng.integers(2, size=size))
    return rows, values @ [-1, 2, 0, -1, 0] + 1.5 * rows.relations, rng


def test_fisher_scoring_finds_the_least_of_the_loss_written_plainly():
    rows, linear, rng = problem(300)
    labels, counts = rng.random(300) < expit(linear), rng.uniform(0.5, 3, 300)
    prior = np.array([0, 1, 0, 0, 0, *[0] * 10])
    precision = np.array([logistic._INTERCEPT, *[logistic._SHARED] * 4, *logistic._OWN * 2])

    def predict(point):
        own = point[5:].reshape(2, 5)[rows.relations]
        return rows.values @ point[:5] + (own * rows.values).sum(axis=1)

    def loss(point):
        chances = expit(predict(point))
        likelihood = counts @ np.log(np.where(labels, chances, 1 - chances))
        return precision @ (point - prior) ** 2 / 2 - likelihood

    model = Logistic.of(NAMES, {"a": 1.0}).fitted(
        rows, labels, counts, lambda z, _: (z, 1 + 0 * z, 0 * z)
    )
    best = scipy.optimize.minimize(loss, prior).x
    np.testing.assert_allclose(model.linear(rows), predict(best), atol=0.1)


def test_a_links_extra_parameter_is_recovered():
    rows, linear, rng = problem(40_000)
    labels = rng.random(len(linear)) < expit(stored._mixture(2 * linear, 2.0)[0])
    model = Logistic.of(NAMES, {}).fitted(rows, labels, np.ones(len(labels)), stored._mixture)
    assert model.extra == pytest.approx(2, abs=0.2)
    assert model.weights[3] + model.own[:, 3].mean() == pytest.approx(-2, abs=0.3)


def test_the_audits_link_has_the_right_derivatives():
    linear, step = np.linspace(-8, 4, 7), 1e-6
    value, along_linear, along_extra = stored._mixture(linear, 0.3)
    assert along_linear == pytest.approx(
        (stored._mixture(linear + step, 0.3)[0] - value) / step, 1e-3
    )
    assert along_extra == pytest.approx(
        (stored._mixture(linear, 0.3 + step)[0] - value) / step, 1e-3
    )
