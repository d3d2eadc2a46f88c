"""The fast search against the reference prover, in queries a second on Kinship.

    MOLLIFIER_DATA=... python benchmarks/soft_search.py

Both prove the same ground goals with the same parameters. The reference lists every proof, which
for one rule of two atoms is 73 million, so the rules here have one atom. That favours it.
"""

import time

import numpy as np
import torch
from _measure import print_table

from mollifier import datalog
from mollifier._runtime.compute import torch_threads
from mollifier._runtime.datasets import fetch
from mollifier.datalog._evidence.soft.building import build
from mollifier.datalog._evidence.soft.engine import Engine
from mollifier.datalog._evidence.soft.reference import Literal, ReferenceProver
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._language.parser import parse_templates
from mollifier.datalog._settings.soft import PRESETS

TEMPLATES = "p(X, Y) :- q(X, Y).\np(X, Y) :- q(Y, X)."
SLOW_GOALS = 3


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return result, time.perf_counter() - start


def rows():
    graph = Graph(datalog.read(fetch("kinship/train.tsv")))
    goals = graph.numbered(datalog.read(fetch("kinship/valid.tsv")))
    queries = both_ways(goals)[: len(goals)]
    symbols = build(graph, (), parse_templates(TEMPLATES, "templates"), PRESETS["gntp"], None, 0)
    reference = ReferenceProver(symbols.program, symbols.settings, symbols(symbols.program))
    literals = [Literal(r, (s, o)) for s, r, o in goals[:SLOW_GOALS].tolist()]
    expected, seconds = timed(lambda: [reference.prove(goal).item() for goal in literals])
    slow = SLOW_GOALS / seconds
    yield "reference", f"{slow:,.1f}", 1
    for preset in ("ntp", "gntp"):
        symbols.settings = PRESETS[preset]
        engine = Engine(symbols, symbols.program)
        first = engine.ground(queries[:SLOW_GOALS])  # This also compiles the kernels.
        if preset == "ntp":
            np.testing.assert_allclose(first, expected, rtol=1e-4)
        fast = len(queries) / timed(engine.ground, queries)[1]
        yield f"fast search, `{preset}`", f"{fast:,.0f}", f"{fast / slow:,.0f}"


if __name__ == "__main__":
    with torch.no_grad(), torch_threads(1):
        print_table(["prover", "queries a second", "times the reference"], rows())
