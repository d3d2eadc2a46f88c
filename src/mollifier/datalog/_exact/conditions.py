"""Built-in goals. Each is a relation whose rows are worked out when a join first asks for them."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from mollifier._runtime.progress import log
from mollifier.datalog._exact.database import Body, Condition, Database, Predicate, variables_of
from mollifier.datalog._language import arithmetic
from mollifier.datalog._language.syntax import Compound, Term, span_of
from mollifier.errors import MollifierError, SourceError

Matcher = Callable[[Body, Sequence[str], Sequence[str], Collection[int]], Collection[int]]

# A number costs as much memory as a few facts, and where each takes a round to find, as much time
# as fifty. Rules that count for ever should be stopped within seconds.
_FACTS_PER_NUMBER = 10
_FACTS_PER_ROUND = 50


class TooManyFacts(MollifierError):
    """Rules derive more facts, or one body has more partial matches, than the limit allows."""


class Item(NamedTuple):
    """One solution inside a negation or an aggregate, and what it contributes to the latter."""

    body: Body
    bindings: dict[str, int]
    contribution: str


class Conditions:
    """Answers built-in goals, with `matches` for the goals inside them.

    Over `uncertain` predicates it gives every result that some choice of their facts would.
    """

    def __init__(
        self, database: Database, matches: Matcher, uncertain: Container[Predicate], limit: int
    ) -> None:
        self._database = database
        self._matches = matches
        self._uncertain = uncertain
        self._limit = limit
        room = (1 << database.packing.bits) - 1
        self._most = min(room, len(database.constants) + limit // _FACTS_PER_NUMBER + 1)
        self._growths = 0
        self._warned: set[Compound] = set()

    def is_uncertain(self, condition: Condition) -> bool:
        return any(goal.predicate in self._uncertain for goal in condition.atoms)

    def rows(self, condition: Condition, keys: Collection[int]) -> Collection[int]:
        """For rows of the values that a goal needs, those that pass, each with its result."""
        if condition.goal.predicate == "\\+":
            needs, bodies = condition.needs, [] if self.is_uncertain(condition) else condition.inner
            return set(keys).difference(*(self._matches(b, needs, needs, keys) for b in bodies))
        database, before = self._database, len(self._database.constants)
        bits, rows = database.packing.bits, []
        try:
            for key, result in self._results(condition, keys):
                rows.append(key if result is None else key << bits | database.number(result))
                if len(database.constants) > self._most or len(rows) > self._limit:
                    raise self._endless(condition, self._limit // _FACTS_PER_NUMBER, "numbers")
        except arithmetic.NumberTooLargeError:
            raise too_large(condition) from None
        self._growths += len(database.constants) > before
        if self._growths > self._limit // _FACTS_PER_ROUND + 1:
            raise self._endless(condition, self._limit // _FACTS_PER_ROUND, "rounds of new numbers")
        return rows

    def items(self, condition: Condition, keys: Collection[int]) -> dict[int, list[Item]]:
        """The solutions of the goals inside a condition, for each row of the values it needs."""
        packing, function = self._database.packing, condition.goal.parts[0]
        items: dict[int, list[Item]] = {key: [] for key in keys}
        for body in condition.inner:
            names = list(dict.fromkeys([*condition.needs, *variables_of(body)]))
            shift = packing.bits * (len(names) - len(condition.needs))
            for row in sorted(self._matches(body, names, condition.needs, keys)):
                bindings, part = dict(zip(names, packing.values(row, len(names)), strict=True)), ""
                if condition.result is not None and isinstance(function, Compound):
                    try:
                        part = arithmetic.contribution(function, self._named(bindings.items()))
                    except ArithmeticError as error:
                        self._warn(condition, error)
                        continue
                items[row >> shift].append(Item(body, bindings, part))
        return items

    def _results(
        self, condition: Condition, keys: Collection[int]
    ) -> Iterator[tuple[int, str | None]]:
        if condition.inner:
            for key, items in self.items(condition, keys).items():
                totals = self._totals(condition, [item.contribution for item in items])
                yield from ((key, total) for total in totals if total is not None)
            return
        for key in keys:
            values = self._database.packing.values(key, len(condition.needs))
            try:
                bindings = self._named(zip(condition.needs, values, strict=True))
                yield from ((key, result) for result in computed(condition, bindings))
            except ArithmeticError as error:
                self._warn(condition, error)

    def _totals(self, condition: Condition, parts: list[str]) -> Iterable[str | None]:
        function = condition.function
        if not self.is_uncertain(condition):
            return [arithmetic.aggregate(function, parts)]
        totals, work = {arithmetic.aggregate(function, []): None}, 0
        for part in parts:
            totals |= {arithmetic.aggregate(function, [total, part]): None for total in totals}
            if (work := work + len(totals)) > self._limit // _FACTS_PER_NUMBER:
                raise self._endless(condition, self._limit // _FACTS_PER_NUMBER, "partial totals")
        return totals

    def _named(self, bindings: Iterable[tuple[str, int]]) -> dict[str, str]:
        return {name: self._database.constants[value] for name, value in bindings}

    def _warn(self, condition: Condition, error: ArithmeticError) -> None:
        if condition.goal not in self._warned:
            self._warned.add(condition.goal)
            warn(condition, error)

    def _endless(self, condition: Condition, most: int, what: str) -> TooManyFacts:
        problem = f"this goal goes past the limit of {most:,} {what}"
        hint = "If the rule feeds itself, give it a bound, as in `X < 100`. Or raise --max-facts."
        return TooManyFacts(str(SourceError(problem, span_of(condition.goal), hint)))


def computed(condition: Condition, bindings: arithmetic.Bindings) -> Iterable[str | None]:
    """The results of a goal with no goals inside it. A test that passes has the one result None."""
    goal = condition.goal
    if goal.predicate == "is":
        return [arithmetic.numeral(arithmetic.value(goal.parts[1], bindings))]
    if goal.predicate == "=":
        return [arithmetic.name_of(goal.parts[goal.parts[0] == condition.result], bindings)]
    if goal.predicate in ("succ", "plus"):
        return _missing_part(goal, condition.result, bindings)
    if goal.predicate != "between":
        return [None] * arithmetic.holds(goal, bindings)
    known = goal.parts if condition.result is None else goal.parts[:2]
    low, high, *tested = (arithmetic.value(part, bindings) for part in known)
    if not (isinstance(low, int) and isinstance(high, int)):
        raise ArithmeticError(f"{low} and {high} are not both whole numbers")
    if tested:
        return [None] * (isinstance(tested[0], int) and low <= tested[0] <= high)
    return map(str, range(low, high + 1))


def _missing_part(goal: Compound, result: Term | None, bindings: arithmetic.Bindings) -> list[str]:
    """The argument of `plus(A, B, Sum)` or `succ(A, Next)` that the others give."""
    parts = list(goal.parts)
    if goal.predicate == "succ":
        parts.insert(1, Compound.of("abs", "1"))
    place = max(place for place, part in enumerate(parts) if part == result)
    one, other = (arithmetic.value(part, bindings) for part in parts[:place] + parts[place + 1 :])
    found = one + other if place == 2 else other - one
    if goal.predicate == "succ" and min(one, found) < 0:
        return []
    return [arithmetic.numeral(found)]


def too_large(condition: Condition) -> SourceError:
    problem = f"this makes a number past the limit of {arithmetic.MAX_DIGITS:,} digits"
    hint = "If the rule feeds itself, give it a bound, as in `X < 100`."
    return SourceError(problem, span_of(condition.goal), hint)


def warn(condition: Condition, error: ArithmeticError) -> None:
    span = span_of(condition.goal)
    log.warning("%s:%d: `%s` skips some values: %s.", span.name, span.line, condition.goal, error)
