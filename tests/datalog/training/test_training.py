import os
import random
import signal

import pytest

from mollifier import MollifierError, datalog
from mollifier.datalog._evidence import registry
from mollifier.datalog._evidence.paths import learner as rule_learner
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.rule_counts import count
from mollifier.datalog._training.split import split


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def family():
    parents = [(f"n{n // 2}", "parent", f"n{n}") for n in range(2, 14)]
    return parents + [(f"n{n // 4}", "grandparent", f"n{n}") for n in range(4, 14)]


def test_twenty_facts_give_their_obvious_rule():
    facts = family()
    model = datalog.train(facts[:-2])
    best = model.rules(relation="grandparent")[0]
    assert best.rule == "grandparent(X, Y) :- parent(X, Z), parent(Z, Y)"
    assert (best.predictions, best.correct) == (10, 8)
    assert {answer.fact for answer in model.predict(top=2)} == set(facts[-2:])


@pytest.mark.parametrize(
    "facts",
    [
        [("a", "r", "b")],
        [("a", "r", "a")],
        [(f"s{n}", f"r{n % 3}", f"o{n}") for n in range(300)],
        [("hub", f"r{n}", f"o{n}") for n in range(250)],
        [(f"e{a}", "r", f"e{b}") for a in range(15) for b in range(15)],
    ],
    ids=["one fact", "one entity", "separate pairs", "a relation each", "complete"],
)
def test_odd_graphs_train_and_answer(facts):
    model = datalog.train(facts, settings={"without": "soft"})
    s, r, o = facts[0]
    answers = model.ask(f"{r}({s}, X)", top=999)
    assert o in [answer.entity for answer in answers if answer.stored]
    assert all(0 <= answer.probability <= 1 and 0 <= answer.score <= 1 for answer in answers)
    assert len(model.facts) == len(facts)
    assert not any(answer.stored for answer in model.predict(top=2))


def test_a_held_out_slice_leaves_every_name_in_training():
    rng = random.Random(0)
    graph = Graph(
        datalog.read((f"e{rng.randrange(400)}", f"r{n % 90}", f"e{n}") for n in range(500))
    )
    rest, valid, *_ = split(graph, None, graph.is_goal, seed=0)
    assert len(valid)
    assert len(rest.triples) + len(valid) == len(graph.triples)
    assert rest.degrees.all()
    assert set(rest.triples[:, 1]) == set(graph.triples[:, 1])


def test_no_kind_of_evidence_sees_a_validation_fact(world, monkeypatch, caplog):
    stored, missing = world(0)
    tasks, choose = [], registry.choose
    monkeypatch.setattr(registry, "choose", lambda task: tasks.append(task) or choose(task))
    known = "citizenOf(X, Y) :- livesIn(X, Z), in(Z, Y)."
    datalog.train(stored, valid=missing + stored[:3], test=stored[:2], rules=known)
    assert tasks
    assert all(
        len(task.valid) == 12 and not task.graph.contains(task.valid).any() for task in tasks
    )
    assert "3 of 15 validation facts leak" in caplog.text
    assert "2 of 2 test facts leak" in caplog.text


def test_a_long_planted_rule_is_found_in_a_sparse_graph():
    rng = random.Random(0)
    steps = [{f"e{n}": f"e{rng.randrange(600)}" for n in range(600)} for _ in range(4)]
    facts = [(a, f"r{k}", b) for k, step in enumerate(steps) for a, b in step.items()]
    goals = [(a, "goal", steps[3][steps[2][steps[1][b]]]) for a, b in steps[0].items()]
    model = datalog.train(facts + goals[40:], settings={"examples": 2000})
    rule = "goal(X, Y) :- r0(X, Z), r1(Z, W), r2(W, V), r3(V, Y)"
    assert model.rules(relation="goal", top=1)[0].rule == rule
    assert model.evaluate(goals[:40]).mrr > 0.9


def test_a_rule_that_always_holds_beats_a_popular_answer():
    rng = random.Random(0)
    likes = {(f"p{n}", "likes", f"star{rng.randrange(3)}") for n in range(150) for _ in range(2)}
    owned = [(f"p{n}", "likes", f"pet{n}") for n in range(40)]
    owns = [(s, "owns", o) for s, _, o in owned] + [(o, "isA", "animal") for _, _, o in owned]
    model = datalog.train([*likes, *owns, *owned[8:]])
    assert [model.ask(f"likes({s}, X)", new=True)[0].entity for s, _, _ in owned[:8]] == [
        o for _, _, o in owned[:8]
    ]


def test_an_entity_that_lacks_all_its_answers_gets_them_from_its_neighbours():
    def place(n):
        return [(f"c{n}", "in", f"area{n // 6}"), (f"c{n}", "in", f"region{n // 18}")]

    areas = [(f"area{n}", "in", f"region{n // 3}") for n in range(12)]
    borders = [(f"c{n}", "borders", f"c{n // 6 * 6 + (n + 1) % 6}") for n in range(72)]
    model = datalog.train([*areas, *borders, *(fact for n in range(1, 72) for fact in place(n))])
    first, second, third = model.ask("in(c0, X)", top=3)
    assert {first.fact, second.fact} == set(place(0))
    assert second.probability > 10 * third.probability


