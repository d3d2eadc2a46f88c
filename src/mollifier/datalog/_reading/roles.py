"""Which columns of a table of facts hold the subject, the relation and the object."""

from collections.abc import Sequence
from itertools import islice

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading import layout, wide
from mollifier.datalog._reading.columns import (
    EDGES,
    FACTS,
    by_name,
    by_number,
    folded,
    listed,
    words_in,
)
from mollifier.datalog._reading.table import RawTable, Row
from mollifier.datalog._reading.truth import is_truth, is_weight_name
from mollifier.datalog._reading.values import value_type
from mollifier.errors import MollifierError

DIRECTIONS = {"directed", "undirected", "mixed"}  # What Gephi's column `Type` holds.

_SPREAD = 20_000  # So many rows, spread over a table, show which columns share their names.
_ENOUGH = 10  # Fewer rows than this say too little about their columns to doubt them.
_MANY = 25  # In fewer rows, it may be chance that no subject recurs.
_KEY_NAMES = {"id", "key", "name", "code"}
_PERIODS = {"start", "from"}  # With dates under them, these begin a period and not an edge.
_REMARKS = {"id", "key", "note", "notes", "remark", "remarks", "comment", "comments", "description"}
# Words that head columns far more often than they stand in a fact.
_HEADINGS = _KEY_NAMES | {"person", "user", "item", "product", "title", "category", "type", "sex"}
_HEADINGS |= {"gender", "age", "city", "country", "capital", "region", "status", "class", "group"}


def find_roles(table: RawTable, words: Sequence[str]) -> tuple[RawTable, list[int]]:
    """A table's data, and the columns that the user's `words`, its header or its contents pick.

    They are the subject, relation and object, or for an edge list the subject and object.
    """
    if table.header is None:
        table = _data(table, words)
    if words:
        header = table.header or max((row.cells for row in table.head), key=len, default=[])
        named = table.header and by_name(words, header, table.where())
        return table, named or by_number(words, header, table.where())
    if table.header and (places := _by_header(table, table.header)):
        return table, places
    if not len(table):
        if table.width == len(FACTS):
            return table, [0, 1, 2]
        raise MollifierError(f"{table.name} holds no facts. Give it at least one.")
    return table, _by_contents(table) if table.header is None else _by_position(table, table.header)


def facts_header(table: RawTable) -> Row | None:
    """The row that names a subject and an object, and perhaps a relation."""
    return layout.usual_header(table, FACTS) or layout.usual_header(table, EDGES)


def _data(table: RawTable, words: Sequence[str]) -> RawTable:
    """A text table or a sheet without its header, if it has one, and what stands above that."""
    if header := layout.named_header(table, words) or facts_header(table):
        return layout.under(table, header)
    data = layout.under(table, None)
    if len(data) and _names_columns(first := layout.first_full_row(data), data):
        return layout.under(data, first)
    return data


def _names_columns(first: Row, table: RawTable) -> bool:
    """Whether a row is a header although it lacks the usual names."""
    if layout.recurs(first, first.filled, table):
        return False
    usual = [folded(first.cells[places[0]]) for places in FACTS.candidates(first.cells) if places]
    if sum(len(word) > 1 for word in usual) > 1 or wide.RELATIONS & set(usual):
        return True
    rest = table.cells.head(_SPREAD).filter(pl.col("line") > first.line)
    names = first.at(first.filled)
    if rest.is_empty() or value_type(pl.Series(names)):
        return False
    over_values = (  # Words that stand over numbers or dates.
        name
        for place, name in zip(first.filled, names, strict=True)
        if name[0].isalpha() and not value_type(pl.Series([name])) and value_type(rest[str(place)])
    )
    words = list(islice(over_values, 2))
    if len(words) == 2 and len(rest) > 2:
        return True
    if not _is_stranger(names, rest):
        return False
    if words_in(names[0])[-1] in _KEY_NAMES or len(_HEADINGS & set(map(folded, names))) > 1:
        return True
    is_worded = not any(map(_has_digits, names))
    if len(names) > len(FACTS):
        if is_worded and table[first.filled[0]].is_unique().all():
            return True
        # In two columns whose values repeat, a row of data would hardly have new ones.
        repeating = sum(_ENOUGH * rest[str(p)].n_unique() < len(rest) for p in first.filled[:_MANY])
        if repeating > 1:
            return True
    return any(len(rest) > 2 or is_weight_name(name) for name in words)


