"""Lists as files: reviews that read back, N-Triples that parse, and Cypher that no name escapes."""

import csv
import json
import re
from dataclasses import replace
from urllib.parse import unquote

import pyoxigraph as rdf
import pytest
from hypothesis import example, given, settings, strategies as st

from mollifier import datalog
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._language.syntax import Value
from mollifier.datalog._output.cypher import cypher
from mollifier.datalog._output.ntriples import ntriples
from mollifier.datalog._output.tables import review_header, review_row
from mollifier.errors import printable

AWKWARD = ["=1+1", "'=a", "-5", "@home", "O'Neil", 'a "b", c', "Zoë;x", "two\nlines", "a\tb"]
AWKWARD += ["007", "\u202bשלום\u202c", "back\\slash`", "NA", "no"]
PIECES = ["http:", "//", "a", "_:", *":/?#@[]%<> .\"'`\\\n\x00\x7f\u202e\ufffe😀é", "20", "\\u0060"]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join)
XSD = "http://www.w3.org/2001/XMLSchema#"


def answers(*facts):
    return [Answer(fact[2], fact, 0.5, 0.75, False, []) for fact in facts]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def listed(cli, *arguments):
    rows = map(json.loads, cli("datalog", *arguments, "--json").out.splitlines())
    return [(row["subject"], row["relation"], row["object"]) for row in rows]


@pytest.fixture(scope="module")
def awkward(model, tmp_path_factory):
    """A model whose people with awkward names each lack a nationality."""
    path = tmp_path_factory.mktemp("awkward") / "model"
    model.using(add=[(name, "livesIn", "town1") for name in AWKWARD]).save(path)
    return path


def test_verdicts_on_predictions_read_back_with_every_name_whole(cli, awkward, tmp_path):
    review, command = tmp_path / "review.csv", ["predict", awkward, "--relation", "citizenOf"]
    command += ["--top", 12 + len(AWKWARD)]
    facts = listed(cli, *command)
    assert cli("datalog", *command, "--out", review).status == 0
    rows = rows_of(review)
    assert {subject for subject, _, _ in facts} >= set(AWKWARD)
    assert not any(re.match(r"\s*[=+\-@]", cell) for row in rows for cell in row.values())
    assert not any(row["verdict"] for row in rows)
    for verdict in ("right", "wrong"):
        marks = [verdict * (fact[0] in AWKWARD) for fact in facts]
        save(review, [row | {"verdict": mark} for row, mark in zip(rows, marks, strict=True)])
        judged, read = {fact for fact in facts if fact[0] in AWKWARD}, datalog.read(review)
        assert set(read if verdict == "right" else read.negatives) == judged
        assert len(read) + len(read.negatives) == len(judged)
        flag = "--add" if verdict == "right" else "--negatives"
        left = set(listed(cli, *command, flag, review))
        assert left & set(facts) == set(facts) - judged


def test_verdicts_on_an_audit_remove_only_the_wrong_facts(cli, awkward, table, tmp_path):
    review, planted = tmp_path / "review.csv", ("p50", "livesIn", "land0")
    command = ["audit", awkward, "--add", table([planted]), "--relation", "livesIn", "--top", 0]
    facts = listed(cli, *command)
    assert cli("datalog", *command, "--out", review).status == 0
    rows = rows_of(review)
    assert list(rows[0])[:8] == [
        *("subject", "relation", "object", "probability", "score", "explained", "rule", "facts")
    ]
    assert list(rows[0])[-1] == "verdict"
    assert rows[facts.index(planted)]["conflicts"].startswith("livesIn(p50, town")
    wrong = {planted, *(fact for fact in facts if fact[0] in AWKWARD)}
    for row, fact in zip(rows, facts, strict=True):
        row["verdict"] = "wrong" if fact in wrong else "right"
    save(review, rows)
    assert set(listed(cli, *command, "--remove", review)) == set(facts) - wrong


def test_a_review_of_a_yes_or_no_attribute_is_judged_by_its_verdicts_alone(tmp_path):
    facts = [("ann", "sex", "F"), ("eve", "sex", "F"), ("bob", "sex", "M")]
    lines = [review_header(), *(review_row(answer) + "right" for answer in answers(*facts))]
    (tmp_path / "review.csv").write_text("\n".join(lines))
    assert set(datalog.read(tmp_path / "review.csv")) == set(facts)


def statements(text):
    return [tuple(quad)[:3] for quad in rdf.parse(text, rdf.RdfFormat.N_TRIPLES)]


def test_the_suffix_chooses_the_format(cli, awkward, tmp_path):
    command = ["predict", awkward, "--relation", "citizenOf", "--top", 30]
    facts, base = listed(cli, *command), "https://example.org/id/"
    assert cli("datalog", *command, "--base", base, "--out", tmp_path / "new.nt").status == 0
    found = statements((tmp_path / "new.nt").read_bytes())
    assert [tuple(unquote(t.value.removeprefix(base)) for t in each) for each in found] == facts
    assert cli("datalog", *command, "--out", tmp_path / "new.cql").status == 0
    assert (tmp_path / "new.cql").read_text("utf-8").count(";\n") == len(facts)
    assert "cannot follow" in cli("datalog", *command, "--base", "my graph").err
    assert ".csv" in cli("datalog", "audit", awkward, "--out", tmp_path / "doubts.nt").err


