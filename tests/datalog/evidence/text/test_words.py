"""Reading texts, searching the index, and the features against their plain reference."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from mollifier.datalog._evidence.text import reference
from mollifier.datalog._evidence.text.evidence import SharedWords
from mollifier.datalog._evidence.text.profiles import Budgets
from mollifier.datalog._evidence.text.search import largest, largest_products
from mollifier.datalog._evidence.text.words import Weighting, Words, name_and_description
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import dense

SIZE = 7
entities, directions = st.integers(0, SIZE - 1), st.integers(0, 3)
triples = st.lists(st.tuples(entities, st.integers(0, 1), entities), max_size=16, unique=True)
clauses = st.lists(st.sampled_from(["oak", "oaks", "tree", "red", "of", "木", "?"]), max_size=4)
texts = st.lists(st.tuples(clauses, clauses), min_size=SIZE, max_size=SIZE)


def graph_of(rows, clauses):
    names = [f"e{n}" for n in range(SIZE)]
    written = {n: ", ".join(map(" ".join, own)) for n, own in zip(names, clauses, strict=True)}
    return Graph(Facts(names, ["r", "s"], np.array(rows, np.int32).reshape(-1, 3), texts=written))


def features_of(scorer, direction, source):
    tables = scorer.features(direction, np.array([source], np.int32))
    return np.array([dense(table).ravel() for table in tables])


def parts_of(texts, facts, source, candidate):
    """The terms of the score of `r(source, candidate)`."""
    graph = Graph(Facts.of(facts)).naming(texts, ["r"])
    graph = Graph(Facts(graph.entities, graph.relations, graph.triples, texts=texts))
    evidence, number = SharedWords(), graph.entity_numbers
    weights = np.array([*evidence.default_weights.values()])
    direction = 2 * graph.relation_numbers["r"]
    [parts] = evidence.over(graph).explain(
        direction, number[source], [number[candidate]], weights, 9
    )
    return parts


def notes(*arguments):
    """What the proofs say, each with the facts that it rests on."""
    proofs = [part.derivation for part in parts_of(*arguments) if part.derivation]
    return {p.note: {str(each.fact) for each in proofs if each.note == p.note} for p in proofs}


@settings(max_examples=15)
@given(triples, texts, directions, entities)
def test_features_agree_with_the_reference(rows, clauses, direction, source):
    graph, evidence = graph_of(rows, clauses), SharedWords()
    words = Words(graph.entities, graph.facts.texts, Weighting())
    expected = [
        reference.compared(graph.triples, words, how, direction)[source]
        if at_source
        else reference.compared(graph.triples, words, how, direction ^ 1)[:, source]
        for _, how, at_source in evidence.features
    ]
    expected = np.array([*expected, reference.suitability(graph.triples, words, direction)])
    expected[:-1, [source, *graph.targets(direction, source)]] = 0
    found = features_of(evidence.over(graph), direction, source)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("budgets", [Budgets(), Budgets(3, 3, 3)], ids=["ample", "tight"])
@settings(max_examples=6)
@given(triples, texts, directions, entities)
def test_parts_add_up_and_rest_on_stored_facts(budgets, rows, clauses, direction, source):
    graph = graph_of(rows, clauses)
    scorer = SharedWords(budgets=budgets).over(graph)
    features = features_of(scorer, direction, source)
    weights, stored = (
        np.linspace(1, -0.3, len(features)),
        set(map(graph.fact_atom, range(len(rows)))),
    )
    for candidate, parts in enumerate(scorer.explain(direction, source, range(SIZE), weights, 2)):
        total = weights @ features[:, candidate]
        assert sum(part.weight for part in parts) == pytest.approx(total, abs=1e-4)
        for proof in filter(None, (part.derivation for part in parts)):
            assert proof.goal == graph.atom(direction, source, candidate)
            assert {node.fact for node in proof.walk() if node.fact} <= stored
            assert proof.note.endswith("”")


@given(
    *(arrays(int, shape, elements=st.integers(0, 3)) for shape in [(4, 5), (5, 9), (4, 9)]),
    st.integers(1, 9),
)
def test_the_search_keeps_the_largest_products(left, right, barred, count):
    expected = left @ right * (barred < 3)
    found = largest_products(csr_array(left), csr_array(right), count, csr_array(barred == 3))
    pruned = largest(csr_array(expected), count)
    cuts = np.sort(np.pad(expected, [(0, 0), (0, 1)]))[:, -count - 1, None]
    for table in (found, pruned):
        np.testing.assert_array_equal(table.toarray(), expected * (expected > cuts))


@pytest.mark.parametrize(
    ("entity", "text", "expected"),
    [
        ("Q12", "oak, a tree, often tall", ("oak", "a tree, often tall")),
        ("/m/0c0zq", "American_Beauty", ("American Beauty", "")),
        ("red_oak", "A tree, often tall", ("red oak", "A tree, often tall")),
        ("red_oak", "Red oak, a tree", ("Red oak", "a tree")),
        ("http://example.org/plants#oak", "", ("oak", "")),
        ("kind=tree", "", ("tree", "")),
        ("7", "橡树，一种落叶乔木", ("橡树", "一种落叶乔木")),
        ("7", "word " * 30, ("", "word " * 30)),
        ("7", "", ("", "")),
    ],
)
def test_a_name_is_the_key_or_the_first_clause(entity, text, expected):
    assert name_and_description(entity, text) == expected


def test_proofs_name_the_words():
    texts = {
        "oak": "A deciduous tree that bears acorns",
        "elm": "A deciduous TREE with rough leaves",
        "cod": "A fish that swims",
        "saw": "A tool that cuts",
    }
    found = notes(texts, [("oak", "r", "tree"), ("cod", "r", "fish")], "elm", "tree")
    assert "the description of “elm” mentions “tree”" in found
    alike = [note for note in found if note.startswith("“elm” reads like “oak”")]
    assert any("deciduous tree”" in note and "r(oak, tree)" in found[note] for note in alike)


def test_words_from_two_facts_away_are_shown_with_both_names():
    texts = {"oak": "Deciduous", "elm": "Deciduous", "cod": "Swims", "saw": "Cuts"}
    facts = [("oak", "r", "tree"), ("tree", "r", "plant"), ("cod", "r", "fish")]
    names = {part.name for part in parts_of(texts, facts, "elm", "plant")}
    assert "“elm” shares “deciduous” with the neighbours' neighbours of “plant”" in names


@pytest.mark.parametrize(
    ("name", "description", "other"),
    [
        ("乔木", "一种落叶乔木，结橡子", "一种海鱼"),
        ("ต้นไม้", "โอ๊กเป็นต้นไม้ผลัดใบ", "ปลาทะเล"),
        ("पेड़", "बलूत एक पेड़ है", "एक मछली"),
        ("дерево", "Лиственное ДЕРЕВО", "морская рыба"),
        ("شجرة", "البلوط شجرة كبيرة", "سمكة"),
        ("café", "a cafe\u0301 in town", "a fish"),
    ],
)
def test_a_name_is_found_in_any_script(name, description, other):
    found = notes({"a": description, "b": other, name: ""}, [], "a", name)
    assert f"the description of “a” mentions “{name}”" in found


def test_a_title_overlaps_its_sequel():
    texts = {"1": "Toy_Story", "2": "Toy_Story_2", "3": "Alien", "4": "Aliens"}
    assert "the name “Toy Story 2” mentions “Toy Story”" in notes(texts, [], "2", "1")
    assert any("share “alien”" in note for note in notes(texts, [], "4", "3"))
    assert not notes(texts, [], "2", "3")


def test_the_reach_of_a_query_does_not_grow_with_the_graph():
    names = [f"e{n}" for n in range(3000)]
    texts = {
        name: f"thing {n}, a common thing of sort {n % 7} size {n % 11}"
        for n, name in enumerate(names)
    }
    links = np.array([(n, 0, n // 2) for n in range(1, 3000)], np.int32)
    scorer = SharedWords().over(Graph(Facts(names, ["r"], links, texts=texts)))
    *tables, _ = scorer.features(0, np.array([5], np.int32))
    assert 0 < max(table.nnz for table in tables) <= Budgets().candidates
