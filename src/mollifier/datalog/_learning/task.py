"""A task for `search`: all the worlds as one database, and what a program costs on its examples."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mollifier.datalog._exact import MAX_FACTS, TooManyFacts
from mollifier.datalog._exact.cases import Cases
from mollifier.datalog._exact.database import Database, Predicate
from mollifier.datalog._exact.solver import Solver
from mollifier.datalog._language.syntax import Atom, Choice, Rule
from mollifier.datalog._learning.bias import Bias, Facts, inferred_types
from mollifier.datalog._learning.clauses import Refiner
from mollifier.datalog._learning.worlds import World

MISTAKE = 3  # In atoms of program. One example can pay for a short clause, but not a long one.

_BITS_PER_ATOM = 5
_EXAMPLES = 1000  # True and false, to grow bodies against. The solver's judgement uses them all.
_WORK_PER_FACT = 100  # In a `Refiner`'s units, for each fact that the solver reads or derives.


class Judged(NamedTuple):
    cost: tuple[float, int]  # Its length with mistakes, then how many goals recurse.
    mistakes: int
    rules: tuple[Rule, ...]
    derived: dict[Predicate, set[int]]

    @property
    def size(self) -> int:
        return size_of(self.rules)


class Sample(NamedTuple):
    """Examples of one predicate, as rows of the database."""

    true: list[int]
    false: list[int]


def size_of(rules: Iterable[Rule]) -> int:
    return sum(1 + len(rule.body) for rule in rules)


class Task:
    """The worlds must have no thing in common.

    A predicate with no false examples is `open`: any atom that is not listed may be false. A
    program then costs the bits that pick out the true examples, given what the program derives.
    """

    def __init__(self, worlds: Sequence[World], bias: Bias, seed: int) -> None:
        atoms = [atom for world in worlds for part in world[:3] for atom in part]
        self._database = Database(sorted({str(term) for atom in atoms for term in atom.arguments}))
        for fact in (fact for world in worlds for fact in world.facts):
            self._database.add(fact)
        self.true = self._rows(atom for world in worlds for atom in world.true)
        self.false = self._rows(atom for world in worlds for atom in world.false)
        self.heads = sorted(self.true)
        self.open = {head for head in self.heads if not self.false[head]}
        self.work = 0
        stored = self._database.stored
        self._known = {p: self._facts(p, each.rows) for p, each in stored.items() if p.arity}
        listed = self._known | {
            h: self._facts(h, [*self.true[h], *self.false[h], *self._stated(h)]) for h in self.heads
        }
        self._bias = bias if bias.types else bias._replace(types=inferred_types(listed))
        self._cases = Cases(self._database, {*stored, *self.heads})
        self._solver = Solver(self._database, [], MAX_FACTS // 10)
        self._generator = np.random.default_rng(seed)
        self._covered: dict[Rule, set[int]] = {}
        self._possible: dict[Predicate, int] = {}  # How many atoms an open predicate could have.
        self.samples = {head: self._sample(head, worlds, listed) for head in self.heads}

    def refiner(self, head: Predicate, program: Judged | None = None) -> Refiner:
        """With a program, a recursive goal holds of the true examples and of what it derives."""
        known = dict(self._known)
        for each, derived in program.derived.items() if program else ():
            if derived:
                likely = set() if each in self.open else derived - self.false[each]
                known[each] = self._facts(each, self.true[each] | likely)
        true, false = self.samples[head]
        is_true = np.arange(len(true) + len(false)) < len(true)
        return Refiner(head, self._facts(head, true + false), is_true, known, self._bias)

    def gain(self, head: Predicate, wanted: int) -> Callable[[int, int], float]:
        """What a clause saves that covers so many of the sample's `wanted` and false examples."""
        sample = self.samples[head]
        for_true = len(self.true[head]) / len(sample.true)
        if head not in self.open:
            for_false = len(self.false[head]) / len(sample.false)
            return lambda true, false: MISTAKE * (for_true * true - for_false * false)
        total = wanted + len(sample.false)
        before = _picking(total, wanted, 0, 0)
        return lambda true, false: for_true * (before - _picking(total, wanted, true + false, true))

    def judged(self, rules: tuple[Rule, ...]) -> Judged:
        recursive = sum(Predicate.of(goal) in self.true for rule in rules for goal in rule.body)
        try:
            derived = self._solved(rules) if recursive else self._joined(rules)
        except TooManyFacts:
            return Judged((math.inf, 0), MAX_FACTS, rules, {})
        cost, mistakes = float(size_of(rules)), 0
        for head, rows in derived.items():
            true, right = len(self.true[head]), len(self.true[head] & rows)
            wrong = len(rows) - right if head in self.open else len(self.false[head] & rows)
            mistakes += true - right + wrong
            if head in self.open:
                cost += _picking(max(self._possible[head], true + wrong), true, len(rows), right)
            else:
                cost += MISTAKE * (true - right + wrong)
        return Judged((round(cost, 6), recursive), mistakes, rules, derived)

    def learn_from(self, program: Judged) -> bool:
        """Add the mistakes of a program that the samples missed, and say whether there were any.

        Mistakes that are common in a sample are noise, and more of them would teach nothing.
        """
        grown = False
        for head, derived in program.derived.items():
            true, false = sample = self.samples[head]
            missed = self.true[head] - derived
            wrong = derived - self.true[head] if head in self.open else derived & self.false[head]
            seen = len(missed.intersection(true)) + len(wrong.intersection(false))
            if not seen or (head in self.open and len(wrong) > 2 * len(wrong.intersection(false))):
                self.samples[head] = Sample(
                    true + self._some(missed.difference(true)),
                    false + self._some(wrong.difference(false)),
                )
            grown |= self.samples[head] != sample
        return grown

    def weighted(self, rules: Sequence[Rule]) -> list[Rule]:
        """A clause that gives false examples weighs the share of its examples that are true."""
        clauses = [self._cases.clauses(rule)[0] for rule in rules]
        solver, found = Solver(self._database, clauses, MAX_FACTS), []
        for rule, (head, body, _) in zip(rules, clauses, strict=True):
            rows = solver.matches(body, head.terms)
            true, false = (
                len(e[head.predicate].intersection(rows)) for e in (self.true, self.false)
            )
            found.append(
                Rule(rule.head, rule.body, Choice((true / (true + false),)) if false else None)
            )
        return sorted(found, key=lambda rule: (rule.head.predicate, len(rule.body)))

    def _solved(self, rules: tuple[Rule, ...]) -> dict[Predicate, set[int]]:
        clauses = [clause for rule in rules for clause in self._cases.clauses(rule)]
        relations = Solver(self._database, clauses, MAX_FACTS // 10).relations
        self.work += _WORK_PER_FACT * sum(len(each.rows) for each in relations.values())
        return {head: set(relations[head].rows) for head in self.heads}

    def _joined(self, rules: tuple[Rule, ...]) -> dict[Predicate, set[int]]:
        """Without recursion, each clause is run once, and only on the examples if it can be."""
        derived = {head: set(self._stated(head)) for head in self.heads}
        for rule in rules:
            predicate = Predicate.of(rule.head)
            if rule not in self._covered:
                ((head, body, _),) = self._cases.clauses(rule)
                examples = self.true[predicate] | self.false[predicate]
                given = ((), (0,)) if predicate in self.open else (head.variables, examples)
                self._covered[rule] = set(self._solver.matches(body, head.terms, *given))
                self.work += _WORK_PER_FACT * len(examples) * len(body)
            derived[predicate] |= self._covered[rule]
        return derived

    def _sample(
        self, head: Predicate, worlds: Sequence[World], listed: dict[Predicate, Facts]
    ) -> Sample:
        """For an open predicate, random atoms of the right types stand in for false examples."""
        if head not in self.open:
            return Sample(self._some(self.true[head]), self._some(self.false[head]))
        types, database = self._bias.types or {}, self._database
        of_type = defaultdict(set)
        for predicate, facts in listed.items():
            for kind, column in zip(types.get(predicate, ()), facts.T.tolist(), strict=False):
                of_type[kind].update(column)
        drawn: set[int] = set()
        self._possible[head] = 0
        for world in worlds:
            own = {
                database.numbers[str(t)] for a in (*world.facts, *world.true) for t in a.arguments
            }
            things = [sorted(own & of_type[kind]) for kind in types.get(head, ())]
            things = things or [sorted(own)] * head.arity
            self._possible[head] += (possible := math.prod(map(len, things)))
            if count := min(3 * possible, 1 + 3 * _EXAMPLES // len(worlds)):
                columns = (self._generator.choice(each, count).tolist() for each in things)
                drawn.update(map(database.packing.row, zip(*columns, strict=True)))
        return Sample(self._some(self.true[head]), self._some(drawn - self.true[head]))

    def _some(self, rows: set[int]) -> list[int]:
        ordered = sorted(rows)
        return [ordered[place] for place in self._generator.permutation(len(rows))[:_EXAMPLES]]

    def _stated(self, predicate: Predicate) -> list[int]:
        stored = self._database.stored
        return stored[predicate].rows if predicate in stored else []

    def _rows(self, atoms: Iterable[Atom]) -> defaultdict[Predicate, set[int]]:
        rows = defaultdict(set)
        for goal in map(self._database.goal, atoms):
            rows[goal.predicate].add(self._database.row(goal, {}))
        return rows

    def _facts(self, predicate: Predicate, rows: Iterable[int]) -> Facts:
        values = [self._database.packing.values(row, predicate.arity) for row in rows]
        return np.array(values, np.int64).reshape(-1, predicate.arity)


def _picking(total: int, true: int, derived: int, right: int) -> float:
    """The length, in atoms, of saying which are true among the derived atoms and among the rest."""

    def choosing(some: int, among: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(some + 1) - math.lgamma(among - some + 1)

    nats = choosing(right, derived) + choosing(true - right, total - derived)
    if right * total < true * derived:  # To derive mostly what is not true is no explanation.
        nats = choosing(true, total)
    return nats / math.log(2) / _BITS_PER_ATOM
