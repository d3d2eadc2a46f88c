"""A Datalog program, and the answers to its queries."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier.datalog._exact import MAX_FACTS, TooManyFacts
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._exact.theory import Parsed, Solved, Theory
from mollifier.datalog._language.goals import beyond_datalog
from mollifier.datalog._language.parser import Question, parse_program, parse_question
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import (
    Atom,
    Choice,
    Rule,
    names_in,
    prolog_text,
    quoted,
    span_of,
)
from mollifier.datalog._programs.best import Explainer, best_proofs
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.grounding import Ground
from mollifier.datalog._programs.probabilities import given_weights, probabilities
from mollifier.datalog._programs.requests import grounded, instances_of, rule_for, unfolded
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
    """A query's answers. Their probabilities are `exact`, or else sampled and within `error`."""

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


class Queried(NamedTuple):
    """One ground answer to a program's own `query/1`, with its best proof if that was asked for."""

    query: str
    probability: float
    proofs: tuple[Derivation, ...] = ()


class Queries(list[Queried]):
    """Their probabilities are `exact`, or else sampled and within `error`."""

    error: float = 0.0

    @property
    def exact(self) -> bool:
        return not self.error

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        schema = {"query": pl.String, "probability": pl.Float64}
        return pl.DataFrame([each[:2] for each in self], schema, orient="row")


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

    def queries(self, *, proofs: bool = False, max_facts: int = MAX_FACTS) -> Queries:
        """Each ground answer to the program's own `query/1` clauses, in their order."""
        return within_memory(lambda: _queried(self._theory, max_facts, proofs), max_facts)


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
    theory, asked = theory.asking(question)
    theory.check_defined(asked.body)
    engine = _weighed if theory.is_weighted or theory.calls(asked.body) else Solved
    found = within_memory(lambda: engine(theory, asked, limit, proofs), limit)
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


def _weighed(theory: Theory, asked: Rule, limit: int, proofs: bool) -> Solutions:
    ground, (nodes,) = grounded(theory, [asked], limit)
    chances, error = probabilities(ground, list(nodes.values()), limit)
    variables, found = names_in([asked.head]), {}
    for (row, node), chance in zip(nodes.items(), chances, strict=True):
        if chance > 0:
            found[node] = Solution(zip(variables, row, strict=True))
            found[node].probability = chance
    for node, derivations in _best(ground, list(found) if proofs else []):
        found[node].proofs = derivations
    solutions = Solutions(found.values())
    solutions.sort(key=lambda each: (-float(f"{each.probability:.12g}"), [*each.values()]))
    solutions.variables, solutions.error = variables, error
    solutions.weighted = theory.is_weighted
    return solutions


def _queried(theory: Theory, limit: int, proofs: bool) -> Queries:
    for rule in theory.rules.get(Predicate("query", 1), ()):
        if any(rule.head.variables()):
            raise beyond_datalog("call", span_of(rule.head), shown=str(rule.head))
    if not theory.queries:
        raise MollifierError(
            "the program has no query. Add one such as `query(path(a, X)).`, or give --query."
        )
    theory.check_defined(goal for each in theory.queries for goal in (each.goal, *each.body))
    requests = [each for request in theory.queries for each in unfolded(theory, request, limit)]
    ground, found = grounded(theory, [rule_for(each.goal) for each in requests], limit)
    nodes: dict[str, int] = {}
    for request, answers in zip(requests, found, strict=True):
        for atom, node in instances_of(request.goal, answers, ground).items():
            text = "\\+" * request.denied + prolog_text(atom)
            nodes.setdefault(text, ground.all_of([~node]) if request.denied else node)
    chances, error = probabilities(ground, list(nodes.values()), limit)
    possible = [node for node, chance in zip(nodes.values(), chances, strict=True) if chance]
    best = dict(_best(ground, possible if proofs else []))
    pairs = zip(nodes.items(), chances, strict=True)
    queries = Queries(Queried(text, chance, best.get(node, ())) for (text, node), chance in pairs)
    queries.error = error
    return queries


def _best(ground: Ground, nodes: list[int]) -> Iterator[tuple[int, tuple[Derivation, ...]]]:
    """The most probable proof of each node that agrees with the evidence."""
    if nodes:
        weights = given_weights(ground)
        explainer = Explainer(ground, weights)
        best = best_proofs(Schedule(ground, list(map(ground.observing, nodes))), weights)
        for node, proof in zip(nodes, best, strict=True):
            if proof:
                yield node, explainer.derivations(proof.parts[0] if ground.observed else proof)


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
