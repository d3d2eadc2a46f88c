"""What `ask`, `predict` and `evaluate` give, and that they agree with one another."""

import math
import pickle

import numpy as np
import pytest

from mollifier import MollifierError, datalog
from mollifier._runtime.datasets import example
from mollifier._runtime.workers import ALONE
from mollifier.datalog._inference import answering, prediction

QUERIES = ["citizenOf(p0, X)", "citizenOf(X, land2)", "livesIn(p20, X)", "knows(X, p3)"]


def test_the_missing_fact_comes_first_with_its_real_proof(model, world):
    stored, missing = world(0)
    for person, _, country in missing:
        answer, next_best = model.ask(f"citizenOf({person}, X)", top=2)
        town = next(o for s, r, o in stored if (s, r) == (person, "livesIn"))
        assert (answer.entity, answer.stored) == (country, False)
        assert answer.proofs[0].rule == "citizenOf(X, Y) :- livesIn(X, Z), in(Z, Y)"
        assert answer.proofs[0].facts == [(person, "livesIn", town), (town, "in", country)]
        assert answer.probability > max(0.3, 5 * next_best.probability)


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("proofs", [0, 2, 1000])
def test_the_printed_parts_rebuild_the_score(model, query, proofs):
    for answer in (each.to_json() for each in model.ask(query, top=8, proofs=proofs)):
        proved = answer["proofs"] + answer["other_proofs"]
        total = sum(part["weight"] for part in proved + answer["priors"] + answer["against"])
        assert math.exp(total - answer["normaliser"]) == pytest.approx(answer["score"], rel=1e-3)
        assert sum(part["share"] for part in proved + answer["priors"]) == pytest.approx(1)
        assert sum(part["share"] for part in proved) == pytest.approx(answer["explained"])
        assert len(answer["proofs"]) <= proofs


def test_removing_the_top_proofs_facts_lowers_the_score(model, world):
    stored, missing = world(0)
    for person, _, country in missing:
        query = f"citizenOf({person}, {country})"
        [answer] = model.ask(query)
        rest = model.using(graph=set(stored) - set(answer.proofs[0].facts))
        [lowered] = rest.ask(query)
        assert lowered.score < answer.score
        assert lowered.probability < answer.probability / 2


def test_a_stored_fact_is_its_own_proof_unless_it_is_judged_as_new(model, world):
    stored = world(0)[0]
    fact = next(fact for fact in stored if fact[1] == "citizenOf")
    query = f"citizenOf({fact[0]}, {fact[2]})"
    [certain], [judged] = model.ask(query), model.ask(query, proofs=100, new=True)
    assert (certain.score, certain.proofs[0].rule, certain.proofs[0].facts) == (1, None, [fact])
    assert certain.stored
    assert judged.stored
    assert all(fact not in proof.facts for proof in judged.proofs)
    [without] = model.using(graph=set(stored) - {fact}).ask(query)
    assert judged.score == pytest.approx(without.score, rel=1e-4)
    assert fact[2] not in [a.entity for a in model.ask(f"citizenOf({fact[0]}, X)", new=True)]


def test_a_false_fact_is_improbable(model, world):
    person, _, country = next(fact for fact in world(0)[0] if fact[1] == "citizenOf")
    wrong = [f"land{n}" for n in range(6) if f"land{n}" != country]
    assert max(model.ask(f"citizenOf({person}, {land})")[0].probability for land in wrong) < 0.1


def test_a_second_answer_is_doubted_where_a_relation_has_one(model, world):
    fact = next(fact for fact in world(0)[0] if fact[1] == "citizenOf")
    person = fact[0]
    moved = model.using(add=[(person, "livesIn", "port"), ("port", "in", "atlantis")])
    moved = moved.using(add=[("newcomer", "livesIn", "port")])
    [second], [first] = (moved.ask(f"citizenOf({who}, atlantis)") for who in (person, "newcomer"))
    assert second.probability < first.probability / 5
    assert (second.conflicts, first.conflicts) == ([fact], [])
    assert f"conflicts with citizenOf({person}, {fact[2]})" in str(second)


def test_evaluate_ranks_by_the_scores_that_ask_gives(model, world):
    stored, missing = world(0)
    test = [*missing[:4], ("p1", "knows", "p77"), ("p2", "livesIn", "town9")]
    true, found = {*stored, *test}, []
    for s, r, o in test:
        for query, answer in ((f"{r}({s}, X)", o), (f"{r}(X, {o})", s)):
            answers = model.ask(query, top=999, proofs=0)
            assert [a.score for a in answers] == sorted((a.score for a in answers), reverse=True)
            own = next(a.score for a in answers if a.entity == answer)
            others = [a.score for a in answers if a.fact not in true]
            found.append(1 + sum(x > own for x in others) + others.count(own) / 2)
            by_name = dict(zip(model.entities, model.scores([query])[0], strict=True))
            assert by_name == pytest.approx({a.entity: a.score for a in answers})
    assert model.evaluate(test).mrr == pytest.approx(np.mean(1 / np.array(found)))


