"""Numbers and dates as evidence for facts."""

import random
from dataclasses import replace

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._evidence.values import reference
from mollifier.datalog._evidence.values.columns import Scale
from mollifier.datalog._evidence.values.evidence import Values
from mollifier.datalog._evidence.values.kind import ValueLearner
from mollifier.datalog._evidence.values.ratios import Ratio
from mollifier.datalog._evidence.values.wording import range_text, value_text
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import dense
from mollifier.datalog._settings.prover import Settings

DATE, NUMBER, SKEWED = Scale(is_date=True), Scale(), Scale(knee=0.01)
QUICK = {"settings": {"evidence": "priors,values"}, "threads": 1}


def learner_of(graph):
    return ValueLearner(Task(graph, graph.triples[:0], Settings()))


def learned(graph, learner=None):
    learner = learner or learner_of(graph)
    while learner.step():
        pass
    return learner.result()


def dated(facts, born):
    return replace(Facts.of(facts), values={"born": Attribute(born, is_date=True)})


@pytest.fixture(scope="module")
def graph(family):
    """It has every form of comparison, gaps in its values, and a skewed attribute."""
    facts, born = family(0, 200)
    facts += [(person, "era", f"era{year // 60:.0f}") for person, year in born.items()]
    facts += [(person, "joined", "guild") for person in sorted(born, key=born.get)[:60]]
    rng = random.Random(0)
    wealth = {p: 1.02 ** (year - 1500 + rng.gauss(0, 20)) for p, year in born.items()}
    values = {
        name: Attribute({p: v for p, v in of.items() if rng.random() < 0.8}, name == "born")
        for name, of in {"born": born, "wealth": wealth}.items()
    }
    return Graph(replace(Facts.of(facts), values=values))


@pytest.mark.parametrize("direction", range(6))
def test_features_match_the_reference_and_parts_add_up_to_them(graph, direction):
    values, everyone = learned(graph), range(len(graph.entities))
    scorer, weights = values.over(graph), np.array([1, 0.5, -0.3, 0.2])
    sources = np.unique(graph.pairs(direction)[0])[:4]
    tables = [dense(table) for table in scorer.features(direction, sources)]
    for row, source in enumerate(sources.tolist()):
        found = np.array([table[row] if table.ndim == 2 else table for table in tables]).T
        expected = [reference.features(values, graph, direction, source, e) for e in everyone]
        np.testing.assert_allclose(found, expected, atol=1e-5)
        parts = scorer.explain(direction, source, everyone, weights, 3)
        sums = [sum(part.weight for part in own) for own in parts]
        np.testing.assert_allclose(sums, found @ weights, atol=1e-5)


def test_every_form_of_comparison_is_learned(graph):
    found = {(graph.relations[c.relation], c.ends, c.pooled) for c in learned(graph).comparisons}
    assert found >= {
        ("mother", ("born", "born"), False),
        ("mother", ("wealth", "wealth"), False),
        ("era", ("born", None), True),
        ("joined", ("born", None), False),
    }


def test_among_many_candidates_only_those_near_the_source_are_compared(graph):
    values, direction = learned(graph), 2 * graph.relation_numbers["mother"]
    source = graph.entity_numbers["p150"]
    few = replace(values, most_candidates=30).over(graph)
    whole, near = (
        dense(scorer.features(direction, np.array([source]))[0])[0]
        for scorer in (values.over(graph), few)
    )
    assert 0 < np.count_nonzero(near) < np.count_nonzero(whole) / 2
    assert near[graph.targets(direction, source)].all()
    np.testing.assert_array_equal(near[near != 0], whole[near != 0])
    parts = few.explain(direction, source, range(len(near)), np.array([1, 0, 0, 0]), 0)
    np.testing.assert_allclose([sum(p.weight for p in own) for own in parts], near, atol=1e-5)


def test_training_resumes_and_the_result_is_restored(graph):
    first, second = learner_of(graph), learner_of(graph)
    first.step()
    second.resume(first.state())
    whole = learned(graph)
    assert learned(graph, second) == whole == Values.restored(whole.state())


