import gzip
import sys

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading import read, read_labels, read_mentions, read_queries
from mollifier.datalog._reading.delimited import Delimited
from mollifier.errors import MollifierError

FAMILY = [("ann", "knows", "bob"), ("bob", "knows", "cy"), ("cy", "likes", "ann")]
EXACT = [
    "nan",
    "NA",
    "null",
    "007",
    "7",
    "7.0",
    "Ann",
    "_x",
    "http://a.org/b.c",
    "#1",
    "=1",
    "日本",
]


def lines(pattern, rows=FAMILY):
    return "".join(pattern.format(*row, n=number) + "\n" for number, row in enumerate(rows))


TSV, CSV = lines("{}\t{}\t{}"), lines("{},{},{}")


@pytest.fixture
def saved(tmp_path):
    def save(name, contents):
        data = contents.encode() if isinstance(contents, str) else contents
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


SAME = {
    "plain.tsv": TSV,
    "plain.csv": CSV,
    "UPPER.CSV": CSV,
    "semicolons.csv": lines("{};{};{}"),
    "bars.txt": lines("{}|{}|{}"),
    "spaces.txt": lines("{} {}  {}"),
    "tabs.csv": TSV,
    "commas.tsv": CSV,
    "no-suffix": TSV,
    "zipped.tsv.gz": gzip.compress(TSV.encode()),
    "zipped.csv.gz": gzip.compress(b"\xef\xbb\xbfhead,relation,tail\n" + CSV.encode()),
    "bom.tsv": "\ufeff" + TSV,
    "crlf.tsv": TSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.rstrip(),
    "blank-lines.tsv": "\n" + TSV.replace("\n", "\n\n"),
    "empty-rows.csv": ",,\n" + CSV.replace("\n", "\n,,\n  \n"),
    "repeats.tsv": TSV + TSV,
    "padded.csv": lines('{} , {}, "{}"'),
    "padded.tsv": lines(" {}\t{} \t{}\xa0"),
    "quoted.csv": '"Subject","Predicate","Object"\r\n' + lines('"{}","{}","{}"\r'),
    "header.tsv": "subject\trelation\tobject\n" + TSV,
    "shouting.csv": "HEAD,RELATION,TAIL\n" + CSV,
    "letters.csv": "s,p,o\n" + CSV,
    "commented-header.tsv": "# head\trelation\ttail\n" + TSV,
    "reordered.csv": "Target,Source,Type\n" + lines("{2},{0},{1}"),
    "qualified.csv": "head_id,relation_name,Tail ID\n" + CSV,
    "extras.csv": "id,source,subject,predicate,object,note\n" + lines('{n},web,{},{},{},"a,\nb"'),
    "pandas-index.csv": ",head,relation,tail\n" + lines("{n},{},{},{}"),
    "weights.tsv": lines("{}\t{}\t{}\t0.{n}"),
    "remarks.tsv": lines("{}\t{}\t{}\tsure\tweb"),
    "one-remark.tsv": TSV.replace("cy\n", "cy\tsure\n"),
    "decimal-commas.csv": "head;relation;tail;w;v\n" + lines("{};{};{};0,5;1,5"),
    "empty-columns.csv": lines(",{},{},{},,"),
    "title.csv": "Family, as of May\n\nsubject,relation,object\n" + CSV,
    "excel-hint.csv": "sep=;\nsubject;relation;object\n" + lines("{};{};{}"),
    "excel-hint-alone.csv": "sep=,\n" + CSV,
    "comments.tsv": "# exported today\n" + TSV + "# end\n",
    "joined.csv": ("\ufeffsubject,relation,object\n" + CSV) * 2,
    "facts.nl": lines("{1}({0},{2})."),
    "facts.txt": lines("{1}({0}, {2})"),
    "tabbed-facts.txt": lines("{1}({0},\t{2}).\t% sure"),
    "facts.pl": "\ufeff% family\r\n" + lines("'{1}'( \"{0}\", {2} ) .\r"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(name, saved, caplog):
    assert list(read(saved(name, SAME[name]))) == FAMILY
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(("name", "pattern"), [("a.tsv", "{}\t{}\t{}"), ("a.csv", "{},{},{}")])
def test_names_are_text_kept_exactly(name, pattern, saved):
    rows = [(each, each, each) for each in EXACT]
    facts = read(saved(name, lines(pattern, rows)))
    assert list(facts) == sorted(rows)
    assert facts.entities == sorted(EXACT)


def test_a_quote_in_a_tsv_is_an_ordinary_character(saved):
    rows = [('"', "r", "a, b"), ('"open', "r", "b; c"), ("c", "r", 'shut"')]
    assert list(read(saved("a.tsv", lines("{}\t{}\t{}", rows)))) == rows


def test_a_quoted_cell_of_a_csv_may_hold_anything(saved):
    text = '"Paris, TX",in,"the ""US"""\nb,in,"two\nlines"\n'
    expected = [("Paris, TX", "in", 'the "US"'), ("b", "in", "two\nlines")]
    assert list(read(saved("a.csv", text))) == expected
    inches = [('c 5"', "in", "d"), ("e", "in", 'f 3"')]
    assert list(read(saved("b.csv", text + lines("{},{},{}", inches)))) == expected + inches


def test_a_fact_made_of_usual_names_is_no_header_if_its_relation_recurs(saved):
    assert len(read(saved("a.csv", "head,type,object\nhand,type,object\n"))) == 2


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("who,whom,how\n" + lines("{0},{2},{1}"), "who,how,whom"),
        ("Title\nWho,Whom,How\n" + lines("{0},{2},{1}"), ["who", "how", "whom"]),
        (lines("{n},{2},{1},{0}"), "4, 3, 2"),
        ("object,relation,subject\n" + CSV, [1, 2, 3]),
        ("id,who,relation,whom\n" + lines("{n},{},{},{}"), "2,3,4"),
    ],
)
def test_columns_settle_anything_else(text, columns, saved):
    assert list(read(saved("a.csv", text), columns=columns)) == FAMILY


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ("who", "takes three different columns"),
        ("1,1,2", "takes three different columns"),
        ("0,1,2", "asks for '0'.* numbers from 1 to 5"),
        ("who,why,how", "asks for 'why', but the columns are 'who', 'how'"),
        ("who,how,x", "several columns are called 'x'"),
    ],
)
def test_columns_that_do_not_fit_are_explained(columns, says, saved):
    with pytest.raises(MollifierError, match=says):
        read(saved("a.csv", "who,how,whom,x,x\n" + CSV), columns=columns)


