"""The quick forms of linear algebra against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

from mollifier.datalog._evidence.similar.cholesky import Cholesky
from mollifier.datalog._evidence.similar.iterative import Iterative
from mollifier.datalog._graph import products

seeds, sizes = st.integers(0, 99), st.integers(1, 40)


def random_sparse(rng, *shape):
    return sparse.csr_array(rng.normal(size=shape) * (rng.random(shape) < 0.3))


@given(seeds, sizes, sizes, sizes)
def test_sparse_products(seed, rows, middles, columns):
    rng = np.random.default_rng(seed)
    left, right = random_sparse(rng, rows, middles), random_sparse(rng, middles, columns)
    some, table = rng.permutation(columns)[:7], right.toarray()
    mixtures = rng.normal(size=(rows, len(some))).astype(np.float32)
    for found, expected in [
        (products.dense_product(left, right), left.toarray() @ table),
        (products.gram(right.T.tocsr(), some), table.T[some] @ table[:, some]),
        (products.mix(mixtures, some, right), mixtures @ table[:, some].T @ table),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-3)


@given(seeds, sizes, sizes)
def test_cholesky_solves(seed, size, count):
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(size, 3)), rng.normal(size=(size, count)).T
    matrix = root @ root.T + np.eye(size)
    expected = rows @ np.linalg.inv(matrix)
    np.testing.assert_allclose(Cholesky(matrix).solve(rows), expected, atol=1e-4)


@pytest.mark.parametrize("ridge", [1.0, 1e-3])
def test_iteration_estimates_as_the_inverse_does(ridge):
    rng = np.random.default_rng(0)
    traits = (rng.random((600, 300)) < 1 / np.arange(1, 301)).astype(np.float32)
    traits /= np.linalg.norm(traits, axis=1, keepdims=True)
    rows, similarity = traits.T[[1, 5, 50]] > 0, traits.astype(float) @ traits.T
    expected = rows @ np.linalg.solve(similarity + ridge * np.eye(600), similarity)
    found = Iterative(sparse.csr_array(traits), ridge).solve(rows)
    np.testing.assert_allclose(found @ similarity, expected, atol=2e-3)


def test_cholesky_takes_identical_entities_at_the_least_ridge():
    matrix = np.ones((1500, 1500)) + 1e-3 * np.eye(1500)
    assert Cholesky(matrix).solve(np.ones((1, 1500))).sum() == pytest.approx(1, abs=0.01)


def test_cholesky_refuses_an_indefinite_matrix():
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(np.array([[1.0, 2], [2, 1]]))
