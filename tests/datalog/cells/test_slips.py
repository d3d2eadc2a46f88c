"""The audit of cells: what it finds, what it blames, what it offers, and what it leaves alone."""

import csv
import datetime as dt
import sqlite3
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mollifier import datalog
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._cells.slips import Audit, formulas, spelling
from mollifier.datalog._output import tables
from mollifier.datalog._probability.slips import Scatter

DIRTY = Path(__file__).resolve().parents[4] / "shared" / "data" / "dirty"
NATIONS = {"Leeds": "England", "Bristol": "England", "Glasgow": "Scotland", "Cardiff": "Wales"}


def orders(count=300, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        town, qty = str(rng.choice(list(NATIONS))), int(rng.integers(1, 20))
        price, placed = round(rng.uniform(3, 80), 2), int(rng.integers(700))
        day = dt.date(2022, 1, 1) + dt.timedelta(placed)
        rows.append(
            {
                "id": f"A{number}",
                "town": town,
                "nation": NATIONS[town],
                "qty": qty,
                "price": price,
                "total": round(qty * price, 2),
                "placed": day,
                "shipped": day + dt.timedelta(int(rng.integers(9))),
                "weight": round(rng.lognormal(1, 0.5), 1),
                "pack": f"{rng.integers(1, 400)} pieces",
            }
        )
    return rows


def frame(rows):
    return pl.DataFrame([{k: v if v is None else str(v) for k, v in row.items()} for row in rows])


def flagged(facts):
    """The doubts under 0.5, by entity and column."""
    audit = Audit(Cells(facts))
    cells = (cell for cell in audit.worst(audit.relations, 10_000) if cell.probability < 0.5)
    return {doubt.fact[:2]: doubt for doubt in (audit.doubt(cell, 1) for cell in cells)}


def flagged_in(rows):
    return flagged(datalog.read([], nodes=frame(rows)))


@pytest.fixture(scope="module")
def spoilt():
    clean, rows = orders(), orders()
    rows[1]["price"] = round(rows[1]["price"] * 1000)
    rows[2]["total"] *= -1
    rows[3]["weight"] = round(rows[3]["weight"] * 1000)
    rows[4]["shipped"] = rows[4]["shipped"].replace(year=rows[4]["shipped"].year - 10)
    rows[5]["town"] = rows[5]["town"][:2] + "x" + rows[5]["town"][3:]
    rows[6]["nation"] = "Wales" if rows[6]["nation"] != "Wales" else "England"
    rows[7]["price"], rows[7]["total"] = rows[7]["total"], rows[7]["price"]
    rows[8]["town"], rows[8]["nation"] = rows[8]["nation"], rows[8]["town"]
    rows[9]["pack"] = rows[9]["pack"].replace("pieces", "peices")
    for table, day in ((clean, dt.date(2022, 3, 11)), (rows, dt.date(2022, 11, 3))):
        table[10] |= {"placed": dt.date(2022, 3, 9), "shipped": day}
    for table, qty in ((clean, 10), (rows, "1O")):
        table[11] |= {"qty": qty, "total": round(10 * table[11]["price"], 2)}
    return clean, rows, flagged_in(rows)


def test_just_the_wrong_cells_are_flagged_and_each_is_mended(spoilt):
    clean, rows, doubts = spoilt
    wrong = {
        (old["id"], name): value
        for old, new in zip(clean, rows, strict=True)
        for name, value in old.items()
        if new[name] != value
    }
    offered = {cell: doubt.instead[0].value for cell, doubt in doubts.items()}
    assert offered == {cell: str(v) if isinstance(v, dt.date) else v for cell, v in wrong.items()}


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (("A1", "price"), "is 1,000 times the"),
        (("A2", "total"), "is the negative of"),
        (("A4", "shipped"), "10 years before its placed"),
        (("A5", "town"), "is spelt almost like"),
        (("A6", "nation"), "other rows with town"),
        (("A7", "total"), "look swapped"),
        (("A10", "shipped"), "day and month look swapped"),
        (("A11", "qty"), "cannot be read as a number"),
    ],
)
def test_a_reason_is_in_the_tables_own_words(spoilt, cell, words):
    [reason] = spoilt[2][cell].reasons
    assert reason.startswith(cell[1])
    assert words in reason


