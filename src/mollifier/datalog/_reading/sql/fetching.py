"""A database's rows, as tables of text."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from mollifier._runtime.lazy import require
from mollifier._runtime.progress import log
from mollifier.datalog._reading.files import without_password
from mollifier.datalog._reading.frames import nesting, text_column
from mollifier.datalog._reading.sql.catalogue import Catalogue, Declared, Entry
from mollifier.datalog._reading.sql.connecting import (
    MYSQL,
    file_connection,
    reason_of,
    url_connection,
)
from mollifier.datalog._reading.table import LISTS, Link, RawTable
from mollifier.errors import MollifierError

_BATCH = 10_000  # Rows that are Python objects at one time.
_LONGEST_KEY = 32  # Bytes. A binary cell this short may be a UUID, and a longer one is a picture.
# The server writes these types as text, since Python's cannot hold 'infinity' or 24:00.
_TIMES = re.compile(r"(?i)(?:date|time|interval)(?!.*\[)|.*range$")
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR", "SQLITE_BUSY")


@dataclass(frozen=True, eq=False)
class Stored:
    """A table as the database holds it, which is what an `UPDATE` needs to find a row again."""

    dialect: Any
    entry: Entry
    columns: Sequence[Declared]
    key: tuple[str, ...]
    cells: Sequence[pl.Series]  # As text, with null only for NULL.
    kinds: Sequence[set[type]]  # The Python types in which the driver gave each column's cells.
    nested: Mapping[int, str]

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> Declared:
        return self.columns[self.header.index(name)]


def file_tables(
    path: str, tables: Sequence[str] = (), skip: Sequence[str] = (), seen: set[str] | None = None
) -> list[RawTable]:
    """The tables of a SQLite or DuckDB file: those of `tables` or else all, but none of `skip`.

    `seen` gains the words of `tables` and `skip` that name a table.
    """
    with file_connection(path) as connection:
        return _Reader(path, connection, tables, skip).tables(seen)


def url_tables(
    text: str, tables: Sequence[str] = (), skip: Sequence[str] = (), seen: set[str] | None = None
) -> list[RawTable]:
    """The same at a SQLAlchemy URL. A table outside the default schema is `SCHEMA.TABLE`."""
    with url_connection(text) as connection:
        return _Reader(without_password(text), connection, tables, skip).tables(seen)


class _Reader:
    def __init__(
        self, name: str, connection: Any, tables: Sequence[str], skip: Sequence[str]
    ) -> None:
        self._sql = require("sqlalchemy", "sql")
        self._name, self._connection, self._words = name, connection, [*tables, *skip]
        self._dialect = connection.dialect.name
        self._catalogue = Catalogue(connection, tables, skip)

    def tables(self, seen: set[str] | None) -> list[RawTable]:
        catalogue = self._catalogue
        if seen is not None:
            seen.update(entry.title for entry in catalogue.entries)
            seen.update(filter(catalogue.called, self._words))
        stored: dict[str, Stored] = {}
        links, problems = {}, []
        for entry in catalogue.chosen:
            try:
                with self._savepoint():
                    links[entry.title] = catalogue.links(entry)
                    stored[entry.title] = self._fetched(entry)
            except (self._sql.exc.DBAPIError, self._sql.exc.InvalidRequestError) as error:
                if entry in catalogue.named or _stops_all(error):
                    raise
                problems.append(f"the table {entry.title!r} ({reason_of(error)})")
        if problems and not stored:
            raise MollifierError(f"cannot read the database {self._name}: {problems[0]}")
        for problem in problems:
            log.warning("%s: passed over %s.", self._name, problem)
        if others := catalogue.other_schemas:
            log.warning(
                "%s: other schemas are not read: %s. Choose their tables as in --tables '%s.*'.",
                *(self._name, ", ".join(others), others[0]),
            )
        cells = self._respelt(stored, links)
        return [self._table(stored[title], cells[title], links[title]) for title in stored]

    def _savepoint(self) -> contextlib.AbstractContextManager[Any]:
        """In PostgreSQL, an error would otherwise end the whole transaction."""
        is_needed = self._dialect == "postgresql"
        return self._connection.begin_nested() if is_needed else contextlib.nullcontext()

    def _table(self, stored: Stored, cells: list[pl.Series], links: tuple[Link, ...]) -> RawTable:
        title = stored.entry.title
        table = RawTable.of(f"{self._name}, table {title!r}", cells, stored.header)
        declared = tuple(column.type for column in stored.columns)
        table = replace(table, title=title, declared=declared, nested=stored.nested, stored=stored)
        return replace(table, key=stored.key, links=links)

    def _fetched(self, entry: Entry) -> Stored:
        columns, key = self._catalogue.columns(entry), self._catalogue.key(entry)
        key = key if set(key) <= {column.name for column in columns} else ()
        table = self._clause(entry, columns)
        query = self._sql.select(*self._selected(table, columns))
        skipped = [str(part.oid) for part in entry.parts() if part in self._catalogue.skipped]
        if entry.children and not entry.parts():
            query = query.with_hint(table, "ONLY", "postgresql")
        elif skipped := [
            str(part.oid) for part in entry.parts() if part in self._catalogue.skipped
        ]:
            query = query.where(self._sql.text(f"tableoid NOT IN ({', '.join(skipped)})"))
        if self._dialect != "sqlite":  # Whose rows have an order of their own.
            query = query.order_by(*(table.c[name] for name in key))
        cells, kinds, nested = self._cells(query, len(columns))
        return Stored(self._connection.dialect, entry, columns, key, cells, kinds, nested)

    def _clause(self, entry: Entry, columns: Sequence[Declared]) -> Any:
        """Its columns have no types, so cells come as the driver gives them and none is refused."""
        names = (self._sql.column(self._sql.quoted_name(each.name, True)) for each in columns)
        return self._sql.table(self._sql.quoted_name(entry.name, True), *names, schema=entry.schema)

    def _selected(self, table: Any, columns: Sequence[Declared]) -> list[Any]:
        selected = [table.c[column.name] for column in columns]
        if self._dialect in ("postgresql", "duckdb", *MYSQL):
            for place, column in enumerate(columns):
                if _TIMES.match(column.type):
                    selected[place] = self._sql.cast(selected[place], self._sql.Text)
        return [each.label(None) for each in selected]

    def _cells(
        self, query: Any, width: int
    ) -> tuple[list[pl.Series], list[set[type]], dict[int, str]]:
        batches: list[list[pl.Series]] = [[text_column([])] for _ in range(width)]
        kinds: list[set[type]] = [set() for _ in range(width)]
        nested: dict[int, str] = {}
        result = self._connection.execute(query, execution_options={"yield_per": _BATCH})
        for rows in result.partitions():
            for place, cells in enumerate(zip(*rows, strict=True)):
                found = set(map(type, cells)) - {type(None)}
                kinds[place] |= found
                if found & {bytes, memoryview} and _are_long(cells):
                    nested[place] = "pictures or other bytes"
                elif found & {list, dict} and nested.get(place, LISTS) == LISTS:
                    nested[place] = nesting(cells) or LISTS
                batches[place].append(_as_text(cells, found))
        return [pl.concat(batch, rechunk=True) for batch in batches], kinds, nested

    def _respelt(
        self, stored: Mapping[str, Stored], links: Mapping[str, Sequence[Link]]
    ) -> dict[str, list[pl.Series]]:
        """Each table's cells, with every foreign key spelt as the row that it points to spells it.

        A database may hold `abc` equal to `ABC`, and 7 to 7.00. Later steps compare texts.
        """
        cells = {title: list(table.cells) for title, table in stored.items()}
        followed = [
            (stored[title], link, stored[link.table])
            for title in stored
            for link in links[title]
            if _can_follow(stored[title], link, stored.get(link.table))
        ]
        rows = [self._rows_pointed_to(*each) for each in followed]
        for _ in stored:  # A key that is respelt may itself be pointed to.
            is_settled = True
            for (child, link, parent), found in zip(followed, rows, strict=True):
                own, theirs = cells[child.entry.title], cells[link.table]
                for name, target in zip(link.columns, link.targets, strict=True):
                    place = child.header.index(name)
                    spelt = theirs[parent.header.index(target)].gather(found).fill_null(own[place])
                    if not spelt.equals(own[place]):
                        own[place], is_settled = spelt, False
            if is_settled:
                break
        return cells

    def _rows_pointed_to(self, child: Stored, link: Link, parent: Stored) -> pl.Series:
        """For each row of `child`, the place of its row in `parent`, or null."""
        values, targets = _frame(child, link.columns), _frame(parent, link.targets)
        places = targets.with_row_index("place")
        found = _looked_up(values, places)
        if not len(values.filter(found.is_null()).drop_nulls()):
            return found
        pairs = self._equal_pairs(child, link, parent)
        own, theirs = (pl.DataFrame(dict(zip(values.columns, p, strict=True))) for p in pairs)
        return found.fill_null(_looked_up(values, own.with_columns(_looked_up(theirs, places))))

    def _equal_pairs(
        self, child: Stored, link: Link, parent: Stored
    ) -> tuple[list[pl.Series], list[pl.Series]]:
        """The values of a foreign key beside those of its target, as the database joins them."""
        sides = [(child, link.columns), (parent, link.targets)]
        tables = [self._clause(table.entry, table.columns).alias() for table, _ in sides]
        selected = [
            column
            for (table, names), clause in zip(sides, tables, strict=True)
            for column in self._selected(clause, list(map(table.column, names)))
        ]
        # SQLite compares in the collation of the left side, and a foreign key in its target's.
        pairs = zip(link.columns, link.targets, strict=True)
        equal = (tables[1].c[target] == tables[0].c[name] for name, target in pairs)
        try:
            with self._savepoint():
                cells, _, _ = self._cells(self._sql.select(*selected).where(*equal), len(selected))
        except self._sql.exc.DBAPIError as error:  # Such as a collation of the owner's own program.
            if _stops_all(error):
                raise
            cells = [text_column([])] * len(selected)
        return cells[: len(link.columns)], cells[len(link.columns) :]


def _stops_all(error: Any) -> bool:
    """Whether the fault lies with the database or the connection, and not with one table."""
    code = getattr(getattr(error, "orig", None), "sqlite_errorname", None) or ""
    return getattr(error, "connection_invalidated", False) or code.startswith(_DAMAGED)


def _can_follow(child: Stored, link: Link, parent: Stored | None) -> bool:
    return (
        parent is not None
        and len(link.columns) == len(link.targets)
        and set(link.columns) <= set(child.header)
        and set(link.targets) <= set(parent.header)
    )


def _frame(table: Stored, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({str(n): table.cells[table.header.index(x)] for n, x in enumerate(names)})


def _looked_up(values: pl.DataFrame, places: pl.DataFrame) -> pl.Series:
    first = places.unique(values.columns, keep="first")
    return values.join(first, values.columns, "left", maintain_order="left")["place"]


def _are_long(cells: tuple[Any, ...]) -> bool:
    return any(len(cell) > _LONGEST_KEY for cell in cells if type(cell) in (bytes, memoryview))


def _as_text(cells: tuple[Any, ...], kinds: set[type]) -> pl.Series:
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds == {int}:
        return pl.Series(cells, dtype=pl.Int128).cast(pl.String)
    texts = text_column(map(_plain, cells))
    return texts.set(pl.Series([cell is None for cell in cells]), None)


def _plain(cell: Any) -> Any:
    if type(cell) in (bytes, memoryview):
        return cell[:_LONGEST_KEY].hex()
    return str(cell).lower() if type(cell) is bool else cell
