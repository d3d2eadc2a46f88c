"""The most doubtful stored facts, each with its conflicts and what the graph would rather have."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._answers.labels import fact_text, namer
from mollifier.datalog._evidence.protocol import Objecting
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph, by_value
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.explaining import labelled
from mollifier.datalog._probability import stored
from mollifier.datalog._probability.features import (
    Directed,
    facts_of,
    reversed_edges,
)
from mollifier.datalog._probability.links import Probabilities
from mollifier.datalog._probability.slips import FLAGGED
from mollifier.datalog._scoring.score import Score

# Every fact that is likelier wrong than right gets reasons. So do those with a probability up to
# `_WORTH_EXPLAINING`, but no fewer and no more of the list's first facts than these.
_FEWEST_EXPLAINED = 20
_MOST_EXPLAINED = 200
_WORTH_EXPLAINING = 0.9
_WORTH_OFFERING = 0.1  # The least probability of an answer to offer instead.


def audit(
    answerer: Answerer,
    relations: Sequence[int],
    options: Options,
    workers: WorkerPool,
    cells: Collection[str] = (),
) -> list[Doubt]:
    """The `top` most doubtful stored facts of some relations. `cells` are judged elsewhere."""
    graph, folds = answerer.score.graph, stored.Folds.of(answerer.score, cells)
    asked = np.flatnonzero(np.isin(graph.triples[:, 1], relations))
    chances = stored.probabilities(folds, asked, workers)
    for scorer in _objecting(answerer.score):
        chances *= 1 - scorer.contradicts(graph.triples[asked])
    order = np.argsort(chances, kind="stable")[: options.top]
    places, chances = asked[order], chances[order]
    doubts = [
        Doubt(graph.names_of(*fact), chance, answerer.conflicts.of(*fact), labels=answerer.labels)
        for fact, chance in zip(graph.triples[places].tolist(), chances.tolist(), strict=True)
    ]
    explained = len(chances)
    if explained > _MOST_EXPLAINED:
        worth = np.clip(
            np.count_nonzero(chances <= _WORTH_EXPLAINING), _FEWEST_EXPLAINED, _MOST_EXPLAINED
        )
        explained = max(int(worth), int(np.count_nonzero(chances < FLAGGED)))

    def explain(job: tuple[int, np.ndarray]) -> list[tuple[list[Answer], list[str]]]:
        rest = Probabilities(answerer.probabilities.fitted, folds.hiding(job[0]))
        return list(_explanations(Answerer(rest, {}), graph, places[job[1]], options))

    jobs = list(by_value(folds.number[places[:explained]]))
    for (_, own), more in zip(jobs, workers.map(explain, jobs), strict=True):
        for place, (offers, reasons) in zip(own.tolist(), more, strict=True):
            instead = [labelled(offer, answerer.labels) for offer in offers]
            if not reasons and chances[place] < FLAGGED:
                reasons = [_in_general(doubts[place], instead)]
            doubts[place] = replace(doubts[place], instead=instead, reasons=reasons)
    return doubts


def _in_general(doubt: Doubt, instead: Sequence[Answer]) -> str:
    """The reason for a doubt that no one kind of evidence raises."""
    subject, relation, object_ = map(namer(doubt.labels), doubt.fact)
    if not instead:
        return f"little else in the graph joins {subject} to {object_} by {relation}"
    return f"the rest of the graph points to {fact_text(instead[0].fact, doubt.labels)}"


def _explanations(
    rest: Answerer, graph: Graph, places: np.ndarray, options: Options
) -> Iterator[tuple[list[Answer], list[str]]]:
    """For stored facts that `rest` lacks: the answers that it prefers, and its objections."""
    score = rest.score
    near = rest.probabilities.features.near_edges(graph.triples[places])
    edges = np.concatenate([near, reversed_edges(near)])
    # Another answer is no alternative where an entity may have both, as with two spouses.
    is_single = np.array([rest.conflicts.is_functional(way) for way in edges[:, 0].tolist()])
    better = edges.copy()
    better[is_single] = _better(score, edges[is_single])
    found = np.flatnonzero(better[:, 2] != edges[:, 2])
    chances = np.zeros((2, len(places)))
    chances.flat[found] = rest.probabilities.of(facts_of(better[found]), options.missing)
    offered = (chances >= _WORTH_OFFERING) & (chances >= chances[0])
    offers = better.reshape(2, -1, 3).swapaxes(0, 1)[offered.T]
    answers = zip(rest.judge(offers, options), graph.contains(facts_of(offers)), strict=True)
    for edge, count in zip(near.tolist(), offered.sum(axis=0).tolist(), strict=True):
        instead = [next(answers) for _ in range(count)]
        reasons = [reason for scorer in _objecting(score) for reason in scorer.objections(*edge)]
        yield [replace(answer, stored=bool(is_stored)) for answer, is_stored in instead], reasons


def _better(score: Score, edges: Directed) -> Directed:
    """Each edge with its query's best candidate as its target."""

    def work(batch: Batch) -> tuple[np.ndarray, list[int]]:
        scores = score.queries(batch.direction, batch.sources)
        return batch.edges, [scores.best(row, 1)[0] for row in batch.rows.tolist()]

    better = edges.copy()
    for places, targets in map_batches("", work, edges, score.width, ALONE):
        better[places, 2] = targets
    return better


def _objecting(score: Score) -> list[Objecting]:
    return [scorer for scorer in score.scorers if isinstance(scorer, Objecting)]
