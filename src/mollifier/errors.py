"""The errors that a user's input can cause. Any other exception is a fault of ours."""

import re
import unicodedata
from typing import NamedTuple

__all__ = ["MollifierError", "SourceError"]

_CONTEXT = 60  # Characters of a long line to show on either side of a mistake.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_UNDECODED = range(0xDC80, 0xDD00)  # How Python keeps an argument's bytes that are not UTF-8.
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in [*_UNSAFE, *_UNDECODED]}

# Each pattern's group is what comes before a secret. `{word}` is a character of the secret.
_SECRETS = (
    r"(\w:/+[^\s:/]*:)(?!password@host){word}*(?=@)",  # scheme://user:SECRET@host
    r"(?i)(jdbc:oracle:\w+:[^\s/@]+/){word}*(?=@)",  # jdbc:oracle:thin:user/SECRET@host
    r"(?i)([?&;]\w*(?:password|passwd|pwd|secret|token|key|odbc_connect)=)(?:\{.*\}|'.*'|{word}+)",
)


def without_secrets(text: str, *, spaces: bool = False) -> str:
    """Mask the passwords of URLs and connection strings.

    In a message, a password ends at a space. With `spaces`, the text is one URL, and it may not.
    """
    for pattern in _SECRETS:
        text = re.sub(pattern.replace("{word}", "." if spaces else r"\S"), r"\1***", text)
    return text


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return text.translate(_ESCAPES)


class MollifierError(Exception):
    """A mistake in the input. The message says where, what was found and what to try."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class Span(NamedTuple):
    """The characters `text[start:end]` of the source called `name`."""

    name: str
    text: str
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start)

    def underlined(self) -> str:
        """The span's first line, with carets under the span."""
        before = self.text[self.start - self.column + 1 : self.start]
        rest = self.text[self.start : self.start + 2 * _CONTEXT].partition("\n")[0].rstrip("\r")
        marked = rest[: self.end - self.start]
        before, marked, rest = (
            printable(part.replace("\t", " ")) for part in (before[-_CONTEXT:], marked, rest)
        )
        margin = " " * len(str(self.line))
        carets = " " * _columns(before) + "^" * max(1, _columns(marked))
        return f"  {self.line} | {before}{rest}\n  {margin} | {carets}"


class SourceError(MollifierError):
    """A mistake at a known place in a program, which the message underlines."""

    def __init__(self, problem: str, span: Span, hint: str = "") -> None:
        super().__init__(problem, span, hint)
        self.problem = problem
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        span = self.span
        heading = f"{span.name}:{span.line}:{span.column}: {self.problem}"
        return "\n".join(filter(None, [heading, span.underlined(), self.hint]))


def _columns(text: str) -> int:
    """How wide `text` is in a terminal."""
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
