"""Small jobs run without the compiler, and give what the kernels give."""

import math
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, strategies as st

from mollifier import datalog
from mollifier._runtime import jit
from mollifier._runtime.datasets import example
from mollifier.datalog._evidence.paths import fitting, levels, mining
from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.examples import collect
from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.walk import Adjacency, Frontiers, Trie
from mollifier.datalog._evidence.text.search import largest_products
from mollifier.datalog._graph import products
from mollifier.datalog._graph.ends import Ends
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.products import max_product
from mollifier.datalog._inference.chains import count_chain

seeds, beams = st.integers(0, 1000), st.sampled_from([1, 3, 100])
sizes = st.sampled_from([(3, 4), (7, 25), (12, 150), (90, 400)])  # Entities, and facts.


def both_ways(work):
    """The results of stand-ins alone, and then of kernels alone."""
    with (
        mock.patch.multiple(jit, _patience=math.inf, _TIME_TO_LOAD=math.inf),
        mock.patch.object(jit.Kernel, "__call__", side_effect=AssertionError("compiled")),
    ):
        plain = work()
    with mock.patch.object(jit, "_patience", 0):
        return plain, work()


def graph_of(rng, entities, facts):
    rows = np.unique(rng.integers([entities, 2, entities], size=(facts, 3)), axis=0)
    return Graph(Facts([f"e{n}" for n in range(entities)], ["r", "s"], rows.astype(np.int32)))


def bodies_of(rng):
    return [*{tuple(rng.integers(4, size=rng.integers(1, 5)).tolist()) for _ in range(15)}]


def sparse(rng, *shape):
    return scipy.sparse.random_array(shape, density=0.3, format="csr", dtype="f4", random_state=rng)


@given(seeds, sizes, beams, st.sampled_from([2, 100]))
def test_scores_and_proofs_agree_to_the_last_bit(seed, size, beam, widest):
    rng = np.random.default_rng(seed)
    graph, bodies, everyone = graph_of(rng, *size), bodies_of(rng), np.arange(size[0], dtype="i4")
    weights = rng.random((len(bodies), 4), np.float32).ravel().view(fitting.WEIGHTS)
    mined = MinedRules({1: RuleSet(bodies, weights, 1.3)}, beam, widest_step=widest)

    def work():
        scorer = mined.over(graph)
        explained = scorer.explain(1, 0, [2, 0, 1, 2], np.ones(2), 3)
        return (
            [table.toarray() for table in scorer.features(1, everyone)],
            scorer.promise(1, everyone),
            [[part._replace(example=None) for part in parts] for parts in explained],
        )

    np.testing.assert_equal(*both_ways(work))


@given(seeds, sizes, beams, st.booleans())
def test_examples_agree_to_the_last_bit(seed, size, beam, stored):
    rng = np.random.default_rng(seed)
    graph, trie = graph_of(rng, *size), Trie.of(bodies_of(rng))
    pairs, chance = np.stack(graph.pairs(0)), rng.dirichlet(np.ones(size[0]))
    others = rng.integers(size[0], size=(pairs.shape[1], 5), dtype=np.int32)
    given = (Adjacency.of(graph), trie, 0, pairs, stored, others, chance)
    np.testing.assert_equal(*both_ways(lambda: collect(*given, Frontiers.empty(size[0], 4, beam))))


@given(seeds, sizes, st.integers(1, 5))
def test_mining_agrees_to_the_last_bit(seed, size, length):
    graph = graph_of(np.random.default_rng(seed), *size)
    adjacency, pairs = Adjacency.of(graph), np.stack(graph.pairs(0))[:, :4].copy()

    def work():
        worths = mining.mine(graph, adjacency, 0, pairs, length, 50, np.random.default_rng(0))
        frontiers = Frontiers.empty(size[0], length, 5)
        return [*worths.items()], mining.affordable(worths, adjacency, pairs[0], frontiers, 100)

    plain, compiled = both_ways(work)
    assert plain == compiled


@given(seeds)
def test_greatest_products_agree_to_the_last_bit(seed):
    rng = np.random.default_rng(seed)
    given = sparse(rng, 6, 5), rng.integers(6, size=4), sparse(rng, 5, 40)
    found = both_ways(lambda: max_product(*given))
    np.testing.assert_equal(*[(each.data, each.indices, each.indptr) for each in found])


@given(seeds, st.integers(1, 9), st.booleans())
def test_largest_products_agree_to_the_last_bit(seed, count, tied):
    rng = np.random.default_rng(seed)
    left, right, barred = sparse(rng, 6, 5), sparse(rng, 5, 20), sparse(rng, 6, 20)
    given = (left.ceil(), right.ceil(), count) if tied else (left, right, count, barred)
    found = both_ways(lambda: largest_products(*given))
    np.testing.assert_equal(*[(each.data, each.indices, each.indptr) for each in found])


