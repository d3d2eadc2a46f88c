"""Which entities are worth asking about."""

from unittest import mock

import numpy as np
from hypothesis import given, strategies as st

from mollifier.datalog._graph import ends
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph

ENTITIES, RELATIONS = 200, 30


@given(st.integers(0, 999), st.integers(0, 2 * RELATIONS - 1), st.sampled_from([0, 10**9]))
def test_plausible_entities_have_an_edge_that_goes_with_the_direction(seed, direction, few):
    rng = np.random.default_rng(seed)
    rows = np.unique(rng.integers([ENTITIES, RELATIONS, ENTITIES], size=(150, 3)), axis=0)
    names = [f"e{n}" for n in range(ENTITIES)], [f"r{n}" for n in range(RELATIONS)]
    graph = Graph(Facts(*names, rows.astype(np.int32)))
    has = graph.fan_outs.toarray() > 0
    goes_with = has[has[:, direction]].sum(0) >= 0.3 * has.sum(0) * has[:, direction].any()
    with mock.patch.multiple(ends, _FEW_HOLDERS=few, _PLAUSIBLE=0.3):
        found = ends.Ends(graph).plausible(direction)
    assert found.tolist() == np.flatnonzero(has @ goes_with).tolist()
