"""Training stops when it stops paying, and the setting `effort` buys more of it."""

import random

import numpy as np
import pytest

from mollifier import MollifierError, datalog
from mollifier.datalog._evidence.paths import fitting, learning, stopping
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._settings.prover import Settings

RULES_ALONE = {"evidence": "priors,rules"}


def noise(facts, entities, relation="r"):
    rng = random.Random(relation)
    pairs = {(rng.randrange(entities), rng.randrange(entities)) for _ in range(facts)}
    return [(f"e{a}", relation, f"e{b}") for a, b in sorted(pairs)]


@pytest.fixture
def followed(monkeypatch):
    """How many stored facts each call took as examples."""
    counts, collect = [], learning.collect

    def counting(adjacency, trie, direction, pairs, stored, *others):
        counts.append(pairs.shape[1] * stored)
        return collect(adjacency, trie, direction, pairs, stored, *others)

    monkeypatch.setattr(learning, "collect", counting)
    return counts


def test_rules_for_noise_are_given_up_after_the_first_round(followed):
    datalog.train(noise(2000, 200), settings=RULES_ALONE, threads=1)
    assert 0 < sum(followed) < 2 * 2000 / 10


def test_rules_that_pay_get_more_examples_than_noise(followed):
    steps = noise(900, 500, "step")
    twice = {(a, "twice", d) for a, _, b in steps for c, _, d in steps if b == c}
    model = datalog.train([*steps, *sorted(twice)], target="twice", settings=RULES_ALONE, threads=1)
    assert sum(followed) > 2 * len(twice) / 5
    assert model.rules(relation="twice")[0].rule == "twice(X, Y) :- step(X, Z), step(Z, Y)"


@pytest.mark.parametrize(("is_noise", "measurements"), [(True, 1), (False, 5)])
def test_soft_unification_gives_up_on_noise_alone(is_noise, measurements):
    facts = [fact for n in range(6) for fact in noise(400, 48, f"r{n}")]
    if not is_noise:
        facts = [(a, f"r{(int(a[1:]) + int(b[1:])) % 6}", b) for a, _, b in facts]
    settings = {"without": "rules,similar,constants", "max_batches": 25}
    model = datalog.train(facts, settings=settings, threads=1)
    assert len(model.summary.soft_curve) == measurements


def test_more_effort_follows_more_examples(world, followed):
    def examples(effort):
        followed.clear()
        datalog.train(world(0)[0], settings={"effort": effort, "examples": 200}, threads=1)
        return sum(followed)

    assert examples(0.25) < examples(1) < examples(4)


def test_validation_is_judged_by_the_loss_that_is_fitted(world, monkeypatch):
    pairs, fit, minimise, found = [], fitting.fit, fitting._minimise, []

    def minimising(loss, *others):
        found.append(loss(best := minimise(loss, *others))[0])
        return best

    def comparing(examples, *others):
        fitted = fit(examples, *others)
        pairs.append((stopping.losses(examples, fitted).sum(), found[-1]))
        return fitted

    monkeypatch.setattr(fitting, "_minimise", minimising)
    monkeypatch.setattr(fitting, "fit", comparing)
    datalog.train(world(0)[0], settings=RULES_ALONE, threads=1)
    assert pairs
    np.testing.assert_allclose(*zip(*pairs, strict=True), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("effort", [0, -1, 101, float("nan"), "much", True])
def test_an_effort_out_of_range_is_refused(effort):
    with pytest.raises(MollifierError, match=r"effort must be a number from 0\.1 to 100"):
        datalog.train([("a", "r", "b")], settings={"effort": effort})


def test_the_flag_is_the_setting_and_is_saved(cli, table, tmp_path):
    command = ("datalog", "train", table(noise(30, 10)), "--out", tmp_path / "m", "--json")
    assert cli(*command, "--effort", 2.5).json["settings"]["effort"] == 2.5
    assert datalog.load(tmp_path / "m").settings["effort"] == 2.5
    refused = cli(*command, "--effort", 0)
    assert (refused.status, "from 0.1 to 100" in refused.err) == (2, True)


def test_a_column_gets_few_rules_unless_it_is_a_target(tmp_path):
    rows = (f"r{n},town{n % 40},land{n % 40 % 5},size{n % 7}" for n in range(600))
    (tmp_path / "rows.csv").write_text("\n".join(["id,town,land,size", *rows]))
    facts = datalog.read([], nodes=tmp_path / "rows.csv")
    graph, nothing = Graph(facts), np.empty((0, 3), np.int32)
    assert Task(graph, nothing, Settings()).attention.max() < 0.1
    assert Task(graph, nothing, Settings(), targets=[0]).attention.tolist() == [1, 0, 0]
    model = datalog.train(facts, remove=[("r7", "land", "land2")])
    assert model.ask("land(X, land2)", new=True)[0].entity == "r7"
    assert any(rule.kind == "rules" for rule in model.rules(relation="land"))
