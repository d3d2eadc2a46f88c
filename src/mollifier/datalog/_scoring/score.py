"""One score over every kind of evidence: a softmax of the weighted sum of their features."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int32

from mollifier._runtime.recent import Recent
from mollifier.datalog._evidence.protocol import Evidence, Part
from mollifier.datalog._graph.batches import batch_size
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, sparse_tables
from mollifier.datalog._graph.query_scores import Baseline, QueryScores

# Without a softmax a score lies from 0 to 1. It is scaled by this to serve as a logit, and a power
# of two gives it back exactly.
_SHARPNESS = 16
_USUAL_REACH = 2048  # About how many candidates a query reaches, for choosing a batch's size.
_BASELINE_CELLS = 1 << 24  # The most cells in the cache of baselines, at about 16 bytes each.


@dataclass(frozen=True, eq=False)
class EvidenceWeights:
    """The evidence that was learned, and the weights of its features."""

    evidence: Sequence[Evidence]
    # A row for each direction, then one for the whole graph, which serves new relations.
    table: Float[np.ndarray, "directions_and_one features"]
    # Whether the sums are logits. If not, there is one feature, which is the score itself.
    softmax: bool = True

    @classmethod
    def default(cls, evidence: Sequence[Evidence], softmax: bool = True) -> "EvidenceWeights":
        weights = [weight for kind in evidence for weight in kind.default_weights.values()]
        return cls(evidence, np.array([weights], np.float32), softmax)

    @cached_property
    def columns(self) -> list[slice]:
        """Where each kind's features stand among all the features."""
        sizes = (len(kind.default_weights) for kind in self.evidence)
        ends = itertools.accumulate(sizes, initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def only(self, kinds: Sequence[Evidence]) -> "EvidenceWeights":
        return EvidenceWeights(kinds, self.table[:, self.features_of(kinds)], self.softmax)

    def abridged(self) -> "EvidenceWeights":
        """The same weights on the quick form of each kind that has one."""
        quick = [(kind, short) for kind in self.evidence if (short := kind.abridged())]
        return replace(
            self.only([kind for kind, _ in quick]), evidence=[short for _, short in quick]
        )

    def features_of(self, kinds: Sequence[Evidence]) -> Bool[np.ndarray, " features"]:
        chosen = [any(kind is each for each in kinds) for kind in self.evidence]
        return np.repeat(chosen, [len(kind.default_weights) for kind in self.evidence])

    def of(self, direction: int) -> Float[np.ndarray, " features"]:
        return self.table[min(direction, len(self.table) - 1)]


class Score:
    """Weighted evidence, laid over one graph."""

    def __init__(
        self,
        weights: EvidenceWeights,
        graph: Graph,
        present: Bool[np.ndarray, " entities"] | None = None,
    ) -> None:
        """Only `present` entities are candidates: by default, those that anything is known of."""
        self.weights, self.graph = weights, graph
        self.scorers = [kind.over(graph) for kind in weights.evidence]
        if present is None:
            present = graph.degrees > 0
            present[[graph.entity_numbers[n] for each in self.scorers for n in each.names]] = True
        self.present = present
        self._baselines = self._no_baselines()

    @property
    def width(self) -> int:
        """About how many cells one query fills."""
        dense = any(scorer.is_dense for scorer in self.scorers)
        return len(self.graph.entities) if dense else _USUAL_REACH

    def reweighted(self, weights: EvidenceWeights) -> "Score":
        """Other weights for the same evidence, or for some of it, without laying it again."""
        scorers = dict(zip(map(id, self.weights.evidence), self.scorers, strict=True))
        score = copy.copy(self)
        score.weights, score.scorers = weights, [scorers[id(kind)] for kind in weights.evidence]
        score._baselines = self._no_baselines()
        return score

    def without(self, hidden: Bool[np.ndarray, " facts"]) -> "Score":
        """The same weights and candidates, over a graph that lacks some of the stored facts."""
        return Score(self.weights, self.graph.without(hidden), self.present)

    def queries(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> QueryScores:
        """Score one batch of queries."""
        features = [each for scorer in self.scorers for each in scorer.features(direction, sources)]
        weights = self.weights.of(direction) * (1 if self.weights.softmax else _SHARPNESS)
        terms = list(zip(weights, features, strict=True))
        evidence = self._barred(direction, sources)
        for weight, feature in sorted(terms, key=lambda term: _turn_in_a_sum(term[1])):
            if feature.ndim == 2 and feature.size:
                evidence = evidence + weight * feature
        baseline = self._baselines.get(direction, lambda _: self._baseline(terms))
        return QueryScores(direction, sources, baseline, evidence, features)

    def batches(self, direction: int, sources: np.ndarray) -> Iterator[QueryScores]:
        """Score any number of queries, in order."""
        size = batch_size(self.width)
        for first in range(0, len(sources), size):
            yield self.queries(direction, sources[first : first + size].astype(np.int32))

    def scores(self, sums: np.ndarray, normalisers: np.ndarray | float) -> np.ndarray:
        """What an answer calls its score."""
        sums = sums.astype(float)
        return np.exp(sums - normalisers) if self.weights.softmax else (sums / _SHARPNESS).clip(0)

    def parts(
        self, direction: int, source: int, candidates: Sequence[int], limit: int
    ) -> list[list[tuple[Evidence, Part]]]:
        """For each candidate, the terms of its sum, each with the kind that gave it."""
        found: list[list[tuple[Evidence, Part]]] = [[] for _ in candidates]
        kinds, weights = self.weights.evidence, self.weights.of(direction)
        for kind, scorer, own in zip(kinds, self.scorers, self.weights.columns, strict=True):
            explained = scorer.explain(direction, source, candidates, weights[own], limit)
            for terms, parts in zip(found, explained, strict=True):
                terms += [(kind, part) for part in parts if part.weight]
        return found

    def promise(self, direction: int, sources: np.ndarray) -> Float[np.ndarray, " queries"]:
        """The scorers' cheap guesses at which queries have a likely new answer, added up."""
        sources = sources.astype(np.int32)
        return np.sum([scorer.promise(direction, sources) for scorer in self.scorers], axis=0)

    def _barred(self, direction: int, sources: np.ndarray) -> Matrix:
        """−∞ for the answers that are stored, or known to be false."""
        known = (graph.answers(direction, sources) for graph in (self.graph, self.graph.negatives))
        rows, entities = map(np.concatenate, zip(*known, strict=True))
        shape = (len(sources), len(self.graph.entities))
        return sparse_tables(rows, entities, [np.full(len(rows), -np.inf)], shape)[0]

    def _baseline(self, terms: Sequence[tuple[np.float32, Matrix]]) -> Baseline:
        sums = np.where(self.present, np.float32(0), np.float32(-np.inf))
        return Baseline(sum((w * each for w, each in terms if each.ndim == 1), sums))

    def _no_baselines(self) -> Recent[int, Baseline]:
        return Recent(_BASELINE_CELLS // len(self.graph.entities))


def _turn_in_a_sum(table: Matrix) -> int:
    """A sparse table is cheap to add to a dense sum. A sparse sum is copied, so it grows last."""
    return -1 if isinstance(table, np.ndarray) else table.size
