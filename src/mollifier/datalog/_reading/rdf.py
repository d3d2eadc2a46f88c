"""RDF. An IRI is named by its address, a blank node by its label, and a literal by its text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.parsers import expat

import polars as pl

from mollifier._runtime.lazy import require
from mollifier.datalog._graph.terms import XSD, Terms
from mollifier.datalog._reading.contents import TRIPLE, Contents, scoped
from mollifier.datalog._reading.files import File, Format
from mollifier.datalog._reading.values import parsed
from mollifier.errors import MollifierError

_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_SKOS = "http://www.w3.org/2004/02/skos/core#"
_OWL = "http://www.w3.org/2002/07/owl#"
_LABELLING = [f"{_RDFS}label", f"{_SKOS}prefLabel"]
_DESCRIBING = [f"{_RDFS}comment", f"{_SKOS}definition", f"{_SKOS}altLabel"]
_DENYING = [
    f"{_OWL}{each}" for each in ("sourceIndividual", "assertionProperty", "targetIndividual")
]
_NUMBERS = r"XMLSchema#(?:decimal|double|float|\w*[iI]nteger|(?:unsigned)?(?i:long|int|short))$"
_DATES = r"XMLSchema#(?:date|dateTime|dateTimeStamp|gYear|gYearMonth)$"
_DOCUMENTS = "|".join(map(re.escape, Format.RDF.value))
_COLUMNS = dict.fromkeys([*TRIPLE, "datatype", "language", "graph"], pl.String)


def rdf_contents(file: File, language: str | None = None) -> Contents:
    """The file's facts, and what its literals say. Labels and comments are not facts."""
    rows, skipped, bases = statements(file)
    relation, is_literal = pl.col("relation"), pl.col("datatype").is_not_null()
    annotates = is_literal & relation.is_in([*_LABELLING, *_DESCRIBING])
    words = _in_language(rows.filter(pl.col("datatype").str.contains("[sS]tring$")), language)
    labels = words.filter(relation.is_in(_LABELLING)).sort("rank", maintain_order=True)
    labels = labels.unique("subject", keep="first", maintain_order=True)
    # A value that most subjects share, such as "female", is a category and describes no one.
    is_own = pl.col("object").n_unique().over("relation") > pl.len().over("relation") / 2
    prose = words.filter(~relation.is_in(_LABELLING), relation.is_in(_DESCRIBING) | is_own)
    rows, false = _denials(rows.filter(~annotates))
    values = _values(file.name, rows)
    # A query by label must find the entity, so a literal with the same text keeps its quotes.
    shadows = is_literal & pl.col("object").is_in(labels["object"].implode())
    name = pl.when(shadows).then(pl.format('"{}"', "object")).otherwise("object")
    terms = _terms(rows.filter(is_literal).with_columns(name=name), bases)
    counts = {
        "statements as facts": len(rows),
        "as negatives": len(false),
        "as labels": len(labels),
        "as text": len(prose),
        "as numbers or dates too": len(values.values),
        "left out, as they quote or are quoted": skipped,
    }
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return replace(
        values,
        rows=rows.select("subject", "relation", object=name),
        false=false,
        labels=labels.select("subject", text="object"),
        texts=pl.concat([labels, prose]).select("subject", text="object"),
        has_scopes=True,
        terms=terms,
    ).saying(f"RDF: {told}.")


def _terms(literals: pl.DataFrame, bases: dict[str, str]) -> Terms:
    tag = pl.coalesce("@" + pl.col("language"), pl.col("datatype").str.strip_prefix(XSD))
    tagged = literals.select("relation", "name", tag=tag).unique(maintain_order=True)
    by_relation = tagged.group_by("relation", maintain_order=True)
    return Terms(
        {str(relation): dict(each["name", "tag"].rows()) for (relation,), each in by_relation},
        dict(literals.filter(pl.col("name") != pl.col("object"))["name", "object"].rows()),
        bases,
    )


def statements(file: File) -> tuple[pl.DataFrame, int, dict[str, str]]:
    """The statements that a file asserts, and how many others are quoted or about a quotation.

    Last comes the base of each name that is a relative IRI.
    """
    rdf = require("pyoxigraph", "rdf")
    is_n3 = file.suffix == ".n3"
    quads = _quads(file, rdf)
    batches = iter(lambda: [quad for _, quad in zip(range(50_000), quads, strict=False)], [])
    frames = [pl.DataFrame(batch, _COLUMNS, orient="row") for batch in batches]
    rows = pl.concat([pl.DataFrame(schema=_COLUMNS), *frames])
    rows, bases = _shortened(rows, Path(file.name).resolve().parent.as_uri().removesuffix("/"))
    quoting = pl.col("object").is_null()
    unnamed = rows.filter(quoting & pl.col("subject").str.contains("_:[", literal=True))["subject"]
    quoted = pl.concat([unnamed, rows["graph"].drop_nulls()]) if is_n3 else unnamed
    about = pl.any_horizontal(pl.col("subject", "object").is_in(quoted.implode()))
    asserted = rows.filter(~quoting, ~about, pl.col("graph").is_null() | (not is_n3))
    return asserted.filter(pl.col("object") != ""), len(rows) - len(asserted), bases


