"""What a column of a table of entities holds, judged by its name and its cells.

Here an empty cell is null.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from mollifier.datalog._reading.columns import folded, is_identifier, words_in
from mollifier.datalog._reading.table import RawTable
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

INTEGER = r"^-?\d+$"
BRACKETS = "[]"  # In place of a separator: a list as JSON or Python writes it.

# How people, databases, data frames and spreadsheets spell an empty cell.
EMPTY = r"""
    ? ?? ??? -- --- — – . N/A n/a N/a n.a. N.A. NULL null Null (null) (NULL) \N NaN nan <NA> NaT
    #N/A #NA #NV #NULL! #DIV/0! #VALUE! #WERT! #REF! #NAME? #NUM!
""".split()  # noqa: SIM905
_LABELS = ("name", "label", "displayname", "fullname", "title")
_NAME_PARTS = (("firstname", "lastname"), ("givenname", "familyname"), ("forename", "surname"))
_PROSE = {"description", "desc", "abstract", "summary", "comment", "comments", "notes", "text"}
_CODES = {"zip", "zipcode", "postcode", "phone", "telephone", "mobile", "fax", "email", "url"}
_CODES |= {"ticket", "serial", "barcode", "number"}
_CLASSES = re.compile(
    r"(?:class|type|category|kind|group|label|status|cluster|segment|region|district|zone|species"
    r"|sex|gender)$|^(?:target|outcome)$"
)
# Words by which a column points to another row of its own table.
_KIN = {"parent", "father", "mother", "spouse", "manager", "boss", "supervisor"}
_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\[\]\s](?:[^,\[\]]*[^,\[\]\s])?"""

_SAMPLE = 2000  # So many cells, spread over a column, show how it is written.
_MOST_DISTINCT = 0.75  # Past this share of different values, few rows would share a category.
_MOST_DISTINCT_PROSE = 0.25  # The same for long values, which are otherwise text.
_LONGEST_CATEGORY = 60  # Characters, on average. Longer values are prose.
_MOST_CLASSES = 30  # Whole numbers under a name such as `type` are classes if they are so few.
# In a table of up to this many rows, one repeated value is enough to make a column a category. With
# a quarter as many values or fewer, no repeat is needed.
_FEW_ROWS = 20


def named_columns(table: RawTable, empty: Collection[str] = ()) -> dict[str, tuple[int, pl.Series]]:
    """Each column's place and cells, by name, with null for every spelling of an empty cell."""
    places: dict[str, int] = {}
    for place, written in enumerate((table.header or ())[: table.width]):
        if (name := written or f"column {place + 1}") in places:
            raise MollifierError(f"{table.name}: two columns are called {name!r}. Rename one.")
        if written or (table[place] != "").any():
            places[name] = place
    has_na = [place for place in places.values() if (table[place] == "NA").any()]
    has_na_among_numbers = any(value_type(table[place]) for place in has_na)
    columns: dict[str, tuple[int, pl.Series]] = {}
    for name, place in places.items():
        cells = table[place]
        markers = [*EMPTY, *["-"] * (not (cells == "+").any())]
        if place in has_na and (has_na_among_numbers or not _are_abbreviations(cells)):
            markers.append("NA")
        if not columns and cells.is_in(markers).any() and _are_keys(cells):
            markers = [each for each in markers if not each.isalpha()]
        columns[name] = place, emptied(cells, cells.is_in(["", *markers, *empty]))
    return columns


def _are_abbreviations(cells: pl.Series) -> bool:
    """Whether `NA` stands among codes such as `EU` and `APAC`, so that it may be one itself."""
    others = cells.filter((cells != "NA") & (cells != "")).unique()
    return 2 * others.str.contains(r"^[A-Z]{2,5}$").sum() >= len(others)


def _are_keys(cells: pl.Series) -> bool:
    """Whether a column has a different name in each row. Then `NA` and `null` are names too."""
    return cells.is_unique().all() and not value_type(cells)


def emptied(cells: pl.Series, where: pl.Series) -> pl.Series:
    return cells.set(where.fill_null(False), None) if where.any() else cells


