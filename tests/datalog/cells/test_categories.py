"""Empty cells of categories: their distributions, their proofs, and where nothing belongs."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from mollifier import datalog
from mollifier.datalog._cells import peers
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._cells.peers import PeerRule


def emptied(frame, column, rows):
    return frame.with_columns(frame[column].clone().scatter(rows, None))


def keyed(**columns):
    count = len(next(iter(columns.values())))
    return pl.DataFrame({"id": [f"r{n}" for n in range(count)], **columns})


def birds(seed, count=600):
    """A bird is large if it is heavy and long in the bill, but one in ten is labelled at random."""
    rng = np.random.default_rng(seed)
    weight, bill = rng.uniform(2, 6, count).round(2), rng.uniform(30, 60, count).round(1)
    is_large = np.where(
        rng.random(count) < 0.1, rng.random(count) < 0.5, (weight > 4) & (bill > 40)
    )
    noise = rng.choice(["red", "green", "blue"], count)
    return keyed(weight=weight, bill=bill, ring=noise, size=np.where(is_large, "large", "small"))


@pytest.fixture(scope="module")
def towns():
    """The city fixes the country, and only two countries have states."""
    cities = [n % 24 for n in range(240)]
    frame = keyed(
        city=[f"city {'abcdefghijklmnopqrstuvwx'[c]}" for c in cities],
        country=[["Brazil", "Mexico", "France", "Ghana"][c % 4] for c in cities],
        state=[f"state {'abcdefgh'[c % 8]}" if c % 4 < 2 else None for c in cities],
    )
    holes = emptied(emptied(frame, "country", range(0, 240, 11)), "state", [1, 24])
    return frame, datalog.train([], nodes=holes, threads=1)


def test_a_cell_that_another_fixes_is_claimed_surely(towns):
    frame, model = towns
    found = list(model.predict(relation="country", top=None, min_probability=0.9))
    truth = dict(frame.select("id", "country").rows())
    assert len(found) == 22
    assert all(answer.entity == truth[answer.fact[0]] for answer in found)


def test_answers_are_a_distribution_over_the_column_s_values(towns):
    answers = towns[1].ask("country(r11, X)", top=99)
    assert {answer.entity for answer in answers} == {"Brazil", "Mexico", "France", "Ghana"}
    assert 0.98 < sum(answer.probability for answer in answers) <= 1
    [checked] = towns[1].ask("country(r11, 'Ghana')")
    assert checked.probability == pytest.approx(answers[0].probability)
    assert towns[1].ask("country(X, 'Ghana')", new=True)[0].probability > 0.9
    [row] = towns[1].scores(["country(r11, X)"])
    assert row[list(towns[1].entities).index("Ghana")] == pytest.approx(answers[0].score)


def test_a_query_with_several_goals_uses_the_same_probability(towns):
    [alone] = towns[1].ask("country(r11, X)", top=1)
    [joined] = towns[1].ask("country(r11, C), country(r3, C)", top=1)
    assert joined.probability == pytest.approx(alone.probability)


def test_the_terms_add_up_to_the_score_and_proofs_hold_stored_facts(towns):
    stored = set(towns[1].facts)
    for answer in towns[1].ask("country(r11, X)", proofs=2):
        terms = [*answer.proofs, *answer.other_proofs, *answer.priors, *answer.against]
        total = sum(term.weight for term in terms)
        assert total == pytest.approx(math.log(answer.score) + answer.normaliser, abs=1e-4)
        assert {fact for proof in answer.proofs for fact in proof.facts} <= stored


def test_a_cell_that_does_not_apply_stays_empty(towns):
    _, model = towns
    found = {answer.fact[0]: answer.entity for answer in model.predict(relation="state", top=999)}
    assert found == {"r1": "state b", "r24": "state a"}
    assert model.ask("state(r2, X)")[0].probability < 0.1


def test_a_stored_cell_excludes_other_values_and_a_refuted_one_is_not_offered(towns):
    _, model = towns
    [other] = model.ask("country(r1, 'Ghana')")
    assert (other.probability, other.conflicts) == (0, [("r1", "country", "Mexico")])
    assert model.ask("country(r1, 'Mexico')", new=True)[0].probability > 0.9
    refuted = model.using(negatives=[("r11", "country", "Ghana")])
    assert "Ghana" not in [answer.entity for answer in refuted.ask("country(r11, X)")]


def test_a_saved_model_answers_alike_without_learning_again(towns, tmp_path, monkeypatch):
    towns[1].save(tmp_path / "model")
    monkeypatch.delattr(Cells, "_learn")
    opened = datalog.load(tmp_path / "model")
    assert opened.ask("country(r11, X)") == towns[1].ask("country(r11, X)")


@pytest.mark.parametrize("seed", range(2))
def test_thresholds_are_found_and_claims_match_the_share_right(seed):
    frame = birds(seed)
    cells = Cells(datalog.read(emptied(frame, "size", range(0, 600, 3))), seed=seed)
    found = cells.suggest("size")
    right = np.mean(found.values == frame["size"].to_numpy()[found.rows])
    assert right > 0.88
    assert found.probabilities.mean() == pytest.approx(right, abs=0.05)
    large = np.flatnonzero(found.values == "large")[:5]
    for answer in cells.answers("size", found.rows[large], found.values[large], proofs=2):
        assert {rule.name for rule in answer.rules[:2]} == {"weight", "bill"}
        assert any(" > " in proof.rule for proof in answer.proofs)


def test_a_column_of_noise_is_left_alone():
    cells = Cells(datalog.read(emptied(birds(0), "ring", range(0, 600, 3))))
    found = cells.suggest("ring")
    assert "commonest" in found.left
    assert found.probabilities.max() < 0.55


def test_cells_that_are_empty_in_blocks_are_not_overclaimed():
    """An order's lines share a warehouse, and whole orders lack it."""
    rng = np.random.default_rng(0)
    orders = np.repeat(np.arange(300), 3)
    warehouses = rng.choice(["north", "south", "east"], 300)[orders]
    frame = keyed(batch=[f"b{n}" for n in orders], warehouse=warehouses)
    found = Cells(
        datalog.read(emptied(frame, "warehouse", np.flatnonzero(orders % 4 == 0)))
    ).suggest("warehouse")
    assert found.quality.quality < 0.6
    assert found.probabilities.max() < 0.6


