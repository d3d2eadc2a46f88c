"""A link's features: how it stands in the query from each of its ends, and what those ends lack.

A relation is best asked from the end that has fewer answers, as from a person for a birthplace.
That is a link's *near* end, and the other is its *far* end.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Int32
from scipy.special import expit

from mollifier._runtime.recent import Recent
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._evidence.paths.evidence import POOLED
from mollifier.datalog._evidence.priors import JOINED, OF_CANDIDATE_ALONE
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.directions import is_backward, opposite_of, relation_of
from mollifier.datalog._graph.ends import FEATURES as END_FEATURES, Ends
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import both_ways, by_value
from mollifier.datalog._graph.query_scores import QueryScores
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability.logistic import FeatureRows
from mollifier.datalog._scoring.score import EvidenceWeights, Score

Directed = Int32[np.ndarray, "facts 3"]  # Edges, as rows of (direction, source, target).

USUAL_MISSING = 0.1  # Facts that a graph is taken to lack for each that it stores.

# Features are measured from these, so that a change in their weights leaves the intercept alone.
_USUAL_LOG_SCORE = -3.0
_USUAL_EVIDENCE = 5.0

_LOG_SCORES = (-25.0, -1e-4)  # Beyond these, a log score says little but how it was rounded.
_KNOTS = (-10, -6, -3, -1.5)  # The log odds may bend at these values of a log score.
_LEAST_SHARE = -3  # They may also bend at these values of a log share, which `_columns` explains.
_MOST_SHARES = (0, 1.5)
# These features are large, so that the prior on their weights hardly holds them back.
_RESTATED = 10
_JOINED = 4
_PRIORITIES_KEPT = 1 << 22  # Queries with several goals come back to the same entities.


class Standing(NamedTuple):
    """How some candidates stand in their queries."""

    sums: Float[np.ndarray, " facts"]
    normalisers: Float[np.ndarray, " facts"]
    evidence: Float[np.ndarray, " facts"]  # The sum, less the baseline.
    features: Float[np.ndarray, "facts features"]  # The score's own, before they are weighted.

    @classmethod
    def of(cls, scores: QueryScores, rows: np.ndarray, entities: np.ndarray) -> "Standing":
        sums, evidence = scores.sums(rows, entities), np.zeros(len(rows), np.float32)
        np.subtract(sums, scores.baseline.sums[entities], where=sums > -np.inf, out=evidence)
        return cls(sums, scores.normalisers[rows], evidence, scores.features_of(rows, entities))

    @classmethod
    def none(cls, weights: EvidenceWeights) -> "Standing":
        return cls(
            np.empty(0), np.empty(0), np.empty(0), np.empty((0, weights.table.shape[1]), "f4")
        )

    @classmethod
    def joined(cls, parts: Sequence["Standing"]) -> "Standing":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def log_scores(self) -> Float[np.ndarray, " facts"]:
        return np.clip(self.sums - self.normalisers, *_LOG_SCORES)

    def at(self, places: np.ndarray) -> "Standing":
        return Standing(*(each[places] for each in self))


class Links(NamedTuple):
    """Edges whose queries have been scored, from their sources and from their targets."""

    edges: Directed
    from_source: Standing
    from_target: Standing

    def at(self, places: np.ndarray) -> "Links":
        return Links(self.edges[places], self.from_source.at(places), self.from_target.at(places))

    def turned(self, chosen: np.ndarray) -> "Links":
        """The same facts, with the `chosen` edges leaving their other ends."""
        size, both = len(self.edges), Standing.joined([self.from_source, self.from_target])
        places = np.arange(size)
        edges = np.where(chosen[:, None], reversed_edges(self.edges), self.edges)
        return Links(edges, both.at(places + size * chosen), both.at(places + size * ~chosen))


class LinkFeatures:
    def __init__(self, score: Score, restatements: Restatements) -> None:
        self.score, self.restatements, self.ends = score, restatements, Ends(score.graph)
        self._strangers = np.flatnonzero(score.present & (score.graph.degrees == 0))
        self._priorities = Recent[int, np.ndarray](_PRIORITIES_KEPT // len(score.graph.entities))

    @cached_property
    def present(self) -> Int[np.ndarray, " some"]:
        return np.flatnonzero(self.score.present)

    def near_edges(self, triples: Triples) -> Directed:
        """Each fact as the edge that leaves its near end."""
        directions = self.ends.leading(triples[:, 1])
        ends = np.where(is_backward(directions[:, None]), triples[:, ::-2], triples[:, ::2])
        return np.column_stack([directions, ends]).astype(np.int32)

    def standings(self, edges: Directed, workers: WorkerPool = ALONE, task: str = "") -> Standing:
        """Score each edge's query. A `task` names the work in a progress bar."""

        def work(batch: Batch) -> tuple[np.ndarray, Standing]:
            scores = self.score.queries(batch.direction, batch.sources)
            return batch.edges, Standing.of(scores, batch.rows, edges[batch.edges, 2])

        done = map_batches(task, work, edges, self.score.width, workers)
        places, standings = zip(
            (np.empty(0, int), Standing.none(self.score.weights)), *done, strict=True
        )
        return Standing.joined(standings).at(np.argsort(np.concatenate(places)))

    def scored(self, edges: Directed, workers: WorkerPool = ALONE, task: str = "") -> Links:
        """Score each edge from both ends."""
        both = self.standings(np.concatenate([edges, reversed_edges(edges)]), workers, task)
        places = np.arange(len(edges))
        return Links(edges, both.at(places), both.at(places + len(edges)))

    def guessed(self, edges: Directed, own: Standing) -> Links:
        """Edges that were scored from their sources, with a guess at how they stand at the targets.

        The evidence is much the same from both ends. The score is not: a query shares it among all
        the answers that it lacks, and a query with many stored answers lacks many.
        """
        rivals = np.zeros(len(edges))
        for direction, places in by_value(edges[:, 0]):
            here = self.ends.answers(direction, edges[places, 1])
            there = self.ends.answers(opposite_of(direction), edges[places, 2])
            rivals[places] = np.log1p(USUAL_MISSING * there) - np.log1p(USUAL_MISSING * here)
        return Links(edges, own, own._replace(normalisers=own.normalisers + rivals))

    def rows(self, links: Links) -> FeatureRows:
        """The features, which are the same whichever way an edge is given."""
        directions = links.edges[:, 0]
        edges, near, far = links.turned(directions != self.ends.leading(relation_of(directions)))
        is_restated = self.restatements.are_restated(self.score.graph, facts_of(edges))
        ends = self._of_ends(edges), self._of_ends(reversed_edges(edges))
        columns = _columns(self.score.weights, (near, far), ends, is_restated)
        return FeatureRows.of(columns, relation_of(edges[:, 0]))

    def sources(self, direction: int) -> Int[np.ndarray, " sources"]:
        """The entities worth asking about. Those in no fact could be of any kind."""
        found = self.ends.plausible(direction)
        if len(self._strangers):
            return np.sort(np.append(found, self._strangers), kind="stable")
        return found

    def priorities(self, direction: int, sources: Int[np.ndarray, " some"]) -> np.ndarray:
        """A cheap guess at how likely each query is to have a missing answer that can be found."""
        known = self._priorities.get(direction, lambda _: np.zeros(len(self.score.graph.entities)))
        if len(new := sources[known[sources] == 0]):
            expected = np.exp(self.ends.expected(direction, new))
            known[new] = expected * (1 + self.score.promise(direction, new))
        return known[sources]

    def are_misplaced(self, triples: Triples) -> Bool[np.ndarray, " facts"]:
        """Which facts have, at one end, a row with no link from a table that is never there.

        Nothing else tells what kind of thing such a row is, so only its words would decide.
        """
        found = np.zeros(len(triples), bool)
        if len(self._strangers) and self.score.graph.tables:
            edges = both_ways(triples)
            doubtful = np.flatnonzero(self.score.graph.degrees[edges[:, 1]] == 0)
            for direction, places in by_value(edges[doubtful, 0]):
                usual = self._tables[self.score.graph.ends(direction)]
                own = self._tables[edges[doubtful[places], 1]]
                is_odd = (own >= 0) & ~np.isin(own, usual) & bool(len(usual))
                found[doubtful[places[is_odd]] % len(triples)] = True
        return found

    @cached_property
    def _tables(self) -> Int[np.ndarray, " entities"]:
        """The number of the table that each entity is a row of, or -1."""
        graph = self.score.graph
        found, numbers = np.full(len(graph.entities), -1), graph.entity_numbers
        for number, table in enumerate(graph.tables):
            found[[numbers[name] for name in table.rows if name in numbers]] = number
        return found

    def _of_ends(self, edges: Directed) -> dict[str, np.ndarray]:
        found = np.empty((len(END_FEATURES), len(edges)))
        for direction, places in by_value(edges[:, 0]):
            found[:, places] = self.ends.features(direction, edges[places, 1])
        return dict(zip(END_FEATURES, found, strict=True))


