"""An answer of `_cells` as a forecast: with the values that its rules read, and the dated rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import CountedRule
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._cells.aggregates.database import Cell
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, plain_atoms
from mollifier.datalog._time.dates import date_text
from mollifier.datalog._time.outcomes.subjects import Subjects
from mollifier.errors import printable

_ROWS_PRINTED = 4


@dataclass(frozen=True, kw_only=True)
class RuleWithRows(CountedRule):
    """It prints what its rule read, and then a line for each of the latest `rows` behind that."""

    findings: Sequence[str]
    rows: Sequence[str]

    def _lines(self) -> Iterator[str]:
        first, *rest = map(printable, [*self.findings, *self.rows])
        yield f"  {self.share:4.0%}  {first}"
        yield from (" " * 8 + line for line in rest)


class Explainer:
    def __init__(self, subjects: Subjects) -> None:
        self._database, self._name = subjects.database, namer(subjects.labels)
        tables = self._database.tables.values()
        self._cells = {c.relation: Cell(t.name, c.name) for t in tables for c in t.columns}
        self._places = cache(self._find_places)

    def completed(self, answer: Answer, clues: Clues, example: int) -> Answer:
        """Each proof gains the values that its rule read, and the facts that date its rows."""
        proofs, rules = [], [replace(rule, clause=None, proofs=0) for rule in answer.rules]
        for place, (proof, rule) in enumerate(zip(answer.proofs, answer.rules, strict=False)):
            old = proof.derivation
            read = self._findings(old, clues, example)
            notes = [each for each in old.note.split("; ") if each and " such rows " not in each]
            findings, facts = [*read, *notes], [premise.goal for premise in old.premises]
            if isinstance(rule, CountedRule) and rule.tried:
                code = clues.target.categories.index(answer.fact[2])
                usual = np.mean(clues.target.values[clues.known] == code)
                record = f"{rule.right:,} of {rule.tried:,} such examples came out so"
                findings.append(f"{record}, against {usual:.0%} of all")
            dating = [each for fact in facts for each in self._dating(*self._row(fact))]
            premises = tuple(Derivation(fact, fact) for fact in dict.fromkeys([*facts, *dating]))
            new = replace(old, premises=premises, note="; ".join(findings))
            proofs.append(replace(proof, derivation=new))
            own = {each.name: getattr(rule, each.name) for each in fields(rule)}
            own["example"], lines = new, self._row_lines(facts, answer.fact[0])
            rules[place] = RuleWithRows(**own, findings=findings or [str(rule)], rows=lines)
        return replace(answer, proofs=proofs, rules=rules)

    def _findings(self, proof: Derivation, clues: Clues, example: int) -> list[str]:
        """The value of each feature that the proof's rule reads, unless its note gives that."""
        features = {each.body[0].predicate: each for each in clues.features.values()}
        phrases = (goal.predicate for goal in plain_atoms(proof.rule.body if proof.rule else ()))
        read = (features[each] for each in dict.fromkeys(phrases) if each in features)
        return [
            self._finding(f.words, f.values[example], f.categories)
            for f in read
            if f.words not in proof.note
        ]

    def _finding(self, words: str, value: float, categories: Sequence[str]) -> str:
        if np.isnan(value):
            return f"{words} is not known"
        if categories:
            return f"{words} is {self._name(categories[int(value)])}"
        if words.startswith("whether "):
            return f"{words}: {'yes' if value else 'no'}"
        return f"{words} is {float(f'{value:.3g}') if abs(value) < 100 else round(value):,.12g}"

    def _row_lines(self, facts: Sequence[Atom], subject: str) -> list[str]:
        """A line for each dated row, the latest first. Links to the subject go without saying."""
        rows: dict[tuple[float, str], list[str]] = {}
        for fact in facts:
            (table, row), (entity, value) = self._row(fact), map(str, fact.arguments)
            if np.isfinite(time := self._database.times[table][row]):
                cells = rows.setdefault((float(time), entity), [])
                if value != subject:
                    shown = self._name(value).removeprefix(f"{fact.predicate}=")
                    cells.append(f"{self._cells[fact.predicate].column} {shown}")
        told = {time for (time, _), cells in rows.items() if cells}
        latest = sorted((r for r in rows if rows[r] or r[0] not in told), key=lambda row: -row[0])
        return [
            f"  {date_text(time)}  {self._name(entity)}{': ' * bool(cells)}{', '.join(cells)}"
            for time, entity in latest[:_ROWS_PRINTED]
            for cells in [rows[time, entity]]
        ]

    def _dating(self, table: str, row: int) -> list[Atom]:
        """The cell that dates a row, after the links that lead to it."""
        database = self._database
        time = database.times[table][row]
        for cell in database.dated_by.get(table, []) if np.isfinite(time) else []:
            if (fact := database.fact(cell, row)) is None:
                continue
            if database.dating(table):
                return [fact]
            target, parent = database.target(cell), int(database.parents(cell)[row])
            if target != table and database.times[target][parent] == time:
                return [fact, *self._dating(target, parent)]
        return []

    def _row(self, fact: Atom) -> tuple[str, int]:
        table = self._cells[fact.predicate].table
        return table, self._places(table)[str(fact.arguments[0])]

    def _find_places(self, table: str) -> dict[str, int]:
        rows = self._database.tables[table].rows
        return dict(zip(rows.reverse(), range(len(rows) - 1, -1, -1), strict=True))
