"""Facts that speak of cells, as a review's do, and tables that repeat another's rows.

Both change a table that is already there, and with it what that table says.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from mollifier.datalog._graph import table_editing
from mollifier.datalog._graph.facts import Attribute
from mollifier.datalog._graph.measurements import Measurements
from mollifier.datalog._graph.schema import STATING, Column, Table
from mollifier.datalog._reading import statements, values
from mollifier.datalog._reading.contents import TRIPLE, Contents
from mollifier.datalog._reading.options import Options
from mollifier.datalog._reading.table import whole_numbers
from mollifier.errors import MollifierError

_DAY = 86_400  # Seconds.
_RELATION = pl.col("relation")


def reconciled(parts: Sequence[Contents], options: Options) -> Contents:
    """What all the parts say, with one value in each cell and no attribute as a relation."""
    whole = Contents.joined(parts)
    attributes = {**_attributes(parts), **options.attributes}
    is_news = bool(options.like or options.attributes)
    if not (is_news or (len(parts) > 1 and (whole.tables or attributes))):
        return whole
    own = table_editing.combined(whole.tables)
    known = [*own, *options.like]
    spoken = {*attributes, *(each.relation for table in known for each in table.columns)}
    loose = pl.concat(_loose(part, spoken, is_news) for part in parts)
    edits, taken = [], [loose.select(TRIPLE).clear()]
    for table in known if len(loose) else ():
        is_own = pl.col("subject").is_in(table.rows.implode())
        for edit, used in _edits(table, loose.filter(is_own), known):
            edits.append(edit)
            taken.append(used)
            loose = loose.join(used, TRIPLE, "anti")
    tables = table_editing.combined([*own, *edits])
    if len(whole.false):
        whole = replace(whole, false=_as_entities(whole.false, known))
        tables = [table_editing.without(each, whole.false.unique().rows()) for each in tables]
    measures = loose.filter(_RELATION.is_in(list(attributes)))
    rest = whole.rows.join(pl.concat([*taken, measures.select(TRIPLE)]), TRIPLE, "anti")
    whole = statements.restated(replace(whole, rows=rest), tables)
    return replace(whole, measured=[*whole.measured, *_measured(measures, attributes)])


def _attributes(parts: Sequence[Contents]) -> dict[str, bool]:
    """Whether each attribute holds dates. RDF's typed literals are facts too, and stay so."""
    found: dict[str, bool] = {}
    for part in parts:
        if own := part.attributes():
            relations = set(part.rows["relation"].unique())
            found |= {name: each.is_date for name, each in own.items() if name not in relations}
    return found


def _loose(part: Contents, relations: set[str], is_news: bool) -> pl.DataFrame:
    """A part's facts of these relations that are not from its own tables.

    Those of a review, and those that are added to a model, may replace what a cell holds.
    """
    rows = part.rows.select(TRIPLE).filter(_RELATION.is_in(relations))
    said = Contents.joined(map(statements.of, part.tables)).rows
    rows = rows.join(said, TRIPLE, "anti") if len(rows) != len(said) else rows.clear()
    return rows.with_columns(is_judged=part.judged, is_news=is_news)


def _as_entities(facts: pl.DataFrame, tables: Sequence[Table]) -> pl.DataFrame:
    """With an object that is written as its cell is, such as `3`, as its entity: `class=3`."""
    relations, value = set(facts["relation"]), pl.col("object")
    for column in (each for table in tables for each in table.columns):
        if column.type == "category" and column.relation in relations:
            pairs = dict(
                pl.DataFrame({"a": column.cells, "b": column.values}).drop_nulls().unique().rows()
            )
            entity = pl.when(column.relation == _RELATION).then(value.replace(pairs))
            facts = facts.with_columns(entity.otherwise(value))
    return facts


def _edits(
    table: Table, facts: pl.DataFrame, known: Sequence[Table]
) -> Iterator[tuple[Table, pl.DataFrame]]:
    """For each column, a table of the cells that facts about its rows set, and those facts."""
    by_relation = facts.unique(maintain_order=True).partition_by("relation", as_dict=True)
    for column in table.columns:
        if (own := by_relation.get((column.relation,))) is None or column.type == "key":
            continue
        now = pl.DataFrame({"subject": table.rows, "cell": column.cells, "now": column.values})
        own = own.join(now.unique("subject", keep="last"), "subject", maintain_order="left")
        if column.type != "list":
            # A lone table's link, such as `friend`, may have more values in another file.
            replaces = pl.col("is_news") & (column.type != "link" or bool(table.prefix))
            fills = pl.col("cell").is_null() & (column.type not in ("code", "label", "text"))
            own = own.filter(pl.col("is_judged") | replaces | fills)
            own = own.filter(pl.col("subject").is_unique() | (column.type not in STATING))
        stands = own.select((pl.col("object") == pl.col("cell")).fill_null(False)).to_series()
        cells = _cells(column, own.filter(~stands), table, known).drop_nulls()
        cells = pl.concat(
            [
                _unless_same(cells, own, column),
                own.filter(stands).select("subject", "cell", value="now"),
            ]
        )
        if len(cells):
            changed = replace(
                column, cells=cells["cell"], values=cells["value"], corrections=None, confirmed=None
            )
            rows, numbers = cells["subject"], pl.zeros(len(cells), pl.Int64, eager=True)
            edit = Table(table.name, rows, numbers, [changed], extends=table.name, is_review=True)
            yield edit, own.filter(pl.col("subject").is_in(rows.implode())).select(TRIPLE)


