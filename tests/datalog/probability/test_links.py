"""Probabilities on graphs whose missing facts are known, and what a review does to them."""

import itertools

import numpy as np
import pytest

from mollifier import MollifierError, datalog
from mollifier._runtime.datasets import example
from mollifier._runtime.records import state_of
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._training import weighing

QUICK = {"without": "soft", "examples": 4000}


def companies(seed):
    """People, of whom most live where they work and some have no employer. A tenth is missing."""
    rng, facts = np.random.default_rng(seed), []
    for n in range(1200):
        firm = rng.integers(120)
        town = firm % 30 if rng.random() < 0.75 else rng.integers(30)
        tongue = town % 8 if rng.random() < 0.95 else rng.integers(8)
        facts += [(f"p{n}", "livesIn", f"town{town}"), (f"p{n}", "speaks", f"tongue{tongue}")]
        facts += [(f"p{n}", "worksFor", f"firm{firm}")] * (n % 5 > 0)
    facts += [(f"firm{n}", "basedIn", f"town{n % 30}") for n in range(120)]
    hidden = rng.random(len(facts)) < 0.1
    return [*itertools.compress(facts, ~hidden)], {*itertools.compress(facts, hidden)}


@pytest.mark.parametrize("seed", range(2))
def test_claims_match_what_is_right_when_facts_are_hidden_at_random(seed):
    stored, missing = companies(seed)
    model = datalog.train(stored, settings=QUICK, seed=seed)
    found = list(model.predict(top=400, proofs=0, missing=len(missing)))
    right = np.array([answer.fact in missing for answer in found])
    claimed = np.array([answer.probability for answer in found])
    for top in (100, 400):
        assert claimed[:top].mean() == pytest.approx(right[:top].mean(), abs=0.08)
    assert right[:100].mean() > 0.85 > 0.6 > right.mean()


def test_claims_about_a_small_table_are_steady_between_seeds():
    models = (datalog.train(example("datalog/geography.tsv"), seed=seed) for seed in range(3))
    claims = [
        np.mean([a.probability for a in m.predict(top=6, proofs=0, missing=6)]) for m in models
    ]
    assert 0.85 < min(claims) <= max(claims) < min(claims) + 0.05


def test_someone_who_married_in_is_not_given_a_mother_in_law():
    """Each child marries a stranger, who has neither parent. Three couples are siblings."""
    facts, strangers = [], {f"s{n}" for n in range(3, 600)}
    for n in range(600):
        facts += [(f"c{n}", "father", f"f{n // 3}"), (f"c{n}", "mother", f"m{n // 3}")]
        facts += [(f"c{n}", "spouse", f"s{n}" if n >= 3 else f"c{(n + 1) % 3}")]
    facts += [(f"f{n}", "spouse", f"m{n}") for n in range(200)]
    missing = {(f"c{n}", "mother", f"m{n // 3}") for n in range(30, 600, 60)}
    model = datalog.train([fact for fact in facts if fact not in missing], settings=QUICK)
    found = list(model.predict(top=30, relation="mother", proofs=0))
    assert {answer.fact for answer in found[:10]} == missing
    in_laws = {(name, "mother", f"m{int(name[1:]) // 3}") for name in strangers}
    assert not in_laws & {answer.fact for answer in found}
    assert found[9].probability > 0.8 > 0.05 > found[10].probability


def test_no_figure_is_given_when_time_runs_out_after_a_few_facts(world, monkeypatch, caplog):
    monkeypatch.setattr(weighing, "rounds", lambda *_: [slice(1)])
    with caplog.at_level("INFO", "mollifier"):
        summary = datalog.train(world(0)[0], settings=QUICK).summary
    assert (summary.curve, summary.quality, summary.first_right) == ([], {}, {})
    assert "Too few validation facts" in caplog.text


def test_a_row_with_no_link_is_not_taken_for_a_row_of_another_table(tmp_path):
    songs = [f"{n},song about thing{n % 50} and thing{n % 7},{n % 20}" for n in range(200)]
    lists = [f"{n},list about thing{n}" for n in range(22)]  # The last two hold no song.
    (tmp_path / "songs.csv").write_text("\n".join(["id,title,list_id", *songs]))
    (tmp_path / "lists.csv").write_text("\n".join(["id,title", *lists]))
    model = datalog.train(tmp_path, settings={"evidence": "priors,text"})
    graph, features = model._graph, model._answerer.probabilities.features
    song, empty = (graph.entity_numbers[name] for name in ("songs/3", "lists/21"))
    triples = np.array([[song, 0, empty], [empty, 0, graph.entity_numbers["lists/2"]]])
    assert features.are_misplaced(triples).tolist() == [False, True]


def test_a_saved_model_must_name_exactly_its_features(model):
    learned = model._learned
    state = state_of(learned.probability)
    assert (
        LinkModel.restore(state, learned.weights).restatements == learned.probability.restatements
    )
    state.details["logistic"]["names"][1] = "log odds"
    with pytest.raises(ValueError, match="'log odds', 'log score'"):
        LinkModel.restore(state, learned.weights)


