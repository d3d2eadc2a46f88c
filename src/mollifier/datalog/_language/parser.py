"""Datalog text to rules, templates and queries. `docs/datalog-language.md` is the reference."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from mollifier.datalog._language import weights
from mollifier.datalog._language.goals import (
    BEYOND_DATALOG,
    MAX_ARITY,
    MAX_BODY,
    GoalParser,
    beyond_datalog,
)
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    Template,
    Term,
    place_of,
    quoted,
    span_of,
)
from mollifier.datalog._language.tokens import Token
from mollifier.errors import MollifierError, SourceError, Span

MAX_COPIES = 10_000
MAX_RULES = 100_000
MAX_TEXT = 250_000_000
TRUTHS = ("true", "false", "none")

_NECKS = (":-", "<-")
# These tell Prolog what Datalog does anyway, so one file can serve both.
_IDLE_DIRECTIVES = ("table", "dynamic", "discontiguous", "multifile", "style_check", "unknown")
_FRACTION = r"([-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)(?: */ *([0-9]+))?"
_WEIGHT = re.compile(rf"(?P<learned>t\( *)?(?:{_FRACTION}|(?(learned)_|(?!)))(?(learned) *\))\s*::")


class Fact(NamedTuple):
    """A ground atom that a file states, with its probability if it has one, or denies."""

    atom: Atom
    weight: float | None = None
    true: bool = True


class Request(NamedTuple):
    """`query(goal) :- body`, or the same for `evidence`. It may be `denied`, as `query(\\+ a)` is.

    Evidence has a `truth`: true, false, none for unobserved, or a variable that stands for one.
    """

    goal: Atom
    body: tuple[Atom, ...] = ()
    denied: bool = False
    truth: Term | None = None


class Inhibitor(NamedTuple):
    """A rule with a negated head: where it applies, its head is false whatever else derives it."""

    rule: Rule


class Question(NamedTuple):
    """Goals that must all hold, and the rules that came with them.

    Of `q(X) :- body`, the goal is `q(X)`. Where there are several rules, it is the last one's head.
    """

    goals: tuple[Atom, ...]
    rules: tuple[Rule, ...] = ()
    shown: tuple[str, ...] | None = None  # The variables to answer, if not all the named ones.


def parse_rules(text: str, name: str) -> list[Rule]:
    """Clauses with no weights or connectives, from the source called `name`."""
    parser = _Parser(text, name)
    return [_plain(parser.rules()) for _ in parser.clauses()]


def parse_templates(text: str, name: str) -> list[Template]:
    """Clauses with a number of copies, as `20 head :- body` or `head :- body <20>`, or else one."""
    parser = _Parser(text, name)
    return [parser.template() for _ in parser.clauses()]


def parse_program(
    text: str, name: str, any_directive: bool = False
) -> Iterator[Rule | Request | Inhibitor | list[list[str]]]:
    """Clauses of the whole language.

    A run of simple facts comes as rows of a predicate and arguments, which is much quicker.
    Rules may be unsafe, since only the whole program shows whether their callers give values.
    With `any_directive`, all directives are passed over, and not only those known to do nothing.
    """
    parser = _Parser(text, name)
    for _ in parser.clauses(with_queries=True, any_directive=any_directive):
        if rows := parser.take_plain_facts(range(MAX_ARITY + 1)):
            yield rows
        elif found := parser.query() or parser.observation():
            yield found
        else:
            yield from parser.statements()


def parse_facts(text: str, name: str) -> Iterator[Fact | list[list[str]]]:
    """A file of facts of one or two arguments, such as `p(a, b).`, `0.8::p(a).` or `\\+ p(b).`

    A run of simple facts comes as rows of a predicate and arguments. ProbLog's `evidence` states
    or denies a fact, and its `query` is skipped.
    """
    parser = _Parser(text, name)
    for _ in parser.clauses():
        yield parser.take_plain_facts(range(1, 3)) or parser.fact()


def parse_examples(text: str, name: str) -> Iterator[tuple[Atom, bool]]:
    """Popper's `pos(f(a)).` and `neg(f(b)).`, each with whether it is true."""
    parser = _Parser(text, name)
    return (parser.example() for _ in parser.clauses(any_directive=True))


