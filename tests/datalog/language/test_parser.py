import json
import shutil
import subprocess
from unittest import mock

import pytest
from hypothesis import given, settings, strategies as st

from mollifier.datalog._language import parser
from mollifier.datalog._language.parser import (
    parse_facts,
    parse_program,
    parse_query,
    parse_question,
    parse_rules,
    parse_templates,
)
from mollifier.datalog._language.syntax import Atom, Rule, Variable
from mollifier.datalog._language.tokens import Scanner
from mollifier.errors import MollifierError, SourceError

X, Y = Variable("X"), Variable("Y")
AWKWARD = [
    "",
    "X",
    "_",
    "007",
    "it's",
    'a"b',
    "a\\b",
    "a\nb",
    "\x1b[2J",
    "%",
    "/*",
    "é",
    "[]",
    "''",
    ":-",
]


def shown(text):
    return [str(rule) for rule in parse_rules(text, "test")]


def quickly(text):
    """What `parse_program` gives, as rules."""
    rules = []
    for item in parse_program(text, "test"):
        rules += [Rule(Atom(p, tuple(a))) for p, *a in item] if isinstance(item, list) else [item]
    return rules


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("são_tomé", "são_tomé"),
        ("guinea-bissau", "guinea-bissau"),
        ("côte_d'ivoire", "côte_d'ivoire"),
        ("東京", "東京"),
        ("00260881", "00260881"),
        ("-1.50", "-1.50"),
        ("u.s.a.", "u.s.a."),
        ("/film/actor./film/role", "/film/actor./film/role"),
        ("rdf:type", "rdf:type"),
        ("http://example.org/a#b", "http://example.org/a#b"),
        ("<http://example.org/a,(b)>", "http://example.org/a,(b)"),
        ("'New York'", "New York"),
        ("'it''s 100% (so), /*'", "it's 100% (so), /*"),
        (r"'it\'s\t\x41\\u00e9\\'", "it's\tAé\\"),
        ('"say ""hi"" \'\'"', "say \"hi\" ''"),
    ],
)
def test_a_name_is_the_same_as_predicate_and_as_argument(written, name):
    text = f"{written}({written}, {written})."
    assert parse_rules(text, "test") == quickly(text) == [Rule(Atom(name, (name, name)))]


def test_a_predicate_may_look_like_a_variable():
    assert parse_query("_hypernym(00260881, X)") == Atom("_hypernym", ("00260881", X))
    assert shown("Likes(X, Y) :- Knows(Y, X).") == ["'Likes'(X, Y) :- 'Knows'(Y, X)"]


@pytest.mark.parametrize(
    "text",
    [
        "p(a). q(X) :- p(X), r. r.",
        "p(a).q(X):-p(X),r.\nr.",
        "p(a)\nq(X) :- p(X), r\nr",
        "  p(a)\n  q(X) :-\n      p(X),\n      r\n  r()\n",
        "\ufeff% note\r\np( a ) . /* a\r\nb */ q(X) :- p(X) % note\r\n\r\n, r.\r\nr.% end",
        ":- table q/1, r/0.\n:- dynamic(p/1).\np(a). q(X) :- p(X), r. r.",
    ],
)
def test_layout_changes_nothing(text):
    assert shown(text) == ["p(a)", "q(X) :- p(X), r", "r"]
    assert quickly(text) == parse_rules(text, "test")


def test_each_anonymous_variable_is_its_own():
    (rule,) = parse_rules("p(_X) :- q(_X, _, _).", "test")
    assert len(set(rule.body[0].variables())) == 3
    assert shown(str(rule)) == ["p(_X) :- q(_X, _, _)"]


def test_templates_in_both_syntaxes():
    text = """p(X, Y) :- q(Y, X)  <20>
3   #1(X, Y) :- #1(Y, X).  % symmetry
p(X, Y) :- q(X, Y) < 4 >.
p(X, Y) :- q(X, Y). <5>
known(X, Y) :- q(X, Y).
7(a, b)."""
    templates = parse_templates(text, "test")
    assert [each.copies for each in templates] == [20, 3, 4, 5, 1, 1]
    assert templates[1].rule == Rule(Atom("#1", (X, Y)), (Atom("#1", (Y, X)),))


