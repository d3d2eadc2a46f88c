"""Training examples for mined rules: a hidden fact's answer, and a sample of negatives."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int32, Int64

from mollifier._runtime.jit import helper, kernel, stand_in
from mollifier.datalog._evidence.paths import levels
from mollifier.datalog._evidence.paths.walk import ARRIVAL, Adjacency, Frontiers, Trie, grown, walk
from mollifier.datalog._graph.edges import edge_range
from mollifier.datalog._graph.matrices import spread

# Negatives are sampled for each example. From the candidates that some rule reaches, it takes half
# the square root of the number of entities, within these bounds.
_REACHED_NEGATIVES = 14, 100
UNREACHED_NEGATIVES = 12  # From the other candidates.


class Examples(NamedTuple):
    """A row for each candidate. Each example's rows are together, and its answer comes first."""

    first_row: Int64[np.ndarray, " examples_and_one"]
    entity: Int32[np.ndarray, " rows"]
    stands_for: Float32[
        np.ndarray, " rows"
    ]  # The number of candidates that a sampled row counts as.
    arrivals: np.ndarray  # With rows in the place of entities.
    source: Int32[np.ndarray, " examples"]
    priors: Float32[np.ndarray, "rows priors"]

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        if len(parts) == 1:
            return parts[0]
        first_rows, entity, stands_for, own, source, priors = zip(*parts, strict=True)
        offsets = np.cumsum([0, *(each[-1] for each in first_rows)])
        firsts = [each[:-1] + offset for each, offset in zip(first_rows, offsets, strict=False)]
        # NumPy copies plain bytes many times as quickly as records.
        arrivals = np.concatenate([each.view(np.uint8) for each in own]).view(ARRIVAL)
        arrivals["entity"] += np.repeat(offsets[:-1].astype(np.int32), [*map(len, own)])
        return cls(
            np.concatenate([*firsts, offsets[-1:]]),
            np.concatenate(entity),
            np.concatenate(stands_for),
            arrivals,
            np.concatenate(source),
            np.concatenate(priors),
        )

    def contrasted_with(self, false: "Examples", rng: np.random.Generator) -> "Examples":
        """Add an example for each fact that is known to be `false`: a true one must outscore it."""
        both = Examples.joined([self, false])
        true = rng.integers(len(self.source), size=len(false.source))
        rows = np.column_stack(
            [self.first_row[true], both.first_row[len(self.source) : -1]]
        ).ravel()
        arrivals = both.arrivals[np.argsort(both.arrivals["entity"], kind="stable")]
        owners, places = spread(*arrivals["entity"].searchsorted([rows, rows + 1]))
        arrivals = arrivals[places]
        arrivals["entity"] = owners
        first_row, ones = np.arange(0, len(rows) + 1, 2), np.ones(len(rows), np.float32)
        pairs = (first_row, both.entity[rows], ones, arrivals, self.source[true], both.priors[rows])
        return Examples.joined([self, Examples(*pairs)])


def collect(
    adjacency: Adjacency,
    trie: Trie,
    direction: int,
    pairs: Int32[np.ndarray, "2 examples"],
    stored: bool,
    others: Int32[np.ndarray, "examples negatives"],
    chance: Float[np.ndarray, " entities"],
    frontiers: Frontiers,
) -> Examples:
    """Follow the rules from each pair's source, hiding its fact if it is `stored`.

    Negatives that a rule reaches are drawn by their mass. `others` were drawn with each entity's
    `chance`, and stand for those that no rule reaches.
    """
    draws = int(np.clip(math.sqrt(len(chance)) / 2, *_REACHED_NEGATIVES))
    most = pairs.shape[1] * (2 + draws + others.shape[1])
    first_row = np.zeros(pairs.shape[1] + 1, np.int64)
    entity, stands_for = np.empty(most, np.int32), np.ones(most, np.float32)
    marks = np.zeros(len(chance), np.float32), np.full(len(chance), -1, np.int32)
    hidden, chance = direction if stored else -2, chance.astype(np.float32)
    empty = (first_row, entity, stands_for, np.empty(0, ARRIVAL))
    arrivals = _fill(
        empty, adjacency, trie, direction, hidden, pairs, others, chance, frontiers, draws, *marks
    )
    rows = first_row[-1]
    no_priors = np.empty((rows, 0), np.float32)
    return Examples(first_row, entity[:rows], stands_for[:rows], arrivals, pairs[0], no_priors)


