import gzip
import sys

import pytest

from mollifier import datalog
from mollifier.datalog._reading import kept_apart, read, read_labels
from mollifier.errors import MollifierError

PREFIXES = """@prefix : <e:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
XML = """<?xml version="1.0"?>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="e:">
  <rdf:Description rdf:about="e:a"><e:p rdf:resource="e:b"/></rdf:Description>
</rdf:RDF>
"""
JSON_LD = '{"@context": {"p": {"@id": "e:p", "@type": "@id"}}, "@id": "e:a", "p": "e:b"}'
FACT = ("e:a", "e:p", "e:b")
SAME = {
    "a.nt.gz": gzip.compress(b"# note\n<e:a> <e:p> <e:b> .\n"),
    "a.trig": PREFIXES + ":g { :a :p :b }",
    "a.rdf": XML,
    "a.owl": XML,
    "a.xml": XML,
    "a.txt": "<e:a> <e:p> <e:b> .\n",
    "declared.rdf": XML.replace('"1.0"', '"1.0" encoding="ISO-8859-1"'),
    "turtle.owl": PREFIXES + ":a :p :b .",
    "a.jsonld": JSON_LD,
    "a.json": JSON_LD,
    "terms.ttl": PREFIXES
    + ":a :p :b {| :by :c |} . << :x :p :y >> :by :c . :c :q <<( :x :p :y )>> .",
    "quoted.n3": PREFIXES + ":a :p :b . :c :says { :x :p :y } . { :x :p :y } => { :y :p :x } .",
}


@pytest.mark.parametrize("name", SAME)
def test_only_what_is_asserted_is_a_fact(name, saved):
    assert list(read(saved(name, SAME[name]))) == [FACT]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.rdf", XML.removesuffix("</rdf:RDF>\n"), "cut short"),
        ("a.owl", XML[:-40], "cut short"),
        ("b.owl", '<?xml version="1.0"?><Ontology xmlns="o:"/>', "OWL/XML"),
        ("a.jsonld", '{"@context": "file:///absent.json", "@id": "e:a"}', "not fetched"),
    ],
)
def test_bad_rdf(name, text, says, saved):
    with pytest.raises(MollifierError, match=says):
        read(saved(name, text))


def test_blank_nodes_are_renamed_only_where_files_collide(saved):
    first = saved("a.ttl", PREFIXES + ":a :p _:n, [], _:own .")
    second = saved("b.ttl", PREFIXES + ':b :p _:n, [] . _:n rdfs:label "Second" .')
    facts = read(first, second)
    assert [o for s, _, o in facts if s == "e:a"] == ["_:[1]", "_:n", "_:own"]
    assert [o for s, _, o in facts if s == "e:b"] == ["_:[1]~2", "_:n~2"]
    assert facts.labels == {"_:n~2": "Second"}
    assert list(read(second, second)) == list(read(second))


def test_relative_iris_are_resolved_against_each_file(saved):
    first = saved("a.ttl", "<#me> <e:p> <pea> .")
    second = saved("b.ttl", "<#me> <e:p> <a.ttl#me>, <pea> .")
    page = saved("c.rdf", XML.replace('about="e:a"', 'about=""'))
    me, you = (f"{path.as_uri()}#me" for path in (first, second))
    pairs = {(s, o) for s, _, o in read(first, second, page)}
    assert pairs == {(me, "pea"), (you, me), (you, "pea"), (page.as_uri(), "e:b")}
    elsewhere = saved("other/a.ttl", first.read_text())
    assert len(read(first, elsewhere).entities) == 4


def test_blank_nodes_that_are_added_to_a_graph_stay_apart_from_its_own(saved):
    added = read(saved("a.ttl", PREFIXES + ":a :p _:n, _:new ."), [("_:own", "e:p", "e:b")])
    facts = kept_apart(added, ["_:n", "_:own", "e:a"])
    assert facts.entities == ["_:new", "_:n~2", "_:own", "e:a", "e:b"]


LABELLED = (
    PREFIXES
    + """:a rdfs:label "Köln"@de, "Colonia", "Cologne"@en-GB ;
        rdfs:comment "Stadt"@de, "A city"@en ;
        :size 405.02 ; :founded "0950-01-01"^^xsd:date ; :code "007" .
    :b rdfs:label "Bonn"@de, "Bona"@la ; :near "Cologne" ."""
)


def test_labels_are_chosen_by_language(saved):
    path = saved("a.ttl", LABELLED)
    assert read(path).labels == read_labels(path) == {"e:a": "Cologne", "e:b": "Bonn"}
    assert read(path, language="de").texts["e:a"] == "Köln, Stadt, 007"
    assert read_labels(path, language="la") == {"e:a": "Colonia", "e:b": "Bona"}


def test_literals_stay_facts_but_none_hides_a_label(saved):
    facts = read(saved("a.ttl", LABELLED))
    assert [o for _, _, o in facts] == ["007", "0950-01-01", "405.02", '"Cologne"']
    assert facts.values == {"e:size": ({"e:a": 405.02}, False), "e:founded": ({"e:a": 950}, True)}


def test_the_exact_solver_sees_labels_as_facts(saved):
    program = datalog.Program.from_file(saved("a.ttl", LABELLED))
    found = program.ask("'http://www.w3.org/2000/01/rdf-schema#label'('e:b', X)")
    assert {each["X"] for each in found} == {"Bonn", "Bona"}


def test_a_negative_property_assertion_is_a_negative(saved):
    text = """:a :p :b . [] a owl:NegativePropertyAssertion ; owl:sourceIndividual :b ;
        owl:assertionProperty :p ; owl:targetIndividual :a ."""
    facts = read(saved("a.ttl", PREFIXES + text))
    assert (list(facts), facts.negatives) == ([FACT], [FACT[::-1]])


def test_rdf_without_its_extra_says_what_to_install(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(MollifierError, match=r"\[rdf\]"):
        read(saved("a.ttl", LABELLED))
