"""What is kept of a table of entities, and the keys and types that are found for it."""

import datetime
import random

import pandas as pd
import polars as pl
import pytest

from mollifier.datalog._reading import read
from mollifier.errors import MollifierError


def csv_of(header, rows, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n"


def types_of(facts):
    return {column.name: column.type for column in facts.tables[0].columns}


def cells_read(name, cells, **options):
    frame = pl.DataFrame({"id": [f"r{n}" for n in range(len(cells))], name: cells})
    return read([], nodes=frame, **options).tables[0].column(name)


def test_a_table_with_no_key_has_numbered_rows_and_cells_as_written(saved):
    rows = [(n % 2, n % 3 + 1, f"{20 + n}.0" if n else "?", "ab"[n % 2]) for n in range(30)]
    facts = read(saved("trip.csv", "Passengers\n\n" + csv_of("survived,class,age,deck", rows)))
    (table,) = facts.tables
    assert (table.key, table.numbers.to_list()) == ((), list(range(1, 31)))
    assert (table.rows[0], table.origin.lines[0]) == ("trip/#1", 4)
    assert list(types_of(facts).values()) == ["category", "category", "number", "category"]
    assert table.column("age").cells.to_list()[:2] == [None, "21.0"]
    assert table.column("class").values[1] == "class=2"


@pytest.mark.parametrize(
    "text",
    [
        "id,name,sex\n1,Ann,F\n2,Bob,M\n",
        "person,sex,city\nann,F,rome\nbob,M,rome\n",
        "animal,home,eats,coat\nfox,wood,vole,fur\nvole,wood,seed,fur\n",
        "who,type,start,end\nann,king,1901-01-22,1910-05-06\nbob,king,1910-05-06,1936-01-20\n",
        csv_of("source,age,sex,bmi,target", [("web", n, "F", n / 3, n % 2) for n in range(20)]),
        "basis,age,tax\nage,1,2\nrent,2,3\nrent,4,5\n",
        csv_of("x1,x2", [(n % 3 / 2, n) for n in range(9)]),
        csv_of("cap,gill,ring,odour", [("xy"[n % 2], "ab"[n % 2], "t", "n") for n in range(40)]),
    ],
)
def test_a_wide_table_is_read_as_nodes_would_be(text, saved):
    plain, nodes = read(path := saved("a.csv", text)), read([], nodes=path)
    assert len(plain.tables[0]) == text.count("\n") - 1
    assert (list(plain), plain.values, plain.labels) == (list(nodes), nodes.values, nodes.labels)
    with pytest.raises(MollifierError, match="not of false facts"):
        read([], negatives=path)


def test_a_first_column_of_quantities_or_prose_is_no_key():
    assert (
        read(pl.DataFrame({"price": [310, 75, 1200], "size": [1.5, 2, 3]}, strict=False))
        .tables[0]
        .key
        == ()
    )
    assert (
        read([], nodes=pl.DataFrame({"text": ["Fine", "Bad"], "stars": [5, 1]})).tables[0].key == ()
    )


@pytest.mark.parametrize("library", [pl, pd])
def test_a_frame_keeps_its_types_and_its_empty_rows(library):
    frame = library.DataFrame({"size": [1.5, None, 3.0], "tags": [["a", "b"], None, ["a"]]})
    (table,) = read([], nodes=frame).tables
    assert table.column("size").declared.lower() == "float64"
    assert table.column("tags").values.to_list() == [["a", "b"], None, ["a"]]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("booking", [f"A/5 {n}17" if n % 4 == 0 else f"{n}1171" for n in range(40)], "code"),
        ("zip", [f"{35000 + n}" for n in range(40)], "code"),
        ("zip", [f"{35000 + n % 5}" for n in range(40)], "category"),
        ("weight", ["<5", "x1", *map(str, range(40))], "number"),
        ("floor_number", ["1.5", *map(str, range(40))], "number"),
        ("name", [f"Clinic {n % 4}" for n in range(40)], "category"),
        ("genres", ["Drama|War", "Drama", "War|Comedy"] * 9, "list"),
        ("genres", ["Drama, War", "Drama", "War, Comedy", "Comedy"] * 9, "list"),
        ("genres", ["['Drama', 'War']", "[]"] * 9, "list"),
        ("place", ["Paris, TX", "Waco, TX", "Rome"] * 9, "category"),
        ("genres", ["Drama|War", *["Drama", "War"] * 20], "list"),
        ("drug", [f"{n}|b-ol" for n in range(30)], "code"),
        ("target", ["0", "1", "2"] * 9, "category"),
        ("rooms", ["1", "2", "3"] * 9, "number"),
        ("price", ["1,5", "5,1", "1"] * 9, "number"),
    ],
)
def test_the_type_of_a_column(name, cells, kind):
    assert cells_read(name, cells).type == kind


