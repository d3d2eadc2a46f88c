import pickle

import pytest
from hypothesis import given, strategies as st

from mollifier.errors import SourceError, Span, printable


def marking(text, word):
    return Span("a.pl", text, text.index(word), text.index(word) + len(word))


def test_an_error_says_where_what_and_what_to_try():
    error = SourceError("unknown word", marking("\n" * 9 + "1 2 plus .\nnext", "plus"), "Use +.")
    assert str(error) == "a.pl:10:5: unknown word\n  10 | 1 2 plus .\n     |     ^^^^\nUse +."
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("text", "word", "line", "carets"),
    [
        ("\tbad", "bad", " bad", " ^^^"),
        ("東京 大阪", "大阪", "東京 大阪", "     ^^^^"),
        ("e\u0301 bad", "bad", "e\u0301 bad", "  ^^^"),
        ("\x1b[2J bad", "bad", "\\x1b[2J bad", "        ^^^"),
        ("a two\nlines", "two\nlines", "a two", "  ^^^"),
        ("a bad\r\nb", "bad", "a bad", "  ^^^"),
        ("", "", "", "^"),
    ],
)
def test_carets_stand_under_the_span(text, word, line, carets):
    assert marking(text, word).underlined() == f"  1 | {line}\n    | {carets}"


def test_a_long_line_is_cut_around_the_span():
    line, carets = marking("a " * 5000 + "bad" + " b" * 5000, "bad").underlined().split("\n")
    assert len(line) < 200
    assert line.index("bad") == carets.index("^^^")


@given(st.text(), st.sampled_from("\x1b\x9b\r\n\u202e\u2066\udce9"))
def test_printable_text_is_one_line_that_cannot_steer_a_terminal(text, unsafe):
    shown = printable(text + unsafe + text)
    assert len(shown.splitlines()) <= 1
    assert not set(shown) & set("\x1b\x9b\x07\x08\u202e\u2066")
    assert shown.encode().decode() == shown


def test_ordinary_text_is_printable_as_it_is():
    assert printable("São Tomé, 東京 \\ 'x'") == "São Tomé, 東京 \\ 'x'"
