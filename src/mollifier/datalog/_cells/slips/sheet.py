"""One table while it is audited: its cells, the verdicts so far, and what may still be trusted."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool

from mollifier.datalog._answers.answer import Proof
from mollifier.datalog._answers.labels import Labels
from mollifier.datalog._cells import wording
from mollifier.datalog._cells.features import Feature
from mollifier.datalog._cells.gathering import LOOSE, TableClues, is_quantity
from mollifier.datalog._graph import notation
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.schema import STATING, Column, Table
from mollifier.datalog._language.syntax import Rule, Value
from mollifier.datalog._probability.slips import FLAGGED, USUAL_RATE
from mollifier.datalog._trees import Rows

Fact = tuple[str, str, str]

_SAMPLE = 20_000  # Rows of a longer table that choose its checks and fit their rates.
_LONGEST = 60  # Characters of a cell that a reason quotes.


class Finding(NamedTuple):
    """Why a cell is doubted, and what belongs there instead.

    The `repair` is a number, a date in seconds, or one of the column's values. `chance` is that it
    is the true value if the cell is wrong. It follows by `rule` from the stored facts in `grounds`.
    """

    reason: str
    repair: float | str | None = None
    chance: float = 0.0
    grounds: Sequence[Fact] = ()
    conflicts: Sequence[Fact] = ()
    rule: Rule | None = None
    proofs: Sequence[Proof] = ()  # In place of `rule` and `grounds`, if a model gave the repair.
    text: str = ""  # The repair as it is to be written, if not as most of its column's cells are.


Explain = Callable[
    [int], Finding
]  # It is given a row, and is only called for doubts that are shown.


class Verdicts:
    """For each cell of a column, the chance that it is wrong, and the check that says so."""

    def __init__(self, count: int) -> None:
        self.wrong = np.zeros(count)
        self._checks = np.zeros(count, np.uint16)
        self._explain: list[Explain | None] = [None]

    def raise_to(self, rows: Rows, wrong: np.ndarray, explain: Explain | None) -> None:
        is_worse = wrong > self.wrong[rows]
        if is_worse.any():
            self.wrong[rows[is_worse]] = wrong[is_worse]
            self._checks[rows[is_worse]] = len(self._explain)
            self._explain.append(explain)

    def finding(self, row: int) -> Finding | None:
        explain = self._explain[self._checks[row]]
        return explain(row) if explain else None


class Sheet:
    """Checks run one after another, and each reads the `trusted` cells that the others left."""

    def __init__(self, table: Table, facts: Facts, labels: Labels) -> None:
        self.table, self.labels = table, labels
        self.columns = {c.relation: c for c in table.columns if c.type not in ("key", "list")}
        self.features: dict[str, Feature] = TableClues(table, facts, (), (), None).cells
        self.trusted = {name: feature.values for name, feature in self.features.items()}
        self.verdicts = {name: Verdicts(len(table)) for name in self.columns}
        self._notations: dict[str, notation.Numbers | notation.Dates] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        self._reviewed: dict[str, np.ndarray] = {}
        self._counts: dict[str, pl.DataFrame] = {}
        self._sorted: dict[str, tuple[Rows, np.ndarray]] = {}
        for name, column in self.columns.items():
            rows = column.cells.is_not_null().arg_true().to_numpy()
            self.record(name, rows, np.full(len(rows), USUAL_RATE / 10), None)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def sample(self) -> Rows:
        if len(self) <= _SAMPLE:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), _SAMPLE, replace=False))

    def of_type(self, kind: str) -> list[str]:
        return [name for name in self.features if self.columns[name].type == kind]

    @cached_property
    def choices(self) -> list[str]:
        """The columns whose values recur, and are no quantities."""
        return [name for name, feature in self.features.items() if feature.categories]

    def record(self, name: str, rows: Rows, wrong: np.ndarray, explain: Explain | None) -> None:
        """A check's verdicts. They stand where no other check doubts the cell more."""
        wrong = np.where(self.is_reviewed(name)[rows], 0, wrong)
        self.verdicts[name].raise_to(rows, wrong, explain)
        if name in self.trusted and (wrong > FLAGGED).any():
            self.trusted[name] = self.trusted[name].copy()
            self.trusted[name][rows[wrong > FLAGGED]] = np.nan

    def is_reviewed(self, name: str) -> Bool[np.ndarray, " rows"]:
        """Whether a person has given or confirmed each cell."""
        if name not in self._reviewed:
            column, found = self.columns[name], np.zeros(len(self), bool)
            if column.confirmed is not None:
                found[column.confirmed.to_numpy()] = True
            self._reviewed[name] = found
        return self._reviewed[name]

    def corrected(self, name: str) -> list[tuple[str, str | None]]:
        """The slips that a review has mended in a column: each cell as it was, and as it is."""
        found = self.columns[name].corrections
        return [] if found is None else found.drop_nulls("old").select("old", "new").rows()

    def occurrences(self, name: str, texts: pl.Series) -> np.ndarray:
        """In how many cells of a column each of these texts stands."""
        if name not in self._counts:
            self._counts[name] = self.columns[name].cells.drop_nulls().rename("text").value_counts()
        found = texts.replace_strict(*self._counts[name], default=0, return_dtype=pl.Int64)
        return found.to_numpy()

    def rows_with(self, name: str, codes: np.ndarray, row: int) -> Rows:
        """The rows that have the same code as this one. `codes` are always the same for a name."""
        if name not in self._sorted:
            self._sorted[name] = (order := np.argsort(codes, kind="stable")), codes[order]
        order, ordered = self._sorted[name]
        return order[slice(*ordered.searchsorted([codes[row], codes[row] + 0.5]))]

    def value_of(self, name: str, text: str) -> float | str | None:
        """What a text would mean in a column: as in a cell that has it, or as a plain number."""
        column = self.columns[name]
        if (row := column.cells.index_of(text)) is not None:
            return column.values[row]
        return (
            pl.Series([text]).cast(pl.Float64, strict=False)[0] if column.type == "number" else None
        )

    def fact(self, name: str, row: int) -> Fact:
        """A cell as a fact: by the entity that it names, or else as it is written."""
        column = self.columns[name]
        value = column.values[row] if column.type in STATING else None
        return (
            self.table.rows[row],
            name,
            Value(self.written(name, row)) if value is None else value,
        )

    def called(self, name: str) -> str:
        return self.columns[name].name

    def row_name(self, row: int) -> str:
        entity = self.table.rows[row]
        return self.labels.get(entity, entity)

    def written(self, name: str, row: int) -> str:
        column = self.columns[name]
        if self.table.name == LOOSE and column.type == "date":
            return self.text(name, column.values[row])
        return column.cells[row].removesuffix(".0" if self.table.name == LOOSE else "")

    def shown(self, name: str, row: int) -> str:
        """A cell within a sentence."""
        column, text = self.columns[name], self.written(name, row)
        if is_quantity(column) and column.values[row] is not None:
            return text
        return self._quoted(column, text, column.values[row])

    def value_shown(self, name: str, value: float | str) -> str:
        text = self.text(name, value)
        return self._quoted(self.columns[name], text, value) if isinstance(value, str) else text

    def text(self, name: str, value: float | str) -> str:
        """A value as its column would write it."""
        if isinstance(value, str):
            return self._spelling(name).get(value, value)
        if self.table.name == LOOSE and self.columns[name].type == "date":
            return wording.value_text(value, is_date=True)
        return self.notation(name).text(float(value))

    def rounded(self, name: str, value: float) -> float:
        return float(self.notation(name).rounded(np.array([value]))[0])

    def notation(self, name: str) -> notation.Numbers | notation.Dates:
        if name not in self._notations:
            column = self.columns[name]
            if self.table.name == LOOSE and column.type == "date":
                self._notations[name] = notation.Dates([], [], day_first=True)
            else:
                self._notations[name] = notation.notation_of(column)
        return self._notations[name]

    def _spelling(self, name: str) -> dict[str, str]:
        if name not in self._spellings:
            column = self.columns[name]
            pairs = pl.DataFrame({"value": column.values, "cell": column.cells}).drop_nulls()
            self._spellings[name] = dict(pairs.unique("value", keep="first").iter_rows())
        return self._spellings[name]

    def _quoted(self, column: Column, text: str, value: object) -> str:
        if column.type == "link" and value in self.labels:
            return f"{text} ({self.labels[str(value)]})"
        return f"'{text}'" if len(text) <= _LONGEST else f"'{text[:_LONGEST]}…'"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
