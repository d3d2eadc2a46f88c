"""Examples from a rule: did it hold of the rows that are dated in a span?"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from mollifier.datalog._cells.aggregates.database import Cell, Places, Times
from mollifier.datalog._cells.aggregates.timeline import ALWAYS
from mollifier.datalog._exact import MAX_FACTS
from mollifier.datalog._exact.cases import BUILT_IN
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._graph.schema import STATING, Column, Table
from mollifier.datalog._language.parser import Question, parse_question
from mollifier.datalog._language.syntax import NUMERAL, Atom, Variable, plain_atoms, span_of
from mollifier.datalog._programs.program import answers
from mollifier.datalog._time.dates import DAY, day_after
from mollifier.datalog._time.outcomes.examples import YES_OR_NO, Examples
from mollifier.datalog._time.outcomes.subjects import Kind, Subjects, names_in
from mollifier.errors import MollifierError, SourceError

_ASKED = "is asked about"  # Holds of the entities whose outcome is wanted.
_MOST_EXAMPLES = 60_000
_FEWEST_DATES = 16  # At which examples are made.
_MOST_DATES = 120
_DORMANT = 0.15  # Examples of the long silent, for each of the active.
_OVERLAP = 4  # At most this many spans hold any one moment.


class OutcomeRule:
    """Clauses whose last head is `outcome(Entity)`, or `outcome(Entity, Value)`."""

    def __init__(self, text: str, tables: Sequence[Table]) -> None:
        question = parse_question(text)
        if not question.rules or not question.rules[-1].body:
            raise MollifierError(f"{text!r} is no rule. Write it as outcome(X) :- goals.")
        self.head = head = question.rules[-1].head
        if len(head.arguments) not in (1, 2) or not isinstance(head.arguments[0], Variable):
            raise SourceError(
                "an outcome needs a variable for its entity, and perhaps one more for its value",
                span_of(head),
                "Write busy(C) :- … for yes or no, or spends(C, Total) :- … for a value.",
            )
        # Each clause for the outcome is about the entities asked for, so it may be a bare denial.
        self._rules = [
            replace(rule, body=(Atom(_ASKED, rule.head.arguments[:1]), *rule.body))
            if rule.head.predicate == head.predicate
            else rule
            for rule in question.rules
        ]
        self._tables = {table.name for table in tables}
        self._columns = {c.relation: (t, c) for t in tables for c in t.columns}
        defined = {rule.head.predicate for rule in question.rules}
        self._read = []
        for goal in plain_atoms(goal for rule in question.rules for goal in rule.body):
            if goal.predicate in defined or (goal.predicate, len(goal.arguments)) in BUILT_IN:
                continue
            if goal.predicate not in self._columns or len(goal.arguments) != 2:
                hint = "A goal is a column, with a row and its cell, as in 'orders.total'(O, T)."
                hint += suggestion(goal.predicate, self._columns)
                raise SourceError(f"{goal} is about no column", span_of(goal), hint)
            self._read.append(goal)
        self._check_constants()

    def kind(self) -> Kind:
        """What the head's entity stands for, by the first column that it is used with."""
        wanted = [(self.head.predicate, 0)]
        for predicate, place in wanted:  # It grows as the entity is handed to other clauses.
            for rule in (rule for rule in self._rules if rule.head.predicate == predicate):
                for goal in plain_atoms(rule.body):
                    if rule.head.arguments[place] not in goal.arguments:
                        continue
                    own = (goal.predicate, goal.arguments.index(rule.head.arguments[place]))
                    if goal in self._read:
                        table, column = self._columns[goal.predicate]
                        if not own[1] or column.target in self._tables:
                            return Kind(str(column.target) if own[1] else table.name)
                        return Kind(table.name, column.name)
                    wanted += [own] * (own not in wanted)
        raise SourceError(
            f"no column says what {self.head.arguments[0]} stands for",
            span_of(self.head),
            "Use it in a goal such as 'orders.customer_id'(_, C).",
        )

    def outcomes(self, subjects: Subjects, rows: Places, start: float, end: float) -> list:
        """For each of these rows, its value or None. Where there is no value, True or None."""
        entities = subjects.table.rows.gather(rows).to_list()
        asked = [[_ASKED, entity] for entity in entities]
        theory = Theory([*self._rules, asked, *self._facts(subjects, start, end)], quiet=True)
        goal = Atom(self.head.predicate, tuple(map(Variable, "EV"[: len(self.head.arguments)])))
        found: dict[str, str | bool] = {}
        for solution in answers(theory, Question((goal,)), MAX_FACTS, proofs=False):
            entity, value = solution["E"], solution.get("V", True)
            if found.setdefault(entity, value) != value:
                raise MollifierError(
                    f"the rule gives {entity!r} two outcomes in one span: {found[entity]!r} and "
                    f"{value!r}. Gather them with aggregate_all, or drop the value from its head."
                )
        return [found.get(entity) for entity in entities]

    def holds_of_nothing(self, subjects: Subjects, time: float) -> bool:
        """Whether it is mostly true where nothing happens at all, as "stops buying" is."""
        rows = subjects.existing(time)[:1000]
        return 2 * self.outcomes(subjects, rows, time, time).count(True) > len(rows)

    def _facts(self, subjects: Subjects, start: float, end: float) -> Iterator[list[list[str]]]:
        seen = _rows_seen(subjects, start, end)
        for relation in dict.fromkeys(goal.predicate for goal in self._read):
            table, column = self._columns[relation]
            rows = np.flatnonzero(seen[table.name])
            if column.type == "date":  # A date in a cell is something that happens on that day.
                dates = subjects.database.coded(Cell(table.name, column.name)).values
                rows = np.flatnonzero((start <= dates) & (dates < end))
            is_subject = subjects.kind == Kind(table.name, column.name)
            texts = names_in(column) if is_subject else _texts(column)
            cells = pl.DataFrame({"row": table.rows, "value": texts})[rows]
            cells = cells.explode("value") if column.type == "list" else cells
            yield [[relation, *cell] for cell in cells.drop_nulls().iter_rows()]

    def _check_constants(self) -> None:
        """Refuse a constant that no cell has, as the rule could then never hold."""
        for goal in self._read:
            column, value = self._columns[goal.predicate][1], goal.arguments[1]
            if isinstance(value, str) and column.type in ("category", "link"):
                known = column.values.drop_nulls().unique().to_list()
                if value not in known:
                    hint = suggestion(value, known).strip()
                    raise SourceError(
                        f"no cell of {goal.predicate} is {value!r}", span_of(goal), hint
                    )


