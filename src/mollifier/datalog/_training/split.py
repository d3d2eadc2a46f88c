"""The facts that training must not learn from: given by the user, or else held out."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mollifier._runtime import scratch
from mollifier._runtime.progress import log
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.facts import Facts, Triples
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.restatements import Restatements

_FEWEST_TO_SPLIT = 200  # A tenth of fewer facts would measure nothing, and rules need them all.
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 5000  # This many facts give the MRR to within about .005.
FOLD_SHARE = 0.025  # A fold hides about this share of the graph, which hardly changes its scores.
_MOST_FOLDS = 4
_POOL = 200_000  # In a larger graph, held-out facts are chosen from a sample of about this many.
_SCRAMBLE = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, which scatters regular numbers.
_AMPLE = 300  # Enough validation facts to fit the weights that all relations share.
_FINDINGS_SHOWN = 5


class Split(NamedTuple):
    graph: Graph  # To learn from.
    valid: Triples
    is_stored: bool  # Whether the model stores the validation facts afterwards.
    restatements: Restatements  # Among both parts together.
    notes: list[str]


def unleaked(graph: Graph, facts: Facts, role: str) -> Triples:
    """Those of the `role` facts that training has not seen and could answer."""
    triples = graph.numbered(facts)
    leaked = graph.contains(triples)
    usable = (triples >= 0).all(axis=1) & ~leaked
    named, known = triples[usable], (graph.degrees > 0) | _have_texts(graph)
    usable[usable] = graph.is_goal[named[:, 1]] & known[named[:, ::2]].all(axis=1)
    if leaked.any():
        example = Graph(facts).fact_atom(int(leaked.argmax()))
        log.warning(
            f"{np.count_nonzero(leaked):,} of {len(facts):,} {role} facts leak into training, such "
            f"as {example}. Remove them from one of the files."
        )
    if strange := np.count_nonzero(~usable & ~leaked):
        log.info(f"{strange:,} of {len(facts):,} {role} facts name something that training lacks.")
    return triples[usable]


def split(graph: Graph, valid: Facts | None, is_target: np.ndarray, seed: int) -> Split:
    if valid is not None:
        given = unleaked(graph, valid, "validation")
        given = given[is_target[given[:, 1]] & ~graph.negatives.contains(given)]
        if len(given):
            restatements = Restatements.of(graph.holding(scratch.joined([graph.triples, given])))
            notes = [f"Validating on {len(given):,} given facts."]
            return Split(
                graph, given, False, restatements, notes + _found(graph, restatements, given)
            )
        log.warning("no validation fact is both new and about known names, so none is used.")
    restatements, held = Restatements.of(graph), scratch.zeros(graph.size, bool)
    if graph.sizes @ is_target >= _FEWEST_TO_SPLIT:
        held = held_out(graph, restatements, is_target, np.random.default_rng(seed))
    rest, hidden = graph.without(held), graph.triples[held]
    hidden = hidden[is_target[hidden[:, 1]]]
    if not len(hidden):
        note = "Too few facts to hold any out: the evidence keeps its default weights."
        return Split(graph, hidden, True, restatements, [note])
    notes = [f"Holding out {len(hidden):,} facts for validation; they are stored afterwards."]
    return Split(rest, hidden, True, restatements, notes + _found(rest, restatements, hidden))


def held_out(
    graph: Graph, restatements: Restatements, is_target: np.ndarray, rng: np.random.Generator
) -> Bool[np.ndarray, " facts"]:
    """A random slice of the targets' facts that leaves each relation and entity a fact or a text.

    A fact takes with it those that restate it, except as often as the graph lacks single halves.
    """
    rows = _pool(graph, restatements, is_target) if graph.is_large else np.arange(graph.size)
    pool = graph.holding(graph.triples[rows]) if graph.is_large else graph
    subjects, relations, objects = pool.triples.T
    wanted, groups = is_target[relations], restatements.groups(pool)
    rate, overall = (
        min(_HELD_OUT_SHARE, _MOST_HELD_OUT / max(1, int(each.sizes @ is_target)))
        for each in (pool, graph)
    )
    singles = restatements.single_share(relations, overall)
    chosen = np.zeros(len(groups), bool)  # By group.
    chosen[groups[wanted]] = True
    chosen &= rng.random(len(groups)) < rate
    taken_whole = chosen[groups] & (rng.random(len(groups))[groups] >= singles)
    held = taken_whole | (wanted & (rng.random(len(groups)) < rate * singles))
    lost = graph.holding(pool.triples[held])
    kept, taught = _have_texts(graph) | (graph.degrees > lost.degrees), graph.sizes > lost.sizes
    found = scratch.zeros(graph.size, bool)
    found[rows[held & kept[subjects] & kept[objects] & taught[relations]]] = True
    return found


def _pool(graph: Graph, restatements: Restatements, is_target: np.ndarray) -> np.ndarray:
    """The rows of a sample of a large graph's target facts, with all that restate them."""
    is_relevant = is_target.copy()
    for relation, direction in restatements.pairs:
        is_relevant[relation_of(direction)] |= is_target[relation]
    stride = max(1, int(graph.sizes @ is_target) // _POOL)

    def is_drawn(triples: Triples) -> np.ndarray:
        pairs = (triples[:, 0] ^ triples[:, 2]).astype(np.uint64) * _SCRAMBLE
        return is_relevant[triples[:, 1]] & ((pairs >> 32) % stride == 0)

    return np.flatnonzero(scratch.mapped(is_drawn, graph.triples))


def _have_texts(graph: Graph) -> Bool[np.ndarray, " entities"]:
    """Those that can be asked about even if they are in no fact."""
    found = np.zeros(len(graph.entities), bool)
    found[[graph.entity_numbers[name] for name in graph.texts]] = True
    return found


def sampling_rates(valid: Triples, attention: np.ndarray) -> Float[np.ndarray, " relations"]:
    """The share of each relation's validation facts to score: its `attention`, or else enough."""
    scored = attention[valid[:, 1]].sum()
    return np.minimum(attention * max(1, _AMPLE / max(scored, 1e-9)), 1)


def sampled(facts: Triples, rates: np.ndarray, seed: int) -> Triples:
    """Each fact with the chance that its relation has in `rates`, in random order."""
    rng = np.random.default_rng(seed)
    facts = rng.permutation(facts)
    return facts[rng.random(len(facts)) < rates[facts[:, 1]]]


def fold_count(valid: Triples, graph: Graph) -> int:
    """In how many folds to cross-validate the weights."""
    return int(np.clip(np.ceil(len(valid) / graph.size / FOLD_SHARE), 2, _MOST_FOLDS))


def fold_of(one: np.ndarray, other: np.ndarray, folds: int) -> np.ndarray:
    """The fold of each fact with these two ends. Facts that restate each other share one."""
    return (one.astype(np.int64) + other) % folds


def _found(graph: Graph, restatements: Restatements, valid: Triples) -> list[str]:
    """What restates what, and how much of validation that leaves to copying."""
    if not (findings := restatements.describe(graph)):
        return []
    listed = ", ".join(findings[:_FINDINGS_SHOWN])
    if len(findings) > _FINDINGS_SHOWN:
        listed += f", and {len(findings) - _FINDINGS_SHOWN} more"
    copies = np.count_nonzero(restatements.are_restated(graph, valid))
    return [
        f"Some facts restate others: {listed}. {copies:,} of the {len(valid):,} validation facts "
        "can be copied from such a fact; the others are hidden together with theirs."
    ]
