"""The front door: any sources to `Facts`, negatives, labels, names or queries."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier.datalog._graph import schema
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading import annotations, formats, frames, graphs, statements
from mollifier.datalog._reading.columns import (
    EDGES,
    FACTS,
    LABELS,
    MENTIONS,
    NAMES,
    NODES,
    TEXTS,
    VALUES,
    Columns,
    Shape,
    counted,
)
from mollifier.datalog._reading.contents import TRIPLE, Contents, scoped
from mollifier.datalog._reading.corrections import reconciled
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.graph_tables import node_table as nodes_of
from mollifier.datalog._reading.options import Assignments, Options, assignments, words
from mollifier.datalog._reading.pieces import is_large_table, read_pieces
from mollifier.datalog._reading.queries import Query, queries
from mollifier.datalog._reading.spill import Spill
from mollifier.datalog._reading.table import RawTable
from mollifier.errors import MollifierError

Source = PathLike | Facts | pl.DataFrame | pl.LazyFrame | Iterable[Sequence[Any]]
Words = str | Iterable[str] | None
Sources = Source | Mapping[Any, Any] | Sequence[Source | Mapping[Any, Any]] | None


def read(
    source: Source,
    *more: Source,
    columns: Columns = None,
    negatives: Sources = None,
    nodes: Sources = None,
    texts: Sources = None,
    values: Sources = None,
    encoding: str | None = None,
    language: str | None = None,
    keys: Assignments = None,
    types: Assignments = None,
    empty: Words = None,
    tables: Words = None,
    skip: Words = None,
    when: Words = None,
    like: Facts | Sequence[schema.Table] = (),
) -> Facts:
    """The distinct facts of one source, or of several together, and whatever else they say.

    A source is a `Facts`, a pandas or Polars frame, a NetworkX graph, an iterable of (subject,
    relation, object), a database's URL, or the path of a file or of a folder of tables.
    `docs/reading-data.md` lists the formats, and the result's `sources` say how each was read.

    These take a source or a list of them:
        negatives: facts that are known to be false, or a review whose wrong rows are.
        nodes: a row for each entity, with its key and then categories, numbers, dates and text.
        texts: rows of (entity, description), or a dictionary.
        values: rows of (entity, attribute, number or date).

    These say how to parse:
        columns: a table's subject, relation and object, by name or by number from 1, as
            `["drug", "link", "gene"]` or `"2,3,1"`. Two are an edge list. A fourth holds truth
            or confidence.
        encoding: that of text files with no byte-order mark. The default is UTF-8.
        language: that of the RDF labels and descriptions to prefer. The default is English.
        keys: corrections such as `"Order.Code"`, a table's key, and `"Order.Buyer=Customer"`.
        types: corrections such as `"born=day-first"` and `"Order.Status=category"`.
        empty: more spellings of an empty cell, such as `"-999"`.
        tables: the tables of a database, a folder or a workbook to read. The default is all.
        skip: the tables or columns to leave out, such as `"Log"` and `"Order.Notes"`.
        when: the columns that date facts, or as `"Order.Placed"` the rows of a table.
        like: earlier facts, or their tables. New rows of those take their keys and types.
    """
    plans: list[tuple[Any, Callable[[Any, Options], Contents]]] = [
        *((each, _facts) for each in (source, *more) if not (type(each) is list and not each)),
        *((each, _false) for each in _several(negatives)),
        *((each, _nodes) for each in _several(nodes)),
        *((each, _texts) for each in _several(texts)),
        *((each, _values) for each in _several(values)),
    ]
    options = Options(
        *(columns, encoding, language, assignments(keys), assignments(types)),
        *(words(empty), words(tables), words(skip), words(when)),
        like=like.tables if isinstance(like, Facts) else like,
        attributes=_attributes_of(like) if isinstance(like, Facts) else {},
        has_other_sources=len(plans) > 1,
    )
    only = plans[0][0] if len(plans) == 1 and plans[0][1] is _facts else None
    if isinstance(only, Facts) and not (options.like or options.attributes or options.when):
        return only
    parts: list[Contents] = []
    readings: list[tuple[str, str]] = []
    spill = Spill()
    for each, reader in plans:
        in_pieces = reader is _facts and is_large_table(each, options)
        own = read_pieces(each, options) if in_pieces else [reader(each, options)]
        parts.append(Contents.joined(map(spill.rest_of, own)))
        told = [(formats.name_of(each), "\n".join(parts[-1].reading))]
        readings += each.sources if isinstance(each, Facts) else told
    options.check_all_used()
    _warn_of_shared_keys(
        [part for part, plan in zip(parts, plans, strict=True) if plan[1] is _nodes]
    )
    whole = reconciled(parts, options)
    earlier = [word for each, _ in plans if isinstance(each, Facts) for word in each.when]
    dating = tuple(dict.fromkeys([*earlier, *options.when]))
    events = _events(parts) if dating else None
    return replace(spill.numbered(whole), sources=readings, when=dating, events=events)


def _attributes_of(facts: Facts) -> dict[str, bool]:
    return {
        name: each.is_date for name, each in facts.values.items() if name not in facts.relations
    }


def _events(parts: Sequence[Contents]) -> pl.DataFrame:
    """The rows of the tables of facts. Those of tables of entities are dated by their tables."""
    undated = [part.rows for part in parts if part.events is None and not part.tables]
    dated = [part.events for part in parts if part.events is not None]
    empty = pl.DataFrame(schema=dict.fromkeys(TRIPLE, str) | {"time": float})
    return pl.concat([empty, *dated, *undated], how="diagonal_relaxed").select(empty.columns)


def kept_apart(facts: Facts, entities: Sequence[str]) -> Facts:
    """Facts to add to a graph, with new names for their blank nodes that its `entities` hold."""
    if not facts.blank_nodes or facts.blank_nodes.isdisjoint(entities):
        return facts
    marked = Contents.of(facts).renamed({name: scoped("added", name) for name in facts.blank_nodes})
    apart = replace(marked, has_scopes=True, blank_nodes=frozenset()).unscoped(entities)
    return replace(apart.numbered(), when=facts.when, events=facts.events)


def read_false(
    sources: Sources, *, columns: Columns = None, encoding: str | None = None
) -> list[tuple[str, str, str]]:
    """Every row of a plain table of facts, and the wrong rows of a review, sorted and distinct."""
    return list(read([], negatives=sources, columns=columns, encoding=encoding).negatives)


def read_labels(
    sources: Sources, *, encoding: str | None = None, language: str | None = None
) -> dict[str, str]:
    """What to show for each name. A name that is labelled twice keeps its first label."""
    options = Options(encoding=encoding, language=language)
    parts = (
        _part(each, LABELS, annotations.labels, options, "labels") for each in _several(sources)
    )
    return dict(Contents.joined(parts).numbered().labels)


def read_mentions(source: Source, *, encoding: str | None = None) -> Facts:
    """Facts whose relation is a phrase, in which X is the subject and Y the object."""
    found = _part(source, MENTIONS, annotations.mentions, Options(encoding=encoding), "rows")
    where = str(source) if isinstance(source, str | os.PathLike) else "the mentions"
    return annotations.with_phrases(_filled(found, source, MENTIONS).rows, where).numbered()


def read_names(source: Any, *, encoding: str | None = None) -> list[str]:
    """A list of entities, in its order: one a line, a table's first column, or Python values."""
    if not (isinstance(source, str | os.PathLike | Facts) or frames.is_frame(source)):
        source = [(name,) for name in source]
    found = formats.opened(source, NAMES, Options(encoding=encoding))
    if isinstance(found, Contents):
        return list(found.numbered().entities)
    return list(dict.fromkeys(name for table in found.tables for name in annotations.names(table)))


