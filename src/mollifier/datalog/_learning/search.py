"""A beam search for the program that is shortest, counting its mistakes as part of its length.

A step adds one clause. The exact solver judges each program as a whole, so a recursive clause gets
credit for all that follows from it, and needs no example of each step on the way.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mollifier._runtime.deadline import Deadline
from mollifier.datalog._exact import MAX_FACTS, TooManyFacts
from mollifier.datalog._exact.cases import Cases
from mollifier.datalog._exact.database import Database, Predicate
from mollifier.datalog._exact.solver import Solver
from mollifier.datalog._language.syntax import Atom, Choice, Rule
from mollifier.datalog._learning.clauses import LONGEST_BODY, Facts, Refiner
from mollifier.datalog._learning.worlds import World, apart

_MISTAKE = 3  # In atoms of program. One example can pay for a short clause, but not a long one.
_FALSE_SHARE = 0.2  # Of the examples that a clause covers, allowing for wrong labels.
_BEAM = 3
_TRIED = 40  # Clauses of each length, recursive and not, that the solver judges in one step.
_WORK = 5e7  # For the clauses of one length in one step: a second or two.
_EXAMPLES = 1000  # True and false, to grow bodies against. The solver's judgement uses them all.


class _Judged(NamedTuple):
    cost: tuple[int, int]  # Its length with mistakes, then how many goals recurse.
    mistakes: int
    rules: tuple[Rule, ...]
    derived: dict[Predicate, set[int]]


def search(worlds: Sequence[World], deadline: Deadline, seed: int) -> list[Rule]:
    """Longer bodies are tried only while the best program still makes mistakes."""
    task = _Task(apart(worlds), seed)
    best = empty = task.judged(())
    for length in range(1, LONGEST_BODY + 1):
        beam, seen = [empty], {frozenset[Rule]()}
        while beam and not deadline.is_up():
            steps = []
            for program in beam:
                for rule in task.candidates(program, length):
                    if (key := frozenset([*program.rules, rule])) not in seen and deadline.left():
                        seen.add(key)
                        step = task.judged((*program.rules, rule))
                        steps += [step] if step.cost < program.cost else []
            beam = _leading(steps)
            best = min([best, *map(task.pruned, beam)], key=lambda each: each.cost)
            if not best.mistakes and all(
                each.cost >= best.cost or not each.mistakes for each in beam
            ):
                break
        if not best.mistakes and _size(best.rules) <= 2 * length + 4:
            break
    return task.weighted(best.rules)


def _leading(programs: list[_Judged]) -> list[_Judged]:
    """The best few that derive different facts, and the shortest, which may be a base case."""
    kept: list[_Judged] = []
    for program in sorted(programs, key=lambda each: each.cost):
        if len(kept) < _BEAM and all(program.derived != each.derived for each in kept):
            kept.append(program)
    shortest = min(programs, key=lambda each: (_size(each.rules), each.cost), default=None)
    return kept if shortest is None or shortest in kept else [*kept, shortest]


def _size(rules: Iterable[Rule]) -> int:
    return sum(1 + len(rule.body) for rule in rules)


class _Task:
    """All the worlds as one database, and their examples as its rows."""

    def __init__(self, worlds: Sequence[World], seed: int) -> None:
        atoms = [atom for world in worlds for part in world[:3] for atom in part]
        self._database = Database(sorted({str(term) for atom in atoms for term in atom.arguments}))
        for fact in (fact for world in worlds for fact in world.facts):
            self._database.add(fact)
        self._true = self._rows(atom for world in worlds for atom in world.true)
        self._false = self._rows(atom for world in worlds for atom in world.false)
        self._heads = sorted(self._true)
        self._cases = Cases(self._database, {*self._database.stored, *self._heads})
        self._generator = np.random.default_rng(seed)
        self._found: dict[tuple[tuple[Rule, ...], int], list[Rule]] = {}

    def judged(self, rules: tuple[Rule, ...]) -> _Judged:
        clauses = [clause for rule in rules for clause in self._cases.clauses(rule)]
        try:
            relations = Solver(self._database, clauses, MAX_FACTS // 10).relations
        except TooManyFacts:
            return _Judged((MAX_FACTS * _MISTAKE, 0), MAX_FACTS, rules, {})
        derived = {head: set(relations[head].rows) for head in self._heads}
        mistakes = sum(len(self._true[h] - r) + len(self._false[h] & r) for h, r in derived.items())
        recursive = sum(Predicate.of(goal) in derived for rule in rules for goal in rule.body)
        return _Judged((_size(rules) + _MISTAKE * mistakes, recursive), mistakes, rules, derived)

    def pruned(self, program: _Judged) -> _Judged:
        """Without the clauses that later ones made needless."""
        for rule in program.rules[:-1]:
            fewer = self.judged(tuple(each for each in program.rules if each != rule))
            program = min(program, fewer, key=lambda each: each.cost)
        return program

    def candidates(self, program: _Judged, longest: int) -> Iterator[Rule]:
        for length in range(1, longest + 1):
            if (program.rules, length) not in self._found:
                self._found[program.rules, length] = [*self._promising(program, length)]
            yield from self._found[program.rules, length]

    def weighted(self, rules: Sequence[Rule]) -> list[Rule]:
        """A clause that gives false examples weighs the share of its examples that are true."""
        clauses = [self._cases.clauses(rule)[0] for rule in rules]
        solver, found = Solver(self._database, clauses, MAX_FACTS), []
        for rule, (head, body, _) in zip(rules, clauses, strict=True):
            rows = solver.matches(body, head.terms)
            true, false = (
                len(e[head.predicate].intersection(rows)) for e in (self._true, self._false)
            )
            found.append(
                Rule(rule.head, rule.body, Choice((true / (true + false),)) if false else None)
            )
        return sorted(found, key=lambda rule: (rule.head.predicate, len(rule.body)))

    def _promising(self, program: _Judged, length: int) -> Iterator[Rule]:
        """A recursive goal is taken to hold of the true examples, and of what is derived so far."""
        rows = {predicate: set(each.rows) for predicate, each in self._database.stored.items()}
        for head, derived in program.derived.items():
            if derived:
                rows[head] = self._true[head] | (derived - self._false[head])
        known = {predicate: self._facts(predicate, own) for predicate, own in rows.items()}
        for head, derived in program.derived.items():
            true, false = (self._sample(each[head] - derived) for each in (self._true, self._false))
            is_true = np.arange(len(true) + len(false)) < len(true)
            refiner = Refiner(head, self._facts(head, true + false), is_true, known)
            by_kind = defaultdict(list)
            found = refiner.candidates(length, _WORK, _FALSE_SHARE)
            for rule, _, _ in sorted(found, key=lambda each: each.false - each.true):
                by_kind[any(Predicate.of(goal) in self._true for goal in rule.body)].append(rule)
            yield from (*by_kind[True][:_TRIED], *by_kind[False][: _TRIED // 4])

    def _sample(self, rows: set[int]) -> list[int]:
        return self._generator.permutation(sorted(rows))[:_EXAMPLES].tolist()

    def _rows(self, atoms: Iterable[Atom]) -> defaultdict[Predicate, set[int]]:
        rows = defaultdict(set)
        for goal in map(self._database.goal, atoms):
            rows[goal.predicate].add(self._database.row(goal, {}))
        return rows

    def _facts(self, predicate: Predicate, rows: Iterable[int]) -> Facts:
        ends = np.divmod(np.fromiter(rows, np.int64), 1 << self._database.packing.bits)
        return np.column_stack(ends[2 - predicate.arity :])
