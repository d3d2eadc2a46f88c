"""Datalog text to rules, templates and queries. `docs/datalog-language.md` is the reference."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from mollifier.datalog._language.syntax import Atom, Rule, Template, Term, Variable, quoted
from mollifier.datalog._language.tokens import Scanner, Token
from mollifier.errors import MollifierError, SourceError, Span

MAX_ARITY = 255
MAX_BODY = 255
MAX_COPIES = 10_000
MAX_RULES = 100_000
MAX_TEXT = 250_000_000

# These tell Prolog what Datalog does anyway, so one file can serve both.
_IDLE_DIRECTIVES = ("table", "dynamic", "discontiguous")

_QUOTE_IT = "Put a name in single quotes if it holds spaces or punctuation."
_HINTS = {
    "(": "An argument is a name or a variable: Datalog has no nested terms, and no negation.",
    ";": "Join goals with commas. For `or`, write one rule for each case.",
    "\\+": "This Datalog has no negation.",
    "[": "Datalog has no lists.",
    "!": "Datalog has no cut.",
    "?": "Write a variable, such as X, for what is unknown.",
    "?-": "Give the query with --query, apart from the program.",
    "/*": "Close this comment with */.",
    **dict.fromkeys("'\"", "Close the quote on the line that opens it."),
    **dict.fromkeys("‘’“”`", "Quote names with the straight single quote, '."),
    **dict.fromkeys(["<", "<=", ":"], "A rule is written `head :- body`. There is no comparison."),
    **dict.fromkeys(
        ["=", "==", "\\=", "\\==", "!=", ">", ">=", "=<", "+", "*"],
        "This Datalog has no comparison or arithmetic. For equality, repeat a variable.",
    ),
}

_Item = TypeVar("_Item")


def parse_rules(text: str, name: str) -> list[Rule]:
    """The clauses of the source called `name`. Facts are rules with no body."""
    parser = _Parser(text, name)
    return [parser.rule() for _ in parser.clauses()]


def parse_templates(text: str, name: str) -> list[Template]:
    """Clauses with a number of copies, as `20 head :- body` or `head :- body <20>`, or else one."""
    parser = _Parser(text, name)
    return [parser.template() for _ in parser.clauses()]


def parse_program(
    text: str, name: str, arities: range = range(MAX_ARITY + 1)
) -> Iterator[Rule | list[list[str]]]:
    """The clauses that `parse_rules` gives, but quickly.

    A run of simple facts with one of these `arities` comes as rows of a predicate and arguments.
    """
    parser = _Parser(text, name)
    for _ in parser.clauses():
        yield parser.take_plain_facts(arities) or parser.rule()


class Fact(NamedTuple):
    """A ground atom that a file states, with its probability if it has one, or denies."""

    atom: Atom
    weight: float | None = None
    true: bool = True


def parse_facts(text: str, name: str) -> Iterator[Fact | list[list[str]]]:
    """A file of facts of one or two arguments, such as `p(a, b).`, `0.8::p(a).` or `\\+ p(b).`

    A run of simple facts comes as rows of a predicate and arguments. ProbLog's `evidence` states
    or denies a fact, and its `query` is skipped.
    """
    parser = _Parser(text, name)
    for _ in parser.clauses():
        yield parser.take_plain_facts(range(1, 3)) or parser.fact()


def parse_query(text: str) -> Atom:
    """One atom, such as `locatedIn(ghana, X)`."""
    first, *others = parse_goals(text)
    if others:
        raise SourceError("found a second goal", span_of(others[0]), "Ask about one at a time.")
    return first


def parse_goals(text: str) -> tuple[Atom, ...]:
    """A query of one atom, or of several that must all hold."""
    return _QueryParser(text, "query").query()


def parse_query_in(line: Span) -> Atom:
    """The query on one line of a file."""
    parser = _QueryParser(line.text, line.name)
    parser.move_to(line.start)
    return parser.line()


def span_of(atom: Atom) -> Span:
    """Where an atom stands in its source, or else in its own text."""
    return atom.span or Span("rule", str(atom), 0, len(str(atom)))


class _Parser(Scanner):
    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_TEXT:
            raise MollifierError(
                f"{name} is past the limit of {MAX_TEXT:,} characters in a program. "
                "Give its facts as a table."
            )
        super().__init__(text, name)
        self._rules = 0
        self._variables: list[tuple[Variable, Token]] = []  # Those of the present clause.
        self._blanks = 0

    def clauses(self) -> Iterator[None]:
        """Stop before each clause, for the caller to read it."""
        while self.ahead.kind != "end":
            if self.accept(":-"):
                self._skip_directive()
            elif self._accept_wrapper("query"):
                self._atom()
                self._close()
                self.accept(".")
            else:
                yield

    def rule(self) -> Rule:
        start = self.ahead.start
        if self._count_leads() or self.ahead.kind == "count":
            raise self._misplaced_count()
        rule = self._clause()
        if self.ahead.kind == "count":
            raise self._misplaced_count()
        return self._finished(rule, start, self.accept("."))

    def fact(self) -> Fact:
        start, weight = self.ahead.start, self.take_weight()
        self._variables = []
        head, true = self._observation() if self._accept_wrapper("evidence") else self._literal()
        if self.ahead.kind in (":-", ";"):
            hint = "Give rules with --rules to learn beside them, or apply them with `datalog run`."
            raise SourceError("found a rule in a file of facts", span_of(head), hint)
        self._finished(Rule(head), start, self.accept("."))
        if len(head.arguments) not in (1, 2):
            raise SourceError(
                f"this fact has {len(head.arguments)} arguments, but the prover learns from one "
                "or two",
                span_of(head),
                "`datalog run` answers exactly over facts of any arity.",
            )
        if weight is not None and not true:
            return Fact(head, 1 - weight)
        return Fact(head, weight, true)

    def _literal(self) -> tuple[Atom, bool]:
        """An atom, and whether it is stated and not denied."""
        denied = self.accept("\\+") or self._accept_not()
        bracketed = denied and self.accept("(")
        atom = self._atom()
        if bracketed:
            self._close()
        return atom, not denied

    def _observation(self) -> tuple[Atom, bool]:
        """What follows `evidence(`."""
        atom, true = self._literal()
        if self.accept(","):
            if self.ahead.text not in ("true", "false"):
                raise self._expected("`true` or `false`")
            true ^= self.take().text == "false"
        self._close()
        return atom, true

    def _accept_not(self) -> bool:
        """Pass `not` where it is an operator, as in `not p(a)` or `not(p(a))`, and no predicate."""
        if self.ahead.text != "not":
            return False
        place = self.passed
        wraps = self._accept_wrapper("not")
        self.move_to(place)
        self.take()
        if wraps or (self.ahead.is_name and self._on_same_line()):
            return True
        self.move_to(place)
        return False

    def _accept_wrapper(self, name: str) -> bool:
        """Pass `name(` if a goal follows. With only names inside, it is an ordinary predicate."""
        if self.ahead.text != name:
            return False
        place = self.passed
        self.take()
        if self.accept("("):
            inside = self.passed
            if self.ahead.kind in ("\\+", "(") or (self.take().is_name and self.ahead.kind == "("):
                self.move_to(inside)
                return True
        self.move_to(place)
        return False

    def _close(self) -> None:
        if not self.accept(")"):
            raise self._expected("`)`")

    def template(self) -> Template:
        start = self.ahead.start
        copies = self._copies() if self._count_leads() else None
        rule = self._clause()
        ended = self.accept(".")
        if copies is None and self.ahead.kind == "count":
            copies = self._copies()
            ended |= self.accept(".")
        return Template(self._finished(rule, start, ended), copies or 1)

    def _clause(self) -> Rule:
        self._variables, self._blanks = [], 0
        head = self._atom()
        body = self._body() if self.accept(":-") else ()
        return Rule(head, tuple(goal for goal in body if goal != Atom("true", ())))

    def _body(self) -> tuple[Atom, ...]:
        return self._listed(self._atom, MAX_BODY, "goals in a body")

    def _atom(self) -> Atom:
        if not self._at_predicate():
            raise self._expected("a predicate's name")
        predicate = self.take()
        arguments: tuple[Term, ...] = ()
        if self.accept("(") and not self.accept(")"):
            arguments = self._listed(self._term, MAX_ARITY, "arguments")
            if not self.accept(")"):
                raise self._expected("`,` or `)`", _QUOTE_IT if self._on_same_line() else "")
        elif self.passed == predicate.end:
            self._check_bare_goal(predicate)
        return Atom(self.name_in(predicate), arguments, self.span(predicate.start, self.passed))

    def _at_predicate(self) -> bool:
        return self.ahead.is_name

    def _check_bare_goal(self, token: Token) -> None:
        if _is_variable(token):
            raise self._expected(f"`(` after {token.text}", "A goal looks like p(X, Y).")
        if token.text == "not" and self.ahead.is_name and self._on_same_line():
            raise self._at(token, "found `not` before a goal", _HINTS["\\+"])

    def _term(self) -> Term:
        if not self.ahead.is_name:
            raise self._expected("a name or a variable")
        token = self.take()
        if not _is_variable(token):
            return self.name_in(token)
        if not token.text.isidentifier():
            return self._misspelt_variable(token)
        self._blanks += token.text == "_"
        variable = Variable(f"_#{self._blanks}" if token.text == "_" else token.text)
        self._variables.append((variable, token))
        return variable

    def _misspelt_variable(self, token: Token) -> str:
        raise self._at(
            token,
            f"{token.text} starts like a variable, but holds punctuation",
            f"If it is a name, quote it: {quoted(token.text)}.",
        )

    def _listed(self, read: Callable[[], _Item], limit: int, what: str) -> tuple[_Item, ...]:
        items = [read()]
        while self.accept(","):
            if len(items) == limit:
                hint = "Split it into smaller rules."
                raise self._at(self.ahead, f"past the limit of {limit} {what}", hint)
            items.append(read())
        return tuple(items)

    def _finished(self, rule: Rule, start: int, ended: bool) -> Rule:
        if not ended and not self._starts_a_clause_after(start):
            raise self._expected("`,` or `.`" if rule.body else "`:-` or `.`")
        self._check_safe(rule)
        self._rules += bool(rule.body)
        if self._rules > MAX_RULES:
            problem = f"past the limit of {MAX_RULES:,} rules in a file"
            raise SourceError(problem, span_of(rule.head), "Leave out the rules that matter least.")
        return rule

    def _starts_a_clause_after(self, start: int) -> bool:
        """Whether a clause with no dot ends here. An indented line would lack a comma instead."""
        if self.ahead.kind == "end":
            return True
        if self._on_same_line():
            return False
        return self.span(self.ahead.start, self.ahead.end).column <= self.span(start, start).column

    def _on_same_line(self) -> bool:
        return self.ahead.kind != "end" and self.text.find("\n", self.passed, self.ahead.start) < 0

    def _check_safe(self, rule: Rule) -> None:
        """A variable of the head that the body does not bind would stand for everything."""
        bound = {variable for atom in rule.body for variable in atom.variables()}
        for variable, token in self._variables:
            if variable not in bound:
                if rule.body:
                    problem = (
                        f"unsafe rule: {variable} is in the head, but no goal gives it a value"
                    )
                    hint = "Use the variable in the body too."
                else:
                    problem = f"unsafe fact: {variable} is a variable"
                    hint = "Give the clause a body that uses it."
                if not variable.anonymous:
                    hint += f" If it is a name, quote it: {quoted(token.text)}."
                raise self._at(token, problem, hint)

    def _count_leads(self) -> bool:
        """Whether a number stands before the clause, and is not itself a predicate."""
        if not (self.ahead.text.isascii() and self.ahead.text.isdecimal()):
            return False
        place = self.passed
        self.take()
        leads = self.ahead.is_name and self._on_same_line()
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

    def _skip_directive(self) -> None:
        if self.ahead.text not in _IDLE_DIRECTIVES:
            hint = f"Remove it. Only {', '.join(_IDLE_DIRECTIVES)} are allowed, and do nothing."
            raise self._at(self.ahead, "found a directive, or a rule with no head", hint)
        self.take()
        while not self.accept("."):
            if self.ahead.kind in ("end", ":-"):
                raise self._expected("`.` to end the directive")
            if self.take().is_name and self.ahead.kind == "(":  # The next clause has begun.
                raise self._expected("`.` to end the directive")

    def _expected(self, wanted: str, hint: str = "") -> SourceError:
        token = self.ahead
        if token.kind == "end":
            return SourceError(
                f"expected {wanted}, but the text ends", self.span(self.passed, self.passed), hint
            )
        problem = f"expected {wanted}, but found `{token.text[:40]}`"
        return self._at(token, problem, _HINTS.get(token.kind, hint))

    def _at(self, token: Token, problem: str, hint: str) -> SourceError:
        return SourceError(problem, self.span(token.start, token.end), hint)


class _QueryParser(_Parser):
    def query(self) -> tuple[Atom, ...]:
        self.accept("?-")
        goals = self._body()
        self._end_query()
        if self.ahead.kind != "end":
            raise self._expected("the end of the query", "Give one query at a time.")
        return goals

    def line(self) -> Atom:
        self.accept("?-")
        goal = self._atom()
        self._end_query()
        return goal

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


def _is_variable(token: Token) -> bool:
    return token.kind == "bare" and (token.text[0] == "_" or token.text[0].isupper())
