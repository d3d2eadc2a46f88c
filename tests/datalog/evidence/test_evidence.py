"""Each kind of evidence against its plain reference."""

import itertools
from unittest import mock

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, strategies as st

from mollifier.datalog._evidence.paths import fitting, mining, reference
from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.examples import collect
from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.walk import ARRIVAL, Adjacency, Frontiers, Trie, walk
from mollifier.datalog._evidence.priors import Priors
from mollifier.datalog._evidence.similar import kernel, reference as similar_reference
from mollifier.datalog._evidence.similar.evidence import SimilarEntities
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._graph.matrices import dense

ENTITIES, RELATIONS = 7, 2
entities, directions = st.integers(0, ENTITIES - 1), st.integers(0, 2 * RELATIONS - 1)
triples = st.lists(
    st.tuples(entities, st.integers(0, RELATIONS - 1), entities),
    min_size=8,
    max_size=24,
    unique=True,
)
bodies = st.lists(
    st.lists(directions, min_size=1, max_size=4).map(tuple), min_size=3, max_size=12, unique=True
)


def graph_of(rows, size=ENTITIES):
    names = [f"e{n}" for n in range(size)], [f"r{n}" for n in range(RELATIONS)]
    return Graph(Facts(*names, np.array(rows, np.int32).reshape(-1, 3)))


def rule_set(bodies):
    rng = np.random.default_rng(0)
    weights = np.empty(len(bodies), fitting.WEIGHTS)
    for name in weights.dtype.names:
        weights[name] = (
            rng.normal(size=len(bodies)) if name == "vote" else rng.uniform(0.1, 3, len(bodies))
        )
    return RuleSet(bodies, weights, 1.3)


def masses(graph, bodies, source, hidden=(-2, -1), beam=100):
    frontiers, size = Frontiers.empty(len(graph.entities), 4, beam), len(graph.entities)
    found, count = walk(
        Adjacency.of(graph), Trie.of(bodies), source, *hidden, frontiers, np.empty(0, ARRIVAL)
    )
    table = np.zeros((len(bodies), size))
    table[found["rule"][:count], found["entity"][:count]] = found["mass"][:count]
    return table


def check(evidence, graph, direction, source, expected):
    """Features match the reference, parts add up to them, and proofs are made of stored facts."""
    scorer = evidence.over(graph)
    features = [
        dense(each).ravel() for each in scorer.features(direction, np.array([source], np.int32))
    ]
    np.testing.assert_allclose(features, expected, rtol=1e-3, atol=1e-4)
    weights = np.linspace(1, -0.3, len(features))
    candidates = sorted(set(range(ENTITIES)) - set(graph.targets(direction, source).tolist()))
    stored = set(map(graph.fact_atom, range(len(graph.triples))))
    explained = scorer.explain(direction, source, candidates, weights, 2)
    for candidate, parts in zip(candidates, explained, strict=True):
        total = (weights @ np.array(expected))[candidate]
        assert sum(part.weight for part in parts) == pytest.approx(total, rel=1e-3, abs=1e-3)
        for proof in filter(None, (part.derivation for part in parts)):
            assert proof.goal == graph.atom(direction, source, candidate)
            assert {node.fact for node in proof.walk() if node.fact} <= stored
            assert {atom for match in proof.matches for atom in match.shared} <= stored


@given(triples, bodies, directions, entities)
def test_mined_rules_agree_with_the_reference(rows, bodies, direction, source):
    rules = rule_set(bodies)
    expected = reference.mined_rules(np.array(rows), ENTITIES, rules, source)
    check(MinedRules({direction: rules}, 100), graph_of(rows), direction, source, expected)


@pytest.mark.parametrize("dense_entities", [0, 100], ids=["sparse", "dense"])
@pytest.mark.parametrize("cost", [0, 10**9], ids=["iterating", "factorising"])
@given(triples, directions, entities)
def test_similar_entities_agree_with_the_reference(dense_entities, cost, rows, direction, source):
    arguments = (np.array(rows), ENTITIES, 0.7, 0.02, direction, source)
    expected = similar_reference.similar_entities(*arguments)
    with mock.patch.multiple(kernel, DENSE_ENTITIES=dense_entities, _ITERATING=cost):
        check(SimilarEntities(0.7), graph_of(rows), direction, source, expected)


@given(triples, directions, entities)
def test_priors_agree_with_the_reference(rows, direction, source):
    answered, degree, itself, joined = np.zeros((4, ENTITIES))
    itself[source] = 1
    for way, tail, head in both_ways(np.array(rows)).tolist():
        answered[head] += way == direction
        degree[head] += 1
        joined[head] = joined[head] or tail == source
    counts = [np.log1p(answered), answered > 0, np.log1p(degree)]
    centred = [each - each.sum() / np.count_nonzero(degree) for each in counts]
    check(Priors(), graph_of(rows), direction, source, [*centred, itself, joined])


@given(triples, bodies, entities)
def test_a_rules_proofs_are_its_paths_heaviest_first(rows, bodies, source):
    rules, graph = rule_set(bodies[:1]), graph_of(rows)
    paths = reference.paths(np.array(rows), bodies[0], source)
    scorer = MinedRules({0: rules}, 100).over(graph)
    for candidate, parts in enumerate(
        scorer.explain(0, source, range(ENTITIES), np.array([1, 0]), 999)
    ):
        shown = np.array([part.weight for part in parts if part.derivation])
        own = np.array(
            sorted((m for path, m in paths.items() if path[-1] == candidate), reverse=True)
        )
        np.testing.assert_allclose(shown / shown.sum(), own / own.sum(), rtol=1e-4)