def parse_query(text: str) -> Atom:
    """One atom, such as `locatedIn(ghana, X)`."""
    goals, rules, _ = parse_question(text)
    if rules or len(goals) != 1 or isinstance(goals[0], Compound):
        span = Span("query", text, 0, len(text))
        raise SourceError("found more than one plain goal", span, "Ask about one at a time.")
    return goals[0]


def parse_question(text: str) -> Question:
    """A body such as `p(X), \\+ q(X)`, or rules such as `r(X) :- p(X, Y), q(Y)`."""
    return _QueryParser(text, "query").question()


def parse_query_in(line: Span) -> Atom:
    """The query on one line of a file."""
    parser = _QueryParser(line.text, line.name)
    parser.move_to(line.start)
    return parser.line()


def check_safe(rule: Rule) -> None:
    """A variable of the head that the body does not bind would stand for everything."""
    bound = {variable for atom in rule.body for variable in atom.variables()}
    for variable in rule.head.variables():
        if variable not in bound:
            if rule.body:
                problem = f"unsafe rule: {variable} is in the head, but no goal gives it a value"
                hint = "Use the variable in the body too."
            else:
                problem = f"unsafe fact: {variable} is a variable"
                hint = "Give the clause a body that uses it."
            if not variable.anonymous:
                hint += f" If it is a name, quote it: {quoted(variable.name)}."
            raise SourceError(problem, place_of(variable, rule.head), hint)