def test_json_has_the_place_and_the_value(spoilt):
    found = spoilt[2]["A1", "price"].to_json()
    assert (found["subject"], found["relation"], found["row"]) == ("A1", "price", 2)
    assert found["instead"][0]["value"] == spoilt[0][1]["price"]
    assert {fact[1] for fact in found["instead"][0]["proofs"][0]["facts"]} == {"qty", "total"}


@pytest.mark.parametrize("seed", range(3))
def test_what_is_rare_by_nature_is_left_alone(seed):
    rng, rows = np.random.default_rng(seed), orders(400, seed)
    for row in rows:
        row["income"] = round(20_000 * (1 + rng.pareto(1.5)))
        row["seat"] = f"{rng.choice(list('ABC'))}{rng.zipf(1.5) % 90}"
        row["score"] = "unknown" if rng.random() < 0.1 else rng.integers(100)
        if rng.random() < 0.03:  # A refund.
            row["qty"], row["total"] = -row["qty"], -row["total"]
    assert not flagged_in(rows)


def test_a_few_depths_among_heights_are_no_slips_of_sign():
    heights = np.round(np.random.default_rng(0).lognormal(5.5, 1.7, 2000)).tolist()
    heights[:8] = [-11, -15, -24, -40, -54, -61, -65, -72]
    rows = [{"id": f"A{n}", "height": int(height)} for n, height in enumerate(heights)]
    assert not {(f"A{n}", "height") for n in range(8)} & flagged_in(rows).keys()


def test_a_few_losses_that_the_row_bears_out_are_no_slips_of_sign():
    rng, rows = np.random.default_rng(0), []
    for number in range(200):
        cost, profit = rng.integers(400, 900), rng.integers(100, 300) * (-1 if number < 5 else 1)
        rows.append({"id": f"A{number}", "sales": cost + profit, "cost": cost, "profit": profit})
    rows[9]["profit"] *= -1
    assert flagged_in(rows).keys() == {("A9", "profit")}


