"""The likeliest missing facts of a whole graph, in memory that follows the number asked for."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int32

from mollifier._progress import progress
from mollifier.datalog._answering import Answerer
from mollifier.datalog._answers import Answer
from mollifier.datalog._batches import batch_size
from mollifier.datalog._evidence.kind import Screener
from mollifier.datalog._graph import Graph
from mollifier.datalog._score import Score
from mollifier.datalog._team import Team

_LIKELY_ENOUGH = 0.02
_BATCHES_AT_ONCE = 16
_MOST_QUERIES, _MOST_CELLS = 20_000, 100_000_000  # To score in full, unless `top` needs more.

_FOUND = np.dtype(
    [("doubt", float), ("relation", np.int32), ("source", np.int32), ("target", np.int32)]
)


def plausible_sources(graph: Graph, direction: int) -> Int32[np.ndarray, " sources"]:
    """The entities worth asking about: those with some kind of edge that goes with this one.

    A relation that only rules give may hold of any entity.
    """
    fans, sources = graph.fan_outs, np.unique(graph.pairs(direction)[0])
    if not len(sources):
        return np.flatnonzero(graph.degrees).astype(np.int32)
    theirs, all_ = (np.bincount(f.indices, minlength=fans.shape[1]) for f in (fans[sources], fans))
    return np.flatnonzero(fans @ (theirs > _LIKELY_ENOUGH * all_)).astype(np.int32)


def predict(
    answerer: Answerer, relations: Sequence[int], top: int, proofs: int, team: Team
) -> Iterator[Answer]:
    """Scan for the best `top`, then explain them one at a time."""
    for _, relation, source, target in _likeliest(answerer, relations, top, team).tolist():
        yield answerer.check(2 * relation, source, target, proofs, new=True)


def _likeliest(answerer: Answerer, relations: Sequence[int], top: int, team: Team) -> np.ndarray:
    graph, best = answerer.score.graph, np.empty(0, _FOUND)
    size = batch_size(len(graph.entities))
    quota = max(top, min(_MOST_QUERIES, _MOST_CELLS // len(graph.entities)) // len(relations))

    def scan(batch: tuple[int, np.ndarray]) -> np.ndarray:
        relation, sources = batch
        bar = best["doubt"][-1] if len(best) == top else np.inf
        found = [np.empty(0, _FOUND)]
        for contest in answerer.contests(2 * relation, sources):
            doubts = -answerer.log_odds(contest)
            targets = np.flatnonzero(doubts < bar)
            rows = np.empty(len(targets), _FOUND)
            rows["doubt"], rows["target"] = doubts[targets], targets
            rows["relation"], rows["source"] = relation, contest.source
            found.append(_least(rows, top))
        return np.concatenate(found)

    with progress("Looking for missing facts", len(relations)) as advance:
        for relation in relations:
            sources = _worth_asking(answerer.score, 2 * relation, quota)
            work = [(relation, sources[at : at + size]) for at in range(0, len(sources), size)]
            for first in range(0, len(work), _BATCHES_AT_ONCE):
                found = team.map(scan, work[first : first + _BATCHES_AT_ONCE])
                best = _least(np.concatenate([best, *found]), top)
                advance(0)
            advance()
    return best


def _worth_asking(score: Score, direction: int, quota: int) -> Int32[np.ndarray, " sources"]:
    """The plausible sources, cut to the most promising where the evidence can tell which."""
    sources = plausible_sources(score.graph, direction)
    screeners = [scorer for scorer in score.scorers if isinstance(scorer, Screener)]
    if len(sources) <= quota or not screeners:
        return sources
    promise = np.sum([screener.promise(direction, sources) for screener in screeners], axis=0)
    return np.sort(sources[np.argsort(-promise, kind="stable")[:quota]])


def _least(found: np.ndarray, count: int) -> np.ndarray:
    return found[np.argsort(found["doubt"], kind="stable")[:count]]
