"""A program's clauses, checked and numbered, and the answers to a query over them."""

import copy
import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from mollifier._runtime.progress import log
from mollifier.datalog._exact.cases import BUILT_IN, Cases, head_of
from mollifier.datalog._exact.components import components
from mollifier.datalog._exact.database import Clause, Database, Goal, Predicate, atoms_of
from mollifier.datalog._exact.demand import Definitions, by_head, demanded
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.solver import Solver
from mollifier.datalog._language.parser import Fact, Question
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    constants_in,
    plain_atoms,
    span_of,
)
from mollifier.errors import SourceError

Parsed = Iterable[Rule | Fact | Iterable[Sequence[str]]]  # As `parse_program` gives it.

_MOST_WARNINGS = 5


class Theory:
    """Facts and stratified rules. The database holds weighted facts too, as if they were true.

    `weights` has the weighted clauses of each fact that is not also stated outright, and
    `uncertain` the predicates that depend on any weight.
    """

    def __init__(self, parsed: Parsed, quiet: bool = False, facts_as_rules: bool = False) -> None:
        """It is `quiet` about goals with no facts or rules, if their facts may be elsewhere."""
        self._quiet = quiet
        rules: list[Rule] = []
        facts: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        self.weights: dict[Atom, list[Rule]] = {}
        self.evidence: list[Fact] = []
        for item in parsed:
            if isinstance(item, Fact):
                self.evidence.append(item)
            elif isinstance(item, Rule) and (item.body or facts_as_rules):
                rules.append(item)
            elif isinstance(item, Rule) and item.choice:
                self.weights.setdefault(item.head, []).append(item)
            else:
                for name, *arguments in [_names(item.head)] if isinstance(item, Rule) else item:
                    facts[name, len(arguments)] += arguments
        if self.weights or any(rule.choice for rule in rules):
            self.evidence += _bare_evidence(facts)
        self._store(facts, rules)
        self.definitions: Definitions = {}
        self.uncertain = set(map(Predicate.of, self.weights))
        self._define(rules)

    def asking(self, question: Question) -> tuple["Theory", list[str], list[Clause]]:
        """The theory with a question's rules, the variables to answer, and its cases.

        The head of each case holds those variables.
        """
        head = head_of(question.goals, question.shown)
        asked = [*question.rules, Rule(head, question.goals)]
        theory = copy.copy(self)
        if question.rules or self._computes or _computes(asked):
            theory.database = self.database.growing(constants_in(asked))
        if question.rules:
            theory._define(question.rules)
        theory._warn_of_undefined(question.goals)
        cases = Cases(theory.database, theory._defined()).clauses(asked[-1])
        return (
            theory,
            [each.name for each in head.variables()],
            [c._replace(source=None) for c in cases],
        )

    def solver(self, cases: Sequence[Clause], limit: int, proofs: bool = True) -> Solver:
        """All that some cases need. Without `proofs`, steps on the way may be left out."""
        stored = None if proofs else self.database.stored
        clauses = demanded([case.body for case in cases], self.definitions, stored)
        return Solver(self.database, clauses, limit, strata=self._strata, uncertain=self.uncertain)

    def _store(self, facts: defaultdict[tuple[str, int], list[str]], rules: list[Rule]) -> None:
        named = (map(str, atom.arguments) for atom in self.weights)
        observed = (Rule(fact.atom) for fact in self.evidence)
        constants = sorted(set(constants_in([*rules, *observed])).union(*facts.values(), *named))
        self._computes = _computes(rules)
        self.database = database = Database(constants, roomy=self._computes)
        for (name, arity), names in facts.items():
            database.store(Predicate(name, arity), [names[i::arity] for i in range(arity)])
        for atom in list(self.weights):
            if not database.add(atom):
                del self.weights[atom]

    def _define(self, rules: Sequence[Rule]) -> None:
        cases = Cases(self.database, self._defined() | {Predicate.of(r.head) for r in rules})
        old = chain.from_iterable(self.definitions.values())
        self.definitions = by_head(chain(old, *map(cases.clauses, rules)))
        self._strata, self.uncertain = _stratified(self.definitions, self.uncertain)
        self._warn_of_undefined(goal for rule in rules for goal in rule.body)

    def _defined(self) -> set[Predicate]:
        return {*self.database.stored, *self.definitions}

    def _warn_of_undefined(self, goals: Iterable[Atom]) -> None:
        """A goal with no facts and no rules is false, but is most often misspelt."""
        defined = self._defined()
        used = {Predicate.of(goal): goal for goal in plain_atoms(goals)}
        missing = [each for each in used if each not in defined and each[:2] not in BUILT_IN]
        for predicate in missing[: 0 if self._quiet else _MOST_WARNINGS]:
            span = span_of(used[predicate])
            close = difflib.get_close_matches(str(predicate), sorted(map(str, defined)), n=1)
            guess = f" Did you mean {close[0]}?" if close else ""
            log.warning(
                "%s:%d: %s has no facts or rules.%s", span.name, span.line, predicate, guess
            )


