"""What a model file holds. `docs/model-format.md` describes it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mollifier._runtime import storage
from mollifier._runtime.blocks import Checked
from mollifier._runtime.files import PathLike
from mollifier._runtime.storage import Arrays, State
from mollifier.datalog._evidence.registry import KINDS
from mollifier.datalog._graph.facts import Attribute, Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.mapped import MappedGraph, index_arrays
from mollifier.datalog._graph.name_table import NameTable
from mollifier.datalog._graph.terms import Terms
from mollifier.datalog._saving.migration import migrated
from mollifier.datalog._scoring.probability import ProbabilityModel
from mollifier.datalog._scoring.score import EvidenceWeights
from mollifier.datalog._settings.prover import Settings
from mollifier.datalog._training.learned import Learned, Summary

_KIND = "datalog model"
_NAMES = ("names/text", "names/start")


def save(path: PathLike, learned: Learned, graph: Graph, labels: Mapping[str, str]) -> None:
    facts, weights = graph.facts, learned.weights
    evidence = State.nested({kind.name: kind.state() for kind in weights.evidence})
    details = {
        "preset": learned.settings.preset,
        "settings": learned.settings.flat(),
        "relations": list(facts.relations),
        "unary": sorted(facts.unary),
        "phrases": sorted(facts.phrases),
        "about": {
            "negatives": list(facts.negatives),
            "texts": dict(facts.texts),
            "terms": facts.terms.to_json(),
            "values": {name: [dict(of), is_date] for name, (of, is_date) in facts.values.items()},
        },
        "targets": list(learned.targets),
        "evidence": evidence.details,
        "softmax": weights.softmax,
        "probability": learned.probability and learned.probability.to_json(),
        "summary": asdict(learned.summary),
    }
    tensors = {"labels": _packed(dict(labels)), "weights": weights.table}
    stored = {"triples": facts.triples}
    if facts.weights is not None:
        stored["confidences"] = facts.weights
    if graph.is_large:
        names = NameTable.of(facts.entities)
        stored |= dict(zip(_NAMES, names.arrays(), strict=True)) | index_arrays(graph)
        tensors |= {storage.MAPPED + name: array for name, array in stored.items()}
        tensors["entities"] = _packed(names.more)
    else:
        tensors |= stored | {"entities": _packed(list(facts.entities))}
    storage.save(path, _KIND, details, tensors | evidence.tensors)


def load(path: PathLike, reader: Any) -> tuple[Learned, Graph, dict[str, str]]:
    with storage.opened(path, _KIND) as saved:
        details, tensors, _, mapped = migrated(saved)
        states = State(details["evidence"], tensors).unnested()
        evidence = [KINDS[name].restore(state, reader) for name, state in states.items()]
        learned = Learned(
            Settings.of(details["preset"], details["settings"]),
            EvidenceWeights(evidence, tensors["weights"], details["softmax"]),
            details["probability"] and ProbabilityModel.from_json(details["probability"]),
            _summary(details["summary"]),
            details["targets"],
        )
        return learned, _graph(details, tensors, mapped), _unpacked(tensors["labels"])


def _summary(saved: dict[str, Any]) -> Summary:
    """JSON made lists of its tuples."""
    summary = Summary(**saved)
    return replace(
        summary,
        curve=[(name, mrr) for name, mrr in summary.curve],
        quality={name: (facts, mrr) for name, (facts, mrr) in summary.quality.items()},
        calibration=[(claimed, true, facts) for claimed, true, facts in summary.calibration],
    )


def _graph(details: dict[str, Any], tensors: Arrays, mapped: Mapping[str, Checked]) -> Graph:
    names = _unpacked(tensors["entities"])
    if mapped:
        table = NameTable(mapped[_NAMES[0]], mapped[_NAMES[1]], names)
        return MappedGraph(_facts(details, table, {"triples": mapped["triples"].unchecked}), mapped)
    facts = _facts(details, names, tensors)
    sizes = (len(facts.entities), len(facts.relations), len(facts.entities))
    if not ((facts.triples >= 0) & (facts.triples < sizes)).all():
        raise ValueError("a fact has no name")
    return Graph(facts)


def _facts(details: dict[str, Any], entities: Sequence[str], tensors: Arrays) -> Facts:
    about = details["about"]
    return Facts(
        entities,
        details["relations"],
        tensors["triples"],
        frozenset(details["unary"]),
        frozenset(details["phrases"]),
        weights=tensors.get("confidences"),
        negatives=[(s, r, o) for s, r, o in about["negatives"]],
        texts=about["texts"],
        terms=Terms(**about.get("terms", {})),
        values={name: Attribute(*attribute) for name, attribute in about["values"].items()},
    )


def _packed(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _unpacked(tensor: np.ndarray) -> Any:
    return json.loads(tensor.tobytes())