class _Parser(GoalParser):
    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_TEXT:
            raise MollifierError(
                f"{name} is past the limit of {MAX_TEXT:,} characters in a program. "
                "Give its facts as a table."
            )
        super().__init__(text, name)
        self._rules = 0

    def clauses(self, with_queries: bool = False, any_directive: bool = False) -> Iterator[None]:
        """Stop before each clause, for the caller to read it."""
        while self.ahead.kind != "end":
            self._variables = []
            if self.accept(":-"):
                self._skip_directive(any_directive)
            elif with_queries or not self.query():
                yield

    def statements(self) -> list[Rule | Inhibitor]:
        """One clause, as a rule for each of its heads."""
        start = self.ahead.start
        if self._count_leads() or self.ahead.kind == "count":
            raise self._misplaced_count()
        found = self._clause()
        if self.ahead.kind == "count":
            raise self._misplaced_count()
        first = found[0]
        self._finish(first if isinstance(first, Rule) else first.rule, start, self.accept("."))
        return found

    def rules(self) -> list[Rule]:
        return _safe(self.statements())

    def query(self) -> Request | None:
        """`query(p(X)).` or a rule for it, if that is what stands here."""
        start = self.ahead.start
        if not self._accept_wrapper("query"):
            return None
        goal, denied = self._literal()
        self._close()
        return self._request(Request(goal, denied=denied), start)

    def template(self) -> Template:
        start = self.ahead.start
        copies = self._copies() if self._count_leads() else None
        rule = _plain(_safe(self._clause()))
        ended = self.accept(".")
        if copies is None and self.ahead.kind == "count":
            copies = self._copies()
            ended |= self.accept(".")
        self._finish(rule, start, ended)
        return Template(rule, copies or 1)

    def fact(self) -> Fact:
        if seen := self.observation():
            if seen.body or self._variables or seen.truth == "none":
                hint = "State each fact as true or false, or give the file to `datalog run`."
                raise SourceError("found evidence that is no fact", span_of(seen.goal), hint)
            fact = Fact(seen.goal, true=seen.denied == (seen.truth == "false"))
        else:
            rule, *others = self.rules()
            if rule.body or others:
                hint = "Give rules with --rules to learn beside them, or to `datalog run`."
                raise SourceError("found a rule in a file of facts", span_of(rule.head), hint)
            fact = Fact(rule.head, rule.choice.probabilities[0] if rule.choice else None)
        if (arity := len(fact.atom.arguments)) not in (1, 2):
            raise SourceError(
                f"this fact has {arity} arguments, but the prover learns from one or two",
                span_of(fact.atom),
                "`datalog run` answers exactly over facts of any arity.",
            )
        return fact

    def example(self) -> tuple[Atom, bool]:
        start, true = self.ahead.start, self.ahead.text == "pos"
        if not (self._accept_wrapper("pos") or self._accept_wrapper("neg")):
            raise self._expected("an example", "Write pos(f(a)). or neg(f(b)).")
        example = Rule(self.atom())
        self._close()
        self._finish(example, start, self.accept("."))
        check_safe(example)
        return example.head, true

    def observation(self) -> Request | None:
        """`\\+ p(a).`, `evidence(p(a), true).` or a rule for evidence, if that stands here."""
        start, place = self.ahead.start, self.passed
        if self._accept_wrapper("evidence"):
            goal, denied = self._literal()
            truth: Term = "true"
            if self.accept(","):
                token, truth = self.ahead, self._term()
                if isinstance(truth, str) and truth not in TRUTHS:
                    raise self._at(token, f"expected `true` or `false`, but found `{truth}`", "")
            self._close()
            return self._request(Request(goal, (), denied, truth), start)
        if self.ahead.text in ("\\+", "not"):
            goal, denied = self._literal()
            if denied and not self._variables and self.ahead.kind not in _NECKS:
                return self._request(Request(goal, truth="false"), start)
            self.move_to(place)
        return None

    def _request(self, request: Request, start: int) -> Request:
        request = request._replace(body=self._body_if_any())
        self._finish(Rule(request.goal, request.body), start, self.accept("."))
        return request

    def _literal(self) -> tuple[Atom, bool]:
        """An atom, and whether it is negated."""
        denied = self.accept("\\+") or self._accept_not()
        bracketed = denied and self.accept("(")
        atom = self.atom()
        if bracketed:
            self._close()
        return atom, denied

    def _body_if_any(self) -> tuple[Atom, ...]:
        return self.body() if any(map(self.accept, _NECKS)) else ()

    def _clause(self) -> list[Rule | Inhibitor]:
        self._variables, start = [], self.ahead.start
        heads = self._listed(lambda: (self._weight(), *self._literal()), ";", MAX_BODY**2, "heads")
        choice = weights.choice([weight for weight, _, _ in heads], self.span(start, self.passed))
        body = self._body_if_any()
        rules = ((Rule(head, body, choice, n), denied) for n, (_, head, denied) in enumerate(heads))
        return [Inhibitor(rule) if denied else rule for rule, denied in rules]

    def _weight(self) -> weights.Weight | None:
        """What stands before `::`, as in `0.8::`, `1/6::`, `1 - P::`, `t(0.8)::` or `t(_)::`."""
        start = self.ahead.start
        if not (match := _WEIGHT.match(self.text, start)):
            formula = self._formula()
            return None if formula is None else weights.Weight(formula)
        part, whole = float(match[2] or 0), float(match[3] or 1)
        if not (0 <= part <= whole and 0 < whole < math.inf):
            hint = "A weight is a probability, such as 0.8 or 1/6."
            raise SourceError("this weight is not between 0 and 1", self.span(*match.span()), hint)
        self.move_to(match.end())
        return weights.Weight(part / whole if match[2] else None, bool(match["learned"]))

    def _finish(self, rule: Rule, start: int, ended: bool) -> None:
        if not ended and not self._starts_a_clause_after(start):
            raise self._expected("`,` or `.`" if rule.body else "`:-` or `.`")
        self._rules += bool(rule.body)
        if self._rules > MAX_RULES:
            problem = f"past the limit of {MAX_RULES:,} rules in a file"
            raise SourceError(problem, span_of(rule.head), "Leave out the rules that matter least.")

    def _starts_a_clause_after(self, start: int) -> bool:
        """Whether a clause with no dot ends here. An indented line would lack a comma instead."""
        if self.ahead.kind == "end":
            return True
        if self._on_same_line():
            return False
        return self.span(self.ahead.start, self.ahead.end).column <= self.span(start, start).column

    def _count_leads(self) -> bool:
        """Whether a number stands before the clause, and is not itself a predicate."""
        if not (self.ahead.text.isascii() and self.ahead.text.isdecimal()):
            return False
        place = self.passed
        self.take()
        leads = self.ahead.is_name and self._on_same_line()
        self.move_to(place)
        leads = leads and self._formula() is None
        self.move_to(place)
        return leads

    def _copies(self) -> int:
        token = self.take()
        copies = float(token.text.strip("<>"))  # Unlike `int`, it takes digits without number.
        if not 1 <= copies <= MAX_COPIES:
            hint = f"Ask for at least 1 copy, and at most the limit of {MAX_COPIES:,}."
            raise self._at(token, "this number of copies is out of range", hint)
        return int(copies)

    def _misplaced_count(self) -> SourceError:
        hint = "Rules that are to be learned go in --templates."
        return self._at(self.ahead, "found a number of copies, which only a template has", hint)

    def _skip_directive(self, whatever_it_is: bool) -> None:
        """Exported rules redefine any of Prolog's predicates that a relation is named as."""
        if whatever_it_is or self.ahead.text == "redefine_system_predicate":
            while self.take().kind not in (".", "end"):
                continue
            return
        if self.ahead.text in BEYOND_DATALOG:
            raise beyond_datalog(self.ahead.text, self.span(self.ahead.start, self.ahead.end))
        if self.ahead.text not in _IDLE_DIRECTIVES:
            hint = f"Remove it. Only {', '.join(_IDLE_DIRECTIVES)} are allowed, and do nothing."
            raise self._at(self.ahead, "found a directive, or a rule with no head", hint)
        self.take()
        while not self.accept("."):
            if self.ahead.kind in ("end", ":-"):
                raise self._expected("`.` to end the directive")
            if self.take().is_name and self.ahead.kind == "(":  # The next clause has begun.
                raise self._expected("`.` to end the directive")


