"""The parser of goals: atoms, and what connectives, comparison and arithmetic make of them."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from mollifier.datalog._language.arithmetic import FUNCTIONS, NUMBER
from mollifier.datalog._language.syntax import (
    PRIORITIES,
    Atom,
    Compound,
    Term,
    Variable,
    conjuncts,
    quoted,
)
from mollifier.datalog._language.tokens import HEXADECIMAL, Scanner, Token
from mollifier.errors import SourceError, Span

MAX_ARITY = 255
MAX_BODY = 255
MAX_DEPTH = 50  # Of brackets and negations, so that no reader of a goal overflows Python's stack.

_QUOTE_IT = "Put a name in single quotes if it holds spaces or punctuation."
_HINTS = {
    "(": "An argument is a name or a variable: Datalog has no nested terms, or function terms.",
    "[": "Datalog has no lists.",
    "!": "Datalog has no cut.",
    "?": "Write a variable, such as X, for what is unknown.",
    "?-": "Give the query with --query, apart from the program.",
    "/*": "Close this comment with */.",
    "::": "A weight is a number or a formula, as in 0.8::edge(a, b), or t(0.8) to learn it.",
    "!=": "Write \\= for different names, or =\\= for different numbers.",
    "<=": "Write =< for `at most`, and `head :- body` for a rule.",
    **dict.fromkeys("'\"", "Close the quote on the line that opens it."),
    **dict.fromkeys("‘’“”`", "Quote names with the straight single quote, '."),
    **dict.fromkeys("<:", "A rule is written `head :- body`."),
    **dict.fromkeys("+*", "Datalog has no function terms. Write arithmetic as `Y is X + 1`."),
}
_AGGREGATES = ("count", "sum", "min", "max")
# Prolog's and ProbLog's own predicates that need more than Datalog, by what they need.
_BEYOND = {
    "meta-calls": "call call_nc try_call once ignore findall bagof setof forall all all_or_none "
    "subquery possible clause assert asserta assertz retract maplist cut",
    "lists": "member memberchk append length nth0 nth1 last reverse select sort msort sum_list "
    "max_list min_list is_list select_uniform select_weighted sample_uniform1",
    "function terms": "functor arg compound callable copy_term numbervars subsumes_term",
    "modules": "use_module module consult ensure_loaded include",
    "such built-in goal": "atom_number compare error var",
}
BEYOND_DATALOG = {name: what for what, names in _BEYOND.items() for name in names.split()}

# Names may hold `-` and `/`, so arithmetic cuts the text into words in its own way.
_OF_NAMES = re.compile(r"\\==?|==|=(?![:<\\]|\.\.)|@=<|@>=|@[<>]")
_OF_NUMBERS = re.compile(r"=:=|=\\=|=<|>=|>|<(?!=|[ \t]*[0-9]+[ \t]*>)|is\b")
_INFIX = re.compile(r"\*\*|//|[+*/^]|-(?!>)|(?:mod|rem|div)\b")
_WORD = re.compile(r"[^\W\d]\w*")
_MINUS = re.compile("-")

_Item = TypeVar("_Item")


class _NoExpressionError(Exception):
    """What was tried as arithmetic is something else."""


class GoalParser(Scanner):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self._variables: list[tuple[Variable, Token]] = []  # Those of the present clause.
        self._depth = 0

    def body(self) -> tuple[Atom, ...]:
        """Goals that must all hold."""
        return conjuncts(self._disjunction())

    def atom(self) -> Atom:
        if not self._at_predicate():
            raise self._expected("a predicate's name")
        predicate = self.take()
        arguments: tuple[Term, ...] = ()
        if self.accept("(") and not self.accept(")"):
            arguments = self._arguments(predicate)
        elif self.passed == predicate.end and _is_variable(predicate):
            hint = "A goal looks like p(X, Y). A variable is none: Datalog has no meta-calls."
            raise self._expected(f"`(` after {predicate.text}", hint)
        return Atom(self.name_in(predicate), arguments, self.span(predicate.start, self.passed))

    def _arguments(self, predicate: Token) -> tuple[Term, ...]:
        try:
            arguments = self._listed(self._term, ",", MAX_ARITY, "arguments")
            if not self.accept(")"):
                raise self._expected("`,` or `)`", _QUOTE_IT if self._on_same_line() else "")
        except SourceError:
            if predicate.text not in BEYOND_DATALOG or self.ahead.kind not in ("(", "[", "\\+"):
                raise
            raise beyond_datalog(predicate.text, self.span(*predicate[2:])) from None
        return arguments

    def _disjunction(self) -> Atom:
        return self._joined(";", lambda: self._joined(",", self._goal))

    def _joined(self, mark: str, read: Callable[[], Atom]) -> Atom:
        start = self.ahead.start
        goals = self._listed(read, mark, MAX_BODY, "goals in a body")
        return goals[0] if len(goals) == 1 else self._compound(mark, start, *goals)

    def _goal(self) -> Atom:
        start = self.ahead.start
        with self._deeper():
            if self.accept("\\+") or self._accept_not():
                goal: Atom = self._compound("\\+", start, self._goal())
            elif comparison := self._comparison():
                goal = comparison
            elif self.accept("("):
                goal = self._disjunction()
                self._close()
            elif self.text.startswith("aggregate_all(", start):
                goal = self._aggregate()
            else:
                goal = self.atom()
        if self.text.startswith("->", self.ahead.start):
            hint = "Write `(If, Then ; \\+ If, Else)`."
            raise SourceError("Datalog has no `->`", self.span(start, self.ahead.end + 1), hint)
        return goal

    def _aggregate(self) -> Atom:
        start = self.take().start
        self.take()
        if self.ahead.text not in _AGGREGATES:
            raise self._expected("count, sum(X), min(X) or max(X)")
        name = self.take()
        function = self._compound(name.text, name.start)
        if name.text != "count":
            self._require("(")
            function = self._compound(name.text, name.start, self._arithmetic())
            self._close()
        self._require(",")
        goal = self._goal()
        self._require(",")
        result = self._term()
        self._close()
        return self._compound("aggregate_all", start, function, goal, result)

    def _comparison(self) -> Atom | None:
        """`X \\= Y`, `X < Y + 1` or `X is Y + 1`, if that is what stands here."""
        start, place, known = self.ahead.start, self.passed, len(self._variables)
        if self.ahead.is_name:
            token = self.take()
            if operator := self._accept_text(_OF_NAMES):
                return self._compound(operator, start, self._term_in(token), self._term())
            self.move_to(place)
        with contextlib.suppress(_NoExpressionError):
            left = self._expression()
            if self.text.startswith("=..", self.ahead.start):
                raise beyond_datalog("=..", self.span(start, self.ahead.start + 3))
            if operator := self._accept_text(_OF_NUMBERS):
                if operator == "is" and isinstance(left, Compound):
                    problem = "only a variable or a number can stand before `is`"
                    raise SourceError(problem, self.span(start, self.passed), "Compare with =:=.")
                return self._compound(operator, start, left, self._arithmetic())
        self.move_to(place)
        del self._variables[known:]
        return None

    def _formula(self) -> Term | Compound | None:
        """The arithmetic in a weight such as `P::` or `1 - P::`, if that is what stands here."""
        place, known = self.passed, len(self._variables)
        with contextlib.suppress(_NoExpressionError):
            formula = self._expression()
            if self.accept("::"):
                return formula
        self.move_to(place)
        del self._variables[known:]
        return None

    def _arithmetic(self) -> Term | Compound:
        try:
            return self._expression()
        except _NoExpressionError:
            hint = "Compare names with = and \\=, or put them in order with @<."
            raise self._expected("a number or a variable", hint) from None

    def _expression(self, loosest: int = PRIORITIES["+"]) -> Term | Compound:
        """Arithmetic whose operators bind at least as tightly as `loosest`."""
        start = self.ahead.start
        with self._deeper():
            left = self._operand()
            while (infix := _INFIX.match(self.text, self.ahead.start)) and (
                priority := PRIORITIES[infix[0]]
            ) <= loosest:
                self.move_to(infix.end())
                right = self._expression(priority - (priority != PRIORITIES["^"]))
                left = self._compound(infix[0], start, left, right)
                if len(left.arguments) > MAX_ARITY:
                    problem = f"past the limit of {MAX_ARITY} numbers in one expression"
                    raise self._at(self.ahead, problem, "Split it into several goals.")
        return left

    def _operand(self) -> Term | Compound:
        start = self.ahead.start
        if self.ahead.kind == "quoted":
            return self.name_in(self.take())
        if digits := self._accept_text(HEXADECIMAL):
            return str(int(digits, 16))
        if number := self._accept_text(NUMBER):
            return number
        if self._accept_text(_MINUS):
            return self._compound("-", start, self._expression(PRIORITIES["^"]))
        if self.accept("("):
            return self._bracketed(1)[0]
        if word := _WORD.match(self.text, start):
            token = Token("bare", word[0], *word.span())
            if _is_variable(token):
                self.move_to(token.end)
                return self._term_in(token)
            count = FUNCTIONS.get(token.text)
            if count is not None and self.text.startswith("(", token.end) == bool(count):
                self.move_to(token.end + bool(count))
                parts = self._bracketed(count) if count else []
                return self._compound(token.text, start, *parts)
        raise _NoExpressionError

    def _bracketed(self, count: int) -> list[Term | Compound]:
        """So many expressions, and the bracket that closes them."""
        expressions = []
        for mark in "," * (count - 1) + ")":
            expressions.append(self._expression())
            if not self.accept(mark):
                raise _NoExpressionError
        return expressions

    def _compound(self, operator: str, start: int, *parts: Term | Atom) -> Compound:
        return Compound.of(operator, *parts, span=self.span(start, self.passed))

    def _at_predicate(self) -> bool:
        return self.ahead.is_name

    def _term(self) -> Term:
        if not self.ahead.is_name:
            raise self._expected("a name or a variable")
        return self._term_in(self.take())

    def _term_in(self, token: Token) -> Term:
        if not _is_variable(token):
            return self.name_in(token)
        if not token.text.isidentifier():
            return self._misspelt_variable(token)
        variable = Variable(token.text)
        if token.text == "_":
            variable = Variable(f"_#{1 + sum(each.anonymous for each, _ in self._variables)}")
        self._variables.append((variable, token))
        return variable

    def _misspelt_variable(self, token: Token) -> str:
        raise self._at(
            token,
            f"{token.text} starts like a variable, but holds punctuation",
            f"If it is a name, quote it: {quoted(token.text)}. Arithmetic needs `is`.",
        )

    def _listed(
        self, read: Callable[[], _Item], mark: str, limit: int, what: str
    ) -> tuple[_Item, ...]:
        items = [read()]
        while self.accept(mark):
            if len(items) == limit:
                hint = "Split it into smaller rules."
                raise self._at(self.ahead, f"past the limit of {limit} {what}", hint)
            items.append(read())
        return tuple(items)

    @contextlib.contextmanager
    def _deeper(self) -> Iterator[None]:
        if self._depth == MAX_DEPTH:
            problem = f"past the limit of {MAX_DEPTH} levels of brackets"
            raise self._at(self.ahead, problem, "Split it into smaller rules.")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _accept_text(self, pattern: re.Pattern[str]) -> str:
        """Pass what the pattern matches next, whatever tokens it cuts across."""
        match = pattern.match(self.text, self.ahead.start)
        if match:
            self.move_to(match.end())
        return match[0] if match else ""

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
            if not self.take().is_name or self.ahead.kind not in (",", ")"):
                self.move_to(inside)
                if self.ahead.kind != ")":
                    return True
        self.move_to(place)
        return False

    def _close(self) -> None:
        self._require(")")

    def _require(self, mark: str) -> None:
        if not self.accept(mark):
            raise self._expected(f"`{mark}`")

    def _on_same_line(self) -> bool:
        return self.ahead.kind != "end" and self.text.find("\n", self.passed, self.ahead.start) < 0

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


def beyond_datalog(name: str, span: Span, shown: str = "") -> SourceError:
    what = BEYOND_DATALOG.get(name, "function terms")
    hint = {
        "meta-calls": "Write the goal itself. To count or add, use aggregate_all.",
        "modules": "Remove it, and give every file of the program in one command.",
    }.get(what, "State its values as facts, with one name in each argument.")
    return SourceError(f"found `{shown or name}`, but Datalog has no {what}", span, hint)


def _is_variable(token: Token) -> bool:
    return token.kind == "bare" and (token.text[0] == "_" or token.text[0].isupper())
