"""The tables of a SQL database, with the keys that it declares. Nothing is ever written."""

import sqlite3
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from mollifier._runtime.lazy import require
from mollifier.datalog._reading.files import without_password
from mollifier.datalog._reading.frames import text_column
from mollifier.datalog._reading.table import Link, Table
from mollifier.errors import MollifierError

_BATCH = 10_000  # Rows that are Python objects at one time.


def sqlite_tables(path: str) -> list[Table]:
    """The tables of a SQLite file, which is opened read-only."""
    address = f"{Path(path).resolve().as_uri()}?mode=ro"
    return _tables(path, "sqlite://", creator=lambda: sqlite3.connect(address, uri=True))


def url_tables(text: str) -> list[Table]:
    """The tables at a SQLAlchemy URL. No message holds its password."""
    name = without_password(text)
    if text.lower().startswith(("http:", "https:", "ftp:", "s3:", "file:")):
        raise MollifierError(f"{name} is not a database. Download the file, and give its path.")
    sql = require("sqlalchemy", "sql")
    advice = "Write it as postgresql://user:password@host/database, with %40 for an @ in a name."
    try:
        url = sql.make_url(text.replace("postgres://", "postgresql://", 1))
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.password else ''}":
        raise MollifierError(f"{name} is not a database's URL. {advice}")
    if url.get_backend_name() == "sqlite":
        return sqlite_tables((url.database or "").removeprefix("file:"))
    secrets = [url.password, *url.normalized_query.get("password", ())]
    return _tables(name, url, [secret for secret in secrets if secret])


def _tables(name: str, url: Any, secrets: Any = (), **settings: Any) -> list[Table]:
    sql = require("sqlalchemy", "sql")
    try:
        engine = sql.create_engine(url, poolclass=sql.NullPool, **settings)
        if engine.name == "postgresql":  # One snapshot, so that every foreign key finds its row.
            engine.update_execution_options(
                postgresql_readonly=True, isolation_level="REPEATABLE READ"
            )
        with engine.connect() as connection, warnings.catch_warnings():
            warnings.simplefilter("ignore", sql.exc.SAWarning)  # Of types that it does not know.
            schema = sql.inspect(connection)
            titles = sorted(schema.get_table_names())
            return [_table(name, title, sql, connection, schema) for title in titles]
    except ImportError as error:
        raise MollifierError(
            f"{name} needs the driver {error.name}, which is not installed. Install it with pip, "
            "or name another in the URL, as in postgresql+psycopg://."
        ) from None
    except (sql.exc.SQLAlchemyError, ValueError) as error:
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        for secret in secrets:
            reason = reason.replace(secret, "***")
        raise MollifierError(f"cannot read the database {name}: {reason}") from None


def _table(name: str, title: str, sql: Any, connection: Any, schema: Any) -> Table:
    header = [column["name"] for column in schema.get_columns(title)]
    # Columns with no type come as the driver gives them, so an odd SQLite date is no error.
    query = sql.select(sql.table(title, *map(sql.column, header)))
    batches: list[list[pl.Series]] = [[text_column([])] for _ in header]
    nested = {}
    for rows in connection.execute(query, execution_options={"yield_per": _BATCH}).partitions():
        for place, cells in enumerate(zip(*rows, strict=True)):
            kinds = set(map(type, cells))
            if kinds & {list, dict} or (bytes in kinds and not _are_short(cells)):
                nested[place] = "lists, objects or bytes"
            batches[place].append(text_column(map(_plain, cells)))
    table = Table.of(f"{name}, table {title!r}", list(map(pl.concat, batches)), header)
    key = tuple(schema.get_pk_constraint(title)["constrained_columns"])
    links = tuple(_link(each, schema) for each in schema.get_foreign_keys(title))
    return replace(table, title=title, nested=nested, key=key, links=links)


def _are_short(cells: tuple[Any, ...]) -> bool:
    """Whether bytes could be keys, such as UUIDs or hashes, and are not pictures."""
    return all(len(cell) <= 32 for cell in cells if type(cell) is bytes)


def _plain(cell: Any) -> Any:
    if type(cell) is bytes:
        return cell[:32].hex()
    return str(cell).lower() if type(cell) is bool else cell


def _link(declared: dict[str, Any], schema: Any) -> Link:
    """A foreign key in the spelling of its target, from which SQLite lets its own differ."""
    columns, title = tuple(declared["constrained_columns"]), declared["referred_table"]
    if declared["referred_schema"]:
        return Link(columns, f"{declared['referred_schema']}.{title}", ())
    title = _spelt(title, schema.get_table_names())
    if not schema.has_table(title):
        return Link(columns, title, ())
    names = [column["name"] for column in schema.get_columns(title)]
    targets = declared["referred_columns"] or schema.get_pk_constraint(title)["constrained_columns"]
    return Link(columns, title, tuple(_spelt(target, names) for target in targets))


def _spelt(name: str, names: list[str]) -> str:
    return name if name in names else {each.lower(): each for each in names}.get(name.lower(), name)
