"""A program's clauses, checked and numbered, and the answers to a query over them."""

import copy
import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from mollifier._runtime.progress import log
from mollifier.datalog._exact.cases import BUILT_IN, Cases, UnsafeError, head_of
from mollifier.datalog._exact.components import components
from mollifier.datalog._exact.database import (
    Clause,
    Database,
    Goal,
    Predicate,
    atoms_of,
    variables_of,
)
from mollifier.datalog._exact.demand import Definitions, by_head, demanded
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.inhibition import with_inhibitors
from mollifier.datalog._exact.solver import Solver
from mollifier.datalog._language.goals import BEYOND_DATALOG, beyond_datalog
from mollifier.datalog._language.parser import TRUTHS, Inhibitor, Question, Request, check_safe
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import (
    Atom,
    Choice,
    Compound,
    Rule,
    constants_in,
    names_in,
    plain_atoms,
    span_of,
)
from mollifier.errors import SourceError

Parsed = Iterable[Rule | Request | Inhibitor | Iterable[Sequence[str]]]  # As from `parse_program`.
_Facts = defaultdict[tuple[str, int], list[str]]  # Each predicate's arguments, fact after fact.

_MOST_WARNINGS = 5


class Theory:
    """Facts and rules. The database holds weighted facts too, as if they were true.

    `weights` has the weighted clauses of each fact that is not also stated outright, and
    `uncertain` the predicates that depend on any weight.

    A program with weights, negated heads or its own `queries` is read as ProbLog reads it: a rule
    may leave a variable to its caller, or deny its own predicate. The solver's `definitions` lack
    the predicates that rest on such rules, which can only be called from the top down.
    """

    def __init__(
        self,
        parsed: Parsed,
        quiet: bool = False,
        facts_as_rules: bool = False,
        top_down: bool = False,
    ) -> None:
        """It is `quiet` about goals with no facts or rules, if their facts may be elsewhere.

        With `top_down`, any program is read as one with weights is.
        """
        self._quiet = quiet
        self.queries: list[Request] = []
        self.evidence: list[Request] = []
        facts, clauses, inhibitors = self._sorted(parsed)
        stated = enumerate(chain(clauses, inhibitors))
        self.places = {rule.choice: place for place, rule in stated if rule.choice}
        self.is_weighted = bool(self.places)
        self._is_problog = top_down or self.is_weighted or bool(inhibitors or self.queries)
        if self.is_weighted:
            self.evidence += _bare_evidence(facts, clauses)
        if inhibitors:
            for name, arity in dict.fromkeys(Predicate.of(rule.head)[:2] for rule in inhibitors):
                clauses += _as_rules(facts, name, arity)
            clauses = list(with_inhibitors(clauses, inhibitors))
        self.weights: dict[Atom, list[Rule]] = {}
        rules = []
        for rule in clauses:
            is_open = any(rule.head.variables()) or (rule.choice and rule.choice.formulas)
            if rule.body or is_open or facts_as_rules:
                rules.append(rule)
            elif rule.choice:
                self.weights.setdefault(rule.head, []).append(rule)
            else:
                facts[Predicate.of(rule.head)[:2]] += map(str, rule.head.arguments)
        self._store(facts, rules)
        self.rules: dict[Predicate, list[Rule]] = {}
        self.heads: dict[Choice, list[Atom]] = {}  # Of each weighted clause among the rules.
        self.levels: dict[Predicate, int] = {}  # Above those that it uses, or level in a cycle.
        self.definitions: Definitions = {}
        self._called: set[Predicate] = set()
        self.uncertain = set(map(Predicate.of, self.weights))
        self._define(rules)

    def asking(self, question: Question) -> tuple["Theory", Rule]:
        """The theory with a question's rules, and a rule whose head has the variables to answer."""
        asked = Rule(head_of(question.goals, question.shown), question.goals)
        theory = copy.copy(self)
        if question.rules:
            theory.database = self.database.growing(constants_in(question.rules))
            theory.is_weighted |= any(rule.choice for rule in question.rules)
            theory._define(question.rules)
        return theory, asked

    def prepared_for(self, asked: Sequence[Rule]) -> "Theory":
        """A copy with room for what these rules name and compute."""
        theory = copy.copy(self)
        if self._computes or self.database.is_roomy or _computes(asked):
            theory.database = self.database.growing(constants_in(asked))
        return theory

    def cases(self, asked: Rule) -> list[Clause]:
        clauses = Cases(self.database, self.defined()).clauses(asked)
        return [clause._replace(source=None) for clause in clauses]

    def calls(self, goals: Iterable[Atom]) -> bool:
        """Whether some goal can only be answered from the top down."""
        return not self._called.isdisjoint(map(Predicate.of, plain_atoms(goals)))

    def defined(self) -> set[Predicate]:
        return {*self.database.stored, *self.rules}

    def solver(self, cases: Sequence[Clause], limit: int, proofs: bool = True) -> Solver:
        """All that some cases need. Without `proofs`, steps on the way may be left out."""
        stored = None if proofs else self.database.stored
        clauses = demanded([case.body for case in cases], self.definitions, stored)
        return Solver(self.database, clauses, limit, strata=self._strata, uncertain=self.uncertain)

    def _sorted(self, parsed: Parsed) -> tuple[_Facts, list[Rule], list[Rule]]:
        """Runs of plain facts, the other clauses, and the rules that have negated heads."""
        facts: _Facts = defaultdict(list)
        clauses, inhibitors = [], []
        for item in parsed:
            if isinstance(item, Request):
                (self.queries if item.truth is None else self.evidence).append(item)
            elif isinstance(item, Inhibitor):
                inhibitors.append(item.rule)
            elif isinstance(item, Rule):
                clauses.append(item)
                match item.head.predicate, item.head.arguments:
                    case "query", (str(name),):  # `query(wet)` is also a fact like any other.
                        self.queries.append(Request(Atom(name, (), item.head.span), item.body))
            else:
                for name, *arguments in item:
                    facts[name, len(arguments)] += arguments
        return facts, clauses, inhibitors

    def _store(self, facts: _Facts, rules: list[Rule]) -> None:
        named = (map(str, atom.arguments) for atom in self.weights)
        constants = sorted(set(constants_in(rules)).union(*facts.values(), *named))
        self._computes = _computes(rules)
        self.database = database = Database(constants, roomy=self._computes)
        for (name, arity), names in facts.items():
            database.store(Predicate(name, arity), [names[i::arity] for i in range(arity)])
        for atom in list(self.weights):
            if not database.add(atom):
                del self.weights[atom]

    def _define(self, rules: Sequence[Rule]) -> None:
        """Add rules. What a copy of the theory shares is replaced, and not changed."""
        self.rules = {predicate: [*own] for predicate, own in self.rules.items()}
        self.heads = {**self.heads}
        for rule in rules:
            self.rules.setdefault(Predicate.of(rule.head), []).append(rule)
            if rule.choice:
                self.heads.setdefault(rule.choice, []).append(rule.head)
        cases, called = Cases(self.database, self.defined()), set(self._called)
        clauses = [*chain.from_iterable(self.definitions.values())]
        for rule in rules:
            if (own := self._clauses_of(rule, cases)) is None:
                called.add(Predicate.of(rule.head))
            clauses += own or ()
        if self._is_problog:
            self.levels, self._called = _levels(self.rules, called)
        self.definitions = by_head(c for c in clauses if c.head.predicate not in self._called)
        self._strata, self.uncertain = _stratified(self.definitions, self.uncertain)
        self.check_defined(goal for rule in rules for goal in rule.body)

    def _clauses_of(self, rule: Rule, cases: Cases) -> list[Clause] | None:
        """A rule's cases, or None if it leaves some variable to its caller."""
        if not self._is_problog:
            check_safe(rule)
            return cases.clauses(rule)
        try:
            clauses = cases.clauses(rule)
        except UnsafeError:
            return None
        weighing = set(names_in(rule.choice.formulas if rule.choice else ()))
        return clauses if all(weighing.issubset(variables_of(c.body)) for c in clauses) else None

    def check_defined(self, goals: Iterable[Atom]) -> None:
        """A goal with no facts and no rules is false, but is most often misspelt.

        One that ProbLog has built in would give wrong answers, and is refused.
        """
        defined = self.defined()
        used = {Predicate.of(goal): goal for goal in plain_atoms(goals)}
        missing = [each for each in used if each not in defined and each[:2] not in BUILT_IN]
        for predicate in missing:
            if self._is_problog and not self._quiet and predicate.name in BEYOND_DATALOG:
                raise beyond_datalog(predicate.name, span_of(used[predicate]))
        for predicate in missing[: 0 if self._quiet else _MOST_WARNINGS]:
            span = span_of(used[predicate])
            close = difflib.get_close_matches(str(predicate), sorted(map(str, defined)), n=1)
            guess = f" Did you mean {close[0]}?" if close else ""
            log.warning(
                "%s:%d: %s has no facts or rules.%s", span.name, span.line, predicate, guess
            )