@pytest.fixture(scope="module")
def clubs():
    """People who met most members of a small club, and few of a large one. A tenth is missing."""
    rng = np.random.default_rng(0)
    club = [n // 5 for n in range(300)] + [100 + n // 15 for n in range(300)]
    pairs = [(a, b) for a in range(600) for b in range(600) if a != b and club[a] == club[b]]
    met = [(f"p{a}", "met", f"p{b}") for a, b in pairs if a < 300 or rng.random() < 0.5]
    members = [(f"p{n}", "in", f"club{each}") for n, each in enumerate(club)]
    facts = [(met + members)[n] for n in rng.permutation(len(met) + len(members))]
    cut = len(facts) // 10
    return datalog.train(facts[cut:], settings=QUICK), set(facts[:cut])


@pytest.mark.parametrize("part", [slice(150), slice(150, 2000)], ids=["sure", "doubtful"])
def test_probabilities_match_the_share_that_is_true(clubs, part):
    model, missing = clubs
    found = list(model.predict(top=2000, proofs=0, missing=len(missing)))[part]
    right = np.mean([answer.fact in missing for answer in found])
    assert np.mean([answer.probability for answer in found]) == pytest.approx(right, abs=0.12)
    assert right > 0.9 if part.start is None else right < 0.2


def test_a_fact_has_one_probability_however_it_is_asked_for(clubs):
    model, options = clubs[0], {"missing": 200, "proofs": 0}
    for found in list(model.predict(top=400, **options))[::80]:
        subject, relation, object_ = found.fact
        queries = [f"{relation}({subject}, {end})" for end in ("X", object_)]
        queries += [f"{relation}(X, {object_})", f"?({subject}, {object_})"]
        for query in queries:
            [same] = [a for a in model.ask(query, top=50, **options) if a.fact == found.fact]
            assert same.probability == pytest.approx(found.probability, rel=1e-3)


def test_probabilities_follow_the_number_that_is_missing(clubs):
    model = clubs[0]
    answer = list(model.predict(top=500, proofs=0))[-1]
    query = "{1}({0}, {2})".format(*answer.fact)
    few, more, assumed = (model.ask(query, missing=n)[0] for n in (50, 100, model.summary.missing))
    assert more.probability == pytest.approx(2 * few.probability, rel=0.05)
    assert more.score == few.score
    assert assumed.probability == pytest.approx(answer.probability, rel=0.01)
    with pytest.raises(MollifierError, match="missing above 0"):
        model.ask(query, missing=0)


def test_the_summarys_calibration_is_near_the_diagonal(clubs):
    bins = [each for each in clubs[0].summary.calibration if each[2] > 100]
    assert len(bins) >= 3
    assert all(abs(claimed - true) < 0.15 for claimed, true, _ in bins)


def test_validation_facts_that_are_not_stored_count_as_missing(clubs):
    model, missing = clubs
    again = datalog.train(model.facts, valid=sorted(missing)[::2], settings=QUICK)
    found = list(again.predict(top=150, proofs=0, missing=len(missing)))
    assert np.mean([answer.fact in missing for answer in found]) > 0.9
    assert np.mean([answer.probability for answer in found]) > 0.8


def test_answers_that_exclude_one_another_add_up_to_no_more_than_one():
    """Only one person lacks a sex, so far fewer facts are missing than is assumed."""
    people = [(f"p{n}", "sex", "FM"[n % 2]) for n in range(1, 400)]
    model = datalog.train([*people, *((f"p{n}", "in", f"club{n % 7}") for n in range(400))])
    first, second = model.ask("sex(p0, X)", top=2)
    assert {first.entity, second.entity} == {"F", "M"}
    assert 0.6 < first.probability + second.probability <= 1.001
    [other] = model.ask("sex(p1, 'F')")
    assert (other.score > 0.9, other.probability < 0.02) == (True, True)


def test_negatives_are_never_predicted(model, world):
    denied, *others = world(0)[1]
    query = "{1}({0}, {2})".format(*denied)
    for told in (model.using(negatives=[denied]), datalog.train(world(0)[0], negatives=[denied])):
        assert {answer.fact for answer in told.predict(top=50)} & {denied, *others} == set(others)
        assert denied not in [a.fact for a in told.ask(f"citizenOf({denied[0]}, X)", top=999)]
        assert (told.ask(query)[0].probability, told.ask(query)[0].score) == (0, 0)
        assert told.using(add=[denied]).ask(query)[0].stored


def test_negatives_teach_which_of_two_rules_is_wrong():
    """Two rules fit the stored facts equally, and each concludes twenty more."""
    facts = [(f"a{n}", "goal", f"b{n}") for n in range(60)]
    facts += [(f"a{n}", "good", f"b{n}") for n in [*range(45), *range(100, 120)]]
    facts += [(f"a{n}", "bad", f"b{n}") for n in [*range(15, 60), *range(200, 220)]]
    negatives = [(f"a{n}", "goal", f"b{n}") for n in range(200, 215)]

    def contrast(model):
        [good], [bad] = (model.ask(f"goal(a{n}, b{n})") for n in (119, 219))
        return good.probability / bad.probability

    def weight(model, body):
        rules = model.rules(relation="goal")
        return next(rule.weight for rule in rules if rule.rule == f"goal(X, Y) :- {body}(X, Y)")

    before, after = datalog.train(facts), datalog.train(facts, negatives=negatives)
    assert contrast(after) > 2 * contrast(before)
    assert weight(after, "good") > 1.5 * weight(after, "bad")


def test_a_target_gets_all_the_effort(world):
    stored, missing = world(0)
    model = datalog.train(stored, target="citizenOf")
    mined = [rule for rule in model.rules(top=None) if rule.kind == "rules"]
    assert {rule.clause.head.predicate for rule in mined} == {"citizenOf"}
    assert {answer.fact for answer in model.predict(top=12)} == set(missing)
    assert {answer.relation for answer in model.predict(top=100)} == {"citizenOf"}
    with pytest.raises(MollifierError, match="Did you mean 'citizenOf'"):
        datalog.train(stored, target=["citizenof"])
