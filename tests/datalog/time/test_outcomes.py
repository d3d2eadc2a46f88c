"""Forecasts of what will happen to rows."""

import datetime as dt
import shutil

import numpy as np
import polars as pl
import pytest

from mollifier import datalog
from mollifier.datalog._time.dates import DAY, moment
from mollifier.datalog._time.outcomes.derived import OutcomeRule
from mollifier.datalog._time.outcomes.examples import auc
from mollifier.datalog._time.outcomes.subjects import Subjects
from mollifier.errors import MollifierError

CUT = "2024-03-01"


@pytest.fixture(scope="module")
def orders(shop):
    return pl.read_csv(shop / "orders.csv", try_parse_dates=True)


@pytest.fixture(scope="module")
def spending(orders):
    """What each customer who bought in one month spent in the next."""
    month = pl.col("placed").dt.truncate("1mo")
    sums = orders.group_by("customer_id", date=month).agg(spent=pl.sum("total").round(2))
    asked = sums.select("customer_id", pl.col("date").dt.offset_by("1mo"))
    found = asked.join(sums, ["customer_id", "date"], "left").with_columns(
        pl.col("spent").fill_null(0)
    )
    return found.filter(pl.col("date") < dt.date(2025, 1, 1)).sort("date", "customer_id")


def cut_copy(shop, folder, keep):
    folder.mkdir()
    for name, column in (("orders", "placed"), ("complaints", "made"), ("customers", "joined")):
        table = pl.read_csv(shop / f"{name}.csv").filter(keep(pl.col(column)))
        if name == "orders" and table["placed"].max() < CUT:
            table = table.with_columns(pl.when(pl.col("delivered") < CUT).then("delivered"))
        table.write_csv(folder / f"{name}.csv")
    return folder


def test_a_rule_gives_the_examples_that_a_loop_gives(churn, orders):
    outcome, dates = churn._learned.outcome, {}
    examples = outcome.examples
    for customer, placed in orders.select("customer_id", pl.col("placed").dt.epoch("s")).rows():
        dates.setdefault(f"customers/{customer}", []).append(placed)

    def buys(name, start):
        return any(start <= each < start + 60 * DAY for each in dates[name])

    names = [outcome.entities[row] for row in examples.rows]
    found = dict(zip(zip(names, examples.times, strict=True), examples.values, strict=True))
    assert found == {example: not buys(*example) for example in found}
    active = {(n, t) for t in np.unique(examples.times) for n in dates if buys(n, t - 60 * DAY)}
    assert active <= found.keys()
    assert examples.times.max() + 60 * DAY <= moment("2024-12-31")


def test_those_long_gone_are_not_listed_but_can_be_asked_about(churn, orders):
    last = orders.group_by("customer_id").agg(pl.max("placed"))
    gone = {f"customers/{n}" for n in last.filter(pl.col("placed") < dt.date(2024, 8, 1))[:, 0]}
    assert gone.isdisjoint(each.fact[0] for each in churn.predict(top=None, proofs=0))
    asked = [each.probability for each in churn.predict(top=None, candidates=gone, proofs=0)]
    assert len(asked) == len(gone) > 20
    assert min(asked) > 0.7


def test_a_rule_can_add_up_a_number(churn, orders):
    rule = OutcomeRule(
        "spends(C, S) :- "
        "aggregate_all(sum(T), ('orders.customer_id'(O, C), 'orders.total'(O, T)), S)",
        churn.facts.tables,
    )
    subjects = Subjects(churn.facts.tables, churn.facts.when, rule.kind(), {})
    found = rule.outcomes(subjects, np.arange(20), moment(CUT), moment("2024-04-01"))
    march = orders.filter(pl.col("placed").dt.strftime("%Y-%m") == "2024-03")
    expected = [march.filter(customer_id=number + 1)["total"].sum() for number in range(20)]
    assert [float(each) for each in found] == pytest.approx(expected)
    assert any(expected)


def test_it_beats_last_time_and_claims_what_comes_true(churn):
    quality = churn.summary.quality
    assert quality["auc"] > 0.85 > quality["baseline"]
    assert quality["claimed"] == pytest.approx(quality["observed"], abs=0.03)
    assert "complaints.made" in churn.facts.when  # It was not named, and must not be read ahead.


def test_cutting_the_source_at_a_date_changes_no_answer(churn, shop, tmp_path):
    cut = churn.using(graph=cut_copy(shop, tmp_path / "before", lambda date: date < CUT))
    joined = cut.using(add=cut_copy(shop, tmp_path / "after", lambda date: date >= CUT))
    whole, *others = (
        [each.to_json() for each in model.predict(at=CUT, top=30)] for model in (churn, cut, joined)
    )
    assert len(whole) == 30
    assert others == [whole, whole]
    assert next(joined.predict()).date == "2024-12-31"


def test_proofs_are_stored_cells_of_earlier_rows(churn, shop):
    cells = {
        (f"{name}/{row[0]}", f"{name}.{column}", cell)
        for name in ("orders", "complaints", "customers")
        for table in [pl.read_csv(shop / f"{name}.csv", infer_schema=False)]
        for row in table.rows()
        for column, cell in zip(table.columns, row, strict=True)
    }
    answers = list(churn.predict(at=CUT, top=10, proofs=5))
    facts = {fact for answer in answers for proof in answer.proofs for fact in proof.facts}
    assert {(s, r, o.removeprefix("customers/")) for s, r, o in facts} <= cells
    dated = {s: o for s, r, o in facts if r in churn.facts.when}
    assert {s for s, _, _ in facts} == set(dated)
    assert max(dated.values()) < CUT
    assert [a.probability for a in answers] == sorted(
        (a.probability for a in answers), reverse=True
    )


