"""Which tables of a database to read, and what it declares of their columns and keys."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mollifier._runtime.lazy import require
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._reading.table import Link
from mollifier.errors import MollifierError

# Without the tables that an extension such as PostGIS keeps for itself.
_POSTGRESQL_TABLES = """
SELECT n.nspname, c.relname, pg_table_is_visible(c.oid), c.oid,
    ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
    (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)' AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
"""
_POSTGRESQL_COLUMNS = """
SELECT attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), atttypmod),
    attgenerated <> '', has_column_privilege(attrelid, attnum, 'SELECT')
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = :oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_DUCKDB_TABLES = """
SELECT schema_name, table_name, schema_name = current_schema(), table_oid
FROM duckdb_tables() WHERE database_name = current_database()
"""
_DUCKDB_COLUMNS = """
SELECT column_name, data_type FROM duckdb_columns()
WHERE database_name = current_database() AND table_oid = :oid ORDER BY column_index
"""
_DUCKDB_KEYS = """
SELECT constraint_column_names, referenced_table, referenced_column_names FROM duckdb_constraints()
WHERE database_name = current_database() AND table_oid = :oid AND constraint_type = :kind
"""
# What SQLite's full-text and R-tree modules add to a virtual table's name for tables of their own.
_SHADOWS = "content|data|idx|docsize|config|segments|segdir|stat|node|parent|rowid".split("|")  # noqa: SIM905
_SEARCH_MODULES = ("fts", "rtree", "geopoly")


class Declared(NamedTuple):
    """A column as the database declares it."""

    name: str
    type: str
    is_generated: bool = False


