"""Numbers and dates as answers."""

import json
import random
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from mollifier import MollifierError, datalog
from mollifier.cli import main
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._graph.dates import years_of
from mollifier.datalog._graph.facts import Attribute, Facts

QUICK = {"settings": {"evidence": "priors"}, "threads": 1}


def with_values(facts, **columns):
    values = {name: Attribute(of, name in ("born", "died")) for name, of in columns.items()}
    return replace(Facts.of(facts), values=values)


def hiding(of, share, seed=0):
    """The values that are kept, and those that are hidden."""
    hidden = set(random.Random(seed).sample(sorted(of), round(share * len(of))))
    return tuple({k: v for k, v in of.items() if (k in hidden) == side} for side in (False, True))


def measured(facts, attribute, hidden):
    """The estimates of the hidden values, those values, and the share that intervals cover."""
    cells, true = Cells(facts), np.array([*hidden.values()])
    found, rows = cells.suggest(attribute), cells.columns[attribute][0].rows.to_list()
    places = found.rows.searchsorted([rows.index(name) for name in hidden])
    shown = years_of if facts.values[attribute].is_date else np.asarray
    values, lows, highs = (shown(each[places]) for each in (found.values, found.low, found.high))
    return values, true, np.mean((lows <= true) & (true <= highs))


def towns(seed, count=400):
    """Population is skewed: it is an area times the density of the town's region."""
    rng = random.Random(seed)
    density = [rng.lognormvariate(4, 1) for _ in range(12)]
    facts = [(f"t{n}", "region", f"r{n % 12}") for n in range(count)]
    area = {f"t{n}": rng.lognormvariate(3, 1) for n in range(count)}
    people = {t: a * density[int(t[1:]) % 12] * rng.lognormvariate(0, 0.1) for t, a in area.items()}
    return facts, area, people


@pytest.fixture(scope="module")
def model(family):
    facts, born = family(0)
    facts += [("a", "mother", "b"), ("b", "mother", "c"), ("c", "mother", "ann")]
    facts += [(person, "sex", "female") for person, _, _ in facts]
    return datalog.train(
        with_values([*facts, ("ann", "mother", "z")], born=born | {"ann": 1800}), **QUICK
    )


def test_a_stored_value_is_certain_unless_it_is_judged_as_new(model):
    [stored] = model.ask("born(ann, X)")
    assert (stored.value, stored.interval, stored.probability) == (1800, (1800, 1800), 1)
    assert str(stored) == "born(ann, 1800)  [stored]"
    [true], [judged] = (model.ask("born(p50, X)", new=new) for new in (False, True))
    assert judged.stored
    assert 0 < abs(judged.value - true.value) < 10


def test_an_estimate_passes_through_relatives_without_values(model):
    near, far = (model.ask(f"born({name}, X)")[0] for name in "ca")
    assert near.value == pytest.approx(1828, abs=2)
    assert far.value == pytest.approx(1884, abs=5)
    assert far.proofs[0].facts == [
        ("a", "mother", "b"),
        ("b", "mother", "c"),
        ("c", "mother", "ann"),
        ("ann", "born", "1800"),
    ]
    assert re.search("born is usually 2[78] years after that of the mother", str(near))
    assert f"born(c, {near.entity})" in near._repr_html_()


def test_the_estimate_is_the_weighted_mean_of_what_its_proofs_suggest():
    facts, area, people = towns(0, 200)
    model = datalog.train(with_values(facts, area=area, people=hiding(people, 0.1)[0]), **QUICK)
    for answer in model.predict(relation="people", proofs=99):
        assert len(answer.proofs) > 1
        assert sum(proof.weight for proof in answer.proofs) == pytest.approx(1)
        assert sum(p.weight * p.value for p in answer.proofs) == pytest.approx(answer.value)


def test_predict_lists_the_missing_cells_of_the_entities_that_should_have_one(model):
    frame = model.predict(relation="born").to_frame()
    assert sorted(frame["subject"]) == ["a", "b", "c", "z"]
    assert (frame["high"] - frame["low"]).is_sorted()
    assert frame["value"].to_list() == pytest.approx(
        [model.ask(f"born({name}, X)")[0].value for name in frame["subject"]]
    )


def test_added_values_are_used_without_training_again(model):
    later = model.using(add=with_values([], born={"b": 1900}, height={"a": 1.7}))
    assert later.ask("born(a, X)")[0].value == pytest.approx(1928, abs=2)
    assert later.ask("height(b, X)")[0].value == pytest.approx(1.7)


def test_a_value_is_not_shown_as_the_entity_of_that_name(model):
    labelled = model.using(labels={"1800": "Somewhere", "1828": "Elsewhere"})
    for query in ("born(ann, X)", "born(c, X)"):
        [answer] = labelled.ask(query)
        assert (
            "where"
            not in f"{answer} {answer.to_row()} {answer._repr_html_().split('</style>')[-1]}"
        )


