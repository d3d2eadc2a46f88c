"""Tables that are a graph's edges and nodes, as opposed to those of a database."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._reading import graph_exports, layout
from mollifier.datalog._reading.columns import EDGES, folded, requested
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.edges import edges
from mollifier.datalog._reading.nodes import nodes
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.roles import facts_header
from mollifier.datalog._reading.table import RawTable

# Names that only a table of facts would give its relation. `type` and `label` are in any database.
_RELATION_NAMES = {"relation", "predicate", "relationship", "rel", "p", "r"}
_NODE_TITLES = re.compile(r"(?i)node|vert(?:ex|ices)|entit")


def graph_table(table: RawTable, options: Options) -> Contents:
    """One table, whose rows are facts unless a graph database wrote them as its nodes."""
    table = graph_exports.headed(table, options.header_files)
    if graph_exports.header_of(table):
        return graph_exports.exported(table, options)
    return edges(table, options.columns, options)


def node_table(table: RawTable, options: Options) -> Contents:
    """One table that the user gives as nodes."""
    table = graph_exports.headed(table, options.header_files)
    return (graph_exports.exported if graph_exports.header_of(table) else nodes)(table, options)


def fact_tables(tables: Sequence[RawTable], options: Options) -> set[str]:
    """The titles of the tables of facts, if these tables are a graph's export and no database."""
    if any(table.links for table in tables) or any("." in column for column in options.keys):
        return set()
    found = {
        table.title for table in tables if graph_exports.header_of(graph_exports.headed(table))
    }
    is_sure = bool(found)
    words = [word for word in requested(options.columns)[:3] if not word.isdecimal()]
    for table in tables:
        usual = facts_header(table) if table.header is None else None
        if words and (set(words) <= set(table.header or ()) or layout.named_header(table, words)):
            found.add(table.title)
            is_sure = True
        elif EDGES.recognises(header := table.header or (usual.cells if usual else [])):
            found.add(table.title)
            is_sure |= bool(_RELATION_NAMES.intersection(map(folded, header)))
    others = (table for table in tables if table.title not in found)
    are_nodes = all(_NODE_TITLES.search(t.title) for t in others)
    return found if is_sure or are_nodes else set()


def graph_tables(tables: Sequence[RawTable], stating: set[str], options: Options) -> Contents:
    """The tables of facts, and as nodes those of the others that have rows for their entities."""
    parts = [
        graph_table(table, replace(options, header_files=[])).saying(f"{table.title}:")
        for table in tables
        if table.title in stating
    ]
    rows = Contents.joined(parts).unscoped().rows
    entities = pl.concat([rows["subject"], rows["object"]]).unique().implode()
    for table in tables:
        if table.title in stating:
            continue
        names = pl.any_horizontal(pl.nth(range(min(2, table.width))).is_in(entities))
        is_known = len(table) and table.width > 1 and table.cells.select(names.mean()).item() >= 0.5
        if is_known or _NODE_TITLES.search(table.title):
            parts.append(nodes(table, options).saying(f"{table.title}:"))
        else:
            parts.append(Contents(reading=[f"{table.title}: left out, as it names no entities."]))
    return Contents.joined(parts)
