import json

import networkx as nx
import pytest

from mollifier.datalog._reading import read
from mollifier.errors import MollifierError

EDGES = [("1", "knows", "2"), ("1", "likes", "2"), ("2", "knows", "3")]
LABELS = {"1": "Ann", "2": "Bob", "3": "Cy"}


@pytest.fixture
def graph():
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((key, {"name": name, "age": 2.5}) for key, name in LABELS.items())
    graph.add_edges_from((s, o, {"relation": r, "weight": 0.5}) for s, r, o in EDGES)
    return graph


def test_a_graph_and_its_files(graph, saved, tmp_path):
    nx.write_graphml(graph, tmp_path / "a.graphml")
    nx.write_graphml(graph, tmp_path / "a.xml")
    nx.write_gexf(graph, tmp_path / "a.gexf")
    nx.write_gml(graph, tmp_path / "a.gml")
    saved("a.json", json.dumps(nx.node_link_data(graph, edges="links")))
    for source in (graph, *tmp_path.iterdir()):
        facts = read(source)
        assert (list(facts), facts.weights.tolist()) == (EDGES, [0.5] * 3), source
        assert (facts.labels, facts.values["age"].of["3"]) == (LABELS, 2.5), source


def test_an_undirected_graph_with_no_relations():
    assert list(read(nx.path_graph(2))) == [("0", "edge", "1"), ("1", "edge", "0")]


def test_edges_keyed_by_their_relation():
    assert list(read(nx.MultiDiGraph([(s, o, r, {}) for s, r, o in EDGES]))) == EDGES


def test_an_attribute_that_could_be_the_relation_is_asked_about():
    graph = nx.DiGraph([(1, 2, {"how": "knows"}), (2, 3, {"how": "knows"})])
    with pytest.raises(MollifierError, match="--columns source,how,target"):
        read(graph)
    assert read(graph, columns="source,how,target").relations == ["knows"]
    assert read(graph, columns="source,target").relations == ["edge"]


def test_a_cut_graphml_file_is_refused(graph, saved):
    with pytest.raises(MollifierError, match="cut short"):
        read(saved("a.graphml", "".join(nx.generate_graphml(graph))[:-30]))


def rows(pattern, items):
    return "".join(pattern.format(*item) + "\n" for item in items)


NODES = LABELS.items()
EXPORTS = {
    "gremlin": (
        "~id,~label,name:String\n" + rows("{},person,{}", NODES),
        "~id,~from,~to,~label\n" + rows("{0}{1},{0},{2},{1}", EDGES),
    ),
    "neo4j": (
        "personId:ID(Person),name,:LABEL\n" + rows("{},{},person", NODES),
        ":START_ID(Person),:END_ID(Person),:TYPE\n" + rows("{0},{2},{1}", EDGES),
    ),
    "gephi": (
        "Id,Label,kind\n" + rows("{},{},person", NODES),
        "Source,Target,Type,Label\n" + rows("{0},{2},Directed,{1}", EDGES),
    ),
    "kgx": (
        "id,category,name\n" + rows("{},person,{}", NODES),
        "subject,predicate,object\n" + rows("{},{},{}", EDGES),
    ),
}


def check(facts):
    assert [row for row in facts if row[2] != "person"] == EDGES
    assert [s for s, _, o in facts if o == "person"] == list(LABELS)
    assert facts.labels == LABELS


@pytest.mark.parametrize("kind", EXPORTS)
def test_a_graph_databases_two_tables(kind, saved, tmp_path):
    nodes, edges = map(saved, ("nodes.csv", "edges.csv"), EXPORTS[kind])
    check(read(edges, nodes=nodes))
    check(read(tmp_path))
    if kind in ("gremlin", "neo4j"):
        check(read(nodes, edges))


def test_neo4js_exports_in_one_file(saved):
    table = "_id,_labels,name,_start,_end,_type\n" + rows("{},:person,{},,,", NODES)
    check(read(saved("all.csv", table + rows(",,,{0},{2},{1}", EDGES))))
    records = [
        {"type": "node", "id": key, "labels": ["person"], "properties": {"name": name}}
        for key, name in NODES
    ]
    records += [
        {"type": "relationship", "label": r, "start": {"id": s}, "end": {"id": o}}
        for s, r, o in EDGES
    ]
    check(read(saved("all.json", "\n".join(map(json.dumps, records)))))


def test_id_spaces_that_share_identifiers_stay_apart(saved):
    edges = saved("a.csv", ":START_ID(Person),:END_ID(Film),:TYPE\n1,1,made\n2,1,saw\n")
    facts = read(edges, saved("b.csv", ":ID(Film),title\n1,Alien\n"))
    assert list(facts) == [("Person/1", "made", "Film/1"), ("Person/2", "saw", "Film/1")]
    assert facts.labels == {"Film/1": "Alien"}
