"""Users' files and tables to facts, labels and queries. `docs/reading-data.md` is the manual."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from mollifier._runtime.files import PathLike
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._language.parser import parse_query_in
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._reading import formats, frames
from mollifier.datalog._reading.columns import FACTS, MENTIONS, QUERIES, Columns, Shape
from mollifier.datalog._reading.delimited import Table
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.numbering import Named, numbered
from mollifier.errors import MollifierError, SourceError, Span

__all__ = ["Source", "read", "read_labels", "read_mentions", "read_queries"]

Source = PathLike | Facts | pl.DataFrame | pl.LazyFrame | Iterable[Sequence[Any]]

# A line that starts like `p(` and has no tab, unless it is a row such as `f(x),is,?`.
_ATOM = re.compile(r"(?!.*\S\t+\S|.*[,;]\s*\?\s*$)\s*(?:\?-\s*)?(?:'.*?'|\".*?\"|[^\s,;%]+?)\(")


def read(
    source: Source,
    *more: Source,
    columns: Columns = None,
    negatives: Any = None,
    nodes: Any = None,
    texts: Any = None,
    values: Any = None,
    encoding: str | None = None,
    language: str | None = None,
    keys: Any = None,
    types: Any = None,
) -> Facts:
    """The distinct facts of one source, or of several together.

    A source is a `Facts`, a pandas or Polars frame, an iterable of (subject, relation, object),
    or the path of a file: TSV, CSV, Parquet, N-Triples, Turtle or Datalog facts, gzipped or not.

    `columns` picks a table's subject, relation and object, by their names in the header or by
    their numbers from 1, as `["drug", "link", "gene"]` or `"2,3,1"`. A header with the usual
    names, or a table of three columns, does not need it.
    """
    if nodes or encoding or language or keys or types:
        raise MollifierError("--nodes, --encoding, --language, --keys and --types are not built.")
    if isinstance(source, Facts) and not (more or negatives or texts or values):
        return source
    given = [each for each in (source, *more) if isinstance(each, Facts)]
    described = {name: text for each in given for name, text in each.texts.items()}
    described |= read_labels(texts or [])
    numbers = {name: dict(of) for each in given for name, (of, _) in each.values.items()}
    dates = {name for each in given for name in each.values if each.values[name].is_date}
    for each in _several(values or []):
        for entity, attribute, value in _named(each, FACTS, "1,2,3").rows.iter_rows():
            numbers.setdefault(attribute, {})[entity] = float(value)
    false = {row for each in given for row in each.negatives}
    return replace(
        numbered([_named(each, FACTS, columns) for each in (source, *more)]),
        negatives=sorted(false.union(read_false(negatives or [], columns=columns))),
        labels=read_labels([each.labels for each in given]),
        texts=described,
        values={name: Attribute(of, name in dates) for name, of in numbers.items()},
    )


def read_false(
    sources: Any, *, columns: Columns = None, encoding: str | None = None
) -> list[tuple[str, str, str]]:
    """The facts that these sources list as false, sorted."""
    return list(read([], *_several(sources), columns=columns)) if sources else []


def read_names(source: Any, *, encoding: str | None = None) -> list[str]:
    """A list of entities, one a line."""
    is_path = isinstance(source, str | os.PathLike)
    return [name for name in (File.at(source).text().split("\n") if is_path else source) if name]


def _several(given: Any) -> list[Any]:
    is_list = isinstance(given, list) and not any(isinstance(each, tuple) for each in given)
    return given if is_list else [given]


def read_mentions(source: Source, *, encoding: str | None = None) -> Facts:
    """Facts whose relation is a phrase, in which X is the subject and Y the object."""
    rows = _named(source, MENTIONS, None).rows
    where = source if isinstance(source, str | os.PathLike) else "the mentions"
    phrases = {text: _phrase(text, where) for text in rows["relation"].unique().sort()}
    rows = rows.with_columns(pl.col("relation").replace(phrases))
    return numbered([Named(rows, phrases=frozenset(phrases.values()))])


def read_labels(
    sources: Any, *, encoding: str | None = None, language: str | None = None
) -> dict[str, str]:
    """What to show for each name. A name that is labelled twice keeps its first label."""
    pairs = (
        pair
        for each in _several(sources)
        for pair in (each.items() if isinstance(each, Mapping) else formats.labels(File.at(each)))
    )
    labels: dict[str, str] = {}
    for name, label in pairs:
        if label:
            labels.setdefault(str(name), str(label))
    return labels


def read_queries(path: PathLike, *, encoding: str | None = None) -> list[Atom]:
    """A file's queries in order. Each line is an atom, or a row with `?` for what is asked."""
    file = File.at(path)
    text = file.text()
    lines = [Span(file.name, text, *line.span()) for line in re.finditer("(?m)^.*$", text)]
    queries: dict[int, Atom] = {}
    rows = text.split("\n")
    for place, row in enumerate(rows):
        if _ATOM.match(row):
            queries[place] = parse_query_in(lines[place])
        if place in queries or row.lstrip().startswith("%"):
            rows[place] = ""
    if any(map(str.strip, rows)) or not queries:
        table = Table(replace(file, data="\n".join(rows).encode()), QUERIES)
        for line, cells in table.picked_rows():
            queries[line - 1] = _query(cells, lines[line - 1])
    return [queries[place] for place in sorted(queries)]


def _named(source: Source, shape: Shape, columns: Columns) -> Named:
    if isinstance(source, Facts):
        return Named.of(source)
    if isinstance(source, str | os.PathLike):
        return formats.facts(File.at(source), shape, columns)
    return Named(frames.from_python(source, shape, columns))


def _phrase(text: str, where: object) -> str:
    """`[XXX]:is:in:[YYY]`, `X is in Y` and `is in` are all the phrase "X is in Y"."""
    spaced = text.replace(":", " ") if "[XXX]" in text or "[YYY]" in text else text
    phrase = " ".join(spaced.replace("[XXX]", "X").replace("[YYY]", "Y").split())
    ends = set(re.findall(r"\b[XY]\b", phrase))
    if len(ends) == 1:
        raise MollifierError(
            f"{where}: the phrase {text!r} has only {ends.pop()}. Write X for the subject and Y "
            "for the object, as in 'X borders Y'."
        )
    return phrase if ends else f"X {phrase} Y"


def _query(cells: list[str], line: Span) -> Atom:
    subject, relation, object_ = cells
    if relation == "?":
        hint = "Name the relation, and put ? for the subject or the object."
        raise SourceError("a query cannot ask for the relation", line, hint)
    unknowns = map(Variable, "XY")
    ends = (next(unknowns) if end == "?" else end for end in (subject, object_))
    return Atom(relation, tuple(ends), line)
