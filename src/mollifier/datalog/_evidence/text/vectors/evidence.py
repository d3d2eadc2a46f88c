"""Sentence vectors as a kind of evidence: how near the texts of a fact's two ends lie."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Float16, Float32, Int32, Int64

from mollifier._runtime.progress import log
from mollifier.datalog._evidence.encoder import Encoder
from mollifier.datalog._evidence.protocol import Extensible, Part, Scorer, State
from mollifier.datalog._evidence.text.neighbours import Neighbours
from mollifier.datalog._evidence.text.search import leads
from mollifier.datalog._evidence.text.vectors import network
from mollifier.datalog._evidence.text.words import name_and_description
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells
from mollifier.datalog._language.proofs import Derivation, Match
from mollifier.errors import MollifierError

_DIRECTIONS_KEPT = 8  # Enough for a few threads' current relations, both ways.
_PLACES = "places"
_OWN = "own"
_NEIGHBOURS = "neighbours"
_BY_ENCODER = "the encoder finds two texts close in meaning"
_BY_MAP = "the two texts go together as those of this relation's stored facts do"


class Feature(NamedTuple):
    """The cosine of two vectors: one that stands for the source, and one for the candidate.

    It enters the score twice: as it is, and damped.
    """

    name: str
    source: str
    candidate: str
    weight: float  # The feature's weight before any validation fact is seen.


FEATURES = (
    Feature("meanings that suit this relation", _PLACES, _PLACES, 0.2),
    Feature("a meaning like the neighbours'", _NEIGHBOURS, _OWN, 0.05),
    Feature("a meaning like the neighbours'", _OWN, _NEIGHBOURS, 0.05),
)


def sentence(graph: Graph, entity: str) -> str:
    """What the encoder reads: the entity's name and its description."""
    return ", ".join(filter(None, name_and_description(entity, graph.texts.get(entity, ""))))


def checksums(graph: Graph) -> Int64[np.ndarray, " entities"]:
    """Of each entity's text. It is 0 for one that has none."""
    texts = (graph.texts.get(entity, "") for entity in graph.entities)
    return np.array([zlib.crc32(text.encode()) for text in texts], np.int64)


@dataclass(frozen=True, eq=False)
class SentenceVectors(Extensible):
    name, title, memorises = "vectors", "sentence vectors", True

    encoder: str
    vectors: Float16[np.ndarray, "entities size"]  # As the encoder gave them, or 0.
    checksums: Int64[np.ndarray, " entities"]  # Each text's, to notice when it has changed.
    centre: Float32[np.ndarray, " size"]  # The mean of the vectors in training.
    parameters: Mapping[str, np.ndarray]
    reach: int = 1000  # Each feature of a query keeps this many of its best candidates.
    knee: float = 4.0  # Where a damped feature turns from linear to logarithmic.
    revision: str | None = None  # The encoder's, so that new texts get vectors of the same kind.
    prefix: str = ""

    @property
    def default_weights(self) -> dict[str, float]:
        return {
            f"{each.source} against {each.candidate}{form}": each.weight
            for each in FEATURES
            for form in ("", ", damped")
        }

    def over(self, graph: Graph) -> "VectorScorer":
        return VectorScorer(self, graph)

    def extended(self, graph: Graph) -> Self:
        wanted, more = checksums(graph), max(0, len(graph.entities) - len(self.vectors))
        known = np.pad(self.checksums, (0, more))
        if not len(new := np.flatnonzero((wanted != known) & (wanted != 0))):
            return self
        log.info(f"Encoding {len(new):,} new texts with {self.encoder}.")
        vectors = np.pad(self.vectors, [(0, more), (0, 0)])
        try:
            encoder = Encoder(self.encoder, revision=self.revision, prefix=self.prefix)
            found = encoder([sentence(graph, graph.entities[e]) for e in new.tolist()])
            if found.shape[1] != vectors.shape[1]:
                raise MollifierError(f"it now gives {found.shape[1]} numbers for a text.")
        except MollifierError as error:
            raise MollifierError(
                f"the model has no vector for {len(new):,} new texts, such as that of "
                f"{graph.entities[new[0]]!r}. They need the encoder that it was trained with, "
                f"{self.encoder}, but {error}"
            ) from None
        vectors[new], known[new] = found, wanted[new]
        return replace(self, vectors=vectors, checksums=known)

    def centred(self, entities: int) -> Float32[np.ndarray, "entities size"]:
        """Vectors of length 1, without what all texts have in common. 0 where there is none."""
        vectors = self.vectors.astype(np.float32)
        found = network.unit((vectors - self.centre) * vectors.any(axis=1, keepdims=True))
        return np.pad(found, [(0, entities - len(found)), (0, 0)])

    def state(self) -> State:
        tensors = {"vectors": self.vectors, "checksums": self.checksums, "centre": self.centre}
        tensors |= {f"map/{name}": each for name, each in self.parameters.items()}
        details = ("encoder", "revision", "prefix", "reach", "knee")
        return State({name: getattr(self, name) for name in details}, tensors)

    @classmethod
    def restore(cls, state: State) -> Self:
        arrays = {name: state.tensors[name] for name in ("vectors", "checksums", "centre")}
        fields: dict[str, Any] = {**state.details, **arrays}
        return cls(**fields, parameters=state.part("map").tensors)


