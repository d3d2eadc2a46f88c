"""`datalog learn`: programs from small worlds, judged on large ones by SWI-Prolog."""

import itertools
import json
import random
import shutil
import subprocess

import pytest

from mollifier import datalog
from mollifier.datalog._language.syntax import Atom


def world(facts, name, true, things, arity=2):
    atoms = [[a, name, *rest] for a, *rest in itertools.product(things, repeat=arity)]
    labels = {
        label: [a for a in atoms if (tuple(a[::2]) in true) == (label == "true")]
        for label in ("true", "false")
    }
    return {"facts": facts, **labels}


def numbers(size, chance):
    things = chance.sample([f"n{i}" for i in range(size)], size)
    return things, [[things[0], "zero"], *([a, "succ", b] for a, b in itertools.pairwise(things))]


def less_than(size, chance):
    things, facts = numbers(size, chance)
    return world(facts, "lt", set(itertools.combinations(things, 2)), things)


def even(size, chance):
    things, facts = numbers(size, chance)
    return world(facts, "even", {(thing,) for thing in things[::2]}, things, arity=1)


def connected(size, chance):
    things = [f"n{i}" for i in range(size)]
    reached = edges = {tuple(chance.sample(things, 2)) for _ in range(size)}
    while new := {(a, d) for a, b in reached for c, d in edges if b == c} - reached:
        reached = reached | new
    return world([[a, "edge", b] for a, b in sorted(edges)], "connected", reached, things)


def member(size, chance):
    cells, items = ([f"{kind}{i}" for i in range(size // 2)] for kind in "cv")
    held = chance.choices(items, k=len(cells))
    facts = [[cell, "head", item] for cell, item in zip(cells, held, strict=True)]
    facts += [[cell, "tail", rest] for cell, rest in itertools.pairwise(cells)]
    true = {(item, cell) for place, cell in enumerate(cells) for item in held[place:]}
    return world(facts, "member", true, cells + items)


def small_worlds(task, seed=0, count=12, labelled=1.0):
    chance = random.Random(seed)
    worlds = [task(chance.randint(4, 10), chance) for _ in range(count)]
    for each, label in itertools.product(worlds, ("true", "false")):
        each[label] = [atom for atom in each[label] if chance.random() < labelled]
    return worlds


def prolog(rows):
    return [str(Atom(row[1], tuple(row[::2]))) for row in rows]


@pytest.mark.parametrize("labelled", [1.0, 0.4])
@pytest.mark.parametrize("task", [less_than, even, connected, member])
def test_two_rules_from_small_worlds_are_exact_on_a_large_one(task, labelled, tmp_path):
    large = task(100, random.Random(1))
    program = datalog.learn(small_worlds(task, labelled=labelled), crisp=True)
    assert len(program.rules) == 2
    if not shutil.which("swipl"):
        pytest.skip("SWI-Prolog is not installed")
    program.save(tmp_path / "rules.pl")
    (tmp_path / "facts.pl").write_text(
        "".join(f"{each}.\n" for each in sorted(prolog(large["facts"])))
    )
    goal = f"forall({(head := program.rules[0].head)}, (writeq({head}), nl))"
    command = [
        "swipl",
        "-q",
        "-g",
        goal,
        "-t",
        "halt",
        tmp_path / "rules.pl",
        tmp_path / "facts.pl",
    ]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert sorted(ran.stdout.replace(",", ", ").splitlines()) == sorted(prolog(large["true"]))
    assert not ran.stderr


def test_a_few_wrong_labels_give_weights_and_no_more_rules():
    worlds = small_worlds(less_than, count=8)
    for each in worlds[:3]:
        each["false"].append(each["true"].pop(1))
    program = datalog.learn(worlds, test=[less_than(20, random.Random(1))], time=3)
    assert program.test == (400, 1.0)
    assert 0.9 < program.to_frame()["weight"].min() < 1
    assert len(program.rules) == 2


def family(size):
    return [[f"p{child // 2}", "parent", f"p{child}"] for child in range(2, size)]


@pytest.mark.parametrize(("size", "step"), [(6, 1), (64, 1), (64, 3)])
def test_true_examples_alone_give_the_rule_that_proves_little_else(size, step):
    true = [[f"p{child // 4}", "grandparent", f"p{child}"] for child in range(4, size, step)]
    program = datalog.learn([{"facts": family(size), "true": true}])
    assert program.to_json()["clauses"] == ["grandparent(X, Y) :- parent(X, Z), parent(Z, Y)"]


def test_true_examples_alone_give_a_recursion():
    worlds = [{**each, "false": []} for each in small_worlds(less_than, count=4)]
    program = datalog.learn(worlds, test=[less_than(20, random.Random(1))])
    assert (len(program.rules), program.test.accuracy) == (2, 1)


def stories(lengths, count, seed, answers=range(5)):
    """Turns of a five-sided dial. Only some turns can be a story's answer, or one of its facts."""
    chance, found = random.Random(seed), []
    while len(found) < count:
        turns = chance.choices(list(answers), k=chance.choice(lengths))
        facts = [[f"e{i}", f"turn{turn}", f"e{i + 1}"] for i, turn in enumerate(turns)]
        if sum(turns) % 5 in answers:
            query = ["e0", "?", f"e{len(turns)}"]
            found.append({"facts": facts, "query": query, "answer": f"turn{sum(turns) % 5}"})
    return found


def test_short_stories_give_rules_that_answer_long_ones(tmp_path, cli):
    for name, rows in (("train", stories([2, 3], 400, 0)), ("test", stories([9], 20, 1))):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = ["datalog", "learn", tmp_path / "train.jsonl", "--out", tmp_path / "rules.pl"]
    result = cli(*command, "--test", tmp_path / "test.jsonl", "--json").json
    assert (result["rules"], result["test"]) == (25, {"examples": 20, "accuracy": 1.0})
    program = datalog.Program((tmp_path / "rules.pl").read_text() + "turn3(a, b). turn4(b, c).")
    assert program.ask("turn2(a, X)")[0].probability > 0.9


def test_a_relation_that_no_story_names_is_invented_under_a_name_of_its_own():
    chance, rows = random.Random(0), []
    for answer, path in [("uncle", "up up down"), ("nephew", "up down down"), ("peer", "down up")]:
        facts = [[f"e{i}", step, f"e{i + 1}"] for i, step in enumerate(path.split())]
        rows += [{"facts": facts, "query": ["e0", "?", f"e{len(facts)}"], "answer": answer}] * 20
    program = datalog.learn(chance.sample(rows, len(rows)), crisp=True)
    assert program.train.accuracy == 1
    heads = {rule.head.predicate for rule in program.rules} - {"uncle", "nephew", "peer"}
    assert heads
    assert all(head.startswith("invented_") for head in heads)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('{"facts": [["a"]], "true": []}', "a.jsonl:2: found ['a'] where an atom"),
        ('{"facts": [', "a.jsonl:2: Expecting value"),
        ('{"facts": [], "true": [["a", "p"]], "false": [["a", "p"]]}', "p(a) is both true and"),
        ('{"facts": [], "true": [["a", "p"]]}', "some facts"),
        ("", "holds no examples"),
    ],
)
def test_bad_examples_are_refused_with_their_place(line, says, tmp_path, cli):
    (tmp_path / "a.jsonl").write_text(f"\n{line}\n")
    outcome = cli("datalog", "learn", tmp_path / "a.jsonl", "--out", tmp_path / "a.pl")
    assert outcome.status == 2
    assert says in outcome.err
    assert not (tmp_path / "a.pl").exists()
