"""The nodes and edges that a graph database wrote. Its reserved columns decide, and no guess.

Each table is brought to one form, which the readers of edges and of entities then take.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from mollifier.datalog._graph.terms import Terms
from mollifier.datalog._reading import cells, layout
from mollifier.datalog._reading.columns import EDGES, NO_COLUMN, bare, folded
from mollifier.datalog._reading.contents import PART, Contents
from mollifier.datalog._reading.delimited import delimited
from mollifier.datalog._reading.edges import EDGE, edges
from mollifier.datalog._reading.export_headers import Field, field, is_export
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.frames import from_records
from mollifier.datalog._reading.nodes import nodes
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.roles import facts_header
from mollifier.datalog._reading.table import RawTable, first_rows, whole_numbers
from mollifier.datalog._reading.values import value_type

_WEIGHTS = ("confidence", "conf", "probability", "prob", "certainty", "weight", "score")
_OF_REVIEWS = ("probability", "verdict", "correction", "fact")  # Here they are only properties.
_LEFT_OUT = {"point": "points", "vector": "vectors", "float[]": "vectors", "double[]": "vectors"}
_READ_AS = {"float": "number", "double": "number"}
_READ_AS |= dict.fromkeys(["date", "datetime", "localdatetime"], "date")
_JSON_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}
_LONGEST_HEADER = 1 << 16  # Bytes


def header_of(table: RawTable) -> list[str] | None:
    """A table's header, if it is an export's."""
    header = table.header or (table.head[0].cells if table.head else [])
    return header if is_export(header) else None


def is_header_file(table: RawTable) -> bool:
    return table.header is None and len(table) == 1 and header_of(table) is not None


def headed(table: RawTable, given: Sequence[RawTable] = ()) -> RawTable:
    """A file of rows under its header, if Neo4j's import keeps that in a file of its own.

    It is the file beside it that is named after it, as `movies_header.csv` is after `movies.csv`
    and `movies-part2.csv`, or else the last of the header files that were `given` before it.
    """
    if table.header is not None or not table.separator or header_of(table):
        return table
    for other in (*_headers_beside(table.path), *given[-1:]):
        header = other.head[0].cells
        fits = other.separator == table.separator and len(header) == table.width
        if fits and not facts_header(table):
            return replace(table, header=header)
    return table


def _headers_beside(name: str) -> Iterator[RawTable]:
    def stem(path: Path) -> str:
        return re.sub(r"[\W_]|headers?", "", Path(path.name.removesuffix(".gz")).stem.lower())

    own = Path(name)
    for path in sorted(own.parent.glob("*[hH]eader*")) if name else ():
        is_named = stem(path) and re.fullmatch(rf"{stem(path)}(?:part|data)?\d*", stem(own))
        if is_named and path.is_file() and 0 < path.stat().st_size < _LONGEST_HEADER:
            table = delimited(File.at(path), EDGES)
            yield from [table] * is_header_file(table)


def exported(table: RawTable, options: Options) -> Contents:
    """What a table of nodes, of edges or, as APOC writes it, of both says."""
    if is_header_file(table):
        options.header_files.append(table)
        return Contents(reading=["The header of other files."], judged=True)  # It may be empty.
    if table.header is None:
        table = layout.under(table, table.head[0])
    layout.check_widths(table)
    fields = list(map(field, table.header or ()))
    roles = [each.role for each in fields]
    if "START_ID" not in roles:
        return _nodes(table, fields, options)
    if not {"_id", "_id:id"} & set(table.header or ()):
        return _edges(table, fields, options)
    return Contents.joined(_of_both(table, fields, options))


def _of_both(table: RawTable, fields: Sequence[Field], options: Options) -> Iterator[Contents]:
    """APOC gives nodes and edges their own columns, even for a property that both have."""
    is_edge = table[[each.role for each in fields].index("START_ID")] != ""
    node_rows, edge_rows = table.filter(~is_edge), table.filter(is_edge)
    ignored, places = Field("", "IGNORE"), range(len(fields))
    are_edges = [
        fields[p].role in ("START_ID", "END_ID", "TYPE")
        or (fields[p].role == "property" and (node_rows[p] == "").all())
        for p in places
    ]
    if len(node_rows):  # Their columns keep their places, where cells are written back.
        own = range(1 + max(p for p in places if not are_edges[p]))
        rows = _with_columns(node_rows, {p: (table.header or [])[p] for p in own})
        yield _nodes(rows, [ignored if are_edges[p] else fields[p] for p in own], options)
    if len(edge_rows):
        yield _edges(edge_rows, [fields[p] if are_edges[p] else ignored for p in places], options)


def _with_columns(
    table: RawTable, kept: dict[int, str], more: Sequence[tuple[str, pl.Series]] = ()
) -> RawTable:
    """The columns at some places under new names, and then some more."""
    columns = [*map(table.__getitem__, kept), *(column for _, column in more)]
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    frame = frame.with_columns(table.cells["line"])
    return replace(
        table,
        cells=frame,
        with_empty_rows=None,
        head=first_rows(frame),
        header=[*kept.values(), *(name for name, _ in more)],
        nested={new: table.nested[old] for new, old in enumerate(kept) if old in table.nested},
    )


def _identifier(table: RawTable, fields: Sequence[Field], role: str) -> tuple[str, pl.Series]:
    """The header and the cells of an ID, which may have several columns."""
    places = [place for place, each in enumerate(fields) if each.role == role]
    space = fields[places[0]].space
    header = f":{role}({space})" if space else f":{role}"
    if len(places) == 1 and (written := (table.header or [])[places[0]])[0] in "_~":
        header = written
    return header, pl.select(
        pl.concat_str([pl.lit(whole_numbers(table[p])) for p in places], separator=PART)
    ).to_series()


def _edges(table: RawTable, fields: Sequence[Field], options: Options) -> Contents:
    """A property is never the relation, an end or a verdict. One may be a weight."""
    if options.columns:
        return edges(table, options.columns, options)
    header = table.header or []
    kinds = [p for p, each in enumerate(fields) if each.role == "TYPE" or header[p] == "~label"]
    kind = (header[kinds[0]], table[kinds[0]]) if kinds else (":TYPE", table[0].clear(len(table)))
    own = [
        _identifier(table, fields, "START_ID"),
        (kind[0], kind[1].fill_null("").replace("", EDGE)),
        _identifier(table, fields, "END_ID"),
    ]
    properties = {p: each.name for p, each in enumerate(fields) if each.role == "property"}
    weights = [p for p, name in properties.items() if _is_weight(name, table[p])]
    names = {
        place: f"{name} (a property)" if place in weights or folded(name) in _OF_REVIEWS else name
        for place, name in properties.items()
    }
    columns = [*own, *((name, table[place]) for place, name in names.items())]
    fourth = len(own) + list(names).index(weights[0]) + 1 if weights else NO_COLUMN
    found = edges(_with_columns(table, {}, columns), [1, 2, 3, fourth], options)
    return _scoped(found, fields)


def _is_weight(name: str, column: pl.Series) -> bool:
    if folded(name) not in _WEIGHTS:
        return False
    numbers = column.filter(column != "").cast(pl.Float64, strict=False)
    is_within = not numbers.null_count() and numbers.is_between(0, 1).all()
    return is_within and numbers.is_between(0, 1, closed="none").any()


def _nodes(table: RawTable, fields: Sequence[Field], options: Options) -> Contents:
    """Each column's `declared` type is the export's, or for an ID its whole header."""
    header = table.header or []
    keys = [place for place, each in enumerate(fields) if each.role == "ID"]
    is_untyped = "_id" in header  # Elsewhere a property with no type is a string.
    declared = list(table.declared) or [""] * len(fields)
    names, types, nested = {}, {}, dict(table.nested)
    for place, each in enumerate(fields):
        names[place] = _node_column(header[place], each, place, is_part=len(keys) > 1)
        if each.role == "ID":
            declared[place] = header[place]
        elif each.role == "property":
            declared[place] = each.type or declared[place] or ("" if is_untyped else "string")
            nested |= {place: _LEFT_OUT[each.type]} if each.type in _LEFT_OUT else {}
            column = _as_declared(table[place], each.type)
            table = replace(table, cells=table.cells.with_columns(column))
            if kind := _read_as(each, column):
                types[bare(names[place])] = kind
    composite = [_identifier(table, fields, "ID")] if len(keys) > 1 else []
    table = _with_columns(replace(table, nested=nested), names, composite)
    given = {**types, **dict.fromkeys(_label_columns(table), "label"), **options.types}
    found = nodes(replace(table, declared=tuple(declared)), replace(options, types=given))
    return _scoped(found, fields)


def _label_columns(table: RawTable) -> list[str]:
    """Where people have a `name` and films a `title`, both columns give labels."""
    header = [bare(name) for name in table.header or ()]
    places = [place for place, name in enumerate(header) if name.lower() in ("name", "title")]
    are_apart = len(places) == 2 and ((table[places[0]] == "") | (table[places[1]] == "")).all()
    return [header[place] for place in places] if are_apart else []


def _node_column(written: str, field: Field, place: int, is_part: bool) -> str:
    """A column's name as the reader of entities knows it: with no options, and like no other."""
    if field.role == "property":
        is_known = field.type and field.type not in _LEFT_OUT
        return f"{field.name}:{field.type}" if is_known else field.name
    if written[0] in "_~" and field.role != "IGNORE":
        return written.partition(":")[0]
    if field.role == "ID" and not is_part:
        return f"{field.name}:ID({field.space})" if field.space else f"{field.name}:ID"
    if field.role == "ID" and field.name:
        return field.name
    return ":LABEL" if field.role == "LABEL" else f"{field.name or f'column {place + 1}'}:IGNORE"


