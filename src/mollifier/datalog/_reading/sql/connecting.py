"""Read-only connections that see one state of a database. No message holds a password."""

import contextlib
import importlib.util
import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mollifier._runtime.files import reading
from mollifier._runtime.lazy import require
from mollifier.datalog._reading.files import without_password
from mollifier.errors import MollifierError

MYSQL = ("mysql", "mariadb")

# For a URL that names no driver: each driver's module, and its name in a URL.
_MYSQL_DRIVERS = {"pymysql": "pymysql", "MySQLdb": "mysqldb"}
_DRIVERS = {"postgresql": {"psycopg": "psycopg", "psycopg2": "psycopg2"}}
_DRIVERS |= dict.fromkeys(MYSQL, _MYSQL_DRIVERS)
# Each begins a transaction, so that every foreign key finds its row while others are writing.
_SNAPSHOTS = {
    "sqlite": ["BEGIN"],
    "postgresql": [
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL datestyle = ISO",
        "SET LOCAL extra_float_digits = 1",
    ],
} | {name: ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"] for name in MYSQL}
_WAL_FLAG = slice(18, 19)  # This byte of a SQLite file is 2 if it keeps a write-ahead log.


def is_duckdb(start: bytes) -> bool:
    """Whether a file begins with DuckDB's checksum, signature and version."""
    return start[8:12] == b"DUCK" and start[14:16] == bytes(2)


def file_connection(path: str) -> contextlib.AbstractContextManager[Any]:
    with reading(f"the database {path}"), Path(path).open("rb") as file:
        if not is_duckdb(file.read(16)):
            return _sqlite_connection(path)
    url = require("sqlalchemy", "sql").URL.create("duckdb", database=str(Path(path).resolve()))
    return _duckdb_connection(path, url)


def _duckdb_connection(name: str, url: Any) -> contextlib.AbstractContextManager[Any]:
    if not importlib.util.find_spec("duckdb_engine"):
        raise MollifierError(f"{name} needs DuckDB's driver. Run: pip install duckdb-engine")
    config = {"autoinstall_known_extensions": False}
    return _connection(name, url, connect_args={"read_only": True, "config": config})


@contextlib.contextmanager
def _sqlite_connection(path: str) -> Iterator[Any]:
    with _sqlite_address(path) as address:
        creator = partial(sqlite3.connect, address, uri=True)
        with _connection(path, "sqlite://", creator=creator) as connection:
            yield connection


def url_connection(text: str) -> contextlib.AbstractContextManager[Any]:
    name = without_password(text)
    url = _parsed(text, name)
    backend = url.get_backend_name()
    if backend == "sqlite":
        return _sqlite_connection((url.database or "").removeprefix("file:"))
    if backend == "duckdb":
        return _duckdb_connection(name, url)
    if backend in MYSQL and not url.database:
        raise MollifierError(
            f"{name} names no database. Add one after the host, as in {backend}://user@host/shop."
        )
    if url.drivername in _DRIVERS:
        drivers = _DRIVERS[backend]
        module = next(filter(importlib.util.find_spec, drivers), next(iter(drivers)))
        url = url.set(drivername=f"{backend}+{drivers[module]}")
    secrets = [url.password, *url.normalized_query.get("password", ())]
    return _connection(name, url, [secret for secret in secrets if secret])


def reason_of(error: Exception) -> str:
    """The first line of what the database said."""
    cause = getattr(error, "orig", None) or error
    if len(cause.args) == 2 and isinstance(cause.args[0], int):  # MySQL's number and message.
        return str(cause.args[1]).partition("\n")[0]
    return str(cause).partition("\n")[0]


def _parsed(text: str, name: str) -> Any:
    if text.lower().startswith(("http:", "https:", "ftp:", "s3:", "file:")):
        raise MollifierError(f"{name} is not a database. Download the file, and give its path.")
    sql = require("sqlalchemy", "sql")
    try:
        url = sql.make_url(text.replace("postgres://", "postgresql://", 1))
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.password else ''}":
        raise MollifierError(
            f"{name} is not a database's URL. Write it as "
            "postgresql://user:password@host/database, with %40 for an @ in a name."
        )
    return url


@contextlib.contextmanager
def _connection(name: str, url: Any, secrets: Sequence[str] = (), **settings: Any) -> Iterator[Any]:
    sql = require("sqlalchemy", "sql")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sql.exc.SAWarning)  # Of types that it does not know.
            with _opened(name, url, settings) as connection:
                for statement in _SNAPSHOTS.get(connection.dialect.name, ()):
                    connection.exec_driver_sql(statement)
                yield connection
    except MollifierError:
        raise
    except (sql.exc.SQLAlchemyError, ValueError, OSError) as error:
        reason = reason_of(error)
        for secret in secrets:
            reason = reason.replace(secret, "***")
        raise MollifierError(f"cannot read the database {name}: {reason}") from None


def _opened(name: str, url: Any, settings: dict[str, Any]) -> Any:
    sql = require("sqlalchemy", "sql")
    try:
        return sql.create_engine(url, poolclass=sql.NullPool, **settings).connect()
    except ImportError as error:
        raise MollifierError(
            f"{name} needs the driver {error.name}, which is not installed. Install it with pip, "
            "or name another in the URL, as in postgresql+psycopg://."
        ) from None
    except (TypeError, AttributeError):  # Drivers take a URL's options as Python keywords.
        if not (options := [key for key in getattr(url, "query", ()) if key != "password"]):
            raise
        advice = "Remove what it does not know."
        if any(re.match(r"(?i)(use)?ssl", option) for option in options):
            advice = "For TLS to MySQL or MariaDB, write ?ssl_ca=FILE with the server's CA."
        raise MollifierError(
            f"cannot read the database {name}: its driver, {url.get_driver_name()}, does not take "
            f"an option of the URL ({', '.join(options)}). {advice}"
        ) from None


@contextlib.contextmanager
def _sqlite_address(path: str) -> Iterator[str]:
    """An address at which SQLite reads a file and makes no other beside it.

    Even a reader of a database with a write-ahead log makes the files `-wal` and `-shm` if they
    are absent, and so fails in a read-only folder. See https://sqlite.org/wal.html#readonly.
    """
    file = Path(path).resolve()
    with reading(f"the database {path}"), file.open("rb") as opened:
        keeps_log = opened.read(_WAL_FLAG.stop)[_WAL_FLAG] == b"\2"
    log, index = Path(f"{file}-wal"), Path(f"{file}-shm")
    if not keeps_log or (log.exists() and index.exists()):
        yield f"{file.as_uri()}?mode=ro&readonly_shm=1"
    elif log.exists():  # The newest rows are in the log, which cannot be read without an index.
        with tempfile.TemporaryDirectory() as folder:
            with reading(f"the database {path}"):
                copy, _ = (shutil.copyfile(each, Path(folder, each.name)) for each in (file, log))
            yield f"{copy.as_uri()}?mode=ro"
    else:  # No program has it open. An immutable file is read without locks.
        before = file.stat().st_mtime_ns
        yield f"{file.as_uri()}?mode=ro&immutable=1"
        if file.stat().st_mtime_ns != before:
            raise MollifierError(f"{path} was changed while it was being read. Try again.")
