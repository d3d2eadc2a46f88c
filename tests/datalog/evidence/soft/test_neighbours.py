import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mollifier.datalog._evidence.soft import neighbours


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((40, 8))
    return (centres.repeat(25, 0) + 0.3 * rng.standard_normal((1000, 8))).astype(np.float32)


def test_exact_search_finds_the_nearest_in_order(vectors):
    squared, found = cdist(vectors, vectors, "sqeuclidean"), neighbours.find(vectors, 6)
    np.testing.assert_array_equal(found.entity, squared.argsort(1)[:, :6])
    np.testing.assert_allclose(-found.score, np.sort(squared, 1)[:, :6], rtol=1e-4)


def test_an_entity_is_its_own_nearest_even_among_equals():
    found = neighbours.find(np.ones((5, 3), np.float32), 2)
    assert found.entity[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert (found.entity[:, 1] != found.entity[:, 0]).all()


def test_faiss_recalls_nearly_all_that_exact_search_finds(vectors, monkeypatch):
    pytest.importorskip("faiss")
    exact = neighbours.find(vectors, 6)
    monkeypatch.setattr(neighbours, "FAISS_FROM", 1000)
    monkeypatch.delattr(neighbours, "exact")
    assert np.mean(neighbours.find(vectors, 6).entity == exact.entity) > 0.95
