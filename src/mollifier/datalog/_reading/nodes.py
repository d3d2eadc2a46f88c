"""Tables with a row for each entity: a database's, or a lone one, which is a database of one.

In a database a row is the entity `TABLE/KEY` and a column the relation `TABLE.COLUMN`. In a lone
table they are the key and the column's name as written, so that other files can speak of them.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._graph import schema
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading import spaces, statements, telling
from mollifier.datalog._reading.columns import scope_of, stem, words_in
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.draft import Draft, as_source, drafted, restored
from mollifier.datalog._reading.keys import settle_keys
from mollifier.datalog._reading.links import Parents, followed
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import RawTable
from mollifier.datalog._reading.typed import typed_table


def nodes(table: RawTable, options: Options) -> Contents:
    """What a lone table says."""
    return _read([drafted(table, options, in_database=False)], options)


def database(tables: Sequence[RawTable], options: Options) -> Contents:
    """What tables that may point to each other say."""
    drafts = [drafted(table, options, in_database=True) for table in tables if len(table)]
    empty = [f"{table.title}: empty." for table in tables if not len(table)]
    return Contents.joined([_read(drafts, options), Contents(reading=empty)])


def read_again(facts: Facts, options: Options) -> Contents:
    """Facts whose tables were read by themselves, as rows of the tables that they are `like`."""
    whole = Contents.of(facts)
    tables = [each for each in facts.tables if each.extends is None]
    if not (tables and options.like):
        return whole
    rest = statements.restated(whole, [each for each in facts.tables if each.extends is not None])
    parts = [database([as_source(each) for each in tables if each.prefix], options)]
    parts += [nodes(as_source(each), options) for each in tables if not each.prefix]
    return Contents.joined([*parts, rest])


def _read(drafts: Sequence[Draft], options: Options) -> Contents:
    earlier = [restored(table) for table in options.like if table.prefix]
    known = [*earlier, *drafts] if any(draft.prefix for draft in drafts) else drafts
    settle_keys(drafts, {draft.title: draft for draft in known}, options)
    pointed_to = {link.table for draft in drafts for link in draft.links}
    parts = []
    for draft in (each for each in drafts if len(each.source)):
        draft.space = _space(draft, options)
        order = list(draft.columns)
        draft.links.sort(key=lambda link: order.index(link.columns[0]))
        if draft.title not in pointed_to and not draft.twin and _only_joins(draft):
            parts.append(_joining(draft, known))
        else:
            table = typed_table(draft, known, options)
            told = telling.of_table(draft, table, options)
            options.read.extend([] if table.extends else [table])
            is_scoped = any(map(scope_of, draft.key))
            parts.append(replace(statements.of(table), reading=told, has_scopes=is_scoped))
    return Contents.joined(parts)


def _space(table: Draft, options: Options) -> str:
    """If facts have called a lone table's rows `movie/1` and so on, that `movie`."""
    if table.prefix or len(table.key) != 1:
        return ""
    if table.twin:
        return spaces.space_in(table.twin.column(table.key[0]).cells, table.twin.rows)
    stems = (stem(table.key[0]), stem(table.title))
    return next((each for each in sorted(options.spaces) if stem(each) in stems), "")


def _only_joins(table: Draft) -> bool:
    """Whether a table has two foreign keys, and beside them at most a row number."""
    others = set(table.columns).difference(*(link.columns for link in table.links))
    numbered = all(table.key == (name,) and words_in(name)[-1] == "id" for name in others)
    return len(table.links) == 2 and numbered


def _joining(table: Draft, parents: Parents) -> Contents:
    """A table whose rows are facts, from what its first link points to, to what its second does."""
    links: list[schema.Column] = [followed(link, table, parents) for link in table.links]
    subjects, objects = (link.values for link in links)
    rows = pl.DataFrame({"subject": subjects, "relation": table.title, "object": objects})
    return Contents(rows.drop_nulls(), reading=telling.of_join(table, links))
