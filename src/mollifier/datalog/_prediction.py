"""The likeliest missing facts of a whole graph, in memory that follows the number asked for."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int32

from mollifier._progress import progress
from mollifier.datalog._answering import Answerer
from mollifier.datalog._answers import Answer
from mollifier.datalog._graph import Graph
from mollifier.datalog._ranking import batch_size
from mollifier.datalog._team import Team

_LIKELY_ENOUGH = 0.02
_BATCHES_AT_ONCE = 16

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

    def scan(batch: tuple[int, np.ndarray]) -> np.ndarray:
        relation, sources = batch
        bar = best["doubt"][-1] if len(best) == top else np.inf
        found = [np.empty(0, _FOUND)]
        for contest in answerer.contests(2 * relation, sources):
            doubts = -answerer.calibration.log_odds(contest.direction, contest.logits)
            targets = np.flatnonzero(doubts < bar)
            rows = np.empty(len(targets), _FOUND)
            rows["doubt"], rows["target"] = doubts[targets], targets
            rows["relation"], rows["source"] = relation, contest.source
            found.append(_least(rows, top))
        return np.concatenate(found)

    with progress("Looking for missing facts", len(relations)) as advance:
        for relation in relations:
            sources = plausible_sources(graph, 2 * relation)
            work = [(relation, sources[at : at + size]) for at in range(0, len(sources), size)]
            for first in range(0, len(work), _BATCHES_AT_ONCE):
                found = team.map(scan, work[first : first + _BATCHES_AT_ONCE])
                best = _least(np.concatenate([best, *found]), top)
                advance(0)
            advance()
    return best


def _least(found: np.ndarray, count: int) -> np.ndarray:
    return found[np.argsort(found["doubt"], kind="stable")[:count]]
