from datetime import UTC, datetime

import pytest
import sqlalchemy

ODD = 'O\'Hara \\ 100% :x ?; -- Ærø\n"q"'
DAY = datetime(2021, 9, 3, tzinfo=UTC).timestamp()


def create(database, name, columns, rows):
    """Make a table through the driver's own parameters. `columns` has each column's type."""
    with database.engine().begin() as connection:
        quote = connection.dialect.identifier_preparer.quote_identifier
        declared = ", ".join(f"{quote(column)} {kind}" for column, kind in columns.items())
        connection.exec_driver_sql(f"CREATE TABLE {quote(name)} ({declared})", ())
        table = sqlalchemy.table(name, *map(sqlalchemy.column, columns))
        for row in rows:
            connection.execute(table.insert().values(dict(zip(columns, row, strict=True))))
    return table


def rows_of(database, table):
    with database.engine().connect() as connection:
        rows = connection.execute(table.select())
        return sorted(tuple("" if cell is None else str(cell) for cell in row) for row in rows)


def test_a_script_fills_only_what_is_still_null(database, write_copy, tmp_path):
    columns = {
        "id": "VARCHAR(40) PRIMARY KEY",
        "to wn": "VARCHAR(40)",
        "order": "INT",
        "day": "DATE",
    }
    table = create(
        database,
        "Sh'op",
        columns,
        [
            ("a", ODD, 30, "2020-01-02"),
            ("b", ODD, 41, "2020-03-04"),
            (ODD, None, None, None),
            ("later", None, None, "2020-05-06"),
            ("marked", "N/A", 52, "2020-05-06"),
        ],
    )
    before = rows_of(database, table)
    values = {"Sh'op.to wn": ODD, "Sh'op.order": 44.2, "Sh'op.day": DAY}
    for _ in range(2):
        script = write_copy(database.url, tmp_path / "a.sql", values).read_text()
    assert rows_of(database, table) == before
    with database.engine().begin() as connection:
        connection.execute(table.update().where(table.c.id == "later").values(order=7))
    for _ in range(2):
        assert rows_of(database.run(script), table) == [
            (ODD, ODD, "44", "2021-09-03"),
            *before[1:3],
            ("later", ODD, "7", "2020-05-06"),
            before[4],
        ]


def test_a_row_with_no_key_is_found_by_its_cells_but_no_secret(database, write_copy, tmp_path):
    columns = {"width": "FLOAT", "kind": "VARCHAR(9)", "n": "INT", "password": "VARCHAR(20)"}
    rows = [(1.1, "a", 3, "p"), (1.1, "a", 5, "p"), (2.3, None, None, "hunter2")]
    rows += [(5.7, None, None, "twin"), (5.7, None, None, "other")]
    table = create(database, "leaf", columns, rows)
    script = write_copy(
        database.url, tmp_path / "a.sql", {"leaf.kind": "a", "leaf.n": 4}
    ).read_text()
    assert "hunter2" not in script
    found = [row[1:3] for row in rows_of(database.run(script), table)]
    assert found == [("a", "3"), ("a", "5"), ("a", "4"), ("", ""), ("", "")]


def test_links_are_written_as_their_targets_keys(database, write_copy, tmp_path):
    database.run("""
    CREATE TABLE room (house VARCHAR(9), n INT, size INT, PRIMARY KEY (house, n));
    CREATE TABLE visit (id INT PRIMARY KEY, house VARCHAR(9), n INT, paid BOOLEAN,
        FOREIGN KEY (house, n) REFERENCES room (house, n));
    INSERT INTO room VALUES ('a,b', 1, 10), ('c', 1, 20);
    INSERT INTO visit VALUES (1, 'c', 1, TRUE), (2, NULL, NULL, NULL), (3, 'a,b', NULL, TRUE),
        (4, 'c', NULL, FALSE);
    """)
    yes = "true" if "duck" in database.url or "postgres" in database.url else "visit.paid=1"
    values = {"visit.house,n": "room/a\\,b,1", "visit.paid": yes}
    database.run(write_copy(database.url, tmp_path / "a.sql", values).read_text())
    assert database.rows("SELECT house, n, paid FROM visit ORDER BY id") == [
        ("c", 1, True),
        ("a,b", 1, True),
        ("a,b", 1, True),
        ("c", None, False),
    ]


