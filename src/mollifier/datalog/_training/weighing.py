"""The last stage of training: weigh the evidence on validation facts, then calibrate."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mollifier.datalog._evidence.protocol import Evidence, Task
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._scoring.calibration import Calibration, calibrate, roughly
from mollifier.datalog._scoring.plausibility import plausible_sources
from mollifier.datalog._scoring.samples import Samples, draw
from mollifier.datalog._scoring.score import EvidenceWeights, Score
from mollifier.datalog._training import weights as _weights

_PILOT_FACTS = 300
_MOST_FACTS = 20_000
_MOST_CELLS = 400_000_000  # Validation facts times entities.
_WORTH_ITS_TIME = 0.02  # The least fall in the loss, in nats, for which a kind is kept.
_QUERIES_WITHOUT_ANSWERS = 500


class Weighed(NamedTuple):
    recipe: EvidenceWeights
    calibration: Calibration
    notes: list[str]
    curve: list[tuple[str, float]]
    quality: dict[str, tuple[int, float]]


def weigh(
    task: Task, evidence: Sequence[Evidence], optional: Collection[str], stop: Callable[[], bool]
) -> Weighed:
    """Weigh and calibrate. An `optional` kind is dropped if a pilot shows that it does not pay."""
    recipe = EvidenceWeights.usual(evidence, softmax=task.settings.preset == "default")
    graph, workers, rng = task.graph, task.workers, np.random.default_rng(task.seed)
    if not len(task.valid):
        return Weighed(recipe, roughly(Score(recipe, graph), rng), [], [], {})
    most = min(_MOST_FACTS, max(_PILOT_FACTS, _MOST_CELLS // len(graph.entities)))
    facts, valid = rng.permutation(task.valid)[:most], graph.holding(task.valid)
    score, notes = Score(recipe, graph), list[str]()
    samples = draw(score, both_ways(facts[:_PILOT_FACTS]), valid, workers)
    if recipe.softmax:
        recipe = _refitted(recipe, samples)
        for kind in evidence if len(task.valid) > 4 * _PILOT_FACTS else ():
            if kind.name in optional and (without := _if_no_worse_without(kind, recipe, samples)):
                recipe, samples = without
                notes.append(
                    f"Dropped {kind.name}: validation shows that it is not worth its time."
                )
    score = score.following(recipe)
    if not stop():
        more = draw(score, both_ways(facts), valid, workers, stop)
        samples = more if len(more.asked) >= len(samples.asked) else samples
    curve = [(evidence[0].name, samples.mean_reciprocal_rank(recipe.weights))]
    if recipe.softmax:
        curve = _curve(recipe, samples)
        overall = _refitted(recipe, samples).weights[0]
        recipe = replace(
            recipe,
            weights=_weights.for_directions(samples, overall, 2 * len(graph.relations), workers),
        )
        curve.append(("weights for each relation", samples.mean_reciprocal_rank(recipe.weights)))
    count = min(len(facts), _QUERIES_WITHOUT_ANSWERS)
    blind = draw(
        score.following(recipe), _any_queries(graph, valid, count, rng), valid, workers, stop
    )
    answered = np.repeat([True, False], [len(samples.direction), len(blind.direction)])
    calibration = calibrate(Samples.joined([samples, blind]), answered, recipe)
    return Weighed(recipe, calibration, notes, curve, _quality(graph, recipe, samples))


def _only(
    kinds: Sequence[Evidence], recipe: EvidenceWeights, samples: Samples
) -> tuple[EvidenceWeights, Samples]:
    """Some of a recipe's kinds, weighed again, and their part of the samples."""
    kept = np.zeros(samples.answers.shape[1], bool)
    for kind, columns in zip(recipe.evidence, recipe.columns, strict=True):
        kept[columns] = any(kind is each for each in kinds)
    samples = samples.of_features(kept)
    return _refitted(EvidenceWeights(kinds, recipe.weights[-1:, kept]), samples), samples


def _refitted(recipe: EvidenceWeights, samples: Samples) -> EvidenceWeights:
    usual = EvidenceWeights.usual(recipe.evidence).weights[0]
    weights = _weights.for_graph(samples, usual, recipe.weights[-1])
    return replace(recipe, weights=weights[None].astype(np.float32))


def _if_no_worse_without(
    kind: Evidence, recipe: EvidenceWeights, samples: Samples
) -> tuple[EvidenceWeights, Samples] | None:
    others = [each for each in recipe.evidence if each is not kind]
    if not others:
        return None
    fewer, theirs = _only(others, recipe, samples)
    loss = _weights.mean_loss(theirs, fewer.weights[0]) - _weights.mean_loss(
        samples, recipe.weights[0]
    )
    return (fewer, theirs) if loss < _WORTH_ITS_TIME else None


def _curve(recipe: EvidenceWeights, samples: Samples) -> list[tuple[str, float]]:
    """Validation MRR as each kind joins those before it."""
    some = samples.of_queries(
        np.arange(len(samples.direction)) % (1 + len(samples.asked) // 5000) == 0
    )
    points = []
    for count, kind in enumerate(recipe.evidence, start=1):
        first, theirs = _only(recipe.evidence[:count], recipe, some)
        kept = samples.of_features(np.arange(theirs.answers.shape[1]))
        points.append((kind.name, kept.mean_reciprocal_rank(first.weights)))
    return points


def _quality(
    graph: Graph, recipe: EvidenceWeights, samples: Samples
) -> dict[str, tuple[int, float]]:
    relations = samples.direction[samples.asked] // 2
    counts = np.bincount(relations)
    totals = np.bincount(relations, samples.reciprocal_ranks(recipe.weights))
    return {
        graph.relations[r]: ((int(counts[r]) + 1) // 2, float(totals[r] / counts[r]))
        for r in np.flatnonzero(counts).tolist()
    }


def _any_queries(graph: Graph, valid: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Queries such as `predict` asks, of which most have nothing missing."""
    goals = graph.triples[graph.is_goal[graph.triples[:, 1]], 1]
    relations, counts = np.unique(rng.choice(goals, count), return_counts=True)
    rows = [
        (2 * relation, source, answer)
        for relation, size in zip(relations.tolist(), counts.tolist(), strict=True)
        for source in np.unique(rng.choice(plausible_sources(graph, 2 * relation), size)).tolist()
        for answer in (-1, *valid.targets(2 * relation, source))
    ]
    return np.array(rows, np.int32)
