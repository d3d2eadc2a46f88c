"""One score over every kind of evidence: a weighted sum of their features."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int32

from mollifier.datalog._evidence.known import KnownEvidence
from mollifier.datalog._evidence.protocol import Evidence, Part
from mollifier.datalog._graph.index import Graph


@dataclass(frozen=True, eq=False)
class EvidenceWeights:
    """The evidence that was learned, and the weights of its features."""

    evidence: Sequence[Evidence]
    # A row for each direction, then one for the whole graph, which serves new relations.
    weights: Float[np.ndarray, "directions_and_one features"]
    # Whether the sums are logits. If not, there is one feature, which is the score itself.
    softmax: bool = True

    @classmethod
    def usual(cls, evidence: Sequence[Evidence], softmax: bool = True) -> "EvidenceWeights":
        weights = [weight for kind in evidence for weight in kind.default_weights.values()]
        return cls(evidence, np.array([weights], np.float32), softmax)

    @cached_property
    def columns(self) -> list[slice]:
        """Where each kind's features stand among all the features."""
        ends = itertools.accumulate(
            (len(kind.default_weights) for kind in self.evidence), initial=0
        )
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def weights_for(self, direction: int) -> Float[np.ndarray, " features"]:
        return self.weights[min(direction, len(self.weights) - 1)]


class Score:
    """A recipe laid over one graph."""

    def __init__(
        self,
        recipe: EvidenceWeights,
        graph: Graph,
        present: Bool[np.ndarray, " entities"] | None = None,
    ) -> None:
        self.recipe, self.graph = recipe, graph
        self.scorers = [kind.over(graph) for kind in recipe.evidence]
        self.present = _present(graph, recipe.evidence) if present is None else present
        self._floor = np.where(self.present, 0, -np.inf).astype(np.float32)

    def following(self, recipe: EvidenceWeights) -> "Score":
        """Other weights for the same evidence, or for some of it, without laying it again."""
        scorers = dict(zip(map(id, self.recipe.evidence), self.scorers, strict=True))
        score = copy.copy(self)
        score.recipe, score.scorers = recipe, [scorers[id(kind)] for kind in recipe.evidence]
        return score

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> list[Float[np.ndarray, "#queries entities"]]:
        return [each for scorer in self.scorers for each in scorer.features(direction, sources)]

    def sums(
        self,
        direction: int,
        sources: Int32[np.ndarray, " queries"],
        features: Sequence[np.ndarray] | None = None,
    ) -> Float[np.ndarray, "queries entities"]:
        """Every entity's weighted evidence, which is −∞ for one that is in no fact in use."""
        features = self.features(direction, sources) if features is None else features
        total = self._floor[None].copy()
        terms = zip(self.recipe.weights_for(direction), features, strict=True)
        for weight, feature in sorted(terms, key=lambda term: term[1].ndim):
            if feature.ndim == 2 and len(total) != len(sources):
                total = total.repeat(len(sources), axis=0)
            total += weight * feature
        return total if len(total) == len(sources) else total.repeat(len(sources), axis=0)

    def ranking(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, "queries entities"]:
        """The sums, with stored answers above all others."""
        sums = self.sums(direction, sources)
        for row, source in zip(sums, sources.tolist(), strict=True):
            row[self.graph.targets(direction, source)] = np.inf
        return sums

    def parts(
        self, direction: int, source: int, candidates: Sequence[int], limit: int
    ) -> list[list[tuple[Evidence, Part]]]:
        """For each candidate, the terms of its sum, each with the kind that gave it."""
        found: list[list[tuple[Evidence, Part]]] = [[] for _ in candidates]
        recipe, weights = self.recipe, self.recipe.weights_for(direction)
        for kind, scorer, own in zip(recipe.evidence, self.scorers, recipe.columns, strict=True):
            explained = scorer.explain(direction, source, candidates, weights[own], limit)
            for terms, parts in zip(found, explained, strict=True):
                terms += [(kind, part) for part in parts if part.weight]
        return found


def _present(graph: Graph, evidence: Sequence[Evidence]) -> Bool[np.ndarray, " entities"]:
    """The entities that can be answers: those in a fact, or in a known rule."""
    present = graph.degrees > 0
    for kind in evidence:
        if isinstance(kind, KnownEvidence):
            present[[graph.entity_numbers[name] for name in kind.constants]] = True
    return present


def as_logits(scores: np.ndarray) -> np.ndarray:
    """Put bare proof scores, which lie from 0 to 1, on the scale of the default prover's sums."""
    scores = np.clip(scores, np.float32(1e-6), np.float32(1 - 1e-6))
    return np.log(scores / (1 - scores))


def log_total(sums: Float[np.ndarray, " entities"]) -> float:
    """The softmax's normaliser: the log of the summed exponentials."""
    top = float(sums.max())
    return top + float(np.log(np.exp(sums - top).sum(dtype=float))) if top > -np.inf else 0.0