class _QueryParser(_Parser):
    def question(self) -> Question:
        self.accept("?-")
        if self._has_rules():
            rules = tuple(rule for _ in self.clauses() for rule in self.rules())
            return Question((rules[-1].head,), rules)
        goals = self.body()
        self._end_query()
        if self.ahead.kind != "end":
            raise self._expected("the end of the query", "Give one query at a time.")
        return Question(goals)

    def line(self) -> Atom:
        self.accept("?-")
        goal = self.atom()
        self._end_query()
        return goal

    def _has_rules(self) -> bool:
        place, leads = self.passed, self.ahead.kind == ":-"
        while self.ahead.kind not in (":-", "end"):
            self.take()
        found = self.accept(":-")
        self.move_to(place)
        return found and not leads

    def _at_predicate(self) -> bool:
        """`?(a, b)` asks which relation joins a pair."""
        return self.ahead.is_name or self.text.startswith("?(", self.ahead.start)

    def _end_query(self) -> None:
        if self.ahead.kind in (".", "?") and self._on_same_line():
            self.take()
        if self._on_same_line():
            raise self._expected("the end of the query", "A query looks like parent(ann, X).")

    def _misspelt_variable(self, token: Token) -> str:
        """People type names such as Jean-Paul as their tables spell them."""
        return token.text


def _safe(statements: list[Rule | Inhibitor]) -> list[Rule]:
    """The rules of a clause that must mean something on its own, outside a whole program."""
    rules = []
    for each in statements:
        if isinstance(each, Inhibitor):
            hint = "Negate in a body, or give the program to `datalog run`."
            raise SourceError("found a negated head", span_of(each.rule.head), hint)
        if each.choice and each.choice.formulas and not each.body:
            hint = "A fact's weight is a number, such as 0.8."
            raise SourceError("found a variable in a weight", span_of(each.head), hint)
        check_safe(each)
        rules.append(each)
    return rules


def _plain(rules: list[Rule]) -> Rule:
    """The rule of a clause that a model can learn from, which has only atoms and commas."""
    hint = "A model trains with plain rules. `datalog ask` and `datalog run` take the rest."
    rule = rules[0]
    if rule.choice:
        raise SourceError("found a weight", span_of(rule.head), hint)
    for goal in rule.body:
        if isinstance(goal, Compound):
            raise SourceError(f"found `{goal.predicate}`", span_of(goal), hint)
    return rule