def test_the_head_of_a_firm_has_no_manager():
    managers = [None, *(f"r{(n - 1) // 3}" for n in range(1, 60))]
    cells = Cells(datalog.read([], nodes=emptied(keyed(manager=managers), "manager", [50])))
    assert cells.suggest("manager").applies.tolist() == [False, True]


def test_words_tell_a_class_and_are_its_proof():
    rng = np.random.default_rng(0)
    topics = rng.choice(["sound", "mail"], 120)
    own = {"sound": ["audio", "mixer", "player"], "mail": ["inbox", "spam", "letters"]}
    texts = [f"a small {rng.choice(own[t])} tool, number {n}" for n, t in enumerate(topics)]
    cells = Cells(datalog.read(emptied(keyed(text=texts, topic=topics), "topic", range(20))))
    found = cells.suggest("topic")
    assert found.values.tolist() == topics[:20].tolist()
    [answer] = cells.answers("topic", found.rows[:1], found.values[:1])
    assert answer.proofs[0].facts == [("r0", "text", texts[0])]


@pytest.mark.parametrize("with_units", [False, True])
def test_votes_agree_with_counting_each_pair_of_rows(with_units):
    rng = np.random.default_rng(0)
    tags = ["|".join(rng.choice(list("abcdefgh"), 2, replace=False)) for _ in range(40)]
    frame = emptied(keyed(tags=tags, kind=rng.choice(["x", "y", "z"], 40)), "kind", range(5))
    clues = Cells(datalog.read([], nodes=frame, types="tags=list")).clues("kind")
    units = np.arange(40) // 3 if with_units else np.arange(40)
    clues = replace(clues, units=units if with_units else None)
    given = (clues.lent[:, None] == np.arange(3)).astype(float)
    holds = clues.ties["tags"].holds.toarray()
    shared = holds / np.sqrt(given.sum(axis=1) @ holds) @ holds.T * (units != units[:, None])
    votes, totals = PeerRule("tags", "shared").totals(clues, csr_array(given), np.arange(40))
    np.testing.assert_allclose(votes.toarray(), shared @ given, atol=1e-6)
    np.testing.assert_allclose(totals, shared @ given.sum(axis=1), atol=1e-6)
    assert peers.commonest(csr_array([[1, 3, 2]]), 2).toarray().tolist() == [[0, 3, 2]]


def test_a_model_serves_new_rows_of_a_table_with_lists():
    frame = keyed(tags=["a|b", "c|d"] * 20, kind=["x", "y"] * 20)
    cells = Cells(datalog.read([], nodes=frame, types="tags=list"))
    cells.learn(["kind"])
    other = cells.over(datalog.read([], nodes=emptied(frame, "kind", [0, 1]), types="tags=list"))
    assert other.suggest("kind").values.tolist() == ["x", "y"]


def test_a_link_is_found_two_steps_away():
    """Each couple has one child, so no sibling gives its father away."""
    rows = []
    for n in range(40):
        rows += [(f"m{n}", None, None, f"f{n}"), (f"f{n}", None, None, f"m{n}")]
        rows += [(f"c{n}", f"m{n}", f"f{n}" if n >= 5 else None, None)]
    frame = pl.DataFrame(rows, ["id", "mother", "father", "spouse"], orient="row")
    cells = Cells(datalog.read([], nodes=frame))
    names, classes, chances = cells.distribution("father", np.array([2]))
    assert (names[classes[0, 0]], chances[0, 0] > 0.8) == ("f0", True)
    [answer] = cells.answers("father", np.array([2]), ["f0"])
    assert answer.proofs[0].facts == [("c0", "mother", "m0"), ("m0", "spouse", "f0")]
    assert cells.distribution("father", np.array([0])).probabilities[0, 0] < 0.2


def test_the_nearest_places_tell_a_region():
    rng = np.random.default_rng(0)
    centres, regions = rng.uniform(-60, 60, (80, 2)), np.arange(400) % 80
    lat, lon = (centres[regions] + rng.normal(0, 0.3, (400, 2))).T.round(3)
    frame = keyed(lat=lat, lon=lon, region=[f"area {n}" for n in regions])
    found = Cells(datalog.read(emptied(frame, "region", range(40)))).suggest("region")
    assert np.mean(found.values == frame["region"].to_numpy()[:40]) > 0.9


@pytest.mark.parametrize(("rows", "applies"), [(range(60), False), (range(140, 200), True)])
def test_a_cell_that_was_not_yet_recorded_stays_empty_and_a_new_one_does_not(rows, applies):
    frame = keyed(day=[f"{1800 + n}-05-01" for n in range(200)], kind=["x", "y"] * 100)
    found = Cells(datalog.read([], nodes=emptied(frame, "kind", rows))).suggest("kind")
    assert found.applies.tolist() == [applies] * 60
