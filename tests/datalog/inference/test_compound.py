"""Queries with several goals, against the exact solver and the probabilities of single facts."""

import json

import pytest

from mollifier import MollifierError, datalog
from mollifier.datalog._language.syntax import Atom

REACH = "reach(X, Y) :- knows(X, Y). reach(X, Y) :- knows(X, Z), reach(Z, Y). "


def chance(model, fact):
    return model.ask(fact, proofs=0)[0].probability


@pytest.mark.parametrize(
    "query",
    [
        "q(X) :- livesIn(X, T), in(T, land1)",
        "q(X, Y) :- knows(X, Y), citizenOf(X, C), citizenOf(Y, C), X \\= Y",
        "livesIn(X, town3) ; knows(p7, X)",
        "livesIn(X, T), in(T, land2), \\+ citizenOf(X, _)",
        "q(T, N) :- in(T, land0), aggregate_all(count, livesIn(_, T), M), N is 2 * M, N > 7",
        "near(X, T) :- livesIn(X, T) ; knows(X, Y), livesIn(Y, T). q(X) :- near(X, town1)",
        "q(T) :- in(T, land4), \\+ (livesIn(X, T), \\+ citizenOf(X, land4))",
        "q(X) :- knows(X, X) ; X = p3",
        REACH + "q(Y) :- reach(p20, Y), reach(p31, Y) ; Y = p1",
        REACH + "q(Y) :- reach(p20, Y), \\+ livesIn(Y, town0)",
    ],
)
def test_the_stored_answers_are_the_exact_solver_s_and_come_first(query, model):
    program = datalog.Program("".join(f"{Atom(r, (s, o))}.\n" for s, r, o in model.facts))
    expected = [tuple(each.values()) for each in program.ask(query)]
    found = model.ask(query, top=len(expected) + 3)
    assert expected
    assert sorted(tuple(a.bindings.values()) for a in found[: len(expected)]) == expected
    assert [a.stored for a in found] == [place < len(expected) for place in range(len(found))]
    assert [a.score for a in found] == sorted((a.score for a in found), reverse=True)
    assert all(answer.proofs for answer in found)


def test_and_or_and_not_combine_the_probabilities_of_single_facts(model, world):
    (one, _, land), (other, _, its) = world(0)[1][:2]
    a, b = f"citizenOf({one}, {land})", f"citizenOf({other}, {its})"
    p, q = chance(model, a), chance(model, b)
    assert 0.1 < p < 1
    assert chance(model, f"{a}, {b}") == pytest.approx(p * q)
    assert chance(model, f"{a} ; {b}") == pytest.approx(1 - (1 - p) * (1 - q))
    assert chance(model, f"{a}, \\+ {b}") == pytest.approx(p * (1 - q))
    assert chance(model, f"{a}, (in(_, {land}) ; {b})") == pytest.approx(p)
    assert chance(
        model, f"citizenOf({one}, C), in(T, C), livesIn(_, T), C = {land}"
    ) == pytest.approx(p)
    (best,) = model.ask(f"q(C) :- citizenOf({one}, C), in(_, C)", top=1)
    assert (best.entity, best.stored, best.probability) == (land, False, pytest.approx(p))


def test_a_proof_marks_its_predicted_step_which_can_be_asked_in_turn(model, world):
    stored, missing = world(0)
    person, _, land = missing[0]
    town = next(o for s, r, o in stored if (s, r) == (person, "livesIn"))
    query = f"q(X) :- livesIn(X, {town}), citizenOf(X, {land})"
    (answer,) = model.ask(query, new=True, candidates=[person])
    lives, citizen = answer.to_json()["proofs"][0]["steps"]
    assert (lives["stored"], citizen["stored"]) == (True, False)
    assert citizen["fact"] == [person, "citizenOf", land]
    assert f"predicted, with probability {citizen['probability']:.2g}" in str(answer)
    (opened,) = model.ask(citizen["query"])
    assert opened.probability == pytest.approx(citizen["probability"])
    assert opened.proofs
    assert model.ask(query).to_frame().columns[:2] == ["X", "probability"]


def test_a_recursive_rule_goes_on_through_a_prediction(model, world):
    person, _, land = world(0)[1][0]
    rules = "up(X, Y) :- citizenOf(X, Y) ; in(X, Y). up(X, Y) :- up(X, Z), in(Z, Y). "
    best = model.using(add=[(land, "in", "earth")]).ask(f"{rules} q(Y) :- up({person}, Y)", top=2)
    assert {answer.entity for answer in best} == {land, "earth"}
    assert all("predicted" in str(answer) and not answer.stored for answer in best)


def test_comparisons_apply_to_values_and_dates(model):
    values = [("p1", "born", "1950-03-01"), ("p2", "born", "1950-09-01"), ("p1", "height", "180")]
    dated = model.using(add=datalog.read([], values=values))

    def certain(query):
        return [answer.bindings for answer in dated.ask(query) if answer.stored]

    assert certain("q(X) :- born(X, B), B >= '1950-09-01'") == [{"X": "p2"}]
    assert certain("q(X, M) :- height(X, H), M is H / 100") == [{"X": "p1", "M": "1.8"}]
    with pytest.raises(MollifierError, match="Write '1950-09-01'"):
        certain("born(X, B), B < 1950-09-01")


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("q(X) :- livesIn(X, Y), inn(Y, land1)", "Did you mean 'in'"),
        ("q(X) :- livesIn(X, twn1), knows(X, _)", "unknown entity 'twn1'"),
        ("q(X) :- \\+ livesIn(X, town1)", "unsafe"),
        ("q(X) :- livesIn(X), knows(X, _)", "takes 2 arguments"),
        ("0.5::q(X) :- livesIn(X, town1)", "found a weight"),
    ],
)
def test_a_mistake_is_underlined(query, says, model):
    with pytest.raises(MollifierError, match=r"\^") as caught:
        model.ask(query)
    assert says in str(caught.value)


def test_the_commands_take_files_of_queries(model, model_file, world, tmp_path, cli):
    person, _, land = world(0)[1][0]
    query = f"q(C) :- citizenOf({person}, C), in(_, C)"
    second = model.ask(query)[1].entity
    (tmp_path / "q.txt").write_text(f"{query}\nlivesIn({person}, T), in(T, C)\n")
    out = cli("datalog", "ask", model_file, "--queries", tmp_path / "q.txt", "--json").out
    assert [json.loads(line)["answers"][0]["bindings"]["C"] for line in out.splitlines()] == [
        land
    ] * 2
    rows = [
        {"shape": "first", "query": query, "easy": [], "hard": [land]},
        {"shape": "second", "query": query, "easy": [], "hard": [second]},
        {"shape": "filtered", "query": query, "easy": [land], "hard": [second]},
    ]
    (tmp_path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = cli(
        "datalog", "evaluate", model_file, "--queries", tmp_path / "q.jsonl", "--json"
    ).json
    assert result["shapes"] == {"first": 1, "second": 0.5, "filtered": 1}
    assert (result["queries"], result["mrr"]) == (3, pytest.approx(2.5 / 3))
    (tmp_path / "q.jsonl").write_text("{}\n")
    assert (
        "q.jsonl:1" in cli("datalog", "evaluate", model_file, "--queries", tmp_path / "q.jsonl").err
    )