def _shortened(rows: pl.DataFrame, folder: str) -> tuple[pl.DataFrame, dict[str, str]]:
    """Names such as `<pea>` as written, though they were resolved against the file's own address.

    They belong to their folder. A document, and a part of one such as `<#me>`, keeps its address.
    """
    plain = rf"^{pl.escape_regex(folder)}/[^#]+$"
    found = [rows["subject"], rows["relation"], rows.filter(pl.col("datatype").is_null())["object"]]
    iris = pl.concat([each.filter(each.str.contains(plain)) for each in found]).unique().sort()
    iris = iris.filter(~iris.str.contains(rf"(?:{_DOCUMENTS}|\.xml|\.json)(?:\.gz)?$"))
    if iris.is_empty():
        return rows, {}
    names = iris.str.strip_prefix(f"{folder}/")
    ends = pl.col("subject", "object").replace(iris, scoped(folder, names))
    rows = rows.with_columns(ends, pl.col("relation").replace(iris, names))
    return rows, dict.fromkeys(names, f"{folder}/")


def _quads(file: File, rdf: Any) -> Iterator[tuple[str | None, ...]]:
    """A row of `_COLUMNS` for each statement. An object that is a triple term is None."""
    data = re.sub(rb"\A(<\?xml[^>]*?)\s+encoding=\S{2,}?[\"']", rb"\1", file.utf8())  # Now UTF-8.
    scope = str(Path(file.name).resolve())
    written = set(re.findall(rb"[0-9a-f]{20,}", data))
    unnamed: dict[str, str] = {}

    def name(term: Any) -> str | None:
        if type(term) is not rdf.BlankNode:
            return getattr(term, "value", None)
        label = term.value
        if re.fullmatch("[0-9a-f]{20,}", label) and label.encode() not in written:
            label = unnamed.setdefault(label, f"[{len(unnamed) + 1}]")  # The parser's is random.
        return scoped(scope, f"_:{label}")

    try:
        syntax, base = _syntax(file, data, rdf), Path(scope).as_uri()
        for quad in rdf.parse(data, syntax, base_iri=base, lenient=True):  # Any IRI will do.
            end = quad.object
            literal = (
                (end.datatype.value, end.language) if type(end) is rdf.Literal else (None,) * 2
            )
            yield (
                name(quad.subject),
                quad.predicate.value,
                name(end),
                *literal,
                name(quad.graph_name),
            )
    except SyntaxError as error:
        problem, advice = error.msg, "Mend that statement, or remove it."
        if "remote context" in problem:
            problem, advice = (
                "its @context is a URL, which is not fetched",
                "Copy it into the file.",
            )
        raise MollifierError(f"{file.name}:{error.lineno or 1}: {problem}. {advice}") from None


def _syntax(file: File, data: bytes, rdf: Any) -> Any:
    is_xml = re.match(rb"\s*<(?:[?!]|[\w:]+\s[^>]*xmlns)", data)
    if file.suffix == ".rdf" or is_xml:
        _check_xml(file.name, data)
        return rdf.RdfFormat.RDF_XML
    suffix = {".json": "jsonld"}.get(file.suffix, file.suffix[1:])
    by_suffix = suffix in ("nt", "nq", "trig", "n3", "jsonld")
    return rdf.RdfFormat.from_extension(suffix if by_suffix else "ttl")


def _check_xml(name: str, data: bytes) -> None:
    """The RDF/XML parser would stop in silence where a file is cut."""
    try:
        expat.ParserCreate("utf-8").Parse(data, True)
    except expat.ExpatError as error:
        is_cut = error.lineno > data.rstrip().count(b"\n")
        problem = "is cut short: it ends before its elements close" if is_cut else "is not XML"
        raise MollifierError(
            f"{name}:{error.lineno}: the file {problem} ({expat.ErrorString(error.code)}). "
            "Export or download it again."
        ) from None
    if re.search(rb"<(?:owl:)?Ontology\b", data) and not re.search(rb"<(?:\w+:)?RDF\b", data):
        raise MollifierError(f"{name} is OWL/XML, which is not RDF. Save it as RDF/XML or Turtle.")


def _in_language(literals: pl.DataFrame, language: str | None) -> pl.DataFrame:
    """Of each subject's literals for a relation, those in the best language that it has."""
    wanted, tag = (language or "en").lower(), pl.col("language").fill_null("")
    main = tag.str.split("-").list.first()
    order = [tag == wanted, main == wanted.partition("-")[0], tag == "", main == "en"]
    place = pl.coalesce(*(pl.when(is_so).then(n) for n, is_so in enumerate(order)), len(order))
    ranked = literals.with_columns(rank=pl.format("{}{}", place, tag))
    return ranked.filter(pl.col("rank") == pl.col("rank").min().over("subject", "relation"))


def _denials(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows without OWL's negative property assertions, and the facts that those deny."""
    source, link, target = (
        rows.filter(relation=relation).select(pl.col("subject").alias("node"), **{role: "object"})
        for role, relation in zip(TRIPLE, _DENYING, strict=True)
    )
    denied = source.join(link, "node").join(target, "node")
    return rows.filter(~pl.col("subject").is_in(denied["node"].implode())), denied.select(TRIPLE)


def _values(name: str, rows: pl.DataFrame) -> Contents:
    frames, reading = [], []
    for kind, datatypes in (("number", _NUMBERS), ("date", _DATES)):
        typed = rows.filter(pl.col("datatype").str.contains(datatypes))
        for (relation,), each in typed.group_by("relation", maintain_order=True):
            texts = each["object"].str.replace(r"[+-]\d\d:\d\d$", "")  # Without the time zone.
            values, is_date, told = parsed(texts, relation, kind, name)
            found = each.select("subject", value=values, attribute="relation", is_date=is_date)
            frames.append(Contents(values=found.drop_nulls()))
            reading.append(f"  {relation}: {told}")
    return Contents.joined(frames).saying(*reading)