class Solved:
    """A query's answers, still packed, since there may be millions."""

    def __init__(self, theory: Theory, question: Question, limit: int, proofs: bool) -> None:
        theory, self.variables, self._cases = theory.asking(question)
        solver = theory.solver(self._cases, limit, proofs)
        first, *more = (solver.matches(case.body, self.variables) for case in self._cases)
        self._rows = set(first).union(*more) if more else first
        self._deriver = Deriver(solver, theory.definitions)
        self._database = theory.database
        self.constants = theory.database.constants

    def __len__(self) -> int:
        return len(self._rows)

    def groups(self) -> Iterator[tuple[list[int], list[int]]]:
        """The answers in order, as places in `constants`: values for all variables but the last,
        and each value that the last then takes. Many short sorts are quicker than a long one."""
        packing, width = self._database.packing, len(self.variables) - 1
        bits, one = packing.bits, packing.mask([0])
        places = list(range(len(self.constants)))  # Shared, so that the groups stay in cache.
        groups = defaultdict(list)
        for row in self._rows:
            groups[row >> bits].append(places[row & one])
        name = self.constants.__getitem__ if self._database.is_roomy else None
        for row in self._sorted(groups, width):
            yield packing.values(row, width), sorted(groups[row], key=name)

    def answers(self, proofs: bool) -> Iterator[tuple[dict[str, str], tuple[Derivation, ...]]]:
        for row in self._sorted(self._rows, len(self.variables)):
            values = self._database.packing.values(row, len(self.variables))
            bindings = dict(zip(self.variables, values, strict=True))
            derived = (self._deriver.derive(case.body, bindings) for case in self._cases if proofs)
            named = {name: self.constants[value] for name, value in bindings.items()}
            yield named, next(filter(None, derived), ())

    def _sorted(self, rows: Iterable[int], width: int) -> list[int]:
        """Constants are numbered in the order of their names, but for those that were computed."""
        if not self._database.is_roomy:
            return sorted(rows)
        return sorted(rows, key=lambda row: self._database.names(row, width))


def _stratified(
    definitions: Definitions, uncertain: set[Predicate]
) -> tuple[dict[Predicate, int], set[Predicate]]:
    """Each predicate's stratum, later than all it denies or aggregates, and which are uncertain."""

    def used(predicate: Predicate) -> Iterator[Predicate]:
        clauses = definitions.get(predicate, ())
        return (atom.predicate for clause in clauses for atom in atoms_of(clause.body))

    strata: dict[Predicate, int] = {}
    uncertain = set(uncertain)
    for component in components(definitions, used):
        clauses = [clause for each in component for clause in definitions.get(each, ())]
        stratum = 0
        for clause in clauses:
            for goal in clause.body:
                stratum = max(stratum, _stratum_for(goal, clause, strata))
        strata.update(dict.fromkeys(component, stratum))
        weighted = any(clause.source and clause.source.choice for clause in clauses)
        if weighted or not uncertain.isdisjoint(chain(component, *map(used, component))):
            uncertain.update(component)
    return strata, uncertain


def _stratum_for(goal: Goal, clause: Clause, strata: dict[Predicate, int]) -> int:
    """The first stratum that may use a goal. `strata` lacks only what depends on the clause."""
    if not (condition := goal.predicate.condition):
        return strata.get(goal.predicate, 0)
    for atom in condition.atoms:
        if atom.predicate not in strata:
            head, how = clause.head.predicate, "aggregates" if condition.function else "denies"
            what = "itself" if atom.predicate == head else f"{atom.predicate}, which depends on it"
            raise SourceError(
                f"the program cannot be stratified: {head} {how} {what}",
                span_of(condition.goal),
                "What is denied or aggregated must be complete first. Break the cycle.",
            )
    return max((strata[atom.predicate] + 1 for atom in condition.atoms), default=0)


def _bare_evidence(facts: dict[tuple[str, int], list[str]]) -> Iterator[Fact]:
    """`evidence(wet).` and `evidence(wet, false).`, which without weights are plain facts."""
    yield from (Fact(Atom(name, ())) for name in facts.get(("evidence", 1), ()))
    names = facts.get(("evidence", 2), [])
    for name, truth in zip(names[::2], names[1::2], strict=True):
        if truth in ("true", "false"):
            yield Fact(Atom(name, ()), true=truth == "true")


def _computes(rules: Iterable[Rule]) -> bool:
    goals = (goal for rule in rules for goal in rule.body)
    return any(isinstance(goal, Compound) or Predicate.of(goal)[:2] in BUILT_IN for goal in goals)


def _names(fact: Atom) -> list[str]:
    return [fact.predicate, *map(str, fact.arguments)]
