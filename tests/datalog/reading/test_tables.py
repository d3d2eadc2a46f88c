import gzip
import json

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading import read, read_mentions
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
    "other-headers.csv": "subject,relation,object\n" + CSV + "Head,Relation,Tail\n" + CSV,
    "utf-16-facts.txt": lines("{1}({0}, {2}).").encode("utf-16"),
    "wrapped.json": json.dumps({"facts": FAMILY}),
    "utf-16.txt": TSV.encode("utf-16"),
    "three-cell-comments.tsv": "# made\tby\thand\n" + TSV + "## the\tvery\tend\n",
    "relation-last.txt": lines("{0}\t{2}\t{1}"),
    "relation-first.txt": lines("{1}\t{0}\t{2}"),
    "dated.tsv": lines("{}\t{}\t{}\t2020-01-1{n}"),
    "padding-of-zeros.tsv": lines("{}\t{}\t{}\t{n}\t0"),
    "table.md": "# Family\n\n| s | p | o |\n|:--|---|--:|\n" + lines("| {} | {} | {} |") + "\nEnd.",
    "psql.txt": " head | rel | tail\n------+-----+-----\n" + lines(" {} | {} | {}") + "(3 rows)\n",
    "gephi.csv": "Source,Target,Type,Id,Label,Weight\n" + lines("{0},{2},Directed,{n},{1},2.0"),
    "neo4j.csv": ":START_ID(P),since:int,:END_ID(P),:TYPE\n" + lines("{0},{n},{2},{1}"),
    "gremlin.csv": "~id,~from,~to,~label,km:int\n" + lines("{n},{0},{2},{1},7"),
    "kgx.tsv": "subject\trelation\tpredicate\tobject\n" + lines("{}\tRO:{n}\t{}\t{}"),
    "cytoscape.csv": "source,interaction,target\n" + CSV,
    "lines.jsonl": lines('{{"head": "{}", "relation": "{}", "tail": "{}", "tags": []}}\n'),
    "lists.jsonl": lines('["{}", "{}", "{}"]'),
    "list.json": json.dumps([dict(zip("spo", row, strict=True)) for row in FAMILY], indent=1),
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
    "stray-tab.tsv": (TSV + "ann\tlee\tknows\tcy\n", ":4: this row has 4 cells.*stray tab"),
    "split-object.tsv": (TSV + "ann\tknows\tdee\tlee\n", ":4: this row has 4 cells.*stray tab"),
    "turned.csv": ("s,p,o\n" + CSV + "tail,relation,head\n" + CSV, ":5: .* a second header"),
    "dictionaries.txt": ("a b {'kind': 'x'}\nb c {}\n", "as GraphML"),
    "no-columns.json": ("{}", "holds no facts"),
    "no-object.csv": ("subject,relation,true\nann,knows,true\n", ":1: .* looks like a header"),
    "verb.csv": ("source,verb,target\n" + CSV, "column 'verb' could be one.*--columns"),
    "pair.csv": ("parent,child\nann,bob\nbob,cy\n", ":1: .* a header or an edge"),
    "years.csv": ("land,2019,2020,2021\nmali,1.5,1.7,2\ntogo,3.5,3.7,4\n", "--nodes"),
    "numbers.txt": (
        "".join(f"{n}\t{n * 7 % 30}\t{n % 3}\n" for n in range(30)),
        "order of its columns is unclear.*--columns",
    ),
    "two-sided.tsv": (
        "".join(f"u{n % 9}\ti{n}\t{'ab'[n % 2]}\n" for n in range(30)),
        "order of its columns is unclear.*--columns",
    ),
    "broken.jsonl": ('{"s": "a", "p": "b", "o": "c"}\n{"s": \n', ":2: this is not JSON"),
    "nested.jsonl": ('{"s": "a", "p": "b", "o": ["c"]}', "'o' holds lists"),
    "packed.sqlite.gz": (gzip.compress(b"SQLite format 3\0\xff"), "SQLite.*unpacked"),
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
    ["a", "b", "c", " a", "", '"a"', '"a,b"', '"a\nb"', '""', 'a"', '"', "#", '"a""b"', "é\xa0"]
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
        ([("a", "r", pd.NA)], "row 1 has no object"),
        ([("a", "r", pd.NaT)], "row 1 has no object"),
        (pl.DataFrame({"s": ["a"], "p": ["r"], "o": [float("nan")]}), "row 1 has no object"),
        (
            pd.DataFrame([("a", "r", "b"), (None, "r", "b")]),
            "row 2 has no subject.*keep_default_na",
        ),
        (pl.DataFrame({"a": ["x"], "b": ["x"], "relation": ["x"]}), "--columns"),
        (pl.DataFrame({"s": ["x"], "p": ["x"], "o": [["x"]]}), "'o' holds lists"),
        ([("a", "r", "\ud800")], "half of a character"),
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


def test_a_cell_that_excel_had_to_quote_in_a_tsv_loses_its_quotes(saved):
    text = '"a, b"\tr\t"2"" pipe"\n"plain"\tr\tc\n'
    expected = [('"plain"', "r", "c"), ("a, b", "r", '2" pipe')]
    assert list(read(saved("a.tsv", text))) == expected
    spanning = saved("b.tsv", text + 'd\tr\t"two\nlines"\ne\tr\t"a\t""tab"""\n')
    assert list(read(spanning)) == [*expected, ("d", "r", "two\nlines"), ("e", "r", 'a\t"tab"')]


def test_many_relations_among_few_entities_are_in_the_usual_order(saved):
    rows = sorted((f"e{n % 4}", f"r{n}", f"e{n % 3}") for n in range(40))
    assert list(read(saved("a.tsv", lines("{}\t{}\t{}", rows)))) == rows


