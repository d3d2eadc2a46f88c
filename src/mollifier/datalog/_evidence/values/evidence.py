"""Values as evidence: `father(a, b)` is likelier if a was born about 33 years after b."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int32
from scipy.sparse import csr_array

from mollifier.datalog._evidence.protocol import Evidence, Objecting, Part, State
from mollifier.datalog._evidence.values.columns import Column, Columns, Scale
from mollifier.datalog._evidence.values.comparisons import Comparison
from mollifier.datalog._evidence.values.ratios import Ratio
from mollifier.datalog._evidence.values.reasons import Reasons
from mollifier.datalog._graph.directions import forward_of, is_backward, relation_of
from mollifier.datalog._graph.index import Graph, by_value
from mollifier.datalog._graph.matrices import Matrix, cells, rows_of, sparse_tables, spread

DEFAULT_WEIGHTS = {
    "the difference between the two ends' values": 0.6,
    "the values of others with the same answer": 0.4,
    "the values of the other answers": 0.4,
    "the values that this relation's answers have": 0.2,
}
BETWEEN, SAME_ANSWER, OTHER_ANSWERS, ALONE = range(4)
_STEPS = 3  # From the source, where there are too many candidates to compare them all.
_DIRECTIONS_KEPT = 16  # Enough for every thread's current relation, both ways.


@dataclass(frozen=True)
class Values(Evidence):
    name, title = "values", "numbers and dates"

    comparisons: Sequence[Comparison]
    scales: Mapping[str, Scale]
    most_candidates: int = 8192  # That a query compares with its source, in each of its steps.

    @property
    def default_weights(self) -> dict[str, float]:
        return DEFAULT_WEIGHTS

    def over(self, graph: Graph) -> "ValueScorer":
        return ValueScorer(self, graph)

    def state(self) -> State:
        details = {
            "comparisons": [[*each[:3], list(each.ratio)] for each in self.comparisons],
            "scales": {name: list(scale) for name, scale in self.scales.items()},
            "most_candidates": self.most_candidates,
        }
        return State(details, {})

    @classmethod
    def restored(cls, state: State) -> "Values":
        comparisons = [
            Comparison(relation, (subject, object_), pooled, Ratio(*ratio))
            for relation, (subject, object_), pooled, ratio in state.details["comparisons"]
        ]
        scales = {name: Scale(*scale) for name, scale in state.details["scales"].items()}
        return cls(comparisons, scales, state.details["most_candidates"])


class _Laid(NamedTuple):
    """A comparison in one direction, with the values that sources and targets bring to it."""

    comparison: Comparison
    sources: Column
    targets: Column
    sign: int

    def differences(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.sign * (self.sources[sources] - self.targets[targets])


class _Feature(NamedTuple):
    comparisons: list[_Laid]
    holders: Int[np.ndarray, " some"]  # The candidates that bring a value to any of them.

    def terms(self, sources: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        """Each comparison's log ratio. They overlap, so n that apply count as √n."""
        logs = [
            each.comparison.ratio.log(each.differences(sources, targets))
            for each in self.comparisons
        ]
        if len(logs) < 2:
            return logs
        overlap = np.sqrt(np.maximum(sum(each != 0 for each in logs), 1), dtype=np.float32)
        return [each / overlap for each in logs]