def test_known_facts_are_filtered(model, world):
    missing = world(0)[1]
    together = model.evaluate(missing).mrr
    alone = np.mean([model.evaluate([fact], known=[missing]).mrr for fact in missing])
    assert alone == pytest.approx(together)
    assert np.mean([model.evaluate([fact]).mrr for fact in missing]) < together


def test_unseen_names_count_at_their_tied_rank_and_are_reported(model, caplog):
    result = model.evaluate([("p1", "citizenOf", "atlantis"), ("p1", "hates", "p2")])
    assert (result.triples, result.unseen) == (2, 2)
    assert result.mrr == pytest.approx(2 / (len(model.entities) + 1))
    assert "2 of 2 test facts name" in caplog.text


def test_predict_lists_the_missing_facts_first(model, world):
    missing = world(0)[1]
    found = list(model.predict(top=len(missing) + 5))
    assert {answer.fact for answer in found[: len(missing)]} == set(missing)
    assert not any(answer.stored for answer in found)
    assert np.all(np.diff([answer.probability for answer in found]) <= 1e-5)
    assert {answer.fact[1] for answer in model.predict(top=3, relation="knows")} == {"knows"}


def test_predict_finds_the_same_facts_when_it_must_screen_its_queries(model, world, monkeypatch):
    monkeypatch.setattr(prediction, "_FIRST_QUERIES", 1)
    assert {answer.fact for answer in model.predict(top=12)} == set(world(0)[1])


def test_screening_in_parts_puts_the_queries_in_the_same_order(model, monkeypatch):
    def order():
        probabilities = model._answerer.probabilities
        jobs = [prediction._Job(d, probabilities.features.sources(d)) for d in range(4)]
        return [job.sources.tolist() for job in prediction._in_order(probabilities, jobs, ALONE)]

    whole = order()
    monkeypatch.setattr(prediction, "_SCREENED_AT_ONCE", 3)
    assert order() == whole != [sorted(sources) for sources in whole]


def test_predict_agrees_with_asking_about_every_fact(model):
    towns = [name for name in model.entities if name.startswith("town")]
    asked = model.ask_many((f"in({s}, {o})" for s in towns for o in model.entities), proofs=0)
    expected = sorted((answer.probability for [answer] in asked if not answer.stored), reverse=True)
    found = [a for a in model.predict(top=200, relation="in", proofs=0) if a.fact[0] in towns]
    assert len(found) > 20
    np.testing.assert_allclose([a.probability for a in found], expected[: len(found)], rtol=1e-3)


def test_predict_does_not_take_a_country_for_a_city():
    model = datalog.train(example("datalog/geography.tsv"))
    countries = {o for _, r, o in model.facts if r == "cityOf"}
    found = [answer.fact for answer in model.predict(top=15, proofs=0)]
    assert ("vienna", "cityOf", "austria") in found
    assert [fact for fact in found if fact[1] == "cityOf" and fact[0] in countries] == []


def films(prequels):
    """Pairs of films by one writer, of which only the first few are prequel and sequel."""
    written = [(f"{part}{n}", "by", f"writer{n}") for n in range(150) for part in ("old", "new")]
    return written + [(f"new{n}", "prequel", f"old{n}") for n in range(prequels)]


def test_a_small_relation_is_not_expected_to_lack_more_than_the_whole_graph():
    model = datalog.train(films(20))
    found = list(model.predict(top=400, relation="prequel", proofs=0))
    assert model.ask("prequel(new99, X)")[0].entity == "old99"
    assert sum(answer.probability for answer in found) < model.summary.missing


def test_known_rules_may_add_any_number_of_facts():
    model = datalog.train(films(20), rules="colleague(X, Y) :- by(X, Z), by(Y, Z).")
    assert model.ask("colleague(new99, old99)")[0].probability > 0.5


def test_added_facts_serve_a_new_entity(model):
    wider = model.using(add=[("newcomer", "livesIn", "town3"), ("newcomer", "owns", "boat")])
    assert wider.ask("citizenOf(newcomer, X)")[0].entity == "land3"
    assert wider.ask("owns(X, boat)")[0].stored
    with pytest.raises(MollifierError, match="unknown entity 'newcomer'"):
        model.ask("citizenOf(newcomer, X)")


def test_another_graph_takes_the_place_of_the_first(model, world):
    stored, missing = world(1, prefix="new_")
    other = model.using(graph=stored)
    assert other.evaluate(missing).mrr > 0.95
    assert all(
        a.entity.startswith("new_") for a in other.ask("knows(new_p0, X)", top=999, proofs=0)
    )


def test_labels_are_shown_and_accepted(model):
    labelled = model.using(labels={"p0": "Ada", "p1": "Twin", "p2": "Twin", "citizenOf": "holds"})
    [answer] = labelled.ask("holds(Ada, X)", top=1)
    assert answer.fact[:2] == ("p0", "citizenOf")
    assert str(answer).startswith("holds(Ada, land")
    assert str(labelled.rules(relation="holds")[0]).startswith("holds(X, Y) :- ")
    with pytest.raises(MollifierError, match=r"ambiguous.*'p1', 'p2'"):
        labelled.ask("knows('Twin', X)")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("citizenof(p0, X)", "unknown relation 'citizenof'. Did you mean 'citizenOf'"),
        ("in(twon3, X)", "unknown entity 'twon3'. Did you mean 'town3'"),
        ("in(Town3, X)", "unknown entity 'Town3'. Did you mean 'town3'"),
        ("in(X, Y)", "two variables"),
        ("in(town3)", "two arguments, not 1"),
    ],
)
def test_a_bad_query_says_what_to_try(model, query, message):
    with pytest.raises(MollifierError, match=message):
        model.ask(query)