def test_known_rules_define_new_relations_to_any_depth():
    known = "ancestor(X, Y) :- parent(X, Y).\nancestor(X, Y) :- parent(X, Z), ancestor(Z, Y)."
    model = datalog.train(family(), rules=known)
    answers = model.ask("ancestor(X, n13)", top=3)
    assert {answer.entity for answer in answers} == {"n1", "n3", "n6"}
    proof = next(answer for answer in answers if answer.entity == "n1").proofs[0]
    assert proof.facts == [("n1", "parent", "n3"), ("n3", "parent", "n6"), ("n6", "parent", "n13")]


def test_a_proof_that_is_both_known_and_mined_is_shown_once():
    known = "grandparent(A, C) :- parent(A, B), parent(B, C)."
    [answer] = datalog.train(family()[:-1], rules=known).ask("grandparent(n3, n13)", proofs=99)
    facts = [proof.facts for proof in answer.proofs]
    assert facts.count([("n3", "parent", "n6"), ("n6", "parent", "n13")]) == 1
    assert answer.proofs[0].share > 0.7


def test_a_known_rule_does_not_prove_a_fact_from_itself():
    model = datalog.train(
        family(), rules="parent(X, Y) :- child(Y, X). child(X, Y) :- parent(Y, X)."
    )
    [judged] = model.ask("parent(n1, n2)", proofs=99, new=True)
    assert all(proof.kind != "known" for proof in judged.proofs)


def test_a_known_rule_with_a_misspelt_predicate_is_underlined():
    with pytest.raises(MollifierError, match=r"(?s)rules:1:12.*Did you mean 'parent'.*\^\^\^"):
        datalog.train(family(), rules="q(X, Y) :- parnet(X, Y).")


def test_listed_rules_are_distinct_counted_and_read_back(model, world):
    listed = model.rules(top=30)
    assert len({rule.rule for rule in listed}) == len(listed)
    assert [rule.weight for rule in listed] == sorted(
        (rule.weight for rule in listed), reverse=True
    )
    best = model.rules(relation="citizenOf")[0]
    assert (best.predictions, best.correct) == count(best.clause, model.facts) == (120, 108)
    assert best.anyburl() == "120\t108\t0.9\tcitizenOf(X,Y) <= livesIn(X,A), in(A,Y)"
    again = datalog.train(world(0)[0], rules="\n".join(rule.prolog() for rule in listed))
    assert {rule.rule for rule in listed} <= {rule.rule for rule in again.rules(top=None)}


def test_the_same_seed_gives_the_same_file_on_any_threads(model, world, tmp_path):
    facts, path = world(0)[0], tmp_path / "model"
    assert saved(datalog.train(facts[::-1], threads=2), path) == saved(model, path)
    assert saved(datalog.train(facts, seed=1), path) != saved(model, path)


def test_ctrl_c_keeps_a_model_and_resume_ends_as_an_unbroken_run(
    model, world, tmp_path, monkeypatch
):
    facts, checkpoint, path = world(0)[0], tmp_path / "checkpoint", tmp_path / "model"
    monkeypatch.setattr(rule_learner, "_EXAMPLES_IN_A_STEP", 1)
    step, steps = rule_learner.RuleLearner.step, []

    def step_and_interrupt(learner):
        steps.append(learner)
        if len(steps) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        return step(learner)

    monkeypatch.setattr(rule_learner.RuleLearner, "step", step_and_interrupt)
    partial = datalog.train(facts, threads=1, checkpoint=checkpoint)
    assert partial.summary.stopped == "interrupt"
    assert 0 < len(partial.rules(top=None)) < len(model.rules(top=None))
    with pytest.raises(MollifierError, match="other inputs, settings or seed"):
        datalog.train(facts[1:], checkpoint=checkpoint, resume=True)
    resumed = datalog.train(facts, threads=1, checkpoint=checkpoint, resume=True)
    assert len(steps) == 8  # One for each direction: none is done twice.
    assert saved(resumed, path) == saved(model, path)


def test_a_time_limit_returns_the_best_so_far_and_can_be_lifted(model, world, tmp_path):
    (facts, missing), checkpoint, path = world(0), tmp_path / "checkpoint", tmp_path / "model"
    hurried = datalog.train(facts, time=1e-6, checkpoint=checkpoint)
    assert hurried.summary.stopped == "time"
    assert hurried.evaluate(missing).mrr > 0.5
    assert saved(datalog.train(facts, checkpoint=checkpoint, resume=True), path) == saved(
        model, path
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"beem": 3}}, "unknown setting 'beem'. Did you mean 'beam'"),
        ({"settings": {"rule_length": 99}}, "rule_length must be a whole number from 0 to 8"),
        ({"settings": {"without": "magic"}}, "unknown kind of evidence 'magic'"),
        ({"preset": "best"}, "unknown preset"),
        ({"device": "tpu"}, "unknown device"),
        ({"time": 0}, "time above 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(MollifierError, match=message):
        datalog.train(family(), **options)


def test_tuning_never_ends_below_the_usual_settings(model, world):
    pytest.importorskip("optuna")
    usual = datalog.train(world(0)[0], time=99)
    tuned = datalog.tune(world(0)[0], time=3)
    assert tuned.summary.curve[-1][1] >= usual.summary.curve[-1][1]


def test_umls_reaches_its_floor(shared):
    train, valid, test = (
        shared / "data" / "umls" / f"{name}.tsv" for name in ("train", "valid", "test")
    )
    model = datalog.train(train, valid=valid, threads=1)
    assert model.evaluate(test, known=[valid]).mrr > 0.97
