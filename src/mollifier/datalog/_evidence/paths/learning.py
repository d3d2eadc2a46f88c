"""One direction's rules, from mining to weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int32

from mollifier.datalog._evidence.paths import fitting, mining
from mollifier.datalog._evidence.paths.examples import OTHER_RIVALS, Examples, collect
from mollifier.datalog._evidence.paths.walk import ARRIVAL, Adjacency, Body, Frontiers, Trie, walk
from mollifier.datalog._graph.index import Graph

Pairs = Int32[np.ndarray, "2 facts"]

_FEW_ANSWERS = (2, 3)
_BLANK_GRAPHS = 4
_NEXT_TO_NOBODY = 1e-9


class Effort(NamedTuple):
    length: int
    rules: int
    examples: int
    beam: int
    blanks: bool  # Whether to allow for sources that lack several answers at once.


class RuleSet(NamedTuple):
    """The rules that answer queries in one direction."""

    bodies: list[Body]
    weights: np.ndarray  # Of `fitting.WEIGHTS`.
    gain: float


def learn(
    graph: Graph, adjacency: Adjacency, direction: int, effort: Effort, rng: np.random.Generator
) -> tuple[RuleSet, Float32[np.ndarray, " priors"]] | None:
    """Mine and weigh rules, hiding each fact from its own paths. The priors' weights come too."""
    pairs = np.stack(graph.pairs(direction))
    answerable = np.flatnonzero((graph.degrees[pairs] > 1).all(axis=0))
    chosen = np.ascontiguousarray(pairs[:, rng.permutation(answerable)[: effort.examples]])
    if not chosen.size:
        return None
    frontiers = Frontiers.empty(len(graph.entities), effort.length, effort.beam)
    sample = np.ascontiguousarray(chosen[:, : 50 * effort.length**2])  # Longer bodies are rarer.
    most = min(effort.rules, 30 + 2 * chosen.shape[1])
    worths = mining.mine(graph, adjacency, direction, sample, effort.length, most, rng)
    # In the order of a walk, so that its results need no sorting.
    bodies = sorted(mining.affordable(worths, adjacency, chosen[0], frontiers))
    if not bodies:
        return None
    popularity = np.bincount(pairs[1], minlength=len(graph.entities))
    chance = (popularity / pairs.shape[1] + 1 / len(popularity)) / 2
    trie, parts, priors = Trie.of(bodies), [], []
    blanks = effort.blanks and _has_few_answers(pairs).mean() > 0.5
    lessons = [(graph, chosen), *(_blanked(graph, direction, rng) if blanks else ())]
    for own, asked in lessons:
        others = rng.choice(len(chance), (asked.shape[1], OTHER_RIVALS), p=chance).astype(np.int32)
        stored, ways = own is graph, adjacency if own is graph else Adjacency.of(own)
        parts.append(collect(ways, trie, direction, asked, stored, others, chance, frontiers))
        priors.append(_priors(own, direction, parts[-1], asked[0], stored))
    examples, sources = Examples.joined(parts), np.concatenate([asked[0] for _, asked in lessons])
    answers = np.bincount(pairs[0])[sources]
    if blanks:
        sure = fitting.near_certain(parts[0], answers[: chosen.shape[1]], len(bodies))
        _excuse(examples, sources, Trie.of([bodies[rule] for rule in sure]), adjacency, frontiers)
    fitted = fitting.fit(examples, np.array([*map(len, bodies)]), answers, np.concatenate(priors))
    return RuleSet(bodies, fitted.rules, fitted.gain), fitted.priors


def _has_few_answers(pairs: Pairs) -> Bool[np.ndarray, " facts"]:
    return np.isin(np.bincount(pairs[0])[pairs[0]], _FEW_ANSWERS)


def _blanked(
    graph: Graph, direction: int, rng: np.random.Generator
) -> Iterator[tuple[Graph, Pairs]]:
    """Graphs in which some sources have lost all of their few answers, with the facts they lost.

    A country's region follows from its subregion. Unless both are sometimes hidden, nothing
    teaches the rules that serve a country with neither.
    """
    pairs, facts = np.stack(graph.pairs(direction)), graph.facts_of(direction // 2)
    few = _has_few_answers(pairs)
    turn = rng.integers(_BLANK_GRAPHS, size=len(graph.entities))[pairs[0]]
    for number in np.unique(turn[few]):
        lost = few & (turn == number)
        rest = graph.holding(np.delete(graph.triples, facts[lost], axis=0))
        lost &= (rest.degrees[pairs] > 0).all(axis=0)
        if lost.any():
            yield rest, np.ascontiguousarray(pairs[:, lost])


def _excuse(
    examples: Examples, sources: np.ndarray, sure: Trie, adjacency: Adjacency, frontiers: Frontiers
) -> None:
    """Stop counting as rivals what near-certain rules conclude once nothing is hidden.

    Those are missing facts, and a rule that finds them another way must not be blamed for it.
    """
    arrivals = np.empty(0, ARRIVAL)
    for example, source in enumerate(sources.tolist() if len(sure.rule) else ()):
        arrivals, count = walk(adjacency, sure, source, -2, -1, frontiers, arrivals)
        rivals = slice(examples.first_row[example] + 1, examples.first_row[example + 1])
        concluded = np.isin(examples.entity[rivals], arrivals["entity"][:count], kind="table")
        examples.stands_for[rivals][concluded] = _NEXT_TO_NOBODY


def _priors(
    graph: Graph,
    direction: int,
    examples: Examples,
    sources: Int32[np.ndarray, " examples"],
    stored: bool,
) -> Float32[np.ndarray, "rows priors"]:
    """What is known of each candidate without a rule, less the hidden fact if it is `stored`."""
    entity, hidden = examples.entity, np.zeros(len(examples.entity), int)
    hidden[examples.first_row[:-1]] = stored
    popularity = np.bincount(graph.pairs(direction)[1], minlength=len(graph.entities))
    answered, degree = popularity[entity] - hidden, graph.degrees[entity] - hidden
    itself = entity == np.repeat(sources, np.diff(examples.first_row))
    priors = [np.log1p(answered), answered > 0, np.log1p(degree), itself]
    return np.stack(priors, axis=1, dtype=np.float32)
