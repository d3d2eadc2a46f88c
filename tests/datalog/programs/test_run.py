"""`mollifier datalog run`."""

import os
import subprocess
import sys

import pytest

FAMILY = """parent(ann, bob). parent(bob, 'Cy "C" {0}').
ancestor(X, Y) :- parent(X, Y).
ancestor(X, Y) :- ancestor(X, Z), parent(Z, Y).
"""
CY = 'Cy "C" {0}'


@pytest.fixture
def family(tmp_path):
    (tmp_path / "family.pl").write_text(FAMILY)
    return tmp_path / "family.pl"


@pytest.mark.parametrize(
    ("query", "answers", "text"),
    [
        ("ancestor(ann, X)", [{"X": CY}, {"X": "bob"}], f"X = {CY}\nX = bob\n"),
        ("parent(_, B), parent(B, C)", [{"B": "bob", "C": CY}], f"B = bob, C = {CY}\n"),
        (
            "ancestor(A, B)",
            [{"A": "ann", "B": CY}, {"A": "ann", "B": "bob"}, {"A": "bob", "B": CY}],
            f"A = ann, B = {CY}\nA = ann, B = bob\nA = bob, B = {CY}\n",
        ),
        ("ancestor(ann, _)", [{}], "true\n"),
        ("ancestor(bob, ann)", [], "false\n"),
        ("ancestor(X, X)", [], "No answers.\n"),
    ],
)
def test_answers_for_programs_and_for_people(query, answers, text, family, cli):
    command = ["datalog", "run", family, "--query", query]
    assert cli(*command, "--json").json == {"answers": answers}
    assert cli(*command, "--json", "--proofs").json["answers"] == answers
    assert cli(*command).out == text


def test_proofs(family, cli):
    command = ["datalog", "run", family, "--query", "ancestor(X, bob)", "--proofs"]
    assert cli(*command).out.splitlines() == [
        "X = ann",
        "  ancestor(ann, bob)",
        "  │  by the rule ancestor(X, Y) :- parent(X, Y)",
        "  └─ parent(ann, bob)  [fact]",
    ]
    assert cli(*command, "--json").json["proofs"] == [
        [
            {"goal": "parent(ann, bob)", "rule": None, "premises": []},
            {
                "goal": "ancestor(ann, bob)",
                "rule": "ancestor(X, Y) :- parent(X, Y)",
                "premises": [0],
            },
        ]
    ]


def test_a_table_is_a_program_of_facts(family, tmp_path, cli):
    (tmp_path / "more.csv").write_text("whom,how,who\nann,parent,Zoe\n")
    command = [
        "datalog",
        "run",
        family,
        tmp_path / "more.csv",
        "--columns",
        "who,how,whom",
        "--json",
    ]
    assert cli(*command, "--query", "ancestor(X, ann)").json == {"answers": [{"X": "Zoe"}]}
    assert "For the name, write 'Zoe'" in cli(*command, "--query", "parent(Zoe, X)").err


def test_names_cannot_steer_the_terminal(tmp_path, cli):
    (tmp_path / "a.pl").write_text(r"p('\x1b\[2J\nX = forged').")
    for flags in ([], ["--proofs"]):
        out = cli("datalog", "run", tmp_path / "a.pl", "--query", "p(X)", *flags).out
        assert out.startswith("X = \\x1b[2J\\nX = forged\n")
        assert "\x1b" not in out


def test_mistakes_exit_with_status_two(family, cli):
    for flags, says in [
        (["ancestor(ann X)"], "^"),
        (["ancestor(X, Y)", "--max-facts", 2], "--max-facts"),
    ]:
        outcome = cli("datalog", "run", family, "--json", "--query", *flags)
        assert (outcome.status, outcome.out) == (2, "")
        assert says in outcome.err


def run_after(prelude, *arguments):
    code = f"import sys\n{prelude}\nfrom mollifier.cli import main\nsys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", code, "datalog", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_it_needs_no_heavy_library(family):
    prelude = "sys.modules.update(torch=None, numpy=None, numba=None, polars=None)"
    assert run_after(prelude, family, "--query", "ancestor(ann, bob)").stdout == "true\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a cap on memory")
@pytest.mark.parametrize("flags", [[], ["--max-facts", "10000000000000"]])
def test_an_explosion_is_refused_under_a_cap_on_memory(flags, tmp_path):
    numbers = "".join(f"n({number}). " for number in range(1000))
    (tmp_path / "a.pl").write_text(numbers + "p(A, B, C, D) :- n(A), n(B), n(C), n(D).")
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))"
    outcome = run_after(prelude, tmp_path / "a.pl", "--query", "p(A, B, C, D)", *flags)
    assert outcome.returncode == 2
    assert "--max-facts" in outcome.stderr