class Solved:
    """A query's answers, still packed, since there may be millions."""

    def __init__(self, theory: Theory, asked: Rule, limit: int, proofs: bool) -> None:
        theory = theory.prepared_for([asked])
        self.variables, self._cases = names_in([asked.head]), theory.cases(asked)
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


def _levels(
    rules: dict[Predicate, list[Rule]], called: set[Predicate]
) -> tuple[dict[Predicate, int], set[Predicate]]:
    """Each predicate's level, and all that must be called: these, and any that denies itself."""

    def used(predicate: Predicate) -> Iterator[Predicate]:
        goals = (goal for rule in rules.get(predicate, ()) for goal in rule.body)
        return map(Predicate.of, plain_atoms(goals))

    levels: dict[Predicate, int] = {}
    for level, component in enumerate(components(rules, used), 1):
        levels |= dict.fromkeys(component, level)
        for rule in (rule for each in component for rule in rules.get(each, ())):
            for goal in _nesting(rule.body):
                for atom in map(Predicate.of, plain_atoms([goal])):
                    if levels[atom] == level and goal.predicate == "aggregate_all":
                        raise _unstratified(Predicate.of(rule.head), atom, goal)
                    if levels[atom] == level:
                        called.add(atom)
        if not called.isdisjoint(chain(component, *map(used, component))):
            called.update(component)
    return levels, called


