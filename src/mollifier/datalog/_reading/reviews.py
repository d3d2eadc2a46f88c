"""The columns of our own CSV files that people mark, and that spreadsheets may have altered."""

import json
import re

import polars as pl

from mollifier.datalog._reading.columns import folded
from mollifier.datalog._reading.contents import TRIPLE
from mollifier.datalog._reading.table import RawTable
from mollifier.errors import MollifierError

REPAIR_WORDS = ("repair", "fix", "instead")  # Verdicts that accept what the audit offers instead.

_GUARDED = r"^'('*\s*[=+\-@])"  # An export's apostrophe, which keeps a name from being a formula.
# What a spreadsheet makes of a name: a number, a date, a time, a truth value or an error.
_CONVERTED = re.compile(
    r"(?i)[-+$€£(\s]*\d[\d\s.,:/+e%€)-]*(?:[ap]m)?|(?:\d+[-. ]+)?[a-zä]{3,4}(?:[-. ]+\d+)?"
    r"|true|false|wahr|falsch|faux|verdadero|falso|#.*[!?]"
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,10})(?:\.\d{0,5}[1-9])?")  # Spreadsheets keep these.


def place_of(table: RawTable, name: str) -> int | None:
    names = list(map(folded, (table.header or ())[: table.width]))
    return names.index(name) if name in names else None


def unguarded(names: pl.Expr) -> pl.Expr:
    return names.str.replace(_GUARDED, "${1}")


def exact_names(table: RawTable) -> list[list[str]] | None:
    """The column `fact`: each row's three names as JSON, and then perhaps those of its repair."""
    if (place := place_of(table, "fact")) is None or not table[place].str.starts_with('["').any():
        return None
    found = []
    for line, cell in table.cells.select("line", str(place)).iter_rows():
        try:
            names = json.loads(cell or "[]")
            "".join(names).encode()
        except (ValueError, TypeError, RecursionError):
            names = None
        if type(names) is not list or len(names) not in (0, 3, 6) or not all(names):
            raise MollifierError(
                f"{table.where(line)}: the column 'fact' has been changed to {cell[:40]!r}. Empty "
                "that cell, and give a right value in the column 'correction'."
            )
        found.append(names)
    return found


def restored(rows: pl.DataFrame, exact: list[list[str]], may_be_edited: bool) -> pl.DataFrame:
    """With each name as it was written, unless a person has typed another in its place."""
    names = [
        [
            found if may_be_edited and _is_edit(written, found) else written
            for written, found in zip(own[:3] or row, row, strict=True)
        ]
        for own, row in zip(exact, rows.select(TRIPLE).iter_rows(), strict=True)
    ]
    return rows.with_columns(pl.DataFrame(names, dict.fromkeys(TRIPLE, str), orient="row"))


def _is_edit(written: str, found: str) -> bool:
    """Whether a cell differs from what was written in a way that no spreadsheet causes."""
    if _PLAIN_NUMBER.fullmatch(written) and _PLAIN_NUMBER.fullmatch(found):
        return True
    is_word = written.isalpha() and found.isalpha() and written.lower() not in ("true", "false")
    is_recoded = not written.isascii() or not written.isprintable() or written.strip() != written
    is_unguarded = written.lstrip("'") == found.lstrip("'")
    return not (is_recoded or is_unguarded) and (is_word or not _CONVERTED.fullmatch(found))


def corrected(table: RawTable, rows: pl.DataFrame, exact: list[list[str]] | None) -> pl.DataFrame:
    """A row with a correction, or whose repair is accepted, is false, and its replacement true."""
    verdicts, typed, offers = (
        pl.repeat("", len(table), eager=True) if place is None else table[place]
        for place in (place_of(table, name) for name in ("verdict", "correction", "instead"))
    )
    accepts = verdicts.str.to_lowercase().is_in(REPAIR_WORDS) & (typed == "")
    accepts |= (typed != "") & (typed == offers)
    typed = typed.to_frame().select(unguarded(pl.all())).to_series()
    repairs = []
    for place in accepts.arg_true():
        if not (exact and exact[place][3:]):
            raise MollifierError(
                f"{table.where(table.cells['line'][place])}: this row offers no repair to accept. "
                "Write the right value in the column 'correction'."
            )
        repairs.append(exact[place][3:])
    is_typed = (typed != "") & ~accepts
    is_replaced = accepts | (is_typed & (typed != rows["object"]))
    true = [
        rows.select(TRIPLE).with_columns(object=typed).filter(is_typed),
        pl.DataFrame(repairs, dict.fromkeys(TRIPLE, str), orient="row"),
    ]
    rows = rows.with_columns(true=pl.when(is_replaced).then(False).otherwise("true"))
    rows = rows.filter(is_replaced | ~is_typed)
    return pl.concat([rows, pl.concat(true).with_columns(true=True)], how="diagonal")
