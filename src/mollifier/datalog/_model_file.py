"""What a model file holds. `docs/model-format.md` describes it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mollifier._runtime import storage
from mollifier._runtime.files import PathLike
from mollifier.datalog._evidence import registry
from mollifier.datalog._evidence.protocol import State
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._scoring.calibration import Calibration
from mollifier.datalog._scoring.score import EvidenceWeights
from mollifier.datalog._settings.prover import Settings

_KIND = "datalog model"


@dataclass(frozen=True)
class Summary:
    """What training read, chose and measured. Its MRRs are estimates on the validation facts."""

    facts: int
    entities: int
    relations: int
    choices: Sequence[str]
    curve: Sequence[tuple[str, float]]  # As each kind of evidence joins the score.
    soft_curve: Sequence[float]  # The soft prover alone, as it trained.
    quality: Mapping[str, tuple[int, float]]  # For each relation, its validation facts and MRR.
    stopped: str  # "finished", "time" or "interrupt".


@dataclass(frozen=True)
class Learned:
    settings: Settings
    recipe: EvidenceWeights
    calibration: Calibration
    summary: Summary


def save(path: PathLike, learned: Learned, graph: Graph, labels: Mapping[str, str]) -> None:
    facts, recipe = graph.facts, learned.recipe
    evidence = State.nested({kind.name: kind.state() for kind in recipe.evidence})
    details = {
        "preset": learned.settings.preset,
        "settings": learned.settings.flat(),
        "relations": list(facts.relations),
        "unary": sorted(facts.unary),
        "phrases": sorted(facts.phrases),
        "evidence": evidence.details,
        "softmax": recipe.softmax,
        "calibration": asdict(learned.calibration),
        "summary": asdict(learned.summary),
    }
    tensors = {
        "entities": _packed(list(facts.entities)),
        "labels": _packed(dict(labels)),
        "triples": facts.triples,
        "weights": recipe.weights,
    }
    storage.save(path, _KIND, details, tensors | evidence.tensors)


def load(path: PathLike, reader: Any) -> tuple[Learned, Graph, dict[str, str]]:
    with storage.opened(path, _KIND) as (details, tensors, _):
        states = State(details["evidence"], tensors).unnested()
        evidence = [registry.restore(name, state, reader) for name, state in states.items()]
        summary = details["summary"]
        summary["curve"] = [tuple(point) for point in summary["curve"]]
        summary["quality"] = {name: tuple(pair) for name, pair in summary["quality"].items()}
        learned = Learned(
            Settings.of(details["preset"], details["settings"]),
            EvidenceWeights(evidence, tensors["weights"], details["softmax"]),
            Calibration(**details["calibration"]),
            Summary(**summary),
        )
        kinds = frozenset(details["unary"]), frozenset(details["phrases"])
        facts = Facts(
            _unpacked(tensors["entities"]), details["relations"], tensors["triples"], *kinds
        )
        sizes = (len(facts.entities), len(facts.relations), len(facts.entities))
        if not ((facts.triples >= 0) & (facts.triples < sizes)).all():
            raise ValueError("a fact has no name")
        return learned, Graph(facts), _unpacked(tensors["labels"])


def _packed(value: object) -> np.ndarray:
    """JSON as a tensor of bytes, because a header is too small for millions of names."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _unpacked(tensor: np.ndarray) -> Any:
    return json.loads(tensor.tobytes())
