"""The clauses that may belong in a program: each skeleton, with every choice of further goals.

The search is branch and bound. More goals cover fewer examples, so a body is dropped with all that
would grow from it once it covers too few true ones to beat the clauses that are kept.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from heapq import heappop, heappush, heappushpop
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from mollifier._runtime.deadline import Stop, never
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._language.syntax import Atom, Compound, Rule, Variable
from mollifier.datalog._learning.bias import Bias, Facts
from mollifier.datalog._learning.skeletons import (
    CALL,
    DIFFERENT,
    NEW,
    Literal,
    Skeleton,
    Skeletons,
    shape_of,
)

LONGEST_BODY = 6

_NAMES = "XYZWVUTSRQ"
_RECURSES = 1 << 300  # A goal's mark that is beyond those of all variables.
_STEP = 25  # The work of one `&` of two small sets of rows,
_ROWS_PER_WORK = 150  # and how many more rows add 1 to that.


class Candidate(NamedTuple):
    """A clause, and how many true and false examples it covers."""

    rule: Rule
    true: int
    false: int


class Aim(NamedTuple):
    """At `most` so many clauses of highest `gain` above `floor`. It rises with true examples.

    Only the `wanted` true examples count, and a clause must cover `least` of them.
    If predicates are `recursive`, a clause must use one.
    """

    gain: Callable[[int, int], float] = lambda true, false: true - false
    most: float = math.inf
    floor: float = -math.inf
    least: int = 1
    wanted: Bool[np.ndarray, " examples"] | None = None
    recursive: frozenset[Predicate] = frozenset()
    stop: Stop = never


class _Goal(NamedTuple):
    """A literal, the variables that it has as bits, and the rows that it leaves."""

    literal: Literal
    marks: int
    true: int
    false: int


class Refiner:
    """Bodies for one `head`, over the `known` facts of each predicate, with things as numbers."""

    def __init__(
        self,
        head: Predicate,
        examples: Facts,
        is_true: Bool[np.ndarray, " facts"],
        known: Mapping[Predicate, Facts],
        bias: Bias | None = None,
    ) -> None:
        self._head, self._is_true, self._bias = head, is_true, bias or Bias()
        self._order = np.argsort(~is_true, kind="stable")
        true = int(is_true.sum())
        self._skeletons = Skeletons(head, examples[self._order], true, known, self._bias)

    @property
    def work(self) -> int:
        """The rows that it has looked at, with a thousand for each look."""
        return self._skeletons.work

    def candidates(
        self, length: int, budget: float, false_share: float, aim: Aim | None = None
    ) -> list[Candidate]:
        """The safe clauses of so many goals that cover true examples and few false, best first."""
        self._aim, self._false_share = (aim := aim or Aim()), false_share
        self._wanted = (self._is_true if aim.wanted is None else aim.wanted)[self._order]
        self._kept: list[tuple[float, int, tuple[Literal, ...], int, int]] = []
        self._seen: set[Hashable] = set()
        self._total = int(self._wanted.sum())
        self._end = self.work + budget
        self._raise_floor(aim.floor)
        for skeleton in self._visited(length):
            self._search(skeleton, length - len(skeleton.literals))
        kept = sorted(self._kept, reverse=True)
        return [Candidate(self._rule(body), true, false) for _, _, body, true, false in kept]

    def _visited(self, length: int) -> Iterator[Skeleton]:
        """Small skeletons first, and among those, the ones whose parents gave good clauses."""
        queue, turns = [(0.0, 0, self._skeletons.root)], count(1)
        while queue and self.work < self._end and not self._aim.stop():
            skeleton = heappop(queue)[-1]
            if np.count_nonzero(skeleton.covered & self._wanted) < self._least:
                continue
            yield skeleton
            if len(skeleton.literals) + 1 < length:
                for child in self._skeletons.children(skeleton):
                    cost = len(child.literals) + math.log(child.size + 3 * CALL, 3)
                    heappush(queue, (cost - 2 * skeleton.promise, next(turns), child))

    def _search(self, skeleton: Skeleton, more: int) -> None:
        needs = self._needs(skeleton)
        literals = [
            (literal, self._marks(literal))
            for literal in self._skeletons.literals(skeleton.types)
            if literal not in skeleton.literals
        ]
        self._skeletons.work += _STEP * len(literals)
        if more == 1:
            literals = [(each, marks) for each, marks in literals if all(marks & n for n in needs)]
        most = max((sum(bool(marks & n) for n in needs) for _, marks in literals), default=0)
        if not literals or len(needs) > more * most:
            return
        self._skeleton, self._layout = skeleton, self._skeletons.layout(skeleton)
        self._spares = self._layout.of_examples(self._wanted).true
        self._step = _STEP + skeleton.size // _ROWS_PER_WORK
        goals = []
        for literal, marks in literals:
            if self.work > self._end:
                return
            goals.append(_Goal(literal, marks, *self._skeletons.rows(skeleton, literal)))
        self._extend(skeleton.literals, *self._layout.every, goals, needs, more)

    def _extend(
        self,
        body: tuple[Literal, ...],
        true: int,
        false: int,
        goals: list[_Goal],
        needs: list[int],
        more: int,
    ) -> None:
        """Add `more` goals to a body that holds of these rows. Each of `needs` must be marked.

        A goal that rules out no false row is of no use, unless it gives the head a value.
        """
        every, spares, useful = self._layout.every.true, self._spares, []
        unbound = sum(need for need in needs if need < 1 << self._head.arity or need == _RECURSES)
        if more == 1:
            for need in needs:
                goals = [goal for goal in goals if goal.marks & need]
        self._skeletons.work += self._step * (2 + len(goals))
        for literal, marks, its_true, its_false in goals:
            its_true &= true
            if its_true and (covered := (its_true + every & spares).bit_count()) >= self._least:
                its_false &= false
                if its_false == false and not marks & unbound:
                    continue
                if more == 1:
                    self._offer(body, literal, covered, its_false)
                else:
                    useful.append(_Goal(literal, marks, its_true, its_false))
        first = [goal for goal in useful if not needs or goal.marks & needs[-1]]
        others = [goal for goal in useful if needs and not goal.marks & needs[-1]]
        for place, goal in enumerate(first):
            if self.work < self._end and (goal.true + every & spares).bit_count() >= self._least:
                left = [need for need in needs if not goal.marks & need]
                rest = first[place + 1 :] + others
                self._extend((*body, goal.literal), goal.true, goal.false, rest, left, more - 1)

    def _offer(self, body: tuple[Literal, ...], last: Literal, true: int, false_rows: int) -> None:
        layout = self._layout
        false = (false_rows + layout.every.false & layout.spares.false).bit_count()
        self._skeletons.work += self._step
        merit = true / self._total * true / (true + false)
        self._skeleton.promise = max(self._skeleton.promise, merit)
        if false > self._false_share * (true + false):
            return
        if (gain := self._aim.gain(true, false)) <= self._floor:
            return
        self._skeletons.work += CALL
        if (key := shape_of(body := (*body, last), self._head.arity)) in self._seen:
            return
        self._seen.add(key)
        keep = heappush if len(self._kept) < self._aim.most else heappushpop
        keep(self._kept, (gain, -len(self._seen), body, true, false))
        if len(self._kept) == self._aim.most:
            self._raise_floor(self._kept[0][0])

    def _raise_floor(self, floor: float) -> None:
        counts = range(self._total + 1)
        enough = bisect_right(counts, floor, key=lambda true: self._aim.gain(true, 0))
        self._floor, self._least = floor, max(self._aim.least, enough)

    def _needs(self, skeleton: Skeleton) -> list[int]:
        """What further goals must mark: unused variables of the head, and of each goal."""
        used = Counter(term for _, terms in skeleton.literals for term in set(terms))
        recurses = any(predicate in self._aim.recursive for predicate, _ in skeleton.literals)
        needs = [_RECURSES] if self._aim.recursive and not recurses else []
        needs += [1 << variable for variable in range(self._head.arity) if not used[variable]]
        known = self._head.arity
        for _, terms in skeleton.literals:
            new, known = range(known, max(terms) + 1), max(terms) + 1
            if all(used[variable] == 1 for variable in new):
                needs.append(sum(1 << variable for variable in new))
        return needs

    def _marks(self, literal: Literal) -> int:
        """A test leaves the head's variables unmarked, since it gives them no value."""
        predicate, terms = literal
        first = self._head.arity if self._is_test(predicate) else 0
        marks = sum(1 << term for term in set(terms) if term >= first)
        return marks + _RECURSES * (predicate in self._aim.recursive)

    def _is_test(self, predicate: Predicate) -> bool:
        return predicate == DIFFERENT or predicate in self._bias.tests

    def _in_reading_order(self, body: tuple[Literal, ...]) -> tuple[Literal, ...]:
        """Outward from the head's first variable. Tests come last, where Prolog has the values."""
        reached, waiting, ordered = [0], list(body), []

        def lateness(literal: Literal) -> tuple[bool, bool, bool, int]:
            predicate, terms = literal
            places = [reached.index(term) for term in terms if term in reached]
            is_apart = not places and all(t == NEW or t >= self._head.arity for t in terms)
            opens = terms[0] not in reached or len(places) < len(terms)
            return self._is_test(predicate), is_apart, opens, -max(places, default=-1)

        while waiting:
            ordered.append(literal := min(waiting, key=lateness))
            waiting.remove(literal)
            reached += [term for term in literal[1] if term not in (NEW, *reached)]
        return tuple(ordered)

    def _rule(self, body: tuple[Literal, ...]) -> Rule:
        head, lone, body = range(self._head.arity), count(1), self._in_reading_order(body)
        uses = Counter([*head, *(term for _, terms in body for term in terms)])
        shared = [term for term in uses if term != NEW and uses[term] > 1]
        names = {term: _NAMES[n] if n < len(_NAMES) else f"X{n}" for n, term in enumerate(shared)}
        goals: list[Atom] = []
        for predicate, terms in body:
            own = tuple(Variable(names.get(term) or f"_#{next(lone)}") for term in terms)
            is_atom = predicate != DIFFERENT
            goals.append(Atom(predicate.name, own) if is_atom else Compound.of("\\=", *own))
        return Rule(Atom(self._head.name, tuple(Variable(names[v]) for v in head)), tuple(goals))
