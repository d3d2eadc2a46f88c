"""The facts that one query has had the model predict, each with its probability."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from mollifier.datalog._graph.directions import forward_of, relation_of
from mollifier.datalog._graph.query_scores import QueryScores
from mollifier.datalog._inference.cell_answers import CellAnswerer
from mollifier.datalog._inference.compound.unary import unary_rules
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._probability.features import (
    Directed,
    Links,
    Standing,
    facts_of,
    reversed_edges,
)
from mollifier.datalog._probability.links import Probabilities

# What one goal may spend. Each takes about ten milliseconds, and twice as much gains little.
_SOURCES = 32  # Entities to predict from.
_FACTS = 4096  # Facts to keep from those.
_LEAST_EACH = 4
_REFINED = 64  # Facts that get their full probability, for each answer that is shown.

Entities = Int[np.ndarray, " some"]
Chances = Float[np.ndarray, " some"]


class Predictions:
    """A search adds facts with rough probabilities, which need a query from only one end.

    After `refine`, those that matter have their full probabilities, and no more are added.
    """

    def __init__(
        self, probabilities: Probabilities, missing: float, cells: CellAnswerer | None
    ) -> None:
        self._cells = cells
        self._probabilities, self._missing = probabilities, missing
        self._score, self._graph = probabilities.score, probabilities.score.graph
        self._scored: dict[int, list[QueryScores]] = {}  # By direction.
        self._found: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # By relation: pairs, in order.
        self._unary: dict[int, dict[int, tuple[float, Derivation]]] = {}
        self._is_final = False

    def of(self, relation: int) -> tuple[Entities, Entities, Chances]:
        """The subjects, objects and probabilities of a relation's predictions so far."""
        if self._cells and (guesses := self._cells.guesses(relation)):
            return guesses
        if self._graph.is_unary[relation]:
            found = self.of_unary(relation)
            entities = np.array([*found], np.int64)
            return entities, entities, np.array([chance for chance, _ in found.values()])
        pairs, chances = self._found.get(relation, (np.empty(0, np.int64), np.empty(0)))
        return pairs >> 32, pairs & 0xFFFFFFFF, chances

    def extend(self, direction: int, sources: Entities, weights: Chances) -> None:
        """Predict answers for the weightiest sources, and more of them for the weightier."""
        for scores, rows, places in self._queries(direction, sources, weights):
            shares = np.sqrt(weights[places]) / np.sqrt(np.sort(weights)[-_SOURCES:]).sum()
            counts = np.maximum(_LEAST_EACH, _FACTS * shares).astype(int).tolist()
            best = [
                scores.best(row, count) for row, count in zip(rows.tolist(), counts, strict=True)
            ]
            self._add(scores, rows.repeat([*map(len, best)]), np.concatenate(best))

    def check(self, relation: int, subjects: Entities, objects: Entities, weights: Chances) -> None:
        """Judge these facts, from whichever end has the fewer entities."""
        way = int(len(np.unique(objects)) < len(np.unique(subjects)))
        sources, targets = (objects, subjects) if way else (subjects, objects)
        for scores, rows, places in self._queries(forward_of(relation) + way, sources, weights):
            self._add(scores, rows, targets[places])

    def of_unary(self, relation: int) -> dict[int, tuple[float, Derivation]]:
        """The entities that rules give a unary predicate, each with its probability and proof."""
        if relation not in self._unary:
            graph, rules = self._graph, unary_rules(self._graph, relation)
            derived, _ = rules.closure.pairs(graph.relations[relation])
            facts = np.column_stack([derived, np.full_like(derived, relation), derived])
            new = derived[~graph.contains(facts) & ~graph.negatives.contains(facts)].tolist()
            proofs = {
                e: rules.closure.derivation(graph.atom(forward_of(relation), e, e)) for e in new
            }
            self._unary[relation] = {
                e: (rules.chance(p, self._missing), p) for e, p in proofs.items()
            }
        return self._unary[relation]

    def promising(self, direction: int) -> tuple[Entities, Chances]:
        """Sources and their weights, for a goal that names neither end."""
        sources = self._probabilities.features.sources(direction)
        return sources, self._probabilities.features.priorities(direction, sources)

    def refine(self, groups: list[Entities]) -> None:
        """Give the facts among each group of entities the probability that `ask` would."""
        self._is_final = True
        features = self._probabilities.features
        for relation in self._found:
            subjects, objects, chances = self.of(relation)
            places = np.flatnonzero(np.isin(subjects, np.concatenate(groups)))
            among = [np.isin(subjects[places], g) & np.isin(objects[places], g) for g in groups]
            places = places[np.any(among, axis=0)]
            if len(places := places[np.argsort(-chances[places])[: _REFINED * len(groups)]]):
                relations = np.full_like(places, relation)
                facts = np.column_stack([subjects[places], relations, objects[places]])
                edges = features.near_edges(facts)
                links = Links(edges, self._standing(edges), self._standing(reversed_edges(edges)))
                chances[places] = self._probabilities.of_links(links, self._missing)

    def _standing(self, edges: Directed) -> Standing:
        """Of edges of one direction. The search has already scored many of their queries."""
        found = list(self._scores(int(edges[0, 0]), edges[:, 1], edges[:, 1]))
        parts = [Standing.of(scores, rows, edges[places, 2]) for scores, rows, places in found]
        return Standing.joined(parts).at(np.argsort(np.concatenate([each[2] for each in found])))

    def _queries(
        self, direction: int, sources: Entities, weights: Chances
    ) -> Iterator[tuple[QueryScores, np.ndarray, np.ndarray]]:
        """`_scores`, where new queries are made only for the most promising sources."""
        if self._is_final or not self._graph.is_goal[relation_of(direction)] or not len(sources):
            return
        if self._cells and self._cells.guesses(relation_of(direction)):  # All are known already.
            return
        distinct, places = np.unique(sources, return_inverse=True)
        totals = np.bincount(places, weights)
        if len(distinct) > _SOURCES:  # Some entities are far likelier than others to lack a fact.
            totals *= np.sqrt(self._probabilities.features.priorities(direction, distinct))
        wanted = distinct[np.argsort(-totals, kind="stable")[:_SOURCES]]
        yield from self._scores(direction, sources, wanted)

    def _scores(
        self, direction: int, sources: Entities, wanted: Entities
    ) -> Iterator[tuple[QueryScores, np.ndarray, np.ndarray]]:
        """Batches of scores, with rows of them and the places in `sources` that those are for."""
        batches = self._scored.setdefault(direction, [])
        old = np.concatenate([wanted[:0], *(scores.sources for scores in batches)])
        batches += self._score.batches(direction, np.setdiff1d(wanted, old))
        for scores in batches:
            if len(places := np.flatnonzero(np.isin(sources, scores.sources))):
                yield scores, scores.sources.searchsorted(sources[places]), places

    def _add(self, scores: QueryScores, rows: np.ndarray, targets: Entities) -> None:
        standing = Standing.of(scores, rows, targets)
        possible = np.flatnonzero(standing.sums > -np.inf)  # Neither stored nor known to be false.
        directions = np.full_like(rows, scores.direction)
        edges = np.column_stack([directions, scores.sources[rows], targets])
        edges, standing = edges[possible], standing.at(possible)
        if not len(edges):
            return
        rough = self._probabilities.rough(edges, standing, self._missing)
        subjects, _, objects = facts_of(edges).astype(np.int64).T
        relation = relation_of(scores.direction)
        pairs, chances = self._found.get(relation, (subjects[:0], rough[:0]))
        pairs, firsts = np.unique(np.append(pairs, subjects << 32 | objects), return_index=True)
        self._found[relation] = pairs, np.append(chances, rough)[firsts]