def test_every_way_of_asking_agrees(churn):
    best = next(churn.predict())
    name = best.fact[0]
    for query in (
        f"stops('{name}')",
        f"stops('{name}', true)",
        f"stops({name[10:]}, yes)",
        "stops(C)",
    ):
        assert churn.ask(query, top=1)[0].probability == pytest.approx(best.probability)
    assert sum(a.probability for a in churn.ask(f"stops('{name}', X)")) == pytest.approx(
        1, abs=0.01
    )
    assert churn.ask("stops(C, yes)")[0].entity == name


def test_a_number_from_one_table_of_events(orders, spending):
    """The customers are only the values of a column."""
    train, test = (
        spending.filter(is_early := pl.col("date") < dt.date(2024, 9, 1)),
        spending.filter(~is_early),
    )
    model = datalog.train(orders, when="placed", outcomes=train.tail(600))
    result = model.evaluate(test)
    assert result.examples == len(test)
    assert result.error < 0.9 * result.baseline
    assert result.observed == pytest.approx(0.8, abs=0.08)
    found = [
        model.ask(f"spent({c}, X)", at=date, proofs=0)[0] for c, date, _ in test.head(5).rows()
    ]
    errors = np.abs([each.value for each in found] - test["spent"].head(5).to_numpy())
    assert model.evaluate(test.head(5)).error == pytest.approx(errors.mean())
    assert all(low <= each.value <= high for each in found for low, high in [each.interval])
    assert model.rules(top=3)


def test_categories_and_a_cell_that_gives_them_away(shop, spending, tmp_path, caplog):
    recent = spending.filter(pl.col("date") >= dt.date(2024, 8, 1))
    sizes = (
        (pl.col("spent") / 100).ceil().replace_strict({0: "nothing", 1: "little"}, default="much")
    )
    outcomes = recent.select("customer_id", "date", size=sizes)
    folder = shutil.copytree(shop, tmp_path / "shop")
    today = outcomes.group_by("customer_id").agg(tier=pl.last("size"))
    pl.read_csv(shop / "customers.csv").join(today, "customer_id", "left").write_csv(
        folder / "customers.csv"
    )
    model = datalog.train(folder, when="orders.placed", outcomes=outcomes)
    assert "customers.tier by itself nearly gives 'size' away" in caplog.text
    assert "customers.plan" not in caplog.text
    assert {a.entity for a in model.ask("size('customers/1', X)")} == {"nothing", "little", "much"}
    assert model.summary.quality["error"] < model.summary.quality["baseline"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "entity,date,left\ncustomers/1,2024-01-01,no\ncustomers/999,2024-01-01,no",
            ":3: unknown entity",
        ),
        (
            "entity,date,left\ncustomers/1,2024-01-01,no\ncustomers/2,soon,no",
            ":3: 'soon' cannot be read",
        ),
        ("entity,date,left\nnobody,2024-01-01,no", ":2: unknown entity 'nobody'"),
        ("entity,date,left\n1,2024-01-01,no", "could be of complaints or customers or orders"),
        ("customers/1,2024-01-01,no\ncustomers/2,2024-01-01,no", "is no header"),
        ("entity,left\ncustomers/1,no", "found the columns"),
        ("entity,date,left\ncustomers/1,1999-01-01,no", "no outcome is dated after the first row"),
        ("entity,date,left\ncustomers/1,2024-01-01,no", "at least 10 must have ended"),
    ],
)
def test_bad_tables_of_outcomes_get_a_clear_message(churn, tmp_path, rows, message):
    (path := tmp_path / "left.csv").write_text(rows)
    with pytest.raises(MollifierError, match=message):
        datalog.train(churn.facts, outcomes=path)


@pytest.mark.parametrize(
    ("rule", "within", "message"),
    [
        ("buys(C) :- 'orders.customer'(_, C)", "9d", "Did you mean 'orders.customer_id'"),
        ("sad(C) :- 'complaints.customer_id'(K, C), 'complaints.solved'(K, nope)", "9d", "no cell"),
        ("buys(C) :- 'orders.customer_id'(_, C)", None, "needs the span"),
        ("buys(C) :- 'orders.customer_id'(_, C)", "30", "no span of time"),
        ("buys(C) :- 'orders.customer_id'(_, C)", "9y", "a shorter --within"),
        (
            "big(C) :- 'orders.customer_id'(O, C), 'orders.total'(O, T), T > 999",
            "90d",
            "is no in all",
        ),
        ("pays(C, T) :- 'orders.customer_id'(O, C), 'orders.total'(O, T)", "90d", "two outcomes"),
    ],
)
def test_bad_rules_get_a_clear_message(churn, rule, within, message):
    with pytest.raises(MollifierError, match=message):
        datalog.train(churn.facts, outcomes=rule, within=within)


def test_auc_counts_ties_as_half():
    assert auc(np.array([0.1, 0.5, 0.5, 0.9]), np.array([False, False, True, True])) == 0.875
    assert auc(np.array([0.1]), np.array([True])) is None
