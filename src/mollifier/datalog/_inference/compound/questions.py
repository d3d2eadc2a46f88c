"""A query's rules in the model's own names, with the model's known rules that they call."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import count

from mollifier.datalog._evidence.known import KnownScorer
from mollifier.datalog._exact.cases import BUILT_IN, head_of
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._graph.names import Names
from mollifier.datalog._inference.queries import Vocabulary
from mollifier.datalog._language.arithmetic import NUMBER, OF_NUMBERS
from mollifier.datalog._language.parser import Question
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    Term,
    Variable,
    plain_atoms,
    span_of,
)
from mollifier.datalog._scoring.score import Score
from mollifier.errors import MollifierError, SourceError

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BARE_DATE = re.compile(rf"(?<!['\"\d]){_DATE.pattern}")


class Resolver:
    def __init__(self, score: Score, vocabulary: Vocabulary, labels: Mapping[str, str]) -> None:
        self._graph, self._vocabulary = score.graph, vocabulary
        known = [
            each.rule for s in score.scorers if isinstance(s, KnownScorer) for each in s.rules()
        ]
        self._definitions = [rule for rule in known if self._is_empty(rule.head.predicate)]
        self._predicates = [*score.graph.relations, *score.graph.values]
        numbers = {name: number for number, name in enumerate(self._predicates)}
        self._names = Names("relation", numbers, {n: labels[n] for n in numbers if n in labels})

    def rules(self, question: Question) -> list[Rule]:
        """The rules to use, of which the last defines the answers. A bare body's head is ''."""
        rules = list(question.rules) or [Rule(Atom("", ()), question.goals)]
        own = {(rule.head.predicate, len(rule.head.arguments)) for rule in question.rules}
        rules = [self._rule(rule, own) for rule in rules]
        if not question.rules:
            rules = [replace(rules[0], head=head_of(rules[0].body))]
        last, names = len(rules) - 1, (f"either #{number}" for number in count(1))
        for place in range(last + 1):
            rules[place], *parts = _with_alternatives_apart(rules[place], names)
            rules += parts
        for rule in rules:  # The list grows as more are called.
            called = {goal.predicate for goal in plain_atoms(rule.body)}
            rules += [r for r in self._definitions if r.head.predicate in called and r not in rules]
        return [*rules[:last], *rules[last + 1 :], rules[last]]

    def _is_empty(self, relation: str) -> bool:
        return not len(self._graph.facts_of(self._graph.relation_numbers[relation]))

    def _rule(self, rule: Rule, own: set[tuple[str, int]]) -> Rule:
        """In `likes(Alice, X)`, Alice reads as a variable, but is a name if it stands alone."""
        if rule.choice:
            hint = "The model gives the probabilities. `datalog run` takes weights."
            raise SourceError("found a weight in a query", span_of(rule.head), hint)
        uses = Counter(each.name for atom in (rule.head, *rule.body) for each in atom.variables())
        lone = (name for name, times in uses.items() if times == 1 and len(name) > 1)
        names = {name: name for name in lone if name in self._vocabulary.entities}
        return replace(rule, body=tuple(self._goal(goal.given(names), own) for goal in rule.body))

    def _goal(self, goal: Atom, own: set[tuple[str, int]]) -> Atom:
        if isinstance(goal, Compound):
            return self._compound(goal, own)
        key = goal.predicate, len(goal.arguments)
        if key in own or (key in BUILT_IN and goal.predicate not in self._names):
            return replace(goal, arguments=tuple(map(self._loosely, goal.arguments)))
        try:
            predicate = self._predicates[self._names.number(goal.predicate)]
            arity = 1 if predicate in self._graph.facts.unary else 2
            if len(goal.arguments) != arity:
                raise MollifierError(f"this relation takes {arity} arguments, not {key[1]}.")
            strict = 1 if predicate not in self._graph.relation_numbers else 2
            terms = [
                *map(self._entity, goal.arguments[:strict]),
                *map(_value, goal.arguments[strict:]),
            ]
        except MollifierError as error:
            raise SourceError(str(error), span_of(goal)) from None
        return Atom(predicate, tuple(terms), goal.span)

    def _compound(self, goal: Compound, own: set[tuple[str, int]]) -> Compound:
        span, numeric = span_of(goal), goal.predicate in (*OF_NUMBERS, "is")
        if numeric and (bare := _BARE_DATE.search(span.text, span.start, span.end)):
            place = span._replace(start=bare.start(), end=bare.end())
            raise SourceError("this date reads as a subtraction", place, f"Write '{bare[0]}'.")
        if numeric:
            return _with_values(goal)
        parts: Sequence[Term | Atom] = [
            (self._goal(part, own) if part in goal.goals else part)
            if isinstance(part, Atom)
            else self._loosely(part)
            for part in goal.parts
        ]
        return Compound.of(goal.predicate, *parts, span=goal.span)

    def _entity(self, term: Term) -> Term:
        if isinstance(term, Variable):
            return term
        return self._graph.entities[self._vocabulary.entities.number(term)]

    def _loosely(self, term: Term) -> Term:
        """An entity if that is what it names, or else a value."""
        named = isinstance(term, str) and term in self._vocabulary.entities
        return self._entity(term) if named and not NUMBER.fullmatch(str(term)) else term


def _with_alternatives_apart(rule: Rule, names: Iterator[str]) -> list[Rule]:
    """A rule, then one for each `;` of it that can stand alone, so its other goals count once."""
    body, parts = list(rule.body), list[Rule]()
    for place, goal in enumerate(rule.body if len(body) > 1 else ()):
        if isinstance(goal, Compound) and goal.predicate == ";":
            others = (rule.head, *rule.body[:place], *rule.body[place + 1 :])
            outside = {variable for other in others for variable in other.variables()}
            shared = tuple(each for each in dict.fromkeys(goal.variables()) if each in outside)
            part = Rule(Atom(next(names), shared, goal.span), (goal,))
            with contextlib.suppress(SourceError):  # It needs values from the goals beside it.
                Theory([part], quiet=True)
                body[place], parts = part.head, [*parts, part]
    return [replace(rule, body=tuple(body)), *parts]


def numeral(value: float) -> str:
    """The name of one of the graph's values."""
    return str(int(value)) if value == int(value) else repr(float(value))


def _with_values(expression: Compound) -> Compound:
    parts = (
        _with_values(part) if isinstance(part, Compound) else _value(part)  # type: ignore[arg-type]
        for part in expression.parts
    )
    return Compound.of(expression.predicate, *parts, span=expression.span)


def _value(term: Term) -> Term:
    """A date becomes a fractional year, as the graph's own dates are."""
    if isinstance(term, Variable) or not _DATE.fullmatch(term):
        return term
    try:
        day = date.fromisoformat(term)
    except ValueError as error:
        raise MollifierError(f"{term!r} is no date: {error}.") from None
    days = date(day.year, 12, 31).timetuple().tm_yday
    return numeral(day.year + (day.timetuple().tm_yday - 1) / days)
