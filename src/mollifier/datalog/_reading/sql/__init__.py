"""The tables of a SQL database, with the keys that it declares. Nothing is ever written.

`connecting` opens a database read-only, `catalogue` chooses its tables and describes them, and
`fetching` reads their rows as text.
"""

from mollifier.datalog._reading.sql.fetching import Stored, sqlite_tables, url_tables

__all__ = ["Stored", "sqlite_tables", "url_tables"]
