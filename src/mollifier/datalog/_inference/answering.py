"""Answers to queries: each with its score, its probability, its evidence and its conflicts."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._answers.answer import Answer, Answers, Factor, Proof, RuleShare
from mollifier.datalog._graph.directions import forward_of, is_backward, relation_of
from mollifier.datalog._inference.conflicts import Conflicts
from mollifier.datalog._inference.explaining import Terms, itemised, labelled, terms_by_kind
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._probability.features import Directed, Links, facts_of
from mollifier.datalog._probability.links import Probabilities

_RELATIONS_TO_TRY = 40  # Between two entities, and more if more answers are asked for.


class Query(NamedTuple):
    direction: int | None  # None asks which relation leads from the source to the target.
    source: int
    target: int | None = None  # Given when the query is a fact to check.


class Options(NamedTuple):
    """What the user asks of every answer."""

    top: int
    proofs: int
    missing: float  # Facts that the graph lacks, for each one that it stores.
    new: bool = False
    least: float = 0.0  # Probability.
    candidates: Int[np.ndarray, " some"] | None = None  # Sorted.


class Answerer:
    def __init__(self, probabilities: Probabilities, labels: Mapping[str, str]) -> None:
        self.probabilities, self.score, self.labels = probabilities, probabilities.score, labels
        self.conflicts = Conflicts(self.score.graph, probabilities.features.ends)

    def ask(self, query: Query, options: Options) -> Answers:
        """The best answers to a query that leaves out an entity, or the relation."""
        direction, source, target = query
        if direction is not None:
            found = self._completions(direction, source, options)
        else:
            assert target is not None
            found = self._relations_between(source, target, options)
        return Answers(answer for answer in found if answer.probability >= options.least)

    def check(
        self, edges: Directed, options: Options, workers: WorkerPool = ALONE
    ) -> Iterator[Answer]:
        """Judge facts. With the option `new`, a stored one is judged by the rest of the graph."""
        places = self.score.graph.find(facts_of(edges))
        judged = self.judge(edges[places < 0], options, workers)
        return (
            next(judged) if place < 0 else self._stored(edge, place, options)
            for edge, place in zip(edges.tolist(), places.tolist(), strict=True)
        )

    def judge(
        self, edges: Directed, options: Options, workers: WorkerPool = ALONE
    ) -> Iterator[Answer]:
        """Answers for facts that are not stored. They are scored now, and explained one by one."""
        links = self.probabilities.features.scored(edges, workers)
        chances = self.probabilities.of_links(links, options.missing)
        return self.explained(links, chances, options, workers)

    def explained(
        self, links: Links, chances: np.ndarray, options: Options, workers: WorkerPool = ALONE
    ) -> Iterator[Answer]:
        """The same, for links that have their probabilities. Proofs are sought as each is read.

        Several processes share the search for proofs, so they explain them all now.
        """
        edges, own, _ = links
        scores = self.score.scores(own.sums, own.normalisers)
        figures = np.column_stack([scores, chances, own.normalisers])

        def one(place: int) -> Answer:
            [terms] = self._terms(edges[[place]], own.features, options.proofs)
            edge, its_figures = edges[place].tolist(), figures[place].tolist()
            return labelled(self._answer(edge, its_figures, terms, options.proofs), {})

        if workers.size > 1 and options.proofs:
            answers = workers.map(
                one, range(len(edges)), lambda place: relation_of(edges[place, 0])
            )
            return (labelled(answer, self.labels) for answer in answers)
        terms = self._terms(edges, own.features, options.proofs)
        return map(
            self._answer, edges.tolist(), figures.tolist(), terms, itertools.repeat(options.proofs)
        )

    def _completions(self, direction: int, source: int, options: Options) -> Iterator[Answer]:
        stored = self.score.graph.targets(direction, source)[: 0 if options.new else None]
        if options.candidates is not None:
            stored = np.intersect1d(stored, options.candidates)
        targets = stored[: options.top]
        if len(targets) < options.top:
            scores = self.score.queries(direction, np.array([source], np.int32))
            targets = np.append(
                targets, scores.best(0, options.top - len(targets), options.candidates)
            )
        query = np.tile([direction, source], (len(targets), 1))
        return self.check(np.column_stack([query, targets]), options)

    def _relations_between(self, subject: int, object_: int, options: Options) -> Iterator[Answer]:
        """Of many relations, only those are scored that suit the two entities best."""
        graph, features = self.score.graph, self.probabilities.features
        relations = np.flatnonzero(graph.is_goal)
        edges = np.column_stack(
            [forward_of(relations), np.tile([subject, object_], (len(relations), 1))]
        )
        stored = graph.contains(facts_of(edges))
        usable = ~graph.negatives.contains(facts_of(edges)) & ~(stored & options.new)
        edges, stored = edges[usable], stored[usable]
        if len(edges) > (most := max(_RELATIONS_TO_TRY, 2 * options.top)):
            fit = [
                features.priorities(way, np.array([subject]))[0]
                * features.priorities(way + 1, np.array([object_]))[0]
                for way in edges[:, 0].tolist()
            ]
            edges = edges[np.lexsort((-np.array(fit), ~stored))[:most]]
        chances = self.probabilities.of(facts_of(edges), options.missing)
        return self.check(edges[np.argsort(-chances, kind="stable")[: options.top]], options)

    def _terms(self, edges: Directed, features: np.ndarray, proofs: int) -> Iterator[Terms]:
        """Each fact's terms. Without proofs, its features are enough."""
        weights = self.score.weights
        if not proofs:
            products = features * weights.table[np.minimum(edges[:, 0], len(weights.table) - 1)]
            return (terms_by_kind(weights, row) for row in products.tolist())
        queries = itertools.groupby(edges.tolist(), lambda edge: edge[:2])
        return itertools.chain.from_iterable(
            self.score.parts(direction, source, [edge[2] for edge in own], proofs)
            for (direction, source), own in queries
        )

    def _answer(self, edge: list[int], figures: list[float], terms: Terms, proofs: int) -> Answer:
        (direction, source, target), (score, probability, normaliser) = edge, figures
        ends = (target, source) if is_backward(direction) else (source, target)
        triple, graph = (ends[0], relation_of(direction), ends[1]), self.score.graph
        return Answer(
            graph.entities[target],
            graph.names_of(*triple),
            score,
            probability,
            stored=False,
            normaliser=normaliser if self.score.weights.softmax else None,
            labels=self.labels,
            conflicts=self.conflicts.of(*triple),
            **itemised(terms, proofs, self.labels),
        )

    def _stored(self, edge: list[int], place: int, options: Options) -> Answer:
        """A stored fact is certain, and is its own whole proof, unless it is judged as new."""
        graph = self.score.graph
        if options.new:
            rest = self.score.without(np.arange(len(graph.triples)) == place)
            answerer = Answerer(Probabilities(self.probabilities.fitted, rest), self.labels)
            return replace(next(answerer.judge(np.array([edge]), options)), stored=True)
        fact = graph.atom(*edge)
        proof = Proof("stored", 1.0, 1.0, Derivation(fact, fact), self.labels)
        return replace(
            self._answer(edge, [1.0, 1.0, 1.0], [], 0),
            stored=True,
            rules=[RuleShare("stored", "stored", 1.0, 1.0, 1)],
            proofs=[proof] if options.proofs else [],
            other_proofs=[] if options.proofs else [Factor("stored", 1.0, 1.0)],
        )