def read_queries(path: PathLike, *, encoding: str | None = None) -> list[Query]:
    """A query for each line of a file that is not empty, a comment or a header.

    It is an atom, the text of a rule or of several goals, or the error that the line causes.
    """
    file = File.at(path, encoding)
    if not (found := list(queries(file))):
        raise MollifierError(f"{file.name} is empty. Give a file with a query a line.")
    return found


def _several(given: Any) -> list[Any]:
    """A keyword's sources. A list is one source if it holds rows, and else several."""
    if given is None:
        return []
    return list(given) if type(given) in (list, tuple) and all(map(_is_source, given)) else [given]


def _is_source(item: Any) -> bool:
    if type(item) is list:
        return all(type(row) in (list, tuple) for row in item)
    is_table = frames.is_frame(item) or graphs.is_graph(item)
    return is_table or isinstance(item, str | os.PathLike | Facts | Mapping)


def _facts(source: Any, options: Options) -> Contents:
    found = formats.opened(source, FACTS, options)
    if isinstance(found, formats.Tables) and not found.tables:
        options.check_all_used()
    return _filled(formats.contents(found, options), source, FACTS)


def _false(source: Any, options: Options) -> Contents:
    found = _facts(source, options)
    own = [statements.of(table).rows for table in found.tables if not table.prefix]
    if len(own) == 1 and len(own[0]) == len(found.rows) and not isinstance(source, Facts):
        raise MollifierError(
            f"{formats.name_of(source)} is a table of entities, not of false facts. {FACTS.advice}"
        )
    false = found.false if found.judged else pl.concat([found.rows.select(TRIPLE), found.false])
    if found.judged and false.is_empty():
        log.warning("%s: no row is marked as wrong, so none is used.", formats.name_of(source))
    reading = [*found.reading, f"Used: {counted(len(false), 'false fact')}."]
    return Contents(false=false, reading=reading, has_scopes=found.has_scopes)


