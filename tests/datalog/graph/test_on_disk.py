"""With spans of a few dozen rows, a small graph takes every path that a huge one does."""

import collections
import gzip
import math
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from mollifier import MollifierError, datalog
from mollifier._runtime import blocks, jit, scratch
from mollifier.datalog._evidence import registry
from mollifier.datalog._graph import edges, mapped
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.name_table import NameTable
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._reading import numbering, pieces, spill
from mollifier.datalog._training import split

RULES_ALONE = {"evidence": "priors,rules", "examples": 400}


def planted(entities, seed=0):
    """Random links, a symmetric relation, and most of `goal(X, Y) :- p(X, Z), q(Z, Y)`."""
    rng = np.random.default_rng(seed)
    p, q, near = (rng.integers(entities, size=entities).tolist() for _ in range(3))
    rows = [
        (a, relation, b)
        for e in range(entities)
        for a, relation, b in [
            *[(e, "p", p[e]), (e, "q", q[e]), (e, "near", near[e]), (near[e], "near", e)],
            *[(e, "goal", q[p[e]])] * bool(e % 8),
        ]
    ]
    return [(f"e{a}", relation, f"e{b}") for a, relation, b in rows]


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(scratch, "SPAN", 50)


@pytest.mark.parametrize("span", [7, 50, 10_000])
@pytest.mark.parametrize("seed", range(3))
def test_the_index_is_what_plain_sorting_and_counting_give(span, seed, monkeypatch):
    monkeypatch.setattr(scratch, "SPAN", span)
    rng = np.random.default_rng(seed)
    drawn = (rng.random((300, 3)) ** 3 * [30, 4, 30]).astype(np.int32) + np.int32([2, 0, 2])
    triples = rng.permutation(np.unique(drawn, axis=0))
    graph = Graph(Facts([f"e{n}" for n in range(40)], [*"abcde"], triples))
    rows = list(enumerate(triples.tolist()))
    expected = sorted(
        edge for n, (s, r, o) in rows for edge in [(s, 2 * r, o, n), (o, 2 * r + 1, s, n)]
    )
    sources = np.repeat(np.arange(40), graph.degrees)
    assert [*zip(sources, *graph.edges[1:4], strict=True)] == expected
    fans = collections.Counter(edge[:2] for edge in expected)
    assert dict(graph.fan_outs.todok().items()) == fans
    weights = [(fans[s, d] * fans[t, d ^ 1]) ** -0.35 for s, d, t, _ in expected]
    np.testing.assert_allclose(graph.edge_weights(0.35), weights, rtol=1e-6)
    pairs = [{(s, t) for s, d, t, _ in expected if d == way and s != t} for way in range(10)]
    shared = {(a, b): len(pairs[a] & pairs[b]) for a in range(10) for b in range(10)}
    assert {(a, b): n for a, b, n in graph.overlaps} == {key: n for key, n in shared.items() if n}
    for relation in range(5):
        own = [(n, s, o) for n, (s, r, o) in rows if r == relation]
        assert [*zip(graph.facts_of(relation), *graph.pairs(2 * relation), strict=True)] == own
        sizes = [size for (_, way), size in fans.items() if way == 2 * relation]
        assert graph.moments[:, 2 * relation].tolist() == [len(sizes), sum(n * n for n in sizes)]
    asked = np.vstack([triples, rng.integers(-1, [40, 5, 40], (300, 3))])
    places = {tuple(row): n for n, row in rows}
    assert graph.find(asked).tolist() == [places.get(tuple(row), -1) for row in asked.tolist()]


def test_edges_are_found_past_two_to_the_32():
    """The arrays repeat one cell, so they take no room."""
    far = 2**32 + 10
    direction, target = (np.broadcast_to(np.int32(n), far + 5) for n in (3, 1))
    wide = edges.Edges(np.array([0, far, far + 5]), direction, target, target)
    assert wide.lower_bounds(np.array([1, 1]), 3, np.array([1, 2])).tolist() == [far, far + 5]
    assert edges.edge_range(wide, 1, 3) == (far, far + 5)
    assert edges.row_type(2**31) is np.int64


