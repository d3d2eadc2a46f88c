"""Tables that go beside facts: labels, descriptions, values, mentions and lists of names."""

import re

import polars as pl

from mollifier.datalog._reading.columns import (
    LABELS,
    MENTIONS,
    NAMES,
    TEXTS,
    VALUES,
    counted,
    folded,
    listed,
)
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.layout import check_widths, columns_for, used_columns
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import RawTable
from mollifier.datalog._reading.values import parsed, value_type
from mollifier.errors import MollifierError


def labels(table: RawTable) -> Contents:
    table, places = columns_for(table, LABELS)
    if table.separator != "\t":
        check_widths(table)
    rows = table.picked(LABELS, places).select(subject="name", text="label")
    return Contents(labels=rows.filter(pl.col("text") != ""))


def texts(table: RawTable) -> Contents:
    """An entity's description. Columns beside it join it, if they are text such as a name."""
    table, (key, place) = columns_for(table, TEXTS)
    entities = table.picked(TEXTS, [key, place])["entity"]
    if table.separator != "\t":
        check_widths(table)
    usual = TEXTS.roles["description"].split()
    places = [
        each
        for each, name in enumerate((table.header or [""] * table.width)[: table.width])
        if each == place or (each != key and (folded(name) in usual or not table.header))
    ]
    parts = [pl.lit(table[each].replace("", None)) for each in places]
    text = pl.concat_str(parts, separator=", ", ignore_nulls=True)
    rows = entities.to_frame("subject").with_columns(text=text).filter(pl.col("text") != "")
    called = " and ".join(map(table.called, places))
    reading = f"{counted(len(rows), 'description')}, from {called}, of {table.called(key)}."
    return Contents(texts=rows, reading=[reading])


def values(table: RawTable, options: Options) -> Contents:
    table, places = columns_for(table, VALUES)
    check_widths(table)
    if not (table.header and VALUES.recognises(table.header)):
        is_wide = len(used_columns(table, VALUES, 0)) > len(VALUES)
        if is_wide or value_type(table[places[1]]) or not value_type(table[places[2]]):
            first = listed(table.header or table.head[0].cells)
            raise MollifierError(f"{table.where()}: {first} is not an {VALUES}. {VALUES.advice}")
    rows = table.picked(VALUES, places)
    parts, reading = [], []
    for (name,), each in rows.group_by("attribute", maintain_order=True):
        if (kind := options.type_of(name)) != "skip":
            numbers, is_date, told = parsed(each["value"], name, kind, table.name)
            found = each.select("attribute", subject="entity", value=numbers, is_date=is_date)
            parts.append(Contents(values=found.drop_nulls()))
            reading.append(f"  {name}: {told}")
    contents = Contents.joined(parts)
    return contents.saying(f"{counted(len(contents.values), 'value')}, by attribute:", *reading)


def names(table: RawTable) -> list[str]:
    """The column that is called `id` or the like, or else the first, without repeats."""
    table, places = columns_for(table, NAMES)
    column = table[places[0]]
    return column.filter(column != "").unique(maintain_order=True).to_list()


def mentions(table: RawTable) -> Contents:
    """Rows of a subject, a phrase and an object, and perhaps a count."""
    table, places = columns_for(table, MENTIONS)
    rows = table.picked(MENTIONS, places)
    if table.separator != "\t":
        check_widths(table)
    return Contents(rows)


def with_phrases(rows: pl.DataFrame, where: str) -> Contents:
    """Mentions, with every spelling of a phrase made one."""
    phrases = {text: _phrase(text, where) for text in rows["relation"].unique().sort()}
    rows = rows.with_columns(pl.col("relation").replace(phrases))
    return Contents(rows, phrases=frozenset(phrases.values()))


def _phrase(text: str, where: str) -> str:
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
