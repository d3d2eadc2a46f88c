"""What a program asks and observes, as nodes of one ground program."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mollifier.datalog._exact.cases import UnsafeError
from mollifier.datalog._exact.conditions import TooManyFacts
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.parser import TRUTHS, Request
from mollifier.datalog._language.syntax import Atom, Rule, Variable, names_in, span_of
from mollifier.datalog._programs.bottom_up import BottomUp
from mollifier.datalog._programs.grounding import Answers, Ground, Rows
from mollifier.datalog._programs.top_down import TopDown
from mollifier.errors import SourceError

_Among = Mapping[Rule, Rows]


def grounded(
    theory: Theory, asked: Sequence[Rule], limit: int, among: _Among | None = None
) -> tuple[Ground, list[Answers]]:
    """The answers of some rules, in a ground program that also holds the theory's evidence.

    Of a rule in `among`, only those answers are wanted.
    """
    evidence = [each for request in theory.evidence for each in unfolded(theory, request, limit)]
    for each in evidence:
        if each.truth not in TRUTHS:
            problem = f"this evidence is `{each.truth}`"
            raise SourceError(problem, span_of(each.goal), "It must be true or false.")
    evidence = [each for each in evidence if each.truth != "none"]
    ground, found = _ground(
        theory, [*asked, *(rule_for(each.goal) for each in evidence)], limit, among
    )
    for each, answers in zip(evidence, found[len(asked) :], strict=True):
        holds = each.denied == (each.truth == "false")
        nodes = instances_of(each.goal, answers, ground).values()
        ground.observed += [node if holds else ~node for node in nodes]
    return ground, found[: len(asked)]


def grounded_facts(
    theory: Theory, facts: Sequence[Atom], limit: int, one_by_one: bool = False
) -> tuple[Ground, list[int]]:
    """A node for each fact. Those of one predicate are asked for at once, if its rules allow."""
    by_predicate = defaultdict(list)
    for fact in facts:
        by_predicate[Predicate.of(fact)].append(fact)
    with contextlib.suppress(UnsafeError, TooManyFacts):
        if not one_by_one:
            return _grounded_groups(theory, list(by_predicate.values()), facts, limit)
    return _grounded_groups(theory, [[fact] for fact in facts], facts, limit)


def _grounded_groups(
    theory: Theory, groups: list[list[Atom]], facts: Sequence[Atom], limit: int
) -> tuple[Ground, list[int]]:
    """Each group is one goal, with a variable wherever its facts differ."""
    among: dict[Rule, Rows] = {}
    for group in groups:
        columns = [*zip(*(fact.arguments for fact in group), strict=True)]
        terms = [Variable(f"X{n}") if len({*c}) > 1 else c[0] for n, c in enumerate(columns)]
        varying = (map(str, column) for column in columns if len({*column}) > 1)
        rows = {*zip(*varying, strict=True)} or {()}
        among[rule_for(Atom(group[0].predicate, tuple(terms)))] = rows
    ground, found = grounded(theory, list(among), limit, among)
    nodes: dict[Atom, int] = {}
    for rule, answers in zip(among, found, strict=True):
        nodes |= instances_of(rule.body[0], answers, ground)
    return ground, [nodes[fact] if fact in nodes else ground.new() for fact in facts]


def rule_for(goal: Atom) -> Rule:
    """The nameless rule that asks for all of a goal's variables."""
    return Rule(Atom("", tuple(map(Variable, names_in([goal])))), (goal,))


def instances_of(goal: Atom, answers: Answers, ground: Ground) -> dict[Atom, int]:
    """The node of each answer to `rule_for(goal)`. A goal with no variables always has one."""
    if not (names := names_in([goal])):
        return {goal: answers[()] if answers else ground.new()}
    rows = sorted(answers.items())
    return {goal.given(dict(zip(names, row, strict=True))): node for row, node in rows}


def unfolded(theory: Theory, request: Request, limit: int) -> Iterator[Request]:
    """A request for each possible solution of a request's body."""
    if not request.body:
        yield request
        return
    wanted = names_in([request.goal, request.truth or ""])
    names = [name for name in wanted if name in names_in(request.body)]
    _, (answers,) = _ground(theory, [Rule(Atom("", (*map(Variable, names),)), request.body)], limit)
    for row in sorted(answers):
        values = dict(zip(names, row, strict=True))
        truth = values.get(str(request.truth)) if isinstance(request.truth, Variable) else None
        yield Request(request.goal.given(values), (), request.denied, truth or request.truth)


def _ground(
    theory: Theory, asked: Sequence[Rule], limit: int, among: _Among | None = None
) -> tuple[Ground, list[Answers]]:
    """From the facts up, which is quicker, unless some rule needs values from its caller."""
    theory = theory.prepared_for(asked)
    is_called = theory.calls(goal for rule in asked for goal in rule.body)
    ground = TopDown(theory, limit) if is_called else BottomUp(theory, asked, limit)
    found = [ground.answers(rule, (among or {}).get(rule)) for rule in asked]
    ground.complete()
    return ground, found