def test_a_folder_without_room_is_named(short_spans, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(MollifierError, match=r"absent: No such file.*TMPDIR"):
        datalog.train(planted(100))


def test_a_table_of_names_serves_as_their_list():
    names = ["", "a", "ab", "é", "日本", "𝒳", "b", "A"]
    table = NameTable.of(names)
    assert (table.more, table, table[-1], table[1:4]) == (["b", "A"], names, "A", names[1:4])
    assert [table.number(name) for name in [*names, "aa", "𝒴"]] == [*range(8), None, None]
    assert pickle.loads(pickle.dumps(table.extended(["a", "z"]))) == [*names, "z"]
    assert repr(table) != repr(NameTable.of(["", "a", "ac", *names[3:]]))


def test_facts_held_out_of_a_large_graph_take_their_mirrors(short_spans, monkeypatch):
    monkeypatch.setattr(split, "_POOL", 3000)
    graph = Graph(Facts.of(planted(2000)))
    is_near = np.array(graph.relations) == "near"
    held = split.held_out(graph, Restatements.of(graph), graph.is_goal, np.random.default_rng(0))
    near = graph.triples[held & graph.holds(is_near)]
    assert 250 < held.sum() < 400
    assert 0 < graph.without(held).contains(near[:, ::-1]).mean() < 0.25
    assert graph.without(held).degrees.min() > 0


class TestReading:
    @pytest.fixture
    def small_pieces(self, short_spans, monkeypatch):
        def shrink():
            monkeypatch.setattr(pieces, "PIECE", 700)
            monkeypatch.setattr(pieces, "_FIRST_LINES", 12)
            monkeypatch.setattr(spill, "MOST_IN_MEMORY", 100)
            monkeypatch.setattr(spill, "ROWS_IN_A_RUN", 70)
            monkeypatch.setattr(numbering, "CHUNK", 9)

        return shrink

    @pytest.mark.parametrize(
        ("name", "header", "line"),
        [
            ("plain.tsv", "", "{s}\t{r}\t{o}\n"),
            ("packed.tsv.gz", "", "{s}\t{r}\té{o}\r\n"),
            ("turned.csv", "\ufeffobject,subject,relation\n", '"{o},\n""x""",{s},{r}\n'),
            ("weighted.csv", "subject,relation,object,confidence\n", "{s},{r},{o},0.{n}5\n"),
        ],
    )
    def test_pieces_say_what_the_whole_file_does(self, name, header, line, small_pieces, tmp_path):
        rows = planted(150) * 2
        text = "".join(line.format(s=s, r=r, o=o, n=n % 7) for n, (s, r, o) in enumerate(rows))
        data = (header + text.rstrip()).encode()
        (path := tmp_path / name).write_bytes(gzip.compress(data) if "gz" in name else data)
        beside = {"negatives": rows[5:8], "texts": {"e1": "One"}}
        whole = datalog.read(path, [("z", "p", "e1")], **beside)
        small_pieces()
        cut = datalog.read(path, [("z", "p", "e1")], **beside)
        assert isinstance(cut.entities, NameTable)
        assert cut.to_frame().equals(whole.to_frame())
        assert (cut.entities, cut.relations, cut.texts) == (
            whole.entities,
            whole.relations,
            whole.texts,
        )
        lines = len(data.splitlines())
        how = whole.sources[0][1].splitlines()[0]
        assert cut.sources[0][1] == f"{how}\n{lines:,} lines, read in pieces."

    @pytest.mark.parametrize("fault", [b"e1\tp", b"e1\tp\t\xff"])
    def test_a_fault_is_reported_at_its_own_line(self, fault, small_pieces, tmp_path):
        lines = ["\t".join(row).encode() for row in planted(150)]
        lines[600] = fault
        (path := tmp_path / "facts.tsv").write_bytes(b"\n".join(lines))
        small_pieces()
        with pytest.raises(MollifierError, match=r"facts\.tsv:601: "):
            datalog.read(path)


@pytest.fixture(scope="module")
def trained():
    return datalog.train(planted(3000), settings=RULES_ALONE, threads=1)


@pytest.fixture
def saved(trained, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "BLOCK", 64)
    with monkeypatch.context() as patch:
        patch.setattr(scratch, "SPAN", 5000)
        trained.save(tmp_path / "large.mollifier")
    return tmp_path / "large.mollifier"


@pytest.mark.parametrize(("worth", "patience"), [(0.3, 0), (math.inf, 0), (math.inf, math.inf)])
def test_a_mapped_model_answers_as_the_one_in_memory(trained, saved, worth, patience, monkeypatch):
    monkeypatch.setattr(jit, "_patience", patience)
    monkeypatch.setattr(mapped, "_WORTH_CHECKING_ALL", worth)
    for query in ["goal(e8, X)", "goal(X, e5)", "near(e1, X)", "?(e1, e2)", "p(e8, Y), q(Y, X)"]:
        answers = [[a.to_json() for a in m.ask(query)] for m in (trained, datalog.load(saved))]
        assert answers[0] == answers[1]
    found = [[a.fact for a in m.predict(top=5)] for m in (trained, datalog.load(saved))]
    assert found[0] == found[1]


def test_a_mapped_model_can_be_changed_copied_and_saved_again(trained, saved):
    model, more = datalog.load(saved), [("new", "p", "e1")]
    assert list(model.facts) == list(pickle.loads(pickle.dumps(model)).facts) == list(trained.facts)
    model.using(add=more).save(saved)
    [answer], [expected] = (
        each.ask("goal(new, X)", top=1) for each in (datalog.load(saved), trained.using(add=more))
    )
    assert answer.to_json() == expected.to_json()
    with pytest.raises(MollifierError, match="Did you mean 'e12"):
        model.ask("goal(e12x, X)")


def test_one_query_checks_only_the_blocks_that_it_uses(saved, monkeypatch):
    monkeypatch.setattr(mapped, "_WORTH_CHECKING_ALL", math.inf)  # This graph has few groups.
    model = datalog.load(saved).using()
    model.ask("goal(e8, X)", top=1, proofs=1)
    shares = {name: each.share_checked for name, each in model._graph._saved.items()}
    assert shares["triples"] == shares["relations/fact"] == 0
    assert 0 < shares["edges/fact"] < 0.05
    assert 0 < shares["names/text"] < 0.2


@pytest.mark.parametrize("name", ["edges/target", "edges/weight", "fans/size", "names/text"])
def test_damage_is_found_before_it_is_used(saved, name):
    whole, part = saved.read_bytes(), safetensors.numpy.load_file(saved)[f"mapped/{name}"].tobytes()
    saved.write_bytes(whole.replace(part, b"\x7f" * len(part)))
    model = datalog.load(saved)
    with pytest.raises(MollifierError, match=r"large\.mollifier is cut short or damaged"):
        model.ask("goal(e8, X)")


def test_a_mapped_model_of_format_2_opens():
    model = datalog.load(Path(__file__).parents[1] / "saving" / "format-2-mapped.mollifier")
    assert isinstance(model._graph, mapped.MappedGraph)
    assert set(model.facts) == set(planted(48))
    facts = {(s, r): o for s, r, o in planted(48)}
    assert model.ask("goal(e8, X)")[0].fact == ("e8", "goal", facts[facts["e8", "p"], "q"])


def test_training_on_disk_finds_the_planted_rule_and_says_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(scratch, "SPAN", 2000)
    monkeypatch.setattr(registry, "_MOST_FACTS", dict.fromkeys(registry._MOST_FACTS, 2000))
    model = datalog.train(planted(1000), settings={"examples": 400}, threads=1)
    assert model.rules(relation="goal")[0].rule == "goal(X, Y) :- p(X, Z), q(Z, Y)"
    assert repr(model).endswith("evidence: priors, rules>")
    assert "Leaving out chain, similar, constants" in " ".join(model.summary.choices)
