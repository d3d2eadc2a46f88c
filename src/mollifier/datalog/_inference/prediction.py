"""The likeliest missing facts of a whole graph, in memory that follows the number asked for.

Each relation is asked from its near end, the most promising sources first, for as long as that
pays. The rough probability from that end makes a shortlist, and the true one orders it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mollifier._runtime.progress import progress
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._probability.features import Directed, Links, Standing, reversed_edges
from mollifier.datalog._probability.links import Probabilities

# The first round of the search scores at most so many queries, which fill at most so many cells.
_FIRST_QUERIES = 20_000
_FIRST_CELLS = 100_000_000
_FIRST_CANDIDATES = 200_000  # It takes about so many candidates from them in all.
_LEAST_CANDIDATES = 12  # From each query.

_SHORTLIST = 4  # Candidates that get their full probability, for each fact that is asked for.
_SHORTEST_LIST = 2000
_ROUGHNESS = 8  # The rough probability is seldom this many times too low.
_PAYING = 0.04  # Shortlisted facts for each query, below which a relation's search ends.

# Of a huge graph's sources, only a sample is screened: so many for each fact that is asked for.
_SCREENED_FOR_A_FACT = 500
_LEAST_SCREENED = 2_000_000
_RUN = 1024  # The sample is made of runs of neighbours, which lie together in a model's file.

_SCREENED_AT_ONCE = 100_000  # Sources.
_LARGEST_JOB = 512  # Queries.
_SMALLEST_BUNDLE = 100  # Queries.
_JOBS_AT_ONCE = 8  # For each worker.


class _Found(NamedTuple):
    """Near edges, how they stand in their queries, and their rough probabilities."""

    edges: Directed
    near: Standing
    rough: np.ndarray

    @classmethod
    def best(cls, parts: Sequence["_Found"], count: int) -> "_Found":
        edges, near, rough = zip(*parts, strict=True)
        order = np.argsort(-np.concatenate(rough), kind="stable")[:count]
        return cls(
            np.concatenate(edges)[order],
            Standing.joined(near).at(order),
            np.concatenate(rough)[order],
        )


class _Job(NamedTuple):
    direction: int
    sources: np.ndarray


def predict(
    answerer: Answerer, relations: Sequence[int], options: Options, workers: WorkerPool
) -> Iterator[Answer]:
    """Search now, and explain the facts as they are read."""
    links, chances = likeliest(answerer.probabilities, relations, options, workers)
    return answerer.explained(links, chances, options, workers)


def likeliest(
    probabilities: Probabilities, relations: Sequence[int], options: Options, workers: WorkerPool
) -> tuple[Links, np.ndarray]:
    """The facts as edges from their subjects, the likeliest first, and their probabilities."""
    edges, near, _ = _shortlist(probabilities, relations, options, workers)
    far = probabilities.features.standings(reversed_edges(edges), workers, "Judging the shortlist")
    links = Links(edges, near, far).turned(is_backward(edges[:, 0]) == 1)
    chances = probabilities.of_links(links, options.missing)
    best = np.argsort(-chances, kind="stable")[: options.top]
    best = best[(chances[best] >= options.least) & (chances[best] > 0)]
    return links.at(best), chances[best]


def _shortlist(
    probabilities: Probabilities, relations: Sequence[int], options: Options, workers: WorkerPool
) -> _Found:
    plausible = workers.map(partial(_plausible, probabilities, options), relations)
    most = max(_LEAST_SCREENED, _SCREENED_FOR_A_FACT * options.top)
    pending = _in_order(probabilities, _thinned(plausible, most), workers)
    budget = min(_FIRST_QUERIES, _FIRST_CELLS // probabilities.score.width)
    start, end = 0, max(1, budget // max(1, len(relations)))
    queries = sum(len(job.sources[:end]) for job in pending)
    size = max(_SHORTEST_LIST, _SHORTLIST * options.top)
    each = min(size, max(_LEAST_CANDIDATES, _FIRST_CANDIDATES // max(1, queries)))
    found = _Found(
        np.empty((0, 3), np.int32), Standing.none(probabilities.score.weights), np.empty(0)
    )
    at_once = _JOBS_AT_ONCE * workers.count
    scan = partial(_scan, probabilities, options, each)
    while pending:
        jobs = [
            _Job(direction, sources[at : min(at + _LARGEST_JOB, end)])
            for direction, sources in pending
            for at in range(start, min(end, len(sources)), _LARGEST_JOB)
        ]
        bundles = list(_bundled(jobs))
        with progress("Looking for missing facts", len(jobs)) as advance:
            for first in range(0, len(bundles), at_once):
                some = bundles[first : first + at_once]
                scanned = workers.map(scan, some, lambda bundle: relation_of(bundle[0].direction))
                found = _Found.best([found, *scanned], size)
                advance(sum(map(len, some)))
        likely = found.edges[: max(_SHORTEST_LIST // _SHORTLIST, 2 * options.top)]
        pending = [job for job in pending if len(job.sources) > end and _pays(likely, job, end)]
        start, end = end, 2 * end
    return found


def _bundled(jobs: list[_Job]) -> Iterator[list[_Job]]:
    """Small jobs go together, so that their candidates are judged at once."""
    bundle: list[_Job] = []
    for job in jobs:
        bundle.append(job)
        if sum(len(each.sources) for each in bundle) >= _SMALLEST_BUNDLE or job is jobs[-1]:
            yield bundle
            bundle = []


def _plausible(probabilities: Probabilities, options: Options, relation: int) -> _Job:
    """A relation's near ends."""
    direction = int(probabilities.features.ends.leading(np.array(relation)))
    if is_backward(direction) and options.candidates is not None:  # The answer is then the source.
        return _Job(direction, options.candidates)
    return _Job(direction, probabilities.features.sources(direction))


