import contextlib
import pickle
import sqlite3

import pandas as pd
import polars as pl
import pytest

from mollifier.datalog._reading import read
from mollifier.errors import MollifierError

SHOP = """
CREATE TABLE "Staff" ("StaffId" INTEGER PRIMARY KEY, "Name" TEXT, "Hired" DATE,
    "ReportsTo" INTEGER REFERENCES "Staff");
CREATE TABLE "Categories" (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE "Product" (sku TEXT PRIMARY KEY, title TEXT, price NUMERIC(6, 2), colour TEXT,
    sold BOOLEAN, category_id INTEGER REFERENCES "Categories", buyer INTEGER REFERENCES "Staff");
CREATE TABLE "Stock" (keeper_staff_id INTEGER REFERENCES "Staff", item TEXT REFERENCES "Product");
INSERT INTO "Staff" VALUES (1, 'Ann', '2000-07-02', NULL), (2, 'Bob', '2010-01-01', 1),
    (3, 'Cy', NULL, 1);
INSERT INTO "Categories" VALUES (1, 'Tools'), (2, 'Toys'), (3, 'Teas');
INSERT INTO "Product" VALUES ('saw-1', 'Saw', 9.5, 'red', NULL, 1, 2),
    ('top-2', 'Top', 2, 'red', NULL, 2, 3), ('box-3', 'Box', NULL, 'NULL', NULL, NULL, 2);
INSERT INTO "Stock" VALUES (1, 'saw-1'), (1, 'top-2'), (2, 'box-3'), (2, 'saw-1');
"""
FACTS = [
    ("Product/box-3", "Product.buyer", "Staff/2"),
    ("Product/saw-1", "Product.buyer", "Staff/2"),
    ("Product/saw-1", "Product.category_id", "Categories/1"),
    ("Product/saw-1", "Product.colour", "red"),
    ("Product/top-2", "Product.buyer", "Staff/3"),
    ("Product/top-2", "Product.category_id", "Categories/2"),
    ("Product/top-2", "Product.colour", "red"),
    ("Staff/1", "Stock", "Product/saw-1"),
    ("Staff/1", "Stock", "Product/top-2"),
    ("Staff/2", "Staff.ReportsTo", "Staff/1"),
    ("Staff/2", "Stock", "Product/box-3"),
    ("Staff/2", "Stock", "Product/saw-1"),
    ("Staff/3", "Staff.ReportsTo", "Staff/1"),
]


def sqlite_file(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def frames_of(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        titles = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {t: pd.read_sql(f'SELECT * FROM "{t}"', connection) for (t,) in titles.fetchall()}


def check_shop(facts):
    assert list(facts) == FACTS
    assert (facts.labels["Staff/2"], facts.texts["Product/top-2"]) == ("Bob", "Top")
    assert facts.values["Staff.Hired"] == ({"Staff/1": 2000.5, "Staff/2": 2010}, True)
    assert facts.values["Product.price"] == ({"Product/saw-1": 9.5, "Product/top-2": 2}, False)


@pytest.fixture
def shop(tmp_path):
    return sqlite_file(tmp_path / "my shop#1.db", SHOP)


def test_a_sqlite_file_is_read_and_not_written(shop):
    before = shop.read_bytes()
    facts = read(shop)
    check_shop(facts)
    assert "buyer: points to Staff.StaffId (declared)" in facts.sources[0][1]
    assert (shop.read_bytes(), list(shop.parent.iterdir())) == (before, [shop])


@pytest.mark.parametrize("kind", ["csv", "parquet", "workbook"])
def test_keys_are_found_in_exported_tables(kind, shop, tmp_path, workbook):
    source, frames = tmp_path / "export", frames_of(shop)
    source.mkdir()
    sheets = {}
    for title, frame in frames.items():  # A key with a missing value is now a float.
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        sheets[title] = [list(frame), *rows]
        if kind == "csv":
            frame.to_csv(source / f"{title}.csv", index=False, na_rep="NULL")
        elif kind == "parquet":
            pl.DataFrame(rows, list(frame), orient="row").write_parquet(source / f"{title}.parquet")
    source = workbook(**sheets) if kind == "workbook" else source
    found = read(source)
    assert list(found) == [fact for fact in FACTS if fact[1] != "Product.buyer"]
    assert "item: points to Product.sku (found by its values)" in found.sources[0][1]
    check_shop(read(source, keys=["Product.buyer=Staff"]))


def test_the_user_corrects_keys(shop):
    facts = read(shop, keys=["Staff.Name", "Product.category_id="])
    assert ("Staff/Bob", "Staff.ReportsTo", "Staff/Ann") in facts
    assert ("Product/saw-1", "Product.category_id", "Product.category_id=1") in facts
    with pytest.raises(MollifierError, match="Did you mean 'Staff'"):
        read(shop, keys="Product.buyer=Stuff")
    with pytest.raises(MollifierError, match=r"'Product\.byer', which is no column"):
        read(shop, keys="Product.byer=Staff")


def test_small_numbers_alone_do_not_make_a_foreign_key(saved, tmp_path, caplog):
    saved("team.csv", "id,name\n" + "".join(f"{n},Team {n}\n" for n in range(1, 30)))
    saved(
        "game.csv", "id,goals,WinnerId\n" + "".join(f"{n},{n},{n % 4 + 1}\n" for n in range(1, 9))
    )
    facts = read(tmp_path)
    assert not [o for _, _, o in facts if "/" in o]
    assert "--keys game.WinnerId=TABLE" in caplog.text


def test_composite_dangling_and_other_unusual_keys(tmp_path):
    script = """
    CREATE TABLE room (house TEXT, number INT, code TEXT UNIQUE, PRIMARY KEY (house, number));
    CREATE TABLE visit (house TEXT, number INT, spare TEXT REFERENCES ROOM (CODE), photo BLOB,
        day DATE, FOREIGN KEY (house, number) REFERENCES room);
    CREATE TABLE unused (id INT);
    INSERT INTO room VALUES ('a,b', 1, 'x'), ('a', 2, 'y');
    INSERT INTO visit VALUES ('a', 2, 'x', zeroblob(99), 'never'), ('a', 9, NULL, NULL, NULL);
    """
    facts = read(sqlite_file(tmp_path / "a.db", script))
    assert [fact for fact in facts if fact[2].startswith("room/")] == [
        ("visit/#1", "visit.house,number", "room/a,2"),
        ("visit/#1", "visit.spare", "room/a\\,b,1"),
    ]
    assert "left out 1 value with no such row" in facts.sources[0][1]


def test_a_table_of_triples_in_a_database_is_facts_in_which_null_is_a_name(tmp_path):
    script = """CREATE TABLE t (subject TEXT, predicate TEXT, object TEXT);
    INSERT INTO t VALUES ('NULL', 'means', 'nothing');"""
    assert list(read(sqlite_file(tmp_path / "a.db", script))) == [("NULL", "means", "nothing")]


def test_a_damaged_database_is_called_one(shop, saved):
    with pytest.raises(MollifierError, match="cannot read the database"):
        read(saved("cut.db", shop.read_bytes()[:200]))


def test_facts_from_a_database_pickle_without_the_columns_that_were_left_out(tmp_path):
    secret = "ALTER TABLE Staff ADD password TEXT; UPDATE Staff SET password = 'hunter' || StaffId"
    pickled = pickle.dumps(read(sqlite_file(tmp_path / "shop.db", SHOP + secret)))
    check_shop(pickle.loads(pickled))
    assert b"hunter" not in pickled
