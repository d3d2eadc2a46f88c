"""What the columns of a table of entities hold: categories, numbers, dates, text or a label."""

from collections.abc import Iterable, Mapping

import polars as pl

from mollifier.datalog._reading.columns import bare, counted, folded, words_in
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.options import DATE_TYPES, NUMBER_TYPES, Options
from mollifier.datalog._reading.table import Table, whole_numbers
from mollifier.datalog._reading.values import parsed, value_type
from mollifier.errors import MollifierError

INTEGER = r"^-?\d+$"

_NULLS = ["NULL", "null", "Null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NaT"]
_LABELS = ("name", "label", "displayname", "fullname", "title")
_NAME_PARTS = (("firstname", "lastname"), ("givenname", "familyname"), ("forename", "surname"))
_PROSE = {"description", "desc", "abstract", "summary", "comment", "comments", "notes", "text"}
_PROSE |= {"phone", "fax", "email"}  # Two rows may share one, but it is no category.
_IDENTIFIERS = {"id", "key", "code", "zip", "postcode", "phone", "fax", "isbn", "sku", "no", "fk"}
# Words by which a column points to another row of its own table.
_KIN = {"parent", "father", "mother", "spouse", "manager", "boss", "supervisor"}

_MOST_DISTINCT = 0.75  # Past this share of different values, few rows would share a category.
_LONGEST_CATEGORY = 60  # Characters, on average. Longer values are prose.
_FEW_ROWS = 20  # In so few rows, one repeat shows a category. In a quarter of them, none is needed.


def named_columns(table: Table) -> dict[str, pl.Series]:
    """A table's columns by name, with `NULL` and its other spellings made empty.

    `NA` is one of them only if it stands among numbers somewhere, since it is also a name.
    """
    columns: dict[str, pl.Series] = {}
    for place, name in enumerate((table.header or ())[: table.width]):
        name = name or f"column {place + 1}"
        if place in table.nested or not (table.header[place] or (table[place] != "").any()):  # type: ignore[index]
            continue
        if name in columns:
            raise MollifierError(f"{table.name}: two columns are called {name!r}. Rename one.")
        columns[name] = whole_numbers(table[place].replace(_NULLS, ""))
    if any((cells == "NA").any() and value_type(cells) for cells in columns.values()):
        return {name: whole_numbers(cells.replace("NA", "")) for name, cells in columns.items()}
    return columns


def is_identifier(name: str) -> bool:
    return words_in(name)[-1] in _IDENTIFIERS


def points_to_kin(name: str) -> bool:
    *_, last = ["", *(word for word in words_in(name) if word not in ("id", "key"))]
    is_question = words_in(name)[0] in ("is", "has")
    return (last in _KIN or folded(name).startswith("reportsto")) and not is_question


def filled(cells: pl.Series) -> pl.Series:
    return cells.filter(cells != "")


def share_in(cells: pl.Series, others: pl.Series) -> float:
    """The share of a column's different values that are among `others`."""
    values = filled(cells).unique()
    return int(values.is_in(others.implode()).sum()) / max(1, len(values))


def column_types(
    columns: Mapping[str, pl.Series], options: Options, prefix: str = ""
) -> dict[str, str]:
    """What each column holds. The user's `types` name a column with the `prefix` of its table."""
    given = {name: options.type_of(prefix + bare(name)) for name in columns}
    unsaid = {name: cells for name, cells in columns.items() if not given[name]}
    labels = [] if "label" in given.values() else _label_columns(unsaid)
    found = {name: "label" if name in labels else _type(name, unsaid[name]) for name in unsaid}
    return {name: given[name] or found[name] for name in [*labels, *columns]}


def labels_of(columns: Mapping[str, pl.Series], types: Mapping[str, str]) -> pl.Series | None:
    parts = [columns[name] for name in types if types[name] == "label"]
    return _joined(parts, " ") if parts else None


