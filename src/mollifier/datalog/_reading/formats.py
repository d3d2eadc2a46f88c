"""Opening a source, in whichever format it is, and reading its tables as facts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from mollifier._runtime.files import reading
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading import frames, graph_exports, graphs, rdf, sql
from mollifier.datalog._reading.clauses import clauses
from mollifier.datalog._reading.columns import (
    EDGES,
    FACTS,
    Columns,
    Shape,
    listed,
)
from mollifier.datalog._reading.contents import TRIPLE, Contents
from mollifier.datalog._reading.delimited import delimited
from mollifier.datalog._reading.files import (
    SQLITE_SIGNATURE,
    File,
    Format,
    is_url,
    without_password,
)
from mollifier.datalog._reading.folders import folder_tables
from mollifier.datalog._reading.graph_tables import (
    fact_tables,
    graph_table,
    graph_tables,
    node_table,
)
from mollifier.datalog._reading.nodes import database, nodes, read_again
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import RawTable
from mollifier.datalog._reading.wide import EntityTable
from mollifier.errors import MollifierError


class Tables(NamedTuple):
    """A source's tables. Those of a database point to each other, even if it has only one."""

    tables: list[RawTable]
    is_database: bool = False
    unread: Sequence[str] = ()


def name_of(source: Any) -> str:
    """What messages and models may call a source."""
    if isinstance(source, str | os.PathLike):
        return without_password(source) if is_url(source) else str(source)
    if frames.is_frame(source):
        return frames.FRAME
    return graphs.GRAPH if graphs.is_graph(source) else "the given rows"


def opened(source: Any, shape: Shape, options: Options) -> Tables | Contents:
    """A source's tables, whose rows should have this shape, or its contents if it has no tables."""
    if isinstance(source, Facts):
        return read_again(source, options)
    if graphs.is_graph(source):
        return graphs.graph_contents(graphs.GRAPH, source, options)
    if frames.is_frame(source):
        return Tables([frames.from_frame(source)])
    if not isinstance(source, str | os.PathLike):
        return Tables([frames.from_rows(source, shape)])
    if isinstance(source, str) and is_url(source):
        return Tables(sql.url_tables(source, *_chosen(options)), is_database=True)
    if not is_url(source) and os.path.isdir(source):  # noqa: PTH112 (`Path.is_dir` can raise.)
        tables, others = folder_tables(
            Path(source), lambda path: _one_table(path, options), options.wants
        )
        return Tables(tables, all(table.title for table in tables), others)
    if _is_database(source):  # It is read in batches, and not as a whole.
        return Tables(sql.file_tables(str(source), *_chosen(options)), is_database=True)
    return _opened_file(File.at(source, options.encoding), shape, options)


def contents(found: Tables | Contents, options: Options) -> Contents:
    """What an ordinary source says: as facts, as a graph's export, or as a database."""
    if isinstance(found, Contents):
        return found
    if not found.is_database:
        whole = Contents.joined(_lone(table, options) for table in found.tables)
    elif stating := fact_tables(found.tables, options):
        whole = graph_tables(found.tables, stating, options)
    else:
        whole = database(found.tables, options)
    unread = [f"Not read: {listed(found.unread)}."] * bool(found.unread)
    return replace(whole, reading=[*whole.reading, *unread])


def _lone(table: RawTable, options: Options) -> Contents:
    """A table holds facts, unless its header is that of a known table, or looks like such."""
    first = table.header or (table.head[0].cells if table.head else [])
    known = (*options.like, *options.read) if len(first) > 1 and not options.columns else ()
    if any(all(each.has(name) or name in each.left_out for name in first) for each in known):
        return node_table(table, options)
    try:
        return graph_table(table, options)
    except EntityTable:
        return nodes(table, options)


def facts(file: File, columns: Columns = None) -> Contents:
    """A file's true facts for the exact solver, to which an RDF label is a fact like any other."""
    if file.format is Format.RDF:
        found = Contents(rdf.statements(file)[0].select(TRIPLE), has_scopes=True)
    else:
        options = Options(columns, file.encoding)
        found = contents(_opened_file(file, FACTS, options), options)
    rows = found.unscoped().rows
    if rows.is_empty():
        raise MollifierError(f"{file.name} holds no facts. Give a file with at least one.")
    return Contents(
        rows if "weight" in rows else rows.with_columns(weight=pl.lit(None, pl.Float64))
    )


def _chosen(options: Options) -> tuple[Sequence[str], Sequence[str], set[str]]:
    return options.tables, options.skip, options.seen


def _is_database(path: str | os.PathLike[str]) -> bool:
    if is_url(path) or not os.path.isfile(path):  # noqa: PTH113 (A pipe can be read only once.)
        return False
    with reading(path), Path(path).open("rb") as file:
        start = file.read(len(SQLITE_SIGNATURE))
    return start == SQLITE_SIGNATURE or sql.is_duckdb(start)


def _opened_file(file: File, shape: Shape, options: Options) -> Tables | Contents:
    found = _parsed(file, shape, options)
    if isinstance(found, Contents):
        return found
    return found._replace(tables=[replace(table, path=file.name) for table in found.tables])


def _parsed(file: File, shape: Shape, options: Options) -> Tables | Contents:
    match file.format:
        case Format.RDF:
            return rdf.rdf_contents(file, options.language)
        case Format.GRAPH:
            return graphs.graph_contents(file.name, graphs.parsed_graph(file), options)
        case Format.CLAUSES if shape is FACTS:
            return clauses(file)
        case Format.PARQUET:
            return Tables([frames.from_frame(frames.parquet_frame(file), file.name)])
        case Format.WORKBOOK:
            sheets = frames.sheets(file)
            wanted = [sheet for sheet in sheets if options.wants(sheet.title)]
            return Tables(wanted, is_database=len(sheets) > 1)
        case Format.SQLITE:
            if not _is_database(file.name):
                raise MollifierError(
                    f"{file.name} is no plain SQLite file. If it is compressed or comes through a "
                    "pipe, save it unpacked first."
                )
            return Tables(sql.file_tables(file.name, *_chosen(options)), is_database=True)
        case Format.JSON:
            values = list(frames.json_values(file))
            if len(values) == 1 and graphs.is_node_link(value := values[0][1]):
                return graphs.graph_contents(file.name, graphs.parsed_graph(file, value), options)
            apoc = graph_exports.apoc_tables(file.name, values)
            return Tables(apoc or [frames.from_json(file.name, values)])
    return Tables([delimited(file, shape)])


def _one_table(path: Path, options: Options) -> RawTable:
    found = _opened_file(File.at(path, options.encoding), EDGES, options)
    if isinstance(found, Contents) or len(found.tables) != 1:
        raise MollifierError(f"{path} is not a table. Read it by itself.")
    return found.tables[0]
