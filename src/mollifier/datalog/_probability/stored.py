"""The probability that a stored link is true, as the rest of the graph judges it.

The facts are hidden a fold at a time, each with those that restate it. In a sparse graph most true
facts then have no proof, so a low score is no verdict. The judgement is a logistic model that tells
the hidden facts from corrupted ones. If a share π of the stored facts is itself like the corrupted,
a fact is a stored one with odds π + (1 − π)·e^z, and is true with odds (1 − π)·e^z / π.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, log_expit, logit

from mollifier._runtime.progress import progress
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.directions import forward_of, is_backward
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import Graph, by_value
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability.features import LinkFeatures
from mollifier.datalog._probability.logistic import FeatureRows, Logistic
from mollifier.datalog._scoring.score import EvidenceWeights, Score

_FOLDS = 16  # More would hide fewer premises, and index the graph more often.
# The whole evidence judges the most doubtful facts: so many, or this share if that is more.
_DOUBTFUL = 10_000
_DOUBTFUL_SHARE = 0.1
_EXAMPLES = 4000  # Stored facts that fit the judgement, and as many corrupted ones.
_MOST_CORRUPTIONS = 8  # Of one fact, in a graph with fewer facts than that.
_USUAL_WRONG = 0.02  # The least π. Mistakes that are unlike the corrupted facts escape its fit.
# Lack of support is no disproof: some true facts look just like corrupted ones.
_ODD_BUT_TRUE = 0.02
_ODD_COUNT = 3.0  # More wrong facts than this at one end are no chance slips,
_ODD_SHARE = 0.25  # if they are also more than this share of its facts.
# The examples of a large graph stand for many more facts, so they count for more against the prior.
_FACTS_A_WEIGHT = 10_000
_MOST_WEIGHT = 3.5
# These say how many answers a query lacks and who would get them, which is beside the point here.
_UNUSED = (
    *("near expected", "far expected", "strength of its paths", "near the top"),
    *("joined", "joined, and near the top"),
)
_PRIOR = {"constant": 4.0, "log score": 0.5, "evidence": 0.2, "restatement lacking": -2}


class Folds(NamedTuple):
    graph: Graph
    weights: EvidenceWeights
    present: Bool[np.ndarray, " entities"]
    restatements: Restatements
    number: Int[np.ndarray, " facts"]  # Each stored fact's fold, or -1 if it is never a goal.

    @classmethod
    def of(cls, score: Score, cells: Collection[str] = ()) -> "Folds":
        """Evidence that remembers each fact is left out, since it would vouch for a wrong one.

        The facts of the relations in `cells` are never hidden, nor learned from.
        """
        graph, weights = score.graph, score.weights
        is_judged = graph.is_goal & np.array([name not in cells for name in graph.relations], bool)
        restatements, is_goal = Restatements.of(graph), is_judged[graph.triples[:, 1]]
        number = np.random.default_rng(0).permutation(len(is_goal))[restatements.groups(graph)]
        if kinds := [kind for kind in weights.evidence if not kind.memorises]:
            weights = weights.only(kinds)
        return cls(
            graph, weights, score.present, restatements, np.where(is_goal, number % _FOLDS, -1)
        )

    def hiding(self, fold: int) -> Score:
        rest = self.graph.holding(self.graph.triples[self.number != fold])
        return Score(self.weights, rest, self.present)


class _Examples(NamedTuple):
    """What the judgement is fitted to: the places of some stored facts, and corrupted facts."""

    stored: Int[np.ndarray, " some"]
    false: Triples
    number: Int[np.ndarray, " false"]  # The fold that is hidden while each is judged.
    restated: Bool[np.ndarray, " false"]  # Whether each is taken to have its mirror stored.


def probabilities(
    folds: Folds, asked: Int[np.ndarray, " asked"], workers: WorkerPool
) -> Float[np.ndarray, " asked"]:
    """That the stored facts at these places are true."""
    chances = _spared(folds.graph.triples[asked], _screened(folds, asked, workers))
    return _ODD_BUT_TRUE + (1 - _ODD_BUT_TRUE) * chances


def _spared(triples: Triples, chances: np.ndarray) -> np.ndarray:
    """Slips fall here and there. Where much of one entity's relation is doubted, it is just odd."""
    wrong = 1 - chances
    for end in (0, 2):
        _, own = np.unique(
            triples[:, 1].astype(np.int64) << 32 | triples[:, end], return_inverse=True
        )
        sizes, sums = np.bincount(own), np.bincount(own, wrong)
        is_odd = (sums > _ODD_COUNT) & (sums > _ODD_SHARE * sizes)
        wrong *= np.where(is_odd, (1 + _USUAL_WRONG * sizes) / np.maximum(sums, 1), 1)[own]
    return 1 - wrong


def _screened(folds: Folds, asked: np.ndarray, workers: WorkerPool) -> np.ndarray:
    """In a large graph, abridged evidence first clears most of the facts."""
    examples = _examples(folds, np.random.default_rng(1))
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


def _examples(folds: Folds, rng: np.random.Generator) -> _Examples:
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
    folds: Folds, asked: np.ndarray, examples: _Examples, workers: WorkerPool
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
    prior = Logistic.of(rows.names, _PRIOR)
    weight = np.clip(np.count_nonzero(folds.number >= 0) / _FACTS_A_WEIGHT, 1, _MOST_WEIGHT)
    model = prior.fitted(rows.at(chosen), is_stored, weight * counts, _mixture)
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
    for direction, rows in by_value(forward_of(triples[:, 1]) + sides):
        ends = graph.pairs(direction)[0]
        pools = (np.flatnonzero(present), np.unique(ends), ends)
        drawn = [rng.choice(pool, len(rows)) for pool in pools]
        false[rows, 2 * is_backward(direction)] = np.choose(rng.integers(3, size=len(rows)), drawn)
    return false


def _would_be_restated(
    restatements: Restatements, relations: np.ndarray, rng: np.random.Generator
) -> Bool[np.ndarray, " facts"]:
    """Where few facts are lone, mistakes too must have been entered with their mirrors."""
    singles = restatements.single_share(relations, _USUAL_WRONG)
    return (singles > 0) & (rng.random(len(relations)) >= singles)


def _features(
    folds: Folds, triples: Triples, number: np.ndarray, restated: np.ndarray, workers: WorkerPool
) -> FeatureRows:
    """Each fact's features while the fold with its `number` is hidden."""
    with progress("Judging the facts", len(triples) // workers.size) as advance:

        def of_fold(job: tuple[int, np.ndarray]) -> FeatureRows:
            features = LinkFeatures(folds.hiding(job[0]), folds.restatements)
            rows = features.rows(features.scored(features.near_edges(triples[job[1]])))
            advance(len(job[1]))
            return rows

        jobs = list(by_value(number))
        rows = FeatureRows.joined(workers.map(of_fold, jobs))
    rows = rows.at(np.argsort(np.concatenate([places for _, places in jobs])))
    rows.values[:, [name in _UNUSED for name in rows.names]] = 0
    expected = 1 - np.array(folds.restatements.lone)[rows.relations]
    names = [*rows.names, "restatement stored", "restatement lacking"]
    return FeatureRows(
        names, np.column_stack([rows.values, restated, expected * ~restated]), rows.relations
    )
