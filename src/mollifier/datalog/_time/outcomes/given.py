"""A table of entity, date and outcome, as examples."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._graph import schema
from mollifier.datalog._reading import formats, layout
from mollifier.datalog._reading.columns import Shape, folded, listed, stem
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import RawTable, whole_numbers
from mollifier.datalog._reading.values import moments, numbers, value_type
from mollifier.datalog._time.outcomes.examples import YES_OR_NO, Examples
from mollifier.datalog._time.outcomes.subjects import Kind, Subjects, kinds, names_in
from mollifier.errors import MollifierError

_SHAPE = Shape(
    "outcome",
    {"entity": "entity", "date": "date", "outcome": "outcome"},
    "Give three columns under a header: an entity, a date, and the outcome from that date on.",
    optional=1,
)
_YES, _NO = ("yes", "y", "true", "t", "1", "1.0"), ("no", "n", "false", "f", "0", "0.0")
TRUTHS = dict.fromkeys(_NO, "no") | dict.fromkeys(_YES, "yes")
_EMPTY = ("", "na", "nan", "n/a", "null", "\\n")
_MOST_CLASSES = 64


class Given(NamedTuple):
    """The rows that have an outcome, as text."""

    table: RawTable
    header: list[str]
    entities: pl.Series
    dates: pl.Series
    outcomes: pl.Series


def opened(source: Any, encoding: str | None = None) -> Given:
    if isinstance(source, Given):
        return source
    found = formats.opened(source, _SHAPE, Options(encoding=encoding))
    if not isinstance(found, formats.Tables) or len(found.tables) != 1:
        raise MollifierError(f"{formats.name_of(source)} is not one table. {_SHAPE.advice}")
    table = found.tables[0]
    if len(table) and table.header is None:
        first = layout.first_full_row(table)
        if len(first.filled) < 2 or value_type(pl.Series(first.at(first.filled[1:2])), "date"):
            raise MollifierError(
                f"{table.where(first.line)}: {listed(first.cells)} is no header. {_SHAPE.advice}"
            )
        table = layout.under(table, first)
        layout.check_widths(table)
    header = table.header or []
    places = [place for place, name in enumerate(header) if name]
    if len(places) != len(_SHAPE) or not len(table):
        found_words = f"found the columns {listed(header)}" if len(table) else "found no rows"
        raise MollifierError(f"{table.where()}: {found_words}. {_SHAPE.advice}")
    table = table.filter(~table[places[2]].str.to_lowercase().is_in(_EMPTY))
    if not len(table):
        raise MollifierError(f"{table.name}: no row has an outcome. {_SHAPE.advice}")
    entities, dates, outcomes = table.picked(_SHAPE, places)
    return Given(table, [header[p] for p in places], whole_numbers(entities), dates, outcomes)


def kind_of(given: Given, tables: Sequence[schema.Table], labels: Mapping[str, str]) -> Kind:
    """What the first column names. Bare keys may fit several tables, so its header counts too."""
    names, by_name = given.entities.unique(), {table.name: table for table in tables}
    found: dict[Kind, tuple[bool, bool, bool]] = {}
    for kind in kinds(tables):
        table, column = by_name[kind.table], kind.column and by_name[kind.table].column(kind.column)
        if column:
            full, titles, others = names_in(column), [column.name], [column.cells]
        else:
            full, titles = table.rows, [table.name, *table.key]
            others = [table.column(name).cells for name in table.key if len(table.key) == 1]
            others += [full.replace_strict(labels, default=None)] if table.labels and labels else []
        matches = [names.is_in(each.cast(pl.String).implode()) for each in (full, *others)]
        is_in_full = bool((matches[0] & ~matches[1] if others else matches[0]).any())
        is_named = any(stem(title) == stem(given.header[0]) for title in titles)
        most = max(each.sum() for each in matches)
        if is_in_full or (most and is_named) or 2 * most > len(names):
            found[kind] = (is_in_full, is_named, not column or column.type in ("category", "link"))
    best = [kind for kind in found if found[kind] == max(found.values())]
    if len(best) == 1:
        return best[0]
    where, example = given.table.where(given.table.cells["line"][0]), given.entities[0]
    if not best:
        some = ", ".join(repr(table.rows[0]) for table in tables[:3] if len(table))
        raise MollifierError(
            f"{where}: unknown entity {example!r}. The first column must name rows of the "
            f"tables, as in {some}, or hold their keys."
        )
    choices = " or ".join(".".join(filter(None, [k.table, k.column])) for k in best[:4])
    raise MollifierError(
        f"{where}: {example!r} could be of {choices}. Say which by the first column's "
        "header, which should be the name of that table or column."
    )


def examples(given: Given, subjects: Subjects, like: Examples | None = None) -> Examples:
    """With `like`, they are of the same outcome as those, and have their classes first."""
    table, name = given.table, given.header[2]
    if like and folded(name) != folded(like.name):
        raise MollifierError(
            f"{table.where()}: its outcome is {name!r}, but the model forecasts {like.name!r}."
        )
    lines = table.cells["line"]
    times = moments(given.dates, given.header[1], "date", table.name)[0]
    for place in times.is_null().arg_true().head(1):
        raise MollifierError(
            f"{table.where(lines[place])}: {given.dates[place]!r} cannot be read as a date. Write "
            "it as 2024-12-31, in the second column."
        )
    rows = subjects.places(given.entities)
    for place in np.flatnonzero(rows < 0).tolist():
        try:
            rows[place] = subjects.names.number(given.entities[place])
        except MollifierError as error:
            raise MollifierError(
                f"{table.where(lines[place])}: {error} Remove the row, or add the entity."
            ) from None
    classes, values = _values(given, like)
    found = Examples(like.name if like else name, classes, rows, times.to_numpy(), values)
    is_late = subjects.database.known(subjects.table.name, rows) >= found.times
    if is_late.mean() > 0.5:
        log.warning(
            f"{table.name}: most outcomes are dated no later than their own rows, so those rows' "
            "cells cannot be used. To use them, date each outcome a moment after its row."
        )
    return found


def _values(given: Given, like: Examples | None) -> tuple[list[str], np.ndarray]:
    cells, name, table = given.outcomes, given.header[2], given.table
    truths = cells.str.to_lowercase().replace_strict(TRUTHS, default=None)
    if like.classes == YES_OR_NO if like else not truths.has_nulls():
        classes, values, wanted = YES_OR_NO, (truths == "yes").cast(pl.Float64), "yes or no"
    elif not like.classes if like else value_type(cells) == "number":
        classes, values, wanted = [], numbers(cells, name, None, table.name)[0], "a number"
    else:
        classes = list(dict.fromkeys([*(like.classes if like else ()), *cells.unique().sort()]))
        if len(classes) > _MOST_CLASSES and not like:
            raise MollifierError(
                f"{table.name}: {name!r} has {len(classes):,} different values, such as "
                f"{cells[0]!r}. An outcome is yes or no, a number, or one of at most "
                f"{_MOST_CLASSES} categories."
            )
        return classes, cells.cast(pl.Enum(classes)).to_physical().to_numpy().astype(float)
    for place in values.is_null().arg_true().head(1):
        where = table.where(table.cells["line"][place])
        raise MollifierError(f"{where}: the outcome {cells[place]!r} is not {wanted}.")
    return classes, values.to_numpy()
