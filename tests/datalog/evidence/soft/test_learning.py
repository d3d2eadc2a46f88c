"""Training, hiding, explaining, saving and resuming."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mollifier import MollifierError, datalog
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._evidence.soft.engine import Engine
from mollifier.datalog._evidence.soft.evidence import SoftEvidence, SoftLearner
from mollifier.datalog._evidence.soft.losses import FactLookup, loss
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._graph.matrices import dense
from mollifier.datalog._language.parser import parse_rules, parse_templates
from mollifier.datalog._settings.prover import Settings

GRANDPARENT = "grandparent(X, Y) :- parent(X, Z), parent(Z, Y)"
SEARCHED_SUM = {"kernel": "laplace"}  # The default preset, kept off the dense path.
PROVERS = [("default", {}), ("default", SEARCHED_SUM), ("gntp", {})]


def task_for(family, preset, *, rules="", templates="", **settings):
    graph = Graph(family[0])
    valid = graph.numbered(datalog.read(family[1]))
    chosen = Settings.of(preset, {"max_batches": 12, "dimension": 16} | settings)
    return Task(graph, valid, chosen, parse_rules(rules, "r"), parse_templates(templates, "t"))


def learned(task):
    learner = SoftLearner(task)
    while learner.step():
        pass
    return learner


def table(scorer, graph):
    sources = np.arange(len(graph.entities), dtype=np.int32)
    return np.stack(
        [dense(scorer.features(d, sources)[0]) for d in range(2 * len(graph.relations))]
    )


def assert_same(first, second):
    assert first.details == second.details
    np.testing.assert_equal(first.tensors, second.tensors)


@pytest.fixture(scope="module", params=PROVERS, ids=["dense", "sum", "gntp"])
def trained(request, family):
    preset, settings = request.param
    task = task_for(family, preset, max_batches=20, copies=3, **settings)
    return task, learned(task)


def test_missing_facts_are_found_by_the_planted_rule(trained):
    """In a sum, the many proofs through close relatives can outweigh the exact one."""
    task, learner = trained
    assert max(learner.curve) > (0.6 if task.settings.soft.sums else 0.99)
    assert GRANDPARENT in [str(rule) for rule, _ in learner.result().over(task.graph).rules()]


def test_proofs_are_stored_facts_and_add_up_to_the_feature(trained):
    task, learner = trained
    scorer, graph = learner.result().over(task.graph), task.graph
    stored = {graph.fact_atom(fact) for fact in range(len(graph.triples))}
    for direction, source, target in both_ways(task.valid).tolist():
        candidates = [target, (target + 1) % len(graph.entities)]
        features = dense(scorer.features(direction, np.array([source]))[0])[0, candidates]
        explained = scorer.explain(direction, source, candidates, np.array([2.0]), 3)
        assert [sum(part.weight for part in parts) for parts in explained] == pytest.approx(
            2 * features, rel=1e-5
        )
        best = explained[0][0].derivation
        assert best.goal == graph.atom(direction, source, target)
        assert {node.fact for node in best.walk() if node.rule is None} <= stored


def test_saved_evidence_scores_the_same(trained):
    task, learner = trained
    restored = SoftEvidence.restore(learner.result().state())
    before, after = (table(e.over(task.graph), task.graph) for e in (learner.result(), restored))
    np.testing.assert_array_equal(before, after)


def test_resuming_ends_as_an_unbroken_run_does(trained):
    task, unbroken = trained
    first, second = SoftLearner(task), SoftLearner(task)
    for _ in range(13):
        first.step()
    second.resume(first.state())
    while second.step():
        pass
    assert_same(second.state(), unbroken.state())
    assert_same(second.result().state(), unbroken.result().state())


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_time_may_run_out_at_any_moment_and_the_run_still_resumes(family, share):
    """The clock here is the number of times that it was asked."""
    task = task_for(family, "gntp", max_batches=2, copies=1, depth=2)
    clock = itertools.count()
    unbroken = learned(replace(task, stop=lambda: next(clock) < 0))
    limit, clock = int(share * next(clock)), itertools.count()
    assert limit >= 20 * share  # Far more often than once a batch.
    first, second = SoftLearner(replace(task, stop=lambda: next(clock) >= limit)), SoftLearner(task)
    assert all(first.step() for _ in range(3))
    assert np.isfinite(table(first.result().over(task.graph), task.graph)).all()
    second.resume(first.state())
    while second.step():
        pass
    assert_same(second.state(), unbroken.state())


def test_a_reader_in_bfloat16_saves_and_loads(family, tmp_path):
    class Lengths(torch.nn.Linear):
        def forward(self, phrases):
            return super().forward(torch.tensor([[len(p)] for p in phrases]).bfloat16())

    first, second = (Lengths(1, 3, dtype=torch.bfloat16) for _ in range(2))
    mentions = [("p1", "X is a child of Y", "p0"), ("p2", "X was born to Y", "p0")]
    options = {"preset": "gntp", "settings": {"max_batches": 2, "copies": 1}}
    model = datalog.train(family[0], mentions=mentions, reader=first, **options)
    model.save(tmp_path / "model")
    loaded = datalog.load(tmp_path / "model", reader=second)
    assert second.weight.dtype == torch.bfloat16
    assert second.weight.equal(model.prover.symbols.reader.weight)
    assert (loaded.scores(["parent(p1, X)"]) == model.scores(["parent(p1, X)"])).all()


def test_rules_serve_entities_and_relations_that_training_never_saw(trained):
    task, learner = trained
    new = datalog.read([("x", "parent", "y"), ("y", "parent", "z"), ("x", "knows", "p1")])
    new = datalog.read(new, [(o, "child", s) for s, r, o in new if r == "parent"])
    graph = task.graph.naming(new.entities, new.relations)
    graph = graph.holding(np.concatenate([graph.triples, graph.numbered(new)]))
    direction, x = 2 * graph.relation_numbers["grandparent"], graph.entity_numbers["x"]
    scores = dense(learner.result().over(graph).features(direction, np.array([x]))[0])[0]
    assert graph.entities[scores.argmax()] == "z"


@pytest.mark.parametrize(
    ("preset", "settings"), [*PROVERS, ("gntp", {"depth": 2}), ("ntp", {"negatives": 2})]
)
def test_a_hidden_fact_is_as_good_as_absent(family, preset, settings):
    """From either side, and even where a rule and its converse would lead back to it."""
    task = task_for(family, preset, rules="parent(X, Y) :- child(Y, X).", copies=2, **settings)
    symbols, graph, hidden = SoftLearner(task)._trainer.symbols, task.graph, np.arange(0, 60, 7)
    without = symbols.program.over(graph.holding(np.delete(graph.triples, hidden, axis=0)))
    queries = both_ways(graph.triples[hidden])
    hiding, lacking = Engine(symbols, symbols.program, None, hidden), Engine(symbols, without)
    torch.testing.assert_close(hiding.candidates(queries), lacking.candidates(queries))
    torch.testing.assert_close(hiding.ground(queries), lacking.ground(queries))
    assert Engine(symbols, symbols.program).ground(queries).sum() > hiding.ground(queries).sum()


def test_training_hides_the_facts_that_it_asks_about(family, monkeypatch):
    asked = []

    def watched(engine, triples, *rest):
        asked.extend(map(tuple, triples))
        np.testing.assert_array_equal(
            engine.program.graph.triples[np.sort(engine.hidden)], np.unique(triples, axis=0)
        )
        return loss(engine, triples, *rest)

    monkeypatch.setattr("mollifier.datalog._evidence.soft.training.loss", watched)
    learned(task_for(family, "gntp", epochs=1))
    assert len(set(asked)) == len(family[0])


@pytest.mark.parametrize(
    "settings",
    [
        {"negatives": 4},
        {"attention": False},
        {"unification": "symbols"},
        {},
        {"negatives": 4, "aggregation": "sum", "conjunction": "product"},
    ],
    ids=str,
)
def test_each_variant_lowers_its_loss(family, settings):
    task = task_for(family, "gntp", max_batches=16, start="random", **settings)

    def measured(symbols):
        engine = Engine(symbols, symbols.program, None, np.arange(0, len(family[0]), 6))
        rng = np.random.default_rng(0)
        return loss(engine, task.graph.triples[::6], FactLookup(task.graph), rng).item()

    assert measured(learned(task)._trainer.symbols) < measured(SoftLearner(task)._trainer.symbols)


@pytest.mark.parametrize(("preset", "settings"), PROVERS)
@pytest.mark.parametrize("reflexive", [False, True])
def test_an_entity_answers_for_itself_only_if_allowed(family, preset, settings, reflexive):
    task = task_for(family, preset, reflexive=reflexive, **settings)
    scores = table(SoftLearner(task).result().over(task.graph), task.graph)
    assert scores.diagonal(axis1=1, axis2=2).any() == reflexive


def test_entities_stay_still_while_rules_are_trained_first(family):
    learner = SoftLearner(task_for(family, "gntp", rules_first=0.5))
    symbols = learner._trainer.symbols
    entities, rules = symbols.entities.clone(), symbols.learned.clone()
    for _ in range(6):
        learner.step()
    assert symbols.entities.equal(entities)
    assert not symbols.learned.equal(rules)
    learner.step()
    assert not symbols.entities.equal(entities)


def test_processes_share_a_batch_and_average_to_its_gradient(family):
    class Unconnected(WorkerPool):
        def gather(self, value):
            return [value]

        def average(self, tensors):
            gradients.append(torch.cat([tensor.flatten() for tensor in tensors]))

    gradients = []
    pair = [Unconnected(peers=SimpleNamespace(rank=rank, size=2)) for rank in range(2)]
    for workers in (*pair, Unconnected()):
        SoftLearner(replace(task_for(family, "default"), workers=workers))._trainer.train_batch()
    *halves, whole = gradients
    assert not torch.allclose(*halves)
    torch.testing.assert_close(sum(halves) / 2, whole, rtol=1e-3, atol=1e-6)


def test_a_template_may_mix_known_predicates_constants_and_unary_atoms(tmp_path):
    people = [f"e{number}" for number in range(24)]
    lines = [f"likes({a}, {b})." for a, b in itertools.pairwise(people)]
    lines += [f"kind({name})." for name in people[::2]] + [f"tall({n})." for n in people[::3]]
    lines += [f"lives({name}, town)." for name in people]
    lines += [f"trusts({a}, {b})." for a, b in zip(people[3::2], people[4::2], strict=False)]
    (tmp_path / "facts.nl").write_text("\n".join(lines))
    template = "trusts(X, Y) :- q(X, Y), u(Y), lives(X, town)."
    settings = {"max_batches": 8}
    model = datalog.train(
        tmp_path / "facts.nl", templates=template, preset="gntp", settings=settings, threads=1
    )
    assert model.rules()[0].rule == "trusts(X, Y) :- likes(X, Y), kind(Y), lives(X, town)"
    assert model.ask("trusts(e1, X)", top=1)[0].entity == "e2"


@pytest.mark.parametrize(("depth", "proved"), [(1, False), (2, True)])
def test_known_rules_call_each_other_to_the_chosen_depth(family, depth, proved):
    rules = "above(X, Y) :- parent(X, Y).\ntwo(X, Y) :- above(X, Z), above(Z, Y)."
    settings = {"max_batches": 0, "depth": depth, "copies": 0}
    model = datalog.train(family[0], rules=rules, preset="gntp", settings=settings, threads=1)
    child, _, grandparent = family[1][0]
    assert (model.ask(f"two({child}, {grandparent})")[0].score == 1) == proved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 9}, "depth must be a whole number from 0 to 8"),
        ({"depth": 8}, "Lower the setting depth"),
        ({"kernel": "cosine"}, "kernel must be gaussian or laplace"),
        ({"attention": 1}, "attention must be true or false"),
        ({"epochs": 1.5}, "epochs must be a whole number from 0 up"),
        ({"learning_rate": float("nan")}, "learning_rate must be a number"),
        ({"aggregation": "sum"}, "does not distribute"),
        ({"templates": "10000 p(X, Y) :- q(X, Y).\n" * 11}, "the limit is 100,000"),
        ({"templates": "p(X, Y) :- q(X, Y, Y)."}, "takes one or two"),
        ({"templates": "p(X, Y) :- parent(X), q(X, Y)."}, "arity 1 here and 2 elsewhere"),
        ({"templates": "p(X, Y) :- " + ", ".join(["q(X, Y)"] * 17)}, "the limit is 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_searched_is_refused(family, options, message):
    with pytest.raises(MollifierError, match=message):
        SoftLearner(task_for(family, "gntp", **options))


def test_too_many_proofs_split_a_batch_of_queries_or_else_are_refused(family, monkeypatch):
    task = task_for(family, "gntp")
    scorer = SoftLearner(task).result().over(task.graph)
    whole = table(scorer, task.graph)
    monkeypatch.setattr("mollifier.datalog._evidence.soft.tables.MAX_PAIRS", 5000)
    np.testing.assert_array_equal(table(scorer, task.graph), whole)
    monkeypatch.setattr("mollifier.datalog._evidence.soft.tables.MAX_PAIRS", 5)
    with pytest.raises(MollifierError, match="nearest_facts"):
        table(scorer, task.graph)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("preset", "settings"), PROVERS)
def test_training_on_cuda(family, preset, settings):
    task = replace(task_for(family, preset, max_batches=20, copies=3, **settings), device="cuda")
    assert max(learned(task).curve) > 0.6


def test_a_predicate_that_only_joins_two_rules_gets_a_name_of_its_own():
    steps = [("a", "r", "b"), ("b", "s", "c"), ("c", "t", "d"), ("a", "goal", "d")]
    facts = [(f"{start}{n}", link, f"{end}{n}") for n in range(12) for start, link, end in steps]
    templates, settings = "6 p(X, Y) :- q(X, Z), w(Z, Y).", {"depth": 2, "epochs": 15}
    model = datalog.train(facts, templates=templates, preset="gntp", settings=settings, threads=1)
    heads = {rule.clause.head.predicate for rule in model.rules()}
    assert any(head.startswith("invented_") for head in heads)
    assert "invented_" in str(model.ask("goal(a1, d1)", new=True))