def _nodes(source: Any, options: Options) -> Contents:
    if isinstance(source, Mapping) and all(isinstance(row, Mapping) for row in source.values()):
        records = [{"~id": key, **row} for key, row in source.items()]
        return nodes_of(frames.from_records("the nodes", records), options)
    if isinstance(source, list | Mapping) or not _is_source(source):
        raise MollifierError(
            "Give the nodes as a path, a data frame, or a dictionary such as "
            '{"ann": {"born": 1950}}.'
        )
    found = _part(source, EDGES, partial(nodes_of, options=options), options)
    return _filled(found, source, NODES)


def _texts(source: Any, options: Options) -> Contents:
    return _filled(_part(source, TEXTS, annotations.texts, options, "texts"), source, TEXTS)


def _values(source: Any, options: Options) -> Contents:
    found = _part(source, VALUES, partial(annotations.values, options=options), options, "values")
    return _filled(found, source, VALUES)


def _part(
    source: Any,
    shape: Shape,
    reader: Callable[[RawTable], Contents],
    options: Options,
    kept: str = "",
) -> Contents:
    """What `reader` makes of each table, or the `kept` part of a source such as RDF."""
    found = formats.opened(source, shape, options)
    if not isinstance(found, Contents):
        return Contents.joined(reader(table) for table in found.tables if len(table))
    if not kept:
        return found
    rest = Contents(
        has_scopes=found.has_scopes, measured=found.measured if kept == "values" else ()
    )
    return replace(rest, **{kept: getattr(found, kept)})


def _filled(found: Contents, source: Any, shape: Shape) -> Contents:
    """A file must hold something. Python data may be empty, and a review unfinished."""
    if not (found or found.judged) and isinstance(source, str | os.PathLike):
        name = formats.name_of(source)
        raise MollifierError(f"{name} holds no {shape.row}s. Give it at least one.")
    return found


def _warn_of_shared_keys(tables: Sequence[Contents]) -> None:
    """Tables of nodes that each count their rows from 1 would make one entity of two."""
    if len(tables) > 1:
        labels = pl.concat(table.labels for table in tables).unique(maintain_order=True)
        if len(shared := labels.filter(pl.col("subject").is_duplicated())):
            log.warning(
                "The key %r has different names in two tables of nodes, but is one entity. If the "
                "tables count their rows apart, give their folder as a database.",
                shared["subject"][0],
            )
