"""How a table of entities was read, in words, and warnings of what was lost."""

import contextlib
from collections.abc import Iterator, Sequence

from mollifier._runtime.progress import log
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading import values
from mollifier.datalog._reading.columns import argument, bare, counted, words_in
from mollifier.datalog._reading.draft import Draft
from mollifier.datalog._reading.options import Options

_PLAIN = {"label": "the label", "text": "text", "code": "codes", "key": "part of a foreign key"}


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For a trial reading, whose warnings are of no use to anyone."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


def of_table(draft: Draft, table: Table, options: Options) -> list[str]:
    """A line for the table, and one for each of its columns."""
    _warn_of_keys(draft, table, options)
    if secret := [name for name in table.left_out if name in draft.secret]:
        log.warning(
            "%s: left out %s, so that no secret gets into a model. --types %s reads one.",
            *(
                table.source,
                ", ".join(map(repr, secret)),
                argument(draft.relation(secret[0]), "code"),
            ),
        )
    key = (
        f"{','.join(table.key)} ({draft.key_origin})" if table.key else "its number (no key found)"
    )
    title = f"{table.name}: " * bool(table.prefix)
    shown = [each for each in table.columns if (each.type, (each.name,)) != ("key", table.key)]
    return [
        f"{title}{counted(len(table), 'row')}, each an entity named by {key}.",
        *(f"  {bare(each.name)}: {_of_column(each, draft)}" for each in shown),
        *(f"  {bare(name)}: {_left_out(name, why, draft)}" for name, why in table.left_out.items()),
    ]


def of_join(draft: Draft, links: Sequence[Column]) -> list[str]:
    """The same for a table that only joins two others."""
    rows = counted(len(draft.source), "row")
    return [
        f"{draft.title}: {rows}, each a fact of the relation {draft.title}.",
        *(f"  {each.name}: {_of_link(each, draft)}" for each in links),
    ]


def _of_column(column: Column, draft: Draft) -> str:
    if not column.cells.count():
        return "empty"
    match column.type:
        case "link":
            return _of_link(column, draft)
        case "category":
            return f"a category with {counted(column.values.drop_nulls().n_unique(), 'value')}"
        case "list":
            count = column.values.explode().drop_nulls().n_unique()
            return f"lists, of {counted(count, 'value')} in all"
        case "number" | "date":
            where = f"{draft.source.name}: {column.relation!r}"
            return values.told(column.cells, column.values, column.type, column.notation, where)
    return _PLAIN[column.type]


def _of_link(column: Column, draft: Draft) -> str:
    origins = {",".join(link.columns): link.origin for link in draft.links}
    if column.name not in origins:
        return f"a link to another {'row' if column.target else 'entity'}"
    target = f"{column.target}.{','.join(column.target_columns)}"
    told = f"points to {target} ({origins[column.name]})"
    if not len(lost := column.cells.filter(column.values.is_null()).drop_nulls()):
        return told
    log.warning(
        "%s: left out %s of %s with no row in %s, such as %r.",
        *(draft.source.name, counted(len(lost), "value"), column.relation, column.target, lost[0]),
    )
    return f"{told}; left out {counted(len(lost), 'value')} with no such row"


def _left_out(name: str, why: str, draft: Draft) -> str:
    if why == "that was asked for":
        return "left out, as asked"
    return f"left out, as {why}; --types {argument(draft.relation(name), 'code')} reads it"


def _warn_of_keys(draft: Draft, table: Table, options: Options) -> None:
    if table.key and len(repeated := table.rows.filter(table.rows.is_duplicated())):
        log.warning(
            "%s: the key %r is repeated, as in %r. Rows with one key are one entity; "
            "--keys chooses another column.",
            *(table.source, ",".join(table.key), repeated[0]),
        )
    for column in table.columns if table.prefix else ():
        is_open = column.name not in draft.settled and not options.type_of(column.relation)
        if is_open and words_in(column.name)[-1] == "id" and column.type == "category":
            log.warning(
                "%s: %s looks like a foreign key, but nothing shows to which table, so it is "
                "read as a category. Say which with --keys %s.",
                *(table.source, column.relation, argument(column.relation, "TABLE")),
            )
