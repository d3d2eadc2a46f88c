"""The fast paths against the reference prover, and one-hot symbols against the exact solver."""

import functools
import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from mollifier.datalog import _exact
from mollifier.datalog._evidence.soft.circuit import Goals
from mollifier.datalog._evidence.soft.engine import Engine
from mollifier.datalog._evidence.soft.explain import derivation
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.reference import Literal, ReferenceProver, State
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Atom, Rule, Template, Variable
from mollifier.datalog._settings.soft import PRESETS, SoftSettings

ARITIES = {"p": 2, "q": 2, "u": 1}
ALGEBRAS = [
    SoftSettings(unification=u, kernel=k, conjunction=c, aggregation=a, dimension=3).unpruned()
    for u in ["joint", "symbols"]
    for k in ["gaussian", "laplace"]
    for c, a in [("product", "sum"), ("product", "max"), ("min", "max")]
]


def random_graph(rng, entities, facts):
    """`facts` binary facts, and one unary."""
    rows = list(itertools.product(range(entities), range(2), range(entities)))
    one = rng.randrange(entities)
    triples = np.array(sorted([*rng.sample(rows, facts), (one, 2, one)]), np.int32)
    return Graph(Facts(list("abcdefgh"[:entities]), list(ARITIES), triples, frozenset("u")))


def random_rule(rng, longest, arities=ARITIES):
    """Any safe rule: with constants, repeated variables, unary and unconnected atoms."""

    def atom(terms):
        name = rng.choice(list(arities))
        return Atom(name, tuple(rng.choice(terms) for _ in range(arities[name])))

    body = [atom([*map(Variable, "XYZ" * 2), "a"]) for _ in range(rng.randint(1, longest))]
    return Rule(atom([v for each in body for v in each.variables()] * 3 + ["b"]), tuple(body))


def random_prover(seed, algebra, depth):
    rng = random.Random(seed)
    graph = random_graph(rng, 3, 3 if depth == 1 else 2)
    rules = [random_rule(rng, 3 if depth == 1 else 2)]
    learned = random_rule(rng, 2, {"p": 2, "#1": 2, "#2": 2, "#3": 1})
    program = Program(graph, rules, [Template(learned, 2 if depth == 1 else 1)], depth)
    algebra = replace(algebra, depth=depth, reflexive=True, attention=rng.random() < 0.5)
    symbols = Symbols(program, algebra, None, seed)
    with torch.no_grad():
        symbols.log_rule_weights.copy_(torch.linspace(-0.5, 0.5, len(program.clauses)))
    return symbols


def all_goals(graph):
    """Rows of (direction, source, target), from each side of each binary relation."""
    entities = range(len(graph.entities))
    return np.array(list(itertools.product(range(4), entities, entities)))


def gradients(symbols, scores):
    mixed = scores @ torch.linspace(1, 2, len(scores))
    parameters = [symbols.entities, symbols.named, symbols.learned, symbols.log_rule_weights]
    return torch.autograd.grad(mixed, parameters, materialize_grads=True, retain_graph=True)


def assert_agrees(symbols, *, dense):
    program, hidden = symbols.program, np.array([0])
    symbols.is_dense = dense
    reference = ReferenceProver(program, symbols.settings, symbols(program), hidden)
    prove = functools.cache(reference.prove)
    goals = all_goals(program.graph)
    literals = [Literal(d // 2, (t, s) if d % 2 else (s, t)) for d, s, t in goals.tolist()]
    expected = torch.stack([prove(literal) for literal in literals])
    wanted = gradients(symbols, expected)
    engine = Engine(symbols, program, None, hidden)
    assert engine.is_dense == dense
    in_one_pass = engine.candidates(goals[:: len(program.graph.entities)]).flatten()
    for scores in (in_one_pass, engine.ground(goals)):
        torch.testing.assert_close(scores, expected, rtol=1e-3, atol=1e-7)
        torch.testing.assert_close(gradients(symbols, scores), wanted, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_the_search_equals_the_reference(seed):
    assert_agrees(random_prover(seed, ALGEBRAS[seed % 12], depth=1), dense=False)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_equals_the_reference_when_rules_call_rules(seed):
    assert_agrees(random_prover(seed, ALGEBRAS[seed % 12], depth=2), dense=False)


@pytest.mark.parametrize("seed", range(12))
def test_the_dense_path_equals_the_reference(seed):
    assert_agrees(random_prover(seed, ALGEBRAS[0], depth=1), dense=True)


@pytest.mark.parametrize("seed", range(8))
def test_the_listed_proofs_are_the_references_best(seed):
    symbols = random_prover(seed, ALGEBRAS[0], depth=1 + seed % 2)
    program = symbols.program
    reference = ReferenceProver(program, symbols.settings, symbols(program))
    states = reference.or_(Literal(0, (1, 2)), program.depth, State({}, torch.ones(())))
    expected = sorted((state.score.item() for state in states), reverse=True)[:6]
    search = Engine(symbols, program).search
    answers = search.solve(Goals(0, np.array([0]), np.array([1])))
    traces = answers.node.proofs(answers.target.tolist().index(2), 6)
    assert [trace.score for trace in traces] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_pruning_only_loses_proofs(seed):
    symbols = random_prover(seed, ALGEBRAS[seed], depth=2)
    symbols.is_dense, goals = False, all_goals(symbols.program.graph)[::3]
    whole = Engine(symbols, symbols.program).candidates(goals)
    narrow = {"nearest_facts": 1, "nearest_rules": 1, "neighbours": 2, "bindings": 1, "frontier": 1}
    symbols.settings = replace(symbols.settings, **narrow)
    pruned = Engine(symbols, symbols.program).candidates(goals)
    assert (pruned <= whole * 1.0001).all()
    assert 0 < pruned.sum() < whole.sum()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(0, 3), st.sampled_from(["ntp", "default"]))
def test_one_hot_symbols_give_the_exact_solvers_answers(seed, depth, preset):
    rng = random.Random(seed)
    graph = random_graph(rng, 5, 7)
    rules = [random_rule(rng, 3 if depth < 3 else 2) for _ in range(3)]
    program = Program(graph, rules, [], depth)
    symbols = Symbols(program, replace(PRESETS[preset].unpruned(), depth=depth), None, 0)
    for table in (symbols.entities, symbols.named):
        table.data = 100 * torch.eye(*table.shape)
    search = Engine(symbols, program).search
    exact = _exact.closure(rules, graph.facts, rounds=depth)
    stored = {graph.fact_atom(fact) for fact in range(len(graph.triples))}
    for relation, side in itertools.product(range(3), range(2)):
        if side and graph.is_unary[relation]:
            continue
        answers = search.solve(Goals(side, np.full(5, relation), np.arange(5)))
        found = [answers.goal.tolist(), answers.target.tolist()][:: -1 if side else 1]
        expected = [column.tolist() for column in exact.pairs(graph.relations[relation])]
        assert sorted(zip(*found, strict=True)) == list(zip(*expected, strict=True))
        for row in range(len(answers.goal)):
            proof = derivation(search, answers.node.proofs(row, 1)[0])
            assert proof.goal == graph.atom(2 * relation, found[0][row], found[1][row])
            for node in proof.walk():
                assert not node.matches
                assert node.rule in rules if node.fact is None else node.goal in stored
