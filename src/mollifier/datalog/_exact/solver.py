"""Semi-naive evaluation: each round joins only what the round before found with the rest."""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat

from mollifier.datalog._exact.conditions import Conditions, TooManyFacts
from mollifier.datalog._exact.database import Body, Clause, Database, Goal, Predicate
from mollifier.datalog._exact.plans import Plan, Step, join_order, make_plan
from mollifier.datalog._exact.rows import Relation
from mollifier.datalog._language.syntax import Rule, span_of

MAX_FACTS = 10_000_000

_FAN_OUT = 3  # With more results than this to a match, it pays to merge them before packing them.
_BATCH = 1 << 15  # How many results are made between checks of the limit.


@dataclass
class _Reader:
    """A clause that applies to the new rows of the goal at one position."""

    clause: Clause
    position: int
    plan: Plan | None = None


class Solver:
    """All that `clauses` derive, in all or in so many `rounds`. Stored facts are left as they were.

    Over `uncertain` predicates, negation and aggregates give all that is possible.
    """

    def __init__(
        self,
        database: Database,
        clauses: Sequence[Clause],
        limit: int,
        rounds: int | None = None,
        strata: Mapping[Predicate, int] | None = None,
        uncertain: Container[Predicate] = (),
    ) -> None:
        self.database = database
        self.limit = limit
        self.derived = {clause.head.predicate for clause in clauses}
        self.relations = defaultdict(Relation, database.stored)
        for predicate in sorted(self.derived):  # A set's order would change proofs between runs.
            self.relations[predicate] = Relation(self.relations[predicate].rows)
        self.conditions = Conditions(database, self.matches, uncertain, limit)
        self._asked: defaultdict[Predicate, set[int]] = defaultdict(set)
        self._plans: dict[tuple[Goal, Body], Plan] = {}
        self._round = 1
        self._count = 0
        # Where each relation ended as this round began, and as the one before it did.
        self._end: defaultdict[Predicate, int] = defaultdict(int)
        self._old_end: dict[Predicate, int] = {}
        self._saturate(clauses, strata or {}, math.inf if rounds is None else rounds)

    def matches(
        self,
        goals: Sequence[Goal],
        terms: Sequence[int | str],
        given: Sequence[str] = (),
        keys: Collection[int] = (0,),
        source: Rule | None = None,
    ) -> Collection[int]:
        """The distinct rows of `terms` for which all the goals hold.

        The variables that are `given` take only the values in the rows `keys`.
        """
        seeded = bool(given) or not goals or any(goal.predicate.condition for goal in goals)
        body = (_unnamed(given), *goals) if seeded else tuple(goals)
        clause = Clause(_unnamed(terms), body, source)
        if (plan := self._plans.get(clause[:2])) is None:
            order = join_order(body, (), self.derived, first=0 if seeded else None)
            plan = self._plans[clause[:2]] = make_plan(clause, order, self.database.packing)
        start = plan.steps[0].predicate
        rows = list(keys) if seeded else self.relations[start].rows[: self._end[start]]
        found = _scan(plan.steps[0], rows)
        for step in plan.steps[1:]:
            found = self._gather(clause, step, found, lagging=False)
        return plan.head(found)

    def answer(self, predicate: Predicate, rows: Iterable[int]) -> None:
        """Give a built-in goal's relation all it holds for the needed values in these rows."""
        condition, relation = predicate.condition, self.relations[predicate]
        assert condition
        shift = 0 if condition.result is None else self.database.packing.bits
        if keys := {row >> shift for row in rows} - self._asked[predicate]:
            self._asked[predicate] |= keys
            relation.add(self.conditions.rows(condition, keys), 0)
            self._end[predicate] = len(relation.rows)

    def _saturate(
        self, clauses: Sequence[Clause], strata: Mapping[Predicate, int], rounds: float
    ) -> None:
        """A clause that denies or aggregates a predicate waits until that stratum is done.

        Earlier clauses stay at work, since later goals may yet ask more of them.
        """
        readers: defaultdict[Predicate, list[_Reader]] = defaultdict(list)
        waiting = defaultdict(list)
        for clause in clauses:
            if conditions := [c for goal in clause.body if (c := goal.predicate.condition)]:
                after = (strata.get(a.predicate, 0) + 1 for c in conditions for a in c.atoms)
                waiting[max(after, default=0)].append(clause)
            elif clause.body:
                _enlist(clause, readers)
            else:
                row = self.database.packing.row(map(int, clause.head.terms))
                self.relations[clause.head.predicate].add([row], 0)
        self._run(readers, list(self.relations), rounds)
        for _, stratum in sorted(waiting.items()):
            for clause in stratum:  # What it needs is no longer news, so it starts on everything.
                head, body, source = clause
                self._add(clause, self.matches(body, head.terms, source=source))
                _enlist(clause, readers)
            self._round += 1
            self._run(readers, [clause.head.predicate for clause in stratum], rounds)

    def _run(
        self, readers: Mapping[Predicate, list[_Reader]], grown: list[Predicate], rounds: float
    ) -> None:
        while (news := self._begin_round(grown)) and self._round <= rounds:
            grown = []
            for predicate, rows in news.items():
                for reader in readers.get(predicate, ()):
                    clause, position = reader.clause, reader.position
                    if self._can_match(clause.body, position):
                        if reader.plan is None:
                            order = join_order(clause.body, (), self.derived, first=position)
                            reader.plan = make_plan(clause, order, self.database.packing)
                        self._apply(clause, reader.plan, rows)
                        grown.append(clause.head.predicate)
            self._round += 1

    def _begin_round(self, grown: list[Predicate]) -> dict[Predicate, list[int]]:
        """The rows that the last round found."""
        news, self._old_end = {}, {}
        for predicate in grown:
            rows, end = self.relations[predicate].rows, self._end[predicate]
            if len(rows) > end:
                news[predicate] = rows[end:]
                self._old_end[predicate], self._end[predicate] = end, len(rows)
        return news

    def _can_match(self, body: Sequence[Goal], first: int) -> bool:
        for position, goal in enumerate(body):
            if not (self._end[goal.predicate] or goal.predicate.condition):
                return False
            if position < first and self._old_end.get(goal.predicate) == 0:
                return False
        return True

    def _apply(self, clause: Clause, plan: Plan, news: list[int]) -> None:
        """Derive what follows from new rows for the plan's first goal.

        Goals to its left see only older rows, so that no combination is tried twice.
        """
        relation = self.relations[clause.head.predicate]
        first, *rest = plan.steps
        found = _scan(first, news)
        for step in rest[:-1]:
            found = self._gather(clause, step, found, step.position < first.position)
        batches: Iterator[Collection[int]] = iter([found])
        if rest:
            room = self.limit - self._count + len(relation.rows)
            batches = self._join(clause, rest[-1], found, rest[-1].position < first.position, room)
        for batch in batches:
            self._add(clause, plan.head(batch))

    def _add(self, clause: Clause, rows: Collection[int]) -> None:
        self._count += self.relations[clause.head.predicate].add(rows, self._round)
        if self._count > self.limit:
            raise too_many(clause.source, self.limit)

    def _gather(
        self, clause: Clause, step: Step, found: Collection[int], lagging: bool
    ) -> set[int]:
        gathered: set[int] = set()
        for batch in self._join(clause, step, found, lagging, self.limit):
            gathered.update(batch)
            if len(gathered) > self.limit:
                raise too_many(clause.source, self.limit)
        return gathered

    def _join(
        self, clause: Clause, step: Step, found: Collection[int], lagging: bool, room: int
    ) -> Iterator[list[int]]:
        """The matches that one more goal leaves, a batch at a time."""
        relation, keep = self.relations[step.predicate], step.keep
        if step.predicate.condition:
            self.answer(step.predicate, step.key(found))
            lagging = False
        if step.check:
            round_of, before = relation.rounds.get, self._round - lagging
            keyed = zip(found, step.key(found), strict=True)
            yield [row & keep for row, key in keyed if round_of(key, before) < before]
            return
        end = self._end[step.predicate]
        lagging = lagging and step.predicate in self.derived
        old_end = self._old_end.get(step.predicate, end)
        index = relation.index(step.view, old_end if lagging else end, lagging)
        options: Iterable[Sequence[int]] = map(index.values.get, step.key(found), repeat(()))
        if not index.forks:
            pairs = zip(found, options, strict=True)
            yield [row & keep | values[0] for row, values in pairs if values]
            return
        options = list(options)
        results = sum(map(len, options))
        if results > room and not step.merges:
            raise too_many(clause.source, self.limit)
        extend = _merged if results > _FAN_OUT * len(found) else _spread
        yield from extend(zip(found, options, strict=True), keep)


