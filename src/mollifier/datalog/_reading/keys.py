"""Each table's key and foreign keys: as the user gives them, as declared, or as found."""

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._reading.cells import (
    INTEGER,
    is_prose,
    points_to_kin,
    share_in,
)
from mollifier.datalog._reading.columns import bare, folded, is_identifier, stem, words_in
from mollifier.datalog._reading.draft import Draft
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import Link
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

EXPORTED_KEY = re.compile(r"~id$|_id$|.*:ID(?:\(.*\))?$")  # Of Gremlin, APOC and Neo4j's import.

_BY_NAME = "found by its name and values"
_MOST_SLIPS = 0.1  # With this share of repeated or empty cells, a column is still the key.
_FEWEST_ROWS = 5  # From this many rows, a key may have one repeated or empty cell.
# A column is a foreign key if this share of its values are among a table's keys:
_NAMED_SHARE = 0.5  # where it is named after that table,
_UNNAMED_SHARE = 0.95  # and where it is not.
_CHANCE = 1e-6  # Numbers show a foreign key only if they are this unlikely to be keys by chance.
_FEWEST_VALUES = 3  # Fewer different values show none, unless the column is named as an identifier.

Tables = Mapping[str, Draft]


def settle_keys(new: Sequence[Draft], tables: Tables, options: Options) -> None:
    """Give each of the `new` tables its key, and then its foreign keys into any of `tables`."""
    for table in new:
        given = [names for names, target in _given(table, options) if target is None]
        if given:
            table.key, table.key_origin = sum(given, ()), "given"
        elif not table.key_origin:
            table.key, table.key_origin = _found_key(table, tables, options), "found"
    for table in new:
        for names, target in _given(table, options):
            if target is not None:
                table.links = [link for link in table.links if set(names).isdisjoint(link.columns)]
                table.links += [_given_link(table, names, target, tables)] if target else []
                table.settled.update(names)
        table.settled.update(name for link in table.links for name in link.columns)
        table.links = [link for link in table.links if _can_follow(link, table, tables)]
        if table.prefix:
            table.links += list(_found_composite_links(table, tables))
            for name in table.columns:
                if name not in table.settled and not options.type_of(table.relation(name)):
                    table.links += _found_links(table, name, tables)


def _given(table: Draft, options: Options) -> Iterator[tuple[tuple[str, ...], str | None]]:
    """The columns of this table that each of the user's keys names, and where they point."""
    by_bare = {bare(name): name for name in table.columns}
    for text, target in options.keys.items():
        own = text.removeprefix(table.prefix)
        parts = [own] if own in by_bare else [each.strip() for each in own.split(",")]
        parts = [each.removeprefix(table.prefix) for each in parts]
        if text.startswith(table.prefix) and all(each in by_bare for each in parts):
            options.seen.add(text)
            yield tuple(by_bare[each] for each in parts), target


def _can_follow(link: Link, table: Draft, tables: Tables) -> bool:
    return (
        link.table in tables
        and len(link.columns) == len(link.targets)
        and set(link.columns) <= set(table.columns)
        and set(link.targets) <= set(tables[link.table].columns)
    )


def _distinct_share(cells: pl.Series) -> float:
    return cells.drop_nulls().n_unique() / max(1, len(cells))


def _named_after(column: str, title: str) -> bool:
    """Whether a column, as `billing_customer_id`, ends with the name of a table."""
    words, title = words_in(column), title.rpartition(".")[2]
    titles = {stem(title), stem(title.removeprefix("tbl").removeprefix("dim").lstrip("_"))}
    return any(stem("_".join(words[start:])) in titles for start in range(len(words)))


def _found_key(table: Draft, tables: Tables, options: Options) -> tuple[str, ...]:
    """A column of different values that is called `id`, is named after its table or comes first."""
    names = [name for name in table.columns if not options.type_of(table.relation(name))]
    if exported := [name for name in table.columns if EXPORTED_KEY.match(name)]:
        return (exported[0],)
    others = [each for each in tables.values() if each.title != table.title]
    own = [name for name in names if not _is_anothers(name, table, others)]
    ids = [name for name in names if folded(name) in ("id", "key")]
    ids += [name for name in names if stem(name) == stem(table.title) and is_identifier(name)]
    first = [name for name in list(table.columns)[:1] if name in names]
    first = [name for name in first if _could_name_rows(name, table, options)]
    choices = (
        *((name, True) for name in ids),
        *((name, name in own) for name in first),
        *((name, False) for name in own if is_identifier(name)),
    )
    found = ((name,) for name, may_slip in choices if _is_distinct(table.plain(name), may_slip))
    return next(found, ()) or _found_composite_key(table, others)


def _is_distinct(cells: pl.Series, may_slip: bool) -> bool:
    """Whether each row has a value of its own, but perhaps for a few that repeat or are empty."""
    slips = len(cells) - cells.drop_nulls().n_unique()
    return slips <= may_slip * max(_MOST_SLIPS * len(cells), len(cells) >= _FEWEST_ROWS)


def _is_anothers(name: str, table: Draft, others: Sequence[Draft]) -> bool:
    """Whether a column is named after another table, or starts one that has more of its values."""
    return any(
        _named_after(name, other.title)
        or any(
            _same_identifier(name, first)
            and _distinct_share(other.columns[first]) > _distinct_share(table.columns[name])
            for first in list(other.columns)[:1]
        )
        for other in others
    )