@dataclass(eq=False)
class Entry:
    """A table in the catalogue. In PostgreSQL it may be a partition or an heir of its `parents`."""

    schema: str
    name: str
    is_default: bool  # Whether its name alone finds it, with no schema.
    oid: int = 0
    width: int = 0
    parents: list["Entry"] = field(default_factory=list)
    children: list["Entry"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.name if self.is_default else f"{self.schema}.{self.name}"

    def ancestors(self) -> list["Entry"]:
        return [each for parent in self.parents for each in (parent, *parent.ancestors())]

    def descendants(self) -> list["Entry"]:
        return [each for child in self.children for each in (child, *child.descendants())]

    def parts(self) -> list["Entry"]:
        """Its partitions, or its heirs if none adds a column. Their rows are read as its own."""
        below = self.descendants()
        alike = all(each.width == self.width and len(each.parents) == 1 for each in below)
        return below if alike else []


class Catalogue:
    """The tables to read: those of `tables` or else of the default schema, less those of `skip`."""

    def __init__(self, connection: Any, tables: Sequence[str], skip: Sequence[str]) -> None:
        self._sql = require("sqlalchemy", "sql")
        self._connection, self._inspector = connection, self._sql.inspect(connection)
        self._dialect = connection.dialect.name
        self._indexes: set[str] = set()  # Virtual tables that serve to search other tables.
        self.entries = sorted(self._listed([*tables, *skip]), key=lambda entry: entry.title)
        self.named = [entry for word in tables for entry in self._required(word)]
        skipped = (entry for word in skip for entry in self.called(word))
        self.skipped = {each for entry in skipped for each in (entry, *entry.parts())}
        usual = [entry for entry in self.entries if entry.is_default] or self.entries
        wanted = set(self.named or (e for e in usual if e.name not in self._indexes)) - self.skipped
        self._wholes = {part: entry for entry in wanted for part in entry.parts()}
        self.chosen = [e for e in self.entries if e in wanted and e not in self._wholes]
        others = {entry.schema for entry in self.entries if entry not in self.skipped}
        self.other_schemas = [] if tables else sorted(others - {entry.schema for entry in usual})

    def called(self, word: str) -> list[Entry]:
        """The tables that `TABLE`, `SCHEMA.TABLE` or `SCHEMA.*` names, in any case if need be."""
        for fold in (str, str.casefold):
            for spelling in ("{0.title}", "{0.schema}.{0.name}", "{0.name}", "{0.schema}.*"):
                if found := [e for e in self.entries if fold(spelling.format(e)) == fold(word)]:
                    return found
        return []

    def columns(self, entry: Entry) -> list[Declared]:
        """A table's columns. Of one in which the user may read only some, those."""
        if self._dialect == "postgresql":
            rows = self._rows(_POSTGRESQL_COLUMNS, oid=entry.oid)
            return [Declared(*row[:3]) for row in [row for row in rows if row[3]] or rows]
        if self._dialect == "duckdb":
            return [Declared(*row) for row in self._rows(_DUCKDB_COLUMNS, oid=entry.oid)]
        if self._dialect == "sqlite":  # The inspector would give a type's affinity, not its name.
            query = "SELECT name, type, hidden > 1 FROM pragma_table_xinfo(:name) WHERE hidden <> 1"
            return [Declared(*row) for row in self._rows(query, name=entry.name)]
        return [
            Declared(column["name"], self._type_name(column["type"]), "computed" in column)
            for column in self._inspector.get_columns(entry.name, entry.schema)
        ]

    def key(self, entry: Entry) -> tuple[str, ...]:
        """A table's primary key. PostgreSQL's heirs do not inherit one, but are meant to."""
        if self._dialect == "duckdb":
            rows = self._rows(_DUCKDB_KEYS, oid=entry.oid, kind="PRIMARY KEY")
            return tuple(rows[0][0]) if rows else ()
        keys = (
            self._inspector.get_pk_constraint(each.name, each.schema)["constrained_columns"]
            for each in (entry, *entry.ancestors())
        )
        return tuple(next(filter(None, keys), ()))

    def links(self, entry: Entry) -> tuple[Link, ...]:
        """A table's foreign keys, with those that it inherits and those of its partitions."""
        family = (entry, *entry.ancestors(), *entry.parts())
        found = (self._link(*key) for each in family for key in self._foreign_keys(each))
        return tuple(dict.fromkeys(found))

    def _foreign_keys(self, entry: Entry) -> Iterator[tuple[Any, str, str, Any]]:
        """Each foreign key's columns, and the schema, table and columns that it points to."""
        if self._dialect == "duckdb":  # Its keys stay within a schema.
            rows = self._rows(_DUCKDB_KEYS, oid=entry.oid, kind="FOREIGN KEY")
            yield from ((columns, entry.schema, name, targets) for columns, name, targets in rows)
            return
        options = {"postgresql_ignore_search_path": True}
        for key in self._inspector.get_foreign_keys(entry.name, entry.schema, **options):
            schema = key["referred_schema"] or entry.schema
            yield key["constrained_columns"], schema, key["referred_table"], key["referred_columns"]

    def _link(self, columns: Any, schema: str, name: str, targets: Any) -> Link:
        """A foreign key in the spelling of its target, from which SQLite lets its own differ."""
        names = {entry.name: entry for entry in self.entries if entry.schema == schema}
        if (target := names.get(_spelt(name, names))) is None:
            is_default = schema == self._inspector.default_schema_name
            return Link(tuple(columns), name if is_default else f"{schema}.{name}", ())
        if target not in self.chosen:
            target = next((each for each in target.ancestors() if each in self.chosen), target)
        if target not in self.chosen:
            return Link(tuple(columns), target.title, tuple(targets))
        header = [column.name for column in self.columns(target)]
        spelt = (_spelt(each, header) for each in targets or self.key(target))
        return Link(tuple(columns), target.title, tuple(spelt))

    def _required(self, word: str) -> list[Entry]:
        if not (found := self.called(word)):
            hint = suggestion(word, [entry.title for entry in self.entries])
            raise MollifierError(f"--tables names {word!r}, which is no table.{hint}")
        return found

    def _listed(self, words: Sequence[str]) -> Iterable[Entry]:
        if self._dialect == "postgresql":
            return self._postgresql_entries()
        if self._dialect == "duckdb":
            return [Entry(*row) for row in self._rows(_DUCKDB_TABLES)]
        if self._dialect == "sqlite":
            return self._sqlite_entries()
        # In MySQL another schema is another database, so it is listed only if the user names it.
        default = self._inspector.default_schema_name
        named = {word.partition(".")[0] for word in words if "." in word}
        schemas = {default} | (named and named & set(self._inspector.get_schema_names()))
        return [
            Entry(schema, name, schema == default)
            for schema in schemas
            for name in self._inspector.get_table_names(schema)
        ]

    def _postgresql_entries(self) -> Iterable[Entry]:
        rows = self._rows(_POSTGRESQL_TABLES)
        entries = {row[3]: Entry(row[0], row[1], row[2], row[3], row[5]) for row in rows}
        for *_, oid, parents, _ in rows:
            for parent in filter(None, map(entries.get, parents)):
                entries[oid].parents.append(parent)
                parent.children.append(entries[oid])
        return entries.values()

    def _sqlite_entries(self) -> Iterable[Entry]:
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
        virtual = {name: text.lower().rpartition("using")[2] for name, text in self._rows(query)}
        self._indexes = {n for n in virtual if virtual[n].lstrip().startswith(_SEARCH_MODULES)}
        self._indexes |= {f"{name}_{suffix}" for name in virtual for suffix in _SHADOWS}
        return [Entry("main", name, True) for name in self._inspector.get_table_names()]

    def _type_name(self, kind: Any) -> str:
        try:
            return str(kind.compile(self._connection.dialect))
        except self._sql.exc.CompileError:
            return ""

    def _rows(self, query: str, **values: Any) -> list[Any]:
        return list(self._connection.execute(self._sql.text(query), values))


def _spelt(name: str, names: Iterable[str]) -> str:
    return name if name in names else {each.lower(): each for each in names}.get(name.lower(), name)
