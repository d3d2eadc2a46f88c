"""A graph with facts added or removed. Names keep their numbers, so what was learned still fits."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mollifier._runtime import scratch
from mollifier._runtime.progress import log
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.index import Graph
from mollifier.errors import MollifierError


def emptied(graph: Graph) -> Graph:
    """The names alone."""
    old = graph.facts
    return Graph(Facts(old.entities, old.relations, old.triples[:0], old.unary, old.phrases))


def added(graph: Graph, new: Facts) -> Graph:
    """With all that `new` says. Where the two disagree about a fact or a value, `new` is right."""
    for name in set(new.relations) & set(graph.relations):
        if (name in new.unary) != (name in graph.facts.unary):
            raise MollifierError(f"{name!r} has another number of arguments in the model's facts.")
    wider = graph.naming([*new.entities, *described(new)], new.relations, new.unary, new.phrases)
    old, triples = wider.facts, wider.numbered(new)
    fresh, weights = ~wider.contains(triples), None
    if old.weights is not None or new.weights is not None:
        weights = np.append(_weights(old), _weights(new)[fresh])
    values = dict(old.values)
    for name, (of, is_date) in new.values.items():
        values[name] = Attribute({**values[name].of, **of} if name in values else of, is_date)
    denied = set(old.negatives).difference(new if old.negatives else ()).union(new.negatives)
    facts = replace(
        old,
        triples=scratch.joined([old.triples, triples[fresh]]),
        weights=weights,
        negatives=sorted(denied),
        texts={**old.texts, **new.texts},
        values=values,
    )
    return _without(Graph(facts), new.negatives)


def removed(graph: Graph, facts: Iterable[tuple[str, str, str]]) -> Graph:
    """Without these facts. Says so if some were not stored."""
    unwanted = set(facts)
    rest = _without(graph, unwanted)
    if absent := len(unwanted) - len(graph.triples) + len(rest.triples):
        log.warning(f"{absent:,} of the {len(unwanted):,} facts to remove are not stored.")
    return rest


def described(facts: Facts) -> list[str]:
    """The entities that have a text or a value, whether or not they are in any fact."""
    return sorted(set(facts.texts).union(*(each.of for each in facts.values.values())))


def _without(graph: Graph, facts: Iterable[tuple[str, str, str]]) -> Graph:
    if not (unwanted := Facts.of(facts)):
        return graph
    places, old = graph.find(graph.numbered(unwanted)), graph.facts
    is_kept = np.ones(graph.size, bool)
    is_kept[places[places >= 0]] = False
    weights = None if old.weights is None else scratch.selected(old.weights, is_kept)
    return Graph(replace(old, triples=scratch.selected(old.triples, is_kept), weights=weights))


def _weights(facts: Facts) -> np.ndarray:
    return np.ones(len(facts), np.float32) if facts.weights is None else facts.weights
