"""A Datalog program, and the answers to its queries."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier.datalog._exact import MAX_FACTS, TooManyFacts
from mollifier.datalog._exact.theory import Parsed, Solved, Theory
from mollifier.datalog._language.parser import Question, parse_program, parse_question
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Choice, Rule, quoted
from mollifier.datalog._programs.best import Explainer, best_proofs
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.grounding import Ground
from mollifier.datalog._programs.probabilities import given_weights, probabilities
from mollifier.datalog._reading.files import File, Format
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import polars as pl


class Solution(dict[str, str]):
    """The value of each variable of a query. If asked for, `proofs` derives each of its goals.

    In a program with weights, `probability` is that of all the answer's proofs together.
    """

    proofs: tuple[Derivation, ...] = ()
    probability: float = 1.0


class Solutions(list[Solution]):
    """A query's answers. Their probabilities are `exact`, or else 19 in 20 are within `error`."""

    variables: Sequence[str] = ()
    error: float = 0.0
    weighted: bool = False

    @property
    def exact(self) -> bool:
        return not self.error

    def to_frame(self) -> "pl.DataFrame":
        """A column for each variable, and for a program with weights one of probabilities."""
        import polars as pl

        columns = [pl.Series(v, [each[v] for each in self], pl.String) for v in self.variables]
        weights = pl.Series("probability", [each.probability for each in self], pl.Float64)
        return pl.DataFrame(columns + [weights] * self.weighted)


class Program:
    """Facts and rules of any arity, with their exact meaning, and perhaps with weights.

    >>> Program("edge(a, b). path(X, Y) :- edge(X, Y).").ask("path(a, X)")
    [{'X': 'b'}]
    """

    def __init__(self, text: str) -> None:
        self._theory = Theory(parsed_text(text))

    @classmethod
    def from_file(
        cls, path: PathLike, *more: PathLike, columns: str | Sequence[str | int] | None = None
    ) -> "Program":
        """One program from files of Datalog and tables of facts. `columns` is as for `read`."""
        program = cls.__new__(cls)
        program._theory = read_theory([path, *more], columns)
        return program

    def ask(self, query: str, *, proofs: bool = False, max_facts: int = MAX_FACTS) -> Solutions:
        """Every solution of some goals or of a rule. A true ground query gives `[{}]`.

        They are sorted by their values, after their probabilities if the program has weights.
        A query that needs more than `max_facts` derived facts is refused.
        """
        return answers(self._theory, parse_question(query), max_facts, proofs)


def parsed_text(text: str) -> Parsed:
    if not isinstance(text, str) or ("(" not in text and text.endswith(Format.CLAUSES.value)):
        raise MollifierError(f"{text!r} is not a program's text. Use Program.from_file.")
    return parse_program(text, "program")


def read_theory(paths: Sequence[PathLike], columns: str | Sequence[str | int] | None) -> Theory:
    return Theory(chain.from_iterable(_parsed(path, columns) for path in paths))


def answers(theory: Theory, question: Question, limit: int, proofs: bool) -> Solutions:
    found = solve(theory, question, limit, proofs)
    if isinstance(found, Solutions):
        return found
    solutions = Solutions(listed(found, proofs))
    solutions.variables = found.variables
    return solutions


def solve(theory: Theory, question: Question, limit: int, proofs: bool) -> Solved | Solutions:
    """The answers, which are still packed if nothing has a weight."""
    weighted = theory.uncertain or any(rule.choice for rule in question.rules)
    found = within_memory(
        lambda: (_weighed if weighted else Solved)(theory, question, limit, proofs), limit
    )
    for name in found.variables:
        if len(name) > 1 and name in theory.database.numbers:
            log.warning("%s is read as a variable. For the name, write %s.", name, quoted(name))
    return found


def listed(solved: Solved, proofs: bool) -> Iterator[Solution]:
    for bindings, derivations in solved.answers(proofs):
        solution = Solution(bindings)
        if proofs:
            solution.proofs = derivations
        yield solution


_Result = TypeVar("_Result")


def within_memory(work: Callable[[], _Result], limit: int) -> _Result:
    with contextlib.suppress(MemoryError):  # Leaving the block frees what the solver held.
        return work()
    raise TooManyFacts(
        f"memory ran out before the limit of {limit:,} derived facts (--max-facts). Check "
        "that each rule's goals share variables, or ask a narrower query."
    )


def _weighed(theory: Theory, question: Question, limit: int, proofs: bool) -> Solutions:
    theory, variables, cases = theory.asking(question)
    ground = Ground(theory, cases, limit)
    nodes = ground.answers(cases)
    chances, error = probabilities(ground, list(nodes.values()), limit)
    found: dict[int, Solution] = {}
    for (row, node), chance in zip(nodes.items(), chances, strict=True):
        if chance > 0:
            names = theory.database.names(row, len(variables))
            found[node] = Solution(zip(variables, names, strict=True))
            found[node].probability = chance
    if proofs:
        weights = given_weights(ground)
        explainer = Explainer(ground, weights)
        best = best_proofs(Schedule(ground, list(map(ground.observing, found))), weights)
        for solution, proof in zip(found.values(), best, strict=True):
            if proof:
                solution.proofs = explainer.derivations(
                    proof.parts[0] if theory.evidence else proof
                )
    solutions = Solutions(found.values())
    solutions.sort(key=lambda each: (-float(f"{each.probability:.12g}"), [*each.values()]))
    solutions.variables, solutions.error, solutions.weighted = variables, error, True
    return solutions


def _parsed(path: PathLike, columns: str | Sequence[str | int] | None) -> Parsed:
    file = File.at(path)
    if file.format is Format.CLAUSES:
        return parse_program(file.text(), file.name)
    from mollifier.datalog._reading import formats  # Polars takes a while to import.

    rows = formats.facts(file, columns=columns).rows
    if "weight" not in rows.columns or rows["weight"].is_null().all():
        return [rows["relation", "subject", "object"].iter_rows()]
    rows = rows.sort("weight", descending=True).unique(
        ["subject", "relation", "object"], keep="first", maintain_order=True
    )
    return (
        Rule(
            Atom(relation, (subject, object_)), choice=None if weight is None else Choice((weight,))
        )
        for subject, relation, object_, weight in rows[
            "subject", "relation", "object", "weight"
        ].iter_rows()
    )
