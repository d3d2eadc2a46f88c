"""The quick forms of linear algebra against NumPy's, and the sharing of queries."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._evidence.similar import products as _sparse
from mollifier.datalog._evidence.similar.cholesky import Cholesky
from mollifier.datalog._graph import batches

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
        (_sparse.dense_product(left, right), left.toarray() @ table),
        (_sparse.gram(right.T.tocsr(), some), table.T[some] @ table[:, some]),
        (_sparse.mix(mixtures, some, right), mixtures @ table[:, some].T @ table),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-3)


@given(seeds, sizes, sizes)
def test_cholesky_solves(seed, size, count):
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(size, 3)), rng.normal(size=(size, count)).T
    matrix = root @ root.T + np.eye(size)
    expected = rows @ np.linalg.inv(matrix)
    np.testing.assert_allclose(Cholesky(matrix).solve(rows), expected, atol=1e-4)


def test_cholesky_takes_identical_entities_at_the_least_ridge():
    matrix = np.ones((1500, 1500)) + 1e-3 * np.eye(1500)
    assert Cholesky(matrix).solve(np.ones((1, 1500))).sum() == pytest.approx(1, abs=0.01)


def test_cholesky_refuses_an_indefinite_matrix():
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(np.array([[1.0, 2], [2, 1]]))


@pytest.mark.parametrize("stop", [None, lambda: False])
def test_batches_serve_each_edge_once(stop):
    edges, entities = np.random.default_rng(0).integers([5, 300, 9], size=(2000, 3)), 200_000

    def served(batch):
        assert (edges[batch.edges, 0] == batch.direction).all()
        assert (edges[batch.edges, 1] == batch.sources[batch.rows]).all()
        return batch.edges

    places = batches.map_batches("", served, edges, entities, WorkerPool(threads=2), stop)
    assert sorted(np.concatenate(places)) == list(range(len(edges)))
    stopped = batches.map_batches("", served, edges, entities, WorkerPool(), lambda: True)
    assert 0 < len(stopped) < len(places) / 2
