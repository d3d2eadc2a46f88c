"""The tables of a SQL database, with the keys that it declares. Nothing is ever written.

`connecting` opens a database read-only, `catalogue` chooses its tables and describes them, and
`fetching` reads their rows as text.
"""

from mollifier.datalog._reading.sql.connecting import is_duckdb
from mollifier.datalog._reading.sql.fetching import Stored, file_tables, url_tables

__all__ = ["Stored", "file_tables", "is_duckdb", "url_tables"]
