"""Exports of Neo4j and Gremlin are read as their manuals say."""

import json

import pytest

from mollifier.datalog._reading import read

KNOWS = [("1", "KNOWS", "2"), ("2", "LIKES", "3")]


def of(facts, relation):
    return [(s, o) for s, r, o in facts if r == relation]


@pytest.mark.parametrize(
    "text",
    [
        ":START_ID,:END_ID,:TYPE,source,target\n1,2,KNOWS,web,x\n2,3,LIKES,web,y\n",
        "subject,relation,a:START_ID,:TYPE,b:END_ID\nx,y,1,KNOWS,2\nx,y,2,LIKES,3\n",
        "~id,~from,~to,~label,type:String\ne1,1,2,KNOWS,old\ne2,2,3,LIKES,new\n",
        ":START_ID,:END_ID,:TYPE,verdict,probability\n1,2,KNOWS,wrong,0\n2,3,LIKES,,1\n",
        ":START_ID,:END_ID,:TYPE,confidence:float\n1,2,KNOWS,0\n2,3,LIKES,0.5\n",
        "_type,_end,_start,_labels,_id\nKNOWS,2.0,1.0,,\nLIKES,3.0,2.0,,\n,,,,1\n",
        "~from,~to,~label,valid:Bool\n1,2,KNOWS,false\n2,3,LIKES,\n",
        "_id,_labels,_start,_end,_type,valid\n,,1,2,KNOWS,true\n,,2,3,LIKES,\n",
    ],
)
def test_reserved_columns_decide_and_no_property_is_a_verdict(text, saved):
    facts = read(saved("a.csv", text))
    assert (list(facts), facts.negatives) == (KNOWS, [])


def test_a_property_may_still_be_a_weight(saved):
    text = ":START_ID,:END_ID,:TYPE,weight:float\n1,2,KNOWS,0.5\n2,3,LIKES,\n"
    assert read(saved("a.csv", text)).weights.tolist() == [0.5, 1]


def test_the_options_and_types_of_a_header(saved):
    nodes = saved(
        "people.csv",
        'x:IGNORE,"id:ID(Person){label:Person, id-type:long}",:IGNORE,:IGNORE,name,lucky:int[],'
        "floor:string,on:boolean,at:point{crs:WGS-84},seen:datetime{timezone:UTC},v:float[]\n"
        'a,1,b,c,Ann,3;4,12,true,"{x:1,y:2}",2018-05-10T10:30[Europe/Berlin],0.5;1\n'
        "a,2,b,c,Bob,4,15,no,,2019-05-10T10:30,0.2;1\n",
    )
    edges = saved("knows.csv", ":START_ID(Person),:END_ID(Person),:TYPE\n1,2,KNOWS\n")
    for facts in (read(nodes, edges), read(edges, nodes=nodes), read(nodes.parent)):
        assert facts.labels == {"1": "Ann", "2": "Bob"}
        assert facts.relations == ["KNOWS", "lucky", "on"]
        assert of(facts, "lucky") == [("1", "lucky=3"), ("1", "lucky=4"), ("2", "lucky=4")]
        assert of(facts, "on") == [("1", "true"), ("2", "false")]
        assert {name: each.is_date for name, each in facts.values.items()} == {"seen": True}


@pytest.mark.parametrize(
    ("nodes", "edges", "first", "second"),
    [
        ("aa,11,Jo\nbb,22,Al", ":START_ID{0},:END_ID{0}\naa11,bb22", "aa11", "bb22"),
        ("aa,11,Jo\naa,22,Al", "{1}\naa,11,aa,22", "aa11", "aa22"),
        ("1,11,Jo\n11,1,Al", "{1}\n1,11,11,1", "1,11", "11,1"),
    ],
)
@pytest.mark.parametrize("space", ["", "(G)"])
def test_composite_ids(nodes, edges, first, second, space, saved):
    both = f":START_ID{space},:START_ID{space},:END_ID{space},:END_ID{space}"
    nodes = saved("n.csv", f":ID{space},b:ID{space},name\n{nodes}\n")
    facts = read(nodes, saved("e.csv", edges.format(space, both)))
    assert of(facts, "edge") == [(first, second)]
    assert facts.labels == {first: "Jo", second: "Al"}


def test_headers_in_files_of_their_own(saved, tmp_path):
    files = {
        "people_header.csv": "id:ID,name,:LABEL\n",
        "people.csv": "1,Ann,Person\n2,Bob,Person\n3,Cy,Person\n",
        "links-header.csv": ":START_ID,:END_ID,:TYPE\n",
        "links-part1.csv": "1,2,KNOWS\n",
        "links-part2.csv": "2,3,LIKES\n",
    }
    paths = [saved(f"named/{name}", text) for name, text in files.items()]
    in_order = [saved(f"{place}.csv", text) for place, text in enumerate(files.values())]
    for sources in ([tmp_path / "named"], paths, sorted(paths), in_order):
        facts = read(*sources)
        assert [fact for fact in facts if fact[1] != "LABEL"] == KNOWS
        assert facts.labels == {"1": "Ann", "2": "Bob", "3": "Cy"}


APOC = """"1",":A:B","Ann","[""x"",""y,z""]","1990",,,,,
"2",":A","Bob","[""x""]","1991",,,,,
"3",":A","Cy","","1992",,,,,
,,,,,"1","2","KNOWS","old friends","2001"
,,,,,"2","3","LIKES","",""
"""
NODES = [
    {"type": "node", "id": key, "labels": labels, "properties": {"name": name, **more}}
    for key, labels, name, more in [
        ("1", ["A", "B"], "Ann", {"tags": ["x", "y,z"], "since": 1990}),
        ("2", ["A"], "Bob", {"tags": ["x"], "since": 1991}),
        ("3", ["A"], "Cy", {"since": 1992}),
    ]
]
RELS = [
    {"type": "relationship", "id": s, "label": r, "start": {"id": s}, "end": {"id": o}}
    | {"properties": {"name": "old friends", "valid": r == "LIKES"}}
    for s, r, o in KNOWS
]
BY_ID = [{each["id"]: each for each in records} for records in (NODES, RELS)]
EXPORTS = {
    "plain.csv": "_id,_labels,name,tags,since,_start,_end,_type,name,since\n" + APOC,
    "typed.csv": "_id:id,_labels:label,name,tags:string[],since:long,_start:id,_end:id,"
    "_type:label,name,since:long\n" + APOC,
    "lines.json": "\n".join(map(json.dumps, NODES + RELS)),
    "array.json": json.dumps(NODES + RELS),
    "lists.json": json.dumps({"nodes": NODES, "rels": RELS}),
    "maps.json": json.dumps({"nodes": BY_ID[0], "rels": BY_ID[1]}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_layout_of_apoc(name, saved):
    facts = read(saved(name, EXPORTS[name]))
    assert [fact for fact in facts if fact[1].isupper()] == KNOWS
    assert of(facts, "_labels") == [("1", "A"), ("1", "B"), ("2", "A"), ("3", "A")]
    assert of(facts, "tags") == [("1", "x"), ("1", "y,z"), ("2", "x")]
    assert facts.labels == {"1": "Ann", "2": "Bob", "3": "Cy"}
    assert len(facts.values["since"].of) == 3
