"""The list of rules: its counts, its order and its exports."""

import random
import shutil
import subprocess

import pytest

from mollifier.datalog._evidence.paths.variants import Variants
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.counting_reference import conclusions
from mollifier.datalog._inference.rule_counts import count
from mollifier.datalog._inference.rules import LearnedRule, LearnedRules
from mollifier.datalog._language.parser import parse_rules
from mollifier.datalog._language.syntax import Atom


def listed(text):
    return LearnedRules(LearnedRule(rule, "rules", 0.5, 8, 2) for rule in parse_rules(text, ""))


def test_a_fact_is_not_counted_as_its_own_premise():
    facts = Facts.of(
        [(name, "mother", "eve") for name in ("abel", "cain", "seth")]
        + [("abel", "title", "shepherd"), ("cain", "title", "farmer"), ("seth", "title", "farmer")]
    )
    [rule] = parse_rules("title(X, Y) :- mother(X, Z), mother(W, Z), title(W, Y).", "")
    assert count(rule, facts) == (5, 2)  # Abel is a shepherd by no other fact.


@pytest.mark.parametrize("more", ["", ", q(Y, _)"], ids=["chain", "branch"])
def test_counts_of_recursive_rules_agree_with_the_reference(more):
    rng = random.Random(0)
    for trial in range(60):
        facts = Facts.of((rng.choice("abc"), r, rng.choice("abc")) for r in "ppq" * 2)
        stored, ends = {Atom(r, (s, o)) for s, r, o in facts}, ["X", *"ABC"[: trial % 4], "Y"]
        pairs = (rng.sample(ends[at : at + 2], 2) for at in range(len(ends) - 1))
        body = ", ".join(f"{rng.choice('ppq')}({one}, {other})" for one, other in pairs)
        [rule] = parse_rules(f"p(X, Y) :- {body}{more}.", "")
        expected = conclusions(rule, stored)
        assert count(rule, facts) == (len(expected), len(expected & stored))


def test_variants_differ_by_a_restated_step_or_a_near_detour():
    rows = []
    for n in range(20):
        rows += [(f"f{n}", "spouse", f"m{n}"), (f"m{n}", "spouse", f"f{n}")]
        for child in (f"a{n}", f"b{n}"):
            rows += [(child, "mother", f"m{n}"), (f"m{n}", "child", child), (child, "sex", "male")]
    variants = Variants(Graph(Facts.of(rows)))
    child, mother, sex, spouse = range(0, 8, 2)
    family = [
        (mother, spouse),
        (mother, spouse ^ 1),
        (child ^ 1, spouse),
        (mother, child, mother, spouse),
    ]
    others = [(sex, sex ^ 1, mother, spouse), (mother, child, sex), (spouse, child)]
    assert variants.families(family + others) == [family, *([body] for body in others)]
    assert variants.families([family[0], others[2]], mirrored=True) == [[family[0], others[2]]]


def test_the_head_of_the_list_does_not_depend_on_its_length(model):
    whole = model.rules(top=None)
    assert model.rules(top=3) == whole[:3]
    assert [rule.weight for rule in whole] == sorted((r.weight for r in whole), reverse=True)
    assert "citizenOf(X, Y) :- livesIn(X, Z), in(Z, Y)" in [rule.rule for rule in whole[:2]]
    assert whole.to_frame().to_dicts() == [rule.to_json() for rule in whole]


@pytest.mark.skipif(not shutil.which("swipl"), reason="needs SWI-Prolog")
@pytest.mark.parametrize("order", [1, -1], ids=["rules first", "facts first"])
def test_exported_rules_run_in_prolog_beside_their_facts(tmp_path, order):
    rules = listed(
        """near(X, Y) :- near(Y, X).  'table'(X, Y) :- 'no facts'(X, Y).
        near(X, Y) :- near(X, Z), 'table'(Z, Y).  near(X, 'O''Hare') :- 'table'(X, d)."""
    )
    files = {
        "rules.pl": rules.prolog(),
        "facts.pl": "near(b, a).\n'table'(b, c).\n'table'(a, d).\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    goal = "setof(Y, near(a, Y), All), print(All)"
    command = ["swipl", "-g", goal, "-t", "halt", *list(files)[::order]]
    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=True
    )
    assert (run.stdout, run.stderr) == ("['O\\'Hare',b,c]", "")
    assert parse_rules(rules.prolog(), "") == [rule.clause for rule in rules]


@pytest.mark.skipif(not shutil.which("swipl"), reason="needs SWI-Prolog")
def test_a_relation_may_have_the_name_of_a_built_in(tmp_path):
    rules = listed("length(X, Y) :- is(X, Z), name(Z, Y).  is(X, Y) :- sort(Y, X), close(X).")
    (tmp_path / "rules.pl").write_text(rules.prolog())
    (tmp_path / "facts.pl").write_text("sort(b, a).\nclose(a).\nname(b, c).\n")
    command = ["swipl", "-g", "length(X, Y), print(X-Y)", "-t", "halt", "rules.pl", "facts.pl"]
    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=60, input="", check=True
    )
    assert (run.stdout, run.stderr) == ("a-c", "")
    assert parse_rules(rules.prolog(), "") == [rule.clause for rule in rules]


def test_anyburl_gets_no_space_and_no_constant_of_one_letter(caplog):
    rules = listed(
        """'lives in'(X, 'New York') :- sex(X, 'F').  cat(X) :- pet(X).
        'size(m)'('A,b', X) :- in(X, 'Paris_(Texas),US')."""
    )
    assert [line.split("\t")[3] for line in rules.anyburl().splitlines()] == [
        "lives%20in(X,New%20York) <= sex(X,%46)",
        "size%28m)(A%2Cb,Y) <= in(Y,Paris_(Texas),US)",
    ]
    assert "Write them so in its facts too" in caplog.text


def test_anyburl_names_the_subject_x_and_the_object_y():
    rules = listed("speaks(X, french) :- bornIn(X, france).  has(france, X) :- bornIn(X, paris).")
    assert rules.anyburl().splitlines() == [
        "8\t2\t0.25\tspeaks(X,french) <= bornIn(X,france)",
        "8\t2\t0.25\thas(france,Y) <= bornIn(Y,paris)",
    ]