def _has_digits(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_stranger(names: Sequence[str], rest: pl.DataFrame) -> bool:
    """Whether none of these names stands anywhere in the other rows."""
    return not rest.select(pl.any_horizontal(pl.exclude("line").is_in(names)).any()).item()


def _by_header(table: RawTable, header: list[str]) -> list[int] | None:
    """The columns that have the usual names, unless their contents show otherwise."""
    if not EDGES.recognises(header):
        return None
    if wide.has_chance_ends(table, header, [found[0] for found in EDGES.candidates(header)]):
        return None
    ends = EDGES.pick(header, table.where())
    if folded(header[ends[0]]) in _PERIODS and all(value_type(table[p]) == "date" for p in ends):
        return None
    dismissed: list[int] = []
    while FACTS.recognises(header, dismissed):
        places = FACTS.pick(header, table.where(), dismissed)
        if not len(table) or _holds_relations(table[places[1]], folded(header[places[1]])):
            return places
        dismissed.append(places[1])
    for place, name in enumerate(header[: table.width]):
        cells = table[place]
        if place in (*ends, *dismissed) or is_truth(cells) or value_type(cells):
            continue
        if words_in(name)[-1] not in _REMARKS and place not in table.nested:
            if len(header) > wide.WIDE and not table[ends[1]].is_in(table[ends[0]].implode()).any():
                return None
            problem = f"its header names no relation, but the {table.called(place)} could be one"
            raise _not_facts(table, problem, 0)
    return ends


def _holds_relations(cells: pl.Series, name: str) -> bool:
    """Gephi's `Type` is a direction and its `Label` may be empty. Others' `label` is 0 or 1."""
    if name not in ("type", "label", "kind"):
        return True
    words = set(cells.unique().str.to_lowercase()) - {""}
    return not (words <= DIRECTIONS or (name == "label" and is_truth(cells)))


def _by_position(table: RawTable, header: list[str]) -> list[int]:
    """The columns under a header that does not name them."""
    named = [place for place, name in enumerate(header) if name]
    is_unique = table[named[0]].is_unique().all()
    is_keyed = is_unique and folded(header[named[0]]) in _KEY_NAMES
    could_be_facts = len(named) <= len(FACTS) and not wide.cannot_hold_facts(table, header, named)
    weighted = len(named) == 3 and is_weight_name(header[named[2]]) and value_type(table[named[2]])
    if could_be_facts and (len(named) == 2 or weighted):
        subjects, objects = table[named[0]], table[named[1]]
        if not is_unique or 2 * objects.is_in(subjects.implode()).sum() > len(table):
            return named[:2]
    could_be_facts &= len(named) == len(FACTS) and not is_keyed
    in_order = all(found in ([], [place]) for place, found in enumerate(FACTS.candidates(header)))
    is_frame = not table.separator and not table.title
    is_measured = (
        could_be_facts
        and folded(header[0]).rstrip("0123456789") not in ("", "column")
        and wide.holds_quantities(table[named[2]])
    )
    if could_be_facts and is_frame and len(header) == 3 and in_order and not is_measured:
        return _in_order(table, [0, 1, 2])
    are_names = could_be_facts and not (is_unique or any(value_type(table[p]) for p in named))
    has_relation = len(named) < wide.WIDE and wide.RELATIONS & set(map(folded, header))
    if are_names or (has_relation and not is_keyed):
        problem = f"{listed(header)} looks like a header, but does not name the {FACTS}"
        raise _not_facts(table, problem, named[0])
    raise wide.EntityTable(table, header)


def _by_contents(table: RawTable) -> list[int]:
    """The columns of a table with no header: its first, unless the others could be meant."""
    used = layout.used_columns(table, FACTS, len(EDGES))
    if len(used) > 2 and layout.own_width(table) <= used[2]:  # A few rows have a stray cell.
        longer = sum(len(row.filled) > 2 for row in table.head)
        used = used[:2] if 4 * longer < len(table.head) else used
    first = table.head[0]
    found = listed(first.cells)
    if len(used) == 2:
        is_worded = not all(map(_has_digits, first.at(used)))
        if is_worded and len(table) > 1 and _is_stranger(first.at(used), table.cells[1:]):
            raise _not_facts(table, f"{found} could be a header or an edge", used[0])
        return used
    if len(used) == 3 and _is_weighted_edge_list(table, used):
        return used[:2]
    places = _in_order(table, used[:3])
    if len(used) > 3 and places == used[:3] and not _reads_as_facts(table, places, used[3:]):
        problem = f"found {len(used)} columns ({found}) and no header that names the {FACTS}"
        problem += ", or else a header and no rows" * (len(table) == 1)
        raise _not_facts(table, problem, used[0])
    if len(places) == 3 and _starts_with_a_stranger(table, places):
        if len(table) >= _MANY and _is_wide(table, places):
            raise wide.EntityTable(table, first.cells)
        log.warning(
            "%s: %s is read as a fact. If it is a header, give its names as --columns, or give a "
            "table of entities as --nodes.",
            *(table.where(first.line), listed(first.at(places))),
        )
    return places


def _is_weighted_edge_list(table: RawTable, places: list[int]) -> bool:
    """Whether rows such as `0 1 3` are as NetworkX writes them: two nodes and a weight.

    Relations that are numbered start from 0, are fewer than entities, and join a pair repeatedly.
    """
    if table.separator != " " and not table.name.lower().endswith((".edgelist", ".edges")):
        return False
    some = table.cells.gather_every(len(table) // _SPREAD + 1)
    first, middle, last = (some[str(place)] for place in places)
    weights = last.cast(pl.Float64, strict=False)
    if (
        weights.has_nulls()
        or some.select(pl.nth(places[:2])).is_duplicated().sum() > len(some) / 20
    ):
        return False
    if not middle.str.contains(r"^\d+$").all():
        return middle.is_in(first.implode()).any() or 2 * middle.n_unique() > len(some)
    ends = min(first.n_unique(), last.n_unique())
    return not (last == "0").any() and 2 * middle.n_unique() > ends


def _in_order(table: RawTable, places: list[int]) -> list[int]:
    """Three columns in the order of their roles. The two that share their names are the ends."""
    spread = table.cells.gather_every(len(table) // _SPREAD + 1)
    columns = [spread[str(place)] for place in places]
    first, middle, last = (set(column) - {""} for column in columns)
    if all(column.str.contains(r"^-?\d*$").all() for column in columns):
        # Entities and relations that are both counted from 0 share names by chance.
        alike = 0.7 < len(middle) / max(1, len(first)) < 1.4
        alike = alike and (len(middle) > len(last) or len(spread) >= 2 * _MANY)
        doubtful = alike and _overlap(first, middle) > 2 * _overlap(first, last)
    elif len(first & middle) > 1 and (value_type(columns[2]) or is_truth(columns[2])):
        return places[:2]
    elif value_type(columns[1]) and value_type(columns[2]) and not value_type(columns[0]):
        raise _not_facts(table, "its second and third columns hold numbers or dates", places[0])
    elif _joins(last, first, middle):
        return [places[0], places[2], places[1]]
    elif _joins(first, last, middle):
        return [places[1], places[0], places[2]]
    else:  # Two kinds of entity, such as users and items, may be followed by a few relations.
        many = len(middle) > min(len(spread) / 5, 50 * len(last))
        doubtful = many and len(middle) > 3 * len(last) > 3 and last.isdisjoint(first)
    is_wide = len(first | middle) == 2 * len(spread) >= 2 * _MANY and _is_wide(table, places)
    if len(spread) >= _ENOUGH and (doubtful or is_wide):
        problem = (
            f"the order of its columns is unclear: {table.called(places[1])} would be the "
            f"relation, but has {len(middle):,} different values in {len(spread):,} rows"
        )
        raise _not_facts(table, problem, places[0])
    return places


def _joins(relations: set[str], ends: set[str], middle: set[str]) -> bool:
    """Whether the middle column holds entities, as one end does, and the other end relations."""
    is_apart = relations.isdisjoint(ends | middle)
    return is_apart and len(ends & middle) > 1 and len(relations) < len(middle)


def _is_wide(table: RawTable, places: list[int]) -> bool:
    """Whether a first row of words could head a table with a row for each entity, and no links."""
    subjects, objects = table[places[0]], table[places[2]]
    is_worded = not table.header and not any(map(_has_digits, table.head[0].cells))
    return is_worded and subjects.is_unique().all() and not objects.is_in(subjects.implode()).any()


def _overlap(some: set[str], others: set[str]) -> float:
    return len(some & others) / max(1, len(some | others))


def _reads_as_facts(table: RawTable, places: list[int], extra: list[int]) -> bool:
    """Whether few relations join many entities, and the rest are weights, dates or remarks."""
    columns = zip(*(row.at(places) for row in table.head), strict=True)
    subjects, relations, objects = (set(column) for column in columns)
    if len(relations) > max(len(subjects), len(objects)) or relations & (subjects | objects):
        return False
    if subjects & objects:
        return True
    annotated = all(is_truth(table[place]) or value_type(table[place]) for place in extra)
    return annotated and not value_type(table[places[0]])


def _starts_with_a_stranger(table: RawTable, places: list[int]) -> bool:
    """Whether the first row shares no name with the rest, in a table whose relations recur."""
    relations = pl.Series([row.at(places)[1] for row in table.head])
    if len(relations) < _ENOUGH or relations.is_unique().arg_true().to_list() != [0]:
        return False
    return _is_stranger(table.head[0].at(places), table.cells[1:])


def _not_facts(table: RawTable, problem: str, key: int) -> MollifierError:
    """A refusal that points to --nodes if each row has a key of its own."""
    where = table.where()
    keyed = len(table) > 1 and table[key].n_unique() > 0.9 * len(table)
    if keyed:
        return MollifierError(
            f"{where}: {problem}. It looks like a table of entities, with a row for each: read it "
            f"with --nodes. Or is each row a fact? {FACTS.advice}"
        )
    return MollifierError(
        f"{where}: {problem}. {FACTS.advice} A table of entities is read with --nodes."
    )
