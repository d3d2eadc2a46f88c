"""Sparse tables against NumPy's, and the sharing out of queries."""

import itertools

import numpy as np
from hypothesis import given, strategies as st
from scipy.sparse import csr_array

from mollifier._runtime import deadline
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph import batches, matrices, products

sizes = st.integers(1, 12)


@given(st.integers(0, 99), sizes, sizes, st.integers(0, 40))
def test_cells_in_any_order_add_up(seed, height, width, count):
    rng, expected = np.random.default_rng(seed), np.zeros((height, width))
    rows, columns = rng.integers([[height], [width]], size=(2, count))
    np.add.at(expected, (rows, columns), values := rng.normal(size=count))
    [table] = matrices.sparse_tables(rows, columns, [values], expected.shape)
    assert table.has_canonical_format
    np.testing.assert_allclose(table.toarray(), expected, atol=1e-5)


@given(st.integers(0, 99), sizes, sizes, sizes)
def test_the_product(seed, rows, middles, columns):
    rng, shapes = np.random.default_rng(seed), [(rows, middles), (middles, columns)]
    left, right = (rng.normal(size=shape) * (rng.random(shape) < 0.3) for shape in shapes)
    found = products.product(csr_array(left), csr_array(right))
    np.testing.assert_allclose(found.toarray(), left @ right, atol=1e-5)


def test_batches_serve_each_edge_once():
    edges = np.random.default_rng(0).integers([5, 300, 9], size=(2000, 3))

    def served(batch):
        assert (edges[batch.edges, 0] == batch.direction).all()
        assert (edges[batch.edges, 1] == batch.sources[batch.rows]).all()
        return batch.edges

    places = batches.map_batches("", served, edges, 200_000, WorkerPool(threads=2))
    assert sorted(np.concatenate(places)) == list(range(len(edges)))


def test_rounds_fill_a_time_limit_without_passing_it(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(deadline.time, "perf_counter", lambda: now[0])
    assert list(batches.rounds(500, deadline.Deadline(), 1, ALONE)) == [slice(0, 500)]
    parts = []
    for part in batches.rounds(500, deadline.Deadline(100), 1, ALONE):
        parts.append(range(500)[part])
        now[0] += len(parts[-1])  # Each item takes a second.
    assert list(itertools.chain(*parts)) == list(range(100))
