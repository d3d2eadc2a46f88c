"""Running every check over every table, and turning the worst verdicts into doubts."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mollifier._runtime.progress import progress
from mollifier.datalog._answers.answer import Proof
from mollifier.datalog._answers.doubt import Doubt, Place, Repair
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._cells.gathering import LOOSE, loose_table
from mollifier.datalog._cells.slips import (
    across,
    dates,
    groups,
    learned,
    linking,
    numbers,
    patterns,
    reports,
    spelling,
    strays,
)
from mollifier.datalog._cells.slips.sheet import Fact, Finding, Sheet
from mollifier.datalog._graph.facts import Attribute
from mollifier.datalog._graph.measurements import Measurements
from mollifier.datalog._graph.schema import STATING
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Value
from mollifier.datalog._probability.slips import FLAGGED

_WORTH_EXPLAINING = 0.02  # The least chance of being wrong for which a cell gets a reason.


class Judged(NamedTuple):
    """A stored cell, by its place in its table, and the probability that it is right."""

    probability: float
    relation: str
    sheet: Sheet
    row: int


class Audit:
    """The verdicts on all stored cells. Reasons and repairs are only worked out for a `doubt`."""

    def __init__(self, cells: Cells) -> None:
        facts, labels, unsettled = cells.facts, cells.labels, []
        tables = filter(None, [*facts.tables, loose_table(facts)])
        self._sheets = [Sheet(table, facts, labels) for table in tables if len(table)]
        self._facts, self._labels = facts, labels
        by_name = {sheet.table.name: sheet for sheet in self._sheets}
        with progress("Judging the cells", 2 * len(self._sheets)) as advance:
            for sheet in self._sheets:
                strays.judge_swaps(sheet)
                for name, column in sheet.columns.items():
                    strays.judge_unreadable(sheet, name, by_name.get(column.target or ""))
                settled = _judge_choices(sheet)
                unsettled += [(sheet, name) for name in sheet.choices if name not in settled]
                advance()
            dated = [sheet for sheet in self._sheets if sheet.of_type("date")]
            self._links = dates.judge(
                dated, [*linking.by_keys(dated), *linking.by_facts(dated, facts)]
            )
            for sheet in self._sheets:
                numbers.judge(sheet)
                advance()
            across.judge(linking.by_keys([s for s in self._sheets if s.of_type("number")]))
            learned.judge(cells, unsettled)

    @property
    def relations(self) -> list[str]:
        return list(dict.fromkeys(name for sheet in self._sheets for name in sheet.columns))

    def worst(self, relations: Collection[str], top: int) -> list[Judged]:
        """The `top` most doubtful cells of these columns, the most doubtful first."""
        found = []
        for sheet in self._sheets:
            for name in (name for name in sheet.columns if name in relations):
                rows = sheet.columns[name].cells.is_not_null().arg_true().to_numpy()
                right = 1 - sheet.verdicts[name].wrong[rows]
                order = np.argsort(right, kind="stable")[:top]
                pairs = zip(right[order].tolist(), rows[order].tolist(), strict=True)
                found += [Judged(chance, name, sheet, row) for chance, row in pairs]
        return sorted(found, key=lambda each: each.probability)[:top]

    def links(self, relations: Collection[str]) -> list[Doubt]:
        """The facts of these relations that their ends' dates rule out, the most doubtful first."""
        return [
            Doubt(fact, 1 - wrong, found.conflicts, (), [found.reason], self._labels)
            for fact, wrong, found in sorted(self._links, key=lambda each: -each.wrong)
            if fact[1] in relations
        ]

    def count(self, relation: str, least: float) -> int:
        """How many cells of a column are wrong with at least this chance."""
        own = (sheet.verdicts[relation] for sheet in self._sheets if relation in sheet.columns)
        return sum(int(np.count_nonzero(each.wrong >= least)) for each in own)

    def trusted_values(self) -> dict[str, Attribute]:
        """The facts' numbers and dates, without those that are likelier wrong than right."""
        values = dict(self._facts.values)
        for sheet in self._sheets:
            for name in (name for name in sheet.columns if name in values):
                if len(rows := np.flatnonzero(sheet.verdicts[name].wrong > FLAGGED)):
                    kept = Measurements.of(values[name].of).without(sheet.table.rows.gather(rows))
                    values[name] = values[name]._replace(of=kept)
        return values

    def doubt(self, cell: Judged, proofs: int, is_explained: bool = True) -> Doubt:
        probability, name, sheet, row = cell
        table, place = sheet.table, None
        if table.name != LOOSE:
            place = Place(
                table.name, sheet.called(name), table.numbers[row], sheet.written(name, row)
            )
        is_explained = is_explained and 1 - probability >= _WORTH_EXPLAINING
        found = (sheet.verdicts[name].finding(row) if is_explained else None) or Finding("")
        chance = found.chance * (1 - probability)
        is_offered = found.repair is not None and chance > 0
        instead = [self._repair(cell, found, chance, proofs)] if is_offered else []
        fact, reasons = sheet.fact(name, row), [found.reason] if found.reason else []
        instead = [each for each in instead if each.fact != fact]
        return Doubt(fact, probability, found.conflicts, instead, reasons, self._labels, place)

    def _repair(self, cell: Judged, found: Finding, chance: float, proofs: int) -> Repair:
        _, name, sheet, row = cell
        assert found.repair is not None
        text, kind = found.text or sheet.text(name, found.repair), sheet.columns[name].type
        entity = str(found.repair) if kind in STATING else Value(text)
        fact = (sheet.table.rows[row], name, entity)
        premises = tuple(Derivation(atom, atom) for atom in map(_atom, found.grounds))
        derivation = Derivation(_atom(fact), None, found.rule, premises)
        shown = [Proof("cells", 1.0, 1.0, derivation, self._labels)] if premises else found.proofs
        value = found.repair if kind == "number" else text
        return Repair(
            entity,
            fact,
            chance,
            chance,
            False,
            shown[:proofs],
            labels=self._labels,
            value=value,
            text=text,
        )


def _judge_choices(sheet: Sheet) -> list[str]:
    """Returns the columns that need no model."""
    cleaned = {
        name: sheet.trusted[name]
        if sheet.columns[name].type == "link"
        else spelling.judge(sheet, name)
        for name in sheet.choices
    }
    for name in sheet.of_type("number") if cleaned else ():
        values = sheet.trusted[name]
        distinct = np.unique(values[is_known := ~np.isnan(values)])
        if len(distinct) < is_known.sum() / 2 and not (distinct % 1).any():  # Such as postcodes.
            cleaned[name] = np.where(is_known, distinct.searchsorted(values), np.nan)
    for name, column in sheet.columns.items():
        if column.type in ("category", "code"):
            patterns.judge(sheet, name)
    return [*groups.judge(sheet, cleaned), *reports.judge(sheet, cleaned)]


def _atom(fact: Fact) -> Atom:
    return Atom(fact[1], fact[::2])
