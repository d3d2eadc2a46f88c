"""When soft unification is tried unasked."""

import subprocess
import sys

import numpy as np
import pytest

from mollifier import datalog
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._evidence.soft.cost import worth_trying
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._settings.prover import Settings


def is_tried(facts, effort=1):
    graph = Graph(datalog.read(facts))
    longer = {"epochs": 1000, "max_batches": 10_000}  # It must not count.
    settings = Settings.of("default", longer | {"effort": effort})
    return worth_trying(Task(graph, graph.triples[:1], settings))


@pytest.mark.parametrize(
    ("facts", "entities", "relations", "expected"),
    [
        (3000, 60, 10, True),
        (300, 12, 5, False),  # Too small to pay for the import.
        (1500, 150, 10, False),  # Too few facts for the vectors.
        (20_000, 500, 10, False),  # Too many entities for the dense path.
    ],
)
def test_the_choice_follows_cost_and_facts_for_each_parameter(facts, entities, relations, expected):
    rows = np.random.default_rng(0).integers([entities, relations, entities], size=(facts, 3))
    assert is_tried([(f"e{s}", f"r{r}", f"e{o}") for s, r, o in rows]) == expected


@pytest.mark.parametrize("name", ["nations", "kinship"])
def test_small_dense_benchmarks_get_it(name, shared):
    assert is_tried(shared / "data" / name / "train.tsv")


def test_tables_that_are_mostly_empty_take_more_effort():
    rows = np.random.default_rng(0).integers([140, 50, 140], size=(5000, 3))
    facts = [(f"e{s}", f"r{r}", f"e{o}") for s, r, o in rows]
    assert (is_tried(facts), is_tried(facts, effort=4)) == (False, True)


def test_deciding_does_not_import_pytorch():
    code = "import sys, mollifier.datalog._evidence.soft.cost; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
