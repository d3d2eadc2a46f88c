"""Which of a column's empty cells to fill, with what, and why the others are left."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._cells.columns import Suggestions
from mollifier.datalog._filling import changes
from mollifier.datalog._filling.changes import MEASURED
from mollifier.datalog._filling.results import Block, FilledColumn
from mollifier.datalog._filling.suggesting import Suggester
from mollifier.datalog._filling.writers.copies import Copies
from mollifier.datalog._filling.writers.edits import Edit, corrected_rows
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.notation import Dates
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._language.syntax import Value

_DAY = 86_400  # Seconds.
_YEAR = 365.25 * _DAY
_SINGULARS = {"are": "is", "have": "has", "hold": "holds", "need": "needs"}
_NOT_PREDICTED = {
    "key": "it is a key",
    "list": "its cells hold lists",
    "code": "it holds codes, which few rows share",
    "label": "it holds the rows' names",
    "text": "it holds text that few rows share",
}


@dataclass(frozen=True)
class Filler:
    """Fills columns of `facts`. `known` are its tables, and then those of any model."""

    facts: Facts
    suggester: Suggester
    known: Sequence[Table]
    copies: Copies
    min_probability: float

    def __call__(self, table: Table, column: Column) -> tuple[FilledColumn, list[Block]]:
        left: Counter[str] = Counter()
        corrected = changes.corrections(table, column)
        corrected = corrected.where(self._writable(table, column, corrected.rows, left))
        style = changes.style_of(column, self.known)
        is_years = isinstance(style, Dates) and style.is_of_years
        blocks = [Block(corrected, np.ones(len(corrected.rows)), _numbers(corrected, is_years))]
        kind = "number" if is_years else column.type
        summary = FilledColumn(table.name, column.name, 0, 0, type=kind)
        if not column.cells.has_nulls():
            why = _joined(left)
        elif not self.suggester.can_learn(table, column):
            why = _NOT_PREDICTED.get(column.type) if column.cells.count() else None
            why = why or "there are no values to learn from"
        elif column.relation not in self.suggester.cells.learned.columns:
            why = "the time ran out"
        else:
            found = self.suggester.suggest(table, column)
            scale = _YEAR if is_years else _DAY if column.type == "date" else 1
            if (held_out := found.quality).cells:
                ours, usual = float(held_out.quality / scale), float(held_out.baseline / scale)
                summary = replace(summary, quality=ours, baseline=usual)
            why = found.left if held_out.cells else _untested(column)
            if not (why and self.min_probability):
                blocks.append(self._suggested(table, column, found, left, is_years))
                why = _joined(left)
        return _counted(replace(summary, left=why), column, blocks), blocks

    def _suggested(
        self, table: Table, column: Column, found: Suggestions, left: Counter[str], is_years: bool
    ) -> Block:
        rows, is_measured = found.rows, column.type in MEASURED
        if is_measured:
            edit = changes.estimates(table, column, rows, found.values, self.known)
        else:
            entities = pl.Series(found.values, dtype=pl.String)
            edit = changes.choices(table, column, rows, entities, self.known)
        kept = column.cells.gather(rows).is_null().to_numpy()
        kept = kept & self._writable(table, column, rows, left)
        below = f"are less likely than --min-probability {self.min_probability:g}"
        for is_left, why in (
            *([_exempt(found)] if self.min_probability else []),
            (
                edit.texts.is_null().to_numpy() | changes.contradicts(edit),
                "have no value that fits",
            ),
            (self._rejected(edit, found), "would get a value that the review rejects"),
            (found.probabilities < self.min_probability, below),
        ):
            left[why] += int((kept & is_left).sum())
            kept = kept & ~is_left
        places, edit = np.flatnonzero(kept), edit.where(kept)
        measures = _numbers(edit, is_years)
        for number, date, end in (("low", "earliest", found.low), ("high", "latest", found.high)):
            if end is not None:
                bound = changes.estimates(table, column, edit.rows, end[places], self.known)
                own = _numbers(bound, is_years)
                measures |= {number: own["number"]} if own else {date: bound.texts}

        def explain(some: np.ndarray) -> Sequence[Answer]:
            answers = self.suggester.answers(table, found, places[some])
            return _as_written(answers, edit, some, is_years) if is_measured else answers

        return Block(edit, found.probabilities[places], measures, explain)

    def _writable(
        self, table: Table, column: Column, rows: np.ndarray, left: Counter[str]
    ) -> np.ndarray:
        kept = np.ones(len(rows), bool)
        for is_locked, why in self.copies.locked(table, column, rows) if len(rows) else ():
            left[why] += int((kept & is_locked).sum())
            kept &= ~is_locked
        return kept

    def _rejected(self, edit: Edit, found: Suggestions) -> np.ndarray:
        """Whether each suggestion is known to be false."""
        column, subjects = edit.column, edit.table.rows.gather(edit.rows)
        false = {(s, o) for s, relation, o in self.facts.negatives if relation == column.relation}
        if not false:
            return np.zeros(len(subjects), bool)
        values = edit.texts if column.type in MEASURED else found.values
        is_false = np.array([pair in false for pair in zip(subjects, values, strict=True)], bool)
        if column.type in MEASURED:  # A new estimate of an empty cell is close to a rejected one.
            was_empty = ~np.isin(edit.rows, corrected_rows(column))
            is_false |= was_empty & subjects.is_in([subject for subject, _ in false]).to_numpy()
        return is_false


def _as_written(
    answers: Sequence[Answer], edit: Edit, some: np.ndarray, is_years: bool
) -> list[Answer]:
    """Estimates of the very values that the table gets, so that a review accepts just those."""
    assert edit.values is not None
    values = edit.values.gather(some)
    if is_years:
        texts = edit.texts.gather(some)
    elif edit.column.type == "date":
        moments = pl.from_epoch(values.cast(pl.Int64)).dt.to_string("%Y-%m-%d %H:%M:%S")
        texts = moments.str.strip_suffix(" 00:00:00")
    else:
        texts = values.cast(pl.String).str.strip_suffix(".0")
    return [
        replace(answer, entity=Value(text), fact=(*answer.fact[:2], Value(text)))
        for answer, text in zip(answers, texts, strict=True)
    ]


def _untested(column: Column) -> str:
    is_constant = column.values.drop_nulls().n_unique() == 1
    return "all its values are the same" if is_constant else "it has too few values to test a guess"


def _numbers(edit: Edit, is_years: bool) -> dict[str, pl.Series]:
    """The new values under the name `number`, if they are numbers."""
    if is_years:
        return {"number": edit.texts.cast(pl.Float64, strict=False)}
    return {} if edit.column.type != "number" or edit.values is None else {"number": edit.values}


def _exempt(found: Suggestions) -> tuple[np.ndarray, str]:
    """The cells in which nothing belongs, with the commonest reason."""
    reasons = [reason for reason, _ in Counter(filter(None, found.exempt)).most_common()] or [""]
    return ~found.applies, f"need no value ({reasons[0]}{', and the like' * (len(reasons) > 1)})"


def _counted(summary: FilledColumn, column: Column, blocks: Sequence[Block]) -> FilledColumn:
    """With the counts of cells as the source has them, before any review."""
    was_empty = column.cells.is_null().to_numpy().copy()
    if column.corrections is not None:
        was_empty[corrected_rows(column)] = column.corrections["old"].is_null().to_numpy()
    written = np.concatenate([block.edit.rows for block in blocks])
    filled = int(was_empty[written].sum())
    return replace(
        summary, empty=int(was_empty.sum()), filled=filled, corrected=len(written) - filled
    )


def _joined(left: Counter[str]) -> str | None:
    counts = (+left).items()
    return "; ".join(f"{n:,} {_singular(why) if n == 1 else why}" for why, n in counts) or None


def _singular(why: str) -> str:
    verb, _, rest = why.partition(" ")
    return f"{_SINGULARS.get(verb, verb)} {rest}"
