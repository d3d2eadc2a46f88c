"""Empty databases of four kinds. The servers are the tests' own, and listen only on a socket."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import sqlalchemy

PASSWORD = "open-sesame"
IS_ROOT = os.geteuid() == 0  # Servers refuse to run as root.


class Database:
    def __init__(self, url):
        self.url = url

    def run(self, script):
        """Run a script of several statements as it is written, and commit it."""
        settings = {"client_flag": 1 << 16} if "mysql" in self.url else {}  # MULTI_STATEMENTS
        connection = self.engine(connect_args=settings).raw_connection()
        try:
            cursor = connection.cursor()
            getattr(cursor, "executescript", cursor.execute)(script)
            while "mysql" in self.url and cursor.nextset():
                pass
            connection.commit()
        finally:
            connection.close()
        return self

    def rows(self, query):
        with self.engine().connect() as connection:
            return [tuple(row) for row in connection.execute(sqlalchemy.text(query))]

    def engine(self, **settings):
        return sqlalchemy.create_engine(self.url, poolclass=sqlalchemy.NullPool, **settings)


@pytest.fixture(scope="session")
def postgresql_server():
    pytest.importorskip("psycopg")
    if not (installed := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if IS_ROOT else None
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


@pytest.fixture(scope="session")
def mariadb_server():
    pytest.importorskip("pymysql")
    if not (program := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("MariaDB is not installed")
    user = "mysql" if IS_ROOT else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        settings = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        settings += ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        setup = ["mariadb-install-db", *settings, "--auth-root-authentication-method=normal"]
        subprocess.run([*setup, "--skip-test-db"], cwd=folder, user=user, check=True, **quiet)
        path = f"{folder}/socket"
        settings += ["--skip-networking", f"--socket={path}", "--character-set-server=utf8mb4"]
        with subprocess.Popen([program, *settings], cwd=folder, user=user, **quiet) as server:
            try:
                while not is_listening(path):
                    assert server.poll() is None, "MariaDB did not start"
                    time.sleep(0.05)
                yield f"mysql+pymysql://root@localhost/mysql?unix_socket={path}"
            finally:
                server.kill()


def is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


@pytest.fixture
def postgresql(postgresql_server):
    server = Database(postgresql_server)
    query = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema'"
    schemas = ", ".join(name for (name,) in server.rows(query))
    return server.run(f"DROP SCHEMA {schemas} CASCADE; CREATE SCHEMA public")


@pytest.fixture
def mariadb(mariadb_server):
    Database(mariadb_server).run("SET foreign_key_checks = 0; CREATE OR REPLACE DATABASE shop")
    return Database(mariadb_server.replace("/mysql?", "/shop?"))


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path / 'test.db'}")


@pytest.fixture
def duckdb(tmp_path):
    pytest.importorskip("duckdb_engine")
    return Database(f"duckdb:///{tmp_path / 'shop.duckdb'}")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)