def feature_names(weights: EvidenceWeights) -> list[str]:
    """They depend on which kinds of evidence a model has."""
    nobody, end = Standing.none(weights), dict.fromkeys(END_FEATURES, np.empty(0))
    return list(_columns(weights, (nobody, nobody), (end, end), np.empty(0, bool)))


def _columns(
    weights: EvidenceWeights,
    standings: tuple[Standing, Standing],
    ends: tuple[dict[str, np.ndarray], dict[str, np.ndarray]],
    is_restated: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each feature by name. The standings and the ends' own features come near end first.

    Each relation gets weights of its own for the five that come first.
    """
    near, far = standings
    names = [name for kind in weights.evidence for name in kind.default_weights]
    both = near.features + far.features
    pooled, joined = (
        both[:, [name == wanted for name in names]].sum(axis=1) / 2 for wanted in (POOLED, JOINED)
    )
    # The log of how many of the answers that a query lacks would fall to this candidate.
    shares = [each.log_scores + end["expected"] for each, end in zip(standings, ends, strict=True)]
    near_the_top = expit((shares[0] + shares[1]) / 2)
    found = {
        "constant": np.ones(len(is_restated)),
        "log score": (near.log_scores + far.log_scores) / 2 - _USUAL_LOG_SCORE,
        "evidence": (near.evidence + far.evidence) / 2 - _USUAL_EVIDENCE,
        "strength of its paths": pooled - _USUAL_EVIDENCE,
        "near the top": near_the_top,
        "restated": _RESTATED * is_restated,
        "joined": _JOINED * joined,
        "joined, and near the top": _JOINED * joined * near_the_top,
    }
    unweighted = (np.arcsinh(near.features) + np.arcsinh(far.features)).T / 2
    found |= {
        n: each for n, each in zip(names, unweighted, strict=True) if n not in OF_CANDIDATE_ALONE
    }
    for place, end in enumerate(("near", "far")):
        standing, own, other = standings[place], ends[place], ends[1 - place]
        log_score = standing.log_scores
        columns = own | {
            "log score": log_score,
            "lead": -np.log1p(-np.exp(log_score)),
            "evidence": standing.evidence,
            "damped evidence": np.arcsinh(standing.evidence),
        }
        for knot in _KNOTS:
            columns[f"log score above {knot}"] = np.maximum(log_score - knot, 0)
        for most in _MOST_SHARES:
            columns[f"log share up to {most}"] = np.clip(shares[place], _LEAST_SHARE, most)
        for name in ("no answer", "answers", "fan-out"):
            columns[f"log score by the other end's {name}"] = (
                log_score - _USUAL_LOG_SCORE
            ) * other[name]
        found |= {f"{end} {name}": values for name, values in columns.items()}
    return found


def reversed_edges(edges: Directed) -> Directed:
    return np.column_stack([opposite_of(edges[:, 0]), edges[:, 2], edges[:, 1]])


def facts_of(edges: Directed) -> Triples:
    """The facts that edges stand for."""
    ends = np.where(is_backward(edges[:, :1]), edges[:, :0:-1], edges[:, 1:])
    return np.column_stack([ends[:, 0], relation_of(edges[:, 0]), ends[:, 1]])