def examples(
    rule: OutcomeRule, subjects: Subjects, within: float, silence: float, seed: int
) -> Examples:
    """At evenly spaced dates, for the entities that had been silent no longer than `silence`.

    A few of the others are among them, so that a question about one of those is answered well.
    """
    generator, dates = np.random.default_rng(seed), _dates(subjects, within)
    rows, times, found = [], [], []
    for time in dates.tolist():
        some = subjects.existing(time)
        some = generator.permutation(some)
        if np.isfinite(silence):
            is_active = subjects.silences(some, np.full(len(some), time)) <= silence
            dormant = some[~is_active][: 1 + int(_DORMANT * is_active.sum())]
            some = generator.permutation(np.append(some[is_active], dormant))
        some = np.sort(some[: _MOST_EXAMPLES // len(dates)])
        rows.append(some)
        times.append(np.full(len(some), time))
        found += rule.outcomes(subjects, some, time, time + within)
    classes, values = YES_OR_NO, np.array([value is True for value in found], float)
    if len(rule.head.arguments) == 2:
        classes = sorted({value for value in found if value is not None})
        if all(re.fullmatch(NUMERAL, each) for each in classes):
            classes, values = [], np.array(found, float)
        else:
            places = {name: place for place, name in enumerate(classes)}
            values = np.array([places.get(value) for value in found], float)
    own = np.concatenate([np.empty(0, int), *rows]), np.concatenate([np.empty(0), *times])
    return Examples(rule.head.predicate, classes, *own, values).at(~np.isnan(values))


def _dates(subjects: Subjects, within: float) -> Times:
    """Back from the last date whose span has ended."""
    unit = DAY if within >= DAY else within
    first, last = subjects.dates[0], subjects.dates[-1]
    last = (day_after(last) if within >= DAY else last) - within
    count = np.clip(_MOST_EXAMPLES // max(1, len(subjects.table)), _FEWEST_DATES, _MOST_DATES)
    stride = np.ceil(max((last - first) / count, within / _OVERLAP) / unit) * unit
    return np.arange(last, first, -stride)[::-1]


def _rows_seen(subjects: Subjects, start: float, end: float) -> dict[str, np.ndarray]:
    """The rows of a span, those with no date, the subjects so far, and all that these point to."""
    database = subjects.database
    seen = {
        name: (times == ALWAYS) | ((start <= times) & (times < end))
        for name, times in database.times.items()
    }
    seen[subjects.table.name] |= database.times[subjects.table.name] < end
    links = [link for name in seen for link in database.links_from(name)]
    for _ in range(min(3, len(seen))):
        for link in links:
            parents = database.parents(link)[seen[link.table]]
            seen[database.target(link)][parents[parents >= 0]] = True
    return seen


def _texts(column: Column) -> pl.Series:
    if column.type == "number":
        return column.values.cast(pl.String).str.strip_suffix(".0")
    return column.values if column.type in STATING else column.cells
