import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import sqlalchemy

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
PASSWORD = "open-sesame"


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


@pytest.fixture(scope="module")
def postgres():
    """The URL of an empty database, on a server of its own that listens only on a socket."""
    pytest.importorskip("psycopg")
    if not (installed := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [installed[-1].with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-U", "ann", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h '' -k {folder}")
        try:
            yield f"postgresql+psycopg://ann:{PASSWORD}@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def test_a_sqlite_file_is_read_and_not_written(shop):
    before = shop.read_bytes()
    facts = read(shop)
    check_shop(facts)
    assert "buyer: points to Staff.StaffId (declared)" in facts.sources[0][1]
    assert (shop.read_bytes(), list(shop.parent.iterdir())) == (before, [shop])


def test_a_sqlite_url_never_makes_a_file(tmp_path):
    check_shop(read(f"sqlite:///{sqlite_file(tmp_path / 'a.db', SHOP)}"))
    with pytest.raises(MollifierError, match="cannot read the database"):
        read(f"sqlite:///{tmp_path / 'absent.db'}")
    assert not (tmp_path / "absent.db").exists()


def test_postgresql_gives_the_same_facts_and_keeps_its_password(postgres, cli):
    with sqlalchemy.create_engine(postgres, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql(SHOP)
    check_shop(read(postgres))
    outcome = cli("datalog", "read", postgres, "--json")
    assert outcome.json["facts"] == len(FACTS)
    assert PASSWORD not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PASSWORD, "not-sesame"),
        (PASSWORD, "open@sesame"),
        (f":{PASSWORD}@/postgres?", f"@/absent?password={PASSWORD}&"),
        ("+psycopg", "+absent"),
    ],
)
def test_a_failure_shows_no_password(old, new, postgres, cli):
    outcome = cli("datalog", "read", postgres.replace(old, new))
    assert outcome.status == 2
    assert "postgresql" in outcome.err
    assert "sesame" not in outcome.out + outcome.err
    with pytest.raises(MollifierError, match=r"ann:\*\*\*@"):
        read(Path(postgres))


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


def test_a_real_database_in_postgresql_and_as_csv(shared, postgres, tmp_path):
    path = shared / "data/chinook/chinook.sqlite"
    original, schema = read(path), sqlalchemy.MetaData()
    address = f"sqlite:///file:{path}?mode=ro&uri=true"
    source, copy = (
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        for url in (address, f"{postgres}&options=-csearch_path%3Dmusic")
    )
    with source.connect() as old, copy.begin() as new:
        schema.reflect(old)
        for column in (column for table in schema.tables.values() for column in table.columns):
            is_text = isinstance(column.type, sqlalchemy.String)
            column.type = sqlalchemy.Text() if is_text else column.type.as_generic()
        new.exec_driver_sql("CREATE SCHEMA music")
        schema.create_all(new)
        for table in schema.sorted_tables:
            rows = [dict(row) for row in old.execute(table.select()).mappings()]
            new.execute(table.insert(), rows)
            pd.DataFrame(rows).to_csv(tmp_path / f"{table.name}.csv", index=False, na_rep="NULL")
    for facts in (
        read(copy.url.render_as_string(hide_password=False)),
        read(tmp_path, keys="Customer.SupportRepId=Employee"),
    ):
        assert list(facts) == list(original)
        assert (facts.labels, facts.texts) == (original.labels, original.texts)
        assert facts.values == original.values