class VectorScorer(Scorer):
    def __init__(self, evidence: SentenceVectors, graph: Graph) -> None:
        self._evidence, self._graph, self._neighbours = evidence, graph, Neighbours(graph)
        self._own = evidence.centred(len(graph.entities))
        self._around = network.unit(self._neighbours.all @ self._own)
        self._places = lru_cache(_DIRECTIONS_KEPT)(self._find_places)
        self.names = graph.texts.keys()

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        settled = self._neighbours.settled(direction, sources)
        tables, knee = list[Matrix](), self._evidence.knee
        for feature in FEATURES:
            near = network.SHARPNESS * self._table(feature.source, direction)[sources]
            far = self._table(feature.candidate, opposite_of(direction))
            table = leads(near, far, self._evidence.reach, settled)
            tables += [table, knee * (table / knee).log1p()]
        return tables

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        places = np.zeros(len(candidates), int), np.array(candidates, int)
        tables = self.features(direction, np.array([source], np.int32))
        terms = np.column_stack([cells(table, *places) for table in tables]) * weights
        terms = terms[:, ::2] + terms[:, 1::2]
        return [
            [
                part
                for feature, term in zip(FEATURES, own, strict=True)
                for part in self._parts(feature, direction, source, candidate, term, limit)
            ]
            for candidate, own in zip(candidates, terms.tolist(), strict=True)
        ]

    def _table(self, name: str, direction: int) -> Float32[np.ndarray, "entities _"]:
        if name == _PLACES:
            return self._places(direction)
        return self._own if name == _OWN else self._around

    def _find_places(self, direction: int) -> Float32[np.ndarray, "entities width"]:
        parameters = self._evidence.parameters
        if direction >= len(parameters["scales"]):  # The map knows nothing of a new relation.
            return np.zeros((len(self._own), 1), np.float32)
        found = network.places(parameters, *self._shared, direction)
        return found * (self._own.any(axis=1) | self._around.any(axis=1))[:, None]

    @cached_property
    def _shared(self) -> tuple[np.ndarray, np.ndarray]:
        return network.shared(self._evidence.parameters, np.hstack([self._own, self._around]))

    def _parts(
        self, feature: Feature, direction: int, source: int, candidate: int, term: float, limit: int
    ) -> Iterator[Part]:
        rest = term
        if limit and term > 0:
            for share, proof in self._proofs(feature, direction, source, candidate, limit):
                rest -= share * term
                yield Part(share * term, feature.name, proof)
        if abs(rest) > 1e-6:
            yield Part(rest, feature.name)

    def _proofs(
        self, feature: Feature, direction: int, source: int, candidate: int, limit: int
    ) -> Iterator[tuple[float, Derivation]]:
        """Proofs, each with its share of the feature."""
        goal = self._graph.atom(direction, source, candidate)
        if feature.source == _PLACES:
            yield 1, self._by_example(direction, source, candidate)
        else:
            start, other = (candidate, source) if feature.source == _OWN else (source, candidate)
            around = self._neighbours.all[[start]].indices
            cosines = (self._own[around] @ self._own[other]).clip(0).astype(float)
            for at in np.argsort(-cosines, kind="stable")[: min(limit, np.count_nonzero(cosines))]:
                if (neighbour := int(around[at])) != other:
                    fact, match = (
                        self._neighbours.fact(start, neighbour),
                        self._match(other, neighbour),
                    )
                    premises = (Derivation(fact, fact),)
                    proof = Derivation(goal, None, None, premises, (match,), _BY_ENCODER)
                    yield float(cosines[at] / cosines.sum()), proof

    def _by_example(self, direction: int, source: int, candidate: int) -> Derivation:
        """The map was fitted to all of a relation's facts. The most similar one illustrates it."""
        goal, ends = self._graph.atom(direction, source, candidate), self._graph.pairs(direction)
        if not len(ends[0]):
            return Derivation(goal, note=_BY_MAP)
        near, far = (self._own @ self._own[[source, candidate]].T).T
        best = [int(each[np.argmax(near[ends[0]] + far[ends[1]])]) for each in ends]
        pairs = zip((source, candidate), best, strict=True)
        matches = tuple(self._match(one, other) for one, other in pairs if one != other)
        note = f"{_BY_MAP}; this is the most similar"
        return Derivation(goal, self._graph.atom(direction, *best), matches=matches, note=note)

    def _match(self, one: int, other: int) -> Match:
        closeness = float((self._own[one] @ self._own[other]).clip(0, 1))
        return Match(self._graph.entities[one], self._graph.entities[other], closeness)
