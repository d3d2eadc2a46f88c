"""Programs as ProbLog's users write them, judged by ProbLog."""

import json

import pytest

from mollifier import MollifierError
from mollifier.datalog import Layer, Program

PROGRAMS = {
    "weights from variables": """
        rate(pump, 0.3). rate(fan, 0.25). 0.1::fails(pump). P::fails(X) :- rate(X, P).
        P::on(X); 1-P::off(X) :- rate(X,P).  P/2::half :- rate(_,P).  P::coin(P).
        W::bent(X) :- rate(X,R), W is 1/(1+exp(-R)).  (1/0x10)::rare.
        query(fails(_)). query(off(X)). query(half). query(coin(0.4)). query(bent(_)). query(rare).
    """,
    "a hidden Markov model": r"""
        0.5::rain(0).  0.7::rain(T)<-T>0,S is T-1,rain(S).  0.3::rain(T)<-T>0,S is T-1,\+rain(S).
        0.9::umbrella(T):-rain(T).  0.2::umbrella(T):-not rain(T).
        seen(1,true). seen(2,false). seen(4,true).
        evidence(umbrella(T),V) :- seen(T,V).  evidence(umbrella(3),none).
        query(rain(T)) :- between(0,5,T).  query(\+rain(9)).
    """,
    "a game that stops": r"""
        0.5::flip(T).  1/3::roll(T,1);1/3::roll(T,2);1/3::roll(T,3).  last(4).
        wins(T,T) :- flip(T).
        wins(T,W) :- \+last(T), \+flip(T), succ(T,U), wins(U,W).
        total(0,0). total(T,S) :- T>0, succ(U,T), total(U,R), roll(T,D), plus(R,D,S).
        query(wins(1,_)). query(total(3,S)).
    """,
    "inhibitors": r"""
        0.6::wet(path). 0.5::wet(road). slippery(ice). 0.4::gritted(road). 0.7::sun.
        slippery(X) :- wet(X).  0.25::\+slippery(path).  \+slippery(X) :- gritted(X).
        0.3::\+slippery(ice); 0.5::glare :- sun.  falls :- slippery(_), \+glare.
        query(slippery(X)). query(falls).
    """,
    "answers with no value yet": r"""
        0.4::likes(_,tea) :- fail.  0.3::a(1). 0.6::b(2).  same(X,X).
        p(X,_) :- a(X).  p(_,Y) :- b(Y).  q(Z) :- p(X,Y), same(X,Y), Z = Y.
        big(X) :- number(X), X@>1.  r :- p(X,Y), big(Y), writenl(X).
        query(q(_)). query(r). query(p(1,2)).
    """,
    "plain names": """
        0.2::a. 0.5::b. c :- a;b. d :- fail. on.
        evidence(c) :- on.  query(a) :- on.  query(b) :- d.  query(d).
    """,
}


def answers(program):
    return {each.query.replace(" ", ""): each.probability for each in program.queries(proofs=True)}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_file_gives_problog_s_answers(name):
    problog = pytest.importorskip("problog")
    theirs = problog.get_evaluatable().create_from(problog.program.PrologString(PROGRAMS[name]))
    expected = {str(goal): chance for goal, chance in theirs.evaluate().items()}
    assert answers(Program(PROGRAMS[name])) == pytest.approx(expected)


def test_problog_s_own_tests(shared):
    folder = shared / "cases" / "problog"
    for name, expected in json.loads((folder / "expect.json").read_text()).items():
        assert answers(Program.from_file(folder / name)) == pytest.approx(expected), name


def test_a_weight_may_come_from_a_fact():
    program = Program("rate(pump, 0.3). 0.1::fails(pump). P::fails(X) :- rate(X, P).")
    (solution,) = program.ask("fails(pump)", proofs=True)
    assert solution.probability == pytest.approx(0.37)
    assert "by the rule P::fails(X) :- rate(X, P)" in str(solution.proofs[0])


