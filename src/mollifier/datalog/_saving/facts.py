"""The facts in a model file, with all that their sources said beside them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mollifier._runtime import storage
from mollifier._runtime.storage import Saved, State
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.mapped import MappedGraph, index_arrays
from mollifier.datalog._graph.name_table import NameTable
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._graph.terms import Terms
from mollifier.datalog._saving.tables import packed_frame, tables_of, tables_state, unpacked_frame

_NAMES = ("names/text", "names/start")


def graph_state(graph: Graph, labels: Mapping[str, str]) -> State:
    facts = graph.facts
    tables, in_tables = State.nested({"tables": tables_state(facts.tables)}), _as_columns(facts)
    details = {
        "relations": list(facts.relations),
        "unary": sorted(facts.unary),
        "phrases": sorted(facts.phrases),
        "about": {
            "negatives": list(facts.negatives),
            "texts": dict(facts.texts),
            "values": {
                name: [None if name in in_tables else dict(of.items()), is_date]
                for name, (of, is_date) in facts.values.items()
            },
            "when": list(facts.when),
            "terms": facts.terms.to_json(),
        },
    }
    tensors, stored = {"labels": _packed(dict(labels))}, {"triples": facts.triples}
    if facts.weights is not None:
        stored["confidences"] = facts.weights
    if facts.events is not None:
        tensors["events"] = packed_frame(facts.events)
    if graph.is_large:
        names = NameTable.of(facts.entities)
        stored |= dict(zip(_NAMES, names.arrays(), strict=True)) | index_arrays(graph)
        tensors |= {storage.MAPPED + name: array for name, array in stored.items()}
        tensors["entities"] = _packed(names.more)
    else:
        tensors |= stored | {"entities": _packed(list(facts.entities))}
    return State(details | tables.details, tensors | tables.tensors)


def graph_of(saved: Saved) -> tuple[Graph, dict[str, str]]:
    """The graph and its labels."""
    names, mapped = _unpacked(saved.tensors["entities"]), saved.mapped
    labels = _unpacked(saved.tensors["labels"])
    if mapped:
        table = NameTable(mapped[_NAMES[0]], mapped[_NAMES[1]], names)
        return MappedGraph(_facts(saved, table, mapped["triples"].unchecked), mapped), labels
    facts = _facts(saved, names, saved.tensors["triples"])
    sizes = (len(facts.entities), len(facts.relations), len(facts.entities))
    if not ((facts.triples >= 0) & (facts.triples < sizes)).all():
        raise ValueError("a fact has no name")
    return Graph(facts), labels


def _facts(saved: Saved, entities: Sequence[str], triples: np.ndarray) -> Facts:
    details, tensors, about = saved.details, saved.tensors, saved.details["about"]
    tables = tables_of(State(details, tensors).part("tables"))
    values = {
        name: Attribute(_column_values(tables, name) if of is None else of, is_date)
        for name, (of, is_date) in about["values"].items()
    }
    return Facts(
        entities,
        details["relations"],
        triples,
        frozenset(details["unary"]),
        frozenset(details["phrases"]),
        weights=tensors.get("confidences"),
        negatives=[(s, r, o) for s, r, o in about["negatives"]],
        texts=about["texts"],
        values=values,
        tables=tables,
        terms=Terms(**about["terms"]),
        when=tuple(about["when"]),
        events=unpacked_frame(tensors["events"]) if "events" in tensors else None,
    )


def _as_columns(facts: Facts) -> set[str]:
    """The attributes that say just what a table's column does, and so need not be saved again."""
    if not facts.tables:
        return set()
    from mollifier.datalog._graph.measurements import Measurements  # It needs Polars.

    quantities = {
        c.relation for t in facts.tables for c in t.columns if c.type in ("number", "date")
    }
    return {
        name
        for name in quantities & facts.values.keys()
        if Measurements.of(facts.values[name].of).says_the_same(_column_values(facts.tables, name))
    }


def _column_values(tables: Sequence[Table], relation: str) -> Any:
    from mollifier.datalog._graph.measurements import Measurements

    found = ((t, c) for t in tables for c in t.columns if c.relation == relation)
    return Measurements([part for each in found for part in Measurements.of_column(*each).parts])


def _packed(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _unpacked(tensor: np.ndarray) -> Any:
    return json.loads(tensor.tobytes())
