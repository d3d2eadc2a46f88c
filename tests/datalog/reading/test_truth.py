import pytest

from mollifier.datalog._reading import read, read_false
from mollifier.errors import MollifierError

TRUE, FALSE = [("a", "r", "b"), ("c", "r", "a")], [("b", "r", "c")]
REVIEW = "subject,relation,object,probability,score,rule,verdict"


def table(header, yes, no, separator=","):
    rows = [header, f"a,r,b,{yes}", f"b,r,c,{no}", f"c,r,a,{yes}"]
    return "\n".join(filter(None, rows)).replace(",", separator)


@pytest.mark.parametrize(
    "text",
    [
        table("", 1, -1, "\t"),
        table("", 1, 0),
        table("", "True", "False"),
        table("", "+", "-"),
        table("s,p,o,label", 1.0, 0.0),
        table("s,p,o,is_true", "Y", "N"),
        table("s,p,o,truth", "WAHR", "FALSCH", ";"),
        table("s,p,o,negated", "False", "True"),
        table("s,p,o,negated", "", "true"),
        table("s,p,o,label", 1, -1),
        table("s,p,o,probability", 0.5, 0),
        table("s,p,o,Ann says", "right", "Wrong"),
        table("s,p,o,confidence,status", "0.9,confirmed", "0.9,refuted"),
    ],
)
def test_a_row_marked_false_is_a_negative(text, saved):
    facts = read(saved("a.txt", text))
    assert (list(facts), facts.negatives) == (TRUE, FALSE)


@pytest.mark.parametrize(
    "text",
    [
        table("s,p,o,polarity", "+", "-"),
        table("s,p,o,polarity", "positive", "negative"),
        table("s,p,o,weight", 1, -1),
        "source,target,value\na,b,1\nb,c,-1\nc,a,1\n",
        "a b 1\nb c -1\nc a 1\n",
    ],
)
def test_a_signed_edge_is_a_fact(text, saved):
    facts = read(saved("a.txt", text))
    assert (len(facts), facts.negatives) == (3, [])


def test_an_edge_list_labelled_for_link_prediction(saved):
    facts = read(saved("a.csv", "source,target,label\na,b,1\nb,c,0\n"))
    assert (list(facts), facts.negatives) == ([("a", "edge", "b")], [("b", "edge", "c")])


def test_a_column_that_may_not_be_truth_gets_a_warning_and_a_flag(saved, caplog):
    path = saved("a.csv", table("s,p,o,checked", "yes", "no"))
    assert len(read(path)) == 3
    assert "column 'checked' holds 'no'" in caplog.text
    assert read(path, columns="s,p,o,checked").negatives == FALSE
    assert len(read(saved("b.csv", table("", 1, 0)), columns="1,2,3,-")) == 3


def test_a_verdict_that_cannot_be_read_is_refused(saved):
    with pytest.raises(MollifierError, match=r":3: column 'verdict' .* holds 'wrnog'"):
        read(saved("a.csv", table("s,p,o,verdict", "right", "wrnog")))


def test_weights_follow_their_facts_and_a_repeated_fact_keeps_its_highest(saved):
    path = saved("a.csv", "s,p,o,confidence\nc,r,a,25%\na,r,b,0.125\na,r,b,0.5\n")
    facts = read(path, [("b", "r", "b")])
    assert dict(zip(facts, facts.weights.tolist(), strict=True)) == {
        ("a", "r", "b"): 0.5,
        ("b", "r", "b"): 1,
        ("c", "r", "a"): 0.25,
    }


def test_problog_facts(saved):
    facts = read(saved("a.pl", "0.5::r(a, b).\n\\+ r(b, c).\nr(c, a).\n0::r(c, c).\n"))
    assert (list(facts), facts.weights.tolist()) == (TRUE, [0.5, 1])
    assert facts.negatives == [*FALSE, ("c", "r", "c")]


@pytest.mark.parametrize(
    ("header", "gap", "separator"), [(REVIEW, "", ","), (f"{REVIEW},correct", ",", ";")]
)
def test_a_review(header, gap, separator, saved):
    rows = [f"'=1+1,r,b,0.9,0.5,,{gap}yes", f"''-x,r,'s,0.8,0.5,,{gap}no", f"c,r,d,0.7,0.5,,{gap}"]
    path = saved("review.csv", "\r\n".join([header, *rows]).replace(",", separator))
    facts = read(path)
    assert (list(facts), facts.weights) == ([("=1+1", "r", "b")], None)
    assert facts.negatives == read_false(path) == [("'-x", "r", "'s")]


def test_only_a_persons_columns_judge_a_review(saved):
    text = "s,p,object,probability,score,object_label,verdict\na,sex,1,0.9,0.5,F,right\n"
    assert list(read(saved("a.csv", text))) == [("a", "sex", "1")]


@pytest.mark.parametrize("text", [table("", "F", "M"), table("s,p,o,side", "right", "left")])
def test_a_category_that_shares_a_word_with_verdicts_is_none(text, saved):
    assert len(read(saved("a.csv", text))) == 3


def test_a_review_with_no_verdicts_removes_nothing(saved, caplog):
    assert read_false(saved("a.csv", f"{REVIEW}\na,r,b,0.9,0.5,,\n")) == []
    assert "no verdict is filled in" in caplog.text


def test_every_row_of_a_plain_table_of_negatives_is_false(saved):
    sources = [saved("a.tsv", "c\tr\ta\t0\na\tr\tb\t0\n"), FALSE]
    assert read_false(sources) == sorted(TRUE + FALSE)


def test_a_fact_that_is_also_a_negative_is_false(caplog):
    facts = read(TRUE + FALSE, negatives=FALSE)
    assert (list(facts), facts.negatives) == (TRUE, FALSE)
    assert "both true and false, such as r(b, c)" in caplog.text
