"""Judging each stored fact by the rest of the graph.

The facts are hidden a fold at a time, each with those that restate it. In a sparse graph most true
facts then have no proof, so a low score is no verdict. The judgement is a logistic model that tells
the hidden facts from corrupted ones. If a share π of the stored facts is itself like the corrupted,
a fact is a stored one with odds π + (1 − π)·e^z, and is true with odds (1 − π)·e^z / π.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, log_expit, logit

from mollifier._runtime.progress import progress
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._graph.batches import Batch, map_batches
from mollifier.datalog._graph.index import Graph, by_value
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.explaining import labelled
from mollifier.datalog._scoring.fact_features import (
    Edges,
    FactFeatures,
    Triples,
    facts_of,
    reversed_edges,
)
from mollifier.datalog._scoring.logistic import Logistic, Rows
from mollifier.datalog._scoring.probability import Probabilities
from mollifier.datalog._scoring.score import EvidenceWeights, Score

_FOLDS = 16  # More would hide fewer premises, and index the graph more often.
_DOUBTFUL, _DOUBTFUL_SHARE = 10_000, 0.1  # The more of these is judged by the whole evidence.
_EXAMPLES = 4000  # Stored facts that fit the judgement, and as many corrupted ones.
_MOST_CORRUPTIONS = 8  # Of one fact, in a graph with fewer facts than that.
_USUAL_WRONG = 0.02  # The least π. Mistakes that are unlike the corrupted facts escape its fit.
_ALWAYS_EXPLAINED = 200  # Past so many, only a fact that is likelier wrong than right gets more.
_WORTH_OFFERING = 0.1  # The least probability of an answer to offer instead.
_DEFAULT = Logistic({"constant": 4.0, "log score": 0.5, "evidence": 0.2, "restatement lacking": -2})


class _Folds(NamedTuple):
    graph: Graph
    weights: EvidenceWeights
    present: Bool[np.ndarray, " entities"]
    restatements: Restatements
    number: Int[np.ndarray, " facts"]  # Each stored fact's fold, or -1 if it is never a goal.

    def hiding(self, fold: int) -> Score:
        rest = self.graph.holding(self.graph.triples[self.number != fold])
        return Score(self.weights, rest, self.present)


class _Examples(NamedTuple):
    """What the judgement is fitted to: the places of some stored facts, and corrupted facts."""

    stored: Int[np.ndarray, " some"]
    false: Triples
    number: Int[np.ndarray, " false"]  # The fold that is hidden while each is judged.
    restated: Bool[np.ndarray, " false"]  # Whether each is taken to have its mirror stored.


def audit(
    answerer: Answerer, relations: Sequence[int], options: Options, workers: WorkerPool
) -> list[Doubt]:
    """The `top` most doubtful stored facts of some relations."""
    graph, rng = answerer.score.graph, np.random.default_rng(0)
    restatements, is_goal = Restatements.of(graph), graph.is_goal[graph.triples[:, 1]]
    number = rng.permutation(len(is_goal))[restatements.groups(graph)] % _FOLDS
    weights, present = _unprejudiced(answerer.score.weights), answerer.score.present
    folds = _Folds(graph, weights, present, restatements, np.where(is_goal, number, -1))
    asked = np.flatnonzero(np.isin(graph.triples[:, 1], relations))
    chances = _screened(folds, asked, _examples(folds, rng), workers)
    for scorer in answerer.score.scorers:
        chances *= 1 - scorer.contradicts(graph.triples[asked])
    order = np.argsort(chances, kind="stable")[: options.top]
    places, chances = asked[order], chances[order]
    doubts = [
        Doubt(graph.names_of(*fact), chance, answerer.conflicts.of(*fact), labels=answerer.labels)
        for fact, chance in zip(graph.triples[places].tolist(), chances.tolist(), strict=True)
    ]
    explained = max(_ALWAYS_EXPLAINED, np.count_nonzero(chances < 0.5))

    def explain(job: tuple[int, np.ndarray]) -> list[tuple[list[Answer], list[str]]]:
        rest = Probabilities(answerer.probabilities.fitted, folds.hiding(job[0]))
        return list(_explanations(Answerer(rest, {}), graph, places[job[1]], options))

    jobs = list(by_value(folds.number[places[:explained]]))
    for (_, own), more in zip(jobs, workers.map(explain, jobs), strict=True):
        for place, (offers, reasons) in zip(own.tolist(), more, strict=True):
            instead = [labelled(offer, answerer.labels) for offer in offers]
            doubts[place] = replace(doubts[place], instead=instead, reasons=reasons)
    return doubts


def _unprejudiced(weights: EvidenceWeights) -> EvidenceWeights:
    """Without evidence that remembers each fact, and so would vouch for a wrong one."""
    kinds = [kind for kind in weights.evidence if not kind.memorises]
    return weights.only(kinds) if kinds else weights


def _screened(
    folds: _Folds, asked: np.ndarray, examples: _Examples, workers: WorkerPool
) -> Float[np.ndarray, " asked"]:
    """As `_judged`. In a large graph, abridged evidence first clears most of the facts."""
    goals, abridged = np.count_nonzero(folds.number >= 0), folds.weights.abridged()
    share = max(_DOUBTFUL_SHARE, _DOUBTFUL / goals)
    if share > 0.5 or not abridged.evidence:
        return _judged(folds, asked, examples, workers)
    both = np.append(asked, examples.stored)
    chances, usual = np.split(
        _judged(folds._replace(weights=abridged), both, examples, workers), [len(asked)]
    )
    doubtful = chances <= np.quantile(usual, share)
    chances[doubtful] = _judged(folds, asked[doubtful], examples, workers)
    return chances


def _examples(folds: _Folds, rng: np.random.Generator) -> _Examples:
    graph, goals = folds.graph, np.flatnonzero(folds.number >= 0)
    stored = rng.permutation(goals)[:_EXAMPLES]
    originals = stored.repeat(min(_MOST_CORRUPTIONS, max(1, _EXAMPLES // len(goals))))
    false = _corrupted(graph, graph.triples[originals], folds.present, rng)
    # A mistake may replace the true fact, which is then hidden, or stand beside it.
    number = (folds.number[originals] + rng.integers(2, size=len(originals))) % _FOLDS
    restated = _would_be_restated(folds.restatements, false[:, 1], rng)
    usable = ~graph.contains(false) & ~graph.negatives.contains(false)
    return _Examples(stored, false[usable], number[usable], restated[usable])


def _judged(
    folds: _Folds, asked: np.ndarray, examples: _Examples, workers: WorkerPool
) -> Float[np.ndarray, " asked"]:
    """The probability that each of the `asked` stored facts is true."""
    graph, stored = folds.graph, np.union1d(asked, examples.stored)
    triples = np.concatenate([graph.triples[stored], examples.false])
    restated = folds.restatements.are_restated(graph, graph.triples[stored])
    number = np.append(folds.number[stored], examples.number)
    rows = _features(folds, triples, number, np.append(restated, examples.restated), workers)
    chosen = np.append(stored.searchsorted(examples.stored), np.arange(len(stored), len(triples)))
    is_stored = chosen < len(stored)
    counts = np.where(is_stored, 1, len(examples.stored) / max(1, len(examples.false)))
    model = _DEFAULT.fitted(rows.at(chosen), is_stored, counts, _mixture)
    return expit(model.linear(rows.at(stored.searchsorted(asked))) - _log_odds_wrong(model.extra))


def _log_odds_wrong(extra: float) -> float:
    return logit(_USUAL_WRONG) - log_expit(-extra)


def _mixture(linear: np.ndarray, extra: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """log(π + (1 − π)·e^z), and its derivatives. `extra` moves the log odds of π."""
    wrong = _log_odds_wrong(extra)
    true = expit(linear - wrong)
    return (
        log_expit(-wrong) + np.logaddexp(wrong, linear),
        true,
        (1 - true - expit(wrong)) * expit(extra),
    )


def _corrupted(
    graph: Graph, triples: Triples, present: Bool[np.ndarray, " entities"], rng: np.random.Generator
) -> Triples:
    """Each fact with one end replaced: by any entity, or by one that the relation has there."""
    false, sides = triples.copy(), rng.integers(2, size=len(triples))
    for direction, rows in by_value(2 * triples[:, 1] + sides):
        ends = graph.pairs(direction)[0]
        pools = (np.flatnonzero(present), np.unique(ends), ends)
        drawn = [rng.choice(pool, len(rows)) for pool in pools]
        false[rows, 2 * (direction % 2)] = np.choose(rng.integers(3, size=len(rows)), drawn)
    return false


def _would_be_restated(
    restatements: Restatements, relations: np.ndarray, rng: np.random.Generator
) -> Bool[np.ndarray, " facts"]:
    """Where few facts are lone, mistakes too must have been entered with their mirrors."""
    singles = restatements.single_share(relations, _USUAL_WRONG)
    return (singles > 0) & (rng.random(len(relations)) >= singles)


def _features(
    folds: _Folds, triples: Triples, number: np.ndarray, restated: np.ndarray, workers: WorkerPool
) -> Rows:
    """Each fact's features while the fold with its `number` is hidden."""
    with progress("Judging the facts", len(triples) // workers.size) as advance:

        def of_fold(job: tuple[int, np.ndarray]) -> Rows:
            rows = FactFeatures(folds.hiding(job[0]), folds.restatements).of(triples[job[1]])
            advance(len(job[1]))
            return rows

        jobs = list(by_value(number))
        rows = Rows.joined(workers.map(of_fold, jobs))
    rows = rows.at(np.argsort(np.concatenate([places for _, places in jobs])))
    expected = 1 - np.array(folds.restatements.lone)[rows.relations]
    names = (*rows.names, "restatement stored", "restatement lacking")
    return Rows(
        names, np.column_stack([rows.values, restated, expected * ~restated]), rows.relations
    )


def _explanations(
    rest: Answerer, graph: Graph, places: np.ndarray, options: Options
) -> Iterator[tuple[list[Answer], list[str]]]:
    """For stored facts that `rest` lacks: the answers that it prefers, and its objections."""
    score = rest.score
    near = rest.probabilities.features.near_edges(graph.triples[places])
    edges = np.concatenate([near, reversed_edges(near)])
    better = _better(score, edges)
    found = np.flatnonzero(better[:, 2] != edges[:, 2])
    chances = np.zeros((2, len(places)))
    chances.flat[found] = rest.probabilities.of(facts_of(better[found]), options.missing)
    # Another answer from the far end is no alternative, unless that end has only one.
    is_single = [rest.conflicts.is_functional(way) for way in edges[len(places) :, 0].tolist()]
    chances[1] *= is_single
    offered = (chances >= _WORTH_OFFERING) & (chances >= chances[0])
    offers = better.reshape(2, -1, 3).swapaxes(0, 1)[offered.T]
    answers = zip(rest.judge(offers, options), graph.contains(facts_of(offers)), strict=True)
    for edge, count in zip(near.tolist(), offered.sum(axis=0).tolist(), strict=True):
        instead = [next(answers) for _ in range(count)]
        reasons = [reason for scorer in score.scorers for reason in scorer.objections(*edge)]
        yield [replace(answer, stored=bool(stored)) for answer, stored in instead], reasons


def _better(score: Score, edges: Edges) -> Edges:
    """Each edge with its query's best candidate as its target."""

    def work(batch: Batch) -> tuple[np.ndarray, list[int]]:
        scores = score.queries(batch.direction, batch.sources)
        return batch.edges, [scores.best(row, 1)[0] for row in batch.rows.tolist()]

    better = edges.copy()
    for places, targets in map_batches("", work, edges, score.width, ALONE):
        better[places, 2] = targets
    return better