@pytest.mark.parametrize(
    ("kind", "column", "keys"),
    [
        ("sqlite", "BLOB", ["X'01'", "X'02'", "X'27ff'"]),
        ("sqlite", "TEXT", ["'a'", "'b'", "'c ' || char(13, 10) || ' '"]),
        ("mariadb", "BINARY(2)", ["X'01'", "X'02'", "X'27ff'"]),
        ("postgresql", "BYTEA", ["'a'", "'b'", "'\\x27ff'"]),
        ("postgresql", "UUID", ["gen_random_uuid()"] * 3),
        ("postgresql", "TIMESTAMPTZ", ["'2020-01-01'", "'2020-01-02'", "now()"]),
    ],
)
def test_keys_of_any_type_find_their_rows(kind, column, keys, request, write_copy, tmp_path):
    database = request.getfixturevalue(kind).run(
        f"CREATE TABLE t (id {column} PRIMARY KEY, n INT, "
        "twice INT GENERATED ALWAYS AS (2 * n) STORED);"
        "INSERT INTO t (id, n) VALUES ({}, 3), ({}, 5), ({}, NULL)".format(*keys)
    )
    database.run(write_copy(database.url, tmp_path / "a.sql", {"t.n": 4, "t.twice": 9}).read_text())
    assert database.rows("SELECT n, twice FROM t ORDER BY n") == [(3, 6), (4, 8), (5, 10)]


@pytest.mark.parametrize(
    ("kind", "setup", "types"),
    [
        (
            "postgresql",
            "CREATE TYPE size AS ENUM ('small', 'large');",
            ("size", "TIMESTAMPTZ", "MONEY", "CHAR(8)", "TEXT[]"),
        ),
        (
            "mariadb",
            "",
            ("ENUM('small', 'large')", "DATETIME", "DECIMAL(6, 2)", "CHAR(8)", "TEXT"),
        ),
    ],
)
def test_the_command_fills_a_server(kind, setup, types, request, cli, tmp_path):
    def row(n):
        size, land = "large" if n % 4 else "small", n % 4 + 1
        cells = [
            f"'{size}'",
            f"'2020-01-0{land} 12:30'",
            2.5 * land,
            f"'zone {land}'",
            "'{a}'",
            land,
        ]
        shown = ("NULL" if n == place != 4 else str(cell) for place, cell in enumerate(cells))
        return f"({n}, 'town {land}', {', '.join(shown)})"

    database = request.getfixturevalue(kind).run(f"""{setup}
    CREATE TABLE land (id INT PRIMARY KEY, area INT);
    CREATE TABLE shop (id INT PRIMARY KEY, town TEXT, size {types[0]}, opened {types[1]},
        fee {types[2]}, zone {types[3]}, tags {types[4]}, land_id INT,
        FOREIGN KEY (land_id) REFERENCES land (id));
    INSERT INTO land VALUES (1, 10), (2, 25), (3, 37), (4, 48);
    INSERT INTO shop VALUES {", ".join(map(row, range(48)))};
    """)
    outcome = cli("datalog", "fill", database.url, "--out", script := tmp_path / "a.sql", "--json")
    assert [cell["row"] for cell in outcome.json["cells"]] == [1, 2, 3, 4, 6]
    assert "sesame" not in outcome.out + outcome.err + script.read_text()
    database.run(script.read_text())
    assert (
        len(database.rows("SELECT DISTINCT town, size, opened, fee, zone, land_id FROM shop")) == 4
    )
