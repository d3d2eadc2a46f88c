"""A table with a fact in each row: triples, an edge list, or a graph database's edges."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading import layout, reviews, spaces
from mollifier.datalog._reading.columns import (
    EDGES,
    FACTS,
    NO_COLUMN,
    Columns,
    counted,
    folded,
    listed,
    requested,
    scope_of,
)
from mollifier.datalog._reading.contents import TRIPLE, Contents, scoped
from mollifier.datalog._reading.dating import dating_place, times
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.roles import DIRECTIONS, find_roles
from mollifier.datalog._reading.table import SAMPLE, RawTable, first_rows, whole_numbers
from mollifier.datalog._reading.truth import Judgement, is_review, judgement
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

EDGE = "edge"  # The relation of an edge that names none. Training and test files must agree on it.

_ENDS = ("subject", "object", "head", "tail", "source", "target")
_HEADINGS = [spell(end) for end in _ENDS for spell in (str, str.title, str.upper)]


def edges(table: RawTable, columns: Columns = None, options: Options | None = None) -> Contents:
    """What a table of facts says. Its reading starts with the roles of its columns."""
    words, options = requested(columns), options or Options()
    table, places = find_roles(table, [word for word in words if word != NO_COLUMN])
    when = dating_place(table, options)
    places, fourth = (kept := [place for place in places if place != when])[:3], kept[3:]
    if len(places) < len(EDGES):
        raise MollifierError(f"{table.name}: --when names an end of the facts. {FACTS.advice}")
    table = _without_strays(table, places)
    direction = _direction_column(table)
    rows = _triples(table, places, may_lack_relation=direction is not None)
    layout.check_widths(table, _remarks(table, places, chosen=bool(words)))
    _warn_of_quotes(table, rows)
    others = [p for p in range(table.width) if p not in (*places, direction, when)]
    names = dict(enumerate(table.header or ()))
    wanted = [place for place in others if place not in names or not options.skips(names[place])]
    judges = fourth or ([] if NO_COLUMN in words else wanted)
    judged = judgement(table, judges, bool(fourth), is_edge_list=len(places) == len(EDGES))
    rows = _as_meant(table, rows, judged)
    rows, has_scopes, spaced = _in_spaces(table, rows, places, options)
    reading = [_roles_in_words(table, places), *spaced, *judged.reading]
    if when is not None:
        rows = rows.with_columns(time=times(table, when, options))
        reading.append(f"{table.called(when)} dates each fact")
    if judged.true is not None and is_review(table):
        rows = reviews.corrected(table, rows, reviews.exact_names(table))
    if direction is not None:
        is_undirected = table[direction].str.to_lowercase() == "undirected"
        undirected = rows.head(len(table)).filter(is_undirected)
        rows = pl.concat([rows, undirected.with_columns(subject="object", object="subject")])
        reading += ["an undirected edge is a fact in each direction"] * bool(len(undirected))
    reading += _left_out(table, others, judged)
    contents = sorted_by_truth(rows).saying("; ".join(reading) + ".")
    events = contents.rows.select(*TRIPLE, "time") if when is not None else None
    rows = contents.rows.drop("time", strict=False)
    return replace(contents, rows=rows, has_scopes=has_scopes, events=events, roles=places)


def _as_meant(table: RawTable, rows: pl.DataFrame, judged: Judgement) -> pl.DataFrame:
    """Names without what our own files add to them, and each row's `weight` and `true`, if any."""
    is_judged_csv = table.header and judged.true is not None and table.separator in (",", ";")
    if is_judged_csv or is_review(table):
        rows = rows.select(reviews.unguarded(pl.all()))
    if exact := reviews.exact_names(table):
        rows = reviews.restored(rows, exact, may_be_edited=is_review(table))
    if judged.weights is not None:
        rows = rows.with_columns(weight=judged.weights)
    return rows if judged.true is None else rows.with_columns(true=judged.true)


def _in_spaces(
    table: RawTable, rows: pl.DataFrame, places: Sequence[int], options: Options
) -> tuple[pl.DataFrame, bool, list[str]]:
    """Keeps apart ends that a header names as different things. Gives whether they are scoped."""
    if not table.header or max(places) >= len(table.header):
        return rows, False, []
    names = {"subject": table.header[places[0]], "object": table.header[places[-1]]}
    if any(map(scope_of, names.values())):
        ends = {end: scoped(scope_of(name), rows[end]) for end, name in names.items()}
        return rows.with_columns(**ends), True, []
    columns = rows["subject"], rows["object"]
    if not (spaces.name_different_things(*names.values()) and spaces.are_counted(*columns)):
        return rows, False, []
    kinds = {end: spaces.space_of(name) for end, name in names.items()}
    options.spaces.update(kinds.values())
    ends = {end: f"{kind}/" + whole_numbers(rows[end]) for end, kind in kinds.items()}
    told = " and ".join(f"{kind}/NUMBER" for kind in kinds.values())
    return rows.with_columns(**ends), False, [f"its entities are named {told}"]