BAD = {
    "short.tsv": (TSV + "\ndee\tknows\n" + TSV, ":5: this row has no object: found 'dee', 'knows'"),
    "short-first.tsv": ("dee\tknows\n" + TSV, ":1: this row has no object"),
    "short-late.tsv": (TSV * 400 + "dee\n", ":1201: this row has no relation"),
    "hole.csv": ('s,p,o\na,b,"c\nd"\n,knows,bob\n', ":4: this row has no subject"),
    "comma.csv": (CSV + "Paris, TX,in,usa\n", ":4: this row has 4 cells.* double quotes"),
    "open-quote.csv": (CSV + '"dee,knows,ann\n' + CSV, ":4: a quoted cell does not end"),
    "narrow-header.tsv": ("s\tp\to\n" + lines("{n}\t{}\t{}\t{}"), ":1: the header has 3 cells"),
    "names.csv": ("ann\nbob\n", ":1: found only 'ann'"),
    "numbered.csv": (lines("{n},{},{},{}"), ":1: found 4 columns .*--columns"),
    "unusual.csv": ("person,relation,other\n" + CSV, ":1: .* looks like a header.*--columns"),
    "wide.csv": ("a,b,c,d\n" + lines("{n},{},{},{}"), ":1: .* looks like a header.*--columns"),
    "rivals.csv": ("head_id,head_name,rel,tail\n", "the subject could be 'head_id' or 'head_name'"),
    "sorted.csv": (CSV + "subject,relation,object\n", ":4: this row looks like a header"),
    "either.csv": ("a,b;c,d;e\n", "as well at commas as at semicolons"),
    "empty.tsv": ("\n", " is empty"),
    "only-header.csv": ("subject,relation,object\n", " holds no facts"),
    "latin.tsv": (TSV.encode() * 4000 + b"caf\xe9\tis\tnice\n", ":12001: .*0xe9.* UTF-8"),
    "unmarked.tsv": (TSV.encode("utf-16-le"), "UTF-8"),
    "cut.tsv.gz": (gzip.compress(TSV.encode())[:-9], "cut short"),
    "book.xlsx": (b"PK", "as a workbook"),
    "text.parquet": (TSV, "as Parquet"),
    "broken.nt": ("<a:a> <a:b> <a:c> .\n<a:a> <a:b> .\n", ":2: "),
    "rule.nl": ("p(a, b).\nq(X) :- p(X, _).", "(?s):2:1: found a rule.*--rules.*datalog run"),
    "three.nl": ("p(a, b).\np(a, b, c).\n", "(?s):2:1: this fact has 3 arguments.*datalog run"),
    "both.nl": ("p(a, b).\np(a).\n", "one argument in some facts and two in others"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_or_ambiguous_file_gets_a_message_that_names_the_cause(name, saved):
    contents, says = BAD[name]
    with pytest.raises(MollifierError, match=says) as caught:
        read(saved(name, contents))
    assert name in str(caught.value)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "absent.tsv", tmp_path):
        with pytest.raises(MollifierError, match=f"cannot read {path}"):
            read(path)


def test_a_first_row_unlike_the_rest_is_kept_with_a_warning(saved, caplog):
    assert len(read(saved("a.csv", "who,how,whom\n" + CSV * 4))) == 4
    assert "a.csv:1: 'who', 'how', 'whom' is read as a fact" in caplog.text


cells = st.sampled_from(
    ["a", "b", "c", " a", "", '"a"', '"a,b"', '"a\nb"', '""', 'a"', '"', "#", '"a""b"']
)
rows = st.lists(cells, min_size=3, max_size=3) | st.lists(cells, max_size=4)


@given(
    st.lists(rows, max_size=4),
    st.sampled_from(",\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
@settings(max_examples=300)
def test_polars_and_the_plain_reader_agree(rows, separator, end, header):
    first = [["s", "p", "o"]] * header + [["x", "y", "z"]] * 5
    text = end.join(separator.join(row) for row in first + rows)
    try:
        table = Delimited("test", text.encode(), separator)
    except MollifierError:  # An unclosed quote among the first rows, which both ways begin with.
        return
    quick = table.quick_cells()
    assert quick is None or quick.equals(table.plain_cells())


@given(st.lists(st.tuples(*[st.text("aBé\U0001f600\uffff ", min_size=1, max_size=2)] * 3)))
def test_numbering_agrees_with_the_plain_way(rows):
    quick, plain = read(rows), Facts.of(rows)
    assert (quick.entities, quick.relations) == (plain.entities, plain.relations)
    assert quick.triples.tolist() == plain.triples.tolist()
    assert quick.triples.dtype == plain.triples.dtype


def test_frames_lists_and_parquet(tmp_path):
    s, r, o = map(list, zip(*FAMILY, strict=True))
    named = {"weight": [1, 2, 3], "Tail": o, "Head": s, "Relation": r}
    pl.DataFrame(named).write_parquet(tmp_path / "a.parquet")
    sources = [
        pl.DataFrame(named),
        pl.LazyFrame(named),
        pd.DataFrame(named),
        tmp_path / "a.parquet",
    ]
    sources += [
        pd.DataFrame(FAMILY),
        pd.DataFrame(FAMILY).to_numpy(),
        iter(FAMILY),
        Facts.of(FAMILY),
    ]
    for source in sources:
        assert list(read(source)) == FAMILY
    for frame in (pl.DataFrame, pd.DataFrame):
        table = frame({"how": ["r"], "who": [7], "whom": [" b"]})
        assert list(read(table, columns="who,how,whom")) == [("7", "r", " b")]


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ([("a", "r", "b"), ("a", "r")], "row 2 is"),
        (("ann", "has", "bob"), "row 1 is 'ann'"),
        ([("a", "r", float("nan"))], "row 1 has no object"),
        (
            pd.DataFrame([("a", "r", "b"), (None, "r", "b")]),
            "row 2 has no subject.*keep_default_na",
        ),
        (pl.DataFrame({"a": ["x"], "b": ["x"], "c": ["x"], "d": ["x"]}), "--columns"),
        (pl.DataFrame({"a": ["x"], "b": ["x"], "relation": ["x"]}), "--columns"),
        (pl.DataFrame({"s": ["x"], "p": ["x"], "o": [["x"]]}), "'o' holds List"),
        (7, "Give a path"),
    ],
)
def test_bad_python_sources(source, says):
    with pytest.raises(MollifierError, match=says):
        read(source)


def test_several_sources_join_and_keep_their_kinds(saved):
    unary = read(saved("a.nl", "tall(ann).\nknows(ann, bob).\n"))
    facts = read(unary, saved("b.tsv", TSV), read_mentions([("cy", "met", "dee")]))
    assert set(facts) == {*FAMILY, ("ann", "tall", "ann"), ("cy", "X met Y", "dee")}
    assert (facts.unary, facts.phrases) == ({"tall"}, {"X met Y"})
    with pytest.raises(MollifierError, match="tall has one argument in some"):
        read(unary, [("ann", "tall", "bob")])


TURTLE = """@prefix : <http://e.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:a.b :p _:n, [ :p "007"@en ] ; rdfs:label "Ann" ."""


def test_rdf(saved):
    a, p = "http://e.org/a.b", "http://e.org/p"
    triples = f'# note\n<{a}> <{p}> _:n .\n<{a}> <{p}> "caf\\u00E9"^^<{p}> .\n'
    assert list(read(saved("a.nt.gz", gzip.compress(triples.encode())))) == [
        (a, p, "_:n"),
        (a, p, "café"),
    ]
    assert list(read(saved("relative.ttl", "<a> <p> <b> ."))) == [("a", "p", "b")]
    turtle = saved("a.ttl", TURTLE)
    assert set(read(turtle)) == {(a, p, "_:n"), (a, p, "_:[1]"), ("_:[1]", p, "007")}
    assert read_labels(turtle) == {a: "Ann"}


def test_rdf_without_its_extra_says_what_to_install(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(MollifierError, match=r"\[rdf\]"):
        read(saved("a.ttl", TURTLE))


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
