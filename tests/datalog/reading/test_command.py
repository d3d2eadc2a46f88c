import json

import pytest
from hypothesis import example, given, settings, strategies as st

from mollifier import datalog
from mollifier.datalog._reading.writing import writer_for

TABLE = """subject,relation,object,true,confidence
=1+1,"says ""no""\","a, b",yes,0.5
'-x,"tab\there","two\nlines",yes,1
\"""quoted""\",@r,é,no,
"""


def test_it_shows_how_each_source_was_read(cli, saved):
    links = saved("links.csv", "head,tail,relation,note\n1,2,knows,old\n")
    nodes = saved("people.csv", "id,name,born\n1,Ann,1950\n2,Bob,1948\n")
    shown = cli("datalog", "read", links, "--nodes", nodes).out
    for part in ("the relation column 'relation'", "left out: column 'note'", "born: dates"):
        assert part in shown
    assert "Ann (1)" in shown
    report = cli("datalog", "read", links, "--nodes", nodes, "--json").json
    assert [report[key] for key in ("facts", "negatives", "entities", "relations")] == [1, 0, 2, 1]
    assert [each["source"] for each in report["sources"]] == [str(links), str(nodes)]
    assert "name: the label" in report["sources"][1]["reading"]


@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize("columns", ["1,2,3", "1,2,3,-"])
def test_what_it_writes_reads_back(suffix, columns, cli, saved, tmp_path):
    source, out = saved("a.csv", TABLE), tmp_path / f"out.{suffix}"
    assert cli("datalog", "read", source, "--columns", columns, "--out", out).status == 0
    expected = datalog.read(source, columns=columns).to_frame()
    assert len(expected) == 3
    assert datalog.read(out).to_frame().equals(expected)
    assert datalog.read(expected).to_frame().equals(expected)


PARTS = [
    "# 1",
    "#",
    "a",
    "7.0",
    "7",
    " ",
    "\t",
    "\n",
    "\r",
    '"',
    "'",
    "=",
    ",",
    "|",
    "-",
    "subject",
]
NAMES = st.lists(st.sampled_from(PARTS), min_size=1, max_size=2).map("".join)


@given(st.lists(st.tuples(NAMES, NAMES, NAMES), min_size=1, max_size=3))
@example([("# 1", "r", "b"), ("a", "r", "b")])
@example([("subject", "relation", "object"), ("a", "r", "b")])
@example([("a", "b", "1"), ("b", "a", "2")])
@settings(max_examples=30, deadline=None)
def test_any_names_read_back(tmp_path_factory, rows):
    facts, folder = datalog.Facts.of(rows), tmp_path_factory.mktemp("out")
    for name in ("a.tsv", "a.csv"):
        writer_for(folder / name)(facts)
        assert list(datalog.read(folder / name)) == list(facts)


def test_the_formats_that_it_writes(cli, saved, tmp_path):
    source = saved("a.pl", "r('=a', b).")
    for suffix in ("tsv", "csv", "jsonl"):
        cli("datalog", "read", source, "--out", tmp_path / f"out.{suffix}")
    assert (tmp_path / "out.tsv").read_text() == "=a\tr\tb\n"
    assert (tmp_path / "out.csv").read_text() == "subject,relation,object,true\n'=a,r,b,true\n"
    line = json.loads((tmp_path / "out.jsonl").read_text())
    assert line == {"subject": "=a", "relation": "r", "object": "b", "true": True}


def test_mistakes(cli, saved, tmp_path):
    source = saved("a.csv", "a,r,b\n")
    for arguments, says in [
        ((), "nothing to read"),
        ((source, "--out", tmp_path / "a.docx"), "End its name with"),
        ((source, "--out", source), "would overwrite"),
        ((tmp_path, "--out", source), "would overwrite"),
    ]:
        outcome = cli("datalog", "read", *arguments)
        assert outcome.status == 2
        assert says in outcome.err
