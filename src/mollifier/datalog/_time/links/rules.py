"""The rules of a model of links, each with how often it was right in the facts."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._time.links.evidence import Index
from mollifier.datalog._time.links.explaining import repeating
from mollifier.datalog._time.links.history import AGE_BANDS, Queries
from mollifier.datalog._time.links.scoring import Weights

_FEWEST = 2  # Times that one relation followed another, for their rule to be listed.
_UNSEEN_ERRORS = 20  # A rule that was right three times in three is not yet sure.
_MOST_COUNTED = 5000  # Rules, those whose relations most often follow one another.
_MOST_PREMISES = 20_000  # The latest facts of a relation, on which a rule is counted.


def listed(index: Index, weights: Weights, relations: Sequence[int]) -> Iterator[LearnedRule]:
    """Rules of one premise. Their weight is what a fresh one adds to a score, times confidence.

    A rule is right where its head follows within the middle half-life.
    """
    history, pairs = index.history, index.tallies["pair"].timeline
    earlier, later = pairs.items[:-1], pairs.items[1:]
    follows = history.sources[earlier] == history.sources[later]
    follows &= history.targets[earlier] == history.targets[later]
    follows &= history.times[earlier] < history.times[later]
    follows &= np.isin(history.directions[later], forward_of(np.array(relations)))
    directions = history.directions[np.column_stack([later, earlier])[follows]]
    found, counts = np.unique(directions, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_COUNTED]
    by_direction, rules = index.tallies["direction"], []
    for head, premise in found[order[counts[order] >= _FEWEST]].tolist():
        everything = Queries(np.zeros(1, int), np.array([premise]), np.array([np.inf]))
        [start], [end] = by_direction.spans(everything, everything.sources).latest(_MOST_PREMISES)
        edges = by_direction.timeline.items[start:end]
        times = history.times[edges]
        after = Queries(
            history.sources[edges], np.full(len(edges), head), np.nextafter(times, np.inf)
        )
        until = np.maximum(after.times, times + index.clock.half_lives[2])
        correct = int(index.happened(after, history.targets[edges], until).sum())
        weight = (
            _gain(index, weights, head, premise, after) * correct / (len(edges) + _UNSEEN_ERRORS)
        )
        if weight > 0:
            rule = repeating(history, head, premise)
            rules.append(
                LearnedRule(rule, "earlier facts", weight, len(edges), correct, history.labels)
            )
    return iter(heapq.nlargest(len(rules), rules, key=lambda rule: rule.weight))


def _gain(index: Index, weights: Weights, head: int, premise: int, queries: Queries) -> float:
    """What one fact of yesterday adds by its own strength, in a query like the last of these."""
    strengths = weights.strengths(np.array([premise * AGE_BANDS]))[0] * np.exp(weights.heads[head])
    pools = weights.pool_weights(np.array(head), index.context(queries.at(slice(-1, None)))[0])
    return float(np.log1p(strengths @ np.exp(weights.channels)) @ pools)
