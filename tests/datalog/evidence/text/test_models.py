"""Texts as a user meets them: in training, in answers, in saved models and through `--add`."""

import pickle

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._evidence.text.evidence import SharedWords

NO_SOFT = {"without": "soft"}


@pytest.fixture(scope="module")
def model(things):
    """The first 20 things have a text and no fact."""
    facts, texts = things
    return datalog.train(facts[20:], texts=texts, settings=NO_SOFT)


def test_entities_with_a_text_and_no_fact_are_ranked(model, things):
    result = model.evaluate(things[0][:20])
    assert result.unseen == 0
    assert result.hits[3] > 0.9


def test_predict_fills_in_the_entities_that_have_only_a_text(model, things):
    assert {answer.fact for answer in model.predict(top=20, proofs=0)} == set(things[0][:20])


def test_an_answer_names_its_words(model):
    [answer] = model.ask("kind(t0, X)", top=1)
    assert answer.entity == "tree"
    assert answer.proofs[0].kind == "text"
    assert "“item 0” reads like" in str(answer)


def test_a_text_that_is_added_later_gets_answers(model, cli, tmp_path):
    model.save(path := tmp_path / "things.mollifier")
    (texts := tmp_path / "new.tsv").write_text("pike\tA river hunter with sharp fins\n")
    shown = cli("datalog", "ask", path, "kind(pike, X)", "--texts", texts, "--top", 1)
    assert "kind(pike, fish)" in shown.out
    assert "“fins”" in shown.out


def test_a_saved_or_pickled_model_answers_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    queries = ["kind(t1, X)", "kind(X, bird)"]
    for copy in (datalog.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.scores(queries), model.scores(queries))


def test_promise_favours_sources_whose_words_suggest_an_answer(model):
    more = model.using(add=datalog.read([], texts={"x1": "gills and fins", "x2": "a rare one"}))
    graph = more._graph
    sources = np.array([graph.entity_numbers[name] for name in ("x1", "x2", "fish")], np.int32)
    telling, vague, silent = SharedWords().over(graph).promise(0, sources)
    assert telling > 2 * vague > silent == 0


def test_validation_drops_texts_that_say_nothing():
    people = [f"p{n}" for n in range(300)]
    facts = [(name, "home", f"town{n % 30}") for n, name in enumerate(people)]
    facts += [(name, "knows", people[(n + 30) % 300]) for n, name in enumerate(people)]
    model = datalog.train(facts, texts=dict.fromkeys(people, "?"), settings=NO_SOFT)
    assert any(choice.startswith("Dropped text") for choice in model.summary.choices)
