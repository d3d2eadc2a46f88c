"""A table of entities while its keys and types are being settled."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from pathlib import PurePath

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._graph import schema
from mollifier.datalog._reading import cells, layout
from mollifier.datalog._reading.columns import bare, folded, scope_of
from mollifier.datalog._reading.contents import scoped
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.secrets import secret_kind
from mollifier.datalog._reading.table import LISTS, PADDING, Link, RawTable, whole_numbers
from mollifier.datalog._reading.values import value_type

_TOTALS = ("total", "grandtotal")
_FEWEST_UNDER_UNITS = 4  # A shorter table cannot show that its first row holds units.
_AS_BEFORE = "as before"
_FEW_COLUMNS = 2  # A header this short, such as `id,name`, does not show that two tables are one.


@dataclass
class Draft:
    """Columns by name, in which an empty cell is null. `keys.py` completes `key` and `links`."""

    title: str
    prefix: str  # Of its relations: `TITLE.` in a database, and nothing for a lone table.
    columns: dict[str, pl.Series]
    source: RawTable
    places: dict[str, int] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    key_origin: str = ""  # How the key was settled, once it is.
    links: list[Link] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)  # Columns for which no link may be guessed.
    left_out: dict[str, str] = field(default_factory=dict)  # Why, by column.
    secret: set[str] = field(default_factory=set)  # Columns that only serve to follow links.
    twin: schema.Table | None = None  # A table that was read before, to which these rows belong.

    space: str = ""  # The kind of thing that a lone table's keys count: see `spaces.py`.

    def relation(self, name: str) -> str:
        return self.prefix + bare(name)

    def plain(self, name: str) -> pl.Series:
        """A column as names: without the `.0` that a data frame gives to whole numbers."""
        return whole_numbers(self.columns[name])

    def joined(self, names: Sequence[str]) -> pl.Series:
        """The values of several columns as one, which is null if any is empty."""
        parts = list(map(self.plain, names))
        if len(parts) == 1:
            return parts[0]
        parts = [part.str.replace_all(r"[\\,]", r"\${0}") for part in parts]  # Commas stay apart.
        return pl.select(pl.concat_str(map(pl.lit, parts), separator=",")).to_series()

    @cached_property
    def numbers(self) -> pl.Series:
        """Each row's place among the data rows. Only in a frame or a database may one be empty."""
        lines = self.source.cells["line"].cast(pl.Int64)
        is_laid_out = self.source.separator or self.source.header_line
        return pl.int_range(1, len(lines) + 1, eager=True) if is_laid_out else lines

    @property
    def is_numbered(self) -> bool:
        return not self.key or not self.secret.isdisjoint(self.key)

    @cached_property
    def rows(self) -> pl.Series:
        """Each row's entity: its key, after `TITLE/` in a database, or else `TITLE/#NUMBER`.

        Numbered rows that are added to a table come after its own, unless its file is read again.
        """
        title = self.title if self.prefix or not self.twin else lone_title(self.source)
        numbered = f"{title}/#" + self.numbers.cast(pl.String)
        old = self.twin
        is_same_file = old and self.source.path and old.source == self.source.name
        if old and not is_same_file and old.rows.is_in(numbered.implode()).any():
            numbered = f"{title}/#" + (self.numbers + old.numbers.max()).cast(pl.String)
        if self.is_numbered:
            return numbered
        keys = self.joined(self.key)
        if space := self.title if self.prefix else self.space:
            return (f"{space}/" + keys).fill_null(numbered)
        return scoped(scope_of(self.key[0]), keys).fill_null(numbered)


def lone_title(table: RawTable) -> str:
    """What a table is called outside a database: by its file, without the suffix."""
    if table.title or not table.path:
        return table.title or "table"
    return PurePath(table.path.removesuffix(".gz")).stem


def drafted(table: RawTable, options: Options, in_database: bool) -> Draft:
    """A source's table under its header, without the columns that are not to be read."""
    if table.with_empty_rows is not None:
        table = replace(table, cells=table.with_empty_rows)
    table = _without_units(_without_totals(layout.with_header(table)))
    if in_database:  # `CHAR(n)` adds spaces, which an export would lose.
        unpadded = table.cells.with_columns(pl.exclude("line").str.strip_chars(PADDING))
        table = replace(table, cells=unpadded)
    named = cells.named_columns(table, options.empty)
    title = table.title if in_database else lone_title(table)
    draft = Draft(title, f"{title}." * in_database, {}, table, links=list(table.links))
    if twin := _twin(title, list(named), in_database, options):
        draft.twin, draft.title, draft.prefix = twin, twin.name, twin.prefix
    elif not in_database:
        taken = {each.name for each in (*options.like, *options.read)}
        titles = chain([title], (f"{title}~{copy}" for copy in count(2)))
        draft.title = next(each for each in titles if each not in taken)
    for name, (place, column) in named.items():
        options.seen.add(relation := draft.relation(name))
        if reason := _why_left_out(name, column, draft, table.nested.get(place), options):
            draft.left_out[name] = reason
            continue
        draft.columns[name], draft.places[name] = column, place
        was_kept = twin and twin.has(name) and twin.column(name).type != "link"
        is_wanted = options.type_of(relation) or was_kept
        if not is_wanted and (kind := secret_kind(name, column)):
            draft.secret.add(name)
            draft.left_out[name] = f"it looks like {kind}"
    if table.key:
        draft.key, draft.key_origin = table.key, "declared"
    if twin:
        draft.key, draft.key_origin = twin.key, _AS_BEFORE
        draft.links = _links_of(twin) if twin.prefix else []
        draft.settled.update(
            each.name for each in twin.columns if each.cells.count() or each.type != "text"
        )
    if not set(draft.key) <= set(draft.columns):
        draft.key = ()
    return draft