def _found_composite_key(table: Draft, others: Sequence[Draft]) -> tuple[str, ...]:
    """The first two columns, if they tell rows apart and another table repeats their pairs."""
    pair = tuple(table.columns)[:2]
    if len(pair) < 2 or not is_identifier(pair[0]):
        return ()
    children = [each for each in others if set(pair) <= set(each.columns)]
    has_child = any(each.joined(pair).drop_nulls().is_duplicated().any() for each in children)
    return pair if has_child and _is_distinct(table.joined(pair), may_slip=False) else ()


def _could_name_rows(name: str, table: Draft, options: Options) -> bool:
    """Whether a first column holds names, and not prose or quantities that happen to differ."""
    cells = table.plain(name)
    if is_identifier(name):
        return True
    if not value_type(cells):
        return not is_prose(name, cells)
    if not cells.str.contains(INTEGER).all() or _distinct_share(cells) < 1:
        return False
    numbers = cells.cast(pl.Float64, strict=False)
    counts_rows = numbers.sort().diff().median() == 1
    return counts_rows or bool(table.prefix) or options.has_other_sources


def _given_link(table: Draft, names: tuple[str, ...], target: str, tables: Tables) -> Link:
    choices = {t: (t, each.key) for t, each in tables.items() if len(each.key) == len(names)}
    for title, other in tables.items():
        parts = tuple(each.strip() for each in target.removeprefix(f"{title}.").split(","))
        if len(names) == 1:
            choices |= {f"{title}.{each}": (title, (each,)) for each in other.columns}
        elif target == title and target not in choices and set(names) <= set(other.columns):
            choices[target] = title, names
        elif target.startswith(f"{title}.") and len(parts) == len(names):
            choices |= {target: (title, parts)} if set(parts) <= set(other.columns) else {}
    if target not in choices:
        raise MollifierError(
            f"--keys points {table.prefix}{','.join(names)} to {target!r}, which is neither a "
            f"table with a key of as many columns nor TABLE.COLUMN.{suggestion(target, choices)}"
        )
    return Link(names, *choices[target], "given")


def _found_composite_links(table: Draft, tables: Tables) -> Iterator[Link]:
    """A table that has every column of another's composite key points to it."""
    free = {folded(name): name for name in table.columns if name not in table.settled}
    for title, other in tables.items():
        if other is table or len(other.key) < 2 or not set(map(folded, other.key)) <= set(free):
            continue
        names = tuple(free[folded(name)] for name in other.key)
        # With one key for both, nothing shows which is the parent. And `id` is each table's own.
        is_sibling = set(names) == set(table.key) or "id" in map(folded, names)
        if (
            not is_sibling
            and share_in(table.joined(names), other.joined(other.key)) >= _NAMED_SHARE
        ):
            if not table.settled.issuperset(names):
                yield Link(names, title, other.key, _BY_NAME)
            table.settled.update(names)


def _found_links(table: Draft, name: str, tables: Tables) -> list[Link]:
    """The one table that a column points to most surely, if there is one."""
    ranked = sorted(_candidates(table, name, tables))
    is_tied = len(ranked) > 1 and ranked[0][0] == ranked[1][0]
    return [link for _, link in ranked[:1] if not is_tied]


def _candidates(table: Draft, name: str, tables: Tables) -> Iterator[tuple[tuple[int, int], Link]]:
    """Each table that a column could point to, after its rank: the lower, the surer."""
    values, is_key = table.plain(name).drop_nulls().unique(), table.key == (name,)
    for title, other in tables.items():
        keys = other.key if len(other.key) == 1 else ()
        if is_key and not _extends(table, other):
            continue
        if _named_after(name, title):
            for target in (*keys, *(() if other is table else _other_keys(name, values, other))):
                if share_in(values, other.plain(target)) >= _NAMED_SHARE:
                    yield (0, -len(title)), Link((name,), title, (target,), _BY_NAME)
                    break
        elif keys:
            cells = other.plain(keys[0])
            if _same_identifier(name, keys[0]) or (other is table and points_to_kin(name)):
                if share_in(values, cells) >= _NAMED_SHARE:
                    yield (1, 0), Link((name,), title, keys, _BY_NAME)
            elif _shows_inclusion(name, values, cells):
                yield (2, 0), Link((name,), title, keys, "found by its values")


def _extends(table: Draft, other: Draft) -> bool:
    """Whether a table's own key is another's: it bears that table's name, or its key's."""
    (name,) = table.key
    if other is table or stem(name) in ("id", stem(table.title)):
        return False
    shares_key = any(_same_identifier(name, key) for key in other.key)
    return stem(name) == stem(other.title) or (shares_key and len(other.source) > len(table.source))


def _same_identifier(name: str, other: str) -> bool:
    return folded(name) == folded(other) != "id" and is_identifier(name)


def _other_keys(name: str, values: pl.Series, table: Draft) -> Iterator[str]:
    """The columns by which a table's rows could also be named, such as `Name` or `Code`."""
    are_words = not value_type(values)
    for target, cells in table.columns.items():
        if (are_words or _same_identifier(name, target)) and _is_distinct(cells, may_slip=True):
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
