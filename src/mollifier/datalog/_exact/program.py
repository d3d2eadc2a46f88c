"""A Datalog program, and the answers to its queries."""

import contextlib
import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier.datalog._exact.database import Database, Predicate
from mollifier.datalog._exact.demand import Definitions, by_head, demanded
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.solver import MAX_FACTS, Solver, TooManyFacts
from mollifier.datalog._language.parser import parse_goals, parse_program, span_of
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Rule, constants_in, quoted
from mollifier.datalog._reading.files import File, Format
from mollifier.errors import MollifierError

_Parsed = Iterable[Rule | Iterable[Sequence[str]]]  # Rules, and runs of facts as lists of names.


class Solution(dict[str, str]):
    """The value of each variable of a query. If asked for, `proofs` derives each of its goals."""

    proofs: tuple[Derivation, ...] = ()


class Program:
    """Facts and rules of any arity, with their exact meaning. Every query terminates.

    >>> Program("edge(a, b). path(X, Y) :- edge(X, Y).").ask("path(a, X)")
    [{'X': 'b'}]
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or ("(" not in text and text.endswith(Format.CLAUSES.value)):
            raise MollifierError(f"{text!r} is not a program's text. Use Program.from_file.")
        self._load(parse_program(text, "program"))

    @classmethod
    def from_file(
        cls, path: PathLike, *more: PathLike, columns: str | Sequence[str | int] | None = None
    ) -> "Program":
        """One program from files of Datalog and tables of facts. `columns` is as for `read`."""
        program = cls.__new__(cls)
        program._load(chain.from_iterable(_parsed(each, columns) for each in (path, *more)))
        return program

    def ask(
        self, query: str, *, proofs: bool = False, max_facts: int = MAX_FACTS
    ) -> list[Solution]:
        """Every solution of one goal or several, sorted. A true ground query gives `[{}]`.

        A query that needs more than `max_facts` derived facts is refused.
        """
        return list(solve(self, query, max_facts).solutions(proofs))

    def _load(self, parsed: _Parsed) -> None:
        rules = []
        facts: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for item in parsed:
            if isinstance(item, Rule) and item.body:
                rules.append(item)
                continue
            for name, *arguments in [_names(item.head)] if isinstance(item, Rule) else item:
                facts[name, len(arguments)] += arguments
        self._database = Database(sorted(set(constants_in(rules)).union(*facts.values())))
        for (name, arity), names in facts.items():
            self._database.store(Predicate(name, arity), [names[i::arity] for i in range(arity)])
        self._definitions = by_head(map(self._database.clause, rules))
        self._warn_of_undefined(atom for rule in rules for atom in rule.body)

    def _warn_of_undefined(self, goals: Iterable[Atom]) -> None:
        """A goal with no facts and no rules is false, but is most often misspelt."""
        defined = {*self._database.stored, *self._definitions}
        missing = {Predicate.of(goal): goal for goal in goals if Predicate.of(goal) not in defined}
        for predicate, goal in list(missing.items())[:5]:
            span = span_of(goal)
            close = difflib.get_close_matches(str(predicate), sorted(map(str, defined)), n=1)
            guess = f" Did you mean {close[0]}?" if close else ""
            log.warning(
                "%s:%d: %s has no facts or rules.%s", span.name, span.line, predicate, guess
            )


class Solved:
    """A query's answers, still packed, since there may be millions."""

    def __init__(
        self, atoms: Sequence[Atom], database: Database, definitions: Definitions, limit: int
    ) -> None:
        named = (each.name for atom in atoms for each in atom.variables() if not each.anonymous)
        self.variables = list(dict.fromkeys(named))
        self.constants = database.constants
        self._packing = database.packing
        self._goals = tuple(map(database.goal, atoms))
        solver = Solver(database, demanded(self._goals, definitions), limit)
        self._rows = solver.matches(self._goals, self.variables)
        self._deriver = Deriver(solver, definitions)

    def __len__(self) -> int:
        return len(self._rows)

    def groups(self) -> Iterator[tuple[list[int], list[int]]]:
        """The answers in order, as places in `constants`: values for all variables but the last,
        and each value that the last then takes. Many short sorts are quicker than a long one."""
        bits, one = self._packing.bits, self._packing.mask([0])
        places = list(range(len(self.constants)))  # Shared, so that the groups stay in cache.
        groups = defaultdict(list)
        for row in self._rows:
            groups[row >> bits].append(places[row & one])
        for row in sorted(groups):
            yield self._packing.values(row, len(self.variables) - 1), sorted(groups[row])

    def solutions(self, proofs: bool) -> Iterator[Solution]:
        for row in sorted(self._rows):
            values = self._packing.values(row, len(self.variables))
            bindings = dict(zip(self.variables, values, strict=True))
            solution = Solution({name: self.constants[value] for name, value in bindings.items()})
            if proofs:
                solution.proofs = self._deriver.derive(self._goals, bindings)
            yield solution


def solve(program: Program, query: str, limit: int) -> Solved:
    atoms = parse_goals(query)
    program._warn_of_undefined(atoms)
    solved = None
    with contextlib.suppress(MemoryError):  # Leaving the block frees what the solver held.
        solved = Solved(atoms, program._database, program._definitions, limit)
    if solved is None:
        raise TooManyFacts(
            f"memory ran out before the limit of {limit:,} derived facts (--max-facts). Check "
            "that each rule's goals share variables, or ask a narrower query."
        )
    for name in solved.variables:
        if len(name) > 1 and name in program._database.numbers:
            log.warning("%s is read as a variable. For the name, write %s.", name, quoted(name))
    return solved


def _parsed(path: PathLike, columns: str | Sequence[str | int] | None) -> _Parsed:
    file = File.at(path)
    if file.format is Format.CLAUSES:
        return parse_program(file.text(), file.name)
    from mollifier.datalog._reading import formats  # Polars takes a while to import.

    return [formats.facts(file, columns=columns).rows["relation", "subject", "object"].iter_rows()]


def _names(fact: Atom) -> list[str]:
    return [fact.predicate, *map(str, fact.arguments)]