def _as_declared(column: pl.Series, kind: str) -> pl.Series:
    if kind in ("boolean", "bool"):  # Whatever is not true is false.
        is_true = column.str.to_lowercase() == "true"
        return is_true.cast(pl.String).zip_with(column != "", column)
    return column.str.replace(r"\[[\w/+-]+\]$", "") if kind == "datetime" else column


def _read_as(field: Field, column: pl.Series) -> str | None:
    """The type that a declared one implies, where a guess from the cells could differ."""
    if (filled := column.filter(column != "")).is_empty():
        return None
    if field.name.lower() in ("id", "uuid"):  # Nodes of two labels may share one by chance.
        return "code"
    if field.type == "string":
        guess = cells.column_type(field.name, filled)
        if guess == "list" or (guess == "number" and value_type(filled)):
            return "category" if 2 * filled.n_unique() <= len(filled) else "code"
    return _READ_AS.get(field.type)


def _scoped(found: Contents, fields: Sequence[Field]) -> Contents:
    roles = [each.role for each in fields]
    is_composite = any(roles.count(role) > 1 for role in ("ID", "START_ID", "END_ID"))
    spaces = Terms(id_spaces=sorted({each.space for each in fields} - {""}))
    return replace(found, has_scopes=found.has_scopes or is_composite, terms=spaces)


