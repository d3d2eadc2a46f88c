"""The facts that training must not learn from: given by the user, or else held out."""

import numpy as np
from jaxtyping import Int32

from mollifier._runtime.progress import log
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph

Triples = Int32[np.ndarray, "facts 3"]

_FEWEST_TO_SPLIT = 200
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 5000


def unleaked(graph: Graph, facts: Facts, role: str) -> Triples:
    """Those of the `role` facts that training has not seen and could answer."""
    triples = graph.numbered(facts)
    leaked = graph.contains(triples)
    usable = (triples >= 0).all(axis=1) & ~leaked
    named = triples[usable]
    usable[usable] = graph.is_goal[named[:, 1]] & graph.degrees[named[:, ::2]].all(axis=1)
    if leaked.any():
        example = Graph(facts).fact_atom(int(leaked.argmax()))
        log.warning(
            f"{np.count_nonzero(leaked):,} of {len(facts):,} {role} facts leak into training, such "
            f"as {example}. Remove them from one of the files."
        )
    if strange := np.count_nonzero(~usable & ~leaked):
        log.info(f"{strange:,} of {len(facts):,} {role} facts name something that training lacks.")
    return triples[usable]


def split(graph: Graph, valid: Facts | None, seed: int) -> tuple[Graph, Triples, str]:
    """The facts to learn from, the facts to validate on, and how they were chosen."""
    if valid is not None and len(given := unleaked(graph, valid, "validation")):
        return graph, given, f"Validating on {len(given):,} given facts."
    if valid is not None:
        log.warning("no validation fact is both new and about known names, so none is used.")
    held = _held_out(graph, np.random.default_rng(seed))
    if not held.any():
        note = "Too few facts to hold any out: the weights are the usual ones."
        return graph, graph.triples[held], note
    note = f"Holding out {held.sum():,} facts for validation; they are stored afterwards."
    return graph.holding(graph.triples[~held]), graph.triples[held], note


def _held_out(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """A random slice that leaves each entity and each relation at least one fact."""
    goals = np.flatnonzero(graph.is_goal[graph.triples[:, 1]])
    held = np.zeros(len(graph.triples), bool)
    if len(goals) >= _FEWEST_TO_SPLIT:
        count = min(int(_HELD_OUT_SHARE * len(goals)), _MOST_HELD_OUT)
        held[rng.choice(goals, count, replace=False)] = True
    subjects, relations, objects = graph.triples.T
    kept = np.zeros(len(graph.entities), bool)
    kept[subjects[~held]] = kept[objects[~held]] = True
    taught = np.bincount(relations[~held], minlength=len(graph.relations)) > 0
    return held & kept[subjects] & kept[objects] & taught[relations]