def test_a_file_of_facts_may_weigh_and_deny_them():
    text = r"""0.8::p(a, b). 1/4 :: p(b). \+ p(c). not p(d). not(p(e)). \+(p(f)).
    query(p(X)). evidence(p(g), false). evidence(p(h)). query(j). not(i)."""
    *facts, plain = parse_facts(text, "test")
    assert [(str(atom), weight, true) for atom, weight, true in facts] == [
        ("p(a, b)", 0.8, True),
        ("p(b)", 0.25, True),
        *((f"p({name})", None, False) for name in "cdefg"),
        ("p(h)", None, True),
        ("query(j)", None, True),
    ]
    assert plain == [["not", "i"]]
    with pytest.raises(SourceError, match="not between 0 and 1"):
        list(parse_facts("1.5::p(a).", "test"))


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("Y is X-1", "Y is X - 1"),
        ("Y is -X*(X+1)//2-X/3- -1", "Y is -(X) * (X + 1) // 2 - X / 3 - -1"),
        ("Y is X-(1-X)**2^X", "Y is X - (1 - X) ** (2 ^ X)"),
        ("(X+1)*2=<max(X,abs(Y))mod 7", "(X + 1) * 2 =< max(X, abs(Y)) mod 7"),
        ("X\\=guinea-bissau,Y= /a/b", "X \\= 'guinea-bissau', Y = '/a/b'"),
        ("\\+(a-b(X),max(X,Y);not c)", "\\+ ('a-b'(X), max(X, Y) ; \\+ c)"),
        ("aggregate_all(sum(X*2),(a(X),b),Y)", "aggregate_all(sum(X * 2), (a(X), b), Y)"),
    ],
)
def test_connectives_and_arithmetic_print_as_they_read(written, printed):
    (rule,) = quickly(f"p :- {written}.")
    assert str(rule) == f"p :- {printed}"
    assert quickly(f"{rule}.") == [rule]


@pytest.mark.parametrize("text", ["p(X) :- q(X), not r(X).", "p :- q ; r.", "0.5::p :- q."])
def test_a_model_trains_with_plain_rules_only(text):
    with pytest.raises(SourceError, match="plain rules"):
        shown(text)


def test_true_always_holds():
    assert shown("p(a) :- true. q :- true, p(a).") == ["p(a)", "q :- p(a)"]


def test_queries():
    assert parse_query("?(a, b)") == Atom("?", ("a", "b"))
    assert parse_query("?- likes(Jean-Paul, X).") == Atom("likes", ("Jean-Paul", X))
    assert parse_question("p(X), q(X, Y)?").goals == (Atom("p", (X,)), Atom("q", (X, Y)))


@pytest.mark.parametrize(
    "query", ["", "p(X), q(X)", "p(X) q", "p(X) :- q(X)", "p(X)\nq(X)", "p(?, a)"]
)
def test_a_bad_query_is_underlined(query):
    with pytest.raises(SourceError, match=r"query:\d+:\d+: "):
        parse_query(query)


def test_an_unsafe_rule_is_underlined():
    with pytest.raises(SourceError) as caught:
        parse_rules("p(a).\nq(X, Other) :- p(X).", "family.pl")
    assert str(caught.value) == (
        "family.pl:2:6: unsafe rule: Other is in the head, but no goal gives it a value\n"
        "  2 | q(X, Other) :- p(X).\n"
        "    |      ^^^^^\n"
        "Use the variable in the body too. If it is a name, quote it: 'Other'."
    )