def test_the_command_runs_a_file_s_own_queries(tmp_path, cli):
    text = "0.5::flip(T). two(T) :- flip(T), U is T + 1, flip(U). query(two(1)). query(no('A b'))."
    (tmp_path / "a.pl").write_text(text)
    assert cli("datalog", "run", tmp_path / "a.pl", "--json").json == {
        "queries": [
            {"query": "two(1)", "probability": 0.25},
            {"query": "no('A b')", "probability": 0},
        ],
        "exact": True,
        "error": 0,
    }
    lines = cli("datalog", "run", tmp_path / "a.pl", "--proofs").out.splitlines()
    assert lines[0] == "0.25      two(1)"
    assert "  ├─ 2 is 1 + 1" in [line.replace("'", "") for line in lines]
    assert Program(text).queries().to_frame().row(0) == ("two(1)", 0.25)


def test_evidence_less_likely_than_a_float_can_hold_still_conditions():
    text = r"""0.5::bent. 0.001::six(T) :- bent. 0.00101::six(T) :- \+ bent.
        evidence(six(T)) :- between(1, 120, T). query(bent)."""
    assert answers(Program(text)) == {"bent": pytest.approx(1 / (1 + 1.01**120))}


def test_a_long_run_of_observations_is_exact():
    text = r"""0.5::rain(0). 0.7::rain(T) :- T>0, S is T-1, rain(S).
        0.3::rain(T) :- T>0, S is T-1, \+rain(S). 0.9::wet(T) :- rain(T). 0.2::wet(T) :- \+rain(T).
        evidence(wet(T)) :- between(1, 40, T). query(rain(40))."""
    belief = 0.5
    for _ in range(40):
        prior = 0.3 + 0.4 * belief
        belief = 0.9 * prior / (0.2 + 0.7 * prior)
    assert answers(Program(text)) == {"rain(40)": pytest.approx(belief, abs=1e-12)}


def test_a_layer_may_call_rules_that_need_their_caller_s_values():
    torch = pytest.importorskip("torch")
    text = r"odd(T) :- T > 0, S is T - 1, (bit(T), \+ odd(S) ; \+ bit(T), odd(S))."
    found = Layer(text, {"bit": [1, 2]}, {"odd": [1, 2]})(bit=torch.tensor([0.2, 0.3]))
    assert found["odd"].tolist() == pytest.approx([0.2, 0.2 * 0.7 + 0.8 * 0.3])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("0.5::p([a]). query(p(_)).", "no lists"),
        ("0.5::p(f(a)). query(p(_)).", "function terms"),
        ("0.5::p(a). q(L) :- findall(X, p(X), L). query(q(_)).", "`findall`.*no meta-calls"),
        ("0.5::p. q :- call(p). query(q).", "`call`.*no meta-calls"),
        ("0.5::p. n(p). query(X) :- n(X).", "no meta-calls"),
        ("0.5::p(a). q :- p(X), X =.. Y. query(q).", "no function terms"),
        (":- use_module(library(lists)). query(q).", "`use_module`.*no modules"),
        ("0.5::flip(T). q :- flip(_). query(q).", "no value for T"),
        ("p(_). query(p(X)).", "whatever X is"),
        ("r(1.5). P::p :- r(P). query(p).", "not between 0 and 1, where P = '1.5'"),
        ("r(high). P::p :- r(P). query(p).", "no number"),
        ("r(0.6). P::p; P::q :- r(P). query(p).", "add up to 1.2"),
        ("0.5::a. p :- a, \\+ q. q :- \\+ p. query(p).", "its own negation"),
        ("0.5::p(T) :- U is T + 1, p(U). query(p(0)).", "give it an end"),
        ("0.5::p.", "has no query"),
    ],
)
def test_what_has_no_answer_is_refused_by_name(text, says):
    with pytest.raises(MollifierError, match=says):
        Program(text).queries(max_facts=10_000)