@pytest.mark.parametrize("comment", ["# dee\tknows\tann", "#draft\tof\tMay", "// by\tme\talone"])
def test_a_comment_that_could_be_a_fact_is_left_out_with_a_warning(comment, saved, caplog):
    assert list(read(saved("a.tsv", f"{TSV}{comment}\n{TSV}"))) == FAMILY
    assert "a.tsv:4: left out as a comment" in caplog.text


def test_names_that_start_like_comments(saved):
    text = CSV + '#ai,knows,ann\n"# 1 hit",knows,ann\n% of all,knows,ann\n##ing,knows,ann\n'
    assert read(saved("a.csv", text)).entities[:4] == ["# 1 hit", "##ing", "#ai", "% of all"]


def test_a_long_cell_is_a_name(saved):
    long = "ACGT" * 100_000
    assert ("a", "is", long) in read(saved("a.csv", f'{CSV}a,is,{long}\nb,is,5"\n'))


def test_an_encoding_is_named_and_never_guessed(saved):
    path = saved("a.csv", "café,sells,crêpes\n".encode("cp1252"))
    assert list(read(path, encoding="windows-1252")) == [("café", "sells", "crêpes")]
    with pytest.raises(MollifierError, match=r":1: found the byte 0xe9.*--encoding"):
        read(path)
    with pytest.raises(MollifierError, match="--encoding is 'klingon'"):
        read(path, encoding="klingon")


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("from,to\na,b\nb,c\nc,a\n", None),
        ("a,b\nb,c\nc,a\n", None),
        ("# Nodes: 3, edges: 3\n# FromNodeId\tToNodeId\na\tb\nb\tc\nc\ta\n", None),
        ("# source target\na b\nb c\nc a\n", None),
        ("% asym unweighted\n% 3 3\na b\nb c\nc a\n", None),
        ("source,target,weight,note\na,b,7,far\nb,c,0.5,\nc,a,2,\n", None),
        ("Source,Target,Type,Label\na,b,Directed,\nb,c,Directed,\nc,a,Directed,\n", None),
        ("target;source;weight\nb;a;0,5\nc;b;1\na;c;0,25\n", [0.5, 1, 0.25]),
        ("a b {}\nb c {}\nc a {}\n", None),
        ("a b {'weight': 0.5}\nb c {'weight': 1}\nc a {'weight': 0.25}\n", [0.5, 1, 0.25]),
        ("a b 0.5\nb c 1\nc a 0.25\n", [0.5, 1, 0.25]),
    ],
)
def test_edge_lists(text, weights, saved):
    facts = read(saved("edges.txt", text))
    assert list(facts) == [("a", "edge", "b"), ("b", "edge", "c"), ("c", "edge", "a")]
    assert weights == (None if facts.weights is None else facts.weights.tolist())


def test_a_first_edge_of_numbers_is_no_header_though_nothing_touches_it(saved):
    assert len(read(saved("a.txt", "8 9\n1 2\n2 3\n"))) == 3


def test_an_undirected_edge_of_gephi_holds_both_ways(saved):
    path = saved("a.csv", "Source,Target,Type,Label\na,b,Undirected,met\nb,c,Directed,\n")
    assert list(read(path)) == [("a", "met", "b"), ("b", "edge", "c"), ("b", "met", "a")]


def test_identifiers_that_became_floats_are_the_same_entities(saved):
    columns = {"s": [1, 2], "p": ["next", "next"], "o": [2.0, 3.0]}
    sources = [pl.DataFrame(columns), pd.DataFrame(columns), zip(*columns.values(), strict=True)]
    for source in [*sources, saved("a.csv", pd.DataFrame(columns).to_csv())]:
        assert list(read(source)) == [("1", "next", "2"), ("2", "next", "3")]
    versions = saved("b.csv", "app,version,2.0\nlib,version,3.0\n")
    assert read(versions).entities == ["2.0", "3.0", "app", "lib"]


def test_a_workbook_with_a_title_and_a_sheet_of_notes(workbook):
    rows = [["Family"], [], ["Subject", "Relation", "Object"], *FAMILY, [7, "follows", 6]]
    facts = read(workbook(Notes=[["Made in May"], ["Ask Ann"]], Facts=rows))
    assert list(facts) == [("7", "follows", "6"), *FAMILY]
    assert "Notes: left out" in facts.sources[0][1]


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    for number, (s, r, o) in enumerate(FAMILY):
        for folder, row in {"parts": {"how": r}, f"split/relation={r}": {}}.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / "_SUCCESS").touch()
            frame = pl.DataFrame({"head": s, **row, "tail": o})
            frame.write_parquet(tmp_path / folder / f"part-{number}-x.snappy.parquet")
    assert list(read(tmp_path / "parts", columns="head,how,tail")) == FAMILY
    assert list(read(tmp_path / "split")) == FAMILY


def test_names_that_differ_only_in_unicode_form_get_a_warning(caplog):
    assert len(read([("caf\xe9", "is", "cafe\u0301")]).entities) == 2
    assert "two Unicode forms" in caplog.text


@pytest.mark.parametrize("rows", [5, 40])
def test_a_networkx_edge_list_with_whole_weights(rows, saved):
    edges = [(str(n), "edge", str(n * 7 % rows + 1)) for n in range(rows)]
    text = "".join(f"{s} {o} {int(s) % 4 + 1}\n" for s, _, o in edges)
    assert set(read(saved("a.txt", text))) == set(edges)


def test_openke_puts_a_count_first_and_the_relation_last(saved):
    facts = read(saved("train2id.txt", "2\n17 12 0\n12 3 1\n"))
    assert list(facts) == [("12", "1", "3"), ("17", "0", "12")]
