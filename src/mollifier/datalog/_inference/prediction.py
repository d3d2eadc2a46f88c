"""The likeliest missing facts of a whole graph, in memory that follows the number asked for."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mollifier._runtime.progress import progress
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._inference.answering import Answerer
from mollifier.datalog._scoring.query_scores import contests

_MOST_QUERIES, _MOST_CELLS = 20_000, 100_000_000  # To score in full, in the first round.
_LARGEST_JOB = 256
_JOBS_AT_ONCE = 8  # For each worker.

_FOUND = np.dtype(
    [("doubt", float), ("relation", np.int32), ("source", np.int32), ("target", np.int32)]
)


class _Job(NamedTuple):
    relation: int
    places: slice  # Among its sources, in order of promise.


def predict(
    answerer: Answerer, relations: Sequence[int], top: int, proofs: int, workers: WorkerPool
) -> Iterator[Answer]:
    """Scan for the best `top`, then explain them one at a time."""
    for _, relation, source, target in _likeliest(answerer, relations, top, workers).tolist():
        yield answerer.check(2 * relation, source, target, proofs, new=True)


def _likeliest(
    answerer: Answerer, relations: Sequence[int], top: int, workers: WorkerPool
) -> np.ndarray:
    """Each relation's most promising sources, and then twice as many while that pays."""
    entities, best = len(answerer.score.graph.entities), np.empty(0, _FOUND)
    quota = max(1, min(_MOST_QUERIES, _MOST_CELLS // entities) // len(relations))
    start, end = 0, min(quota, entities) if answerer.odds.screeners else entities
    while relations:
        firsts = range(start, end, _LARGEST_JOB)
        jobs = [_Job(r, slice(at, min(at + _LARGEST_JOB, end))) for r in relations for at in firsts]
        best = _improved(best, answerer, jobs, top, workers)
        relations = [r for r in relations if end < top and _pays(best, answerer, r, end, top)]
        start, end = end, min(2 * end, top)
    return best


def _pays(best: np.ndarray, answerer: Answerer, relation: int, scanned: int, top: int) -> bool:
    """Whether sources are left, and the list has room or holds a fact about the later scanned."""
    sources = answerer.odds.survey(relation).sources
    listed = np.isin(best["source"][best["relation"] == relation], sources[scanned // 2 : scanned])
    return len(sources) > scanned and (len(best) < top or bool(listed.any()))


def _improved(
    best: np.ndarray, answerer: Answerer, jobs: Sequence[_Job], top: int, workers: WorkerPool
) -> np.ndarray:
    size = _JOBS_AT_ONCE * workers.count
    with progress("Looking for missing facts", len(jobs)) as advance:
        for first in range(0, len(jobs), size):
            bar = best["doubt"][-1] if len(best) == top else np.inf
            found = workers.map(partial(_scan, answerer, top, bar), jobs[first : first + size])
            best = _least(np.concatenate([best, *found]), top)
            advance(len(found))
    return best


def _scan(answerer: Answerer, top: int, bar: float, job: _Job) -> np.ndarray:
    """The job's `top` facts, of those with less doubt than the `bar`."""
    sources, found = answerer.odds.survey(job.relation).sources[job.places], np.empty(0, _FOUND)
    for contest in contests(answerer.score, 2 * job.relation, sources):
        doubts = -answerer.odds.of(contest)
        targets = np.flatnonzero(doubts < (found["doubt"][-1] if len(found) == top else bar))
        rows = np.empty(len(targets), _FOUND)
        rows["doubt"], rows["target"] = doubts[targets], targets
        rows["relation"], rows["source"] = job.relation, contest.source
        found = _least(np.concatenate([found, rows]), top) if len(rows) else found
    return found


def _least(found: np.ndarray, count: int) -> np.ndarray:
    return found[np.argsort(found["doubt"], kind="stable")[:count]]