def test_each_value_of_a_list_is_a_fact(saved):
    lines = '{"id": "x", "category": ["a, b", "é\\""]}\n{"id": "y", "category": ["c"]}\n'
    assert [o for _, _, o in read([], nodes=saved("a.jsonl", lines))] == ["a, b", 'é"', "c"]
    assert cells_read("tags", ["a;b", "c"], types="tags=list").values[0].to_list() == ["a", "b"]


def test_spellings_of_an_empty_cell():
    column = cells_read("size", ["big", "?", "#N/A", "big", "tbc"], empty="tbc")
    assert column.cells.to_list() == ["big", None, None, "big", None]
    assert cells_read("sex", ["F", "NA", "M"]).cells.to_list() == ["F", None, "M"]
    assert cells_read("market", ["EU", "NA", "APAC"]).cells[1] == "NA"
    assert cells_read("size", ["1", "-", "2", "5"]).cells.to_list() == ["1", None, "2", "5"]


def test_a_code_fence_and_a_row_of_units_are_no_rows(saved):
    rows = [(f"r{n}", n, f"{n}.5") for n in range(1, 6)]
    clean = read([], nodes=saved("a.csv", csv_of("id,weight,area", rows)))
    text = "```csv\n" + csv_of("id,weight,area", [("", "kg", "m2"), *rows]) + "```\n"
    facts = read([], nodes=saved("b.csv", text.replace(",1,", ",１,")))
    assert (len(facts.tables[0]), facts.values) == (5, clean.values)


def test_a_spreadsheets_count_of_days_is_a_date_if_the_user_says_so():
    assert cells_read("built", ["25570", "25569.5"], types="built=date").values.to_list() == [
        86400,
        43200,
    ]


def test_dates_keep_their_time_and_zone():
    moment = datetime.datetime(2019, 3, 26, 16, 21, 11, tzinfo=datetime.UTC)
    cells = ["2019-03-26 16:21:11", "2019-03-26T18:51:11+02:30", "26 March 2019, 4:21:11 PM"]
    cells += ["2019-03-26T11:21:11-0500", "2019-03-26T16:21:11.000Z"]
    assert cells_read("at", cells).values.to_list() == [moment.timestamp()] * 5
    zoned = pl.Series([moment]).dt.convert_time_zone("Asia/Tokyo")
    assert cells_read("at", zoned).values.to_list() == [moment.timestamp()]


@pytest.mark.parametrize("types", [None, "signup_date=day-first"])
def test_eight_digits_with_the_day_first(types):
    column = cells_read("signup_date", ["05112022", "5112022", "26012023"], types=types)
    days = pl.from_epoch(column.values.cast(int)).dt.to_string("%F")
    assert days.to_list() == ["2022-11-05", "2022-11-05", "2023-01-26"]


def test_a_tables_other_columns_settle_a_doubtful_notation(saved):
    text = "id;rent;area;from;until\na;1.250;51,5;01.02.2020;31.01.2021\nb;980;40;;\n"
    facts = read([], nodes=saved("a.csv", text))
    assert facts.values["rent"].of == {"a": 1250, "b": 980}
    assert facts.values["from"].of == {"a": 2020 + 31 / 366}
    with pytest.raises(MollifierError, match=r"'1\.250', whose point .* rent=decimal-comma"):
        read([], nodes=saved("b.csv", "id;rent\na;1.250\nb;980\n"))


def test_columns_that_count_different_things_hold_different_entities(saved):
    films = saved("movies.csv", "id,title\n1,Up\n2,Heat\n")
    facts = read(saved("a.csv", "user_id,movie_id\n1,1\n1,2\n2,1\n"), nodes=films)
    assert next(iter(facts)) == ("user/1", "edge", "movie/1")
    assert facts.labels == {"movie/1": "Up", "movie/2": "Heat"}
    wide = read(saved("b.csv", "userId,movieId,stars,mood\n1,1,5,up\n1,2,3,up\n2,1,4,down\n"))
    assert {"user/1", "movie/1"} < set(wide.entities)
    for header in ("user_id,friend_id", "citing,cited", "from_user,to_user"):
        assert read(saved("c.csv", f"{header}\n1,2\n1,3\n2,3\n")).entities == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Password", "hunter{}"),
        ("password_hash", "5f4dcc3b5aa765d{}"),
        ("password_confirmation", "hunter{}"),
        ("NationalIDNumber", "29584728{}"),
        ("stripe_key", "Zq8xW3mK9pLr5tYv2nBc7dFg{}"),
        ("apiKey", "abcdefghijkl{}"),
        ("reset_token", "abcdefghijkl{}"),
        ("card_number", "41111111111{}"),
        ("ssn", "07805112{}"),
        ("misc", "$2b$12$abcdefghijklmnopqrstuv{}"),
        ("misc", "078-05-112{}"),
        ("misc", "4111 1111 1111 1111"),
    ],
)
def test_secrets_are_left_out_and_named(name, cell, caplog):
    frame = pl.DataFrame({name: [cell.format(n) for n in range(6)], "plan": ["a", "b"] * 3})
    facts = read([], nodes=frame)
    assert types_of(facts) == {"plan": "category"}
    assert cell.format(1) not in str([list(facts), facts.texts, facts.sources, facts.values])
    assert f"left out {name!r}" in caplog.text
    assert f"--types {name}=code" in facts.sources[0][1]
    assert name in types_of(read([], nodes=frame, types={name: "code"}))