def sorted_by_truth(rows: pl.DataFrame) -> Contents:
    """Rows as facts and negatives, by their column `true` if they have one."""
    if "true" not in rows:
        return Contents(rows, reading=[f"{counted(len(rows), 'row')}."])
    true = pl.col("true")
    kept, false = rows.filter(true).drop("true"), rows.filter(~true).select(TRIPLE)
    counts = {"false": len(false), "not judged, and left out": len(rows) - len(kept) - len(false)}
    told = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
    reading = [f"{counted(len(rows), 'row')}{told}."]
    return Contents(kept, false, reading=reading, judged=True)


def _triples(table: RawTable, places: Sequence[int], may_lack_relation: bool) -> pl.DataFrame:
    if len(places) == len(FACTS) and not may_lack_relation:
        rows = table.picked(FACTS, places)
    else:
        relations = table[places[1]].replace("", EDGE) if len(places) == 3 else pl.lit(EDGE)
        rows = table.picked(EDGES, [places[0], places[-1]]).with_columns(relation=relations)
    is_ours = (table.header or [])[:4] == [*TRIPLE, "true"]
    for end, other in () if is_ours else (("subject", "object"), ("object", "subject")):
        whole = whole_numbers(rows[end])
        if len(rows) and whole[0] != rows[end][0] and whole.is_in(rows[other].implode()).any():
            rows = rows.with_columns(whole)
    return rows.select(TRIPLE)


def _direction_column(table: RawTable) -> int | None:
    for place, name in enumerate((table.header or ())[: table.width]):
        if folded(name) == "type" and set(table[place].unique().str.to_lowercase()) <= DIRECTIONS:
            return place
    return None


def _remarks(table: RawTable, places: Sequence[int], chosen: bool) -> pl.Expr | None:
    """In a TSV, the rows whose extra cells are remarks, and not the sign of a stray tab.

    Their relation and object are known from other rows, or the user has `chosen` the columns.
    """
    width = layout.own_width(table)
    if table.separator != "\t" or width >= table.width or max(places) >= width:
        return None
    extra = pl.nth(width)
    regular = table.cells.filter(extra == "")
    entities = pl.concat([regular[str(places[0])], regular[str(places[-1])]])
    known = pl.nth(places[-1]).is_in(entities.implode())
    if len(places) == 3:
        known &= pl.nth(places[1]).is_in(regular[str(places[1])].implode())
    return known | extra.str.starts_with("#") | (chosen and not regular.is_empty())


def _without_strays(table: RawTable, places: Sequence[int]) -> RawTable:
    """A text table without its joined files' other headers, and comments such as `#note`.

    Each is known by a relation that the true rows lack.
    """
    if not table.separator or len(places) != len(FACTS) or table.width <= max(places):
        return table
    marked = table[0].str.starts_with("#") | table[0].str.starts_with("// ")
    suspect = marked | table[places[0]].is_in(_HEADINGS)
    if not suspect.any() or 2 * suspect.sum() > len(table):
        return table
    relations = table[places[1]].filter(~suspect)
    stray = suspect & ~table[places[1]].is_in(relations.implode())
    dropped = []
    for row in first_rows(table.cells.filter(stray)):
        where = table.where(row.line)
        if FACTS.recognises(row.cells) and table.header:
            if FACTS.pick(row.cells, where) != list(places):
                raise MollifierError(
                    f"{where}: {listed(row.cells)} looks like a second header, with its columns "
                    "in another order. Give the joined files one by one."
                )
            dropped.append(row.line)
        elif row.cells[0][0] in "#/" and len(relations) >= 2 * relations.n_unique():
            log.warning("%s: left out as a comment: %s.", where, listed(row.cells))
            dropped.append(row.line)
    return table.filter(~pl.col("line").is_in(dropped))


def _warn_of_quotes(table: RawTable, rows: pl.DataFrame) -> None:
    quoted = rows.head(SAMPLE).select(pl.all().str.contains('^".*"$').all())
    if table.separator == "\t" and len(rows) and all(quoted.row(0)):
        log.warning("%s: with tabs, quotes are part of the names. CSV would drop them.", table.name)


def _roles_in_words(table: RawTable, places: Sequence[int]) -> str:
    called = [table.called(place) for place in places]
    if len(places) == len(EDGES):
        return f"An edge list from {called[0]} to {called[1]}, whose relation is called {EDGE!r}"
    if places != sorted(places) and table.header is None:
        log.info("%s: the relation is in %s.", table.name, called[1])
    return f"The subject is {called[0]}, the relation {called[1]} and the object {called[2]}"


def _left_out(table: RawTable, others: Sequence[int], judged: Judgement) -> list[str]:
    unused = [p for p in others if p not in judged.places and (table[p] != "").any()]
    if not unused or is_review(table):
        return []
    told = ["left out: " + ", ".join(map(table.called, unused))]
    for place in unused:
        name = (table.header or [])[place : place + 1] or [str(place + 1)]
        if value_type(table[place].head(SAMPLE), name[0]) == "date":
            return [*told, f"{table.called(place)} holds dates: keep them with --when {name[0]}"]
    return told
