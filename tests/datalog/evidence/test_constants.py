"""Rules with constants: against their plain reference, and as a user meets them."""

import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import random_array

from mollifier import datalog
from mollifier.datalog._evidence.constants import reference
from mollifier.datalog._evidence.constants.counting import Limits
from mollifier.datalog._evidence.constants.evidence import ConstantRules
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.products import max_product

ENTITIES = 12


@pytest.mark.parametrize("most", [(99, 99), (7, 99), (99, 3)], ids=["all", "hubs", "common"])
def test_features_and_proofs_agree_with_the_reference(most):
    limits, proved = Limits(2, 0.5, 0.0123, *most), 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = np.unique(rng.integers([ENTITIES, 2, ENTITIES], size=(50, 3)), axis=0).astype("i4")
        graph = Graph(Facts([f"e{n}" for n in range(ENTITIES)], ["r", "s"], rows))
        scorer, stored = (
            ConstantRules(limits, 1).over(graph),
            {*map(graph.fact_atom, range(len(rows)))},
        )
        direction, weights = seed % 4, np.array([1, 0.3])
        tables = [t.toarray() for t in scorer.features(direction, np.arange(ENTITIES, dtype="i4"))]
        for source in range(ENTITIES):
            expected = reference.strongest_rules(rows, ENTITIES, limits, direction, source)
            np.testing.assert_allclose([t[source] for t in tables], expected, atol=1e-6)
            explained = scorer.explain(direction, source, range(ENTITIES), weights, 2)
            totals = [sum(part.weight for part in parts) for parts in explained]
            np.testing.assert_allclose(totals, weights @ expected, atol=1e-6)
            for candidate, parts in enumerate(explained):
                for proof in (part.derivation for part in parts):
                    assert proof.goal == graph.atom(direction, source, candidate)
                    assert proof.premises[0].fact in stored - {proof.goal}
                    proved += 1
    assert proved > 20


@pytest.mark.parametrize("density", [0.01, 0.3], ids=["sorted", "scanned"])
def test_the_product_takes_the_largest_term(density):
    left, right = (
        random_array(shape, density=share, format="csr", dtype=np.float32, random_state=0)
        for shape, share in (((5, 9), 0.4), ((9, 300), density))
    )
    found = max_product(left, rows := np.array([3, 0, 3, 4]), right)
    expected = (left.toarray()[rows, :, None] * right.toarray()).max(axis=1)
    np.testing.assert_array_equal(found.toarray(), expected)
    assert found.has_sorted_indices


def test_a_unary_fact_can_be_the_body():
    rows = [(f"p{n}", "monk", f"p{n}") for n in range(30)]
    rows += [(f"p{n}", "speaks", "latin" if n < 30 else f"l{n}") for n in range(1, 99)]
    graph = Graph(replace(Facts.of(rows), unary=frozenset(["monk"])))
    [(rule, _)] = ConstantRules(Limits()).over(graph).rules()
    assert str(rule) == "speaks(X, latin) :- monk(X)"


def test_a_rule_with_constants_explains_and_is_listed(tmp_path):
    rng, tongues = random.Random(0), {"france": "french", "peru": "spanish", "mali": "bambara"}
    homes = {f"p{n}": rng.choice([*tongues, "elsewhere"]) for n in range(400)}
    homes["ann"] = "france"
    facts = [(person, "bornIn", home) for person, home in homes.items()]
    facts += [
        (person, "speaks", tongues.get(home, f"l{rng.randrange(9)}"))
        for person, home in homes.items()
        if person != "ann"
    ]
    datalog.train(facts, settings={"evidence": "priors,constants"}).save(tmp_path / "model")
    model, rule = datalog.load(tmp_path / "model"), "speaks(X, french) :- bornIn(X, france)"
    [answer] = model.ask("speaks(ann, X)", top=1)
    assert (answer.entity, answer.rules[0].rule) == ("french", rule)
    assert answer.proofs[0].facts == [("ann", "bornIn", "france")]
    [listed] = [each for each in model.rules() if each.rule == rule]
    born = list(homes.values()).count("france")
    assert (listed.kind, listed.predictions, listed.correct) == ("constants", born, born - 1)
