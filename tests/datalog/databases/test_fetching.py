import contextlib
import shutil
import sqlite3
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy

from mollifier.datalog._reading import read
from mollifier.datalog._reading.sql import file_tables, url_tables
from mollifier.errors import MollifierError

PETS = """
CREATE TABLE owner (id INTEGER PRIMARY KEY, born DATE, weight DECIMAL(4, 1));
CREATE TABLE pet (id INTEGER PRIMARY KEY, keeper INTEGER,
    FOREIGN KEY (keeper) REFERENCES owner (id));
INSERT INTO owner VALUES (1, '2000-07-02', 61.5), (2, NULL, 80.5);
INSERT INTO pet VALUES (7, 2), (8, NULL), (9, 1);
"""
PET_LINKS = [("pet/7", "pet.keeper", "owner/2"), ("pet/9", "pet.keeper", "owner/1")]


def links(source, **choices):
    return [fact for fact in read(source, **choices) if "/" in fact[2]]


def sizes(url, **choices):
    return {table.title: len(table) for table in url_tables(url, **choices)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_kind_of_database_gives_the_same_facts(database, tmp_path):
    database.run(PETS)
    before = contents(tmp_path)
    facts = read(database.url)
    assert list(facts) == PET_LINKS
    assert facts.values["owner.born"] == ({"owner/1": 2000.5}, True)
    assert facts.values["owner.weight"] == ({"owner/1": 61.5, "owner/2": 80.5}, False)
    assert contents(tmp_path) == before


def test_a_duckdb_file_is_read_by_its_path(duckdb):
    assert links(Path(duckdb.run(PETS).url.removeprefix("duckdb:///"))) == PET_LINKS


def test_tables_are_chosen_by_name(database):
    database.run(PETS)
    assert sizes(database.url, tables=["PET"]) == {"pet": 3}
    seen = set()
    assert sizes(database.url, skip=["Pet", "owner.born"], seen=seen) == {"owner": 2}
    assert seen == {"owner", "pet", "Pet"}
    with pytest.raises(MollifierError, match="Did you mean 'owner'"):
        url_tables(database.url, tables=["ownr"])


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_a_key_into_another_schema_never_points_to_a_table_of_a_like_name(kind, request):
    database = request.getfixturevalue(kind).run("""
    CREATE SCHEMA hr;
    CREATE TABLE hr.person (id INT PRIMARY KEY, town TEXT);
    CREATE TABLE person (id INT PRIMARY KEY, town TEXT);
    CREATE TABLE desk (id INT PRIMARY KEY, person_id INT,
        FOREIGN KEY (person_id) REFERENCES hr.person (id));
    INSERT INTO hr.person VALUES (1, 'Ayr'), (2, 'Ayr'), (3, 'Rye');
    INSERT INTO person VALUES (1, 'Ely'), (2, 'Ely');
    INSERT INTO desk VALUES (5, 1), (6, 2);
    """)
    assert links(database.url) == []
    assert [
        target for *_, target in links(database.url, tables=["desk", "person", "hr.person"])
    ] == [
        "hr.person/1",
        "hr.person/2",
    ]
    assert sizes(database.url, tables=["hr.*"]) == {"hr.person": 3}


def test_a_database_with_nothing_in_its_default_schema_is_read_whole(postgresql):
    postgresql.run(f"CREATE SCHEMA zoo; SET search_path = zoo; {PETS}")
    assert links(postgresql.url)[0] == ("zoo.pet/7", "zoo.pet.keeper", "zoo.owner/2")


def test_partitions_and_heirs_are_read_once_and_keep_their_links(postgresql):
    postgresql.run("""
    CREATE TABLE town (id INT PRIMARY KEY, size INT);
    CREATE TABLE sale (id INT PRIMARY KEY, at INT, paid INT) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF sale FOR VALUES FROM (0) TO (10);
    CREATE TABLE late PARTITION OF sale FOR VALUES FROM (10) TO (20);
    ALTER TABLE early ADD FOREIGN KEY (at) REFERENCES town;
    CREATE TABLE refund (id INT PRIMARY KEY, of INT REFERENCES sale);
    CREATE TABLE shop (id INT PRIMARY KEY, at INT REFERENCES town);
    CREATE TABLE bakery (ovens INT) INHERITS (shop);
    CREATE TABLE visit (id INT PRIMARY KEY, at INT REFERENCES town);
    CREATE TABLE old_visit () INHERITS (visit);
    INSERT INTO town VALUES (1, 50);
    INSERT INTO sale VALUES (2, 1, 5), (12, 1, 6);
    INSERT INTO refund VALUES (3, 12);
    INSERT INTO shop VALUES (4, 1);
    INSERT INTO bakery VALUES (5, 1, 2);
    INSERT INTO old_visit VALUES (6, 1);
    """)
    assert [(subject, target) for subject, _, target in links(postgresql.url)] == [
        ("bakery/5", "town/1"),
        ("refund/3", "sale/12"),
        ("sale/12", "town/1"),
        ("sale/2", "town/1"),
        ("shop/4", "town/1"),
        ("visit/6", "town/1"),
    ]
    assert sizes(postgresql.url, tables=["sale"], skip=["early"]) == {"sale": 1}
    assert sizes(postgresql.url, tables=["late"]) == {"late": 1}


@pytest.mark.parametrize(
    ("kind", "setup", "text"),
    [
        ("sqlite", "", "TEXT COLLATE NOCASE"),
        ("postgresql", "CREATE EXTENSION citext;", "citext"),
        ("mariadb", "", "VARCHAR(9)"),
    ],
)
def test_keys_are_equal_as_the_database_holds_them_equal(kind, setup, text, request):
    database = request.getfixturevalue(kind).run(f"""{setup}
    CREATE TABLE land (code {text} PRIMARY KEY, size INT);
    CREATE TABLE flag (land {text} PRIMARY KEY, FOREIGN KEY (land) REFERENCES land (code));
    CREATE TABLE boat (id INT PRIMARY KEY, flies {text},
        FOREIGN KEY (flies) REFERENCES flag (land));
    INSERT INTO land VALUES ('NO', 1), ('SE', 2);
    INSERT INTO flag VALUES ('no'), ('SE');
    INSERT INTO boat VALUES (1, 'no'), (2, 'No'), (3, 'se');
    """)
    assert [(subject, target) for subject, _, target in links(database.url)] == [
        ("boat/1", "flag/NO"),
        ("boat/2", "flag/NO"),
        ("boat/3", "flag/SE"),
        ("flag/NO", "land/NO"),
        ("flag/SE", "land/SE"),
    ]


def test_a_key_that_differs_in_case_points_nowhere_under_a_binary_collation(sqlite):
    sqlite.run("""
    CREATE TABLE land (code TEXT PRIMARY KEY, size INT);
    CREATE TABLE boat (id INT PRIMARY KEY, flag TEXT COLLATE NOCASE REFERENCES land);
    INSERT INTO land VALUES ('NO', 1);
    INSERT INTO boat VALUES (1, 'NO'), (2, 'no');
    """)
    assert links(sqlite.url) == [("boat/1", "boat.flag", "land/NO")]


def test_whole_numbers_point_to_decimals(postgresql):
    postgresql.run(PETS.replace("owner (id INTEGER", "owner (id NUMERIC(5, 2)"))
    assert [target for *_, target in links(postgresql.url)] == ["owner/2.00", "owner/1.00"]


@pytest.mark.parametrize("kind", ["postgresql", "duckdb"])
def test_an_infinite_date_costs_only_its_own_cell(kind, request):
    database = request.getfixturevalue(kind).run(f"""{PETS}
    INSERT INTO owner VALUES (3, 'infinity', 70), (4, '2010-01-01', 70), (5, '2011-01-01', 70);
    """)
    years = {"owner/1": 2000.5, "owner/4": 2010, "owner/5": 2011}
    assert read(database.url).values["owner.born"] == (years, True)


def test_what_the_user_may_not_read_is_named_and_passed_over(postgresql, caplog):
    postgresql.run(f"""{PETS}
    CREATE TABLE accounts (id INT PRIMARY KEY);
    CREATE ROLE bob LOGIN PASSWORD 'open-sesame';
    GRANT USAGE ON SCHEMA public TO bob;
    GRANT SELECT ON pet TO bob;
    GRANT SELECT (id, weight) ON owner TO bob;
    """)
    url = postgresql.url.replace("ann:", "bob:")
    assert sizes(url, skip=["accounts"]) == {"owner": 2, "pet": 3}
    assert "passed over" not in caplog.text  # So it was never fetched.
    assert links(url) == PET_LINKS
    assert "passed over the table 'accounts' (permission denied" in caplog.text
    with pytest.raises(MollifierError, match="permission denied for table accounts"):
        url_tables(url, tables=["accounts"])


def test_a_mariadb_table_with_no_grant_to_select_is_passed_over(mariadb, caplog):
    mariadb.run(f"""{PETS}
    CREATE TABLE accounts (id INT PRIMARY KEY);
    CREATE USER bob@localhost;
    GRANT SELECT ON pet TO bob@localhost;
    GRANT SELECT ON owner TO bob@localhost;
    GRANT INSERT ON accounts TO bob@localhost;
    """)
    assert links(mariadb.url.replace("root@", "bob@").replace("+pymysql", "")) == PET_LINKS
    assert "passed over the table 'accounts'" in caplog.text


def test_search_indexes_and_virtual_tables_with_no_module_are_passed_over(sqlite, caplog):
    sqlite.run(f"""{PETS}
    CREATE VIRTUAL TABLE notes USING fts5(body);
    CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
    CREATE TABLE notes_extra (id INT PRIMARY KEY);
    INSERT INTO notes VALUES ('a good dog');
    INSERT INTO boxes VALUES (1, 0, 1);
    PRAGMA writable_schema = ON;
    INSERT INTO sqlite_master
        VALUES ('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING absent(a)');
    """)
    assert sizes(sqlite.url) == {"notes_extra": 0, "owner": 2, "pet": 3}
    assert "'near' (no such module: absent)" in caplog.text
    assert sizes(sqlite.url, tables=["notes"]) == {"notes": 1}


@pytest.mark.parametrize("beside", [[], ["-wal"], ["-wal", "-shm"]])
def test_a_write_ahead_log_is_read_and_no_file_is_made_or_changed(beside, tmp_path):
    live, folder = tmp_path / "live.db", tmp_path / "copy"
    folder.mkdir()
    with contextlib.closing(sqlite3.connect(live)) as connection:
        connection.executescript(f"PRAGMA journal_mode = WAL; {PETS}")
        if not beside:
            connection.execute("PRAGMA wal_checkpoint")
        for suffix in ["", *beside]:
            shutil.copy(f"{live}{suffix}", folder)
        assert links(live) == PET_LINKS
    before = contents(folder)
    folder.chmod(0o555)
    assert [len(table) for table in file_tables(str(folder / "live.db"))] == [2, 3]
    assert contents(folder) == before


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_mistyped_url_makes_no_file(kind, request, tmp_path):
    with pytest.raises(MollifierError, match="cannot read the database"):
        read(request.getfixturevalue(kind).url)
    assert not contents(tmp_path)


def test_a_faulty_mysql_url_gets_its_cause(mariadb_server, cli):
    outcome = cli("datalog", "read", mariadb_server.replace("/mysql?", "/?"))
    assert (outcome.status, "names no database" in outcome.err) == (2, True)
    outcome = cli("datalog", "read", f"{mariadb_server}&ssl-mode=REQUIRED")
    assert (outcome.status, "ssl-mode" in outcome.err, "ssl_ca" in outcome.err) == (2, True, True)


def test_a_password_is_never_printed(postgresql, cli):
    outcome = cli("datalog", "read", postgresql.run(PETS).url, "--json")
    assert outcome.json["facts"] == len(PET_LINKS)
    assert "sesame" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("open-sesame", "not-sesame"),
        ("open-sesame", "open@sesame"),
        (":open-sesame@/postgres?", "@/absent?password=open-sesame&"),
        ("+psycopg", "+absent"),
    ],
)
def test_a_failure_shows_no_password(old, new, postgresql_server, cli):
    outcome = cli("datalog", "read", postgresql_server.replace(old, new))
    assert outcome.status == 2
    assert "postgresql" in outcome.err
    assert "sesame" not in outcome.out + outcome.err
    with pytest.raises(MollifierError, match=r"ann:\*\*\*@"):
        read(Path(postgresql_server))


def test_a_real_database_in_postgresql_and_as_csv(shared, postgresql, tmp_path):
    path = shared / "data/chinook/chinook.sqlite"
    original, schema = read(path), sqlalchemy.MetaData()
    address = f"sqlite:///file:{path}?mode=ro&uri=true"
    source = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
    with source.connect() as old, postgresql.engine().begin() as new:
        schema.reflect(old)
        for column in (column for table in schema.tables.values() for column in table.columns):
            is_text = isinstance(column.type, sqlalchemy.String)
            column.type = sqlalchemy.Text() if is_text else column.type.as_generic()
        schema.create_all(new)
        for table in schema.sorted_tables:
            rows = [dict(row) for row in old.execute(table.select()).mappings()]
            new.execute(table.insert(), rows)
            pd.DataFrame(rows).to_csv(tmp_path / f"{table.name}.csv", index=False, na_rep="NULL")
    for facts in (read(postgresql.url), read(tmp_path, keys="Customer.SupportRepId=Employee")):
        assert list(facts) == list(original)
        assert (facts.labels, facts.texts) == (original.labels, original.texts)
        assert facts.values == original.values
