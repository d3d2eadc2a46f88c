"""Weighted programs, judged by ProbLog and by listing every world."""

import itertools
import math
import random

import pytest

from mollifier import MollifierError
from mollifier.datalog import Program
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._programs import compiling, probabilities

STRATA = [[("e", 2), ("u", 1)], [("p", 2), ("r", 1)], [("q", 3), ("z", 0), ("t", 1)]]
PATHS = "path(X, Y) :- edge(X, Y). path(X, Y) :- edge(X, Z), path(Z, Y).\n"
DIAMOND = "0.5::edge(a, b). 0.5::edge(b, d). 0.9::edge(a, c). 0.4::edge(c, d). edge(d, a).\n"


def random_program(seed):
    chance = random.Random(seed)

    def atom(predicates, terms):
        name, arity = chance.choice(predicates)
        picked = chance.choices(terms, k=arity)
        return f"{name}({','.join(picked)})" if arity else name, [t for t in picked if t.isupper()]

    def heads(predicates, terms):
        count = chance.choice([0, 1, 1, 2, 3])
        weights = [f"{chance.randint(1, 9) / 10 / count:.3f}::" for _ in range(count)] or [""]
        return "; ".join(weight + atom(predicates, terms)[0] for weight in weights)

    clauses = [heads([*STRATA[0], ("e", 2), ("p", 2)], "abc") for _ in range(6)]
    for level in (1, 1, 1, 2, 2, 2):
        lower = [predicate for stratum in STRATA[:level] for predicate in stratum]
        goals = [atom(lower * 2 + STRATA[level], "XYZXYZa_") for _ in range(chance.randint(1, 2))]
        bound = ["a", *(name for _, names in goals for name in names * 3)]
        extra = [f"\\+ {atom(lower, bound)[0]}", f"{chance.choice(bound)} \\= b"]
        extra += [f"({atom(lower, bound)[0]} ; {atom(lower, bound)[0]})"]
        body = [text for text, _ in goals] + chance.sample(extra, chance.randint(0, 1))
        clauses.append(f"{heads(STRATA[level], bound)} :- {', '.join(body)}")
    every = [predicate for stratum in STRATA for predicate in stratum]
    never = (f"{name}({','.join('a' * n)}) :- fail".replace("()", "") for name, n in every)
    if seed % 4 == 0:
        clauses += ["0.3::seen", "seen :- r(_)", "0.9::ok(a) :- seen", "evidence(ok(a), false)"]
    return "".join(f"{clause}.\n" for clause in [*clauses, *never])


def chances(program, query, **options):
    return {tuple(each.values()): each.probability for each in program.ask(query, **options)}


def test_random_programs_agree_with_problog():
    problog = pytest.importorskip("problog")
    queries, compared = ["p(X,Y)", "r(X)", "q(X,Y,Z)", "t(X)", "z"], 0
    for seed in range(8):
        text = random_program(seed) + "".join(f"query({query}).\n" for query in queries)
        program = Program(text)
        theirs = problog.get_evaluatable().create_from(problog.program.PrologString(text))
        expected = {
            (t.functor, *map(str, t.args)): p for t, p in theirs.evaluate().items() if p > 1e-12
        }
        found = {(q[0], *key): p for q in queries for key, p in chances(program, q).items()}
        assert found == pytest.approx(expected), text
        compared += sum(p < 1 for p in found.values())
    assert compared > 20


def test_calling_from_the_top_and_the_compiled_diagrams_change_no_answer(monkeypatch):
    queries = ["p(X,Y)", "q(X,a,Z)", "t(X)", "aggregate_all(count, (p(X, _), \\+ t(X)), N)"]
    programs = [Program(random_program(seed)) for seed in range(9)]
    expected = [chances(program, query) for program in programs for query in queries]
    monkeypatch.setattr(Theory, "calls", lambda *_: True)
    monkeypatch.setattr(compiling, "_BEFORE_COMPILING", -1e9)
    found = [chances(p, query) for p in programs for query in queries]
    assert found == [pytest.approx(each) for each in expected]


def test_every_answer_has_a_best_proof_that_is_no_likelier_than_it():
    for seed in range(1, 60, 2):
        for solution in Program(random_program(seed)).ask("t(X)", proofs=True):
            (proof,) = solution.proofs
            assert proof.goal.arguments == (solution["X"],)
            stated = [step.note.split()[-1] for step in proof.steps() if step.note]
            if "\\+" not in str(proof):  # A denial's own probability is not shown.
                assert math.prod(map(float, stated)) <= solution.probability * 1.001


def test_a_proof_is_the_most_probable_and_shows_its_weights():
    (solution,) = Program(DIAMOND + PATHS).ask("path(a, d), edge(d, a)", proofs=True)
    assert solution.probability == pytest.approx(1 - 0.75 * 0.64)
    assert str(solution.proofs[0]).splitlines() == [
        "path(a, d)",
        "│  by the rule path(X, Y) :- edge(X, Z), path(Z, Y)",
        "├─ edge(a, c)",
        "│     with probability 0.9",
        "└─ path(c, d)",
        "   │  by the rule path(X, Y) :- edge(X, Y)",
        "   └─ edge(c, d)",
        "         with probability 0.4",
    ]
    assert str(solution.proofs[1]) == "edge(d, a)  [fact]"