def _fill_in_numpy(
    examples: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    adjacency: Adjacency,
    trie: Trie,
    direction: int,
    hidden: int,
    pairs: np.ndarray,
    others: np.ndarray,
    chance: np.ndarray,
    frontiers: Frontiers,
    draws: int,
    *_: np.ndarray,
) -> np.ndarray:
    if not levels.is_small(adjacency):
        return NotImplemented
    (first_row, entities, counts, nothing), (sources, answers) = examples, pairs
    found = levels.conclusions(
        adjacency, trie, sources, frontiers.beam, levels.Hidden(hidden, answers)
    )
    kept, chances = [nothing], chance.tolist()
    for example, arrivals in enumerate(levels.split(found, trie, len(sources))):
        row, total = (
            first_row[example],
            levels.added(arrivals["entity"], arrivals["mass"], len(chance)),
        )
        stored = adjacency.edges.target[
            slice(*edge_range(adjacency.edges, sources[example], direction))
        ]
        total[stored] = total[answers[example]] = -np.inf
        entities[row], totals = answers[example], total.tolist()
        reached = [each for each in dict.fromkeys(arrivals["entity"].tolist()) if totals[each] > 0]
        end = _draw(reached, totals, chances, entities, counts, row + 1, draws)
        row_of = np.full(len(chance), -1)
        row_of[entities[row:end]] = np.arange(row, end)
        arrivals["entity"] = row_of[arrivals["entity"]]
        kept.append(arrivals[arrivals["entity"] >= 0])
        unreached = others[example][total[others[example]] == 0]
        first_row[example + 1] = last = end + len(unreached)
        entities[end:last] = unreached
        counts[end:last] = 1 / (chance[unreached].astype(float) * others.shape[1])
    return np.concatenate(kept)


@stand_in(_fill_in_numpy)
@kernel
def _fill(
    examples: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    adjacency: Adjacency,
    trie: Trie,
    direction: int,
    hidden: int,
    pairs: np.ndarray,
    others: np.ndarray,
    chance: np.ndarray,
    frontiers: Frontiers,
    draws: int,
    total: np.ndarray,
    row_of: np.ndarray,
) -> np.ndarray:
    first_row, entities, counts, kept = examples
    arrivals, rows, size = kept, np.int64(0), 0
    for example in range(pairs.shape[1]):
        source, answer = np.int64(pairs[0, example]), np.int64(pairs[1, example])
        arrivals, count = walk(adjacency, trie, source, hidden, answer, frontiers, arrivals)
        first, last = edge_range(adjacency.edges, source, direction)
        for stored in adjacency.edges.target[first:last]:
            total[stored] = -np.inf
        total[answer] = -np.inf
        reached = frontiers.reached[: _add_up(arrivals[:count], total, frontiers.reached)]
        entities[rows] = answer
        end = _draw(reached, total, chance, entities, counts, rows + 1, draws)
        for row in range(rows, end):
            row_of[entities[row]] = row
        if size + count > len(kept):
            kept = grown(kept, size + count)
        for arrival in arrivals[:count]:
            row, copy = row_of[np.uint32(arrival.entity)], kept[np.uint64(size)]
            copy.rule, copy.entity, copy.mass = arrival.rule, row, arrival.mass
            size += row >= 0
        for other in others[example]:
            if total[other] == 0:
                entities[end], counts[end] = other, 1 / (chance[other] * others.shape[1])
                end += 1
        for entity in reached:
            total[entity], row_of[entity] = 0, -1
        for stored in adjacency.edges.target[first:last]:
            total[stored], row_of[stored] = 0, -1
        total[answer], row_of[answer] = 0, -1
        first_row[example + 1] = rows = end
    return kept[:size]


@helper
def _add_up(arrivals: np.ndarray, total: np.ndarray, reached: np.ndarray) -> int:
    found = 0
    for arrival in arrivals:
        entity = np.uint32(arrival.entity)
        reached[np.uint64(found)] = entity
        found += total[entity] == 0
        total[entity] += arrival.mass
    return found


@helper
def _draw(
    reached: np.ndarray,
    total: np.ndarray,
    chance: np.ndarray,
    entities: np.ndarray,
    counts: np.ndarray,
    row: int,
    draws: int,
) -> int:
    """Draw evenly spaced along chances that favour heavy and popular entities."""
    heavy, popular = 1e-30, 1e-30
    for entity in reached:
        mass = 1.0 * total[entity]  # In double precision, whether compiled or not.
        heavy += mass
        popular += chance[entity] * math.sqrt(mass)
    room = 1e9 if len(reached) <= draws else draws
    position = 0.5
    for entity in reached:
        mass = 1.0 * total[entity]
        share = (
            0.6 * mass / heavy
            + 0.3 * chance[entity] * math.sqrt(mass) / popular
            + 0.1 / len(reached)
        )
        position += min(1.0, room * share)
        if position >= 1:
            entities[row], counts[row] = entity, 1 / min(1.0, room * share)
            row += 1
            position -= 1
    return row