def _enlist(clause: Clause, readers: defaultdict[Predicate, list[_Reader]]) -> None:
    for position, goal in enumerate(clause.body):
        readers[goal.predicate].append(_Reader(clause, position))


def too_many(rule: Rule | None, limit: int) -> TooManyFacts:
    where = "the query"
    if rule:
        span = span_of(rule.head)
        where = f"{span.name}:{span.line}: the rule for {Predicate.of(rule.head)}"
    return TooManyFacts(
        f"{where} goes past the limit of {limit:,} derived facts. Check that its goals share "
        "variables, ask a narrower query, or raise --max-facts."
    )


def _unnamed(terms: Sequence[int | str]) -> Goal:
    return Goal(Predicate("", len(terms)), tuple(terms))


def _scan(step: Step, rows: Sequence[int]) -> Collection[int]:
    """The distinct matches of a plan's first goal."""
    view = step.view
    if view.key:
        rows = [row for row in rows if row & view.key == step.key.constant]
    found = view.value(view.admitted(rows))
    return set(found) if view.lossy else found


def _spread(pairs: Iterator[tuple[int, Sequence[int]]], keep: int) -> Iterator[list[int]]:
    """The results of a join, from each match and the values that extend it."""
    for first in pairs:
        batch = chain([first], islice(pairs, _BATCH))
        yield [row & keep | value for row, values in batch for value in values]


def _merged(pairs: Iterator[tuple[int, Sequence[int]]], keep: int) -> Iterator[list[int]]:
    """The distinct results of a join. Only matches that keep the same values can give the same."""
    groups = defaultdict(list)
    for row, values in pairs:
        groups[row & keep].append(values)
    batch: list[int] = []
    for kept, lists in groups.items():
        batch += [kept | value for value in set().union(*lists)]
        if len(batch) > _BATCH:
            yield batch
            batch = []
    yield batch