class ValueScorer(Objecting):
    def __init__(self, values: Values, graph: Graph) -> None:
        self._graph, self._most = graph, values.most_candidates
        self._columns = Columns(graph, values.scales)
        self._reasons = Reasons(self._columns)
        self._comparisons = defaultdict[int, list[Comparison]](list)
        for comparison in values.comparisons:
            self._comparisons[comparison.relation].append(comparison)
        self._laid = lru_cache(_DIRECTIONS_KEPT)(self._lay)
        self._alone = lru_cache(_DIRECTIONS_KEPT)(self._find_alone)
        strangers = (
            graph.entities[entity] for entity in np.flatnonzero(graph.degrees == 0).tolist()
        )
        used = [graph.values[name].of for name in values.scales.keys() & graph.values]
        self.names = [name for name in strangers if any(name in of for of in used)]

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        compared = self._laid(direction)[:ALONE]
        is_crowded = any(len(feature.holders) > self._most for feature in compared)
        nearby = self._nearby(sources) if is_crowded else None
        return [*(self._table(each, sources, nearby) for each in compared), self._alone(direction)]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        targets, found = np.array(candidates, int), [list[Part]() for _ in candidates]
        tables = self.features(direction, np.array([source], np.int32))
        for number, (name, feature) in enumerate(
            zip(DEFAULT_WEIGHTS, self._laid(direction), strict=True)
        ):
            scale = weights[number] * (cells(tables[number], 0 * targets, targets) != 0)
            terms = feature.terms(np.array(source), targets)
            for laid, logs in zip(feature.comparisons, terms, strict=True):
                for place in np.flatnonzero(scale * logs).tolist():
                    part = Part(float(scale[place] * logs[place]), name, is_proof=False)
                    if number != ALONE and min(part.weight, logs[place]) > 0:
                        edge = (direction, source, candidates[place])
                        proof = self._reasons.proof(laid.comparison, *edge) if limit else None
                        part = Part(part.weight, Values.title, proof)
                    found[place].append(part)
        return found

    def objections(self, direction: int, source: int, target: int) -> list[str]:
        edge = np.array([source]), np.array([target])
        outlying = [
            (laid.comparison.ratio.outlying(laid.differences(*edge))[0], laid.comparison)
            for laid in self._constraints(direction)
        ]
        chance, worst = max(outlying, key=lambda each: each[0], default=(0, None))
        if worst is None or chance < 0.5:
            return []
        return [self._reasons.objection(worst, direction, source, target)]

    def contradicts(self, triples: Int32[np.ndarray, "facts 3"]) -> Float[np.ndarray, " facts"]:
        chances = np.zeros(len(triples))
        for relation, rows in by_value(triples[:, 1]):
            for laid in self._constraints(forward_of(relation)):
                differences = laid.differences(triples[rows, 0], triples[rows, 2])
                chances[rows] = np.maximum(
                    chances[rows], laid.comparison.ratio.outlying(differences)
                )
        return chances

    def _constraints(self, direction: int) -> Iterator[_Laid]:
        """Between dates, or numbers that keep an order. A long flight contradicts nothing."""
        for laid in self._laid(direction)[BETWEEN].comparisons:
            low, *_, high = laid.comparison.ratio.quantiles
            if low * high >= 0 or self._columns.scale(laid.comparison.attribute).is_date:
                yield laid

    def _lay(self, direction: int) -> list[_Feature]:
        near, groups = is_backward(direction), [list[_Laid]() for _ in DEFAULT_WEIGHTS]
        for each in self._comparisons.get(relation_of(direction), ()):
            if each.ends[1 - near] is None:
                if not each.pooled:
                    continue  # The source's value alone is the same for every candidate.
                number = SAME_ANSWER
            elif each.ends[near] is None:
                number = OTHER_ANSWERS if each.pooled else ALONE
            else:
                number = BETWEEN
            sources, targets = (each.column(end, self._columns) for end in (near, 1 - near))
            groups[number].append(_Laid(each, sources, targets, -1 if near else 1))
        return [
            _Feature(own, np.flatnonzero(np.any([~np.isnan(each.targets) for each in own], axis=0)))
            for own in groups
        ]

    def _find_alone(self, direction: int) -> np.ndarray:
        feature, vector = self._laid(direction)[ALONE], np.zeros(len(self._graph.entities), "f4")
        vector[feature.holders] = sum(feature.terms(np.array(0), feature.holders))
        return vector

    def _table(self, feature: _Feature, sources: np.ndarray, nearby: csr_array | None) -> csr_array:
        shape, holders = (len(sources), len(self._graph.entities)), feature.holders
        if not len(holders):
            return csr_array(shape, dtype=np.float32)
        if nearby is not None and len(holders) > self._most:
            logs = sum(feature.terms(sources[rows_of(nearby)], nearby.indices))
            return csr_array((logs, nearby.indices, nearby.indptr), shape)
        known = np.any([~np.isnan(each.sources[sources]) for each in feature.comparisons], axis=0)
        logs = np.ravel(sum(feature.terms(sources[known, None], holders)))
        starts = np.append(0, np.cumsum(known) * len(holders)).astype(np.int32)
        return csr_array((logs, np.tile(holders.astype(np.int32), known.sum()), starts), shape)

    def _nearby(self, sources: np.ndarray) -> csr_array:
        """What a few steps reach, as proofs do. No step leaves an entity with too many facts."""
        edges, shape = self._graph.edges, (len(sources), len(self._graph.entities))
        rows, entities = np.arange(len(sources)), sources
        for _ in range(_STEPS):
            leaving = self._graph.degrees[entities] * np.bincount(rows)[rows] <= self._most
            owners, places = spread(
                edges.start[entities[leaving]], edges.start[entities[leaving] + 1]
            )
            rows = np.append(rows, rows[leaving][owners])
            entities = np.append(entities, edges.target[places])
            [reached] = sparse_tables(rows, entities, [np.ones(len(rows))], shape)
            rows, entities = rows_of(reached), reached.indices
        return reached
