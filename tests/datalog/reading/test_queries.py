import pytest
from hypothesis import given, strategies as st

from mollifier.datalog._language.parser import parse_query
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._reading import read_queries
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.queries import queries
from mollifier.errors import MollifierError


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "Ann\tknows\t?\r\n\r\n?\tknows\tbob\r\nAnn\tknows\tbob\r\n"),
        ("a.csv", "Ann,knows,?\n\n?,knows,bob\nAnn,knows,bob"),
        ("a.txt", "knows('Ann', X)\n% next\nknows(X, bob).\nknows('Ann', bob)\n"),
        ("b.tsv", "knows('Ann', X)\n\nknows(X, bob)\nknows('Ann', bob)\n"),
        ("mixed.txt", "knows('Ann', X)\n\n?\tknows\tbob\nknows('Ann', bob)\n"),
        ("mixed.tsv", "Ann\tknows\t?\n\nknows(X, bob)\nAnn\tknows\tbob\n"),
    ],
)
def test_queries_keep_their_order_and_their_lines(name, text, saved):
    atoms = read_queries(saved(name, text))
    assert list(map(str, atoms)) == ["knows('Ann', X)", "knows(X, bob)", "knows('Ann', bob)"]
    assert [atom.span.line for atom in atoms] == [1, 3, 4]


@pytest.mark.parametrize("bad", ["b\tr", "r(a X)", "r('a, X)", '"a,r,?', "a,b,r,c", "what"])
def test_a_bad_line_costs_only_itself(bad, saved):
    found = read_queries(saved("a.txt", f"{bad}\nr(a, X)\n{bad}\na,r,?\n"))
    assert list(map(str, found[1::2])) == ["r(a, X)"] * 2
    for line, error in ((1, found[0]), (3, found[2])):
        assert isinstance(error, MollifierError)
        assert f"a.txt:{line}:" in str(error)


def test_a_query_may_ask_for_the_relation(saved):
    assert read_queries(saved("a.txt", "a\t?\tb\n?(a, b)\na,?,b")) == [Atom("?", ("a", "b"))] * 3


def test_rules_and_connectives_are_left_for_the_model_to_parse(saved):
    rules = ["q(X) :- r(X, Y), \\+ s(Y, b).", "r(a, X), s(X, b)", "(r(a, X) ; s(a, X))"]
    found = read_queries(saved("a.txt", "\n".join([*rules, "r('f(x), :- y', X)"])))
    assert found == [*rules, parse_query("r('f(x), :- y', X)")]


def test_a_header_picks_the_columns(saved):
    path = saved("a.csv", "score,tail,head,relation\n0.5,b,a,r\n")
    assert read_queries(path) == [Atom("r", ("a", "b"))]


names = st.sampled_from(
    ["a", "b_1", "007", "7x", "X", "_", "'A b'", "'it''s'", "'a,b'", " a ", "é"]
)


@given(names, names, names, st.sampled_from(["", ".", " "]))
def test_the_quick_way_to_read_a_fact_agrees_with_the_parser(relation, subject, object_, end):
    line = f"{relation.strip()}({subject},{object_}){end}"
    assert list(queries(File("a", "", line.encode()))) == [parse_query(line)]
