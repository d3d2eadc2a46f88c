"""The rows of a file, in whichever format it is."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from mollifier._runtime.lazy import require
from mollifier.datalog._language.parser import parse_program, span_of
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._reading.columns import FACTS, LABELS, Columns, Shape
from mollifier.datalog._reading.delimited import Table
from mollifier.datalog._reading.files import File, Format
from mollifier.datalog._reading.frames import from_polars, text_frame
from mollifier.datalog._reading.numbering import Named, both_arities
from mollifier.errors import MollifierError, SourceError

_LABELLING = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
)


def facts(file: File, shape: Shape = FACTS, columns: Columns = None) -> Named:
    if file.format is Format.CLAUSES:
        named = _clauses(file)
    elif file.format is Format.RDF:
        named = Named(text_frame(list(_statements(file)), shape))
    else:
        named = Named(_table(file, shape, columns))
    if named.rows.is_empty():
        raise MollifierError(f"{file.name} holds no {shape.row}s. Give a file with at least one.")
    return named


def labels(file: File) -> Iterable[tuple[str, str]]:
    if file.format is Format.RDF:
        return [(name, text) for name, link, text in _statements(file) if link in _LABELLING]
    return _table(file, LABELS, None).rows()


def _table(file: File, shape: Shape, columns: Columns) -> pl.DataFrame:
    if file.format is not Format.PARQUET:
        return Table(file, shape, columns).frame()
    try:
        return from_polars(pl.scan_parquet(file.data), shape, columns, file.name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise MollifierError(
            f"cannot read {file.name} as Parquet ({reason}). Save it again."
        ) from None


def _clauses(file: File) -> Named:
    frames = [text_frame([], FACTS)]
    predicates: dict[int, set[str]] = {1: set(), 2: set()}
    rows: list[tuple[str, str, str]] = []
    for clause in parse_program(file.text(), file.name, arities=range(1, 3)):
        for predicate, *ends in [_fact(clause)] if isinstance(clause, Rule) else clause:
            predicates[len(ends)].add(predicate)
            rows.append((ends[0], predicate, ends[-1]))
        if len(rows) > 10_000:
            frames.append(text_frame(rows, FACTS))
            rows = []
    if both := predicates[1] & predicates[2]:
        raise MollifierError(f"{file.name}: {both_arities(min(both))}")
    return Named(pl.concat([*frames, text_frame(rows, FACTS)]), unary=frozenset(predicates[1]))


def _fact(clause: Rule) -> list[str]:
    head = clause.head
    if clause.body:
        hint = "Give rules with --rules to learn beside them, or to `datalog run` to apply them."
        raise SourceError("found a rule in a file of facts", span_of(head), hint)
    if len(head.arguments) not in (1, 2):
        raise SourceError(
            f"this fact has {len(head.arguments)} arguments, but the prover learns from one or two",
            span_of(head),
            "`datalog run` answers exactly over facts of any arity.",
        )
    return [head.predicate, *map(str, head.arguments)]


def _statements(file: File) -> Iterator[tuple[str, str, str]]:
    """RDF's triples, with an IRI named by its address and a literal by its text."""
    rdf = require("pyoxigraph", "rdf")
    written = set(re.findall(rb"_:([0-9a-f]+)", file.data))
    unnamed: dict[str, str] = {}

    def name(term: object) -> str:
        text = str(getattr(term, "value", term))
        if not isinstance(term, rdf.BlankNode):
            return text
        if re.fullmatch("[0-9a-f]{20,}", text) and text.encode() not in written:
            return unnamed.setdefault(text, f"_:[{len(unnamed) + 1}]")  # The parser's is random.
        return f"_:{text}"

    try:
        syntax = rdf.RdfFormat.from_extension(file.suffix[1:])
        for quad in rdf.parse(file.data, syntax, lenient=True):  # Any IRI will do as a name.
            if object_ := name(quad.object):
                yield name(quad.subject), quad.predicate.value, object_
    except SyntaxError as error:
        raise MollifierError(
            f"{file.name}:{error.lineno or 1}: {error.msg}. Mend that statement, or remove it."
        ) from None
