"""Learned rules that use their own conclusions, and predicates of one argument as goals."""

import itertools
import random

from mollifier import datalog

SETTINGS = {"evidence": "priors,rules,chain"}


def ordered(prefix, size):
    return [(f"{prefix}{n}", "succ", f"{prefix}{n + 1}") for n in range(size - 1)]


def test_less_than_crosses_a_gap_that_no_one_rule_could(tmp_path, table, cli):
    facts = [fact for line in "abcd" for fact in ordered(line, 8)]
    pairs = [
        pair
        for line in "abcd"
        for pair in itertools.combinations(range(8), 2)
        for pair in [[f"{line}{n}" for n in pair]]
    ]
    facts += [(a, "lt", b) for a, b in pairs]
    path = tmp_path / "order.mollifier"
    command = [
        "datalog",
        "train",
        table(facts),
        "--out",
        path,
        "--set",
        "evidence=priors,rules,chain",
    ]
    assert cli(*command, "--chain").status == 0
    longer = datalog.load(path).using(graph=ordered("n", 30))
    answers = longer.ask("lt(n10, X)", top=19)
    assert {answer.entity for answer in answers} == {f"n{n}" for n in range(11, 30)}
    (proof,) = (each for each in longer.ask("lt(n0, n29)")[0].proofs if each.kind == "chain")
    assert sorted(proof.facts) == sorted(ordered("n", 30))


def test_validation_turns_chaining_on_only_where_it_pays(model):
    chance = random.Random(0)
    pairs = [(f"n{a}", "lt", f"n{b}") for a, b in itertools.combinations(range(60), 2)]
    near = [fact for fact in pairs if int(fact[2][1:]) - int(fact[0][1:]) <= 4]
    far = chance.sample([fact for fact in pairs if fact not in near], 200)
    settings = {"without": "similar,soft,constants"}
    trained = datalog.train(near, valid=far[:100], settings=settings, threads=1)
    assert "chain" in repr(trained)
    assert trained.evaluate(far[100:], known=[pairs]).mrr > 0.95
    assert "chain" not in repr(model)


def test_a_unary_predicate_is_a_goal_with_a_whole_proof(tmp_path):
    evens = "".join(f"even(n{n}).\n" for n in range(0, 40, 2) if n not in (20, 22, 24))
    steps = "".join(f"succ({a}, {b}).\n" for a, _, b in ordered("n", 40))
    (tmp_path / "numbers.pl").write_text(steps + evens)
    trained = datalog.train(tmp_path / "numbers.pl", settings={"evidence": "priors"}, threads=1)
    found = {answer.entity: answer for answer in trained.ask("even(X)", new=True, top=10)}
    assert set(found) == {"n20", "n22", "n24"}
    assert sum(step.rule is not None for step in found["n22"].proofs[0].derivation.steps()) == 2
    assert trained.ask("even(n4)")[0].stored
    assert not trained.ask("even(n21)")