@given(seeds, sizes)
def test_counts_of_a_chain_agree(seed, size):
    rng = np.random.default_rng(seed)
    facts = graph_of(rng, *size).facts
    links = [("rs"[step // 2], bool(step % 2)) for step in bodies_of(rng)[0]]
    plain, compiled = both_ways(lambda: count_chain("r", links, facts, 10**6))
    assert plain == compiled


@given(seeds, sizes, st.integers(0, 3))
def test_what_ends_lack_agrees_to_the_last_bit(seed, size, direction):
    rng = np.random.default_rng(seed)
    ends, entities = Ends(graph_of(rng, *size)), rng.integers(size[0], size=9)
    np.testing.assert_equal(*both_ways(lambda: ends.features(direction, entities)))


@given(seeds, st.sampled_from([1, 40]), st.sampled_from([0, 10_000]))
def test_products_of_similarity_agree_with_dense_ones(seed, rows, small):
    rng, members = np.random.default_rng(seed), np.array([1, 4, 5])
    left, right, mixtures = sparse(rng, rows, 9), sparse(rng, 9, 7), rng.random((rows, 3), "f4")
    table = right.toarray()
    with mock.patch.object(products, "_SMALL", small):
        for found, expected in [
            (products.dense_product(left, right), left.toarray() @ table),
            (products.gram(right, members), table[members] @ table[members].T),
            (products.mix(mixtures, members, right), mixtures @ table[:, members].T @ table),
        ]:
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, expected, rtol=1e-5)


@given(seeds)
def test_the_two_forms_of_the_rules_loss_agree(seed):
    rng = np.random.default_rng(seed)
    table = (
        np.array([0, 3, 4, 6]),
        rng.normal(size=6).astype(np.float32),
        rng.normal(size=(6, 2)).astype(np.float32),
        np.array([0, 0, 3, 4, 8, 9, 12], np.uint32),
        rng.integers(3, size=12).astype(np.uint32),
        *rng.random((2, 12), np.float32),
    )
    point = rng.normal(size=9) * 3
    found = fitting.cross_entropy_in_scipy(3, *table)(point), fitting.cross_entropy(point, *table)
    np.testing.assert_allclose(*[np.append(*each) for each in found], atol=1e-9)


def test_a_model_is_the_same_file_with_and_without_the_compiler(tmp_path):
    def work():
        datalog.train(example("datalog/geography.tsv"), threads=1).save(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    plain, compiled = both_ways(work)
    assert plain == compiled


def test_stand_ins_give_way_when_their_time_is_spent(monkeypatch):
    monkeypatch.setattr(jit, "_patience", 2.5)
    monkeypatch.setattr(jit.time, "thread_time", iter(range(99)).__next__)
    call = jit.stand_in(lambda: "plain")(lambda: "compiled")
    assert [call() for _ in range(5)] == ["plain"] * 3 + ["compiled"] * 2


def test_stand_ins_give_way_for_good_to_many_queries_in_a_large_graph(monkeypatch):
    monkeypatch.setattr(jit, "_patience", math.inf)
    graph = graph_of(np.random.default_rng(0), 100, 2000)
    given, frontiers = (Adjacency.of(graph), Trie.of([(0, 2)])), Frontiers.empty(100, 2, 9)
    with mock.patch.object(levels, "walk", wraps=levels.walk) as walk:
        for sources, walks in [(1, 0), (50, 50), (1, 51)]:
            assert len([*levels.arrivals_from(*given, np.arange(sources), frontiers)]) == sources
            assert walk.call_count == walks


@pytest.mark.parametrize("largest", [5, 10**12])
def test_keys_are_numbered_as_they_are_met(largest):
    numbers, firsts = levels.numbered(np.array([largest, 2, largest, 0, 2]))
    assert (numbers.tolist(), firsts.tolist()) == ([0, 1, 0, 2, 1], [0, 1, 3])


def test_the_first_commands_on_the_bundled_table_need_neither_numba_nor_pytorch(tmp_path):
    code = """
import sys
sys.modules.update(numba=None, torch=None)
from mollifier import cli
from mollifier._runtime import jit
jit._patience = float("inf")  # However slow this machine is.
assert cli.main(["datalog", "train", sys.argv[1], "--out", "model"]) == 0
assert cli.main(["datalog", "ask", "model", "speaks(porto, X)"]) == 0
for command in ("rules", "predict", "audit"):
    assert cli.main(["datalog", command, "model"]) == 0
assert cli.main(["datalog", "report", "model", "--out", "report.html"]) == 0
"""
    command = [sys.executable, "-c", code, example("datalog/geography.tsv")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
