import datetime

import pandas as pd
import polars as pl
import pytest

from mollifier.datalog._reading import read
from mollifier.errors import MollifierError

PEOPLE = """id,name,sex,born,height,father,bio
1,Ann Lee,F,1 JAN 1950,1.5,,Paints harbours
2,Bob Lee,M,1920,NULL,NULL,Keeps bees
3,Cy Lee,M,,1.75,2,
4,Di Fox,F,1960,1.25,2,Sails far
5,Ed Fox,NULL,1990,2,3,Writes code
6,Flo Fox,F,1995,1,3,Reads poems
7,Gil Fox,M,2001,1,3,Mends clocks
"""


def objects(facts, relation):
    return {s: o for s, r, o in facts if r == relation}


def test_each_kind_of_column(saved):
    facts = read([], nodes=saved("a.csv", PEOPLE))
    assert facts.relations == ["father", "sex"]
    assert objects(facts, "sex") == dict(zip("123467", "FMMFFM", strict=True))
    assert objects(facts, "father") == dict(zip("34567", "22333", strict=True))
    assert (facts.labels["1"], facts.texts["1"]) == ("Ann Lee", "Ann Lee, Paints harbours")
    assert (facts.values["born"].of["1"], facts.values["born"].is_date) == (1950, True)
    assert (facts.values["height"].of["3"], facts.values["height"].is_date) == (1.75, False)
    assert "2" not in facts.values["height"].of


def test_other_ways_to_hold_the_same_table(saved, workbook):
    path = saved("a.csv", PEOPLE)
    clean, frame = read([], nodes=path), pd.read_csv(path)
    rows = [["People"], [], *(line.split(",") for line in PEOPLE.splitlines())]
    rows[3][3] = datetime.date(1950, 1, 1)
    for source in (
        frame,
        frame.set_index("id"),
        frame.set_index("id").to_dict("index"),
        pl.read_csv(path, null_values="NULL"),
        saved("pandas.csv", frame.to_csv()),
        saved("r.csv", frame.to_csv(index=False, na_rep="NA")),
        saved("german.csv", frame.to_csv(index=False, sep=";", decimal=",").replace(",0;", ";")),
        saved("total.csv", PEOPLE + "Total,,,,8.5,,\n"),
        workbook(People=rows),
    ):
        facts = read([], nodes=source)
        assert list(facts) == list(clean)
        assert (facts.labels, facts.texts, facts.values) == (
            clean.labels,
            clean.texts,
            clean.values,
        )


def test_a_category_is_never_taken_for_a_key(saved):
    path = saved("a.csv", "key,grade,passed\nA,B,1\nB,B,0\n1,F,1\n")
    facts = read([], nodes=path)
    assert objects(facts, "grade") == {"A": "grade=B", "B": "grade=B", "1": "F"}
    assert objects(facts, "passed") == {"A": "passed=1", "B": "passed=0", "1": "passed=1"}
    assert objects(read([], nodes=path, types="grade=link"), "grade")["A"] == "B"


def test_a_column_of_other_rows_names_links_to_them(saved):
    path = saved("a.csv", "id,name,mentor\n1,Ann,Bob\n2,Bob,Cyd\n3,Cyd,\n")
    assert objects(read([], nodes=path), "mentor") == {"1": "2", "2": "3"}


def test_a_new_row_may_point_to_one_that_is_read_elsewhere():
    facts = read([], nodes={8: {"father": 3, "mother_age": 31}})
    assert list(facts) == [("8", "father", "3")]
    assert facts.values["mother_age"].of == {"8": 31}


def test_na_is_a_name_unless_the_table_uses_it_for_missing_numbers(saved):
    path = saved("a.csv", "city,country,size\nwindhoek,NA,1\nrundu,NA,2\n")
    assert set(objects(read([], nodes=path), "country").values()) == {"NA"}


def test_the_user_corrects_the_key_and_the_types(saved):
    path = saved("a.csv", PEOPLE)
    facts = read([], nodes=path, keys="name", types={"bio": "skip", "height": "category"})
    assert objects(facts, "height")["Ann Lee"] == "1.5"
    assert "harbours" not in str(facts.texts)
    with pytest.raises(MollifierError, match=r"'hieght', .* Did you mean 'height'"):
        read([], nodes=path, types="hieght=number")
    with pytest.raises(MollifierError, match="the type 'tall'"):
        read([], nodes=path, types="height=tall")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("1,F\n2,F\n3,F\n", "is no header"),
        ("id,sex,sex\n1,F,M\n", "two columns are called 'sex'"),
        ("id,name\n1,Ann\n2,Lee, Bob\n", ":3: this row has 3 cells"),
        ("id,name\n", "holds no nodes"),
    ],
)
def test_bad_tables(text, says, saved):
    with pytest.raises(MollifierError, match=says):
        read([], nodes=saved("a.csv", text))


def test_keys_that_repeat_get_a_warning(saved, caplog):
    read([], nodes=saved("a.csv", "team,sex\nred,F\nred,M\n"), keys="team")
    assert "the key 'team' is repeated" in caplog.text
    read([], nodes=[saved("b.csv", "id,name\n1,Ann\n"), saved("c.csv", "id,name\n1,Acme\n")])
    assert "The key '1' has different names" in caplog.text
