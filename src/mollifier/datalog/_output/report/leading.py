"""What a report lists: the leading entries of the whole graph, and some of each relation's own."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.audit import audit
from mollifier.datalog._inference.prediction import predict
from mollifier.datalog._inference.rules import LearnedRule

WORTH_CHECKING = 0.25  # A checker then finds something in every fourth look, or oftener.
WORTH_LISTING = 0.02
MOST_COUNTED = 1000  # Predictions in one search, which costs about as much for any fewer.

_SEARCHES = 3  # Each later one is among the relations that the earlier ones crowded out.
_OWN_SHARE, _FULL_SHARES = 0.2, 25  # A relation's part of `top`, in a graph with so few relations.

Entry = TypeVar("Entry", Answer, Doubt)


class Tally(NamedTuple):
    """How many of a relation's entries are `worth` checking: at least, if the count `is_cut`."""

    worth: int = 0
    is_cut: bool = False


class Leading(NamedTuple):
    entries: Sequence[Answer | Doubt]
    tallies: Mapping[str, Tally]  # Of all that were found, listed or not.


def predictions(
    answerer: Answerer, relations: Sequence[int], options: Options, workers: WorkerPool
) -> Leading:
    graph, own = answerer.score.graph, _own(options.top, len(relations))
    search = options._replace(top=max(options.top, MOST_COUNTED), proofs=0, least=WORTH_LISTING)
    found: dict[str, list[Answer]] = {}
    tallies: dict[str, Tally] = {}
    for _ in range(_SEARCHES):
        answers = list(predict(answerer, relations, search, workers))
        is_full = len(answers) == search.top
        for name in (graph.relations[relation] for relation in relations):
            found[name] = [answer for answer in answers if answer.relation == name]
            worth = sum(answer.probability >= WORTH_CHECKING for answer in found[name])
            tallies[name] = Tally(worth, is_full and answers[-1].probability >= WORTH_CHECKING)
        crowded_out = [r for r in relations if len(found[graph.relations[r]]) < own]
        if not is_full or not 0 < len(crowded_out) < len(relations):
            break
        relations = crowded_out
    ranked = sorted((a for each in found.values() for a in each), key=lambda a: -a.probability)
    facts = [answer.fact for answer in _chosen(ranked, options.top, own)]
    rows = [graph.numbered(Facts.of([fact]))[0] for fact in facts]
    edges = np.array([(2 * r, s, o) for s, r, o in rows], np.int32).reshape(-1, 3)
    return Leading(list(answerer.judge(edges, options, workers)), tallies)


def doubts(
    answerer: Answerer, relations: Sequence[int], options: Options, workers: WorkerPool
) -> Leading:
    everything = options._replace(top=len(answerer.score.graph.triples), proofs=1)
    judged = audit(answerer, relations, everything, workers)
    worth = Counter(doubt.fact[1] for doubt in judged if 1 - doubt.probability >= WORTH_CHECKING)
    own = _own(options.top, len(relations))
    # Even a clean graph shows the few facts that have least support.
    doubted = max(own, sum(1 - doubt.probability >= WORTH_LISTING for doubt in judged))
    tallies = {relation: Tally(count) for relation, count in worth.items()}
    return Leading(_chosen(judged[:doubted], options.top, own), tallies)


def rules(
    listed: Callable[..., Sequence[LearnedRule]], relations: Sequence[str], top: int
) -> list[LearnedRule]:
    """`listed` is `Model.rules`. The whole graph's come first, then each relation's in turn."""
    own = [listed(top=_own(top, len(relations)), relation=relation) for relation in relations]
    in_turn = (rule for each in zip_longest(*own) for rule in each if rule)
    return list({rule.clause: rule for rule in (*listed(top=top), *in_turn)}.values())


def _own(top: int, relations: int) -> int:
    """How many entries each relation may bring, so that a page stays within a few times `top`."""
    return max(1, int(top * _OWN_SHARE * min(1, _FULL_SHARES / max(1, relations))))


def _chosen(ranked: Iterable[Entry], top: int, own: int) -> list[Entry]:
    chosen, counts = [], Counter[str]()
    for place, entry in enumerate(ranked):
        counts[entry.fact[1]] += 1
        if place < top or counts[entry.fact[1]] <= own:
            chosen.append(entry)
    return chosen
