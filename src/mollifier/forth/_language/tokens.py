"""Source text to words: white space, comments and macros end here."""

import re
from typing import NamedTuple

from mollifier.errors import SourceError, Span
from mollifier.forth._language.limits import Limits, setting

_WORD = re.compile(r"[{}]|[^\s{}]+")
_WORD_IN_SLOT = re.compile(r"[{}]|->|→|(?:(?!->)[^\s{}→])+")
_NUMBER = re.compile(r"[-+]?[0-9]+")
MOST_DIGITS = 4000  # Python refuses to read much longer numbers, because that takes quadratic time.


class Token(NamedTuple):
    """A word in upper case, and the macros whose expansion it came from, outermost first."""

    word: str
    span: Span
    macros: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The word as it was written."""
        return self.span.text[self.span.start : self.span.end]

    @property
    def number(self) -> int | None:
        if not _NUMBER.fullmatch(self.word):
            return None
        if len(self.word) > MOST_DIGITS:
            raise SourceError(f"this number has more than {MOST_DIGITS} digits", self.span)
        return int(self.word)


class Tokens:
    """Hands out the words of a source one at a time."""

    def __init__(self, text: str, name: str, limits: Limits) -> None:
        self._text, self._name, self._limits = text, name, limits
        self._position = 0
        self._pattern = _WORD
        self._pending: list[Token] = []
        self._count = 0
        self._names: set[str] = set()

    def next(self, *, naming: bool = False) -> Token | None:
        """The next word, or None at the end. With `naming`, it is a name being defined."""
        token = self._pending.pop() if self._pending else self._scan(naming)
        if token is None:
            return None
        if naming:
            self._names.add(token.word)
        self._count += 1
        if self._count > self._limits.max_words:
            cause = f" once the macro {token.macros[0]} is expanded" if token.macros else ""
            raise SourceError(
                f"the program has more than {self._limits.max_words:,} words{cause}",
                token.span,
                f"Shorten it, or raise {setting('max_words')}.",
            )
        return token

    def expand(self, use: Token, body: list[Token]) -> None:
        """Read the `body` of a macro next, in place of its `use`."""
        macros = (*use.macros, use.word)
        if use.word in use.macros:
            raise SourceError(
                f"the macro {use.text} expands for ever: {' uses '.join(macros)}",
                use.span,
                "A macro cannot use itself. Define a recursive word with : in place of MACRO:.",
            )
        if len(macros) > self._limits.max_nesting:
            raise SourceError(
                f"macros are nested more than {self._limits.max_nesting} deep",
                use.span,
                f"Flatten them, or raise {setting('max_nesting')}.",
            )
        self._pending += [Token(token.word, token.span, macros) for token in reversed(body)]

    def put_back(self, token: Token) -> None:
        self._pending.append(token)
        self._count -= 1

    def _scan(self, naming: bool) -> Token | None:
        while match := self._pattern.search(self._text, self._position):
            token = Token(match[0].upper(), Span(self._name, self._text, *match.span()))
            self._position = match.end()
            is_name = token.word in self._names or (naming and len(token.word) > 1)
            if token.word[0] in "(\\" and not is_name:
                self._skip_comment(token)
                continue
            if token.word in ("{", "}"):
                self._pattern = _WORD_IN_SLOT if token.word == "{" else _WORD
            return token._replace(word="->") if token.word == "→" else token
        return None

    def _skip_comment(self, opening: Token) -> None:
        in_brackets = opening.word[0] == "("
        end = self._text.find(")" if in_brackets else "\n", opening.span.start)
        if end < 0 and in_brackets:
            raise SourceError("this comment is never closed", opening.span, "End it with ).")
        self._position = len(self._text) if end < 0 else end + 1