def test_rdf_leaves_as_it_came(tmp_path):
    (tmp_path / "graph.ttl").write_text(
        f"@prefix : <http://example.org/é#> . @prefix xsd: <{XSD}> .\n"
        ':a :knows :b, _:c ; :says "a \\"b\\"\\n\\\\", "Bob", "12" ; :age 42 ; :tall 1.5 ;\n'
        '  :ok true ; :mass 1.5e0 ; :code "ISO:103", "chat"@fr, "7"^^:own ; :floor "42" ;\n'
        '  :page "http://example.org/é#b" ; :near <pea>, <#me> ;\n'
        '  :born "1990-01-02"^^xsd:date ; :founded "1850"^^xsd:gYear .\n'
        ':b <http://www.w3.org/2000/01/rdf-schema#label> "Bob" . _:c :knows :a .',
        "utf-8",
    )
    datalog.train(path := tmp_path / "graph.ttl", threads=1).save(tmp_path / "model")
    facts = datalog.load(tmp_path / "model").facts
    given = {tuple(quad)[:3] for quad in rdf.parse(path=path, base_iri=path.as_uri())}
    found = statements("".join(ntriples(answers(*facts), facts)))
    assert set(found) == {each for each in given if "label" not in each[1].value}

    a, b, tall = (f"http://example.org/é#{name}" for name in ("a", "b", "tall"))
    others = answers((b, tall, "1.5e0"), ("ISO:103", tall, "1.5"), ("_:[1]", tall, "1.5"))
    others += [
        Estimate(
            text, (a, a[:-1] + name, Value(text)), 1, 0.8, False, [], value=9.6, interval=(9, 10)
        )
        for name, text in [("age", "9.6"), ("tall", "1e+16"), ("mass", "9"), ("born", "950")]
    ]
    written = [
        (o.value, o.datatype.value[len(XSD) :])
        for *_, o in statements("".join(ntriples(others, facts)))
    ]
    assert written == [
        *[("1.5e0", "double"), ("10", "integer"), ("10000000000000000.0", "decimal")],
        *[("9.0", "double"), ("0950-07-01", "date")],
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(NAMES, NAMES, NAMES)
@example("http://a:a/", "a:a", "http://[20]")
def test_any_names_make_one_statement_that_holds_them(subject, relation, object_):
    fact = (subject, relation, object_)
    [found] = statements("".join(ntriples(answers(fact), Facts.of([fact]), "urn:x:")))
    for name, term in zip(fact, found, strict=True):
        if type(term) is rdf.BlankNode:
            assert name.startswith("_:")
        else:
            assert name in (term.value, unquote(term.value.removeprefix("urn:x:")))


def test_plain_objects_among_iris_are_literals():
    facts = Facts.of([("e:a", "e:age", "42"), ("e:a", "e:says", "hi"), ("e:a", "e:knows", "e:b")])
    facts = replace(facts, values={"e:age": Attribute({})})
    found = statements("".join(ntriples(answers(*facts), facts)))
    assert [o for *_, o in found] == [rdf.Literal(42), rdf.NamedNode("e:b"), rdf.Literal("hi")]


def cypher_parts(statement):
    """The code and the quoted texts, as Neo4j reads them: Unicode escapes first."""
    statement = re.sub(r"\\u(\w{4})|\\.", lambda m: chr(int(m[1], 16)) if m[1] else m[0], statement)
    parts = re.split(r"(?s)('(?:[^'\\]|\\.)*'|`(?:[^`]|``)*`)", statement)
    texts = [
        re.sub(r"(?s)\\(.)", lambda m: m[1].replace("n", "\n"), p[1:-1])
        if p[0] == "'"
        else p[1:-1].replace("``", "`")
        for p in parts[1::2]
    ]
    return "_".join(parts[::2]), texts


@settings(max_examples=300, derandomize=True, deadline=None)
@given(*[NAMES.filter(lambda name: not name.isdigit())] * 3)
@example("\\u0027}) DETACH DELETE s //", "\\\\u0060]->() //", "\\")
def test_no_name_changes_the_code_of_a_cypher_statement(subject, relation, object_):
    [line] = cypher(answers((subject, relation, object_)), Facts.of([]), "my key", "Person")
    assert line.count("\n") == 1
    code, [*texts, kind] = cypher_parts(line)
    assert texts == ["Person", "my key", subject, "Person", "my key", object_]
    assert unquote(kind) == unquote(printable(relation))
    assert "\\u" not in kind
    assert code == (
        "MATCH (s:_ {_: _}) MATCH (o:_ {_: _}) MERGE (s)-[r:_]->(o) "
        "ON CREATE SET r.predicted = true, r.probability = 0.750000;\n"
    )


def test_a_unary_fact_is_a_type_or_a_label():
    facts = replace(Facts.of([("tom", "cat", "tom")]), unary=frozenset({"cat"}))
    [(subject, relation, kind)] = statements("".join(ntriples(answers(*facts), facts, "urn:x:")))
    assert (subject.value, relation.value[-5:], kind.value) == ("urn:x:tom", "#type", "urn:x:cat")
    assert [*cypher(answers(*facts), facts, "id", None)] == [
        "MATCH (s {`id`: 'tom'}) SET s:`cat`;\n"
    ]


def test_an_estimate_is_a_typed_literal_or_a_property_and_never_a_node():
    facts = replace(Facts.of([]), values={"born": Attribute({}, is_date=True)})
    fact = ("ann", "born", Value("950"))
    estimate = Estimate(fact[2], fact, 1.0, 0.8, False, [], value=950.25, interval=(940.0, 961.5))
    [(_, _, year)] = statements("".join(ntriples([estimate], facts, "urn:x:")))
    assert year == rdf.Literal("0950", datatype=rdf.NamedNode(f"{XSD}gYear"))
    [line] = cypher([estimate], facts, "id", None)
    assert line.endswith("}) SET s.`born_estimate` = 950.25, s.`born_interval` = [940, 961.5];\n")