def restored(table: schema.Table) -> Draft:
    """A table that was read before, for other tables to point to."""
    columns = {column.name: column.cells for column in table.columns}
    draft = Draft(table.name, table.prefix, columns, RawTable.of(table.name, [], []), key=table.key)
    draft.rows = table.rows
    return draft


def as_source(table: schema.Table) -> RawTable:
    """A table that was read before, as its source had it, to be read in another way."""
    columns = [each for each in table.columns if len(each.target_columns) < 2 or not table.prefix]
    cells, header = [each.cells for each in columns], [each.name for each in columns]
    source = RawTable.of(table.source, cells, header, table.numbers.to_list())
    path, declared = table.origin.path if table.origin else "", [c.declared for c in columns]
    title = table.name if table.prefix else ""
    return replace(source, title=title, path=path, declared=tuple(declared))


def _without_totals(table: RawTable) -> RawTable:
    if len(table) > 2 and not table.key and folded(table[0][-1]) in _TOTALS:
        log.warning("%s: left out as a row of totals.", table.where(table.cells["line"][-1]))
        return table.filter(pl.col("line") < pl.col("line").max())
    return table


def _without_units(table: RawTable) -> RawTable:
    """Without a row such as `, kg, cm` under the header, whose every cell stands over numbers."""
    if not table.header_line or len(table) < _FEWEST_UNDER_UNITS:
        return table
    first = table.head[0]
    units = first.at(first.filled)
    if any(each in cells.EMPTY or each == "NA" or re.match(r"\W*\d", each) for each in units):
        return table
    if not all(value_type(table[place][1:]) for place in first.filled):
        return table
    log.warning("%s: left out as a row of units.", table.where(first.line))
    return table.filter(pl.col("line") > first.line)


def _why_left_out(
    name: str, column: pl.Series, draft: Draft, nested: str | None, options: Options
) -> str | None:
    if options.skips(draft.relation(name), bare(name)) or name.endswith(":IGNORE"):
        return "that was asked for"
    if options.type_of(draft.relation(name)):
        return None
    if draft.twin and name in draft.twin.left_out:
        return draft.twin.left_out[name]
    if nested not in (None, LISTS):
        return f"it holds {nested}"
    is_index = name in ("column 1", "Unnamed: 0") and not (draft.twin and draft.twin.has(name))
    if is_index and (column.cast(pl.Int64, strict=False).diff()[1:].eq_missing(1)).all():
        return "it only counts the rows"  # pandas and R write such a column before a table.
    return None


def _twin(
    title: str, names: Sequence[str], in_database: bool, options: Options
) -> schema.Table | None:
    """The earlier table of this title or, for a lone table, the one with most of its columns.

    Of the lone tables that are read together, only one with the very same columns counts.
    """
    if in_database:
        return next((each for each in options.like if each.name == title and each.prefix), None)
    for other in options.read:
        is_same = {*(each.name for each in other.columns), *other.left_out} == set(names)
        if (
            is_same
            and len(names) > _FEW_COLUMNS
            and not (other.prefix or options.spaces or any(map(scope_of, names)))
        ):
            return other

    def overlap(other: schema.Table) -> float:
        known = {*(column.name for column in other.columns), *other.left_out}
        shared = known.intersection(names).difference(other.key)
        return len(shared) / max(1, len(set(names).difference(other.key)))

    best = max(options.like, key=lambda each: (overlap(each), each.name == title), default=None)
    return best if best is not None and overlap(best) > 0.5 else None


def _links_of(table: schema.Table) -> list[Link]:
    links = []
    for column in table.columns:
        if column.type == "link" and column.target:
            names = column.name.split(",") if len(column.target_columns) > 1 else [column.name]
            links.append(Link(tuple(names), column.target, column.target_columns, _AS_BEFORE))
    return links
