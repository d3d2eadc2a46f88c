import random

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._training.split import split

rng = random.Random(0)
PAIRS = sorted({tuple(f"e{n}" for n in sorted(rng.sample(range(300), 2))) for _ in range(1500)})
WAYS = {
    "r is symmetric": lambda a, b: (b, "r", a),
    "s inverts r": lambda a, b: (b, "s", a),
    "s repeats r": lambda a, b: (a, "s", b),
}


def doubled(restate, lone=0):
    facts = [(a, "r", b) for a, b in PAIRS] + [restate(*pair) for pair in PAIRS[lone:]]
    return Graph(datalog.read(facts))


@pytest.mark.parametrize("finding", WAYS)
def test_a_fact_is_held_out_with_what_restates_it(finding):
    graph = doubled(WAYS[finding])
    parts = split(graph, None, graph.is_goal, seed=0)
    assert parts.restatements.describe(graph) == [finding]
    assert finding in parts.notes[-1]
    assert len(parts.valid) == pytest.approx(len(graph.triples) / 10, rel=0.25)
    assert parts.restatements.are_restated(parts.graph, parts.valid).mean() < 0.12


def test_halves_are_held_out_singly_where_the_graph_lacks_single_halves():
    graph = doubled(WAYS["r is symmetric"], lone=len(PAIRS) // 5)
    parts = split(graph, None, graph.is_goal, seed=0)
    assert parts.restatements.lone[0] == pytest.approx(1 / 9, abs=0.01)
    assert parts.restatements.are_restated(parts.graph, parts.valid).mean() > 0.65


def test_a_relation_that_only_implies_another_restates_nothing():
    facts = [(a, "cityOf", b) for a, b in PAIRS] + [(a, "capitalOf", b) for a, b in PAIRS[:200]]
    graph = Graph(datalog.read(facts))
    found = Restatements.of(graph)
    assert found.pairs == []
    assert len(np.unique(found.groups(graph))) == len(facts)


def test_a_random_symmetric_graph_does_not_validate_well():
    model = datalog.train(doubled(WAYS["r is symmetric"]).facts, settings={"examples": 1000})
    assert model.summary.curve[-1][1] < 0.2
    assert next(model.predict(top=1)).probability < 0.05
