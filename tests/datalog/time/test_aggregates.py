"""Aggregates, against loops over the rows and against a source that is cut at the date."""

import datetime as dt
import random

import numpy as np
import polars as pl
import pytest

from mollifier import datalog
from mollifier.datalog._cells.aggregates import Database, features, plan
from mollifier.datalog._language.syntax import plain_atoms

DAY = 86_400
START = dt.date(2020, 1, 1)
WHEN = ["orders.placed"]


def seconds(day):
    return float(((START - dt.date(1970, 1, 1)).days + day) * DAY)


def shop():
    rng = random.Random(0)
    orders = [
        {
            "order_id": number,
            "customer_id": rng.randrange(1, 12),  # Customer 12 has no orders.
            "store_id": rng.randrange(1, 4),
            "placed": (day := rng.randrange(200)),
            "shipped": day + rng.randrange(40) if rng.random() < 0.8 else None,
            "total": rng.randrange(100, 9000) / 100 if rng.random() < 0.8 else None,
            "paid": rng.choice(["card", "card", "cash", "gift"]),
        }
        for number in range(1, 151)
    ]
    return {
        "stores": [{"store_id": n, "area": 10.5 * n} for n in range(1, 4)],
        "customers": [{"customer_id": n, "height": 150.5 + n} for n in range(1, 13)],
        "orders": orders,
        "lines": [
            {"line_id": n, "order_id": rng.randrange(1, 151), "price": rng.randrange(900) / 100}
            for n in range(1, 301)
        ],
    }


def database(tables, folder, when=()):
    folder.mkdir()
    for name, rows in tables.items():
        frame = pl.DataFrame(rows)
        if name == "orders":
            frame = frame.with_columns(
                (pl.lit(START) + pl.duration(days=column)).alias(column)
                for column in ("placed", "shipped")
            )
        frame.write_csv(folder / f"{name}.csv")
    return Database(datalog.read(folder).tables, when)


def by_words(found):
    return {each.words: each for each in found}


def test_values_as_of_a_date_agree_with_loops(tmp_path):
    tables = shop()
    base = database(tables, tmp_path / "shop", WHEN)
    asked = [(customer, day) for customer in range(12) for day in (0, 30, 111, 300)]
    rows, days = np.array(asked).T
    chosen = plan(base, "customers", 1000, windows=[30 * DAY])
    found = features(base, chosen, "customers", rows, np.array([*map(seconds, days)]))
    assert len({each.name for each in found}) == len(by_words(found)) == len(chosen)

    def mean(values, half_life):
        values = [value for value in values if value is not None][::-1]
        weights = 0.5 ** (np.arange(len(values)) / half_life)
        return np.average(values, weights=weights) if values else np.nan

    for example, (row, day) in enumerate(asked):
        past = sorted((o for o in tables["orders"] if o["placed"] < day), key=lambda o: o["placed"])
        own = [o for o in past if o["customer_id"] == row + 1]
        recent = [o for o in own if o["placed"] >= day - 30]
        shipped = [o for o in own if o["shipped"] is not None and o["shipped"] < day]
        shipped.sort(key=lambda o: (o["shipped"], o["order_id"]))
        totals = [o["total"] for o in own if o["total"] is not None]
        store = [o for o in past if own and o["store_id"] == own[-1]["store_id"]]
        lines = [n for n in tables["lines"] if n["order_id"] in {o["order_id"] for o in own}]
        expected = {
            "its height": 151.5 + row,
            "the number of its orders": len(own),
            "the number of its orders in the last 30 days": len(recent),
            "the sum of total over its orders in the last 30 days": sum(
                o["total"] or 0 for o in recent
            ),
            "the days since the last of its orders": day - own[-1]["placed"] if own else np.nan,
            "the last total of its orders": totals[-1] if totals else np.nan,
            "the mean total of its orders (half-life 2 rows)": mean(totals, 2),
            "the share of its orders with no total (half-life 8 rows)": mean(
                [o["total"] is None for o in own], 8
            ),
            "the share of its orders with paid cash (half-life 8 rows)": mean(
                [o["paid"] == "cash" for o in own], 8
            ),
            "the mean days to shipped of its orders (half-life 2 rows)": mean(
                [o["shipped"] - o["placed"] for o in shipped], 2
            ),
            "the mean store's area of its orders (half-life 32 rows)": mean(
                [10.5 * o["store_id"] for o in own], 32
            ),
            "the mean total of its latest store's orders (half-life 8 rows)": mean(
                [o["total"] for o in store], 8
            ),
            "the sum of price over its lines": sum(n["price"] for n in lines),
        }
        values = {words: by_words(found)[words].values[example] for words in expected}
        assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("table", ["customers", "stores"])
def test_cutting_the_source_at_the_date_changes_no_value_and_no_proof(tmp_path, table):
    tables, day = shop(), 90
    whole = database(tables, tmp_path / "whole", WHEN)
    tables["orders"] = [
        order | {"shipped": order["shipped"] if (order["shipped"] or 0) < day else None}
        for order in tables["orders"]
        if order["placed"] < day
    ]
    kept = {order["order_id"] for order in tables["orders"]}
    tables["lines"] = [line for line in tables["lines"] if line["order_id"] in kept]
    cut = database(tables, tmp_path / "cut", WHEN)
    chosen = plan(whole, table, 1000, windows=[30 * DAY])
    rows = np.arange(len(tables[table]))
    both = (
        features(d, chosen, table, rows, np.full(len(rows), seconds(day))) for d in (whole, cut)
    )
    for full, part in zip(*both, strict=True):
        if not full.categories:
            np.testing.assert_array_equal(full.values, part.values, err_msg=full.words)
        assert full.facts(1) == part.facts(1)


def test_without_dates_nothing_returns_to_the_starting_table(tmp_path):
    tables = shop()
    base = database(tables, tmp_path / "shop")
    found = features(base, plan(base, "orders"), "orders", np.arange(150))
    read = {atom.predicate for each in found for atom in plain_atoms(each.body)}
    assert {name for name in read if name.startswith("orders.")} == {
        "orders.customer_id",
        "orders.store_id",
    }
    area, prices = (by_words(found)[w] for w in ("its store's area", "the mean price of its lines"))
    for row, order in enumerate(tables["orders"]):
        own = [n["price"] for n in tables["lines"] if n["order_id"] == order["order_id"]]
        assert area.values[row] == 10.5 * order["store_id"]
        assert prices.values[row] == pytest.approx(np.mean(own) if own else np.nan, nan_ok=True)
        shown = [float(f.arguments[1]) for f in prices.facts(row) if f.predicate == "lines.price"]
        assert shown == own[::-1][:4]
    assert [fact.predicate for fact in area.facts(0)] == ["orders.store_id", "stores.area"]
    assert len(plan(base, "customers", 5)) == 5