def apoc_tables(name: str, values: Sequence[tuple[int, Any]]) -> list[RawTable] | None:
    """The nodes and the relationships of APOC's JSON, in any of its four layouts."""
    records = [value for _, value in values]
    match records:
        case [list() as records]:
            pass
        case [{"nodes": list() as found, "rels": list() as links}]:
            records = [*found, *links]
        case [{"nodes": dict() as found, "rels": dict() as links}]:
            records = [*found.values(), *links.values()]
    own: dict[Any, dict[str, Any]] = {}
    ends: dict[Any, dict[str, Any]] = {}
    rows = []
    for record in records:
        match record:
            case {"type": "node", "id": str() | int() as key}:
                own[key] = _node(record)
            case {
                "type": "relationship",
                "label": label,
                "start": {"id": str() | int() as start},
                "end": {"id": str() | int() as end},
            }:
                ends |= {start: record["start"], end: record["end"]}
                rows.append(_properties(record) | {"_start": start, "_end": end, "_type": label})
            case _:
                return None
    own |= {key: _node(end) for key, end in ends.items() if key not in own and "labels" in end}
    parts = {"nodes": list(own.values()), "relationships": rows}
    return [_typed(f"{name}, {part}", each) for part, each in parts.items() if each] or None


def _node(record: dict[str, Any]) -> dict[str, Any]:
    return {"_id": record["id"], "_labels": record.get("labels") or None} | _properties(record)


def _properties(record: dict[str, Any]) -> dict[str, Any]:
    found = record.get("properties")
    pairs = found.items() if isinstance(found, dict) else ()
    return {key: value for key, value in pairs if field(key).role == "property"}


def _typed(name: str, records: Sequence[dict[str, Any]]) -> RawTable:
    """A table with the types that JSON gave its values, and with its spelling of true and false."""
    table = from_records(name, records)
    declared = []
    for place, key in enumerate(table.header or ()):
        values = [record[key] for record in records if record.get(key) is not None]
        items = [item for each in values for item in (each if type(each) is list else [each])]
        kinds = {_JSON_TYPES.get(type(item), "") for item in items}
        declared.append(kinds.pop() if len(kinds) == 1 else "")
        if declared[-1] == "boolean":
            table = replace(table, cells=table.cells.with_columns(table[place].str.to_lowercase()))
    return replace(table, declared=tuple(declared))