@given(triples, bodies, st.integers(0, 1))
def test_hiding_a_fact_from_rules_is_the_same_as_removing_it(rows, bodies, way):
    (subject, relation, object_), *others = rows
    source, target = (object_, subject) if way else (subject, object_)
    bodies = sorted({*bodies, (2 * relation + way,), (2 * relation + way, 0, 1)})
    hidden = masses(graph_of(rows), bodies, source, (2 * relation + way, target))
    np.testing.assert_allclose(hidden, masses(graph_of(others), bodies, source), rtol=1e-4)


def test_a_fact_is_never_mined_as_its_own_rule():
    graph = graph_of([(n, 0, n + 1) for n in range(6)] + [(3, 0, 3)])
    pairs, rng = np.stack(graph.pairs(0)), np.random.default_rng(0)
    assert mining.mine(graph, Adjacency.of(graph), 0, pairs, 4, 100, rng) == {}


@given(triples)
def test_mining_finds_each_short_body_that_proves_two_facts(rows):
    rows = [(0, 0, 1), (2, 0, 3), *{r for r in rows if r[0] != r[2]} - {(0, 0, 1), (2, 0, 3)}]
    graph, goals = graph_of(rows), [row for row in rows if row[1] == 0]

    def proves(body, goal):
        paths = reference.paths(np.array([row for row in rows if row != goal]), body, goal[0])
        return any(path[-1] == goal[2] for path in paths)

    short = [body for n in (1, 2) for body in itertools.product(range(4), repeat=n)]
    expected = {body for body in short if sum(proves(body, goal) for goal in goals) >= 2}
    found = mining.mine(
        graph, Adjacency.of(graph), 0, np.stack(graph.pairs(0)), 2, 99, np.random.default_rng(0)
    )
    assert set(found) == expected


def test_a_beam_keeps_the_heaviest_entities():
    # Entity 0 leads to 1 … 6. The later ones have more others leading to them, so weigh less.
    rows = [(0, 0, n) for n in range(1, 7)] + [(n, 1, n + 6) for n in range(1, 7)]
    rows += [(12 + k, 0, n) for n in range(1, 7) for k in range(1, 4 * n - 3)]
    assert np.flatnonzero(masses(graph_of(rows, 40), [(0, 2)], 0, beam=2)).tolist() == [7, 8]


def test_sampled_negatives_stand_for_all_the_candidates():
    size, rng = 400, np.random.default_rng(0)
    rows = [(0, 0, 1), (0, 0, 2), *((0, 1, n) for n in range(1, 300))]
    graph = graph_of(rows, size)
    pairs, chance = (
        np.repeat([[0], [1]], 200, axis=1).astype(np.int32),
        np.full(size, 1 / size, np.float32),
    )
    others = rng.integers(size, size=(200, 12)).astype(np.int32)
    found = collect(
        Adjacency.of(graph),
        Trie.of([(2,)]),
        0,
        pairs,
        True,
        others,
        chance,
        Frontiers.empty(size, 1, 9),
    )
    assert set(found.entity[found.first_row[:-1]]) == {1}
    assert 2 not in found.entity
    assert found.stands_for.sum() / 200 == pytest.approx(size - 1, rel=0.05)


def test_the_rules_loss_has_the_right_gradient():
    rng = np.random.default_rng(0)
    table = (
        np.array([0, 3, 6]),
        rng.normal(size=6).astype(np.float32),
        rng.normal(size=(6, 2)).astype(np.float32),
        np.arange(0, 13, 2, dtype=np.uint32),
        rng.integers(3, size=12).astype(np.uint32),
        *rng.random((2, 12), np.float32),
    )
    point = rng.normal(size=9)
    numeric = scipy.optimize.approx_fprime(point, lambda p: fitting.cross_entropy(p, *table)[0])
    np.testing.assert_allclose(fitting.cross_entropy(point, *table)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("dense_entities", [0, 1000], ids=["sparse", "dense"])
def test_regression_over_the_nearest_entities_finds_the_same_answers(monkeypatch, dense_entities):
    rng = np.random.default_rng(0)
    rows = {
        (n, r, 200 + 20 * r + 4 * (n % 5) + rng.integers(4))
        for n in range(200)
        for r in (0, 1, 0, 1)
    }
    graph, sources = graph_of(sorted(rows), 240), np.arange(40, dtype=np.int32)
    exact = dense(SimilarEntities(1.0).over(graph).features(0, sources)[0])
    monkeypatch.setattr(kernel, "DENSE_ENTITIES", dense_entities)
    scorer = SimilarEntities(1.0, most_members=10).over(graph)
    features = [*map(dense, scorer.features(0, sources))]
    assert np.corrcoef(exact[:, 200:220].ravel(), features[0][:, 200:220].ravel())[0, 1] > 0.98
    candidates = sorted(set(range(200, 220)) - set(graph.targets(0, 0).tolist()))
    totals = [
        sum(p.weight for p in parts) for parts in scorer.explain(0, 0, candidates, np.ones(4), 2)
    ]
    np.testing.assert_allclose(totals, sum(features)[0, candidates], atol=1e-3)
