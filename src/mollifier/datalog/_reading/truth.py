"""The columns that say whether each row of a table is true, and how surely."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._reading.columns import folded
from mollifier.datalog._reading.reviews import REPAIR_WORDS
from mollifier.datalog._reading.table import SAMPLE, RawTable
from mollifier.errors import MollifierError


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# With the words that spreadsheets use for true and false in other languages.
_TRUE = _words(
    "true t yes y 1 1.0 +1 + right correct ok valid accept accepted confirmed positive pos good "
    "keep ✓ ✔ ✅ wahr vrai verdadero vero verdadeiro waar ja oui sí si"
)
_FALSE = _words(
    "false f no n 0 0.0 -1 -1.0 −1 - wrong incorrect invalid reject rejected refuted negative neg "
    "bad ✗ ✘ ❌ falsch faux falso onwaar nein non"
)
_UNDECIDED = _words("? maybe unsure unknown unclear uncertain skip todo n/a na nan null none")
_VERDICTS = _words("wrong correct incorrect")  # These are verdicts under any header.

_SURE_NAMES = _words("verdict truth true truthvalue groundtruth correct judgement judgment")
_NEGATING_NAMES = _words("negated negation negative false wrong incorrect not")
_POSSIBLE_NAMES = _words(
    "label y class valid holds exists fact status value gold answer result decision review right "
    "ok accept accepted positive assertion"
)
# A sign usually gives the kind of a link, as when a gene inhibits another. It means true or false
# in a column with one of the `_SIGNED_NAMES`.
_SIGNS = _words("+ - +1 -1 -1.0 −1 positive pos negative neg")
_SIGNED_NAMES = _words("label y class gold")
# The columns that `predict` and `audit` fill in themselves.
_REVIEW_NAMES = _words(
    "probability score explained rule facts subjectlabel relationlabel objectlabel conflicts "
    "instead reasons fact correction value low high"
)
_CERTAINTY_NAMES = ("confidence", "conf", "probability", "prob", "certainty")  # Here 0 is false.
_WEIGHT_NAMES = (*_CERTAINTY_NAMES, "weight", "score")


class Judgement(NamedTuple):
    true: pl.Series | None  # Null for a row that nobody has judged.
    weights: pl.Series | None
    places: list[int]  # The columns that said so.
    reading: list[str]


def is_truth(cells: pl.Series) -> bool:
    """Whether these cells hold only words such as yes and no."""
    return set(_plain(cells.unique())) <= _TRUE | _FALSE | {""}


def is_review(table: RawTable) -> bool:
    """Whether a table is what `predict` or `audit` wrote."""
    names = set(map(folded, table.header or ()))
    return "probability" in names and ("verdict" in names or {"score", "explained"} <= names)


def is_weight_name(name: str) -> bool:
    return folded(name) in (*_WEIGHT_NAMES, "rating", "count")


def judgement(
    table: RawTable, places: Sequence[int], given: bool = False, is_edge_list: bool = False
) -> Judgement:
    """What the columns at `places` say. If they are `given`, the user says that they judge."""
    header = table.header or []
    names = {p: folded(header[p]).removeprefix("is") if p < len(header) else "" for p in places}
    filled = [place for place in places if (table[place] != "").any()]
    judges = _judging_columns(table, {place: names[place] for place in filled}, given, is_edge_list)
    if not judges and (marks := [place for place in names if names[place] == "verdict"]):
        if not any(names[place] == "correction" for place in filled):
            log.warning("%s: no verdict is filled in, so none of its rows counts.", table.name)
        judges = marks[:1]
    negating = {place: names[place] in _NEGATING_NAMES for place in judges}
    verdicts = [_verdicts(table, place, negating[place]) for place in judges]
    true = pl.select(pl.min_horizontal(verdicts)).to_series() if judges else None
    reading = [
        f"{table.called(place)} says which rows are {'false' if negating[place] else 'true'}"
        for place in judges
    ]
    others = {place: names[place] for place in filled if place not in judges}
    # In a review, a person's verdict replaces the model's probability.
    if not (judges and is_review(table)) and (found := _weights(table, others, given)):
        place, weights = found
        is_certainty = names[place] in _CERTAINTY_NAMES and not is_review(table)
        if true is None and is_certainty and (weights == 0).any():
            true = weights.ne_missing(0)
        reading.append(f"{table.called(place)} is each fact's weight")
        return Judgement(true, weights, [*judges, place], reading)
    if given and others:
        raise MollifierError(
            f"{table.name}: --columns gives {table.called(places[0])} for truth or confidence, but "
            "it holds neither words such as yes and no, nor numbers from 0 to 1."
        )
    return Judgement(true, None, judges, reading)


def _weights(
    table: RawTable, names: Mapping[int, str], given: bool
) -> tuple[int, pl.Series] | None:
    """Of the columns with these names, the one that most surely holds weights, and its numbers."""
    named = [place for name in _WEIGHT_NAMES for place in names if names[place] == name]
    for place in names if given or table.header is None else named:
        if (weights := _confidences(table[place])) is not None:
            return place, weights
        if names[place] in _CERTAINTY_NAMES:
            log.warning(
                "%s: %s is left out, since not all its cells are from 0 to 1 or from 0%% to 100%%.",
                *(table.name, table.called(place)),
            )
    return None


def _judging_columns(
    table: RawTable, names: Mapping[int, str], given: bool, is_edge_list: bool
) -> list[int]:
    """`verdict` alone, or else the columns that are named for truth, or else those that look so."""
    if verdicts := [place for place in names if names[place] == "verdict"]:
        return verdicts
    named = [
        place for place in names if names[place] in _SURE_NAMES | _NEGATING_NAMES - {"negative"}
    ]
    if sure := [p for p in named if is_truth(table[p]) or _confidences(table[p]) is None]:
        return sure
    others = [
        p for p in names if p not in named and not (is_review(table) and names[p] in _REVIEW_NAMES)
    ]
    return [place for place in others if _judges(table, place, names[place], given, is_edge_list)]


def _judges(table: RawTable, place: int, name: str, given: bool, is_edge_list: bool) -> bool:
    """Whether a column says which rows are true. The vaguer its name, the plainer its words."""
    cells = table[place].filter(table[place] != "")
    first = _plain(cells.head(SAMPLE))
    if 2 * first.is_in(_TRUE | _FALSE).sum() <= (~first.is_in(_UNDECIDED)).sum():
        return False
    words = set(_plain(cells.unique()))
    others = words - _TRUE - _FALSE - _UNDECIDED
    if others and cells.str.contains(r"^[\d.,eE+%-]+$").all():  # Counts or confidences.
        return False
    if given:
        return True
    may_be_signed = is_edge_list if table.header is None else name not in _SIGNED_NAMES
    if may_be_signed and words & _SIGNS and not words & _VERDICTS:
        return False
    if others and not (words & _TRUE and words & _FALSE):  # Such as F and M.
        return False
    if (
        words & _VERDICTS
        or (is_review(table) and words == {"right"})
        or (name in _POSSIBLE_NAMES | _NEGATING_NAMES and not is_review(table))
    ):
        return True
    if is_review(table):
        log.warning(
            "%s: %s is not taken for verdicts. If it holds them, move them to 'verdict'.",
            *(table.name, table.called(place)),
        )
        return False
    if table.header is None or name in _WEIGHT_NAMES:  # A column of zeros is padding.
        return bool(words & _FALSE) and not words <= {"0", "0.0", "-1", "-"}
    if words & _FALSE and not others and name != "id":
        log.warning(
            "%s: %s holds %r, but every row is read as a fact. If it says which rows are true, "
            "give it as the fourth of --columns.",
            *(table.name, table.called(place), min(words & _FALSE)),
        )
    return False


def _verdicts(table: RawTable, place: int, negating: bool) -> pl.Series:
    words = _plain(table[place])
    if is_review(table):
        words = words.replace(list(REPAIR_WORDS), "wrong")
    if not (words == "+").any():  # Without a plus, a dash is how people leave a cell empty.
        words = words.replace("-", "")
    if row := table.first(~words.is_in(_TRUE | _FALSE | _UNDECIDED | {""})):
        raise MollifierError(
            f"{table.where(row.line)}: {table.called(place)} says which rows are true, but holds "
            f"{row.cells[place][:40]!r}. Write true or false, right or wrong, yes or no, or "
            "nothing. To ignore the column, end --columns with a dash, as in 1,2,3,-."
        )
    meanings = dict.fromkeys(_TRUE, not negating) | dict.fromkeys(_FALSE, negating)
    return words.replace_strict(meanings, default=negating or None, return_dtype=pl.Boolean)


def _confidences(cells: pl.Series) -> pl.Series | None:
    """The cells as numbers from 0 to 1, if they all are such or empty, and not all zero."""
    for some in (cells.head(SAMPLE), cells):
        some = some.set(_plain(some).is_in(_UNDECIDED), "")
        numbers = some.str.strip_chars_end("% ").str.replace(",", ".").cast(float, strict=False)
        numbers /= 1 + 99 * some.str.ends_with("%").cast(float)
        if not ((some == "") | numbers.is_between(0, 1).fill_null(False)).all():
            return None
    return numbers if (numbers > 0).any() else None


def _plain(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().str.strip_chars(" \ufe0f")
