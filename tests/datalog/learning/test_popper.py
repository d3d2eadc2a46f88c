"""`datalog learn` on folders in Popper's form, and the search for clauses against enumeration."""

import itertools
import random
import shutil
import subprocess

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._exact.reference import one_step
from mollifier.datalog._language.syntax import Atom, Rule, Variable
from mollifier.datalog._learning.bias import Bias
from mollifier.datalog._learning.clauses import Aim, Refiner

BIAS = """%* A trick goes to the higher card, or to a trump. *%
max_vars(7).
head_pred(wins,2).  body_pred(plays,4).  body_pred(above,2).  % Not the giveaway.
constant(trump,suit).
body_pred(P,1):- constant(P,_).
type(P,(T,)):- constant(P,T).
type(wins,(trick,player)).  type(plays,(trick,player,suit,rank)).  type(above,(rank,rank)).
direction(wins,(in,out)).  num(0..9).
:- clause(C), #count{V : var_type(C,V,trick)} != 1.
"""


def write_tricks(folder, count, seed):
    chance, background, examples = random.Random(seed), [], []
    for trick in range(count):
        cards = {p: (chance.choice("shd"), chance.randint(1, 6)) for p in ("ann", "bob")}
        for (player, (suit, rank)), (_, other) in itertools.permutations(cards.items()):
            wins = suit == "s" or (suit == other[0] and rank > other[1])
            background += [f"plays({trick},{player},{suit},{rank})."]
            background += [f"giveaway({trick},{player})."] * wins
            examples += [f"{'pos' if wins else 'neg'}(wins({trick},{player}))."]
    rules = [":- use_module(library(lists)).", "trump(s).", "above(A,B):- A > B."]
    folder.mkdir()
    (folder / "bk.pl").write_text("\n".join(rules + sorted(background)) + "\n")
    (folder / "exs.pl").write_text(":-style_check(-discontiguous).\n" + "\n".join(examples) + "\n")
    (folder / "bias.pl").write_text(BIAS)
    return folder


def prolog_mistakes(folder, rules):
    goal = r"aggregate_all(count, (pos(E), \+ E ; neg(E), once(E)), N), print(N)"
    files = [folder / "bk.pl", folder / "exs.pl", rules]
    command = ["swipl", "-q", "-g", goal, "-t", "halt", *files]
    return int(subprocess.run(command, capture_output=True, text=True, timeout=60).stdout)


def test_a_folder_gives_rules_within_its_bias_that_prolog_runs(tmp_path, cli):
    train, test = (write_tricks(tmp_path / name, 60, name) for name in ("train", "test"))
    command = ["datalog", "learn", train, "--test", test, "--json"]
    result = cli(*command, "--out", tmp_path / "rules.pl").json
    assert result["clauses"] == [
        "wins(X, Y) :- plays(X, Y, Z, _), trump(Z)",
        "wins(X, Y) :- plays(X, Y, Z, W), plays(X, _, Z, V), above(W, V)",
    ]
    assert result["train"] == result["test"] == {"examples": 120, "accuracy": 1}
    assert cli(*command, "--out", train / "bk.pl", "--force").status == 2
    if shutil.which("swipl"):
        assert prolog_mistakes(test, tmp_path / "rules.pl") == 0


def test_popper_s_own_tasks_are_fitted_exactly(shared, tmp_path):
    for folder in (shared / "cases" / "popper").glob("*/"):
        program = datalog.learn(folder)
        assert program.train.accuracy == 1
        assert len(program.rules) <= 3
        program.save(tmp_path / f"{folder.name}.pl")
        if shutil.which("swipl"):
            assert prolog_mistakes(folder, tmp_path / f"{folder.name}.pl") == 0


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("exs.pl", None, "has no exs.pl"),
        ("exs.pl", "% none\n", "holds no examples"),
        ("exs.pl", "wins(1, ann).", "exs.pl:1:1: expected an example"),
        ("exs.pl", "pos(wins([1], ann)).", "no lists"),
        ("exs.pl", "pos(loses(1, ann)).", "no head_pred"),
        ("bk.pl", "head([H|_], H).", "no lists"),
    ],
)
def test_a_folder_that_cannot_be_learned_from_says_why(name, text, says, tmp_path, cli):
    folder = write_tricks(tmp_path / "task", 3, 0)
    (folder / name).unlink() if text is None else (folder / name).write_text(text)
    outcome = cli("datalog", "learn", folder, "--out", tmp_path / "rules.pl")
    assert outcome.status == 2
    assert says in outcome.err


@pytest.mark.parametrize("seed", [1, 2])
def test_the_best_clause_is_as_good_as_any_that_enumeration_finds(seed):
    generator, things = np.random.default_rng(seed), np.arange(12)
    known = {
        Predicate("e", 2): np.unique(generator.integers(12, size=(16, 2)), axis=0),
        Predicate("u", 1): generator.permutation(12)[:5, None],
    }
    facts = {Atom(p.name, (*map(str, row),)) for p, rows in known.items() for row in rows}
    is_true, head = generator.random(12) < 0.5, Atom("h", (Variable("A"),))

    def gain(rule):
        covered = [int(atom.arguments[0]) for atom in one_step([rule], facts)]
        return 2 * is_true[covered].sum() - len(covered)

    variables = [Variable(name) for name in "ABCD"]
    atoms = [Atom(p.name, t) for p in known for t in itertools.product(variables, repeat=p.arity)]
    bodies = [
        body for body in itertools.combinations(atoms, 3) if head.arguments[0] in body[0].arguments
    ]
    refiner = Refiner(Predicate("h", 1), things[:, None], is_true, known, Bias(may_differ=False))
    found = [each for n in (1, 2, 3) for each in refiner.candidates(n, 1e9, 1, Aim(most=1))]
    assert all(gain(each.rule) == each.true - each.false for each in found)
    assert max(0, *(gain(each.rule) for each in found)) >= max(gain(Rule(head, b)) for b in bodies)
