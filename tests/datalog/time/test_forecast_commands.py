"""The commands over forecasts, and their files."""

import json
import pickle
from pathlib import Path

import pytest

from mollifier import datalog

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def files(churn, links, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecasts")
    churn.save(folder / "churn")
    links.save(folder / "links")
    return folder


@pytest.mark.parametrize("name", ["churn", "links"])
def test_a_saved_forecast_answers_as_it_did(name, files, request, cli, tmp_path):
    model = request.getfixturevalue(name)
    expected = json.loads(json.dumps([each.to_json() for each in model.predict(top=3)]))
    listed = cli("datalog", "predict", files / name, "--top", 3, "--json").out.splitlines()
    assert [{key: json.loads(line)[key] for key in expected[0]} for line in listed] == expected
    assert str(next(pickle.loads(pickle.dumps(model)).predict())) == str(next(model.predict()))
    assert "right" in cli("datalog", "rules", files / name, "--top", 3).out
    page = tmp_path / "page.html"
    assert cli("datalog", "report", files / name, "--at", "2024-02-01", "--out", page).status == 0
    assert "dated before 2024-02-01" in page.read_text("utf-8")
    assert "cannot audit" in cli("datalog", "audit", files / name).err


def test_a_row_of_queries_brings_its_own_date(files, churn, cli, tmp_path):
    rows = ["2024-06-01", "2024-09-01", "2000-01-01"]
    (path := tmp_path / "q.tsv").write_text(
        "".join(f"customers/3\tstops\tyes\t{d}\n" for d in rows)
    )
    found = cli("datalog", "ask", files / "churn", "--queries", path, "--json")
    first, second, third = map(json.loads, found.out.splitlines())
    for line, date in zip((first, second), rows, strict=False):
        [expected] = churn.ask("stops('customers/3')", at=date)
        assert line["answers"][0]["date"] == date
        assert line["answers"][0]["probability"] == pytest.approx(expected.probability)
    assert found.status == 2
    assert "q.tsv:3" in third["error"]


def test_evaluate_and_add_read_files_as_the_model_was_read(files, visits, links, cli, tmp_path):
    visits.tail(60).write_csv(path := tmp_path / "week.csv")
    result = cli("datalog", "evaluate", files / "links", "--test", path, "--json").json
    assert result["mrr"] == pytest.approx(links.evaluate(visits.tail(60)).mrr)
    found = cli("datalog", "ask", files / "links", "visits(port_aaa, X)", "--add", path, "--json")
    assert found.json["answers"][0]["date"] == "2024-02-11"
    path.write_text("customer_id,date,stops\n3,2024-12-01,yes\n4,2024-12-01,no\n")
    result = cli("datalog", "evaluate", files / "churn", "--test", path, "--json").json
    assert {"auc", "baseline", "claimed"} <= result.keys()


def test_read_says_how_tables_are_dated(shop, cli):
    assert "--when orders.placed --when complaints.made" in cli("datalog", "read", shop).out
    told = cli("datalog", "read", shop, "--when", "customers.joined").out
    assert "orders is dated by the row that customer_id points to" in told


def test_flags_that_do_not_go_together(shop, model_file, cli, tmp_path):
    train = ("datalog", "train", shop, "--out", tmp_path / "model")
    for arguments, message in [
        ((*train, "--outcomes", "a(C) :- b(C)"), "--when orders.placed"),
        ((*train, "--when", "orders.placed"), "give --outcomes"),
        ((*train, "--when", "orders.placed", "--preset", "gntp"), "takes no preset"),
        (("datalog", "predict", model_file, "--at", "2024-01-01"), "--at needs a forecast"),
    ]:
        found = cli(*arguments)
        assert found.status == 2
        assert message in found.err


@pytest.mark.parametrize(
    ("name", "query", "entity", "probability"),
    [
        ("format-3-links", "visits(port_aaa, X)", "mill_ddd", 0.0125),
        ("format-3-outcome", "stops('customers/3', X)", "no", 0.9197),
    ],
)
def test_the_forecasts_of_earlier_releases_still_open(name, query, entity, probability):
    """Once released, these files are never written again."""
    [answer] = datalog.load(HERE / f"{name}.mollifier").ask(query, top=1)
    assert (answer.entity, answer.probability) == (entity, pytest.approx(probability, abs=1e-3))
    assert answer.proofs