def _thinned(jobs: list[_Job], most: int) -> list[_Job]:
    """The same jobs with about `most` sources in all. The largest jobs give up theirs."""
    sizes = np.sort([len(job.sources) for job in jobs])
    if sizes.sum() <= most:
        return jobs
    each = max(_RUN, int(((most - np.cumsum(sizes) + sizes) // np.arange(len(jobs), 0, -1)).max()))
    thinned = []
    for direction, sources in jobs:
        if len(sources) > each:
            firsts = np.linspace(0, len(sources) - _RUN, each // _RUN, dtype=int)
            sources = sources[(firsts[:, None] + np.arange(_RUN)).ravel()]
        thinned.append(_Job(direction, sources))
    return thinned


def _in_order(probabilities: Probabilities, jobs: list[_Job], workers: WorkerPool) -> list[_Job]:
    """The same jobs, each with its most promising sources first."""

    def screen(part: _Job) -> np.ndarray:
        return probabilities.features.priorities(*part)

    parts = [
        _Job(direction, sources[at : at + _SCREENED_AT_ONCE])
        for direction, sources in jobs
        for at in range(0, max(1, len(sources)), _SCREENED_AT_ONCE)
    ]
    priorities, at_once = defaultdict(list), _JOBS_AT_ONCE * workers.count
    with progress("Screening queries", len(parts)) as advance:
        for first in range(0, len(parts), at_once):
            some = parts[first : first + at_once]
            found = workers.map(screen, some, lambda part: relation_of(part.direction))
            for part, own in zip(some, found, strict=True):
                priorities[part.direction].append(own)
            advance(len(some))
    return [
        _Job(direction, sources[np.argsort(-np.concatenate(priorities[direction]), kind="stable")])
        for direction, sources in jobs
    ]


def _pays(listed: np.ndarray, job: _Job, scanned: int) -> bool:
    """Whether the later half of the sources that were scanned put enough facts on the list."""
    later = job.sources[scanned // 2 : scanned]
    theirs = np.isin(listed[listed[:, 0] == job.direction, 1], later)
    return bool(theirs.sum() >= _PAYING * len(later))


def _scan(probabilities: Probabilities, options: Options, each: int, jobs: list[_Job]) -> _Found:
    """The leading candidates of some queries, with their rough probabilities."""
    score, parts, edges = probabilities.score, [], []
    for scores in (scores for job in jobs for scores in score.batches(*job)):
        among = None if is_backward(scores.direction) else options.candidates
        stored, _ = score.graph.answers(scores.direction, scores.sources)
        counts = each + np.bincount(stored, minlength=len(scores.sources)) // 2
        best = [scores.best(row, count, among) for row, count in enumerate(counts.tolist())]
        rows, targets = np.repeat(np.arange(len(best)), [*map(len, best)]), np.concatenate(best)
        edges.append(
            np.column_stack([np.full(len(rows), scores.direction), scores.sources[rows], targets])
        )
        parts.append(Standing.of(scores, rows, targets))
    scanned, near = np.concatenate(edges), Standing.joined(parts)
    rough = probabilities.rough(scanned, near, options.missing)
    kept = np.flatnonzero(rough > options.least / _ROUGHNESS)
    return _Found(scanned[kept], near.at(kept), rough[kept])