@pytest.mark.parametrize("seed", range(5))
def test_values_that_are_shuffled_teach_nothing(family, seed):
    facts, born = family(seed)
    years = random.Random(seed).sample([*born.values()], len(born))
    assert not learned(Graph(dated(facts, dict(zip(born, years, strict=True))))).comparisons


def test_a_mother_of_the_right_age_is_preferred_and_the_proof_says_so(family, tmp_path):
    facts, born = family(1)
    datalog.train(dated(facts, born), **QUICK).save(tmp_path / "model")
    newcomer = replace(Facts.of([]), values={"born": Attribute({"new": 1800}, is_date=True)})
    answers = datalog.load(tmp_path / "model").using(add=newcomer).ask("mother(new, X)")
    assert all(1760 < born[answer.entity] < 1784 for answer in answers)
    proof = next(p for p in answers[0].proofs if "90%" in str(p))
    assert "years after the second" in str(proof)
    assert proof.facts[0] == ("new", "born", "1800")


def test_audit_blames_a_link_between_two_dates_that_others_bear_out(family):
    facts, born = family(2)
    born = {person: round(year) for person, year in born.items()}
    parents = {parent for _, relation, parent in facts if relation == "mother"}
    child, _, _ = old = next(f for f in facts[60:] if f[1] == "mother" and f[0] in parents)
    mother = max(parents, key=born.get)
    facts[facts.index(old)] = (child, "mother", mother)
    first, *rest = datalog.train(dated(facts, born), threads=1).audit(top=5)
    assert first.fact == (child, "mother", mother)
    assert first.probability < 0.2
    gap = born[mother] - born[child]
    assert first.reasons[0].startswith(f"{child}'s born")
    assert f"is {gap} years before" in first.reasons[0]
    assert 15 < born[child] - born[first.instead[0].entity] < 40
    assert all(doubt.probability > 0.5 for doubt in rest)


def test_only_dates_and_numbers_that_keep_an_order_can_contradict_a_fact():
    rng = random.Random(0)
    of = {f"e{n}": n + rng.gauss(0, 1) for n in range(300)}
    facts = Facts.of([("e0", "near", "e40"), *((f"e{n}", "near", f"e{n + 1}") for n in range(299))])
    found = []
    for is_date in (True, False):
        graph = Graph(replace(facts, values={"place": Attribute(of, is_date)}))
        found.append(np.count_nonzero(learned(graph).over(graph).contradicts(graph.triples) > 0.5))
    assert found == [1, 0]


def test_the_far_end_of_a_heavy_tail_is_no_mistake():
    rng = np.random.default_rng(0)
    true = rng.lognormal(0, 1.5, 4000) * rng.choice([-1, 1], 4000)
    ratio, _ = Ratio.fitted(true, rng.normal(0, 80, 8000))
    assert np.mean(ratio.outlying(true) > 0.5) < 0.002


@pytest.mark.parametrize(
    ("value", "scale", "error", "text"),
    [
        (1819 + 143 / 365, DATE, 0, "1819-05-24"),
        (2024 + 365 / 366, DATE, 0, "2024-12-31"),
        (1819, DATE, 0, "1819"),
        (-43, DATE, 0, "-43"),
        (1819.4, DATE, 0.3, "1819-05"),
        (1819.8, DATE, 6, "1820"),
        (2837021, NUMBER, 0, "2837021"),
        (2837021, NUMBER, 400_000, "2840000"),
        (0.12345, NUMBER, 0.02, "0.123"),
    ],
)
def test_a_value_is_written_to_the_digits_that_are_known(value, scale, error, text):
    assert value_text(value, scale, error) == text


@pytest.mark.parametrize(
    ("low", "high", "scale", "text"),
    [
        (22, 49, DATE, "22 to 49 years after"),
        (-56, -2, DATE, "2 to 56 years before"),
        (-1, 0.1, DATE, "from 1 year before to 37 days after"),
        (np.log(0.5), np.log(3), SKEWED, "0.5 to 3 times"),
        (0, 0, NUMBER, "the same as"),
    ],
)
def test_a_range_of_differences_reads_as_words(low, high, scale, text):
    assert range_text(low, high, scale) == text