@pytest.mark.parametrize(
    ("text", "marked", "says"),
    [
        ("p(X) :- q(X, New-York).", "New-York", "quote it"),
        ("p(new york).", "york", "single quotes"),
        ("p(a) q(b).", "q", "expected `:-` or `.`"),
        ("p(X) :- q(X)\n    r(a).", "r", "expected `,` or `.`"),
        ("p(X) :- q(X),", "", "the text ends"),
        ("p(a,, b).", ",", "a name or a variable"),
        ("p(f(a)).", "(", "no nested terms"),
        ("p(X) :- q(X, Y), X != Y.", "!=", "Write \\="),
        ("p(X) :- q(Y), X is Y + a.", "a", "a number or a variable"),
        ("p(X) :- q(X), X = Y + 1.", "+", "`Y is X + 1`"),
        ("p(X) :- q(X), X + 1 is 2.", "X + 1 is", "=:="),
        ("p(X) :- (q(X) -> r ; s).", "q(X) ->", "If, Then"),
        ("p(N) :- aggregate_all(bag(X), q(X), N).", "bag", "count, sum(X)"),
        ("p :- " + "(" * 500, "(", "limit of 50 levels"),
        ("p(X) :- X is " + "1 + " * 500 + "1.", "+", "limit of 255 numbers"),
        ("1.2::p.", "1.2::", "between 0 and 1"),
        ("0.6::p; 0.5::q.", "0.6::p; 0.5::q", "add up to 1.1"),
        ("0.6::p; q.", "0.6::p; q", "needs a weight"),
        ("p(X) :- X.", ".", "A goal looks like"),
        ("p(X) <= q(X).", "<=", "head :- body"),
        ("p([a]).", "[", "no lists"),
        ("p('a).\nq('b').", "'", "Close the quote"),
        ("p(‘a’).", "‘", "straight single quote"),
        ("p('C:\\data').", "\\d", "for a backslash"),
        ("p('\\xd800\\').", "\\xd800\\", "no character"),
        ("p(a). /* q(b).", "/*", "Close this comment"),
        (":- halt.", "halt", "directive"),
        (":- table p/1\np(X) :- q(X).", "(", "end the directive"),
        (":- table p/1\np(a).", "(", "end the directive"),
        ("?- p(X).", "?-", "--query"),
        ("p(X) :- q(X) <20>", "<20>", "--templates"),
        ("20 p(X) :- q(X).", "20", "--templates"),
        ("p :- " + "q, " * 255 + "last.", "last", "limit of 255 goals"),
        ("p(" + "a, " * 255 + "last).", "last", "limit of 255 arguments"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_marked_and_explained(text, marked, says):
    for parse in (shown, quickly):
        with pytest.raises(SourceError) as caught:
            parse(text)
        assert text[caught.value.span.start : caught.value.span.end] == marked
        assert says in str(caught.value)


@pytest.mark.parametrize("copies", ["0", "10001", "9" * 5000], ids=len)
def test_the_number_of_copies_is_limited(copies):
    with pytest.raises(SourceError, match="limit of 10,000"):
        parse_templates(f"p(X) :- q(X) <{copies}>", "test")


@pytest.mark.parametrize("limit", ["MAX_RULES", "MAX_TEXT"])
def test_a_program_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(parser, limit, 2)
    with pytest.raises(MollifierError, match="limit of 2 "):
        shown("a :- b. b :- c. c :- d.")


names = st.text(max_size=6) | st.sampled_from(AWKWARD)


@given(names, names, names)
@settings(max_examples=200)
def test_a_printed_rule_reads_back(first, second, third):
    rule = Rule(Atom(first, (X, second)), (Atom(second, (third, X)), Atom(third, ())))
    assert parse_rules(f"{rule}\n{rule}.", "test") == [rule, rule]


@pytest.mark.skipif(not shutil.which("swipl"), reason="SWI-Prolog is not installed")
@pytest.mark.parametrize(
    "fact",
    [
        str(Atom("p", (*AWKWARD, "table", "is", "true", "\0\x7f\x85\u2028\ufeff😀"))),
        r"p('\101\', '\101', '\x41', '\x41g\x42\', '\0\', '\e\s\a\`', '\U0001F600', 'a\c  b')",
        "p('a\\\nb', 'a\\\n  b')",
    ],
)
def test_prolog_reads_quoted_names_as_we_do(fact, tmp_path):
    (tmp_path / "names.pl").write_text(f":- encoding(utf8).\n{fact}.\n", "utf-8")
    ours = parse_query(fact).arguments
    goal = f"functor(P, p, {len(ours)}), P, P =.. [_|N], maplist(atom_codes, N, C), print(C)"
    command = ["swipl", "-q", "-g", goal, "-t", "halt", tmp_path / "names.pl"]
    codes = json.loads(subprocess.run(command, capture_output=True, timeout=30).stdout)
    assert tuple("".join(map(chr, name)) for name in codes) == ours


PIECES = [
    *"pqXY_(),.'\"\\%\n <>:-/*#0é\0\ud800",
    ":-",
    "p(a,b)",
    "p(a).",
    "q(X)",
    "<3>",
    "table",
    *[";", "\\+", " is ", "=", "0.5::", "not ", "query(", "evidence(", "aggregate_all(count,"],
    "\\x",
]


def slowly(text):
    with mock.patch.object(Scanner, "take_plain_facts", return_value=[]):
        return quickly(text)


def outcome(parse, text):
    try:
        return parse(text)
    except SourceError as error:
        return str(error)


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=20))
@settings(max_examples=600)
def test_any_text_parses_alike_both_ways_or_raises_our_error(text):
    assert repr(outcome(quickly, text)) == repr(outcome(slowly, text))
    assert isinstance(outcome(lambda text: parse_templates(text, "test"), text), list | str)
    assert isinstance(outcome(parse_query, text), Atom | str)


def test_the_published_rules_and_templates_read_as_they_stand(shared):
    paths = [path for path in shared.glob("data/*/*") if path.suffix in (".pl", ".nl", ".nlt")]
    assert len(paths) >= 15
    for path in paths:
        text = path.read_text("utf-8")
        assert len(parse_templates(text, path.name)) == len(text.strip().splitlines())
