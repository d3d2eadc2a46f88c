"""A graph with facts added or removed. Names keep their numbers, so what was learned still fits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from mollifier._runtime import scratch
from mollifier._runtime.progress import log
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.schema import STATING
from mollifier.datalog._graph.terms import Terms
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog._graph.measurements import Measurements


def emptied(graph: Graph) -> Graph:
    """The names alone, and the tables' columns."""
    old = graph.facts
    names = Facts(old.entities, old.relations, old.triples[:0], old.unary, old.phrases)
    return Graph(replace(names, tables=[_tables().without_rows(each) for each in old.tables]))


def added(graph: Graph, new: Facts) -> Graph:
    """With all that `new` says. Where the two disagree about a fact or a value, `new` is right."""
    for name in set(new.relations) & set(graph.relations):
        if (name in new.unary) != (name in graph.facts.unary):
            raise MollifierError(f"{name!r} has another number of arguments in the model's facts.")
    if new.tables:
        tables, stale = _tables().merged(graph.facts.tables, new.tables)
        graph = Graph(replace(_without_facts(graph, stale).facts, tables=tables))
    wider = graph.naming([*new.entities, *described(new)], new.relations, new.unary, new.phrases)
    old, triples = wider.facts, wider.numbered(new)
    fresh, weights = ~wider.contains(triples), None
    if old.weights is not None or new.weights is not None:
        weights = np.append(_weights(old), _weights(new)[fresh])
    values = dict(old.values)
    for name, (of, is_date) in new.values.items():
        values[name] = Attribute(_columnar(values[name].of) | of if name in values else of, is_date)
    denied = set(old.negatives).difference(new if old.negatives else ()).union(new.negatives)
    facts = replace(
        old,
        triples=scratch.joined([old.triples, triples[fresh]]),
        weights=weights,
        negatives=sorted(denied),
        texts={**old.texts, **new.texts},
        values=values,
        terms=Terms.joined([old.terms, new.terms]),
    )
    return _without(Graph(facts), new.negatives)


def removed(graph: Graph, facts: Iterable[tuple[str, str, str]]) -> Graph:
    """Without these facts. Says so if some were not stored."""
    unwanted = set(facts)
    rest = _without(graph, unwanted)
    if (absent := len(unwanted) - _stored(graph.facts) + _stored(rest.facts)) > 0:
        log.warning(f"{absent:,} of the {len(unwanted):,} facts to remove are not stored.")
    return rest


def described(facts: Facts) -> list[str]:
    """The entities that have a text or a value, whether or not they are in any fact."""
    if not facts.values:
        return sorted(facts.texts)
    from mollifier.datalog._graph.measurements import holders

    return sorted({*facts.texts, *holders(each.of for each in facts.values.values())})


def _tables() -> ModuleType:
    from mollifier.datalog._graph import table_editing  # A graph with no tables needs no Polars.

    return table_editing


def _columnar(values: Mapping[str, float]) -> "Measurements":
    from mollifier.datalog._graph.measurements import Measurements

    return Measurements.of(values)


def _stored(facts: Facts) -> int:
    """How many facts and other cells there are to remove."""
    columns = (each for table in facts.tables for each in table.columns)
    return len(facts) + sum(each.cells.count() for each in columns if each.type not in STATING)


def _without(graph: Graph, facts: Iterable[tuple[str, str, str]]) -> Graph:
    """Without these facts, or the cells and values that they speak of."""
    unwanted = list(facts)
    rest = _without_facts(graph, unwanted)
    if not (unwanted and graph.facts.tables):
        return rest
    tables, values = [], dict(graph.values)
    for old in graph.facts.tables:
        tables.append(new := _tables().without(old, unwanted))
        for before, after in zip(old.columns, new.columns, strict=True):
            if before is not after and before.relation in values:
                gone = old.rows.filter(before.cells.ne_missing(after.cells))
                of, is_date = values[before.relation]
                values[before.relation] = Attribute(_columnar(of).without(gone), is_date)
    return Graph(replace(rest.facts, tables=tables, values=values))


def _without_facts(graph: Graph, facts: Iterable[tuple[str, str, str]]) -> Graph:
    if not (unwanted := Facts.of(facts)):
        return graph
    places, old = graph.find(graph.numbered(unwanted)), graph.facts
    is_kept = np.ones(graph.size, bool)
    is_kept[places[places >= 0]] = False
    weights = None if old.weights is None else scratch.selected(old.weights, is_kept)
    return Graph(replace(old, triples=scratch.selected(old.triples, is_kept), weights=weights))


def _weights(facts: Facts) -> np.ndarray:
    return np.ones(len(facts), np.float32) if facts.weights is None else facts.weights