def test_the_command_gives_a_value_and_an_interval(model, tmp_path, capsys):
    model.save(path := tmp_path / "model")
    assert main(["datalog", "ask", str(path), "born(c, X)", "--json"]) == 0
    [answer] = json.loads(capsys.readouterr().out)["answers"]
    assert answer["interval"][0] < answer["value"] < answer["interval"][1]
    assert answer["proofs"][0]["rule"] == "born(X, Y) :- mother(X, P1), born(P1, V)"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("born(X, 1800)", "leave the value to a variable"),
        ("born(ann, 1800)", "leave the value to a variable"),
        ("born(nobody, X)", "unknown entity 'nobody'"),
        ("bron(ann, X)", "Did you mean 'born'"),
    ],
)
def test_a_faulty_query_gets_a_message(model, query, message):
    with pytest.raises(MollifierError, match=message):
        model.ask(query)


def test_intervals_cover_four_in_five_and_mistyped_years_do_little_harm(family):
    facts, born = family(3, 1000)
    kept, hidden = hiding(born, 0.3)
    mistyped = {person: year + 900 for person, year in hiding(kept, 0.02)[1].items()}
    values, true, covered = measured(with_values(facts, born=kept | mistyped), "born", hidden)
    assert np.median(np.abs(values - true)) < 3.3
    assert 0.72 < covered < 0.88


def test_a_skewed_quantity_follows_from_a_category_and_another_attribute():
    facts, area, people = towns(0)
    kept, hidden = hiding(people, 0.4)
    values, true, covered = measured(with_values(facts, area=area, people=kept), "people", hidden)
    assert np.abs(np.log(values / true)).mean() < 0.1
    assert 0.7 < covered < 0.9


def test_intervals_widen_for_entities_that_lack_every_attribute():
    facts, area, people = towns(1)
    (kept, hidden), (area, _) = hiding(people, 0.4), hiding(area, 0.4)
    assert 0.7 < measured(with_values(facts, area=area, people=kept), "people", hidden)[2] < 0.9


def test_a_total_follows_from_the_number_of_lines():
    facts = [(f"line{n}.{k}", "of", f"bill{n}") for n in range(60) for k in range(1 + n // 4)]
    kept, hidden = hiding({f"bill{n}": 3.0 * (1 + n // 4) for n in range(60)}, 0.2)
    values, true, _ = measured(with_values(facts, total=kept), "total", hidden)
    assert np.corrcoef(values, true)[0, 1] > 0.9


def test_tiny_numbers_are_not_rounded_away():
    facts, area, _ = towns(0, 60)
    kept, hidden = hiding({town: size * 2e-9 for town, size in area.items()}, 0.2)
    values, true, _ = measured(with_values(facts, area=area, mass=kept), "mass", hidden)
    np.testing.assert_allclose(values, true, rtol=0.1, atol=1e-9)


def test_the_living_are_given_no_date_of_death():
    rng = random.Random(0)
    born = [rng.randrange(1850, 2000) for _ in range(400)]
    died = [year + rng.randrange(60, 90) for year in born]
    is_living = np.array(died) > 2000
    died = [None if year > 2000 or n % 10 == 0 else f"{year}-06-01" for n, year in enumerate(died)]
    frame = pl.DataFrame({"born": [f"{year}-03-01" for year in born], "died": died})
    found = Cells(datalog.read([], nodes=frame)).suggest("died")
    assert found.applies[is_living[found.rows]].mean() < 0.1  # Near the bound, no one can tell.
    assert found.applies[~is_living[found.rows]].mean() > 0.7


def test_a_price_is_one_of_the_few_that_recur():
    facts = [(f"e{n}", "in", f"group{n % 5}") for n in range(100)]
    kept, hidden = hiding({f"e{n}": 0.99 if n % 5 else 1.99 for n in range(100)}, 0.3)
    values, true, covered = measured(with_values(facts, price=kept), "price", hidden)
    assert (values.tolist(), covered) == (true.tolist(), 1)


@pytest.mark.parametrize("stored", [[5], [5, 5, 5], [0] * 20, [1, 3], [0] * 19 + [1e12]])
def test_few_or_equal_values_give_a_finite_answer(stored):
    facts = [(f"e{n}", "in", f"group{n % 2}") for n in range(30)]
    of = {f"e{n}": value for n, value in enumerate(stored)}
    [value], _, _ = measured(with_values(facts, size=of), "size", {"e29": 0})
    assert value == pytest.approx(np.median(stored), abs=1e-2 * np.ptp(stored) + 1e-9)
