"""The models of all the columns that hold one value, over the tables in use."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from mollifier._runtime.deadline import Stop, never
from mollifier._runtime.progress import progress
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.labels import Labels
from mollifier.datalog._cells import (
    aggregates,
    category_learning,
    emptiness,
    explaining,
    number_learning,
    selection,
    wording,
)
from mollifier.datalog._cells.aggregates import Aggregate
from mollifier.datalog._cells.categories import CategoryModel, Distribution
from mollifier.datalog._cells.clues import Clues, Shares
from mollifier.datalog._cells.emptiness import Exemption, Hiding
from mollifier.datalog._cells.gathering import (
    LOOSE,
    TableClues,
    is_choice,
    is_quantity,
    loose_table,
)
from mollifier.datalog._cells.holding_out import Quality, folds_of, sample_of
from mollifier.datalog._cells.numbers import NumberModel
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._probability.cells import COVERAGE
from mollifier.datalog._trees import Rows

_MOST_AGGREGATES = 40
_MOST_LOOSE = 10
_ANSWERS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """One of `categories` and `numbers`, with the names of the clues that it was offered."""

    categories: CategoryModel | None
    numbers: NumberModel | None
    clues: list[str]
    hiding: Hiding

    @property
    def model(self) -> CategoryModel | NumberModel:
        model = self.categories or self.numbers
        assert model
        return model


@dataclass(frozen=True, eq=False)
class CellModels:
    """All that a model file keeps about cells. `plans` are each table's aggregates."""

    seed: int
    plans: dict[str, list[Aggregate]]
    columns: dict[str, ColumnModel]


@dataclass(frozen=True, eq=False)
class Suggestions:
    """The best value for each empty cell of a column, whether or not it should be used.

    A value is a category's entity, a number, or a date in seconds. For the last two the
    probability is that of the interval from `low` to `high`.
    """

    relation: str
    rows: Rows  # Places in the table.
    values: np.ndarray
    probabilities: Float[np.ndarray, " cells"]
    low: Float[np.ndarray, " cells"] | None
    high: Float[np.ndarray, " cells"] | None
    exempt: Sequence[str | None]  # Why nothing belongs in a cell, or None if something does.
    quality: Quality
    left: str | None  # Why the whole column is best left alone.

    @property
    def applies(self) -> Bool[np.ndarray, " cells"]:
        return np.array([reason is None for reason in self.exempt], bool)