def test_columns_that_only_sound_secret_are_kept():
    cells = {"has_password": [0, 1], "salt": [1.5, 0.2], "token_count": [4, 9], "pass": [3, 4]}
    assert list(types_of(read([], nodes=pl.DataFrame(cells)))) == list(cells)


def test_a_secret_key_still_joins_tables(saved, tmp_path):
    saved("staff.csv", "ssn,grade\n078-05-1120,a\n078-05-1121,a\n078-05-1122,b\n")
    saved("kin.csv", "id,essn,age\n1,078-05-1121,4\n2,078-05-1120,7\n3,078-05-1122,9\n")
    facts = read(tmp_path)
    assert ("kin/1", "kin.essn", "staff/#2") in facts
    cells = [each.cells.to_list() for table in facts.tables for each in table.columns]
    assert "078" not in str([cells, facts.entities])


@pytest.fixture
def clinic(saved, tmp_path):
    draw = random.Random(0)
    patients = [(200 + 3 * n, "ab"[n % 2]) for n in (*range(30), 7)]
    visits = [(key, number, "xy"[number % 2]) for key, _ in patients[:6] for number in (1, 2)]
    doses = [(n, *draw.choice(visits)[:2], "pq"[n % 2]) for n in range(20)]
    saved("clinic/patients.csv", csv_of("patient_no,area", patients))
    saved("clinic/visits.csv", csv_of("patient_no,visit_no,kind", [*visits, (999, 1, "x")]))
    saved("clinic/doses.csv", csv_of("id,who,nth,item", doses))
    return tmp_path / "clinic", doses[0]


def test_one_repeated_key_costs_no_link_and_lost_values_are_counted(clinic, caplog):
    facts = read(clinic[0])
    assert ("visits/#1", "visits.patient_no", "patients/200") in facts
    assert "the key 'patient_no' is repeated" in caplog.text
    assert "left out 1 value of visits.patient_no with no row in patients" in caplog.text


def test_composite_foreign_keys(clinic):
    folder, (_, who, nth, _) = clinic
    facts = read(folder, keys=["visits.patient_no,visit_no", "doses.who,nth=visits"])
    assert ("doses/0", "doses.who,nth", f"visits/{who},{nth}") in facts
    doses = folder / "doses.csv"
    doses.write_text(doses.read_text().replace("who,nth", "patient_no,visit_no"))
    for keys in (["visits.patient_no", "visits.visit_no"], None):
        assert ("doses/0", "doses.patient_no,visit_no", f"visits/{who},{nth}") in read(
            folder, keys=keys
        )


def test_tables_and_columns_can_be_left_out(clinic, cli):
    folder = clinic[0]
    facts = read(folder, tables=["Patients", "visits"], skip="visits.kind")
    assert facts.relations == ["patients.area", "visits.patient_no", "visits.visit_no"]
    assert "doses: " not in cli("datalog", "read", folder, "--skip", "doses", "area").out
    with pytest.raises(MollifierError, match=r"'visit', which is no table\. Did you mean 'visits'"):
        read(folder, tables="visit")


def test_a_tables_own_key_is_no_link_by_a_loose_match_of_names(saved, tmp_path):
    saved("results.csv", csv_of("resultId,laps", [(n, 50) for n in range(1, 9)]))
    saved("team_results.csv", csv_of("teamResultsId,points", [(n, 7) for n in range(1, 5)]))
    saved("laps.csv", csv_of("resultId,best", [(n, 7) for n in range(1, 5)]))
    assert read(tmp_path).relations == ["laps.resultId"]


def test_new_rows_point_to_rows_that_were_read_before(clinic, saved):
    old = read(clinic[0])
    path = saved("next/visits.csv", "patient_no,visit_no,kind\n203,3,z\n")
    for source in (path.parent, path, read(path.parent)):
        new = read(source, like=old)
        assert ("visits/#14", "visits.patient_no", "patients/203") in list(new), (source, list(new))


def test_a_column_dates_facts_or_rows(saved):
    path = saved("a.tsv", "a\tr\tb\t1970-01-02\nb\tr\tc\t\na\tr\tb\t1970-01-03 00:01\n")
    facts = read(path, [("c", "r", "a")], when="4")
    assert (len(facts), facts.when) == (3, ("4",))
    assert facts.events["time"].to_list() == [86400, None, 172860, None]
    assert "keep them with --when 4" in read(path).sources[0][1]
    assert cells_read("season", ["1970", "1971"], when="season").values[1] == 365 * 86400
    with pytest.raises(MollifierError, match="row 2: 'season' dates the rows, but holds 'soon'"):
        cells_read("season", ["1970", "soon"], when="season")
    with pytest.raises(MollifierError, match="--when names 'day'"):
        read(path, when="day")
