"""`UPDATE` statements in a database's own dialect, each guarded by what its cell held."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl

from mollifier._runtime import outputs
from mollifier._runtime.lazy import require
from mollifier.datalog._filling.writers.edits import Edit, Writer, corrected_rows, origin
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading.sql import Stored
from mollifier.datalog._reading.sql.connecting import MYSQL

_HEADING = "-- Cells filled by mollifier. Each statement changes a cell only if it is as it was."
_UTF8 = {"postgresql": "SET client_encoding = 'UTF8';"} | dict.fromkeys(MYSQL, "SET NAMES utf8mb4;")
_NUMBER = r"^-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$"
_NO_EQUALITY = re.compile(r"(?i)json|xml|point|polygon|geo|path|circle|box|line|lseg|bit|.*\[")
_SINGLE_PRECISION = re.compile(r"(?i)(?:float|real)\b")
_BATCH = 1 << 16  # Statements that are made at one time.


class UpdatesWriter(Writer):
    suffixes = (".sql",)

    def __init__(self, tables: Sequence[Table], encoding: str | None = None) -> None:
        super().__init__(tables, encoding)
        self.source = ""  # The statements are guarded, so the database may change meanwhile.
        self._scripts = {table: _Script(table) for table in tables}

    def kind(self) -> outputs.Kind:
        return outputs.beginning("a script that `fill` wrote", re.escape(_HEADING[:30]))

    def locked(
        self, table: Table, column: Column, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, str]]:
        script = self._scripts[table]
        stored, places = script.stored, origin(table).lines.gather(rows) - 1
        is_generated = any(stored.columns[place].is_generated for place in column.places)
        yield np.full(len(rows), is_generated), "are computed by the database"
        is_given = [stored.cells[place].gather(places).is_not_null() for place in column.places]
        is_marked = np.all(is_given, axis=0) & ~np.isin(rows, corrected_rows(column))
        yield is_marked, "are not NULL, but blank or a word such as N/A"
        yield script.ambiguous().gather(places).to_numpy(), "are in rows that no key tells apart"

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        dialect = next(iter(self._scripts.values())).stored.dialect.name
        with path.open("w", encoding="utf-8", newline="") as out:
            out.write(f"{_HEADING}\nBEGIN;\n")
            names_encoding = _UTF8.get(dialect)
            for table, script in self._scripts.items():
                for statements in script.statements([e for e in edits if e.table is table]):
                    text = statements.str.join("").item()
                    if names_encoding and not text.isascii():
                        text, names_encoding = f"{names_encoding}\n{text}", None
                    out.write(text)
            out.write("COMMIT;\n")


class _Script:
    """Writes one table's statements. SQLAlchemy quotes every name and every text in them."""

    def __init__(self, table: Table) -> None:
        stored = origin(table).stored
        assert isinstance(stored, Stored)
        self.stored, self._sql = stored, require("sqlalchemy", "sql")
        # DuckDB's dialect is made from PostgreSQL's, but a backslash in its texts escapes nothing.
        is_standard = stored.dialect.name == "duckdb"
        dialect = self._sql.engine.default.DefaultDialect() if is_standard else stored.dialect
        self._compiler = dialect.statement_compiler(dialect, None)
        self._names = [self._quoted(name) for name in stored.header]
        # A column that was left out may be a secret, which must not stand in a script.
        usable = [name for name in stored.header if name not in table.left_out]
        keys = (key for key in (stored.key, table.key) if key and set(key) <= set(usable))
        key = next(filter(self._tells_apart, keys), ())
        comparable = (name for name in usable if not _NO_EQUALITY.match(stored.column(name).type))
        self._is_keyed = bool(key)
        self._finding = [stored.header.index(name) for name in key or comparable]
        self._finding = [place for place in self._finding if place not in stored.nested]

    def ambiguous(self) -> pl.Series:
        """The rows that a statement could not tell from a different row."""
        cells = self.stored.cells
        if self._is_keyed or not self._finding:
            return pl.repeat(not self._is_keyed, len(cells[0]), eager=True)
        frame = pl.DataFrame({str(place): each for place, each in enumerate(cells)})
        finding = [pl.nth(place).str.to_lowercase().str.strip_chars() for place in self._finding]
        return frame.select(pl.struct(pl.all()).n_unique().over(finding) > 1).to_series()

    def statements(self, edits: Sequence[Edit]) -> Iterator[pl.Series]:
        """One for each cell. A row with no key is found by its cells, so all change at once."""
        entry = self.stored.entry
        name = f"{self._quoted(entry.schema)}." * (not entry.is_default) + self._quoted(entry.name)
        start = f"UPDATE {'ONLY ' * bool(entry.children and not entry.parts())}{name} SET "
        for group in filter(None, [[edit] for edit in edits] if self._is_keyed else [edits]):
            changes = pl.concat(map(self._assignments, group))
            changes = changes.group_by("row").agg(pl.col("set").str.join(", ")).sort("row")
            guarded = dict.fromkeys([*self._finding, *(e.place for e in group if self._is_keyed)])
            for batch in changes.iter_slices(_BATCH):
                tests = [pl.lit(self._holds(place, batch["row"])) for place in guarded]
                where = pl.select(pl.concat_str(tests, separator=" AND ")).to_series()
                yield (start + batch["set"] + " WHERE " + where + ";\n").unique(maintain_order=True)

    def _assignments(self, edit: Edit) -> pl.DataFrame:
        texts = edit.texts
        if edit.column.type == "number" and str not in self.stored.kinds[edit.place]:
            assert edit.values is not None
            texts = edit.values.cast(pl.String).str.strip_suffix(".0")
        literals = self._literals(edit.place, texts).fill_null("NULL")
        return pl.DataFrame(
            {"row": edit.lines - 1, "set": f"{self._names[edit.place]} = " + literals}
        )

    def _holds(self, place: int, rows: pl.Series) -> pl.Series:
        """For each row, the condition that a cell is as it was read."""
        name, cells = self._names[place], self.stored.cells[place].gather(rows)
        tests = f"{name} = " + self._literals(place, cells)
        if float in self.stored.kinds[place]:  # Its text may not be exactly what is stored.
            is_single = _SINGLE_PRECISION.match(self.stored.columns[place].type)
            share = 1e-5 if is_single and self.stored.dialect.name != "sqlite" else 1e-15
            values = cells.cast(pl.Float64, strict=False)
            low, high = ((values + s * share * values.abs()).cast(pl.String) for s in (-1, 1))
            near = f"{name} BETWEEN " + low + " AND " + high
            is_inexact = (values != values.round()) | (values.abs() * share > 1)
            tests = near.zip_with((values.is_finite() & is_inexact).fill_null(False), tests)
        return tests.fill_null(f"{name} IS NULL")

    def _literals(self, place: int, texts: pl.Series) -> pl.Series:
        kinds, distinct = self.stored.kinds[place], texts.drop_nulls().unique()
        is_bare = pl.repeat(False, len(distinct), eager=True)
        if kinds & {int, float, Decimal}:
            is_bare = distinct.str.contains(_NUMBER)
        elif kinds == {bool}:
            is_bare = distinct.is_in(["true", "false"])
        quoted = distinct.filter(~is_bare)
        literal = self._bytes if kinds and kinds <= {bytes, memoryview} else self._text
        return texts.replace(quoted, pl.Series(list(map(literal, quoted)), dtype=pl.String))

    def _text(self, text: str) -> str:
        if self.stored.dialect.name == "sqlite" and re.search(r"[\0\r]", text):
            return f"CAST(X'{text.encode().hex()}' AS TEXT)"  # Its shell would drop them.
        return self._plain(self._compiler.render_literal_value(text, self._sql.String()))

    def _bytes(self, digits: str) -> str:
        forms = {"postgresql": "decode({}, 'hex')", "duckdb": "unhex({})"}
        return forms.get(self.stored.dialect.name, "X{}").format(self._text(digits))

    def _quoted(self, name: str) -> str:
        return self._plain(self.stored.dialect.identifier_preparer.quote_identifier(name))

    def _plain(self, text: str) -> str:
        """Without the doubling of % that some drivers need, since a script goes to none."""
        is_doubled = self.stored.dialect.paramstyle in ("format", "pyformat")
        return text.replace("%%", "%") if is_doubled else text

    def _tells_apart(self, key: Sequence[str]) -> bool:
        stored = self.stored
        cells = pl.DataFrame({name: stored.cells[stored.header.index(name)] for name in key})
        if key != stored.key:  # No constraint shows that the database holds `a` and `A` apart.
            cells = cells.select(pl.all().str.to_lowercase().str.strip_chars())
        is_whole = all(stored.header.index(name) not in stored.nested for name in key)
        return is_whole and bool(cells.is_unique().all())