class Cells:
    """Answers for the cells of `facts`. A column that was not learned yet is learned when asked.

    Only the first `witnesses` rows of a table lend their cells to other rows, if that is given.
    """

    def __init__(
        self,
        facts: Facts,
        learned: CellModels | None = None,
        *,
        seed: int = 0,
        labels: Mapping[str, str] | None = None,
        witnesses: int | None = None,
    ) -> None:
        self.facts, self._witnesses = facts, witnesses
        self.labels = Labels(facts.labels if labels is None else labels)
        self.learned = CellModels(seed, {}, {}) if learned is None else learned
        self._lock = threading.RLock()
        self._tables: dict[str, TableClues] = {}
        self._clues: dict[str, Clues] = {}
        self._plain: dict[str, ColumnModel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Cells,
            (self.facts, self.learned),
            {"labels": self.labels, "_witnesses": self._witnesses},
        )

    def over(
        self, facts: Facts, *, labels: Mapping[str, str] | None = None, witnesses: int | None = None
    ) -> "Cells":
        """The same models for other rows."""
        learned = replace(
            self.learned, plans=dict(self.learned.plans), columns=dict(self.learned.columns)
        )
        return Cells(facts, learned, labels=labels, witnesses=witnesses)

    @cached_property
    def columns(self) -> dict[str, tuple[Table, Column]]:
        """By relation, the columns that can be learned: numbers, dates, and values that recur."""
        found: dict[str, tuple[Table, Column]] = {}
        for table in filter(None, [*self.facts.tables, loose_table(self.facts)]):
            for column in table.columns:
                is_usable = is_quantity(column) or (table.name != LOOSE and is_choice(column))
                if (is_usable and column.values.count()) or column.relation in self.learned.columns:
                    found.setdefault(column.relation, (table, column))
        return found

    def worth_learning(self) -> list[str]:
        """The columns with an empty cell. Many attributes with no table wait until asked for."""
        loose = [name for name, (table, _) in self.columns.items() if table.name == LOOSE]
        return [
            name
            for name in self.with_empty_cells()
            if name not in loose or len(loose) <= _MOST_LOOSE
        ]

    def with_empty_cells(self) -> list[str]:
        return [name for name, (_, column) in self.columns.items() if column.cells.has_nulls()]

    def learn(
        self, relations: Iterable[str], workers: WorkerPool = ALONE, stop: Stop = never
    ) -> None:
        """Learn these columns now, on this process's threads, until `stop` says that time is up."""
        waiting = [name for name in relations if name not in self.learned.columns]
        with progress("Learning columns", len(waiting)) as advance:

            def learn_one(relation: str) -> ColumnModel | None:
                found = None if stop() else self._learn(relation, as_empty=True)
                advance(note=relation)
                return found

            found = WorkerPool(workers.threads).map(learn_one, waiting)
        self.learned.columns.update(
            {name: each for name, each in zip(waiting, found, strict=True) if each}
        )

    def model(self, relation: str) -> ColumnModel:
        if relation not in self.learned.columns:
            self.learned.columns[relation] = self._learn(relation, as_empty=True)
        return self.learned.columns[relation]

    def quality_text(self, relation: str) -> str:
        own, is_date = self.model(relation), self.columns[relation][1].type == "date"
        quality, baseline, cells, _ = astuple(own.model.quality)
        if not cells:
            return "too few cells, or too few different ones, to tell how well it is predicted"
        if own.categories:
            right = f"{quality:.0%} of {cells:,} held-out cells come out right"
            return f"{right}; the commonest value gets {baseline:.0%}"
        error, plain = (wording.amount_text(each, is_date) for each in (quality, baseline))
        return f"{cells:,} held-out cells are off by {error} on average; the median by {plain}"

    def judge(self, relation: str, rows: Rows) -> tuple[ColumnModel, Clues, Shares]:
        """What tells stored cells as if they were empty: no part of it has seen the row's own."""
        if not (own := self.model(relation)).hiding.is_plain:
            if relation not in self._plain:
                self._plain[relation] = self._learn(relation, as_empty=False)
            own = self._plain[relation]
        return (
            own,
            self.clues(relation),
            np.eye(own.model.splits)[folds_of(rows, own.model.splits, self.learned.seed)],
        )

    def clues(self, relation: str) -> Clues:
        with self._lock:
            if relation not in self._clues:
                table, column = self.columns[relation]
                offered = self._table(table)
                denied = [(s, o) for s, r, o in self.facts.negatives if r == relation]
                clues = Clues(
                    offered.cells[relation],
                    offered.entities,
                    offered.features,
                    offered.ties,
                    None,
                    self._witnesses,
                )
                self._clues[relation] = selection.with_candidates(
                    clues.without(relation), denied, column.target == table.name
                )
            return self._clues[relation]

    def suggest(self, relation: str, first: int = 0) -> Suggestions:
        """For the empty cells from row `first` on."""
        own, clues = self.model(relation), self.clues(relation)
        rows = first + np.flatnonzero(self._is_empty(relation)[first:])
        exemptions, quality = self.exempt(relation), own.model.quality
        exempt = [each and each.reason for each in exemptions[rows].tolist()]
        applies = np.array([each.applies if each else 1 for each in exemptions[rows].tolist()])
        ends: list[Any]
        if own.categories:
            names, classes, chances = own.categories(clues, rows)
            values, chance, ends = np.array(names, object)[classes[:, 0]], chances[:, 0], [None] * 2
        else:
            assert own.numbers
            (values, *ends, _), chance = own.numbers(clues, rows), np.full(len(rows), COVERAGE)
            if any(each and each.is_not_yet for each in exemptions.tolist()):
                for place in np.flatnonzero((values + ends[1]) / 2 >= np.nanmax(clues.lent)):
                    exempt[place] = exempt[place] or "it may lie after the latest one in the table"
        left = None
        if not quality.is_better and None in exempt:
            usual = "median" if own.numbers else "commonest value"
            left = f"on held-out cells it does no better than its {usual}"
        return Suggestions(
            relation, rows, values, chance * applies, ends[0], ends[1], exempt, quality, left
        )

    def distribution(self, relation: str, rows: Rows, *, stored: bool = False) -> Distribution:
        """The likeliest categories of these cells. `stored` is as for `answers`."""
        own, clues, shares = self._sources(relation, rows, stored)
        assert own.categories
        return own.categories(clues, rows, shares)

    def exempt(self, relation: str) -> np.ndarray:
        """For each row, an `Exemption` if nothing belongs in its empty cell, and else None."""
        clues, (table, _) = self.clues(relation), self.columns[relation]
        if "exempt" not in clues.kept:
            offered, is_empty = self._table(table), self._is_empty(relation)
            reasons = np.full(len(table), None, object)
            if table.name == LOOSE:
                reasons[~selection.is_like_the_holders(clues)] = Exemption(
                    "nothing of its kind has one", 1.0
                )
            elif is_empty.any():
                cells = [name for name in offered.cells if name in clues.features]
                links = [column.relation for column in table.columns if column.type == "link"]
                for rows, reason in [
                    *emptiness.exemptions(
                        clues, cells, links, offered.ties.get(relation), is_empty, self.labels
                    )
                ][::-1]:
                    reasons[rows] = reason
            clues.kept["exempt"] = reasons
        return clues.kept["exempt"]

    def answers(
        self,
        relation: str,
        rows: Rows,
        values: Sequence[Any] = (),
        *,
        proofs: int = 1,
        stored: bool = False,
    ) -> Iterator[Answer]:
        """An answer with its reasons for each row. A category's are for the classes in `values`.

        With `stored`, the cells are not empty, and are told from everything but themselves.
        """
        own, clues, shares = self._sources(relation, rows, stored)
        for first in range(0, len(rows), _ANSWERS_AT_ONCE):
            some = slice(first, first + _ANSWERS_AT_ONCE)
            more = (proofs, self.labels, None if shares is None else shares[some])
            if own.numbers:
                yield from explaining.number_answers(own.numbers, clues, rows[some], *more)
            elif own.categories:
                yield from explaining.category_answers(
                    own.categories, clues, rows[some], list(values[some]), *more
                )

    def is_wanted(self, relation: str) -> Bool[np.ndarray, " rows"]:
        """Whether each row's cell is empty though something belongs there."""
        return self._is_empty(relation) & ~self.exempt(relation).astype(bool)

    def _sources(
        self, relation: str, rows: Rows, stored: bool
    ) -> tuple[ColumnModel, Clues, Shares | None]:
        return (
            self.judge(relation, rows)
            if stored
            else (self.model(relation), self.clues(relation), None)
        )

    def _is_empty(self, relation: str) -> Bool[np.ndarray, " rows"]:
        return self.columns[relation][1].cells.is_null().to_numpy()

    def _learn(self, relation: str, as_empty: bool) -> ColumnModel:
        """With `as_empty`, held-out cells are hidden in the patterns in which cells are empty."""
        (table, column), seed = self.columns[relation], self.learned.seed
        clues, hiding = selection.narrowed(self.clues(relation)), Hiding({}, None, 0.0)
        if as_empty and column.cells.has_nulls():
            cells = [name for name in self._table(table).cells if name in clues.features]
            hiding = Hiding.like_the_empty(clues, cells, self.is_wanted(relation))
        hidden, names = hiding.applied(clues), [relation, *clues.features, *clues.ties]
        sample = sample_of(hidden, seed)
        if is_quantity(column):
            return ColumnModel(None, number_learning.learn(hidden, sample, seed), names, hiding)
        return ColumnModel(category_learning.learn(hidden, sample, seed), None, names, hiding)

    def _table(self, table: Table) -> TableClues:
        with self._lock:
            if table.name not in self._tables:
                reached = []
                if table.name != LOOSE and len(self.facts.tables) > 1:
                    if table.name not in self.learned.plans:
                        self.learned.plans[table.name] = aggregates.plan(
                            self._database, table.name, most=_MOST_AGGREGATES
                        )
                    reached = aggregates.features(
                        self._database,
                        self.learned.plans[table.name],
                        table.name,
                        np.arange(len(table)),
                    )
                own = (self.learned.columns.get(column.relation) for column in table.columns)
                wanted = {name for each in own if each for name in each.clues}
                self._tables[table.name] = TableClues(
                    table, self.facts, reached, wanted, self._witnesses
                )
            return self._tables[table.name]

    @cached_property
    def _database(self) -> aggregates.Database:
        return aggregates.Database(self.facts.tables)