def spread(cells: pl.Series) -> pl.Series:
    """A sample of the cells that are not empty."""
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    return filled if len(filled) <= _SAMPLE else filled.gather_every(len(filled) // _SAMPLE + 1)


def points_to_kin(name: str) -> bool:
    *_, last = ["", *(word for word in words_in(name) if word not in ("id", "key"))]
    is_question = words_in(name)[0] in ("is", "has")
    return (last in _KIN or folded(name).startswith("reportsto")) and not is_question


def is_prose(name: str, cells: pl.Series) -> bool:
    some = spread(cells)
    is_long = some.str.len_chars().sum() > _LONGEST_CATEGORY * len(some)
    return is_long or words_in(name)[-1] in _PROSE


def share_in(cells: pl.Series, others: pl.Series) -> float:
    """The share of a column's different values that are among `others`."""
    values = cells.drop_nulls().unique()
    return int(values.is_in(others.implode()).sum()) / max(1, len(values))


def joined(columns: Iterable[pl.Series], separator: str) -> pl.Series:
    """Each row's cells as one text, which is null if all are empty."""
    text = pl.concat_str(map(pl.lit, columns), separator=separator, ignore_nulls=True)
    return pl.select(text.replace("", None)).to_series()


def label_columns(columns: Mapping[str, pl.Series]) -> list[str]:
    """The column that names each row, or a first and a last name."""
    by_name = {folded(name): name for name in columns if name[0] not in ":~_"}
    for parts in _NAME_PARTS:
        if set(parts) <= set(by_name) and "name" not in by_name:
            return [by_name[part] for part in parts]
    usual = [by_name[name] for name in _LABELS if name in by_name]
    ends = [[n for n in columns if words_in(n)[-1] == end] for end in ("name", "title", "code")]
    for name in (*usual, *ends[0], *ends[1], *ends[2]):
        distinct = columns[name].drop_nulls().n_unique() / max(1, len(columns[name]))
        if distinct > (0 if folded(name) == "name" else 0.5 if name in usual else 0.9):
            return [name]
    return []


def repeats_much(cells: pl.Series) -> bool:
    """Whether even names or prose are shared by so many rows that they are a category."""
    values = cells.drop_nulls()
    return len(values) > _FEW_ROWS and values.n_unique() <= _MOST_DISTINCT_PROSE * len(values)


def column_type(name: str, cells: pl.Series) -> str:
    """One of category, list, number, date, code and text, for a column that is not empty."""
    some = spread(cells)
    are_plain_numbers = not some.cast(pl.Float64, strict=False).has_nulls()
    if (not are_plain_numbers or name.endswith("[]")) and list_separator(name, some):
        return "list"
    kind = value_type(some, name)
    if kind == "number" and _are_classes(name, some):
        return "category"
    if kind == "date" or (kind == "number" and not _are_codes(name, some)):
        return kind
    if is_prose(name, some):
        return "category" if repeats_much(cells) else "text"
    count, distinct = cells.count(), cells.drop_nulls().n_unique()
    is_few = len(cells) <= _FEW_ROWS and (distinct < count or count <= _FEW_ROWS // 4)
    is_address = words_in(name)[-1] in ("phone", "fax", "email")  # Two rows may share one.
    if repeats_much(cells) if is_address else distinct <= _MOST_DISTINCT * count or is_few:
        return "category"
    is_code = kind or is_identifier(name) or words_in(name)[-1] in _CODES
    return "code" if is_code or some.str.contains(r"^\S*\d\S*$").all() else "text"


def _are_classes(name: str, cells: pl.Series) -> bool:
    """Whether numbers only stand for classes: two alone, or a few under a name such as `type`."""
    values = cells.unique()
    if len(values) > _MOST_CLASSES or not values.str.contains(r"^-?\d+(?:\.0)?$").all():
        return False
    two = set(values.str.strip_suffix(".0"))
    if two in ({"0", "1"}, {"-1", "1"}) or (len(two) == 2 and len(cells) > _FEW_ROWS):
        return True
    return bool(_CLASSES.search(folded(name))) and 2 * len(values) <= len(cells)


def _are_codes(name: str, cells: pl.Series) -> bool:
    """Whether cells that are mostly written as numbers are no quantities, as tickets are not."""
    if not cells.str.contains(r"^[\w +()/-]+(?:\.0)?$|[A-Za-z]").all():
        return False
    if is_identifier(name) or points_to_kin(name) or words_in(name)[-1] in _CODES:
        return True
    lettered = cells.filter(cells.str.contains(r"^[A-Za-z].*\d"))
    is_mixed = lettered.n_unique() >= 3 and len(lettered) > len(cells) / 10
    return is_mixed or cells.str.contains(r"^0\d+$").any()


def list_separator(name: str, cells: pl.Series, is_sure: bool = False) -> str:
    """What divides a cell's several values, if they are several or the user `is_sure` of it."""
    some = spread(cells)
    if len(some) and some.str.starts_with("[").all() and some.str.ends_with("]").all():
        is_vector = some.str.contains(r"^\[[\d\s,eE+-]*\.[\d\s,.eE+-]*\]$|[{]|.\[").any()
        return "" if is_vector and not is_sure else BRACKETS
    if name in (":LABEL", "~label") or name.endswith("[]"):  # Neo4j's and Gremlin's exports.
        return ";"
    if name == "_labels":
        return ":"
    for separator in "|;,":
        several = some.filter(some.str.contains(separator, literal=True))
        is_kgx = (name, separator) == ("category", "|")
        if len(several) and (is_sure or is_kgx or _are_lists(some, several, separator)):
            return separator
    return "|" if is_sure else ""


def _are_lists(cells: pl.Series, several: pl.Series, separator: str) -> bool:
    """Whether the parts of cells come from one vocabulary, unlike `Paris, TX` or `1,5`."""
    lists = items(cells, separator)
    parts = lists.explode().drop_nulls()
    if parts.n_unique() > _MOST_DISTINCT * len(parts) or is_prose("", parts):
        return False
    # If hardly any cells have the separator, their parts must each be a whole cell in another row.
    if len(several) < max(2, len(cells) / 20):
        return separator != "," and share_in(items(several, separator).explode(), cells) == 1
    firsts, others = lists.list.first(), lists.list.slice(1).explode().drop_nulls()
    is_any_order = others.is_in(firsts.implode()).sum() > len(others) / 2
    lengths_differ = lists.list.len().n_unique() > 1
    if separator == ",":
        return is_any_order and lengths_differ and not value_type(cells)
    return is_any_order or (lengths_differ and separator == "|")


def items(cells: pl.Series, separator: str) -> pl.Series:
    """Each cell as a list of its values."""
    item = pl.element()
    if separator != BRACKETS:
        lists = cells.str.split(separator).list.eval(item.str.strip_chars())
    else:
        lists = cells.str.extract_all(_ITEM)
        written = lists.explode().drop_nulls().unique()
        lists = lists.list.eval(item.replace(written, list(map(_unquoted, written))))
    return lists.list.eval(item.filter(item != "").unique(maintain_order=True))


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return "" if item in ("null", "None") else item
    try:
        return json.loads(item).encode(errors="replace").decode()
    except ValueError:
        return re.sub(r"\\(.)", r"\1", item[1:-1])
