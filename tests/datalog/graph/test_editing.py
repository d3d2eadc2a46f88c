import polars as pl
import pytest

from mollifier.datalog._graph import editing
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._reading import read

FLATS = pl.DataFrame(
    {
        "id": ["a", "b", "c", "d"],
        "floor": ["1", "0", "1", None],
        "rent": ["700", "850", None, "900"],
        "extras": ["lift|yard", "yard", "lift|yard", None],
    }
)


@pytest.fixture
def flats():
    return Graph(read(FLATS))


def cells(graph, name):
    (table,) = graph.facts.tables
    return dict(zip(table.rows, table.column(name).cells, strict=True))


def adding(graph, source):
    return editing.added(graph, read(source, like=graph.facts.tables))


@pytest.mark.parametrize("is_read_alone", [False, True])
def test_new_rows_are_added_and_a_changed_cell_replaces_the_old_one(flats, is_read_alone):
    week = pl.DataFrame({"id": ["a", "e"], "floor": [2, 7], "rent": [None, 650]})
    graph = adding(flats, read([], nodes=week) if is_read_alone else week)
    assert cells(graph, "floor") == {"a": "2", "b": "0", "c": "1", "d": None, "e": "7"}
    assert {(s, o) for s, r, o in graph.facts if r == "floor"} == {
        *(("a", "floor=2"), ("b", "floor=0"), ("c", "floor=1"), ("e", "floor=7"))
    }
    assert graph.values["rent"].of == {"a": 700, "b": 850, "d": 900, "e": 650}
    assert set(graph.values) == {"rent"}


def test_numbered_rows_come_after_the_old_ones():
    table = FLATS.drop("id")
    graph = adding(Graph(read([], nodes=table)), read([], nodes=table.head(1)))
    assert list(cells(graph, "rent").items())[3:] == [("table/#4", "900"), ("table/#5", "700")]


def test_another_graph_has_only_its_own_rows(flats):
    graph = adding(editing.emptied(flats), pl.DataFrame({"id": ["e"], "floor": [7], "rent": [1]}))
    assert cells(graph, "extras") == {"e": None}
    assert list(graph.facts) == [("e", "floor", "floor=7")]


def test_a_removed_fact_empties_its_cell(flats, caplog):
    gone = [("a", "floor", "floor=1"), ("b", "rent", "850"), ("c", "extras", "lift")]
    graph = editing.removed(flats, [*gone, ("b", "floor", "floor=1")])
    assert cells(graph, "floor") == {"a": None, "b": "0", "c": "1", "d": None}
    assert list(cells(graph, "extras").values()) == ["lift|yard", "yard", "yard", None]
    assert graph.values["rent"].of == {"a": 700, "d": 900}
    assert graph.facts.tables[0].column("rent").corrections.rows() == [(1, "850", None)]
    assert "1 of the 4 facts to remove" in caplog.text
