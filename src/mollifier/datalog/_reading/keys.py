"""The keys of a database's tables: as the user gives them, as declared, or as found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._reading.cells import (
    INTEGER,
    filled,
    is_identifier,
    points_to_kin,
    share_in,
)
from mollifier.datalog._reading.columns import folded, words_in
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import Link
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

_BY_NAME = "found by its name and values"
_NAMED_SHARE = 0.5  # Of the values of a column that is named after a table, so many must be there.
_UNNAMED_SHARE = 0.95  # Of any other column's values, so many.
_CHANCE = 1e-6  # Numbers that lie among a table's keys more probably than this show nothing.
_FEWEST_VALUES = 3  # Nor do fewer different values than this.


@dataclass
class Keyed:
    """A table of a database. Its keys are as declared, until `settle_keys` completes them."""

    title: str
    columns: dict[str, pl.Series]
    key: tuple[str, ...] = ()
    links: list[Link] = field(default_factory=list)
    key_origin: str = "declared"


def settle_keys(tables: Mapping[str, Keyed], options: Options) -> None:
    """Give each table its key, and then its foreign keys."""
    for table in tables.values():
        options.seen.update(f"{table.title}.{name}" for name in table.columns)
        given = [n for n in table.columns if options.keys.get(f"{table.title}.{n}", "") is None]
        if given:
            table.key, table.key_origin = tuple(given), "given"
        elif not table.key:
            table.key, table.key_origin = _found_key(table, tables), "found"
    for table in tables.values():
        for name in table.columns:
            column = f"{table.title}.{name}"
            if (target := options.keys.get(column)) is not None:
                table.links = [link for link in table.links if name not in link.columns]
                table.links += [_given_link(column, name, target, tables)] if target else []
            elif not (
                options.types.get(column) or any(name in each.columns for each in table.links)
            ):
                table.links += _found_links(table, name, tables)


def _is_unique(cells: pl.Series) -> bool:
    return cells.is_unique().all() and (cells != "").all()


def _stem(name: str) -> str:
    """A name in the singular and without `id`, so that `categories` and `CategoryId` agree."""
    words = words_in(name)
    stem = "".join(words[:-1] if is_identifier(name) and len(words) > 1 else words)
    stem = {"people": "person", "children": "child"}.get(stem, stem)
    return stem.removesuffix("id").rstrip("s").removesuffix("e").rstrip("siy") or stem


def _named_after(column: str, title: str) -> bool:
    """Whether a column, as `billing_customer_id`, ends with the name of a table."""
    words = words_in(column)
    titles = {_stem(title), _stem(title.removeprefix("tbl").removeprefix("dim").lstrip("_"))}
    return any(_stem("_".join(words[start:])) in titles for start in range(len(words)))


def _found_key(table: Keyed, tables: Mapping[str, Keyed]) -> tuple[str, ...]:
    """A column of different values that is called `id`, is named after its table or comes first."""
    unique = [name for name, cells in table.columns.items() if _is_unique(cells)]
    first = [name for name in list(table.columns)[:1] if name in unique]
    choices = (
        [name for name in unique if folded(name) == "id"],
        [name for name in unique if _stem(name) == _stem(table.title) and is_identifier(name)],
        [name for name in first if is_identifier(name) or not value_type(table.columns[name])],
        [name for name in first if table.columns[name].str.contains(INTEGER).all()],
        [
            name
            for name in unique
            if is_identifier(name) and not any(_named_after(name, title) for title in tables)
        ],
    )
    return next(((name,) for names in choices for name in names), ())


def _given_link(column: str, name: str, target: str, tables: Mapping[str, Keyed]) -> Link:
    choices = {title: (title, table.key) for title, table in tables.items() if len(table.key) == 1}
    choices |= {f"{t}.{each}": (t, (each,)) for t in tables for each in tables[t].columns}
    if target not in choices:
        raise MollifierError(
            f"--keys points {column} to {target!r}, which is neither a table with a key of one "
            f"column nor TABLE.COLUMN.{suggestion(target, choices)}"
        )
    return Link((name,), *choices[target], "given")


def _found_links(table: Keyed, name: str, tables: Mapping[str, Keyed]) -> list[Link]:
    """The one table that a column points to most surely, if there is one."""
    ranked = sorted(_candidates(table, name, tables))
    is_tied = len(ranked) > 1 and ranked[0][0] == ranked[1][0]
    return [link for _, link in ranked[:1] if not is_tied]


def _candidates(
    table: Keyed, name: str, tables: Mapping[str, Keyed]
) -> Iterator[tuple[tuple[int, int], Link]]:
    """Each table that a column could point to, after its rank: the lower, the surer."""
    values, is_key = filled(table.columns[name]).unique(), table.key == (name,)
    for title, other in tables.items():
        keys = other.key if len(other.key) == 1 else ()
        if _named_after(name, title) and (other is not table or not is_key):
            for target in (
                *keys,
                *(_other_keys(name, values, other) if other is not table else ()),
            ):
                if share_in(values, other.columns[target]) >= _NAMED_SHARE:
                    yield (0, -len(title)), Link((name,), title, (target,), _BY_NAME)
                    break
        elif keys and not is_key:
            cells = other.columns[keys[0]]
            if _same_identifier(name, keys[0]) or (other is table and points_to_kin(name)):
                if share_in(values, cells) >= _NAMED_SHARE:
                    yield (1, 0), Link((name,), title, keys, _BY_NAME)
            elif _shows_inclusion(name, values, cells):
                yield (2, 0), Link((name,), title, keys, "found by its values")


def _same_identifier(name: str, other: str) -> bool:
    return folded(name) == folded(other) != "id" and is_identifier(name)


def _other_keys(name: str, values: pl.Series, table: Keyed) -> Iterator[str]:
    """The columns by which a table's rows could also be named, such as `Name` or `Code`."""
    for target, cells in table.columns.items():
        if (_same_identifier(name, target) or not value_type(values)) and _is_unique(cells):
            yield target


def _shows_inclusion(name: str, values: pl.Series, keys: pl.Series) -> bool:
    """Whether these values lie among these keys, and hardly by chance.

    Any small number lies among keys that count from 1, so numbers must fall where keys are sparse.
    """
    if len(values) < _FEWEST_VALUES and not is_identifier(name):
        return False
    if share_in(values, keys) < _UNNAMED_SHARE:
        return False
    numbers = values.cast(pl.Int64, strict=False)
    if numbers.has_nulls():
        return not value_type(values)
    low, high = numbers.sort().gather([0, -1])
    density = keys.cast(pl.Int64, strict=False).is_between(low, high).sum() / (high - low + 1)
    return density < 1 and density ** (len(values) - 2) < _CHANCE
