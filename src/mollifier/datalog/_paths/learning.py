"""One direction's rules, from mining to weights."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from mollifier.datalog._graph import Graph
from mollifier.datalog._paths import fitting, mining
from mollifier.datalog._paths.examples import OTHER_RIVALS, Examples, collect
from mollifier.datalog._paths.walk import Body, Frontiers, Roads, Trie


class Effort(NamedTuple):
    length: int
    rules: int
    examples: int
    beam: int


class RuleSet(NamedTuple):
    """The rules that answer queries in one direction."""

    bodies: list[Body]
    weights: np.ndarray  # Of `fitting.WEIGHTS`.
    gain: float


def learn(
    graph: Graph, roads: Roads, direction: int, effort: Effort, rng: np.random.Generator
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
    worths = mining.mine(graph, roads, direction, sample, effort.length, most, rng)
    bodies = mining.affordable(worths, roads, chosen[0], frontiers)
    if not bodies:
        return None
    popularity = np.bincount(pairs[1], minlength=len(graph.entities))
    chance = (popularity / pairs.shape[1] + 1 / len(popularity)) / 2
    others = rng.choice(len(chance), (chosen.shape[1], OTHER_RIVALS), p=chance).astype(np.int32)
    trie = Trie.of(bodies)
    examples = collect(roads, trie, direction, chosen, others, chance.astype(np.float32), frontiers)
    priors = _priors(examples, chosen[0], popularity, graph.degrees)
    answers = np.bincount(pairs[0])[chosen[0]]
    fitted = fitting.fit(examples, np.array([*map(len, bodies)]), answers, priors)
    return RuleSet(bodies, fitted.rules, fitted.gain), fitted.priors


def _priors(
    examples: Examples,
    sources: Int32[np.ndarray, " examples"],
    popularity: np.ndarray,
    degrees: np.ndarray,
) -> Float32[np.ndarray, "rows priors"]:
    """What is known of each candidate without a rule, less the hidden fact."""
    entity, hidden = examples.entity, np.zeros(len(examples.entity), int)
    hidden[examples.first_row[:-1]] = 1
    answered, degree = popularity[entity] - hidden, degrees[entity] - hidden
    itself = entity == np.repeat(sources, np.diff(examples.first_row))
    return np.stack(
        [np.log1p(answered), answered > 0, np.log1p(degree), itself], axis=1, dtype=np.float32
    )