def _cells(
    column: Column, facts: pl.DataFrame, table: Table, known: Sequence[Table]
) -> pl.DataFrame:
    """Each `subject`'s new `cell` and `value`. An object may be an entity, or written as a cell."""
    cells = values_ = facts["object"]
    if column.type in ("number", "date"):
        values_ = _parsed(cells, column)
        if column.notation == "decimal-comma":
            is_ours = cells.cast(pl.Float64, strict=False).is_not_null()
            cells = cells.str.replace(".", ",", literal=True).zip_with(is_ours, cells)
    elif column.type == "list":
        return _lists(column, facts)
    elif column.type in STATING:
        pairs = _spellings(column, table, known)
        found = [pairs.get(each) or _unseen(each, column, table) for each in cells]
        cells, values_ = (
            pl.Series([each[place] for each in found], dtype=pl.String) for place in (0, 1)
        )
    return pl.DataFrame({"subject": facts["subject"], "cell": cells, "value": values_})


def _unless_same(new: pl.DataFrame, old: pl.DataFrame, column: Column) -> pl.DataFrame:
    """A cell keeps its spelling if it is given the value that it has, or a date its own day."""
    before = old.unique("subject").select("subject", "now", written="cell")
    value, now = pl.col("value"), pl.col("now")
    is_same = (value == now) | (value == now // _DAY * _DAY if column.type == "date" else False)
    return new.join(before, "subject", maintain_order="left").select(
        "subject",
        cell=pl.when(is_same).then("written").otherwise("cell"),
        value=pl.when(is_same).then(now).otherwise(value),
    )


def _spellings(column: Column, table: Table, known: Sequence[Table]) -> dict[str, tuple[str, str]]:
    """For each way to name a value, its cell and its entity. Entities win, and then cells."""
    pairs = [pl.DataFrame({"cell": column.cells, "value": column.values})]
    labels = []
    for other in (each for each in known if each.name == column.target):
        if all(map(other.has, column.target_columns)):
            keys = _text(other, column.target_columns, "," if table.prefix else " ")
            pairs.insert(0, pl.DataFrame({"cell": keys, "value": other.rows}))
            if other.labels:
                named = pairs[0].with_columns(name=_text(other, other.labels, " "))
                labels.append(named.filter(pl.col("name").is_unique()))
    rows = pl.concat(pairs).drop_nulls().unique(maintain_order=True)
    plain = whole_numbers(rows["cell"])
    names = [plain.str.strip_chars_start("0"), plain, rows["cell"], rows["value"]]
    ways = pl.concat([*labels, *(rows.with_columns(name=each) for each in names)]).drop_nulls()
    return {name: (cell, value) for cell, value, name in ways.iter_rows()}


def _text(table: Table, names: Sequence[str], separator: str) -> pl.Series:
    parts = (pl.lit(table.column(name).cells) for name in names)
    return pl.select(pl.concat_str(parts, separator=separator, ignore_nulls=True)).to_series()


def _unseen(name: str, column: Column, table: Table) -> tuple[str | None, str | None]:
    """The cell and the entity of a value that its column has not held."""
    if column.type == "link":  # A database has no key to write for a row that it lacks.
        return (None, None) if table.prefix else (name, name)
    cell = name.removeprefix(f"{column.relation}=")
    return cell, f"{column.relation}={cell}" if cell.removeprefix("-").isdecimal() else name


def _lists(column: Column, facts: pl.DataFrame) -> pl.DataFrame:
    rows = facts.group_by("subject", maintain_order=True).agg("object", pl.first("now"))
    items = pl.concat_list(pl.col("now").fill_null([]), "object").list.unique(maintain_order=True)
    return rows.select("subject", cell=table_editing.written(items, column), value=items)


def _parsed(cells: pl.Series, column: Column) -> pl.Series:
    """Numbers or dates as we write them, or else as their column does."""
    name, notation = column.relation, column.notation
    if column.type == "date":
        found, _ = values.moments(cells, name, notation or "date", "the facts")
    else:
        theirs, _ = values.numbers(cells, name, notation or "number", "the facts")
        found = cells.cast(pl.Float64, strict=False).fill_nan(None).fill_null(theirs)
    _check_read(cells, found, name, column.type)
    return found


def _measured(facts: pl.DataFrame, is_date: Mapping[str, bool]) -> Iterator[tuple[str, Attribute]]:
    """The values that facts give to attributes outside any table's rows."""
    for (name,), own in facts.group_by("relation", maintain_order=True):
        kind = "date" if is_date[name] else "number"
        found = values.parsed(own["object"], name, kind, "the facts").values
        _check_read(own["object"], found, name, kind)
        yield name, Attribute(Measurements([(own["subject"], found)]), is_date[name])


def _check_read(cells: pl.Series, found: pl.Series, name: str, kind: str) -> None:
    if len(unread := cells.filter(found.is_null())):
        raise MollifierError(
            f"{name!r} holds {kind}s, but a fact gives it {unread[0][:40]!r}. Give a {kind}, or "
            "rename the relation."
        )
