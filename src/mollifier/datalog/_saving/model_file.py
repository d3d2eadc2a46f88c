"""What a model file holds. `docs/model-format.md` describes it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from mollifier._runtime import storage
from mollifier._runtime.files import PathLike
from mollifier._runtime.records import restored, state_of
from mollifier._runtime.storage import Saved, State
from mollifier.datalog._evidence.registry import KINDS
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._saving.facts import graph_of, graph_state
from mollifier.datalog._saving.migration import migrated
from mollifier.datalog._scoring.score import EvidenceWeights
from mollifier.datalog._settings.prover import Settings
from mollifier.datalog._training.learned import Learned, Summary

if TYPE_CHECKING:
    from mollifier.datalog._cells.columns import CellModels

KIND = "datalog model"


class Contents(NamedTuple):
    learned: Learned
    graph: Graph
    labels: Mapping[str, str]
    cells: "CellModels | None"


def save(path: PathLike, contents: Contents) -> None:
    learned, weights = contents.learned, contents.learned.weights
    evidence = State.nested({kind.name: kind.state() for kind in weights.evidence})
    facts = graph_state(contents.graph, contents.labels)
    fitted = State.nested(
        {"links": state_of(learned.probability), "cells": state_of(contents.cells)}
    )
    details = {
        "preset": learned.settings.preset,
        "settings": learned.settings.flat(),
        "targets": list(learned.targets),
        "evidence": evidence.details,
        "softmax": weights.softmax,
        "summary": asdict(learned.summary),
    }
    tensors = {"weights": weights.table} | facts.tensors | evidence.tensors | fitted.tensors
    storage.save(path, KIND, details | facts.details | fitted.details, tensors)


def restore(saved: Saved, reader: Any) -> Contents:
    saved = migrated(saved)
    details, tensors = saved.details, saved.tensors
    states = State(details["evidence"], tensors).unnested()
    evidence = [KINDS[name].restore(state, reader) for name, state in states.items()]
    weights = EvidenceWeights(evidence, tensors["weights"], details["softmax"])
    learned = Learned(
        Settings.of(details["preset"], details["settings"]),
        weights,
        details["links"] and LinkModel.restore(State(details, tensors).part("links"), weights),
        _summary(details["summary"]),
        details["targets"],
    )
    return Contents(learned, *graph_of(saved), _cells(State(details, tensors)))


def _cells(state: State) -> "CellModels | None":
    if state.details["cells"] is None:
        return None
    from mollifier.datalog._cells.columns import CellModels  # A graph alone opens without Polars.

    return restored(CellModels, state.part("cells"))


def _summary(saved: dict[str, Any]) -> Summary:
    """JSON made lists of its tuples."""
    summary = Summary(**saved)
    return replace(
        summary,
        curve=[(name, mrr) for name, mrr in summary.curve],
        quality={name: (facts, mrr) for name, (facts, mrr) in summary.quality.items()},
        calibration=[(claimed, true, facts) for claimed, true, facts in summary.calibration],
    )