def test_short_codes_that_crowd_are_no_misspellings_of_the_commonest():
    rng = np.random.default_rng(0)
    codes = rng.permutation([a + b for a in "ABCEGMNPSTU" for b in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"])
    counts = np.maximum(550 // np.arange(1, 231), 1)
    assert spelling.misspellings(codes[:230].tolist(), counts).chances.max() < 0.1


def test_a_reason_calls_only_close_numbers_about_equal_and_a_repair_keeps_every_digit():
    rng, usual = np.random.default_rng(0), {"hill": 500, "shore": 20}
    places = rng.choice(list(usual), 400).tolist()
    rows = [
        {"id": f"A{n}", "place": each, "height": round(usual[each] * rng.lognormal(0, 0.5), 12)}
        for n, each in enumerate(places)
    ]
    rows[0] |= {"place": "hill", "height": -190.975997924805}
    doubt = flagged_in(rows)["A0", "height"]
    assert "is the negative of 190.975997924805, which is nearer the" in doubt.reasons[0]
    assert doubt.instead[0].text == "190.975997924805"


def test_many_numbers_from_other_rows_are_found_where_a_formula_is_tight():
    rng = np.random.default_rng(0)
    area = rng.uniform(20, 200, 1000).round()
    price = (9 * area * rng.normal(1, 0.01, 1000)).round()
    price[:30] = rng.choice(price, 30)
    rows = [{"id": f"r{n}", "area": area[n], "price": price[n]} for n in range(1000)]
    found = {int(entity[1:]) for entity, _ in flagged_in(rows)}
    assert len(found) >= 22
    assert found <= set(range(30))


def test_a_dependency_that_only_some_groups_keep_is_trusted_in_those():
    rng = np.random.default_rng(0)
    roles = rng.choice(["husband", "wife", "child", "single"], 800).tolist()
    fixed = {"husband": "male", "wife": "female"}
    sexes = [fixed.get(role) or str(rng.choice(["male", "female"])) for role in roles]
    odd = [n for n, role in enumerate(roles) if role in fixed][:5]
    for n in odd:
        sexes[n] = "male" if sexes[n] == "female" else "female"
    rows = [{"id": f"p{n}", "role": roles[n], "sex": sexes[n]} for n in range(800)]
    assert set(flagged_in(rows)) == {(f"p{n}", "sex") for n in odd}


def test_a_class_that_only_several_numbers_tell_is_judged_by_its_model():
    rng = np.random.default_rng(0)
    is_large = rng.random(400) < 0.5
    length, mass = rng.normal(40 + 9 * is_large, 2), rng.normal(4 + 2 * is_large, 0.5)
    odd = int(np.argmax(length + 4 * mass))
    kinds = np.where(is_large & (np.arange(400) != odd), "gentoo", "adelie")
    columns = {"id": [f"b{n}" for n in range(400)], "length": length, "mass": mass, "kind": kinds}
    [doubt] = flagged(datalog.read([], nodes=pl.DataFrame(columns))).values()
    assert doubt.fact == (f"b{odd}", "kind", "adelie")
    assert doubt.instead[0].value == "gentoo"


def test_one_wrong_date_is_blamed_and_not_its_links():
    rng, people, links = np.random.default_rng(0), [], []
    for number in range(200):
        parent = people[(number - 1) // 2] if number else {"born": 1500}
        born = parent["born"] + int(rng.integers(22, 38))
        people.append({"id": f"p{number}", "born": born, "died": born + int(rng.integers(40, 90))})
        links += [(f"p{number}", "father", parent["id"])] if number else []
    born = people[40]["born"]
    people[40]["born"] += 100
    rows = [row | {name: f"{row[name]}-05-17" for name in ("born", "died")} for row in people]
    model = datalog.train(datalog.read(links, nodes=frame(rows)), threads=1)
    first, second = model.audit(top=2, threads=1)
    assert first.fact[:2] == ("p40", "born")
    assert first.instead[0].value == f"{born}-05-17"
    assert first.probability < 0.05
    assert second.probability > 0.5


def test_a_key_that_points_to_no_row(tmp_path):
    with sqlite3.connect(path := tmp_path / "shop.sqlite") as database:
        database.execute("create table shop (code text primary key)")
        database.execute("create table sale (id integer primary key, shop references shop(code))")
        codes = ["north", "south", "quay"]
        database.executemany("insert into shop values (?)", zip(codes))
        sales = enumerate(["nroth", *codes * 10])
        database.executemany("insert into sale values (?, ?)", sales)
    database.close()
    [doubt] = flagged(datalog.read(path)).values()
    assert doubt.place == ("sale", "shop", 1, "nroth")
    assert doubt.reasons[0].startswith("shop 'nroth' points to no row of shop")
    assert doubt.instead[0].value == "north"


def test_a_number_that_repeats_or_adds_up_another_tables(tmp_path):
    rng = np.random.default_rng(0)
    prices, items = rng.uniform(1, 50, 150).round(2), rng.integers(150, size=300)
    lines = np.column_stack([np.arange(300) // 3, items, prices[items], rng.integers(1, 5, 300)])
    totals = (lines[:, 2] * lines[:, 3]).reshape(100, 3).sum(axis=1).round(2)
    right, totals[7] = totals[7], totals[8]
    lines[0, 2] += 4
    with sqlite3.connect(path := tmp_path / "shop.sqlite") as database:
        database.executescript(
            """create table item (id integer primary key, price real);
            create table bill (id integer primary key, total real);
            create table line (id integer primary key, bill integer references bill,
                               item integer references item, price real, count integer)"""
        )
        database.executemany("insert into item values (?, ?)", enumerate(prices.tolist()))
        database.executemany("insert into bill values (?, ?)", enumerate(totals.tolist()))
        database.executemany("insert into line values (null, ?, ?, ?, ?)", lines.tolist())
    database.close()
    offered = {cell: each.instead[0].value for cell, each in flagged(datalog.read(path)).items()}
    assert offered == {("bill/7", "bill.total"): right, ("line/1", "line.price"): prices[items[0]]}


def test_a_review_is_applied_by_fill_and_settles_its_cells(spoilt, tmp_path):
    clean, rows, doubts = spoilt
    source, review = tmp_path / "orders.csv", tmp_path / "doubts.csv"
    frame(rows).write_csv(source)
    marked = list(csv.DictReader(tables.review(doubts.values())))
    for row in marked:
        is_kept, is_typed = row["relation"] == "weight", row["relation"] == "qty"
        row["verdict"] = "right" if is_kept else "" if is_typed else "repair"
        row["correction"] = "10" if is_typed else ""
    pl.DataFrame(marked).write_csv(review)
    wanted = [row | {"weight": dirty["weight"]} for row, dirty in zip(clean, rows, strict=True)]
    datalog.fill(source, review, out=tmp_path / "mended.csv")
    frame(wanted).write_csv(tmp_path / "wanted.csv")
    assert pl.read_csv(tmp_path / "mended.csv").equals(pl.read_csv(tmp_path / "wanted.csv"))
    assert not flagged(datalog.read(source, review))


def test_slips_that_a_review_has_mended_make_others_of_their_kind_likelier(tmp_path):
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(3, 1, 600).round(1)
    sizes[:31] = 60
    rows = [{"id": f"r{n}", "size": size * (10 if n < 31 else 1)} for n, size in enumerate(sizes)]
    frame(rows).write_csv(source := tmp_path / "sizes.csv")
    marked = [(f"r{n}", "size", "600.0", "60", "wrong") for n in range(30)]
    header = ["subject", "relation", "object", "correction", "verdict"]
    pl.DataFrame(marked, header, orient="row").write_csv(review := tmp_path / "review.csv")
    mended = [row | {"size": 60.0} if n < 30 else row for n, row in enumerate(rows)]
    assert ("r30", "size") not in flagged_in(mended)
    assert ("r30", "size") in flagged(datalog.read(review, nodes=source))


@pytest.mark.parametrize("seed", range(12))
def test_odd_tables_get_probabilities_and_printable_doubts(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 13, 30, 70]))
    pools = [
        ["0"],
        ["0", "0", "0", "7.5", "-1"],
        ["1e300", "-1e300", "1e-300", "3.5", "2"],
        ["0001-01-01", "9999-12-31", "2020-02-29", "2020-02-29", "2020-03-01"],
        ["2020-01-01 10:00:01", "2020-01-01 10:00:02", "1700-01-01 00:00:00"],
        ["a", "A", "", "…", "a b", "a  b"],
        ["x", "x", "x", "x", "y"],
        [*map(str, rng.normal(size=20)), "soon"],
        [*map(str, rng.integers(5, size=30)), "1000000"],
    ]
    columns = {
        f"c{n}": [str(rng.choice(pool)) if rng.random() < 0.85 else None for _ in range(count)]
        for n, pool in enumerate(pools)
    }
    table = pl.DataFrame({"id": [f"r{n}" for n in range(count)], **columns}).cast(pl.String)
    audit = Audit(Cells(datalog.read([], nodes=table)))
    for cell in audit.worst(audit.relations, 10_000):
        assert 0 <= cell.probability <= 1
        assert cell.relation in str(audit.doubt(cell, 1))


def test_the_median_of_the_others_agrees_with_a_plain_loop():
    rng = np.random.default_rng(0)
    codes, values = rng.integers(30, size=200).astype(float), rng.normal(size=200)
    codes[:5] = np.nan
    others = [values[(codes == code) & (np.arange(200) != n)] for n, code in enumerate(codes)]
    plain = [np.median(each) if len(each) >= 3 else np.nan for each in others]
    np.testing.assert_allclose(formulas._from_the_others(codes, values), plain)


def test_a_scatter_sums_to_one_and_follows_its_tail():
    rng, ends = np.random.default_rng(0), (np.array([-1e9, 20]), np.array([1e9, 40]))
    light, heavy = (
        Scatter.fit(errors, np.ones(2000)).between(*ends)
        for errors in (rng.normal(size=2000), rng.standard_cauchy(2000))
    )
    assert light[0] == pytest.approx(1) == heavy[0]
    assert light[1] < 1e-6
    assert heavy[1] == pytest.approx(0.008, rel=0.6)


@pytest.mark.skipif(not DIRTY.exists(), reason="needs the benchmark data")
@pytest.mark.parametrize(("name", "least"), [("hospital", 0.9), ("flights", 0.7)])
def test_tables_with_known_errors(name, least):
    dirty, clean = (
        pl.read_csv(DIRTY / name / f"{each}.csv", infer_schema=False) for each in ("dirty", "clean")
    )
    wrong = {
        (one.name, row + 1)
        for one, other in zip(dirty, clean, strict=True)
        for row in (one != other).arg_true()
    }
    doubts = flagged(datalog.read(DIRTY / name / "dirty.csv")).values()
    found = {(doubt.place.column, doubt.place.row) for doubt in doubts}
    assert 2 * len(found & wrong) / (len(found) + len(wrong)) >= least
