import datetime

import polars as pl
import pytest

from mollifier.datalog._reading import read, read_labels, read_mentions, read_names
from mollifier.errors import MollifierError


def test_mentions_in_every_spelling_are_one_phrase(saved):
    phrases = ["[XXX]:is:in:[YYY]", "X is  in Y", "is in", "Y's part is X"]
    facts = read_mentions(saved("a.tsv", "".join(f"a\t{each}\tb\t1\n" for each in phrases)))
    assert list(facts) == [("a", "X is in Y", "b"), ("a", "Y's part is X", "b")]
    assert facts.phrases == set(facts.relations)
    with pytest.raises(MollifierError, match=r"b\.csv: the phrase 'X is in' has only X"):
        read_mentions(saved("b.csv", "subject,phrase,object\na,X is in,b\n"))


@pytest.mark.parametrize(
    "text",
    [
        "007\tBond, James\n7\tseven\n",
        "007\tBond, James\ta spy\n7\tseven\ta number\n7\tVII\n8\t\n",
        'Label,ID\r\n"Bond, James",007\r\nseven,7\r\n',
        "id;name\n007;Bond, James\n7;seven\n",
    ],
)
def test_labels(text, saved):
    assert read_labels(saved("labels.txt", text)) == {"007": "Bond, James", "7": "seven"}


def test_labels_from_a_mapping():
    assert read_labels({7: "seven", "8": None}) == {"7": "seven"}


def test_labels_come_from_several_sources_and_the_first_wins(saved):
    sources = [saved("a.tsv", "a\tAnn\n"), {"a": "Anne", "b": "Bob"}, saved("c.csv", "c,Cy\n")]
    assert read_labels(sources) == {"a": "Ann", "b": "Bob", "c": "Cy"}


def test_texts_from_any_source_need_no_facts(saved):
    texts = [
        saved("a.tsv", 'oak\toak, a "tall" tree\nash\t\n'),
        saved("b.csv", "id,name,height,description\nelm,Elm,30,a tree\n"),
        {"oak": "bears acorns"},
        pl.DataFrame({"entity": [7], "text": ["seven"]}),
    ]
    facts = read([], texts=texts)
    assert len(facts) == 0
    assert facts.texts == {
        "oak": 'oak, a "tall" tree, bears acorns',
        "elm": "Elm, a tree",
        "7": "seven",
    }


def test_values_from_a_file_and_from_python(saved):
    path = saved("a.tsv", "ann\tborn\t1 JAN 1950\nann\theight\t1.7\nbob\tborn\t1948\n")
    values = read([], values=[path, [("cy", "born", datetime.date(2000, 7, 2))]]).values
    assert values == {
        "born": ({"ann": 1950, "bob": 1948, "cy": 2000.5}, True),
        "height": ({"ann": 1.7}, False),
    }


def test_a_wide_table_given_as_values_is_sent_to_nodes(saved):
    with pytest.raises(MollifierError, match="--nodes"):
        read([], values=saved("a.csv", "id,height,weight\nann,1.7,60\nbob,1.8,80\n"))


def test_facts_that_are_read_together_keep_all_that_they_say():
    first = read([("a", "r", "b")], negatives=[("b", "r", "a")], texts={"a": "one"})
    second = read([], nodes={"c": {"name": "Cy", "height": 1.5}}, texts={"a": "two"})
    both = read(first, second)
    assert (list(both), both.negatives) == ([("a", "r", "b")], [("b", "r", "a")])
    assert (both.labels, both.texts) == ({"c": "Cy"}, {"a": "one, two", "c": "Cy"})
    assert both.values == {"height": ({"c": 1.5}, False)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "New York\r\n\r\nParis, TX\r\n007\r\n007"),
        ("a.csv", 'id,size\nNew York,8\n"Paris, TX",1\n007,0\n'),
        ("a.tsv", "New York\t8\nParis, TX\t1\n007\t0\n"),
    ],
)
def test_a_list_of_names(name, text, saved):
    assert read_names(saved(name, text)) == ["New York", "Paris, TX", "007"]


def test_names_from_python():
    assert read_names(["b", 7, "b"]) == ["b", "7"]