@pytest.mark.parametrize("function", ["count", "sum(V)", "min(V)", "max(V)"])
def test_an_aggregate_has_the_distribution_of_its_worlds(function):
    facts = {"has(a, 2)": 0.5, "has(b, 2)": 0.2, "has(c, -3)": 0.9, "has(d, 10)": 0.4}
    query, expected = f"aggregate_all({function}, has(_, V), N)", {}
    for world in itertools.product([False, True], repeat=len(facts)):
        text = "has(e, 1)." + "".join(f"{fact}." for fact in itertools.compress(facts, world))
        (key,) = chances(Program(text), query)
        weight = math.prod(p if on else 1 - p for p, on in zip(facts.values(), world, strict=True))
        expected[key] = expected.get(key, 0) + weight
    text = "has(e, 1)." + "".join(f"{p}::{fact}. " for fact, p in facts.items())
    assert chances(Program(text), query) == pytest.approx(expected)


def test_weights_that_fill_a_choice_leave_no_other_world():
    program = Program("1/3::die(1); 1/3::die(2); 1/3::die(3). 0.5::sure. sure. 0.0::never.")
    assert program.ask("\\+ die(_)") == program.ask("never") == program.ask("die(1), die(2)") == []
    assert chances(program, "sure") == {(): 1}


def test_evidence_conditions_every_answer_and_must_be_possible():
    text = "0.2::rain. 0.5::hose. wet :- rain ; hose.\n"
    for evidence in ("evidence(wet, true).", "evidence(wet)."):
        assert chances(Program(text + evidence), "rain") == {(): pytest.approx(0.2 / 0.6)}
    with pytest.raises(MollifierError, match="evidence is impossible"):
        Program(text + "\\+ wet. evidence(rain).").ask("hose")


def test_a_chain_thousands_long_is_exact():
    program = Program("".join(f"0.9999::edge(n{i}, n{i + 1}). " for i in range(3000)) + PATHS)
    (solution,) = program.ask("path(n0, n3000)", proofs=True)
    assert solution.probability == pytest.approx(0.9999**3000)
    assert len(solution.proofs[0].steps()) == 6000


def test_past_the_budget_answers_are_sampled_and_say_so(monkeypatch, tmp_path, cli):
    text = DIAMOND + "0.000001::edge(d, rare). lone(X) :- edge(X, _), \\+ path(a, X).\n" + PATHS
    (tmp_path / "a.pl").write_text(text)
    queries = ["path(a, X)", "lone(X)"]
    exact = [chances(Program(text), query) for query in queries]
    monkeypatch.setattr(probabilities, "compiled", lambda *_: None)
    for query, expected in zip(queries, exact, strict=True):
        assert chances(Program(text), query) == pytest.approx(expected, rel=0.05)
    command = ["datalog", "run", tmp_path / "a.pl", "--query", "path(a, X)"]
    assert "Not exact" in cli(*command).out
    result = cli(*command, "--json").json
    assert (result["exact"], result["error"]) == (False, pytest.approx(0.003, abs=0.001))


def test_sampling_under_rare_evidence_is_within_its_error_or_refused(monkeypatch):
    text = """0.5::heads; 0.5::tails. 0.00001::a. 0.00003::b. alarm :- a, heads ; b, tails.
        evidence(alarm). query(heads). query(tails). query(b)."""
    monkeypatch.setattr(probabilities, "compiled", lambda *_: None)
    found = Program(text).queries()
    assert 0 < found.error < 0.004
    assert [each.probability for each in found] == pytest.approx([0.25, 0.75, 0.75], abs=0.004)
    monkeypatch.setattr(probabilities, "_FACTS_PER_CHILD", math.inf)
    with pytest.raises(MollifierError, match="too few for an estimate"):
        Program(text).queries()
    found = Program(text.replace("0.0000", "0.00")).queries()
    assert 0.004 < found.error < 0.05
    assert found[0].probability == pytest.approx(0.25, abs=found.error)


def test_the_command_gives_answers_and_probabilities_in_one_order(tmp_path, cli):
    (tmp_path / "a.pl").write_text(DIAMOND + PATHS)
    command = ["datalog", "run", tmp_path / "a.pl", "--query", "path(b, X)"]
    assert cli(*command, "--json").json == {
        "answers": [{"X": name} for name in "adcb"],
        "probabilities": pytest.approx([0.5, 0.5, 0.45, 0.25]),
        "exact": True,
    }
    assert cli(*command).out.splitlines()[2] == "0.45      X = c"
    assert cli(*command, "--json", "--proofs").json["proofs"][1][0]["note"].endswith("0.5")
    frame = Program(DIAMOND + PATHS).ask("path(b, X)").to_frame()
    assert frame.row(-1, named=True) == {"X": "b", "probability": 0.25}


def test_a_confidence_column_weighs_a_table_s_facts(tmp_path):
    rows = "subject,relation,object,confidence\na,edge,b,0.5\nb,edge,c,0.25\n"
    (tmp_path / "edges.csv").write_text(rows)
    (tmp_path / "rules.pl").write_text(PATHS)
    program = Program.from_file(tmp_path / "edges.csv", tmp_path / "rules.pl")
    assert chances(program, "path(a, X)") == {("b",): 0.5, ("c",): 0.125}