def _nesting(goals: Iterable[Atom]) -> Iterator[Compound]:
    """The negations and aggregates among some goals, at any depth."""
    for goal in goals:
        if isinstance(goal, Compound):
            yield from [goal] if goal.predicate in ("\\+", "aggregate_all") else []
            yield from _nesting(goal.goals)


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
            raise _unstratified(clause.head.predicate, atom.predicate, condition.goal)
    return max((strata[atom.predicate] + 1 for atom in condition.atoms), default=0)


def _unstratified(head: Predicate, used: Predicate, goal: Compound) -> SourceError:
    how = "aggregates" if goal.predicate == "aggregate_all" else "denies"
    what = "itself" if used == head else f"{used}, which depends on it"
    return SourceError(
        f"the program cannot be stratified: {head} {how} {what}",
        span_of(goal),
        "What is denied or aggregated must be complete first. Break the cycle.",
    )


def _bare_evidence(facts: _Facts, clauses: list[Rule]) -> Iterator[Request]:
    """`evidence(wet).` and `evidence(wet, false).`, which without weights are plain clauses."""
    stated = [*_as_rules(facts.copy(), "evidence", 1), *_as_rules(facts.copy(), "evidence", 2)]
    for rule in chain(stated, clauses):
        match rule.head.predicate, (*rule.head.arguments, "true")[:2], len(rule.head.arguments):
            case "evidence", (str(name), truth), 1 | 2 if truth in TRUTHS or (
                not isinstance(truth, str)
            ):
                yield Request(Atom(name, (), rule.head.span), rule.body, truth=truth)


def _as_rules(facts: _Facts, name: str, arity: int) -> list[Rule]:
    """Take a predicate's facts out."""
    if (names := facts.pop((name, arity), None)) is None:
        return []
    rows = zip(*(names[place::arity] for place in range(arity)), strict=True) if arity else [()]
    return [Rule(Atom(name, row)) for row in rows]


def _computes(rules: Iterable[Rule]) -> bool:
    goals = (goal for rule in rules for goal in rule.body)
    return any(isinstance(goal, Compound) or Predicate.of(goal)[:2] in BUILT_IN for goal in goals)
