"""Datalog's words: what a name is, and a scanner that knows where each token stands."""

import re
import sys
from typing import NamedTuple

from mollifier.errors import SourceError, Span

_LETTER = r"""(?!@=?[<>])[^\s\x00-\x1f\x7f(),.:;%'"`‘’“”<>=\\|!?*+\[\]{}\ufeff\ud800-\udfff]"""
# Freebase, WordNet and RDF put dots, colons and apostrophes inside names. A dot that ends a
# name belongs to it only where no clause could end, as in `capital(u.s.a., X)`.
_BARE = rf"(?!/\*){_LETTER}(?:(?!/\*){_LETTER}|[.:'’]++(?<!:(?=-)){_LETTER}|\.(?=[,()]))*+"
_GAP = r"(?:[\s\ufeff]++|%[^\n]*+|/\*(?s:.*?)\*/)*+"
# As in SWI-Prolog: a character's code, a gap to leave out, or one letter.
_ESCAPE = (
    r"\\(?:x[0-9a-fA-F]++\\?+|[0-7]++\\?+|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|c\s*+|\r?\n[^\S\n]*+|.)"
)
_TOKEN = re.compile(
    rf"""{_GAP}(?:
        (?P<bare>{_BARE})
      | (?P<quoted>'(?:[^'\\\n]|''|{_ESCAPE})*+'|"(?:[^"\\\n]|""|{_ESCAPE})*+")
      | (?P<iri><[A-Za-z][\w+.-]*:[^\s<>]*>)
      | (?P<count><[ \t]*[0-9]+[ \t]*>)
      | (?P<end>\Z)
      | (?P<mark>:-|<-|::|\?-|\\\+|/\*|[<>=\\+*!]+|.)
    )""",
    re.VERBOSE,
)

# Facts come by the million, so the commonest kind is matched whole instead of token by token.
_PLAIN = r"(?:[a-z0-9/][\w/-]*+(?:[.:]/?\w[\w/-]*+)*+|'[^'\\\n]++')"
_PLAIN_FACT = re.compile(
    rf"{_GAP}(?!query\()((?:{_PLAIN}|[A-Z_]\w*+)\( *+{_PLAIN}(?: *+, *+{_PLAIN})*+ *+\))"
    r"(?:\.|(?=\n/?\w))"
)
_PLAIN_NAME = re.compile(r"'([^']+)'|([^ (),]+)")
HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,64}\b")
_RUN = 10_000  # Facts to hold as lists of strings before the caller packs them.

_SPECIAL = re.compile(rf"{_ESCAPE}|''|\"\"")
_ESCAPED = dict(zip("abefnrstv\\'\"`", "\a\b\x1b\f\n\r \t\v\\'\"`", strict=True))
_ESCAPED |= dict.fromkeys("c\r\n", "")


class Token(NamedTuple):
    """`kind` is bare, quoted, iri, count or end, or else the punctuation mark itself."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        return self.kind in ("bare", "quoted", "iri")


class Scanner:
    """A place in a source: `ahead` is the next token, and `passed` is where the last one ended."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        # Elsewhere `0x10` is a name, such as an address. ProbLog's files mean the number 16.
        self._has_hexadecimals = "0x" in text and bool(re.search(r"(?m)(?:^|\. +)query\(", text))
        self.move_to(0)

    def move_to(self, place: int) -> None:
        match = _TOKEN.match(self.text, place)
        assert match, "every character starts some token"
        kind = str(match.lastgroup)
        self.passed = place
        self.ahead = Token(match[kind] if kind == "mark" else kind, match[kind], *match.span(kind))

    def take(self) -> Token:
        token = self.ahead
        self.move_to(token.end)
        return token

    def accept(self, kind: str) -> bool:
        """Pass the next token if it is of this kind."""
        found = self.ahead.kind == kind
        if found:
            self.take()
        return found

    def take_plain_facts(self, arities: range) -> list[list[str]]:
        """Pass a run of simple ground facts, and give each one's predicate and arguments."""
        facts: list[list[str]] = []
        if self._has_hexadecimals:
            return facts
        place = self.passed
        while len(facts) < _RUN and (match := _PLAIN_FACT.match(self.text, place)):
            if "'" in (fact := match[1]):
                names = [quoted or bare for quoted, bare in _PLAIN_NAME.findall(fact)]
            else:
                names = fact[:-1].replace("(", " ").replace(",", " ").split()
            if len(names) - 1 not in arities:
                break
            facts.append(names)
            place = match.end()
        if facts:
            self.move_to(place)
        return facts

    def span(self, start: int, end: int) -> Span:
        return Span(self.name, self.text, start, end)

    def name_in(self, token: Token) -> str:
        """The name that a token spells."""
        if token.kind == "quoted":
            return _SPECIAL.sub(lambda escape: self._unescape(escape, token), token.text[1:-1])
        if self._has_hexadecimals and HEXADECIMAL.fullmatch(token.text):
            return str(int(token.text, 16))
        return token.text[1:-1] if token.kind == "iri" else token.text

    def _unescape(self, escape: re.Match[str], token: Token) -> str:
        if not escape[0].startswith("\\"):  # Only the quote that opened the name is doubled.
            return token.text[0] if escape[0][0] == token.text[0] else escape[0]
        letter, digits = escape[0][1], escape[0][2:].rstrip("\\")
        if letter in _ESCAPED:
            return _ESCAPED[letter]
        code = int(letter + digits, 8) if letter in "01234567" else int(digits or "-1", 16)
        if 0 <= code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
        start = token.start + 1
        raise SourceError(
            "this escape stands for no character",
            self.span(start + escape.start(), start + escape.end()),
            r"Write \\ for a backslash.",
        )
