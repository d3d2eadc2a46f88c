"""Sentence vectors: against their reference, and from `--encoder` to answers."""

import sys
import zlib
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

from mollifier import datalog
from mollifier.datalog._evidence.encoder import Encoder
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._evidence.text import reference
from mollifier.datalog._evidence.text.vectors import learner, network
from mollifier.datalog._evidence.text.vectors.evidence import SentenceVectors
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._settings.prover import Settings
from mollifier.errors import MollifierError

SIZE, ONLY_VECTORS = 7, {"evidence": "priors,vectors"}
entities = st.integers(0, SIZE - 1)
triples = st.lists(st.tuples(entities, st.integers(0, 1), entities), max_size=16, unique=True)


class TinyEncoder:
    """A text's vector is the sum of a random one for each word. "flippers" means "fins"."""

    def __init__(self, name, device, revision):
        if name != "tiny":
            raise OSError(f"{name} is not a model")

    def encode(self, sentences, **options):
        def vector(word):
            return np.random.default_rng(zlib.crc32(word.encode())).normal(size=32)

        words = (text.replace("flippers", "fins").split(" ") for text in sentences)
        return network.unit(np.array([sum(map(vector, own)) for own in words]))


def library(encoder):
    """Stands in for sentence-transformers. With None, it is not installed."""
    patch = pytest.MonkeyPatch()
    module = encoder and SimpleNamespace(SentenceTransformer=encoder)
    patch.setitem(sys.modules, "sentence_transformers", module)
    return patch


@pytest.fixture
def tiny():
    patch = library(TinyEncoder)
    yield
    patch.undo()


@pytest.fixture
def no_library():
    patch = library(None)
    yield
    patch.undo()


@pytest.fixture(scope="module")
def saved(things, tmp_path_factory):
    """A model file. The first 20 things have a text and no fact."""
    patch, path = library(TinyEncoder), tmp_path_factory.mktemp("vectors") / "model"
    datalog.train(things[0][20:], texts=things[1], encoder="tiny", settings=ONLY_VECTORS).save(path)
    patch.undo()
    return path


@given(triples, st.integers(0, 3), entities, st.integers(1, SIZE))
def test_features_agree_with_the_reference_and_parts_add_up(rows, direction, source, reach):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(SIZE, 5)) * (np.arange(SIZE) > 0)[:, None]).astype(np.float16)
    shapes = network.initial(vectors.astype(np.float32), 4, rng)
    parameters = {n: rng.normal(size=p.shape).astype(np.float32) for n, p in shapes.items()}
    evidence = SentenceVectors(
        "", vectors, np.zeros(SIZE), np.full(5, 0.1, "f4"), parameters, reach
    )
    names = [f"e{n}" for n in range(SIZE)]
    graph = Graph(Facts(names, ["r", "s"], np.array(rows, np.int32).reshape(-1, 3)))
    cosines = reference.cosines(graph.triples, evidence, direction, source)
    cosines[:, [source, *graph.targets(direction, source)]] = 0
    cuts = np.sort(np.pad(cosines, [(0, 0), (0, 1)]).clip(0))[:, -reach - 1, None]
    expected, scorer = network.SHARPNESS * (cosines - cuts).clip(0), evidence.over(graph)
    expected = np.array([form for x in expected for form in (x, 4 * np.log1p(x / 4))])
    found = [t.toarray()[0] for t in scorer.features(direction, np.array([source], np.int32))]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    weights, stored = np.linspace(1, -0.3, len(found)), set(map(graph.fact_atom, range(len(rows))))
    for candidate, parts in enumerate(scorer.explain(direction, source, range(SIZE), weights, 2)):
        assert sum(p.weight for p in parts) == pytest.approx(
            weights @ expected[:, candidate], abs=2e-3
        )
        for proof in filter(None, (part.derivation for part in parts)):
            assert proof.goal == graph.atom(direction, source, candidate)
            assert {node.fact for node in proof.walk() if node.fact} <= stored


def test_opening_and_asking_need_no_encoder(saved, things, no_library):
    model = datalog.load(saved).using(add=datalog.read([("t0", "near", "x1")], texts=things[1]))
    firsts = [model.ask(f"kind({s}, X)", top=1)[0] for s, _, _ in things[0][:20]]
    assert np.mean([answer.fact in things[0] for answer in firsts]) >= 0.85
    assert firsts[0].proofs[0].kind == "vectors"
    assert model.ask("near(t1, X)")