def test_a_saved_model_gives_the_same_answers(model, model_file):
    loaded = datalog.load(model_file)
    assert loaded.summary == model.summary
    for query in QUERIES:
        assert loaded.ask(query) == model.ask(query)


def test_a_used_model_pickles(model):
    before = model.ask(QUERIES[0])
    assert pickle.loads(pickle.dumps(model)).ask(QUERIES[0]) == before


def test_added_and_removed_facts_come_back_sorted(model, world, caplog):
    stored, added = world(0)[0], [("aaron", "livesIn", "town3"), ("p1", "adores", "aaron")]
    gone = [*stored[:2], ("p1", "knows", "nobody")]
    facts = model.using(add=added, remove=gone).facts
    expected = datalog.read(stored[2:] + added)
    assert (facts.entities, facts.relations) == (expected.entities, expected.relations)
    np.testing.assert_array_equal(facts.triples, expected.triples)
    assert "1 of the 3 facts to remove are not stored" in caplog.text


def test_the_relation_between_two_entities_can_be_asked(model, world, monkeypatch):
    fact = world(0)[1][0]
    query = f"?({fact[0]}, {fact[2]})"
    assert model.ask(query)[0].fact == fact
    assert sorted(answer.relation for answer in model.ask(query)) == list(model.facts.relations)
    assert model.ask("?(town0, land0)")[0].stored
    assert "in" not in [answer.relation for answer in model.ask("?(town0, land0)", new=True)]
    monkeypatch.setattr(answering, "_RELATIONS_TO_TRY", 1)
    assert model.ask(query, top=1)[0].fact == fact


def test_candidates_and_a_least_probability_narrow_the_answers(model, world, caplog):
    missing, lands = world(0)[1], ["land1", "land2"]
    found = model.predict(top=None, min_probability=0.3, candidates=[*lands, "atlantis"])
    assert {answer.fact for answer in found} == {fact for fact in missing if fact[2] in lands}
    assert "1 candidates are unknown, such as 'atlantis'" in caplog.text
    everyone = {answer.entity: answer.score for answer in model.ask("citizenOf(p0, X)", top=999)}
    narrowed = model.ask("citizenOf(p0, X)", candidates=lands)
    assert {a.entity: a.score for a in narrowed} == {land: everyone[land] for land in lands}
    assert len(model.ask("citizenOf(p0, X)", min_probability=0.3)) == 1


def test_many_queries_are_answered_as_each_would_be_alone(model, world):
    stored, missing = world(0)
    checks = [f"{r}({s}, {o})" for s, r, o in [*missing[:3], stored[0], ("p3", "knows", "p3")]]
    queries = [checks[0], "in(nowhere, X)", QUERIES[1], *checks[1:]]
    found = list(model.ask_many(queries, proofs=1))
    assert "unknown entity 'nowhere'" in str(found.pop(1))
    for query, answers in zip([queries[0], *queries[2:]], found, strict=True):
        alone = model.ask(query, proofs=1)
        assert [(a.fact, a.stored) for a in answers] == [(a.fact, a.stored) for a in alone]
        assert [a.probability for a in answers] == pytest.approx(
            [a.probability for a in alone], 1e-3
        )


def test_a_word_that_fits_two_entities_means_the_one_that_suits_the_relation(model):
    labelled = model.using(labels={"town3": "Lincoln", "p3": "Lincoln", "p4": "land1"})
    assert labelled.ask("in(Lincoln, X)")[0].fact[0] == "town3"
    assert labelled.ask("livesIn(Lincoln, X)")[0].fact[0] == "p3"
    assert labelled.ask("livesIn(land1, X)")[0].fact[0] == "p4"
    assert labelled.ask("in(X, land1)")[0].fact[2] == "land1"


def test_the_blank_nodes_of_an_added_file_are_its_own(tmp_path):
    pytest.importorskip("pyoxigraph")
    for name in "ab":
        (tmp_path / f"{name}.nt").write_text(f"_:x <urn:r> <urn:{name}> .\n")
    facts = datalog.train(tmp_path / "a.nt").using(add=tmp_path / "b.nt").facts
    assert len({subject for subject, _, _ in facts}) == 2


def test_of_very_many_sources_the_largest_relations_give_up_theirs():
    jobs = [prediction._Job(d, np.arange(n)) for d, n in enumerate([90_000, 500, 40_000])]
    assert prediction._thinned(jobs, 200_000) == jobs
    large, small, middling = (job.sources for job in prediction._thinned(jobs, 21_000))
    assert (len(large), len(small), len(middling)) == (10_240, 500, 10_240)
    assert (len(set(large)), large[-1]) == (10_240, 89_999)
