import contextlib
import csv
import sqlite3
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mollifier import datalog
from mollifier.errors import MollifierError

TOWNS = {"Ayr": "UK", "Ely": "UK", "Ulm": "DE", "Pau": "FR", "Gap": "FR"}


def whole(count=90, seed=0):
    """The town fixes the land, the rent follows from the area, and the coin from nothing."""
    rng = np.random.default_rng(seed)
    towns, areas = rng.choice(list(TOWNS), count), rng.integers(30, 120, count)
    return pl.DataFrame(
        {
            "id": [f"flat{seed}-{n}" for n in range(count)],
            "town": towns,
            "land": [TOWNS[town] for town in towns],
            "area": areas,
            "rent": 10 * areas + rng.integers(-5, 6, count),
            "coin": rng.choice(["heads", "tails"], count),
        }
    )


def emptied(frame):
    rows = {"land": [1, 7, 20], "rent": [2, 7], "coin": [3, 9]}
    return frame.with_columns(frame[name].clone().scatter(own, None) for name, own in rows.items())


def check(filled, true):
    assert filled["land"].to_list() == true["land"].to_list()
    assert (filled["rent"] - true["rent"]).abs().le(25).all(ignore_nulls=False)


def mark(path, **marks):
    """Set the verdict and any correction of the rows of a review, by `SUBJECT RELATION`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["verdict"], row["correction"] = marks.get(
            f"{row['subject']} {row['relation']}", ["", ""]
        )
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def source(tmp_path):
    emptied(whole()).write_csv(tmp_path / "flats.csv")
    return tmp_path / "flats.csv"


def test_the_command_fills_what_it_can_predict_and_says_how_well(source, cli):
    found = cli("datalog", "fill", source, "--out", out := source.with_stem("out"), "--json").json
    check(pl.read_csv(out), whole())
    columns = {column["column"]: column for column in found["columns"]}
    counts = {name: (each["empty"], each["filled"]) for name, each in columns.items()}
    assert counts == {"land": (3, 3), "rent": (2, 2), "coin": (2, 0)}
    assert columns["land"]["quality"] > 0.95 > 0.6 > columns["land"]["baseline"]
    assert columns["rent"]["quality"] < 10 < 100 < columns["rent"]["baseline"]
    assert [bool(column["left"]) for column in found["columns"]] == [False, False, True]
    land, *_, rent = found["cells"]
    assert (land["table"], land["row"], land["subject"]) == ("flats", 2, "flat0-1")
    assert (land["value"], land["interval"]) == (whole()["land"][1], None)
    assert land["probability"] > 0.9
    assert "town" in land["rules"][0]["rule"]
    assert (
        rent["interval"][0] <= rent["value"] == pl.read_csv(out)["rent"][7] <= rent["interval"][1]
    )


def test_the_command_speaks_to_people_and_writes_only_when_asked(source, cli):
    outcome = cli("datalog", "fill", source, "--column", "land")
    assert "100% right, and the commonest value" in outcome.out
    assert f"flat0-1, land: {whole()['land'][1]}" in outcome.out
    assert "rent" not in outcome.out
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "lnd"], "Did you mean 'land'"),
        (["--min-probability", "50"], "from 0 to 1"),
        (["--out", "flats.csv", "--force"], "would overwrite the input"),
        (["--review", "flats.csv", "--force"], "would overwrite the input"),
        (["--out", "a.csv", "--review", "a.csv"], "a.csv"),
        (["--out", "a.xlsx"], "End the name with .csv"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(arguments, message, source, cli):
    before = source.read_bytes()
    with contextlib.chdir(source.parent):
        outcome = cli("datalog", "fill", source, *arguments)
    assert (outcome.status, message in outcome.err) == (2, True)
    assert (source.read_bytes(), list(source.parent.iterdir())) == (before, [source])


@pytest.mark.parametrize(("name", "is_filled"), [("staff_notes", False), ("banknote", True)])
def test_remarks_are_not_made_up_and_excuse_no_empty_cell(name, is_filled):
    true = whole(300)
    remarks = [
        "Rent not known yet." if n < 15 else f"Seen in {true['town'][n]}." for n in range(60)
    ]
    given = true.with_columns(
        true["rent"].clone().scatter(range(15), None), pl.Series(name, remarks + [None] * 240)
    )
    filled = datalog.fill(given).table
    assert (filled[name].count() > 60) == is_filled
    assert filled["rent"].has_nulls() == is_filled


def test_a_table_whose_rows_could_be_links_is_filled():
    frame = emptied(whole()).select(source="town", target="coin", km="area", fare="rent")
    filled = datalog.fill(frame).table
    assert (filled["fare"] - whole()["rent"]).abs().le(25).all(ignore_nulls=False)


def test_a_graph_has_no_cells_to_fill():
    with pytest.raises(MollifierError, match="no table to fill"):
        datalog.fill([("a", "knows", "b")])


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_frame_comes_back_as_a_frame(library):
    frame = emptied(whole()).drop("id")
    given = frame.to_pandas().set_axis(range(500, 590)) if library == "pandas" else frame
    filled = datalog.fill(given, min_probability=0)
    assert (type(filled.table), list(filled.table.dtypes)) == (type(given), list(given.dtypes))
    table = pl.from_pandas(filled.table) if library == "pandas" else filled.table
    check(table, whole())
    assert table.null_count().sum_horizontal().item() == 0
    assert_frame_equal(frame, emptied(whole()).drop("id"))
    assert filled.to_frame()["row"].to_list() == [2, 8, 21, 3, 8, 4, 10]
    assert filled.cells[-1] == list(filled.cells)[-1]
    assert filled.columns.to_frame()["filled"].to_list() == [3, 2, 2]


def test_files_of_one_table_are_learned_together_and_each_gets_its_copy(tmp_path):
    new = whole(25, seed=1).reverse()
    whole().write_csv(first := tmp_path / "may.csv")
    emptied(new).with_columns(land=None).select(new.columns[::-1]).write_csv(tmp_path / "june.csv")
    filled = datalog.fill(first, tmp_path / "june.csv", out=tmp_path / "out.csv")
    check(pl.read_csv(tmp_path / "out.csv"), new)
    assert (filled.cells[0].table, filled.cells[0].row) == ("june", 3)


def test_years_are_numbers_and_other_dates_text():
    frame = whole().with_columns(
        born=1900 + pl.col("area"), day=pl.date(1900 + pl.col("area"), 7, 9)
    )
    frame = frame.with_columns(
        frame[n].clone().scatter(r, None) for r, n in enumerate(["born", "day"])
    )
    born, day = datalog.fill(frame).cells
    assert born.interval[0] <= born.value == 1900 + frame["area"][0] <= born.interval[1]
    assert day.interval[0] <= day.value <= day.interval[1]
    assert day.value.startswith(f"{1900 + frame['area'][1]}-0")


def test_a_model_fills_rows_that_it_has_not_seen(tmp_path):
    datalog.train(whole(), threads=1).save(model := tmp_path / "flats.mollifier")
    new = whole(25, seed=1)
    check(datalog.fill(emptied(new), model=model).table, new)
    check(pl.from_pandas(datalog.fill(new.to_pandas().assign(land=np.nan), model=model).table), new)
    check(datalog.fill(emptied(whole()), model=model).table, whole())
    (review := tmp_path / "review.csv").write_text(
        "subject,relation,object,probability,correction,verdict\n"
        f"flat1-0,area,{new['area'][0]},0.1,5,\nflat0-0,area,1,0.1,6,\n"
    )
    assert datalog.fill(new, review, model=model).table["area"][0] == 5


def test_a_marked_review_is_applied(source):
    datalog.fill(source, review=(review := source.with_stem("review")))
    marks = {"flat0-1 land": ["wrong", ""], "flat0-7 land": ["right", ""]}
    marks["flat0-7 rent"] = ["wrong", ""]
    mark(review, **marks, **{"flat0-2 rent": ["wrong", "777"], "flat0-20 land": ["", "IT"]})
    datalog.fill(source, review, out=(out := source.with_stem("out")))
    filled = pl.read_csv(out)
    assert filled["land"].gather([1, 7, 20]).to_list() == [None, whole()["land"][7], "IT"]
    assert filled["rent"].gather([2, 7]).to_list() == [777, None]
    with pytest.raises(MollifierError, match="holds verdicts"):
        datalog.fill(source, review=review)


def test_accepting_a_review_gives_the_same_copy(tmp_path):
    frame = emptied(whole()).with_columns(pl.col("rent") / 1000 + 1)
    frame.write_csv(source := tmp_path / "a.csv", separator=";", decimal_comma=True)
    first, second, review = (tmp_path / f"{name}.csv" for name in ("first", "second", "review"))
    cells = datalog.fill(source, out=first, review=review).cells
    mark(review, **{f"{cell.subject} {cell.column}": ["right", ""] for cell in cells})
    assert {cell.probability for cell in datalog.fill(source, review, out=second).cells} == {1}
    assert second.read_bytes() == first.read_bytes()


def test_a_repair_changes_a_stored_cell_only_while_it_holds_the_old_value(tmp_path):
    true, review, script = whole(), tmp_path / "review.csv", tmp_path / "a.sql"
    with contextlib.closing(sqlite3.connect(source := tmp_path / "a.db")) as connection:
        true.to_pandas().to_sql("flat", connection, index=False, dtype={"id": "TEXT PRIMARY KEY"})
        lines = [f"flat/flat0-{n},flat.rent,{true['rent'][n]},0.1,5,wrong\n" for n in (0, 1)]
        review.write_text(
            "".join(["subject,relation,object,probability,correction,verdict\n", *lines])
        )
        filled = datalog.fill(source, review, out=script)
        assert [(cell.value, cell.old) for cell in filled.cells] == [
            (5, str(rent)) for rent in true["rent"][:2]
        ]
        connection.execute("UPDATE flat SET rent = 9 WHERE id = 'flat0-1'")
        connection.executescript(script.read_text())
        rents = [rent for (rent,) in connection.execute("SELECT rent FROM flat")]
    assert rents == [5, 9, *true["rent"][2:]]


def test_filling_imports_neither_torch_nor_numba(source):
    code = (
        "import sys; from mollifier.cli import main;"
        f"assert not main(['datalog', 'fill', {str(source)!r}, '--json']);"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