def described(
    source: str,
    names: pl.Series,
    columns: Mapping[str, pl.Series],
    types: Mapping[str, str],
    options: Options,
    prefix: str = "",
) -> Contents:
    """What columns of these `types` say of the entities `names`. Links hold entities' names."""
    parts, kinds = [], {}
    for name, kind in types.items():
        relation, cells = prefix + bare(name), columns[name]
        if kind in (*NUMBER_TYPES, *DATE_TYPES):
            given = options.type_of(relation) or (kind if kind == "date" else None)
            values, is_date, kind = parsed(cells, relation, given, source)
            frame = pl.DataFrame({"subject": names, "value": values}).drop_nulls()
            frame = frame.with_columns(attribute=pl.lit(relation), is_date=is_date)
            parts.append(Contents(values=frame))
        elif kind in ("category", "link"):
            rows = _facts(names, relation, cells, _list_separator(name), kind == "category")
            parts.append(Contents(rows))
            if kind == "category":
                kind = f"a category with {counted(rows['object'].n_unique(), 'value')}"
        kinds[bare(name)] = {"label": "the label", "skip": "left out"}.get(kind, kind)
    labels = labels_of(columns, types)
    texts = [columns[name] for name in types if types[name] == "text"]
    if labels is not None:
        parts.append(Contents(labels=_pairs(names, labels)))
        texts.insert(0, labels)
    if texts:
        parts.append(Contents(texts=_pairs(names, _joined(texts, ", "))))
    reading = [f"  {name}: {kind}" for name, kind in kinds.items() if kind != "link"]
    return Contents.joined(parts).saying(*reading)


def _label_columns(columns: Mapping[str, pl.Series]) -> list[str]:
    """The column that names each row, or a first and a last name."""
    by_name = {folded(name): name for name in columns if name[0] not in ":~_"}
    for parts in _NAME_PARTS:
        if set(parts) <= set(by_name) and "name" not in by_name:
            return [by_name[part] for part in parts]
    usual = [by_name[name] for name in _LABELS if name in by_name]
    ends = [[n for n in columns if words_in(n)[-1] == end] for end in ("name", "title", "code")]
    for name in (*usual, *ends[0], *ends[1], *ends[2]):
        values = filled(columns[name])
        distinct = values.n_unique() / max(1, len(columns[name]))
        if distinct > (0 if folded(name) == "name" else 0.5 if name in usual else 0.9):
            return [name]
    return []


def _type(name: str, cells: pl.Series) -> str:
    values = filled(cells)
    if values.is_empty() or name.endswith(":IGNORE"):
        return "skip"
    count, distinct = len(values), values.n_unique()
    if distinct == 2 and set(values.unique()) == {"0", "1"}:
        return "category"
    kind = value_type(values, name)
    is_code = is_identifier(name) or points_to_kin(name) or values.str.contains(r"^0\d+$").any()
    if kind and not (is_code and values.str.contains(r"^[\w +()-]+$").all() and kind == "number"):
        return kind
    is_long = values.str.len_chars().sum() > _LONGEST_CATEGORY * count
    if is_long or words_in(name)[-1] in _PROSE:
        return "text"
    if distinct <= _MOST_DISTINCT * count or _list_separator(name):
        return "category"
    few = len(cells) <= _FEW_ROWS and (distinct < count or count <= _FEW_ROWS // 4)
    return "category" if few else "skip" if kind else "text"


def _list_separator(name: str) -> str | None:
    """What divides the values of a cell, in the exports that put several in one."""
    if name in (":LABEL", "~label") or name.endswith("[]"):
        return ";"
    return {"_labels": ":", "category": "|"}.get(name)


def _facts(
    names: pl.Series, relation: str, cells: pl.Series, separator: str | None, is_category: bool
) -> pl.DataFrame:
    """A fact for each value. A category that could be taken for a key is `COLUMN=VALUE`."""
    rows = pl.DataFrame({"subject": names, "relation": relation, "object": cells})
    value = pl.col("object")
    if separator:
        rows = rows.with_columns(value.str.split(separator)).explode("object")
    rows = rows.filter(value != "")
    if not is_category:
        return rows
    like_a_key = value.str.contains(INTEGER) | value.is_in(names.implode())
    return rows.with_columns(
        object=pl.when(like_a_key).then(pl.lit(f"{relation}=") + value).otherwise(value)
    )


def _joined(columns: Iterable[pl.Series], separator: str) -> pl.Series:
    present = [pl.lit(cells.replace("", None)) for cells in columns]
    return pl.select(pl.concat_str(present, separator=separator, ignore_nulls=True)).to_series()


def _pairs(names: pl.Series, texts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"subject": names, "text": texts}).filter(pl.col("text") != "")
