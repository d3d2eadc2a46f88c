"""Cypher, run twice on a real engine: GraphQLite, which is an extension of SQLite."""

import csv
import io
import json
import re

import pytest

from mollifier import datalog
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._output.cypher import cypher

PEOPLE = [
    {"id": 1, "name": "Ann O'Neil", "town": "Ely", "on": True, "tags": ["x", "y"]},
    {"id": 2, "name": "Bob", "town": "Ely", "on": False, "tags": ["x"]},
    {"id": 3, "name": "Cy"},
]
FILMS = [{"id": 1, "title": "Alien"}, {"id": 2, "title": "Brazil"}]


@pytest.fixture
def engine():
    """Runs a query, and gives its rows."""
    connection = pytest.importorskip("apsw").Connection(":memory:")  # It can load extensions.
    connection.enable_load_extension(True)
    connection.load_extension(pytest.importorskip("graphqlite").loadable_path())

    def run(query):
        query = re.sub(r"SET s:`(\w+)`", r"SET s:\1", query)  # Its parser lacks these quotes.
        [(result,)] = connection.execute("SELECT cypher(?)", [query])
        return [list(row.values()) for row in json.loads(result)] if "RETURN" in query else None

    return run


def create(engine, label, properties):
    """Makes a node, and gives the engine's ID for it."""
    pairs = ", ".join(f"`{key}`: {json.dumps(value)}" for key, value in properties.items())
    return engine(f"CREATE (n:{label} {{{pairs}}}) RETURN id(n)")[0][0]


def table(header, rows):
    csv.writer(text := io.StringIO()).writerows([header.split(","), *rows])
    return text.getvalue()


def cells(node, lists):
    spelt = {bool: json.dumps, list: lists}
    values = (node.get(key, "") for key in ("name", "town", "on", "tags"))
    return [node["id"], *(spelt.get(type(value), str)(value) for value in values)]


def neo4j_import(ids, key="{id-type:long}"):
    people = ([*cells(each, ";".join), "Person"] for each in PEOPLE)
    return {
        "people.csv": table(f"id:ID(P){key},name,town,on:boolean,tags:string[],:LABEL", people),
        "films.csv": table(f"id:ID(F){key},title,:LABEL", ([*f.values(), "Film"] for f in FILMS)),
        "saw.csv": ":START_ID(P),:END_ID(F),:TYPE\n1,1,SAW\n",
    }


def apoc_csv(ids):
    rows = [[i, ":Person", *cells(p, json.dumps)] for i, p in zip(ids, PEOPLE, strict=False)]
    rows += [
        [i, ":Film", f["id"], *[""] * 4, f["title"]] for i, f in zip(ids[3:], FILMS, strict=True)
    ]
    rows.append([*[""] * 8, ids[0], ids[3], "SAW"])
    return {"all.csv": table("_id,_labels,id,name,town,on,tags,title,_start,_end,_type", rows)}


def apoc_json(ids):
    nodes = [("Person", each) for each in PEOPLE] + [("Film", each) for each in FILMS]
    lines = [
        {"type": "node", "id": str(i), "labels": [label], "properties": properties}
        for i, (label, properties) in zip(ids, nodes, strict=True)
    ]
    ends = {"start": {"id": str(ids[0])}, "end": {"id": str(ids[3])}}
    lines.append({"type": "relationship", "label": "SAW", **ends})
    return {"all.json": "\n".join(map(json.dumps, lines))}


def run_twice(engine, facts, predictions):
    lines = list(cypher([Answer(f[2], f, 0.5, 0.75, False, []) for f in predictions], facts))
    before = engine("MATCH (n) RETURN count(n)")
    for line in lines * 2:
        engine(line.removesuffix(";\n"))
    assert engine("MATCH (n) RETURN count(n)") == before
    return lines


def read(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return datalog.read(*(tmp_path / name for name in files))


@pytest.mark.parametrize(
    "export", [neo4j_import, lambda ids: neo4j_import(ids, key=""), apoc_csv, apoc_json]
)
def test_predictions_join_the_graph_that_was_exported(export, engine, tmp_path):
    ids = [create(engine, "Person", each) for each in PEOPLE]
    ids += [create(engine, "Film", each) for each in FILMS]
    facts = read(tmp_path, export(ids))
    entity = {label: name for name, label in facts.labels.items()}
    ann, bob, cy, brazil = (entity[name] for name in ("Ann O'Neil", "Bob", "Cy", "Brazil"))
    labelling = next(name for name in facts.relations if "label" in name.lower())
    predictions = [(ann, "SAW", brazil), (cy, "town", "Ely"), (cy, "on", "true")]
    predictions += [(bob, "on", "true"), (bob, "tags", "y"), (cy, "tags", "x")]
    predictions += [(cy, labelling, "Film"), ("Ely", "SAW", brazil), (bob, "SAW", "Ely")]
    assert len(run_twice(engine, facts, predictions)) == 7
    edges = engine("MATCH (s)-[r]->(o) RETURN s.name, type(r), o.title, r.probability")
    assert edges == [["Ann O'Neil", "SAW", "Brazil", 0.75]]
    found = engine("MATCH (p:Person) RETURN p.town, p.`on`, p.tags ORDER BY p.id")
    assert found[1:] == [["Ely", False, ["x", "y"]], ["Ely", True, ["x"]]]
    assert engine("MATCH (p:Person:Film) RETURN p.name") == [["Cy"]]


def test_nodes_with_no_key_are_found_by_the_engines_ids(engine, tmp_path):
    ids = [create(engine, "Twin", {"name": "Jo", "place": place}) for place in range(3)]
    rows = [*([i, ":Twin", "Jo"] for i in ids), ["", "", "", ids[0], ids[1], "MET"]]
    facts = read(tmp_path, {"all.csv": table("_id,_labels,name,_start,_end,_type", rows)})
    run_twice(engine, facts, [(str(ids[2]), "MET", str(ids[0]))])
    assert engine("MATCH (s)-[r]->(o) RETURN s.place, o.place") == [[2, 0]]


@pytest.mark.parametrize("kind", [int, str])
def test_the_keys_of_a_plain_table_may_be_numbers_or_strings(kind, engine):
    for key in (7, 8):
        create(engine, "Thing", {"id": kind(key)})
    facts = datalog.read([("7", "near", "8")])
    run_twice(engine, facts, [("8", "near", "7"), ("8", "near", "absent")])
    assert engine("MATCH (s)-[r]->(o) RETURN s.id, o.id") == [[kind(8), kind(7)]]


def test_the_user_may_name_the_key_and_the_label(tmp_path):
    facts, fact = read(tmp_path, neo4j_import([])), ("P/2", "town", "Ely")
    [line] = cypher([Answer("Ely", fact, 0.5, 0.75, False, [])], facts, "name", "Human")
    assert line.startswith("MATCH (s:`Human` {`name`: 'Bob'}) ")