def test_a_new_text_says_what_it_needs(saved, no_library):
    with pytest.raises(MollifierError, match=r"(?s)'seal'.*trained with, tiny.*\[encoder\]"):
        datalog.load(saved).using(add=datalog.read([], texts={"seal": "flippers"}))


def test_a_new_text_is_encoded_once_and_saved(saved, tiny, tmp_path):
    new = datalog.read(
        [], texts={"seal": "one with flippers and gills", "t0": "one with wings and beak"}
    )
    datalog.load(saved).using(add=new).save(tmp_path / "more")
    with mock.patch.object(TinyEncoder, "encode", side_effect=AssertionError):
        model = datalog.load(tmp_path / "more").using(add=new)
        found = [model.ask(f"kind({name}, X)")[0].entity for name in ("seal", "t0")]
    assert found == ["fish", "bird"]


def test_e5_gets_its_prefix_and_new_texts_the_revision_of_training(things, tmp_path, monkeypatch):
    loads, sentences = [], []

    class Recording(TinyEncoder):
        def __init__(self, name, device, revision):
            loads.append(revision)

        def encode(self, texts, **options):
            sentences.extend(texts)
            return super().encode(texts)

    cached = SimpleNamespace(try_to_load_from_cache=lambda *_: "snapshots/abc123/modules.json")
    monkeypatch.setitem(sys.modules, "huggingface_hub", cached)
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=Recording)
    )
    given = {"texts": things[1], "encoder": "intfloat/e5-small-v2", "settings": ONLY_VECTORS}
    datalog.train(things[0][:20], **given).save(tmp_path / "model")
    datalog.load(tmp_path / "model").using(add=datalog.read([], texts={"seal": "flippers"}))
    assert loads == [None, "abc123"]
    assert "flippers" in sentences[-1]
    assert all(text.startswith("query: ") for text in sentences)


def test_an_encoder_that_cannot_be_loaded_is_refused_at_once(cli, tiny, tmp_path):
    (facts := tmp_path / "facts.tsv").write_text("oak\tkind\ttree\n")
    refused = cli("datalog", "train", facts, "--encoder", "huge", "--out", tmp_path / "model")
    assert refused.status == 2
    assert "cannot load the encoder 'huge': huge is not a model" in refused.err


@pytest.mark.parametrize("steps", [1, 3], ids=["while encoding", "while fitting"])
def test_resuming_ends_as_an_unbroken_run_does(steps, things, tiny, monkeypatch):
    monkeypatch.setattr(learner, "_TEXTS_IN_A_STEP", 300)
    monkeypatch.setattr(learner, "_BATCHES_IN_A_STEP", 8)
    graph = Graph(replace(Facts.of(things[0]), texts=things[1]))
    task = Task(graph, graph.triples[:0], Settings(), encoder=Encoder("tiny"))
    unbroken, resumed = learner.VectorLearner(task), learner.VectorLearner(task)
    for _ in range(steps):
        assert unbroken.step()
    resumed.resume(unbroken.state())
    for each in (unbroken, resumed):
        while each.step():
            pass
    np.testing.assert_equal(resumed.result().state(), unbroken.result().state())


def test_the_encoder_reads_mentions(tiny):
    facts = [("ghana", "near", "togo"), ("togo", "near", "benin")]
    mentions, settings = [("benin", "X borders Y", "niger")], {"epochs": 1}
    model = datalog.train(
        facts, mentions=mentions, encoder="tiny", preset="gntp", settings=settings
    )
    assert any(p.shape[0] == 32 for n, p in model.prover.named_parameters() if "projection" in n)


def test_a_real_encoder_knows_what_shares_no_word():
    try:
        encoder = Encoder.opened("sentence-transformers/all-MiniLM-L6-v2")
    except MollifierError as error:
        pytest.skip(str(error))
    kinds = {
        "bird": ["sparrow", "eagle", "pigeon", "owl"],
        "instrument": ["violin", "trumpet", "piano", "flute"],
        "fruit": ["mango", "banana", "peach", "cherry"],
    }
    facts = [(name, "kind", kind) for kind, names in kinds.items() for name in names]
    texts = {"x1": "falcon", "x2": "cello", "x3": "apricot"}
    model = datalog.train(facts, texts=texts, encoder=encoder, settings=ONLY_VECTORS)
    assert [model.ask(f"kind({name}, X)")[0].entity for name in texts] == [*kinds]
